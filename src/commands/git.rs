//! Reads a repository's history through git itself.

use std::{path::Path, process::Command};

use anyhow::{Context as _, Result, ensure};
use jiff::Timestamp;
use serde::Serialize;

/// No message holds a NUL.
const FORMAT: &str = "--format=%x00%H%x00%aI%x00%aN%x00%B%x00";

#[derive(Clone, Debug, Serialize)]
pub(super) struct Commit {
    pub(super) hash: String,
    pub(super) ts_utc: Timestamp,
    pub(super) author: String,
    pub(super) message: String,
    /// The paths that it changed, if those were asked for.
    #[serde(skip)]
    pub(super) files: Vec<String>,
}

impl Commit {
    pub(super) fn subject(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }
}

/// What `git log` lists with these arguments. With `--name-only`, each commit has its files.
pub(super) fn log(top: &Path, arguments: &[&str]) -> Result<Vec<Commit>> {
    let output = run(
        top,
        &[&["log", "--no-show-signature", "--no-color", "--encoding=UTF-8", FORMAT], arguments]
            .concat(),
    )?;
    let fields: Vec<_> = output.split('\0').skip(1).collect();
    let commit = |[hash, time, author, message, files]: &[&str; 5]| Commit {
        hash: (*hash).into(),
        ts_utc: time.parse().unwrap_or_default(),
        author: (*author).into(),
        message: message.trim().into(),
        files: files.lines().filter(|line| !line.is_empty()).map(Into::into).collect(),
    };
    Ok(fields.as_chunks().0.iter().map(commit).collect())
}

/// Whether there is a commit to start from. A new repository has none.
pub(super) fn has_history(top: &Path) -> Result<bool> {
    let found = command(top)
        .args(["rev-parse", "--verify", "--quiet", "HEAD"])
        .output()
        .context("git cannot be run")?;
    ensure!(
        matches!(found.status.code(), Some(0 | 1)),
        "git: {}",
        String::from_utf8_lossy(&found.stderr).trim()
    );
    Ok(found.status.success())
}

pub(super) fn run(top: &Path, arguments: &[&str]) -> Result<String> {
    let output = command(top).args(arguments).output().context("git cannot be run")?;
    ensure!(output.status.success(), "git: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn command(top: &Path) -> Command {
    let mut git = Command::new("git");
    git.current_dir(top).args(["--literal-pathspecs", "-c", "core.quotePath=false"]);
    git
}
