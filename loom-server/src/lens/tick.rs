//! One tick: what was asked for, what is consulted, and the reply and the record that come of it.

use jiff::Timestamp;
use loom_schemas::{Alert, CueKind, LensConfig, LensReply, Name, Show, text::count};
use loom_store::{Predicate, ReadRecorded, Store, SystemRecord, View};
use parking_lot::Mutex;

use super::{
    Lens,
    candidates::Candidate,
    filter::LensFilter,
    history::{EntityHistory, Past, Rounds, SessionHistory, TickRecord, past_item},
    outline::{outline, words_of},
    page::Page,
    quote::Reader,
    sections::{Offer, SECTIONS, surprise_interval},
};
use crate::{
    Result,
    entity_files::Anchor,
    fleet::pin_anchor,
    lessons::{Kept, LessonsTold},
};

/// What one tick was asked for.
#[derive(Debug)]
#[expect(clippy::struct_excessive_bools, reason = "they are the request's")]
pub(super) struct Tick<'a> {
    pub(super) entity: &'a Name,
    pub(super) anchor: Option<Anchor>,
    pub(super) memory_only: bool,
    pub(super) is_headless: bool,
    /// Loom's. A caller that keeps its own anchor has its own.
    pub(super) has_tools: bool,
    pub(super) config: LensConfig,
    /// Those of the entity's that concern the session.
    pub(super) alerts: Vec<Alert>,
    /// What the entity may read at all.
    pub(super) readable: Predicate,
    pub(super) session: Option<String>,
    pub(super) project: Option<String>,
    /// Its entries, under any of its names.
    pub(super) of_project: Option<Predicate>,
    pub(super) branch: Option<String>,
    pub(super) subagent: Option<String>,
    pub(super) focus: Option<String>,
    pub(super) cue: Cue,
    /// The digests of the lines that the runtime has loaded by itself.
    pub(super) loaded: Vec<u64>,
    /// The most that the text may take.
    pub(super) bytes: usize,
    pub(super) peek: bool,
    /// The session's last tick that reached the caller, if the caller keeps count.
    pub(super) received: Option<u64>,
    pub(super) show: Option<Show>,
    pub(super) explain: bool,
    pub(super) now: Timestamp,
}

/// What has just happened in the session, for which something may be recalled.
#[derive(Debug)]
pub(super) struct Cue {
    pub(super) prompt: Option<String>,
    pub(super) error: Option<String>,
    pub(super) command: Option<String>,
    pub(super) files: Vec<String>,
    pub(super) change: Option<String>,
}

impl Cue {
    fn kind(&self) -> Option<CueKind> {
        let is_call = self.error.is_some() || self.change.is_some() || !self.files.is_empty();
        self.prompt.as_ref().map(|_| CueKind::Prompt).or(is_call.then_some(CueKind::Call))
    }
}

impl Tick<'_> {
    /// Whether it asks for nothing but recall and notices.
    pub(super) fn is_recall(&self) -> bool {
        self.show == Some(Show::Recall)
    }

    /// Whether it is a subagent's briefing, which the lens has turned off.
    fn is_unwanted(&self) -> bool {
        self.subagent.is_some() && !self.config.moments.subagent && !self.is_recall()
    }
}

/// All that the parts of the lens consult during one tick.
pub(super) struct Scene<'a> {
    pub(super) lens: &'a Lens,
    pub(super) store: &'a Store,
    pub(super) lessons: Vec<Kept>,
    pub(super) view: View<'a>,
    pub(super) tick: &'a Tick<'a>,
    pub(super) filter: LensFilter<'a>,
    pub(super) session: &'a SessionHistory,
    pub(super) rounds: &'a Rounds,
    /// The entity has had its notices up to this `seq`.
    pub(super) notified: u64,
}

/// Takes a tick, and returns its reply and every `seq` that the reply speaks for. `None` if another server
/// took this tick first, or took something back meanwhile.
pub(super) fn try_tick(
    history: &Mutex<EntityHistory>,
    lens: &Lens,
    tick: &Tick,
) -> Result<Option<(LensReply, Vec<u64>)>> {
    let store = &*lens.store;
    let (view, earlier) = history.lock().recall(store, tick)?;
    let scene = Scene::new(lens, tick, view, &earlier)?;
    let offer = scene.offer()?;

    let mut history = history.lock();
    let (view, past) = history.recall(store, tick)?;
    let (scene, offer) = if past.last_tick == earlier.last_tick {
        (Scene { rounds: &past.rounds, notified: past.notified, ..scene }, offer)
    } else {
        let scene = Scene::new(lens, tick, view, &past)?;
        let offer = scene.offer()?;
        (scene, offer)
    };
    let &Past { ref rounds, ref session, resumes, .. } = &past;
    let (mut reply, record, told) = scene.show(offer)?;
    let record = TickRecord { resumes, ..record };
    for item in reply.entries.iter_mut().filter(|_| !tick.explain) {
        item.ranking = None;
    }
    // Most calls recall nothing, and must not each cost an entry in the log.
    if tick.is_recall() && reply.is_empty() {
        reply.tick = rounds.ticks;
    } else if !tick.peek {
        let pinned = tick
            .anchor
            .as_ref()
            .zip(tick.session.as_deref())
            .filter(|_| session.is_new() && tick.subagent.is_none());
        let mut entries = pinned.map_or_else(Vec::new, |(anchor, session)| {
            pin_anchor(anchor, tick.entity, session, tick.now)
        });
        entries.extend(told.map(|told| told.to_entry(tick.entity, tick.now)));
        entries.push(record.of_tick(tick));
        match store.record_read(entries, &scene.view)? {
            ReadRecorded::Recorded => history.note(tick, &record),
            ReadRecorded::InDoubt => {}
            ReadRecorded::Outdated => return Ok(None),
        }
    }
    Ok(Some((reply, record.seen)))
}

