//! The lens: what reaches an entity's context on one tick.
//!
//! `filter` says what may be shown, `pool` gathers from that, `candidates` and `surprises` pick, `quote` makes
//! each safe for a prompt, `layout` fits them to the budget, and `memory` keeps what was shown.

mod candidates;
mod filter;
mod layout;
mod memory;
mod notices;
mod pool;
mod quote;
mod surprises;

use jiff::Timestamp;
use loom_schemas::{Alert, AlertKind, LensConfig, LensReply, Name, Show};

use self::{
    candidates::Candidate,
    filter::LensFilter,
    layout::Offer,
    memory::{EntityMemory, Rounds, Session, TickRecord},
};
pub(crate) use self::{
    memory::{LENS_TICK, Lenses, SEARCH_RECORD, past_tick, search_record},
    notices::{NoticeKind, NoticeRecord},
};
use crate::{
    fleet::Anchor,
    index::{Predicate, Sort},
    search::Semantic,
    store::{Showing, Store, StoreError, View, until_current},
};

/// What one tick was asked for.
#[derive(Debug)]
pub(crate) struct Tick<'a> {
    pub(crate) entity: &'a Name,
    pub(crate) anchor: Option<Anchor>,
    pub(crate) memory_only: bool,
    pub(crate) config: LensConfig,
    /// Those of the entity's that concern the session.
    pub(crate) alerts: Vec<Alert>,
    /// What the entity may read at all.
    pub(crate) readable: Predicate,
    pub(crate) session: Option<String>,
    pub(crate) project: Option<String>,
    /// Its entries, under any of its names.
    pub(crate) of_project: Option<Predicate>,
    pub(crate) focus: Option<String>,
    /// The most that the text may take.
    pub(crate) bytes: usize,
    pub(crate) peek: bool,
    /// The session's last tick that reached the caller, if the caller keeps count.
    pub(crate) received: Option<u64>,
    pub(crate) show: Option<Show>,
    pub(crate) explain: bool,
    pub(crate) now: Timestamp,
}

/// All that the parts of the lens consult during one tick.
struct Scene<'a> {
    store: &'a Store,
    semantic: Option<&'a Semantic>,
    view: View<'a>,
    tick: &'a Tick<'a>,
    filter: LensFilter<'a>,
    session: &'a Session,
}

impl Lenses {
    /// Also returns every `seq` that the reply speaks for.
    pub(crate) fn tick(
        &self,
        store: &Store,
        semantic: Option<&Semantic>,
        tick: &Tick,
    ) -> Result<(LensReply, Vec<u64>), StoreError> {
        let memory = self.of(tick.entity, tick.now);
        let mut memory = memory.lock();
        store
            .despite_damage(|| until_current(|| Self::try_tick(&mut memory, store, semantic, tick)))
    }

    /// `None` if another server took this tick first, or took something back meanwhile.
    fn try_tick(
        memory: &mut EntityMemory,
        store: &Store,
        semantic: Option<&Semantic>,
        tick: &Tick,
    ) -> Result<Option<(LensReply, Vec<u64>)>, StoreError> {
        let view = store.view();
        let (rounds, session) = memory.recall(store, &view, tick)?;
        let lost = session.lost_after(tick.received);
        let notified =
            lost.map_or(rounds.notified, |lost| lost.entity_notified.min(rounds.notified));
        let (session, follows_lost) = (lost.map_or(session, |lost| &lost.session), lost.is_some());
        let forgetful = (tick.show == Some(Show::Briefing)).then(|| session.forgetting());
        let session = forgetful.as_ref().unwrap_or(session);
        let scene = Scene { store, semantic, view, tick, filter: LensFilter::new(tick), session };
        let (mut reply, record) = scene.show(rounds, notified)?;
        let record = TickRecord { follows_lost, ..record };
        for item in reply.entries.iter_mut().filter(|_| !tick.explain) {
            item.ranking = None;
        }
        if !tick.peek {
            let pinned =
                tick.anchor.as_ref().zip(tick.session.as_deref()).filter(|_| session.is_new());
            let mut entries = pinned.map_or_else(Vec::new, |(anchor, session)| {
                anchor.pin(tick.entity, session, tick.now)
            });
            entries.push(record.to_entry(tick));
            match store.record_showing(entries, &scene.view)? {
                Showing::Recorded => memory.note(tick, &record),
                Showing::InDoubt => {}
                Showing::Outdated => return Ok(None),
            }
        }
        Ok(Some((reply, record.seen)))
    }
}

