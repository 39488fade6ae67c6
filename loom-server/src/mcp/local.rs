//! The tools over the server's own service, at `/mcp`.

use std::sync::Arc;

use loom_schemas::{
    AnchorReply, AnchorRequest, Entry, Hits, LensReply, LensRequest, ListQuery, Name, NewEntry,
    Page, SearchQuery, TurnId, limits,
};
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
};

use super::{Appended, Backend, Defaults, Handler};
use crate::service::{Error, Parsed, Service};

pub(crate) fn http_service(
    service: &Arc<Service>,
) -> StreamableHttpService<impl rmcp::ServerHandler + use<>, NeverSessionManager> {
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        // The router's guard checks `Host` and `Origin`, for this route as for every other.
        .disable_allowed_hosts()
        // Room for an entry of the largest size, escaped once more.
        .with_max_request_body_bytes(2 * limits::ENTRY_BYTES);
    let backend = Arc::new(Local(Arc::clone(service)));
    let handler =
        move || Ok(Handler { backend: Arc::clone(&backend), defaults: Defaults::default() });
    StreamableHttpService::new(handler, Arc::default(), config)
}

struct Local(Arc<Service>);

impl Local {
    async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Service) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, String> {
        self.0.call(work).await.map_err(|error| error.to_string())
    }
}

impl Backend for Local {
    async fn append(&self, entry: NewEntry) -> Result<Appended, String> {
        let mut written =
            self.call(move |service| service.write(vec![Parsed::single(entry)])).await?;
        Ok(Appended::Answered(written.receipt.results.remove(0)))
    }

    async fn list(&self, query: ListQuery) -> Result<Page, String> {
        self.call(move |service| service.list(&query)).await
    }

    async fn search(&self, query: SearchQuery) -> Result<Hits, String> {
        self.call(move |service| service.search(&query)).await
    }

    async fn get(&self, id: TurnId) -> Result<Entry, String> {
        self.call(move |service| service.get(&id)).await
    }

    async fn lens(&self, entity: Name, request: LensRequest) -> Result<LensReply, String> {
        self.call(move |service| service.lens(&entity, request)).await
    }

    async fn anchor(
        &self,
        entity: Name,
        request: AnchorRequest,
    ) -> Result<(AnchorReply, Option<String>), String> {
        self.call(move |service| Ok((service.load_anchor(&entity, request)?, None))).await
    }
}
