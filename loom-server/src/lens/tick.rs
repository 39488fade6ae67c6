//! One tick: what was asked for, what is consulted, and the reply and the record that come of it.

use jiff::Timestamp;
use loom_schemas::{Alert, LensConfig, LensReply, Name, Show};
use loom_store::{Predicate, ReadRecorded, Sort, Store, View};

use super::{
    candidates::Candidate,
    filter::LensFilter,
    history::{EntityHistory, Rounds, SessionHistory, TickRecord, past_item},
    page::Page,
    sections::{Offer, SECTIONS, surprise_interval},
};
use crate::{Error, Result, entity_files::Anchor, fleet::pin_anchor, search::Semantic};

/// What one tick was asked for.
#[derive(Debug)]
pub(super) struct Tick<'a> {
    pub(super) entity: &'a Name,
    pub(super) anchor: Option<Anchor>,
    pub(super) memory_only: bool,
    pub(super) config: LensConfig,
    /// Those of the entity's that concern the session.
    pub(super) alerts: Vec<Alert>,
    /// What the entity may read at all.
    pub(super) readable: Predicate,
    pub(super) session: Option<String>,
    pub(super) project: Option<String>,
    /// Its entries, under any of its names.
    pub(super) of_project: Option<Predicate>,
    pub(super) focus: Option<String>,
    /// The most that the text may take.
    pub(super) bytes: usize,
    pub(super) peek: bool,
    /// The session's last tick that reached the caller, if the caller keeps count.
    pub(super) received: Option<u64>,
    pub(super) show: Option<Show>,
    pub(super) explain: bool,
    pub(super) now: Timestamp,
}

/// All that the parts of the lens consult during one tick.
pub(super) struct Scene<'a> {
    pub(super) store: &'a Store,
    pub(super) semantic: Option<&'a Semantic>,
    pub(super) view: View<'a>,
    pub(super) tick: &'a Tick<'a>,
    pub(super) filter: LensFilter<'a>,
    pub(super) session: &'a SessionHistory,
    pub(super) rounds: &'a Rounds,
    /// The entity has had its notices up to this `seq`.
    pub(super) notified: u64,
}

/// Also returns every `seq` that the reply speaks for. `None` if another server took this tick first, or
/// took something back meanwhile.
pub(super) fn try_tick(
    history: &mut EntityHistory,
    store: &Store,
    semantic: Option<&Semantic>,
    tick: &Tick,
) -> Result<Option<(LensReply, Vec<u64>)>> {
    let view = store.view();
    let (rounds, session) = history.recall(store, &view, tick)?;
    let lost = session.lost_after(tick.received);
    let notified = lost.map_or(rounds.notified, |lost| lost.entity_notified.min(rounds.notified));
    let (session, follows_lost) = (lost.map_or(session, |lost| &lost.session), lost.is_some());
    let forgetful = (tick.show == Some(Show::Briefing)).then(|| session.forgetting());
    let session = forgetful.as_ref().unwrap_or(session);
    let scene = Scene {
        store,
        semantic,
        view,
        tick,
        filter: LensFilter::new(tick),
        session,
        rounds,
        notified,
    };
    let (mut reply, record) = scene.show()?;
    let record = TickRecord { follows_lost, ..record };
    for item in reply.entries.iter_mut().filter(|_| !tick.explain) {
        item.ranking = None;
    }
    if !tick.peek {
        let pinned = tick.anchor.as_ref().zip(tick.session.as_deref()).filter(|_| session.is_new());
        let mut entries = pinned.map_or_else(Vec::new, |(anchor, session)| {
            pin_anchor(anchor, tick.entity, session, tick.now)
        });
        entries.push(record.of_tick(tick));
        match store.record_read(entries, &scene.view)? {
            ReadRecorded::Recorded => history.note(tick, &record),
            ReadRecorded::InDoubt => {}
            ReadRecorded::Outdated => return Ok(None),
        }
    }
    Ok(Some((reply, record.seen)))
}

impl Scene<'_> {
    fn show(&self) -> Result<(LensReply, TickRecord)> {
        let Self { rounds, tick, session, .. } = self;
        let (number, due) = (rounds.ticks + 1, rounds.next_due(tick));
        let wants_anchor = session.is_new() || tick.show == Some(Show::Anchor);
        let anchor = tick.anchor.as_ref().filter(|_| wants_anchor && !tick.memory_only);
        let working_copy = self.working_copy()?;
        let is_news =
            |copy: &Candidate| self.is_wanted(copy.entry.seq) && self.news_from().is_none();
        let offer = Offer {
            anchor,
            entries: self.candidates(working_copy.as_ref())?,
            working_copy_is_news: working_copy.as_ref().is_some_and(is_news),
            working_copy,
        };
        let mut page = Page::new(tick.bytes, tick.now);
        for section in SECTIONS {
            let text = (section.write)(self, &offer, &mut page)?;
            page.add(section.position, text);
        }
        let text = page.text(session.is_new());

        let record = TickRecord {
            notified: page.notified.max(rounds.notified),
            session_notified: page.notified,
            notified_before: self.tick.received.map(|_| self.notified),
            follows_lost: false,
            alerts: page.alerts.iter().map(|alert| (alert.id.clone(), self.tick.now)).collect(),
            tick: number,
            head: self.view.head,
            shown: page.working_copy.iter().chain(&page.entries).map(past_item).collect(),
            surprises: page.surprises.iter().map(past_item).collect(),
            seen: page.seen,
            // A round that found nothing to show stays due.
            next_surprise: if page.surprises.is_empty() {
                due
            } else {
                number.saturating_add(surprise_interval(self.tick, number))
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
            notices: page.notices,
            alerts: page.alerts,
            left_out: page.left_out,
            text,
        };
        Ok((reply, record))
    }

    /// Where the log ended at the session's briefing, if the tick is only for what came later.
    pub(super) fn news_from(&self) -> Option<u64> {
        self.session.began.filter(|_| self.tick.show.is_some() && !self.session.is_new())
    }

    /// Whether an entry is neither shown already, nor older than the tick asks for.
    pub(super) fn is_wanted(&self, seq: u64) -> bool {
        !self.session.seen.contains(seq) && self.news_from().is_none_or(|began| seq > began)
    }

    /// The session's own working copy, or in a briefing the newest that another session left.
    fn working_copy(&self) -> Result<Option<Candidate>> {
        // A writer's clock that runs ahead must not outrank every later copy.
        let newest = |predicate: Predicate| {
            let mut copies = self.view.entries(predicate.clone(), Sort::NewestFirst, 1)?;
            copies.extend(self.view.entries(
                predicate.and(!Predicate::Since(self.tick.now)),
                Sort::NewestFirst,
                1,
            )?);
            Ok::<_, Error>(copies.into_iter().max_by_key(loom_schemas::Entry::happened_utc))
        };
        if let Some(own) = newest(self.filter.working_copies().and(self.filter.this_session()))? {
            return Ok(self.whole(own, "your working copy").filter(|_| !self.tick.memory_only));
        }
        let handover =
            if self.session.is_new() { newest(self.filter.working_copies())? } else { None };
        Ok(handover.and_then(|entry| self.whole(entry, "handover from your last session")))
    }
}
