//! The commands that a person types in place of a prompt.

use anyhow::{Result, anyhow, bail};
use futures_util::future::LocalBoxFuture;
use loom_agent::{Agent, Plugin, SessionHandle};
use loom_client::{LessonQuery, TurnId};
use loom_schemas::text::one_line;

use crate::commands::{
    lessons::{print::title, request_for},
    plugin,
};

const LINE_BYTES: usize = 200;
const SESSIONS: usize = 10;
/// Each with its arguments, and what it does.
const COMMANDS: [(&str, &str, &str); 13] = [
    ("/model", "[NAME]", "Show the models, or change to one"),
    ("/effort", "[LEVEL]", "Show or set how hard the model thinks"),
    ("/compact", "", "Sum up the conversation, to free the context"),
    ("/new", "", "Start a new session"),
    ("/sessions", "", "List past sessions"),
    ("/resume", "ID", "Go on with one; the end of its id is enough"),
    ("/tasks", "[add TEXT]", "Show the board, or add a task"),
    ("/lessons", "", "Show this project's lessons"),
    ("/learn", "TEXT", "Tell every agent in this project a rule"),
    ("/approve", "[auto|manual]", "Show or set what you are asked about"),
    ("/plugins", "[approve|reject NAME]", "List the plugins, or settle one"),
    ("/help", "", "Show this"),
    ("/exit", "", "End the session"),
];
const KEYS: &str = "Enter sends, and while the agent works it steers the turn. Alt-Enter or Ctrl-J starts a new \
    line. Esc or Ctrl-C ends the turn. Up and Down recall prompts, PageUp and PageDown scroll, Ctrl-O shows all \
    output, and Ctrl-D exits. Hold Shift to select text.";

/// What the interface is to do about a command.
pub(super) enum Effect {
    Say(String),
    /// Say this once the loom has answered.
    Await(LocalBoxFuture<'static, Result<String>>),
    Compact,
    /// Go on with the session whose id ends so, or else with a new one.
    Switch(Option<String>),
    Review(Plugin),
    Exit,
}

/// Whether a line is a command, known or not. One that starts with a path such as `/etc/hosts` is a prompt.
pub(in crate::commands::agent) fn is_command(text: &str) -> bool {
    let first = text.split_whitespace().next().and_then(|word| word.strip_prefix('/'));
    first.is_some_and(|name| !name.contains('/'))
}

/// The commands that begin as the text does, while that is one word.
pub(super) fn completions(text: &str) -> Vec<&'static str> {
    COMMANDS
        .iter()
        .map(|(name, ..)| *name)
        .filter(|name| !text.is_empty() && name.starts_with(text))
        .collect()
}

pub(super) fn interpret(text: &str, agent: &Agent, session: &SessionHandle) -> Result<Effect> {
    let split = |text: &'_ str| -> (String, String) {
        let (first, rest) =
            text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), ""));
        (first.to_lowercase(), rest.trim().to_owned())
    };
    let (name, argument) = split(text);
    let (verb, object) = split(&argument);
    let (agent, session) = (agent.clone(), session.clone());
    Ok(match (name.as_str(), verb.as_str(), object.is_empty()) {
        ("/help" | "/" | "/?", ..) => Effect::Say(help()),
        ("/exit" | "/quit", "", _) => Effect::Exit,
        ("/model" | "/models", _, true) => Effect::Say(model(&agent, &argument)?),
        ("/effort", _, true) => Effect::Say(effort(&agent, &verb)?),
        ("/compact", "", _) => Effect::Compact,
        ("/new", "", _) => Effect::Switch(None),
        ("/sessions" | "/resume", "", _) => Effect::Await(Box::pin(sessions(agent, session))),
        ("/resume", _, true) => Effect::Switch(Some(argument)),
        ("/tasks", "", _) => Effect::Await(Box::pin(tasks(session))),
        ("/tasks", "add", false) => Effect::Await(Box::pin(async move {
            Ok(format!("Added task {}.", session.board().add(&object, &[]).await?))
        })),
        ("/lessons", "", _) => Effect::Await(Box::pin(lessons(agent))),
        ("/learn", ..) if !argument.is_empty() => Effect::Await(Box::pin(learn(agent, argument))),
        ("/approve", "" | "auto" | "manual", true) => Effect::Say(approval(&agent, &verb).into()),
        ("/plugins", "", _) => Effect::Say(plugin::listing(agent.plugins())),
        ("/plugins", "approve", false) => Effect::Review(agent.plugins().pending(&object)?),
        ("/plugins", "reject", false) => {
            agent.plugins().reject(&object)?;
            Effect::Say(format!("{object} is removed."))
        }
        _ => match COMMANDS.iter().find(|(known, ..)| *known == name) {
            Some((name, arguments, _)) => {
                bail!("Write it as {}", format!("{name} {arguments}").trim_end())
            }
            None => bail!(
                "There is no command {name}, and nothing was sent. /help lists them, and Up brings your line back."
            ),
        },
    })
}

