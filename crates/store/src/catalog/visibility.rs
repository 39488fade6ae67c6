//! Which entries are current, and why the others are not.
//!
//! The log changes no entry. Later entries change how earlier ones stand, and [`Visibility`] is their sum:
//!
//! | An entry is | Because | It returns |
//! |---|---|---|
//! | superseded | a later one names it in `supersedes` | if that one is retracted |
//! | retracted | a [`VisibilityChange`] says so | if another restores it |
//! | erased | one redacts it, or it has expired | never |
//! | retired | it was [derived](Derived) from others, and has been replaced | never |
//!
//! Any of these puts it in `hidden`, the one set that reads consult. For example, if B corrects A and C
//! corrects B, then only C is current. Retract C, and B is. Retract B alone, and A stays hidden, since C
//! stands in for B.
//!
//! A redaction of some words replaces an entry by a masked *copy*, which inherits how the original stood.
//! Whatever later names the original means its latest copy.
//!
//! # Invariants
//!
//! - It is worked out from the log alone, one entry at a time, and comes to the same whether or not erased
//!   entries still have their bodies. So it can be rebuilt at any time.
//! - `redacted` and `to_purge` lie within `erased`, and that within `hidden`.
//! - Projections are told of every entry that enters or leaves `hidden`, expiry aside, exactly once.
//!
//! # Large changes
//!
//! To tell the projections of an entry, it must be read from the log. So a change of many entries takes effect
//! at once, and its events are *deferred*, to be told in steps between other appends. All that is deferred is
//! told first where the order matters: before a derived entry comes or goes, before an expiry or another large
//! change, and before one of those entries changes again.
//!
//! # Locks
//!
//! It has none, and lives under the catalog's. A reader takes a reference to `hidden`, which a change then
//! copies, so one read sees one set.

use std::{mem, sync::Arc};

use jiff::Timestamp;
use loom_schemas::{Entry, event_type};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::projection::{Event, History, Past, Projections};
use super::{AnyTable, Retraction, Retractions, Table};
use crate::{
    derived_files::Result,
    log::{Tombstones, VisibilityChange, is_erased},
    records::SystemRecord,
};

/// The events of a change of more entries than this are deferred.
const TOLD_AT_ONCE: u64 = 256;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Visibility {
    /// Entries that are not current, for any reason. Readers share it, to have one fixed set per read.
    pub hidden: Arc<RoaringTreemap>,
    /// Those of them that have, or are about to have, no body.
    pub erased: Arc<RoaringTreemap>,
    pub redacted: RoaringTreemap,
    /// Those of `erased` whose bodies may still be on the disk.
    pub(crate) to_purge: RoaringTreemap,
    /// The last ruling that erased something.
    pub(crate) last_erasure: u64,
    /// The last that retracted, restored or redacted something.
    pub last_take_back: u64,
    pub retracted: Retractions,
    #[serde(skip)]
    pub flagged: Table<u64, Timestamp>,
    #[serde(skip)]
    superseders: Table<u64, Vec<u64>>,
    /// The entries that have `supersedes`.
    corrections: RoaringTreemap,
    /// From an entry to the copy that has taken its place.
    #[serde(skip)]
    copies: Table<u64, u64>,
    pub derived: Derived,
    pub tombstones: Arc<Tombstones>,
    /// The visibility changes that were more than an expiry.
    pub take_backs: RoaringTreemap,
    pub(super) deferred: Flipped,
}

/// Entries that have entered or left `hidden`, of which the projections are yet to be told.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Flipped {
    pub(super) seqs: RoaringTreemap,
    /// Those that were live derived entries.
    retired: RoaringTreemap,
    at: Timestamp,
}

/// The entries that the server made from others, their *sources*, as the weave makes threads. One is live
/// from when a projection [adopts](super::Projection::adopt) it, until it is either retired or sealed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Derived {
    /// It follows its sources, and is made again if they change.
    pub live: RoaringTreemap,
    /// It has been replaced, and never returns.
    pub retired: RoaringTreemap,
    /// It has outlived its sources, and speaks for them.
    pub sealed: RoaringTreemap,
}

impl Derived {
    pub fn contains(&self, seq: u64) -> bool {
        self.live.contains(seq) || self.sealed.contains(seq) || self.retired.contains(seq)
    }
}

/// What one entry is applied with.
pub(super) struct Step<'a> {
    pub(super) history: &'a dyn History,
    pub(super) projections: &'a mut Projections,
    /// When that entry arrived.
    pub(super) now: Timestamp,
}

impl Visibility {
    pub(super) fn tables(&mut self) -> Vec<&mut dyn AnyTable> {
        vec![self.retracted.table(), &mut self.flagged, &mut self.superseders, &mut self.copies]
    }

    pub fn is_retracted(&self, seq: u64) -> bool {
        self.retracted.all().contains(seq)
    }

