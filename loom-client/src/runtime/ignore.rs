//! The projects that the user keeps out of the loom.

use std::{env, path::Path};

use loom_schemas::turn::project_of_remote;
use wildmatch::WildMatch;

/// Projects and folders from which nothing is captured or imported.
#[derive(Clone, Debug, Default)]
pub struct Ignored(Vec<WildMatch>);

impl Ignored {
    /// Each pattern is a project, a git remote or a folder, in which `*` stands for any text.
    pub fn new(patterns: &[String]) -> Self {
        let spellings = patterns.iter().flat_map(|pattern| {
            let pattern = pattern.trim();
            let pattern = match (pattern.strip_prefix('~'), env::home_dir()) {
                (Some(rest), Some(home)) => format!("{}{rest}", home.display()),
                _ => pattern.to_owned(),
            };
            // A runtime reports its folder with links resolved.
            let resolved = Some(Path::new(&pattern)).filter(|path| path.is_absolute());
            let resolved = resolved.and_then(|path| path.canonicalize().ok());
            let resolved = resolved.map(|path| path.to_string_lossy().into_owned());
            [project_of_remote(&pattern), resolved, Some(pattern)]
        });
        let compile = |it: String| WildMatch::new_case_insensitive(it.trim_end_matches('/'));
        Self(spellings.flatten().map(compile).collect())
    }

    /// Whether a project or a folder is listed, or lies within one that is.
    pub fn covers(&self, name: &str) -> bool {
        let mut within = name.match_indices('/').map(|(at, _)| &name[..at]).chain([name]);
        within.any(|name| self.0.iter().any(|pattern| pattern.matches(name)))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
