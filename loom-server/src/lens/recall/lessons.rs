//! Recall of lessons: those on a prompt's subject, an error's pitfall, and those of a file.

use loom_schemas::{FoundBy, LessonKind, LessonState, limits::RECALLED_FILES, text::clip};
use loom_weave::{
    Signatures,
    lessons::{Pitfall, Terms, reads_as_order},
};

use super::Recall;
use crate::{lens::tick::Scene, lessons::Kept};

/// At one prompt, failure or file.
const LESSONS: usize = 2;
/// A long prompt has every word somewhere, and says what it is about near its start.
const PROMPT_BYTES: usize = 400;

impl Scene<'_> {
    pub(super) fn recall_lessons_on(&self, prompt: &str, recall: &mut Recall) {
        let terms = Terms::of(clip(prompt, PROMPT_BYTES));
        let names_its_file = |it: &Kept| {
            prompt
                .split_whitespace()
                .any(|word| it.details.is_of_file(word.trim_start_matches('@')))
        };
        // It needs most of its words, and adds nothing to a prompt that has them all.
        let is_idle = |it: &Kept| {
            let (shared, all) = (terms.shared_with(&it.terms), it.terms.len());
            may_be_for_one_task(it) && (shared == all || 4 * shared < 3 * all)
        };
        // Whoever runs a command knows of it.
        let fitting = self.untold().filter(|it| {
            (it.kind != LessonKind::Howto || it.standing.found_by != FoundBy::Weave)
                && !is_idle(it)
                && (terms.bears_on(&it.subject)
                    || (!it.details.paths.is_empty() && names_its_file(it)))
        });
        recall.add_lessons(fitting.take(LESSONS));
    }

    /// Returns whether a lesson speaks for this error, so that no other way round it should be told.
    pub(super) fn recall_pitfall(
        &self,
        error: &Signatures,
        command: Option<&str>,
        recall: &mut Recall,
    ) -> bool {
        let form = command.map(Pitfall::form_of);
        let mut known = self.lessons.iter().filter(|it| it.is_of_error(error, form.as_deref()));
        let Some(pitfall) =
            known.find(|it| it.state.is_in_force() || it.state == LessonState::Forgotten)
        else {
            return false;
        };
        if pitfall.state == LessonState::Forgotten {
            recall.pass_over(
                Some(pitfall.seq()),
                "a person has had the way round this error forgotten",
            );
        } else if self.session.seen.contains(pitfall.seq()) {
            recall.pass_over(
                Some(pitfall.seq()),
                "the session has been shown the way round this error",
            );
        } else {
            recall.add_lessons([pitfall]);
        }
        true
    }

    pub(super) fn recall_lessons_of(&self, paths: &[String], recall: &mut Recall) {
        for path in paths.iter().take(RECALLED_FILES) {
            let (confirmed, others): (Vec<_>, Vec<_>) = self
                .untold()
                .filter(|it| it.details.is_of_file(path))
                .filter(|it| !may_be_for_one_task(it) || it.standing.found_by != FoundBy::Weave)
                .partition(|it| it.state == LessonState::Confirmed);
            recall.add_lessons(confirmed.into_iter().chain(others.into_iter().take(1)));
        }
    }

    pub(super) fn untold(&self) -> impl Iterator<Item = &Kept> {
        self.lessons.iter().filter(|it| it.is_current() && !self.knows(it))
    }
}

fn may_be_for_one_task(lesson: &Kept) -> bool {
    lesson.state == LessonState::Suggested && lesson.kind == LessonKind::Rule
}

impl Recall {
    /// A suggestion is told as a quotation, unless it is an order that no person gave.
    pub(super) fn add_lessons<'a>(&mut self, lessons: impl IntoIterator<Item = &'a Kept>) {
        let is_fit = |it: &&Kept| {
            let is_persons = it.kind == LessonKind::Rule && it.standing.found_by != FoundBy::Import;
            it.state.is_in_force() || is_persons || !reads_as_order(&it.text)
        };
        self.lessons.extend(lessons.into_iter().filter(is_fit).cloned());
    }
}
