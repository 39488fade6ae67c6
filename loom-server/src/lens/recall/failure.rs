//! Recall at a failure: how the same error was got round before.

use std::collections::HashMap;

use loom_schemas::{Entry, event_type};
use loom_store::{Field, Position, Predicate, Sort, Store, View};
use loom_weave::{Card, Signatures, Workaround};

use super::Recall;
use crate::{
    Result,
    lens::{
        candidates::{Body, Candidate},
        tick::Scene,
    },
};

/// Of so many of the newest failures with a signature, so many are looked into, and no more than the
/// third number from one session, which may have tried again and again.
const READ: usize = 100;
const FAILURES: usize = 12;
const PER_SESSION: usize = 3;

/// What became of the search for a way round an error.
enum Search {
    Found(Box<Candidate>),
    /// With the reason.
    Nothing(&'static str),
}

impl Scene<'_> {
    pub(super) fn recall_failure(
        &self,
        error: &str,
        command: Option<&str>,
        recall: &mut Recall,
    ) -> Result<()> {
        let error = Signatures::of_output(error);
        if self.recall_pitfall(&error, command, recall) {
            return Ok(());
        }
        match self.way_round(&error, command)? {
            Search::Found(found) => recall.workarounds.push(*found),
            Search::Nothing(why) => recall.pass_over(None, why),
        }
        Ok(())
    }

    /// A person who pastes an error wants to hear of it even if it was mended in the ordinary way.
    pub(super) fn recall_pasted_error(&self, prompt: &str, recall: &mut Recall) -> Result<()> {
        let error = Signatures::of_prompt(prompt);
        if error.is_empty()
            || !recall.workarounds.is_empty()
            || self.recall_pitfall(&error, None, recall)
        {
            return Ok(());
        }
        if let Search::Found(found) = self.way_round(&error, None)? {
            recall.workarounds.push(*found);
            return Ok(());
        }
        let mut failures = self.failures_like(&error)?;
        failures.retain(|failure| Signatures::of_entry(failure).line_shared_with(&error).is_some());
        let tasks = (self.filter.memories(self.session))
            .and(Field::EventType.is(event_type::THREAD))
            .and(Field::Ref.among(failures.iter().map(|failure| &failure.turn_id)));
        let task = self.view.entries(tasks, Sort::NewestFirst, 1)?.pop();
        if let Some(task) = task.filter(|task| !self.session.seen.contains(task.seq)) {
            let card = self
                .card(task, "met the same error", |lines, keep| Card::of(lines, keep, |_| 0.0))?;
            recall.on_subject.extend(card);
        }
        Ok(())
    }

    /// Those that have one of its signatures, and are not in the reader's own context. A session and its
    /// subagents have not seen each other's.
    fn failures_like(&self, error: &Signatures) -> Result<Vec<Entry>> {
        let alike = self.filter.in_reach().and(Field::Error.among(error.iter())).into();
        let in_context = self.filter.in_context(self.session);
        let (mut failures, mut counts) = (Vec::new(), HashMap::<_, usize>::new());
        for Position { seq, .. } in
            self.view.positions(&alike, Sort::NewestFirst, READ, |_| true)?
        {
            let failure = self.store.shared_entry(seq)?;
            let is_apart =
                self.tick.subagent.is_some() || failure.context.get("subagent") == Some(true);
            let count = counts.entry(failure.session_id.clone()).or_default();
            if *count < PER_SESSION && (is_apart || !in_context.holds(&failure)) {
                *count += 1;
                failures.push(failure.into_owned());
            }
            if failures.len() == FAILURES {
                break;
            }
        }
        Ok(failures)
    }

    /// The best is from this project, was deliberate, and follows the most alike command.
    fn way_round(&self, error: &Signatures, command: Option<&str>) -> Result<Search> {
        if error.is_empty() {
            return Ok(Search::Nothing("the error has no line by which it could be known again"));
        }
        let mut best: Option<((bool, bool, f64), Body, Entry)> = None;
        let mut why = "no earlier call failed with this error";
        for failure in self.failures_like(error)? {
            let signatures = Signatures::of_entry(&failure);
            let Some(line) = signatures.line_shared_with(error) else { continue };
            why = "calls failed with this error before, and nothing shows what got round it";
            let later = later_than(&failure, self.store, &self.view, self.filter.in_reach())?;
            let Some(found) = Workaround::find(&failure, &later) else { continue };
            if command.is_some_and(|command| !found.suits(command, line)) {
                continue;
            }
            let cites: Vec<_> = found.entries().map(|entry| entry.seq).collect();
            if self.session.workarounds.contains(failure.seq) {
                return Ok(Search::Nothing("the session has been shown the way round this error"));
            }
            let is_near = self.filter.is_of_project(&failure);
            let likeness = command.map_or(0.0, |command| found.likeness_to(command));
            let merit = (is_near, found.is_deliberate(), likeness);
            if best.as_ref().is_none_or(|(most, ..)| merit > *most) {
                let body = Body::Workaround { text: found.text(line), cites };
                best = Some((merit, body, failure));
            }
        }
        Ok(best.map_or(Search::Nothing(why), |(_, body, failure)| {
            Search::Found(Candidate::new(failure, "the same error was got round", body).into())
        }))
    }
}

/// The calls and replies that followed a failure in its session.
fn later_than(
    failure: &Entry,
    store: &Store,
    view: &View,
    allowed: Predicate,
) -> Result<Vec<Entry>> {
    let later = (Field::Session.among(&failure.session_id))
        .and(Field::Source.is(&failure.source))
        .and(Field::EventType.among([event_type::TOOL_CALL, event_type::MODEL_RESPONSE]))
        .and(Predicate::Since(failure.ts_utc))
        .and(allowed);
    let is_later = |position| position > Position::of(failure);
    let positions =
        view.positions(&later.into(), Sort::OldestFirst, Workaround::REACH, is_later)?;
    Ok(positions.iter().map(|position| store.entry(position.seq)).collect::<Result<_, _>>()?)
}
