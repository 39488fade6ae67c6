//! What a tick may draw on, and why.

use loom_schemas::{Entry, Filter, GIT_RUNTIME, LESSON_RUNTIME, Level, Name, event_type};
use loom_store::{Field, Predicate, Selection, StoreError, View, mentions};
use std::collections::BTreeMap;

use super::{history::SessionHistory, tick::Tick};

/// How much it counts that an entry is of the tick's project, or of something watched.
const OWN_PROJECT: f64 = 1.5;
const WATCHED: f64 = 1.25;

/// The types that a thread sums up, or that only tell how a session stands.
const NO_MEMORIES: [&str; 7] = [
    event_type::PROMPT,
    event_type::MODEL_RESPONSE,
    event_type::TOOL_CALL,
    event_type::CRON_TICK,
    event_type::INTERRUPT,
    event_type::USAGE,
    event_type::WORKING_COPY,
];

/// One way to pass the filter.
struct Way {
    test: Predicate,
    reason: String,
    nearness: f64,
}

pub(super) struct LensFilter<'a> {
    tick: &'a Tick<'a>,
    ways: Vec<Way>,
}

impl<'a> LensFilter<'a> {
    pub(super) fn new(tick: &'a Tick<'a>) -> Self {
        let watch = &tick.config.watch;
        let way = |test, reason: &str, nearness| Way { test, reason: reason.to_owned(), nearness };
        let has_project = !Field::Project.is(Filter::NO_PROJECT);
        let projects = Field::Project.like_any(&watch.projects).and(has_project);
        let mut ways = vec![
            way(knowledge(), "shared knowledge", 1.0),
            way(Field::Source.is(tick.entity), "your own, from another session", 1.0),
            way(Field::Source.like_any(&watch.sources), "a source that you watch", WATCHED),
            way(
                Predicate::Any(tick.of_project.iter().cloned().collect()),
                "this project",
                OWN_PROJECT,
            ),
            way(projects, "a project that you watch", 1.0),
        ];
        ways.extend(watch.terms.iter().map(|term| {
            let reason = format!("mentions {term:?}, which you watch");
            way(Predicate::Mentions(term.clone()), &reason, WATCHED)
        }));
        Self { tick, ways }
    }

    /// What passes the filter.
    pub(super) fn inside(&self) -> Predicate {
        // A repository's history is for recall, and is no news.
        let history = (!self.is_weighted(event_type::COMMIT)).then_some(GIT_RUNTIME);
        (self.allowed().and(!self.this_session()).and(self.passes()))
            .and(!Field::Runtime.among(history))
    }

    /// What recall may draw on. Relevance lets in an entry that has no project.
    pub(super) fn in_reach(&self) -> Predicate {
        // Within a project, all that is allowed passes one way or the other.
        if self.tick.project.is_some() {
            return self.allowed();
        }
        self.allowed()
            .and(Predicate::Any(vec![self.passes(), Field::Project.is(Filter::NO_PROJECT)]))
    }

    /// Of that, the threads and whatever was written to be remembered, unless the session has them in mind.
    pub(super) fn memories(&self, session: &SessionHistory) -> Predicate {
        self.in_reach().and(!self.in_context(session)).and(!Field::EventType.among(NO_MEMORIES))
    }

    /// The session's own entries, since it last lost its context.
    pub(super) fn in_context(&self, session: &SessionHistory) -> Predicate {
        match session.forgotten {
            0 => self.this_session(),
            seq => self.this_session().and(Predicate::After(seq)),
        }
    }

    /// Whether an entry is of the tick's project, if that names one.
    pub(super) fn is_of_project(&self, entry: &Entry) -> bool {
        self.tick.of_project.as_ref().is_none_or(|project| project.holds(entry))
    }

    /// What a surprise may be.
    pub(super) fn outside(&self) -> Predicate {
        let outside = self
            .allowed()
            .and(!self.this_session())
            .and(Field::Level.is(&Level::RAW))
            .and(!self.passes());
        match self.tick.project {
            // Every project in scope passes. Saying so spares reading all their entries to find that out.
            Some(_) => outside.and(Field::Project.is(Filter::NO_PROJECT)),
            None => outside,
        }
    }

