//! The checks that a command passes before it runs.

use std::{future::ready, path::PathBuf, process::Command};

use jiff::{SignedDuration, Timestamp};
use loom_client::{AnchorRequest, LoadedPolicy, Name};
use loom_contain::{Capabilities, Root, Sandbox, Script, rules, snapshot::Extent};
use loom_schemas::{
    EntityConfig,
    text::shell_word,
    time::{format_duration, spell_duration},
};

use crate::{Check, Executor, Job, Refusal, Request, command_env::CommandEnv};

/// An entity's policy, read.
pub(crate) struct Permissions {
    loaded: LoadedPolicy,
    pub(crate) config: EntityConfig,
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
        let checked = self.check(&request, ask).await;
        let (process, sandbox, notes) = self.recording_refusal(&request, checked).await?;
        Ok(Job { executor: self, request, process, sandbox, notes })
    }

    pub(crate) async fn recording_refusal<T>(
        &self,
        request: &Request,
        checked: Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let Err(refusal) = &checked else { return checked };
        match self.record_refusal(request, refusal).await {
            Ok(()) => checked,
            Err(error) => Err(refusal
                .check
                .refusal(format!("{refusal}. This could not be recorded: {error}"))),
        }
    }

    /// Refuses if the policy or this machine would refuse every command.
    pub async fn check_readiness(&self) -> Result<(), Refusal> {
        let (request, mut notes) = (Request::default(), Vec::new());
        let permissions = self.permissions(&request, &mut notes).await?;
        let command_env = self.command_env(&request, &permissions, &mut notes).await;
        self.check_health(&request, command_env, &mut notes).await.map(drop)
    }

    /// The paths under which the entity may write. `None` if writes are not contained.
    pub async fn writable(&self) -> Option<Vec<PathBuf>> {
        let (request, mut notes) = (Request::default(), Vec::new());
        let permissions = self.permissions(&request, &mut notes).await.ok()?;
        let sandbox = self.command_env(&request, &permissions, &mut notes).await.ok()?.sandbox?;
        Some(sandbox.named().map(Into::into).collect())
    }

    async fn check<F: Future<Output = Option<bool>>>(
        &self,
        request: &Request,
        ask: impl Fn(Name) -> F,
    ) -> Result<(Command, Option<Sandbox>, Vec<String>), Refusal> {
        let script = Script::of(&request.command);
        if let Some(denial) = rules::denial(&script) {
            let reason = format!("the command would {}, which no entity may do", denial.action);
            return Err(Check::Rule(denial.rule).refusal(reason));
        }
        let mut notes = Vec::new();
        let mut permissions = self.permissions(request, &mut notes).await?;
        permissions.capabilities.admit(&script).map_err(|problem| self.lacks(&problem))?;
        let command_env = self.enclose(request, &permissions, &mut notes).await?;
        if let Some(name) =
            command_env.sandbox.as_ref().and_then(|_| self.operator.uncontainable(&script))
        {
            let reason = format!("{name} is declared not containable in loom.toml");
            return Err(Check::Provider.refusal(reason));
        }
        permissions.approve(permissions.actions_in(&script), ask, &mut notes).await?;

        let dir = request.dir.as_ref().and_then(|dir| dir.canonicalize().ok());
        let dir = dir.as_deref().filter(|dir| dir.starts_with(self.root.path()));
        let dir = dir.unwrap_or(self.root.path());
        let process = command_env.command(&request.command, dir);
        let process = process.map_err(|error| Check::Sandbox.refusal(error))?;
        let asked = request.snapshot.then(Extent::default);
        if let Some(extent) = rules::destruction(&script, &self.root, dir).or(asked) {
            let saved = self.snapshot(request, &self.root, extent, &command_env).await;
            notes.push(saved.map_err(|problem| Check::Snapshot.refusal(problem))?);
        }
        // A worktree's history is outside it, and yet writable.
        if let Some(main) = self.root.main_repository().and_then(|git| Root::new(git).ok())
            && let Some(extent) = rules::destruction(&script, &main, dir).filter(Extent::is_reached)
        {
            let saved = self.snapshot(request, &main, extent, &command_env).await;
            notes.push(saved.map_err(|problem| Check::Snapshot.refusal(problem))?);
        }
        let saved = self.snapshot_targets(request, &script, command_env.sandbox.as_ref()).await;
        notes.extend(saved.map_err(|problem| Check::Snapshot.refusal(problem))?);
        Ok((process, command_env.sandbox, notes))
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
        let mut capabilities =
            Capabilities::new(config.capabilities.as_deref(), self.operator.capabilities());
        capabilities.add(&request.grants);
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
        let command_env = self.command_env(request, permissions, notes).await;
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
}
