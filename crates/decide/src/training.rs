//! Fits a candidate to the settled decisions, and promotes it only if it is better.
//!
//! An item's own words decide whether it is held out. So no later training sees what an earlier one was judged
//! on, and the incumbent and the candidate meet the held-out items as strangers. The trainer is never given those.

use std::{
    collections::BTreeMap,
    fs,
    path::Path,
    process::{Command, Stdio},
};

use loom_client::{Json, Name, NewEntry, TurnId};
use loom_schemas::{Hash, event_type};
use serde::Serialize;

use crate::{
    Classifier, Decision, Error, Question, Result,
    classifier::{Head, Heads},
    proposal::of_type,
};

const TRAINER: &str = include_str!("trainer.py");
/// One item in so many is held out.
const PARTS: u128 = 5;
/// With fewer held-out items than this, a better score could well be luck.
const LEAST_HELD_OUT: usize = 10;

/// A line of the files that are exported.
#[derive(Clone, Debug, Serialize)]
struct Example {
    question: String,
    text: String,
    answer: String,
    vector: Vec<f32>,
}

/// How many of one question's held-out items each got right.
#[derive(Clone, Debug, Serialize)]
pub struct Score {
    /// The question's id.
    pub id: String,
    /// Its words.
    pub question: String,
    /// How many items the trainer was given.
    pub trained_on: usize,
    /// How many it was not.
    pub held_out: usize,
    /// The newly trained model.
    pub candidate: usize,
    /// The one in use.
    pub incumbent: usize,
    /// Always giving the commonest answer.
    pub constant: usize,
}

impl Score {
    /// A tie is no win.
    pub fn is_won(&self) -> bool {
        self.candidate > self.incumbent.max(self.constant)
    }
}

/// What came of a training.
#[derive(Clone, Debug, Serialize)]
pub struct Verdict {
    /// Whether the candidate is now in use.
    pub promoted: bool,
    /// For each question that was trained.
    pub scores: Vec<Score>,
    /// The ids of the questions that have too few settled items.
    pub left_out: Vec<String>,
}

impl Verdict {
    /// Its record.
    pub fn entry(&self, source: Name) -> NewEntry {
        let not = if self.promoted { "" } else { "not " };
        let entry = NewEntry::new(source, format!("A candidate decision model was {not}promoted."));
        let mut entry = of_type(entry, event_type::TRAINING, TurnId::generate());
        entry.context.set("training", self);
        entry
    }
}

/// One question's examples.
struct Split {
    question: Question,
    train: Vec<Example>,
    held_out: Vec<Example>,
}

/// One run of a trainer.
pub struct Training<'a> {
    /// The incumbent.
    pub classifier: &'a Classifier,
    /// A Python file, in place of Loom's own.
    pub trainer: Option<&'a Path>,
    /// Where the examples and the candidate are written.
    pub folder: &'a Path,
}

