//! The parameters of lists, search and tail, to and from a query string.

use std::{fmt, str::FromStr};

use jiff::Timestamp;

use crate::{Level, Name, TurnId, limits, name::shown, time};

/// A query string that cannot be used: the parameter and the fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{parameter}: {problem}")]
pub struct QueryError {
    parameter: String,
    problem: String,
}

impl QueryError {
    /// A fault in one parameter.
    pub fn new(parameter: &str, problem: impl fmt::Display) -> Self {
        Self { parameter: shown(parameter), problem: problem.to_string() }
    }
}

/// Describes a query parameter, for errors and for documentation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parameter {
    /// Its name.
    pub name: &'static str,
    /// Its JSON Schema type.
    pub kind: &'static str,
    /// Whether it may be given more than once.
    pub repeatable: bool,
    /// What it does.
    pub about: &'static str,
}

const fn once(name: &'static str, kind: &'static str, about: &'static str) -> Parameter {
    Parameter { name, kind, repeatable: false, about }
}

const fn many(name: &'static str, kind: &'static str, about: &'static str) -> Parameter {
    Parameter { name, kind, repeatable: true, about }
}

/// Which entries to read. A list matches any of its values, and an empty list everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Filter {
    /// Entities. Bookkeeping appears only if `loom` is among them.
    pub source: Vec<Name>,
    /// Event types.
    pub event_type: Vec<Name>,
    /// Runtimes.
    pub runtime: Vec<Name>,
    /// Sessions.
    pub session_id: Vec<String>,
    /// Projects. [`Filter::NO_PROJECT`] stands for entries that have none.
    pub project: Vec<String>,
    /// Git branches, in which `*` stands for any text.
    pub branch: Vec<String>,
    /// Changed files, from the top of their repository, in which `*` stands for any text.
    pub file: Vec<String>,
    /// Groups.
    pub group: Vec<String>,
    /// Levels.
    pub level: Vec<Level>,
    /// The earliest `ts_utc`, inclusive.
    pub since: Option<Timestamp>,
    /// The latest `ts_utc`, exclusive.
    pub until: Option<Timestamp>,
    /// Whether superseded and retracted entries are included.
    pub history: bool,
}

impl Filter {
    /// In [`Filter::project`], matches entries that have no project.
    pub const NO_PROJECT: &str = "-";

    /// The parameters that lists, search and tail share.
    pub const PARAMETERS: &[Parameter] = &[
        many("source", "string", "The entity. Bookkeeping appears only when `loom` is asked for."),
        many("event_type", "string", "The kind of event."),
        many("runtime", "string", "The runtime that wrote the entry."),
        many("session_id", "string", "The session."),
        many("project", "string", "The project; `-` for entries that have none, and `*` for all."),
        many("branch", "string", "The git branch; `*` stands for any text."),
        many(
            "file",
            "string",
            "A file that was changed, from the top of its repository; `*` stands for any text.",
        ),
        many("group", "string", "The group."),
        many("level", "integer", "The level, 0 to 4."),
        once(
            "since",
            "string",
            "The earliest `ts_utc`, inclusive: a time, or an age such as `2h`.",
        ),
        once("until", "string", "The latest `ts_utc`, exclusive: a time, or an age."),
        once("history", "boolean", "Include superseded and retracted entries."),
    ];

    /// Whether bookkeeping is asked for.
    pub fn wants_bookkeeping(&self) -> bool {
        self.source.iter().any(Name::is_bookkeeper)
    }

