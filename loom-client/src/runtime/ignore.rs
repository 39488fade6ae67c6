//! The projects that the user keeps out of the loom.

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
};

use loom_schemas::turn::project_of_remote;
use wildmatch::WildMatch;

use crate::{
    Settings,
    project::names_around,
    settings::{read_json, write_json},
};

/// Projects and folders from which nothing is captured or imported.
#[derive(Clone, Debug, Default)]
pub struct Ignored {
    patterns: Vec<WildMatch>,
    /// Folders that were ignored, with the names that made them so. Once a worktree is gone,
    /// nothing else says whose it was.
    remembered: BTreeMap<String, Vec<String>>,
    file: PathBuf,
}

impl Ignored {
    /// Those that the settings list.
    pub fn of(settings: &Settings) -> Self {
        let patterns: Vec<_> =
            settings.ignore_projects().iter().flat_map(|it| compile(it)).collect();
        let file = settings.home().join("hooks/ignored.json");
        let remembered = if patterns.is_empty() { None } else { read_json(&file).ok().flatten() };
        Self { patterns, remembered: remembered.unwrap_or_default(), file }
    }

    /// Whether a project or a path is listed, or lies within one that is.
    pub(super) fn lists(&self, name: &str) -> bool {
        let mut within = name.match_indices('/').map(|(at, _)| &name[..at]).chain([name]);
        within.any(|name| self.patterns.iter().any(|pattern| pattern.matches(name)))
    }

    /// Whether a folder is listed, or any repository around it.
    pub(super) fn covers(&mut self, folder: &str) -> bool {
        if self.is_empty() || folder.is_empty() {
            return false;
        }
        let mut earlier = self.remembered.get(folder).into_iter().flatten();
        if self.lists(folder) || earlier.any(|name| self.lists(name)) {
            return true;
        }
        let names = names_around(Path::new(folder));
        let is_listed = names.iter().any(|name| self.lists(name));
        if is_listed {
            self.remembered.insert(folder.to_owned(), names);
            // The folder is ignored now, whether or not that can be remembered.
            let _ = write_json(&self.file, &self.remembered);
        }
        is_listed
    }

    pub(super) fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }
}

/// A pattern is a project, a git remote or a folder, in which `*` stands for any text.
fn compile(pattern: &str) -> Vec<WildMatch> {
    let pattern = match (pattern.trim().strip_prefix('~'), env::home_dir()) {
        (Some(rest), Some(home)) => format!("{}{rest}", home.display()),
        _ => pattern.trim().to_owned(),
    };
    // A runtime reports its folder with links resolved.
    let path = Path::new(&pattern);
    let resolved = path.ancestors().filter(|dir| dir.is_absolute()).find_map(|dir| {
        Some(dir.canonicalize().ok()?.join(path.strip_prefix(dir).ok()?).display().to_string())
    });
    let spellings = [project_of_remote(&pattern), resolved, Some(pattern)].into_iter().flatten();
    spellings.map(|it| WildMatch::new_case_insensitive(it.trim_end_matches('/'))).collect()
}
