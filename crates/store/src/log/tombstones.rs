//! What is known of things taken back, so that they stay gone when they come again.
//!
//! A visibility change hides entries that are stored. But others of a redacted session may wait in a far queue, a
//! fork repeats its parent's prompts under new ids, and a password gets typed a second time. So a visibility change
//! also leaves tombstones, which the writer holds against each entry that arrives.
//!
//! Rulings are never erased, so a tombstone holds no text. What was said is known by a digest under a key
//! that is kept outside the log, and no guess can be checked against the log alone.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use hmac::{Hmac, KeyInit, Mac};
use jiff::{SignedDuration, Timestamp};
use loom_schemas::{
    Entry, Filter, Hash, HashedPattern, Json, Level, MASK, Name, Object, ProjectPatterns, TurnId,
    event_type,
};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

/// The same words are the same event only if they came at about the same time.
/// A hook is told of a call when it ends, and a transcript has the time at which it began.
const SAME_TIME: SignedDuration = SignedDuration::from_mins(15);

/// What becomes of an entry that arrives after it was taken back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Disposition {
    Retracted,
    RetractedByOperator,
    Erased,
}

#[serde_with::apply(_ => #[serde(skip_serializing_if = "super::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tombstones {
    /// The filters by which entries were taken back.
    filters: Vec<(Selector, Period)>,
    /// Ids, as `id_digest` gives them, of entries that a restore has lost.
    pub ids: BTreeMap<u128, Disposition>,
    /// Events that runtimes' hooks and transcripts told of.
    events: BTreeMap<u64, Vec<Period>>,
    /// Sessions of which something was erased. Their runtime still has it, and would sum it up.
    sessions: BTreeSet<u64>,
    /// Texts that were erased, by their length in bytes.
    words: BTreeMap<usize, BTreeSet<Word>>,
}

/// A filter, with digests in place of its sessions, projects, branches, files and users. An empty list admits
/// everything.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Selector {
    source: Vec<Name>,
    event_type: Vec<Name>,
    runtime: Vec<Name>,
    session: Vec<u64>,
    project: Vec<u64>,
    group: Vec<String>,
    level: Vec<Level>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    branch: Vec<HashedPattern>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    file: Vec<HashedPattern>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    user: Vec<u64>,
}

/// When an entry must have happened for a tombstone to hold, and what then becomes of it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Period {
    since: Option<Timestamp>,
    until: Timestamp,
    #[serde(rename = "fate")]
    disposition: Disposition,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Word {
    /// A rolling hash, by which a text's every window can be tried in one pass.
    rolling: u32,
    digest: u128,
    /// An entity can keep a word only out of its own entries.
    source: Option<Name>,
}

/// The key of the digests of what was said.
#[derive(Clone, Copy)]
pub struct DigestKey(pub Hash);

impl DigestKey {
    fn digest(self, parts: &[&[u8]]) -> u128 {
        let mut mac = Hmac::<Sha256>::new_from_slice(&self.0.0).expect("HMAC takes any key");
        for part in parts {
            mac.update(&part.len().to_le_bytes());
            mac.update(part);
        }
        Hash(mac.finalize().into_bytes().into()).short()
    }

    /// The hash of each window of `length` bytes, with its offset.
    fn windows(self, bytes: &[u8], length: usize) -> impl Iterator<Item = (usize, u32)> {
        let base = (self.0.short() >> 64) as u64 | 1;
        let leaving = (0..length).fold(1_u64, |power, _| power.wrapping_mul(base));
        let mut hash = 0_u64;
        bytes.iter().enumerate().filter_map(move |(at, byte)| {
            let gone = at.checked_sub(length).map_or(0, |first| u64::from(bytes[first]));
            hash = hash
                .wrapping_add((*byte).into())
                .wrapping_sub(gone.wrapping_mul(leaving))
                .wrapping_mul(base);
            Some(((at + 1).checked_sub(length)?, (hash >> 32) as u32))
        })
    }
}

/// Stands for the id of an entry that is no bookkeeping.
pub(crate) fn id_digest(id: &TurnId) -> u128 {
    Hash::of(&[b"entry:", id.as_bytes()]).short()
}

fn label_digest(label: &str) -> u64 {
    (Hash::of(&[b"label:", label.as_bytes()]).short() >> 64) as u64
}

fn session_digest(entry: &Entry) -> Option<u64> {
    Some(label_digest(&format!("{}\n{}", entry.source, entry.session_id.as_ref()?)))
}

/// What a runtime's entry has in common with its copy in a fork of the session.
pub fn event_digest(entry: &Entry, key: DigestKey) -> Option<u64> {
    entry.is_from_runtime().then_some(())?;
    // A hook and a transcript give a call's output in different words.
    let input = entry.raw.as_ref().and_then(|raw| raw.to::<Object>()?.get::<Json>("input"));
    let parts = [
        entry.source.as_str(),
        entry.event_type.as_str(),
        entry.project.as_deref().unwrap_or_default(),
        entry.content.as_deref()?,
        input.as_ref().map_or("", Json::text),
    ];
    Some((key.digest(&parts.map(str::as_bytes)) >> 64) as u64)
}

