//! Finds who was shown what is taken back, and writes their notices.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use loom_schemas::{Entry, Name};
use loom_store::{Field, Predicate, Seqs, Shown, SystemRecord, View, blocks_of, subject_of};
use roaring::RoaringTreemap;

use super::{Action, Plan};
use crate::{
    Result,
    readers::{NoticeKind, NoticeRecord},
};

/// Each entity that was given any of it.
pub(super) type Audience = BTreeMap<Name, Seen>;

#[derive(Default)]
pub(super) struct Seen {
    seqs: RoaringTreemap,
    /// Whether some of it came by a route that knows no session.
    outside_sessions: bool,
}

impl Plan<'_> {
    pub(super) fn readers(&self) -> Result<Audience> {
        let affected = self.affected();
        let terms = affected.iter().map(|seq| seq.to_string()).chain(blocks_of(&affected));
        self.readers_in(&self.view, Field::Shown.one_of(terms), &affected)
    }

    /// For those who have been shown more of it since the plan's view. They are added to `told`.
    pub(super) fn notices_to_late_readers(
        &self,
        told: &mut Audience,
        reason: Option<&str>,
    ) -> Result<Vec<Entry>> {
        let (view, later) = (self.store.settled_view(), Predicate::After(self.view.head));
        let mut late = self.readers_in(&view, later, &self.affected())?;
        late.retain(|entity, seen| {
            let told = told.entry(entity.clone()).or_default();
            let is_news = !seen.seqs.is_subset(&told.seqs)
                || (seen.outside_sessions && !told.outside_sessions);
            told.outside_sessions |= seen.outside_sessions;
            told.seqs |= &seen.seqs;
            is_news
        });
        Ok(self.notices_to_readers(&late, reason))
    }

    fn affected(&self) -> RoaringTreemap {
        self.taken().chain(self.threads.values()).map(|header| header.seq).collect()
    }

    fn readers_in(
        &self,
        view: &View,
        records: Predicate,
        affected: &RoaringTreemap,
    ) -> Result<Audience> {
        let showings = Predicate::bookkeeping().and(records);
        let mut readers = Audience::new();
        for seq in &view.all(showings)? {
            let record = self.store.entry(seq)?;
            let Shown { seen, read: Seqs(mut seqs) } = Shown::of(&record);
            seqs.extend(seen);
            seqs &= affected;
            if let Some(entity) = subject_of(&record).filter(|_| !seqs.is_empty()) {
                let seen: &mut Seen = readers.entry(entity).or_default();
                seen.seqs |= seqs;
                seen.outside_sessions |= record.session_id.is_none();
            }
        }
        Ok(readers)
    }

    pub(super) fn notices_to_readers(
        &self,
        readers: &Audience,
        reason: Option<&str>,
    ) -> Vec<Entry> {
        let notice = |(entity, Seen { seqs: seen, outside_sessions }): (&Name, &Seen)| {
            // Each is told only of what it saw: the rest may be of a group that it is not in.
            let threads: Vec<_> =
                self.threads.values().filter(|thread| seen.contains(thread.seq)).collect();
            let covered: HashSet<_> = threads.iter().flat_map(|thread| &thread.refs).collect();
            let about: Vec<_> = self
                .taken()
                .filter(|header| seen.contains(header.seq) || covered.contains(&header.turn_id))
                .collect();
            NoticeRecord::new(
                self.action.into(),
                &about,
                &threads,
                (!outside_sessions).then(|| seen.clone()),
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
            NoticeRecord::new(kind, &own, &[], Some(RoaringTreemap::new()), self.taker(), reason)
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
