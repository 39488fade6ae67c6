//! Masked copies of the user's settings, for tools whose own files are hidden because they hold a key.
//!
//! Without its settings git would not run, and a package manager would turn to the public registry. A variable
//! gives each tool one file in place of all of the user's, so the copy must stand for all of those.

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

use loom_contain::{Error, Sandbox, user_files, with_home};
use loom_disk::{Disk, RealDisk};
use loom_schemas::{TurnId, encoding::text_of, mask};

const GIT_VARIABLE: &str = "GIT_CONFIG_GLOBAL";
/// In each list, a later file overrides an earlier one.
const GIT: [&str; 2] = [".config/git/config", ".gitconfig"];
const OTHERS: [(&str, &[&str]); 3] = [
    ("NPM_CONFIG_USERCONFIG", &[".npmrc"]),
    ("PIP_CONFIG_FILE", &[".pip/pip.conf", ".config/pip/pip.conf"]),
    ("UV_CONFIG_FILE", &[".config/uv/uv.toml"]),
];

/// No variable stands for these, and cargo stops at one that it cannot read, so a copy is mounted over each.
const CARGO: [&str; 4] =
    [".cargo/config", ".cargo/config.toml", "$CARGO_HOME/config", "$CARGO_HOME/config.toml"];

/// Makes the copies that a sandbox needs in `dir`, lets it read them, and returns the variables that name them.
pub(crate) fn replace(
    sandbox: &mut Sandbox,
    dir: &Path,
) -> Result<Vec<(OsString, Option<OsString>)>, Error> {
    let copy_of = |file: &Path| dir.join(TurnId::derive(&[&file.to_string_lossy()]).as_str());
    let (mut copies, mut variables, git_files) = (Vec::new(), Vec::new(), git_files());
    if git_files.iter().any(|file| sandbox.hides(file)) {
        let include = |file: &PathBuf| format!("[include]\n{}", path_line(&copy_of(file)));
        copies.extend(git_files.iter().map(|it| (copy_of(it), redirect_includes(it, copy_of))));
        copies.push((dir.join(GIT_VARIABLE), git_roots().iter().map(include).collect()));
        variables.push(GIT_VARIABLE);
    }
    for (variable, names) in OTHERS {
        let is_set =
            [variable, &variable.to_lowercase()].iter().any(|it| env::var_os(it).is_some());
        let files = user_files(names);
        if !is_set && files.iter().any(|file| sandbox.hides(file)) {
            let texts = files.iter().map(|file| read(file));
            let text = texts.reduce(|all, next| merge_ini(&format!("{all}\n{next}")));
            copies.push((dir.join(variable), text.unwrap_or_default()));
            variables.push(variable);
        }
    }
    for file in user_files(&CARGO) {
        let text = read(&file);
        if mask(&text) != text {
            sandbox.overlay(&file, &copy_of(&file));
            copies.push((copy_of(&file), text));
        }
    }
    for (copy, text) in copies {
        let masked = mask(&text);
        if read(&copy) != masked || !copy.exists() {
            let write =
                RealDisk.create_dir(dir).and_then(|()| RealDisk.replace(&copy, masked.as_bytes()));
            write
                .map_err(|error| Error::Path { path: copy.clone(), problem: error.to_string() })?;
        }
        sandbox.allow_reading(&copy)?;
    }
    Ok(variables.into_iter().map(|name| (name.into(), Some(dir.join(name).into()))).collect())
}

/// The user's settings for git, with all that those include under any condition.
pub(crate) fn git_files() -> Vec<PathBuf> {
    let (mut found, mut pending) = (Vec::new(), git_roots());
    while let Some(file) = pending.pop() {
        if file.is_file() && !found.contains(&file) {
            redirect_includes(&file, |included| {
                pending.push(included.to_owned());
                included.to_owned()
            });
            found.push(file);
        }
    }
    found
}

fn git_roots() -> Vec<PathBuf> {
    env::var_os(GIT_VARIABLE).map_or_else(|| user_files(&GIT), |file| vec![file.into()])
}

/// The text of a file of git's settings, in which each include names another file.
fn redirect_includes(file: &Path, mut other: impl FnMut(&Path) -> PathBuf) -> String {
    let (mut text, mut is_include) = (String::new(), false);
    for line in read(file).lines() {
        let mut setting = line.trim();
        if let Some(end) = setting.rfind(']').filter(|_| setting.starts_with('[')) {
            is_include = setting.to_lowercase().starts_with("[include");
            setting = &setting[end + 1..];
        }
        match setting.split_once('=') {
            Some((key, value)) if is_include && key.trim().eq_ignore_ascii_case("path") => {
                let quoted = value.trim().strip_prefix('"').and_then(|it| it.split('"').next());
                let named = quoted.or(value.split(['#', ';']).next().map(str::trim));
                let path = file.with_file_name(with_home(named.unwrap_or_default()));
                // Without `..`, a circle of includes comes back to a name that it has had.
                let path = if path.iter().any(|it| it == "..") {
                    path.canonicalize().unwrap_or(path)
                } else {
                    path
                };
                text.push_str(line.trim().strip_suffix(setting).unwrap_or_default());
                text.push_str(&path_line(&other(&path)));
            }
            _ => text.extend([line, "\n"]),
        }
    }
    text
}

fn path_line(file: &Path) -> String {
    format!("path = \"{}\"\n", file.to_string_lossy().replace('\\', r"\\").replace('"', "\\\""))
}

/// Each section and key once, with its last value, since pip refuses a file that repeats one.
fn merge_ini(text: &str) -> String {
    let mut sections = BTreeMap::<&str, BTreeMap<&str, Vec<&str>>>::new();
    let (mut section, mut key) = ("", "");
    for line in text.lines().filter(|line| !line.trim_start().starts_with(['#', ';'])) {
        if line.starts_with('[') {
            (section, key) = (line.trim(), "");
            continue;
        }
        let settings = sections.entry(section).or_default();
        if line.starts_with(|c: char| !c.is_whitespace()) {
            key = line.split(['=', ':']).next().unwrap_or_default().trim();
            settings.remove(key);
        }
        settings.entry(key).or_default().push(line);
    }
    let lines = sections.into_iter().flat_map(|(section, settings)| {
        [section].into_iter().chain(settings.into_values().flatten())
    });
    lines.flat_map(|line| [line, "\n"]).collect()
}

fn read(file: &Path) -> String {
    text_of(&fs::read(file).unwrap_or_default()).into_owned()
}
