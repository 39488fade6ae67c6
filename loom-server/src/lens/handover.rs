//! Which working copy a tick offers: the session's own, or in a briefing one that another session left.

use loom_schemas::{Entry, text::shorten};
use loom_store::{Predicate, Sort};
use loom_weave::subject::{is_echo, is_trivial};

use super::{
    candidates::{Body, Candidate},
    tick::Scene,
};
use crate::Result;

/// So many sessions that did nothing are passed over.
const COPIES: usize = 5;
/// A hook leaves a working copy unasked, so the next session gets no more of it than this.
const HOOKS_COPY_BYTES: usize = 700;

impl Scene<'_> {
    pub(super) fn working_copy(&self) -> Result<Option<Candidate>> {
        if self.tick.subagent.is_some() {
            return Ok(None);
        }
        let own = self.filter.working_copies().and(self.filter.this_session());
        if let Some(own) = self.newest(own, 1)?.into_iter().next() {
            return Ok(self.whole(own, "your working copy").filter(|_| !self.tick.memory_only));
        }
        if !(self.session.is_new() && self.tick.config.moments.start) {
            return Ok(None);
        }
        let mut copies = self.newest(self.filter.working_copies(), COPIES)?.into_iter();
        Ok(copies.find(|copy| !did_nothing(copy)).and_then(|copy| self.handover(copy)))
    }

    /// A writer's clock that runs ahead must not outrank every later copy.
    fn newest(&self, copies: Predicate, limit: usize) -> Result<Vec<Entry>> {
        let mut found = self.view.entries(
            copies.clone().and(Predicate::Since(self.tick.now)),
            Sort::NewestFirst,
            1,
        )?;
        found.extend(self.view.entries(
            copies.and(!Predicate::Since(self.tick.now)),
            Sort::NewestFirst,
            limit,
        )?);
        found.sort_by_key(|copy| std::cmp::Reverse(copy.happened_utc()));
        Ok(found)
    }

    fn handover(&self, copy: Entry) -> Option<Candidate> {
        let (is_recap, is_hooks) = (copy.is_recap(), copy.context.get::<String>("at").is_some());
        let mut handover = self.whole(copy, "handover from your last session")?;
        if let Body::Text { text, .. } = &mut handover.body {
            if is_recap {
                let lines: Vec<_> = text
                    .lines()
                    .filter(|line| !line.strip_prefix(ASKED).is_some_and(is_trivial))
                    .collect();
                let share = HOOKS_COPY_BYTES / lines.len().max(1);
                *text =
                    lines.iter().map(|line| shorten(line, share)).collect::<Vec<_>>().join("\n");
            } else if is_hooks {
                *text = shorten(text, HOOKS_COPY_BYTES).into_owned();
            }
        }
        Some(handover)
    }
}

// How the lines of a recap begin.
const ASKED: &str = "Asked: ";
const CHANGED: &str = "Changed last: ";
const SAID: &str = "Said last: ";

/// Whether a recap tells of a session that changed no file, and was asked nothing of substance.
fn did_nothing(copy: &Entry) -> bool {
    let text = copy.content.as_deref().unwrap_or_default();
    let labelled = |label| text.lines().filter_map(move |line| line.strip_prefix(label));
    let said = labelled(SAID).next().unwrap_or_default();
    copy.is_recap()
        && labelled(CHANGED).next().is_none()
        && labelled(ASKED).count() < 3
        && labelled(ASKED).all(|ask| is_trivial(ask) || is_echo(ask, said))
}
