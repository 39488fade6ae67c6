//! What each runtime must be able to read.

use std::path::PathBuf;

use loom_schemas::{Json, Object};
use serde::{Deserialize, Serialize};

use crate::recorder::Recorder;

/// Reads one runtime's formats.
pub(crate) trait Adapter: Send {
    /// Whether a record could only be from one of this runtime's transcripts.
    fn recognises(&self, record: &Object) -> bool;

    /// Records what one record of a transcript tells.
    fn read(&mut self, record: &Json, recorder: &mut Recorder) -> Result<(), Skip>;

    /// Records what it has kept back, once a whole transcript is read.
    fn end(&mut self, _recorder: &mut Recorder) {}

    /// Records what no later record can change, once a hook has read all that a transcript has so far.
    fn flush(&mut self, _recorder: &mut Recorder) {}

    /// What a hook's input says of its event and its session.
    fn envelope(&self, input: &Json) -> Option<Envelope> {
        input.to()
    }

    /// Records what a hook's input tells, and says what else is to be done.
    fn handle(&mut self, event: &str, input: &Json, recorder: &mut Recorder) -> Handled;

    /// The most that a hook may add to the model's context.
    fn context_bytes(&self) -> usize {
        9500
    }

    /// What a hook prints to add `context` for the model, and show `warning` to the user.
    fn answer(&self, _event: &str, context: &str, warning: Option<&str>) -> String {
        let mut answer = Object::default();
        answer.set("context", context);
        warning.inspect(|warning| answer.set("warning", warning));
        Json::of(&answer).text().into()
    }
}

/// What every runtime's hook input has.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Envelope {
    pub(crate) hook_event_name: String,
    pub(crate) session_id: String,
    pub(crate) cwd: Option<String>,
    pub(crate) transcript_path: Option<PathBuf>,
}

/// What to do about a hook's input, or why nothing.
pub(crate) type Handled = Result<HookActions, Skip>;

/// Why a record gave nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Skip {
    Broken,
    Unknown,
}

/// What a hook is to do, beside storing what its input told.
#[derive(Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub(crate) struct HookActions {
    /// Whether what it prints now reaches the model.
    pub(crate) may_inject: bool,
    /// Whether the session is beginning, or being resumed.
    pub(crate) is_start: bool,
    /// Whether the model has lost what it was told before.
    pub(crate) has_forgotten: bool,
    /// Whether the session has just been forked from another.
    pub(crate) is_fork: bool,
    /// The prompt that has just been given.
    pub(crate) prompt: Option<String>,
    /// Whether a call has just ended, so that what it recalls can reach the model with its result.
    pub(crate) follows_call: bool,
    /// Whether the input is only a question. What it tells is told again, and stored then.
    pub(crate) stores_nothing: bool,
    /// The subagent that the event is of.
    pub(crate) subagent: Option<String>,
    /// A transcript that may tell more than the hooks do.
    pub(crate) transcript: Option<PathBuf>,
    pub(crate) save: Option<Save>,
}

impl HookActions {
    /// A prompt is about to go to the model.
    pub(crate) fn prompted(prompt: Option<String>) -> Self {
        Self { may_inject: true, prompt, ..Self::default() }
    }

    /// The runtime has replaced its context with a summary.
    pub(crate) fn compacted(summary: Option<String>) -> Self {
        Self { has_forgotten: true, save: Some(Save::Compaction(summary)), ..Self::default() }
    }

    pub(crate) fn exited() -> Self {
        Self { save: Some(Save::Exit), ..Self::default() }
    }

    /// A plugin asks what a call recalls, before the runtime has made its own record of the call.
    pub(crate) fn asked_about_call() -> Self {
        Self { may_inject: true, follows_call: true, stores_nothing: true, ..Self::default() }
    }

    /// A subagent's event leaves the session itself as it is.
    pub(crate) fn of_subagent(self, subagent: Option<&str>) -> Self {
        let Some(subagent) = subagent.filter(|it| !it.is_empty()) else { return self };
        let Self { transcript, follows_call, stores_nothing, .. } = self;
        // Its task is no person's prompt, and its briefing comes as it starts.
        let may_inject = self.may_inject && self.prompt.is_none();
        let subagent = Some(subagent.to_owned());
        Self { may_inject, follows_call, stores_nothing, subagent, transcript, ..Self::default() }
    }
}

/// An occasion to save a working copy.
#[derive(Debug)]
pub(crate) enum Save {
    /// With the runtime's own summary, if it gives one.
    Compaction(Option<String>),
    Exit,
}
