//! What a tool is, and a box of them.

use std::{fmt, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use loom_client::TurnId;
use loom_decide::Proposal;
use loom_schemas::arguments;
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::{
    message::{Image, ToolCall},
    session_context::SessionContext,
};

const LIMIT_SECONDS: u64 = 120;
const MOST_SECONDS: u64 = 3600;
/// The part of a result that is kept for what is said about the output.
const REMARK_BYTES: usize = 1024;

/// A tool is the type of its arguments. That type's doc comments are what the model reads of it.
pub(crate) trait Tool: DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &str;

    /// Whether this call changes nothing, and so may run beside others.
    fn is_read_only(&self) -> bool {
        false
    }

    /// The group that alone may read this call's arguments.
    fn group(&self) -> Option<&str> {
        None
    }

    fn run(self, context: &Context) -> impl Future<Output = ToolResult> + Send;
}

/// What a call is given.
pub(crate) struct Context {
    pub(crate) session: Arc<SessionContext>,
    /// Cancelled when the turn is over, for whatever reason.
    pub(crate) stop: CancellationToken,
    /// A longer result loses its middle.
    pub(crate) result_bytes: usize,
}

impl Context {
    /// What a program's own output may take of a result.
    pub(crate) fn output_bytes(&self) -> usize {
        self.result_bytes.saturating_sub(REMARK_BYTES).max(REMARK_BYTES)
    }

    /// Gives up work at once if the turn is interrupted.
    pub(crate) async fn unless_stopped<T>(
        &self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let done = self.stop.run_until_cancelled(Box::pin(work)).await;
        done.unwrap_or_else(|| {
            Err("the turn was interrupted, and this may have been done in part".into())
        })
    }
}

/// Models often fill in a field that they have no use for with nothing.
pub(crate) fn given(field: Option<&String>) -> Option<&str> {
    field.map(|text| text.trim()).filter(|text| !text.is_empty())
}

/// How long a program may run, if the model has asked for so many seconds.
pub(crate) fn time_limit(seconds: Option<u64>) -> Duration {
    Duration::from_secs(seconds.filter(|it| *it > 0).unwrap_or(LIMIT_SECONDS).min(MOST_SECONDS))
}

#[derive(Default)]
pub(crate) struct Output {
    pub(crate) text: String,
    pub(crate) failed: bool,
    pub(crate) image: Option<Image>,
    /// The files that it changed.
    pub(crate) files: Vec<String>,
    /// How it changed them, for a person.
    pub(crate) diff: String,
    /// The entries whose words the call holds, so that it is taken back with them.
    pub(crate) refs: Vec<TurnId>,
    /// What a decision server has said, for a reviewer to settle.
    pub(crate) proposal: Option<Proposal>,
    /// Work that goes on, and whose answer the model is given at a later step.
    pub(crate) later: Option<parking_lot::Mutex<BoxFuture<'static, String>>>,
}

impl Output {
    pub(crate) fn of(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Each remark follows in brackets, on a line of its own.
    pub(crate) fn with_remarks(
        mut text: String,
        remarks: impl IntoIterator<Item = String>,
    ) -> Self {
        for remark in remarks {
            let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
            text = format!("{text}{gap}[{remark}]");
        }
        Self::of(text)
    }

    pub(crate) fn failure(text: impl Into<String>) -> Self {
        Self { failed: true, ..Self::of(text) }
    }
}

/// Why a call failed, in words for the model.
pub(crate) struct Failure(pub(crate) String);

impl Failure {
    /// As the reason why something could not be done.
    pub(crate) fn of(self, what: &str) -> Self {
        Self(format!("{what}: {}.", self.0.trim_end_matches('.')))
    }
}

/// What a call gives the model.
pub(crate) type ToolResult = Result<Output, Failure>;

impl<E: fmt::Display> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

/// What a model is told of a tool.
#[derive(Debug, Hash, Serialize)]
pub(crate) struct Spec {
    pub(crate) name: &'static str,
    pub(crate) description: String,
    pub(crate) parameters: Value,
}

/// A call whose arguments are valid.
pub(crate) trait Ready: Send {
    fn is_read_only(&self) -> bool;
    fn group(&self) -> Option<&str>;
    fn run(self: Box<Self>, context: &Context) -> BoxFuture<'_, Output>;
}

impl<T: Tool> Ready for T {
    fn is_read_only(&self) -> bool {
        Tool::is_read_only(self)
    }

    fn group(&self) -> Option<&str> {
        Tool::group(self)
    }

    fn run(self: Box<Self>, context: &Context) -> BoxFuture<'_, Output> {
        Box::pin(async {
            Tool::run(*self, context).await.unwrap_or_else(|failure| Output::failure(failure.0))
        })
    }
}

type Parse = fn(&Value) -> Result<Box<dyn Ready>, String>;

#[derive(Default)]
pub(crate) struct Toolbox {
    specs: Vec<Spec>,
    parsers: Vec<Parse>,
}

impl Toolbox {
    pub(crate) fn with<T: Tool>(mut self) -> Self {
        let (description, parameters) = arguments::tool_of(&arguments::schema_of::<T>());
        self.specs.push(Spec { name: T::NAME, description, parameters: parameters.into() });
        self.parsers.push(|given| match serde_path_to_error::deserialize::<_, T>(given) {
            Ok(call) => Ok(Box::new(call)),
            Err(error) => Err(format!("Not run: the arguments are wrong: {error}.")),
        });
        self
    }

    /// Only the tools of these names, in the usual order. With no name, all.
    pub(crate) fn only(self, names: &[String]) -> Result<Self, String> {
        let names: Vec<_> = names.iter().map(|name| name.trim().to_lowercase()).collect();
        if let Some(unknown) = names.iter().find(|name| !self.has(name)) {
            return Err(format!("there is no tool {unknown:?}. The tools are {}", self.names()));
        }
        Ok(self.retain(|name| names.is_empty() || names.iter().any(|it| it == name)))
    }

    pub(crate) fn without(self, names: &[&str]) -> Self {
        self.retain(|name| !names.contains(&name))
    }

    fn retain(self, keeps: impl Fn(&str) -> bool) -> Self {
        let tools = self.specs.into_iter().zip(self.parsers);
        let (specs, parsers) = tools.filter(|(spec, _)| keeps(spec.name)).unzip();
        Self { specs, parsers }
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.specs.iter().any(|spec| spec.name == name)
    }

    fn names(&self) -> String {
        self.specs.iter().map(|spec| spec.name).collect::<Vec<_>>().join(", ")
    }

    pub(crate) fn specs(&self) -> &[Spec] {
        &self.specs
    }

    pub(crate) fn group_of(&self, call: &ToolCall) -> Option<String> {
        self.prepare(call).ok()?.group().map(Into::into)
    }

    /// The call, or why it is not run.
    pub(crate) fn prepare(&self, call: &ToolCall) -> Result<Box<dyn Ready>, String> {
        let Some(at) = self.specs.iter().position(|spec| spec.name == call.name) else {
            return Err(format!(
                "There is no tool {:?}. The tools are {}.",
                call.name,
                self.names()
            ));
        };
        if !call.arguments.is_object() {
            return Err("Not run: the arguments are not one complete JSON object. If they were cut off, send less at a time.".into());
        }
        self.parsers[at](&call.arguments)
    }
}
