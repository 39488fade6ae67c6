//! Takes a lesson that somebody asks for. A person's is confirmed, and any other is a proposal, which
//! `evidence` checks.

use loom_schemas::{
    CaptureRules, Entry, Filter, FoundBy, LearnRequest, Learned, LessonDetails, LessonKind,
    LessonState, Name, RejectionKind, TurnId, event_type,
    limits::{LABEL_BYTES, LESSON_BYTES, LESSON_PARTS},
    text::own_words,
};
use loom_store::until_current;
use loom_weave::lessons::{Howto, Instruction, Relation, Terms, decision_in, reads_as_order};

use super::{
    Learner,
    draft::{Added, Draft, Finding, lesson_entry, placed},
    evidence::Support,
};
use crate::{
    Error, Result,
    access::Caller,
    lessons::{Kept, What},
};

impl Learner {
    pub(crate) fn learn(&self, caller: &Caller, request: &LearnRequest) -> Result<Learned> {
        caller.require_write("add a lesson")?;
        let _alone = self.progress.lock();
        let (added, note) = until_current(|| {
            let mut draft = Draft::begin(self)?;
            let taken = draft.take_request(caller, request.clone(), None)?;
            self.access.apply_quota(caller, &mut draft.entries)?;
            Ok::<_, Error>(
                (request.dry_run || draft.is_empty() || draft.store(None)?).then_some(taken),
            )
        })?;
        let (lesson, is_new, replaced) = match added {
            Added::New { lesson, replaced } => (lesson, true, replaced),
            Added::Known(lesson) => (lesson, false, Vec::new()),
        };
        let all = self.lessons.read(&caller.readable_for(&self.store, &lesson.entry.user_id())?)?;
        let restated = all.iter().filter(|old| {
            replaced.contains(&old.entry.turn_id) && lesson.relation_to(old) == Relation::Repeats
        });
        let restated = restated.map(|old| old.entry.turn_id.clone()).collect();
        let stored = all.iter().find(|it| it.entry.turn_id == lesson.entry.turn_id);
        let lesson =
            self.lessons.describe(caller, stored.unwrap_or(&lesson), &all, &self.store.view())?;
        let note = match lesson.state {
            LessonState::Suggested => note,
            LessonState::Forgotten => Some("a person has had this forgotten"),
            _ => None,
        };
        Ok(Learned { lesson, is_new, replaced, restated, note: note.map(Into::into) })
    }
}

impl Draft<'_> {
    /// `queued` is the entry that brought the request, if one did. Also says why the lesson is only suggested.
    pub(super) fn take_request(
        &mut self,
        caller: &Caller,
        mut request: LearnRequest,
        queued: Option<&Entry>,
    ) -> Result<(Added, Option<&'static str>)> {
        let learner = self.learner;
        // A person may correct any lesson by its id, and the correction is then that user's too.
        let readable = match request.found_by {
            FoundBy::Person => caller.readable_of_any_user(),
            _ => caller.readable_for(&self.learner.store, &request.user_id)?,
        };
        let readable = learner.lessons.read(&readable)?;
        let named = request.replaces.iter().map(|id| learner.lessons.find(id, &readable).cloned());
        let named = named.collect::<Result<Vec<_>>>()?;
        let kind = request.kind.or(named.first().map(|old| old.kind));
        let kind = kind.unwrap_or_else(|| match request.found_by {
            FoundBy::Import => kind_of_note(&request.text),
            _ => LessonKind::Rule,
        });
        if request.found_by == FoundBy::Person {
            inherit(&mut request, named.first());
        }
        check(&request)?;
        if learner.projects.ignores(request.project.as_deref()) {
            return Err(Error::Forbidden(CaptureRules::IGNORED.into()));
        }
        let support = self.support_of(caller, kind, &request)?;
        let (finding, note) = self.finding(caller, kind, request, support, queued)?;
        let (replaced, disputed) = self.sort_named(caller, &finding, kind, named, &readable)?;
        let added = self.add(finding, replaced)?;
        if let Added::New { lesson, .. } = &added {
            for old in disputed.iter().filter(|_| lesson.state.is_in_force()) {
                self.change(lesson, What::MayConflict { with: old.entry.turn_id.clone() });
            }
        }
        Ok((added, note))
    }

    fn finding(
        &self,
        caller: &Caller,
        kind: LessonKind,
        request: LearnRequest,
        support: Support,
        queued: Option<&Entry>,
    ) -> Result<(Finding, Option<&'static str>)> {
        let LearnRequest {
            project,
            paths,
            branch,
            group,
            user_id,
            found_by,
            source,
            names_files,
            read_from,
            is_overview,
            ..
        } = request;
        let Support { text, state, evidence, sightings, details, note } = support;
        let names_files = if names_files.is_empty() { details.names_files } else { names_files };
        let details =
            LessonDetails { paths, branch, names_files, read_from, is_overview, ..details };
        let mut new = lesson_entry(kind, text, &details)
            .with_project(project)
            .with_group(group)
            .with_user_id(user_id);
        if !evidence.is_empty() {
            // What a member of a group has worded stays in it, even if it quotes what all may read.
            let own_group = new.group.take();
            new = placed(new, &Vec::from_iter(&evidence));
            new.group = new.group.or(own_group);
        }
        if let Some(queued) = queued {
            new.turn_id = Some(TurnId::derive(&[event_type::LESSON, &queued.turn_id]));
            new.refs.push(queued.turn_id.clone());
        }
        let nameless =
            if matches!(found_by, FoundBy::Agent | FoundBy::Dream) { "agent" } else { "operator" };
        new.source = source.or_else(|| caller.reader().cloned()).or(Some(Name::known(nameless)));
        self.learner.masking.entry(&mut new);
        let mut entry =
            caller.admit(new, self.learner.store.now()).map_err(|refusal| match refusal.kind {
                RejectionKind::Forbidden => Error::Forbidden(refusal.reason),
                _ => Error::Invalid(refusal.reason),
            })?;
        // A rule is its speaker's, whoever noticed it.
        if let Some(speech) = evidence.first().filter(|_| kind == LessonKind::Rule).or(queued) {
            (entry.source, entry.verified, entry.by_operator) =
                (speech.source.clone(), speech.verified, speech.by_operator);
        }
        Ok((Finding { entry, state, found_by, by_operator: caller.is_operator(), sightings }, note))
    }

    /// Parts the lessons that a request would replace into those that it may, and those that it only disputes.
    fn sort_named(
        &self,
        caller: &Caller,
        new: &Finding,
        kind: LessonKind,
        mut named: Vec<Kept>,
        readable: &[Kept],
    ) -> Result<(Vec<Kept>, Vec<Kept>)> {
        if let Some(old) = named.iter().find(|old| !old.is_current()) {
            let problem = format_args!("{} is {} already", TurnId::short(old.seq()), old.state);
            return Err(Error::parameter("replaces", problem));
        } else if named.iter().any(|old| old.entry.group != new.entry.group) {
            return Err(Error::parameter("replaces", "names a lesson of another group"));
        } else if named.iter().any(|old| old.entry.user_id() != new.entry.user_id()) {
            return Err(Error::parameter("replaces", "names a lesson that is not for this user"));
        } else if new.found_by == FoundBy::Person {
            named
                .iter()
                .try_for_each(|old| self.learner.lessons.require_curator(caller, old, "replace"))?;
            return Ok((named, Vec::new()));
        }
        let (scope, terms) =
            (self.scope_of(&new.entry), Terms::of(&new.entry.gist().unwrap_or_default()));
        if new.entry.context.get("is_overview") == Some(true) {
            named.extend(
                readable.iter().filter(|old| old.details.is_overview && old.is_current()).cloned(),
            );
        }
        named.retain(|old| {
            self.scope_of(&old.entry) == scope
                && old.kind == kind
                && old.terms.shared_with(&terms) > 0
        });
        let (replaced, mut disputed): (_, Vec<_>) = named.into_iter().partition(|old| {
            let is_later = new.entry.ts_utc >= old.entry.ts_utc
                || !old.state.is_in_force()
                || old.details.is_overview;
            new.state >= old.state && is_later && self.have_one_owner(&old.entry, &new.entry)
        });
        disputed.retain(|old| old.state.is_in_force() && !old.details.is_overview);
        Ok((replaced, disputed))
    }
}

