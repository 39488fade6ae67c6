//! When capture was paused. A pause is kept after it ends, so that no later import brings in its work.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Result,
    settings::{read_json, write_json},
};

/// One stretch of time in which work is not captured.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pause {
    /// When it began.
    pub since: Timestamp,
    /// When it ended, if it has.
    pub until: Option<Timestamp>,
    /// The project or folder that it holds for. With none, it holds for all work.
    pub project: Option<String>,
}

impl Pause {
    pub(super) fn holds_at(&self, time: Timestamp) -> bool {
        self.since <= time && self.until.is_none_or(|until| time < until)
    }
}

/// A home's pauses.
#[derive(Debug)]
pub struct Pauses {
    file: PathBuf,
    pub(super) all: Vec<Pause>,
}

impl Pauses {
    /// Reads them.
    pub fn of(home: &Path) -> Result<Self> {
        let file = home.join("paused.json");
        Ok(Self { all: read_json(&file)?.unwrap_or_default(), file })
    }

    /// Those that have not ended.
    pub fn in_force(&self) -> impl Iterator<Item = &Pause> {
        self.all.iter().filter(|pause| pause.until.is_none())
    }

    /// Whether one that has not ended holds for a project's work at some time.
    pub fn hold_for(&self, project: Option<&str>, time: Timestamp) -> bool {
        self.in_force().filter(|pause| pause.holds_at(time)).any(|pause| {
            pause.project.is_none()
                || project.is_some_and(|project| super::exclusions(&pause.project).covers(project))
        })
    }

    /// Pauses one project, or all work.
    pub fn begin(&mut self, project: Option<String>) -> Result<()> {
        if self.in_force().all(|pause| pause.project != project) {
            self.all.push(Pause { since: Timestamp::now(), until: None, project });
        }
        write_json(&self.file, &self.all)
    }

    /// Ends the pause of one project, or every pause.
    pub fn end(&mut self, project: Option<&str>) -> Result<()> {
        for pause in
            self.all.iter_mut().filter(|it| project.is_none() || it.project.as_deref() == project)
        {
            pause.until.get_or_insert_with(Timestamp::now);
        }
        write_json(&self.file, &self.all)
    }
}
