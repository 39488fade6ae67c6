//! The routes that need more of HTTP than JSON in and JSON out.

use axum::{
    Extension, Json,
    body::Bytes,
    extract::{RawQuery, Request, State},
    http::{HeaderMap, StatusCode, Uri, header::CONTENT_TYPE, request::Parts},
    response::{IntoResponse, Response},
};
use loom_schemas::{Receipt, RejectionKind, room::ClaimReply};

use super::{Shared, body, problem::HttpError, route::refuse_parameters};
use crate::{
    access::Caller,
    api::{
        mcp::{Fixed, answer_mcp, repair_unicode},
        otlp::{Encoding, Signal, write_export},
    },
    entries::{Entries, Written},
    jobs::call,
};

pub(super) async fn write(
    State(Shared { app, metrics, .. }): State<Shared>,
    Extension(caller): Extension<Caller>,
    RawQuery(query): RawQuery,
    body: Bytes,
) -> Result<(StatusCode, Json<Receipt>), HttpError> {
    refuse_parameters(&query.unwrap_or_default())?;
    let Written { receipt, rejections } = if body.len() <= Entries::SMALL_TEXT {
        app.entries.write_small_text(&caller, &body::text(&body)?).await?
    } else {
        call(&app.entries, move |entries| entries.write_text(&caller, &body::text(&body)?)).await?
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

pub(super) async fn otlp(
    uri: Uri,
    State(Shared { app, metrics, .. }): State<Shared>,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<impl IntoResponse, HttpError> {
    refuse_parameters(uri.query().unwrap_or_default())?;
    let signal = if uri.path().ends_with("logs") { Signal::Logs } else { Signal::Traces };
    let content_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let encoding = Encoding::of(content_type.unwrap_or_default(), &body);
    let exported =
        call(&app, move |app| write_export(app, &caller, (signal, encoding), &body)).await?;
    metrics.count_writes(&exported.receipt);
    let reply = encoding.reply(signal, exported.rejected, exported.first_reason);
    Ok(([(CONTENT_TYPE, encoding.media_type())], reply))
}

pub(super) async fn claim(
    State(shared): State<Shared>,
    Extension(caller): Extension<Caller>,
    RawQuery(query): RawQuery,
    body: Bytes,
) -> Result<Json<ClaimReply>, HttpError> {
    refuse_parameters(&query.unwrap_or_default())?;
    Ok(Json(shared.app.room.claim(&caller, body::arguments(&body)?).await?))
}

pub(super) async fn ready(State(shared): State<Shared>) -> Result<&'static str, HttpError> {
    shared.app.get_ready().await?;
    Ok("ok\n")
}

pub(super) async fn mcp(
    State(shared): State<Shared>,
    Extension(caller): Extension<Caller>,
    parts: Parts,
    body: Bytes,
) -> Result<Response, HttpError> {
    let fixed = fixed_by(parts.uri.query().unwrap_or_default()).map_err(crate::Error::Invalid)?;
    fixed.entity.iter().try_for_each(|entity| caller.require_entity(entity))?;
    let request = Request::from_parts(parts, repair_unicode(body.to_vec()).into());
    Ok(answer_mcp(shared.app, caller, fixed, request).await)
}

/// An empty value is an error here, since the address would then serve every user.
fn fixed_by(query: &str) -> Result<Fixed, String> {
    let mut fixed = Fixed::default();
    for (name, value) in form_urlencoded::parse(query.as_bytes()) {
        let is_repeated = match &*name {
            "entity" => {
                let entity = value.parse().map_err(|problem| format!("entity: {problem}"))?;
                fixed.entity.replace(entity).is_some()
            }
            "project" => fixed.project.replace(value.into()).is_some(),
            "user_id" | "user" => fixed.user_id.replace(value.into()).is_some(),
            _ => return Err("/mcp takes only the parameters entity, project and user_id".into()),
        };
        if is_repeated {
            return Err(format!("{name}: is given twice"));
        }
    }
    fixed.check().map(|()| fixed)
}
