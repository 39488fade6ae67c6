//! Reads a request's body as JSON, whatever its `Content-Type` claims and however it was saved.

use std::borrow::Cow;

use loom_schemas::{Json, encoding, limits};
use serde::de::DeserializeOwned;

use crate::{Error, Result};

/// The body in UTF-8.
pub(super) fn text(body: &[u8]) -> Result<Cow<'_, [u8]>> {
    let too_large = || {
        Error::TooLarge(
            "in UTF-8, the request is over the limit of 128 MiB; send it in parts".into(),
        )
    };
    Some(encoding::json_of(body))
        .filter(|text| text.len() <= limits::REQUEST_BYTES)
        .ok_or_else(too_large)
}

/// A JSON object of arguments. No body at all is as good as `{}`.
pub(super) fn arguments<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    let text = text(body)?;
    let text = text.trim_ascii();
    let json = Json::parse(if text.is_empty() { b"{}" } else { text });
    let json =
        json.map_err(|error| Error::Invalid(format!("the body is not valid JSON: {error}")))?;
    if !json.text().starts_with('{') {
        return Err(Error::Invalid(
            r#"the body is not an object; write it as in {"session_id":"s1"}"#.into(),
        ));
    }
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json.text()))
        .map_err(|error| Error::Invalid(error.to_string()))
}
