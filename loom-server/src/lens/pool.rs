//! Gathers the entries that one tick considers.

use std::collections::{BTreeMap, HashMap};

use jiff::tz::TimeZone;
use loom_schemas::Level;
use loom_store::{Field, Position, Predicate, Sort};
use roaring::RoaringTreemap;

use super::{filter::knowledge, tick::Scene};
use crate::{
    Result,
    search::{Found, Query, Search},
};

// How far back each kind of memory is considered. Anything older is for `focus` and for search.
const RAW_ENTRIES: usize = 200;
const THREADS: usize = 60;
const KNOWLEDGE: usize = 100;
const SINGLED_OUT: usize = 40;
/// How many times a full window is filled again without the noisiest in it.
const ROUNDS: usize = 4;
/// How many of a full window's entries are read to find out who those are.
const SAMPLE: usize = 16;

#[derive(Default)]
pub(super) struct Pool {
    /// Each with how well it fits the focus, from 0 to 1.
    pub(super) relevance: BTreeMap<u64, f64>,
    /// Those worth showing even if they are woven, so long as no thread on offer quotes them.
    pub(super) singled_out: RoaringTreemap,
}

impl Scene<'_> {
    /// The windows count entries already shown, so that ticks do not dig ever deeper into the past.
    pub(super) fn pool(&self) -> Result<Pool> {
        // A tick that gives only news need not look through the past.
        let inside = || match self.news_from() {
            Some(began) => self.filter.inside().and(Predicate::After(began)),
            None => self.filter.inside(),
        };
        // What is dated ahead has a window of its own, or it would fill all of them until that date.
        let ahead = Predicate::Since(self.tick.now);
        let is_any_ahead =
            !self.view.positions(&ahead.clone().into(), Sort::NewestFirst, 1, |_| true)?.is_empty();
        let newest = |predicate: Predicate, limit| {
            if !is_any_ahead {
                return self.window(predicate, Sort::NewestFirst, limit, |_| true);
            }
            let past = self.window(
                predicate.clone().and(!ahead.clone()),
                Sort::NewestFirst,
                limit,
                |_| true,
            )?;
            Ok(past
                | self.window(predicate.and(ahead.clone()), Sort::LastArrived, limit, |_| true)?)
        };
        let level = |level: Level| inside().and(Field::Level.is(&level));
        let singled_out = newest(inside().and(self.filter.mentions()), SINGLED_OUT)?
            | newest(inside().and(self.filter.urgent()), SINGLED_OUT)?;
        let mut pool = Pool { singled_out, ..Pool::default() };

        let mut seqs = &pool.singled_out
            | newest(level(Level::RAW), RAW_ENTRIES)?
            | newest(level(Level::THREAD), THREADS)?
            | newest(inside().and(knowledge()), KNOWLEDGE)?;
        if let Some(began) = self.session.began {
            // By arrival, since a queued entry comes late with an old time.
            let news = || inside().and(Predicate::After(began));
            let unseen = |position: Position| !self.session.seen.contains(position.seq);
            let urgent = news().and(self.filter.urgent());
            pool.singled_out |= self.window(urgent, Sort::LastArrived, SINGLED_OUT, unseen)?;
            seqs |=
                &pool.singled_out | self.window(news(), Sort::LastArrived, RAW_ENTRIES, unseen)?;
        }
        if self.news_from().is_some() {
            // News that repeats what the session has been shown is left out, so that must be at hand.
            let seen = self.session.seen.iter().rev().filter(|seq| self.view.is_current(*seq));
            seqs.extend(seen.take(RAW_ENTRIES));
        }
        pool.relevance.extend(seqs.iter().map(|seq| (seq, 0.0)));
        self.tick.focus.iter().try_for_each(|focus| self.add_focus(focus, &mut pool))?;
        Ok(pool)
    }

    fn add_focus(&self, focus: &str, pool: &mut Pool) -> Result<()> {
        let now = self.tick.now.to_zoned_datetime(TimeZone::UTC);
        let query = Query::new(focus, &self.store.state().counts.sources, &now);
        let (store, semantic, selection) =
            (self.store, self.lens.search.semantic.as_ref(), &self.filter.inside().into());
        let hits =
            Search { store, view: &self.view, semantic, selection }.run(&query, SINGLED_OUT)?;
        let best = hits.iter().map(Found::fit).fold(f32::MIN_POSITIVE, f32::max);
        for (nth, hit) in hits.iter().enumerate() {
            let relevance = if hit.why.exact > 0.0 { 1.0 } else { hit.fit() / best };
            pool.relevance.insert(hit.seq, relevance.into());
            pool.singled_out.extend((nth < 5 && relevance >= 0.5).then_some(hit.seq));
        }
        Ok(())
    }

    /// The first `limit` entries. If one source's events of one type take much of that, also the
    /// first of the others', which they would hide.
    fn window(
        &self,
        mut predicate: Predicate,
        sort: Sort,
        mut limit: usize,
        keep: impl Fn(Position) -> bool,
    ) -> Result<RoaringTreemap> {
        let mut seqs = RoaringTreemap::new();
        for _ in 0..=ROUNDS {
            let found = self.view.positions(&predicate.clone().into(), sort, limit, &keep)?;
            seqs.extend(found.iter().map(|position| position.seq));
            if found.len() < limit {
                break;
            }
            let mut kinds: HashMap<_, usize> = HashMap::new();
            for position in found.iter().step_by(limit.div_ceil(SAMPLE)) {
                let entry = self.store.abridged_entry(position.seq)?;
                *kinds.entry((entry.source, entry.event_type)).or_default() += 1;
            }
            kinds.retain(|_, count| *count > SAMPLE / 4);
            if kinds.is_empty() {
                break;
            }
            for (source, event_type) in kinds.into_keys() {
                let noise = Field::Source.is(&source).and(Field::EventType.is(&event_type));
                predicate = predicate.and(!noise);
            }
            limit = limit.min(SINGLED_OUT);
        }
        Ok(seqs)
    }
}
