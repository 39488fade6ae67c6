//! The signals that ask this program to end.

use std::io;

use tokio::signal::unix::{SignalKind, signal};

/// From this call on they no longer end it, and the future completes at the first of them.
pub(crate) fn told_to_end() -> io::Result<impl Future<Output = ()>> {
    let (mut interrupt, terminated) = (signal(SignalKind::interrupt())?, terminated()?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            () = terminated => {}
        }
    })
}

/// Ends at SIGTERM or SIGHUP, and not at Ctrl-C.
pub(crate) fn terminated() -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut hangup) =
        (signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    })
}
