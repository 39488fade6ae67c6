//! Posts an alert to a webhook or an ntfy topic. The server does so for every alert, and a client
//! for a distress call while the server is away.

use std::{error::Error as _, fmt, net::IpAddr, str::FromStr, time::Duration};

use loom_schemas::{AlertKind, AlertPost, AlertState, Json, TurnId, text::shorten};
use reqwest::{Client, RequestBuilder, StatusCode, Url, header::CONTENT_TYPE, redirect};
use serde::{Deserialize, Serialize};

/// Where alerts are posted. Whoever knows it can post there too, so it never prints.
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Address(Box<Url>);

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = Url::parse(text.trim()).ok().filter(|it| matches!(it.scheme(), "http" | "https"));
        url.map(Box::new)
            .map(Self)
            .ok_or("write a whole address, as in https://ntfy.example.com/my-topic")
    }
}

impl TryFrom<String> for Address {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Address").finish_non_exhaustive()
    }
}

/// A way to reach an operator.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Channel {
    /// It takes an [`AlertPost`] as JSON.
    Webhook(Address),
    /// An ntfy topic.
    Ntfy(Address),
}

/// A post, with its text again where Discord looks for it.
#[derive(Serialize)]
struct WebhookBody<'a> {
    #[serde(flatten)]
    post: &'a AlertPost,
    content: String,
    allowed_mentions: NoMentions,
}

/// With this, `@everyone` calls nobody.
#[derive(Serialize)]
struct NoMentions {
    parse: [(); 0],
}

impl<'a> WebhookBody<'a> {
    /// Discord's limit, in characters.
    const CONTENT_BYTES: usize = 2000;

    fn of(post: &'a AlertPost) -> Self {
        // In Discord's markup, brackets make links and mentions.
        let text = format!("{}\n{}", post.title(), post.body());
        let text = text.replace('\\', "\\\\").replace('[', "\\[").replace('<', "\\<");
        let content = shorten(&text, Self::CONTENT_BYTES).into_owned();
        Self { post, content, allowed_mentions: NoMentions { parse: [] } }
    }
}

/// Why a post did not arrive. It never holds the address.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Nothing answered.
    #[error("{0}")]
    Unreachable(String),
    /// The answer was not a success.
    #[error("it answered with status {0}")]
    Refused(u16),
}

impl Error {
    /// Whether it is this post that the channel objects to, so that others may get through.
    pub fn is_about_the_post(&self) -> bool {
        matches!(self, Self::Refused(400 | 409 | 413 | 422))
    }
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let cause = std::iter::successors(error.source(), |cause| (*cause).source()).last();
        Self::Unreachable(match cause {
            _ if error.is_timeout() => "no reply in time".into(),
            Some(cause) => cause.to_string(),
            None => error.to_string(),
        })
    }
}

impl Channel {
    /// `webhook` or `ntfy`, as its setting is called.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Webhook(_) => "webhook",
            Self::Ntfy(_) => "ntfy",
        }
    }

    /// Tells it from other channels, without giving its address away.
    pub fn id(&self) -> TurnId {
        TurnId::derive(&[self.name(), self.url().as_str()])
    }

    /// Tries once to post an alert.
    pub async fn post(&self, post: &AlertPost, timeout: Duration) -> Result<(), Error> {
        let state = if post.state == AlertState::Raised { "raised" } else { "cleared" };
        let request = self.request(&self.client()?, post).timeout(timeout);
        let key = format!("{}-{}-{state}", post.alert.id, post.occurrence);
        let status: StatusCode = request.header("idempotency-key", key).send().await?.status();
        if status.is_success() { Ok(()) } else { Err(Error::Refused(status.as_u16())) }
    }

    fn url(&self) -> &Url {
        let (Self::Webhook(Address(url)) | Self::Ntfy(Address(url))) = self;
        url
    }

    fn client(&self) -> reqwest::Result<Client> {
        // A redirect would turn the POST into a GET, which then seems to succeed.
        let mut client = Client::builder()
            .user_agent(concat!("loom/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none());
        let host = self.url().host_str().unwrap_or_default().trim_matches(['[', ']']);
        if host == "localhost" || host.parse::<IpAddr>().is_ok_and(|it| it.is_loopback()) {
            client = client.no_proxy();
        }
        if self.url().scheme() == "http" {
            client = client.tls_certs_only([]);
        }
        client.build()
    }

    fn request(&self, client: &Client, post: &AlertPost) -> RequestBuilder {
        let mut url = self.url().clone();
        if let Self::Webhook(_) = self {
            let body = Json::of(&WebhookBody::of(post)).text().to_owned();
            return client.post(url).header(CONTENT_TYPE, "application/json").body(body);
        }
        let (priority, tag) = match (post.state, post.alert.kind) {
            (AlertState::Cleared, _) => ("low", "white_check_mark"),
            (AlertState::Raised, AlertKind::Distress) => ("urgent", "rotating_light"),
            (AlertState::Raised, _) => ("default", "warning"),
        };
        // In the query, since a header cannot hold every name. On a phone, a message takes the
        // place of the last with the same `sid`.
        url.query_pairs_mut().extend_pairs([
            ("title", post.title().as_str()),
            ("priority", priority),
            ("tags", tag),
            ("sid", &post.alert.id),
        ]);
        client.post(url).header(CONTENT_TYPE, "text/plain; charset=utf-8").body(post.body())
    }
}
