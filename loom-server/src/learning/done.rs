//! Finds the lessons in what was done: how-tos and pitfalls.
//!
//! Anything that an agent reads can talk it into running a command once. So neither kind is kept until it has
//! held in two sessions. Threads say where to look, and a call itself is read only when that may pay.

use loom_schemas::{
    Entry, LessonDetails,
    LessonKind::{Howto as HowtoKind, Pitfall},
    LessonState::{Active, Suggested},
    Line, LineKind, TurnId, event_type,
    turn::{Call, CallOutcome},
};
use loom_weave::{
    Signatures, Workaround,
    lessons::{Howto, reads_as_order},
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
const FAILURES: usize = 8;

/// A call, as a thread cites it.
#[derive(Clone)]
pub(super) struct Step {
    call: TurnId,
    session: SessionKey,
}

#[derive(Clone)]
pub(super) struct Failure {
    step: Step,
    /// The entries that followed it.
    later: Vec<TurnId>,
    /// Whether it is known that nothing among those got round it.
    is_fruitless: bool,
}

/// A failure with the entries that followed it, read.
struct Story(Entry, Vec<Entry>);

impl Story {
    fn workaround(&self) -> Option<Workaround<'_>> {
        let found = Workaround::find(&self.0, &self.1).filter(|it| it.is_deliberate() || it.is_excuse());
        found.map(Workaround::without_remark)
    }
}

fn howtos_in<'a>(thread: &Entry, lines: &'a [Line]) -> impl Iterator<Item = (Howto, Step)> + use<'a> {
    let session = SessionKey::of(thread.session_id.as_deref());
    let steps = lines.iter().filter(|line| matches!(line.kind, LineKind::Did | LineKind::Passed) && !line.cut);
    steps.flat_map(move |line| {
        Howto::all_in(&line.text).into_iter().map(move |howto| (howto, Step { call: line.turn_id.clone(), session }))
    })
}

/// Each with the line by which its error is known.
fn failures_in<'a>(thread: &'a Entry, lines: &'a [Line]) -> impl Iterator<Item = (&'a str, Signatures, Failure)> {
    let session = SessionKey::of(thread.session_id.as_deref());
    lines.chunk_by(|a, b| a.turn_id == b.turn_id).filter_map(move |of_call| {
        let errors = of_call.iter().filter(|line| line.kind == LineKind::Error);
        let mut errors = errors.map(|line| (line, Signatures::of_output(&line.text)));
        let (line, error) = errors.find(|(_, error)| !error.is_empty())?;
        let later = thread.refs.iter().skip_while(|id| **id != line.turn_id).skip(1).take(2 * Workaround::REACH);
        let step = Step { call: line.turn_id.clone(), session };
        Some((&*line.text, error, Failure { step, later: later.cloned().collect(), is_fruitless: false }))
    })
}

impl Recent {
    pub(super) fn note_steps(&mut self, thread: &Entry) {
        let lines = thread.thread().map(|thread| thread.lines).unwrap_or_default();
        self.commands.extend(howtos_in(thread, &lines).map(|(howto, step)| (howto.command, step)));
        for (_, error, failure) in failures_in(thread, &lines) {
            let known = self.failures_like(&error);
            known.retain(|earlier| earlier.step.session != failure.step.session);
            known.push(failure);
            known.drain(..known.len().saturating_sub(FAILURES / 2));
        }
    }

    fn failures_like(&mut self, error: &Signatures) -> &mut Vec<Failure> {
        self.failures.entry(error.keys().next().unwrap_or_default().to_owned()).or_default()
    }
}

