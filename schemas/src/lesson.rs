//! Lessons: what a project's people and agents have learnt, with its evidence.

use derive_more::Display;
use derive_setters::Setters;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use wildmatch::WildMatch;

use crate::{Name, TurnId, hash::Hash, text::label};

/// The `runtime` of the entries that store lessons, whose `event_type` is `lesson`.
pub const LESSON_RUNTIME: &str = "loom-lessons";

/// What a lesson is: a standing instruction, an error and the way round it, a choice and its reason,
/// a command that works here, or anything else.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
#[derive(Serialize, Deserialize, JsonSchema)]
#[display(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
#[expect(
    missing_docs,
    reason = "a comment on each would make the schema a union, which some providers refuse"
)]
pub enum LessonKind {
    #[default]
    Rule,
    Pitfall,
    Decision,
    Howto,
    Fact,
}

/// How a lesson stands. Those that are `active` or `confirmed` are in force.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
#[derive(Serialize, Deserialize, JsonSchema)]
#[display(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "as for the kinds")]
pub enum LessonState {
    Forgotten,
    Replaced,
    Suggested,
    Active,
    Confirmed,
}

impl LessonKind {
    /// Every kind.
    pub const ALL: [Self; 5] = [Self::Rule, Self::Pitfall, Self::Decision, Self::Howto, Self::Fact];
}

impl LessonState {
    /// Every state.
    pub const ALL: [Self; 5] =
        [Self::Suggested, Self::Active, Self::Confirmed, Self::Replaced, Self::Forgotten];

    /// Whether a lesson in this state is told at its moments.
    pub fn is_in_force(self) -> bool {
        self >= Self::Active
    }
}

/// Who found a lesson.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FoundBy {
    /// A person wrote it.
    #[default]
    Person,
    /// The weave quotes it.
    Weave,
    /// An agent kept it during its work.
    Agent,
    /// A model proposed it in a dream.
    Dream,
    /// It was read from a file.
    Import,
}

/// A small, lasting piece of knowledge.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Lesson {
    /// The id of its entry.
    pub turn_id: TurnId,
    /// That entry's place in the log. `@` and this number is its short id.
    pub seq: u64,
    /// What it is.
    pub kind: LessonKind,
    /// How it stands.
    pub state: LessonState,
    /// What it says. An agent or a model may have worded it, unless it is a rule.
    pub text: String,
    /// Its project. Null if it holds everywhere.
    #[serialize_always]
    pub project: Option<String>,
    /// The entries that it quotes, and then the last few in which it came up again.
    pub evidence: Vec<TurnId>,
    /// Who found it.
    pub found_by: FoundBy,
    /// The entity whose work it comes from.
    pub source: Name,
    /// When it was said or done.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub ts_utc: Timestamp,
    /// The group that may read it.
    pub group: Option<String>,
    /// The end user that it is for.
    pub user_id: Option<String>,
    /// What else it says of itself.
    #[serde(flatten)]
    pub details: LessonDetails,
    /// In how many sessions it has come up.
    pub sessions: u64,
    /// How often it has been told.
    pub told: u64,
    /// In how many sessions the instruction was repeated, or the error recurred, after it was first told.
    pub repeats: u64,
    /// The lessons that may disagree with it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conflicts: Vec<TurnId>,
    /// The lesson that has overruled it.
    pub replaced_by: Option<TurnId>,
    /// Those of the files that it names which have been written anew since.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rewritten: Vec<String>,
    /// Whether it is another person's than the caller's, and no operator has confirmed it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_anothers: bool,
    /// Whether the caller may confirm, replace and forget it.
    #[serde(default)]
    pub may_change: bool,
    /// Whether a person might want it to hold everywhere.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_hold_everywhere: bool,
}

/// A lesson's scope and setting. Its entry has these in its `context`.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LessonDetails {
    /// It holds only for files that fit one of these, in which `*` stands for any text.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
    /// It holds only on this git branch.
    pub branch: Option<String>,
    /// The files that its text names.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub names_files: Vec<String>,
    /// What the person had asked before, if their words need that to make sense.
    pub said_after: Option<String>,
    /// How an agent or a model would put a rule. It is shown only to people.
    pub rewording: Option<String>,
    /// The line by which a pitfall's error is known.
    pub error: Option<String>,
    /// The form of the command that has the pitfall, if other commands give that error too.
    pub command: Option<String>,
    /// The file that it was read from.
    pub read_from: Option<String>,
    /// Whether it is a dream's overview of its project.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_overview: bool,
}

impl LessonDetails {
    /// Whether the lesson is narrowed to a file, or names it.
    pub fn is_of_file(&self, path: &str) -> bool {
        let fits = |pattern: &String| {
            let pattern = pattern.replace("**/", "*");
            let within = format!("{}/*", pattern.trim_end_matches('/'));
            WildMatch::new(&pattern).matches(path) || WildMatch::new(&within).matches(path)
        };
        self.paths.iter().any(fits) || self.names_files.iter().any(|file| file == path)
    }
}

