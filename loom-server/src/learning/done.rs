//! Finds the lessons in what was done: how-tos and pitfalls.
//!
//! Anything that an agent reads can talk it into running a command once. So neither kind is kept until it has
//! held in two sessions. Threads say where to look, and a call itself is read only when that may pay.

use loom_schemas::{
    Entry, LessonDetails, LessonKind,
    LessonState::{Active, Suggested},
    Line, LineKind, TurnId, event_type,
    turn::{Call, CallOutcome},
};
use loom_store::{Field, Predicate, Sort};
use loom_weave::{
    Signatures, Workaround,
    lessons::{Howto, Pitfall, runs_a_download},
    step,
};

use super::{
    draft::{Draft, Finding},
    recent::Recent,
};
use crate::{
    Result,
    lessons::{SessionKey, Sighting},
};

/// After so many sessions in which an error was got round in no one way, it is taken for ordinary work.
const FAILURES: usize = 12;
const CALLS_READ: usize = 30;

/// A call, as a thread cites it.
#[derive(Clone)]
pub(super) struct Step {
    call: TurnId,
    session: SessionKey,
}

#[derive(Clone)]
pub(super) struct Failure {
    step: Step,
    /// The line by which its error is known, and the form of its command.
    error: String,
    form: String,
    /// The entries that followed it.
    later: Vec<TurnId>,
    /// Whether it is known that nothing among those got round it.
    is_fruitless: bool,
}

impl Failure {
    fn is_same_try(&self, other: &Self) -> bool {
        self.step.session == other.step.session && self.form == other.form
    }
}

/// A failure with the entries that followed it, read.
struct Story {
    failed: Entry,
    error: String,
    later: Vec<Entry>,
}

struct Found<'a> {
    pitfall: Pitfall,
    error: &'a str,
    /// The failure first.
    quoted: Vec<&'a Entry>,
}

impl Story {
    fn pitfall(&self) -> Option<Found<'_>> {
        let found = Workaround::find(&self.failed, &self.later)?;
        Some(Found {
            pitfall: found.pitfall(&self.error)?,
            error: &self.error,
            quoted: found.entries().collect(),
        })
    }
}

impl Found<'_> {
    fn agrees_with(&self, other: &Self) -> bool {
        self.pitfall.agrees_with(&other.pitfall)
            && Sighting::of(self.quoted[0]).is_apart_from(Sighting::of(other.quoted[0]))
    }
}

fn steps_in(lines: &[Line]) -> impl Iterator<Item = &Line> {
    lines.iter().filter(|line| matches!(line.kind, LineKind::Did | LineKind::Passed) && !line.cut)
}

fn howtos_in<'a>(
    thread: &Entry,
    lines: &'a [Line],
) -> impl Iterator<Item = (Howto, Step)> + use<'a> {
    let session = SessionKey::of(thread.session_id.as_deref());
    steps_in(lines).flat_map(move |line| {
        Howto::all_in(&line.text)
            .into_iter()
            .map(move |howto| (howto, Step { call: line.turn_id.clone(), session }))
    })
}

fn failures_in<'a>(
    thread: &'a Entry,
    lines: &'a [Line],
) -> impl Iterator<Item = (Signatures, Failure)> {
    let session = SessionKey::of(thread.session_id.as_deref());
    lines.chunk_by(|a, b| a.turn_id == b.turn_id).filter_map(move |of_call| {
        let errors = of_call.iter().filter(|line| line.kind == LineKind::Error);
        let mut errors = errors.map(|line| (line, Signatures::of_output(&line.text)));
        let (line, error) = errors.find(|(_, error)| !error.is_empty())?;
        let later = thread
            .refs
            .iter()
            .skip_while(|id| **id != line.turn_id)
            .skip(1)
            .take(2 * Workaround::REACH);
        let step = Step { call: line.turn_id.clone(), session };
        let form =
            Pitfall::form_of(of_call[0].text.split_once(": ").map_or("", |(_, command)| command));
        let later = later.cloned().collect();
        Some((error, Failure { step, error: line.text.clone(), form, later, is_fruitless: false }))
    })
}

impl Recent {
    pub(super) fn note_steps(&mut self, thread: &Entry) {
        let lines = thread.thread().map(|thread| thread.lines).unwrap_or_default();
        self.commands.extend(howtos_in(thread, &lines).map(|(howto, step)| (howto.command, step)));
        for (error, failure) in failures_in(thread, &lines) {
            let known = self.failures_like(&error);
            known.retain(|earlier| !earlier.is_same_try(&failure));
            known.push(failure);
            known.drain(..known.len().saturating_sub(FAILURES / 2));
        }
    }

