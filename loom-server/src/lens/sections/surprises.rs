//! Entries from outside the filter, so that a lens that has drifted can still be corrected.

use loom_schemas::{Hash, Name};
use loom_store::{Field, Position, Sort};

use super::Offer;
use crate::{
    Result,
    lens::{
        candidates::{Candidate, quoted_by},
        page::{ITEM_BYTES, Page},
        tick::{Scene, Tick},
    },
};

const TITLE: &str = "\n## From outside your filter\n";
/// How many of a source's newest entries are tried before it passes its turn.
const TRIES_PER_SOURCE: usize = 5;

/// The ticks from this one until the next round. The draw is seeded by the entity and the tick, so
/// that a peek shows what the tick itself would.
pub(crate) fn surprise_interval(tick: &Tick, number: u64) -> u64 {
    let [fewest, most] = tick.config.surprise.every;
    let draw = (Hash::of(&[tick.entity.as_bytes(), &number.to_le_bytes()]).short() >> 64) as u64;
    fewest + draw % (most - fewest + 1)
}

pub(super) fn write(scene: &Scene, offer: &Offer, page: &mut Page) -> Result<String> {
    let is_due = scene.rounds.ticks + 1 >= scene.rounds.next_due(scene.tick);
    if !is_due || scene.tick.is_recall() || scene.tick.subagent.is_some() {
        return Ok(String::new());
    }
    let (chosen, total) = (scene.surprises(&offer.entries)?, page.total);
    let share =
        (total / 4).max(ITEM_BYTES * chosen.len()).min(total * 3 / 4).max(total.min(ITEM_BYTES));
    let each = (share.saturating_sub(TITLE.len()) / chosen.len().max(1)).max(ITEM_BYTES / 2);
    let (text, items) = page.quote_all(TITLE, &chosen, share, |_, _| each);
    page.surprises = items;
    Ok(text)
}

impl Scene<'_> {
    /// Sources take turns in the order of their names, going on from where the last round ended.
    fn surprises(&self, on_offer: &[Candidate]) -> Result<Vec<Candidate>> {
        let (rounds, quoted) = (self.rounds, quoted_by(on_offer));
        let is_new = |seq| {
            !rounds.shown.contains(&seq)
                && !self.session.seen.contains(seq)
                && !quoted.contains(seq)
        };
        // Such a round stays due, so it must not cost a look at every source on every tick.
        let outside = self.filter.outside().into();
        if self.view.positions(&outside, Sort::NewestFirst, 1, |it| is_new(it.seq))?.is_empty() {
            return Ok(Vec::new());
        }
        let mut sources: Vec<Name> = self.store.state().counts.sources.iter().cloned().collect();
        let served = sources.partition_point(|source| Some(source) <= rounds.last_source.as_ref());
        sources.rotate_left(served);

        let mut chosen: Vec<Candidate> = Vec::new();
        let mut turns = std::collections::VecDeque::from(sources);
        // No more can fit than there are bytes, however many are asked for.
        let count = self.tick.config.surprise.count.min(self.tick.bytes / 64 + 1);
        while chosen.len() < count
            && let Some(source) = turns.pop_front()
        {
            let is_fresh = |Position { seq, .. }| {
                is_new(seq) && chosen.iter().all(|chosen| chosen.entry.seq != seq)
            };
            let of_source = self.filter.outside().and(Field::Source.is(&source)).into();
            for position in
                self.view.positions(&of_source, Sort::NewestFirst, TRIES_PER_SOURCE, is_fresh)?
            {
                let entry = self.store.entry(position.seq)?;
                let entry = Some(entry).filter(|entry| !entry.is_recap());
                let reason = "a surprise from outside your filter";
                if let Some(surprise) = entry.and_then(|entry| self.whole(entry, reason)) {
                    chosen.push(surprise);
                    turns.push_back(source);
                    break;
                }
            }
        }
        Ok(chosen)
    }
}
