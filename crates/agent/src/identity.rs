//! Keeps a session's anchor fresh, and ticks its lens.

use std::{mem, sync::Arc};

use jiff::Timestamp;
use loom_client::{
    Error, LensReply, Show,
    session::{SessionDriver, SessionState, anchor_lifetime},
};
use loom_schemas::{
    Hash, event_type, room::Priority, text::framed, time::format_duration, turn::Call,
};
use tokio::time::Instant;

use crate::{Event, instructions, session_context::SessionContext, transcript::Transcript};

/// After a failure, the loom is left alone for this many times as long as that took.
const BACK_OFF: u32 = 10;
/// What others' ordinary work leaves in the loom. It can wait for the next turn.
const ROUTINE: &[&str] = &[
    event_type::PROMPT,
    event_type::MODEL_RESPONSE,
    event_type::TOOL_CALL,
    event_type::INTERRUPT,
    event_type::CRON_TICK,
    event_type::THREAD,
    event_type::WORKING_COPY,
    loom_client::board::EVENT_TYPE,
];
const WORKER_BRIEF: &str = "You are a worker: another session has handed you a task, and gets only \
    your last reply. You cannot delegate, or claim or settle tasks on the board.";

#[derive(Clone, Copy)]
pub(crate) enum Moment<'a> {
    /// With the turn's prompt.
    BeforeTurn(Option<&'a str>),
    /// With the calls of the step before.
    BetweenSteps(&'a [Call]),
}

pub(crate) struct Identity {
    session: Arc<SessionContext>,
    state: SessionState,
    /// The anchor in the context: its hash, and when it was put there.
    shown: Option<(Hash, Timestamp)>,
    knows_its_part: bool,
    has_instructions: bool,
    prompt: Option<String>,
    away_until: Instant,
    last_refusal: String,
}

impl Identity {
    pub(crate) fn new(session: Arc<SessionContext>) -> Self {
        Self {
            session,
            state: SessionState::default(),
            shown: None,
            knows_its_part: false,
            has_instructions: false,
            prompt: None,
            away_until: Instant::now(),
            last_refusal: String::new(),
        }
    }

    /// For when the context has lost the anchor and the briefing.
    pub(crate) fn forget(&mut self) {
        self.state.forget();
        self.shown = None;
        (self.knows_its_part, self.has_instructions) = (false, false);
        self.away_until = Instant::now();
    }

    /// Adds what is due to the transcript, with at most `bytes` from the lens. Whatever the loom
    /// does, the work goes on.
    pub(crate) async fn refresh(
        &mut self,
        moment: Moment<'_>,
        bytes: usize,
        transcript: &mut Transcript,
    ) {
        if let Moment::BeforeTurn(Some(prompt)) = moment {
            self.prompt = Some(prompt.to_owned());
        }
        if !self.has_instructions {
            if let Some(text) = instructions::gather(&self.session, 2 * bytes).await {
                transcript.instruct(text);
            }
            self.has_instructions = true;
        }
        let is_delegate =
            self.session.author.lead.is_some() && self.session.agent.assignment().is_none();
        if is_delegate && !mem::replace(&mut self.knows_its_part, true) {
            transcript.recall(WORKER_BRIEF.into());
        }
        for number in self.session.claims.newly_lost() {
            self.session
                .frontend
                .show(Event::Warning(&format!("this session no longer holds task {number}")));
            transcript.recall(format!(
                "Task {number} is no longer claimed for you. Do no more of it, unless you can claim it again."
            ));
        }
        let started = Instant::now();
        if started < self.away_until {
            return;
        }
        let agent = self.session.agent.clone();
        match agent.briefly(self.ask(moment, bytes, transcript)).await {
            Ok(()) | Err(Error::Withheld(_)) => {}
            Err(error) if error.is_outage() => {
                self.away_until = Instant::now() + started.elapsed() * BACK_OFF;
            }
            Err(error) if error.to_string() == self.last_refusal => {}
            Err(error) => {
                self.last_refusal = error.to_string();
                self.session.frontend.show(Event::Warning(&format!(
                    "the loom gives this session no memory: {error}"
                )));
            }
        }
    }

    async fn ask(
        &mut self,
        moment: Moment<'_>,
        bytes: usize,
        transcript: &mut Transcript,
    ) -> Result<(), Error> {
        let (author, now) = (&self.session.author, Timestamp::now());
        let origin = author.origin();
        let mut driver =
            SessionDriver { client: &author.client, origin: &origin, state: &mut self.state };
        if let Some(anchor) = driver.refresh_anchor().await? {
            // While the loom is away, the same copy comes at every step.
            let hash = anchor.reply.identity_hash;
            let is_shown = |(shown, at)| {
                shown == hash && now.duration_since(at) < anchor_lifetime(Some(&anchor))
            };
            if !self.shown.is_some_and(is_shown) {
                let age = anchor.cached_at.map(|time| format_duration(now.duration_since(time)));
                let age = age.map(|age| format!(", as loaded {age} ago")).unwrap_or_default();
                transcript.anchor(format!(
                    "You are {}. This is your anchor{age}:\n\n{}",
                    origin.source,
                    anchor.text()
                ));
                author.set_identity_hash(hash);
                self.shown = Some((hash, now));
            }
        }
        let bytes = bytes.max(framed("").len() * 8);
        let mut request = driver.request(self.prompt.as_deref(), bytes);
        let is_unattended = (self.session.priority() > Priority::Return).then_some(true);
        (request.memory_only, request.headless) = (Some(true), is_unattended);
        if request.show != Some(Show::Briefing)
            && let Moment::BetweenSteps(calls) = moment
        {
            for call in calls {
                let Some(request) = driver.request_after(call, None, bytes) else { continue };
                let request = request.with_memory_only(true).with_headless(is_unattended);
                tell(driver.tick(&request).await?, &self.session, transcript);
            }
            request =
                driver.request(None, bytes).with_memory_only(true).with_headless(is_unattended);
            let mut peek = request.clone();
            peek.peek = Some(true);
            if !is_pressing(&author.client.lens(&origin.source, &peek).await?) {
                return Ok(());
            }
        }
        tell(driver.tick(&request).await?, &self.session, transcript);
        Ok(())
    }
}

fn tell(reply: LensReply, session: &SessionContext, transcript: &mut Transcript) {
    if let Some(summary) = &reply.recall_summary {
        session.frontend.show(Event::Note(summary));
    }
    if !reply.is_empty() {
        transcript.recall(reply.text);
    }
}

/// Whether a tick is worth breaking into a turn for.
fn is_pressing(tick: &LensReply) -> bool {
    let is_routine = |kind: &str| ROUTINE.contains(&kind) || kind.ends_with("refused");
    let has_news = tick.entries.iter().any(|item| !is_routine(&item.event_type));
    has_news || !tick.notices.is_empty() || !tick.alerts.is_empty()
}
