use std::{fmt, str::FromStr};

use derive_setters::Setters;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde_with::skip_serializing_none;

use crate::{
    Json, JsonError, Level, Name, Object, Piece, TurnId, limits,
    name::{check_length, shown},
    time::parse_time,
};

/// Fields that the server fills in. Input that has them keeps them under `provenance.given`.
const SERVER_FIELDS: [&str; 10] = [
    "seq",
    "received_utc",
    "verified",
    "hash",
    "by_operator",
    "by_person",
    "superseded_by",
    "retracted_utc",
    "flagged_utc",
    "sources_expired",
];

/// An entry to store (schema 0.2).
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema, Setters)]
#[setters(prefix = "with_", into)]
#[schemars(transform = crate::user::describe_user_id)]
#[non_exhaustive]
pub struct NewEntry {
    /// The entry's id. Generated if absent.
    pub turn_id: Option<TurnId>,
    /// The entity that it comes from.
    pub source: Option<Name>,
    /// What kind of event it is; by default `note`.
    pub event_type: Option<Name>,
    /// The runtime that writes it; by default `raw`.
    pub runtime: Option<Name>,
    /// When it happened; by default now. ISO 8601, RFC 2822, `date -u` output or an epoch number.
    #[schemars(with = "Option<String>", extend("type" = ["string", "number", "null"]))]
    pub ts_utc: Option<Timestamp>,
    /// How distilled it is; by default 0.
    pub level: Option<Level>,
    /// The instance that writes it.
    pub session_id: Option<String>,
    /// The SHA-256 of that instance's anchor.
    pub identity_hash: Option<String>,
    /// The repository or workstream.
    pub project: Option<String>,
    /// The group that it belongs to. Required at level 2.
    pub group: Option<String>,
    /// Short readable text. Required unless `raw` is given.
    pub content: Option<String>,
    /// The full payload: a string or any JSON.
    pub raw: Option<Json>,
    /// Structured detail.
    #[serde(default, skip_serializing_if = "Object::is_empty")]
    pub context: Object,
    /// Who and what wrote it: usually `written_by`, `instance_hash` and `model`.
    #[serde(default, skip_serializing_if = "Object::is_empty")]
    pub provenance: Object,
    /// The entries that it is built on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refs: Vec<TurnId>,
    /// The stored entries that it corrects.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub supersedes: Vec<TurnId>,
    /// Fields that the schema does not know. They are kept and returned.
    #[serde(flatten)]
    pub extra: Object,
}

/// What kind of fault an entry was refused for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RejectionKind {
    /// It breaks the schema.
    Invalid,
    /// The writer may not write it.
    Forbidden,
    /// It is past a limit of size.
    TooLarge,
}

/// Why an entry was refused: the line, the field and the fix.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rejection {
    /// What kind of fault it is.
    pub kind: RejectionKind,
    /// The line of the input, if it came as text.
    pub line: Option<u64>,
    /// The entry's id, if that much could be read.
    pub turn_id: Option<TurnId>,
    /// The field, what is wrong with it, and how to mend it.
    pub reason: String,
}

impl Rejection {
    /// A fault of the given kind.
    pub fn new(kind: RejectionKind, reason: impl fmt::Display) -> Self {
        Self { kind, line: None, turn_id: None, reason: reason.to_string() }
    }

    /// A field that breaks the schema.
    pub fn invalid(field: &str, problem: impl fmt::Display) -> Self {
        Self::new(RejectionKind::Invalid, format_args!("{field}: {problem}"))
    }

    /// Places the rejection on a line, unless it has one.
    pub fn at_line(self, line: u64) -> Self {
        Self { line: self.line.or(Some(line)), ..self }
    }

    /// Ties the rejection to an entry.
    pub fn of(self, turn_id: Option<TurnId>) -> Self {
        Self { turn_id, ..self }
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "line {line}: {}", self.reason),
            None => f.write_str(&self.reason),
        }
    }
}

impl std::error::Error for Rejection {}

impl NewEntry {
    /// A note from `source`. Set any other field on the result.
    pub fn new(source: Name, content: impl Into<String>) -> Self {
        Self { source: Some(source), content: Some(content.into()), ..Self::default() }
    }