    fn read(given: &Given, now: Timestamp) -> Result<Self, QueryError> {
        let time = |text: &str| {
            // The `+` of an offset arrives as a space unless the caller escaped it.
            let unescaped = text.rsplit_once(' ').map(|(time, offset)| format!("{time}+{offset}"));
            match unescaped.and_then(|text| text.parse().ok()).filter(|_| text.contains('T')) {
                Some(time) => Ok(time),
                None => time::parse_time_or_age(text, now),
            }
        };
        Ok(Self {
            source: given.all("source")?,
            event_type: given.all("event_type")?,
            runtime: given.all("runtime")?,
            session_id: given.all("session_id")?,
            project: given.all("project")?,
            branch: given.all("branch")?,
            file: given.all("file")?,
            group: given.all("group")?,
            level: given.all("level")?,
            since: given.one_with("since", time)?,
            until: given.one_with("until", time)?,
            history: given.one_with("history", parse_flag)?.unwrap_or(false),
        })
    }

    fn write(&self) -> Written {
        Written(form_urlencoded::Serializer::new(String::new()))
            .with("source", &self.source)
            .with("event_type", &self.event_type)
            .with("runtime", &self.runtime)
            .with("session_id", &self.session_id)
            .with("project", &self.project)
            .with("branch", &self.branch)
            .with("file", &self.file)
            .with("group", &self.group)
            .with("level", &self.level)
            .with("since", self.since)
            .with("until", self.until)
            .with("history", self.history.then_some(true))
    }
}

/// The order of a list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Order {
    /// By `ts_utc`, the newest first.
    #[default]
    NewestFirst,
    /// By `ts_utc`, the oldest first.
    OldestFirst,
    /// By arrival, starting after this `seq`.
    After(u64),
}

/// Asks for a page of entries.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ListQuery {
    /// Which entries.
    pub filter: Filter,
    /// In what order.
    pub order: Order,
    /// How many at most; by default 50.
    pub limit: Option<usize>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
    /// An entry to list with its neighbours, in place of an order and a cursor.
    pub around: Option<TurnId>,
    /// Only entries that have this one in their `refs`, as its thread does.
    pub citing: Option<TurnId>,
}

impl ListQuery {
    /// The parameters beside those of [`Filter`].
    pub const PARAMETERS: &[Parameter] = &[
        once("order", "string", "`desc` (the default) or `asc`, by `ts_utc`."),
        once("after", "integer", "List in order of arrival, starting after this `seq`."),
        once("limit", "integer", "The most entries to return, 1 to 1,000. The default is 50."),
        once("cursor", "string", "The `next_cursor` of the page before."),
        once(
            "around",
            "string",
            "List this entry amid those before and after it in its session, or else from its source: 11 in all by default.",
        ),
        once("citing", "string", "Only entries with this id in their `refs`, such as its thread."),
    ];

    /// Reads a query string. Ages count back from `now`.
    pub fn parse(query: &str, now: Timestamp) -> Result<Self, QueryError> {
        let given = Given::parse(query, Self::PARAMETERS)?;
        let order = given.one_with("order", |text| match text.to_lowercase().as_str() {
            "asc" => Ok(Order::OldestFirst),
            "desc" => Ok(Order::NewestFirst),
            _ => Err("must be asc or desc"),
        })?;
        let order = match (given.one_with("after", parse_seq)?, order) {
            (Some(_), Some(Order::NewestFirst)) => {
                return Err(QueryError::new(
                    "order",
                    "after lists in order of arrival; leave order out",
                ));
            }
            (Some(seq), _) => Order::After(seq),
            (None, order) => order.unwrap_or_default(),
        };
        let around = given.one_with("around", str::parse)?;
        if around.is_some()
            && (matches!(order, Order::After(_)) || !given.all::<String>("cursor")?.is_empty())
        {
            return Err(QueryError::new("around", "gives one page; leave after and cursor out"));
        }
        Ok(Self {
            filter: Filter::read(&given, now)?,
            order,
            around,
            citing: given.one_with("citing", str::parse)?,
            limit: given.one_with("limit", parse_limit)?,
            cursor: given.all("cursor")?.pop(),
        })
    }

    /// The query string.
    pub fn encode(&self) -> String {
        let written =
            self.filter.write().with("limit", self.limit).with("cursor", self.cursor.as_ref());
        let written =
            written.with("around", self.around.as_ref()).with("citing", self.citing.as_ref());
        match self.order {
            Order::NewestFirst => written,
            Order::OldestFirst => written.with("order", ["asc"]),
            Order::After(seq) => written.with("after", [seq]),
        }
        .finish()
    }
}

