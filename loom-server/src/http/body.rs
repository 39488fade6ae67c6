//! Reads a request's body, whatever its `Content-Type` claims, within a limit.

use std::io::Read;

use axum::body::{Body, HttpBody};
use flate2::read::MultiGzDecoder;
use futures_util::StreamExt;
use loom_schemas::{Json, limits};
use serde::de::DeserializeOwned;

use crate::service::Error;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const ARGUMENTS_BYTES: usize = limits::ENTRY_BYTES;

fn too_large(limit: usize) -> Error {
    Error::TooLarge(format!(
        "the request is over the limit of {} MiB; send it in parts",
        limit >> 20
    ))
}

pub(super) async fn read(body: Body, limit: usize) -> Result<Vec<u8>, Error> {
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large(limit));
    }
    let mut bytes = Vec::new();
    let mut chunks = body.into_data_stream();
    while let Some(chunk) = chunks.next().await {
        let chunk =
            chunk.map_err(|error| Error::Invalid(format!("the body broke off: {error}")))?;
        if bytes.len() + chunk.len() > limit {
            return Err(too_large(limit));
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

/// Unzips a body that starts as gzip does, with or without `Content-Encoding`.
pub(super) fn unzip(bytes: Vec<u8>, limit: usize) -> Result<Vec<u8>, Error> {
    if !bytes.starts_with(&GZIP_MAGIC) {
        return Ok(bytes);
    }
    let mut unzipped = Vec::new();
    match MultiGzDecoder::new(bytes.as_slice()).take(limit as u64 + 1).read_to_end(&mut unzipped) {
        Ok(length) if length > limit => Err(too_large(limit)),
        Ok(_) => Ok(unzipped),
        Err(error) => {
            Err(Error::Invalid(format!("the gzipped body is broken ({error}); nothing was stored")))
        }
    }
}

/// A JSON object of arguments, all of them optional. No body at all is as good as `{}`.
pub(super) async fn arguments<T: DeserializeOwned + Default>(body: Body) -> Result<T, Error> {
    let bytes = read(body, ARGUMENTS_BYTES).await?;
    if bytes.trim_ascii().is_empty() {
        return Ok(T::default());
    }
    let json = Json::parse(&bytes)
        .map_err(|error| Error::Invalid(format!("the body is not valid JSON: {error}")))?;
    if !json.text().starts_with('{') {
        return Err(Error::Invalid(
            r#"the body is not an object; write it as in {"session_id":"s1"}"#.into(),
        ));
    }
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json.text()))
        .map_err(|error| Error::Invalid(error.to_string()))
}
