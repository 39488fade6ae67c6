//! What a runtime's hook does: it stores what has just happened, and tells the model what it
//! should know.
//!
//! Each run is a process of its own. `session` keeps what one run leaves for the next,
//! `transcript` adds what no hook is told, `briefing` asks the lens, and `working_copy` writes the
//! handover.

mod briefing;
mod error_log;
mod moving;
mod session;
mod transcript;
mod working_copy;

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use jiff::Timestamp;
use loom_client::{Client, Deliveries, Error, Withheld, capture::Capture, session::SessionDriver};
use loom_disk::blocking;
use loom_schemas::{
    CaptureRules, Heartbeat, Json, Name, NewEntry, Outcome,
    encoding::json_of,
    text::{count, framed},
    turn::{Origin, Reading},
};
use tokio::time::Instant;

pub use self::error_log::{ErrorLog, HookError};

use self::{
    session::{SessionFile, State},
    transcript::Ended,
};
use crate::{
    adapter::{Envelope, HookActions, Save, Skip},
    import::{Found, Options},
    recorder::{ParserState, Recorder, Site},
    runtime::Runtime,
};

/// The most of a transcript that is read while the runtime waits.
const INLINE_BYTES: u64 = 1 << 20;
const BATCH_ENTRIES: usize = 100;
/// For a batch that will most likely be queued, since each push measures the whole queue.
const QUEUED_ENTRIES: usize = 5000;
/// How long a run that nobody waits for waits for its turn in the session.
const LONG_WAIT: Duration = Duration::from_mins(5);

/// What one run of a hook came to.
#[derive(Debug, Default)]
pub struct HookOutput {
    /// What to print for the runtime, if there is anything to say.
    pub answer: Option<String>,
    /// What went wrong. A server that is away is no fault, since the entries are queued.
    pub errors: Vec<String>,
    /// The input for [`Hook::catch_up`], if a transcript has more than could be read in time.
    pub backlog: Option<Json>,
}

/// One runtime's hook, for one entity.
#[derive(Debug)]
pub struct Hook {
    runtime: Runtime,
    entity: Name,
    client: Client,
    capture: Capture,
    handover: Handover,
}

/// Settles whether a run that is out of time has stored its entries, or another process is to.
#[derive(Clone, Debug, Default)]
pub struct Handover(Arc<AtomicBool>);

impl Handover {
    /// True for only the first to ask: the run once its entries are safe, or else whoever stops it.
    pub fn take(&self) -> bool {
        !self.0.swap(true, Ordering::SeqCst)
    }
}

impl Hook {
    /// A hook that writes and reads through `client`.
    pub fn new(runtime: Runtime, entity: Name, client: Client) -> Self {
        let client = client.of_runtime(Some(runtime.entity()));
        Self { runtime, entity, client, capture: Capture::default(), handover: Handover::default() }
    }

    /// Readies the hook for a caller that may stop it and have another process [record](Self::record) its input.
    pub fn with_handover(self, handover: Handover) -> Self {
        Self { handover, ..self }
    }

    /// When a hook of this runtime last ran in this home.
    pub fn last_run(home: &Path, runtime: Runtime) -> Option<Timestamp> {
        session::last_used(home, runtime)
    }

    /// Removes what the hooks of this runtime keep of their sessions.
    pub fn remove_state(home: &Path, runtime: Runtime) -> std::io::Result<()> {
        let folder = session::folder(home, runtime);
        if folder.exists() { std::fs::remove_dir_all(folder) } else { Ok(()) }
    }

    /// What to print when a hook cannot work at all, if this is a moment to say so.
    pub fn offline_message(runtime: Runtime, input: &[u8], problem: &str) -> Option<String> {
        let (input, envelope) = parse(runtime, input).ok()?;
        let (event, mut adapter) = (&envelope.hook_event_name, runtime.adapter());
        let mut recorder = Recorder::new(runtime, Options::default(), "loom hook");
        let actions = adapter.handle(event, &input, &mut recorder).ok()?;
        let warning = format!("Loom is not capturing this session: {problem}. Run `loom doctor`.");
        let context = framed(&warning);
        (actions.may_inject && actions.is_start)
            .then(|| adapter.answer(event, &context, Some(&warning)))
    }

    /// Acts on a hook's input. It waits for nothing beyond `wait_limit`, except the disk.
    pub async fn handle(mut self, input: &[u8], wait_limit: Duration) -> HookOutput {
        self.client = self.client.with_deadline(Instant::now() + wait_limit);
        let mut output = HookOutput::default();
        let result = Box::pin(self.act(input, wait_limit / 4, true, &mut output)).await;
        output.errors.extend(result.err());
        output
    }

    /// Stores what an input tells, however long that takes, and says nothing to the model.
    pub async fn record(mut self, input: &[u8]) -> HookOutput {
        let mut output = HookOutput::default();
        let result = Box::pin(self.act(input, LONG_WAIT, false, &mut output)).await;
        output.errors.extend(result.err());
        output
    }

