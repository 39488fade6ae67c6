//! `loom uninstall`.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, bail, ensure};
use loom_runtimes::{
    Runtime,
    connect::{Role, Service},
};
use serde::Serialize;

use super::{Context, connect};
use crate::{
    cli::Uninstall,
    exit::{self, Exit},
    output,
};

/// All that Loom makes in its home. A folder with anything else is the user's too, and is never erased.
const IN_HOME: &str = ".DS_Store .lock cache decisions digest.key dreams entities hooks index jobs ledger.jsonl locked log \
    logins loom.toml loom.toml.before-restore models operator.json package-caches paused.json plugins prices.toml private-queue queue \
    room routes.toml runner.log server-in-use server.lock server.log sharing.json snapshots witness.key worktrees";
/// A folder with none of these has never been a home.
const MARKS: [&str; 5] = ["log/FORMAT", "logins", "queue", "server.lock", "sharing.json"];

#[derive(Default, Serialize)]
struct Report {
    dry_run: bool,
    disconnected: Vec<Runtime>,
    /// The files of the services that were removed.
    services: Vec<PathBuf>,
    home: PathBuf,
    is_erased: bool,
}

pub(super) fn run(context: &Context, arguments: &Uninstall) -> Result<Exit> {
    let &Uninstall { purge, yes, dry_run } = arguments;
    let home = context.settings.home();
    let launch = connect::launch(context)?;
    let services = [Role::RUNNER, Role::SERVER].map(|role| Service::new(role, &launch, home));
    let services: Vec<_> = services.into_iter().flatten().filter(Service::is_installed).collect();
    if purge {
        check_home(context, &services).context("nothing was changed")?;
    }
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
    for service in services {
        if !dry_run {
            service.uninstall()?;
        }
        report.services.push(service.path);
    }
    if purge && home.exists() {
        ensure!(exit == Exit::Done, "a runtime is still connected, so the home is not erased");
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

/// Whether to erase the home is to erase all of Loom's data, and nothing else.
fn check_home(context: &Context, services: &[Service]) -> Result<()> {
    let (home, queues) = (context.settings.home(), context.settings.queues().dir());
    for service in services {
        let file = service.path.display();
        ensure!(service.is_of_this_home()?, "{file} runs another home; name that with --home");
    }
    let by_hand = "run `loom uninstall` without --purge, and delete the data yourself";
    ensure!(
        queues.starts_with(home) || !queues.exists(),
        "the queues are outside the home, in {}; {by_hand}",
        queues.display()
    );
    if !home.exists() {
        return Ok(());
    }
    for file in fs::read_dir(home).with_context(|| home.display().to_string())? {
        let (name, path) = file.map(|file| (file.file_name(), file.path()))?;
        ensure!(!path.is_symlink(), "{} is a link to another place; {by_hand}", path.display());
        let is_own = IN_HOME.split_whitespace().any(|own| name == own);
        ensure!(is_own, "{} is not Loom's; {by_hand}", path.display());
    }
    let is_home = MARKS.iter().any(|mark| home.join(mark).exists());
    ensure!(is_home, "{} holds no loom; {by_hand}", home.display());
    Ok(())
}

fn erase(home: &Path) -> Result<()> {
    let lock = File::open(home.join("server.lock")).ok();
    ensure!(
        lock.as_ref().is_none_or(|lock| lock.try_lock().is_ok()),
        "a server still uses it, so it is not erased; stop that, and run this again"
    );
    Ok(fs::remove_dir_all(home.canonicalize()?)?)
}

impl Report {
    fn print(&self) -> std::io::Result<()> {
        let verb = |done, planned| if self.dry_run { planned } else { done };
        for runtime in &self.disconnected {
            say!("{} {runtime}.", verb("Disconnected", "Would disconnect"))?;
        }
        for file in &self.services {
            say!(
                "{} the service in {}.",
                verb("Stopped and removed", "Would remove"),
                file.display()
            )?;
        }
        if self.disconnected.is_empty() && self.services.is_empty() {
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
