//! What the model is sent: the sum of a session's steps, and what was recalled between them.
//!
//! A live session and a resumed one are both built by [`Transcript::apply`], from the same steps.

use std::collections::VecDeque;

use loom_schemas::limits::BYTES_PER_TOKEN;

use crate::{
    Event, Frontend,
    message::{CallResult, Message, Reply, ToolCall},
};

/// The result of a call whose own is not on record.
pub(crate) const UNKNOWN_OUTCOME: &str = "The outcome of this call is unknown: it may have run in \
    full, in part or not at all. It was not run again. Check what it did before you repeat it.";

/// One change of a transcript. Each is an entry.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Step {
    Prompt(String),
    /// Words from the loop or from a worker.
    Notice(String),
    Reply(Reply),
    Result(CallResult),
    /// The summary takes the place of the steps numbered below `kept_from`.
    Compaction {
        summary: String,
        kept_from: u32,
    },
}

#[derive(Debug)]
struct Item {
    message: Message,
    /// `None` for recalled text, which is never stored again.
    step: Option<u32>,
}

#[derive(Debug, Default)]
pub(crate) struct Transcript {
    /// These three come before all else.
    anchor: Option<Message>,
    instructions: Option<Message>,
    summary: Option<Message>,
    items: Vec<Item>,
    /// The numbers of the steps that are prompts.
    prompts: Vec<u32>,
    /// The calls of the last reply that have no result yet.
    open_calls: VecDeque<ToolCall>,
    /// The provider's last count of tokens, and how many items that was for.
    counted: Option<(u64, usize)>,
}

impl Transcript {
    /// Steps may be missing, if their entries were taken back. Every call gets a result all the same.
    pub(crate) fn apply(&mut self, number: u32, step: Step) {
        if let Step::Result(result) = step {
            if let Some(at) = self.open_calls.iter().position(|call| call.id == result.call_id) {
                self.give_up_calls(at, number);
                self.open_calls.pop_front();
                self.push(Message::Result(result), number);
            }
            return;
        }
        self.give_up_calls(self.open_calls.len(), number);
        match step {
            Step::Prompt(text) => {
                self.prompts.push(number);
                self.push(Message::User(text), number);
            }
            Step::Notice(text) => self.push(Message::User(text), number),
            Step::Reply(reply) => {
                if self.items.is_empty() && self.summary.is_none() {
                    self.push(Message::User("[The start of this session is gone.]".into()), number);
                }
                self.open_calls = reply.calls().cloned().collect();
                self.push(Message::Reply(reply), number);
            }
            Step::Compaction { summary, kept_from } => self.compact(&summary, kept_from),
            Step::Result(_) => unreachable!("that is done by now"),
        }
    }

    /// Adds text that is no step.
    pub(crate) fn recall(&mut self, text: String) {
        self.items.push(Item { message: Message::User(text), step: None });
    }

    /// The anchor goes first, unless that would change what the provider has cached.
    pub(crate) fn anchor(&mut self, text: String) {
        if self.counted.is_some() || self.anchor.is_some() {
            return self.recall(text);
        }
        self.anchor = Some(Message::User(text));
    }

    /// The same holds for the workspace's instructions, which follow it.
    pub(crate) fn instruct(&mut self, text: String) {
        if self.counted.is_some() {
            return self.recall(text);
        }
        self.instructions = Some(Message::User(text));
    }

    pub(crate) fn messages(&self) -> impl Iterator<Item = &Message> {
        let first = self.anchor.iter().chain(&self.instructions).chain(&self.summary);
        first.chain(self.items.iter().map(|item| &item.message))
    }

    /// Shows its steps, as they were shown when they were made.
    pub(crate) fn retell(&self, frontend: &dyn Frontend) {
        if self.summary.is_some() {
            frontend.show(Event::Note("The earlier part has been compacted."));
        }
        let mut calls = VecDeque::new();
        for (number, message) in self.steps() {
            match message {
                Message::User(text) if self.prompts.contains(&number) => {
                    frontend.show(Event::Prompt(text));
                }
                Message::User(text) => frontend.show(Event::Note(text)),
                Message::Reply(reply) => {
                    frontend.show(Event::Text(&reply.text()));
                    calls = reply.calls().collect();
                }
                Message::Result(CallResult { text: output, failed, .. }) => {
                    let summary = calls.pop_front().map(ToolCall::summary);
                    let id = fastrand::u64(..);
                    frontend.show(Event::Call { id, summary: &summary.unwrap_or_default() });
                    frontend.show(Event::Result { id, output, failed: *failed, diff: "" });
                }
            }
        }
    }

    pub(crate) fn open_calls(&self) -> Vec<ToolCall> {
        self.open_calls.iter().cloned().collect()
    }

    /// Whether the model has the next word.
    pub(crate) fn is_unfinished(&self) -> bool {
        let last = self.steps().next_back();
        last.is_some_and(|(_, message)| !matches!(message, Message::Reply(_)))
    }

    /// Notes the provider's count for all that is here now.
    pub(crate) fn count(&mut self, tokens: u64) {
        self.counted = Some((tokens, self.items.len()));
    }

    /// The provider's last count, and an estimate of what has followed.
    pub(crate) fn tokens(&self, preamble_bytes: usize) -> u64 {
        match self.counted {
            Some((tokens, items)) => {
                tokens + estimate(self.items[items..].iter().map(|item| item.message.bytes()).sum())
            }
            None => estimate(preamble_bytes + self.messages().map(Message::bytes).sum::<usize>()),
        }
    }

