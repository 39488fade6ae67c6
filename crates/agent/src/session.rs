//! One instance of an entity, from its start or resumption to its end.

use std::sync::Arc;

use loom_client::{Filter, Json, ListQuery, Name, NewEntry, TurnId, board::Board};
use loom_exec::RUNTIME;
use loom_schemas::{event_type, text::one_line};
use tokio::sync::watch;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use loom_schemas::turn::Sender;

use crate::{
    Agent, Error, Event, Frontend, Result,
    heartbeat::{HeartbeatTask, Status},
    hold::Lock,
    identity::Identity,
    journal::Journal,
    journal::Prompt,
    remote::Remote,
    session_context::{SessionContext, WORKERS},
    tool::Output,
    transcript::UNKNOWN_OUTCOME,
    turn::Conversation,
};

const TASK_BYTES: usize = 160;

/// A conversation with a model, every step of which is in the loom or its queue.
pub struct Session {
    conversation: Conversation,
    heartbeats: HeartbeatTask,
    listener: Option<AbortOnDropHandle<()>>,
    has_worked: bool,
    is_overtaken: bool,
    /// `None` if another process has it.
    lock: Option<Lock>,
}

/// What a front end can see of a session, and say to it, while a turn is under way.
#[derive(Clone)]
pub struct SessionHandle {
    context: Arc<SessionContext>,
    status: watch::Receiver<Status>,
}

impl SessionHandle {
    /// The session's id.
    pub fn id(&self) -> &str {
        &self.context.author.session
    }

    /// Has a person's prompt join the turn at its next step.
    pub fn steer(&self, prompt: &str) {
        self.context.steer(prompt);
    }

    /// Completes once a prompt waits, as when one has come from the dashboard.
    pub async fn prompted(&self) {
        self.context.steering.arrival().await;
    }

    /// The prompts that have not joined it yet.
    pub fn waiting(&self) -> Vec<String> {
        self.context.steering.waiting()
    }

    /// Takes those back.
    pub fn take_waiting(&self) -> Vec<String> {
        self.context.steering.take()
    }

    /// The share of the model's window that is full.
    pub fn context_used(&self) -> f64 {
        self.status.borrow().context_used
    }

    /// How many workers it has now.
    pub fn workers(&self) -> usize {
        WORKERS - self.context.workers.available_permits()
    }

    /// The project's board.
    pub fn board(&self) -> &Board {
        &self.context.claims.board
    }
}

impl Session {
    pub(crate) fn new(
        agent: &Agent,
        id: String,
        frontend: Arc<dyn Frontend>,
        lead: Option<String>,
        max_steps: u32,
    ) -> Self {
        let context = Arc::new(SessionContext::new(agent.clone(), id, frontend.clone(), lead));
        let (status, watched) = watch::channel(Status::default());
        let conversation = Conversation {
            model: agent.model(),
            tools: agent.tools(),
            journal: Journal::new(context.author.clone(), frontend),
            identity: Identity::new(context.clone()),
            session: context.clone(),
            status,
            max_steps,
        };
        let lock = Lock::take(&context);
        Self {
            conversation,
            listener: None,
            heartbeats: HeartbeatTask::start(context, watched),
            has_worked: false,
            is_overtaken: false,
            lock,
        }
    }

    /// Has it take input from the dashboard, if the agent allows that.
    pub(crate) fn listening(mut self) -> Self {
        self.listener = Remote::listen(&self.conversation.session);
        self
    }

    pub(crate) fn new_id() -> String {
        TurnId::generate().to_string()
    }

    /// What [`Agent::resume`] takes.
    pub fn id(&self) -> &str {
        &self.context().author.session
    }

    /// For use while a turn has the session itself.
    pub fn handle(&self) -> SessionHandle {
        let Conversation { session, status, .. } = &self.conversation;
        SessionHandle { context: session.clone(), status: status.subscribe() }
    }

    /// Shows its front end what has been said and done in it.
    pub fn retell(&self) {
        self.conversation.journal.transcript.retell(&*self.context().frontend);
        self.conversation.measure();
    }

    /// Has the model sum up all but its last reply. Returns whether there was anything to sum up.
    pub async fn compact(&mut self, stop: &CancellationToken) -> Result<bool> {
        Box::pin(self.conversation.compact_now(stop)).await
    }

    /// Whether its last turn ended before the model had answered.
    pub fn is_unfinished(&self) -> bool {
        self.conversation.journal.transcript.is_unfinished()
    }

    /// Whether all its steps are stored or queued.
    pub fn is_resumable(&self) -> bool {
        !self.context().author.has_withheld()
    }

    /// Whether nothing has been said in it.
    pub fn is_empty(&self) -> bool {
        self.conversation.journal.is_empty()
    }

