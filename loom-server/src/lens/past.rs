//! What an entity's lens has shown. A tick's record has no entry's words, so those are read afresh, and
//! what has been taken back since is not among them.

use loom_schemas::{Entry, ListQuery, Name, PastTick, PastTicks, TurnId, text::one_line};
use loom_store::{Field, SystemRecord};
use roaring::RoaringTreemap;

use super::{
    Lens,
    history::TickRecord,
    outline::{Passage, decode, words_of},
};
use crate::{Result, access::Caller};

const PAST_TICKS: usize = 10;
const SUMMARY_BYTES: usize = 120;

impl Lens {
    pub(crate) fn past_ticks(
        &self,
        caller: &Caller,
        entity: &Name,
        mut query: ListQuery,
    ) -> Result<PastTicks> {
        caller.require_entity(entity)?;
        query.filter.source = vec![Name::bookkeeper()];
        query.filter.event_type = vec![Name::known(TickRecord::TYPE)];
        query.limit = Some(query.limit.unwrap_or(PAST_TICKS).min(10 * PAST_TICKS));
        query.compact = false;
        let users = caller.users_named(&self.store, &std::mem::take(&mut query.filter.user_id))?;
        let page = self.entries.list_where(caller, &query, &Field::Subject.is(entity))?;
        let ticks = page.entries.iter().filter_map(|entry| {
            let record = TickRecord::from_entry(entry)?;
            // A tick's record names no user, so that none outlasts their erasure. What it showed tells.
            let mut shown = record.shown.iter().chain(&record.surprises);
            let is_anothers = shown
                .any(|item| self.store.shared_entry(item.seq).is_ok_and(|it| !users.holds(&it)));
            (!is_anothers).then(|| self.past_tick(caller, entry, record))
        });
        Ok(PastTicks { ticks: ticks.collect(), next_cursor: page.next_cursor })
    }

    fn past_tick(&self, caller: &Caller, entry: &Entry, record: TickRecord) -> PastTick {
        let TickRecord {
            tick,
            shown,
            surprises,
            text: passages,
            seen,
            left_out,
            subagent,
            cue,
            ..
        } = record;
        let (mut shown, seen) = ([shown, surprises].concat(), RoaringTreemap::from_iter(seen));
        for item in &mut shown {
            item.summary = self.still_shown(caller, item.seq, None).map(|entry| {
                let start = one_line(&entry.gist().unwrap_or_default(), SUMMARY_BYTES);
                format!("{}: {start}", entry.source)
            });
        }
        let mut text = String::new();
        for passage in &passages {
            match passage {
                Passage::Own(words) => text.push_str(words),
                Passage::Quoted { of, pieces } => {
                    let words =
                        |seq: &u64| Some(words_of(&self.still_shown(caller, *seq, Some(&seen))?));
                    let source: Option<String> = of.iter().map(words).collect();
                    let quoted = source.and_then(|source| decode(pieces, &source));
                    let gone = format!(
                        "({} has since been taken back, or has expired.)\n",
                        TurnId::short(of[0])
                    );
                    text.push_str(match &quoted {
                        None if text.ends_with(&gone) => "",
                        quoted => quoted.as_ref().unwrap_or(&gone),
                    });
                    if let Some(item) = shown.iter_mut().find(|item| item.seq == of[0]) {
                        item.text = quoted;
                    }
                }
            }
        }
        let (session_id, project) = (entry.session_id.clone(), entry.project.clone());
        let text = (!passages.is_empty()).then_some(text);
        PastTick {
            tick,
            ts_utc: entry.ts_utc,
            session_id,
            subagent,
            cue,
            project,
            text,
            shown,
            left_out,
        }
    }

    /// An entry, unless the caller may not read it or it has been taken back. Of a thread, what counts is
    /// the entries that it covers, or those of them that are `quoted`.
    fn still_shown(
        &self,
        caller: &Caller,
        seq: u64,
        quoted: Option<&RoaringTreemap>,
    ) -> Option<Entry> {
        let id = self.store.header(seq).ok()?.turn_id;
        let entry = self.entries.readable_entry(caller, &id).ok()?;
        if !entry.is_derived() {
            return entry.retracted_utc.is_none().then_some(entry);
        }
        let mut covered = self.store.places(&entry.refs).ok()?;
        quoted.inspect(|quoted| covered &= *quoted);
        let visibility = self.store.visibility();
        covered
            .iter()
            .all(|seq| !visibility.is_retracted(visibility.latest_copy(seq)))
            .then_some(entry)
    }
}
