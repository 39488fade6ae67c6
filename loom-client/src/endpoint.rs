//! Where a loom is.

use std::{
    net::IpAddr,
    path::{self, PathBuf},
};

use derive_more::Debug;
use loom_schemas::DEFAULT_ADDRESS;
use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{Error, Result};

/// The addresses of a loom's servers, and the token to show them.
#[skip_serializing_none]
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, Debug)]
#[serde(deny_unknown_fields)]
pub struct Endpoint {
    /// With commas between.
    pub(crate) url: String,
    /// It must reach no log.
    #[debug(skip)]
    pub(crate) token: Option<String>,
    pub(crate) ca_cert: Option<PathBuf>,
}

impl Endpoint {
    /// Checks and tidies an address, or several with commas between. One without a scheme is taken as `http://`.
    pub fn new(url: &str, token: Option<String>) -> Result<Self> {
        let urls: Vec<_> =
            url.trim().trim_end_matches(',').split(',').map(tidy).collect::<Result<_, _>>()?;
        let token = token.map(|token| token.trim_start_matches('\u{feff}').trim().to_owned());
        if token.as_ref().is_some_and(|token| !token.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(Error::Setting(
                "the token has a space or another character that no token has".into(),
            ));
        }
        Ok(Self { url: urls.join(","), token, ca_cert: None })
    }

    /// Trusts this certificate for HTTPS, in place of the system's: the server's own, or its authority's.
    #[must_use]
    pub fn trusting(self, ca_cert: Option<PathBuf>) -> Self {
        Self { ca_cert: ca_cert.map(|path| path::absolute(&path).unwrap_or(path)), ..self }
    }

    /// The token.
    pub fn token(&self) -> Option<&str> {
        self.token.as_deref()
    }

    /// Whether both lead to the same server or servers, as `localhost` and `127.0.0.1` do.
    pub fn is_same_server(&self, other: &Self) -> bool {
        self.is_among(other) && other.is_among(self)
    }

    /// Whether each of its servers is one of the other's.
    pub fn is_among(&self, other: &Self) -> bool {
        let is_same =
            |a, b| a == b || (loopback_port(a).is_some() && loopback_port(a) == loopback_port(b));
        self.urls().all(|own| other.urls().any(|theirs| is_same(own, theirs)))
    }

    /// The address, with no slash at its end; or all of them, with commas between.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The port, if there is one address, and that is on this machine's loopback.
    pub fn loopback_port(&self) -> Option<u16> {
        (self.urls().count() == 1).then(|| loopback_port(&self.url))?
    }

    /// Each of its servers alone.
    pub fn servers(&self) -> impl Iterator<Item = Self> {
        self.urls().map(|url| Self { url: url.to_owned(), ..self.clone() })
    }

    pub(crate) fn urls(&self) -> impl Iterator<Item = &str> {
        self.url.split(',')
    }

    pub(crate) fn is_all_loopback(&self) -> bool {
        self.urls().all(|url| loopback_port(url).is_some())
    }
}

fn tidy(url: &str) -> Result<String> {
    let url = url.trim();
    let parsed =
        Url::parse(&if url.contains("://") { url.to_owned() } else { format!("http://{url}") });
    match parsed {
        Ok(parsed) if parsed.password().is_some() => Err(Error::Setting(
            "a loom's address takes no password; give a token in LOOM_TOKEN".into(),
        )),
        Ok(parsed) if matches!(parsed.scheme(), "http" | "https") && parsed.query().is_none() => {
            Ok(parsed.as_str().trim_end_matches('/').to_owned())
        }
        _ => Err(Error::Setting(format!(
            "{url:?} is not a loom's address; write it as in http://{DEFAULT_ADDRESS}"
        ))),
    }
}

fn loopback_port(url: &str) -> Option<u16> {
    let url = Url::parse(url).ok()?;
    let host = url.host_str()?.trim_matches(['[', ']']);
    let is_loopback =
        host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
    url.port_or_known_default().filter(|_| is_loopback)
}