    /// The entry itself, or the last of the copies that have taken its place.
    pub fn latest_copy(&self, seq: u64) -> u64 {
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
            if !self.is_retracted(by) {
                return Some(by);
            }
            next.splice(..0, self.superseders.get(&by).into_iter().flatten().copied());
        }
        None
    }

    /// Whether there is nothing to tell of this entry beyond its record.
    pub(crate) fn is_as_written(&self, seq: u64) -> bool {
        !(self.is_retracted(seq)
            || self.flagged.contains_key(&seq)
            || self.derived.sealed.contains(seq)
            || self.derived.retired.contains(seq)
            || self.superseders.contains_key(&seq))
    }

    pub(super) fn apply(&mut self, entry: &Entry, step: &mut Step) -> Result<()> {
        let (earlier, now) = (step.history, step.now);
        if entry.is_derived() {
            self.tell_all_deferred(step)?;
        }
        self.corrections.extend((!entry.supersedes.is_empty()).then_some(entry.seq));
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
                self.refresh_chain(target, step)?;
            }
        }
        if original.is_none() && self.arrives_flagged(entry, earlier)? {
            self.flagged.set(entry.seq, Some(now));
        }
        if is_erased(entry) {
            Arc::make_mut(&mut self.erased).insert(entry.seq);
            Arc::make_mut(&mut self.hidden).insert(entry.seq);
        }
        self.tell(Event::Appended { entry, original }, step)?;
        if entry.source.is_bookkeeper() {
            let change = VisibilityChange::from_entry(entry);
            return change.map_or(Ok(()), |change| self.change(entry.seq, &change, step));
        }
        if entry.is_derived() {
            self.add_derived(entry, &earlier.resolve(&entry.refs)?, step.projections);
        }
        if self.hidden.contains(entry.seq) { Ok(()) } else { self.tell(Event::Shown(entry), step) }
    }

    fn tell(&self, event: Event, step: &mut Step) -> Result<()> {
        step.projections
            .apply(event, &Past { history: step.history, visibility: self, now: step.now })
    }

    /// Whether an entry rests on something that has been taken back, here or where it was exported.
    fn arrives_flagged(&self, entry: &Entry, earlier: &dyn History) -> Result<bool> {
        if event_type::is_derived(entry.level, &entry.event_type) || entry.source.is_bookkeeper() {
            return Ok(false);
        }
        if entry.exported_with("flagged_utc").is_some() {
            return Ok(true);
        }
        if self.retracted.all().is_empty() && self.flagged.is_empty() {
            return Ok(false);
        }
        let mut bases = earlier.resolve(&entry.refs)?;
        for retired in &(&bases & &self.derived.retired) {
            bases |= earlier.resolve(&earlier.entry(retired)?.refs)?;
        }
        let mut latest = bases.iter().map(|seq| self.latest_copy(seq));
        Ok(latest.any(|seq| self.is_retracted(seq) || self.flagged.contains_key(&seq)))
    }

    fn inherit(&mut self, copy: u64, original: u64) {
        self.copies.set(original, Some(copy));
        if let Some(retraction) = self.retracted.get(original) {
            self.retracted.insert([copy].into(), retraction);
        }
        self.flagged.set(copy, self.flagged.get(&original).copied());
        self.superseders.set(copy, self.superseders.get(&original).cloned());
        if self.is_retracted(copy) || self.superseder(copy).is_some() {
            Arc::make_mut(&mut self.hidden).insert(copy);
        }
    }

    fn add_derived(
        &mut self,
        entry: &Entry,
        sources: &RoaringTreemap,
        projections: &mut Projections,
    ) {
        let is_whole = !sources.is_empty() && sources.len() == entry.refs.len() as u64;
        let with_bodies = sources - &*self.erased;
        if is_whole && with_bodies.is_empty() {
            self.derived.sealed.insert(entry.seq);
        } else if is_whole && projections.adopt(entry, &with_bodies) {
            self.derived.live.insert(entry.seq);
        } else if !sources.is_empty() {
            // An imported one is only history, if this loom derives its own from the same sources.
            self.derived.retired.insert(entry.seq);
            Arc::make_mut(&mut self.hidden).insert(entry.seq);
        }
    }

    fn change(&mut self, at: u64, change: &VisibilityChange, step: &mut Step) -> Result<()> {
        let (earlier, now) = (step.history, step.now);
        if !(change.expired.is_empty() && change.sealed.is_empty()) {
            self.tell_all_deferred(step)?;
        }
        let erased = change.erased();
        if !erased.is_empty() {
            self.last_erasure = at;
            self.to_purge |= &erased - &*self.erased;
            *Arc::make_mut(&mut self.erased) |= &erased;
            self.redacted |= &*change.redacted;
        }
        if change.takes_back() {
            self.last_take_back = at;
            self.take_backs.insert(at);
            let tombstones = Arc::make_mut(&mut self.tombstones);
            tombstones.extend(&change.tombstones);
            tombstones.lift(&change.lifted);
        }
        // Expired entries leave quietly: their thread stays as it is.
        self.derived.sealed |= &*change.sealed;
        self.derived.live -= &*change.sealed;
        self.tell(Event::Expired { entries: &change.expired, sealed: &change.sealed }, step)?;
        *Arc::make_mut(&mut self.hidden) |= &*change.expired;

        let asked = Retraction { at: now, by_operator: change.by_operator, cascaded: false };
        self.retracted.insert(&*change.retracted - &*change.cascaded, asked);
        let cascaded = Retraction { cascaded: true, ..asked };
        self.retracted.insert(&*change.retracted & &*change.cascaded, cascaded);
        self.retracted.remove(&change.restored);
        for seq in &*change.restored {
            self.flagged.set(seq, None);
        }
        for seq in &*change.flagged {
            self.flagged.set(seq, Some(now));
        }
        self.derived.retired |= &*change.withdrawn;

        let changed = &*change.retracted | &*change.restored;
        let mut all = (&*change.withdrawn | &*change.redacted) | &changed;
        all |= self.corrected_by(changed, earlier)?;
        self.refresh(&all, step)
    }

    /// Refreshes an entry that has just been corrected. If it was taken back, what it had corrected goes again.
    fn refresh_chain(&mut self, seq: u64, step: &mut Step) -> Result<()> {
        let mut all = RoaringTreemap::from([seq]);
        if self.is_retracted(seq) {
            all |= self.corrected_by(all.clone(), step.history)?;
        }
        self.refresh(&all, step)
    }

    /// What these entries supersede, and on through whatever of that has been taken back.
    fn corrected_by(
        &self,
        mut next: RoaringTreemap,
        earlier: &dyn History,
    ) -> Result<RoaringTreemap> {
        let mut found = RoaringTreemap::new();
        next &= &self.corrections;
        while let Some(seq) = next.max() {
            next.remove(seq);
            for corrected in &earlier.resolve(&earlier.entry(seq)?.supersedes)? {
                let corrected = self.latest_copy(corrected);
                if found.insert(corrected) && self.is_retracted(corrected) {
                    next.insert(corrected);
                }
            }
        }
        Ok(found)
    }

    /// Hides or shows entries as their marks now demand, and tells the projections.
    fn refresh(&mut self, all: &RoaringTreemap, step: &mut Step) -> Result<()> {
        let marked = [self.retracted.all(), &self.erased, &self.derived.retired];
        let unmarked = marked.into_iter().fold(all.clone(), |rest, marked| rest - marked);
        let shown: RoaringTreemap =
            unmarked.iter().filter(|seq| self.superseder(*seq).is_none()).collect();
        let seqs = (all - &*self.hidden) ^ shown;
        if seqs.is_empty() {
            return Ok(());
        }
        let (retired, is_large) = (&seqs & &self.derived.live, seqs.len() > TOLD_AT_ONCE);
        if is_large || !retired.is_empty() || !seqs.is_disjoint(&self.deferred.seqs) {
            self.tell_all_deferred(step)?;
        }
        *Arc::make_mut(&mut self.hidden) ^= &seqs;
        self.derived.live -= &retired;
        self.derived.retired |= &retired;
        let flipped = Flipped { seqs, retired, at: step.now };
        if is_large {
            self.deferred = flipped;
            return Ok(());
        }
        self.tell_all(&flipped, step)
    }

    /// Tells the projections of those of these entries that are next in line among the deferred.
    pub(super) fn tell_deferred(&mut self, entries: &[Entry], step: &mut Step) -> Result<()> {
        for entry in entries {
            if self.deferred.seqs.min() == Some(entry.seq) {
                self.tell_one(&self.deferred, entry, step)?;
                self.deferred.seqs.remove(entry.seq);
            }
        }
        Ok(())
    }

    fn tell_all_deferred(&mut self, step: &mut Step) -> Result<()> {
        let deferred = mem::take(&mut self.deferred);
        self.tell_all(&deferred, step)
    }

    /// In the log's order, so that a derived entry's sources come before it.
    fn tell_all(&self, flipped: &Flipped, step: &mut Step) -> Result<()> {
        let earlier = step.history;
        flipped.seqs.iter().try_for_each(|seq| self.tell_one(flipped, &earlier.entry(seq)?, step))
    }

    fn tell_one(&self, flipped: &Flipped, entry: &Entry, step: &mut Step) -> Result<()> {
        let event = match entry.seq {
            seq if flipped.retired.contains(seq) => Event::Retired(entry),
            _ if entry.source.is_bookkeeper() => return Ok(()),
            seq if self.hidden.contains(seq) => Event::Hidden(entry),
            _ => Event::Shown(entry),
        };
        let past = Past { history: step.history, visibility: self, now: flipped.at };
        step.projections.apply(event, &past)
    }
}
