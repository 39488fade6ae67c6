//! `loom uninstall`.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, bail, ensure};
use loom_runtimes::{Runtime, connect::Service};
use serde::Serialize;

use super::{Context, connect};
use crate::{
    cli::Uninstall,
    exit::{self, Exit},
    output,
};

/// All that Loom makes in its home. The user may have chosen a folder that has other things too.
const IN_HOME: &str = ".lock cache digest.key dreams entities hooks index ledger.jsonl locked log \
    logins loom.toml loom.toml.before-restore models operator.json paused.json prices.toml private-queue queue \
    routes.toml server-in-use server.lock server.log sharing.json snapshots witness.key";
/// A folder with none of these has never been a home.
const MARKS: [&str; 3] = ["server.lock", "sharing.json", "log/FORMAT"];

#[derive(Default, Serialize)]
struct Report {
    dry_run: bool,
    disconnected: Vec<Runtime>,
    /// The file of the service that was removed.
    service: Option<PathBuf>,
    home: PathBuf,
    is_erased: bool,
}

pub(super) fn run(context: &Context, arguments: &Uninstall) -> Result<Exit> {
    let &Uninstall { purge, yes, dry_run } = arguments;
    let home = context.settings.home();
    if purge && !dry_run && !yes {
        let question =
            format!("Erase the memory, queues and settings in {} for good?", home.display());
        match output::ask(question)? {
            Some(true) => {}
            Some(false) => bail!("nothing was changed"),
            None => bail!("--purge erases {} for good; add --yes to mean that", home.display()),
        }
    }
    let (mut report, mut exit) =
        (Report { dry_run, home: home.into(), ..Report::default() }, Exit::Done);
    for &runtime in Runtime::ALL {
        match disconnect(runtime, dry_run) {
            Ok(was_connected) => report.disconnected.extend(was_connected.then_some(runtime)),
            Err(error) => exit = exit.max(exit::report(&error)),
        }
    }
    let service = Service::new(&connect::launch(context)?, home).filter(Service::is_installed);
    if let Some(service) = service {
        if !dry_run {
            service.uninstall()?;
        }
        report.service = Some(service.path);
    }
    if purge && exit == Exit::Done && MARKS.iter().any(|mark| home.join(mark).exists()) {
        if !dry_run {
            erase(home).with_context(|| home.display().to_string())?;
        }
        report.is_erased = true;
    }
    context.print(&report, || report.print())?;
    Ok(exit)
}

fn disconnect(runtime: Runtime, dry_run: bool) -> Result<bool> {
    let plan = loom_runtimes::connect::disconnect(runtime)?;
    if !dry_run {
        plan.apply()?;
    }
    Ok(!plan.changes.is_empty())
}

fn erase(home: &Path) -> Result<()> {
    let lock = File::open(home.join("server.lock")).ok();
    ensure!(
        lock.as_ref().is_none_or(|lock| lock.try_lock().is_ok()),
        "a server still uses it, so it is not erased; stop that, and run this again"
    );
    for path in IN_HOME.split_whitespace().map(|name| home.join(name)) {
        match path.symlink_metadata() {
            Ok(found) if found.is_dir() => fs::remove_dir_all(path)?,
            Ok(_) => fs::remove_file(path)?,
            Err(_) => {}
        }
    }
    if fs::remove_dir(home).is_err() {
        note!("{} has files that are not Loom's, and those stay.", home.display());
    }
    Ok(())
}

impl Report {
    fn print(&self) -> std::io::Result<()> {
        let verb = |done, planned| if self.dry_run { planned } else { done };
        for runtime in &self.disconnected {
            say!("{} {runtime}.", verb("Disconnected", "Would disconnect"))?;
        }
        if let Some(file) = &self.service {
            say!(
                "{} the service in {}.",
                verb("Stopped and removed", "Would remove"),
                file.display()
            )?;
        }
        if self.disconnected.is_empty() && self.service.is_none() {
            say!("No runtime is connected, and no service is installed.")?;
        }
        let home = self.home.display();
        if self.is_erased {
            say!("{} {home}.", verb("Erased", "Would erase"))?;
        } else if self.home.exists() {
            say!("Your memory stays in {home}. `loom uninstall --purge` erases it.")?;
        }
        say!("The program stays. Delete it, or remove it with whatever installed it.")
    }
}
