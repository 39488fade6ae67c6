//! Which lessons there are, and how each stands. `learning` makes and changes them, and the lens tells them.
//!
//! A lesson is two things. Its *entry* has its words, and names in `refs` the entries that it quotes, so it is
//! searched, masked and taken back like any other. The server's own *records* say that this entry is a lesson,
//! that a person has confirmed it, and where it has come up again. No caller can write such a record, so
//! nothing becomes a rule by looking like one.
//!
//! | A lesson is | If |
//! |---|---|
//! | suggested, active or confirmed | its entry is current, and the records say so |
//! | replaced | its entry is superseded |
//! | forgotten | its entry is retracted |
//! | gone | anything that it quotes is retracted or redacted |
//!
//! All of that is in the log, and none of it expires. So rebuilding the index changes no lesson.

mod kept;
mod records;
mod standings;

use std::{collections::BTreeMap, sync::Arc};

use loom_schemas::{
    Filter, FoundBy, Lesson, LessonKind, LessonQuery, LessonState, Lessons, TurnId,
};
use loom_store::{Field, Predicate, Store, View};
use loom_weave::lessons::Relation;
use parking_lot::Mutex;

pub(crate) use self::{
    kept::{KIND, Kept, Wording},
    records::{Change, LessonsChanged, LessonsTold, SessionKey, Sighting, What},
    standings::{Standing, Standings},
};
use crate::{
    Error, Result,
    access::{Access, Caller},
    projects::ProjectIndex,
    readers::Readers,
};

pub(crate) struct LessonBook {
    pub(crate) store: Arc<Store>,
    pub(crate) access: Arc<Access>,
    pub(crate) projects: Arc<ProjectIndex>,
    pub(crate) readers: Arc<Readers>,
    /// Every lesson's, by `seq`.
    pub(crate) wordings: Mutex<BTreeMap<u64, Arc<Wording>>>,
}

impl LessonBook {
    /// The lessons whose entries pass a test, in any state, the best first.
    pub(crate) fn read(&self, wanted: &Predicate) -> Result<Vec<Kept>> {
        let state = self.store.state();
        let seqs = state.projection::<Standings>().by_seq.keys().copied();
        let seqs: Vec<_> = seqs.filter(|seq| !state.visibility.erased.contains(*seq)).collect();
        drop(state);
        let damaged = self.store.damage().map(|damage| damage.seqs).unwrap_or_default();

        let mut wordings = self.wordings.lock();
        wordings.retain(|seq, _| seqs.binary_search(seq).is_ok());
        for seq in seqs.into_iter().filter(|seq| !damaged.contains(*seq)) {
            if let std::collections::btree_map::Entry::Vacant(place) = wordings.entry(seq) {
                let entry = self.store.entry_once(seq)?;
                let quoted = self.store.places(&entry.refs)?;
                place.insert(Wording::of(entry, quoted).into());
            }
        }
        let passing: Vec<_> =
            wordings.values().filter(|it| wanted.holds(&it.entry)).cloned().collect();
        drop(wordings);

        let state = self.store.state();
        let standings = &state.projection::<Standings>().by_seq;
        let kept = |it: Arc<Wording>| {
            Kept::of(Arc::clone(&it), standings.get(&it.entry.seq)?, &state.visibility)
        };
        let mut lessons: Vec<_> = passing.into_iter().filter_map(kept).collect();
        drop(state);
        lessons.sort_by_cached_key(Kept::rank);
        Ok(lessons)
    }

    pub(crate) fn list(&self, caller: &Caller, query: &LessonQuery) -> Result<Lessons> {
        let (view, names) = (self.store.view(), self.projects.names()?);
        let all = self.read(&caller.readable_for(&self.store, &query.user_id)?)?;
        let in_scope = match query.project.as_deref().filter(|name| *name != "*") {
            Some(project) => Predicate::Any(vec![
                names.entries_of(project),
                Field::Project.is(Filter::NO_PROJECT),
            ]),
            None => Predicate::All(Vec::new()),
        };
        let has_state = |it: &Kept| match &query.state[..] {
            [] if query.review => it.is_current(),
            [] => it.state.is_in_force(),
            states => states.contains(&it.state),
        };
        let wanted = all.iter().filter(|it| {
            in_scope.holds(&it.entry)
                && has_state(it)
                && query.file.as_ref().is_none_or(|path| it.details.is_of_file(path))
                && (query.kind.is_empty() || query.kind.contains(&it.kind))
        });
        let mut lessons =
            wanted.map(|it| self.describe(caller, it, &all, &view)).collect::<Result<Vec<_>>>()?;
        if query.review {
            lessons.retain(|it| urgency(it).is_some() && !it.is_anothers);
            lessons.sort_by_key(urgency);
        } else {
            lessons.sort_by_key(|it| it.kind);
        }
        self.readers.note(caller, view.head, lessons.iter().map(|it| it.seq));
        Ok(Lessons { lessons })
    }