/// Asks for the entries that best match a text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SearchQuery {
    /// Any text.
    pub text: String,
    /// Which entries to rank.
    pub filter: Filter,
    /// How many hits at most; by default 10.
    pub limit: Option<usize>,
    /// Whether each hit says why it ranks as it does.
    pub explain: bool,
    /// Whether entries come without their text and payload, for which the snippet stands.
    pub compact: bool,
}

impl SearchQuery {
    /// The parameters beside those of [`Filter`].
    pub const PARAMETERS: &[Parameter] = &[
        once("q", "string", "What to look for. Any text is a valid query."),
        once("limit", "integer", "The most hits to return, 1 to 1,000. The default is 10."),
        once("explain", "boolean", "Say why each hit ranks as it does."),
        once(
            "compact",
            "boolean",
            "Leave out each entry's `content`, `raw`, `refs` and `context`.",
        ),
    ];

    /// A search of every entry.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Reads a query string. Ages count back from `now`.
    pub fn parse(query: &str, now: Timestamp) -> Result<Self, QueryError> {
        let given = Given::parse(query, Self::PARAMETERS)?;
        let Some((_, text)) = given.0.iter().find(|(name, _)| name == "q") else {
            return Err(QueryError::new("q", "is missing; say what to look for, as in ?q=nginx"));
        };
        Ok(Self {
            text: text.clone(),
            filter: Filter::read(&given, now)?,
            limit: given.one_with("limit", parse_limit)?,
            explain: given.one_with("explain", parse_flag)?.unwrap_or(false),
            compact: given.one_with("compact", parse_flag)?.unwrap_or(false),
        })
    }

    /// The query string.
    pub fn encode(&self) -> String {
        let written = self.filter.write().with("q", [&self.text]).with("limit", self.limit);
        let written = written.with("explain", self.explain.then_some(true));
        written.with("compact", self.compact.then_some(true)).finish()
    }
}

/// Asks for entries as they arrive.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TailQuery {
    /// Which entries.
    pub filter: Filter,
    /// Start after this `seq`; by default, at the end of the log.
    pub after: Option<u64>,
}

impl TailQuery {
    /// The parameters beside those of [`Filter`].
    pub const PARAMETERS: &[Parameter] = &[once(
        "after",
        "integer",
        "Start after this `seq`, not at the end of the log. `Last-Event-ID` overrides it.",
    )];

    /// Reads a query string. Ages count back from `now`.
    pub fn parse(query: &str, now: Timestamp) -> Result<Self, QueryError> {
        let given = Given::parse(query, Self::PARAMETERS)?;
        Ok(Self { filter: Filter::read(&given, now)?, after: given.one_with("after", parse_seq)? })
    }

    /// The query string.
    pub fn encode(&self) -> String {
        self.filter.write().with("after", self.after).finish()
    }
}

/// Asks what was done in a period, and what it cost.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReportQuery {
    /// Which entries. Without `since`, those of the seven days before `until`, or before now.
    pub filter: Filter,
    /// The zone in which days are counted; by default UTC.
    pub time_zone: Option<String>,
}

impl ReportQuery {
    /// The parameters beside those of [`Filter`].
    pub const PARAMETERS: &[Parameter] = &[once(
        "time_zone",
        "string",
        "The zone in which days are counted, such as `Europe/Oslo` or `-05:00`. The default is UTC.",
    )];

    /// Reads a query string. Ages count back from `now`.
    pub fn parse(query: &str, now: Timestamp) -> Result<Self, QueryError> {
        let given = Given::parse(query, Self::PARAMETERS)?;
        Ok(Self { filter: Filter::read(&given, now)?, time_zone: given.all("time_zone")?.pop() })
    }

    /// The query string.
    pub fn encode(&self) -> String {
        self.filter.write().with("time_zone", self.time_zone.as_ref()).finish()
    }
}

