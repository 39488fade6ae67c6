//! Changes to the lessons that are worked out on one view, and stored together or not at all.

use std::{collections::HashMap, sync::Arc};

use loom_schemas::{
    Entry, Filter, FoundBy, Json, LESSON_RUNTIME, Lesson, LessonDetails, LessonKind, LessonState,
    Level, Name, NewEntry, TurnId, event_type,
};
use loom_store::{CatalogState, Predicate, StoreError, SystemRecord, View, in_place_of};
use loom_weave::lessons::Relation;

use super::Learner;
use crate::{
    Result,
    lessons::{Change, KIND, Kept, LessonsChanged, Sighting, Standing, Standings, What, Wording},
    projects::ProjectNames,
};

/// What two lessons, or a lesson and its evidence, must have in common.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Scope {
    pub(super) project: String,
    group: Option<String>,
    user: Option<String>,
}

/// A lesson that is yet to be held against the others.
pub(super) struct Finding {
    pub(super) entry: Entry,
    pub(super) state: LessonState,
    pub(super) found_by: FoundBy,
    pub(super) by_operator: bool,
    pub(super) sightings: Vec<Sighting>,
}

/// What became of a finding.
pub(super) enum Added {
    New {
        lesson: Kept,
        replaced: Vec<TurnId>,
    },
    /// This one says the same, or has overruled it since. It may have been forgotten.
    Known(Kept),
}

pub(super) struct Draft<'a> {
    pub(super) learner: &'a Learner,
    pub(super) view: View<'a>,
    pub(super) names: Arc<ProjectNames>,
    last_change: u64,
    /// With the changes so far. A new lesson's `seq` is 0.
    lessons: HashMap<Scope, Vec<Kept>>,
    pub(super) entries: Vec<Entry>,
    changes: Vec<Change>,
    /// Lessons whose evidence has turned out to be no person's.
    pub(super) withdrawn: Vec<TurnId>,
}

impl Finding {
    /// A lesson that the weave quotes from `evidence`, the first of which gives it its place and its time.
    /// `nth` tells it from others of that entry.
    pub(super) fn quoting(
        evidence: &[&Entry],
        nth: usize,
        (kind, state): (LessonKind, LessonState),
        text: String,
        details: &LessonDetails,
        draft: &Draft,
    ) -> Self {
        let first = evidence[0];
        let id =
            TurnId::derive(&[event_type::LESSON, &first.turn_id, &format!("{kind} {state} {nth}")]);
        let new = placed(lesson_entry(kind, text, details), evidence).with_turn_id(id);
        let entry =
            Entry { by_person: false, ..in_place_of(first, new, draft.learner.store.now()) };
        let mut sightings: Vec<Sighting> = Vec::new();
        for sighting in evidence.iter().map(|entry| Sighting::of(entry)) {
            sightings
                .extend(sightings.iter().all(|it| it.is_apart_from(sighting)).then_some(sighting));
        }
        Self { entry, state, found_by: FoundBy::Weave, by_operator: false, sightings }
    }
}

pub(super) fn lesson_entry(kind: LessonKind, text: String, details: &LessonDetails) -> NewEntry {
    let mut entry = NewEntry::default()
        .with_event_type(Name::known(event_type::LESSON))
        .with_runtime(Name::known(LESSON_RUNTIME))
        .with_content(text);
    entry.context = Json::of(details).to().unwrap_or_default();
    entry.context.set(KIND, &kind);
    entry
}

/// Gives a lesson its evidence, and the project, the group, the user and the time of the first of that.
pub(super) fn placed(mut lesson: NewEntry, evidence: &[&Entry]) -> NewEntry {
    let first = evidence[0];
    first.checkout().inspect(|id| lesson.provenance.set("checkout", id));
    for entry in evidence {
        lesson.refs.extend((!lesson.refs.contains(&entry.turn_id)).then(|| entry.turn_id.clone()));
    }
    lesson
        .with_project(first.project.clone())
        .with_group(first.group.clone())
        .with_user_id(first.user_id())
        .with_ts_utc(first.happened_utc())
}

impl<'a> Draft<'a> {
    pub(super) fn begin(learner: &'a Learner) -> Result<Self> {
        let last_change = learner.store.projection::<Standings>().last_change;
        let (entries, changes, withdrawn, lessons) = Default::default();
        let (view, names) = (learner.store.view(), learner.projects.names()?);
        let mut draft =
            Self { learner, view, names, last_change, lessons, entries, changes, withdrawn };
        for lesson in learner.lessons.read(&Predicate::All(Vec::new()))? {
            draft.lessons.entry(draft.scope_of(&lesson.entry)).or_default().push(lesson);
        }
        Ok(draft)
    }

    pub(super) fn scope_of(&self, entry: &Entry) -> Scope {
        Scope {
            project: self.names.project_of(entry).into(),
            group: entry.group.clone(),
            user: entry.user_id(),
        }
    }

