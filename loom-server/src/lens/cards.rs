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
                let body = Body::Card { text: card.text(&lines), cites };
                return Ok(Some(Candidate::new(thread, reason, body)));
            }
        }
    }

    /// A note in its own words. A long one is shown from the sentence that fits best.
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
            let sentences = text.split_inclusive('\n').flat_map(|line| line.split_inclusive(". "));
            let fits = sentences
                .scan(0, |at, it| Some((std::mem::replace(at, *at + it.len()), it.len(), fit(it))));
            let (at, length, _) = fits.reduce(|best, it| if it.2 > best.2 { it } else { best })?;
            let at = if at + length <= NOTE_BYTES { 0 } else { at };
            *text =
                format!("{}{}", if at > 0 { "… " } else { "" }, shorten(&text[at..], NOTE_BYTES));
        }
        Some(candidate)
    }
}
