//! A made-up fleet's entries, the same for every peer. Each follows from its number alone.

use std::fmt::Write;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

/// With its other fields, an entry of this much text is about 700 bytes of JSON.
pub(crate) const TEXT_BYTES: usize = 490;
const ENTITIES: u64 = 200;
pub(crate) const PROJECTS: u64 = 20;
const LIVE_SESSIONS: u64 = 64;
const SESSION_ENTRIES: u64 = 150;
const SPACING_MILLISECONDS: i64 = 10;
const VOCABULARY: u32 = 100_000;
/// The commonest words, which take about a third of all places, as they do in English.
const COMMON: &str = "the of and to a in is that it for was on with as be at by this not are from \
    or have an but they which you were all we when there can been has if no will so what up out into";
const TYPES: [&str; 10] = [
    "prompt",
    "model_response",
    "tool_call",
    "tool_call",
    "model_response",
    "tool_call",
    "note",
    "tool_call",
    "tool_call",
    "model_response",
];

#[derive(Debug, Serialize)]
pub(crate) struct Entry {
    pub(crate) turn_id: String,
    pub(crate) source: String,
    pub(crate) session_id: String,
    pub(crate) project: String,
    pub(crate) event_type: &'static str,
    pub(crate) ts_utc: Timestamp,
    pub(crate) content: String,
}

/// The fields that every peer has an index for.
pub(crate) const FILTERS: [&str; 4] = ["source", "session_id", "project", "event_type"];

impl Entry {
    /// Its value for each of [`FILTERS`].
    pub(crate) fn filters(&self) -> [&str; 4] {
        [&self.source, &self.session_id, &self.project, self.event_type]
    }
}

/// Three to five of an entry's words.
pub(crate) struct Question(pub(crate) Vec<String>);

impl Question {
    pub(crate) fn sentence(&self) -> String {
        format!("what was the {} of the {}?", self.0[0], self.0[1..].join(" "))
    }
}

pub(crate) struct Corpus {
    /// The commonest first.
    words: Vec<String>,
    start: Timestamp,
}

impl Corpus {
    pub(crate) fn new() -> Self {
        let mut random = Rng::with_seed(0);
        let mut words: Vec<_> = COMMON.split_whitespace().map(String::from).collect();
        words.extend((words.len() as u32..VOCABULARY).map(|rank| word(rank, &mut random)));
        // Early enough that no entry is from the future.
        let start = Timestamp::from_second(Timestamp::now().as_second() - 3 * 24 * 3600);
        Self { words, start: start.unwrap_or_default() }
    }

    pub(crate) fn entry(&self, number: u64, text_bytes: usize) -> Entry {
        let (slot, turn) = (number % LIVE_SESSIONS, number / LIVE_SESSIONS);
        let step = turn + slot * SESSION_ENTRIES / LIVE_SESSIONS;
        let mut of_session = seeded(!(step / SESSION_ENTRIES * LIVE_SESSIONS + slot));
        let (entity, mut random) = (of_session.u64(..ENTITIES), seeded(number));
        let since = SignedDuration::from_millis(number.cast_signed() * SPACING_MILLISECONDS);
        Entry {
            turn_id: random_id(&mut random),
            source: format!("agent-{entity}"),
            session_id: random_id(&mut of_session),
            project: format!("project-{}", entity % PROJECTS),
            event_type: TYPES[step as usize % TYPES.len()],
            ts_utc: self.start + since,
            content: self.text(random.usize(text_bytes / 2..text_bytes * 3 / 2), &mut random),
        }
    }

    pub(crate) fn question_about(&self, entry: &Entry) -> Question {
        let is_plain =
            |word: &&str| word.len() > 3 && word.bytes().all(|byte| byte.is_ascii_lowercase());
        let is_common = |word: &&str| COMMON.split_whitespace().any(|common| common == *word);
        let mut words: Vec<_> = entry.content.split(' ').filter(is_plain).collect();
        words.retain(|word| !is_common(word));
        words.extend(self.words[1000..1003].iter().map(String::as_str));
        let count = 3 + entry.content.len() % 3;
        Question(words.into_iter().take(count).map(String::from).collect())
    }

    /// Words in Zipf's proportions, among paths, identifiers, numbers and hashes.
    fn text(&self, bytes: usize, random: &mut Rng) -> String {
        let word = |random: &mut Rng| {
            let rank = f64::from(VOCABULARY).powf(random.f64()) as usize;
            self.words[rank.clamp(1, self.words.len()) - 1].as_str()
        };
        let mut text = String::with_capacity(bytes + 64);
        while text.len() < bytes {
            let first = word(random);
            let _ = match random.u8(..200) {
                0..3 => write!(text, "src/{first}/{}.rs ", word(random)),
                3..5 => write!(text, "{first}_{} ", word(random)),
                5..7 => {
                    let (initial, rest) = word(random).split_at(1);
                    write!(text, "{first}{}{rest} ", initial.to_uppercase())
                }
                7..11 => write!(text, "{} ", random.u32(..10_000)),
                11 => write!(text, "{:010x} ", random.u64(..1 << 40)),
                12..24 => write!(text, "{first}. "),
                24..32 => write!(text, "{first}, "),
                32..35 => writeln!(text, "{first}."),
                _ => write!(text, "{first} "),
            };
        }
        text.truncate(text.trim_end().len());
        text
    }
}

/// Seeds that are near each other would give streams that are alike.
fn seeded(seed: u64) -> Rng {
    Rng::with_seed(seed).fork()
}

fn random_id(random: &mut Rng) -> String {
    uuid::Builder::from_random_bytes(random.u128(..).to_le_bytes()).into_uuid().to_string()
}

/// The rarer, the longer.
fn word(rank: u32, random: &mut Rng) -> String {
    let starts = [
        "b", "c", "d", "f", "g", "h", "l", "m", "n", "p", "r", "s", "t", "v", "w", "st", "tr", "pl",
    ];
    let mut word = String::new();
    for _ in 0..random.u32(2..=rank.ilog10().max(2)) {
        word.extend(random.choice(starts));
        word.extend(random.choice(["a", "e", "i", "o", "u", "ar", "en", "ou"]));
    }
    word.extend(random.choice(["t", "n", "k", "m", "ts", "ted", "ning", "ler", "tion"]));
    word
}
