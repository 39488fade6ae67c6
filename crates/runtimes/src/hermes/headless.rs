//! Tells a run of Hermes that nobody is at.

use std::os::unix::process::parent_id;

/// Whether programs, and not people, write to a platform.
pub(super) fn is_for_programs(platform: Option<&str>) -> bool {
    platform.is_some_and(|name| name == "api_server" || name.ends_with("webhook"))
}

/// Whether the Hermes that runs this hook was given its task on its command line. Nothing else shows that.
pub(super) fn has_query() -> bool {
    let line = command_line(parent_id()).unwrap_or_default();
    let line = String::from_utf8_lossy(&line);
    let mut words = line.split(['\0', ' ']).skip_while(|word| !word.contains("hermes"));
    words.any(|word| matches!(word.split('=').next(), Some("-q" | "--query")))
}

#[cfg(target_os = "linux")]
fn command_line(process: u32) -> std::io::Result<Vec<u8>> {
    std::fs::read(format!("/proc/{process}/cmdline"))
}

#[cfg(not(target_os = "linux"))]
fn command_line(process: u32) -> std::io::Result<Vec<u8>> {
    let mut ps = std::process::Command::new("ps");
    Ok(ps.args(["-o", "args=", "-p", &process.to_string()]).output()?.stdout)
}
