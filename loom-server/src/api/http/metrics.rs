//! Metrics for Prometheus, and a log line for each request.

use std::{sync::atomic::AtomicU64, time::Instant};

use axum::{
    Extension,
    extract::{MatchedPath, Request, State},
    http::{Method, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use loom_schemas::{Cost, Name, Receipt, Usage};
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::{ConstGauge, Gauge},
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use super::Shared;
use crate::{access::Caller, jobs::call};

type Labels<const N: usize> = [(&'static str, String); N];

pub(super) struct Metrics {
    requests: Family<Labels<2>, Counter>,
    seconds: Family<Labels<1>, Histogram>,
    writes: Family<Labels<1>, Counter>,
}

impl Metrics {
    pub(super) fn new() -> Self {
        let seconds = Family::new_with_constructor(
            (|| Histogram::new(exponential_buckets(0.000_25, 4.0, 9))) as fn() -> _,
        );
        Self { requests: Family::default(), seconds, writes: Family::default() }
    }

    pub(super) fn count_writes(&self, receipt: &Receipt) {
        let Receipt { stored, duplicate, conflict, rejected, .. } = *receipt;
        for (status, count) in [
            ("stored", stored),
            ("duplicate", duplicate),
            ("conflict", conflict),
            ("rejected", rejected),
        ] {
            self.writes.get_or_create(&[("status", status.to_owned())]).inc_by(count);
        }
    }
}

/// Only the route's pattern is recorded: a path or a query can hold anything, secrets included.
pub(super) async fn observe(
    State(shared): State<Shared>,
    request: Request,
    next: Next,
) -> Response {
    let started = Instant::now();
    let route = match request.extensions().get::<MatchedPath>() {
        Some(path) if [Method::GET, Method::POST, Method::DELETE].contains(request.method()) => {
            format!("{} {}", request.method(), path.as_str())
        }
        _ => "other".to_owned(),
    };
    let response = next.run(request).await;
    let (status, seconds) = (response.status().as_u16(), started.elapsed().as_secs_f64());
    tracing::debug!(route, status, seconds, "request");
    shared.metrics.seconds.get_or_create(&[("route", route.clone())]).observe(seconds);
    shared
        .metrics
        .requests
        .get_or_create(&[("route", route), ("status", status.to_string())])
        .inc();
    response
}

pub(super) async fn report(
    State(shared): State<Shared>,
    Extension(caller): Extension<Caller>,
) -> impl IntoResponse {
    let (status, metrics) = (shared.app.status(&caller), &shared.metrics);
    let mut registry = Registry::with_prefix("loom");
    for (name, help, value) in [
        ("entries", "Entries stored, bookkeeping aside", status.entries),
        ("head_seq", "The last seq in the log", status.head.seq),
        ("weave_behind", "Entries still to weave", status.behind.weave),
        ("embeddings_behind", "Entries still to embed", status.behind.embeddings),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }
    let asker = caller.clone();
    register_spending(
        &mut registry,
        call(&shared.app, move |app| app.fleet.spending(&asker)).await,
    );
    // These count everyone's doings, in every group.
    if caller.is_operator() {
        registry.register(
            "writes",
            "Entries posted, by what became of them",
            metrics.writes.clone(),
        );
        registry.register("http_requests", "Requests answered", metrics.requests.clone());
        registry.register(
            "http_request_duration_seconds",
            "Time to the start of the reply",
            metrics.seconds.clone(),
        );
    }
    let mut text = String::new();
    encode(&mut text, &registry).expect("writing to a string cannot fail");
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
}

/// They are gauges, since taking an entry back lowers them.
fn register_spending(registry: &mut Registry, spending: Vec<(Name, Usage, Cost)>) {
    let tokens = Family::<Labels<2>, Gauge<u64, AtomicU64>>::default();
    let unpriced = Family::<Labels<1>, Gauge<u64, AtomicU64>>::default();
    let dollars = Family::<Labels<2>, Gauge<f64, AtomicU64>>::default();
    for (entity, usage, cost) in spending {
        // The encoder writes a label as it is given.
        let entity = ("entity", entity.replace('\\', r"\\").replace('"', r#"\""#));
        let Usage { input, cache_read, cache_write, output, .. } = usage;
        let kinds = [
            ("input", input),
            ("cache_read", cache_read),
            ("cache_write", cache_write),
            ("output", output),
        ];
        for (kind, count) in kinds.into_iter().filter(|_| usage.total() > 0) {
            tokens.get_or_create(&[entity.clone(), ("kind", kind.into())]).set(count);
        }
        for (basis, usd) in [("reported", cost.reported_usd), ("estimated", cost.estimated_usd)] {
            usd.map(|usd| {
                dollars.get_or_create(&[entity.clone(), ("basis", basis.into())]).set(usd)
            });
        }
        if cost.unpriced_tokens > 0 {
            unpriced.get_or_create(&[entity]).set(cost.unpriced_tokens);
        }
    }
    registry.register("tokens", "Tokens to date", tokens);
    registry.register("cost_usd", "What they cost, as reported or as estimated", dollars);
    registry.register("unpriced_tokens", "Tokens whose cost is not known", unpriced);
}
