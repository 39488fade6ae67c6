//! Keeps a session's anchor fresh, and ticks its lens.

use std::{mem, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use loom_client::{AnchorRequest, Error, LensReply, LensRequest, LoadedAnchor, Show};
use loom_schemas::{
    event_type,
    text::{framed, shorten},
    time::{Period, format_duration},
};
use tokio::time::Instant;

use crate::{Event, transcript::Transcript, workplace::Workplace};

const FOCUS_BYTES: usize = 2000;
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
    loom_board::EVENT_TYPE,
];
const WORKER_BRIEF: &str = "You are a worker: another session has handed you a task, and gets only \
    your last reply. You cannot delegate, or claim or settle tasks on the board.";

#[derive(Clone, Copy)]
pub(crate) enum Moment<'a> {
    /// With the turn's prompt.
    BeforeTurn(Option<&'a str>),
    BetweenSteps,
}

pub(crate) struct Identity {
    place: Arc<Workplace>,
    /// When the server last gave the anchor, or said that there is none.
    loaded_at: Option<Timestamp>,
    /// The anchor in the context: its hash, and when it was put there.
    shown: Option<(String, Timestamp)>,
    is_briefed: bool,
    /// The last tick of the lens that reached this run.
    tick: Option<u64>,
    knows_its_part: bool,
    focus: Option<String>,
    away_until: Instant,
    last_refusal: String,
}

impl Identity {
    pub(crate) fn new(place: Arc<Workplace>) -> Self {
        Self {
            place,
            loaded_at: None,
            shown: None,
            is_briefed: false,
            tick: None,
            knows_its_part: false,
            focus: None,
            away_until: Instant::now(),
            last_refusal: String::new(),
        }
    }

    /// For when the context has lost the anchor and the briefing.
    pub(crate) fn forget(&mut self) {
        (self.loaded_at, self.shown, self.is_briefed) = (None, None, false);
        (self.knows_its_part, self.away_until) = (false, Instant::now());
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
            self.focus = Some(
                shorten(&self.place.author.client.masker().mask_words(prompt), FOCUS_BYTES)
                    .into_owned(),
            );
        }
        if self.place.author.lead.is_some() && !mem::replace(&mut self.knows_its_part, true) {
            transcript.recall(WORKER_BRIEF.into());
        }
        for number in self.place.claims.newly_lost() {
            self.place
                .front
                .show(Event::Warning(&format!("this session no longer holds task {number}")));
            transcript.recall(format!(
                "Task {number} is no longer claimed for you. Do no more of it, unless you can claim it again."
            ));
        }
        let started = Instant::now();
        if started < self.away_until {
            return;
        }
        let agent = self.place.agent.clone();
        let refreshed = async {
            self.load_anchor(transcript).await?;
            self.tick(moment, bytes, transcript).await
        };
        match agent.briefly(refreshed).await {
            Ok(()) | Err(Error::Withheld(_)) => {}
            Err(error) if error.is_outage() => {
                self.away_until = Instant::now() + started.elapsed() * BACK_OFF;
            }
            Err(error) if error.to_string() == self.last_refusal => {}
            Err(error) => {
                self.last_refusal = error.to_string();
                self.place.front.show(Event::Warning(&format!(
                    "the loom gives this session no memory: {error}"
                )));
            }
        }
    }

    async fn load_anchor(&mut self, transcript: &mut Transcript) -> Result<(), Error> {
        let (author, now, lifetime) = (&self.place.author, Timestamp::now(), self.lifetime());
        let is_fresh = |time: Timestamp| now.duration_since(time) < lifetime;
        if self.loaded_at.is_some_and(is_fresh) {
            return Ok(());
        }
        let mut request = AnchorRequest::default();
        request.session_id = Some(author.session.clone());
        let LoadedAnchor { reply, cached_at, .. } =
            match author.client.anchor(&author.entity(), &request).await {
                Err(Error::Refused { status: 404, .. }) => {
                    self.loaded_at = Some(now);
                    return Ok(());
                }
                loaded => loaded?,
            };
        self.loaded_at = cached_at.is_none().then_some(now);
        let hash = reply.identity_hash.to_string();
        if self.shown.as_ref().is_some_and(|(shown, time)| *shown == hash && is_fresh(*time)) {
            return Ok(());
        }
        let age = cached_at
            .map(|time| format!(", as loaded {} ago", format_duration(now.duration_since(time))));
        let text = reply.anchor.to::<String>().unwrap_or_else(|| reply.anchor.text().to_owned());
        let (entity, age) = (author.entity(), age.unwrap_or_default());
        transcript.anchor(format!("You are {entity}. This is your anchor{age}:\n\n{text}"));
        author.set_identity_hash(hash.clone());
        self.shown = Some((hash, now));
        Ok(())
    }

    /// A little short of the limits, so that no step runs past them.
    fn lifetime(&self) -> SignedDuration {
        let config = self.place.agent.config();
        let hard_limit = config.anchor_hard_limit.map_or(SignedDuration::MAX, Period::duration);
        config.anchor_max_age().min(hard_limit) / 6 * 5
    }

    async fn tick(
        &mut self,
        moment: Moment<'_>,
        bytes: usize,
        transcript: &mut Transcript,
    ) -> Result<(), Error> {
        let (client, origin) = (&self.place.author.client, self.place.author.origin());
        let mut request = LensRequest::default();
        (request.session_id, request.project) = (origin.session, origin.project);
        (request.memory_only, request.max_bytes) =
            (Some(true), Some(bytes.max(framed("").len() * 8)));
        request.show = Some(if self.is_briefed { Show::News } else { Show::Briefing });
        request.received = self.tick;
        request.focus = self.focus.clone().filter(|_| !self.is_briefed);
        if self.is_briefed && matches!(moment, Moment::BetweenSteps) {
            request.peek = Some(true);
            if !is_pressing(&client.lens(&origin.source, &request).await?) {
                return Ok(());
            }
            request.peek = None;
        }
        let reply = client.lens(&origin.source, &request).await?;
        (self.is_briefed, self.tick) = (true, Some(reply.tick));
        if !reply.is_empty() {
            transcript.recall(reply.text);
        }
        Ok(())
    }
}

/// Whether a tick is worth breaking into a turn for.
fn is_pressing(tick: &LensReply) -> bool {
    let is_routine = |kind: &str| ROUTINE.contains(&kind) || kind.ends_with("refused");
    let has_news = tick.entries.iter().any(|item| !is_routine(&item.event_type));
    has_news || !tick.notices.is_empty() || !tick.alerts.is_empty()
}
