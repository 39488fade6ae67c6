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
    let (remote, main) = dir.ancestors().find_map(repository_at)?;
    remote.or(main)
}

/// The same, or outside any repository the folder's own path.
pub fn project_of(dir: &Path) -> String {
    repository_of(dir).unwrap_or_else(|| dir.to_string_lossy().into())
}

/// Every name of every repository around `dir`.
#[cfg(feature = "runtimes")]
pub(crate) fn names_around(dir: &Path) -> Vec<String> {
    let repositories = dir.ancestors().filter(|dir| dir.is_absolute()).filter_map(repository_at);
    repositories.flat_map(|(remote, main)| remote.into_iter().chain(main)).collect()
}

/// A checkout's remote, and the path of its main checkout.
fn repository_at(checkout: &Path) -> Option<(Option<String>, Option<String>)> {
    let git_dir = git_dir(checkout)?;
    let shared = pointed_to(&git_dir.join("commondir"), "").unwrap_or(git_dir);
    let config = fs::read_to_string(shared.join("config")).unwrap_or_default();
    let main = shared.canonicalize().ok().and_then(|shared| {
        let main = if shared.ends_with(".git") { shared.parent()? } else { checkout };
        Some(main.to_string_lossy().into_owned())
    });
    Some((remote_url(&config).and_then(project_of_remote), main))
}

fn git_dir(checkout: &Path) -> Option<PathBuf> {
    let git = checkout.join(".git");
    if git.is_dir() { Some(git) } else { pointed_to(&git, "gitdir:") }
}

/// The path that a file holds after `prefix`, taken from the file's own folder.
fn pointed_to(file: &Path, prefix: &str) -> Option<PathBuf> {
    Some(file.parent()?.join(fs::read_to_string(file).ok()?.strip_prefix(prefix)?.trim()))
}

/// The address of `origin`, or else of the first remote.
fn remote_url(config: &str) -> Option<&str> {
    let mut section = "";
    let mut remotes = Vec::new();
    for line in config.lines().map(str::trim) {
        if line.starts_with('[') {
            section = line;
        } else if let Some((key, url)) = line.split_once('=')
            && section.starts_with("[remote ")
            && key.trim() == "url"
        {
            remotes.push((section, url.trim().trim_matches('"')));
        }
    }
    let origin = remotes.iter().find(|(section, _)| section.contains("\"origin\""));
    origin.or(remotes.first()).map(|(_, url)| *url)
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