fn parse_seq(text: &str) -> Result<u64, &'static str> {
    text.parse().map_err(|_| "must be a seq: a whole number from 0 up")
}

fn parse_limit(text: &str) -> Result<usize, &'static str> {
    let limit = text.parse().ok().filter(|limit| (1..=limits::PAGE_ENTRIES).contains(limit));
    limit.ok_or("must be a whole number from 1 to 1000")
}

fn parse_flag(text: &str) -> Result<bool, &'static str> {
    match text.to_lowercase().as_str() {
        "true" | "1" => Ok(true),
        "false" | "0" => Ok(false),
        _ => Err("must be true or false"),
    }
}

/// The pairs of a query string, all with known names.
struct Given(Vec<(String, String)>);

impl Given {
    fn parse(query: &str, own: &[Parameter]) -> Result<Self, QueryError> {
        let known = || own.iter().chain(Filter::PARAMETERS);
        let pairs: Vec<_> = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        for (at, (name, _)) in pairs.iter().enumerate() {
            let Some(parameter) = known().find(|parameter| parameter.name == name) else {
                let names: Vec<_> = known().map(|parameter| parameter.name).collect();
                let problem = format_args!("is not a parameter here; use {}", names.join(", "));
                return Err(QueryError::new(name, problem));
            };
            if !parameter.repeatable && pairs[..at].iter().any(|(earlier, _)| earlier == name) {
                return Err(QueryError::new(name, "is given twice; give it once"));
            }
        }
        Ok(Self(pairs))
    }

    /// An empty value is an error: from an unset shell variable, it would match everything.
    fn each<T, E: fmt::Display>(
        &self,
        name: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Vec<T>, QueryError> {
        let read = |value: &str| match value {
            "" if name != "cursor" => {
                Err(QueryError::new(name, "is empty; give a value or leave it out"))
            }
            value => parse(value).map_err(|problem| QueryError::new(name, problem)),
        };
        self.0.iter().filter(|(key, _)| key == name).map(|(_, value)| read(value)).collect()
    }

    fn all<T: FromStr<Err: fmt::Display>>(&self, name: &str) -> Result<Vec<T>, QueryError> {
        self.each(name, str::parse)
    }

    fn one_with<T, E: fmt::Display>(
        &self,
        name: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Option<T>, QueryError> {
        Ok(self.each(name, parse)?.pop())
    }
}

struct Written(form_urlencoded::Serializer<'static, String>);

impl Written {
    fn with(mut self, name: &str, values: impl IntoIterator<Item: fmt::Display>) -> Self {
        for value in values {
            self.0.append_pair(name, &value.to_string());
        }
        self
    }

    fn finish(mut self) -> String {
        self.0.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(query: &str) -> Result<ListQuery, QueryError> {
        ListQuery::parse(query, "2026-03-05T12:00:00Z".parse().unwrap())
    }

    #[test]
    fn a_query_survives_the_round_trip() {
        let query =
            list("source=A&source=b&project=x%26y&level=1&since=2h&history=true&after=4").unwrap();
        assert_eq!(query.filter.since.unwrap().to_string(), "2026-03-05T10:00:00Z");
        assert_eq!(list(&query.encode()).unwrap(), query);
    }

    #[test]
    fn an_unescaped_offset_is_understood() {
        let since = |query| list(query).unwrap().filter.since.unwrap().to_string();
        assert_eq!(since("since=2026-03-05T12:00:00+02:00"), "2026-03-05T10:00:00Z");
        assert_eq!(since("since=2026-03-05+12:00"), "2026-03-05T12:00:00Z");
    }

    #[test]
    fn a_fault_names_its_parameter() {
        for query in
            ["sorce=a", "limit=1001", "limit=1&limit=2", "level=9", "since=soon", "project="]
        {
            let error = list(query).unwrap_err();
            assert!(query.starts_with(&error.parameter), "{error}");
        }
    }
}
