//! Keeps web pages out. A browser will send any page's request to a loopback port, and a page
//! that rebinds its own name to 127.0.0.1 can read the reply too.

use std::net::IpAddr;

use axum::{
    extract::Request,
    http::{HeaderValue, StatusCode, Uri, header, uri::Authority},
    middleware::Next,
    response::Response,
};

use super::problem::HttpError;

pub(super) async fn refuse_foreign(request: Request, next: Next) -> Result<Response, HttpError> {
    let host =
        request.headers().get(header::HOST).map(|host| Authority::try_from(host.as_bytes()).ok());
    if host.as_ref().is_some_and(|host| !host.as_ref().is_some_and(is_loopback)) {
        let detail = "the Host header names another machine; a loom without tokens answers only as localhost";
        return Err(HttpError::new(StatusCode::FORBIDDEN, detail));
    }
    let host = host.flatten();
    if !request
        .headers()
        .get_all(header::ORIGIN)
        .iter()
        .all(|origin| is_own_origin(origin, host.as_ref()))
    {
        return Err(HttpError::new(
            StatusCode::FORBIDDEN,
            "requests from other sites' pages are refused",
        ));
    }
    Ok(next.run(request).await)
}

fn is_loopback(authority: &Authority) -> bool {
    let host = authority.host().trim_start_matches('[').trim_end_matches(']');
    host.eq_ignore_ascii_case("localhost")
        || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

fn is_own_origin(origin: &HeaderValue, host: Option<&Authority>) -> bool {
    let origin = Uri::try_from(origin.as_bytes()).ok().filter(|origin| origin.scheme().is_some());
    origin.as_ref().and_then(Uri::authority).zip(host).is_some_and(|(origin, host)| {
        origin == host
            || (is_loopback(origin) && is_loopback(host) && origin.port_u16() == host.port_u16())
    })
}