impl Training<'_> {
    /// Exports, trains, compares, and promotes the candidate if it wins on every question.
    pub fn run(&self, decisions: &[Decision]) -> Result<Verdict> {
        let (splits, few): (Vec<_>, Vec<_>) =
            self.split(decisions)?.into_iter().partition(|it| it.held_out.len() >= LEAST_HELD_OUT);
        if splits.is_empty() {
            return Err(Error(format!(
                "no question has enough settled items: each needs about {}. `loom decide` counts them",
                LEAST_HELD_OUT as u128 * PARTS
            )));
        }
        let train: Vec<_> = splits.iter().flat_map(|it| &it.train).collect();
        self.write("train.jsonl", &Json::lines(&train))?;
        let (mut fitted, mut heads, mut scores) = (self.fit()?, Heads::new(), Vec::new());
        let held_out: Vec<_> = splits.iter().flat_map(|it| &it.held_out).collect();
        self.write("held-out.jsonl", &Json::lines(&held_out))?;
        for split in &splits {
            let id = split.question.id();
            let head = fitted.remove(&id).filter(|head| split.suits(head)).ok_or_else(|| {
                let problem = "needs rows, each with one of its labels and a weight for each part of a vector";
                Error::of("the trainer's candidate", format_args!("question {id} {problem}"))
            })?;
            scores.push(split.score(&head, &self.classifier.head(&split.question)?.0));
            heads.insert(id, head);
        }
        let promoted = scores.iter().all(Score::is_won);
        if promoted {
            self.classifier.promote(heads)?;
        }
        Ok(Verdict { promoted, scores, left_out: few.iter().map(|it| it.question.id()).collect() })
    }

    /// An item that was settled more than once counts once, with its last answer.
    fn split(&self, decisions: &[Decision]) -> Result<Vec<Split>> {
        let mut settled = BTreeMap::new();
        for decision in decisions {
            let question = &decision.proposal.question;
            let (_, answers) = settled.entry(question.id()).or_insert((question, BTreeMap::new()));
            answers.extend(decision.answers().map(|(item, answer)| (&item.text, answer)));
        }
        let mut splits = Vec::new();
        for (id, (question, answers)) in settled {
            let mut split =
                Split { question: question.clone(), train: Vec::new(), held_out: Vec::new() };
            for (text, answer) in answers {
                let is_held_out = Hash::of(&[text.as_bytes()]).short().is_multiple_of(PARTS);
                let vector = self.classifier.encoder.encode(text)?;
                let example = Example {
                    question: id.clone(),
                    text: text.clone(),
                    answer: answer.into(),
                    vector,
                };
                if is_held_out { &mut split.held_out } else { &mut split.train }.push(example);
            }
            splits.push(split);
        }
        Ok(splits)
    }

    fn fit(&self) -> Result<Heads> {
        let own = self.folder.join("trainer.py");
        if self.trainer.is_none() {
            if fs::read(&own).is_ok_and(|text| text != TRAINER.as_bytes()) {
                return Err(Error::of(
                    own.display(),
                    "is not Loom's own; give it with --trainer, or move it",
                ));
            }
            self.write("trainer.py", TRAINER)?;
        }
        let (trainer, candidate) =
            (self.trainer.unwrap_or(&own), self.folder.join("candidate.json"));
        // One that an earlier run has left must not pass for this trainer's.
        self.write("candidate.json", "")?;
        let mut python = Command::new("python3");
        python.arg(trainer).arg(self.folder.join("train.jsonl")).arg(&candidate);
        let ran = python.stdin(Stdio::null()).stdout(std::io::stderr()).status();
        match ran.map_err(|error| Error::of("python3 cannot be run", error))? {
            status if status.success() => {}
            status => return Err(Error::of(trainer.display(), status)),
        }
        let json = fs::read(&candidate).map_err(|error| Error::of(candidate.display(), error))?;
        serde_json::from_slice(&json).map_err(|error| Error::of("the trainer's candidate", error))
    }

    fn write(&self, name: &str, text: &str) -> Result<()> {
        let file = self.folder.join(name);
        fs::write(&file, text).map_err(|error| Error::of(file.display(), error))
    }
}

impl Split {
    fn suits(&self, Head(rows): &Head) -> bool {
        let length = self.held_out[0].vector.len();
        let has_label = |label: &str| self.question.labels().any(|own| own == label);
        !rows.is_empty()
            && rows.iter().all(|row| has_label(&row.label) && row.weights.len() == length)
    }

    fn score(&self, candidate: &Head, incumbent: &Head) -> Score {
        let right = |head: &Head| {
            self.held_out.iter().filter(|it| head.answer(&it.vector).answer == it.answer).count()
        };
        let always = |label| self.held_out.iter().filter(|it| it.answer == label).count();
        Score {
            id: self.question.id(),
            question: self.question.text.clone(),
            trained_on: self.train.len(),
            held_out: self.held_out.len(),
            candidate: right(candidate),
            incumbent: right(incumbent),
            constant: self.question.labels().map(always).max().unwrap_or(0),
        }
    }
}