    /// Stores the rest of a transcript, however long that takes.
    pub async fn catch_up(mut self, backlog: &[u8]) -> Result<(), String> {
        let envelope: Envelope =
            serde_json::from_slice(backlog).map_err(|error| error.to_string())?;
        let path = envelope.transcript_path.as_deref().ok_or("no transcript is named")?;
        let mut session = self.session(&envelope, LONG_WAIT).await?;
        self.enter(&mut session.state, envelope.cwd.as_deref().unwrap_or_default()).await?;
        let read = self.follow(&mut session.state, path, u64::MAX, Ended::Nothing);
        let entries = read.map(|read| read.entries).unwrap_or_default();
        self.store(session.state.stamped(entries)).await?;
        session.save()
    }

    async fn act(
        &mut self,
        input: &[u8],
        wait: Duration,
        is_awaited: bool,
        output: &mut HookOutput,
    ) -> Result<(), String> {
        let (input, envelope) = parse(self.runtime, input)?;
        let mut session = self.session(&envelope, wait).await.unwrap_or_else(|error| {
            output.errors.push(error);
            SessionFile::unsaved()
        });
        let state = &mut session.state;
        let here = || Some(std::env::current_dir().ok()?.to_string_lossy().into_owned());
        let folder = envelope.cwd.clone().or_else(here).unwrap_or_default();
        self.enter(state, &folder).await?;
        let mut recorder = self.recorder();
        state.parser.session.clone_from(&envelope.session_id);
        (recorder.parser, recorder.reading) = (state.parser.clone(), Reading::Hook);
        recorder.enter(&folder, None);
        let (event, mut adapter) = (&envelope.hook_event_name, self.runtime.adapter());
        let mut actions = match adapter.handle(event, &input, &mut recorder) {
            Ok(actions) => actions,
            Err(Skip::Unknown) => return Ok(()),
            Err(Skip::Broken) => return Err(format!("the input of {event} is not as expected")),
        };
        recorder.end(!matches!(actions.save, Some(Save::Exit)));
        if !actions.stores_nothing {
            state.parser.clone_from(&recorder.parser);
        }
        state.forked_at = state.forked_at.or(actions.is_fork.then(Timestamp::now));
        actions.may_inject &= is_awaited;
        if actions.has_forgotten {
            state.session.forget();
        }
        // A working copy tells of the whole session.
        let visit = if actions.save.is_some() {
            &state.parser.session_visit
        } else {
            &state.parser.turn_visit
        };
        let origin = match recorder.origin_after(visit) {
            Ok(origin) => origin,
            Err(why) => {
                // Passed over now, so that the next run does not take it for news.
                if let Some(path) = actions.transcript.as_ref().filter(|_| why == Withheld::Paused)
                {
                    self.follow(state, path, INLINE_BYTES, Ended::Nothing);
                }
                if why == Withheld::Moved && actions.may_inject && actions.is_start {
                    let warning = format!("Loom is not capturing this session: {why}.");
                    output.answer = Some(adapter.answer(event, &framed(&warning), Some(&warning)));
                }
                return session.save();
            }
        };

        let (call, mut told) = (recorder.last_call.take(), entries_of(&mut recorder));
        told.retain(|_| !actions.stores_nothing);
        let ended = match actions.save {
            Some(Save::Exit) => Ended::Session,
            _ if recorder.placed.is_some() => Ended::Turn,
            _ => Ended::Nothing,
        };
        let mut entries = self.with_transcript(told, &envelope, &actions, ended, state, output);
        if let Some(turn) = &recorder.placed {
            entries.splice(..0, self.moved_to(turn, &state.parser).await);
        }
        let entries = state.stamped(entries);
        let mut save = actions.save.take();
        if let Some(Save::Compaction(summary)) = &mut save {
            summary.take_if(|_| state.has_withheld());
        }
        let is_over = ended == Ended::Session;
        let write = async {
            let is_stored = self.store(entries).await?;
            let Some(save) = save else { return Ok(is_stored) };
            let copy = self.working_copy(&origin, &save, is_stored).await;
            self.store(copy.into_iter().collect()).await.map(|is_saved| is_stored && is_saved)
        };
        let build_context = async {
            let bytes = adapter.context_bytes();
            let message =
                self.build_context(&origin, &actions, call.as_ref(), bytes, state).await?;
            output.errors.extend(message.error);
            let is_silent = message.context.is_empty();
            (!is_silent)
                .then(|| adapter.answer(event, &message.context, message.warning.as_deref()))
        };
        let (written, answer): (Result<_, String>, _) = tokio::join!(write, build_context);
        output.answer = answer;
        // If the entries are nowhere, the next run has to read them again.
        let is_server_there = written?;
        if !self.handover.take() {
            return Ok(());
        }
        if is_server_there && (is_over || state.session.is_heartbeat_due()) {
            let mut beat = Heartbeat::default();
            beat.ended = is_over.then_some(true);
            // One that fails is not worth a word: the next says the same.
            let _ = self.driver(&origin, state).heartbeat(beat).await;
        }
        if is_over {
            state.close();
        }
        session.save()
    }

