//! Streams a backup at the pace of its reader.

use std::io::{self, BufWriter, Write};

use axum::{
    Extension,
    body::{Body, Bytes},
    extract::{RawQuery, State},
    http::header,
    response::IntoResponse,
};
use futures_util::stream;
use tokio::sync::mpsc;

use super::{Shared, problem::HttpError, route::refuse_parameters};
use crate::{access::Caller, backup::Backup};

const CHUNK_BYTES: usize = 256 << 10;

struct Chunks(mpsc::Sender<io::Result<Bytes>>);

impl Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let chunk = Bytes::copy_from_slice(&bytes[..bytes.len().min(CHUNK_BYTES)]);
        let length = chunk.len();
        self.0
            .blocking_send(Ok(chunk))
            .map(|()| length)
            .map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) async fn download(
    State(shared): State<Shared>,
    Extension(caller): Extension<Caller>,
    RawQuery(query): RawQuery,
) -> Result<impl IntoResponse, HttpError> {
    refuse_parameters(&query.unwrap_or_default())?;
    let backup = Backup::new(&caller, shared.app.store.clone(), shared.app.options.clone())?;
    let (sender, mut chunks) = mpsc::channel(4);
    tokio::task::spawn_blocking(move || {
        let mut out = BufWriter::with_capacity(CHUNK_BYTES, Chunks(sender.clone()));
        if let Err(error) = backup.write(&mut out).and_then(|()| out.flush()) {
            tracing::error!(%error, "a backup failed");
            // This breaks the reply off, so that no client takes it for whole.
            let _ = sender.blocking_send(Err(error));
        }
    });
    let body = Body::from_stream(stream::poll_fn(move |context| chunks.poll_recv(context)));
    Ok(([(header::CONTENT_TYPE, "application/x-tar")], body))
}
