//! The checks that a command passes before it runs.

use std::{ffi::OsString, path::Path, process::Command};

use jiff::{SignedDuration, Timestamp};
use loom_client::{AnchorRequest, LoadedPolicy};
use loom_contain::{Capabilities, Error, Sandbox, Script, Tier, rules, snapshot::Extent};
use loom_schemas::{
    EntityConfig, SandboxTier,
    text::shell_word,
    time::{format_duration, spell_duration},
};

use crate::{Check, Executor, Job, Refusal, Request, blocking};

/// What would let a command act as its entity, or call the operator.
const SECRETS: [&str; 3] = ["LOOM_TOKEN", "LOOM_WEBHOOK", "LOOM_NTFY"];

/// Where a command runs. With no sandbox, the operator has turned containment off.
#[derive(Clone)]
pub(crate) struct Enclosure(pub(crate) Option<Sandbox>);

impl Enclosure {
    pub(crate) fn command(&self, command: &[OsString], dir: &Path) -> Result<Command, Error> {
        let mut process = match (&self.0, command) {
            (None, [program, arguments @ ..]) => {
                let mut process = Command::new(program);
                process.args(arguments).current_dir(dir).env("PWD", dir);
                process
            }
            (None, []) => Command::new(""),
            (Some(sandbox), _) => sandbox.command(command, Some(dir))?,
        };
        for secret in SECRETS {
            process.env_remove(secret);
        }
        Ok(process)
    }
}

impl Executor {
    /// Checks a command, and saves whatever it would destroy. A refusal is recorded in the loom.
    pub async fn admit(&self, request: Request) -> Result<Job<'_>, Refusal> {
        match self.check(&request).await {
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

    async fn check(
        &self,
        request: &Request,
    ) -> Result<(Command, Option<Tier>, Vec<String>), Refusal> {
        let script = Script::of(&request.command);
        if let Some(denial) = rules::denial(&script) {
            let reason = format!("the command would {}, which no entity may do", denial.deed);
            return Err(Check::Rule(denial.rule).refusal(reason));
        }
        let mut notes = Vec::new();
        let (loaded, config) = self.policy(request, &mut notes).await?;
        let capabilities = config.capabilities.as_ref().map(Capabilities::new).unwrap_or_default();
        capabilities.admit(&script).map_err(|problem| {
            let reason = format!(
                "{problem}; an operator can change that in the entity.json of {}",
                self.entity
            );
            Check::Capability.refusal(reason)
        })?;
        self.check_anchor(request, &loaded, &config, &mut notes)?;
        let enclosure = self.enclosure(&config, &capabilities, &mut notes).await;
        let enclosure = enclosure.map_err(|error| Check::Sandbox.refusal(error))?;
        if let Some(name) = enclosure.0.as_ref().and_then(|_| self.operator.uncontainable(&script))
        {
            let reason = format!("{name} is declared not containable in loom.toml");
            return Err(Check::Provider.refusal(reason));
        }

        let dir = request.dir.as_ref().and_then(|dir| dir.canonicalize().ok());
        let dir = dir.as_deref().filter(|dir| dir.starts_with(self.root.path()));
        let dir = dir.unwrap_or(self.root.path());
        let process = enclosure.command(&request.command, dir);
        let process = process.map_err(|error| Check::Sandbox.refusal(error))?;
        let asked = request.snapshot.then(Extent::default);
        if let Some(extent) = rules::destruction(&script, &self.root, dir).or(asked) {
            let saved = self.snapshot(request, extent, &enclosure).await;
            notes.push(saved.map_err(|problem| Check::Snapshot.refusal(problem))?);
        }
        Ok((process, enclosure.0.map(|sandbox| sandbox.tier()), notes))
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
        let Some(file) = &loaded.policy.entity else {
            return Ok((loaded, EntityConfig::default()));
        };
        let text = file.to::<String>().unwrap_or_else(|| file.text().to_owned());
        let (config, faults) = EntityConfig::read(text.as_bytes());
        match faults.into_iter().find(loom_schemas::ConfigFault::concerns_commands) {
            Some(fault) => Err(Check::Policy.refusal(format!(
                "an operator must first mend the entity.json of {entity}: {}",
                fault.problem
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

    async fn enclosure(
        &self,
        config: &EntityConfig,
        capabilities: &Capabilities,
        notes: &mut Vec<String>,
    ) -> Result<Enclosure, Error> {
        let tier = match config.sandbox_tier.unwrap_or_default() {
            SandboxTier::T1 => Tier::T1,
            SandboxTier::T2 => Tier::T2,
            SandboxTier::T3 => Tier::T3,
        };
        let sandbox = Sandbox::new(self.root.clone()).at(tier).hiding(&self.operator.home);
        let (sandbox, caveats) = capabilities.apply(sandbox.tied_to_caller());
        notes.extend(caveats);
        // A machine's setting does not outrank an entity's stricter tier.
        if tier == Tier::T1 {
            let (is_contained, note) = self.operator.contains(&self.root);
            notes.extend(note);
            if !is_contained {
                return Ok(Enclosure(None));
            }
        }
        self.operator.check(&sandbox)?;
        blocking(move || sandbox.check().map(|()| Enclosure(Some(sandbox)))).await
    }
}
