//! The loop. It names no tool, provider or front end.
//!
//! One task owns the transcript, and a step is on a disk before anything is done about it.

use std::{future::ready, sync::Arc};

use loom_client::Json;
use loom_schemas::{event_type, limits::BYTES_PER_TOKEN, room::Priority, turn::Sender};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{
    Error, Event, Result,
    calls::{Calls, RESULT_BYTES},
    compaction,
    heartbeat::Status,
    hold,
    identity::{Identity, Moment},
    journal::{Journal, Prompt},
    message::{Block, Reply},
    model::{Answer, Limits, Model, Request, Stop},
    session_context::SessionContext,
    tool::{Context, Toolbox},
    tools,
    transcript::estimate,
};

pub(crate) const SYSTEM_PROMPT: &str = include_str!("prompt.md");
/// Past this share of the window, a model keeps less and less to its anchor.
const CROWDED: f64 = 0.7;

pub(crate) struct Conversation {
    pub(crate) model: Arc<dyn Model>,
    pub(crate) tools: Arc<Toolbox>,
    pub(crate) session: Arc<SessionContext>,
    pub(crate) journal: Journal,
    pub(crate) identity: Identity,
    pub(crate) status: watch::Sender<Status>,
    pub(crate) max_steps: u32,
}

impl Conversation {
    /// Works until the model answers. With no prompt, it goes on from where the transcript ends.
    pub(crate) async fn turn(
        &mut self,
        prompt: Option<Prompt<'_>>,
        stop: &CancellationToken,
    ) -> Result<String> {
        let context = Context {
            session: self.session.clone(),
            stop: stop.child_token(),
            result_bytes: RESULT_BYTES,
        };
        let mut calls = Calls::new(self.tools.clone(), context);
        let outcome = self.work(prompt, &mut calls, stop).await;
        let finished = calls.finish(&mut self.journal).await;
        match &outcome {
            Ok(_) => self.measure(),
            Err(Error::Overtaken) => {}
            Err(Error::Stopped) => self.journal.interrupt("[This turn was interrupted.]").await?,
            Err(error) => {
                let SessionContext { author, frontend, .. } = &*self.session;
                let entry =
                    author.said(event_type::INTERRUPT, &format!("The turn ended early: {error}"));
                // The first error is the one to tell.
                let _ = author.append(entry, &**frontend).await;
            }
        }
        outcome.and_then(|answer| finished.map(|()| answer))
    }

    async fn work(
        &mut self,
        prompt: Option<Prompt<'_>>,
        calls: &mut Calls,
        stop: &CancellationToken,
    ) -> Result<String> {
        let session = self.session.clone();
        let usual = session.agent.priority().max(match prompt.and_then(|prompt| prompt.sender) {
            None | Some(Sender::Script) => Priority::Person,
            Some(Sender::Agent | Sender::Runtime) => Priority::Worker,
            Some(Sender::Schedule) => Priority::Job,
        });
        session.set_priority(usual);
        session.escalation.reset();
        self.hear(prompt, stop).await?;
        for step in 0..self.max_steps {
            if step > 0 {
                calls.collect(ready(()), &mut self.journal).await?;
                let ended = calls.take_ended();
                self.remember(Moment::BetweenSteps(&ended), stop).await;
                let has_failed = !ended.is_empty() && ended.iter().all(|call| call.failed);
                let advice = session.escalation.note_step(has_failed);
                if let Some(advice) = advice.filter(|_| self.tools.has(tools::ASK)) {
                    self.journal.transcript.recall(advice.into());
                }
            }
            session.set_priority(if calls.take_has_answer() { Priority::Return } else { usual });
            for text in if stop.is_cancelled() { Vec::new() } else { session.steering.take() } {
                session.frontend.show(Event::Prompt(&text));
                session.set_priority(usual);
                self.hear(Some(Prompt { text: &text, sender: None }), stop).await?;
            }
            let Answer { reply, stop: ending, .. } = self.next_reply(stop).await?;
            let (text, asked) = (reply.text(), self.journal.transcript.open_calls());
            let has_more = calls.is_waiting() || !session.steering.waiting().is_empty();
            if ending == Stop::Done && asked.is_empty() && !has_more {
                return Ok(text);
            }
            self.session.frontend.show(Event::Remark(&text));
            if ending != Stop::Done {
                let why = format!("Not run: the reply ended early, since {ending}.");
                calls.refuse(&asked, &why, &mut self.journal).await?;
            }
            match ending {
                Stop::Done if asked.is_empty() => {
                    calls.collect(session.steering.arrival(), &mut self.journal).await?;
                }
                Stop::Done => calls.run(&asked, self.share_of_room(2), &mut self.journal).await?,
                Stop::Paused => {}
                // The model has been told, and may ask for less at a time.
                Stop::OutputLimit | Stop::WindowFull if !asked.is_empty() => {}
                _ => return Err(Error::Cut(ending.to_string())),
            }
        }
        Err(Error::Steps(self.max_steps))
    }

    /// Adds a prompt, after what it recalls.
    async fn hear(&mut self, prompt: Option<Prompt<'_>>, stop: &CancellationToken) -> Result<()> {
        hold::check(&self.session, &self.journal).await?;
        self.remember(Moment::BeforeTurn(prompt.map(|prompt| prompt.text)), stop).await;
        match prompt {
            Some(prompt) => self.journal.prompt(prompt).await,
            None => Ok(()),
        }
    }

