//! A tick's text as it is written: the room that is left, and what the sections have shown.

use std::collections::BTreeMap;

use loom_schemas::{
    Alert, Json, LensItem, LensReply, Notice,
    text::{RECALL_CLOSE, RECALL_OPEN, count, shorten},
};

use super::{
    candidates::{Body, Candidate},
    outline::Quotation,
    quote::{Reader, quote},
};

/// Room for the longest note of what was left out.
const LEFT_OUT_BYTES: usize =
    "\nLeft out for lack of room: a notice, an alert, some rules, your anchor, 1,000 entries.\n"
        .len();
/// No budget buys more than this.
const TEXT_BYTES: usize = 16 << 20;
/// An item is allowed this much even when its fair share is less.
pub(super) const ITEM_BYTES: usize = 320;

#[derive(Default)]
pub(super) struct Page {
    /// The most that the text may take, and how much of that is for the sections.
    pub(super) budget: usize,
    pub(super) total: usize,
    /// What no section has taken yet.
    pub(super) room: usize,
    pub(super) reader: Reader,
    /// Each section's text, by its position.
    texts: BTreeMap<u8, String>,
    /// What found no room, in words, but for the entries that `left_out` counts.
    pub(super) missing: Vec<&'static str>,
    pub(super) left_out: usize,
    /// Whether the anchor or the working copy found none.
    pub(super) lacks_essentials: bool,
    /// Every `seq` that the text speaks for.
    pub(super) seen: Vec<u64>,
    /// No notice up to this `seq` is still due.
    pub(super) notified: u64,
    pub(super) notices: Vec<Notice>,
    pub(super) alerts: Vec<Alert>,
    pub(super) anchor: Option<Json>,
    pub(super) working_copy: Option<LensItem>,
    pub(super) entries: Vec<LensItem>,
    pub(super) recalled: Vec<LensItem>,
    pub(super) surprises: Vec<LensItem>,
    /// The lessons that are told, and those of which the session is told that they were replaced.
    pub(super) lessons: Vec<u64>,
    pub(super) replaced: Vec<u64>,
    /// How many rules found no room.
    pub(super) rules_left_out: usize,
    pub(super) has_invited: bool,
    /// The failures whose way round is shown.
    pub(super) workarounds: Vec<u64>,
    /// Every part of the text that has an entry's words.
    pub(super) quotations: Vec<Quotation>,
}

impl Page {
    pub(super) fn new(budget: usize, reader: Reader) -> Self {
        let frame = RECALL_OPEN.len() + RECALL_CLOSE.len() + LEFT_OUT_BYTES;
        let total = budget.min(TEXT_BYTES).saturating_sub(frame);
        Self { budget, total, room: total, reader, ..Self::default() }
    }

    pub(super) fn add(&mut self, position: u8, text: &str) {
        self.room -= text.len();
        self.texts.entry(position).or_default().push_str(text);
    }

    /// Quotes candidates in order, within `share`. Each gets at most `cap(room, candidates left)`.
    pub(super) fn quote_all<'a>(
        &mut self,
        title: &str,
        candidates: impl IntoIterator<Item = &'a Candidate, IntoIter: ExactSizeIterator>,
        share: usize,
        cap: impl Fn(usize, usize) -> usize,
    ) -> (String, Vec<LensItem>) {
        let (mut text, mut items) = (String::new(), Vec::new());
        let candidates = candidates.into_iter();
        let count = candidates.len();
        for (at, candidate) in candidates.enumerate() {
            let lead = if items.is_empty() { title } else { "\n" };
            let room = self.room.min(share).saturating_sub(text.len() + lead.len());
            let quoted = |bytes| quote(candidate, bytes, &self.reader);
            // Long names can leave no room for words within the cap.
            let quoted = quoted(cap(room, count - at).min(room))
                .or_else(|| quoted(room.min(3 * ITEM_BYTES)));
            if let Some(quoted) = quoted {
                text.extend([lead, &quoted.text]);
                items.push(quoted.item);
                self.seen.extend(quoted.seen);
                let mut of = vec![candidate.entry.seq];
                if let Body::Workaround { cites, .. } = &candidate.body {
                    self.workarounds.push(candidate.entry.seq);
                    of.extend(cites.iter().filter(|seq| **seq != candidate.entry.seq));
                }
                self.quotations.push(Quotation { text: quoted.text, of });
            }
        }
        (text, items)
    }

    /// `must_speak` has an empty page say that it is.
    pub(super) fn text(&self, must_speak: bool) -> String {
        let entries = (self.left_out > 0).then(|| count(self.left_out, "entry"));
        let missing: Vec<_> = self.missing.iter().copied().chain(entries.as_deref()).collect();
        let left_out = format!("Left out for lack of room: {}.", missing.join(", "));
        let body: String = self.texts.values().map(String::as_str).collect();
        let framed = |body: &str| [RECALL_OPEN, body, RECALL_CLOSE].concat();
        let text = match (body.is_empty(), missing.is_empty()) {
            (true, true) if must_speak && self.total > 0 => framed(LensReply::NOTHING_YET),
            (true, true) => String::new(),
            (true, false) => shorten(&left_out, self.budget).into_owned(),
            (false, true) => framed(&body),
            (false, false) => framed(&format!("{body}\n{left_out}\n")),
        };
        debug_assert!(text.len() <= self.budget, "the text stays within its budget");
        text
    }
}
