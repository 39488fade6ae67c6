//! `loom backup`, `verify` and `restore`.

use std::{
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::Result;
use derive_more::Display;
use indicatif::ProgressBar;
use loom_schemas::text::{count, count_as};
use loom_server::{
    Database,
    backup::{self, Home, Place, Report},
};
use tokio::task::spawn_blocking;
use tokio_util::io::SyncIoBridge;
use walkdir::WalkDir;

use super::{Context, operate::with_server};
use crate::{cli, exit::Exit, output};

/// A [`Place`] that can be sent to another thread.
#[derive(Clone, Display)]
enum Location {
    #[display("{}", _0.display())]
    Folder(PathBuf),
    Database(Database),
}

impl Location {
    /// The database if there is one, else the home.
    fn of(context: &Context, database: Option<Database>) -> Self {
        database.map_or_else(|| Self::Folder(context.settings.home().to_owned()), Self::Database)
    }

    /// A mistyped URL is not taken for a folder, whose name would be printed with its password.
    fn named(name: PathBuf) -> loom_client::Result<Self> {
        let invalid =
            |problem| loom_client::Error::Setting(format!("the database's URL: {problem}"));
        match name.to_str().filter(|name| name.contains("://")) {
            Some(url) => url.parse().map(Self::Database).map_err(invalid),
            None => Ok(Self::Folder(name)),
        }
    }

    fn place(&self) -> Place<'_> {
        match self {
            Self::Folder(dir) => Place::Folder(dir),
            Self::Database(database) => Place::Database(database),
        }
    }

    fn progress(&self, what: &str) -> ProgressBar {
        match self {
            Self::Folder(dir) => reading(what, dir),
            Self::Database(_) => output::progress(&format!("{{spinner}} {what}, {{bytes}}"), 0),
        }
    }
}

pub(super) async fn backup(
    context: &Context,
    cli::Backup { dir, database_url }: cli::Backup,
) -> Result<Exit> {
    let done = format!("Backed up to {}, and verified", dir.display());
    let bar = || output::progress("{spinner} backing up, {bytes}", 0);
    let report = match database_url.map(|url| context.database(Some(url))).transpose()?.flatten() {
        Some(database) => {
            let (bar, home, entities) =
                (bar(), context.settings.home().to_owned(), context.entities_dir(None));
            spawn_blocking(move || {
                backup::dump(
                    &database,
                    Home { dir: &home, entities_dir: &entities },
                    &dir,
                    |bytes| bar.inc(bytes),
                )
            })
            .await??
        }
        None => {
            with_server(context, false, async |client| {
                let tar = bar().wrap_read(Downloading(SyncIoBridge::new(client.backup().await?)));
                Ok(spawn_blocking(move || backup::unpack(tar, &dir)).await??)
            })
            .await?
        }
    };
    conclude(context, &report, &done, "The backup was not kept.")
}

const BROKEN_OFF: &str = "the backup broke off. If the server is running, its log says why";

/// A download whose errors say where to look.
struct Downloading<R>(R);

impl<R: Read> Read for Downloading<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|_| io::Error::other(BROKEN_OFF))
    }
}

pub(super) async fn verify(
    context: &Context,
    cli::Verify { dir, database_url, head }: cli::Verify,
) -> Result<Exit> {
    let location = match dir {
        Some(name) => Location::named(name)?,
        // A home with a log of its own is served with no database, whatever the settings say.
        None if database_url.is_none() && context.settings.home().join("log").is_dir() => {
            Location::of(context, None)
        }
        None => Location::of(context, context.database(database_url)?),
    };
    let source = match &location {
        Location::Folder(dir) => dir.display().to_string(),
        Location::Database(database) => {
            note!("Checking {database}.");
            "DATABASE_URL".into()
        }
    };
    let bar = location.progress("verifying");
    let report =
        spawn_blocking(move || backup::verify(location.place(), head, |bytes| bar.inc(bytes)))
            .await??;
    let advice = format!(
        "{} intact. Restore a backup, or save them with `loom restore --salvage {source} --home NEW`.",
        count_as(report.entries, "entry is", "entries are"),
    );
    conclude(context, &report, "Intact", &advice)
}

pub(super) async fn restore(
    context: &Context,
    cli::Restore { from, database_url, salvage, later, entities_dir }: cli::Restore,
) -> Result<Exit> {
    let from = Location::named(from)?;
    let database = match from {
        // The database of the settings is most likely that very one.
        Location::Database(_) if database_url.is_none() => None,
        _ => context.database(database_url)?,
    };
    let (to, entities) = (Location::of(context, database), context.entities_dir(entities_dir));
    if matches!(from, Location::Database(_)) {
        note!("A database holds no entities' files. Those go in {}.", entities.display());
    }
    let is_live = matches!(from, Location::Database(_));
    let (bar, filled) = (from.progress("restoring"), to.to_string());
    let home = context.settings.home().to_owned();
    let restore = move || {
        let home = Home { dir: &home, entities_dir: &entities };
        backup::restore(from.place(), to.place(), home, later.as_deref(), salvage, |bytes| {
            bar.inc(bytes);
        })
    };
    let report = spawn_blocking(restore).await??;
    if salvage || report.damage.is_empty() {
        tell_of_later_changes(&report, is_live);
    }
    if salvage && !report.damage.is_empty() {
        report.damage.iter().chain(&report.notes).for_each(output::warning);
        if report.lost > 0 {
            warning!(
                "a lost entry may have been a retraction or a token: take back again what returns, and check `loom token list` and that requests still need a token"
            );
        }
        let saved = format!("Salvaged into {filled}, with {} lost", count(report.lost, "entry"));
        return context.print(&report, || summary(&report, &saved));
    }
    conclude(
        context,
        &report,
        &format!("Restored into {filled}"),
        "Nothing was restored. --salvage saves every intact entry.",
    )
}

fn tell_of_later_changes(report: &Report, is_live: bool) {
    match report.later_changes {
        None if !is_live => warning!(
            "whatever was redacted, retracted or revoked after this copy was made is back. \
             If you still have the loom's last home, restore with --later DIR, which does it all again; \
             otherwise take it back again, and check `loom token list`"
        ),
        None | Some(0) => {}
        Some(changes) => note!(
            "{} made after this copy will be applied again before the server answers anyone.",
            count_as(changes, "take-back or revocation", "take-backs and revocations")
        ),
    }
}

fn reading(what: &str, dir: &Path) -> ProgressBar {
    let sizes =
        WalkDir::new(dir.join("log")).into_iter().flatten().filter_map(|file| file.metadata().ok());
    output::progress(
        &format!("{what} {{wide_bar}} {{percent}}%"),
        sizes.map(|file| file.len()).sum(),
    )
}

fn conclude(context: &Context, report: &Report, if_sound: &str, if_damaged: &str) -> Result<Exit> {
    context.print(report, || {
        report.notes.iter().for_each(output::note);
        if report.damage.is_empty() {
            return summary(report, if_sound);
        }
        report.damage.iter().for_each(output::error);
        output::note(if_damaged);
        Ok(())
    })?;
    Ok(Exit::failed_if(!report.damage.is_empty()))
}

fn summary(report: &Report, lead: &str) -> io::Result<()> {
    let erased =
        if report.erased > 0 { format!(" ({} erased)", report.erased) } else { String::new() };
    say!("{lead}: {}{erased}, bookkeeping included.", count(report.entries, "entry"))?;
    say!("head {}:{}", report.head.seq, report.head.hash)
}
