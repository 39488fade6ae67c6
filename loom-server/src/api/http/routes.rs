//! Every route, once. The router and the OpenAPI document are both made from this table.

use loom_schemas::{
    BoardQuery, EntryQuery, NewEntry, Query, Receipt, TailQuery,
    room::{Claim, ClaimReply},
};

use super::{
    backup, dashboard, handlers, metrics, openapi,
    route::{Body, Content, Content::Other, Params, Route},
    tail,
};

const JSON: Content = Other("application/json");
const PROTOBUF: Content = Other("application/x-protobuf");
const TEXT: Content = Other("text/plain");

/// Each row is a route, its summary, and what answers it. The types of that say what the route takes and gives.
macro_rules! table {
    ($($route:literal: $summary:literal => $answer:expr;)*) => {
        vec![$(Route::json($route, $summary, $answer)),*]
    };
}

pub(super) fn all() -> impl Iterator<Item = Route> {
    [streams(), operations(), plumbing()].into_iter().flatten()
}

/// The routes that read or write in a format of their own, or that wait for others.
fn streams() -> Vec<Route> {
    vec![
        Route::raw(
            "POST /v1/entries",
            "Store one entry, an array or JSON Lines",
            Content::json::<Receipt>(),
            handlers::write,
        )
        .taking(Content::json::<NewEntry>()),
        Route::raw(
            "POST /v1/traces",
            "Store OpenTelemetry spans of generative AI, in OTLP's protobuf or JSON",
            PROTOBUF,
            handlers::otlp,
        )
        .taking(PROTOBUF),
        Route::raw(
            "POST /v1/logs",
            "Store the messages in OpenTelemetry logs of generative AI",
            PROTOBUF,
            handlers::otlp,
        )
        .taking(PROTOBUF),
        Route {
            parameters: Some(TailQuery::schema()),
            ..Route::raw(
                "GET /v1/tail",
                "Follow entries as they arrive",
                Other("text/event-stream"),
                tail::follow,
            )
        },
        Route::raw(
            "POST /v1/room",
            "Make, renew or release a claim on a shared model",
            Content::json::<ClaimReply>(),
            handlers::claim,
        )
        .taking(Content::json::<Claim>()),
        Route::raw(
            "GET /v1/backup",
            "Download a backup as a tar archive (operators)",
            Other("application/x-tar"),
            backup::download,
        ),
    ]
}