    /// The lesson that has an id or a short id, among those that were read.
    pub(crate) fn find<'a>(&self, id: &TurnId, lessons: &'a [Kept]) -> Result<&'a Kept> {
        let seq = self
            .store
            .seq_of(id)?
            .or(id.as_short())
            .map(|seq| self.store.visibility().latest_copy(seq));
        lessons.iter().find(|it| Some(it.seq()) == seq).ok_or_else(|| {
            Error::NotFound(format!(
                "no lesson has the id {:?}; `loom lessons` lists them",
                id.as_str()
            ))
        })
    }

    pub(crate) fn require_curator(
        &self,
        caller: &Caller,
        lesson: &Kept,
        action: &str,
    ) -> Result<()> {
        caller.require_write(&format!("{action} a lesson"))?;
        let id = TurnId::short(lesson.seq());
        if lesson.standing.by_operator && !caller.is_operator() {
            Err(Error::Forbidden(format!(
                "an operator has confirmed {id}, and only an operator may {action} it"
            )))
        } else if self.access.is_owner_of(caller, &lesson.entry.source) {
            Ok(())
        } else {
            Err(Error::Forbidden(format!(
                "{id} is another person's; only its owner or an operator may {action} it"
            )))
        }
    }

    /// A lesson as a caller gets it. `others` are all that the caller may read.
    pub(crate) fn describe(
        &self,
        caller: &Caller,
        lesson: &Kept,
        others: &[Kept],
        view: &View,
    ) -> Result<Lesson> {
        let Kept { wording, standing, state } = lesson;
        let mut evidence = wording.entry.refs.clone();
        for sighting in standing.sightings.iter().filter(|it| !wording.quoted.contains(it.seq)) {
            evidence.push(self.store.header(sighting.seq)?.turn_id);
        }
        let names = self.projects.names()?;
        let project =
            wording.entry.project.as_ref().map(|_| names.project_of(&wording.entry).to_owned());
        let is_said_elsewhere = |other: &Kept| {
            other.kind == LessonKind::Rule
                && other.state.is_in_force()
                && other.entry.project.is_some()
                && Some(names.project_of(&other.entry)) != project.as_deref()
                && other.terms.shared_with(&wording.terms) == wording.terms.len()
                && other.terms.relation_to(&wording.terms) == Relation::Repeats
        };
        let may_hold_everywhere = *state == LessonState::Active
            && (project.is_none()
                || (wording.kind == LessonKind::Rule && others.iter().any(is_said_elsewhere)));
        let conflicts = others.iter().filter(|other| lesson.may_conflict_with(other));
        Ok(Lesson {
            turn_id: wording.entry.turn_id.clone(),
            seq: lesson.seq(),
            kind: wording.kind,
            state: *state,
            text: wording.text.clone(),
            project,
            evidence,
            found_by: standing.found_by,
            source: wording.entry.source.clone(),
            ts_utc: wording.entry.happened_utc(),
            group: wording.entry.group.clone(),
            user_id: wording.entry.user_id(),
            details: wording.details.clone(),
            sessions: lesson.sessions(),
            told: standing.told,
            repeats: if matches!(wording.kind, LessonKind::Rule | LessonKind::Pitfall) {
                standing.repeats
            } else {
                0
            },
            conflicts: conflicts.map(|other| other.entry.turn_id.clone()).collect(),
            replaced_by: match state {
                LessonState::Replaced => self.store.entry(lesson.seq())?.superseded_by,
                _ => None,
            },
            rewritten: lesson.rewritten(view)?,
            is_anothers: !standing.by_operator
                && !self.access.is_owner_of(caller, &wording.entry.source),
            may_change: self.require_curator(caller, lesson, "change").is_ok(),
            may_hold_everywhere,
        })
    }
}

/// How soon a person should look at a lesson, if at all.
fn urgency(lesson: &Lesson) -> Option<u8> {
    match lesson.state {
        _ if lesson.is_failing() => Some(0),
        _ if !lesson.conflicts.is_empty() => Some(1),
        LessonState::Suggested if lesson.found_by != FoundBy::Import => Some(2),
        LessonState::Suggested => Some(4),
        _ => lesson.may_hold_everywhere.then_some(3),
    }
}
