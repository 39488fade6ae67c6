//! The tools as a model is told of them. Each is the type of its arguments, whose doc comments it reads.

#![allow(clippy::doc_markdown, reason = "the doc comments are plain text for a model")]

use std::sync::LazyLock;

use loom_schemas::{LessonKind, ListQuery, Name, Query, SearchQuery, TurnId, arguments::schema_of};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::arguments::{Effect, Spec};

const QUERY: &str = "List entries of the shared memory by filter, the newest first. Level 1 gives threads: summaries of work.";
const SEARCH: &str = "Search the shared memory with a question, words, a path or a pasted error. Returns snippets, the best \
                      first. Filters are as in loom_query, which with around shows a hit's neighbours. loom_get reads one whole.";

pub(super) static TOOLS: LazyLock<[Spec; 10]> = LazyLock::new(|| {
    let mut search = of_route::<SearchQuery>(SEARCH, &["q", "compact", "utc_offset"]);
    for name in ["source", "event_type", "branch", "file", "since", "until", "history"] {
        search["properties"][name].as_object_mut().map(|it| it.remove("description"));
    }
    search["properties"]["query"] = json!({"type": "string"});
    search["required"] = json!(["query"]);
    [
        Spec::new("loom_append", schema_of::<Append>(), Effect::Adds),
        Spec::new(
            "loom_query",
            of_route::<ListQuery>(QUERY, &["citing", "compact"]),
            Effect::Reads,
        ),
        Spec::new("loom_search", search, Effect::Reads),
        Spec::new("loom_get", schema_of::<Get>(), Effect::Reads),
        Spec::new("loom_lens", schema_of::<Lens>(), Effect::Adds),
        Spec::new("loom_learn", schema_of::<Learn>(), Effect::Adds),
        Spec::new("loom_ask", schema_of::<Ask>(), Effect::Adds),
        Spec::new("loom_retract", schema_of::<Retract>(), Effect::Destroys),
        Spec::new("rig_anchor_load", schema_of::<LoadAnchor>(), Effect::Adds),
        Spec::new("rig_heartbeat", schema_of::<Beat>(), Effect::Adds),
    ]
});

/// A route's parameters as a tool's, so that both read them alike.
fn of_route<Q: Query>(description: &str, left_out: &[&str]) -> Value {
    let mut schema = Q::schema().clone();
    schema["description"] = description.into();
    schema.as_object_mut().map(|it| it.remove("additionalProperties"));
    if let Some(properties) = schema["properties"].as_object_mut() {
        properties.retain(|name, _| !left_out.contains(&&**name));
        // The list of tools is in every prompt, and these need no words.
        for name in ["runtime", "session_id", "group", "user_id", "explain", "limit"] {
            properties
                .get_mut(name)
                .and_then(Value::as_object_mut)
                .map(|it| it.remove("description"));
        }
    }
    schema
}

/// Write one entry to the shared memory: a decision, finding or warning that another agent, or a later
/// session, should know. Use event_type working_copy to leave your next session a handover.
#[expect(dead_code, reason = "an entry may have any field, so the call is read as one")]
#[derive(JsonSchema)]
struct Append {
    /// Short text that stands alone
    content: String,
    /// Yours, unless configured
    source: Option<String>,
    /// Default note; distress calls your operator at once
    event_type: Option<String>,
    session_id: Option<String>,
    project: Option<String>,
    user_id: Option<String>,
    raw: Option<String>,
    /// 0 event (default), 2 group knowledge, 3 fleet knowledge, 4 knowledge base
    level: Option<u8>,
    /// Required at level 2
    group: Option<String>,
    /// The ids that this is built on
    refs: Option<Vec<String>>,
    /// The ids that this corrects
    supersedes: Option<Vec<String>>,
    /// The discipline that this answers
    discipline: Option<String>,
    /// Your own id, to make a retry safe
    turn_id: Option<String>,
}

/// Read one entry whole. A large one comes in parts.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Get {
    pub(super) turn_id: TurnId,
    pub(super) user_id: Option<String>,
    /// The next_offset of the part before
    pub(super) offset: Option<usize>,
}

/// Get what you should know now. A session's first call is a briefing: your anchor, a handover and recent
/// work. Later calls with the same session_id give only what is new. With a prompt, an error or a file, it gives
/// only the earlier work that bears on that.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Lens {
    /// Yours, unless configured
    pub(super) entity: Option<Name>,
    /// Any name; keep it the same
    pub(super) session_id: Option<String>,
    /// * for all
    pub(super) project: Option<String>,
    pub(super) user_id: Option<String>,
    /// Your present task
    pub(super) focus: Option<String>,
    pub(super) prompt: Option<String>,
    pub(super) error: Option<String>,
    pub(super) file: Option<String>,
    pub(super) budget_tokens: Option<usize>,
    /// Mark nothing as shown
    pub(super) peek: Option<bool>,
}

/// Keep a lesson for every later session in this project.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Learn {
    /// rule (your user's standing instruction), pitfall, decision, howto or fact
    #[schemars(with = "String")]
    pub(super) kind: LessonKind,
    /// A sentence that stands alone
    pub(super) text: String,
    /// Its evidence, word for word: for a rule your user's whole sentence, else a command or a reply
    pub(super) quote: Option<String>,
    /// The lesson that it overrules
    pub(super) replaces: Option<TurnId>,
    pub(super) user_id: Option<String>,
    pub(super) project: Option<String>,
}

/// Ask another agent, or answer its question. Each reaches the other through its lens.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Ask {
    pub(super) text: String,
    /// The entity to ask
    pub(super) to: Option<Name>,
    /// Or the question's id
    pub(super) answers: Option<TurnId>,
    /// Yours, unless configured
    pub(super) entity: Option<Name>,
}

/// Take back entries of your own that are wrong. They are hidden, with what you built on them, and every
/// agent that was shown them is told. To replace one instead, append with supersedes.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Retract {
    /// A thread's id takes back all that it covers
    pub(super) turn_ids: Vec<TurnId>,
    /// Their readers are told this
    pub(super) reason: Option<String>,
    pub(super) dry_run: Option<bool>,
}

/// Load your anchor, the identity file that your operator wrote, and its identity_hash.
#[derive(Deserialize, JsonSchema)]
pub(super) struct LoadAnchor {
    /// Yours, unless configured
    pub(super) entity: Option<Name>,
    /// A session keeps its first anchor
    pub(super) session_id: Option<String>,
    /// The next_offset of the part before
    pub(super) offset: Option<usize>,
}

/// Say that you are alive and what you are doing. Returns whether you hold the right anchor, your
/// disciplines, notices, and alerts that say what to do.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Beat {
    /// Yours, unless configured
    pub(super) entity: Option<Name>,
    pub(super) session_id: Option<String>,
    /// From rig_anchor_load
    pub(super) identity_hash: Option<String>,
    pub(super) task: Option<String>,
    /// How full your context is, 0 to 1
    pub(super) context_used: Option<f64>,
    /// Your model
    pub(super) route: Option<String>,
}
