//! Reads what is new in the log, in batches, and keeps the lessons in it.

use loom_schemas::{Entry, FoundBy, LearnRequest, LessonKind, LessonState, event_type};
use loom_store::{Field, Predicate, until_current};
use loom_weave::lessons::reads_as_order;

use super::{
    Learner,
    draft::{Draft, Finding},
    recent::Recents,
};
use crate::{Error, Result, lessons::Standings};

const BATCH_ENTRIES: usize = 2000;
/// A pass that finds nothing writes nothing, until a restart would have to read this much again.
const UNRECORDED_ENTRIES: u64 = 20_000;
const READ_TYPES: [&str; 7] = [
    event_type::PROMPT,
    event_type::THREAD,
    event_type::COMMIT,
    event_type::COORDINATION,
    event_type::LEARNING,
    event_type::LESSON,
    event_type::LESSON_REQUEST,
];

/// How far this server's passes have got.
#[derive(Default)]
pub(crate) struct Progress {
    read_until: u64,
    recents: Recents,
}

impl Learner {
    /// Returns once all that is stored by now has been read.
    pub(crate) fn catch_up(&self) -> Result<()> {
        let end = self.store.state().counts.last;
        while !self.store.stopping().is_cancelled() {
            let mut progress = self.progress.lock();
            self.store.despite_damage(|| until_current(|| self.read_batch(&mut progress, end)))?;
            if progress.read_until >= end {
                break;
            }
        }
        Ok(())
    }

    /// `None` if the lessons changed meanwhile.
    fn read_batch(&self, progress: &mut Progress, end: u64) -> Result<Option<()>> {
        let recorded = self.store.projection::<Standings>().read_until;
        // Another server has read on, so this one has missed what came up there.
        if recorded > progress.read_until {
            *progress = Progress { read_until: recorded, ..Progress::default() };
        }
        if progress.read_until >= end {
            return Ok(Some(()));
        }
        let (view, start) = (self.store.view(), progress.read_until);
        let new = Field::EventType.among(READ_TYPES).and(Predicate::After(start));
        let seqs = view.seqs(new, BATCH_ENTRIES, |_| true)?;
        let until = seqs.max().filter(|_| seqs.len() == BATCH_ENTRIES as u64).unwrap_or(view.head);
        let is_due = until - recorded >= UNRECORDED_ENTRIES;
        if !seqs.is_empty() || is_due {
            // A batch that fails must not be remembered as read.
            let mut recents = std::mem::take(&mut progress.recents);
            let mut draft = Draft::begin(self)?;
            let current = seqs.iter().filter(|seq| draft.view.is_current(*seq));
            let mut entries =
                current.map(|seq| self.store.entry_once(seq)).collect::<Result<Vec<_>, _>>()?;
            // An import brings sessions in any order.
            entries.sort_by_key(Entry::happened_utc);
            for entry in &entries {
                draft.read(entry, &mut recents, start)?;
            }
            if (is_due || !draft.is_empty()) && !draft.store(Some(until))? {
                return Ok(None);
            }
            progress.recents = recents.trimmed();
        }
        progress.read_until = until;
        Ok(Some(()))
    }
}

impl Draft<'_> {
    fn read(&mut self, entry: &Entry, recents: &mut Recents, start: u64) -> Result<()> {
        match entry.event_type.as_str() {
            event_type::LESSON_REQUEST => self.read_request(entry),
            event_type::LEARNING | event_type::LESSON => self.adopt(entry),
            // Only a person may make a lesson that holds in every project.
            _ if entry.project.is_none() => Ok(()),
            event_type::PROMPT if entry.is_from_script() => self.withdraw_rules_of(entry),
            event_type::PROMPT => self.read_prompt(entry, recents.of(entry, self, start)?),
            event_type::THREAD if self.learner.store.is_derived(entry.seq) => {
                let lines = entry.thread().map(|thread| thread.lines).unwrap_or_default();
                self.read_reasons(entry, &lines)?;
                self.read_steps(entry, &lines, recents.of(entry, self, start)?)
            }
            event_type::COMMIT => self.read_commit(entry),
            event_type::COORDINATION => self.withdraw_rules_of(entry),
            _ => Ok(()),
        }
    }

    /// Makes a lesson of an entry as it stands: a fact of `loom agent`'s, or another loom's lesson, which a
    /// file brought and so is only a suggestion.
    fn adopt(&mut self, entry: &Entry) -> Result<()> {
        let is_agents =
            entry.provenance.get::<String>("written_by").as_deref() == Some("loom agent");
        let (state, found_by) = if entry.is_lesson() && entry.exported_with("hash").is_some() {
            (LessonState::Suggested, FoundBy::Import)
        } else if entry.event_type == event_type::LEARNING && is_agents {
            let is_order = reads_as_order(&entry.gist().unwrap_or_default());
            (if is_order { LessonState::Suggested } else { LessonState::Active }, FoundBy::Agent)
        } else {
            return Ok(());
        };
        let finding = Finding {
            entry: entry.clone(),
            state,
            found_by,
            by_operator: false,
            sightings: Vec::new(),
        };
        self.add(finding, Vec::new()).map(drop)
    }

    /// Carries out a request that was queued. Its entry's marks say who made it.
    fn read_request(&mut self, entry: &Entry) -> Result<()> {
        let Some(mut request) = entry.raw.as_ref().and_then(loom_schemas::Json::to::<LearnRequest>)
        else {
            return Ok(());
        };
        if request.found_by == FoundBy::Person && !entry.by_person {
            request.found_by = FoundBy::Agent;
        }
        request.source = Some(entry.source.clone());
        let access = &self.learner.access;
        let caller = access.as_entity(&entry.source, entry.by_operator || access.is_open());
        match self.take_request(&caller, request, Some(entry)) {
            Err(
                error @ (Error::Invalid(_)
                | Error::Forbidden(_)
                | Error::NotFound(_)
                | Error::TooLarge(_)),
            ) => {
                tracing::warn!(%error, seq = entry.seq, "a queued lesson was refused");
                Ok(())
            }
            taken => taken.map(drop),
        }
    }

    /// A hook may take a timer's or a script's prompt for a person's, until the transcript tells otherwise.
    fn withdraw_rules_of(&mut self, revision: &Entry) -> Result<()> {
        let earlier = self.learner.store.places(&revision.supersedes)?;
        let scope = self.scope_of(revision);
        let rules = self.lessons(&scope, LessonKind::Rule).filter(|rule| {
            rule.is_current() && !rule.standing.is_confirmed && !rule.quoted.is_disjoint(&earlier)
        });
        let ids: Vec<_> = rules.map(|rule| rule.entry.turn_id.clone()).collect();
        self.withdrawn.extend(ids);
        Ok(())
    }
}
