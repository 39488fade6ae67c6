//! The MCP servers that the operator has named. Each is started when it is first needed.

use std::{collections::BTreeMap, env, sync::Arc, time::Duration};

use loom_client::{McpServerConfig, Name};
use loom_contain::{
    Sandbox,
    job::{self, Coprocess, Ending},
};
use loom_exec::{Access, Request};
use loom_schemas::text::one_line;
use rmcp::{
    RoleClient, ServiceExt,
    model::{CallToolRequestParams, Tool},
    service::RunningService,
    transport::{
        StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use serde_json::{Map, Value, json};
use tokio::{sync::Mutex, time::timeout};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{
    session_context::SessionContext,
    tool::{Failure, Output, ToolResult},
};

/// A first start may have to fetch the server's package.
const START_LIMIT: Duration = Duration::from_mins(1);
const CALL_LIMIT: Duration = Duration::from_mins(2);
const ERROR_BYTES: usize = 600;

pub(crate) struct Servers(BTreeMap<Name, Server>);

pub(crate) struct Server {
    name: Name,
    config: McpServerConfig,
    connection: Mutex<Option<Arc<Connection>>>,
}

struct Connection {
    client: RunningService<RoleClient, ()>,
    tools: Vec<Tool>,
    /// Those on which its process was admitted.
    terms: String,
    sandbox: Option<Sandbox>,
    /// Cancelled once a call has been given up. The server may be stuck in that, and so is started anew.
    abandoned: CancellationToken,
    _process: Option<(Coprocess, AbortOnDropHandle<String>)>,
}

impl Servers {
    pub(crate) fn new(configs: &BTreeMap<Name, McpServerConfig>) -> Result<Self, String> {
        let server = |(name, config): (&Name, &McpServerConfig)| {
            if config.command.is_empty() == config.url.is_none() || name.contains('.') {
                return Err(format!(
                    "mcp_servers.{name} in loom.toml: give it either command or url, and a name with no dot"
                ));
            }
            Ok((
                name.clone(),
                Server { name: name.clone(), config: config.clone(), connection: Mutex::default() },
            ))
        };
        configs.iter().map(server).collect::<Result<_, _>>().map(Self)
    }

    /// The same servers, to be started anew in another folder.
    pub(crate) fn unconnected(&self) -> Self {
        let server = |Server { name, config, .. }: &Server| {
            let (name, config) = (name.clone(), config.clone());
            (name.clone(), Server { name, config, connection: Mutex::default() })
        };
        Self(self.all().map(server).collect())
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Server> {
        self.0.values()
    }

    /// The variables that hold their tokens.
    pub(crate) fn key_variables(&self) -> impl Iterator<Item = String> {
        self.all().filter_map(|server| server.config.token_env.clone())
    }
}

impl Server {
    pub(crate) fn name(&self) -> &Name {
        &self.name
    }

    pub(crate) async fn tools(&self, session: &SessionContext) -> Result<Vec<Tool>, Failure> {
        Ok(self.connect(session).await?.tools.clone())
    }

    pub(crate) async fn call(
        &self,
        tool: &str,
        arguments: Map<String, Value>,
        session: &SessionContext,
    ) -> ToolResult {
        let (connection, title) = (self.connect(session).await?, format!("{}.{tool}", self.name));
        let known = connection.tools.iter().find(|it| it.name == tool);
        let hints = &known.ok_or_else(|| format!("There is no tool {title}."))?.annotations;
        // By the protocol, a tool that says nothing of itself may do anything.
        let is_harmless = hints.as_ref().is_some_and(|it| {
            it.read_only_hint == Some(true)
                || [it.destructive_hint, it.open_world_hint] == [Some(false); 2]
        });
        let shown = format!("{title} {:#}", json!(arguments));
        let request =
            session.request(vec![(&title).into(), json!(arguments).to_string().into()], CALL_LIMIT);
        let request = Request { grants: self.config.grants.clone(), ..request };
        let shown = &shown;
        let ask = |action: Name| async move { session.approve(&action, shown).await };
        let approved = session.agent.executor().approve(
            &request,
            (!is_harmless).then(|| self.name.clone()),
            ask,
        );
        approved.await.map_err(|refusal| format!("Refused: {refusal}."))?;

        let call = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        let unless_answered = connection.abandoned.clone().drop_guard();
        let result = timeout(CALL_LIMIT, connection.client.call_tool(call)).await;
        connection.sandbox.as_ref().map(Sandbox::tidy);
        let Ok(result) = result else {
            return Err(format!(
                "{title} gave no answer in {} s. It may have had effects.",
                CALL_LIMIT.as_secs()
            )
            .into());
        };
        unless_answered.disarm();
        let result = json!(result.map_err(|error| format!("{title} failed: {error}"))?);
        let parts = result["content"].as_array().into_iter().flatten().map(|part| {
            let text = part["text"]
                .as_str()
                .or(part["resource"]["text"].as_str())
                .or(part["uri"].as_str());
            text.map_or_else(
                || format!("[{} left out]", part["type"].as_str().unwrap_or("a part")),
                Into::into,
            )
        });
        let text = parts.reduce(|text, part| format!("{text}\n{part}"));
        let text =
            text.or(result.get("structuredContent").map(Value::to_string)).unwrap_or_default();
        Ok(Output { failed: result["isError"] == true, ..Output::of(text) })
    }

    /// The policy is asked each time, and one that has changed starts the server anew.
    async fn connect(&self, session: &SessionContext) -> Result<Arc<Connection>, Failure> {
        let request =
            session.request(self.config.command.iter().map(Into::into).collect(), START_LIMIT);
        let job = if self.config.url.is_some() {
            session.agent.executor().check_access(&request, Access::Network).await?;
            None
        } else {
            let request = Request { grants: self.config.grants.clone(), ..request };
            Some(session.admit(request, &self.config.command.join(" ")).await?)
        };
        let terms = job.as_ref().map(loom_exec::Job::terms).unwrap_or_default();
        let mut slot = self.connection.lock().await;
        if let Some(open) = slot.take().filter(|it| {
            it.terms == terms && !it.client.is_transport_closed() && !it.abandoned.is_cancelled()
        }) {
            return Ok(slot.insert(open).clone());
        }
        let open = async {
            let (client, process, sandbox) = match job.map(loom_exec::Job::into_process) {
                Some((command, sandbox)) => {
                    let (client, process) = self.start(command).await?;
                    (client, Some(process), sandbox)
                }
                None => (self.reach().await?, None, None),
            };
            let tools = client.list_all_tools().await?;
            Ok::<_, Failure>(Connection {
                client,
                tools,
                terms,
                sandbox,
                abandoned: CancellationToken::new(),
                _process: process,
            })
        };
        let opened = timeout(START_LIMIT, Box::pin(open))
            .await
            .unwrap_or_else(|_| Err("it gave no answer".into()));
        let opened = opened
            .map_err(|why| format!("The MCP server {} cannot be used: {}", self.name, why.0))?;
        Ok(slot.insert(Arc::new(opened)).clone())
    }

    async fn start(
        &self,
        command: std::process::Command,
    ) -> Result<(RunningService<RoleClient, ()>, (Coprocess, AbortOnDropHandle<String>)), Failure>
    {
        let (mut process, input, output, mut errors) = Coprocess::start(command)?;
        // Unread, its log would fill the pipe and stop it.
        let log = AbortOnDropHandle::new(tokio::spawn(async move {
            let mut log = job::Output::of_at_most(ERROR_BYTES);
            log.read(&mut errors).await;
            log.into_text()
        }));
        let error = match ().serve((output, input)).await {
            Ok(client) => return Ok((client, (process, log))),
            Err(error) => error,
        };
        Err(match process.ending().await {
            Ending::Exited(127) => {
                format!("{} is not on the PATH. Ask for it to be installed", self.config.command[0])
                    .into()
            }
            Ending::TimedOut => error.into(),
            ending => {
                drop(process);
                format!("{ending}: {}", one_line(&log.await?, ERROR_BYTES)).into()
            }
        })
    }

    async fn reach(&self) -> Result<RunningService<RoleClient, ()>, Failure> {
        let mut config = StreamableHttpClientTransportConfig::with_uri(
            self.config.url.clone().unwrap_or_default(),
        );
        if let Some(variable) = &self.config.token_env {
            let token =
                env::var(variable).map_err(|_| "the variable that token_env names is not set")?;
            config = config.auth_header(token.trim());
        }
        Ok(().serve(StreamableHttpClientTransport::from_config(config)).await?)
    }
}
