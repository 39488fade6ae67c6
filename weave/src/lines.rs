//! Chooses what a thread quotes.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, HashSet},
};

use loom_schemas::{Line, LineKind, event_type};

use crate::{
    event::{Event, Role},
    excerpt::Excerpt,
};

const ASKS: usize = 20;
/// Remarks kept from between the tool calls: the longest, since chatter is short.
const REMARKS: usize = 3;
const REMARK_MIN_BYTES: usize = 300;
/// A reply that is not the last keeps about this much.
const SAID_BYTES: usize = 400;
/// Plain steps are listed only while they are few enough to tell the story.
const PLAIN_STEPS: usize = 6;
const CHECKS: usize = 2;
const EVENTS: usize = 40;
const FILES: usize = 1000;

/// The lines of a thread, in the order of its entries.
pub(crate) fn choose(events: &[Event]) -> Vec<Line> {
    let mut chosen = Chosen { events, lines: Vec::new() };
    chosen.asks();
    chosen.steps();
    chosen.failures();
    chosen.others();
    chosen.replies();
    chosen.files();
    chosen.lines.sort_by_key(|(at, _)| *at);
    chosen.lines.into_iter().map(|(_, line)| line).collect()
}

struct Chosen<'a> {
    events: &'a [Event],
    /// Each line, with the index of its event.
    lines: Vec<(usize, Line)>,
}

/// The first of several events that say the same, and how many do.
#[derive(Clone, Copy)]
struct Repeat {
    at: usize,
    count: u32,
}

impl<'a> Chosen<'a> {
    fn asks(&mut self) {
        for repeat in
            self.distinct(|event| matches!(event.role, Role::Ask { .. })).into_iter().take(ASKS)
        {
            self.quote_repeat(repeat, LineKind::Asked);
        }
    }

    fn steps(&mut self) {
        let events = self.events;
        let mut failing = HashSet::new();
        let mut told = HashSet::new();
        for (at, event) in events.iter().enumerate().filter(|(_, event)| event.role == Role::Step) {
            if event.failed {
                failing.insert(&event.opening);
            } else if !event.outcome.is_empty() {
                self.quote(at, LineKind::Published, &event.outcome);
                told.insert(at);
            } else if failing.remove(&event.opening) {
                self.quote(at, LineKind::Passed, &event.opening);
                told.insert(at);
            }
        }

        let mut plain = self.distinct(|event| event.role == Role::Step && event.files.is_empty());
        plain.retain(|repeat| !told.contains(&repeat.at));
        let is_narrated = events.iter().any(|event| event.role == Role::Reply);
        let mut keep = EVENTS;
        if is_narrated && plain.len() > PLAIN_STEPS {
            // The replies tell the story. What they cannot vouch for is how the work was checked.
            plain.retain(|repeat| is_check(&events[repeat.at]));
            keep = CHECKS;
        }
        for repeat in plain.into_iter().rev().take(keep) {
            self.quote_repeat(repeat, LineKind::Did);
        }
    }

    fn failures(&mut self) {
        for (at, event) in self.events.iter().enumerate().filter(|(_, event)| event.failed) {
            self.quote(at, LineKind::Failed, &event.opening);
            self.quote(at, LineKind::Error, &event.outcome);
        }
    }

    /// Event types take turns, the newest first, so that a noisy type cannot hide a rare one.
    fn others(&mut self) {
        let mut by_type: BTreeMap<_, Vec<Repeat>> = BTreeMap::new();
        for repeat in self.distinct(|event| event.role == Role::Other) {
            by_type.entry(&self.events[repeat.at].kind).or_default().push(repeat);
        }
        let mut turns: Vec<_> = by_type
            .into_values()
            .flat_map(|repeats| repeats.into_iter().rev().enumerate())
            .collect();
        turns.sort_by_key(|(turn, repeat)| (*turn, Reverse(repeat.at)));
        for (_, repeat) in turns.into_iter().take(EVENTS) {
            self.quote_repeat(repeat, LineKind::Event);
        }
    }

