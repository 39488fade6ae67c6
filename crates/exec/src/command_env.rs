//! Where a command runs, and with what environment.

use std::{ffi::OsString, path::Path, process::Command};

use loom_contain::{Error, Sandbox};
use loom_schemas::REMOTE_SECRET_VARIABLE;

/// What would let a command act as its entity or its person, reach the record, or call the operator.
const SECRETS: [&str; 5] =
    ["LOOM_TOKEN", "LOOM_DATABASE_URL", "LOOM_WEBHOOK", "LOOM_NTFY", REMOTE_SECRET_VARIABLE];

#[derive(Clone)]
pub(crate) struct CommandEnv {
    /// With none, the operator has turned containment off.
    pub(crate) sandbox: Option<Sandbox>,
    /// Variables to set, or with no value to remove.
    pub(crate) environment: Vec<(OsString, Option<OsString>)>,
}

impl CommandEnv {
    pub(crate) fn command(&self, command: &[OsString], dir: &Path) -> Result<Command, Error> {
        let mut process = match (&self.sandbox, command) {
            (None, [program, arguments @ ..]) => {
                let mut process = Command::new(program);
                process.args(arguments).current_dir(dir).env("PWD", dir);
                process
            }
            (None, []) => Command::new(""),
            (Some(sandbox), _) => sandbox.command(command, Some(dir))?,
        };
        process.env(loom_schemas::AGENT_VARIABLE, "loom");
        for (name, value) in &self.environment {
            match value {
                Some(value) => process.env(name, value),
                None => process.env_remove(name),
            };
        }
        for secret in SECRETS {
            process.env_remove(secret);
        }
        Ok(process)
    }

    /// A copy in which nothing is writable.
    pub(crate) fn read_only(&self) -> Self {
        Self { sandbox: self.sandbox.clone().map(Sandbox::read_only), ..self.clone() }
    }
}
