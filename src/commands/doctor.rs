//! `loom doctor`.

use std::{collections::BTreeMap, fmt::Display, fs, time::Duration};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use loom_client::{
    Client, Error, Filter, Identity, ListQuery, Name, Withheld,
    capture::{Connection, Pauses},
};
use loom_runtimes::{
    Runtime,
    connect::Launch,
    hook::{ErrorLog, Hook},
};
use loom_schemas::{TelemetrySource, text::count};
use serde::Serialize;
use serde_json::json;

use super::{Context, connect::entity_of, pause, setup, sharing};
use crate::{cli::Doctor, exit::Exit, output};

const WAIT_LIMIT: Duration = Duration::from_secs(5);
const RECENT: SignedDuration = SignedDuration::from_hours(24);
const ERRORS_SHOWN: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Health {
    Ok,
    Note,
    Problem,
}

#[derive(Serialize)]
struct Check {
    subject: String,
    status: Health,
    finding: String,
    fix: Option<String>,
}

#[derive(Default)]
struct Checks(Vec<Check>);

pub(super) async fn run(context: &Context, arguments: &Doctor) -> Result<Exit> {
    let errors = ErrorLog::at(context.settings.home());
    if arguments.clear {
        errors.clear()?;
    }
    let mut checks = Checks::default();
    checks.server(context).await?;
    checks.queues(context);
    for &runtime in Runtime::ALL {
        if let Err(error) = checks.runtime(context, runtime).await {
            checks.problem(runtime, error, "mend that file");
        }
    }
    checks.kept_out(context).await;
    checks.errors(&errors);

    let problems = checks.0.iter().filter(|check| check.status == Health::Problem).count();
    context.print(&json!({"problems": problems, "checks": checks.0}), || {
        for Check { subject, status, finding, fix } in &checks.0 {
            let mark = match status {
                Health::Ok => "ok",
                Health::Note => "note",
                Health::Problem => "PROBLEM",
            };
            say!("{mark:<8} {subject:<12} {finding}")?;
            fix.iter().try_for_each(|fix| say!("{:22}To do: {fix}.", ""))?;
        }
        Ok(())
    })?;
    Ok(Exit::failed_if(problems > 0))
}

impl Checks {
    async fn server(&mut self, context: &Context) -> Result<()> {
        let client = context.client()?;
        let mut ready = Vec::new();
        for server in client.endpoint().servers() {
            let server = context.client_of(server)?;
            match server.ready().await {
                Err(error @ Error::Refused { status: 503, .. }) => {
                    let finding = format_args!("{}: {error}", server.endpoint().url());
                    self.problem("server", finding, "read that server's log");
                }
                Err(error) if error.is_outage() => {
                    self.problem("server", &error, cure(&error, &server));
                }
                _ => ready.push(server.endpoint().url().to_owned()),
            }
        }
        if ready.is_empty() {
            return Ok(());
        }
        let url = ready.join(", ");
        match identify(&client).await {
            Ok(identity) => {
                let status = client.status().await?;
                let entries = count(status.entries, "entry");
                self.ok("server", format_args!("{url} answers, with {entries}"));
                if setup::is_outdated(context, client.endpoint(), &status) {
                    let finding = "it runs another version of Loom than is installed";
                    self.problem("server", finding, "run `loom setup`, which restarts it");
                }
                self.ok("token", describe(&identity, &client));
                self.alerts(&client).await;
                status.telemetry.iter().for_each(|counts| self.telemetry(counts));
            }
            Err(error) if error.is_outage() => {
                self.problem("server", &error, cure(&error, &client));
            }
            Err(error) => {
                self.ok("server", format_args!("{url} answers"));
                self.problem("token", &error, cure(&error, &client));
            }
        }
        Ok(())
    }

    /// Those about the loom itself, which only an operator is shown.
    async fn alerts(&mut self, client: &Client) {
        match client.fleet().await {
            Ok(fleet) => {
                for alert in fleet.alerts {
                    self.add("server", Health::Problem, alert.message, None);
                }
            }
            Err(error) => self.problem("server", error, "read its log"),
        }
    }

    fn telemetry(&mut self, counts: &TelemetrySource) {
        let TelemetrySource { source, received, passed_over, with_content, .. } = counts;
        let sent =
            format!("{source} has sent {} since the server started", count(*received, "span"));
        if *with_content > 0 {
            self.ok(
                "otel",
                format_args!("{sent}, {with_content} with a prompt, a reply or a call"),
            );
        } else if passed_over < received {
            let fix = "have its instrumentation record messages, as with \
                OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY";
            self.problem("otel", format_args!("{sent}, with counts of tokens and no words"), fix);
        } else {
            let fix = "instrument its model's SDK or its framework, as docs/runtimes/opentelemetry.md lists";
            self.problem("otel", format_args!("{sent}, and none told of a model or a tool"), fix);
        }
    }

