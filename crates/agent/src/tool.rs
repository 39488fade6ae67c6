//! What a tool is, and a box of them.

use std::{fmt, sync::Arc};

use futures_util::future::BoxFuture;
use loom_client::TurnId;
use loom_schemas::arguments;
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::{
    message::{Image, ToolCall},
    session_context::SessionContext,
};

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

#[derive(Default)]
pub(crate) struct Output {
    pub(crate) text: String,
    pub(crate) failed: bool,
    pub(crate) image: Option<Image>,
    /// The files that it changed.
    pub(crate) files: Vec<String>,
    /// The entries whose words the call holds, so that it is taken back with them.
    pub(crate) refs: Vec<TurnId>,
    /// Work that goes on, and whose answer the model is given at a later step.
    pub(crate) later: Option<parking_lot::Mutex<BoxFuture<'static, String>>>,
}

impl Output {
    pub(crate) fn of(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub(crate) fn failure(text: impl Into<String>) -> Self {
        Self { failed: true, ..Self::of(text) }
    }
}

/// Why a call failed, in words for the model.
pub(crate) struct Failure(pub(crate) String);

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

    pub(crate) fn specs(&self) -> &[Spec] {
        &self.specs
    }

    pub(crate) fn group_of(&self, call: &ToolCall) -> Option<String> {
        self.prepare(call).ok()?.group().map(Into::into)
    }

    /// The call, or why it is not run.
    pub(crate) fn prepare(&self, call: &ToolCall) -> Result<Box<dyn Ready>, String> {
        let Some(at) = self.specs.iter().position(|spec| spec.name == call.name) else {
            let names: Vec<_> = self.specs.iter().map(|spec| spec.name).collect();
            return Err(format!(
                "There is no tool {:?}. The tools are {}.",
                call.name,
                names.join(", ")
            ));
        };
        if !call.arguments.is_object() {
            return Err("Not run: the arguments are not one complete JSON object. If they were cut off, send less at a time.".into());
        }
        self.parsers[at](&call.arguments)
    }
}