impl Scene<'_> {
    fn show(
        &self,
        rounds: &Rounds,
        notified_before: u64,
    ) -> Result<(LensReply, TickRecord), StoreError> {
        let number = rounds.ticks + 1;
        let due = rounds.next_due(self.tick);
        let wants_anchor = self.session.is_new() || self.tick.show == Some(Show::Anchor);
        let anchor = self.tick.anchor.as_ref().filter(|_| wants_anchor && !self.tick.memory_only);
        let working_copy = self.working_copy()?;
        let entries = self.candidates(working_copy.as_ref())?;
        let (notices, all_noticed) = self.notices(notified_before)?;
        // An anchor that is being shown is about to be fresh.
        let is_due = |alert: &&Alert| {
            self.session.is_due(alert, self.tick.now)
                && !(alert.kind == AlertKind::AnchorStale && anchor.is_some())
        };
        let offer = Offer {
            alerts: self.tick.alerts.iter().filter(is_due).collect(),
            notices: &notices,
            anchor,
            working_copy_is_news: working_copy
                .as_ref()
                .is_some_and(|copy| self.is_wanted(copy.entry.seq) && self.news_from().is_none()),
            working_copy,
            surprises: if number >= due { self.surprises(rounds, &entries)? } else { Vec::new() },
            entries,
            is_briefing: self.session.is_new(),
        };
        let page = layout::lay_out(offer, self.tick);

        // A notice that found no room in the text stays due.
        let notified = notices.get(page.notices).map_or(all_noticed, |untold| untold.seq - 1);
        let record = TickRecord {
            notified: notified.max(rounds.notified),
            session_notified: notified,
            notified_before: self.tick.received.map(|_| notified_before),
            follows_lost: false,
            alerts: page.alerts.iter().map(|alert| (alert.id.clone(), self.tick.now)).collect(),
            tick: number,
            head: self.view.head,
            shown: page.working_copy.iter().chain(&page.entries).map(memory::shown).collect(),
            surprises: page.surprises.iter().map(memory::shown).collect(),
            seen: page.seen,
            // A round that found nothing to show stays due.
            next_surprise: if page.surprises.is_empty() {
                due
            } else {
                number.saturating_add(surprises::interval(self.tick, number))
            },
            last_source: page
                .surprises
                .last()
                .map(|item| &item.source)
                .or(rounds.last_source.as_ref())
                .cloned(),
            left_out: page.left_out,
            briefed: !page.lacks_essentials,
            afresh: self.tick.show == Some(Show::Briefing),
        };
        let reply = LensReply {
            tick: number,
            anchor: page.anchor,
            identity_hash: anchor.map(|anchor| anchor.hash),
            working_copy: page.working_copy,
            entries: page.entries,
            surprises: page.surprises,
            notices: notices.into_iter().take(page.notices.max(1)).map(|due| due.notice).collect(),
            alerts: page.alerts,
            left_out: page.left_out,
            text: page.text,
        };
        Ok((reply, record))
    }

    /// Where the log ended at the session's briefing, if the tick is only for what came later.
    fn news_from(&self) -> Option<u64> {
        self.session.began.filter(|_| self.tick.show.is_some() && !self.session.is_new())
    }

    /// Whether an entry is neither shown already, nor older than the tick asks for.
    fn is_wanted(&self, seq: u64) -> bool {
        !self.session.seen.contains(seq) && self.news_from().is_none_or(|began| seq > began)
    }

    /// The session's own working copy, or in a briefing the newest that another session left.
    fn working_copy(&self) -> Result<Option<Candidate>, StoreError> {
        // A writer's clock that runs ahead must not outrank every later copy.
        let newest = |predicate: Predicate| {
            let mut copies = self.view.entries(predicate.clone(), Sort::NewestFirst, 1)?;
            copies.extend(self.view.entries(
                predicate.and(!Predicate::Since(self.tick.now)),
                Sort::NewestFirst,
                1,
            )?);
            Ok::<_, StoreError>(copies.into_iter().max_by_key(loom_schemas::Entry::happened_utc))
        };
        if let Some(own) = newest(self.filter.working_copies().and(self.filter.this_session()))? {
            return Ok(self.whole(own, "your working copy").filter(|_| !self.tick.memory_only));
        }
        let handover =
            if self.session.is_new() { newest(self.filter.working_copies())? } else { None };
        Ok(handover.and_then(|entry| self.whole(entry, "handover from your last session")))
    }
}