    /// For each of these, the first way in which it passes, and the nearness of the nearest.
    pub(super) fn reasons(
        &self,
        view: &View,
        seqs: &[u64],
    ) -> Result<BTreeMap<u64, (&str, f64)>, StoreError> {
        let mut reasons = BTreeMap::new();
        // The index knows what an entry mentions, however large that is.
        view.with_postings(&Selection::with_history(Predicate::All(Vec::new())), |postings| {
            let documents = postings.with_seqs(seqs)?;
            for way in &self.ways {
                let passing = documents.iter().zip(postings.which(&documents, &way.test)?);
                for (document, _) in passing.filter(|(_, passes)| *passes) {
                    let (_, nearness) =
                        reasons.entry(document.position.seq).or_insert((&*way.reason, 0.0));
                    *nearness = way.nearness.max(*nearness);
                }
            }
            Ok(())
        })?;
        for seq in seqs {
            reasons.entry(*seq).or_insert(("passes your filter", 1.0));
        }
        Ok(reasons)
    }

    pub(super) fn passes_only_by_term(&self, entry: &Entry) -> bool {
        let mut others = self.ways.iter().filter(|way| !matches!(way.test, Predicate::Mentions(_)));
        !others.any(|way| way.test.holds(entry))
    }

    pub(super) fn has_term(&self, text: &str) -> bool {
        self.tick.config.watch.terms.iter().any(|term| mentions(text, term))
    }

    /// Mentions a watched term.
    pub(super) fn mentions(&self) -> Predicate {
        Predicate::Any(
            self.tick.config.watch.terms.iter().cloned().map(Predicate::Mentions).collect(),
        )
    }

    /// Of a type with a raised priority.
    pub(super) fn urgent(&self) -> Predicate {
        self.types_with(|priority| priority > 1.0)
    }

    pub(super) fn working_copies(&self) -> Predicate {
        self.in_scope().and(self.own(event_type::WORKING_COPY))
    }

    pub(super) fn this_session(&self) -> Predicate {
        Field::Source.is(self.tick.entity).and(Field::Session.among(&self.tick.session))
    }

    /// The weight of a type from a source. It also applies to each line of a thread.
    pub(super) fn priority(&self, event_type: &Name, source: &Name) -> f64 {
        let is_handover = source == self.tick.entity && event_type == event_type::WORKING_COPY;
        if is_handover || (event_type == event_type::REANCHOR && !self.wants_reanchors()) {
            return 0.0;
        }
        self.tick.config.priority_of(event_type)
    }

    fn passes(&self) -> Predicate {
        Predicate::Any(self.ways.iter().map(|way| way.test.clone()).collect())
    }

    /// What is neither shut out, nor another project's, nor a lesson or a signal, which have their own ways.
    fn allowed(&self) -> Predicate {
        let reanchors = (!self.wants_reanchors()).then_some(event_type::REANCHOR);
        self.in_scope()
            .and(!Predicate::bookkeeping())
            .and(!self.own(event_type::WORKING_COPY))
            .and(!self.types_with(|priority| priority <= 0.0))
            .and(!Field::EventType.among(reanchors.into_iter().chain([event_type::LESSON_REQUEST])))
            .and(!Field::EventType.among(event_type::SIGNALS))
            .and(!Field::Runtime.is(LESSON_RUNTIME))
    }

    pub(super) fn in_scope(&self) -> Predicate {
        let Some(of_project) = &self.tick.of_project else {
            return self.tick.readable.clone();
        };
        Predicate::Any(vec![
            of_project.clone(),
            Field::Project.is(Filter::NO_PROJECT),
            Field::Project.like_any(&self.tick.config.watch.projects),
        ])
        .and(self.tick.readable.clone())
    }

    /// Every session records one, so they are left out unless the lens gives them a priority.
    fn wants_reanchors(&self) -> bool {
        self.is_weighted(event_type::REANCHOR)
    }

    fn is_weighted(&self, event_type: &str) -> bool {
        self.tick.config.priority.keys().any(|name| name == event_type)
    }

    fn own(&self, event_type: &str) -> Predicate {
        Field::Source.is(self.tick.entity).and(Field::EventType.is(event_type))
    }

    fn types_with(&self, test: impl Fn(f64) -> bool) -> Predicate {
        let config = &self.tick.config;
        Field::EventType.among(config.weighted_types().filter(|it| test(config.priority_of(it))))
    }
}

/// Level 2 and up.
pub(super) fn knowledge() -> Predicate {
    Field::Level.among([Level::GROUP, Level::FLEET, Level::BASE])
}
