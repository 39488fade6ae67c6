//! The routes that take a request and give one reply.

use std::sync::Arc;

use axum::{
    Extension, Json,
    body::Bytes,
    extract::{FromRequestParts, Path, RawQuery, Request, State, rejection::PathRejection},
    http::{HeaderMap, StatusCode, header::CONTENT_TYPE, request::Parts},
    response::{IntoResponse, Response},
};
use loom_schemas::{
    CaptureRules, Identity, ListQuery, Name, QueryError, Receipt, RejectionKind, ReportQuery,
    SearchQuery, Status, TurnId,
};
use serde::Serialize;

use super::{Shared, body, problem::HttpError};
use crate::{
    access::Caller,
    api::{
        mcp::{answer_mcp, repair_unicode},
        otlp::{Encoding, write_traces},
    },
    app::App,
    entries::{Entries, Written},
    error::Error,
    jobs::call,
};

type Reply = Result<Response, HttpError>;
type Named = Result<Path<String>, PathRejection>;

/// The app, and who is calling it.
pub(super) struct Call {
    shared: Shared,
    caller: Caller,
}

impl FromRequestParts<Shared> for Call {
    type Rejection = <Extension<Caller> as FromRequestParts<Shared>>::Rejection;

    async fn from_request_parts(
        parts: &mut Parts,
        shared: &Shared,
    ) -> Result<Self, Self::Rejection> {
        let Extension(caller) = Extension::from_request_parts(parts, shared).await?;
        Ok(Self { shared: shared.clone(), caller })
    }
}

impl Call {
    async fn run<T: Send + 'static>(
        self,
        work: impl FnOnce(&App, &Caller) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, HttpError> {
        let Self { shared, caller } = self;
        Ok(call(&shared.app, move |app| work(app, &caller)).await?)
    }

    /// A long reply is encoded off the network's threads too.
    async fn answer<T: Serialize>(
        self,
        work: impl FnOnce(&App, &Caller) -> Result<T, Error> + Send + 'static,
    ) -> Reply {
        // `Json` writes through a buffer that is much slower for many small pieces.
        let encode = |reply: T| serde_json::to_vec(&reply).expect("every reply has a JSON form");
        let body = self.run(move |app, caller| work(app, caller).map(encode)).await?;
        Ok(([(CONTENT_TYPE, "application/json")], body).into_response())
    }
}

/// Refuses a query string on a route that takes none, so that a misplaced option is not ignored.
pub(super) struct NoQuery;

impl FromRequestParts<Shared> for NoQuery {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, _: &Shared) -> Result<Self, HttpError> {
        match parts
            .uri
            .query()
            .and_then(|query| query.split(['=', '&']).find(|name| !name.is_empty()))
        {
            Some(name) => {
                Err(QueryError::new(name, "is not a parameter here; this route takes none").into())
            }
            None => Ok(Self),
        }
    }
}

pub(super) async fn write(
    call: Call,
    _: NoQuery,
    body: Bytes,
) -> Result<(StatusCode, Json<Receipt>), HttpError> {
    let metrics = Arc::clone(&call.shared.metrics);
    let Written { receipt, rejections } = if body.len() <= Entries::SMALL_TEXT {
        call.shared.app.entries.write_small_text(&call.caller, &body::text(&body)?).await?
    } else {
        call.run(move |app, caller| app.entries.write_text(caller, &body::text(&body)?)).await?
    };
    metrics.count_writes(&receipt);
    let status = match (receipt.conflict, rejections.as_slice()) {
        (0, []) => StatusCode::OK,
        (_, []) => StatusCode::CONFLICT,
        (0, [RejectionKind::Forbidden]) => StatusCode::FORBIDDEN,
        (0, [RejectionKind::TooLarge]) => StatusCode::PAYLOAD_TOO_LARGE,
        _ => StatusCode::UNPROCESSABLE_ENTITY,
    };
    Ok((status, Json(receipt)))
}

pub(super) async fn traces(
    call: Call,
    _: NoQuery,
    headers: HeaderMap,
    body: Bytes,
) -> Result<impl IntoResponse, HttpError> {
    let metrics = Arc::clone(&call.shared.metrics);
    let content_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let encoding = Encoding::of(content_type.unwrap_or_default(), &body);
    let exported =
        call.run(move |app, caller| write_traces(&app.entries, caller, encoding, &body)).await?;
    metrics.count_writes(&exported.receipt);
    let reply = encoding.reply(exported.rejected_spans, exported.first_reason);
    Ok(([(CONTENT_TYPE, encoding.media_type())], reply))
}

pub(super) async fn list(call: Call, RawQuery(query): RawQuery) -> Reply {
    let query = ListQuery::parse(&query.unwrap_or_default(), call.shared.app.store.now())?;
    call.answer(move |app, caller| app.entries.list(caller, &query)).await
}

pub(super) async fn entry(call: Call, id: Named, _: NoQuery) -> Reply {
    let id: TurnId =
        id?.parse().map_err(|problem| Error::NotFound(format!("turn_id: {problem}")))?;
    call.answer(move |app, caller| app.entries.get(caller, &id)).await
}

pub(super) async fn entry_by_query(call: Call, RawQuery(query): RawQuery) -> Reply {
    let query = query.unwrap_or_default();
    match &form_urlencoded::parse(query.as_bytes()).collect::<Vec<_>>()[..] {
        [(name, id)] if name == "turn_id" => entry(call, Ok(Path(id.to_string())), NoQuery).await,
        _ => Err(QueryError::new("turn_id", "must be the one parameter here").into()),
    }
}

