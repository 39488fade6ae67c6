//! Records what was said, by whom, and the tokens that it took.

use loom_client::witness;
use loom_schemas::{Masker, NewEntry, Spend, TurnId, Usage, event_type, text::count, turn::Sender};

use super::{Recorder, meter::Run, speaker::UserMessage};

impl Recorder {
    /// Records a user's message that begins a turn.
    pub(crate) fn prompt(&mut self, id: TurnId, text: &str) {
        self.end_turn();
        self.message(id, &UserMessage::of([text]), None);
    }

    /// Records a user's message: what a person typed as a `prompt`, and anything else apart from that.
    /// With `sender`, the runtime has said that no person typed any of it.
    pub(crate) fn message(
        &mut self,
        id: TurnId,
        message: &UserMessage,
        sender: Option<Sender>,
    ) -> Option<&mut NewEntry> {
        let UserMessage { typed, is_doubtful, sent } = message;
        let sender = sender.or(self.parser.is_scheduled.then_some(Sender::Schedule));
        if let Some((own_sender, text)) = sent {
            let id = if typed.is_empty() { id.clone() } else { TurnId::derive(&[&id, "sent"]) };
            self.assignment(id, Some(sender.unwrap_or(*own_sender)), text);
        }
        if typed.is_empty() {
            None
        } else if sender.is_some() || self.parser.is_subagent {
            self.assignment(id, sender, typed)
        } else {
            self.typed(id, typed, !is_doubtful)
        }
    }

    /// Records a prompt. `is_certain` says that nobody but a person could have put these words there.
    pub(crate) fn typed(
        &mut self,
        id: TurnId,
        text: &str,
        is_certain: bool,
    ) -> Option<&mut NewEntry> {
        self.parser.has_withheld |= Masker::off().mask_words(text) != text;
        let is_headless = self.parser.is_headless;
        let entry = self.say(id, event_type::PROMPT, text)?;
        if is_headless {
            entry.context.set("sender", &Sender::Script);
        } else if is_certain {
            witness::claim(entry);
        }
        Some(entry)
    }

    /// With no sender, it is a brief to a subagent, which is a part of its session's turn.
    fn assignment(
        &mut self,
        id: TurnId,
        sender: Option<Sender>,
        text: &str,
    ) -> Option<&mut NewEntry> {
        let sender = sender.filter(|_| !self.parser.is_subagent);
        let entry = self.say(id, event_type::COORDINATION, text)?;
        sender.inspect(|sender| entry.context.set("sender", sender));
        Some(entry)
    }

    /// Records a reply, which gets its tokens once its request is [settled](Self::settle).
    pub(crate) fn reply(&mut self, id: TurnId, text: &str) {
        // The tokens of a reply that is told twice were counted the first time.
        let is_repeat = self.given.contains(&id);
        if self.say(id.clone(), event_type::MODEL_RESPONSE, text).is_some() || is_repeat {
            self.open_reply = Some(id);
        }
    }

    /// Records that a turn was cut short: by an error if it has `failed`, or else on purpose.
    pub(crate) fn interrupt(&mut self, id: TurnId, text: &str, failed: bool) {
        if let Some(entry) = self.say(id, event_type::INTERRUPT, text).filter(|_| failed) {
            entry.context.set("failed", &true);
        }
    }

    fn say(&mut self, id: TurnId, event_type: &'static str, text: &str) -> Option<&mut NewEntry> {
        let origin = self.origin();
        self.give(self.line, id, origin, |origin, id| origin.said(id, event_type, text))
    }

    /// Whether this is the request that was counted last.
    pub(crate) fn is_at(&self, request: &TurnId) -> bool {
        self.parser.meter.is_at(request)
    }

    /// Counts a request to the model. Told again at once, it counts for what it has grown by.
    pub(crate) fn count(&mut self, request: TurnId, usage: Usage, cost_usd: Option<f64>) {
        if let Some(run) = self.parser.meter.count(request, self.spend(usage, cost_usd)) {
            self.record_tokens(run.id, &run.spend);
        }
    }

    /// Runtimes give a cost of zero for a model whose price they do not know.
    pub(crate) fn spend(&self, usage: Usage, cost_usd: Option<f64>) -> Spend {
        Spend {
            model: self.parser.model.clone(),
            usage,
            cost_usd: cost_usd.filter(|cost| *cost > 0.0),
        }
    }

    /// Ends a request. If it had a reply, that takes all the tokens that no other has.
    pub(crate) fn settle(&mut self) {
        let Some(reply) = self.open_reply.take() else { return };
        let Some(Run { id, spend, is_carried }) = self.parser.meter.take() else { return };
        let Some(entry) = self.entry(&reply) else { return };
        spend.write(&mut entry.context);
        spend.model.inspect(|model| entry.provenance.set("model", model));
        // A reading that ended before this reply has given them an entry of their own.
        if is_carried {
            let mut replaced: Vec<TurnId> = entry.provenance.get("replaces").unwrap_or_default();
            replaced.push(id);
            entry.provenance.set("replaces", &replaced);
        }
    }

    pub(crate) fn record_unclaimed_tokens(&mut self) {
        if let Some(run) = self.parser.meter.take() {
            self.record_tokens(run.id, &run.spend);
        }
    }

    /// Records tokens that no reply holds.
    pub(crate) fn record_tokens(&mut self, id: TurnId, spend: &Spend) {
        let origin = self.origin().map(|mut origin| {
            origin.model.clone_from(&spend.model);
            origin
        });
        self.give(self.line, id, origin, |origin, id| {
            let mut entry =
                origin.entry(id, event_type::USAGE, &count(spend.usage.total(), "token"));
            spend.write(&mut entry.context);
            entry.context.set("calls_only", &true);
            Some(entry)
        });
    }
}
