//! `loom plugin`.

use anyhow::{Result, bail};
use loom_agent::{Plugin, Plugins};
use loom_runtimes::Runtime;
use serde_json::json;

use super::Context;
use crate::{
    cli::{self, PluginCommand},
    exit::Exit,
    output,
};

pub(super) fn run(context: &Context, cli::Plugin { command }: cli::Plugin) -> Result<Exit> {
    let plugins = Plugins::of(context.settings.home());
    match command.unwrap_or(PluginCommand::List) {
        PluginCommand::List => {
            context.print(&json!({"plugins": plugins.list()}), || output::line(listing(&plugins)))
        }
        PluginCommand::Approve { name } => {
            let plugin = plugins.pending(&name)?;
            if let Some(variable) = Runtime::agent_variable() {
                bail!(
                    "only a person can approve a plugin, and {variable} says that an agent runs this"
                );
            }
            note!("{}\n", plugin.source.trim_end());
            match output::ask(format_args!("Let the agent run this as the plugin {name}?"))? {
                Some(true) => plugins.approve(&plugin)?,
                Some(false) => bail!("{name} is still pending"),
                None => bail!(
                    "a plugin is approved at a terminal, or by saving it in {}",
                    plugins.dir().display()
                ),
            }
            context.print(&json!({"approved": name}), || say!("{name} is approved."))
        }
        PluginCommand::Reject { name } => {
            plugins.reject(&name)?;
            context.print(&json!({"rejected": name}), || say!("{name} is removed."))
        }
    }
}

pub(super) fn listing(plugins: &Plugins) -> String {
    let line = |Plugin { name, is_pending, .. }: &Plugin| {
        format!("{name}  {}", if *is_pending { "pending" } else { "in use" })
    };
    let lines: Vec<_> = plugins.list().iter().map(line).collect();
    if lines.is_empty() {
        return format!(
            "There is no plugin. Put a Python file in {}, or ask the agent to write one.",
            plugins.dir().display()
        );
    }
    lines.join("\n")
}