    fn failures_like(&mut self, error: &Signatures) -> &mut Vec<Failure> {
        self.failures.entry(error.keys().next().unwrap_or_default().to_owned()).or_default()
    }
}

impl Draft<'_> {
    pub(super) fn read_steps(
        &mut self,
        thread: &Entry,
        lines: &[Line],
        recent: &mut Recent,
    ) -> Result<()> {
        for (nth, (howto, step)) in howtos_in(thread, lines).enumerate() {
            self.read_howto(howto, step, nth, thread, recent)?;
        }
        for line in steps_in(lines) {
            self.bear_out_howto(line, thread)?;
        }
        for (error, failure) in failures_in(thread, lines) {
            let scope = self.scope_of(thread);
            let known = self
                .lessons(&scope, LessonKind::Pitfall)
                .find(|it| it.state != Suggested && it.is_of_error(&error, Some(&failure.form)));
            match known.cloned() {
                Some(known) if known.standing.is_new(Sighting::of(thread)) => {
                    self.current_entry(&failure.step.call)?
                        .inspect(|call| self.sight(&known, Sighting::of(call)));
                }
                Some(_) => {}
                None => self.read_failure(failure, recent.failures_like(&error))?,
            }
        }
        Ok(())
    }

    fn read_howto(
        &mut self,
        howto: Howto,
        step: Step,
        nth: usize,
        thread: &Entry,
        recent: &mut Recent,
    ) -> Result<()> {
        let scope = self.scope_of(thread);
        let is_of_job = |text: &str| Howto::of(text).is_some_and(|known| known.job == howto.job);
        let known = self
            .lessons(&scope, LessonKind::Howto)
            .find(|it| it.text.contains(&howto.job) && is_of_job(&it.text));
        if let Some(known) = known.filter(|it| it.state != Suggested).cloned() {
            if known.is_current() && known.standing.is_new(Sighting::of(thread)) {
                self.passed_call(&step.call)?
                    .inspect(|call| self.sight(&known, Sighting::of(call)));
            }
            return Ok(());
        }
        let earlier =
            recent.commands.get(&howto.command).filter(|it| it.session != step.session).cloned();
        let Some(earlier) = earlier else {
            recent.commands.insert(howto.command, step);
            return Ok(());
        };
        let Some(call) = self.passed_call(&step.call)? else { return Ok(()) };
        match self
            .passed_call(&earlier.call)?
            .filter(|it| Sighting::of(it).is_apart_from(Sighting::of(&call)))
        {
            Some(first) => {
                let details = LessonDetails::default();
                let finding = Finding::quoting(
                    &[&call, &first],
                    nth,
                    (LessonKind::Howto, Active),
                    howto.command,
                    &details,
                    self,
                );
                self.add(finding, Vec::new())?;
            }
            None => drop(recent.commands.insert(howto.command, step)),
        }
        Ok(())
    }

    /// An agent may propose a command that the weave would not know for a job, such as a script. That is
    /// kept once it has passed in another session too.
    fn bear_out_howto(&mut self, step: &Line, thread: &Entry) -> Result<()> {
        let Some((_, command)) = step::command(&step.text).split_once(": ") else { return Ok(()) };
        let scope = self.scope_of(thread);
        let proposal = self.lessons(&scope, LessonKind::Howto).find(|it| {
            (it.state == Suggested && it.sessions() == 1 && it.text.contains(command))
                && it.standing.is_new(Sighting::of(thread))
        });
        let Some(proposal) = proposal.filter(|_| !runs_a_download(command)).cloned() else {
            return Ok(());
        };
        let first = self.learner.store.entry(proposal.standing.sightings[0].seq)?;
        let is_same =
            first.content.as_deref().map(step::command) == Some(step::command(&step.text));
        let calls = [self.passed_call(&step.turn_id)?, self.passed_call(&first.turn_id)?];
        if let ([Some(call), Some(first)], true) = (&calls, is_same) {
            let (kind, details) = ((LessonKind::Howto, Active), LessonDetails::default());
            let finding = Finding::quoting(&[call, first], 0, kind, command.into(), &details, self);
            self.add(finding, vec![proposal])?;
        }
        Ok(())
    }

    /// Holds a failure against those with the same error in other sessions, and remembers it if it is no lesson yet.
    fn read_failure(&mut self, failure: Failure, known: &mut Vec<Failure>) -> Result<()> {
        let is_rival = |it: &Failure| it.step.session != failure.step.session && !it.is_fruitless;
        let own = known.iter().position(|it| it.is_same_try(&failure));
        if own.is_none() && known.len() >= FAILURES {
            return Ok(());
        }
        if own.is_some() || known.iter().any(is_rival) || Pitfall::is_of_usage(&failure.error) {
            let story = self.story_of(&failure)?;
            let Some(found) = story.as_ref().and_then(Story::pitfall) else {
                known.extend(own.is_none().then_some(Failure { is_fruitless: true, ..failure }));
                return Ok(());
            };
            for earlier in known.iter_mut().filter(|it| is_rival(it)) {
                let story = self.story_of(earlier)?;
                match story.as_ref().and_then(Story::pitfall) {
                    Some(first) if found.agrees_with(&first) => {
                        let mut both = [found, first];
                        both.sort_by_key(|it| it.pitfall.text().len());
                        let [one, other] = both.each_ref().map(|it| it.pitfall.command());
                        let command = one.filter(|it| Some(it) == other.as_ref());
                        return self.add_pitfall(&both[0], command, both[1].quoted[0]);
                    }
                    first => earlier.is_fruitless = first.is_none(),
                }
            }
            if let Some(call) = self.same_usage_elsewhere(&found)? {
                return self.add_pitfall(&found, found.pitfall.command(), &call);
            }
        }
        known.retain(|it| !it.is_same_try(&failure));
        known.push(failure);
        Ok(())
    }

    /// A command that was wrong as it stood need not fail twice. It is enough that the right one works in another session.
    fn same_usage_elsewhere(&self, found: &Found) -> Result<Option<Entry>> {
        let (Some(right), failed) = (found.pitfall.right_usage(), found.quoted[0]) else {
            return Ok(None);
        };
        let words = right
            .split(|c: char| c.is_ascii_digit() || c == '…')
            .filter(|part| part.contains(char::is_alphabetic));
        let calls = (Field::Project.among(&failed.project))
            .and(Field::EventType.is(event_type::TOOL_CALL))
            .and(!Field::Session.among(&failed.session_id))
            .and(Predicate::All(
                words.take(2).map(|part| Predicate::Mentions(part.into())).collect(),
            ));
        let has_worked = |entry: &Entry| {
            let call = Call::of(entry);
            call.command().is_some_and(|command| Pitfall::is_same_usage(right, &command))
                && !call.may_have_failed()
                && !call.was_stopped()
                && self.scope_of(entry) == self.scope_of(failed)
                && entry.ts_utc != found.quoted[found.quoted.len() - 1].ts_utc
        };
        Ok(self.view.entries(calls, Sort::NewestFirst, CALLS_READ)?.into_iter().find(has_worked))
    }

    fn add_pitfall(
        &mut self,
        Found { pitfall, error, quoted }: &Found,
        command: Option<String>,
        second: &Entry,
    ) -> Result<()> {
        let details =
            LessonDetails { error: Some((*error).into()), command, ..LessonDetails::default() };
        let evidence = [&quoted[..], &[second]].concat();
        let finding = Finding::quoting(
            &evidence,
            0,
            (LessonKind::Pitfall, Active),
            pitfall.text(),
            &details,
            self,
        );
        self.add(finding, Vec::new()).map(drop)
    }

    fn story_of(&self, failure: &Failure) -> Result<Option<Story>> {
        let Some(call) = self.current_entry(&failure.step.call)? else { return Ok(None) };
        let mut later = Vec::new();
        for id in &failure.later {
            let is_step = |it: &Entry| {
                [event_type::TOOL_CALL, event_type::MODEL_RESPONSE]
                    .contains(&it.event_type.as_str())
            };
            later.extend(self.current_entry(id)?.filter(is_step));
            if later.len() == Workaround::REACH {
                break;
            }
        }
        Ok(Some(Story { failed: call, error: failure.error.clone(), later }))
    }

    fn passed_call(&self, id: &TurnId) -> Result<Option<Entry>> {
        Ok(self
            .current_entry(id)?
            .filter(|it| CallOutcome::of(it, &Call::of(it)) == CallOutcome::Passed))
    }

    pub(super) fn current_entry(&self, id: &TurnId) -> Result<Option<Entry>> {
        let store = &self.learner.store;
        let seq = store.seq_of(id)?.filter(|seq| self.view.is_current(*seq));
        Ok(seq.map(|seq| store.entry_once(seq)).transpose()?)
    }
}
