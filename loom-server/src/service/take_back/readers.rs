//! Finds who was shown what is taken back, and writes their notices.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use loom_schemas::{Entry, Name};
use roaring::RoaringTreemap;

use super::{Action, Plan};
use crate::{
    index::{Field, Predicate},
    lens::{NoticeKind, NoticeRecord},
    store::{StoreError, View},
};

/// Each entity that a lens or a search showed any of it to, and which of it that was.
pub(super) type Readers = BTreeMap<Name, RoaringTreemap>;

impl Plan<'_> {
    pub(super) fn readers(&self) -> Result<Readers, StoreError> {
        self.readers_in(&self.view)
    }

    /// Tells those whom another server showed it between the plan and its ruling. Returns all who have been told.
    pub(super) fn tell_late_readers(
        &self,
        told: &Readers,
        reason: Option<&str>,
    ) -> Result<Vec<Name>, StoreError> {
        let mut late = self.readers_in(&self.store.view())?;
        late.retain(|entity, seen| told.get(entity).is_none_or(|told| !seen.is_subset(told)));
        self.store.append(self.notices_to_readers(&late, reason)).wait()?;
        Ok(told.keys().chain(late.keys()).cloned().collect::<BTreeSet<_>>().into_iter().collect())
    }

    fn readers_in(&self, view: &View) -> Result<Readers, StoreError> {
        let affected: RoaringTreemap =
            self.taken().chain(self.threads.values()).map(|header| header.seq).collect();
        let showings = Predicate::bookkeeping().and(Predicate::one_of(Field::Shown, &affected));
        let mut readers = Readers::new();
        for seq in &view.seqs(&showings.into(), usize::MAX, |_| true)? {
            let context = self.store.entry(seq)?.context;
            if let (Some(entity), Some(seen)) =
                (context.get("entity"), context.get::<Vec<u64>>("seen"))
            {
                readers
                    .entry(entity)
                    .or_default()
                    .extend(seen.into_iter().filter(|seq| affected.contains(*seq)));
            }
        }
        Ok(readers)
    }

    pub(super) fn notices_to_readers(&self, readers: &Readers, reason: Option<&str>) -> Vec<Entry> {
        let notice = |(entity, seen): (&Name, &RoaringTreemap)| {
            // Each is told only of what it saw: the rest may be of a group that it is not in.
            let threads: Vec<_> =
                self.threads.values().filter(|thread| seen.contains(thread.seq)).collect();
            let covered: HashSet<_> = threads.iter().flat_map(|thread| &thread.refs).collect();
            let about: Vec<_> = self
                .taken()
                .filter(|it| seen.contains(it.seq) || covered.contains(&it.turn_id))
                .collect();
            NoticeRecord::new(
                self.action.into(),
                &about,
                &threads,
                seen.clone(),
                self.taker(),
                reason,
            )
            .to_entry(entity, self.store.now())
        };
        readers.iter().map(notice).collect()
    }

    pub(super) fn notices_to_authors(&self, reason: Option<&str>) -> Vec<Entry> {
        let kind =
            if self.action == Action::Restore { NoticeKind::Cleared } else { NoticeKind::Flagged };
        let notice = |author: &Name| {
            let own: Vec<_> =
                self.flagged.values().filter(|header| header.source == *author).collect();
            NoticeRecord::new(kind, &own, &[], RoaringTreemap::new(), self.taker(), reason)
                .to_entry(author, self.store.now())
        };
        self.flagged
            .values()
            .map(|header| &header.source)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .map(notice)
            .collect()
    }

    fn taker(&self) -> Option<&Name> {
        self.caller.identity().name.as_ref().or(self.caller.reader())
    }
}
