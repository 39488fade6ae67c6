//! How each entry stands: current or not, and why. It is worked out from the log alone, one entry
//! at a time, and comes to the same whether or not erased entries still have their bodies.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use jiff::Timestamp;
use loom_schemas::{Entry, Head, Level, Name, TurnId, event_type};
use loom_weave::Stretch;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::{
    IndexError,
    backlog::Backlog,
    keyring::Keyring,
    roster::{Arrival, Roster},
    spending::Spending,
};
use crate::{
    log::{Ruling, Tombstones, is_erased},
    projects,
};

/// How the entries up to `head` stand.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Standing {
    pub(crate) head: Head,
    /// Entries other than bookkeeping: how many, how many in each group, the last, and who wrote them.
    pub(crate) entries: u64,
    pub(crate) in_group: BTreeMap<String, u64>,
    pub(crate) last_entry: u64,
    pub(crate) sources: BTreeSet<Name>,

    /// Entries that are not current, for any reason. Readers share it, to have one fixed set per read.
    pub(crate) hidden: Arc<RoaringTreemap>,
    /// Those of them that have, or are about to have, no body.
    pub(crate) erased: Arc<RoaringTreemap>,
    pub(crate) redacted: RoaringTreemap,
    /// Those of `erased` whose bodies may still be on the disk.
    pub(crate) to_purge: RoaringTreemap,
    /// The last ruling that erased something.
    pub(crate) last_erasure: u64,
    /// The last that retracted, restored or redacted something.
    pub(crate) last_take_back: u64,
    pub(crate) retracted: HashMap<u64, Retraction>,
    pub(crate) flagged: HashMap<u64, Timestamp>,
    superseders: HashMap<u64, Vec<u64>>,
    /// From an entry to the copy that has taken its place.
    copies: HashMap<u64, u64>,
    /// Threads of the weave that have been replaced. They never return.
    pub(crate) retired: RoaringTreemap,
    /// Threads whose entries have expired.
    pub(crate) sealed: RoaringTreemap,

    pub(crate) tombstones: Arc<Tombstones>,
    /// The entries that a restore must not undo: takings-back, and changes of tokens.
    pub(crate) binding: RoaringTreemap,

    /// The records that join and part projects.
    pub(crate) project_records: RoaringTreemap,

    /// Of raw entries, and of the threads that have outlived theirs.
    pub(crate) spending: Spending,
    pub(crate) backlog: Backlog,
    pub(crate) keyring: Keyring,
    pub(crate) roster: Roster,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Retraction {
    pub(crate) at: Timestamp,
    pub(crate) by_operator: bool,
    /// Whether the entry was only built on what was asked for.
    pub(crate) cascaded: bool,
}

/// What the standing must know of earlier entries.
pub(super) trait Earlier {
    fn entry(&self, seq: u64) -> Result<Entry, IndexError>;
    fn bookkeeping(&self, id: &TurnId) -> Result<Option<Entry>, IndexError>;
    /// The places of those of `ids` that are stored.
    fn resolve(&self, ids: &[TurnId]) -> Result<RoaringTreemap, IndexError>;
}

impl Standing {
    /// The entry itself, or the last of the copies that have taken its place.
    pub(crate) fn latest_copy(&self, seq: u64) -> u64 {
        std::iter::successors(Some(seq), |seq| self.copies.get(seq).copied()).last().unwrap_or(seq)
    }

    /// The entry that has corrected `seq`. Where that has been taken back, its own correction stands in.
    pub(crate) fn superseder(&self, seq: u64) -> Option<u64> {
        let mut next = self.superseders.get(&seq)?.clone();
        let mut passed = RoaringTreemap::new();
        while let Some(by) = next.pop() {
            if self.copies.contains_key(&by) || !passed.insert(by) {
                continue;
            }
            if !self.retracted.contains_key(&by) {
                return Some(by);
            }
            next.splice(..0, self.superseders.get(&by).into_iter().flatten().copied());
        }
        None
    }

    /// Whether there is nothing to tell of this entry beyond its record.
    pub(crate) fn is_as_written(&self, seq: u64) -> bool {
        !(self.retracted.contains_key(&seq)
            || self.flagged.contains_key(&seq)
            || self.sealed.contains(seq)
            || self.retired.contains(seq)
            || self.superseders.contains_key(&seq))
    }

    /// Whether the weave wrote this entry, be it current or not.
    pub(crate) fn is_woven(&self, seq: u64) -> bool {
        self.backlog.is_thread(seq) || self.sealed.contains(seq) || self.retired.contains(seq)
    }

