//! The breaker around an entity's sandbox.

use std::time::Duration;

use loom_contain::{Error, job};

use crate::{Breaker, Check, Executor, Refusal, Request, command_env::CommandEnv};

/// How long the sandbox may take to start, and to run a command that does nothing.
pub(crate) const HEALTH_LIMIT: Duration = Duration::from_secs(10);

impl Executor {
    /// Refuses unless this machine can enforce the sandbox now.
    pub(crate) async fn check_health(
        &self,
        request: &Request,
        command_env: Result<CommandEnv, Error>,
        notes: &mut Vec<String>,
    ) -> Result<CommandEnv, Refusal> {
        let breaker = self.breaker();
        let is_open = breaker.is_open();
        let checked = async {
            let command_env = command_env?;
            if let Some(sandbox) = &command_env.sandbox {
                sandbox.check_within(HEALTH_LIMIT).await?;
            }
            if is_open {
                self.run_nothing(&command_env).await?;
            }
            Ok(command_env)
        };
        let refusal = match checked.await {
            Ok(command_env) => {
                if is_open {
                    notes.push(
                        "after three faults in a row, the sandbox passed its health check".into(),
                    );
                    breaker.close().await;
                }
                return Ok(command_env);
            }
            Err(Error::Unenforceable(reason)) => reason,
            // The settings are wrong, and the machine may be well.
            Err(error) => return Err(Check::Sandbox.refusal(error)),
        };
        breaker.fault().await;
        let refusal = if breaker.is_open() {
            let problem = format!(
                "commands are stopped: the sandbox has had three faults in a row, and fails its health check: {refusal}"
            );
            let origin = self.origin(request);
            Check::Breaker.refusal(breaker.give_up(&self.client, &origin, &problem).await)
        } else {
            Check::Sandbox.refusal(refusal)
        };
        Err(refusal)
    }

    /// Counts a run. One that ended by itself is no fault, whatever its status.
    pub(crate) async fn count_run(&self, request: &Request, is_fault: bool) {
        let breaker = self.breaker();
        if is_fault {
            breaker.fault().await;
        } else {
            breaker.succeed(&self.client, &self.origin(request), "The sandbox").await;
        }
    }

    async fn run_nothing(&self, command_env: &CommandEnv) -> Result<(), Error> {
        let process =
            command_env.command(&["/bin/sh", "-c", ":"].map(Into::into), self.root.path())?;
        match job::fed(process, &[], HEALTH_LIMIT).await {
            Ok(output) if output.status.success() => Ok(()),
            Ok(output) => Err(format!("a shell ends with {}", output.status)),
            Err(error) => Err(format!("a shell cannot be run: {error}")),
        }
        .map_err(Error::Unenforceable)
    }

    fn breaker(&self) -> Breaker {
        Breaker::of(&self.operator.home, &self.entity, "sandbox")
    }
}
