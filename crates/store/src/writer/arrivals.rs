//! What earlier entries mean for one that arrives. The writer settles it, since only there is it certain.

use std::collections::HashSet;

use jiff::Timestamp;
use loom_schemas::{Entry, Name, NewEntry, TurnId, event_type};

use crate::{
    catalog::{Catalog, IdKey},
    log::{DigestKey, Disposition, Tombstones, VisibilityChange},
    records::{SystemRecord, complete},
    store::StoreError,
};

/// A correction stays in the group, the project and the user of what it corrects, unless it names its own.
/// `None` if no one group or user is theirs. An exported entry stands as it was stored.
pub(super) fn in_scope_of(mut entry: Entry, corrected: &[Entry]) -> Option<Entry> {
    if entry.exported_with("hash").is_some() {
        return Some(entry);
    }
    if entry.group.is_none() {
        let mut groups = corrected.iter().filter_map(|entry| entry.group.as_ref());
        entry.group = groups.next().cloned();
        if groups.any(|other| Some(other) != entry.group.as_ref()) {
            return None;
        }
    }
    if entry.user_id().is_none() && !entry.is_for_no_user() {
        for old in corrected {
            entry.inherit_user(old);
        }
        let own = entry.user_id();
        if corrected.iter().filter_map(Entry::user_id).any(|user| Some(user) != own) {
            return None;
        }
    }
    entry.project = entry.project.or_else(|| corrected.iter().find_map(|it| it.project.clone()));
    Some(entry)
}

/// The entries of one append that were taken back before they came.
#[derive(Default)]
pub(super) struct LateArrivals {
    fates: Vec<(u64, Disposition)>,
    /// The ids of those that are erased, and tombstones for their sessions' summaries.
    erased: HashSet<TurnId>,
    tombstones: Tombstones,
}

impl LateArrivals {
    /// What is to become of an entry, if it is one of them.
    pub(super) fn fate_of(
        &self,
        entry: &Entry,
        catalog: &Catalog,
        key: Option<DigestKey>,
    ) -> Result<Option<Disposition>, StoreError> {
        let visibility = catalog.visibility();
        let disposition = visibility.tombstones.fate_of(entry, key);
        let may_quote =
            entry.event_type == event_type::WORKING_COPY && !visibility.redacted.is_empty();
        drop(visibility);
        // A working copy repeats the entries that it names.
        for id in entry.refs.iter().filter(|_| may_quote) {
            let seq = catalog.seq_of(IdKey::of(id))?;
            if self.erased.contains(id)
                || seq.is_some_and(|seq| catalog.visibility().redacted.contains(seq))
            {
                return Ok(Some(Disposition::Erased));
            }
        }
        Ok(disposition.max(self.tombstones.fate_of(entry, None)).max(inherited(entry, catalog)?))
    }

    /// Notes one that is about to get the place `seq`, and returns what is to be stored of it.
    pub(super) fn admit(&mut self, entry: Entry, seq: u64, disposition: Disposition) -> Entry {
        self.fates.push((seq, disposition));
        if disposition != Disposition::Erased {
            return entry;
        }
        self.erased.insert(entry.turn_id.clone());
        self.tombstones.add_session(&entry);
        emptied(entry)
    }

    /// The rulings that take them back.
    pub(super) fn changes(self, now: Timestamp) -> Vec<Entry> {
        let mut changes = [
            VisibilityChange::default(),
            VisibilityChange {
                by_operator: true,
                tombstones: self.tombstones,
                ..VisibilityChange::default()
            },
        ];
        for (seq, disposition) in self.fates {
            let change = &mut changes[usize::from(disposition != Disposition::Retracted)];
            change.retracted.insert(seq);
            change.redacted.extend((disposition == Disposition::Erased).then_some(seq));
        }
        let needed = changes.iter().filter(|change| change.takes_back());
        needed.map(|change| change.to_entry(&Name::bookkeeper(), now)).collect()
    }
}

/// A span's entry is revised when its user becomes known, and must not return by that if it was retracted.
fn inherited(entry: &Entry, catalog: &Catalog) -> Result<Option<Disposition>, StoreError> {
    let original = match &entry.supersedes[..] {
        [id] if entry.runtime == "otel" && id.of_revision() == entry.turn_id => {
            catalog.seq_of(IdKey::of(id))?
        }
        _ => None,
    };
    let retraction = original.and_then(|seq| catalog.visibility().retracted.get(seq));
    Ok(retraction.map(|it| {
        if it.by_operator { Disposition::RetractedByOperator } else { Disposition::Retracted }
    }))
}

/// The entry's header with no word of its body, so that its id is taken and its text reaches no file.
fn emptied(entry: Entry) -> Entry {
    let Entry { turn_id, source, event_type, ts_utc, level, group, refs, supersedes, .. } = entry;
    let empty = NewEntry::new(source.clone(), "erased as it arrived");
    let empty = complete(empty, source, entry.received_utc);
    let (verified, by_operator) = (entry.verified, entry.by_operator);
    Entry {
        turn_id,
        event_type,
        ts_utc,
        level,
        group,
        refs,
        supersedes,
        verified,
        by_operator,
        ..empty
    }
}