    /// Turns to the loom that takes the session's work, and learns what may go there.
    async fn enter(&mut self, state: &mut State, folder: &str) -> Result<(), String> {
        let ParserState { first_folder, site, .. } = &mut state.parser;
        if first_folder.is_empty() {
            folder.clone_into(first_folder);
        }
        // The repository may have been made since, or have got another remote. A folder that is gone tells nothing.
        let site = match site.take() {
            Some(known) if !Path::new(first_folder).is_dir() => site.insert(known),
            _ => site.insert(Site::of(first_folder, None, None)),
        };
        let client =
            self.client.clone().working_in(Path::new(first_folder), Some(site.project.clone()));
        self.client = client.map_err(|error| error.to_string())?;
        self.capture = self.client.capture().await.map_err(|error| error.to_string())?;
        Ok(())
    }

    /// Adds what the transcript has gained. Where both tell of one thing, the transcript knows more.
    fn with_transcript(
        &self,
        mut told: Vec<NewEntry>,
        envelope: &Envelope,
        actions: &HookActions,
        ended: Ended,
        state: &mut State,
        output: &mut HookOutput,
    ) -> Vec<NewEntry> {
        let mut entries = Vec::new();
        if let Some(path) = &actions.transcript {
            if let Some(read) = self.follow(state, path, INLINE_BYTES, ended) {
                told.retain(|entry| {
                    !entry.turn_id.as_ref().is_some_and(|id| read.ids.contains(id))
                });
                entries = read.entries;
            } else {
                let backlog = Envelope { transcript_path: Some(path.clone()), ..envelope.clone() };
                output.backlog = Some(Json::of(&backlog));
            }
        }
        if envelope.transcript_path.is_some() {
            for entry in &told {
                state.sent.count(&[&transcript::fingerprint(entry)]);
            }
        }
        entries.extend(told);
        entries
    }

    /// Returns whether the server has them all, as opposed to the queue.
    async fn store(&self, mut entries: Vec<NewEntry>) -> Result<bool, String> {
        for entry in &mut entries {
            self.client.seal(entry);
        }
        let lost = |error: Error| format!("entries were neither stored nor queued: {error}");
        let (mut is_stored, mut rest, mut most) = (true, &entries[..], BATCH_ENTRIES);
        while let Some(batch) = rest.split_off(..most.min(rest.len())).filter(|it| !it.is_empty()) {
            let delivered = match self.client.append_all(batch.to_vec()).await {
                Err(Error::Withheld(_)) => return Ok(false),
                delivered => delivered.map_err(lost)?,
            };
            let Deliveries::Answered(receipt) = delivered else {
                (is_stored, most) = (false, QUEUED_ENTRIES);
                continue;
            };
            most = BATCH_ENTRIES;
            // A conflict is the same event, captured another way.
            let results = batch.iter().zip(&receipt.results);
            let (refused, reasons): (Vec<_>, Vec<_>) = results
                .filter(|(_, result)| result.status == Outcome::Rejected)
                .filter(|(_, result)| result.reason() != Some(CaptureRules::IGNORED))
                .map(|(entry, result)| (entry.clone(), result.reason().unwrap_or_default()))
                .unzip();
            if let Some(reason) = reasons.first() {
                let queue = self.client.queues().of(&self.entity);
                let pushed = blocking(move || queue.push(refused, Timestamp::now())).await;
                pushed.map_err(|error| lost(error.into()))?;
                let refused = count(reasons.len(), "entry");
                ErrorLog::at(self.client.home()).note(
                    Some(self.runtime),
                    &format!("the server refused {refused}, now in the queue: {reason}"),
                );
                is_stored = false;
            }
        }
        Ok(is_stored)
    }

    fn driver<'a>(&'a self, origin: &'a Origin, state: &'a mut State) -> SessionDriver<'a> {
        SessionDriver { client: &self.client, origin, state: &mut state.session }
    }

    fn recorder(&self) -> Recorder {
        let source = Some(self.entity.clone());
        let mut recorder = Recorder::new(
            self.runtime,
            Options { source, growing: true, ..Options::default() },
            "loom hook",
        );
        recorder.is_live = true;
        recorder.keep_to(self.capture.clone());
        recorder
    }

    async fn session(&self, envelope: &Envelope, wait: Duration) -> Result<SessionFile, String> {
        let key = [self.entity.as_str(), &envelope.session_id];
        SessionFile::open(self.client.home(), self.runtime, key, wait).await
    }
}

/// An error never quotes the input, which may hold anything.
fn parse(runtime: Runtime, input: &[u8]) -> Result<(Json, Envelope), String> {
    let input =
        Json::parse(&json_of(input)).map_err(|error| format!("the input is not JSON: {error}"))?;
    let envelope = runtime
        .adapter()
        .envelope(&input)
        .ok_or("the input lacks hook_event_name or session_id")?;
    Ok((input, envelope))
}

fn entries_of(recorder: &mut Recorder) -> Vec<NewEntry> {
    let entry = |found| if let Found::Entry(_, entry) = found { Some(*entry) } else { None };
    recorder.found.drain(..).filter_map(entry).collect()
}
