//! An entity at work in one folder. This is where the parts are put together.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use loom_client::board::{Actor, Board};
use loom_client::{AnchorRequest, Client, Entry, Filter, Json, ListQuery, Name, Queue, Settings};
use loom_contain::Root;
use loom_decide::Decider;
use loom_exec::{Executor, RUNTIME};
use loom_schemas::{EntityConfig, event_type, room::Priority};
use tokio::sync::{Mutex, MutexGuard};

use crate::{
    Effort, Error, Event, Frontend, Plugins, RemoteSecret, Result, Routing, Session,
    author::Author,
    frontend::Unattended,
    journal::words,
    mcp::Servers,
    model::{Model, Router, Spending},
    secrets::Secrets,
    swarm::{Assignment, Role},
    tool::Toolbox,
    tools,
    web::Web,
};

/// The least time that the loom is given for a read which the work can do without.
const WAIT_LIMIT: Duration = Duration::from_secs(3);
const PAST_PROMPTS: usize = 200;

/// How an agent works.
#[derive(Clone, Debug)]
pub struct Options {
    /// Which model it uses.
    pub routing: Routing,
    /// The project, in place of the workspace's.
    pub project: Option<String>,
    /// The most that all its sessions and workers may spend, in US dollars.
    pub budget: Option<f64>,
    /// The most replies that one turn may take.
    pub max_steps: u32,
    /// How long a claim outlives the agent.
    pub lease: Duration,
    /// The highest that its turns have at a shared model.
    pub priority: Priority,
    /// With this, a person can steer its sessions from the dashboard.
    pub remote_secret: Option<RemoteSecret>,
    /// The names of its tools. With none, it has all.
    pub tools: Vec<String>,
    /// What its commands may write, beside what the policy grants.
    pub also_writable: Vec<PathBuf>,
}

/// An entity, its workspace and its model. Cloning it is cheap.
#[derive(Clone)]
pub struct Agent {
    parts: Arc<Parts>,
    workspace: Arc<Workspace>,
}

/// What differs between the members of a swarm.
struct Workspace {
    executor: Executor,
    tools: Arc<Toolbox>,
    mcp_servers: Servers,
    assignment: Option<Arc<Assignment>>,
}

struct Parts {
    client: Client,
    queue: Queue,
    entity: Name,
    config: EntityConfig,
    options: Options,
    /// The repository or workstream, unless the workspace is only a folder.
    named_project: Option<String>,
    project: String,
    router: Arc<Router>,
    web: Web,
    decider: Option<Decider>,
    plugins: Plugins,
    asks_before_every_change: AtomicBool,
    frontend: Arc<dyn Frontend>,
    wait_limit: Duration,
    /// Held by a file tool from its look at a file until its write, since workers share the folder.
    writing: Mutex<()>,
}

impl Agent {
    /// Reads the entity's `entity.json`, and finds its model. The loom may be away.
    pub async fn new(
        client: Client,
        settings: &Settings,
        entity: Name,
        root: Root,
        options: Options,
        frontend: Arc<dyn Frontend>,
    ) -> Result<Self> {
        let client = client.acting_for(Some(entity.clone()));
        let wait_limit = WAIT_LIMIT.max(settings.write_deadline() * 4);
        let config = match within(
            wait_limit,
            &client,
            client.policy(&entity, &AnchorRequest::default()),
        )
        .await
        {
            Ok(loaded) => Some(loaded.policy.config()),
            Err(error) if error.is_outage() => {
                frontend.show(Event::Warning(&format!(
                    "{error}, and no policy of {entity} is cached. Until it answers, commands and files are refused"
                )));
                None
            }
            Err(error) => return Err(error.into()),
        };
        for fault in config.iter().flat_map(|(_, faults)| faults) {
            frontend
                .show(Event::Warning(&format!("the entity.json of {entity}: {}", fault.problem)));
        }
        let config = config.map(|(config, _)| config);
        let router = Router::new(
            &client,
            settings.home(),
            options.routing.clone(),
            options.budget,
            config.as_ref(),
        )?;
        let named_project =
            options.project.clone().or_else(|| loom_client::repository_of(root.path()));
        let project = named_project.clone().unwrap_or_else(|| loom_client::project_of(root.path()));
        let executor = Executor::new(client.clone(), settings, entity.clone(), root);
        let executor =
            executor.in_project(project.clone()).guarding(router.table_path().to_owned());
        let executor = executor.allowing_writes(options.also_writable.clone());
        let decider = settings.file().decision_url.as_deref();
        let decider = decider.map(|url| Decider::new(url, client.masker().clone())).transpose();
        let decider = decider.map_err(|error| Error::setting(error.to_string()))?;
        let workspace = Workspace {
            executor: executor.map_err(|error| Error::setting(error.to_string()))?,
            tools: Arc::new(
                tools::of_agent(&options.tools, decider.is_some()).map_err(Error::setting)?,
            ),
            mcp_servers: Servers::new(&settings.file().mcp_servers).map_err(Error::setting)?,
            assignment: None,
        };
        let parts = Parts {
            queue: client.queues().of(&entity),
            config: config.unwrap_or_default(),
            router: Arc::new(router),
            web: Web::new(&settings.file().web).map_err(Error::setting)?,
            plugins: Plugins::of(settings.home()),
            asks_before_every_change: false.into(),
            decider,
            client,
            entity,
            options,
            named_project,
            project,
            frontend,
            wait_limit,
            writing: Mutex::default(),
        };
        Ok(Self { parts: Arc::new(parts), workspace: Arc::new(workspace) })
    }

