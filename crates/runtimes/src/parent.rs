//! The process that runs a hook. Some runtimes show only there that nobody is at them.

use std::{io, os::unix::process::parent_id, path::Path};

/// Its arguments. Except on Linux, one with spaces in it comes as several.
pub(crate) fn command_line() -> Vec<String> {
    let line = read_command_line().unwrap_or_default();
    let separator = if cfg!(target_os = "linux") { '\0' } else { ' ' };
    String::from_utf8_lossy(&line).split(separator).map(Into::into).collect()
}

pub(crate) fn is_option(word: &str, names: &[&str]) -> bool {
    word.split('=').next().is_some_and(|name| names.contains(&name))
}

/// Whether it is `program`, with a task from `-p` or from a pipe. An editor's pipe brings what a person types.
pub(crate) fn has_task(program: &str) -> bool {
    let line = command_line();
    let is_program = |word: &String| Path::new(word).file_stem().is_some_and(|it| it == program);
    let has = |names| line.iter().any(|word| is_option(word, names));
    line.iter().any(is_program)
        && (has(&["-p", "--prompt"]) || (is_piped() && !has(&["--acp", "--experimental-acp"])))
}

#[cfg(target_os = "linux")]
fn read_command_line() -> io::Result<Vec<u8>> {
    std::fs::read(format!("/proc/{}/cmdline", parent_id()))
}

#[cfg(target_os = "linux")]
fn is_piped() -> bool {
    let is_terminal = |path: &str| path.starts_with("/dev/pts/") || path.starts_with("/dev/tty");
    let input = std::fs::read_link(format!("/proc/{}/fd/0", parent_id()));
    input.is_ok_and(|path| !is_terminal(&path.to_string_lossy()))
}

#[cfg(not(target_os = "linux"))]
fn read_command_line() -> io::Result<Vec<u8>> {
    ps("args=")
}

/// Only that it has no terminal at all can be seen here.
#[cfg(not(target_os = "linux"))]
fn is_piped() -> bool {
    ps("tty=").is_ok_and(|name| name.starts_with(b"?"))
}

#[cfg(not(target_os = "linux"))]
fn ps(field: &str) -> io::Result<Vec<u8>> {
    let mut ps = std::process::Command::new("ps");
    Ok(ps.args(["-o", field, "-p", &parent_id().to_string()]).output()?.stdout)
}
