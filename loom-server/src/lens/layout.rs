//! Shares a tick's budget among the anchor, the working copy, the surprises and the rest.

use loom_schemas::{
    Alert, Json, LensItem,
    text::{RECALL_CLOSE, RECALL_OPEN, count, defused, one_line, shorten},
};

use super::{
    Tick,
    candidates::Candidate,
    notices::Due,
    quote::{fit, notice, quote},
};
use crate::fleet::Anchor;

const ANCHOR: &str = "\n## Your anchor, from your operator\n";
const ANCHOR_CUT: &str = "(The rest was left out. Load the anchor to read it all.)\n";
const WORKING_COPY: &str = "\n## Your working copy\n";
const NOTICES: &str = "\n## Notices from the loom\n";
const ALERTS: &str = "\n## Alerts about you, from the loom\n";
const MEMORY: &str = "\n## Memory\n";
const SURPRISES: &str = "\n## From outside your filter\n";
const NOTHING_YET: &str = "Nothing in the loom concerns you yet.\n";
/// Room for the longest note of what was left out.
const LEFT_OUT_BYTES: usize =
    "\nLeft out for lack of room: a notice, an alert, your anchor, 1,000 entries.\n".len();
/// No budget buys more than this.
const TEXT_BYTES: usize = 16 << 20;
/// An item is allowed this much even when its fair share is less.
const ITEM_BYTES: usize = 320;

/// All that a tick could show.
pub(super) struct Offer<'a> {
    pub(super) is_briefing: bool,
    pub(super) notices: &'a [Due],
    pub(super) alerts: Vec<&'a Alert>,
    pub(super) anchor: Option<&'a Anchor>,
    pub(super) working_copy: Option<Candidate>,
    pub(super) working_copy_is_news: bool,
    pub(super) entries: Vec<Candidate>,
    pub(super) surprises: Vec<Candidate>,
}

/// What it does show.
#[derive(Default)]
pub(super) struct Page {
    pub(super) text: String,
    /// How many of the notices, from the first.
    pub(super) notices: usize,
    pub(super) alerts: Vec<Alert>,
    pub(super) anchor: Option<Json>,
    pub(super) working_copy: Option<LensItem>,
    pub(super) entries: Vec<LensItem>,
    pub(super) surprises: Vec<LensItem>,
    pub(super) seen: Vec<u64>,
    pub(super) left_out: usize,
    /// Whether the anchor or the working copy found no room.
    pub(super) lacks_essentials: bool,
}

pub(super) fn lay_out(offer: Offer, tick: &Tick) -> Page {
    let Offer {
        is_briefing,
        notices,
        alerts,
        anchor,
        working_copy,
        working_copy_is_news,
        entries,
        surprises,
    } = offer;
    let frame = RECALL_OPEN.len() + RECALL_CLOSE.len() + LEFT_OUT_BYTES;
    let total = tick.bytes.min(TEXT_BYTES).saturating_sub(frame);
    let mut space = Space { tick, room: total, seen: Vec::new() };
    let mut page = Page::default();

    let mut notice_text = String::new();
    for due in notices {
        let lead = if notice_text.is_empty() { NOTICES } else { "\n" };
        // The first may take all the room. The others leave half of it.
        let room = if notice_text.is_empty() { total } else { total / 2 };
        let Some(text) = notice(&due.notice, room.saturating_sub(notice_text.len() + lead.len()))
        else {
            break;
        };
        notice_text.extend([lead, &text]);
        page.notices += 1;
    }
    space.room -= notice_text.len();
    let alert_text;
    (alert_text, page.alerts) = space.alerts(&alerts);

    // Surprises go next, which is what reserves their room.
    let share =
        (total / 4).max(ITEM_BYTES * surprises.len()).min(total * 3 / 4).max(total.min(ITEM_BYTES));
    let each = (share.saturating_sub(SURPRISES.len()) / surprises.len().max(1)).max(ITEM_BYTES / 2);
    let surprise_text;
    (surprise_text, page.surprises) = space.section(SURPRISES, &surprises, share, |_, _| each);

    let others_wait = working_copy_is_news || !entries.is_empty();
    let anchor_text =
        anchor.and_then(|anchor| space.anchor(anchor, others_wait)).unwrap_or_default();
    page.anchor = anchor.map(|anchor| match anchor.contents.text() {
        whole if whole.len() <= tick.bytes => anchor.contents.clone(),
        whole => Json::of(&shorten(whole, tick.bytes)),
    });

    let mut copy_text = String::new();
    if working_copy_is_news {
        let share =
            if entries.is_empty() { space.room } else { (space.room * 2 / 3).max(ITEM_BYTES) };
        let mut items;
        (copy_text, items) =
            space.section(WORKING_COPY, working_copy.as_slice(), share, |room, _| room);
        page.working_copy = items.pop();
        page.left_out += usize::from(page.working_copy.is_none());
    } else {
        page.working_copy = working_copy
            .and_then(|copy| quote(&copy, tick.bytes, tick.now))
            .map(|quoted| quoted.item);
    }

    let fair = |room: usize, waiting: usize| (total / 4).max(room / waiting).max(ITEM_BYTES);
    let memory_text;
    (memory_text, page.entries) = space.section(MEMORY, &entries, usize::MAX, fair);
    page.left_out += entries.len() - page.entries.len();
    page.seen = space.seen;

    let lacks_anchor = anchor.is_some() && anchor_text.is_empty();
    page.lacks_essentials = lacks_anchor || (working_copy_is_news && copy_text.is_empty());
    let mut missing = Vec::new();
    missing.extend((page.notices < notices.len()).then(|| "a notice".to_owned()));
    missing.extend((page.alerts.len() < alerts.len()).then(|| "an alert".to_owned()));
    missing.extend(lacks_anchor.then(|| "your anchor".to_owned()));
    missing.extend((page.left_out > 0).then(|| count(page.left_out, "entry", "entries")));
    let left_out = format!("Left out for lack of room: {}.", missing.join(", "));
    let body =
        [anchor_text, alert_text, notice_text, copy_text, memory_text, surprise_text].concat();
    let framed = |body: &str| [RECALL_OPEN, body, RECALL_CLOSE].concat();
    page.text = match (body.is_empty(), missing.is_empty()) {
        (true, true) if is_briefing && total > 0 => framed(NOTHING_YET),
        (true, true) => String::new(),
        (true, false) => shorten(&left_out, tick.bytes).into_owned(),
        (false, true) => framed(&body),
        (false, false) => framed(&format!("{body}\n{left_out}\n")),
    };
    debug_assert!(page.text.len() <= tick.bytes, "the text stays within its budget");
    page
}