/// Whether a runtime's model wrote it, of a session's earlier part.
fn is_runtimes_summary(entry: &Entry) -> bool {
    entry.event_type == event_type::WORKING_COPY
        && entry.refs.is_empty()
        && entry.context.get::<String>("at").as_deref() == Some("compaction")
}

impl Period {
    fn fate_at(&self, time: Timestamp) -> Option<Disposition> {
        (time <= self.until && self.since.is_none_or(|since| since <= time))
            .then_some(self.disposition)
    }

    /// Whether undoing `other` undoes this. An erasure is for good.
    fn is_lifted_by(&self, other: &Self) -> bool {
        self.disposition <= other.disposition
            && self.since <= Some(other.until)
            && other.since <= Some(self.until)
    }
}

impl Selector {
    fn of(filter: &Filter) -> Self {
        let digests = |labels: &[String]| labels.iter().map(|label| label_digest(label)).collect();
        Self {
            source: filter.source.clone(),
            event_type: filter.event_type.clone(),
            runtime: filter.runtime.clone(),
            session: digests(&filter.session_id),
            project: if filter.project.iter().any(|project| project == "*") {
                Vec::new()
            } else {
                digests(&filter.project)
            },
            group: filter.group.clone(),
            level: filter.level.clone(),
            branch: ProjectPatterns::new(filter.branch.clone()).hashed(),
            file: ProjectPatterns::new(filter.file.clone()).hashed(),
            user: digests(filter.users()),
        }
    }

    fn admits(&self, entry: &Entry) -> bool {
        fn has<T: PartialEq>(list: &[T], value: Option<&T>) -> bool {
            list.is_empty() || value.is_some_and(|value| list.contains(value))
        }
        fn fits(patterns: &[HashedPattern], values: impl FnOnce() -> Vec<String>) -> bool {
            let is_covered = |value: &String| patterns.iter().any(|pattern| pattern.covers(value));
            patterns.is_empty() || values().iter().any(is_covered)
        }
        let project = entry.project.as_deref().unwrap_or(Filter::NO_PROJECT);
        let user = entry.user_id();
        has(&self.source, Some(&entry.source))
            && has(&self.user, Some(&label_digest(user.as_deref().unwrap_or(Filter::NO_USER))))
            && has(&self.event_type, Some(&entry.event_type))
            && has(&self.runtime, Some(&entry.runtime))
            && has(&self.group, entry.group.as_ref())
            && has(&self.level, Some(&entry.level))
            && has(&self.session, entry.session_id.as_deref().map(label_digest).as_ref())
            && has(&self.project, Some(&label_digest(project)))
            && fits(&self.branch, || entry.branch().into_iter().collect())
            && fits(&self.file, || entry.files())
    }
}

impl Tombstones {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// For all that passes a filter and has happened by `now`. What happens later is new work.
    pub fn add_filter(&mut self, filter: &Filter, disposition: Disposition, now: Timestamp) {
        let before = |until: Timestamp| until.checked_sub(SignedDuration::from_nanos(1)).ok();
        let until = filter.until.and_then(before).unwrap_or(now).min(now);
        self.filters
            .push((Selector::of(filter), Period { since: filter.since, until, disposition }));
    }

    /// For an entry's copies in forks of its session, and for summaries that would quote it.
    pub fn add_entry(
        &mut self,
        entry: &Entry,
        disposition: Disposition,
        key: DigestKey,
        now: Timestamp,
    ) {
        if disposition == Disposition::Erased {
            self.add_session(entry);
        }
        let Some(event) = event_digest(entry, key) else { return };
        let near = |offset| entry.ts_utc.checked_add(offset).ok();
        let until = near(SAME_TIME).unwrap_or(now).min(now).max(entry.ts_utc);
        self.events.entry(event).or_default().push(Period {
            since: near(-SAME_TIME),
            until,
            disposition,
        });
    }

    /// For the summaries that an erased entry's session is yet to write.
    pub(crate) fn add_session(&mut self, entry: &Entry) {
        self.sessions.extend(session_digest(entry));
    }

    /// For a word, wherever `source`, or with none anyone, writes it again.
    pub fn add_word(&mut self, word: &str, source: Option<&Name>, key: DigestKey) {
        let bytes = word.as_bytes();
        for (_, rolling) in key.windows(bytes, bytes.len()) {
            let word = Word { rolling, digest: key.digest(&[bytes]), source: source.cloned() };
            self.words.entry(bytes.len()).or_default().insert(word);
        }
    }