fn operations() -> Vec<Route> {
    table! {
        "GET /v1/entries": "List entries"
            => |app, caller, Params(query)| app.entries.list(caller, &query);
        "GET /v1/entries/{turn_id}": "Read one entry; 410 if it is erased"
            => |app, caller, id| app.entries.get(caller, &id);
        "GET /v1/entry": "Read one entry by a parameter, for the ids . and .. that no path can hold"
            => |app, caller, Params(EntryQuery { turn_id })| app.entries.get(caller, &turn_id);
        "GET /v1/sessions": "List sessions, each with its first prompt"
            => |app, caller, Params(query)| app.entries.sessions(caller, &query);
        "GET /v1/files": "List the files that the last tasks changed most"
            => |app, caller, Params(filter)| app.entries.changed_files(caller, &filter);
        "GET /v1/search": "Search the text of entries"
            => |app, caller, Params(query)| app.search.search(caller, &query);
        "POST /v1/search": "Search for a text that is too long for an address, such as a pasted log"
            => |app, caller, Body(query)| app.search.search(caller, &query);
        "GET /v1/projects": "List projects with their other names"
            => |app, caller, ()| app.projects.list(caller);
        "POST /v1/projects/merge": "Make two projects one, or undo that (operators)"
            => |app, caller, Body(merge)| app.projects.merge(caller, &merge);
        "POST /v1/projects/checkout": "Bring a clone's past to its project, as a briefing does"
            => |app, caller, Body(checkout)| app.projects.follow_checkout(caller, checkout);
        "GET /v1/board": "List the tasks on a project's board"
            => |app, caller, Params(BoardQuery { project })| app.boards.tasks(caller, &project);
        "GET /v1/jobs": "List scheduled jobs, each with its latest run and when it is due"
            => |app, caller, ()| app.schedule.jobs(caller);
        "GET /v1/room": "List who holds and who waits for each shared model"
            => |app, _, ()| app.room.claims();
        "GET /v1/report": "Say what was done in a period, and what it cost"
            => |app, caller, Params(query)| app.reports.report(caller, &query);
        "GET /v1/status": "Count entries, and the work still to do"
            => |app, caller, ()| Ok(app.status(caller));
        "POST /v1/weave": "Weave all that is not yet woven, and find the lessons in it"
            => |app, caller, ()| app.weave_all(caller);
        "GET /v1/lessons": "List lessons, by default those in force"
            => |app, caller, Params(query)| app.lessons.list(caller, &query);
        "POST /v1/lessons": "Add a lesson as a person, or propose one with its evidence"
            => |app, caller, Body(request)| app.learner.learn(caller, &request);
        "POST /v1/lessons/confirm": "Confirm a lesson, or undo that (its owner, or an operator)"
            => |app, caller, Body(change)| app.learner.confirm(caller, &change);
        "POST /v1/lessons/forget": "Forget a lesson, or undo that (its owner, or an operator)"
            => |app, caller, Body(change)| app.learner.forget(caller, &change);
        "GET /v1/entities": "List every entity with its alerts"
            => |app, caller, ()| app.fleet.fleet(caller);
        "GET /v1/entities/{name}": "Say how an entity stands, and show its files"
            => |app, caller, (name, ())| app.fleet.entity(caller, &name);
        "POST /v1/entities/{name}/heartbeat": "Give a sign of life, and learn what needs doing"
            => |app, caller, (name, Body(beat))| app.fleet.heartbeat(caller, &name, beat);
        "GET /v1/drift": "List drifts, each with the reanchor that followed it"
            => |app, caller, Params(query)| app.fleet.drift_log(caller, &query);
        "POST /v1/entities/{name}/anchor/load": "Load an entity's anchor"
            => |app, caller, (name, Body(request))| app.fleet.load_anchor(caller, &name, request);
        "POST /v1/entities/{name}/policy": "Read what decides how an entity's commands run; it changes nothing"
            => |app, caller, (name, Body(request))| app.fleet.policy(caller, &name, request);
        "POST /v1/entities/{name}/lens": "Take one tick of an entity's lens"
            => |app, caller, (name, Body(request))| app.lens.tick(caller, &name, request);
        "GET /v1/entities/{name}/ticks": "List what an entity's lens has shown, and why"
            => |app, caller, (name, Params(query))| app.lens.past_ticks(caller, &name, query);
        "POST /v1/retract": "Hide entries, or undo that, and tell their readers"
            => |app, caller, Body(request)| app.take_back.retract(caller, &request);
        "GET /v1/retraction": "Say when an entry was retracted, by whom and why"
            => |app, caller, Params(EntryQuery { turn_id })| app.take_back.retraction(&app.entries.readable_entry(caller, &turn_id)?);
        "POST /v1/redact": "Erase entries for good; the fields are those of a retraction"
            => |app, caller, Body(request)| app.take_back.redact(caller, &request);
        "GET /v1/whoami": "Say who the caller is taken for"
            => |_, caller, ()| Ok(caller.identity().clone());
        "GET /v1/capture": "Say whether the loom has tokens, and which projects it ignores"
            => |app, caller, ()| Ok(app.projects.capture_rules(caller));
        "POST /v1/tokens": "Make a token (operators)"
            => |app, caller, Body(request)| app.tokens.add(caller, &request);
        "GET /v1/tokens": "List the tokens in force (operators)"
            => |app, caller, ()| app.tokens.list(caller);
        "DELETE /v1/tokens/{name}": "Revoke a token by id, or all of a name's (operators)"
            => |app, caller, (name, ())| app.tokens.revoke(caller, &name);
    }
}

fn plumbing() -> Vec<Route> {
    vec![
        Route::raw("POST /mcp", "MCP over streamable HTTP, stateless; `entity`, `project` and `user_id` in the address are fixed", JSON, handlers::mcp)
            .taking(JSON),
        Route::raw("GET /healthz", "Answer if alive; needs no token", TEXT, async || "ok\n"),
        Route::raw(
            "GET /readyz",
            "Answer 200 if it can serve, and 503 if its database is away or it is behind; needs no token",
            TEXT,
            handlers::ready,
        ),
        Route::raw(
            "GET /",
            "The dashboard; without a token, its sign-in page with status 401",
            Other("text/html"),
            async || dashboard::page(),
        ),
        Route::raw(
            "GET /assets/{file}",
            "The dashboard's scripts and styles; needs no token",
            Other("*/*"),
            dashboard::asset,
        ),
        Route::raw("GET /metrics", "Metrics for Prometheus", TEXT, metrics::report),
        Route::raw("GET /openapi.json", "This document", JSON, async || {
            axum::Json(openapi::document())
        }),
    ]
}
