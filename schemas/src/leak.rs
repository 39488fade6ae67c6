//! A text that has leaked, in all the forms in which a loom may hold it.
//!
//! A file is seldom stored as it is: a tool numbers its lines, a summary folds them or cuts them short,
//! and a model repeats one value. So each line and each secret in the text is sought by itself too.

use aho_corasick::{AhoCorasick, MatchKind};

use crate::{
    Json, MASK,
    mask::{is_distinctive, secrets_and_values},
    text::{count, one_line},
};

/// Anything shorter would be found all over the log.
const FEWEST_CHARACTERS: usize = 4;
/// How much of a part's start gives it away, where the rest was cut off.
const CUT_BYTES: usize = 8;
/// A shorter word, unless it looks like a password, may well have been written by chance.
const DISTINCT_CHARACTERS: usize = 12;
/// So may a shorter line of several words.
const DISTINCT_PHRASE_CHARACTERS: usize = 24;
/// Passwords that are everyday words in a project.
const DEFAULTS: [&str; 8] = [
    "administrator",
    "database",
    "development",
    "keycloak",
    "localhost",
    "password",
    "postgres",
    "production",
];
const BYTES_MAX: usize = 1 << 20;

/// A text that must not be kept.
#[derive(Clone)]
pub struct Leak {
    parts: Vec<Part>,
    /// Each way to write each part, with the length of the name that stays.
    spellings: Vec<(String, usize)>,
    finder: AhoCorasick,
}

/// One thing that is sought: a value, after a name unless it gives itself away.
#[derive(Clone, PartialEq, Eq)]
struct Part {
    name: String,
    value: String,
}

