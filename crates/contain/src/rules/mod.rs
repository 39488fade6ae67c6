//! Judges a command by its text.
//!
//! This catches slips, not intent: a script in a file, or a path in a variable, gets past it. The
//! kernel is what contains a command.

mod approval;
mod deny;
mod destruction;

use std::path::{Component, Path, PathBuf};

pub use self::{
    approval::approvals,
    deny::{Denial, denial},
    destruction::destruction,
};
use loom_shell::Call;

/// The folders that a `find` deletes under, if it deletes.
fn swept_by(find: &Call) -> Vec<&str> {
    let words = || find.arguments.iter().map(String::as_str);
    if !words().any(|word| matches!(word, "-delete" | "rm")) {
        return Vec::new();
    }
    let starts = words().skip_while(|word| matches!(*word, "-H" | "-L" | "-P"));
    let starts: Vec<_> = starts.take_while(|word| !word.starts_with(['-', '(', '!'])).collect();
    if starts.is_empty() { vec!["."] } else { starts }
}

/// Without its `.` and `..`.
fn tidied(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(tidy.pop()),
            Component::CurDir => {}
            _ => tidy.push(part),
        }
    }
    tidy
}

/// A script for a test, which only reads it.
#[cfg(test)]
fn read(text: &str) -> crate::Script {
    crate::Script::of(&["bash", "-o", "pipefail", "-ec", text].map(Into::into))
}