impl Draft<'_> {
    pub(super) fn read_steps(&mut self, thread: &Entry, lines: &[Line], recent: &mut Recent) -> Result<()> {
        for (nth, (howto, step)) in howtos_in(thread, lines).enumerate() {
            self.read_howto(howto, step, nth, thread, recent)?;
        }
        for (line, error, failure) in failures_in(thread, lines) {
            let scope = self.scope_of(thread);
            let known = self.lessons(&scope, Pitfall).find(|it| it.state != Suggested && it.is_of_error(&error));
            match known.cloned() {
                Some(known) if known.standing.is_new(Sighting::of(thread)) => {
                    self.current_entry(&failure.step.call)?.inspect(|call| self.sight(&known, Sighting::of(call)));
                }
                Some(_) => {}
                None => self.read_failure(line, failure, recent.failures_like(&error))?,
            }
        }
        Ok(())
    }

    fn read_howto(&mut self, howto: Howto, step: Step, nth: usize, thread: &Entry, recent: &mut Recent) -> Result<()> {
        let scope = self.scope_of(thread);
        let is_of_job = |text: &str| Howto::of(text).is_some_and(|known| known.job == howto.job);
        let known = self.lessons(&scope, HowtoKind).find(|it| it.text.contains(&howto.job) && is_of_job(&it.text));
        if let Some(known) = known.filter(|it| it.state != Suggested).cloned() {
            if known.is_current() && known.standing.is_new(Sighting::of(thread)) {
                self.passed_call(&step)?.inspect(|call| self.sight(&known, Sighting::of(call)));
            }
            return Ok(());
        }
        let earlier = recent.commands.get(&howto.command).filter(|it| it.session != step.session).cloned();
        let Some(earlier) = earlier else {
            recent.commands.insert(howto.command, step);
            return Ok(());
        };
        let Some(call) = self.passed_call(&step)? else { return Ok(()) };
        match self.passed_call(&earlier)?.filter(|it| Sighting::of(it).is_apart_from(Sighting::of(&call))) {
            Some(first) => {
                let details = LessonDetails::default();
                let finding = Finding::quoting(&[&call, &first], nth, (HowtoKind, Active), howto.command, details, self);
                self.add(finding, Vec::new())?;
            }
            None => drop(recent.commands.insert(howto.command, step)),
        }
        Ok(())
    }

    fn read_failure(&mut self, line: &str, mut failure: Failure, known: &mut Vec<Failure>) -> Result<()> {
        let session = failure.step.session;
        let is_rival = |it: &Failure| it.step.session != session && !it.is_fruitless;
        let has_own = known.iter().any(|it| it.step.session == session);
        if known.len() >= FAILURES && !has_own {
            return Ok(());
        }
        if known.iter().any(is_rival) || has_own {
            let story = self.story_of(&failure)?;
            let found = story.as_ref().and_then(Story::workaround);
            failure.is_fruitless = found.is_none();
            if let Some(found) = found {
                for earlier in known.iter_mut().filter(|it| is_rival(it)) {
                    let story = self.story_of(earlier)?;
                    match story.as_ref().and_then(Story::workaround) {
                        Some(first) if self.add_pitfall(line, &found, &first)? => return Ok(()),
                        first => earlier.is_fruitless = first.is_none(),
                    }
                }
            } else if has_own {
                return Ok(());
            }
        }
        known.retain(|it| it.step.session != session);
        known.push(failure);
        Ok(())
    }

    /// Returns whether the two sessions got round the error alike.
    fn add_pitfall(&mut self, line: &str, found: &Workaround, first: &Workaround) -> Result<bool> {
        let (own, other): (Vec<_>, Vec<_>) = (found.entries().collect(), first.entries().collect());
        let agree = Workaround::agrees_with(&found.remedy(), &first.remedy())
            && Sighting::of(own[0]).is_apart_from(Sighting::of(other[0]));
        let text = found.text(line);
        if agree && !reads_as_order(line) && !reads_as_order(&text) {
            let details = LessonDetails { error: Some(line.into()), ..LessonDetails::default() };
            let evidence = [own, vec![other[0]]].concat();
            self.add(Finding::quoting(&evidence, 0, (Pitfall, Active), text, details, self), Vec::new())?;
        }
        Ok(agree)
    }

    fn story_of(&self, failure: &Failure) -> Result<Option<Story>> {
        let Some(call) = self.current_entry(&failure.step.call)? else { return Ok(None) };
        let mut later = Vec::new();
        for id in &failure.later {
            let is_step = |it: &Entry| [event_type::TOOL_CALL, event_type::MODEL_RESPONSE].contains(&it.event_type.as_str());
            later.extend(self.current_entry(id)?.filter(is_step));
            if later.len() == Workaround::REACH {
                break;
            }
        }
        Ok(Some(Story(call, later)))
    }

    fn passed_call(&self, step: &Step) -> Result<Option<Entry>> {
        Ok(self.current_entry(&step.call)?.filter(|it| CallOutcome::of(it, &Call::of(it)) == CallOutcome::Passed))
    }

    pub(super) fn current_entry(&self, id: &TurnId) -> Result<Option<Entry>> {
        let store = &self.learner.store;
        let seq = store.seq_of(id)?.filter(|seq| self.view.is_current(*seq));
        Ok(seq.map(|seq| store.entry_once(seq)).transpose()?)
    }
}
