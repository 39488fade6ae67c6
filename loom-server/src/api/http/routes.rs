//! Every route, once. The router and the OpenAPI document are both made from this table.

use axum::routing::{MethodRouter, delete, get, post};
use loom_schemas::{
    AnchorReply, AnchorRequest, CaptureRules, CheckoutOf, DriftLog, EntityDetail, Entry, Fleet,
    Heartbeat, HeartbeatReply, Hits, Identity, LensReply, LensRequest, ListQuery, Merge, NewEntry,
    NewToken, Page, Parameter, PastTicks, Policy, Projects, Receipt, Report, ReportQuery,
    SearchQuery, Status, TailQuery, TakeBack, TakenBack, TokenRequest, Tokens, WeaveReport,
};
use schemars::{JsonSchema, Schema, SchemaGenerator};

use super::{Shared, backup, dashboard, metrics, openapi, tail};

pub(super) struct Route {
    pub(super) method: &'static str,
    pub(super) path: &'static str,
    pub(super) summary: &'static str,
    /// Its own query parameters. A route that has any also takes the filters.
    pub(super) parameters: &'static [Parameter],
    pub(super) request: Option<Content>,
    pub(super) reply: Content,
    pub(super) handler: MethodRouter<Shared>,
}

/// What a body holds.
pub(super) enum Content {
    Json(fn(&mut SchemaGenerator) -> Schema),
    Other(&'static str),
}

const JSON: Content = Content::Other("application/json");
const PROTOBUF: Content = Content::Other("application/x-protobuf");

fn json<T: JsonSchema>() -> Content {
    Content::Json(SchemaGenerator::subschema_for::<T>)
}

impl Route {
    fn new(
        route: &'static str,
        summary: &'static str,
        reply: Content,
        handler: MethodRouter<Shared>,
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

#[expect(clippy::too_many_lines, reason = "it is one table")]
pub(super) fn all() -> Vec<Route> {
    use super::handlers as to;
    use Content::Other;
    let route = Route::new;
    vec![
        route(
            "POST /v1/entries",
            "Store one entry, an array or JSON Lines",
            json::<Receipt>(),
            post(to::write),
        )
        .taking(json::<NewEntry>()),
        route(
            "POST /v1/traces",
            "Store OpenTelemetry spans of generative AI, in OTLP's protobuf or JSON",
            PROTOBUF,
            post(to::traces),
        )
        .taking(PROTOBUF),
        route("GET /v1/entries", "List entries", json::<Page>(), get(to::list))
            .with(ListQuery::PARAMETERS),
        route(
            "GET /v1/entries/{turn_id}",
            "Read one entry; 410 if it is erased",
            json::<Entry>(),
            get(to::entry),
        ),
        route(
            "GET /v1/entry",
            "The same with the id as ?turn_id=, for the ids . and .. that no path can hold",
            json::<Entry>(),
            get(to::entry_by_query),
        ),
        route(
            "GET /v1/projects",
            "List projects with their other names",
            json::<Projects>(),
            get(to::projects),
        ),
        route(
            "POST /v1/projects/merge",
            "Make two projects one, or undo that (operators)",
            json::<Projects>(),
            post(to::merge),
        )
        .taking(json::<Merge>()),
        route(
            "POST /v1/projects/checkout",
            "Bring a clone's past to its project, as a briefing does",
            JSON,
            post(to::follow_checkout),
        )
        .taking(json::<CheckoutOf>()),
        route(
            "GET /v1/board",
            "List the tasks on the board of ?project=",
            json::<loom_schemas::board::Tasks>(),
            get(to::board),
        ),
        route(
            "GET /v1/report",
            "Say what was done in a period, and what it cost",
            json::<Report>(),
            get(to::report),
        )
        .with(ReportQuery::PARAMETERS),
        route("GET /v1/search", "Search the text of entries", json::<Hits>(), get(to::search))
            .with(SearchQuery::PARAMETERS),
        route(
            "GET /v1/tail",
            "Follow entries as they arrive",
            Other("text/event-stream"),
            get(tail::follow),
        )
        .with(TailQuery::PARAMETERS),
        route(
            "GET /v1/status",
            "Count entries, and the work still to do",
            json::<Status>(),
            get(to::status),
        ),
        route(
            "POST /v1/weave",
            "Weave all that is not yet woven",
            json::<WeaveReport>(),
            post(to::weave),
        ),
        route(
            "GET /v1/entities",
            "List every entity with its alerts",
            json::<Fleet>(),
            get(to::fleet),
        ),
        route(
            "GET /v1/entities/{name}",
            "Say how an entity stands, and show its files",
            json::<EntityDetail>(),
            get(to::entity),
        ),
        route(
            "POST /v1/entities/{name}/heartbeat",
            "Give a sign of life, and learn what needs doing",
            json::<HeartbeatReply>(),
            post(to::heartbeat),
        )
        .taking(json::<Heartbeat>()),
        route(
            "GET /v1/drift",
            "List drifts, each with the reanchor that followed it",
            json::<DriftLog>(),
            get(to::drift),
        )
        .with(ListQuery::PARAMETERS),
        route(
            "POST /v1/entities/{name}/anchor/load",
            "Load an entity's anchor",
            json::<AnchorReply>(),
            post(to::anchor),
        )
        .taking(json::<AnchorRequest>()),
        route(
            "POST /v1/entities/{name}/policy",
            "Read what decides how an entity's commands run; it changes nothing",
            json::<Policy>(),
            post(to::policy),
        )
        .taking(json::<AnchorRequest>()),
        route(
            "POST /v1/entities/{name}/lens",
            "Take one tick of an entity's lens",
            json::<LensReply>(),
            post(to::lens),
        )
        .taking(json::<LensRequest>()),
        route(
            "GET /v1/entities/{name}/ticks",
            "List what an entity's lens has shown, and why",
            json::<PastTicks>(),
            get(to::ticks),
        )
        .with(ListQuery::PARAMETERS),
        route(
            "POST /v1/retract",
            "Hide entries, or undo that, and tell their readers",
            json::<TakenBack>(),
            post(to::retract),
        )
        .taking(json::<TakeBack>()),
        route(
            "POST /v1/redact",
            "Erase entries for good; the fields are those of a retraction",
            json::<TakenBack>(),
            post(to::redact),
        )
        .taking(json::<TakeBack>()),
        route(
            "GET /v1/whoami",
            "Say who the caller is taken for",
            json::<Identity>(),
            get(to::whoami),
        ),
        route(
            "GET /v1/capture",
            "Say whether the loom has tokens, and which projects it ignores",
            json::<CaptureRules>(),
            get(to::capture_rules),
        ),
        route(
            "POST /v1/tokens",
            "Make a token (operators)",
            json::<NewToken>(),
            post(to::add_token),
        )
        .taking(json::<TokenRequest>()),
        route(
            "GET /v1/tokens",
            "List the tokens in force (operators)",
            json::<Tokens>(),
            get(to::tokens),
        ),
        route(
            "DELETE /v1/tokens/{name}",
            "Revoke a token by id, or all of a name's (operators)",
            json::<Tokens>(),
            delete(to::revoke),
        ),
        route(
            "GET /v1/backup",
            "Download a backup as a tar archive (operators)",
            Other("application/x-tar"),
            get(backup::download),
        ),
        route("POST /mcp", "MCP over streamable HTTP, stateless", JSON, post(to::mcp)).taking(JSON),
        route(
            "GET /healthz",
            "Answer if alive; needs no token",
            Other("text/plain"),
            get(async || "ok\n"),
        ),
        route(
            "GET /readyz",
            "Answer 200 if it can serve, and 503 if its database is away or it is behind; needs no token",
            Other("text/plain"),
            get(to::ready),
        ),
        route(
            "GET /",
            "The dashboard; without a token, its sign-in page with status 401",
            Other("text/html"),
            get(async || dashboard::page()),
        ),
        route(
            "GET /assets/{file}",
            "The dashboard's scripts and styles; needs no token",
            Other("*/*"),
            get(dashboard::asset),
        ),
        route("GET /metrics", "Metrics for Prometheus", Other("text/plain"), get(metrics::report)),
        route(
            "GET /openapi.json",
            "This document",
            JSON,
            get(async || axum::Json(openapi::document())),
        ),
    ]
}