    /// The same entity, model and budget, at one task in a worktree.
    pub(crate) fn assigned(&self, assignment: Arc<Assignment>, worktree: Root) -> Result<Self> {
        let tools = tools::of_agent(&self.parts.options.tools, self.decider().is_some());
        let tools = match assignment.role {
            Role::Member => tools.map(tools::of_member),
            Role::Reviewer => tools.map(tools::of_reviewer),
        };
        let workspace = Workspace {
            executor: self.executor().clone().in_worktree(worktree),
            tools: Arc::new(tools.map_err(Error::setting)?),
            mcp_servers: self.mcp_servers().unconnected(),
            assignment: Some(assignment),
        };
        Ok(Self { parts: self.parts.clone(), workspace: Arc::new(workspace) })
    }

    pub(crate) fn assignment(&self) -> Option<&Assignment> {
        self.workspace.assignment.as_deref()
    }

    /// A new session.
    pub fn start(&self) -> Session {
        self.session(Session::new_id()).listening()
    }

    /// A session as its entries in the loom and in this machine's queue have it.
    pub async fn resume(&self, id: &str) -> Result<Session> {
        let mut session = self.session(id.to_owned());
        session.restore().await?;
        Ok(session.listening())
    }

    /// The session that the entity was last prompted in, in this project.
    pub async fn last_session(&self) -> Result<String> {
        // The latest may still be in the queue.
        self.parts.client.flush(&self.parts.queue).await?;
        let last = self.prompts().await?.into_iter().find_map(|entry| entry.session_id);
        last.ok_or_else(|| {
            Error::Refused(format!(
                "{} has no agent session in {}",
                self.parts.entity, self.parts.project
            ))
        })
    }

    /// What the entity was last asked in this project, the oldest first. None if the loom is away.
    pub async fn past_prompts(&self) -> Vec<String> {
        let prompts = self.briefly(self.prompts()).await.unwrap_or_default();
        prompts.iter().rev().filter_map(|it| words(it.raw.as_ref(), it.content.as_ref())).collect()
    }

    /// The name of the model that it uses now.
    pub fn model_name(&self) -> String {
        self.parts.router.limits().model
    }

    /// The routing table's aliases and rows.
    pub fn models(&self) -> Vec<String> {
        self.parts.router.names()
    }

    /// Uses another model from the next call on.
    pub fn choose_model(&self, name: &str) -> Result<()> {
        self.parts.router.choose_model(name)
    }

    /// How hard the model is asked to think, if it is asked.
    pub fn effort(&self) -> Option<Effort> {
        self.parts.router.effort()
    }

    /// Sets that from the next call on. `None` leaves it to the routing table.
    pub fn choose_effort(&self, effort: Option<Effort>) -> Result<()> {
        self.parts.router.choose_effort(effort)
    }

    /// Whether a person approves every call that changes anything, and not only what the policy names.
    pub fn asks_before_every_change(&self) -> bool {
        self.parts.asks_before_every_change.load(Relaxed)
    }

    /// Sets that.
    pub fn ask_before_every_change(&self, asks: bool) {
        self.parts.asks_before_every_change.store(asks, Relaxed);
    }

    /// The plugins that it can call.
    pub fn plugins(&self) -> &Plugins {
        &self.parts.plugins
    }

    /// The highest that its turns have at a shared model.
    pub fn priority(&self) -> Priority {
        self.parts.options.priority
    }

    /// What a person needs to steer its sessions from the dashboard, if that is allowed.
    pub fn remote_secret(&self) -> Option<&RemoteSecret> {
        self.parts.options.remote_secret.as_ref()
    }

    /// Who it is.
    pub fn entity(&self) -> &Name {
        &self.parts.entity
    }

    /// Its client of the loom.
    pub fn client(&self) -> &Client {
        &self.parts.client
    }

