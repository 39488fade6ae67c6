//! The dashboard's files. They hold no data: the page gets all of that from the API, as any client does.

use axum::{
    extract::Path,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};

use super::problem::HttpError;

/// Nothing loads from elsewhere, and no string can become markup or script.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../../dashboard/", $name)))),*]
    };
}

const PAGE: &str = include_str!("../../../dashboard/index.html");
const ASSETS: &[(&str, &str)] = files![
    "api.js",
    "app.js",
    "base.css",
    "chart.js",
    "dom.js",
    "drift.js",
    "entity.js",
    "entry.js",
    "fleet.js",
    "format.js",
    "icon.svg",
    "layout.css",
    "lens.js",
    "parts.css",
    "parts.js",
    "phone.css",
    "search.js",
    "sign-in.js",
    "timeline.js",
];

pub(super) fn page() -> Response {
    file("text/html; charset=utf-8", PAGE)
}

pub(super) async fn asset(Path(name): Path<String>) -> Result<Response, HttpError> {
    let found = ASSETS.iter().find(|(known, _)| *known == name);
    let (_, text) = found.ok_or_else(|| HttpError::new(StatusCode::NOT_FOUND, "no such file"))?;
    let media_type = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Ok(file(media_type, text))
}

fn file(media_type: &'static str, text: &'static str) -> Response {
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    (headers, text).into_response()
}