pub(super) async fn projects(call: Call, _: NoQuery) -> Reply {
    call.answer(|app, caller| app.projects.list(caller)).await
}

pub(super) async fn merge(call: Call, _: NoQuery, body: Bytes) -> Reply {
    call.answer(move |app, caller| app.projects.merge(caller, &body::arguments(&body)?)).await
}

pub(super) async fn follow_checkout(call: Call, _: NoQuery, body: Bytes) -> Reply {
    call.answer(move |app, caller| app.projects.follow_checkout(caller, body::arguments(&body)?))
        .await
}

pub(super) async fn report(call: Call, RawQuery(query): RawQuery) -> Reply {
    let query = ReportQuery::parse(&query.unwrap_or_default(), call.shared.app.store.now())?;
    call.answer(move |app, caller| app.reports.report(caller, &query)).await
}

pub(super) async fn search(call: Call, RawQuery(query): RawQuery) -> Reply {
    let query = SearchQuery::parse(&query.unwrap_or_default(), call.shared.app.store.now())?;
    call.answer(move |app, caller| app.search.search(caller, &query)).await
}

pub(super) async fn status(call: Call, _: NoQuery) -> Json<Status> {
    Json(call.shared.app.status(&call.caller))
}

pub(super) async fn ready(State(shared): State<Shared>) -> Result<&'static str, HttpError> {
    shared.app.get_ready().await?;
    Ok("ok\n")
}

pub(super) async fn weave(call: Call, _: NoQuery) -> Reply {
    call.answer(|app, caller| app.weave.weave_all(caller)).await
}

pub(super) async fn anchor(call: Call, entity: Named, _: NoQuery, body: Bytes) -> Reply {
    let entity = name(&entity?)?;
    call.answer(move |app, caller| app.fleet.load_anchor(caller, &entity, body::arguments(&body)?))
        .await
}

pub(super) async fn policy(call: Call, entity: Named, _: NoQuery, body: Bytes) -> Reply {
    let entity = name(&entity?)?;
    call.answer(move |app, caller| app.fleet.policy(caller, &entity, body::arguments(&body)?)).await
}

pub(super) async fn lens(call: Call, entity: Named, _: NoQuery, body: Bytes) -> Reply {
    let entity = name(&entity?)?;
    call.answer(move |app, caller| app.lens.tick(caller, &entity, body::arguments(&body)?)).await
}

pub(super) async fn ticks(call: Call, entity: Named, RawQuery(query): RawQuery) -> Reply {
    let (entity, query) = (
        name(&entity?)?,
        ListQuery::parse(&query.unwrap_or_default(), call.shared.app.store.now())?,
    );
    call.answer(move |app, caller| app.lens.past_ticks(caller, &entity, query)).await
}

pub(super) async fn fleet(call: Call, _: NoQuery) -> Reply {
    call.answer(|app, caller| app.fleet.fleet(caller)).await
}

pub(super) async fn entity(call: Call, entity: Named, _: NoQuery) -> Reply {
    let entity = name(&entity?)?;
    call.answer(move |app, caller| app.fleet.entity(caller, &entity)).await
}

pub(super) async fn heartbeat(call: Call, entity: Named, _: NoQuery, body: Bytes) -> Reply {
    let entity = name(&entity?)?;
    call.answer(move |app, caller| app.fleet.heartbeat(caller, &entity, body::arguments(&body)?))
        .await
}

pub(super) async fn drift(call: Call, RawQuery(query): RawQuery) -> Reply {
    let query = ListQuery::parse(&query.unwrap_or_default(), call.shared.app.store.now())?;
    call.answer(move |app, caller| app.fleet.drift_log(caller, &query)).await
}

pub(super) async fn retract(call: Call, _: NoQuery, body: Bytes) -> Reply {
    call.answer(move |app, caller| app.take_back.retract(caller, &body::arguments(&body)?)).await
}

pub(super) async fn redact(call: Call, _: NoQuery, body: Bytes) -> Reply {
    call.answer(move |app, caller| app.take_back.redact(caller, &body::arguments(&body)?)).await
}

pub(super) async fn whoami(call: Call, _: NoQuery) -> Json<Identity> {
    Json(call.caller.identity().clone())
}

pub(super) async fn capture_rules(call: Call, _: NoQuery) -> Json<CaptureRules> {
    Json(call.shared.app.projects.capture_rules(&call.caller))
}

pub(super) async fn add_token(call: Call, _: NoQuery, body: Bytes) -> Reply {
    call.answer(move |app, caller| app.tokens.add(caller, &body::arguments(&body)?)).await
}

pub(super) async fn tokens(call: Call, _: NoQuery) -> Reply {
    call.answer(|app, caller| app.tokens.list(caller)).await
}

pub(super) async fn revoke(call: Call, token: Named, _: NoQuery) -> Reply {
    let token = name(&token?)?;
    call.answer(move |app, caller| app.tokens.revoke(caller, &token)).await
}

pub(super) async fn mcp(call: Call, parts: Parts, body: Bytes) -> Response {
    let request = Request::from_parts(parts, repair_unicode(body.to_vec()).into());
    answer_mcp(call.shared.app, call.caller, request).await
}

fn name(name: &str) -> Result<Name, Error> {
    name.parse().map_err(|problem| Error::Invalid(format!("name: {problem}")))
}

pub(super) async fn board(call: Call, RawQuery(query): RawQuery) -> Reply {
    let query = query.unwrap_or_default();
    let project =
        form_urlencoded::parse(query.as_bytes()).next().unwrap_or_default().1.into_owned();
    call.answer(move |app, caller| app.boards.tasks(caller, &project)).await
}