    pub(super) fn apply(
        &mut self,
        entry: &Entry,
        earlier: &impl Earlier,
    ) -> Result<(), IndexError> {
        assert_eq!(entry.seq, self.head.seq + 1, "the standing follows the log in order");
        self.head = Head { seq: entry.seq, hash: entry.hash };
        let now = entry.received_utc;
        let original = entry.supersedes.iter().find(|id| id.of_copy() == entry.turn_id);
        let original = earlier.resolve(original.cloned().as_slice())?.min();
        if let Some(original) = original {
            self.inherit(entry.seq, original);
        }
        for target in
            earlier.resolve(&entry.supersedes)?.iter().filter(|target| *target < entry.seq)
        {
            let target = if Some(target) == original { target } else { self.latest_copy(target) };
            // A copy also names the copies before it, which lead back to itself.
            if target != entry.seq {
                self.superseders.entry(target).or_default().push(entry.seq);
                self.refresh_chain(target, now, earlier)?;
            }
        }
        if original.is_none() && self.arrives_flagged(entry, earlier)? {
            self.flagged.insert(entry.seq, now);
        }
        if is_erased(entry) {
            Arc::make_mut(&mut self.erased).insert(entry.seq);
            Arc::make_mut(&mut self.hidden).insert(entry.seq);
        }
        self.roster.apply(&Arrival { entry, original, hidden: &self.hidden }, earlier)?;
        if entry.source.is_bookkeeper() {
            self.binding.extend(Keyring::rests_on(entry).then_some(entry.seq));
            self.keyring.apply(entry);
            self.project_records.extend(projects::is_record(entry).then_some(entry.seq));
            self.backlog.note_record(entry);
            return Ruling::of(entry).map_or(Ok(()), |ruling| self.rule(&ruling, now, earlier));
        }

        self.keyring.count(entry);
        self.entries += 1;
        self.last_entry = entry.seq;
        if let Some(group) = &entry.group {
            *self.in_group.entry(group.clone()).or_default() += 1;
        }
        if !self.sources.contains(&entry.source) {
            self.sources.insert(entry.source.clone());
        }
        if entry.level == Level::RAW && !self.hidden.contains(entry.seq) {
            self.backlog.add_entry(entry, now);
            self.spending.add(entry);
        } else if entry.looks_woven() {
            self.add_thread(entry, &earlier.resolve(&entry.refs)?);
        }
        Ok(())
    }

    /// Whether an entry rests on something that has been taken back, here or where it was exported.
    fn arrives_flagged(&self, entry: &Entry, earlier: &impl Earlier) -> Result<bool, IndexError> {
        let is_thread = entry.level == Level::THREAD && entry.event_type == event_type::THREAD;
        if is_thread || entry.source.is_bookkeeper() {
            return Ok(false);
        }
        if entry.exported_with("flagged_utc").is_some() {
            return Ok(true);
        }
        if self.retracted.is_empty() && self.flagged.is_empty() {
            return Ok(false);
        }
        let mut bases = earlier.resolve(&entry.refs)?;
        for thread in &(&bases & &self.retired) {
            bases |= earlier.resolve(&earlier.entry(thread)?.refs)?;
        }
        let mut latest = bases.iter().map(|seq| self.latest_copy(seq));
        Ok(latest.any(|seq| self.retracted.contains_key(&seq) || self.flagged.contains_key(&seq)))
    }

    fn inherit(&mut self, copy: u64, original: u64) {
        self.copies.insert(original, copy);
        self.retracted.extend(self.retracted.get(&original).map(|retraction| (copy, *retraction)));
        self.flagged.extend(self.flagged.get(&original).map(|time| (copy, *time)));
        self.superseders.extend(self.superseders.get(&original).map(|by| (copy, by.clone())));
        if self.retracted.contains_key(&copy) || self.superseder(copy).is_some() {
            Arc::make_mut(&mut self.hidden).insert(copy);
        }
    }

    fn add_thread(&mut self, thread: &Entry, covers: &RoaringTreemap) {
        let is_whole = !covers.is_empty() && covers.len() == thread.refs.len() as u64;
        let with_bodies = covers - &*self.erased;
        if is_whole && with_bodies.is_empty() {
            self.sealed.insert(thread.seq);
            if !self.hidden.contains(thread.seq) {
                self.spending.add(thread);
            }
        } else if !(covers.is_empty() || is_whole && self.backlog.add_thread(thread, &with_bodies))
        {
            // An imported thread whose entries this loom weaves for itself is only history.
            self.retired.insert(thread.seq);
            Arc::make_mut(&mut self.hidden).insert(thread.seq);
        }
    }

