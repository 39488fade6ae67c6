//! What earlier entries mean for one that arrives. The writer settles it, since only there is it certain.

use jiff::Timestamp;
use loom_schemas::{Entry, Name, NewEntry, event_type};

use super::{Appended, StoreError, complete, ruling_entry};
use crate::{
    index::{Catalog, IdKey},
    log::{DigestKey, Fate, Ruling},
};

/// A correction stays in the group and the project of what it corrects, unless it names its own.
/// `None` if no one group is theirs. An exported entry stands as it was stored.
pub(super) fn in_scope_of(mut entry: Entry, corrected: &[Entry]) -> Option<Entry> {
    if entry.exported_with("hash").is_some() {
        return Some(entry);
    }
    if entry.group.is_none() {
        let mut groups = corrected.iter().filter_map(|it| it.group.as_ref());
        entry.group = groups.next().cloned();
        if groups.any(|other| Some(other) != entry.group.as_ref()) {
            return None;
        }
    }
    entry.project = entry.project.or_else(|| corrected.iter().find_map(|it| it.project.clone()));
    Some(entry)
}

/// What is to become of an entry, if it was taken back before it came.
pub(super) fn fate_of(
    entry: &Entry,
    catalog: &Catalog,
    key: Option<DigestKey>,
) -> Result<Option<Fate>, StoreError> {
    let standing = catalog.standing();
    let fate = standing.tombstones.fate_of(entry, key);
    let may_quote = entry.event_type == event_type::WORKING_COPY && !standing.redacted.is_empty();
    drop(standing);
    // A working copy repeats the entries that it names.
    for id in entry.refs.iter().filter(|_| may_quote) {
        if let Some(seq) = catalog.seq_of(IdKey::of(id))?
            && catalog.standing().redacted.contains(seq)
        {
            return Ok(Some(Fate::Erased));
        }
    }
    Ok(fate)
}

/// The entry's header with no word of its body, so that its id is taken and its text reaches no file.
pub(super) fn emptied(entry: Entry) -> Entry {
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

/// The rulings that take back the late ones among these.
pub(super) fn rulings(decided: &[Appended], now: Timestamp) -> Vec<Entry> {
    let mut rulings = [false, true].map(|by_operator| Ruling { by_operator, ..Ruling::default() });
    for appended in decided {
        if let Appended::Late(seq, fate) = *appended {
            let ruling = &mut rulings[usize::from(fate != Fate::Retracted)];
            ruling.retracted.insert(seq);
            ruling.redacted.extend((fate == Fate::Erased).then_some(seq));
        }
    }
    let needed = rulings.iter().filter(|ruling| ruling.takes_back());
    needed.map(|ruling| ruling_entry(ruling, &Name::bookkeeper(), now)).collect()
}
