//! `loom upgrade`, which runs the installer that came with this version.

use std::{
    env, fs,
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context as _, Result, bail, ensure};
use semver::Version;
use serde_json::json;

use super::Context;
use crate::{cli::Upgrade, exit::Exit};

const INSTALLER: &str = include_str!("../../install.sh");
/// The installer leaves this beside the program, with the address that it came from.
const RECEIPT: &str = ".loom-address";

pub(super) fn run(context: &Context, Upgrade { address }: Upgrade) -> Result<Exit> {
    let program = env::current_exe()?.canonicalize()?;
    let folder = program.parent().context("the program is in no folder")?;
    let last = fs::read_to_string(folder.join(RECEIPT)).ok().with_context(|| {
        format!(
            "{} was not installed from an archive; upgrade it with whatever installed it, and then run `loom setup`",
            program.display()
        )
    })?;
    // Beside the program, so that a rename replaces that whole or not at all.
    let stage = tempfile::tempdir_in(folder).with_context(|| folder.display().to_string())?;
    let installed = Command::new("sh")
        .args(["-c", INSTALLER, "install.sh", address.as_deref().unwrap_or(last.trim_end())])
        .arg(stage.path())
        .stdin(Stdio::null())
        .output()
        .context("sh")?;
    if !installed.status.success() {
        bail!(
            "{}",
            String::from_utf8_lossy(&installed.stderr).trim().trim_start_matches("error: ")
        );
    }
    let new = stage.path().join("loom");
    let (from, to) = (Version::parse(env!("CARGO_PKG_VERSION"))?, version_of(&new)?);
    ensure!(
        to >= from,
        "that address has {to}, which is older than {from} and may not open its data"
    );
    let is_replaced = fs::read(&new)? != fs::read(&program)?;
    if is_replaced {
        fs::rename(new, &program)?;
    }
    fs::rename(stage.path().join(RECEIPT), folder.join(RECEIPT))?;
    let report =
        json!({"from": from.to_string(), "to": to.to_string(), "is_replaced": is_replaced});
    context.print(&report, || {
        if is_replaced {
            say!("Replaced {from} with {to}. Run `loom setup`, which restarts the server and renews the hooks.")
        } else {
            say!("Loom {from} is the newest at that address.")
        }
    })
}

fn version_of(program: &Path) -> Result<Version> {
    let printed = Command::new(program).arg("--version").output()?.stdout;
    let version = String::from_utf8(printed)?.split_whitespace().nth(1).map(Version::parse);
    Ok(version.context("the new program tells no version")??)
}
