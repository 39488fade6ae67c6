//! Sends a request to the first of a loom's servers that will take it.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use reqwest::{Method, Request, RequestBuilder, Response};
use tokio::time::{Instant, timeout};

use crate::{Client, Endpoint, Result, client::READY_TIMEOUT};

/// A request that may take longer than this cannot find a server silent in good time, so a probe goes first.
const LONG: Duration = Duration::from_mins(1);

/// Whether a request may be sent again, although the server may have acted on it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Repeat {
    Safe,
    Unsafe,
}

#[derive(Debug)]
pub(crate) struct Servers {
    urls: Vec<String>,
    /// The one that last answered.
    current: AtomicUsize,
    /// Names that one for the next process, since a hook has no time to find a dead server silent.
    note: PathBuf,
}

impl Servers {
    pub(crate) fn of(endpoint: &Endpoint, home: &Path) -> Self {
        let (urls, note): (Vec<String>, _) =
            (endpoint.urls().map(Into::into).collect(), home.join("server-in-use"));
        let noted = (urls.len() > 1).then(|| fs::read_to_string(&note).ok()).flatten();
        let current = urls.iter().position(|url| Some(url) == noted.as_ref()).unwrap_or(0);
        Self { urls, current: current.into(), note }
    }

    /// The address that requests are built with.
    pub(crate) fn first(&self) -> &str {
        &self.urls[0]
    }

    /// A copy of a request, for one of the servers.
    fn aim(&self, request: &Request, server: usize) -> Option<Request> {
        let (mut copy, path) =
            (request.try_clone()?, request.url().as_str().strip_prefix(self.first())?);
        *copy.url_mut() = format!("{}{path}", self.urls[server]).parse().ok()?;
        Some(copy)
    }

    fn prefer(&self, server: usize) {
        if self.current.swap(server, Ordering::Relaxed) != server {
            // Without it, the next process only takes longer.
            let _ = self
                .note
                .parent()
                .map(|home| loom_disk::Disk::create_dir(&loom_disk::RealDisk, home));
            let _ = fs::write(&self.note, &self.urls[server]);
        }
    }
}

impl Client {
    pub(crate) async fn send(&self, request: RequestBuilder, repeat: Repeat) -> Result<Response> {
        let build = |request: RequestBuilder| request.build().map_err(|error| self.failed(&error));
        let request = build(request)?;
        if self.servers.urls.len() == 1 {
            return self.http.execute(request).await.map_err(|error| self.failed(&error));
        }
        if request.timeout().is_none_or(|limit| *limit > LONG) {
            let probe = build(self.request(Method::GET, "/readyz").timeout(READY_TIMEOUT))?;
            // If none is ready, the request itself will find out why.
            let _ = self.try_each(&probe, Repeat::Safe).await;
        }
        self.try_each(&request, repeat).await
    }

    /// All tries together keep to the request's time limit. Each but the last gets half of what is left.
    async fn try_each(&self, request: &Request, repeat: Repeat) -> Result<Response> {
        let Servers { urls, current, .. } = &*self.servers;
        let (first, deadline) =
            (current.load(Ordering::Relaxed), request.timeout().map(|it| Instant::now() + *it));
        let deadline = deadline.into_iter().chain(self.until).min();
        let mut outcome = Err(self.unreachable("the request cannot be sent to several servers"));
        for (nth, server) in (first..urls.len()).chain(0..first).enumerate() {
            let Some(mut request) = self.servers.aim(request, server) else { break };
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            *request.timeout_mut() = left;
            let may_move_on = repeat == Repeat::Safe && nth + 1 < urls.len();
            let share = left.filter(|_| may_move_on).map_or(Duration::MAX, |left| left / 2);
            let (result, is_untouched) = match timeout(share, self.http.execute(request)).await {
                Ok(Ok(response)) if !matches!(response.status().as_u16(), 429 | 502..=504) => {
                    self.servers.prefer(server);
                    return Ok(response);
                }
                Ok(Ok(response)) => {
                    let is_busy = response.status() == 429;
                    (Ok(response), is_busy)
                }
                Ok(Err(error)) => (Err(self.failed(&error)), error.is_connect()),
                Err(_) => (Err(self.unreachable("no reply in time")), false),
            };
            if repeat == Repeat::Unsafe && !is_untouched {
                return result;
            }
            // A server's own word says more than another's silence.
            outcome = outcome.or(result);
        }
        outcome
    }
}
