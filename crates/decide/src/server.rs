//! The default decision server.

use std::{io, sync::Arc};

use axum::{Json, Router, body::Bytes, extract::State, http::StatusCode, routing::post};
use loom_disk::blocking;
use parking_lot::Mutex;
use tokio::net::TcpListener;

use crate::{
    Classifier,
    decider::{BATCH, Reply, Request},
};

/// Answers `POST /decide` until `stop` completes. It reads nothing of the loom, and so needs no token.
pub async fn serve(
    listener: TcpListener,
    classifier: Classifier,
    stop: impl Future<Output = ()> + Send + 'static,
) -> io::Result<()> {
    let routes = Router::new().route("/decide", post(decide));
    let routes = routes.with_state(Arc::new(Mutex::new(classifier)));
    axum::serve(listener, routes).with_graceful_shutdown(stop).await
}

async fn decide(
    State(classifier): State<Arc<Mutex<Classifier>>>,
    body: Bytes,
) -> Result<Json<Reply>, (StatusCode, String)> {
    let refusal = |problem: String| (StatusCode::BAD_REQUEST, problem);
    let Request { question, items } =
        serde_json::from_slice(&body).map_err(|error| refusal(error.to_string()))?;
    question.check().map_err(|error| refusal(error.to_string()))?;
    if items.len() > BATCH {
        return Err(refusal(format!("items: give at most {BATCH} in one request")));
    }
    let reply = blocking(move || classifier.lock().answer(&question, &items)).await;
    reply.map(Json).map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
}