    /// The project that it works in.
    pub fn project(&self) -> &str {
        &self.parts.project
    }

    /// What all its sessions and workers have used so far.
    pub fn spending(&self) -> Spending {
        self.parts.router.spending()
    }

    /// The entity's prompts in this project.
    pub(crate) fn own_prompts(&self) -> Filter {
        Filter::of_source(&self.parts.entity)
            .with_project(&self.parts.project)
            .with_runtime(Name::known(RUNTIME))
            .with_event_type(event_type::PROMPT)
    }

    /// The newest first, and none of a worker's.
    async fn prompts(&self) -> loom_client::Result<Vec<Entry>> {
        let query = ListQuery::newest(PAST_PROMPTS, self.own_prompts());
        let mut prompts = self.parts.client.list(&query).await?.entries;
        prompts.retain(|entry| entry.provenance.get::<String>("worker_of").is_none());
        Ok(prompts)
    }

    pub(crate) fn session(&self, id: String) -> Session {
        Session::new(self, id, self.parts.frontend.clone(), None, self.parts.options.max_steps)
    }

    /// Gives the loom only a moment, for something that the work can do without.
    pub(crate) fn briefly<T>(
        &self,
        call: impl Future<Output = loom_client::Result<T>>,
    ) -> impl Future<Output = loom_client::Result<T>> {
        // The client's futures are large, and would make every caller's so.
        within(self.parts.wait_limit, &self.parts.client, Box::pin(call))
    }

    pub(crate) fn author(&self, session: String, lead: Option<String>) -> Author {
        Author::new(
            self.parts.client.clone(),
            self.parts.entity.clone(),
            session,
            self.parts.project.clone(),
            self.workspace.executor.root().path(),
            lead,
        )
    }

    pub(crate) fn board(&self, session: &str) -> Board {
        let actor = Actor { entity: self.parts.entity.clone(), session: Some(session.to_owned()) };
        Board::new(self.parts.client.clone(), self.parts.project.clone(), actor)
    }

    pub(crate) fn secrets(&self) -> Secrets {
        let variables = self
            .parts
            .router
            .key_variables()
            .into_iter()
            .chain(self.workspace.mcp_servers.key_variables());
        Secrets::find(&variables.collect::<Vec<_>>(), self.parts.client.endpoint().token())
    }

    pub(crate) fn route_report(&self) -> Json {
        self.parts.router.report()
    }

    pub(crate) fn model(&self) -> Arc<dyn Model> {
        self.parts.router.clone()
    }

    /// Another row or alias of the routing table, under the same budget.
    pub(crate) fn other_model(&self, name: &str) -> Result<Router> {
        self.parts.router.to_row(name)
    }

    pub(crate) fn tools(&self) -> Arc<Toolbox> {
        self.workspace.tools.clone()
    }

    pub(crate) fn frontend(&self) -> &dyn Frontend {
        &*self.parts.frontend
    }

    pub(crate) fn unattended(&self, label: String) -> Arc<Unattended> {
        Arc::new(Unattended { label, frontend: self.parts.frontend.clone() })
    }

    pub(crate) fn executor(&self) -> &Executor {
        &self.workspace.executor
    }

    pub(crate) async fn turn_to_write(&self) -> MutexGuard<'_, ()> {
        self.parts.writing.lock().await
    }

    pub(crate) fn queue(&self) -> &Queue {
        &self.parts.queue
    }

    pub(crate) fn config(&self) -> &EntityConfig {
        &self.parts.config
    }

    pub(crate) fn is_member_of(&self, group: &str) -> bool {
        self.parts.config.groups.iter().flatten().any(|own| own == group)
    }

    pub(crate) fn max_steps(&self) -> u32 {
        self.parts.options.max_steps
    }

    pub(crate) fn lease(&self) -> Duration {
        self.parts.options.lease
    }

    pub(crate) fn decider(&self) -> Option<&Decider> {
        self.parts.decider.as_ref()
    }

    pub(crate) fn web(&self) -> &Web {
        &self.parts.web
    }

    pub(crate) fn mcp_servers(&self) -> &Servers {
        &self.workspace.mcp_servers
    }

    pub(crate) fn named_project(&self) -> Option<&str> {
        self.parts.named_project.as_deref()
    }
}

async fn within<T>(
    limit: Duration,
    client: &Client,
    call: impl Future<Output = loom_client::Result<T>>,
) -> loom_client::Result<T> {
    tokio::time::timeout(limit, call).await.unwrap_or_else(|_| {
        let (url, cause) = (client.endpoint().url().to_owned(), "no reply in time".to_owned());
        Err(loom_client::Error::Unreachable { url, cause })
    })
}
