//! Chooses what a thread quotes, and how much each line matters.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    hash::Hash,
    slice,
};

use loom_schemas::{Line, LineKind, event_type};

use crate::{
    event::{Aim, Event, Role},
    excerpt::{Excerpt, is_exit_code},
    likeness::{likeness, pattern, ranges},
    prose::{LEAD_BYTES, MINOR_REASON, is_chatter},
    step,
};

const ASKS: usize = 20;
const REASONS: usize = 4;
/// Plain steps are listed only while they are few enough to tell the story.
const PLAIN_STEPS: usize = 6;
const CHECKS: usize = 2;
/// This many different failures are always told.
const FAILURES: usize = 3;
const EVENTS: usize = 40;
const FILES: usize = 1000;

/// Whether a line belongs in a thread's `content`. All are in its `context`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Worth {
    Essential,
    /// These three are there as far as the size of the work allows.
    Useful,
    Detail,
    Routine,
    /// A repeat, or a failure that says nothing.
    Cited,
}

#[derive(Debug)]
pub(crate) struct Choice {
    /// The index of its event.
    at: usize,
    pub(crate) worth: Worth,
    pub(crate) line: Line,
}

/// The lines of a thread, in the order of its entries.
pub(crate) fn choose(events: &[Event]) -> Vec<Choice> {
    let mut chosen = Chosen { events, lines: Vec::new() };
    chosen.asks();
    chosen.files();
    chosen.failures();
    chosen.steps();
    chosen.others();
    chosen.replies();
    chosen.reasons();
    chosen.lines.sort_by_key(|choice| choice.at);
    chosen.lines
}

struct Chosen<'a> {
    events: &'a [Event],
    lines: Vec<Choice>,
}

/// One of several events that say the same, and how many do.
#[derive(Clone, Copy)]
struct Repeat {
    at: usize,
    count: u32,
    varies: bool,
}

impl<'a> Chosen<'a> {
    fn asks(&mut self) {
        let asks = self.distinct(|event| matches!(event.role, Role::Ask { .. }));
        for repeat in asks.into_iter().take(ASKS) {
            self.quote_lead(repeat.at, LineKind::Asked, Worth::Essential);
            let closing = self.events[repeat.at].closing.as_slice();
            self.quote(repeat.at, LineKind::Asked, Worth::Essential, closing);
            self.count(repeat);
        }
    }

    fn files(&mut self) {
        let mut seen = HashSet::new();
        for (at, event) in self.events.iter().enumerate() {
            for file in &event.files {
                if seen.len() < FILES && seen.insert(file) {
                    self.quote(at, LineKind::Changed, Worth::Essential, slice::from_ref(file));
                }
            }
        }
    }

    /// Each failure, and where the same call later passed, what was done in between.
    fn failures(&mut self) {
        let events = self.events;
        // Each different failure since its call last passed, and the line that counts it.
        let mut told: HashMap<Option<&Aim>, HashMap<_, usize>> = HashMap::new();
        let mut failing: HashMap<Option<&Aim>, (usize, Worth)> = HashMap::new();
        let mut different = 0;
        for (at, event) in events.iter().enumerate() {
            let aim = event.aim.as_ref();
            if event.failed {
                let is_mute = event.outcome.iter().all(|line| is_exit_code(&line.text));
                let told = told.entry(aim).or_default();
                let failure = (&event.opening, &event.outcome);
                let worth =
                    if (is_mute && step::only_looks(command(event))) || event.opening.is_empty() {
                        if is_mute { Worth::Cited } else { Worth::Useful }
                    } else if let Some(first) = told.get(&failure) {
                        *self.lines[*first].line.count.get_or_insert(1) += 1;
                        Worth::Cited
                    } else {
                        told.insert(failure, self.lines.len() + event.opening.len() - 1);
                        different += 1;
                        if different <= FAILURES { Worth::Essential } else { Worth::Useful }
                    };
                let (error, more) = event.outcome.split_at(event.outcome.len().min(1));
                self.quote(at, LineKind::Failed, worth, &event.opening);
                self.quote(at, LineKind::Error, worth, error);
                self.quote(at, LineKind::Error, worth.max(Worth::Detail), more);
                let last = failing.entry(aim).or_insert((at, worth));
                *last = (at, last.1.min(worth));
            } else if let Some(aim) = aim.filter(|_| event.passed) {
                let is_answered = |failure: Option<&Aim>| failure.is_some_and(|it| aim.answers(it));
                told.retain(|failure, _| !is_answered(*failure));
                let answered: Vec<_> =
                    failing.extract_if(|failure, _| is_answered(*failure)).collect();
                let Some(worth) = answered.iter().map(|(_, (_, worth))| *worth).min() else {
                    continue;
                };
                if let Some((_, (failed_at, _))) = answered.iter().find(|(it, _)| *it == Some(aim))
                {
                    self.fix(*failed_at, at, worth);
                }
                self.quote(at, LineKind::Passed, worth, &event.opening);
            }
        }
    }

