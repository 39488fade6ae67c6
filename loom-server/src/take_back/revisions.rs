//! The other readings of a runtime's record go with the one that was named. An earlier one would else be
//! current again, and keep what was to be erased.

use loom_schemas::{Entry, event_type, turn::Reading};
use loom_store::Header;
use roaring::RoaringTreemap;

use super::Plan;
use crate::Result;

impl Plan<'_> {
    pub(super) fn select_revisions(&mut self) -> Result<()> {
        let is_linked = |header: &&Header| {
            let is_answer = header.event_type == event_type::PROMPT && !header.refs.is_empty();
            is_answer || !header.supersedes.is_empty() || !self.view.is_current(header.seq)
        };
        let mut next: Vec<_> = self.targets.values().filter(is_linked).map(|it| it.seq).collect();
        let mut passed: RoaringTreemap = next.iter().collect();
        while let Some(seq) = next.pop() {
            let entry = self.store.entry_once(seq)?;
            let is_reading =
                entry.is_from_runtime() && entry.provenance.get::<Reading>("reading").is_some();
            if is_reading {
                self.select_quoting_calls(&entry)?;
            }
            let earlier = entry
                .supersedes
                .iter()
                .filter(|id| is_reading || id.of_revision() == entry.turn_id);
            let ids: Vec<_> = earlier.cloned().chain([entry.turn_id.of_revision()]).collect();
            for seq in &self.store.places(&ids)? {
                let seq = self.store.visibility().latest_copy(seq);
                let header = self.store.header(seq)?;
                if header.source == entry.source && passed.insert(seq) {
                    next.push(seq);
                    self.add_target(header)?;
                }
            }
        }
        Ok(())
    }

    /// What a person typed in answer to a call may be in that call's result too.
    fn select_quoting_calls(&mut self, answer: &Entry) -> Result<()> {
        let Some(words) = answer.content.as_deref().and_then(|it| it.lines().next()) else {
            return Ok(());
        };
        for mut id in answer.refs.iter().cloned() {
            while let Some(seq) = self.store.seq_of(&id)? {
                let seq = self.store.visibility().latest_copy(seq);
                let call = self.store.entry_once(seq)?;
                let has_words = call.texts().any(|text| text.contains(words.trim_end_matches('…')));
                if call.source == answer.source && has_words {
                    self.add_target(self.store.header(seq)?)?;
                }
                id = id.of_revision();
            }
        }
        Ok(())
    }
}
