//! Package caches of the sandbox's own.
//!
//! What is in the user's caches is later run outside the sandbox, so they stay read-only. Package
//! managers are pointed at another folder, which nothing outside uses.

use std::{
    env,
    ffi::OsString,
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

const CARGO_HOME: &str = "CARGO_HOME";
/// Each variable, with the folder that it is given.
const VARIABLES: [(&str, &str); 11] = [
    ("BUN_INSTALL_CACHE_DIR", "bun"),
    (CARGO_HOME, "cargo"),
    ("DENO_DIR", "deno"),
    ("GOCACHE", "go-build"),
    ("GOMODCACHE", "go-mod"),
    ("npm_config_cache", "npm"),
    ("PIP_CACHE_DIR", "pip"),
    ("POETRY_CACHE_DIR", "poetry"),
    ("UV_CACHE_DIR", "uv"),
    ("YARN_CACHE_FOLDER", "yarn"),
    ("YARN_GLOBAL_FOLDER", "yarn-global"),
];
/// What cargo is lent of the user's own: its settings, and the crates that it has fetched.
const LENT: [&str; 4] = ["config", "config.toml", "registry/cache", "registry/index"];

/// Makes the caches in `dir` ready for `command`, and returns the variables that name them. Call it only
/// inside the sandbox: an earlier command may have left symlinks there.
pub(crate) fn prepare(
    dir: &Path,
    writable: &[PathBuf],
    command: &[OsString],
) -> Vec<(&'static str, PathBuf)> {
    let own = env::var_os(CARGO_HOME)
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cargo")));
    let own = own.and_then(|own| own.canonicalize().ok());
    let is_granted = own
        .as_ref()
        .is_some_and(|own| writable.iter().any(|it| own.join("registry").starts_with(it)));
    let may_run_cargo = Path::new("Cargo.toml").exists()
        || command.iter().any(|word| word.to_string_lossy().contains("cargo"));
    if let Some(own) = own.filter(|_| may_run_cargo && !is_granted) {
        lend(&own, &dir.join("cargo"));
    }
    let variables = VARIABLES.into_iter().filter(|(name, _)| !(*name == CARGO_HOME && is_granted));
    variables.map(|(name, folder)| (name, dir.join(folder))).collect()
}

/// Links each file, so that a build needs the network no more than it would outside. Whatever fails
/// here, cargo fetches anew.
fn lend(from: &Path, to: &Path) {
    for part in LENT {
        let links = WalkDir::new(to.join(part)).follow_root_links(false).into_iter();
        let links = links.flatten().map(walkdir::DirEntry::into_path);
        // Cargo would try to write through one whose file has been cleaned away.
        links.filter(|link| !link.exists()).for_each(|link| drop(fs::remove_file(link)));
        // An index that is a git repository is of no use without the right to change it.
        let found =
            WalkDir::new(from.join(part)).into_iter().filter_entry(|it| it.file_name() != ".git");
        for entry in found.flatten() {
            let link = to.join(entry.path().strip_prefix(from).unwrap_or(Path::new("")));
            let _ = if entry.file_type().is_dir() {
                fs::create_dir_all(link)
            } else if entry.depth() == 0 {
                fs::create_dir_all(to).and_then(|()| symlink(entry.path(), link))
            } else {
                symlink(entry.path(), link)
            };
        }
    }
}
