//! What a redaction by text or of secrets masks, and which entries hold it.
//!
//! The index knows only words, so the log itself is read.

use std::collections::BTreeSet;

use loom_schemas::{Entry, FoundSecret, Leak, Masker, NewEntry, TurnId};
use loom_store::{Record, Store, StoreError, SystemRecord, VisibilityChange, is_erased};
use roaring::RoaringTreemap;

use crate::access::{Caller, TokenTable};

const SECRETS_LISTED: usize = 200;
/// Beyond this many different secrets, each is masked only where the rules find it.
const SECRETS_SOUGHT: usize = 10_000;

pub(super) struct Scrub {
    pub(super) leak: Leak,
    /// In a redaction of secrets. The leak is then what they have found, which may stand elsewhere too.
    rules: Option<Masker>,
    pub(super) found: Vec<FoundSecret>,
}

impl Scrub {
    pub(super) fn of_text(leak: Leak) -> Self {
        Self { leak, rules: None, found: Vec::new() }
    }

    /// Reads the caller's entries for the secrets in them.
    pub(super) fn of_secrets(
        store: &Store,
        caller: &Caller,
        rules: Masker,
    ) -> Result<Self, StoreError> {
        let (mut secrets, mut found) = (BTreeSet::new(), Vec::new());
        each_record(store, &mut 0, |record| {
            let entry = record.entry()?;
            let is_callers = caller.owns(&entry.source, entry.group.as_ref());
            if is_callers
                && is_erasable(&entry)
                && !entry.source.is_bookkeeper()
                && !entry.is_derived()
            {
                let (turn_id, mut own) = (entry.turn_id.clone(), BTreeSet::new());
                rules.mask_body(&mut entry.into(), |secret| {
                    if own.insert(secret.text.to_owned()) && found.len() < SECRETS_LISTED {
                        found.push(FoundSecret {
                            turn_id: turn_id.clone(),
                            excerpt: secret.excerpt(),
                        });
                    }
                });
                secrets.extend(own.into_iter().take(SECRETS_SOUGHT.saturating_sub(secrets.len())));
            }
            Ok(())
        })?;
        let leak = Leak::of_secrets(secrets.iter().map(String::as_str));
        for secret in &mut found {
            secret.excerpt = leak.mask(&secret.excerpt).unwrap_or_else(|| secret.excerpt.clone());
        }
        Ok(Self { leak, rules: Some(rules), found })
    }

    pub(super) fn is_of_text(&self) -> bool {
        self.rules.is_none()
    }

    /// The entry as it is once masked, if that is otherwise than now.
    pub(super) fn masked(&self, entry: &Entry) -> Option<NewEntry> {
        let mut copy = NewEntry::from(entry.clone());
        if entry.source.is_bookkeeper() {
            return self.mask_bookkeeping(&mut copy).then_some(copy);
        }
        let Some(mut lines) = entry.thread().map(|thread| thread.lines) else {
            let is_cut = entry.is_lesson() && copy.rewrite_texts(|text| self.mask_cut_lines(text));
            return (self.mask(&mut copy) || is_cut).then_some(copy);
        };
        let mut found = copy.rewrite_texts(|text| self.leak.mask(text));
        for line in &mut lines {
            // A line is a scrap, in which the rules may see what its entry does not hold.
            let rules = self.rules.as_ref().filter(|_| entry.sources_expired);
            let text =
                rules.map_or_else(|| line.text.clone(), |it| it.mask(&line.text).into_owned());
            let text = self.leak.mask(&text).unwrap_or(text);
            let text = self.leak.mask_end(&text).filter(|_| line.cut).unwrap_or(text);
            found |= std::mem::replace(&mut line.text, text) != line.text;
        }
        if found {
            loom_weave::restate(&mut copy, &lines);
        }
        found.then_some(copy)
    }

    /// A lesson's line may have been cut in the middle of the text.
    fn mask_cut_lines(&self, text: &str) -> Option<String> {
        let masked =
            |line: &str| Some(self.leak.mask_end(line.strip_suffix('…').unwrap_or(line))? + "…");
        let lines = text.lines().map(|line| masked(line).unwrap_or_else(|| line.to_owned()));
        Some(lines.collect::<Vec<_>>().join("\n"))
            .filter(|masked| masked != text.trim_end_matches('\n'))
    }

    fn mask(&self, entry: &mut NewEntry) -> bool {
        let mut found = false;
        self.rules.iter().for_each(|rules| rules.mask_body(entry, |_| found = true));
        entry.rewrite_texts(|text| self.leak.mask(text)) || found
    }

    /// Only what a caller wrote is looked at. The rest is the loom's own words, and is needed as it is.
    fn mask_bookkeeping(&self, record: &mut NewEntry) -> bool {
        let mut given = NewEntry::default()
            .with_session_id(record.session_id.take())
            .with_project(record.project.take())
            .with_raw(record.raw.take())
            .with_content(record.context.get("reason"));
        let found = self.mask(&mut given);
        (record.session_id, record.project, record.raw) =
            (given.session_id, given.project, given.raw);
        if let Some(reason) = given.content {
            record.context.set("reason", &reason);
        }
        found
    }
}

/// The entries that hold something to mask.
#[derive(Clone, Default)]
pub(super) struct Holders {
    searched: u64,
    pub(super) in_body: RoaringTreemap,
    /// Where it is part of an id or a name, which the chain keeps for ever.
    pub(super) in_header: RoaringTreemap,
}

impl Holders {
    /// Reads on from where it left off, to the end of the log.
    pub(super) fn search(&mut self, store: &Store, scrub: &Scrub) -> Result<(), StoreError> {
        each_record(store, &mut self.searched, |record| {
            // Any character can be written as an escape, so a record that has one is decoded.
            if scrub.is_of_text() && !record.holds("\\") && !scrub.leak.may_be_in(record.bytes()) {
                return Ok(());
            }
            let mut entry = record.entry()?;
            entry.sources_expired = store.is_sealed(entry.seq);
            let names = [&*entry.turn_id, &*entry.source, &*entry.event_type].into_iter();
            let mut names =
                names.chain(entry.group.as_deref()).chain(entry.refs.iter().map(TurnId::as_str));
            if names.any(|name| scrub.leak.mask(name).is_some()) {
                self.in_header.insert(record.seq);
            }
            if is_erasable(&entry) && scrub.masked(&entry).is_some() {
                self.in_body.insert(record.seq);
            }
            Ok(())
        })
    }
}

/// Visits each record after `searched`, and moves that to the end of the log.
fn each_record(
    store: &Store,
    searched: &mut u64,
    mut visit: impl FnMut(&Record) -> Result<(), StoreError>,
) -> Result<(), StoreError> {
    while let records = store.records_after(*searched)?
        && let Some(last) = records.last()
    {
        *searched = last.seq;
        records.iter().try_for_each(&mut visit)?;
    }
    Ok(())
}

fn is_erasable(entry: &Entry) -> bool {
    !is_erased(entry)
        && !TokenTable::rests_on(entry)
        && VisibilityChange::from_entry(entry).is_none()
}