    fn replies(&mut self) {
        let events = self.events;
        let size = |at: usize| events[at].opening.iter().map(|line| line.text.len()).sum::<usize>();
        let (mut answers, mut remarks) = (Vec::new(), Vec::new());
        for at in
            (0..events.len()).filter(|&at| events[at].role == Role::Reply && !events[at].failed)
        {
            match events[at + 1..].iter().map(|event| event.role).find(|role| *role != Role::Other)
            {
                None => self.quote(at, LineKind::Ended, &events[at].opening),
                Some(Role::Ask { .. }) => answers.push(at),
                Some(_) => remarks.push(at),
            }
        }
        // Work that stops short of an answer is best explained by the last remark.
        let answered =
            !answers.is_empty() || self.lines.iter().any(|(_, line)| line.kind == LineKind::Ended);
        answers.extend(remarks.pop_if(|_| !answered));
        remarks.retain(|&at| size(at) >= REMARK_MIN_BYTES);
        remarks.sort_by_key(|&at| Reverse(size(at)));
        for at in answers.into_iter().take(ASKS).chain(remarks.into_iter().take(REMARKS)) {
            self.quote(at, LineKind::Said, &abridged(&events[at].opening));
        }
    }

    fn files(&mut self) {
        let mut seen = HashSet::new();
        for (at, event) in self.events.iter().enumerate() {
            for file in &event.files {
                if seen.len() < FILES && seen.insert(file) {
                    self.quote(at, LineKind::Changed, std::slice::from_ref(file));
                }
            }
        }
    }

    /// The successful events that pass `wanted`, with repeats folded into their first.
    fn distinct(&self, wanted: impl Fn(&'a Event) -> bool) -> Vec<Repeat> {
        let mut repeats: Vec<Repeat> = Vec::new();
        let mut places = HashMap::new();
        for (at, event) in self.events.iter().enumerate() {
            if event.failed || event.opening.is_empty() || !wanted(event) {
                continue;
            }
            let place = *places.entry((&event.kind, gist(event))).or_insert(repeats.len());
            match repeats.get_mut(place) {
                Some(repeat) => repeat.count += 1,
                None => repeats.push(Repeat { at, count: 1 }),
            }
        }
        repeats
    }

    fn quote_repeat(&mut self, repeat: Repeat, kind: LineKind) {
        self.quote(repeat.at, kind, &self.events[repeat.at].opening);
        if let Some((_, line)) = self.lines.last_mut() {
            line.count = (repeat.count > 1).then_some(repeat.count);
        }
    }

    fn quote(&mut self, at: usize, kind: LineKind, excerpts: &[Excerpt]) {
        let event = &self.events[at];
        self.lines.extend(excerpts.iter().map(|excerpt| {
            let line = Line {
                kind,
                text: excerpt.text.clone(),
                turn_id: event.turn_id.clone(),
                event_type: event.kind.clone(),
                cut: excerpt.cut,
                count: None,
            };
            (at, line)
        }));
    }
}

/// Whether a step runs tests, a build or a linter.
fn is_check(event: &Event) -> bool {
    const VERBS: [&str; 8] =
        ["test", "tests", "pytest", "build", "check", "lint", "clippy", "make"];
    event
        .opening
        .iter()
        .flat_map(|line| line.text.split(' ').take(5))
        .any(|word| VERBS.contains(&word))
}

/// What makes two events the same. Scheduled jobs differ only in their counters and times.
fn gist(event: &Event) -> String {
    let is_scheduled = event.kind == event_type::CRON_TICK;
    let characters = event.opening.iter().flat_map(|line| line.text.chars().chain(['\n']));
    characters.filter(|c| !(is_scheduled && c.is_ascii_digit())).collect()
}

fn abridged(opening: &[Excerpt]) -> Vec<Excerpt> {
    let mut kept: Vec<Excerpt> = Vec::new();
    let mut room = SAID_BYTES;
    for line in opening {
        if let Some(last) = kept.last_mut().filter(|_| room < line.text.len()) {
            last.cut = true;
            break;
        }
        let excerpt = Excerpt::of(&line.text, room);
        kept.push(Excerpt { cut: excerpt.cut || line.cut, ..excerpt });
        room = room.saturating_sub(line.text.len());
    }
    kept
}
