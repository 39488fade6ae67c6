//! Recall before a change to shared infrastructure: the lessons that name its program, and the last memories of
//! such a change. The bar is lower than at a prompt, since such a change is rare and costly to get wrong.

use loom_schemas::{LessonState, text::clip};
use loom_store::{Predicate, Sort, mentions};
use loom_weave::Card;

use super::Recall;
use crate::{Result, lens::tick::Scene};

const LESSONS: usize = 4;
const MEMORIES: usize = 2;
const CHANGE_BYTES: usize = 200;

impl Scene<'_> {
    pub(super) fn recall_change(&self, change: &str, recall: &mut Recall) -> Result<()> {
        let change = clip(change.trim(), CHANGE_BYTES);
        let Some(program) = change.split_whitespace().next() else { return Ok(()) };
        let is_told = |seq| recall.lessons.iter().any(|told| told.seq() == seq);
        let mut lessons: Vec<_> =
            self.untold().filter(|it| mentions(&it.text, program) && !is_told(it.seq())).collect();
        lessons.sort_by_key(|it| (it.state != LessonState::Confirmed, !mentions(&it.text, change)));
        recall.add_lessons(lessons.into_iter().take(LESSONS));

        let alike = self.filter.memories(self.session).and(Predicate::Mentions(change.into()));
        let (reason, fit) =
            ("made the same change", |text: &str| f32::from(mentions(text, change)));
        for memory in self.view.entries(alike, Sort::NewestFirst, MEMORIES)? {
            let seq = memory.seq;
            if self.session.seen.contains(seq) || recall.candidates().any(|it| it.entry.seq == seq)
            {
                continue;
            }
            recall.on_subject.extend(if memory.is_derived() {
                self.card(memory, reason, |lines, keep| Card::of(lines, keep, fit))?
            } else {
                self.excerpt(memory, reason, fit)
            });
        }
        recall.on_subject.sort_by_key(|card| std::cmp::Reverse(card.happened));
        if recall.words.is_empty() {
            recall.words.push(change.into());
        }
        Ok(())
    }
}