    /// Adds the anchor if it is due, and what the lens has to show.
    async fn remember(&mut self, moment: Moment<'_>, stop: &CancellationToken) {
        let bytes = self.share_of_room(8);
        let refresh = self.identity.refresh(moment, bytes, &mut self.journal.transcript);
        stop.run_until_cancelled(refresh).await;
    }

    /// A request that the provider finds too long earns one compaction, and one more try.
    async fn next_reply(&mut self, stop: &CancellationToken) -> Result<Answer> {
        let room = self.limits().room();
        if self.tokens() > room {
            self.compact(room, stop).await?;
        }
        match self.ask(stop).await {
            Err(Error::TooLong(_))
                if self.compact(self.limits().room().min(self.tokens() / 2), stop).await? =>
            {
                self.ask(stop).await
            }
            answer => answer,
        }
    }

    async fn ask(&mut self, stop: &CancellationToken) -> Result<Answer> {
        self.measure();
        let (said, frontend, origin) =
            (Mutex::new(String::new()), &self.session.frontend, self.session.author.origin());
        let show = |event: Event<'_>| {
            if let Event::Text(text) = event {
                said.lock().push_str(text);
            }
            frontend.show(event);
        };
        let request = Request {
            system: SYSTEM_PROMPT,
            tools: self.tools.specs(),
            messages: self.journal.transcript.messages().collect(),
            tokens: self.tokens(),
            needs_full_room: false,
            origin: &origin,
            priority: self.session.priority(),
        };
        let Some(answer) = stop.run_until_cancelled(self.model.reply(&request, &show)).await else {
            // The person has read this much, so the model should know that it said it.
            let blocks = vec![Block::Text(said.into_inner())];
            let reply = Reply { model: self.limits().model, blocks, prefix: None };
            if !reply.is_empty() {
                self.journal
                    .reply(&Answer { reply, usage: None, cost: None, stop: Stop::Done }, None)
                    .await?;
            }
            return Err(Error::Stopped);
        };
        let answer = answer?;
        hold::check(&self.session, &self.journal).await?;
        let own_group =
            |call| self.tools.group_of(call).filter(|group| self.session.agent.is_member_of(group));
        let group = answer.reply.calls().find_map(own_group);
        self.journal.reply(&answer, group).await?;
        Ok(answer)
    }

    /// Makes the transcript fit well within `room` tokens. Returns whether it could be made smaller.
    async fn compact(&mut self, room: u64, stop: &CancellationToken) -> Result<bool> {
        self.compact_at(self.journal.transcript.cut_keeping(self.free(room) / 3), room, stop).await
    }

    /// Sums up all but the last reply. Returns whether there was anything to sum up.
    pub(crate) async fn compact_now(&mut self, stop: &CancellationToken) -> Result<bool> {
        hold::check(&self.session, &self.journal).await?;
        let cut = self.journal.transcript.cut_before_last_reply();
        self.compact_at(cut, self.limits().room(), stop).await.inspect(|_| self.measure())
    }

    async fn compact_at(
        &mut self,
        cut: Option<u32>,
        room: u64,
        stop: &CancellationToken,
    ) -> Result<bool> {
        let Some(cut) = cut else { return Ok(false) };
        self.session.frontend.show(Event::Note("Compacting the context."));
        let earlier: Vec<_> = self.journal.transcript.before(cut).collect();
        let summary = compaction::sum_up(&*self.model, &self.session, &earlier, room);
        let summary = stop.run_until_cancelled(summary).await.ok_or(Error::Stopped)??;
        self.journal.compaction(summary, cut).await?;
        self.identity.forget();
        self.remember(Moment::BetweenSteps(&[]), stop).await;
        Ok(true)
    }

    /// Tells the heartbeat how full the context is, and the person when a restart would be better.
    pub(crate) fn measure(&self) {
        #[expect(clippy::cast_precision_loss, reason = "no window is near 2^52 tokens")]
        let used = (self.tokens() as f64 / self.limits().window as f64).min(1.0);
        let before = self.status.borrow().context_used;
        // Only a new task is worth a heartbeat of its own.
        self.status.send_if_modified(|status| {
            status.context_used = used;
            false
        });
        if used > CROWDED && before <= CROWDED {
            self.session.frontend.show(Event::Warning(&format!(
                "the context is {:.0}% full. Consider a restart: a new session begins from this one's working copy",
                used * 100.0
            )));
        }
    }

    fn tokens(&self) -> u64 {
        self.journal.transcript.tokens(self.preamble_bytes())
    }

    fn preamble_bytes(&self) -> usize {
        SYSTEM_PROMPT.len() + Json::of(self.tools.specs()).text().len()
    }

    /// What the system prompt and the tools leave of `room`, which matters in a small window.
    fn free(&self, room: u64) -> u64 {
        room.saturating_sub(estimate(self.preamble_bytes())).max(room / 4)
    }

    fn limits(&self) -> Limits {
        let limits = self.model.limits();
        self.session.author.set_model(&limits.model);
        limits
    }

    /// In bytes.
    fn share_of_room(&self, parts: u64) -> usize {
        usize::try_from(self.free(self.limits().room()) / parts)
            .unwrap_or(usize::MAX)
            .saturating_mul(BYTES_PER_TOKEN)
    }
}
