//! The routing table, and the route that one of its rows gives.

use std::{collections::BTreeMap, env, net::IpAddr, path::Path, time::Duration};

use loom_client::host_name;
use loom_schemas::{room::SLOTS, time::Period};
use reqwest::{
    Url,
    header::{HeaderMap, HeaderValue},
};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Effort, Header, Limits, Prices, Routing, Wire, quirks::Quirks, room::Sharing};

const WINDOW: u64 = 128_000;
const LEAST_WINDOW: u64 = 2048;
pub(super) const RESERVE: u64 = 8192;
/// For a model that thinks, since its thinking counts towards the limit of a reply.
const THINKING_RESERVE: u64 = 32_000;
pub(super) const LEAST_THINKING: u64 = 1024;
/// A model on a small machine may read a long prompt for minutes before its first word.
const TIMEOUT: Duration = Duration::from_mins(5);
const DEFAULT_ALIAS: &str = "default";
/// What a row's `body` may not replace: the conversation, and whatever a budget rests on.
const OWN_FIELDS: &str = "input instructions max_completion_tokens max_output_tokens max_tokens messages model n stream system tools";
/// Hosts whose chat models all take images.
const HOSTS_WITH_VISION: [&str; 3] =
    ["api.anthropic.com", "api.openai.com", "generativelanguage.googleapis.com"];

/// `routes.toml`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Table {
    aliases: BTreeMap<String, String>,
    models: BTreeMap<String, Row>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Row {
    base_url: String,
    id: Option<String>,
    wire: Option<Wire>,
    window: Option<u64>,
    reserve: Option<u64>,
    limit_field: Option<String>,
    thinking: Option<u64>,
    effort: Option<Effort>,
    vision: Option<bool>,
    timeout: Option<Period>,
    prices: Option<Prices>,
    slots: Option<u32>,
    start: Option<String>,
    room: Option<String>,
    key_env: Option<String>,
    #[serde(default)]
    group_key_env: BTreeMap<String, String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(default)]
    header_env: BTreeMap<String, String>,
    #[serde(default)]
    body: Map<String, Value>,
}

/// All that a call needs to know.
#[derive(Clone, Debug)]
pub(super) struct Route {
    pub(super) limits: Limits,
    /// Whether the window was given, and not assumed.
    pub(super) has_given_window: bool,
    pub(super) wire: Wire,
    base: Url,
    pub(super) key: Option<Key>,
    pub(super) headers: HeaderMap,
    /// The values of those that come from variables.
    pub(super) header_keys: Vec<Key>,
    pub(super) quirks: Quirks,
    pub(super) effort: Option<Effort>,
    /// Tokens of thinking to ask for.
    pub(super) thinking: Option<u64>,
    pub(super) timeout: Duration,
    pub(super) prices: Option<Prices>,
    pub(super) sharing: Option<Sharing>,
    /// More fields for each request.
    pub(super) body: Map<String, Value>,
}

#[derive(Clone)]
pub(super) struct Key {
    pub(super) variable: String,
    pub(super) value: String,
}

impl std::fmt::Debug for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "${}", self.variable)
    }
}

/// What an entity needs of the table.
#[derive(Clone, Debug)]
pub(super) struct Need {
    pub(super) routing: Routing,
    /// `None` if its `entity.json` could not be had.
    pub(super) groups: Option<Vec<String>>,
}

impl Table {
    /// Every variable that it says holds a key.
    pub(super) fn key_variables(&self) -> impl Iterator<Item = &String> {
        self.models.values().flat_map(|row| {
            row.key_env.iter().chain(row.group_key_env.values()).chain(row.header_env.values())
        })
    }

    /// Those of its aliases and of its rows.
    pub(super) fn names(&self) -> Vec<String> {
        self.aliases.keys().chain(self.models.keys()).cloned().collect()
    }

    /// The route for a need, or what is wrong. `path` is for that message.
    pub(super) fn route(&self, need: &Need, path: &Path) -> Result<Route, String> {
        let Routing { model, base_url, .. } = &need.routing;
        if let Some(base_url) = base_url {
            let model = model
                .as_ref()
                .ok_or("--base-url needs --model, the provider's name for the model")?;
            return Row { base_url: base_url.clone(), ..Row::default() }.route(model, need);
        }
        let path = path.display();
        if self.models.is_empty() {
            return Err(format!(
                "which model? Give --base-url and --model, or list models in {path}"
            ));
        }
        let only = self
            .models
            .keys()
            .next()
            .filter(|_| self.models.len() == 1 && !self.aliases.contains_key(DEFAULT_ALIAS));
        let asked = model.as_ref().or(only).map_or(DEFAULT_ALIAS, String::as_str);
        let name = self.aliases.get(asked).map_or(asked, String::as_str);
        if let Some(row) = self.models.get(name) {
            return row
                .clone()
                .route(name, need)
                .map_err(|problem| format!("{path}: models.{name}: {problem}"));
        }
        let names = self.names().join(", ");
        Err(match model {
            _ if name != asked => format!("{path}: aliases.{asked}: there is no model {name}"),
            Some(_) => format!("{path} has no model or alias {asked}. It has {names}"),
            None => format!(
                "which model? Give --model, set model in entity.json, or add the alias default to {path}. It has {names}"
            ),
        })
    }
}

