//! The tools over the server's own app, at `/mcp`.

use std::sync::Arc;

use axum::{
    extract::Request,
    response::{IntoResponse, Response},
};
use loom_schemas::{
    AnchorReply, AnchorRequest, Entry, Heartbeat, HeartbeatReply, Hits, LearnRequest, Learned,
    LensReply, LensRequest, ListQuery, Name, NewEntry, Page, SearchQuery, TakeBack, TakenBack,
    TurnId, limits,
};
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
};

use super::{Backend, Defaults, Delivery, Fixed, Handler};
use crate::{Result, access::Caller, app::App, jobs::call};

/// Answers one request, for one caller. The router has checked its `Host`, `Origin` and size.
pub(crate) async fn answer_mcp(
    app: Arc<App>,
    caller: Caller,
    fixed: Fixed,
    request: Request,
) -> Response {
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .disable_allowed_hosts()
        .with_max_request_body_bytes(limits::REQUEST_BYTES);
    let caller = caller.acting_for(fixed.entity.clone());
    let (entity, project) = (caller.reader().cloned(), fixed.project.clone());
    let defaults = Defaults { entity, project, fixed, ..Defaults::default() };
    let backend = Arc::new(Local { app, caller });
    let handler = move || {
        Ok(Handler { backend: Arc::clone(&backend), defaults: defaults.clone(), executor: None })
    };
    let transport =
        StreamableHttpService::new(handler, Arc::new(NeverSessionManager::default()), config);
    transport.handle(request).await.into_response()
}

struct Local {
    app: Arc<App>,
    caller: Caller,
}

impl Local {
    async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&App, &Caller) -> Result<T> + Send + 'static,
    ) -> Result<T, String> {
        let caller = self.caller.clone();
        call(&self.app, move |app| work(app, &caller)).await.map_err(|error| error.to_string())
    }
}

impl Backend for Local {
    async fn append(&self, entry: NewEntry) -> Result<Delivery, String> {
        self.call(move |app, caller| app.entries.write_one(caller, entry))
            .await
            .map(Delivery::Answered)
    }

    async fn list(&self, query: ListQuery) -> Result<Page, String> {
        self.call(move |app, caller| app.entries.list(caller, &query).map(Page::from)).await
    }

    async fn search(&self, query: SearchQuery) -> Result<Hits, String> {
        self.call(move |app, caller| app.search.search(caller, &query)).await
    }

    async fn get(&self, id: TurnId) -> Result<Entry, String> {
        self.call(move |app, caller| app.entries.get(caller, &id)).await
    }

    async fn retract(&self, request: TakeBack) -> Result<TakenBack, String> {
        self.call(move |app, caller| app.take_back.retract(caller, &request)).await
    }

    async fn learn(&self, request: LearnRequest) -> Result<Option<Learned>, String> {
        self.call(move |app, caller| app.learner.learn(caller, &request)).await.map(Some)
    }

    async fn lens(&self, entity: Name, request: LensRequest) -> Result<LensReply, String> {
        self.call(move |app, caller| app.lens.tick(caller, &entity, request)).await
    }

    async fn heartbeat(&self, entity: Name, beat: Heartbeat) -> Result<HeartbeatReply, String> {
        self.call(move |app, caller| app.fleet.heartbeat(caller, &entity, beat)).await
    }

    async fn anchor(
        &self,
        entity: Name,
        request: AnchorRequest,
    ) -> Result<(AnchorReply, Option<String>), String> {
        self.call(move |app, caller| Ok((app.fleet.load_anchor(caller, &entity, request)?, None)))
            .await
    }
}