    /// What made a command pass, if only one thing was changed after it had failed.
    fn fix(&mut self, failed_at: usize, passed_at: usize, worth: Worth) {
        let events = self.events;
        let purpose = |at: usize| events[at].aim.as_ref().and_then(Aim::purpose);
        let Some(failure) = purpose(failed_at) else { return };
        let changes =
            |at: &usize| !events[*at].files.is_empty() || purpose(*at).is_some_and(|it| it.acts);
        let changes: Vec<_> = (failed_at + 1..passed_at).filter(changes).collect();
        let Some(&last) = changes.last() else { return };
        let is_evident = match events[last].files.as_slice() {
            // What git does between two runs of a test mostly sets the work aside, or saves it.
            [] => {
                // If the command itself was changed, that may have been the fix.
                command(&events[failed_at]) == command(&events[passed_at])
                    && changes.len() == 1
                    && events[last].passed
                    && !(failure.checks && command(&events[last]).contains("git "))
            }
            files => failure.checks && changes.iter().all(|at| events[*at].files == files),
        };
        if is_evident && !self.quotes(last) {
            self.quote(last, LineKind::Fixed, worth, &events[last].opening);
        }
    }

    fn steps(&mut self) {
        let events = self.events;
        for (at, event) in events.iter().enumerate().filter(|(_, event)| !event.failed) {
            self.quote(at, LineKind::Published, Worth::Essential, &event.outcome);
        }
        let mut plain = self.distinct(|event| event.role == Role::Step && event.files.is_empty());
        plain.retain(|repeat| !self.quotes(repeat.at));
        let (mut keep, mut worth) = (EVENTS, Worth::Essential);
        if events.iter().any(|event| event.role == Role::Reply) {
            // The replies tell the story. What they cannot vouch for is how the work was checked.
            worth = Worth::Routine;
            let says_what = |event: &Event| command(event).contains(' ');
            plain.retain(|repeat| {
                says_what(&events[repeat.at]) && !step::only_looks(command(&events[repeat.at]))
            });
            if plain.len() > PLAIN_STEPS {
                plain.retain(|repeat| step::is_check(command(&events[repeat.at])));
                keep = CHECKS;
            }
        }
        for (nth, repeat) in plain.into_iter().rev().take(keep).enumerate() {
            let worth = if nth < PLAIN_STEPS { worth } else { Worth::Routine };
            self.quote(repeat.at, LineKind::Did, worth, &events[repeat.at].opening);
            self.count(repeat);
        }
    }

    /// Event types take turns, and within each the events of one pattern, the newest first. So a
    /// noisy kind cannot hide a rare one.
    fn others(&mut self) {
        let events = self.events;
        let mut repeats = self.distinct(|event| event.role == Role::Other);
        repeats.sort_by_key(|repeat| Reverse(repeat.at));
        take_turns(&mut repeats, |it| (&events[it.at].kind, pattern(&events[it.at].words())));
        take_turns(&mut repeats, |repeat| &events[repeat.at].kind);
        for repeat in repeats.into_iter().take(EVENTS) {
            let event = &events[repeat.at];
            if event.is_assignment && event.kind == event_type::COORDINATION {
                self.quote_lead(repeat.at, LineKind::Assigned, Worth::Essential);
            } else {
                self.quote(repeat.at, LineKind::Event, Worth::Essential, &event.opening);
            }
            self.count(repeat);
        }
    }

    /// The replies that end a turn. Those between tool calls are chatter, but for their reasons.
    fn replies(&mut self) {
        let events = self.events;
        let replies = (0..events.len()).filter(|at| events[*at].role == Role::Reply);
        let replies: Vec<_> = replies.filter(|at| !events[*at].failed).collect();
        let next = |at: usize| {
            events[at + 1..].iter().map(Event::role_in_turn).find(|role| *role != Role::Other)
        };
        let answers = replies.iter().filter(|at| matches!(next(**at), Some(Role::Ask { .. })));
        let mut answers: Vec<_> = answers.copied().take(ASKS).collect();
        let says_nothing =
            |at: &usize| events[*at].opening.iter().all(|line| is_chatter(&line.text));
        let has_steps = events.iter().any(|event| event.role == Role::Step);
        match replies.last() {
            // After work, a bare "Done" is no outcome, and the last remark tells more.
            Some(last) if has_steps && says_nothing(last) && answers.is_empty() => {
                answers.extend(replies.iter().rfind(|at| !says_nothing(at)));
            }
            Some(&last) if next(last).is_none() && !(has_steps && says_nothing(&last)) => {
                self.quote_lead(last, LineKind::Ended, Worth::Essential);
            }
            // Work that stops short of an answer is best explained by the last remark.
            last if answers.is_empty() => answers.extend(last),
            _ => {}
        }
        answers.retain(|at| !says_nothing(at));
        for at in answers {
            self.quote_lead(at, LineKind::Said, Worth::Essential);
        }
    }

