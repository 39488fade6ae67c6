//! Reads proposals out of a model's reply, whatever is around them and however it ends.

use loom_schemas::{FoundBy, LearnRequest, LessonKind, TurnId, text::one_line};
use serde::Deserialize;
use serde_json::{Deserializer, Value};

/// A model that proposes more than this for one batch is not choosing.
const PROPOSALS: usize = 30;
const REPLY_BYTES: usize = 64 << 10;
const SHOWN_BYTES: usize = 80;

#[derive(Deserialize)]
struct Proposal {
    kind: String,
    text: String,
    quotes: Vec<String>,
    replaces: Option<Vec<TurnId>>,
}

/// Each object that has a `kind`, as a request or with what is wrong.
pub(super) fn proposals(reply: &str) -> Vec<Result<LearnRequest, String>> {
    let (mut rest, mut found) = (&reply[..reply.floor_char_boundary(REPLY_BYTES)], Vec::new());
    while found.len() < PROPOSALS
        && let Some(start) = rest.find('{')
    {
        let mut values = Deserializer::from_str(&rest[start..]).into_iter::<Value>();
        let length = match values.next() {
            Some(Ok(value)) if value.get("kind").is_some() => {
                found.push(request_of(&value).map_err(|problem| {
                    format!(
                        "a proposal is malformed ({problem}): {}",
                        one_line(&value.to_string(), SHOWN_BYTES)
                    )
                }));
                values.byte_offset()
            }
            _ => 1,
        };
        rest = &rest[start + length..];
    }
    found
}

/// Whether the model says that it has nothing to propose.
pub(super) fn is_nothing(reply: &str) -> bool {
    let bare = reply.trim_matches(|c: char| c.is_whitespace() || "`*.".contains(c));
    bare == "[]"
        || bare
            .lines()
            .next()
            .is_some_and(|line| line.trim_end_matches('.').eq_ignore_ascii_case("none"))
}

fn request_of(value: &Value) -> serde_json::Result<LearnRequest> {
    let Proposal { kind, text, quotes, replaces } = Proposal::deserialize(value)?;
    let is_overview = kind == "overview";
    let kind =
        if is_overview { LessonKind::Fact } else { LessonKind::deserialize(Value::from(kind))? };
    let request =
        LearnRequest::default().with_found_by(FoundBy::Dream).with_kind(kind).with_text(text);
    Ok(request
        .with_quotes(quotes)
        .with_replaces(replaces.unwrap_or_default())
        .with_is_overview(is_overview))
}