    /// Reads one piece of a stream. A rejection names the stream's line.
    pub fn from_piece(piece: &Piece) -> Result<Self, Rejection> {
        Self::parse(&piece.bytes).map_err(|rejection| Rejection {
            line: Some(piece.line + rejection.line.map_or(0, |line| line - 1)),
            ..rejection
        })
    }

    /// Reads one JSON object, in any of the schema's lenient forms.
    pub fn parse(bytes: &[u8]) -> Result<Self, Rejection> {
        let fits = |allowance| bytes.len() <= limits::ENTRY_BYTES + allowance;
        match fits(limits::EXPORT_ALLOWANCE_BYTES).then(|| Self::parse_any(bytes)) {
            Some(parsed) if fits(0) || parsed.as_ref().is_ok_and(Self::is_exported) => parsed,
            _ => {
                let reason = format_args!(
                    "the entry is over the limit of 4 MiB ({} bytes); shorten raw or split it",
                    limits::ENTRY_BYTES
                );
                Err(Rejection::new(RejectionKind::TooLarge, reason))
            }
        }
    }

    /// Whether a loom has stored it before, and it comes from that loom's export.
    pub fn is_exported(&self) -> bool {
        crate::entry::given(&self.provenance, "hash").is_some()
    }

    fn parse_any(bytes: &[u8]) -> Result<Self, Rejection> {
        let json = Json::parse(bytes).map_err(|error| not_json(bytes, &error))?;
        let Some(fields) = json.to() else {
            let reason = format_args!("this is {}; write an entry as {EXAMPLE}", json.kind());
            return Err(Rejection::new(RejectionKind::Invalid, reason));
        };
        let mut fields = Fields(fields);
        let turn_id = fields.parsed("turn_id")?;
        Self::from_fields(turn_id.clone(), fields).map_err(|rejection| rejection.of(turn_id))
    }

    fn from_fields(turn_id: Option<TurnId>, mut fields: Fields) -> Result<Self, Rejection> {
        let mut entry = Self {
            turn_id,
            source: fields.name("source")?,
            event_type: match fields.name("event_type")? {
                None => fields.name("type")?,
                given => given,
            },
            runtime: fields.name("runtime")?,
            ts_utc: fields.read("ts_utc", parse_time)?,
            level: fields.parsed("level")?,
            session_id: fields.label("session_id")?,
            identity_hash: fields.label("identity_hash")?,
            project: fields.label("project")?,
            group: fields.label("group")?,
            content: fields.parsed("content")?,
            raw: fields.take("raw"),
            context: fields.object("context")?,
            provenance: fields.object("provenance")?,
            refs: fields.ids("refs")?,
            supersedes: fields.ids("supersedes")?,
            extra: fields.0,
        };
        entry.adopt_drift_fields();
        entry.set_server_fields_aside();
        if entry.content.as_deref().is_none_or(|text| text.trim().is_empty()) && entry.raw.is_none()
        {
            return Err(Rejection::invalid(
                "content",
                "is missing; give some text, or a payload in raw",
            ));
        }
        if entry.level == Some(Level::GROUP) && entry.group.is_none() {
            let problem =
                "is required at level 2; name the group, or use level 3 for the whole fleet";
            return Err(Rejection::invalid("group", problem));
        }
        Ok(entry)
    }

