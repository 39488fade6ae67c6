//! Reads and writes single files from inside an entity's sandbox. The caller records these.

use std::path::Path;

use loom_contain::{Error, file, job};

use crate::{Check, Executor, Refusal, Request};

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
        self.transfer(request, path, None).await
    }

    /// Writes a file as such a command could, and makes its folders.
    pub async fn write(
        &self,
        request: &Request,
        path: &Path,
        contents: &[u8],
    ) -> Result<(), FileError> {
        self.transfer(request, path, Some(contents)).await.map(drop)
    }

    async fn transfer(
        &self,
        request: &Request,
        path: &Path,
        contents: Option<&[u8]>,
    ) -> Result<Vec<u8>, FileError> {
        let mut notes = Vec::new();
        let permissions = self.permissions(request, &mut notes).await?;
        if contents.is_none() && !permissions.capabilities.may_read() {
            return Err(self.lacks("there is no capability fs.read").into());
        }
        let command_env = self.enclose(request, &permissions, &mut notes).await?;
        let refused = |error: Error| Check::Sandbox.refusal(error);
        let command =
            contents.map_or_else(|| file::reader(path), |bytes| file::writer(path, bytes.len()));
        let process = command_env.command(&command.map_err(refused)?, self.root.path());
        let ran = job::fed(process.map_err(refused)?, contents.unwrap_or_default(), request.limit);
        let ran = ran.await;
        self.count_run(request, ran.is_err()).await;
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
