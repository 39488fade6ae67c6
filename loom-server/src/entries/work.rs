//! Sums entries up by their session, and by the files that they changed.

use std::{cmp::Reverse, collections::BTreeMap};

use loom_schemas::{
    ChangedFile, ChangedFiles, Entry, Filter, Order, SessionQuery, SessionSummary, Sessions,
    event_type, text::one_line,
};
use loom_store::{Field, Predicate, Sort, View};
use loom_weave::subject::is_trivial;
use roaring::RoaringTreemap;

use super::Entries;
use crate::{Result, access::Caller};

const SESSIONS: usize = 20;
/// So many of a session's first prompts are tried for a title.
const PROMPTS: usize = 4;
const TITLE_BYTES: usize = 200;
/// So many entries are looked through at once, for the next session.
const BATCH: usize = 256;
const TASKS: usize = 500;
const FILES: usize = 100;

impl Entries {
    pub(crate) fn sessions(&self, caller: &Caller, query: &SessionQuery) -> Result<Sessions> {
        self.store.despite_damage(|| self.try_sessions(caller, query))
    }

    fn try_sessions(&self, caller: &Caller, query: &SessionQuery) -> Result<Sessions> {
        let (view, mut selection) = self.open(caller, &query.filter)?;
        let is_oldest_first = query.order == Some(Order::OldestFirst);
        let sort = if is_oldest_first { Sort::OldestFirst } else { Sort::NewestFirst };
        selection.predicate =
            selection.predicate.and(Field::Session.like_any(["*"])).and(!Predicate::bookkeeping());
        let readable = caller.readable_for(&self.store, &query.filter.user_id)?;
        let (mut sessions, mut listed) = (Vec::new(), RoaringTreemap::new());
        loop {
            let is_new =
                |seq| !listed.contains(seq) && !self.store.visibility().derived.live.contains(seq);
            let batch = view.positions(&selection, sort, BATCH, |it| is_new(it.seq))?;
            for seq in batch.iter().map(|it| it.seq) {
                if !listed.insert(seq) {
                    continue;
                }
                if sessions.len() == query.limit.unwrap_or(SESSIONS) {
                    return Ok(Sessions { sessions, has_more: true });
                }
                sessions.extend(self.summary(
                    caller,
                    (&view, &readable),
                    &self.store.entry(seq)?,
                    &mut listed,
                )?);
            }
            if batch.len() < BATCH {
                return Ok(Sessions { sessions, has_more: false });
            }
        }
    }

    /// Of an entry's session, whose entries it adds to `listed`.
    fn summary(
        &self,
        caller: &Caller,
        (view, readable): (&View, &Predicate),
        entry: &Entry,
        listed: &mut RoaringTreemap,
    ) -> Result<Option<SessionSummary>> {
        let own = (Field::Session.among(&entry.session_id))
            .and(Field::Source.is(&entry.source))
            .and(readable.clone());
        let is_counted = |seq| !self.store.visibility().derived.live.contains(seq);
        let all = view.positions(&own.clone().into(), Sort::OldestFirst, usize::MAX, |it| {
            is_counted(it.seq)
        })?;
        listed.extend(all.iter().map(|it| it.seq));
        let (Some(first), Some(last)) = (all.first(), all.last()) else { return Ok(None) };
        let prompts = view.entries(
            own.and(Field::EventType.is(event_type::PROMPT)),
            Sort::OldestFirst,
            PROMPTS,
        )?;
        let first = self.store.entry(first.seq)?;
        let has_subject = |prompt: &&Entry| prompt.gist().is_some_and(|text| !is_trivial(&text));
        let title = prompts.iter().find(has_subject).or(prompts.first()).unwrap_or(&first);
        self.readers.note(caller, view.head, [title.seq]);
        let names = self.projects.names()?;
        Ok(Some(SessionSummary {
            session_id: entry.session_id.clone().unwrap_or_default(),
            source: entry.source.clone(),
            project: entry.project.as_ref().map(|_| names.project_of(entry).into()),
            started_utc: first.ts_utc,
            last_utc: self.store.header(last.seq)?.ts_utc,
            entries: all.len() as u64,
            title: one_line(&title.gist().unwrap_or_default(), TITLE_BYTES),
        }))
    }

    /// Each task counts once for a file, however often it changed that.
    pub(crate) fn changed_files(&self, caller: &Caller, filter: &Filter) -> Result<ChangedFiles> {
        let threads = self.store.despite_damage(|| -> Result<_> {
            let (view, selection) = self.open(caller, filter)?;
            let threads = selection.predicate.and(Field::EventType.is(event_type::THREAD));
            Ok(view.entries(threads, Sort::NewestFirst, TASKS)?)
        })?;
        let mut files = BTreeMap::new();
        for thread in &threads {
            // A file outside the repository is mostly an agent's own notes.
            for path in thread.files().into_iter().filter(|path| !path.starts_with('/')) {
                let new = ChangedFile { path: path.clone(), tasks: 0, last_utc: thread.ts_utc };
                files.entry(path).or_insert(new).tasks += 1;
            }
        }
        let mut files: Vec<_> = files.into_values().collect();
        files.sort_by_key(|file| Reverse((file.tasks, file.last_utc)));
        files.truncate(FILES);
        Ok(ChangedFiles { files, tasks: threads.len() as u64 })
    }
}
