//! A caller's search: the ranking, the snippets, and the record of what was shown.

use std::sync::Arc;

use jiff::tz::Offset;
use loom_schemas::{Hit, Hits, SearchQuery, event_type, limits, text::count_as};
use loom_store::{ReadRecorded, Store, SystemRecord, until_current};

use super::{Found, Search, query::Query, semantic::Semantic, snippet::snippet};
use crate::{
    Error, Result,
    access::Caller,
    entries::{Entries, REPLY_BYTES},
    readers::{Readers, SearchRecord},
};

const HITS: usize = 10;
const LINE_BYTES: usize = 300;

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
        let view = view.without_waiting()?;
        let offset = Offset::from_seconds(query.utc_offset.unwrap_or(0).saturating_mul(60));
        let offset = offset
            .map_err(|_| Error::parameter("utc_offset", "give minutes, from -1080 to 1080"))?;
        let now = self.store.now().to_zoned_datetime(offset.to_time_zone());
        let text = Query::new(&query.text, &self.store.state().counts.sources, &now);
        let semantic = self.semantic.as_ref();
        let problem = semantic.and_then(Semantic::problem);
        let search = Search { store: &self.store, view: &view, semantic, selection: &selection };
        let found = search.hits(&text, query.limit.unwrap_or(HITS).min(limits::PAGE_ENTRIES))?;
        let (mut hits, mut bytes, count) = (Vec::new(), 0, found.len());
        for found in found {
            if bytes >= REPLY_BYTES {
                break;
            }
            let entry = self.store.shared_entry(found.seq)?;
            bytes += if query.compact { 0 } else { entry.bytes() };
            let mut entry = entry.into_owned();
            let snippet = snippet(&text, &entry, &found);
            let failed = entry.context.get("failed") == Some(true);
            if query.compact {
                // A match in a call's output means little without the call.
                let is_call = entry.event_type == event_type::TOOL_CALL;
                entry
                    .content
                    .take_if(|line| !is_call || line.len() > LINE_BYTES || *line == snippet);
                (entry.raw, entry.refs, entry.context) = Default::default();
            }
            let Found { score, repeats, why, .. } = found;
            hits.push(Hit {
                score,
                snippet,
                repeats,
                failed,
                explain: query.explain.then_some(why),
                entry,
            });
        }
        if let Some((reader, record)) =
            caller.reader().zip(SearchRecord::of(hits.iter().map(|hit| &hit.entry)))
            && self.store.record_read(vec![record.to_entry(reader, self.store.now())], &view)?
                == ReadRecorded::Outdated
        {
            return Ok(None);
        }
        let note = match (&problem, self.still_to_embed(caller)) {
            (Some(problem), _) => Some(format!("searched by words alone: {problem}")),
            (None, 0) => None,
            (None, behind) => Some(format!(
                "{} searched by words alone, until embedded",
                count_as(behind, "entry was", "entries were")
            )),
        };
        let cut = (hits.len() < count).then(|| {
            format!(
                "{} too large for one reply; ask for compact hits",
                count_as(count - hits.len(), "more hit was", "more hits were")
            )
        });
        let lacking = (view.lacking > 0).then(|| {
            let entries = count_as(view.lacking, "older entry was", "older entries were");
            format!("{entries} not searched, since the index is being rebuilt; ask again soon")
        });
        let note = lacking
            .into_iter()
            .chain(note)
            .chain(cut)
            .reduce(|one, other| format!("{one}; {other}"));
        Ok(Some(Hits { hits, semantic: semantic.is_some() && problem.is_none(), note }))
    }

    /// No more than the caller may read.
    pub(crate) fn still_to_embed(&self, caller: &Caller) -> u64 {
        let Some(semantic) = &self.semantic else { return 0 };
        let done = semantic.done();
        let counts = &self.store.state().counts;
        counts.entries.saturating_sub(done).min(caller.readable_count(counts))
    }
}
