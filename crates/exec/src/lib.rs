//! Runs an entity's commands under its policy, and records each run and each refusal in the loom.
//!
//! [`Executor::admit`] checks the deny rules, the capabilities, the anchor's age and the sandbox, in
//! that order, and takes any snapshot. Only then is there a [`Job`] to run.
//!
//! A program that uses this must call [`loom_contain::become_helper_if_asked`] first in `main`.

mod admission;
mod approval;
mod breaker;
mod command_env;
mod enclosure;
mod files;
mod health;
mod job;
mod operator;
mod providers;
mod record;
mod secrets;
mod snapshots;
mod tool_settings;

use std::{ffi::OsString, path::PathBuf, sync::Arc, time::Duration};

use derive_more::Display;
use loom_client::{Client, Name, Settings};
use loom_contain::{Root, Sandbox};
use tokio::sync::OnceCell;

pub use crate::{
    breaker::Breaker,
    files::{Access, FileError, Replaced},
    job::{Job, Outcome},
    operator::Operator,
    providers::Admission,
    record::{ADMISSION_REFUSED, RUNTIME},
    secrets::is_secret_variable,
};

/// Runs one entity's commands in one root.
#[derive(Clone)]
pub struct Executor {
    client: Client,
    entity: Name,
    root: Root,
    project: String,
    operator: Operator,
    /// What may be written, whatever the policy says.
    also_writable: Vec<PathBuf>,
    keeps_refs: bool,
    /// Why this machine cannot enforce `t2`, if it cannot.
    why_not_t2: Arc<OnceCell<Option<String>>>,
}

impl Executor {
    /// One that asks `client` for the entity's policy, and records through it.
    pub fn new(client: Client, settings: &Settings, entity: Name, root: Root) -> Self {
        let project = loom_client::project_of(root.path());
        let (operator, (also_writable, why_not_t2)) = (Operator::of(settings), Default::default());
        Self {
            client,
            entity,
            root,
            project,
            operator,
            also_writable,
            keeps_refs: false,
            why_not_t2,
        }
    }

    /// Lets commands write these too. Each must exist, and be fit for a grant.
    pub fn allowing_writes(self, paths: Vec<PathBuf>) -> Result<Self, loom_contain::Error> {
        if !paths.is_empty() {
            let mut sandbox = Sandbox::new(self.root.clone());
            paths.iter().try_for_each(|path| sandbox.allow(path))?;
            self.operator.check(&sandbox)?;
        }
        Ok(Self { also_writable: paths, ..self })
    }

    /// Has commands run in a worktree that is lent to them. They can move none of its repository's branches.
    pub fn in_worktree(self, root: Root) -> Self {
        Self { root, keeps_refs: true, ..self }
    }

    /// Has its entries name another project than the root's.
    pub fn in_project(self, project: String) -> Self {
        Self { project, ..self }
    }

    /// Has it also refuse a sandbox in which this file could be changed.
    pub fn guarding(mut self, file: PathBuf) -> Self {
        self.operator.also_guarded.push(file);
        self
    }

    /// The root.
    pub fn root(&self) -> &Root {
        &self.root
    }
}

/// A command to run.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// After this long, its whole process group is ended.
    pub limit: Duration,
    /// The folder to run it in, if that is under the root. Otherwise it runs in the root.
    pub dir: Option<PathBuf>,
    /// Whether to take a snapshot even if the rules do not call for one.
    pub snapshot: bool,
    /// The session that it belongs to.
    pub session: Option<String>,
    /// Variables to set, or with no value to remove.
    pub environment: Vec<(OsString, Option<OsString>)>,
    /// Capabilities that the operator has given this command, beside the entity's.
    pub grants: Vec<String>,
}

/// Why a command was not run, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
pub struct Refusal {
    /// Which check it failed.
    pub check: Check,
    /// For whoever asked.
    pub reason: String,
}

/// What a command must pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[display(rename_all = "snake_case")]
pub enum Check {
    /// The deny rule of this name.
    #[display("deny_rule")]
    Rule(&'static str),
    /// There must be a policy, from the server or the cache, that can be read.
    Policy,
    /// Its programs must be among those that the policy names.
    Capability,
    /// The anchor must have been loaded within its hard limit.
    Anchor,
    /// This machine must be able to enforce the sandbox.
    Sandbox,
    /// After three faults in a row, the sandbox must pass its health check.
    Breaker,
    /// A person must approve it, if it is such an action.
    Approval,
    /// No program in it may be declared not containable.
    Provider,
    /// The work that it would destroy must be saved.
    Snapshot,
}

impl Check {
    fn refusal(self, reason: impl std::fmt::Display) -> Refusal {
        Refusal { check: self, reason: reason.to_string() }
    }
}
