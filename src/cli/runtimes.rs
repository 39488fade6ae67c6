//! The arguments of the commands that join agent runtimes to the loom.

use std::path::{Path, PathBuf};

use clap::{
    Args,
    builder::{NonEmptyStringValueParser, PossibleValue, PossibleValuesParser, TypedValueParser},
};
use jiff::SignedDuration;
use loom_runtimes::Runtime;
use loom_schemas::{Name, time};

#[derive(Args)]
#[expect(clippy::struct_excessive_bools, reason = "they are flags")]
pub(crate) struct Setup {
    /// Import the history that is found, without asking
    #[arg(long, short, conflicts_with = "no_import")]
    pub(crate) yes: bool,
    /// Import nothing
    #[arg(long)]
    pub(crate) no_import: bool,
    /// Search by meaning too, without asking. The server then fetches 114 MB of models
    #[arg(long)]
    pub(crate) semantic: bool,
    /// Also install the runner of scheduled jobs as a service, or restart it
    #[arg(long, conflicts_with = "no_service")]
    pub(crate) runner: bool,
    /// Install no service
    #[arg(long)]
    pub(crate) no_service: bool,
    /// Say what would be done, and change nothing
    #[arg(long)]
    pub(crate) dry_run: bool,
    #[command(flatten)]
    pub(crate) choice: Choice,
}

#[derive(Args)]
pub(crate) struct Upgrade {
    /// The folder or URL that has the archives and their SHA256SUMS [default: the one that it came from]
    pub(crate) address: Option<String>,
}

#[derive(Args)]
pub(crate) struct Uninstall {
    /// Erase the home too, with all its entries, queues and settings
    #[arg(long)]
    pub(crate) purge: bool,
    /// Do that without asking
    #[arg(long, short)]
    pub(crate) yes: bool,
    /// Say what would be done, and change nothing
    #[arg(long)]
    pub(crate) dry_run: bool,
}

#[derive(Args, Clone)]
pub(crate) struct Choice {
    /// A project or folder whose work goes to the loom, or '*' for all; repeatable. A loom with tokens needs it
    #[arg(long, value_name = "PATTERN", value_parser = pattern)]
    pub(crate) share: Vec<String>,
    /// Put the runtime's entries in this group, or with - in none
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    pub(crate) group: Option<String>,
}

#[derive(Args)]
pub(crate) struct Pause {
    /// Only this project or folder [default: all work on this machine]
    #[arg(value_name = "PATTERN", value_parser = pattern)]
    pub(crate) project: Option<String>,
    /// Capture again. What was done meanwhile stays out
    #[arg(long)]
    pub(crate) off: bool,
}

#[derive(Args)]
pub(crate) struct Connect {
    /// The runtime. It writes as the entity that --entity names, or else under its own name
    #[arg(value_parser = runtime(), ignore_case = true)]
    pub(crate) runtime: Runtime,
    /// Say what would change, and change nothing
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// Take Loom out of the runtime's settings again
    #[arg(long, conflicts_with_all = ["share", "group"])]
    pub(crate) remove: bool,
    #[command(flatten)]
    pub(crate) choice: Choice,
}

#[derive(Args)]
pub(crate) struct Doctor {
    /// Forget the faults that hooks have logged, once they are mended
    #[arg(long)]
    pub(crate) clear: bool,
}

#[derive(Args)]
pub(crate) struct Mcp {
    /// The runtime that starts it, whose name is the entity if none is set
    #[arg(long, value_parser = runtime(), ignore_case = true)]
    pub(crate) runtime: Option<Runtime>,
    /// Work for this end user, so that no call can name another
    #[arg(long, alias = "user-id", value_name = "ID", conflicts_with = "exec_root")]
    pub(crate) user: Option<String>,
    /// Also offer rig_exec, which runs commands in this folder as `loom exec` does
    #[arg(long, value_name = "DIR")]
    pub(crate) exec_root: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct Hook {
    /// The runtime whose JSON is on standard input
    #[arg(value_parser = runtime(), ignore_case = true)]
    pub(crate) runtime: Runtime,
    /// When it ends, whatever is wrong; raise it for a distant server
    #[arg(long, env = "LOOM_HOOK_DEADLINE", hide_env_values = true, value_name = "TIME")]
    #[arg(default_value = "0.85s", value_parser = time::parse_duration)]
    pub(crate) deadline: SignedDuration,
    /// The detached run that stores a long transcript
    #[arg(long, hide = true)]
    pub(crate) catch_up: bool,
    /// The detached run that stores what a hook ran out of time for
    #[arg(long, hide = true)]
    pub(crate) record: bool,
}

#[derive(Args)]
pub(crate) struct Import {
    /// Files, compressed or not; databases; folders to search; or - for standard input [default: where each runtime keeps its history]
    #[arg(value_name = "PATH")]
    pub(crate) paths: Vec<PathBuf>,
    /// The entity of transcripts, and of entries that name none [default: the calling entity, else the runtime's]
    #[arg(long, value_name = "NAME")]
    pub(crate) source: Option<Name>,
    /// With no path, import what is found without asking
    #[arg(long, short)]
    pub(crate) yes: bool,
    /// Import the working repository's commit messages and changed paths, and nothing else
    #[arg(long, conflicts_with = "paths")]
    pub(crate) git: bool,
    /// Import the project's AGENTS.md and CLAUDE.md, and the runtimes' memory files, as suggested lessons
    #[arg(long, conflicts_with = "paths")]
    pub(crate) notes: bool,
    /// The project of those commits or notes [default: the working folder's]
    #[arg(long, value_name = "NAME", conflicts_with = "paths", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) project: Option<String>,
}

/// A folder of this machine is kept by its whole path.
pub(crate) fn pattern(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        "" => Err("name a project or a folder, or give '*' for all"),
        text if text.starts_with('.') || Path::new(text).is_dir() => {
            let folder = Path::new(text).canonicalize().or_else(|_| std::path::absolute(text));
            Ok(folder.map_or_else(|_| text.into(), |path| path.to_string_lossy().into_owned()))
        }
        text => Ok(text.into()),
    }
}

fn runtime() -> impl TypedValueParser<Value = Runtime> {
    let value = |runtime: &Runtime| {
        let alias = Some(runtime.program()).filter(|program| *program != runtime.name());
        PossibleValue::new(runtime.name()).aliases(alias)
    };
    PossibleValuesParser::new(Runtime::ALL.iter().map(value)).try_map(|name| name.parse())
}
