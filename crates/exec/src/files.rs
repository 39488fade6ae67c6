//! Reads and writes single files from inside an entity's sandbox, and runs this program's other helpers
//! there. The caller records these.

use std::{ffi::OsString, path::Path};

use loom_contain::{Error, Sandbox, Tier, file, job, running_program};

use crate::{Check, Executor, Refusal, Request, admission::Permissions, command_env::CommandEnv};

/// What some work needs of the policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Only that there is one.
    Nothing,
    /// `fs.read`.
    Files,
    /// `network`, at a tier that has it.
    Network,
}

/// What a write has taken the place of.
#[derive(Debug, Default)]
pub struct Replaced {
    /// Empty if there was no file.
    pub contents: Vec<u8>,
    /// What to say of the snapshot, if one was taken.
    pub note: Option<String>,
}

/// Why a file was not read or written.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    /// It was not tried.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// It was tried, and this is what the system said.
    #[error("{0}")]
    Failed(String),
}

impl Executor {
    /// Reads a file as a command of `request` could. A relative path starts from the root.
    pub async fn read(&self, request: &Request, path: &Path) -> Result<Vec<u8>, FileError> {
        let command_env = self.enclose_for(request, Access::Files).await?;
        self.transfer(request, &command_env, file::reader(path), &[]).await
    }

    /// Writes a file as such a command could, and makes its folders. What is there is saved first, unless
    /// `is_known` holds for it.
    pub async fn write(
        &self,
        request: &Request,
        path: &Path,
        contents: &[u8],
        is_known: impl Fn(&[u8]) -> bool,
    ) -> Result<Replaced, FileError> {
        let (command_env, mut replaced) =
            (self.enclose_for(request, Access::Nothing).await?, Replaced::default());
        if path.is_file() && command_env.sandbox.as_ref().is_none_or(|it| it.may_write(path)) {
            let unsaved = |why| {
                Check::Snapshot.refusal(format!("what is there could not be saved first: {why}"))
            };
            let before = self.transfer(request, &command_env, file::reader(path), &[]).await;
            let before = before.map_err(|error| unsaved(error.to_string()))?;
            if !(before.is_empty() || before == contents || is_known(&before)) {
                replaced.note =
                    Some(self.snapshot_file(request, path, &before).await.map_err(unsaved)?);
            }
            replaced.contents = before;
        }
        self.transfer(request, &command_env, file::writer(path, contents.len()), contents).await?;
        Ok(replaced)
    }

    /// Runs this program in the sandbox, with the request's command as its arguments. Returns what it prints.
    pub async fn run_helper(
        &self,
        request: &Request,
        access: Access,
        input: &[u8],
    ) -> Result<Vec<u8>, FileError> {
        let command_env = self.enclose_for(request, access).await?;
        let command = running_program().map(|own| [&[own.into()], &request.command[..]].concat());
        self.transfer(request, &command_env, command, input).await
    }

    /// Refuses unless a command of `request` would have this access.
    pub async fn check_access(&self, request: &Request, access: Access) -> Result<(), Refusal> {
        self.enclose_for(request, access).await.map(drop)
    }

    async fn enclose_for(&self, request: &Request, access: Access) -> Result<CommandEnv, Refusal> {
        let mut notes = Vec::new();
        let permissions = self.permissions(request, &mut notes).await?;
        let Permissions { capabilities, .. } = &permissions;
        let mut command_env = self.enclose(request, &permissions, &mut notes).await?;
        command_env.sandbox = command_env.sandbox.map(Sandbox::without_caches);
        let tier = command_env.sandbox.as_ref().map(Sandbox::tier);
        Err(self.lacks(match access {
            Access::Files if !capabilities.may_read() => "there is no capability fs.read",
            Access::Network if !capabilities.may_use_network() => "there is no capability network",
            Access::Network if tier == Some(Tier::T3) => "t3 has no network",
            _ => return Ok(command_env),
        }))
    }

    async fn transfer(
        &self,
        request: &Request,
        command_env: &CommandEnv,
        command: Result<Vec<OsString>, Error>,
        input: &[u8],
    ) -> Result<Vec<u8>, FileError> {
        let process = command.and_then(|command| command_env.command(&command, self.root.path()));
        let process = process.map_err(|error| Check::Sandbox.refusal(error))?;
        let ran = job::fed(process, input, request.limit).await;
        self.count_run(request, ran.is_err()).await;
        command_env.sandbox.as_ref().map(Sandbox::tidy);
        let output = ran.map_err(|error| FileError::Failed(error.to_string()))?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let said = String::from_utf8_lossy(&output.stderr);
        let said = said.trim().trim_start_matches("error: ").split(" (os error").next();
        let said = said.filter(|said| !said.is_empty());
        Err(FileError::Failed(said.map_or_else(|| output.status.to_string(), Into::into)))
    }
}
