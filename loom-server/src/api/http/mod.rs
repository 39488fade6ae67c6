//! The HTTP interface. Handlers only translate: every rule is a feature's.

mod admission;
mod backup;
mod body;
mod dashboard;
mod guard;
mod handlers;
mod listener;
mod metrics;
mod openapi;
mod problem;
mod route;
mod routes;
mod tail;

use std::sync::Arc;

use axum::{
    Router,
    http::{Method, StatusCode, Uri},
    middleware,
};

pub(crate) use self::listener::{Listener, acceptor};
use self::{admission::Capacity, metrics::Metrics, problem::HttpError};
use crate::app::App;

/// What every handler is given.
#[derive(Clone)]
struct Shared {
    app: Arc<App>,
    metrics: Arc<Metrics>,
    capacity: Arc<Capacity>,
}

pub(crate) fn router(app: &Arc<App>) -> Router {
    let shared = Shared {
        app: Arc::clone(app),
        metrics: Arc::new(Metrics::new()),
        capacity: Arc::default(),
    };
    let add =
        |router: Router<Shared>, route: route::Route| router.route(&route.pattern(), route.handler);
    routes::all()
        .fold(Router::new(), add)
        .fallback(async |uri: Uri| {
            HttpError::new(
                StatusCode::NOT_FOUND,
                format_args!("there is no route {}; /openapi.json lists them", uri.path()),
            )
        })
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            let detail = format_args!(
                "{} does not take {method}; the Allow header says what it takes",
                uri.path()
            );
            HttpError::new(StatusCode::METHOD_NOT_ALLOWED, detail)
        })
        .layer(middleware::from_fn_with_state(shared.clone(), admission::admit))
        .layer(middleware::from_fn_with_state(shared.clone(), guard::identify))
        .layer(axum::extract::DefaultBodyLimit::disable())
        .layer(middleware::from_fn_with_state(shared.clone(), metrics::observe))
        .with_state(shared)
}

/// What answers while there is no app.
pub(crate) fn rebuilding() -> Router {
    let detail = "this server is not ready: it is rebuilding its index from the database";
    Router::new()
        .route("/healthz", axum::routing::get(async || "ok\n"))
        .fallback(async move || HttpError::new(StatusCode::SERVICE_UNAVAILABLE, detail))
}