fn help() -> String {
    let lines = COMMANDS
        .map(|(name, arguments, what)| format!("{:<31} {what}", format!("{name} {arguments}")));
    format!("{}\n\n{KEYS}", lines.join("\n"))
}

fn model(agent: &Agent, name: &str) -> Result<String> {
    if !name.is_empty() {
        agent.choose_model(name)?;
    }
    let others =
        Some(agent.models().join(", ")).filter(|names| name.is_empty() && !names.is_empty());
    let others = others.map(|names| format!(" The routing table has {names}.")).unwrap_or_default();
    Ok(format!("The model is {}.{others}", agent.model_name()))
}

fn effort(agent: &Agent, level: &str) -> Result<String> {
    match level {
        "" => {}
        "default" => agent.choose_effort(None)?,
        _ => agent.choose_effort(Some(
            level.parse().map_err(|levels| anyhow!("For an effort, {levels}; or default."))?,
        ))?,
    }
    Ok(agent
        .effort()
        .map_or("The effort is left to the model.".into(), |it| format!("The effort is {it}.")))
}

fn approval(agent: &Agent, mode: &str) -> &'static str {
    if !mode.is_empty() {
        agent.ask_before_every_change(mode == "manual");
    }
    if agent.asks_before_every_change() {
        "Approval is manual: you are asked before every call that changes anything, and workers' changes are refused."
    } else {
        "Approval is auto: you are asked only about what the policy says, such as publishing."
    }
}

fn lines_or(lines: impl Iterator<Item = String>, if_none: &str) -> String {
    lines.reduce(|text, line| format!("{text}\n{line}")).unwrap_or_else(|| if_none.into())
}

async fn sessions(agent: Agent, session: SessionHandle) -> Result<String> {
    let lines = agent.past_sessions(SESSIONS).await?.into_iter().map(|vitals| {
        let id = &vitals.summary.session_id;
        let own = if id == session.id() { " (this one)" } else { "" };
        format!("{id}{own}  {}\n    {vitals}", one_line(&vitals.summary.title, LINE_BYTES))
    });
    Ok(lines_or(lines, "There is no session in this project yet."))
}

async fn tasks(session: SessionHandle) -> Result<String> {
    let open = session.board().tasks().await?.tasks.into_iter().filter(|task| !task.has_verdict());
    let lines = open.map(|it| {
        format!("{}  {}  {}", it.number, it.status_line(), one_line(&it.text, LINE_BYTES))
    });
    Ok(lines_or(lines, "The board has no open task."))
}

async fn lessons(agent: Agent) -> Result<String> {
    let mut query = LessonQuery::default();
    query.project = Some(agent.project().into());
    let lines = agent.client().lessons(&query).await?.lessons.into_iter().map(|it| {
        format!(
            "{}  {} {}  {}",
            TurnId::short(it.seq),
            it.state,
            it.kind,
            one_line(&it.text, usize::MAX)
        )
    });
    Ok(lines_or(lines, "This project has no lesson yet. /learn adds one."))
}

async fn learn(agent: Agent, text: String) -> Result<String> {
    let request = request_for(text).with_project(agent.project().to_owned());
    let request = request.with_source(agent.entity().clone());
    Ok(match agent.client().learn_or_queue(&request).await? {
        Some(it) => format!("{} is {}.", TurnId::short(it.lesson.seq), title(&it.lesson)),
        None => "The loom is away. The lesson is queued, and holds once it is back.".into(),
    })
}