impl Row {
    fn route(self, name: &str, Need { routing, groups }: &Need) -> Result<Route, String> {
        let base = Url::parse(self.base_url.trim())
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut base = base.ok_or("the base URL must start with http:// or https://")?;
        if !base.username().is_empty() || base.password().is_some() {
            return Err("the base URL cannot hold a key; name a variable that does".into());
        }
        let wire = routing.wire.or(self.wire).unwrap_or_else(|| self.usual_wire(&base));
        base.set_path(&api_root(base.path(), wire));
        let effort = routing.effort.or(self.effort);
        let limits = self.limits(name, routing, &base, wire, effort)?;
        if let Some(field) = OWN_FIELDS.split(' ').find(|field| self.body.contains_key(*field)) {
            return Err(format!("body cannot set {field}; see id, reserve and limit_field"));
        }
        let key = match self.key_variable(routing, groups.as_deref())? {
            Some(variable) => Some(Key::of(variable)?),
            // A key that nobody asked to send goes to no third party.
            None if base.host_str() == Some(wire.vendor().0) => Some(Key::of(wire.vendor().1)?),
            None => Key::of(wire.vendor().1).ok().filter(|_| is_loopback(&base)),
        };
        let (headers, header_keys) = self.headers(routing)?;
        let sharing = self.sharing(&base)?;
        let mut quirks = Quirks::expected(&base, wire, &limits.model);
        quirks.limit_field = self.limit_field.unwrap_or(quirks.limit_field);
        quirks.has_thinking_budget = self.thinking.is_some() && effort.is_none();
        let timeout = self.timeout.map(|period| period.duration().unsigned_abs());
        Ok(Route {
            has_given_window: routing.window.or(self.window).is_some(),
            timeout: routing.timeout.or(timeout).unwrap_or(TIMEOUT),
            prices: routing.prices.or(self.prices),
            thinking: self.thinking,
            body: self.body,
            sharing,
            limits,
            wire,
            base,
            key,
            headers,
            header_keys,
            quirks,
            effort,
        })
    }

    fn sharing(&self, base: &Url) -> Result<Option<Sharing>, String> {
        let Self { slots, start, room, .. } = self;
        if slots.is_none() && start.is_none() && room.is_none() {
            return Ok(None);
        }
        let is_blank = |text: &Option<String>| text.as_ref().is_some_and(|it| it.trim().is_empty());
        let slots = slots.unwrap_or(1);
        if !(1..=SLOTS).contains(&slots) {
            return Err(format!("slots must be from 1 to {SLOTS}"));
        }
        if is_blank(start) || is_blank(room) {
            return Err(format!("{} is empty", if is_blank(room) { "room" } else { "start" }));
        }
        if start.is_some() && !is_loopback(base) {
            return Err("start runs on this machine, so base_url must be on loopback".into());
        }
        let host = if is_loopback(base) { host_name() } else { host_of(base).to_owned() };
        let room = match (room, start) {
            (Some(room), _) => room.trim().to_owned(),
            // The models that one machine starts displace each other, whatever their ports.
            (None, Some(_)) => host,
            (None, None) => format!("{host}:{}", base.port_or_known_default().unwrap_or_default()),
        };
        Ok(Some(Sharing { room: room.to_lowercase(), slots, start: start.clone() }))
    }

    fn usual_wire(&self, base: &Url) -> Wire {
        let (host, path) = (base.host_str().unwrap_or_default(), base.path().trim_end_matches('/'));
        let is_for_chat =
            self.limit_field.is_some() || !self.body.is_empty() || path.ends_with("/completions");
        if host == Wire::Anthropic.vendor().0 {
            Wire::Anthropic
        } else if path.ends_with("/responses") || (host == Wire::OpenAi.vendor().0 && !is_for_chat)
        {
            Wire::Responses
        } else {
            Wire::OpenAi
        }
    }

