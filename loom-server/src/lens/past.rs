//! What an entity's lens has shown. A tick's record has only ids, so the words are read afresh, and
//! what has been taken back since is not among them.

use loom_schemas::{Entry, ListQuery, Name, PastItem, PastTick, PastTicks, TurnId, text::one_line};
use loom_store::{Field, Position, SystemRecord};
use loom_weave::{Signatures, Workaround};

use super::{Lens, candidates::Recipe, history::TickRecord};
use crate::{Result, access::Caller};

const PAST_TICKS: usize = 10;
const SUMMARY_BYTES: usize = 120;

impl Lens {
    pub(crate) fn past_ticks(
        &self,
        caller: &Caller,
        entity: &Name,
        mut query: ListQuery,
    ) -> Result<PastTicks> {
        caller.require_entity(entity)?;
        query.filter.source = vec![Name::bookkeeper()];
        query.filter.event_type = vec![Name::known(TickRecord::TYPE)];
        query.limit = Some(query.limit.unwrap_or(PAST_TICKS).min(10 * PAST_TICKS));
        let page = self.entries.list_where(caller, &query, &Field::Subject.is(entity))?;
        let ticks = page.entries.iter().filter_map(|entry| {
            Some(self.past_tick(caller, entry, TickRecord::from_entry(entry)?))
        });
        Ok(PastTicks { ticks: ticks.collect(), next_cursor: page.next_cursor })
    }

    fn past_tick(&self, caller: &Caller, entry: &Entry, record: TickRecord) -> PastTick {
        let TickRecord { tick, shown, surprises, cards, left_out, .. } = record;
        let mut shown = [shown, surprises].concat();
        for item in &mut shown {
            let card = cards.iter().find(|(seq, _)| *seq == item.seq).map(|(_, card)| card);
            self.add_words(caller, item, card);
        }
        let (session_id, project) = (entry.session_id.clone(), entry.project.clone());
        PastTick { tick, ts_utc: entry.ts_utc, session_id, project, shown, left_out }
    }

    fn add_words(&self, caller: &Caller, item: &mut PastItem, recipe: Option<&Recipe>) {
        let Ok(entry) = self.entries.readable_entry(caller, &item.turn_id) else { return };
        // A thread that is no longer current may quote what has been taken back since.
        let is_hidden = self.store.visibility().hidden.contains(entry.seq);
        if entry.retracted_utc.is_some() || (entry.is_derived() && is_hidden) {
            return;
        }
        let start = one_line(&entry.gist().unwrap_or_default(), SUMMARY_BYTES);
        item.summary = Some(format!("{}: {start}", entry.source));
        item.text = match recipe {
            Some(Recipe::Thread(card)) => entry.thread().map(|thread| card.text(&thread.lines)),
            Some(Recipe::Workaround(later)) => self.workaround_text(caller, &entry, later),
            None => None,
        };
    }

    fn workaround_text(&self, caller: &Caller, failure: &Entry, later: &[u64]) -> Option<String> {
        let current = |seq: &u64| {
            let entry = self.entries.readable_entry(caller, &TurnId::short(*seq)).ok();
            entry.filter(|entry| entry.retracted_utc.is_none())
        };
        let mut later = later.iter().map(current).collect::<Option<Vec<_>>>()?;
        later.sort_by_key(Position::of);
        let signatures = Signatures::of_entry(failure);
        Some(Workaround::find(failure, &later)?.text(signatures.line_shared_with(&signatures)?))
    }
}
