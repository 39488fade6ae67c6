//! What an import came to.

use std::{collections::BTreeMap, io};

use derive_more::{AddAssign, Deref, DerefMut};
use loom_client::{Withheld, repository_of};
use loom_schemas::{
    event_type,
    text::{count, count_as},
};
use serde::Serialize;

use crate::{exit::Exit, output};

pub(super) const ERRORS_SHOWN: usize = 20;
/// More files than this are summed up by their format.
const FILES_SHOWN: usize = 30;

#[derive(Default, Serialize, AddAssign, Clone)]
pub(super) struct Counts {
    pub(super) stored: u64,
    /// Stored in place of an entry that an earlier reading of the same record made.
    pub(super) corrected: u64,
    pub(super) duplicate: u64,
    pub(super) conflict: u64,
    pub(super) rejected: u64,
    /// A transcript's records that cannot be read.
    pub(super) skipped: u64,
    /// Those of kinds that Loom does not know.
    pub(super) unknown: u64,
    /// Events in ignored projects.
    pub(super) ignored: u64,
    /// Those in projects that are not shared, and that no private loom takes.
    pub(super) unshared: u64,
    /// Those from the time of a pause.
    pub(super) paused: u64,
    /// Of those stored, how many went to the private loom.
    pub(super) private: u64,
    /// Tool calls that have no result yet.
    pub(super) running: u64,
    pub(super) masked: u64,
    pub(super) event_types: ByType,
    pub(super) failed_calls: u64,
    pub(super) files_changed: usize,
}

/// How many entries there are of each event type.
#[derive(Clone, Default, Deref, DerefMut, Serialize)]
pub(super) struct ByType(BTreeMap<String, u64>);

impl std::ops::AddAssign for ByType {
    fn add_assign(&mut self, other: Self) {
        other.0.into_iter().for_each(|(kind, number)| *self.entry(kind).or_default() += number);
    }
}

#[derive(Serialize)]
pub(super) struct FileReport {
    pub(super) path: String,
    pub(super) format: String,
    #[serde(flatten)]
    pub(super) counts: Counts,
}

#[derive(Default, Serialize)]
pub(crate) struct Report {
    #[serde(flatten)]
    pub(super) counts: Counts,
    pub(super) files: Vec<FileReport>,
    pub(super) errors: Vec<String>,
    /// The folders that sessions were stored under, each with the project that it lies in today.
    #[serde(skip)]
    folders: BTreeMap<String, Option<String>>,
}

impl Report {
    pub(super) fn note_project(&mut self, project: Option<&str>) {
        let is_new = |name: &&str| name.starts_with('/') && !self.folders.contains_key(*name);
        if let Some(folder) = project.filter(is_new) {
            let today = repository_of(folder.as_ref()).filter(|today| today != folder);
            self.folders.insert(folder.to_owned(), today);
        }
    }

    fn suggest_merges(&self) {
        for (folder, today) in &self.folders {
            let Some(today) = today else { continue };
            let Ok(names) = shlex::try_join([&**folder, today]) else { continue };
            note!(
                "Sessions in {folder} are kept apart from {today}, since nothing shows that it was \
                 there at the time. If they are its sessions, run: loom project merge {names}"
            );
        }
    }

    pub(crate) fn print(&self) -> io::Result<()> {
        if self.files.len() <= FILES_SHOWN {
            for FileReport { path, format, counts } in &self.files {
                counts.print(path, format)?;
            }
        } else {
            let mut formats: BTreeMap<_, (usize, Counts)> = BTreeMap::new();
            for file in &self.files {
                let (files, counts) = formats.entry(&file.format).or_default();
                *files += 1;
                *counts += file.counts.clone();
            }
            for (format, (files, counts)) in formats {
                counts.print(&count(files, "file"), format)?;
            }
        }
        if let Some(more) = self.errors.len().checked_sub(ERRORS_SHOWN).filter(|more| *more > 0) {
            output::error(format_args!("and {more} more; --json lists them all"));
        }
        let mut empty = self.files.iter().filter(|file| file.counts.is_empty());
        if let Some(first) = empty.next().filter(|_| self.errors.is_empty()) {
            let files = count_as(empty.count() + 1, "file has", "files have");
            warning!("{files} no prompt, reply or call that Loom can read, such as {}", first.path);
        }
        self.suggest_merges();
        match count(self.files.len(), "file") {
            _ if self.files.len() == 1 => Ok(()),
            files => say!("In all, from {files}: {}", self.counts.tally()),
        }
    }

    pub(crate) fn exit(&self) -> Exit {
        Exit::failed_if(!self.errors.is_empty())
    }
}

impl Counts {
    pub(super) fn withhold(&mut self, why: Withheld) {
        *match why {
            Withheld::Paused => &mut self.paused,
            _ if why.is_unshared() => &mut self.unshared,
            _ => &mut self.ignored,
        } += 1;
    }

    /// Whether nothing was found that is or could have been an entry.
    pub(super) fn is_empty(&self) -> bool {
        self.event_types.is_empty()
            && self.rejected + self.ignored + self.unshared + self.paused + self.running == 0
    }

    fn tally(&self) -> String {
        output::tally([
            (self.stored, "stored"),
            (self.private, "of them in the private loom"),
            (self.corrected, "corrected"),
            (self.duplicate, "stored already"),
            (self.conflict, "in conflict"),
            (self.rejected, "rejected"),
            (
                self.masked,
                if self.masked == 1 { "credential masked" } else { "credentials masked" },
            ),
            (self.skipped, "unreadable and skipped"),
            (self.unknown, "of an unknown kind and skipped"),
            (self.ignored, "in an ignored project"),
            (self.unshared, "in a project that is not shared"),
            (self.paused, "left out by a pause"),
            (self.running, "still running and left for the next import"),
        ])
    }

    fn print(&self, what: &str, format: &str) -> io::Result<()> {
        say!("{what} ({format}): {}", self.tally())?;
        if format == "loom" || self.event_types.is_empty() {
            return Ok(());
        }
        let of =
            |event_type, noun| count(self.event_types.get(event_type).copied().unwrap_or(0), noun);
        say!(
            "    {}, {}, {} ({} failed), {} changed",
            of(event_type::PROMPT, "prompt"),
            of(event_type::MODEL_RESPONSE, "reply"),
            of(event_type::TOOL_CALL, "tool call"),
            self.failed_calls,
            count(self.files_changed, "file")
        )
    }
}