    fn limits(
        &self,
        name: &str,
        routing: &Routing,
        base: &Url,
        wire: Wire,
        effort: Option<Effort>,
    ) -> Result<Limits, String> {
        let window = routing.window.or(self.window).unwrap_or(WINDOW);
        let may_think = effort.map_or(wire != Wire::OpenAi, |effort| effort != Effort::None);
        let usual = if may_think { THINKING_RESERVE } else { RESERVE };
        let reserve = routing.reserve.or(self.reserve).unwrap_or(usual.min(window / 4));
        if window < LEAST_WINDOW {
            return Err(format!("the window must be at least {LEAST_WINDOW} tokens"));
        }
        if reserve == 0 || reserve > window / 2 {
            return Err(format!(
                "reserve must be above 0, and at most half of the window of {window}"
            ));
        }
        let fits = |tokens| wire == Wire::Anthropic && (LEAST_THINKING..reserve).contains(&tokens);
        if !self.thinking.is_none_or(fits) {
            return Err(format!(
                "thinking is for the anthropic wire, and must be at least {LEAST_THINKING} and below reserve, which is {reserve}"
            ));
        }
        let is_known_to_see = base.host_str().is_some_and(|host| HOSTS_WITH_VISION.contains(&host));
        Ok(Limits {
            model: self.id.clone().unwrap_or_else(|| name.to_owned()),
            has_vision: routing.vision.or(self.vision).unwrap_or(is_known_to_see),
            window,
            reserve,
        })
    }

    /// Also returns the values that come from variables.
    fn headers(&self, routing: &Routing) -> Result<(HeaderMap, Vec<Key>), String> {
        let keys = self.header_env.values().map(|variable| Key::of(variable));
        let keys = keys.collect::<Result<Vec<_>, _>>()?;
        let from_variables = self.header_env.keys().zip(keys.iter().map(|key| &key.value));
        let own = self.headers.iter().chain(from_variables);
        let own = own.map(|(name, value)| Header::new(name, value));
        let mut headers = HeaderMap::new();
        for header in own.chain(routing.headers.iter().cloned().map(Ok)) {
            let Header(name, value) = header?;
            headers.insert(name, value);
        }
        Ok((headers, keys))
    }

    /// That of the entity's first group which has one. No other key stands in for a group's.
    fn key_variable<'a>(
        &'a self,
        routing: &'a Routing,
        groups: Option<&[String]>,
    ) -> Result<Option<&'a str>, String> {
        if routing.key_env.is_none() && groups.is_none() && !self.group_key_env.is_empty() {
            return Err(
                "its key depends on the entity's groups, which are unknown while the loom is away"
                    .into(),
            );
        }
        let of_group = groups.unwrap_or_default().iter().find_map(|it| self.group_key_env.get(it));
        Ok(routing.key_env.as_ref().or(of_group).or(self.key_env.as_ref()).map(String::as_str))
    }
}

impl Key {
    fn of(variable: &str) -> Result<Self, String> {
        let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let value =
            env::var(variable).ok().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
        match value {
            Some(value) if HeaderValue::from_str(&value).is_ok() => Ok(Self { variable: variable.to_owned(), value }),
            Some(_) => Err(format!("{variable} holds more than a key")),
            // It may be the key itself, and so is not repeated.
            None if !variable.chars().all(is_name) || variable.contains(char::is_lowercase) => {
                Err("the key's variable is not set. Give its name, such as OPENAI_API_KEY, and not the key".into())
            }
            None => Err(format!("{variable}, which is to hold the key, is not set")),
        }
    }
}

impl Route {
    pub(super) fn url(&self, path: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}/{path}", self.base.path()));
        url
    }

    pub(super) fn host(&self) -> &str {
        host_of(&self.base)
    }

    pub(super) fn port(&self) -> u16 {
        self.base.port_or_known_default().unwrap_or_default()
    }

    pub(super) fn is_loopback(&self) -> bool {
        is_loopback(&self.base)
    }

    /// For messages, as in `small at http://127.0.0.1:8080`.
    pub(super) fn title(&self) -> String {
        format!("{} at {}", self.limits.model, self.base.origin().ascii_serialization())
    }
}

/// People give a host, an API's root or a whole endpoint.
fn api_root(path: &str, wire: Wire) -> String {
    let path = path.trim_end_matches('/');
    let endpoints = ["/chat/completions", "/messages", "/responses"];
    let endpoint = endpoints.iter().find_map(|endpoint| path.strip_suffix(endpoint));
    match endpoint.unwrap_or(path) {
        root if root.ends_with("/v1") || (wire != Wire::Anthropic && !root.is_empty()) => {
            root.into()
        }
        root => format!("{root}/v1"),
    }
}

fn host_of(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_matches(['[', ']'])
}

fn is_loopback(url: &Url) -> bool {
    let host = host_of(url);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