    fn reasons(&mut self) {
        let events = self.events.iter().enumerate();
        let mut reasons: Vec<_> =
            events.filter_map(|(at, event)| Some((event.reason.as_ref()?, at))).collect();
        // A reply that is quoted already needs no stray sentence about a small choice.
        reasons.retain(|((rank, _), at)| *rank < MINOR_REASON || !self.quotes(*at));
        // What was found last is the most likely to be right.
        reasons.sort_by_key(|((rank, _), at)| (*rank, Reverse(*at)));
        for (nth, ((rank, reason), at)) in reasons.into_iter().take(REASONS).enumerate() {
            let worth = match (nth, *rank < MINOR_REASON) {
                (0, true) => Worth::Essential,
                (0, false) | (_, true) => Worth::Useful,
                _ => Worth::Routine,
            };
            match self.lines.iter_mut().find(|choice| choice.line.text.contains(&reason.text)) {
                Some(quoted) => quoted.worth = quoted.worth.min(worth),
                None => self.quote(at, LineKind::Decided, worth, slice::from_ref(reason)),
            }
        }
    }

    /// The successful events that pass `wanted`, with repeats folded: prompts and steps into their
    /// first, and the others into their last, which tells how things were left.
    fn distinct(&self, wanted: impl Fn(&'a Event) -> bool) -> Vec<Repeat> {
        let mut alike: HashMap<_, Vec<usize>> = HashMap::new();
        for (at, event) in self.events.iter().enumerate() {
            if !event.failed && !event.opening.is_empty() && wanted(event) {
                let saying = likeness(&event.kind, &event.words()).into_owned();
                alike.entry((&event.kind, saying, &event.delta)).or_default().push(at);
            }
        }
        let mut groups: Vec<_> =
            alike.into_values().flat_map(|group| self.without_outliers(group)).collect();
        groups.sort_unstable();
        let repeat = |group: Vec<usize>| {
            let (first, last) = (&self.events[group[0]], group[group.len() - 1]);
            Repeat {
                at: if first.role == Role::Other { last } else { group[0] },
                count: u32::try_from(group.len()).unwrap_or(u32::MAX),
                varies: group.iter().any(|at| self.events[*at].opening != first.opening),
            }
        };
        groups.into_iter().map(repeat).collect()
    }

    /// Parts the repeats of a scheduled job where their figures are far apart.
    fn without_outliers(&self, group: Vec<usize>) -> Vec<Vec<usize>> {
        if self.events[group[0]].kind != event_type::CRON_TICK {
            return vec![group];
        }
        let texts: Vec<_> = group.iter().map(|at| self.events[*at].words()).collect();
        let mut parts: HashMap<_, Vec<usize>> = HashMap::new();
        for (ranges, at) in ranges(&texts).into_iter().zip(group) {
            parts.entry(ranges).or_default().push(at);
        }
        parts.into_values().collect()
    }

    fn quotes(&self, at: usize) -> bool {
        self.lines.iter().any(|choice| choice.at == at)
    }

    /// Marks the last line that will be read of a repeat that has just been quoted.
    fn count(&mut self, Repeat { at, count, varies }: Repeat) {
        let own = self.lines.iter_mut().rev().take_while(|choice| choice.at == at);
        if let Some(last) = own.min_by_key(|choice| choice.worth) {
            (last.line.count, last.line.varies) = ((count > 1).then_some(count), varies);
            last.line.delta.clone_from(&self.events[at].delta);
        }
    }

    /// Quotes a prompt or a reply, of which all but the first sentences are detail.
    fn quote_lead(&mut self, at: usize, kind: LineKind, worth: Worth) {
        let (mut bytes, mut is_awaited) = (0, true);
        for (nth, line) in self.events[at].opening.iter().enumerate() {
            bytes += line.text.len();
            let worth = if is_awaited || bytes <= LEAD_BYTES { worth } else { Worth::Detail };
            is_awaited = nth == 0 && line.text.trim_end_matches('*').ends_with(':');
            self.quote(at, kind, worth, slice::from_ref(line));
        }
    }

    fn quote(&mut self, at: usize, kind: LineKind, worth: Worth, excerpts: &[Excerpt]) {
        let event = &self.events[at];
        self.lines.extend(excerpts.iter().map(|excerpt| {
            let line = Line {
                kind,
                text: excerpt.text.clone(),
                turn_id: event.turn_id.clone(),
                event_type: event.kind.clone(),
                cut: excerpt.cut,
                count: None,
                varies: false,
                delta: None,
            };
            Choice { at, worth, line }
        }));
    }
}

/// Puts the first of each kind ahead of any second, and otherwise keeps the order.
fn take_turns<K: Eq + Hash>(repeats: &mut Vec<Repeat>, kind_of: impl Fn(&Repeat) -> K) {
    let mut counts = HashMap::new();
    let turn_of =
        |it: &Repeat| (*counts.entry(kind_of(it)).and_modify(|n| *n += 1).or_insert(0), *it);
    let mut turns: Vec<(usize, Repeat)> = repeats.iter().map(turn_of).collect();
    turns.sort_by_key(|(turn, _)| *turn);
    *repeats = turns.into_iter().map(|(_, repeat)| repeat).collect();
}

fn command(event: &Event) -> &str {
    step::command(event.opening.first().map_or("", |line| &line.text))
}
