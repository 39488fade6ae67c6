//! Memories in their short form, which stands alone in a few lines.

use loom_schemas::{Entry, Line, text::shorten};
use loom_weave::Card;

use super::{
    candidates::{Body, Candidate},
    tick::Scene,
};
use crate::Result;

const NOTE_BYTES: usize = 400;

impl Scene<'_> {
    /// A thread's card. `choose` is given its lines, and a test of those that may be shown.
    pub(super) fn card(
        &self,
        thread: Entry,
        reason: &str,
        choose: impl Fn(&[Line], &dyn Fn(&Line) -> bool) -> Option<Card>,
    ) -> Result<Option<Candidate>> {
        let lines = thread.thread().map(|thread| thread.lines).unwrap_or_default();
        let mut gone = Vec::new();
        // Nearly every line is current, so only those that are chosen are looked up.
        loop {
            let keep = |line: &Line| {
                self.filter.priority(&line.event_type, &thread.source) > 0.0
                    && !gone.contains(&&line.turn_id)
            };
            let Some(card) = choose(&lines, &keep) else { return Ok(None) };
            let (mut cites, before) = (Vec::new(), gone.len());
            for line in card.lines(&lines) {
                match self.store.seq_of(&line.turn_id)? {
                    Some(seq) if thread.sources_expired || self.view.is_current(seq) => {
                        cites.push(seq);
                    }
                    _ => gone.push(&line.turn_id),
                }
            }
            if gone.len() == before {
                let body = Body::Card { text: card.text(&lines), cites, card: Some(card) };
                return Ok(Some(Candidate::new(thread, reason, body)));
            }
        }
    }

    /// A note in its own words. A long one is shown from the line that fits best.
    pub(super) fn excerpt(
        &self,
        note: Entry,
        reason: &str,
        fit: impl Fn(&str) -> f32,
    ) -> Option<Candidate> {
        let mut candidate = self.whole(note, reason)?;
        if let Body::Text { text, .. } = &mut candidate.body
            && text.len() > NOTE_BYTES
        {
            let starts = text
                .split_inclusive('\n')
                .scan(0, |at, line| Some(std::mem::replace(at, *at + line.len())));
            let excerpts: Vec<_> =
                starts.map(|at| (at, shorten(&text[at..], NOTE_BYTES))).collect();
            let (at, best) =
                excerpts.iter().rev().max_by(|a, b| fit(&a.1).total_cmp(&fit(&b.1)))?;
            *text = format!("{}{best}", if *at > 0 { "… " } else { "" });
        }
        Some(candidate)
    }
}
