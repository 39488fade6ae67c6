//! The dashboard's files. They hold no data: the page gets all of that from the API, as any client does.

use axum::{
    extract::Path,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use rust_embed::Embed;

use super::problem::HttpError;

/// Nothing loads from elsewhere, and no string can become markup or script.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

#[derive(Embed)]
#[folder = "dashboard"]
#[include = "*.{html,js,css,svg}"]
struct Files;

pub(super) fn page() -> Response {
    file("index.html").into_response()
}

pub(super) async fn asset(Path(name): Path<String>) -> impl IntoResponse {
    file(&name)
}

fn file(name: &str) -> Result<impl IntoResponse + use<>, HttpError> {
    let file =
        Files::get(name).ok_or_else(|| HttpError::new(StatusCode::NOT_FOUND, "no such file"))?;
    let media_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    Ok((headers, file.data))
}
