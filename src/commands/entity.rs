//! `loom entity`. With the server away, it works on this home's folder of entities.

use std::{io, path::PathBuf};

use anyhow::{Context as _, Result};
use loom_client::Error;
use loom_schemas::{EntityDetail, EntityFiles, Name, text::shell_word};
use loom_server::folder::{Folder, Starter};
use serde_json::json;

use super::{
    Context,
    fleet::{print_completeness, print_discipline, seen},
};
use crate::{
    cli::{Entity, EntityAdd},
    exit::Exit,
    output,
};

pub(super) async fn run(context: &Context, command: Entity) -> Result<Exit> {
    match command {
        Entity::Add(arguments) => add(context, arguments).await,
        Entity::List => list(context).await,
        Entity::Show { name } => show(context, &context.caller(name, "its name").await?).await,
    }
}

async fn add(context: &Context, arguments: EntityAdd) -> Result<Exit> {
    let EntityAdd { name, class, role, substrate, watch, entities_dir } = arguments;
    if name.is_bookkeeper() {
        anyhow::bail!(Error::Setting(r#""loom" is the server's own name; choose another"#.into()));
    }
    let dir = match entities_dir {
        Some(dir) => dir,
        None => folder_in_use(context).await?,
    };
    let starter = Starter { class, role, substrate, watch };
    let folder = Folder::at(dir);
    let dir = folder.files(&name).dir;
    let written = folder.add(&name, &starter).with_context(|| format!("cannot write in {dir}"))?;
    anyhow::ensure!(!written.is_empty(), "{name} has its files already; edit them in {dir}");

    let paths: Vec<_> = written.iter().map(|path| path.to_string_lossy()).collect();
    context.print(&json!({"name": name, "dir": dir, "written": paths}), || {
        paths.iter().try_for_each(|path| say!("wrote {path}"))?;
        note!("Edit them to suit; no restart is needed. `loom lens {} --peek` shows what it will be told.", shell_word(&name));
        Ok(())
    })
}

/// A server that was started with `--entities-dir` is the only one to know it.
async fn folder_in_use(context: &Context) -> Result<PathBuf> {
    let client = context.client()?;
    if client.endpoint().loopback_port().is_none()
        && !context.settings.is_own_server(client.endpoint())
    {
        let url = client.endpoint().url();
        anyhow::bail!(Error::Setting(format!(
            "the loom at {url} reads its entities' files on its own machine; run this there, or pass --entities-dir"
        )));
    }
    let dir = client.fleet().await.ok().and_then(|fleet| fleet.entities_dir);
    Ok(dir.map_or_else(|| context.entities_dir(None), Into::into))
}

/// The folder to fall back on after an error, if that is an outage and there is one.
fn local_folder(context: &Context, error: Error) -> Result<Folder, Error> {
    let dir = context.entities_dir(None);
    if !error.is_outage() || !dir.is_dir() {
        return Err(error);
    }
    warning!("{error}; this is what {} holds", dir.display());
    Ok(Folder::at(dir))
}

async fn list(context: &Context) -> Result<Exit> {
    let client = context.client()?;
    let mut all = Vec::new();
    match client.fleet().await {
        Ok(fleet) => {
            for entity in fleet.entities.into_iter().filter(|entity| entity.class.is_some()) {
                let files = client.entity(&entity.name).await?.files;
                all.push((entity.name, files));
            }
        }
        Err(error) => {
            let folder = local_folder(context, error)?;
            all.extend(
                folder.entities().into_iter().map(|name| (name.clone(), folder.files(&name))),
            );
        }
    }
    let entities: Vec<_> =
        all.iter().map(|(name, files)| json!({"name": name, "files": files})).collect();
    context.print(&json!({"entities": entities}), || {
        if all.is_empty() {
            return say!("No entities yet. `loom entity add NAME` starts one.");
        }
        output::table(["ENTITY", "CLASS", "FILES"], &all.iter().map(row).collect::<Vec<_>>())?;
        all.iter().flat_map(|(_, files)| &files.problems).for_each(output::warning);
        Ok(())
    })
}

fn row((name, files): &(Name, EntityFiles)) -> [String; 3] {
    let config = files.entity.as_ref().map(|file| file.text().as_bytes());
    let class = config.and_then(|bytes| loom_schemas::EntityConfig::read(bytes).0.class);
    let present: Vec<_> = named(files).map(|(name, _)| name).collect();
    let present = if present.is_empty() { "none".to_owned() } else { present.join(" ") };
    [name.to_string(), class.unwrap_or_default().to_string(), present]
}

fn named(files: &EntityFiles) -> impl Iterator<Item = (&'static str, &loom_schemas::Json)> {
    let all = [
        ("anchor.json", &files.anchor),
        ("lens.json", &files.lens),
        ("entity.json", &files.entity),
    ];
    all.into_iter().filter_map(|(name, contents)| Some((name, contents.as_ref()?)))
}

async fn show(context: &Context, name: &Name) -> Result<Exit> {
    match context.client_for(name)?.entity(name).await {
        Ok(detail) => context.print(&detail, || {
            print_files(&detail.files)?;
            print_status(&detail)
        }),
        Err(error) => {
            let files = local_folder(context, error)?.files(name);
            anyhow::ensure!(named(&files).next().is_some(), "{name} has no files there");
            files.problems.iter().for_each(output::warning);
            context.print(&json!({"files": files}), || print_files(&files))
        }
    }
}

fn print_files(files: &EntityFiles) -> io::Result<()> {
    named(files).try_for_each(|(name, contents)| {
        say!("{}/{name}\n{}\n", files.dir, output::readable(contents).trim_end())
    })
}

fn print_status(EntityDetail { now_utc, status, files }: &EntityDetail) -> io::Result<()> {
    say!(
        "{}: {}, last seen {}",
        status.name,
        status.class.unwrap_or_default(),
        seen(status.completeness.last_seen_utc, *now_utc)
    )?;
    output::line(match files.identity_hash {
        Some(hash) => format!("identity_hash: {hash}"),
        None => "no anchor; `loom entity add` writes one".to_owned(),
    })?;
    print_completeness(&status.completeness)?;
    status.disciplines.iter().try_for_each(print_discipline)?;
    for session in &status.sessions {
        let facts = [
            Some(format!("active {}", seen(Some(session.last_seen_utc), *now_utc))),
            session
                .anchor_loaded_utc
                .map(|time| format!("anchor loaded {}", seen(Some(time), *now_utc))),
            session.context_used.map(|used| format!("context {:.0}% full", used * 100.0)),
            session.task.as_ref().map(|task| format!("“{task}”")),
        ];
        let facts: Vec<_> = facts.into_iter().flatten().collect();
        let name =
            session.session_id.as_ref().map_or("no session".into(), |id| format!("session {id}"));
        output::line(loom_schemas::text::one_line(
            &format!("{name}: {}", facts.join(", ")),
            usize::MAX,
        ))?;
    }
    output::line(if status.alerts.is_empty() { "\nNo alerts." } else { "" })?;
    status.alerts.iter().try_for_each(|alert| output::alert(&status.name, alert))
}
