use loom_schemas::text::one_line;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{
    Event,
    mcp::Server,
    python::{self, Work},
    tool::{Context, Failure, Output, Tool, ToolResult, given, time_limit},
};

const DESCRIPTION_BYTES: usize = 200;

/// More tools: Python plugins, and MCP servers' tools, named server.tool. list says which there are,
/// describe gives one's schema, and run calls it. create proposes a plugin, which can be run once a person
/// has approved it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Plugin {
    action: Action,
    name: Option<String>,
    /// For run.
    #[schemars(with = "Option<Map<String, Value>>")]
    arguments: Option<Value>,
    /// For create: Python that defines DESCRIPTION, a JSON Schema as SCHEMA, and run(arguments).
    source: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    List,
    Describe,
    Run,
    Create,
}

impl Tool for Plugin {
    const NAME: &str = "plugin";

    fn is_read_only(&self) -> bool {
        matches!(self.action, Action::List | Action::Describe)
    }

    async fn run(self, context: &Context) -> ToolResult {
        let session = &context.session;
        if self.action == Action::List {
            return context.unless_stopped(list(context)).await;
        }
        let name = given(self.name.as_ref()).ok_or("That needs a name.")?;
        if self.action == Action::Create {
            return create(name, &self.source.ok_or("That needs the source.")?, context).await;
        }
        // Some models give an object as text.
        let arguments: Map<_, _> = match self.arguments.unwrap_or(json!({})) {
            Value::String(text) => serde_json::from_str(&text),
            other => serde_json::from_value(other),
        }
        .map_err(|_| "Not run: arguments must be a JSON object.")?;
        let of_server =
            |server| Some((server, name.strip_prefix(&format!("{}.", Server::name(server)))?));
        match (self.action, session.agent.mcp_servers().all().find_map(of_server)) {
            (Action::Run, Some((server, tool))) => {
                context.unless_stopped(server.call(tool, arguments, session)).await
            }
            (_, Some((server, tool))) => {
                let tools = context.unless_stopped(server.tools(session)).await?;
                let tool = tools
                    .iter()
                    .find(|it| it.name == tool)
                    .ok_or_else(|| format!("There is no tool {name}."))?;
                Ok(Output::of(format!(
                    "{}\n{}",
                    tool.description.as_deref().unwrap_or_default(),
                    json!(tool.input_schema)
                )))
            }
            (action, None) => {
                let source = &approved_source(name, context)?;
                let work = match action {
                    Action::Run => Work::Plugin { name, source, arguments: &arguments },
                    _ => Work::Describe { name, source, with_schema: true },
                };
                alone(&work, context).await
            }
        }
    }
}

/// In a process of its own, which the model's Python has had no hand in.
async fn alone(work: &Work<'_>, context: &Context) -> ToolResult {
    Box::pin(python::run(&mut None, work, time_limit(None), context)).await
}

fn approved_source(name: &str, context: &Context) -> Result<String, Failure> {
    match context.session.agent.plugins().list().into_iter().find(|it| it.name == name) {
        Some(plugin) if !plugin.is_pending => Ok(plugin.source),
        Some(_) => Err(format!("Refused: {name} is pending until a person approves it.").into()),
        None => Err(format!("There is no plugin {name}. list says which there are.").into()),
    }
}

async fn list(context: &Context) -> ToolResult {
    let (session, mut lines) = (&context.session, Vec::new());
    for crate::Plugin { name, is_pending, source } in &session.agent.plugins().list() {
        if *is_pending {
            lines.push(format!("{name}: pending until a person approves it"));
            continue;
        }
        let described = alone(&Work::Describe { name, source, with_schema: false }, context).await;
        let Output { text, failed, .. } = described.unwrap_or_else(|why| Output::failure(why.0));
        let text = if failed {
            format!("broken: {}", text.trim().lines().next_back().unwrap_or_default())
        } else {
            text
        };
        lines.push(format!("{name}: {}", one_line(&text, DESCRIPTION_BYTES)));
    }
    for server in session.agent.mcp_servers().all() {
        match server.tools(session).await {
            Ok(tools) => lines.extend(tools.iter().map(|tool| {
                let description =
                    one_line(tool.description.as_deref().unwrap_or_default(), DESCRIPTION_BYTES);
                format!("{}.{}: {description}", server.name(), tool.name)
            })),
            Err(why) => lines.push(why.0),
        }
    }
    Ok(Output::of(if lines.is_empty() { "There are none.".into() } else { lines.join("\n") }))
}

async fn create(name: &str, source: &str, context: &Context) -> ToolResult {
    let checked = alone(&Work::Check { name, source }, context).await?;
    if checked.failed {
        return Ok(checked);
    }
    context
        .session
        .agent
        .plugins()
        .propose(name, source)
        .map_err(|why| format!("Not stored: {why}."))?;
    let how = format!(
        "The plugin {name} waits for your approval: /plugins approve {name}, or `loom plugin approve {name}`"
    );
    context.session.frontend.show(Event::Note(&how));
    Ok(Output::of(format!("{name} is pending. It can be run once a person has approved it.")))
}