    fn rule(
        &mut self,
        ruling: &Ruling,
        now: Timestamp,
        earlier: &impl Earlier,
    ) -> Result<(), IndexError> {
        let erased = ruling.erased();
        if !erased.is_empty() {
            self.last_erasure = self.head.seq;
            self.to_purge |= &erased - &*self.erased;
            *Arc::make_mut(&mut self.erased) |= &erased;
            self.redacted |= &*ruling.redacted;
        }
        if ruling.takes_back() {
            self.last_take_back = self.head.seq;
            self.binding.insert(self.head.seq);
            let tombstones = Arc::make_mut(&mut self.tombstones);
            tombstones.extend(&ruling.tombstones);
            tombstones.lift(&ruling.lifted);
        }
        // Expired entries leave quietly: their thread stays as it is.
        self.sealed |= &*ruling.sealed;
        self.backlog.seal(&ruling.sealed, &ruling.expired);
        *Arc::make_mut(&mut self.hidden) |= &*ruling.expired;

        for seq in &*ruling.retracted {
            let retraction = Retraction {
                at: now,
                by_operator: ruling.by_operator,
                cascaded: ruling.cascaded.contains(seq),
            };
            self.retracted.insert(seq, retraction);
        }
        for seq in &*ruling.restored {
            self.retracted.remove(&seq);
            self.flagged.remove(&seq);
        }
        self.flagged.extend(ruling.flagged.iter().map(|seq| (seq, now)));
        self.retired |= &*ruling.withdrawn;

        let changed = &*ruling.retracted | &*ruling.restored;
        let mut all = (&*ruling.withdrawn | &*ruling.redacted) | &changed;
        all |= self.corrected_by(changed, earlier)?;
        all.iter().try_for_each(|seq| self.refresh(seq, now, earlier))
    }

    /// Refreshes an entry that has just been corrected. If it was taken back, what it had corrected goes again.
    fn refresh_chain(
        &mut self,
        seq: u64,
        now: Timestamp,
        earlier: &impl Earlier,
    ) -> Result<(), IndexError> {
        let mut all = RoaringTreemap::from([seq]);
        if self.retracted.contains_key(&seq) {
            all |= self.corrected_by(all.clone(), earlier)?;
        }
        all.iter().try_for_each(|seq| self.refresh(seq, now, earlier))
    }

    /// What these entries supersede, and on through whatever of that has been taken back.
    fn corrected_by(
        &self,
        mut next: RoaringTreemap,
        earlier: &impl Earlier,
    ) -> Result<RoaringTreemap, IndexError> {
        let mut found = RoaringTreemap::new();
        while let Some(seq) = next.max() {
            next.remove(seq);
            for corrected in &earlier.resolve(&earlier.entry(seq)?.supersedes)? {
                let corrected = self.latest_copy(corrected);
                if found.insert(corrected) && self.retracted.contains_key(&corrected) {
                    next.insert(corrected);
                }
            }
        }
        Ok(found)
    }

    /// Hides or shows an entry as its marks now demand, and tells the weave.
    fn refresh(
        &mut self,
        seq: u64,
        now: Timestamp,
        earlier: &impl Earlier,
    ) -> Result<(), IndexError> {
        let is_hidden = self.erased.contains(seq)
            || self.retired.contains(seq)
            || self.retracted.contains_key(&seq)
            || self.superseder(seq).is_some();
        if is_hidden == self.hidden.contains(seq) {
            return Ok(());
        }
        let hidden = Arc::make_mut(&mut self.hidden);
        if is_hidden {
            hidden.insert(seq)
        } else {
            hidden.remove(seq)
        };
        let entry = earlier.entry(seq)?;
        let is_raw = entry.level == Level::RAW && !entry.source.is_bookkeeper();
        match is_hidden {
            _ if !is_raw && !self.sealed.contains(seq) => {}
            true => self.spending.remove(&entry),
            false => self.spending.add(&entry),
        }
        if self.backlog.is_thread(seq) {
            self.retired.insert(seq);
            let covered = earlier.resolve(&entry.refs)?;
            self.backlog.remove_thread(&entry, &covered, &self.hidden, now);
        } else if is_raw {
            if is_hidden {
                self.backlog.remove_entry(&entry, now);
            } else {
                self.backlog.add_entry(&entry, now);
            }
        }
        Ok(())
    }

    /// Whether a raw entry is in a current thread.
    pub(crate) fn is_in_thread(&self, entry: &Entry) -> bool {
        entry.level == Level::RAW
            && !self.backlog.awaits(Stretch::of(entry).key(), &RoaringTreemap::from([entry.seq]))
    }
}
