//! The parameters of lists, search, the tail and reports. Their doc comments are the reference's.

use std::sync::LazyLock;

use derive_setters::Setters;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

use crate::{LessonQuery, Level, Name, QueryError, TurnId, arguments, limits};

/// Which entries to read. A list matches any of its values, and an empty list everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Filter {
    /// The entity. Bookkeeping appears only when `loom` is asked for.
    pub source: Vec<Name>,
    /// The kind of event, such as note, prompt or thread.
    pub event_type: Vec<Name>,
    /// The runtime that wrote the entry.
    pub runtime: Vec<Name>,
    /// The session.
    pub session_id: Vec<String>,
    /// The project; `-` for entries that have none, and `*` for all.
    pub project: Vec<String>,
    /// The git branch; `*` stands for any text.
    pub branch: Vec<String>,
    /// A file that was changed, from the top of its repository; `*` stands for any text.
    pub file: Vec<String>,
    /// The group.
    pub group: Vec<String>,
    /// The end user, whose entries are otherwise left out; `-` for entries that have none, and for an operator `*` for all.
    pub user_id: Vec<String>,
    /// 0 for raw events, 1 for threads, 2 to 4 for knowledge.
    pub level: Vec<Level>,
    /// The earliest `ts_utc`, inclusive: a time, or an age such as `2h`.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub since: Option<Timestamp>,
    /// The latest `ts_utc`, exclusive: a time, or an age.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub until: Option<Timestamp>,
    /// Include superseded and retracted entries.
    pub history: bool,
}

impl Filter {
    /// In [`Filter::project`], matches entries that have no project.
    pub const NO_PROJECT: &str = "-";

    /// In [`Filter::user_id`], matches entries that have no user.
    pub const NO_USER: &str = "-";
    /// In [`Filter::user_id`], matches every entry.
    pub const ANY_USER: &str = "*";
    /// The user of entries that are held back until a span says whose they are. Only an operator may name it.
    pub const PENDING_USER: &str = "loom:pending";

    /// Everything that an entity wrote.
    pub fn of_source(entity: &Name) -> Self {
        Self { source: vec![entity.clone()], ..Self::default() }
    }

    /// Everything that one session of an entity wrote.
    pub fn of_session(entity: &Name, session: &str) -> Self {
        Self { session_id: vec![session.into()], ..Self::of_source(entity) }
    }

    /// Narrows it to one kind of event.
    pub fn with_event_type(self, event_type: &'static str) -> Self {
        Self { event_type: vec![Name::known(event_type)], ..self }
    }

    /// Narrows it to one runtime.
    pub fn with_runtime(self, runtime: Name) -> Self {
        Self { runtime: vec![runtime], ..self }
    }

    /// Narrows it to one project.
    pub fn with_project(self, project: &str) -> Self {
        Self { project: vec![project.into()], ..self }
    }

    /// The users that it is narrowed to. With none, it is not narrowed.
    pub fn users(&self) -> &[String] {
        if self.user_id.iter().any(|user| user == Self::ANY_USER) { &[] } else { &self.user_id }
    }

    /// Whether it names a session, an entity, a project or a user, as one that takes entries back must.
    pub fn names_a_subject(&self) -> bool {
        let names = |list: &[String], vague: &[&str]| {
            !list.is_empty() && !list.iter().any(|it| vague.contains(&it.as_str()))
        };
        !(self.session_id.is_empty() && self.source.is_empty())
            || names(&self.project, &["*"])
            || names(&self.user_id, &[Self::ANY_USER, Self::NO_USER])
    }

    /// Whether bookkeeping is asked for.
    pub fn wants_bookkeeping(&self) -> bool {
        self.source.iter().any(Name::is_bookkeeper)
    }
}

/// The order of a list, by `ts_utc`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// The newest first.
    #[serde(rename = "desc", alias = "DESC", alias = "Desc")]
    NewestFirst,
    /// The oldest first.
    #[serde(rename = "asc", alias = "ASC", alias = "Asc")]
    OldestFirst,
}

/// Asks for a page of entries.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Setters)]
#[setters(prefix = "with_", into)]
#[serde(default)]
#[non_exhaustive]
pub struct ListQuery {
    /// Which entries.
    #[serde(flatten)]
    pub filter: Filter,
    /// `desc` (the default) or `asc`, by `ts_utc`.
    #[schemars(with = "Option<String>")]
    pub order: Option<Order>,
    /// List in order of arrival, starting after this `seq`.
    pub after: Option<u64>,
    /// The most entries to return, 1 to 1,000. The default is 50.
    #[schemars(range(min = 1, max = limits::PAGE_ENTRIES))]
    pub limit: Option<usize>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
    /// List this entry amid those before and after it in its session, or else from its source: 11 in all by default.
    pub around: Option<TurnId>,
    /// Only entries with this id in their `refs`, such as its thread.
    pub citing: Option<TurnId>,
    /// Leave out each entry's `raw` and `refs`. One with no `content` gets the start of its `raw` as that.
    pub compact: bool,
}

impl ListQuery {
    /// The newest `limit` entries that pass a filter.
    pub fn newest(limit: usize, filter: Filter) -> Self {
        Self { filter, limit: Some(limit), ..Self::default() }
    }

