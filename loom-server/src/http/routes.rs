//! Every route, once. The router and the OpenAPI document are both made from this table.

use axum::{
    middleware,
    routing::{MethodRouter, get, post, post_service},
};
use loom_schemas::{
    AnchorReply, AnchorRequest, Entry, Hits, LensReply, LensRequest, ListQuery, NewEntry, Page,
    Parameter, Receipt, SearchQuery, Status, TailQuery, WeaveReport,
};
use schemars::{JsonSchema, Schema, SchemaGenerator};

use super::{App, handlers, metrics, openapi, tail};
use crate::mcp;

pub(super) struct Route {
    pub(super) method: &'static str,
    pub(super) path: &'static str,
    pub(super) summary: &'static str,
    /// Its own query parameters. A route that has any also takes the filters.
    pub(super) parameters: &'static [Parameter],
    pub(super) request: Option<Content>,
    pub(super) reply: Content,
    pub(super) handler: fn(&App) -> MethodRouter<App>,
}

/// What a body holds.
pub(super) enum Content {
    Json(fn(&mut SchemaGenerator) -> Schema),
    Other(&'static str),
}

const JSON: Content = Content::Other("application/json");

fn json<T: JsonSchema>() -> Content {
    Content::Json(SchemaGenerator::subschema_for::<T>)
}

impl Route {
    fn new(
        route: &'static str,
        summary: &'static str,
        reply: Content,
        handler: fn(&App) -> MethodRouter<App>,
    ) -> Self {
        let (method, path) = route.split_once(' ').expect("a route is a method and a path");
        Self { method, path, summary, parameters: &[], request: None, reply, handler }
    }

    fn taking(self, request: Content) -> Self {
        Self { request: Some(request), ..self }
    }

    fn with(self, parameters: &'static [Parameter]) -> Self {
        Self { parameters, ..self }
    }

    /// The path as the router matches it: an id may hold slashes.
    pub(super) fn pattern(&self) -> String {
        self.path.replace("{turn_id}", "{*turn_id}")
    }
}

pub(super) fn all() -> Vec<Route> {
    let text = || Content::Other("text/plain");
    vec![
        Route::new(
            "POST /v1/entries",
            "Store one entry, an array or JSON Lines",
            json::<Receipt>(),
            |_| post(handlers::write),
        )
        .taking(json::<NewEntry>()),
        Route::new("GET /v1/entries", "List entries", json::<Page>(), |_| get(handlers::list))
            .with(ListQuery::PARAMETERS),
        Route::new("GET /v1/entries/{turn_id}", "Read one entry", json::<Entry>(), |_| {
            get(handlers::entry)
        }),
        Route::new("GET /v1/search", "Search the text of entries", json::<Hits>(), |_| {
            get(handlers::search)
        })
        .with(SearchQuery::PARAMETERS),
        Route::new(
            "GET /v1/tail",
            "Follow entries as they arrive",
            Content::Other("text/event-stream"),
            |_| get(tail::follow),
        )
        .with(TailQuery::PARAMETERS),
        Route::new(
            "GET /v1/status",
            "Count entries, and the work still to do",
            json::<Status>(),
            |_| get(handlers::status),
        ),
        Route::new(
            "POST /v1/weave",
            "Weave all that is not yet woven",
            json::<WeaveReport>(),
            |_| post(handlers::weave),
        ),
        Route::new(
            "POST /v1/entities/{name}/anchor/load",
            "Load an entity's anchor",
            json::<AnchorReply>(),
            |_| post(handlers::anchor),
        )
        .taking(json::<AnchorRequest>()),
        Route::new(
            "POST /v1/entities/{name}/lens",
            "Take one tick of an entity's lens",
            json::<LensReply>(),
            |_| post(handlers::lens),
        )
        .taking(json::<LensRequest>()),
        Route::new("POST /mcp", "MCP over streamable HTTP, stateless", JSON, |app| {
            post_service(mcp::http_service(&app.service))
                .layer(middleware::map_request(handlers::mend))
        })
        .taking(JSON),
        Route::new("GET /healthz", "Answer if alive", text(), |_| get(async || "ok\n")),
        Route::new("GET /metrics", "Metrics for Prometheus", text(), |_| get(metrics::report)),
        Route::new("GET /openapi.json", "This document", JSON, |_| {
            get(async || axum::Json(openapi::document()))
        }),
    ]
}
