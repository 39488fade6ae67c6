//! Follows `refs` to all that is built on the entries taken back.

use std::collections::{BTreeMap, HashSet};

use loom_schemas::TurnId;
use loom_store::{Field, Header, Selection};

use super::{Action, Plan, scrub::Scrub, sessions::Sessions};
use crate::{Result, lessons::Standings};

const IDS_PER_QUERY: usize = 10_000;

impl Plan<'_> {
    pub(super) fn cascade(&mut self) -> Result<()> {
        let mut sessions = Sessions::new();
        // The rules mask a secret wherever it comes again.
        if self.scrub.is_none_or(Scrub::is_of_text) {
            sessions = self.survey()?;
        }
        // A masked copy stands in for its entry, and a summary that has the text is a target itself.
        sessions.retain(|_, _| self.scrub.is_none());
        let (mut threads, mut absent) = (Vec::new(), Vec::new());
        for (seq, header) in self.built_on_targets(self.summaries_of(&sessions)?)? {
            if self.is_thread(&header) {
                threads.push(header);
            } else if self.scrub.is_some() {
                // A masked copy stands in for the entry, so what was built on it still holds.
            } else if self.action == Action::Restore {
                absent.push(header);
            } else if !self.caller.speaks_for(&header.source) && !self.is_lesson(seq) {
                self.flagged.extend(self.view.is_current(seq).then_some((seq, header)));
            } else if self.would_change(seq, false) {
                self.knowledge.insert(seq, header);
            }
        }
        self.restore_all_sound(absent)?;
        if self.action == Action::Redact {
            self.select_tasks(&sessions)?;
        }
        let taken: HashSet<_> = self.taken().map(|header| header.turn_id.clone()).collect();
        threads.retain(|thread| thread.refs.iter().any(|id| taken.contains(id)));
        self.threads.extend(threads.into_iter().map(|thread| (thread.seq, thread)));
        Ok(())
    }

    /// A lesson quotes its evidence, and so goes with it whoever kept it.
    fn is_lesson(&self, seq: u64) -> bool {
        self.store.projection::<Standings>().has(seq)
    }

    /// The targets' summaries, and all that reaches either through any chain of `refs`, whatever its standing.
    fn built_on_targets(&self, summaries: Vec<Header>) -> Result<BTreeMap<u64, Header>> {
        let others = summaries.into_iter().filter(|header| !self.targets.contains_key(&header.seq));
        let mut found: BTreeMap<_, _> = others.map(|header| (header.seq, header)).collect();
        let mut frontier = Vec::new();
        for header in self.targets.values().chain(found.values()) {
            self.add_ids(header, &mut frontier)?;
        }
        while !frontier.is_empty() {
            let ids = frontier.split_off(frontier.len().saturating_sub(IDS_PER_QUERY));
            let selection = Selection::with_erased(Field::Ref.one_of(ids));
            for seq in &self.view.all(selection)? {
                if !self.targets.contains_key(&seq) && !found.contains_key(&seq) {
                    let header = self.store.header(seq)?;
                    self.add_ids(&header, &mut frontier)?;
                    found.insert(seq, header);
                }
            }
        }
        Ok(found)
    }

    /// The ids by which others may refer to an entry: its own, and those that it is a masked copy of.
    fn add_ids(&self, header: &Header, ids: &mut Vec<TurnId>) -> Result<()> {
        let original = |header: &Header| {
            header.supersedes.iter().find(|id| id.of_copy() == header.turn_id).cloned()
        };
        ids.push(header.turn_id.clone());
        let mut next = original(header);
        while let Some(id) = next {
            next = self
                .store
                .seq_of(&id)?
                .map(|seq| self.store.header(seq))
                .transpose()?
                .as_ref()
                .and_then(original);
            ids.push(id);
        }
        Ok(())
    }

    /// Knowledge returns with what it went with, unless it also rests on something that stays away.
    fn restore_all_sound(&mut self, mut absent: Vec<Header>) -> Result<()> {
        // An entry can arrive before what it rests on, so one pass may make way for another.
        let mut waiting = usize::MAX;
        while absent.len() < waiting {
            waiting = absent.len();
            for header in std::mem::take(&mut absent) {
                let visibility = self.store.visibility();
                let retraction = visibility.retracted.get(header.seq);
                let is_flagged =
                    retraction.is_none() && visibility.flagged.contains_key(&header.seq);
                drop(visibility);
                let went_along = retraction.is_some_and(|retraction| retraction.cascaded)
                    && self.would_change(header.seq, false);
                if (is_flagged || went_along) && self.is_sound(&header)? {
                    if is_flagged { &mut self.flagged } else { &mut self.knowledge }
                        .insert(header.seq, header);
                } else {
                    absent.push(header);
                }
            }
        }
        for header in self.targets.values().filter(|_| self.action == Action::Restore) {
            if !self.is_thread(header) && !self.is_sound(header)? {
                self.still_flagged.insert(header.seq);
            }
        }
        Ok(())
    }

    /// Whether an undoing brings this entry back, or clears its flag.
    pub(super) fn returns(&self, seq: u64) -> bool {
        [&self.targets, &self.knowledge, &self.flagged].iter().any(|set| set.contains_key(&seq))
    }

    fn is_sound(&self, header: &Header) -> Result<bool> {
        if self.sums_up_retracted(header)? {
            return Ok(false);
        }
        for original in &self.store.places(&header.refs)? {
            let seq = self.store.visibility().latest_copy(original);
            let visibility = self.store.visibility();
            let is_marked = visibility.is_retracted(seq) || visibility.flagged.contains_key(&seq);
            drop(visibility);
            let base = self.store.header(seq)?;
            if (is_marked && !self.returns(seq))
                || (original < header.seq
                    && !self.is_thread(header)
                    && self.is_thread(&base)
                    && !self.is_sound(&base)?)
            {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
