//! Entries from outside the filter, so that a lens that has drifted can still be corrected.

use loom_schemas::{Hash, Name};

use super::{
    Scene, Tick,
    candidates::{Candidate, quoted_by},
    memory::Rounds,
};
use crate::{
    index::{Field, Position, Predicate, Sort},
    store::StoreError,
};

/// How many of a source's newest entries are tried before it passes its turn.
const TRIES_PER_SOURCE: usize = 5;

/// The ticks from this one until the next round. The draw is seeded by the entity and the tick, so
/// that a peek shows what the tick itself would.
pub(super) fn interval(tick: &Tick, number: u64) -> u64 {
    let [fewest, most] = tick.config.surprise.every;
    let draw = (Hash::of(&[tick.entity.as_bytes(), &number.to_le_bytes()]).short() >> 64) as u64;
    fewest + draw % (most - fewest + 1)
}

impl Scene<'_> {
    /// Sources take turns in the order of their names, going on from where the last round ended.
    pub(super) fn surprises(
        &self,
        rounds: &Rounds,
        on_offer: &[Candidate],
    ) -> Result<Vec<Candidate>, StoreError> {
        let quoted = quoted_by(on_offer);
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
        let mut sources: Vec<Name> = self.store.standing().sources.iter().cloned().collect();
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
            let of_source = self.filter.outside().and(Predicate::is(Field::Source, &source)).into();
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