    /// The lessons of one scope and kind, less those that are replaced.
    pub(super) fn lessons(&self, scope: &Scope, kind: LessonKind) -> impl Iterator<Item = &Kept> {
        let all = self.lessons.get(scope).into_iter().flatten();
        all.filter(move |it| it.kind == kind && it.state != LessonState::Replaced)
    }

    pub(super) fn have_one_owner(&self, one: &Entry, other: &Entry) -> bool {
        one.source == other.source || self.learner.access.have_one_owner(&one.source, &other.source)
    }

    /// Notes that a lesson has come up again, unless that session is counted already.
    pub(super) fn sight(&mut self, lesson: &Kept, sighting: Sighting) {
        if lesson.is_current()
            && self.current(lesson).is_some_and(|it| it.standing.is_new(sighting))
        {
            self.change(lesson, What::Seen(sighting));
        }
    }

    pub(super) fn change(&mut self, lesson: &Kept, what: What) {
        if let Some(current) = self.current(lesson) {
            current.standing.apply(&what, 0);
        }
        self.changes.push(Change { lesson: lesson.entry.turn_id.clone(), what });
    }

    fn current(&mut self, lesson: &Kept) -> Option<&mut Kept> {
        let peers = self.lessons.get_mut(&self.scope_of(&lesson.entry))?;
        peers.iter_mut().find(|it| it.entry.turn_id == lesson.entry.turn_id)
    }

    /// Keeps a finding, in place of `replaced` and of whatever it reverses, unless it is known.
    pub(super) fn add(&mut self, finding: Finding, mut replaced: Vec<Kept>) -> Result<Added> {
        let Finding { mut entry, state, found_by, by_operator, mut sightings } = finding;
        let store = &self.learner.store;
        let unconfirmed = state.min(LessonState::Active);
        let wording = Wording::of(entry.clone(), store.places(&entry.refs)?).into();
        let mut new = Kept { wording, standing: Standing::new(unconfirmed, found_by, 0), state };
        // It was found before, and has been erased or has gone with its evidence.
        let stored = store.seq_of(&entry.turn_id)?;
        if stored.is_some_and(|seq| {
            !self.view.is_current(seq) || store.projection::<Standings>().has(seq)
        }) {
            return Ok(Added::Known(Kept { state: LessonState::Forgotten, ..new }));
        }

        let (scope, mut conflicts) = (self.scope_of(&entry), Vec::new());
        let is_peer = |old: &&Kept| {
            (old.details.paths == new.details.paths && old.details.branch == new.details.branch)
                && (old.kind != LessonKind::Rule || self.have_one_owner(&old.entry, &entry))
                && replaced.iter().all(|it| it.entry.turn_id != old.entry.turn_id)
        };
        let peers: Vec<_> = self.lessons(&scope, new.kind).filter(is_peer).cloned().collect();
        for old in peers {
            let is_anothers =
                old.state.is_in_force() && !by_operator && !self.have_one_owner(&old.entry, &entry);
            match verdict(&new, &old) {
                Verdict::Overrules if is_anothers => conflicts.push(old.entry.turn_id.clone()),
                Verdict::Restates if is_anothers => {}
                // Only a new entry can take the place of those that a request names.
                Verdict::Known
                    if !replaced.is_empty()
                        && old.is_current()
                        && old.state <= state
                        && !is_anothers =>
                {
                    sightings.extend(&old.standing.sightings);
                    replaced.push(old);
                }
                Verdict::Known => {
                    for sighting in sightings {
                        self.sight(&old, sighting);
                    }
                    return Ok(Added::Known(old));
                }
                Verdict::Outdated => return Ok(Added::Known(old)),
                Verdict::Restates => {
                    sightings.extend(&old.standing.sightings);
                    replaced.push(old);
                }
                Verdict::Overrules => replaced.push(old),
                Verdict::MayConflict => conflicts.push(old.entry.turn_id.clone()),
                Verdict::Apart => {}
            }
        }

        conflicts.extend(self.rivals_everywhere(&new, &scope));

        for old in &replaced {
            self.current(old).into_iter().for_each(|it| it.state = LessonState::Replaced);
        }
        let replaced: Vec<_> = replaced.iter().map(|old| old.entry.turn_id.clone()).collect();
        // An entry that is a lesson as it stands is stored already.
        if entry.seq == 0 {
            entry.level = level_of(&entry);
            entry.supersedes.clone_from(&replaced);
            self.entries.push(entry);
        }
        self.lessons.entry(scope).or_default().push(new.clone());
        self.change(&new, What::Kept { state: unconfirmed, found_by });
        if state == LessonState::Confirmed {
            self.change(&new, What::Confirmed { by_operator });
        }
        for sighting in sightings {
            self.sight(&new, sighting);
        }
        for with in conflicts {
            self.change(&new, What::MayConflict { with });
        }
        new = self.current(&new).map_or(new, |it| it.clone());
        Ok(Added::New { lesson: new, replaced })
    }