    /// The entry's source, which must be known by now and must not be the bookkeeper.
    pub fn writer(&self) -> Result<&Name, Rejection> {
        match &self.source {
            None => Err(Rejection::invalid("source", r#"is missing; name the entity, as in "source":"cairn""#)),
            Some(source) if source.is_bookkeeper() => Err(Rejection::new(
                RejectionKind::Forbidden,
                r#"source: "loom" is reserved for the server's bookkeeping; use the entity's own name"#,
            )),
            Some(source) => Ok(source),
        }
        .map_err(|rejection| rejection.of(self.turn_id.clone()))
    }

    /// Checks an entry that was built in code as the server will, and returns its source.
    pub fn check(&self) -> Result<&Name, Rejection> {
        Self::parse(Json::of(self).text().as_bytes())?;
        self.writer()
    }

    fn adopt_drift_fields(&mut self) {
        for (field, key) in [("baseline_pos", "identity_anchor"), ("drift_delta", "drift_delta")] {
            // If `context` has the key already, the field stays where it is, so neither is lost.
            if self.context.get::<Json>(key).is_none()
                && let Some(value) = self.extra.take(field).filter(|value| !value.is_blank())
            {
                self.context.set(key, &value);
            }
        }
    }

    fn set_server_fields_aside(&mut self) {
        let mut given = Object::default();
        for field in SERVER_FIELDS {
            if let Some(value) = self.extra.take(field).filter(|value| !value.is_blank()) {
                given.set(field, &value);
            }
        }
        if given.is_empty() {
            return;
        }
        if let Some(earlier) = self.provenance.take("given") {
            given.set("earlier", &earlier);
        }
        self.provenance.set("given", &given);
    }
}

const EXAMPLE: &str = r#"{"source":"cairn","content":"…"}"#;

fn not_json(bytes: &[u8], error: &JsonError) -> Rejection {
    match error {
        _ if bytes.contains(&0) => {
            let reason = "it has NUL bytes, as UTF-16 in a UTF-8 file has, or a write that a crash cut short; save the file as UTF-8";
            Rejection::new(RejectionKind::Invalid, reason)
        }
        JsonError::TooDeep => {
            let reason = format_args!("{error}; flatten it, or send raw as a string");
            Rejection::new(RejectionKind::Invalid, reason)
        }
        JsonError::Syntax(syntax) => {
            let message = syntax.to_string();
            let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
            let column = syntax.column();
            let reason = format_args!(
                "not valid JSON ({cause} at column {column}); write an entry as {EXAMPLE}"
            );
            Rejection::new(RejectionKind::Invalid, reason).at_line(syntax.line().max(1) as u64)
        }
    }
}

/// The fields not yet read. One that is null or empty counts as absent.
struct Fields(Object);

impl Fields {
    fn take(&mut self, field: &str) -> Option<Json> {
        self.0.take(field).filter(|value| !value.is_blank())
    }

    fn read<T, E: fmt::Display>(
        &mut self,
        field: &str,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Option<T>, Rejection> {
        self.take(field).map(|value| scalar(field, &value, parse)).transpose()
    }

    fn parsed<T: FromStr<Err: fmt::Display>>(
        &mut self,
        field: &str,
    ) -> Result<Option<T>, Rejection> {
        self.read(field, str::parse)
    }

    fn name(&mut self, field: &str) -> Result<Option<Name>, Rejection> {
        let name = |text: &str| (!text.trim().is_empty()).then(|| text.parse::<Name>()).transpose();
        Ok(self.read(field, name)?.flatten())
    }

    fn label(&mut self, field: &str) -> Result<Option<String>, Rejection> {
        self.read(field, |text| check_length(text, limits::LABEL_BYTES).map(|()| text.to_owned()))
    }

    fn object(&mut self, field: &str) -> Result<Object, Rejection> {
        let Some(value) = self.take(field) else {
            return Ok(Object::default());
        };
        value.to().ok_or_else(|| {
            let problem =
                format_args!(r#"is {}; give an object, as in {{"key":"value"}}"#, value.kind());
            Rejection::invalid(field, problem)
        })
    }

    /// A list of ids, or a single id that stands for a list of one.
    fn ids(&mut self, field: &str) -> Result<Vec<TurnId>, Rejection> {
        let Some(value) = self.take(field) else {
            return Ok(Vec::new());
        };
        let items: Vec<Json> = value.to().unwrap_or_else(|| vec![value]);
        let id = |(at, item)| scalar(&format!("{field}[{at}]"), item, str::parse);
        items.iter().enumerate().map(id).collect()
    }
}

fn scalar<T, E: fmt::Display>(
    field: &str,
    value: &Json,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> Result<T, Rejection> {
    let Some(text) = value.scalar() else {
        let (kind, value) = (value.kind(), shown(value.text()));
        let fix = if field == "content" {
            "give a string, and put JSON in raw"
        } else {
            "give a string or a number"
        };
        return Err(Rejection::invalid(field, format_args!("is {kind}, {value}; {fix}")));
    };
    parse(&text).map_err(|problem| Rejection::invalid(field, problem))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn normalised(input: &str) -> String {
        let entry = NewEntry::parse(input.as_bytes()).unwrap();
        let text = Json::of(&entry).text().to_owned();
        assert_eq!(
            NewEntry::parse(text.as_bytes()).unwrap(),
            entry,
            "reading twice changes nothing"
        );
        text
    }

    #[test]
    fn lenient_forms() {
        assert_eq!(
            normalised(
                r#"{"source":" Cairn ","runtime":"PI","turn_id":7,"content":"x","level":"1","ts_utc":1772703000,
                    "project":"","group":null,"context":{},"refs":"a","mood":1.50}"#
            ),
            r#"{"turn_id":"7","source":"cairn","runtime":"pi","ts_utc":"2026-03-05T09:30:00Z","level":1,"content":"x","refs":["a"],"mood":1.50}"#
        );
    }

    proptest::proptest! {
        #[test]
        fn any_input_is_an_entry_that_reads_back_the_same_or_a_rejection(
            fields in proptest::collection::vec((
                "turn_id|source|type|event_type|ts_utc|level|group|content|raw|context|provenance|refs|seq|drift_delta|\\PC{0,3}",
                r#"null|true|-?[0-9]{1,20}(\.[0-9]+)?|"(\PC|\\ud83d|\\n){0,12}"|"[0-9TZ:+ /-]{0,25}"|\[("a"|1|\[\])?\]|\{("given":1)?\}|.{0,5}"#,
            ), 0..6),
            noise in proptest::collection::vec(proptest::num::u8::ANY, 0..40),
        ) {
            let fields: Vec<_> = fields.iter().map(|(name, value)| format!("\"{name}\":{value}")).collect();
            for input in [format!("{{\"content\":\"x\",{}}}", fields.join(",")).into_bytes(), noise] {
                match NewEntry::parse(&input) {
                    Ok(entry) => proptest::prop_assert_eq!(NewEntry::parse(Json::of(&entry).text().as_bytes()), Ok(entry)),
                    Err(rejection) => proptest::prop_assert!(!rejection.reason.is_empty()),
                }
            }
        }
    }

    #[test]
    fn a_drift_record_is_an_entry() {
        assert_eq!(
            normalised(r#"{"type":"Drift","content":"x","baseline_pos":"p","drift_delta":0.30}"#),
            r#"{"event_type":"drift","content":"x","context":{"identity_anchor":"p","drift_delta":0.30}}"#
        );
        assert_eq!(
            normalised(r#"{"event_type":"a","type":"B","content":"x"}"#),
            r#"{"event_type":"a","content":"x","type":"B"}"#
        );
    }

    #[test]
    fn the_servers_fields_cannot_be_claimed() {
        assert_eq!(
            normalised(r#"{"content":"x","seq":9,"verified":true,"provenance":{"model":"m"}}"#),
            r#"{"content":"x","provenance":{"model":"m","given":{"seq":9,"verified":true}}}"#
        );
    }

    #[test]
    fn a_rejection_names_the_field() {
        for (input, start) in [
            (r#"{"source":"a"}"#, "content: is missing"),
            (r#"{"content":{"a":1}}"#, "content: is an object"),
            (r#"{"content":"x","source":"a\nb"}"#, "source: holds the control"),
            (r#"{"content":"x","level":5}"#, "level: must be"),
            (r#"{"content":"x","level":2}"#, "group: is required"),
            (r#"{"content":"x","ts_utc":"01/02/2026"}"#, r#"ts_utc: "01/02/2026" is ambiguous"#),
            (r#"{"content":"x","context":"a"}"#, "context: is a string"),
            (r#"{"content":"x","refs":["a",{}]}"#, "refs[1]: is an object"),
            ("{\n\"content\":'x'}", "line 2: not valid JSON"),
            ("42", "this is a number"),
        ] {
            let error = NewEntry::parse(input.as_bytes()).unwrap_err().to_string();
            assert!(error.starts_with(start), "{error}");
        }
    }
}