impl Lesson {
    /// Whether people went on repeating it, or agents on meeting its error, after it was told.
    pub fn is_failing(&self) -> bool {
        self.state.is_in_force() && self.repeats > 1 && self.repeats * 5 >= self.told
    }

    /// A key for a line of text, by which a client says that its runtime has loaded a lesson already.
    pub fn digest_of(line: &str) -> u64 {
        let line = line.to_lowercase();
        let words = line.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        // The number of an item in a list is no part of it. A JSON number is exact up to 53 bits.
        let words: Vec<_> = words.skip_while(|word| word.parse::<u8>().is_ok()).collect();
        (Hash::of(&[words.join(" ").as_bytes()]).short() >> 75) as u64
    }

    /// The line that a client adds to a lens's text for a file that it cannot find.
    pub fn note_of_missing(seq: u64, path: &str) -> String {
        format!("{} names {}, which is no longer there.\n", TurnId::short(seq), label(path))
    }
}

/// A list of lessons.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Lessons {
    /// By kind, and then the best first. For a review, the most pressing first.
    pub lessons: Vec<Lesson>,
}

/// Asks for lessons.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Setters)]
#[setters(prefix = "with_", into)]
#[serde(default)]
#[non_exhaustive]
pub struct LessonQuery {
    /// Only those that hold in this project; `-` for those that hold everywhere. The default is every project.
    pub project: Option<String>,
    /// `suggested`, `active`, `confirmed`, `replaced` or `forgotten`. The default is those in force.
    pub state: Vec<LessonState>,
    /// `rule`, `pitfall`, `decision`, `howto` or `fact`.
    pub kind: Vec<LessonKind>,
    /// Only those that name this file, or are narrowed to it.
    pub file: Option<String>,
    /// Also those for this end user; for an operator, `*` for all.
    pub user_id: Option<String>,
    /// List what a person should look at: lessons that do not work, those that may disagree, and suggestions.
    pub review: bool,
}

/// Adds a lesson.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Setters)]
#[setters(prefix = "with_", into)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct LearnRequest {
    /// What it says, in at most 1,000 bytes.
    pub text: String,
    /// `rule`, `pitfall`, `decision`, `howto` or `fact`. The default is that of what it replaces, or else `rule`.
    pub kind: Option<LessonKind>,
    /// Its project. Give this or `everywhere`.
    pub project: Option<String>,
    /// Make it hold in every project. Only a person may.
    pub everywhere: bool,
    /// Narrow it to files that fit one of these, in which `*` stands for any text.
    pub paths: Vec<String>,
    /// Narrow it to this git branch.
    pub branch: Option<String>,
    /// The group that may read it, unless its evidence has one.
    pub group: Option<String>,
    /// The end user that it is for. Only a lens that names them is told it.
    pub user_id: Option<String>,
    /// The lessons that it overrules.
    pub replaces: Vec<TurnId>,
    /// `person` (the default), which confirms it; or `agent`, `dream` or `import`, which only propose it.
    pub found_by: FoundBy,
    /// A proposal's evidence, word for word. For a rule, whole sentences that a person typed.
    pub quotes: Vec<String>,
    /// The entity that it is stored under. The default is the caller's.
    pub source: Option<Name>,
    /// The files that its text names, so that it can say if one goes.
    pub names_files: Vec<String>,
    /// The file that it was read from.
    pub read_from: Option<String>,
    /// Whether it is the project's overview, which takes the place of the last.
    pub is_overview: bool,
    /// Say what would be kept, and change nothing.
    pub dry_run: bool,
}

/// What became of a request to add a lesson.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Learned {
    /// The lesson, or the one that says the same already.
    #[serde(flatten)]
    pub lesson: Lesson,
    /// Whether the loom did not have it before.
    pub is_new: bool,
    /// The lessons that it has overruled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replaced: Vec<TurnId>,
    /// Those of them that said the same, so that nobody gets a notice.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub restated: Vec<TurnId>,
    /// Why it is only suggested, if it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

/// Confirms or forgets a lesson.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LessonChange {
    /// The lesson's id, or its short id.
    pub turn_id: TurnId,
    /// Undo it instead.
    #[serde(default)]
    pub undo: bool,
    /// Say what would happen, and change nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
}

/// What came of forgetting a lesson, or of undoing that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Forgotten {
    /// The lesson.
    #[serde(flatten)]
    pub lesson: Lesson,
    /// The entities that were told it, and get a notice.
    pub shown_to: Vec<Name>,
    /// The lessons that it had overruled. They hold while it is forgotten.
    pub overruled: Vec<Lesson>,
}
