//! Which working copy a tick offers: the session's own, or in a briefing one that another session left.
//!
//! A hook leaves a copy at every exit, unasked. That is handed over only if the work stopped short, since a
//! finished task is told by its card.

use loom_schemas::{
    Entry,
    event_type::{INTERRUPT, MODEL_RESPONSE, PROMPT, TOOL_CALL},
    text::shorten,
};
use loom_store::{Field, Predicate, Sort};
use loom_weave::{
    leaves_work,
    subject::{is_echo, is_trivial},
};

use super::{
    candidates::{Body, Candidate},
    tick::Scene,
};
use crate::Result;

/// So many sessions that did nothing are passed over.
const COPIES: usize = 5;
/// The next session gets no more of a hook's copy than this.
const HOOKS_COPY_BYTES: usize = 700;

/// How a session left its work.
enum Ending {
    /// It called no tool, and was asked nothing of substance.
    Idle,
    Finished,
    Unfinished,
}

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
        for copy in self.newest(self.filter.working_copies(), COPIES)? {
            match self.ending_of(&copy)? {
                Ending::Idle => {}
                Ending::Finished => break,
                Ending::Unfinished => return Ok(self.handover(copy)),
            }
        }
        Ok(None)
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

    /// By the last steps of the session that left a copy. One that was written on purpose is always wanted.
    fn ending_of(&self, copy: &Entry) -> Result<Ending> {
        /// A session with so many steps has done something.
        const STEPS: usize = 5;
        if !is_unasked(copy) {
            return Ok(Ending::Unfinished);
        }
        let steps = (Field::Session.among(&copy.session_id))
            .and(Field::Source.is(&copy.source))
            .and(Field::EventType.among([PROMPT, MODEL_RESPONSE, TOOL_CALL, INTERRUPT]))
            .and(self.tick.readable.clone());
        let steps = self.view.entries(steps, Sort::NewestFirst, STEPS)?;
        let words = |step: &Entry| step.texts().max_by_key(|it| it.len()).map(String::from);
        let reply = steps.first().filter(|it| it.event_type == MODEL_RESPONSE).and_then(words);
        let is_idle = |step: &Entry| match step.event_type.as_str() {
            PROMPT => words(step).is_none_or(|ask| {
                is_trivial(&ask) || reply.as_ref().is_some_and(|reply| is_echo(&ask, reply))
            }),
            kind => kind != TOOL_CALL,
        };
        Ok(if (1..STEPS).contains(&steps.len()) && steps.iter().all(is_idle) {
            Ending::Idle
        } else if reply.is_some_and(|reply| !leaves_work(&reply)) && !steps[0].is_calls_only() {
            Ending::Finished
        } else {
            Ending::Unfinished
        })
    }

    fn handover(&self, copy: Entry) -> Option<Candidate> {
        let (is_recap, is_unasked) = (copy.is_recap(), is_unasked(&copy));
        let mut handover = self.whole(copy, "handover from your last session")?;
        if let Body::Text { text, .. } = &mut handover.body {
            if is_recap {
                let is_nudge = |line: &str| line.strip_prefix("Asked: ").is_some_and(is_trivial);
                let lines: Vec<_> = text.lines().filter(|line| !is_nudge(line)).collect();
                // Each line has its share, so that the last word is not lost to long prompts.
                let share = HOOKS_COPY_BYTES / lines.len().max(1);
                *text = lines.iter().map(|it| shorten(it, share)).collect::<Vec<_>>().join("\n");
            } else if is_unasked {
                *text = shorten(text, HOOKS_COPY_BYTES).into_owned();
            }
        }
        Some(handover)
    }
}

fn is_unasked(copy: &Entry) -> bool {
    copy.is_recap() || copy.context.get::<String>("at").is_some()
}
