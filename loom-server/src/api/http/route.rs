//! One route. Its handler's types say how a request is read, and also make its part of the OpenAPI document.

use axum::{
    Extension,
    body::Bytes,
    extract::{RawPathParams, RawQuery, State, rejection::RawPathParamsRejection},
    handler::Handler,
    http::{Method, StatusCode, header::CONTENT_TYPE},
    routing::{MethodRouter, on},
};
use jiff::Timestamp;
use loom_schemas::{Name, Query, QueryError, TurnId};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Shared, body, problem::HttpError};
use crate::{Error, Result, access::Caller, app::App, jobs::call};

pub(super) struct Route {
    pub(super) method: Method,
    pub(super) path: &'static str,
    pub(super) summary: &'static str,
    /// The schema of its query parameters.
    pub(super) parameters: Option<&'static Value>,
    pub(super) request: Option<Content>,
    pub(super) reply: Content,
    pub(super) handler: MethodRouter<Shared>,
}

/// What a body holds.
pub(super) enum Content {
    Json(fn(&mut SchemaGenerator) -> Schema),
    Other(&'static str),
}

impl Content {
    pub(super) fn json<T: JsonSchema>() -> Self {
        Self::Json(SchemaGenerator::subschema_for::<T>)
    }
}

impl Route {
    /// A route that calls a feature, off the network's threads, and replies with JSON.
    pub(super) fn json<I: Input, R: Serialize + JsonSchema + 'static>(
        route: &'static str,
        summary: &'static str,
        work: fn(&App, &Caller, I) -> Result<R>,
    ) -> Self {
        let handler = move |State(shared): State<Shared>,
                            Extension(caller): Extension<Caller>,
                            path: Result<RawPathParams, RawPathParamsRejection>,
                            RawQuery(query),
                            body| async move {
            let path = path.map_err(|rejection| {
                HttpError::new(StatusCode::BAD_REQUEST, rejection.body_text())
            })?;
            let path = path.iter().map(|(_, value)| value).collect();
            let request = Request {
                path,
                query: query.unwrap_or_default(),
                body,
                now: shared.app.store.now(),
            };
            let answer = move |app: &App| {
                if I::parameters().is_none() {
                    refuse_parameters(&request.query)?;
                }
                let reply = work(app, &caller, I::read(&request)?)?;
                // axum's `Json` writes through a buffer that is much slower for many small pieces.
                Ok::<_, Error>(serde_json::to_vec(&reply).expect("every reply has a JSON form"))
            };
            Ok::<_, HttpError>((
                [(CONTENT_TYPE, "application/json")],
                call(&shared.app, answer).await?,
            ))
        };
        Self {
            parameters: I::parameters(),
            request: I::body(),
            ..Self::raw(route, summary, Content::json::<R>(), handler)
        }
    }

    /// A route whose handler deals with HTTP itself.
    pub(super) fn raw<T: 'static>(
        route: &'static str,
        summary: &'static str,
        reply: Content,
        handler: impl Handler<T, Shared>,
    ) -> Self {
        let (method, path) = route.split_once(' ').expect("a route is a method and a path");
        let method: Method = method.parse().expect("the method is HTTP's");
        let handler = on(method.clone().try_into().expect("axum routes by it"), handler);
        Self { method, path, summary, parameters: None, request: None, reply, handler }
    }

    pub(super) fn taking(self, request: Content) -> Self {
        Self { request: Some(request), ..self }
    }

    /// The path as the router matches it: an id or a file's name may hold slashes.
    pub(super) fn pattern(&self) -> String {
        self.path.replace("{turn_id}", "{*turn_id}").replace("{file}", "{*file}")
    }
}

/// A query string on a route that takes none is refused, so that a misplaced option is not ignored.
pub(super) fn refuse_parameters(query: &str) -> Result<(), QueryError> {
    let name = query.split(['=', '&']).find(|name| !name.is_empty());
    name.map_or(Ok(()), |name| {
        Err(QueryError::new(name, "is not a parameter here; this route takes none"))
    })
}

pub(super) struct Request {
    /// The one part of the path that varies, if any does.
    path: String,
    query: String,
    body: Bytes,
    now: Timestamp,
}

/// What a handler takes from a request.
pub(super) trait Input: Sized + 'static {
    fn read(request: &Request) -> Result<Self>;

    fn parameters() -> Option<&'static Value> {
        None
    }

    fn body() -> Option<Content> {
        None
    }
}

/// The query string.
pub(super) struct Params<T>(pub(super) T);
/// A JSON object in the body.
pub(super) struct Body<T>(pub(super) T);

impl Input for () {
    fn read(_: &Request) -> Result<Self> {
        Ok(())
    }
}

impl Input for TurnId {
    fn read(request: &Request) -> Result<Self> {
        request.path.parse().map_err(|problem| Error::NotFound(format!("turn_id: {problem}")))
    }
}

impl<T: Query + 'static> Input for Params<T> {
    fn read(request: &Request) -> Result<Self> {
        Ok(Self(T::parse(&request.query, request.now)?))
    }

    fn parameters() -> Option<&'static Value> {
        Some(T::schema())
    }
}

impl<T: DeserializeOwned + JsonSchema + 'static> Input for Body<T> {
    fn read(request: &Request) -> Result<Self> {
        body::arguments(&request.body).map(Self)
    }

    fn body() -> Option<Content> {
        Some(Content::json::<T>())
    }
}

/// A name in the path, and whatever else.
impl<I: Input> Input for (Name, I) {
    fn read(request: &Request) -> Result<Self> {
        let name = request.path.parse().map_err(|problem| QueryError::new("name", problem))?;
        Ok((name, I::read(request)?))
    }

    fn parameters() -> Option<&'static Value> {
        I::parameters()
    }

    fn body() -> Option<Content> {
        I::body()
    }
}