    /// The entries that pass a filter, in their order of arrival.
    pub fn from_start(filter: Filter) -> Self {
        Self { after: Some(0), ..Self::newest(limits::PAGE_ENTRIES, filter) }
    }
}

/// Asks for the entries that best match a text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Setters)]
#[setters(prefix = "with_", into)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
#[schemars(extend("required" = ["q"]))]
pub struct SearchQuery {
    /// What to look for. Any text is a valid query.
    #[serde(rename = "q")]
    pub text: String,
    /// Which entries.
    #[serde(flatten)]
    pub filter: Filter,
    /// The most hits to return, 1 to 1,000. The default is 10.
    #[schemars(range(min = 1, max = limits::PAGE_ENTRIES))]
    pub limit: Option<usize>,
    /// Say why each hit ranks as it does.
    pub explain: bool,
    /// Leave out each entry's `raw`, `refs` and `context`, and its `content` unless that is a call's one line.
    pub compact: bool,
    /// The minutes by which the caller's clock is ahead of UTC, for dates in the text such as "yesterday".
    #[schemars(range(min = -1080, max = 1080))]
    pub utc_offset: Option<i32>,
}

impl SearchQuery {
    /// A search of every entry.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

/// Asks for entries as they arrive.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Setters)]
#[setters(prefix = "with_", into)]
#[serde(default)]
#[non_exhaustive]
pub struct TailQuery {
    /// Which entries.
    #[serde(flatten)]
    pub filter: Filter,
    /// Start after this `seq`, not at the end of the log. `Last-Event-ID` overrides it.
    pub after: Option<u64>,
}

/// Asks what was done in a period, and what it cost. Without `since`, that is the seven days before `until`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Setters)]
#[setters(prefix = "with_", into)]
#[serde(default)]
#[non_exhaustive]
pub struct ReportQuery {
    /// Which entries.
    #[serde(flatten)]
    pub filter: Filter,
    /// The zone in which days are counted, such as `Europe/Oslo` or `-05:00`. The default is UTC.
    pub time_zone: Option<String>,
}

/// Asks for a board.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct BoardQuery {
    /// The project, under any of its names.
    pub project: String,
}

/// Asks for sessions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct SessionQuery {
    /// Only sessions with an entry that passes this.
    #[serde(flatten)]
    pub filter: Filter,
    /// `desc` (the default) by the last such entry, or `asc` by the first.
    #[schemars(with = "Option<String>")]
    pub order: Option<Order>,
    /// The most sessions to return, 1 to 200. The default is 20.
    #[schemars(range(min = 1, max = limits::PAGE_SESSIONS))]
    pub limit: Option<usize>,
}

/// Asks for one entry.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct EntryQuery {
    /// Its id.
    pub turn_id: TurnId,
}

/// The parameters of a route, to and from a query string.
pub trait Query: Serialize + DeserializeOwned {
    /// Describes each parameter.
    fn schema() -> &'static Value;

    /// Reads a query string. Ages count back from `now`.
    fn parse(query: &str, now: Timestamp) -> Result<Self, QueryError> {
        let mut given = Map::new();
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            // From an unset shell variable, an empty filter would match everything.
            if value.is_empty()
                && !matches!(&*name, "q" | "cursor")
                && Self::schema()["properties"].get(&*name).is_some()
            {
                return Err(QueryError::new(&name, "is empty; give a value or leave it out"));
            }
            if let Value::Array(values) = given.entry(name).or_insert(json!([])) {
                values.push(value.into());
            }
        }
        Self::of(&arguments::coerce(given, Self::schema(), "a parameter here", now)?)
    }

    /// Reads values that have their types.
    fn of(values: &Value) -> Result<Self, QueryError> {
        // serde does not say which field of a flattened struct is wrong.
        arguments::read(values).or_else(|error| arguments::read::<Filter>(values).and(Err(error)))
    }

    /// The query string.
    fn encode(&self) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        for (name, value) in json!(self).as_object().into_iter().flatten() {
            for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                match value {
                    Value::Null | Value::Bool(false) => continue,
                    Value::String(text) => query.append_pair(name, text),
                    other => query.append_pair(name, &other.to_string()),
                };
            }
        }
        query.finish()
    }
}

macro_rules! impl_query {
    ($($type:ty),*) => {$(
        impl Query for $type {
            fn schema() -> &'static Value {
                static SCHEMA: LazyLock<Value> = LazyLock::new(arguments::schema_of::<$type>);
                &SCHEMA
            }
        }
    )*};
}

impl_query!(
    Filter,
    ListQuery,
    SearchQuery,
    TailQuery,
    ReportQuery,
    BoardQuery,
    EntryQuery,
    SessionQuery,
    LessonQuery
);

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
        for query in [
            "sorce=a",
            "limit=1001",
            "limit=1&limit=2",
            "level=9",
            "since=soon",
            "project=",
            "source=%07",
            "order=up",
        ] {
            let error = list(query).unwrap_err();
            assert!(query.starts_with(&error.parameter), "{error}");
        }
    }
}
