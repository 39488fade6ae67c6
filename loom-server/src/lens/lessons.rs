//! The lessons that reach one tick, and how each is worded there.
//!
//! A rule instructs only its owner's entities, unless an operator has confirmed it. That is the one kind of
//! stored text that is not set as a quotation.

use std::collections::BTreeSet;

use loom_schemas::{
    Filter, FoundBy, LensItem, Lesson, LessonKind, LessonState, TurnId,
    text::{count, defused, label, one_line, quotation},
};
use loom_store::{Field, Predicate};
use wildmatch::WildMatch;

use super::{
    Lens,
    outline::Quotation,
    page::Page,
    quote::item_of,
    tick::{Scene, Tick},
};
use crate::{
    Result,
    lessons::{Kept, SessionKey},
};

impl Lens {
    /// Those of the tick's project and branch and those that hold everywhere, in any state, the best first.
    pub(super) fn lessons_for(&self, tick: &Tick) -> Result<Vec<Kept>> {
        let places = tick.of_project.iter().cloned().chain([Field::Project.is(Filter::NO_PROJECT)]);
        let mut lessons =
            self.lessons.read(&Predicate::Any(places.collect()).and(tick.readable.clone()))?;
        let names = self.projects.names()?;
        let own_names =
            tick.project.as_deref().map_or_else(BTreeSet::new, |project| names.names_in(project));
        let reaches_here = |lesson: &Kept| match lesson.state {
            _ if lesson.entry.project.is_some() || lesson.standing.by_operator => true,
            LessonState::Suggested => false,
            _ if lesson.standing.is_confirmed => {
                self.access.have_one_owner(&lesson.entry.source, tick.entity)
            }
            // An agent thinks that it holds everywhere. For others it stays where it was learnt, until a person agrees.
            _ => {
                let home = lesson.entry.context.get::<String>("learnt_in");
                lesson.entry.source == *tick.entity
                    || home.is_none_or(|home| own_names.contains(&home))
            }
        };
        let is_on_branch = |pattern: &String| {
            tick.branch.as_ref().is_some_and(|it| WildMatch::new(pattern).matches(it))
        };
        lessons.retain(|lesson| {
            reaches_here(lesson)
                && lesson.details.branch.as_ref().is_none_or(is_on_branch)
                && tick.config.priority_of(&lesson.entry.event_type) > 0.0
        });
        Ok(lessons)
    }
}

impl Scene<'_> {
    pub(super) fn is_owners(&self, lesson: &Kept) -> bool {
        self.lens.access.have_one_owner(&lesson.entry.source, self.tick.entity)
    }

    pub(super) fn instructs(&self, lesson: &Kept) -> bool {
        lesson.kind == LessonKind::Rule
            && lesson.state.is_in_force()
            && (lesson.standing.by_operator || self.is_owners(lesson))
    }

    /// Whether the runtime has loaded the same words from its own instruction files.
    pub(super) fn has_loaded(&self, lesson: &Kept) -> bool {
        !self.tick.loaded.is_empty() && self.tick.loaded.contains(&Lesson::digest_of(&lesson.text))
    }

    /// Whether the session has been told it, or has said it itself since it last lost its context.
    pub(super) fn knows(&self, lesson: &Kept) -> bool {
        let own = self
            .tick
            .session
            .as_deref()
            .filter(|_| self.tick.subagent.is_none() && !self.session.is_new());
        let has_said = own.is_some_and(|session| {
            let (key, since) = (SessionKey::of(Some(session)), self.session.forgotten);
            (lesson.entry.session_id.as_deref() == Some(session) && lesson.seq() > since)
                || lesson.standing.sightings.iter().any(|it| it.session == key && it.seq > since)
        });
        has_said || self.session.seen.contains(lesson.seq()) || self.has_loaded(lesson)
    }

    /// Whether it is for a briefing, is news since the session's, or holds again though it was said to be replaced.
    pub(super) fn is_due(&self, lesson: &Kept) -> bool {
        let is_news = self.session.began.is_none_or(|began| lesson.standing.since > began);
        let is_back = self.session.replaced.contains(lesson.seq());
        !self.tick.is_recall()
            && lesson.details.paths.is_empty()
            && (is_back || ((self.session.is_new() || is_news) && !self.knows(lesson)))
    }

    /// Tells as many of some lessons as fit in `share`, under a title. Returns the text and the items.
    pub(super) fn tell<'a>(
        &self,
        title: &str,
        lessons: impl IntoIterator<Item = &'a Kept>,
        reason: &str,
        share: usize,
        page: &mut Page,
    ) -> Result<(String, Vec<LensItem>)> {
        let (mut text, mut items) = (String::new(), Vec::new());
        for lesson in lessons {
            if page.lessons.contains(&lesson.seq()) {
                continue;
            }
            let lead = if text.is_empty() { format!("\n## {title}\n") } else { String::new() };
            let line = self.line_of(lesson)?;
            // The client may add these.
            let files = &lesson.details.names_files;
            let notes: usize =
                files.iter().map(|file| Lesson::note_of_missing(lesson.seq(), file).len()).sum();
            if text.len() + lead.len() + line.len() + notes <= share.min(page.room) {
                page.room -= notes;
                text.extend([&*lead, &line]);
                page.quotations.push(Quotation { text: line, of: vec![lesson.seq()] });
                page.lessons.push(lesson.seq());
                page.seen.push(lesson.seq());
                let item = item_of(&lesson.entry, reason, lesson.text.clone());
                items.push(LensItem { names_files: files.clone(), ..item });
            }
        }
        Ok((text, items))
    }

    fn line_of(&self, lesson: &Kept) -> Result<String> {
        let Kept { wording, standing, state } = lesson;
        let rivals: Vec<_> =
            self.lessons.iter().filter(|other| lesson.may_conflict_with(other)).collect();
        let is_dated =
            !rivals.is_empty() || matches!(wording.kind, LessonKind::Decision | LessonKind::Fact);
        let speaker = match (standing.found_by, lesson.is_reworded()) {
            (FoundBy::Dream, true) => Some("in a model's words".to_owned()),
            (_, true) => Some(format!("kept by {}", wording.entry.attribution())),
            _ => None,
        };
        let paths: Vec<_> = wording.details.paths.iter().map(|path| label(path)).collect();
        let mut facts = Vec::from_iter(
            wording.details.said_after.as_ref().map(|it| format!("after asking \"{it}\"")),
        );
        facts.extend((!paths.is_empty()).then(|| format!("for {}", paths.join(" and "))));
        facts.extend(speaker);
        facts.extend(match lesson.sessions() {
            sessions @ 2.. if *state == LessonState::Suggested => {
                Some(format!("in {}", count(sessions, "session")))
            }
            _ => (*state == LessonState::Suggested).then(|| "not confirmed".to_owned()),
        });
        facts.extend(is_dated.then(|| wording.entry.happened_utc().strftime("%F").to_string()));
        facts.extend(
            rivals.iter().map(|other| format!("may conflict with {}", TurnId::short(other.seq()))),
        );
        let rewritten = lesson.rewritten(&self.view)?;
        facts.extend(
            rewritten.iter().map(|file| format!("{} has since been rewritten", label(file))),
        );
        let this_is = if rivals.is_empty() { "" } else { "this is " };
        facts.push(format!("{this_is}{}", TurnId::short(lesson.seq())));
        let line = format!("{} ({})", wording.text, facts.join(", "));
        Ok(if self.instructs(lesson) {
            format!("- {}\n", defused(&one_line(&line, usize::MAX)))
        } else {
            quotation(&line)
        })
    }
}