impl<'a> Scene<'a> {
    fn new(lens: &'a Lens, tick: &'a Tick, view: View<'a>, past: &'a Past) -> Result<Self> {
        Ok(Self {
            lens,
            store: &lens.store,
            lessons: if tick.is_unwanted() { Vec::new() } else { lens.lessons_for(tick)? },
            view,
            tick,
            filter: LensFilter::new(tick),
            session: &past.session,
            rounds: &past.rounds,
            notified: past.notified,
        })
    }

    fn show(&self, offer: Offer) -> Result<(LensReply, TickRecord, Option<LessonsTold>)> {
        let Self { rounds, tick, session, .. } = self;
        let (number, due) = (rounds.ticks + 1, rounds.next_due(tick));
        let wants_anchor = session.is_new() || tick.show == Some(Show::Anchor);
        let anchor = tick.anchor.as_ref().filter(|_| wants_anchor && !tick.memory_only);
        let offer = Offer { anchor, ..offer };
        let (project, branch) = (tick.project.clone(), tick.branch.clone());
        let mut page = Page::new(tick.bytes, Reader { now: tick.now, project, branch });
        for section in SECTIONS {
            let text = (section.write)(self, &offer, &mut page)?;
            page.add(section.position, &text);
        }
        let text = page.text(session.is_new() && !tick.is_recall() && self.tick.has_tools);
        let told = self.lessons_told(&page);
        let overflow = (page.rules_left_out > 0).then(|| {
            let rules = count(page.rules_left_out, "rule");
            format!(
                "Loom had no room for {rules}. Forget some, or raise budget_tokens in lens.json."
            )
        });

        let record = TickRecord {
            replaced: page.replaced,
            has_invited: page.has_invited,
            notified: page.notified.max(rounds.notified),
            session_notified: page.notified,
            notified_before: self.tick.received.map(|_| self.notified),
            resumes: None,
            alerts: page.alerts.iter().map(|alert| (alert.id.clone(), self.tick.now)).collect(),
            tick: number,
            head: self.view.head,
            shown: page
                .working_copy
                .iter()
                .chain(&page.entries)
                .chain(&page.recalled)
                .map(past_item)
                .collect(),
            surprises: page.surprises.iter().map(past_item).collect(),
            text: if tick.peek {
                Vec::new()
            } else {
                outline(&text, &page.quotations, |it| self.words_of(it))?
            },
            workarounds: page.workarounds,
            subagent: tick.subagent.clone(),
            cue: tick.cue.kind(),
            is_recall: tick.is_recall(),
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
            briefed: !page.lacks_essentials && !tick.is_recall() && self.view.lacking == 0,
            afresh: self.tick.show == Some(Show::Briefing),
        };
        let reply = LensReply {
            tick: number,
            anchor: page.anchor,
            identity_hash: anchor.map(|anchor| anchor.hash),
            working_copy: page.working_copy,
            entries: page.entries,
            recall_summary: overflow.or_else(|| offer.recall.summary(&page.recalled)),
            passed_over: if tick.explain {
                offer.recall.explained(&page.recalled)
            } else {
                Vec::new()
            },
            recalled: page.recalled,
            surprises: page.surprises,
            notices: page.notices,
            alerts: page.alerts,
            left_out: page.left_out,
            text,
        };
        Ok((reply, record, told))
    }

    fn words_of(&self, seqs: &[u64]) -> Result<String> {
        seqs.iter().map(|seq| Ok(words_of(&*self.store.shared_entry(*seq)?))).collect()
    }

    /// `None` if there is nothing to count, and no alert to raise or to clear.
    fn lessons_told(&self, page: &Page) -> Option<LessonsTold> {
        let has_rules = self.lessons.iter().any(|lesson| self.instructs(lesson));
        let is_briefing = self.session.is_new() && !self.tick.is_recall() && has_rules;
        let left_out = is_briefing.then_some(page.rules_left_out);
        (!page.lessons.is_empty() || left_out > Some(0))
            .then(|| LessonsTold { lessons: page.lessons.clone(), left_out })
    }

    /// The costly part of a tick. It must not depend on `rounds` or `notified`, which may change meanwhile.
    fn offer(&self) -> Result<Offer<'static>> {
        let (recall, inbox) = (self.recall()?, self.inbox()?);
        if self.tick.is_recall() || self.tick.is_unwanted() {
            return Ok(Offer { recall, inbox, ..Offer::default() });
        }
        let working_copy = self.working_copy()?;
        let is_news =
            |copy: &Candidate| self.is_wanted(copy.entry.seq) && self.news_from().is_none();
        let mut entries = self.candidates(working_copy.as_ref())?;
        entries.retain(|it| recall.candidates().all(|card| card.entry.seq != it.entry.seq));
        let working_copy_is_news = working_copy.as_ref().is_some_and(is_news);
        Ok(Offer { anchor: None, working_copy, working_copy_is_news, entries, recall, inbox })
    }

    /// Where the log ended at the session's briefing, if the tick is only for what came later.
    pub(super) fn news_from(&self) -> Option<u64> {
        self.session.began.filter(|_| self.tick.show.is_some() && !self.session.is_new())
    }

    /// Whether an entry is neither shown already, nor older than the tick asks for.
    pub(super) fn is_wanted(&self, seq: u64) -> bool {
        !self.session.seen.contains(seq) && self.news_from().is_none_or(|began| seq > began)
    }
}
