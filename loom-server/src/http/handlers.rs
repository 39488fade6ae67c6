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

use super::{App, body, problem::HttpError};
use crate::{
    otlp::Encoding,
    service::{Caller, Error, Service, Written},
};

type Reply = Result<Response, HttpError>;
type Named = Result<Path<String>, PathRejection>;

/// The service, and who is calling it.
pub(super) struct Call {
    app: App,
    caller: Caller,
}

impl FromRequestParts<App> for Call {
    type Rejection = <Extension<Caller> as FromRequestParts<App>>::Rejection;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Self::Rejection> {
        let Extension(caller) = Extension::from_request_parts(parts, app).await?;
        Ok(Self { app: app.clone(), caller })
    }
}

impl Call {
    async fn run<T: Send + 'static>(
        self,
        work: impl FnOnce(&Service, &Caller) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, HttpError> {
        let Self { app, caller } = self;
        Ok(app.service.call(move |service| work(service, &caller)).await?)
    }

    /// A long reply is encoded off the network's threads too.
    async fn answer<T: Serialize>(
        self,
        work: impl FnOnce(&Service, &Caller) -> Result<T, Error> + Send + 'static,
    ) -> Reply {
        // `Json` writes through a buffer that is much slower for many small pieces.
        let encode = |reply: T| serde_json::to_vec(&reply).expect("every reply has a JSON form");
        let body = self.run(move |service, caller| work(service, caller).map(encode)).await?;
        Ok(([(CONTENT_TYPE, "application/json")], body).into_response())
    }
}

/// Refuses a query string on a route that takes none, so that a misplaced option is not ignored.
pub(super) struct NoQuery;

