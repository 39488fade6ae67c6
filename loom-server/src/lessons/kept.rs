//! One lesson as the server works with it: its entry, read once, and how it stands now.

use std::{cmp::Reverse, sync::Arc};

use jiff::Timestamp;
use loom_schemas::{
    Entry, FoundBy, Json, Lesson, LessonDetails, LessonKind, LessonState, event_type,
    limits::LESSON_BYTES, text::shorten,
};
use loom_store::{Field, Predicate, Sort, View, Visibility};
use loom_weave::{
    Signatures,
    lessons::{Howto, Relation, Terms},
};
use roaring::RoaringTreemap;

use super::{records::Sighting, standings::Standing};
use crate::Result;

/// The key in a lesson's `context` for its kind. The other keys are its [`LessonDetails`].
pub(crate) const KIND: &str = "kind";

/// So many of the last changes to a file are looked at, for one that wrote it anew.
const CHANGES_READ: usize = 10;

/// What a lesson's entry says, which never changes.
#[derive(Debug)]
pub(crate) struct Wording {
    pub(crate) entry: Entry,
    pub(crate) text: String,
    pub(crate) kind: LessonKind,
    pub(crate) details: LessonDetails,
    pub(crate) terms: Terms,
    /// The terms of what it was said after too.
    pub(crate) subject: Terms,
    /// The places of the entries that it quotes.
    pub(crate) quoted: RoaringTreemap,
    error: Signatures,
}

impl Wording {
    pub(crate) fn of(entry: Entry, quoted: RoaringTreemap) -> Self {
        let (kind, details): (_, LessonDetails) = if entry.is_lesson() {
            (entry.context.get(KIND), Json::of(&entry.context).to().unwrap_or_default())
        } else {
            (None, LessonDetails::default())
        };
        let text = shorten(&entry.gist().unwrap_or_default(), LESSON_BYTES).into_owned();
        let setting = details.said_after.as_ref().or(details.rewording.as_ref());
        Self {
            kind: kind.unwrap_or(LessonKind::Fact),
            terms: Terms::of(&text),
            subject: Terms::of(&format!("{text}\n{}", setting.map_or("", String::as_str))),
            error: Signatures::of_output(details.error.as_deref().unwrap_or_default()),
            entry,
            text,
            details,
            quoted,
        }
    }

    /// Whether it is a pitfall of this error, from a command of this form. One that somebody wrote is known by its words.
    pub(crate) fn is_of_error(&self, error: &Signatures, form: Option<&str>) -> bool {
        let is_of_another =
            self.details.command.as_deref().zip(form).is_some_and(|(own, form)| own != form);
        if self.kind != LessonKind::Pitfall || is_of_another {
            false
        } else if self.error.is_empty() {
            error.iter().map(Terms::of).any(|line| {
                let shared = line.shared_with(&self.terms);
                shared >= 2 && 2 * shared >= line.len()
            })
        } else {
            self.error.keys().any(|own| error.keys().any(|key| key == own))
        }
    }

    /// How it stands to an earlier lesson of its kind.
    pub(crate) fn relation_to(&self, earlier: &Self) -> Relation {
        let job = |it: &Self| Howto::of(&it.text).map(|howto| howto.job);
        match self.kind {
            _ if Lesson::digest_of(&self.text) == Lesson::digest_of(&earlier.text) => {
                Relation::Repeats
            }
            LessonKind::Rule | LessonKind::Decision => self.terms.relation_to(&earlier.terms),
            LessonKind::Pitfall
                if earlier.is_of_error(&self.error, self.details.command.as_deref()) =>
            {
                Relation::Repeats
            }
            LessonKind::Howto if job(self).is_some() && job(self) == job(earlier) => {
                Relation::Repeats
            }
            _ => Relation::Unrelated,
        }
    }

    /// Whether it has taken the place of a lesson that said the same.
    pub(crate) fn restates(&self, earlier: &Self) -> bool {
        self.entry.supersedes.contains(&earlier.entry.turn_id)
            && self.relation_to(earlier) == Relation::Repeats
    }
}

#[derive(Clone, Debug, derive_more::Deref)]
pub(crate) struct Kept {
    #[deref(forward)]
    pub(crate) wording: Arc<Wording>,
    /// Without the sightings that have been taken back.
    pub(crate) standing: Standing,
    pub(crate) state: LessonState,
}

impl Kept {
    /// `None` if it has gone with its evidence.
    pub(super) fn of(
        wording: Arc<Wording>,
        standing: &Standing,
        visibility: &Visibility,
    ) -> Option<Self> {
        let seq = wording.entry.seq;
        let is_gone = |seq| visibility.is_retracted(visibility.latest_copy(seq));
        let retraction = visibility.retracted.get(seq);
        if visibility.erased.contains(seq)
            || visibility.flagged.contains_key(&seq)
            || retraction.is_some_and(|it| it.cascaded)
            || wording.quoted.iter().any(is_gone)
        {
            return None;
        }
        let state = match retraction {
            Some(_) => LessonState::Forgotten,
            None if visibility.hidden.contains(seq) => LessonState::Replaced,
            None => standing.state(),
        };
        let mut standing = standing.clone();
        standing.sightings.retain(|sighting| !is_gone(sighting.seq));
        standing.conflicts.iter_mut().for_each(|seq| *seq = visibility.latest_copy(*seq));
        Some(Self { wording, standing, state })
    }

    pub(crate) fn seq(&self) -> u64 {
        self.entry.seq
    }

    pub(crate) fn sessions(&self) -> u64 {
        self.standing.sightings.len() as u64 + self.standing.other_sightings
    }

    /// Whether it is in force or suggested, and not history.
    pub(crate) fn is_current(&self) -> bool {
        self.state >= LessonState::Suggested
    }

    /// Whether its words are an agent's or a model's, and no quotation.
    pub(crate) fn is_reworded(&self) -> bool {
        self.kind != LessonKind::Rule
            && matches!(self.standing.found_by, FoundBy::Agent | FoundBy::Dream)
    }

    pub(crate) fn may_conflict_with(&self, other: &Self) -> bool {
        (self.standing.conflicts.contains(&other.seq())
            || other.standing.conflicts.contains(&self.seq()))
            && self.is_current()
            && other.is_current()
    }

    /// Those of a lesson's files that a tool has written whole since the session that it comes from.
    pub(crate) fn rewritten(&self, view: &View) -> Result<Vec<String>> {
        let mut rewritten = Vec::new();
        for file in &self.details.names_files {
            let changes = (Field::File.is(file))
                .and(Field::Project.among(&self.entry.project))
                .and(Field::EventType.is(event_type::TOOL_CALL))
                .and(Predicate::Any(vec![
                    !Field::HasGroup.is("yes"),
                    Field::Group.among(&self.entry.group),
                ]))
                .and(Predicate::Since(self.entry.ts_utc));
            let is_anew =
                view.entries(changes, Sort::NewestFirst, CHANGES_READ)?.iter().any(|call| {
                    let tool =
                        call.context.get::<String>("tool").unwrap_or_default().to_lowercase();
                    tool.starts_with("write") && self.standing.is_new(Sighting::of(call))
                });
            rewritten.extend(is_anew.then(|| file.clone()));
        }
        Ok(rewritten)
    }

    /// Sorts the best first: what a person stands behind, what keeps coming up, and what is new.
    pub(crate) fn rank(&self) -> Reverse<(LessonState, u64, Timestamp, u64)> {
        let last =
            self.standing.sightings.iter().map(|it| it.at).chain([self.entry.happened_utc()]).max();
        Reverse((self.state, self.sessions(), last.unwrap_or_default(), self.seq()))
    }
}