    /// Works on a prompt until the model answers, or `stop` is cancelled. With no prompt, it goes on
    /// with an unfinished turn. With no `sender`, the prompt is stored as a person's.
    pub async fn turn(
        &mut self,
        sender: Option<Sender>,
        prompt: Option<&str>,
        stop: &CancellationToken,
    ) -> Result<String> {
        let prompt = prompt.map(|prompt| self.context().agent.secrets().hide(prompt));
        let prompt = prompt.as_deref().map(str::trim).filter(|prompt| !prompt.is_empty());
        if prompt.is_none() && !self.is_unfinished() {
            return Err(Error::setting("the task is empty"));
        }
        self.has_worked = true;
        let masker = self.context().author.client.masker();
        let task = one_line(&masker.mask_words(prompt.unwrap_or("an unfinished turn")), TASK_BYTES);
        self.conversation.status.send_modify(|status| status.task = task);
        let prompt = prompt.map(|text| Prompt { text, sender });
        let answer = Box::pin(self.conversation.turn(prompt, stop)).await;
        self.conversation.status.send_modify(|status| status.task.clear());
        self.is_overtaken |= matches!(answer, Err(Error::Overtaken));
        answer
    }

    /// Gives up its claims, saves the working copy for the next session, and says that it has ended.
    pub async fn close(self) {
        // Those are now the other process's to do.
        if self.is_overtaken {
            return;
        }
        let context = self.context();
        let release = async {
            context.claims.release_all().await;
            Ok(())
        };
        let _ = context.agent.briefly(release).await;
        context.proposals.finish().await;
        Remote::close(context).await;
        // A worker's errand is no handover.
        if self.has_worked
            && context.author.lead.is_none()
            && let Err(error) = save_working_copy(context, &self.conversation.journal).await
        {
            context
                .frontend
                .show(Event::Warning(&format!("the working copy was not saved: {error}")));
        }
        if self.has_worked {
            self.heartbeats.end().await;
        }
    }

    pub(crate) fn context(&self) -> &SessionContext {
        &self.conversation.session
    }

    /// Rebuilds the transcript. No call is run again.
    pub(crate) async fn restore(&mut self) -> Result<()> {
        let context = self.conversation.session.clone();
        if self.lock.is_none() {
            return Err(Error::Refused(format!(
                "session {} is open in another process. End that first",
                self.id()
            )));
        }
        let entries = entries_of(&context).await?;
        let journal = &mut self.conversation.journal;
        journal.replay(&entries);
        let Some(last) = entries.iter().max_by_key(|it| it.ts_utc).filter(|_| !journal.is_empty())
        else {
            let (entity, id) = (context.author.entity(), &context.author.session);
            return Err(Error::Refused(format!(
                "{entity} has no agent session {id}, in the loom or in this machine's queue"
            )));
        };
        if let Some(hash) = last.identity_hash.as_ref().and_then(|hash| hash.parse().ok()) {
            context.author.set_identity_hash(hash);
        }
        if let Some(model) = last.provenance.get::<String>("model") {
            context.author.set_model(&model);
        }
        if let Some(was) = last.project.as_ref().filter(|it| **it != context.agent.project()) {
            context.frontend.show(Event::Warning(&format!(
                "this session was in {was}, and goes on in {}",
                context.agent.project()
            )));
        }
        for call in journal.transcript.open_calls() {
            let summary = call.summary();
            context.frontend.show(Event::Warning(&format!(
                "not run again, since its outcome is unknown: {summary}"
            )));
            journal.result(&call, &Output::failure(UNKNOWN_OUTCOME)).await?;
        }
        for id in journal.promises() {
            let text = format!(
                "No answer will come for call {id}: that work ended with this session's last run. It may have changed files."
            );
            journal.keep_promise(&id, &text).await?;
        }
        let take_up = async { Ok(context.claims.take_up().await) };
        let _ = context.agent.briefly(take_up).await;
        Ok(())
    }
}

/// A session's entries. The queue is read first, so that none is missed on its way to the server.
async fn entries_of(
    SessionContext { agent, author, .. }: &SessionContext,
) -> Result<Vec<NewEntry>> {
    let mut entries =
        agent.queue().of_session(&author.session).map_err(loom_client::Error::from)?;
    let filter = Filter::of_session(&author.entity(), &author.session);
    let query = ListQuery::from_start(filter.with_runtime(Name::known(RUNTIME)));
    match author.client.list_up_to(query, usize::MAX).await.map(|page| page.entries) {
        Ok(stored) => {
            entries.extend(
                stored.iter().filter_map(|it| NewEntry::parse(Json::of(it).text().as_bytes()).ok()),
            );
        }
        Err(error) if error.is_outage() && Journal::is_whole(&entries) => {}
        Err(error) => return Err(error.into()),
    }
    Ok(entries)
}

async fn save_working_copy(
    SessionContext { agent, author, frontend, .. }: &SessionContext,
    journal: &Journal,
) -> Result<()> {
    let (client, entity, session) = (&author.client, author.entity(), &author.session);
    let recap = agent.briefly(async { Ok(client.recap(&entity, session).await) }).await;
    let (mut text, mut refs) = recap.unwrap_or_else(|_| client.recap_offline(&entity, session));
    if let Some((notes, id)) = &journal.notes {
        text = format!("{text}\nNotes on its earlier part:\n{notes}");
        refs.push(id.clone());
    }
    if text.is_empty() {
        return Ok(());
    }
    let mut copy = author.said(event_type::WORKING_COPY, &text);
    copy.refs = refs;
    copy.context.set("recap", &true);
    copy.context.set("at", "exit");
    author.record(copy, &**frontend).await
}
