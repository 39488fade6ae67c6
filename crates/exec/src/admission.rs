//! The checks that a command passes before it runs.

use std::{future::ready, path::PathBuf, process::Command};

use jiff::{SignedDuration, Timestamp};
use loom_client::{AnchorRequest, LoadedPolicy, Name};
use loom_contain::{Capabilities, Error, Sandbox, Script, Tier, rules, snapshot::Extent};
use loom_schemas::{
    EntityConfig, SandboxTier,
    text::shell_word,
    time::{format_duration, spell_duration},
};

use crate::{Check, Executor, Job, Refusal, Request, command_env::CommandEnv};

/// An entity's policy, read.
pub(crate) struct Permissions {
    loaded: LoadedPolicy,
    config: EntityConfig,
    pub(crate) capabilities: Capabilities,
}

impl Executor {
    /// Checks a command, and saves whatever it would destroy. A refusal is recorded in the loom.
    /// With nobody to ask, a command that needs approval is refused.
    pub async fn admit(&self, request: Request) -> Result<Job<'_>, Refusal> {
        self.admit_asking(request, |_| ready(None)).await
    }

    /// Admits a command, or refuses it. `ask` is given each action that needs approval. It answers `None` if there is
    /// nobody to ask.
    pub async fn admit_asking<F: Future<Output = Option<bool>>>(
        &self,
        request: Request,
        ask: impl Fn(Name) -> F,
    ) -> Result<Job<'_>, Refusal> {
        match self.check(&request, ask).await {
            Ok((process, tier, notes)) => Ok(Job { executor: self, request, process, tier, notes }),
            Err(mut refusal) => {
                if let Err(error) = self.record_refusal(&request, &refusal).await {
                    refusal.reason =
                        format!("{}. This could not be recorded: {error}", refusal.reason);
                }
                Err(refusal)
            }
        }
    }

    /// Refuses if the policy or this machine would refuse every command.
    pub async fn check_readiness(&self) -> Result<(), Refusal> {
        let (request, mut notes) = (Request::default(), Vec::new());
        let permissions = self.permissions(&request, &mut notes).await?;
        let command_env = self.command_env(&request, &permissions, &mut notes);
        self.check_health(&request, command_env, &mut notes).await.map(drop)
    }

    /// The paths under which the entity may write. `None` if writes are not contained.
    pub async fn writable(&self) -> Option<Vec<PathBuf>> {
        let (request, mut notes) = (Request::default(), Vec::new());
        let permissions = self.permissions(&request, &mut notes).await.ok()?;
        let sandbox = self.command_env(&request, &permissions, &mut notes).ok()?.sandbox?;
        Some(sandbox.writable().map(Into::into).collect())
    }

    async fn check<F: Future<Output = Option<bool>>>(
        &self,
        request: &Request,
        ask: impl Fn(Name) -> F,
    ) -> Result<(Command, Option<Tier>, Vec<String>), Refusal> {
        let script = Script::of(&request.command);
        if let Some(denial) = rules::denial(&script) {
            let reason = format!("the command would {}, which no entity may do", denial.action);
            return Err(Check::Rule(denial.rule).refusal(reason));
        }
        let mut notes = Vec::new();
        let permissions = self.permissions(request, &mut notes).await?;
        permissions.capabilities.admit(&script).map_err(|problem| self.lacks(&problem))?;
        let command_env = self.enclose(request, &permissions, &mut notes).await?;
        let tier = command_env.sandbox.as_ref().map(Sandbox::tier);
        if let Some(name) = tier.and_then(|_| self.operator.uncontainable(&script)) {
            let reason = format!("{name} is declared not containable in loom.toml");
            return Err(Check::Provider.refusal(reason));
        }
        for (action, commands) in permissions.config.needs_approval.unwrap_or_default() {
            let Some(command) = commands.iter().find(|it| script.runs(it)) else { continue };
            let why = match ask(action.clone()).await {
                Some(true) => {
                    notes.push(format!("{action} was approved"));
                    continue;
                }
                Some(false) => "it was not given",
                None => "there is nobody here to give it",
            };
            let reason = format!("{action} ({command}) needs a person's approval, and {why}");
            return Err(Check::Approval.refusal(reason));
        }

        let dir = request.dir.as_ref().and_then(|dir| dir.canonicalize().ok());
        let dir = dir.as_deref().filter(|dir| dir.starts_with(self.root.path()));
        let dir = dir.unwrap_or(self.root.path());
        let process = command_env.command(&request.command, dir);
        let process = process.map_err(|error| Check::Sandbox.refusal(error))?;
        let asked = request.snapshot.then(Extent::default);
        if let Some(extent) = rules::destruction(&script, &self.root, dir).or(asked) {
            let saved = self.snapshot(request, extent, &command_env).await;
            notes.push(saved.map_err(|problem| Check::Snapshot.refusal(problem))?);
        }
        Ok((process, tier, notes))
    }

    pub(crate) fn lacks(&self, problem: &str) -> Refusal {
        let entity = &self.entity;
        Check::Capability.refusal(format!(
            "{problem}; an operator can change that in the entity.json of {entity}"
        ))
    }

    pub(crate) async fn permissions(
        &self,
        request: &Request,
        notes: &mut Vec<String>,
    ) -> Result<Permissions, Refusal> {
        let (loaded, config) = self.policy(request, notes).await?;
        let capabilities = config.capabilities.as_ref().map(Capabilities::new).unwrap_or_default();
        Ok(Permissions { loaded, config, capabilities })
    }

    /// The checks that do not depend on what is run.
    pub(crate) async fn enclose(
        &self,
        request: &Request,
        permissions: &Permissions,
        notes: &mut Vec<String>,
    ) -> Result<CommandEnv, Refusal> {
        self.check_anchor(request, &permissions.loaded, &permissions.config, notes)?;
        let command_env = self.command_env(request, permissions, notes);
        self.check_health(request, command_env, notes).await
    }

    async fn policy(
        &self,
        request: &Request,
        notes: &mut Vec<String>,
    ) -> Result<(LoadedPolicy, EntityConfig), Refusal> {
        let (entity, mut asked) = (&self.entity, AnchorRequest::default());
        asked.session_id.clone_from(&request.session);
        let loaded = self.client.policy(entity, &asked).await.map_err(|error| {
            let cache = if error.is_outage() { ", and none is cached" } else { "" };
            Check::Policy.refusal(format!("there is no policy for {entity}: {error}{cache}"))
        })?;
        notes.extend(loaded.cached_at.map(|time| {
            let age = format_duration(Timestamp::now().duration_since(time));
            format!("the server is away, so this is the policy of {age} ago")
        }));
        let (config, errors) = loaded.policy.config();
        match errors.into_iter().find(loom_schemas::ConfigError::concerns_commands) {
            Some(error) => Err(Check::Policy.refusal(format!(
                "an operator must first mend the entity.json of {entity}: {}",
                error.problem
            ))),
            None => Ok((loaded, config)),
        }
    }

    fn check_anchor(
        &self,
        request: &Request,
        LoadedPolicy { policy, cached_at, .. }: &LoadedPolicy,
        config: &EntityConfig,
        notes: &mut Vec<String>,
    ) -> Result<(), Refusal> {
        let Some(limit) = config.anchor_hard_limit else { return Ok(()) };
        if !policy.has_anchor {
            notes.push("anchor_hard_limit does nothing, since there is no anchor.json".into());
            return Ok(());
        }
        let age =
            policy.anchor_age_seconds.and_then(|it| SignedDuration::try_from_secs_f64(it).ok());
        let state = match age {
            Some(age) if age <= limit.duration() => return Ok(()),
            Some(age) => format!("was loaded {} ago, past its hard limit", spell_duration(age)),
            None => "has not been loaded".to_owned(),
        };
        let session = request.session.as_deref().map(shell_word);
        let flag = session.map(|id| format!(" --session {id}")).unwrap_or_default();
        let when = if cached_at.is_some() { "once the server is back, " } else { "" };
        Err(Check::Anchor.refusal(format!(
            "the anchor {state}; {when}load it with rig_anchor_load or `loom anchor {}{flag}`",
            shell_word(&self.entity)
        )))
    }

    fn command_env(
        &self,
        request: &Request,
        Permissions { config, capabilities, .. }: &Permissions,
        notes: &mut Vec<String>,
    ) -> Result<CommandEnv, Error> {
        let tier = match config.sandbox_tier.unwrap_or_default() {
            SandboxTier::T1 => Tier::T1,
            SandboxTier::T2 => Tier::T2,
            SandboxTier::T3 => Tier::T3,
        };
        let sandbox = Sandbox::new(self.root.clone()).at(tier).hiding(&self.operator.home);
        let (sandbox, caveats) = capabilities.apply(sandbox.tied_to_caller());
        notes.extend(caveats);
        let environment = request.environment.clone();
        // A machine's setting does not outrank an entity's stricter tier.
        if tier == Tier::T1 {
            let (is_contained, note) = self.operator.contains(&self.root);
            notes.extend(note);
            if !is_contained {
                return Ok(CommandEnv { sandbox: None, environment });
            }
        }
        self.operator.check(&sandbox)?;
        Ok(CommandEnv { sandbox: Some(sandbox), environment })
    }
}
