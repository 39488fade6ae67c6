//! Names the project that a folder belongs to. It reads git's files, since starting git would take
//! longer than a whole write.

use std::{
    fs,
    path::{Path, PathBuf},
};

use loom_schemas::turn::project_of_remote;

/// The project of the git repository around `dir`: its remote as `host/owner/name`, or else the
/// path of its main checkout. All worktrees of a repository get the same.
pub fn repository_of(dir: &Path) -> Option<String> {
    dir.ancestors().find_map(Repository::at)?.project()
}

/// The same, or outside any repository the folder's own path.
pub fn project_of(dir: &Path) -> String {
    repository_of(dir).unwrap_or_else(|| dir.to_string_lossy().into())
}

pub(crate) struct Repository {
    /// The addresses of its remotes, `origin` first.
    pub(crate) remotes: Vec<String>,
    /// The path of its main checkout.
    pub(crate) main: Option<String>,
    pub(crate) config: String,
    pub(crate) is_submodule: bool,
}

impl Repository {
    /// Those that `path` lies in, the nearest first.
    pub(crate) fn around(path: &Path) -> impl Iterator<Item = Self> {
        path.ancestors().filter(|dir| dir.is_absolute()).filter_map(Self::at)
    }

    pub(crate) fn project(&self) -> Option<String> {
        self.remotes.first().and_then(|url| project_of_remote(url)).or_else(|| self.main.clone())
    }

    fn at(checkout: &Path) -> Option<Self> {
        let git_dir = git_dir(checkout)?;
        let shared = pointed_to(&git_dir.join("commondir"), "").unwrap_or(git_dir);
        let config = fs::read_to_string(shared.join("config")).unwrap_or_default();
        let main = shared.canonicalize().ok().and_then(|shared| {
            let main = if shared.ends_with(".git") { shared.parent()? } else { checkout };
            Some(main.to_string_lossy().into_owned())
        });
        let mut remotes: Vec<_> = git_settings(&config, "remote", "url").collect();
        remotes.sort_by_key(|(name, _)| *name != "origin");
        let remotes = remotes.into_iter().map(|(_, url)| url.to_owned()).collect();
        Some(Self {
            remotes,
            main,
            config,
            is_submodule: shared.to_string_lossy().contains(".git/modules/"),
        })
    }
}

fn git_dir(checkout: &Path) -> Option<PathBuf> {
    let git = checkout.join(".git");
    if git.is_dir() { Some(git) } else { pointed_to(&git, "gitdir:") }
}

/// The path that a file holds after `prefix`, taken from the file's own folder.
fn pointed_to(file: &Path, prefix: &str) -> Option<PathBuf> {
    Some(file.parent()?.join(fs::read_to_string(file).ok()?.strip_prefix(prefix)?.trim()))
}

/// Each value of `key` in the sections of one kind, with the name of its section.
pub(crate) fn git_settings<'a>(
    config: &'a str,
    kind: &'static str,
    key: &'static str,
) -> impl Iterator<Item = (&'a str, &'a str)> {
    let mut section = None;
    config.lines().map(str::trim).filter_map(move |line| {
        if let Some(header) = line.strip_prefix('[') {
            let named = header.split_once(' ').filter(|(it, _)| it.eq_ignore_ascii_case(kind));
            section = named.and_then(|(_, name)| name.split('"').nth(1));
            return None;
        }
        let (name, value) = line.split_once('=')?;
        Some((section?, value.trim().trim_matches('"')))
            .filter(|_| name.trim().eq_ignore_ascii_case(key))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worktree_shares_its_repositorys_project() {
        let root = tempfile::TempDir::new().unwrap();
        let [main, linked] =
            ["main", "linked"].map(|name| root.path().canonicalize().unwrap().join(name));
        let private = main.join(".git/worktrees/linked");
        fs::create_dir_all(&private).unwrap();
        fs::create_dir_all(linked.join("src")).unwrap();
        fs::write(private.join("commondir"), "../..\n").unwrap();
        fs::write(linked.join(".git"), format!("gitdir: {}\n", private.display())).unwrap();
        assert_eq!(repository_of(&linked.join("src")).as_deref(), main.to_str());

        let config = "[remote \"fork\"]\n\turl = git@example.com:me/edge\n[remote \"origin\"]\n\turl = git@example.com:acme/edge\n";
        fs::write(main.join(".git/config"), config).unwrap();
        assert_eq!(repository_of(&linked).unwrap(), "example.com/acme/edge");
    }
}