impl Leak {
    /// Takes the text, less white space at its ends.
    pub fn new(text: &str) -> Result<Self, &'static str> {
        let text = text.trim().replace("\r\n", "\n");
        if text.chars().count() < FEWEST_CHARACTERS || MASK.contains(&text) {
            return Err("is too short to be told from ordinary text; give at least 4 characters");
        }
        if text.len() > BYTES_MAX {
            return Err("is over 1 MiB; give only the secrets in it");
        }
        let mut parts = vec![Part::alone(&text)];
        for line in text.lines().map(str::trim) {
            for part in parts_of(line) {
                parts.extend((!parts.contains(&part)).then_some(part));
            }
        }
        Ok(Self::of_parts(parts))
    }

    /// Seeks those of some secrets that would be known for secrets anywhere.
    pub fn of_secrets<'a>(secrets: impl IntoIterator<Item = &'a str>) -> Self {
        let is_sought = |secret: &&str| secret.len() >= CUT_BYTES && is_distinctive(secret);
        Self::of_parts(secrets.into_iter().filter(is_sought).map(Part::alone).collect())
    }

    fn of_parts(parts: Vec<Part>) -> Self {
        let mut spellings = Vec::new();
        for Part { name, value } in &parts {
            let forms: [fn(&str) -> String; 3] =
                [str::to_owned, |text| text.replace('\n', "\r\n"), fold];
            let mut all: Vec<_> = forms.iter().map(|form| (form(name), form(value))).collect();
            for _ in 0..3 {
                all.sort_unstable();
                all.dedup();
                let escaped = all.iter().flat_map(|(a, b)| escapes(a).into_iter().zip(escapes(b)));
                all.extend(escaped.collect::<Vec<_>>());
            }
            spellings
                .extend(all.into_iter().map(|(name, value)| (name.clone() + &value, name.len())));
        }
        spellings.sort_unstable_by(|a, b| b.0.len().cmp(&a.0.len()).then(a.cmp(b)));
        spellings.dedup_by(|a, b| a.0 == b.0);
        let finder = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .build(spellings.iter().map(|(spelling, _)| spelling))
            .expect("the text is far below the automaton's limits");
        Self { parts, spellings, finder }
    }

    /// Says what is sought, without giving it away.
    pub fn describe(&self) -> Vec<String> {
        let describe = |Part { name, value }: &Part| {
            let length = value.chars().count();
            let start: String = value.chars().take(length / CUT_BYTES).take(2).collect();
            let size = match value.lines().count() {
                1 => count(length, "character"),
                lines => format!("all {lines} lines"),
            };
            one_line(&format!("{name}{start}… ({size})"), 200)
        };
        let is_quoted = |part: &&Part| part.name.ends_with(['"', '\'']);
        self.parts.iter().filter(|part| !is_quoted(part)).map(describe).collect()
    }

    /// Each part as it is, and as one or more rounds of JSON's escaping spell it. The longest come first.
    pub fn spellings(&self) -> impl Iterator<Item = &str> {
        self.spellings.iter().map(|(spelling, _)| spelling.as_str())
    }

    /// The spellings that are one long word, and so can be known again from a digest.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        let is_word = |text: &str| {
            text.chars().count() >= DISTINCT_CHARACTERS && !text.contains(char::is_whitespace)
        };
        let whole = self.parts.iter().filter(|part| part.name.is_empty() && is_word(&part.value));
        let sought = Self::of_parts(whole.cloned().collect()).finder;
        self.spellings().filter(move |it| sought.find(it).is_some_and(|all| all.len() == it.len()))
    }

    /// Whether these bytes hold a spelling, or the ellipsis at which one may have been cut.
    pub fn may_be_in(&self, bytes: &[u8]) -> bool {
        self.finder.is_match(bytes) || memchr::memmem::find(bytes, "…".as_bytes()).is_some()
    }

    /// `text` with the leak masked, if it holds it.
    pub fn mask(&self, text: &str) -> Option<String> {
        let mut masked = String::new();
        self.finder.replace_all_with(text, &mut masked, |found, spelling, masked| {
            masked.extend([&spelling[..self.spellings[found.pattern()].1], MASK]);
            true
        });
        if masked.contains('…') {
            let mask_end = |piece: &str| match piece.strip_suffix('…') {
                Some(kept) => self.mask_end(kept).unwrap_or_else(|| piece.to_owned()),
                None => piece.to_owned(),
            };
            masked = masked.split_inclusive('…').map(mask_end).collect();
        }
        (masked != text).then_some(masked)
    }

    /// Masks the start of a part, where `text` was cut off within that.
    pub fn mask_end(&self, text: &str) -> Option<String> {
        let cut = |Part { name, value }: &Part| {
            let fewest = CUT_BYTES.saturating_sub(name.len()).max(1);
            let ends = (fewest..=value.len().min(text.len())).rev();
            ends.filter(|end| value.is_char_boundary(*end))
                .filter_map(|end| text.strip_suffix(&value[..end]))
                .find(|before| before.ends_with(name))
        };
        self.parts
            .iter()
            .filter(|part| !part.value.contains('\n'))
            .find_map(cut)
            .map(|before| format!("{before}{MASK}"))
    }
}

impl Part {
    fn alone(value: &str) -> Self {
        Self { name: String::new(), value: value.to_owned() }
    }
}

/// What is sought of one line. An ordinary word such as `production` is sought only after its name.
fn parts_of(line: &str) -> Vec<Part> {
    // `POSTGRES_PASSWORD=postgres` must not take that word from every entry.
    let is_default = |secret: &str| {
        let secret = secret.to_lowercase();
        DEFAULTS.contains(&&*secret) || line.to_lowercase().matches(&secret).count() > 1
    };
    let is_distinct = |it: &str| is_distinctive(it) || (it.len() >= CUT_BYTES && !is_default(it));
    let (secrets, values) = secrets_and_values(line);
    let alone = secrets.iter().map(|secret| &line[secret.clone()]).filter(|word| is_distinct(word));
    let named = values.iter().chain(&secrets).filter(|it| it.start > 0 && it.end >= CUT_BYTES);
    // A shell prints a value without the quotation marks that its file has.
    let named = named.flat_map(|span| {
        let name = &line[..span.start];
        [name, name.trim_end_matches(['"', '\''])]
            .map(|name| Part { name: name.into(), value: line[span.clone()].into() })
    });
    let mut parts: Vec<_> = named.chain(alone.map(Part::alone)).collect();
    let is_setting = line.split_once('=').is_some_and(|(name, _)| !is_distinctive(name.trim()));
    let is_frame = line.starts_with(['#', '[']) || line.starts_with("-----");
    let fewest = if line.contains(' ') { DISTINCT_PHRASE_CHARACTERS } else { DISTINCT_CHARACTERS };
    let is_own = is_distinctive(line) || line.chars().count() >= fewest;
    if parts.is_empty() && is_own && !is_setting && !is_frame && !line.ends_with([':', '{', '[']) {
        parts.push(Part::alone(line));
    }
    parts
}