struct Space<'a> {
    tick: &'a Tick<'a>,
    room: usize,
    seen: Vec<u64>,
}

impl Space<'_> {
    /// Quotes candidates in order, within `share`. Each gets at most `cap(room, candidates left)`.
    fn section(
        &mut self,
        title: &str,
        candidates: &[Candidate],
        share: usize,
        cap: impl Fn(usize, usize) -> usize,
    ) -> (String, Vec<LensItem>) {
        let (mut text, mut items) = (String::new(), Vec::new());
        for (at, candidate) in candidates.iter().enumerate() {
            let lead = if items.is_empty() { title } else { "\n" };
            let room = self.room.min(share).saturating_sub(text.len() + lead.len());
            let quoted = |bytes| quote(candidate, bytes, self.tick.now);
            // Long names can leave no room for words within the cap.
            let quoted = quoted(cap(room, candidates.len() - at).min(room))
                .or_else(|| quoted(room.min(3 * ITEM_BYTES)));
            if let Some(quoted) = quoted {
                text.extend([lead, &quoted.text]);
                items.push(quoted.item);
                self.seen.extend(quoted.seen);
            }
        }
        self.room -= text.len();
        (text, items)
    }

    /// As many as fit in a third of the room. The others stay due.
    fn alerts(&mut self, alerts: &[&Alert]) -> (String, Vec<Alert>) {
        let (mut text, mut told) = (String::new(), Vec::new());
        for alert in alerts {
            let lead = if told.is_empty() { ALERTS } else { "" };
            let line = format!("{lead}- {}\n", defused(&one_line(&alert.message, usize::MAX)));
            if text.len() + line.len() <= self.room / 3 {
                text.push_str(&line);
                told.push((*alert).clone());
            }
        }
        self.room -= text.len();
        (text, told)
    }

    /// The operator wrote the anchor, so it is not quoted. If it must be cut, it leaves a quarter to any others.
    fn anchor(&mut self, anchor: &Anchor, others_wait: bool) -> Option<String> {
        let whole =
            anchor.contents.to::<String>().unwrap_or_else(|| anchor.contents.text().to_owned());
        let mut text = format!("{ANCHOR}{}\n", defused(whole.trim()));
        if text.len() > self.room {
            let share = if others_wait { self.room * 3 / 4 } else { self.room };
            let room = share.checked_sub(ANCHOR.len() + 1 + ANCHOR_CUT.len())?;
            text = format!(
                "{ANCHOR}{}\n{ANCHOR_CUT}",
                defused(&fit(&whole, room, |text| defused(text).len())?)
            );
        }
        self.room -= text.len();
        Some(text)
    }
}
