//! `loom setup`.

use std::{cmp::Reverse, io, time::Duration};

use anyhow::{Result, ensure};
use loom_client::{Client, Endpoint, Lesson, LessonQuery, Name, NewEntry, SearchQuery, TurnId};
use loom_runtimes::{
    Runtime,
    connect::{Manager, Role, Service},
};
use loom_schemas::{LessonKind, LessonState, Status};
use serde::Serialize;

use super::{Context, connect, import, lessons::print, operate::with_server, sharing};
use crate::{
    cli::{Connect, Setup},
    exit::{self, Exit},
    output,
};

const LESSONS_SHOWN: usize = 6;
const START_TRIES: usize = 100;
const START_PAUSE: Duration = Duration::from_millis(200);
/// A project of its own keeps the proof out of every briefing.
const PROOF_PROJECT: &str = "loom-setup";

#[derive(Default, Serialize)]
struct Report {
    server: String,
    runner: Option<String>,
    connected: Vec<connect::Report>,
    imported: Option<import::Report>,
    /// The best of what has been learnt from that.
    lessons: Vec<Lesson>,
    /// The entry that was written and read back.
    proof: Option<TurnId>,
    left_to_do: Vec<String>,
}

pub(super) async fn run(context: &Context, arguments: &Setup) -> Result<Exit> {
    let say = |text: &str| if context.json { Ok(()) } else { output::line(text) };
    let mut report = Report::default();
    let mut exit = Exit::Done;
    report.server = start_server(context, arguments, &mut report.left_to_do).await?;
    say(&report.server)?;
    report.runner = start_runner(context, arguments, &mut report.left_to_do)?;
    report.runner.as_deref().map(say).transpose()?;
    say("")?;

    for asked in connections(context, arguments).await? {
        let runtime = asked.runtime;
        match connect::connect(context, &asked).await {
            Ok(connected) => {
                if context.json { Ok(()) } else { connected.print() }?;
                report.left_to_do.extend(connected.left_to_do.map(|it| format!("{runtime}: {it}")));
                report.connected.push(connected);
            }
            Err(error) => exit = exit.max(exit::report(&error)),
        }
    }
    if report.connected.is_empty() && exit == Exit::Done {
        say("No runtime was found. Once you have one, run `loom connect RUNTIME`.")?;
    }

    let history = if arguments.no_import { Vec::new() } else { import::history() };
    let mut wants_history = false;
    if !history.is_empty() {
        say("")?;
        import::describe(context, &history)?;
        wants_history =
            !arguments.dry_run && (arguments.yes || output::ask("Import it?")?.unwrap_or_default());
        report.left_to_do.extend((!wants_history).then(|| "to import that: `loom import`".into()));
    }
    if !arguments.dry_run {
        with_server(context, true, async |client| {
            if wants_history {
                let imported = import::all(&through(context, &client)?, history, None).await?;
                if context.json { Ok(()) } else { imported.print() }?;
                exit = exit.max(imported.exit());
                report.imported = Some(imported);
                report.lessons = best_lessons(&client).await?;
                if context.json { Ok(()) } else { print_lessons(&report.lessons) }?;
            }
            if let Some(why) = client.withheld().await? {
                return Ok(say(&format!("\nNo entry was written to check the loom: {why}."))?);
            }
            report.proof = Some(prove(context, &client).await?);
            Ok(say("\nWrote an entry, and found it again by search.")?)
        })
        .await?;
    }
    context.print(&report, || print_steps(&report.left_to_do))?;
    Ok(exit)
}

/// What to ask for each installed runtime. It is settled for all before any is connected or imported.
async fn connections(context: &Context, arguments: &Setup) -> Result<Vec<Connect>> {
    let (mut all, mut answered) = (Vec::new(), arguments.choice.clone());
    for &runtime in Runtime::ALL.iter().filter(|it| loom_runtimes::connect::is_installed(**it)) {
        let entity = connect::named_entity(context, runtime, false)
            .await?
            .unwrap_or_else(|| runtime.entity());
        let endpoint = context.settings.endpoint(Some(&entity))?;
        let is_new = sharing::of(context, runtime)?.is_none_or(|it| !it.is_to(&endpoint));
        let choice = if is_new { &mut answered } else { &mut arguments.choice.clone() };
        sharing::choose(context, runtime, &entity, choice).await?;
        all.push(Connect {
            runtime,
            dry_run: arguments.dry_run,
            remove: false,
            choice: choice.clone(),
        });
    }
    Ok(all)
}

