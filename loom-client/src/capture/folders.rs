//! The names of folders, and those that are remembered for when a folder cannot be asked.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    path::{Path, PathBuf},
    sync::{LazyLock, Mutex, PoisonError},
};

use loom_schemas::turn::Call;

use super::remotes::Aliases;
use crate::{
    project::Repository,
    settings::{read_json, write_json},
};

#[derive(Debug, Default)]
pub(super) struct Folders {
    /// The names of folders that were kept out. Once a worktree is gone, nothing else says whose it was.
    ignored: Remembered,
    /// The folders by which projects are shared, since an entry names only its project.
    shared: Remembered,
}

impl Folders {
    pub(super) fn of(home: &Path) -> Self {
        let [ignored, shared] =
            ["hooks/ignored.json", "hooks/shared.json"].map(|file| Remembered::at(home.join(file)));
        Self { ignored, shared }
    }

    /// Whether a folder is listed, or any repository around it.
    pub(super) fn is_named(
        &self,
        folder: &Path,
        aliases: &Aliases,
        is_listed: impl Fn(&str) -> bool,
    ) -> bool {
        let path = folder.to_string_lossy();
        if is_listed(&path) || self.ignored.get(&path).iter().any(|name| is_listed(name)) {
            return true;
        }
        let names = |it: Repository| {
            let remotes: Vec<_> =
                it.remotes.iter().flat_map(|url| aliases.projects_of(url, &it.config)).collect();
            remotes.into_iter().chain(it.project()).chain(it.main)
        };
        let names: Vec<_> = Repository::around(folder).flat_map(names).collect();
        let is_listed = names.iter().any(|name| is_listed(name));
        if is_listed && folder.is_dir() {
            self.ignored.set(&path, names);
        }
        is_listed
    }

    /// Whether a project is listed by its folder, or by the repository that it is a submodule of.
    pub(super) fn admits(
        &self,
        project: &str,
        folder: Option<&Path>,
        aliases: &Aliases,
        is_listed: impl Fn(&str) -> bool,
    ) -> bool {
        if self.shared.get(project).iter().any(|name| is_listed(name)) {
            return true;
        }
        let Some(folder) = folder else { return false };
        let mut names = vec![folder.to_string_lossy().into_owned()];
        for repository in Repository::around(folder) {
            names.extend(
                repository
                    .remotes
                    .first()
                    .into_iter()
                    .flat_map(|remote| aliases.projects_of(remote, &repository.config)),
            );
            names.extend(repository.main);
            if !repository.is_submodule {
                break;
            }
        }
        names.retain(|name| is_listed(name));
        let is_listed = !names.is_empty();
        if is_listed {
            self.shared.set(project, names);
        }
        is_listed
    }
}

type Names = BTreeMap<String, Vec<String>>;

/// A file of names, which is read when it is first needed.
#[derive(Debug, Default)]
struct Remembered {
    file: Option<PathBuf>,
    names: Mutex<Option<Names>>,
}

impl Remembered {
    fn at(file: PathBuf) -> Self {
        Self { file: Some(file), names: Mutex::default() }
    }

    fn get(&self, key: &str) -> Vec<String> {
        let mut names = self.names.lock().unwrap_or_else(PoisonError::into_inner);
        names.get_or_insert_with(|| self.read()).get(key).cloned().unwrap_or_default()
    }

    fn set(&self, key: &str, value: Vec<String>) {
        let mut known = self.names.lock().unwrap_or_else(PoisonError::into_inner);
        let names = known.get_or_insert_default();
        names.extend(self.read());
        names.insert(key.to_owned(), value);
        // The list holds for now, whether or not this can be remembered.
        let _ = self.file.as_ref().map(|file| write_json(file, names));
    }

    fn read(&self) -> Names {
        self.file.as_ref().and_then(|file| read_json(file).ok()?).unwrap_or_default()
    }
}

static HOME: LazyLock<Option<PathBuf>> = LazyLock::new(env::home_dir);

/// A path with the home folder in place of a `~` or a `$HOME` at its start.
pub(super) fn with_home(path: &str) -> String {
    let rest = ["~", "$HOME", "${HOME}"].iter().find_map(|home| path.strip_prefix(home));
    match (rest, &*HOME) {
        (Some(rest), Some(home)) => format!("{}{rest}", home.display()),
        _ => path.to_owned(),
    }
}

/// An absolute path with its links resolved, as far as it exists.
pub(super) fn resolved(path: &Path) -> Option<PathBuf> {
    let mut folders = path.ancestors().filter(|dir| dir.is_absolute());
    let whole = folders
        .find_map(|dir| Some(dir.canonicalize().ok()?.join(path.strip_prefix(dir).ok()?)))?;
    Some(whole.components().collect())
}

/// The paths that a call in `folder` may mean, from there and from each folder that it goes to.
pub fn reached_by(call: &Call, folder: &Path) -> BTreeSet<PathBuf> {
    const MOVES_FOLLOWED: usize = 8;
    let words: Vec<_> = call.paths().iter().map(|path| with_home(path)).collect();
    let mut folders = vec![folder.to_owned()];
    for pair in words.windows(2).filter(|it| matches!(&*it[0], "cd" | "pushd")).take(MOVES_FOLLOWED)
    {
        folders.push(folders[folders.len() - 1].join(&pair[1]));
    }
    let paths = folders.iter().flat_map(|folder| words.iter().map(|word| folder.join(word)));
    paths.collect::<BTreeSet<_>>().iter().filter_map(|path| resolved(path)).collect()
}

/// The project that a file belongs to, unless its repository is only how a tool was installed, or holds
/// the whole home folder.
pub fn owner_of(path: &Path) -> Option<String> {
    #[rustfmt::skip]
    const INSTALLERS: [&str; 20] = [
        ".asdf", ".bun", ".cache", ".cargo", ".claude/plugins", ".codex/plugins", ".fzf", ".goenv",
        ".hermes/hermes-agent", ".nodenv", ".nvm", ".oh-my-zsh", ".pi/agent/git", ".pub-cache", ".pyenv",
        ".rbenv", ".rustup", ".sdkman", ".tfenv", ".vcpkg",
    ];
    let repository = Repository::around(path).next()?;
    let main = Path::new(repository.main.as_ref()?);
    let in_home = HOME.as_deref().and_then(resolved).and_then(|home| main.strip_prefix(home).ok());
    let is_installed = match in_home {
        Some(rest) => {
            rest.as_os_str().is_empty() || INSTALLERS.iter().any(|folder| rest.starts_with(folder))
        }
        None => ["/opt/homebrew", "/usr", "/home/linuxbrew"].iter().any(|it| main.starts_with(it)),
    };
    repository.project().filter(|_| !is_installed)
}
