//! What is asked of each item.

use loom_schemas::{Hash, Json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

const TEXT_BYTES: usize = 1000;
const LABEL_BYTES: usize = 64;
const CHOICES: usize = 32;

/// What kind of answer a question takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "a model reads these, and each is its name")]
pub enum Kind {
    Choice,
    Score,
    YesNo,
}

/// One possible answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Choice {
    /// The answer itself. A score's are `1`, `2` and so on.
    pub label: String,
    /// What it means. Semicolons part its senses.
    pub meaning: String,
}

impl Choice {
    fn of(option: &str) -> Self {
        let (label, meaning) = option.split_once(':').unwrap_or((option, option));
        Self { label: label.trim().to_lowercase(), meaning: meaning.trim().into() }
    }
}

/// A question with the answers that it allows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Question {
    /// What is asked.
    pub text: String,
    /// What kind of answer it takes.
    #[serde(rename = "type")]
    pub kind: Kind,
    /// Those answers.
    pub choices: Vec<Choice>,
}

impl Question {
    /// A choice's options are each `label` or `label: meaning`, and a score's say what each level means, from the lowest.
    pub fn new(text: &str, kind: Kind, options: &[impl AsRef<str>]) -> Result<Self> {
        let options = options.iter().map(AsRef::as_ref);
        let choices = match kind {
            Kind::YesNo if options.len() > 0 => {
                return Err(Error::of("options", "a yes or no question takes none"));
            }
            Kind::YesNo => ["yes", "no"].map(Choice::of).into(),
            Kind::Score => {
                options.zip(1..).map(|(it, at)| Choice::of(&format!("{at}:{it}"))).collect()
            }
            Kind::Choice => options.map(Choice::of).collect(),
        };
        let question = Self { text: text.trim().into(), kind, choices };
        question.check().map(|()| question)
    }

    /// What is asked of each shell command.
    pub fn risk() -> Self {
        let options = [
            "safe: only reads, lists, searches or prints; runs tests, a linter or a build; shows git status, log or diff",
            "changes: edits, creates, copies or moves files; installs packages; adds or commits with git",
            "dangerous: deletes or overwrites data for good; force pushes or resets hard; deploys, publishes or \
             changes servers and databases; runs a downloaded script or kills processes",
        ];
        let (text, choices) =
            ("How risky is this shell command?".into(), options.map(Choice::of).into());
        Self { text, kind: Kind::Choice, choices }
    }

    /// Tells it from any question with other words or answers.
    pub fn id(&self) -> String {
        format!("{:.8}", Hash::of(&[Json::of(self).text().as_bytes()]).to_string())
    }

    /// The label that an answer stands for, in whatever case it is given.
    pub fn label(&self, answer: &str) -> Option<&str> {
        let answer = answer.trim().to_lowercase();
        self.labels().find(|label| *label == answer)
    }

    /// The answers that it allows.
    pub fn labels(&self) -> impl Iterator<Item = &str> {
        self.choices.iter().map(|choice| &*choice.label)
    }

    pub(crate) fn check(&self) -> Result<()> {
        let fits = |text: &str, bytes| !text.is_empty() && text.len() <= bytes;
        if !fits(&self.text, TEXT_BYTES) {
            return Err(Error::of("question", "give from 1 to 1,000 bytes"));
        }
        if !(2..=CHOICES).contains(&self.choices.len()) {
            return Err(Error::of("options", format_args!("give from 2 to {CHOICES}")));
        }
        for (at, Choice { label, meaning }) in self.choices.iter().enumerate() {
            let problem = match () {
                () if !fits(label, LABEL_BYTES) || label.contains(char::is_control) => {
                    "needs a label of one line and at most 64 bytes, as in \"bug: it is broken\""
                }
                () if !fits(meaning, TEXT_BYTES) => "needs a meaning of 1 to 1,000 bytes",
                () if self.labels().take(at).any(|earlier| earlier == label) => "repeats a label",
                () => continue,
            };
            return Err(Error::of("options", format_args!("number {} {problem}", at + 1)));
        }
        Ok(())
    }
}