/// Says how the server stands afterwards.
async fn start_server(
    context: &Context,
    arguments: &Setup,
    left: &mut Vec<String>,
) -> Result<String> {
    let client = context.client()?;
    let url = client.endpoint().url();
    match client.status().await {
        Ok(status) => {
            let is_wanted = arguments.semantic && status.semantic == "off";
            left.extend(is_wanted.then(|| "to search by meaning: set `semantic = true` in the server's loom.toml, and restart it".into()));
            if is_outdated(context, client.endpoint(), &status) {
                return restart_server(context, arguments, left).await;
            }
            return Ok(format!("A loom answers at {url}."));
        }
        Err(error) if error.is_connection_refused() && is_own(context, client.endpoint()) => {}
        Err(error) => return Err(error.into()),
    }
    offer_semantic(context, arguments)?;
    // Where the clients look, unless the settings say where it listens.
    let port =
        client.endpoint().loopback_port().filter(|_| context.settings.file().listen.is_none());
    let listen = port.map(|port| format!("127.0.0.1:{port}"));
    let listen = listen.filter(|address| address != loom_schemas::DEFAULT_ADDRESS);
    let launch = connect::launch(context)?.with("--listen", listen);
    let service = (!arguments.no_service)
        .then(|| Service::new(Role::SERVER, &launch, context.settings.home()));
    let Some(Some(service)) = service else {
        left.push(format!("keep the server running: {}", launch.serve_line()));
        let why = if arguments.no_service { "" } else { ": you have neither systemd nor launchd" };
        return Ok(format!("No service is installed{why}. A server runs only while this does."));
    };
    let file = service.path.display();
    if arguments.dry_run {
        return Ok(format!("The server would be started as a service, from {file}."));
    }
    service.install()?;
    answer_of(context, &service).await?;
    if service.manager == Manager::Systemd {
        left.push("to keep it running after you log out: `loginctl enable-linger`".into());
    }
    Ok(format!("The server runs at {url}, as a service from {file}."))
}

/// Says how the runner of jobs stands, if it is wanted.
fn start_runner(
    context: &Context,
    arguments: &Setup,
    left: &mut Vec<String>,
) -> Result<Option<String>> {
    if !arguments.runner {
        return Ok(None);
    }
    let launch = connect::launch(context)?;
    let Some(service) = Service::new(Role::RUNNER, &launch, context.settings.home()) else {
        left.push("keep the runner running: `loom schedule run`".into());
        return Ok(Some("No runner is installed: you have neither systemd nor launchd.".into()));
    };
    let file = service.path.display();
    if arguments.dry_run {
        return Ok(Some(format!("The runner would be started as a service, from {file}.")));
    }
    if service.is_installed() { service.restart() } else { service.install() }?;
    Ok(Some(format!("The runner of scheduled jobs runs as a service, from {file}.")))
}

/// Whether this home's server runs another version than this program, or one that has since been replaced.
pub(super) fn is_outdated(context: &Context, endpoint: &Endpoint, status: &Status) -> bool {
    context.settings.is_own_server(endpoint)
        && (status.needs_restart != Some(false) || status.version != env!("CARGO_PKG_VERSION"))
}

async fn restart_server(
    context: &Context,
    arguments: &Setup,
    left: &mut Vec<String>,
) -> Result<String> {
    let service = Service::new(Role::SERVER, &connect::launch(context)?, context.settings.home());
    let Some(service) = service.filter(|it| it.is_installed() && !arguments.no_service) else {
        left.push("stop the server, and start it again".into());
        return Ok("The server runs another version of Loom than this.".into());
    };
    if arguments.dry_run {
        return Ok("The server would be restarted, to run this version.".into());
    }
    service.restart()?;
    if is_outdated(context, context.client()?.endpoint(), &answer_of(context, &service).await?) {
        let (file, program) = (service.path.display(), std::env::current_exe()?);
        left.push(format!("have {file} run {}, and run `loom setup` again", program.display()));
        return Ok("The server was restarted, and still runs another version of Loom.".into());
    }
    Ok("The server was restarted, and now runs this version.".into())
}

