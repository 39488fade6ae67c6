//! A caller's search: the ranking, the snippets, and the record of what was shown.

use std::sync::Arc;

use loom_schemas::{Entry, Hit, Hits, SearchQuery, text::count_as};
use loom_store::{ReadRecorded, SharedEntry, Store, SystemRecord, until_current};

use super::{Found, Search, query::Query, semantic::Semantic, snippet::snippet};
use crate::{
    Result,
    access::Caller,
    entries::Entries,
    readers::{Readers, SearchRecord},
};

const HITS: usize = 10;

pub(crate) struct Searcher {
    pub(crate) store: Arc<Store>,
    pub(crate) entries: Arc<Entries>,
    pub(crate) readers: Arc<Readers>,
    pub(crate) semantic: Option<Semantic>,
}

impl Searcher {
    pub(crate) fn search(&self, caller: &Caller, query: &SearchQuery) -> Result<Hits> {
        let _showing = self.readers.showing.read();
        self.store.despite_damage(|| until_current(|| self.try_search(caller, query)))
    }

    /// `None` if another server took something back meanwhile.
    fn try_search(&self, caller: &Caller, query: &SearchQuery) -> Result<Option<Hits>> {
        let (view, selection) = self.entries.open(caller, &query.filter)?;
        let text = Query::new(&query.text, &self.store.state().counts.sources, self.store.now());
        let semantic = self.semantic.as_ref();
        let problem = semantic.and_then(Semantic::problem);
        let search = Search { store: &self.store, view: &view, semantic, selection: &selection };
        let found = search.hits(&text, query.limit.unwrap_or(HITS))?;
        let entries = self.entries.load(found.iter().map(|found| found.seq))?;
        let entries: Vec<_> = entries.into_iter().map(SharedEntry::into_owned).collect();
        if let Some((reader, record)) = caller.reader().zip(SearchRecord::of(&entries))
            && self.store.record_read(vec![record.to_entry(reader, self.store.now())], &view)?
                == ReadRecorded::Outdated
        {
            return Ok(None);
        }
        let hit = |(found, mut entry): (Found, Entry)| {
            let snippet = snippet(&text, &entry, &found);
            if query.compact {
                (entry.content, entry.raw, entry.refs, entry.context) = Default::default();
            }
            let Found { score, repeats, why, .. } = found;
            Hit { score, snippet, repeats, explain: query.explain.then_some(why), entry }
        };
        let note = match (&problem, self.still_to_embed(caller)) {
            (Some(problem), _) => Some(format!("searched by words alone: {problem}")),
            (None, 0) => None,
            (None, behind) => Some(format!(
                "{} searched by words alone, until embedded",
                count_as(behind, "entry was", "entries were")
            )),
        };
        let hits = found.into_iter().zip(entries).map(hit).collect();
        Ok(Some(Hits { hits, semantic: semantic.is_some() && problem.is_none(), note }))
    }

    /// No more than the caller may read.
    pub(crate) fn still_to_embed(&self, caller: &Caller) -> u64 {
        let Some(semantic) = &self.semantic else { return 0 };
        // Until a model is loaded, it is not known whether the vectors are its.
        let done =
            if semantic.problem().is_some() { 0 } else { self.store.vectors().read().reached().1 };
        let counts = &self.store.state().counts;
        counts.entries.saturating_sub(done).min(caller.readable_count(counts))
    }
}
