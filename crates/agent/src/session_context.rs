//! What one session's tools work with.

use std::{
    collections::HashMap,
    ffi::OsString,
    hash::{BuildHasher, RandomState},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use loom_client::Name;
use loom_exec::{Access, FileError, Job, Replaced, Request};
use loom_schemas::room::Priority;
use parking_lot::Mutex;
use similar::TextDiff;
use tokio::sync::Semaphore;

use crate::{
    Agent, Event, Frontend, SWARM_VARIABLE, WORKER_VARIABLE,
    author::Author,
    claims::Claims,
    escalation::Escalation,
    infrastructure::Changes,
    proposals::Proposals,
    python::Kernel,
    remote::Remote,
    steering::Steering,
    tool::{Failure, Output, ToolResult},
    worker_refusal,
};

const FILE_LIMIT: Duration = Duration::from_secs(30);
/// After this, a diff is no longer the shortest.
const DIFF_LIMIT: Duration = Duration::from_millis(200);
pub(crate) const WORKERS: usize = 4;
/// With nobody at the keyboard, these keep a command from waiting for somebody.
const UNATTENDED: [(&str, &str); 4] =
    [("PAGER", "cat"), ("GIT_PAGER", "cat"), ("GIT_EDITOR", "true"), ("GIT_TERMINAL_PROMPT", "0")];
/// What the system says of what the sandbox stops.
const DENIALS: [&str; 4] =
    ["permission denied", "read-only file system", "operation not permitted", "cross-device link"];

pub(crate) struct SessionContext {
    pub(crate) agent: Agent,
    pub(crate) author: Arc<Author>,
    pub(crate) frontend: Arc<dyn Frontend>,
    pub(crate) claims: Claims,
    pub(crate) workers: Arc<Semaphore>,
    pub(crate) steering: Steering,
    pub(crate) escalation: Escalation,
    pub(crate) changes: Changes,
    pub(crate) proposals: Proposals,
    pub(crate) remote: Option<Remote>,
    pub(crate) kernel: tokio::sync::Mutex<Option<Kernel>>,
    /// That of its next request to a shared model.
    priority: Mutex<Priority>,
    /// A hash of each file as the model last saw it.
    seen: Mutex<HashMap<PathBuf, u64>>,
    hasher: RandomState,
    /// The executor's notes on the last command.
    notes: Mutex<Vec<String>>,
}

impl SessionContext {
    pub(crate) fn new(
        agent: Agent,
        session: String,
        frontend: Arc<dyn Frontend>,
        lead: Option<String>,
    ) -> Self {
        Self {
            remote: agent.remote_secret().filter(|_| lead.is_none()).cloned().map(Remote::new),
            priority: Mutex::new(agent.priority()),
            claims: Claims::new(agent.board(&session), agent.lease()),
            author: Arc::new(agent.author(session, lead)),
            agent,
            frontend,
            workers: Arc::new(Semaphore::new(WORKERS)),
            steering: Steering::default(),
            escalation: Escalation::default(),
            changes: Changes::default(),
            proposals: Proposals::default(),
            kernel: tokio::sync::Mutex::default(),
            seen: Mutex::default(),
            hasher: RandomState::new(),
            notes: Mutex::default(),
        }
    }

    pub(crate) fn priority(&self) -> Priority {
        *self.priority.lock()
    }

    pub(crate) fn set_priority(&self, priority: Priority) {
        *self.priority.lock() = priority;
    }

    /// Refuses a worker what only its lead may do, and records that.
    pub(crate) async fn as_lead(&self, action: &str) -> Result<(), Failure> {
        let Some(lead) = &self.author.lead else { return Ok(()) };
        let entry = worker_refusal(&self.author.origin(), lead, action);
        self.author.append(entry, &*self.frontend).await?;
        Err(format!("Refused: a worker cannot {action}. Put what is needed in your answer.").into())
    }

    /// A command of this session's, with no secret in its environment.
    pub(crate) fn request(&self, command: Vec<OsString>, limit: Duration) -> Request {
        let (entity, url) = (self.author.entity(), self.author.client.endpoint().url());
        let own = [("LOOM_ENTITY", entity.as_str()), ("LOOM_URL", url)];
        let set = UNATTENDED
            .into_iter()
            .chain(own)
            .chain(self.agent.assignment().map(|_| (SWARM_VARIABLE, "1")))
            .chain(self.author.lead.as_deref().map(|lead| (WORKER_VARIABLE, lead)));
        let removed = self.agent.secrets().into_variables().into_iter().map(|name| (name, None));
        let session = Some(self.author.session.clone());
        let environment =
            set.map(|(name, value)| (name.into(), Some(value.into()))).chain(removed).collect();
        Request { command, limit, session, environment, ..Request::default() }
    }

    /// Asks a person about `shown`, which is such an `action`. `None` if there is nobody to ask.
    pub(crate) async fn approve(&self, action: &str, shown: &str) -> Option<bool> {
        let here = self.frontend.approve(action.into(), shown);
        match &self.remote {
            Some(remote) => Box::pin(remote.approve(self, (action, shown), here)).await,
            None => here.await,
        }
    }

    /// Has a person's prompt join the turn at its next step.
    pub(crate) fn steer(&self, prompt: &str) {
        self.steering.push(self.agent.secrets().hide(prompt.trim()));
    }

    /// Puts a command through the policy. If a person must approve it, they are shown `shown`.
    pub(crate) async fn admit(&self, request: Request, shown: &str) -> Result<Job<'_>, Failure> {
        let ask = |action: Name| async move { self.approve(&action, shown).await };
        let job = Box::pin(self.agent.executor().admit_asking(request, ask)).await;
        Ok(job.map_err(|refusal| format!("Refused: {refusal}."))?)
    }

    pub(crate) async fn check_access(&self, access: Access) -> Result<(), Failure> {
        let request = self.request(Vec::new(), FILE_LIMIT);
        let checked = Box::pin(self.agent.executor().check_access(&request, access)).await;
        Ok(checked.map_err(|refusal| format!("Refused: {refusal}."))?)
    }

    /// Those of a command's notes that the one before did not have too. The person is shown them.
    pub(crate) fn unheard(&self, notes: &[String]) -> Vec<String> {
        let before = std::mem::replace(&mut *self.notes.lock(), notes.to_vec());
        let unheard = notes.iter().filter(|note| !before.contains(note));
        unheard.inspect(|note| self.frontend.show(Event::Note(note))).cloned().collect()
    }

    /// If a command's output tells of something that the sandbox may have stopped, says what it allows.
    pub(crate) async fn explain_denial(&self, output: &str) -> Option<String> {
        let output = output.to_lowercase();
        if output.contains("config file") && output.contains("device or resource busy") {
            return Some("Git's settings are read-only in the sandbox, and no lock is held. Use git -c, or ask the person to make that change.".into());
        }
        DENIALS.iter().find(|denial| output.contains(*denial))?;
        let paths = self.agent.executor().writable().await?;
        let paths: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
        Some(match paths.as_slice() {
            [] => "Writes are contained, and this entity may write nowhere.".into(),
            paths => format!(
                "If that was a write: nothing outside {} can be changed. Nor can stores of keys be read. Only the operator can grant more, as with --allow-write.",
                paths.join(", ")
            ),
        })
    }

    pub(crate) async fn read(&self, path: &str) -> Result<Vec<u8>, Failure> {
        let request = self.request(Vec::new(), FILE_LIMIT);
        let bytes = self.agent.executor().read(&request, &self.resolve(path)).await;
        Ok(bytes.map_err(|error| format!("Cannot read {path}: {error}."))?)
    }

    /// What the model has not seen is saved before it is replaced. `said` is the result if all goes well.
    pub(crate) async fn write(&self, path: String, contents: &[u8], said: String) -> ToolResult {
        let (request, file) = (self.request(Vec::new(), FILE_LIMIT), self.resolve(&path));
        let is_known = |before: &[u8]| self.is_as_seen(&path, before) == Some(true);
        let why = match Box::pin(self.agent.executor().write(&request, &file, contents, is_known))
            .await
        {
            Ok(Replaced { contents: before, note }) => {
                self.note_seen(&path, contents);
                if let Some(note) = &note {
                    self.frontend.show(Event::Note(note));
                }
                let [before, after] = [&before, contents].map(String::from_utf8_lossy);
                let diff = TextDiff::configure().timeout(DIFF_LIMIT).diff_lines(&*before, &*after);
                let diff =
                    diff.unified_diff().context_radius(2).missing_newline_hint(false).to_string();
                return Ok(Output { files: vec![path], diff, ..Output::with_remarks(said, note) });
            }
            Err(FileError::Failed(said)) => {
                format!("{said}. {}", self.explain_denial(&said).await.unwrap_or_default())
            }
            Err(refusal) => format!("{refusal}."),
        };
        Err(format!("Cannot write {path}: {}", why.trim_end()).into())
    }

    pub(crate) fn note_seen(&self, path: &str, contents: &[u8]) {
        self.seen.lock().insert(self.real(path), self.hasher.hash_one(contents));
    }

    /// Whether these are the contents that the model last saw. `None` if it has seen none.
    pub(crate) fn is_as_seen(&self, path: &str, contents: &[u8]) -> Option<bool> {
        Some(*self.seen.lock().get(&self.real(path))? == self.hasher.hash_one(contents))
    }

    pub(crate) fn resolve(&self, path: &str) -> PathBuf {
        self.agent.executor().root().path().join(loom_contain::with_home(Path::new(path)))
    }

    fn real(&self, path: &str) -> PathBuf {
        let path = self.resolve(path);
        path.canonicalize().unwrap_or(path)
    }
}