/// Waits for a service that is starting.
async fn answer_of(context: &Context, service: &Service) -> Result<Status> {
    for _ in 0..START_TRIES {
        // Anew each time, since a server leaves its key as it starts.
        if let Ok(status) = context.client()?.status().await {
            return Ok(status);
        }
        tokio::time::sleep(START_PAUSE).await;
    }
    anyhow::bail!(
        "the service in {} does not answer at {}; it may be rebuilding its index, or else `loom serve` will say why",
        service.path.display(),
        context.client()?.endpoint().url()
    )
}

/// For a server that is about to start. A choice that is in the settings already stands.
fn offer_semantic(context: &Context, arguments: &Setup) -> Result<()> {
    const QUESTION: &str =
        "Search by meaning too? The server then fetches 114 MB of models, and runs them here.";
    let file = context.settings.file();
    if arguments.dry_run || file.semantic.is_some() || file.semantic_model.is_some() {
        return Ok(());
    }
    if arguments.semantic || (!arguments.yes && output::ask(QUESTION)? == Some(true)) {
        context.settings.save_semantic()?;
    }
    Ok(())
}

/// A dropped tunnel to another loom must not pass for this home's server being stopped.
fn is_own(context: &Context, endpoint: &Endpoint) -> bool {
    let own = context.settings.own_server();
    endpoint.loopback_port().is_some() && own.is_none_or(|own| own.is_same_server(endpoint))
}

/// With no service, the server runs only for the moment, on a port of its own.
fn through(context: &Context, client: &Client) -> Result<Context> {
    if client.endpoint() == context.client()?.endpoint() {
        return Ok(context.clone());
    }
    let mut given = context.given.clone();
    given.url = Some(client.endpoint().url().to_owned());
    given.token = client.endpoint().token().map(Into::into);
    let known_as = Some(context.client()?.endpoint().clone());
    Ok(Context { known_as, ..Context::new(given, context.json)? })
}

async fn best_lessons(client: &Client) -> Result<Vec<Lesson>> {
    let weaving = output::progress("{spinner} looking for lessons", 0);
    client.weave().await?;
    drop(weaving);
    let query = LessonQuery::default().with_state([LessonState::Active, LessonState::Suggested]);
    let mut lessons =
        client.lessons(&query.with_kind([LessonKind::Rule, LessonKind::Decision])).await?.lessons;
    lessons.sort_by_key(|it| {
        Reverse((it.state.is_in_force() || it.sessions > 2, it.sessions, it.ts_utc))
    });
    lessons.truncate(LESSONS_SHOWN);
    Ok(lessons)
}

fn print_lessons(lessons: &[Lesson]) -> io::Result<()> {
    if lessons.is_empty() {
        return Ok(());
    }
    say!(
        "\nYou have said these to your agents. An active one is told to every agent in its project."
    )?;
    for lesson in lessons {
        let (id, project) =
            (TurnId::short(lesson.seq), lesson.project.as_deref().unwrap_or("every project"));
        say!("  {id}  {}\n      {} in {project}", print::start(lesson), print::title(lesson))?;
    }
    say!(
        "`loom confirm ID` keeps one and `loom forget ID` removes it. In a project, `loom lessons review` shows the rest."
    )
}

async fn prove(context: &Context, client: &Client) -> Result<TurnId> {
    let source = client.whoami().await?.name.or_else(|| context.settings.entity().cloned());
    let id = TurnId::generate();
    let entry = NewEntry::new(
        source.unwrap_or(Name::known("setup")),
        format!("setup checked the loom: {id}"),
    )
    .with_turn_id(id.clone())
    .with_project(Some(PROOF_PROJECT.into()));
    // It is no work of the user's, so their choice of projects has no say.
    let receipt = client.write_unscreened(vec![entry]).await?;
    if let Some(reason) = receipt.results.iter().find_map(|result| result.reason()) {
        anyhow::bail!("the server refused a write: {reason}");
    }
    let hits = client.search(&SearchQuery::new(id.as_str())).await?.hits;
    ensure!(hits.iter().any(|hit| hit.entry.turn_id == id), "entry {id} is stored, and not found");
    Ok(id)
}

fn print_steps(steps: &[String]) -> io::Result<()> {
    if !steps.is_empty() {
        say!("\nLeft for you:")?;
    }
    steps.iter().try_for_each(|step| say!("  - {step}"))?;
    say!("\n`loom doctor` checks all of this at any time.")
}
