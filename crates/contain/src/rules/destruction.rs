//! The commands that destroy work, and what to save from them.

use std::path::{Path, PathBuf};

use super::{swept_by, tidied};
use loom_shell::Call;

use crate::{Root, Script, snapshot::Extent, with_home};

/// Git's own options that take a value.
const GIT_OPTIONS: &str = "-C -c --git-dir --work-tree";
const PATTERN: [char; 4] = ['*', '?', '[', '{'];
/// Stands for operands that the text does not give.
const UNKNOWN: &str = "$@";
/// How many working folders are followed through a script's `cd`s.
const MOST_DIRS: usize = 64;

/// What to save first, if the command destroys work when it is run in `dir`.
pub fn destruction(script: &Script, root: &Root, dir: &Path) -> Option<Extent> {
    // A `cd` may fail or be in a subshell, so each folder so far may be the working one.
    let (mut dirs, mut extent) = (vec![dir.to_owned()], None);
    for call in &script.calls {
        if matches!(call.name(), "cd" | "pushd") {
            let to = with_home(call.operands().next().unwrap_or("~"));
            let to = if dirs.len() < MOST_DIRS { to.as_path() } else { Path::new(UNKNOWN) };
            let reached: Vec<_> = dirs.iter().take(MOST_DIRS).map(|dir| dir.join(to)).collect();
            dirs.extend(reached);
        }
        let Some(operands) = destroyed_by(call) else { continue };
        let extent = extent.get_or_insert_with(Extent::default);
        for operand in operands {
            for dir in &dirs {
                widen(extent, root.path(), &dir.join(with_home(operand)));
            }
        }
    }
    extent
}

/// If it destroys work, the paths that it names for that.
fn destroyed_by(call: &Call) -> Option<Vec<&str>> {
    let operands: Vec<_> = call.operands().collect();
    let has_word = |word: &str| call.arguments.iter().any(|argument| argument.starts_with(word));
    match call.name() {
        "rm" if call.has("rR", "recursive") && operands.is_empty() => Some(vec![UNKNOWN]),
        "rm" if call.has("rR", "recursive") => Some(operands),
        "rm" if operands.iter().any(|operand| operand.contains('*')) => Some(operands),
        "shred" => Some(operands),
        "find" => Some(swept_by(call)).filter(|starts| !starts.is_empty()),
        "rsync" if has_word("--delete") => Some(operands.last().copied().into_iter().collect()),
        "git" => destroyed_by_git(call.after_options(GIT_OPTIONS)?),
        _ => None,
    }
}

fn destroyed_by_git(mut git: Call) -> Option<Vec<&'static str>> {
    let destroys = match git.program.as_str() {
        "clean" => {
            // What follows -e is a pattern, and not more options.
            for bunch in git.arguments.iter_mut().filter(|word| !word.starts_with("--")) {
                bunch.truncate(bunch.find('e').unwrap_or(bunch.len()));
            }
            let ignored = if git.has("xX", "") { vec!["*"] } else { Vec::new() };
            return (!git.has("n", "dry-run")).then_some(ignored);
        }
        "reset" => git.has("", "hard"),
        "restore" => !git.has("S", "staged") || git.has("W", "worktree"),
        "switch" => git.has("f", "force") || git.has("", "discard-changes"),
        // Its operand may be a branch or a file, and only git knows which.
        "checkout" => !git.has("bB", "orphan") || git.has("f", "force"),
        "rm" => git.has("f", "force"),
        _ => false,
    };
    destroys.then(Vec::new)
}

/// Takes in all that `path`, with its patterns and variables, may stand for.
fn widen(extent: &mut Extent, root: &Path, path: &Path) {
    let written = path.strip_prefix(root).unwrap_or(path).to_string_lossy();
    if written.contains(['$', '`']) || written.contains("{}") {
        *extent = Extent::everything();
        return;
    }
    let path = tidied(path);
    let Ok(inside) = path.strip_prefix(root) else {
        let plain: PathBuf = path.iter().take_while(|part| !is_pattern(part)).collect();
        if root.starts_with(plain) {
            *extent = Extent::everything();
        }
        return;
    };
    // A plain `*` passes over the names that begin with a dot.
    let may_be_git = |name: &std::ffi::OsStr| {
        name == ".git" || (is_pattern(name) && name.to_string_lossy().starts_with(['.', '{']))
    };
    extent.history |= inside.iter().next().is_none_or(may_be_git);
    extent.named.insert(inside.iter().take_while(|part| !is_pattern(part)).collect());
}

fn is_pattern(name: &std::ffi::OsStr) -> bool {
    name.to_string_lossy().contains(PATTERN)
}

#[cfg(test)]
mod tests {
    use super::{super::read, *};

    fn extent(text: &str) -> Option<Extent> {
        let dir = tempfile::TempDir::new().unwrap();
        let root = Root::new(dir.path()).unwrap();
        destruction(&read(text), &root, root.path())
    }

    #[test]
    fn history_is_saved_from_whatever_may_reach_it() {
        for text in [
            "rm -rf .git",
            "rm -r ./",
            "git clean -f; rm -rf a/../.git",
            "rm -rf .git/*",
            "rm .git/objects/*/*",
            "rm -rf \"$PWD/.git\"",
            "cd src && rm -rf ../.git",
            "cd $there; rm -r x",
            "rm -rf * .[!.]*",
            "rm -rf ../*",
            "find . -mindepth 1 -delete",
            "ls -A | xargs -n 1 rm -rf",
            "rsync -a --delete /empty/ ./",
            "rm -rf 2>/dev/null .git",
        ] {
            assert!(extent(text).unwrap().history, "{text}");
        }
    }

    #[test]
    fn other_commands_that_destroy_work_have_what_they_name_saved() {
        for (text, named) in [
            ("rm -r src docs/old", &["docs/old", "src"][..]),
            ("rm *.rs", &[""]),
            ("cd src; rm -r a/*.rs", &["a", "src/a"]),
            ("find build -delete", &["build"]),
            ("git -C . -c a=b clean -fdx", &[""]),
            ("git clean -f -enode_modules", &[]),
            ("git reset --hard HEAD~1", &[]),
            ("git checkout -- .", &[]),
            ("git restore a", &[]),
        ] {
            let expected = Extent { history: false, named: named.iter().map(Into::into).collect() };
            assert_eq!(extent(text), Some(expected), "{text}");
        }
        for text in ["rm a", "git reset", "git clean -n", "git checkout -b x", "git restore -S a"] {
            assert_eq!(extent(text), None, "{text}");
        }
    }
}
