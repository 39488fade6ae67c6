//! Recall: the few memories that bear on what a session is doing at this moment, or none.
//!
//! | Moment | Module | Finds |
//! |---|---|---|
//! | A prompt | `prompt`, with the words from `subject` | Earlier tasks and notes on its subject |
//! | A failure, or an error in a prompt | `failure` | How that error was got round |
//! | A file's first opening | `file` | A note on that file, or the reason for a change to it |
//! | A change to shared infrastructure | `change` | The last such changes, and lessons that name the program |
//! | Any of those | `lessons` | The lessons that belong to it |
//!
//! A wrong memory costs more than a missing one, so each has a test that must be passed, and the best of a
//! poor lot is not shown. None waits for the index, or for a model.

mod change;
mod failure;
mod file;
mod lessons;
mod prompt;
mod subject;

use loom_schemas::{
    LensItem, PassedOver, TurnId,
    text::{count, label},
};

use super::{candidates::Candidate, tick::Scene};
use crate::{Result, lessons::Kept};

const SUMMARY_WORDS: usize = 4;

/// What one tick recalls.
#[derive(Default)]
pub(super) struct Recall {
    pub(super) lessons: Vec<Kept>,
    pub(super) workarounds: Vec<Candidate>,
    /// The newest first.
    pub(super) on_subject: Vec<Candidate>,
    /// The prompt's words that found those.
    pub(super) words: Vec<String>,
    /// Each with the path that it is about.
    pub(super) on_files: Vec<(String, Candidate)>,
    pub(super) passed_over: Vec<PassedOver>,
}

impl Recall {
    pub(super) fn candidates(&self) -> impl Iterator<Item = &Candidate> {
        let on_files = self.on_files.iter().map(|(_, candidate)| candidate);
        self.workarounds.iter().chain(&self.on_subject).chain(on_files)
    }

    /// One line for a person, about what of it was `shown`. It has no stored words, so it is safe in a terminal.
    pub(super) fn summary(&self, shown: &[LensItem]) -> Option<String> {
        let is_shown = |card: &Candidate| shown.iter().any(|item| item.seq == card.entry.seq);
        let mut parts = Vec::new();
        let lessons =
            shown.iter().filter(|item| self.lessons.iter().any(|it| it.seq() == item.seq));
        parts.extend(
            Some(lessons.count()).filter(|told| *told > 0).map(|told| count(told, "lesson")),
        );
        if self.workarounds.iter().any(is_shown) {
            parts.push("a way round this error".to_owned());
        }
        if self.on_subject.iter().any(is_shown) {
            let words = self.words[..self.words.len().min(SUMMARY_WORDS)].join(", ");
            parts.push(format!(
                "earlier work on {}",
                if words.is_empty() { "this error" } else { &words }
            ));
        }
        let on_files = self.on_files.iter().filter(|(_, card)| is_shown(card));
        parts.extend(on_files.map(|(path, _)| format!("what was said of {}", label(path))));
        let ids: Vec<_> = shown.iter().map(|item| TurnId::short(item.seq).to_string()).collect();
        (!shown.is_empty())
            .then(|| format!("Loom recalled {} ({}).", parts.join(", and "), ids.join(", ")))
    }

    /// Why more is not among what was `shown`.
    pub(super) fn explained(mut self, shown: &[LensItem]) -> Vec<PassedOver> {
        let seqs: Vec<_> = self.candidates().map(|card| card.entry.seq).collect();
        for seq in seqs.into_iter().filter(|seq| shown.iter().all(|item| item.seq != *seq)) {
            self.pass_over(Some(seq), "the budget had no room for it");
        }
        self.passed_over
    }

    fn pass_over(&mut self, seq: Option<u64>, reason: impl Into<String>) {
        self.passed_over
            .push(PassedOver { turn_id: seq.map(TurnId::short), reason: reason.into() });
    }

    /// Whether a moment is on.
    fn attends(&mut self, moment: &str, is_on: bool) -> bool {
        if !is_on {
            self.pass_over(None, format!("lens.json has moments.{moment} turned off"));
        }
        is_on
    }
}

impl Scene<'_> {
    pub(super) fn recall(&self) -> Result<Recall> {
        let (mut recall, cue, moments) =
            (Recall::default(), &self.tick.cue, &self.tick.config.moments);
        if let Some(error) = &cue.error
            && recall.attends("failure", moments.failure)
        {
            self.recall_failure(error, cue.command.as_deref(), &mut recall)?;
        }
        if let Some(prompt) = &cue.prompt
            && recall.attends("prompt", moments.prompt)
        {
            self.recall_lessons_on(prompt, &mut recall);
            self.recall_pasted_error(prompt, &mut recall)?;
            self.recall_subject(prompt, &mut recall)?;
        }
        if !cue.files.is_empty() && recall.attends("file", moments.file) {
            self.recall_lessons_of(&cue.files, &mut recall);
            self.recall_files(&cue.files, &mut recall)?;
        }
        if let Some(change) = &cue.change {
            self.recall_change(change, &mut recall)?;
        }
        // A fact of `loom agent`'s is both a lesson and a note.
        let told: Vec<_> = recall.lessons.iter().map(Kept::seq).collect();
        recall.on_subject.retain(|card| !told.contains(&card.entry.seq));
        recall.on_files.retain(|(_, card)| !told.contains(&card.entry.seq));
        Ok(recall)
    }
}
