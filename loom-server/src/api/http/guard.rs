//! Settles who is calling, before any of the body is read.
//!
//! It also keeps web pages out. A browser will send any page's request to a loopback port, and a
//! page that rebinds its own name to 127.0.0.1 can read the reply too.

use std::net::IpAddr;

use axum::{
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, StatusCode, Uri, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};
use loom_schemas::{ENTITY_HEADER, Hash, WITNESS_HEADER};
use percent_encoding::percent_decode;

use super::{Shared, admission, admission::refuse, dashboard, problem::HttpError};
use crate::access::Credentials;

pub(super) async fn identify(
    State(shared): State<Shared>,
    mut request: Request,
    next: Next,
) -> Response {
    let path = request.uri().path();
    let is_public = matches!(path, "/healthz" | "/readyz") || path.starts_with("/assets/");
    // A write shows nothing, and so need not wait for an erasure.
    let ready = match request.method() {
        _ if is_public => Ok(()),
        method if admission::is_write(method, path) => shared.app.catch_up().await,
        _ => shared.app.get_ready().await,
    };
    if let Err(error) = ready {
        return refuse(request, error.into());
    }
    // A balancer's health check names the server in its own way.
    if let Err(error) =
        refuse_foreign(request.headers(), shared.app.access.is_open() && path != "/readyz")
    {
        return error.into_response();
    }
    if !is_public {
        let credentials = credentials(&request);
        // A token's rights are read from its entity's file, which the network's thread must not wait for.
        let caller = if shared.app.access.is_open() {
            shared.app.access.authenticate(&credentials)
        } else {
            let (app, credentials) = (shared.app.clone(), credentials.clone());
            loom_disk::blocking(move || app.access.authenticate(&credentials)).await
        };
        match caller {
            Ok(caller) => request.extensions_mut().insert(caller),
            // A browser has no token until the page has asked for one.
            Err(_) if path == "/" => {
                let challenge = [(header::WWW_AUTHENTICATE, "Bearer")];
                return (StatusCode::UNAUTHORIZED, challenge, dashboard::page()).into_response();
            }
            Err(error) => return refuse(request, error.into()),
        };
        request.extensions_mut().insert(credentials);
    }
    next.run(request).await
}

fn credentials(request: &Request) -> Credentials {
    let headers = request.headers();
    let bearer = headers
        .get(header::AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.trim().split_once(' '));
    let token = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    Credentials {
        secret: token.map(|(_, token)| Hash::of(&[token.trim().as_bytes()])),
        acting_for: headers
            .get(ENTITY_HEADER)
            .and_then(|name| percent_decode(name.as_bytes()).decode_utf8_lossy().parse().ok()),
        // What a model writes through MCP is never a person's.
        is_witness: headers.contains_key(WITNESS_HEADER) && request.uri().path() == "/v1/entries",
    }
}

fn refuse_foreign(headers: &HeaderMap, is_open: bool) -> Result<(), HttpError> {
    let host = headers.get(header::HOST).map(|host| Authority::try_from(host.as_bytes()).ok());
    if is_open && host.as_ref().is_some_and(|host| !host.as_ref().is_some_and(is_loopback)) {
        let detail = "the Host header names another machine; a loom without tokens answers only as localhost";
        return Err(HttpError::new(StatusCode::FORBIDDEN, detail));
    }
    let host = host.flatten();
    if !headers.get_all(header::ORIGIN).iter().all(|origin| is_own_origin(origin, host.as_ref())) {
        return Err(HttpError::new(
            StatusCode::FORBIDDEN,
            "requests from other sites' pages are refused",
        ));
    }
    Ok(())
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
