//! Taking memory back, tokens and backups.

use std::{io, time::Duration};

use futures_util::TryStreamExt;
use loom_schemas::{Identity, Name, NewToken, TakeBack, TakenBack, TokenRequest, Tokens};
use reqwest::Method;
use tokio::io::AsyncRead;
use tokio_io_timeout::TimeoutReader;
use tokio_util::io::StreamReader;

use crate::{
    Client, Error, Result,
    client::{READ_TIMEOUT, in_path},
    failover::Repeat,
};

/// A redaction replies only when every file is rewritten.
const TAKE_BACK_TIMEOUT: Duration = Duration::from_hours(1);

impl Client {
    /// Says who the server takes this client for.
    pub async fn whoami(&self) -> Result<Identity> {
        self.get_json("/v1/whoami").await
    }

    /// Fails unless the server would take this client's entries as an entity's.
    pub async fn check_writes_as(&self, entity: &Name) -> Result<()> {
        let Identity { read_only, operator, name, .. } = self.whoami().await?;
        if read_only || !(operator || name.as_ref() == Some(entity)) {
            return Err(Error::Setting(format!(
                "this takes a token that may write as {entity}: an operator's, or its own by `loom login --entity {entity}`"
            )));
        }
        Ok(())
    }

    /// Hides entries, or with `undo` shows them again. Their readers are told.
    pub async fn retract(&self, request: &TakeBack) -> Result<TakenBack> {
        self.take_back("/v1/retract", request).await
    }

    /// Erases entries from every file of the server, for good. Their readers are told.
    ///
    /// With `text`, call [`Queue::mask_leak`](crate::Queue::mask_leak) on the local queues first.
    pub async fn redact(&self, request: &TakeBack) -> Result<TakenBack> {
        self.take_back("/v1/redact", request).await
    }

    /// It can be asked for from work that is kept out, whose words do not go along as its reason.
    async fn take_back(&self, path: &str, request: &TakeBack) -> Result<TakenBack> {
        let mut request = request.clone();
        if let Some(reason) = request.reason.take()
            && self.check_query().await.is_ok()
        {
            request.reason = Some(self.outgoing(&reason));
        }
        self.json(self.post(path, &request).timeout(TAKE_BACK_TIMEOUT)).await
    }

    /// Makes a token. From a loom's first on, every request needs one.
    pub async fn add_token(&self, request: &TokenRequest) -> Result<NewToken> {
        // A second try could make a second token, and nobody would have the first.
        let request = self.post("/v1/tokens", request).timeout(READ_TIMEOUT);
        self.json_of(&self.exchange(request, Duration::ZERO, Repeat::Unsafe).await?)
    }

    /// Lists the tokens in force.
    pub async fn tokens(&self) -> Result<Tokens> {
        self.get_json("/v1/tokens").await
    }

    /// Revokes the token with this id, or else every token with this name, and returns them.
    pub async fn revoke_tokens(&self, id_or_name: &str) -> Result<Tokens> {
        self.json(
            self.request(Method::DELETE, &format!("/v1/tokens/{}", in_path(id_or_name)))
                .timeout(READ_TIMEOUT),
        )
        .await
    }

    /// Starts to download a backup: a tar archive of `log/` and `entities/`.
    pub async fn backup(&self) -> Result<impl AsyncRead + Unpin + use<>> {
        let response = self.stream(self.request(Method::GET, "/v1/backup")).await?;
        let chunks = response.bytes_stream().map_err(io::Error::other);
        let mut reader = TimeoutReader::new(StreamReader::new(chunks));
        reader.set_timeout(Some(READ_TIMEOUT));
        Ok(Box::pin(reader))
    }
}