/// Whoever wrote a note in a file did not say what kind it is.
fn kind_of_note(text: &str) -> LessonKind {
    if reads_as_order(text) {
        LessonKind::Rule
    } else if text.split('`').skip(1).step_by(2).any(|code| Howto::of(code).is_some()) {
        LessonKind::Howto
    } else if decision_in(text).is_some() {
        LessonKind::Decision
    } else if Instruction::is_worded_as_one(text) {
        LessonKind::Rule
    } else {
        LessonKind::Fact
    }
}

/// A person's correction stays where the old lesson is, unless it says otherwise.
fn inherit(request: &mut LearnRequest, old: Option<&Kept>) {
    let Some(old) = old else { return };
    request.group = request.group.take().or_else(|| old.entry.group.clone());
    request.user_id = request.user_id.take().or_else(|| old.entry.user_id());
    request.branch = request.branch.take().or_else(|| old.details.branch.clone());
    if request.paths.is_empty() {
        request.paths.clone_from(&old.details.paths);
    }
    if request.project.is_none() && !request.everywhere {
        request.project.clone_from(&old.entry.project);
        request.everywhere = request.project.is_none();
    }
}

fn check(request: &LearnRequest) -> Result<()> {
    let LearnRequest {
        text,
        project,
        everywhere,
        paths,
        branch,
        group,
        quotes,
        replaces,
        found_by,
        ..
    } = request;
    let LearnRequest { names_files, read_from, user_id, .. } = request;
    let labels = project
        .iter()
        .chain(branch)
        .chain(group)
        .chain(user_id)
        .chain(read_from)
        .chain(paths)
        .chain(names_files);
    let (field, problem) = if own_words(text).is_none() {
        ("text", "is missing; say what the lesson is")
    } else if text.len() > LESSON_BYTES {
        (
            "text",
            "is over 1,000 bytes; say one thing in a lesson, and store a longer text as a note",
        )
    } else if quotes.iter().any(|quote| quote.len() > LESSON_BYTES) {
        ("quotes", "has one of over 1,000 bytes; quote only the sentences that matter")
    } else if [quotes.len(), paths.len(), replaces.len(), names_files.len()]
        .iter()
        .any(|n| *n > LESSON_PARTS)
    {
        ("quotes", "may be at most 16, as may paths, replaces and names_files")
    } else if labels.into_iter().any(|label| label.trim().is_empty() || label.len() > LABEL_BYTES) {
        ("project", "must have from 1 to 4,096 bytes, as must a path, a branch, a group and a user")
    } else if *found_by == FoundBy::Weave {
        ("found_by", "must be person, agent, dream or import")
    } else if *everywhere && project.is_some() {
        ("everywhere", "give that or a project, and not both")
    } else if *everywhere && !matches!(found_by, FoundBy::Person | FoundBy::Import) {
        ("everywhere", "only a person can make a lesson hold in every project")
    } else if !*everywhere
        && project.as_deref().is_none_or(|it| it == "*" || it == Filter::NO_PROJECT)
    {
        ("project", "is missing; name the project that the lesson belongs to")
    } else {
        return Ok(());
    };
    Err(Error::parameter(field, problem))
}
