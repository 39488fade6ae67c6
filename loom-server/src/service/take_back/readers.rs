//! Finds who was shown what is taken back, and writes their notices.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use loom_schemas::{Entry, Name};
use roaring::RoaringTreemap;

use super::{Action, Plan};
use crate::{
    index::{Field, Predicate},
    lens::{NoticeKind, NoticeRecord},
    log::Header,
    store::StoreError,
};

impl Plan<'_> {
    /// Each entity that a lens or a search showed any of it to, and which of it that was.
    pub(super) fn readers(&self) -> Result<BTreeMap<Name, RoaringTreemap>, StoreError> {
        let affected: RoaringTreemap =
            self.taken().chain(self.threads.values()).map(|header| header.seq).collect();
        let showings = Predicate::bookkeeping().and(Predicate::one_of(Field::Shown, &affected));
        let mut readers: BTreeMap<Name, RoaringTreemap> = BTreeMap::new();
        for seq in &self.view.seqs(&showings.into(), usize::MAX, |_| true)? {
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

    pub(super) fn notices(
        &self,
        readers: BTreeMap<Name, RoaringTreemap>,
        reason: Option<&str>,
    ) -> Vec<Entry> {
        let by = self.caller.identity().name.as_ref().or(self.caller.reader());
        let notice = |kind, entity: &Name, about: Vec<&Header>, threads: Vec<&Header>, seqs| {
            NoticeRecord::new(kind, &about, &threads, seqs, by, reason)
                .to_entry(entity, self.store.now())
        };
        let mut notices = Vec::new();
        for (entity, seen) in readers {
            // Each is told only of what it saw: the rest may be of a group that it is not in.
            let threads: Vec<_> =
                self.threads.values().filter(|thread| seen.contains(thread.seq)).collect();
            let covered: HashSet<_> = threads.iter().flat_map(|thread| &thread.refs).collect();
            let about = self
                .taken()
                .filter(|it| seen.contains(it.seq) || covered.contains(&it.turn_id))
                .collect();
            notices.push(notice(self.action.into(), &entity, about, threads, seen));
        }

        let kind =
            if self.action == Action::Restore { NoticeKind::Cleared } else { NoticeKind::Flagged };
        for author in self.flagged.values().map(|header| &header.source).collect::<BTreeSet<_>>() {
            let own = self.flagged.values().filter(|header| header.source == *author).collect();
            notices.push(notice(kind, author, own, Vec::new(), RoaringTreemap::new()));
        }
        notices
    }
}
