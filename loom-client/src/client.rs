//! One call for each route.

use std::{
    error::Error as _,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use loom_pager::Channel;
use loom_queue::Queues;
use loom_schemas::{
    Entry, Hits, Json, LensReply, LensRequest, ListQuery, Masker, Name, Page, PastTicks, Problem,
    Query, SearchQuery, Show, Status, TurnId, WeaveReport, limits,
    limits::QUERY_BYTES,
    text::one_line,
    text::{clip, errors_first},
};
use loom_tls::{Check, Files};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{
    Method, RequestBuilder, Response, StatusCode,
    header::{CONTENT_TYPE, RETRY_AFTER},
    redirect,
};
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::{Instant, timeout_at};

use crate::{
    Endpoint, Error, Result, Settings,
    capture::Scope,
    failover::{Repeat, Servers},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
pub(crate) const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// A little longer than a server waits for its database.
pub(crate) const READY_TIMEOUT: Duration = Duration::from_secs(7);
/// How long, in all, a call waits for a server that asks it to come back.
pub(crate) const WAIT_LIMIT: Duration = Duration::from_secs(12);
/// Less than the server's own limit, so that no request meets a connection as it closes.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);

/// A connection to one loom, with the offline queue behind it. Cloning it is cheap.
#[derive(Clone, Debug)]
pub struct Client {
    pub(crate) http: reqwest::Client,
    pub(crate) endpoint: Endpoint,
    pub(crate) servers: Arc<Servers>,
    pub(crate) home: PathBuf,
    pub(crate) queues: Queues,
    pub(crate) write_deadline: Duration,
    pub(crate) drainer: Option<PathBuf>,
    pub(crate) settings: Arc<Settings>,
    pub(crate) scope: Scope,
    pub(crate) channels: Arc<[Channel]>,
    /// When every call gives up, whatever its own limit.
    pub(crate) until: Option<Instant>,
    pub(crate) acting_for: Option<Name>,
}

impl Client {
    /// A client of `endpoint`, with the home and queues of `settings`.
    /// [`Settings::client`] also finds the endpoint.
    pub fn new(endpoint: Endpoint, settings: &Settings) -> Result<Self> {
        let mut http = reqwest::Client::builder()
            .user_agent(concat!("loom/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT)
            .redirect(redirect::Policy::none());
        if endpoint.is_all_loopback() {
            http = http.no_proxy();
        }
        if endpoint.urls().all(|url| url.starts_with("http:")) {
            // Loading the system's certificates would take longer than the write itself.
            http = http.tls_certs_only([]);
        } else if endpoint.ca_cert.is_some() {
            let files = Files { authorities: endpoint.ca_cert.clone(), ..Files::default() };
            let trust = files.configure(Check::AuthorityAndName).map_err(Error::Setting)?;
            http = http.tls_backend_preconfigured(trust);
        }
        Ok(Self {
            http: http.build().map_err(|error| {
                Error::Setting(format!("cannot set up HTTP: {}", root_cause(&error)))
            })?,
            servers: Arc::new(Servers::of(&endpoint, settings.home())),
            endpoint,
            home: settings.home().to_owned(),
            queues: settings.queues().clone(),
            write_deadline: settings.write_deadline(),
            drainer: Some("loom".into()),
            settings: Arc::new(settings.clone()),
            scope: Scope::default(),
            channels: settings.channels().into(),
            until: None,
            acting_for: None,
        })
    }

    /// Makes every call give up at this moment, whatever its own limit.
    #[must_use]
    pub fn with_deadline(self, deadline: Instant) -> Self {
        Self { until: Some(deadline), ..self }
    }

    /// Sets the `loom` program that is started to drain a queue; by default, the one on the `PATH`.
    /// With none, or if it cannot be started, a task drains the queue for as long as this program runs.
    #[must_use]
    pub fn with_drainer(self, drainer: Option<PathBuf>) -> Self {
        Self { drainer, ..self }
    }

    /// Names the entity that reads through this client, so that it is told if something that it
    /// was given is taken back. An entity's own token says this already.
    #[must_use]
    pub fn acting_for(self, acting_for: Option<Name>) -> Self {
        Self { acting_for, ..self }
    }

    /// The server that this client calls.
    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// The home folder on this machine.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// The offline queues of this loom.
    pub fn queues(&self) -> &Queues {
        &self.queues
    }

    /// The rules by which it masks what it queues.
    pub fn masker(&self) -> &Masker {
        self.settings.masker()
    }

    /// Reads one page of entries.
    pub async fn list(&self, query: &ListQuery) -> Result<Page> {
        if !(query.filter.project.is_empty() && query.filter.session_id.is_empty()) {
            self.check_query().await?;
        }
        self.get_json(&format!("/v1/entries?{}", query.encode())).await
    }

    /// Reads up to `limit` entries, over as many pages as that takes.
    pub async fn list_up_to(&self, mut query: ListQuery, limit: usize) -> Result<Page> {
        let mut entries = Vec::new();
        while entries.len() < limit {
            query.limit = Some((limit - entries.len()).min(limits::PAGE_ENTRIES));
            let page = self.list(&query).await?;
            entries.extend(page.entries);
            query.cursor = page.next_cursor;
            if query.cursor.is_none() {
                break;
            }
        }
        Ok(Page { entries, next_cursor: query.cursor })
    }

    /// Asks once whether a server can serve. If it cannot, the error says why.
    pub async fn ready(&self) -> Result<()> {
        self.stream(self.request(Method::GET, "/readyz").timeout(READY_TIMEOUT)).await.map(drop)
    }

    /// Reads one entry.
    pub async fn get(&self, id: &TurnId) -> Result<Entry> {
        let route = if is_dots(id) { "/v1/entry?turn_id=" } else { "/v1/entries/" };
        self.get_json(&format!("{route}{}", utf8_percent_encode(id, NON_ALPHANUMERIC))).await
    }

    /// Finds the entries that best match a text.
    pub async fn search(&self, query: &SearchQuery) -> Result<Hits> {
        self.check_query().await?;
        let mut query = query.clone();
        query.text = self.outgoing(&query.text);
        // The server reads no further, and a longer address would not reach it.
        if query.text.len() > QUERY_BYTES {
            query.text = clip(&errors_first(query.text.trim()), QUERY_BYTES).into();
        }
        let offset =
            || Some(jiff::ZonedDateTime::now().offset().seconds() / 60).filter(|it| *it != 0);
        query.utc_offset = query.utc_offset.or_else(offset);
        self.get_json(&format!("/v1/search?{}", query.encode())).await
    }

    /// Says how the loom stands.
    pub async fn status(&self) -> Result<Status> {
        self.get_json("/v1/status").await
    }

    /// Weaves all that is not yet woven, however long it takes.
    pub async fn weave(&self) -> Result<WeaveReport> {
        self.json(self.request(Method::POST, "/v1/weave")).await
    }

    /// Takes one tick of an entity's lens.
    pub async fn lens(&self, entity: &Name, request: &LensRequest) -> Result<LensReply> {
        self.check_query().await?;
        let mut request = request.clone();
        if request.checkout.is_none() && !matches!(request.show, Some(Show::News | Show::Recall)) {
            request.checkout = self.checkout(request.project.as_deref()).await;
        }
        let LensRequest { focus, prompt, error, command, change, files, branch, .. } = &mut request;
        for words in
            [focus, prompt, error, command, change, branch].into_iter().flatten().chain(files)
        {
            *words = self.outgoing(words);
        }
        let mut reply =
            self.json(self.post_to_entity(entity, "lens", &request).timeout(READ_TIMEOUT)).await?;
        self.note_missing_files(request.project.as_deref(), &mut reply);
        Ok(reply)
    }

    /// Lists what an entity's lens has shown, and why.
    pub async fn past_ticks(&self, entity: &Name, query: &ListQuery) -> Result<PastTicks> {
        self.get_json(&format!("/v1/entities/{}/ticks?{}", in_path(entity), query.encode())).await
    }

    /// Words as they may leave this machine: masked by the rules that the server cannot know.
    pub(crate) fn outgoing(&self, words: &str) -> String {
        self.masker().without_built_in().mask_words(words).into_owned()
    }

    pub(crate) fn post_to_entity(
        &self,
        entity: &Name,
        action: &str,
        body: &impl Serialize,
    ) -> RequestBuilder {
        self.post(&format!("/v1/entities/{}/{action}", in_path(entity)), body)
    }

    pub(crate) fn post(&self, path: &str, body: &impl Serialize) -> RequestBuilder {
        self.request(Method::POST, path)
            .header(CONTENT_TYPE, "application/json")
            .body(Json::of(body).text().to_owned())
    }

    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let mut request = self.http.request(method, format!("{}{path}", self.servers.first()));
        if let Some(entity) = &self.acting_for {
            request = request.header(loom_schemas::ENTITY_HEADER, in_path(entity));
        }
        match &self.endpoint.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }

    pub(crate) async fn get_json<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.json(self.request(Method::GET, path).timeout(READ_TIMEOUT)).await
    }

    pub(crate) async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        self.json_of(&self.exchange(request, WAIT_LIMIT, Repeat::Safe).await?)
    }

    pub(crate) fn json_of<T: DeserializeOwned>(&self, reply: &Reply) -> Result<T> {
        let parsed =
            reply.status.is_success().then(|| serde_json::from_slice(&reply.body).ok()).flatten();
        parsed.ok_or_else(|| self.problem(reply))
    }

    /// A response that is a success, with its body still to read.
    pub(crate) async fn stream(&self, request: RequestBuilder) -> Result<Response> {
        let response = self.send(request, Repeat::Safe).await?;
        if response.status().is_success() {
            return Ok(response);
        }
        Err(self.problem(&Reply::of(response).await.map_err(|error| self.failed(&error))?))
    }

    /// Sends a request, and again when the server says, for as long as `wait_limit` lasts.
    pub(crate) async fn exchange(
        &self,
        request: RequestBuilder,
        wait_limit: Duration,
        repeat: Repeat,
    ) -> Result<Reply> {
        let Some(until) = self.until else { return self.insist(request, wait_limit, repeat).await };
        let reply = timeout_at(until, self.insist(request, Duration::ZERO, repeat)).await;
        reply.unwrap_or_else(|_| Err(self.unreachable(crate::error::NO_REPLY)))
    }

    async fn insist(
        &self,
        mut request: RequestBuilder,
        mut wait_limit: Duration,
        repeat: Repeat,
    ) -> Result<Reply> {
        loop {
            let again = request.try_clone().filter(|_| repeat == Repeat::Safe);
            let reply = Reply::of(self.send(request, repeat).await?)
                .await
                .map_err(|error| self.failed(&error))?;
            let Some((wait, again)) =
                reply.retry_after.filter(|wait| *wait <= wait_limit).zip(again)
            else {
                return Ok(reply);
            };
            tokio::time::sleep(wait).await;
            (request, wait_limit) = (again, wait_limit.saturating_sub(wait));
        }
    }

    pub(crate) fn problem(&self, Reply { status, retry_after, body }: &Reply) -> Error {
        let quoted = || format!("{status} {}", one_line(&String::from_utf8_lossy(body), 80));
        let detail = match serde_json::from_slice::<Problem>(body) {
            Ok(problem) => problem.detail,
            // A proxy, too, may ask for patience.
            Err(_) if retry_after.is_some() => quoted(),
            Err(_) => return self.unreachable(format!("something else answered: {}", quoted())),
        };
        Error::Refused { status: status.as_u16(), detail, retry_after: *retry_after }
    }

    pub(crate) fn failed(&self, error: &reqwest::Error) -> Error {
        self.unreachable(match root_cause(error) {
            _ if error.is_timeout() => crate::error::NO_REPLY.to_owned(),
            cause if cause.contains("certificate") => {
                "its certificate is not trusted; name that, or its authority's, with --ca-cert"
                    .into()
            }
            cause if cause.contains("invalid http") => {
                "it does not speak plain HTTP; try https://".into()
            }
            cause => cause,
        })
    }

    pub(crate) fn unreachable(&self, cause: impl AsRef<str>) -> Error {
        Error::Unreachable {
            url: self.endpoint.url().to_owned(),
            cause: cause.as_ref().trim().to_owned(),
        }
    }
}

pub(crate) struct Reply {
    pub(crate) status: StatusCode,
    retry_after: Option<Duration>,
    pub(crate) body: Vec<u8>,
}

impl Reply {
    async fn of(response: Response) -> reqwest::Result<Self> {
        let status = response.status();
        let seconds = response
            .headers()
            .get(RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.trim().parse::<u32>().ok());
        let retry_after = seconds
            .filter(|_| matches!(status.as_u16(), 429 | 503))
            .map(|seconds| Duration::from_secs(seconds.clamp(1, 86_400).into()));
        Ok(Self { status, retry_after, body: response.bytes().await?.into() })
    }
}

fn root_cause(error: &reqwest::Error) -> String {
    let cause = std::iter::successors(error.source(), |cause| (*cause).source()).last();
    let cause = cause.map_or_else(|| error.to_string(), ToString::to_string);
    cause.split(" (os error").next().unwrap_or_default().to_lowercase()
}

/// A name as a part of a path. The server trims the space that keeps dots from being taken for folders.
pub(crate) fn in_path(name: &str) -> String {
    format!(
        "{}{}",
        utf8_percent_encode(name, NON_ALPHANUMERIC),
        if is_dots(name) { "%20" } else { "" }
    )
}

/// In a URL's path, these mean a folder however they are escaped.
fn is_dots(text: &str) -> bool {
    matches!(text, "." | "..")
}