    fn queues(&mut self, context: &Context) {
        let (queues, before) = (context.settings.queues(), self.0.len());
        let dir = queues.dir();
        let nearest = dir.ancestors().find(|path| path.exists()).unwrap_or(dir);
        let is_writable = rustix::fs::access(nearest, rustix::fs::Access::WRITE_OK).is_ok();
        if !is_writable || fs::read_dir(nearest).is_err() {
            let finding =
                format_args!("{} is not a folder that you can write to", nearest.display());
            self.problem("queue", finding, "mend it, or name another with --queue-dir");
        }
        for queue in context.all_queues().unwrap_or_default() {
            let status = match queue.status() {
                Ok(status) => status,
                Err(error) => {
                    self.problem("queue", error, "mend that file");
                    continue;
                }
            };
            let why = status.failure.map(|it| format!(": {}", it.error)).unwrap_or_default();
            let counts = [
                (status.queued, format!("queued{why}"), "run `loom queue flush`"),
                (status.set_aside, "set aside".into(), "`loom queue status` says why"),
                (status.undelivered, "given up, past the cap".into(), "flush, then `loom import`"),
            ];
            for (number, what, fix) in counts.into_iter().filter(|(number, ..)| *number > 0) {
                let entries = count(number, "entry");
                self.problem("queue", format_args!("{} has {entries} {what}", status.entity), fix);
            }
        }
        if self.0.len() == before {
            self.ok("queue", "nothing waits");
        }
    }

    async fn runtime(&mut self, context: &Context, runtime: Runtime) -> Result<()> {
        let again = format!("run `loom connect {runtime}`");
        let Some(launch) = loom_runtimes::connect::connection(runtime)? else {
            if loom_runtimes::connect::is_installed(runtime) {
                self.add(runtime, Health::Note, "installed, and not connected", Some(again));
            }
            return Ok(());
        };
        if let Err(program) = launch.program() {
            self.problem(runtime, format_args!("its hooks run {program}, which is gone"), &again);
        }
        let plan = loom_runtimes::connect::connect(runtime, &launch)?;
        for change in plan.changes {
            let finding = format_args!("{} is not as Loom needs it", change.path.display());
            self.problem(runtime, finding, &again);
        }
        for remark in plan.remarks {
            self.add(runtime, Health::Note, remark, None);
        }
        self.writes(&as_launched(context, &launch)?, runtime).await
    }

    async fn writes(&mut self, context: &Context, runtime: Runtime) -> Result<()> {
        let entity = context.settings.entity().cloned().unwrap_or_else(|| runtime.entity());
        let client = context.client_for(&entity)?;
        self.sharing(context, runtime, &client).await?;
        let connected = format!("connected as {entity}");
        match identify(&client).await {
            Err(error) if self.0.iter().any(|check| check.finding == error.to_string()) => {
                self.add(runtime, Health::Note, format_args!("{connected}; see above"), None);
            }
            Err(error) => {
                self.problem(runtime, format_args!("{connected}: {error}"), cure(&error, &client));
            }
            Ok(Identity { name: Some(name), operator: false, .. }) if name != entity => {
                let fix = format_args!("run `loom connect {runtime} --entity {name}`");
                self.problem(runtime, format_args!("{connected}, with the token of {name}"), fix);
            }
            Ok(_) => {
                let wrote = match last_written(&client, entity, runtime).await? {
                    Some(time) => format!("last wrote {} ago", output::ago(time)),
                    None => "has written nothing yet".into(),
                };
                if Hook::last_run(context.settings.home(), runtime).is_some() {
                    self.ok(runtime, format_args!("{connected}, {wrote}"));
                } else {
                    let finding = format_args!("{connected}, {wrote}; no hook has run here");
                    let fix = runtime.steps_left();
                    self.add(runtime, Health::Note, finding, Some(fix.into()));
                }
            }
        }
        Ok(())
    }

    async fn sharing(
        &mut self,
        context: &Context,
        runtime: Runtime,
        client: &Client,
    ) -> Result<()> {
        let Some(connection) = sharing::of(context, runtime)? else { return Ok(()) };
        let client = client.clone().of_runtime(Some(runtime.entity()));
        if client.withheld().await? == Some(Withheld::Moved) {
            let finding = format_args!(
                "{runtime} was connected to {}, and shares nothing with {}",
                connection.url,
                client.endpoint().url()
            );
            let fix = format_args!("run `loom connect {runtime} --share PATTERN`");
            self.problem("sharing", finding, fix);
            return Ok(());
        }
        let connection = if connection.is_to(client.endpoint()) {
            connection
        } else {
            Connection::sharing_all(client.endpoint())
        };
        let shared = sharing::describe(&connection, &client)?;
        self.ok("sharing", format_args!("from {runtime}, {shared}"));
        if let Some(private) = client.private()?.filter(|_| !connection.shares_all())
            && let Err(error) = private.ready().await
            && self.0.iter().all(|check| check.subject != "private loom")
        {
            let fix = "start it with `loom serve`; its entries are queued meanwhile";
            self.problem("private loom", &error, fix);
        }
        Ok(())
    }

