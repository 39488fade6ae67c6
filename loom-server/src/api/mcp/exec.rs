//! The tool `rig_exec`. Nothing here runs anything: that is for whoever supplies an [`Executor`].

use std::{pin::Pin, sync::LazyLock, time::Duration};

use loom_schemas::{TurnId, arguments::schema_of};
use rmcp::model::JsonObject;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{
    arguments::{Arguments, Effect, Spec},
    results::{self, RESULT_BYTES},
};

const DEFAULT_SECONDS: u64 = 120;

pub(super) static SPEC: LazyLock<Spec> =
    LazyLock::new(|| Spec::new("rig_exec", schema_of::<Exec>(), Effect::Anything));

// It takes no entity, or a model could choose the laxest.
/// Run a shell command in your workspace, within your capabilities. It can change files only there,
/// and has no input. Work that it would destroy is saved first.
#[derive(Deserialize, JsonSchema)]
struct Exec {
    /// For bash -c
    command: String,
    /// Default 120, at most 3600
    #[schemars(range(min = 1, max = 3600))]
    timeout_seconds: Option<u64>,
    /// Save uncommitted work first, whatever the command
    snapshot: Option<bool>,
    /// The session that loaded your anchor
    session_id: Option<String>,
}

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
    let call: Exec = Arguments::new(&SPEC, given).read()?;
    let execution = Execution {
        command: call.command,
        limit: Duration::from_secs(call.timeout_seconds.unwrap_or(DEFAULT_SECONDS)),
        snapshot: call.snapshot.unwrap_or(false),
        session: call.session_id,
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
