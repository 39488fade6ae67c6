//! The reason for a take-back: whether it is kept, and finding it again.

use loom_schemas::{Entry, Retracted};
use loom_store::{Field, Selection, SystemRecord, VisibilityChange, subject_of};

use super::{Plan, Retractor};
use crate::{Error, Result, readers::TakeBackRecord};

impl Plan<'_> {
    /// None for an end user's entries: notices reach sessions that serve others, and outlast that user's erasure.
    pub(super) fn reason_to_keep<'r>(&mut self, given: Option<&'r str>) -> Result<Option<&'r str>> {
        let of_users = Selection::with_history(Field::HasUser.is("yes"));
        let is_target = |seq| self.targets.contains_key(&seq);
        if given.is_none() || self.view.seqs(of_users, 1, is_target)?.is_empty() {
            return Ok(given);
        }
        self.advice.push("The reason is not kept, since it may tell of an end user.".into());
        Ok(None)
    }
}

impl Retractor {
    /// Whoever may read an entry may read the reason, as they would in a notice.
    pub(crate) fn retraction(&self, entry: &Entry) -> Result<Retracted> {
        let retracted_utc = entry.retracted_utc.ok_or_else(|| {
            Error::NotFound(format!("the entry {:?} is not retracted", entry.turn_id.as_str()))
        })?;
        let by_operator =
            self.store.visibility().retracted.get(entry.seq).is_some_and(|it| it.by_operator);
        let (view, changes) = (self.store.view(), self.store.visibility().take_backs.clone());
        for seq in changes.iter().rev().filter(|seq| *seq <= view.head) {
            let change = self.store.entry(seq)?;
            let has_it = |it: VisibilityChange| {
                let taken = &*it.retracted | &*it.withdrawn;
                let visibility = self.store.visibility();
                taken.iter().any(|seq| visibility.latest_copy(seq) == entry.seq)
            };
            if change.received_utc == retracted_utc
                && VisibilityChange::from_entry(&change).is_some_and(has_it)
            {
                return Ok(Retracted {
                    retracted_utc,
                    by: subject_of(&change).filter(|name| !name.is_bookkeeper()),
                    by_operator,
                    reason: TakeBackRecord::reason_for(seq, &view)?,
                });
            }
        }
        Ok(Retracted { retracted_utc, by: None, by_operator, reason: None })
    }
}