    /// Where to compact so that at most `tokens` stay, with no call parted from its result. `None` if
    /// that would sum up no reply. Results that the model has yet to see may take twice as much.
    pub(crate) fn cut_keeping(&self, tokens: u64) -> Option<u32> {
        let (mut cut, mut bytes) = (self.steps().next_back()?.0 + 1, 0);
        let (first_reply, _) = self.steps().find(|(_, it)| matches!(it, Message::Reply(_)))?;
        let mut most = 2 * tokens;
        for (number, message) in self.steps().rev().take_while(|(step, _)| *step > first_reply) {
            bytes += message.bytes();
            if estimate(bytes) > most {
                break;
            }
            if matches!(message, Message::Reply(_)) {
                most = tokens;
            }
            if !matches!(message, Message::Result(_)) {
                cut = number;
            }
        }
        Some(cut)
    }

    /// Where to compact so that only the last reply stays, with what follows it. `None` if there is no other.
    pub(crate) fn cut_before_last_reply(&self) -> Option<u32> {
        let mut replies = self.steps().filter(|(_, it)| matches!(it, Message::Reply(_)));
        replies.next().and(replies.next_back()).map(|(number, _)| number)
    }

    /// What a compaction at `cut` must sum up.
    pub(crate) fn before(&self, cut: u32) -> impl Iterator<Item = &Message> {
        let steps = self.steps().take_while(move |(number, _)| *number < cut);
        self.summary.iter().chain(steps.map(|(_, message)| message))
    }

    fn steps(&self) -> impl DoubleEndedIterator<Item = (u32, &Message)> {
        self.items.iter().filter_map(|item| Some((item.step?, &item.message)))
    }

    fn push(&mut self, message: Message, number: u32) {
        self.items.push(Item { message, step: Some(number) });
    }

    /// Their results get the number before `next`, so that a cut at `next` leaves them with their calls.
    fn give_up_calls(&mut self, count: usize, next: u32) {
        for ToolCall { id, .. } in self.open_calls.drain(..count).collect::<Vec<_>>() {
            let result =
                CallResult { call_id: id, text: UNKNOWN_OUTCOME.into(), failed: true, image: None };
            self.push(Message::Result(result), next.saturating_sub(1));
        }
    }

    /// The last prompt stays word for word. The anchor and all that was recalled go, to be loaded anew.
    fn compact(&mut self, summary: &str, kept_from: u32) {
        let last_prompt = self.prompts.last().copied();
        self.items.retain(|item| match item.step {
            Some(number) if number >= kept_from => true,
            step => {
                step.is_some() && step == last_prompt && matches!(item.message, Message::User(_))
            }
        });
        let text = format!(
            "Your notes on this session so far, in place of its earlier messages:\n\n{summary}"
        );
        (self.anchor, self.instructions, self.counted) = (None, None, None);
        self.summary = Some(Message::User(text));
    }
}

/// About how many tokens a text of this size takes. It errs on the high side.
pub(crate) fn estimate(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN) as u64
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::Block;

    fn session(random: &mut fastrand::Rng) -> Vec<Step> {
        let mut steps = Vec::new();
        for round in 0..random.usize(1..8) {
            steps.extend(random.bool().then(|| Step::Prompt("p".repeat(random.usize(1..90)))));
            let ids: Vec<_> = (0..random.usize(..4)).map(|at| format!("{round}-{at}")).collect();
            let call =
                |id: &String| Block::Call(ToolCall::new(id.clone(), "t".into(), "{}".into()));
            steps.push(Step::Reply(Reply {
                model: "m".into(),
                blocks: ids.iter().map(call).collect(),
                prefix: None,
            }));
            steps.extend(ids.into_iter().map(|call_id| {
                Step::Result(CallResult {
                    call_id,
                    text: "r".repeat(random.usize(1..300)),
                    failed: false,
                    image: None,
                })
            }));
        }
        steps
    }

    fn is_well_formed(transcript: &Transcript) -> bool {
        let mut open = VecDeque::new();
        let is_in_order = transcript.messages().all(|message| match message {
            Message::Result(result) => open.pop_front() == Some(&result.call_id),
            _ if !open.is_empty() => false,
            Message::Reply(reply) => {
                open.extend(reply.calls().map(|call| &call.id));
                true
            }
            Message::User(_) => true,
        });
        is_in_order
            && open.is_empty()
            && matches!(transcript.messages().next(), Some(Message::User(_)))
    }

    #[test]
    fn no_missing_step_and_no_compaction_parts_a_call_from_its_result() {
        for seed in 0..2000 {
            let (mut random, mut transcript) =
                (fastrand::Rng::with_seed(seed), Transcript::default());
            for (number, step) in (0..).zip(session(&mut random)) {
                if random.u8(..5) > 0 {
                    transcript.apply(number, step);
                }
            }
            transcript.apply(100, Step::Prompt("the task".into()));
            assert!(is_well_formed(&transcript), "seed {seed}");
            let Some(kept_from) = transcript.cut_keeping(random.u64(..400)) else { continue };
            transcript.apply(101, Step::Compaction { summary: "notes".into(), kept_from });
            assert!(is_well_formed(&transcript), "seed {seed}");
            assert_eq!(transcript.messages().last(), Some(&Message::User("the task".into())));
        }
    }
}