/// With one space for each run of white space, as a summary has it.
fn fold(text: &str) -> String {
    let mut folded = String::new();
    for c in text.chars().map(|c| if c.is_whitespace() { ' ' } else { c }) {
        folded.extend((c != ' ' || !folded.ends_with(' ')).then_some(c));
    }
    folded
}

/// The ways in which JSON writers put `text` between quotation marks.
fn escapes(text: &str) -> [String; 3] {
    let quoted = Json::of(text);
    let least = &quoted.text()[1..quoted.text().len() - 1];
    let unit = |unit: u16| {
        char::from_u32(unit.into())
            .filter(char::is_ascii)
            .map_or_else(|| format!("\\u{unit:04x}"), String::from)
    };
    [least.to_owned(), least.encode_utf16().map(unit).collect(), least.replace('/', "\\/")]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::NewEntry;

    fn masked(leak: &Leak, entry: &str) -> String {
        let mut entry = NewEntry::parse(entry.as_bytes()).unwrap();
        assert!(entry.rewrite_texts(|text| leak.mask(text)));
        Json::of(&entry).text().to_owned()
    }

    #[test]
    fn a_leak_is_masked_however_it_is_spelt() {
        let entry = serde_json::json!({
            "content": "login with pä\"ss/wo…", "raw": [r#"{"p":"p\u00e4\"ss/word-12345"}"#, r#"pä\"ss\/word-12345"#],
        });
        assert_eq!(
            masked(&Leak::new("pä\"ss/word-12345\n").unwrap(), &entry.to_string()),
            r#"{"content":"login with [masked]","raw":["{\"p\":\"[masked]\"}","[masked]"]}"#
        );
        assert_eq!(
            masked(&Leak::new("90417733").unwrap(), r#"{"raw":{"pin":90417733,"n":1.50}}"#),
            r#"{"raw":{"pin":"[masked]","n":1.50}}"#
        );
    }

    #[test]
    fn a_file_is_sought_by_its_lines_and_its_secrets_and_not_by_its_ordinary_words() {
        let file = "# The database\r\nMODE=production\r\nPORT=5432\r\nDB_PASSWORD=Summer2026!\r\n";
        let leak = Leak::new(file).unwrap();
        assert_eq!(
            leak.mask("2→MODE=production\n3→PORT=5432\nIn production, use Summer2026!").unwrap(),
            "2→MODE=[masked]\n3→PORT=5432\nIn production, use [masked]"
        );
        assert_eq!(
            leak.mask("Asked: DB_PASSWORD=Sum… Said").unwrap(),
            "Asked: DB_PASSWORD=[masked] Said"
        );
        assert!(leak.describe().iter().all(|line| !line.contains("Sum")));

        let file =
            "environment:\n  DB_PASSWORD: marmalade\n  PARTNER: Kumquat7Sky!\n  DB_PASS: postgres";
        assert_eq!(
            Leak::new(file)
                .unwrap()
                .mask("In this environment: postgres, marmalade, Kumquat7Sky!")
                .unwrap(),
            "In this environment: postgres, [masked], [masked]"
        );
    }
}
