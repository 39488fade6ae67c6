//! The routes that take a request and give one reply.

use axum::{
    Json,
    body::Body,
    extract::{FromRequestParts, Path, RawQuery, Request, State, rejection::PathRejection},
    http::{StatusCode, request::Parts},
};
use loom_schemas::{
    AnchorReply, Entry, Hits, LensReply, ListQuery, Name, Page, QueryError, Receipt, RejectionKind,
    SearchQuery, Status, TurnId, WeaveReport, limits,
};

use super::{App, body, problem::HttpError};
use crate::service::{Error, Parsed, Service, Written, now};

type Reply<T> = Result<Json<T>, HttpError>;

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
    State(app): State<App>,
    _: NoQuery,
    body: Body,
) -> Result<(StatusCode, Json<Receipt>), HttpError> {
    let bytes = body::read(body, limits::REQUEST_BYTES).await?;
    let write = move |service: &Service| {
        let bytes = body::unzip(bytes, limits::REQUEST_BYTES)?;
        let request = Parsed::all(bytes.as_slice())?;
        if request.is_empty() && !bytes.contains(&b'[') {
            return Err(Error::Invalid(
                r#"the body holds no entry; send an entry, as in {"source":"cairn","content":"…"}"#
                    .into(),
            ));
        }
        drop(bytes);
        service.write(request)
    };
    let Written { receipt, rejections } = app.service.call(write).await?;
    app.metrics.count_writes(&receipt);
    let status = match (receipt.conflict, rejections.as_slice()) {
        (0, []) => StatusCode::OK,
        (_, []) => StatusCode::CONFLICT,
        (0, [RejectionKind::Forbidden]) => StatusCode::FORBIDDEN,
        (0, [RejectionKind::TooLarge]) => StatusCode::PAYLOAD_TOO_LARGE,
        _ => StatusCode::UNPROCESSABLE_ENTITY,
    };
    Ok((status, Json(receipt)))
}

pub(super) async fn list(State(app): State<App>, RawQuery(query): RawQuery) -> Reply<Page> {
    let query = ListQuery::parse(&query.unwrap_or_default(), now())?;
    Ok(Json(app.service.call(move |service| service.list(&query)).await?))
}

pub(super) async fn entry(
    State(app): State<App>,
    id: Result<Path<String>, PathRejection>,
    _: NoQuery,
) -> Reply<Entry> {
    let id: TurnId =
        id?.parse().map_err(|problem| Error::NotFound(format!("turn_id: {problem}")))?;
    Ok(Json(app.service.call(move |service| service.get(&id)).await?))
}

pub(super) async fn search(State(app): State<App>, RawQuery(query): RawQuery) -> Reply<Hits> {
    let query = SearchQuery::parse(&query.unwrap_or_default(), now())?;
    Ok(Json(app.service.call(move |service| service.search(&query)).await?))
}

pub(super) async fn status(State(app): State<App>, _: NoQuery) -> Json<Status> {
    Json(app.service.status())
}

pub(super) async fn weave(State(app): State<App>, _: NoQuery) -> Reply<WeaveReport> {
    Ok(Json(app.service.call(Service::weave).await?))
}

pub(super) async fn anchor(
    State(app): State<App>,
    name: Result<Path<String>, PathRejection>,
    _: NoQuery,
    body: Body,
) -> Reply<AnchorReply> {
    let (entity, request) = (entity(&name?)?, body::arguments(body).await?);
    Ok(Json(app.service.call(move |service| service.load_anchor(&entity, request)).await?))
}

pub(super) async fn lens(
    State(app): State<App>,
    name: Result<Path<String>, PathRejection>,
    _: NoQuery,
    body: Body,
) -> Reply<LensReply> {
    let (entity, request) = (entity(&name?)?, body::arguments(body).await?);
    Ok(Json(app.service.call(move |service| service.lens(&entity, request)).await?))
}

pub(super) async fn mend(request: Request) -> Result<Request, HttpError> {
    let (parts, body) = request.into_parts();
    Ok(Request::from_parts(
        parts,
        crate::mcp::mend(body::read(body, 2 * limits::ENTRY_BYTES).await?).into(),
    ))
}

fn entity(name: &str) -> Result<Name, Error> {
    name.parse().map_err(|problem| Error::Invalid(format!("name: {problem}")))
}
