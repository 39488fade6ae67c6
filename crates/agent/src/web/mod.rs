//! The web, as far as a model may reach it.

mod guard;
mod proxy;

use std::{net::SocketAddr, time::Duration};

use encoding_rs::{Encoding, UTF_8};
use loom_client::WebConfig;
use reqwest::{
    Client, ClientBuilder, Response, StatusCode, Url,
    header::{CONTENT_ENCODING, CONTENT_TYPE, LOCATION},
    redirect,
};
use serde::Deserialize;

use self::guard::Guard;
pub(crate) use self::proxy::Proxy;
use crate::{model::cause, tool::Failure};

const TIME_LIMIT: Duration = Duration::from_secs(30);
const REDIRECTS: usize = 10;
const PAGE_BYTES: usize = 5 << 20;
/// HTML declares its encoding within so much.
const HEAD_BYTES: usize = 1024;

pub(crate) struct Web {
    pub(crate) guard: Guard,
    searxng: Option<Url>,
}

pub(crate) struct Page {
    /// After any redirects.
    pub(crate) url: Url,
    pub(crate) text: String,
    pub(crate) is_html: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Hit {
    pub(crate) url: Option<String>,
    pub(crate) title: Option<String>,
    pub(crate) content: Option<String>,
}

#[derive(Deserialize)]
struct Hits {
    results: Vec<Hit>,
}

impl Web {
    pub(crate) fn new(config: &WebConfig) -> Result<Self, String> {
        let searxng = config.searxng.as_deref().map(address).transpose();
        let searxng = searxng.map_err(|why| format!("web.searxng in loom.toml: {}", why.0))?;
        Ok(Self { guard: Guard::allowing(&config.allow)?, searxng })
    }

    pub(crate) async fn search(&self, query: &str) -> Result<Vec<Hit>, Failure> {
        let mut url = self.searxng.clone().ok_or(
            "no search engine is set. Ask the operator to name a SearXNG, as web.searxng in loom.toml",
        )?;
        url.set_path(&format!(
            "{}/search",
            url.path().trim_end_matches('/').trim_end_matches("/search")
        ));
        url.query_pairs_mut().append_pair("q", query).append_pair("format", "json");
        let response = client()
            .build()?
            .get(url)
            .send()
            .await
            .map_err(|it| format!("SearXNG: {}", cause(&it)))?;
        match response.status() {
            StatusCode::FORBIDDEN => {
                Err("SearXNG refuses. Its settings.yml must list json under search.formats".into())
            }
            status if !status.is_success() => Err(format!("SearXNG answers {status}").into()),
            _ => {
                let hits = serde_json::from_slice::<Hits>(&body(response).await?);
                Ok(hits.map_err(|_| "what answers at web.searxng is no SearXNG")?.results)
            }
        }
    }

    /// It follows redirects itself, so that the guard judges each address.
    pub(crate) async fn fetch(&self, mut url: Url) -> Result<Page, Failure> {
        for _ in 0..=REDIRECTS {
            let addresses = self.check(&url).await?;
            let client = client()
                .resolve_to_addrs(url.host_str().unwrap_or_default(), &addresses)
                .build()?;
            let response = client.get(url.clone()).send().await.map_err(|error| cause(&error))?;
            let header = |name| {
                response.headers().get(name).map(|it| String::from_utf8_lossy(it.as_bytes()))
            };
            if let Some(next) = header(LOCATION).filter(|_| response.status().is_redirection()) {
                url = address(url.join(&next)?.as_str())?;
                continue;
            }
            if !response.status().is_success() {
                return Err(format!("the server answers {}", response.status()).into());
            }
            let media = header(CONTENT_TYPE).unwrap_or("text/html".into()).to_lowercase();
            if !["text/", "json", "xml", "javascript"].iter().any(|kind| media.contains(kind)) {
                return Err(format!("it is {media}, and no text").into());
            }
            if let Some(packing) = header(CONTENT_ENCODING).filter(|it| it != "identity") {
                return Err(
                    format!("it comes packed with {packing}, which was not asked for").into()
                );
            }
            let bytes = body(response).await?;
            let head =
                String::from_utf8_lossy(&bytes[..bytes.len().min(HEAD_BYTES)]).to_lowercase();
            let encoding =
                charset(&media).or_else(|| charset(&head).filter(|_| media.contains("html")));
            let text = encoding.unwrap_or(UTF_8).decode(&bytes).0.into_owned();
            return Ok(Page { url, text, is_html: media.contains("html") });
        }
        Err(format!("it redirects more than {REDIRECTS} times").into())
    }

    /// The addresses at which it may be reached.
    pub(crate) async fn check(&self, url: &Url) -> Result<Vec<SocketAddr>, Failure> {
        let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default());
        Ok(self.guard.resolve(host, port.unwrap_or_default()).await?)
    }
}

/// A URL of the web.
pub(crate) fn address(text: &str) -> Result<Url, Failure> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    Ok(url.ok_or("the address must start with http:// or https://")?)
}

/// The encoding that a media type or a `meta` tag declares.
fn charset(text: &str) -> Option<&'static Encoding> {
    let name = text.split_once("charset=")?.1.trim_start_matches(['"', '\'']);
    Encoding::for_label(name.split(['"', '\'', ';', '>', '/', ' ']).next()?.as_bytes())
}

/// A proxy would look the name up anew, and could find another address.
fn client() -> ClientBuilder {
    let client =
        Client::builder().no_proxy().redirect(redirect::Policy::none()).timeout(TIME_LIMIT);
    client.user_agent(concat!("loom/", env!("CARGO_PKG_VERSION")))
}

async fn body(mut response: Response) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|error| cause(&error))? {
        bytes.extend(chunk);
        if bytes.len() > PAGE_BYTES {
            return Err(format!("it is over {} MiB", PAGE_BYTES >> 20).into());
        }
    }
    Ok(bytes)
}