    async fn kept_out(&mut self, context: &Context) {
        let ignored = context.settings.ignore_projects();
        if !ignored.is_empty() {
            self.ok("ignored", format_args!("nothing is captured of {}", ignored.join(", ")));
        }
        if let Ok(client) = context.client()
            && let Ok(Ok(rules)) = tokio::time::timeout(WAIT_LIMIT, client.capture_rules()).await
            && !rules.ignored.is_empty()
            && !context.settings.is_own_server(client.endpoint())
        {
            self.ok("ignored", "the server has a list of its own, which holds here too");
        }
        match Pauses::of(context.settings.home()) {
            Ok(pauses) => {
                for it in pauses.in_force() {
                    let fix = Some("`loom pause --off` resumes capture".into());
                    self.add("paused", Health::Note, pause::describe(it), fix);
                }
            }
            Err(error) => {
                self.problem("paused", error, "mend that file; nothing is captured meanwhile");
            }
        }
    }

    fn errors(&mut self, log: &ErrorLog) {
        let mut kinds: BTreeMap<_, (usize, Timestamp)> = BTreeMap::new();
        for error in log.read() {
            if Timestamp::now().duration_since(error.ts_utc) < RECENT {
                let kind = kinds.entry((error.runtime, error.message)).or_default();
                *kind = (kind.0 + 1, error.ts_utc);
            }
        }
        if kinds.is_empty() {
            return self.ok("hooks", "no fault in the last day");
        }
        let mut kinds: Vec<_> = kinds.into_iter().collect();
        kinds.sort_by_key(|(_, (_, last))| std::cmp::Reverse(*last));
        for ((runtime, message), (times, last)) in kinds.into_iter().take(ERRORS_SHOWN) {
            let (times, last) = (count(times, "time"), output::ago(last));
            let of = runtime.map(|runtime| format!("{runtime}, ")).unwrap_or_default();
            let finding = format_args!("{of}{times}, last {last} ago: {message}");
            self.add("hooks", Health::Problem, finding, None);
        }
        if let Some(last) = self.0.last_mut() {
            let file = log.path().display();
            last.fix = Some(format!(
                "mend the cause, run `loom import` for what was missed, then `loom doctor --clear`; \
                 {file} lists every fault"
            ));
        }
    }

    fn ok(&mut self, subject: impl Display, finding: impl Display) {
        self.add(subject, Health::Ok, finding, None);
    }

    fn problem(&mut self, subject: impl Display, finding: impl Display, fix: impl Display) {
        self.add(subject, Health::Problem, finding, Some(fix.to_string()));
    }

    fn add(
        &mut self,
        of: impl Display,
        status: Health,
        finding: impl Display,
        fix: Option<String>,
    ) {
        self.0.push(Check { subject: of.to_string(), status, finding: finding.to_string(), fix });
    }
}

/// The settings that a runtime's hook gets.
fn as_launched(context: &Context, launch: &Launch) -> Result<Context, Error> {
    let mut given = context.given.clone();
    given.home = launch.option("--home").map(Into::into).or(given.home);
    given.entity = entity_of(launch).or(given.entity);
    Context::new(given, context.json)
}

async fn identify(client: &Client) -> Result<Identity, Error> {
    tokio::time::timeout(WAIT_LIMIT, client.whoami()).await.unwrap_or_else(|_| {
        let url = client.endpoint().url().to_owned();
        Err(Error::Unreachable { url, cause: "no reply in time".into() })
    })
}

async fn last_written(
    client: &Client,
    entity: Name,
    runtime: Runtime,
) -> Result<Option<Timestamp>> {
    let query = ListQuery::newest(1, Filter::of_source(&entity).with_runtime(runtime.entity()));
    Ok(client.list(&query).await?.entries.first().map(|entry| entry.ts_utc))
}

fn describe(identity: &Identity, client: &Client) -> String {
    match (&identity.name, client.endpoint().token()) {
        (Some(name), _) if identity.read_only => format!("that of {name}, which can only read"),
        (Some(name), _) if identity.operator => format!("that of {name}, an operator"),
        (Some(name), _) => format!("that of {name}"),
        (None, Some(_)) => "none is needed on this machine".into(),
        (None, None) => "none is needed: this loom is open".into(),
    }
}

fn cure(error: &Error, client: &Client) -> &'static str {
    match (error.is_outage(), client.endpoint().loopback_port()) {
        (true, Some(_)) => "start it with `loom serve`, or as a service with `loom setup`",
        (true, None) => "check the address, the network, and that `loom serve` runs there",
        (false, _) => {
            "make a token with `loom token add NAME` on the server, and save it here with \
             `loom login URL --entity NAME --token -`"
        }
    }
}
