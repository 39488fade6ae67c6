//! The tool `rig_exec`. Nothing here runs anything: that is for whoever supplies an [`Executor`].

use std::{pin::Pin, time::Duration};

use loom_schemas::TurnId;
use rmcp::model::JsonObject;
use serde::Serialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::schema::Kind::{Flag, Number, Text};

use super::{
    arguments::Arguments,
    results,
    results::RESULT_BYTES,
    schema::{Spec, argument},
};

const DEFAULT_SECONDS: u64 = 120;
const MOST_SECONDS: u64 = 3600;

/// It takes no entity, or a model could choose the laxest.
pub(super) const SPEC: Spec = Spec {
    name: "rig_exec",
    about: "Run a shell command in your workspace, within your capabilities. It can change files only there, \
        and has no input. Work that it would destroy is saved first.",
    arguments: &[&[
        argument("command", Text, "For bash -c"),
        argument("timeout_seconds", Number, "Default 120, at most 3600"),
        argument("snapshot", Flag, "Save uncommitted work first, whatever the command"),
        argument("session_id", Text, "The session that loaded your anchor"),
    ]],
    required: &["command"],
    read_only: false,
};

type Boxed<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Runs the commands of `rig_exec`.
pub trait Executor: Send + Sync {
    /// Runs one, and ends it if `stop` completes. An error tells the model why it was refused.
    fn run(
        &self,
        execution: Execution,
        stop: Boxed<'static, ()>,
    ) -> Boxed<'_, Result<Executed, String>>;
}

/// A command to run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Execution {
    /// The text for a shell.
    pub command: String,
    /// Its time limit.
    pub limit: Duration,
    /// Whether to take a snapshot whatever it is.
    pub snapshot: bool,
    /// The caller's session.
    pub session: Option<String>,
}

/// What came of a command.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Executed {
    /// As a shell would give it.
    pub exit_status: i32,
    /// What else the model should know: a time limit, a snapshot, what was not enforced.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The entry that records it.
    pub turn_id: Option<TurnId>,
    /// Its output and its errors.
    pub output: String,
}

pub(super) async fn call_exec(
    executor: &dyn Executor,
    given: JsonObject,
    cancelled: CancellationToken,
) -> Result<String, String> {
    let mut arguments = Arguments::new(&SPEC, given)?;
    arguments.check_known(&SPEC)?;
    let seconds = arguments.take("timeout_seconds")?.unwrap_or(DEFAULT_SECONDS);
    if !(1..=MOST_SECONDS).contains(&seconds) {
        return Err(format!("timeout_seconds: give a number from 1 to {MOST_SECONDS}"));
    }
    let execution = Execution {
        command: arguments.take("command")?.unwrap_or_default(),
        limit: Duration::from_secs(seconds),
        snapshot: arguments.take("snapshot")?.unwrap_or(false),
        session: arguments.take("session_id")?,
    };
    Ok(render(&executor.run(execution, Box::pin(cancelled.cancelled_owned())).await?))
}

/// With as much of the start and the end of the output as fits.
fn render(executed: &Executed) -> String {
    let (mut result, output) = (json!(executed), executed.output.as_str());
    let mut half = output.len().min(RESULT_BYTES) / 2;
    while !results::fits(&result.to_string()) && half > 0 {
        half = half * 3 / 4;
        let start = &output[..output.floor_char_boundary(half)];
        let end = &output[output.ceil_char_boundary(output.len() - half)..];
        result["output"] =
            format!("{start}\n[… loom_get with the turn_id has more …]\n{end}").into();
    }
    result.to_string()
}
