//! `loom pause`.

use anyhow::{Result, bail};
use loom_client::capture::{Pause, Pauses};
use serde_json::json;

use super::Context;
use crate::{cli, exit::Exit};

pub(super) fn run(context: &Context, cli::Pause { project, off }: cli::Pause) -> Result<Exit> {
    let mut pauses = Pauses::of(context.settings.home())?;
    if project.as_deref().is_some_and(|project| matches!(project, "on" | "off")) {
        bail!("`loom pause` begins a pause, and `loom pause --off` ends it; nothing was changed");
    }
    if off {
        if let Some(project) = &project
            && pauses.in_force().all(|pause| pause.project.as_ref() != Some(project))
        {
            bail!("{project} has no pause of its own; `loom pause --off` ends every pause");
        }
        pauses.end(project.as_deref())?;
    } else {
        pauses.begin(project)?;
    }
    let in_force: Vec<_> = pauses.in_force().collect();
    context.print(&json!({"paused": in_force}), || {
        if in_force.is_empty() {
            return say!("Capture is on. What was done during a pause stays out.");
        }
        in_force.iter().try_for_each(|pause| say!("Capture is paused {}.", describe(pause)))?;
        say!("`loom pause --off` resumes it.")
    })
}

pub(super) fn describe(Pause { since, project, .. }: &Pause) -> String {
    format!(
        "for {}, since {}",
        project.as_deref().unwrap_or("all work on this machine"),
        since.strftime("%F %TZ")
    )
}