    pub fn extend(&mut self, other: &Self) {
        fn add<T: Clone + PartialEq>(list: &mut Vec<T>, more: &[T]) {
            for item in more {
                list.extend((!list.contains(item)).then(|| item.clone()));
            }
        }
        add(&mut self.filters, &other.filters);
        for (event, periods) in &other.events {
            add(self.events.entry(*event).or_default(), periods);
        }
        for (length, words) in &other.words {
            self.words.entry(*length).or_default().extend(words.iter().cloned());
        }
        self.ids.extend(&other.ids);
        self.sessions.extend(&other.sessions);
    }

    /// Removes those that a retraction left, when that is undone.
    pub(crate) fn lift(&mut self, lifted: &Self) {
        for (selector, period) in &lifted.filters {
            // An entity's filter names it as the source, and an operator's need not.
            let is_same = |own: &Selector| {
                let source =
                    if selector.source.is_empty() { Vec::new() } else { own.source.clone() };
                Selector { source, ..own.clone() } == *selector
            };
            self.filters.retain(|(own, time)| !(is_same(own) && time.is_lifted_by(period)));
        }
        for (event, periods) in &lifted.events {
            if let Some(own) = self.events.get_mut(event) {
                own.retain(|own| !periods.iter().any(|period| own.is_lifted_by(period)));
            }
        }
        self.events.retain(|_, periods| !periods.is_empty());
        self.ids.retain(|id, disposition| {
            *disposition == Disposition::Erased || !lifted.ids.contains_key(id)
        });
    }

    /// What is to become of an entry that arrives now, if it has been taken back.
    pub(crate) fn fate_of(&self, entry: &Entry, key: Option<DigestKey>) -> Option<Disposition> {
        let filtered = (self.filters.iter()).filter_map(|(selector, period)| {
            period.fate_at(entry.ts_utc).filter(|_| selector.admits(entry))
        });
        let by_id =
            (!self.ids.is_empty()).then(|| self.ids.get(&id_digest(&entry.turn_id))).flatten();
        let event =
            key.filter(|_| !self.events.is_empty()).and_then(|key| event_digest(entry, key));
        let periods = event.and_then(|event| self.events.get(&event)).into_iter().flatten();
        let sums_up = is_runtimes_summary(entry)
            && session_digest(entry).is_some_and(|session| self.sessions.contains(&session));
        (filtered.chain(by_id.copied()))
            .chain(periods.filter_map(|period| period.fate_at(entry.ts_utc)))
            .chain(sums_up.then_some(Disposition::Erased))
            .max()
    }

    pub fn has_words(&self) -> bool {
        !self.words.is_empty()
    }

    /// `text` with each erased word masked, if it has any.
    pub fn mask(&self, text: &str, source: Option<&Name>, key: DigestKey) -> Option<String> {
        let shortest = *self.words.keys().next()?;
        let (mut found, mut offset) = (Vec::<Range<usize>>::new(), 0);
        for run in text.as_bytes().split(u8::is_ascii_whitespace) {
            for (&length, words) in self.words.range(shortest..=run.len().max(shortest)) {
                let is_erased = |(at, rolling): &(usize, u32)| {
                    let alike = words.range(Word { rolling: *rolling, digest: 0, source: None }..);
                    alike.take_while(|word| word.rolling == *rolling).any(|word| {
                        (word.source.is_none() || word.source.as_ref() == source)
                            && word.digest == key.digest(&[&run[*at..at + length]])
                    })
                };
                let places = key.windows(run, length).filter(is_erased);
                found.extend(places.map(|(at, _)| offset + at..offset + at + length));
            }
            offset += run.len() + 1;
        }
        found.sort_unstable_by_key(|place| place.start);
        let (mut masked, mut copied) = (String::new(), 0);
        for place in &found {
            if place.start >= copied {
                masked.extend([&text[copied..place.start], MASK]);
            }
            copied = copied.max(place.end);
        }
        (!found.is_empty()).then(|| masked + &text[copied..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_erased_word_is_found_within_any_other_and_only_with_its_key() {
        let (key, other_key) = (DigestKey(Hash::of(&[b"a"])), DigestKey(Hash::of(&[b"b"])));
        let (mut tombstones, cairn) = (Tombstones::default(), Name::known("cairn"));
        tombstones.add_word("grüne-Wiese-77", None, key);
        tombstones.add_word("only-for-cairn", Some(&cairn), key);
        let text = "-pgrüne-Wiese-77, only-for-cairn\ngrüne-Wiese-7";
        assert_eq!(
            tombstones.mask(text, None, key).unwrap(),
            "-p[masked], only-for-cairn\ngrüne-Wiese-7"
        );
        assert_eq!(
            tombstones.mask(text, Some(&cairn), key).unwrap(),
            "-p[masked], [masked]\ngrüne-Wiese-7"
        );
        assert_eq!(tombstones.mask(text, None, other_key), None);
    }
}
