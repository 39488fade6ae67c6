//! The arguments of the commands that run other commands.

use std::{ffi::OsString, path::PathBuf};

use clap::Args;
use jiff::SignedDuration;
use loom_schemas::time::Period;

#[derive(Args)]
pub(crate) struct Contain {
    /// The folder under which it may change files
    #[arg(long, value_name = "DIR")]
    pub(crate) root: PathBuf,
    /// Another file or folder that it may change; repeatable
    #[arg(long, value_name = "PATH")]
    pub(crate) allow_write: Vec<PathBuf>,
    /// The agent program that it is, such as codex, so that it and Loom's hooks may write their state
    #[arg(long, value_name = "NAME")]
    pub(crate) provider: Option<String>,
    /// The program and its arguments, after --
    #[arg(required = true, trailing_var_arg = true)]
    pub(crate) command: Vec<OsString>,
}

#[derive(Args)]
pub(crate) struct Exec {
    /// The workspace. The command runs there, unless the working folder is under it
    #[arg(long, value_name = "DIR")]
    pub(crate) root: PathBuf,
    /// Another file or folder that it may change; repeatable
    #[arg(long, value_name = "PATH")]
    pub(crate) allow_write: Vec<PathBuf>,
    /// When its whole process group is ended
    #[arg(long, value_name = "TIME", default_value = "30m", value_parser = period)]
    pub(crate) timeout: SignedDuration,
    /// Save uncommitted and untracked work first, whatever the command
    #[arg(long)]
    pub(crate) snapshot: bool,
    /// The session that it belongs to
    #[arg(long, alias = "session-id", value_name = "ID")]
    pub(crate) session: Option<String>,
    /// The program and its arguments, after --
    #[arg(required = true, trailing_var_arg = true)]
    pub(crate) command: Vec<OsString>,
}

pub(super) fn period(text: &str) -> Result<SignedDuration, String> {
    Period::try_from(text.to_owned()).map(Period::duration)
}