    /// Marks the lessons in force that one goes against, as it comes into force itself.
    pub(super) fn mark_conflicts(&mut self, lesson: &Kept) {
        let scope = self.scope_of(&lesson.entry);
        let rivals = self.lessons(&scope, lesson.kind).filter(|other| {
            other.state.is_in_force()
                && !lesson.may_conflict_with(other)
                && matches!(lesson.relation_to(other), Relation::Reverses | Relation::MayConflict)
        });
        for with in rivals.map(|it| it.entry.turn_id.clone()).collect::<Vec<_>>() {
            self.change(lesson, What::MayConflict { with });
        }
    }

    /// A project's rule may be an exception to one that holds in all, and so replaces none of those.
    fn rivals_everywhere(&self, new: &Kept, scope: &Scope) -> Vec<TurnId> {
        let everywhere = Scope { project: Filter::NO_PROJECT.into(), ..scope.clone() };
        let rivals = self.lessons(&everywhere, LessonKind::Rule).filter(|old| {
            (new.kind == LessonKind::Rule && *scope != everywhere)
                && (new.state.is_in_force() && old.state.is_in_force())
                && new.relation_to(old) == Relation::Reverses
        });
        rivals.map(|old| old.entry.turn_id.clone()).collect()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.withdrawn.is_empty()
    }

    /// Returns whether it is stored. If not, it must be worked out again.
    pub(super) fn store(self, read_until: Option<u64>) -> Result<bool> {
        let Self {
            learner: Learner { store, .. },
            view,
            last_change,
            mut entries,
            changes,
            withdrawn,
            ..
        } = self;
        let record =
            LessonsChanged { changes, read_until }.to_entry(&Name::bookkeeper(), store.now());
        // A crash can keep any first part of these. With the record last, no lesson is half made.
        entries.push(Entry { supersedes: withdrawn, ..record });
        let head = view.head;
        let still_holds = Box::new(move |state: &CatalogState| {
            state.projection::<Standings>().last_change == last_change
                && state.visibility.last_take_back <= head
        });
        match store.append_if(entries, still_holds).wait() {
            Err(StoreError::Outdated) => Ok(false),
            appended => Ok(appended.map(|_| true)?),
        }
    }
}

/// What a new lesson means for an old one of the same scope and kind.
enum Verdict {
    Known,
    /// The old one is the later word, and says otherwise.
    Outdated,
    /// It says the same with more authority.
    Restates,
    Overrules,
    MayConflict,
    Apart,
}

fn verdict(new: &Kept, old: &Kept) -> Verdict {
    let is_persons = new.standing.found_by == FoundBy::Person;
    let relation = new.relation_to(old);
    if old.state == LessonState::Forgotten {
        let has_same_evidence = !old.quoted.is_disjoint(&new.quoted);
        let is_said_anew =
            new.kind == LessonKind::Rule && new.state.is_in_force() && !has_same_evidence;
        let is_it =
            relation == Relation::Repeats || (has_same_evidence && new.terms.is_like(&old.terms));
        return if is_it && !is_persons && !is_said_anew { Verdict::Known } else { Verdict::Apart };
    }
    let is_stored = new.seq() != 0;
    let may_replace = new.state >= old.state && old.state != LessonState::Confirmed && !is_stored;
    match relation {
        Relation::Repeats if is_stored => Verdict::Apart,
        Relation::Repeats if new.state > old.state => Verdict::Restates,
        // A person's new wording may matter in ways that its terms do not show.
        Relation::Repeats
            if is_persons && Lesson::digest_of(&new.text) != Lesson::digest_of(&old.text) =>
        {
            Verdict::Apart
        }
        Relation::Repeats => Verdict::Known,
        Relation::Reverses
            if !is_persons && old.state.is_in_force() && old.entry.ts_utc > new.entry.ts_utc =>
        {
            Verdict::Outdated
        }
        Relation::Reverses if may_replace && new.state.is_in_force() => Verdict::Overrules,
        // Only what a person has said is worth setting beside a lesson in force.
        Relation::Reverses
            if old.state.is_in_force() && new.standing.found_by == FoundBy::Weave =>
        {
            Verdict::MayConflict
        }
        Relation::Reverses | Relation::MayConflict
            if old.state.is_in_force() && new.state.is_in_force() =>
        {
            Verdict::MayConflict
        }
        _ => Verdict::Apart,
    }
}

fn level_of(lesson: &Entry) -> Level {
    match (&lesson.group, &lesson.project) {
        (Some(_), _) => Level::GROUP,
        (None, Some(_)) => Level::FLEET,
        (None, None) => Level::BASE,
    }
}