impl FromRequestParts<App> for NoQuery {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self, HttpError> {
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
    let metrics = Arc::clone(&call.app.metrics);
    let Written { receipt, rejections } = if body.len() <= Service::SMALL_TEXT {
        call.app.service.write_small_text(&call.caller, &body::text(&body)?).await?
    } else {
        call.run(move |service, caller| service.write_text(caller, &body::text(&body)?)).await?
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
    let metrics = Arc::clone(&call.app.metrics);
    let content_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let encoding = Encoding::of(content_type.unwrap_or_default(), &body);
    let exported =
        call.run(move |service, caller| service.write_traces(caller, encoding, &body)).await?;
    metrics.count_writes(&exported.receipt);
    let reply = encoding.reply(exported.rejected_spans, exported.first_reason);
    Ok(([(CONTENT_TYPE, encoding.media_type())], reply))
}

pub(super) async fn list(call: Call, RawQuery(query): RawQuery) -> Reply {
    let query = ListQuery::parse(&query.unwrap_or_default(), call.app.service.now())?;
    call.answer(move |service, caller| service.list(caller, &query)).await
}

pub(super) async fn entry(call: Call, id: Named, _: NoQuery) -> Reply {
    let id: TurnId =
        id?.parse().map_err(|problem| Error::NotFound(format!("turn_id: {problem}")))?;
    call.answer(move |service, caller| service.get(caller, &id)).await
}

pub(super) async fn entry_by_query(call: Call, RawQuery(query): RawQuery) -> Reply {
    let query = query.unwrap_or_default();
    match &form_urlencoded::parse(query.as_bytes()).collect::<Vec<_>>()[..] {
        [(name, id)] if name == "turn_id" => entry(call, Ok(Path(id.to_string())), NoQuery).await,
        _ => Err(QueryError::new("turn_id", "must be the one parameter here").into()),
    }
}

pub(super) async fn projects(call: Call, _: NoQuery) -> Reply {
    call.answer(Service::projects).await
}

pub(super) async fn merge(call: Call, _: NoQuery, body: Bytes) -> Reply {
    call.answer(move |service, caller| service.merge(caller, &body::arguments(&body)?)).await
}

pub(super) async fn follow_checkout(call: Call, _: NoQuery, body: Bytes) -> Reply {
    call.answer(move |service, caller| service.follow_checkout(caller, body::arguments(&body)?))
        .await
}

pub(super) async fn report(call: Call, RawQuery(query): RawQuery) -> Reply {
    let query = ReportQuery::parse(&query.unwrap_or_default(), call.app.service.now())?;
    call.answer(move |service, caller| service.report(caller, &query)).await
}

pub(super) async fn search(call: Call, RawQuery(query): RawQuery) -> Reply {
    let query = SearchQuery::parse(&query.unwrap_or_default(), call.app.service.now())?;
    call.answer(move |service, caller| service.search(caller, &query)).await
}

pub(super) async fn status(call: Call, _: NoQuery) -> Json<Status> {
    Json(call.app.service.status(&call.caller))
}

pub(super) async fn ready(State(app): State<App>) -> Result<&'static str, HttpError> {
    app.service.get_ready().await?;
    Ok("ok\n")
}

pub(super) async fn weave(call: Call, _: NoQuery) -> Reply {
    call.answer(Service::weave).await
}

pub(super) async fn anchor(call: Call, entity: Named, _: NoQuery, body: Bytes) -> Reply {
    let entity = name(&entity?)?;
    call.answer(move |service, caller| {
        service.load_anchor(caller, &entity, body::arguments(&body)?)
    })
    .await
}

pub(super) async fn policy(call: Call, entity: Named, _: NoQuery, body: Bytes) -> Reply {
    let entity = name(&entity?)?;
    call.answer(move |service, caller| service.policy(caller, &entity, body::arguments(&body)?))
        .await
}

pub(super) async fn lens(call: Call, entity: Named, _: NoQuery, body: Bytes) -> Reply {
    let entity = name(&entity?)?;
    call.answer(move |service, caller| service.lens(caller, &entity, body::arguments(&body)?)).await
}

pub(super) async fn ticks(call: Call, entity: Named, RawQuery(query): RawQuery) -> Reply {
    let (entity, query) =
        (name(&entity?)?, ListQuery::parse(&query.unwrap_or_default(), call.app.service.now())?);
    call.answer(move |service, caller| service.past_ticks(caller, &entity, query)).await
}

pub(super) async fn fleet(call: Call, _: NoQuery) -> Reply {
    call.answer(Service::fleet).await
}

pub(super) async fn entity(call: Call, entity: Named, _: NoQuery) -> Reply {
    let entity = name(&entity?)?;
    call.answer(move |service, caller| service.entity(caller, &entity)).await
}

pub(super) async fn heartbeat(call: Call, entity: Named, _: NoQuery, body: Bytes) -> Reply {
    let entity = name(&entity?)?;
    call.answer(move |service, caller| service.heartbeat(caller, &entity, body::arguments(&body)?))
        .await
}

pub(super) async fn drift(call: Call, RawQuery(query): RawQuery) -> Reply {
    let query = ListQuery::parse(&query.unwrap_or_default(), call.app.service.now())?;
    call.answer(move |service, caller| service.drift_log(caller, &query)).await
}

pub(super) async fn retract(call: Call, _: NoQuery, body: Bytes) -> Reply {
    call.answer(move |service, caller| service.retract(caller, &body::arguments(&body)?)).await
}

pub(super) async fn redact(call: Call, _: NoQuery, body: Bytes) -> Reply {
    call.answer(move |service, caller| service.redact(caller, &body::arguments(&body)?)).await
}

pub(super) async fn whoami(call: Call, _: NoQuery) -> Json<Identity> {
    Json(call.caller.identity().clone())
}

pub(super) async fn capture_rules(call: Call, _: NoQuery) -> Json<CaptureRules> {
    Json(call.app.service.capture_rules(&call.caller))
}

pub(super) async fn add_token(call: Call, _: NoQuery, body: Bytes) -> Reply {
    call.answer(move |service, caller| service.add_token(caller, &body::arguments(&body)?)).await
}

pub(super) async fn tokens(call: Call, _: NoQuery) -> Reply {
    call.answer(Service::tokens).await
}

pub(super) async fn revoke(call: Call, token: Named, _: NoQuery) -> Reply {
    let token = name(&token?)?;
    call.answer(move |service, caller| service.revoke_tokens(caller, &token)).await
}

pub(super) async fn mcp(call: Call, parts: Parts, body: Bytes) -> Response {
    let request = Request::from_parts(parts, crate::mcp::mend(body.to_vec()).into());
    crate::mcp::answer(call.app.service, call.caller, request).await
}

fn name(name: &str) -> Result<Name, Error> {
    name.parse().map_err(|problem| Error::Invalid(format!("name: {problem}")))
}
