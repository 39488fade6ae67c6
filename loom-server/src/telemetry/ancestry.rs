//! Which end user a span is for, when only a span above it says so.
//!
//! A span is sent when it ends, so children come before their parents, and often in an earlier export. This
//! keeps the recent spans' tree, with the entries that were stored for no user, until a parent claims them.

use std::collections::{HashMap, VecDeque};

use loom_schemas::{Hash, Name};

/// The oldest are forgotten past this many.
const SPANS: usize = 200_000;
/// A sender may make a loop of parents.
const DEPTH: usize = 200;

/// A span among one writer's, so that no token can claim another's entries.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct SpanKey(u128);

impl SpanKey {
    pub(crate) fn of(writer: Option<&Name>, trace: &str, span: &str) -> Self {
        let writer = writer.map_or("", Name::as_str);
        Self(Hash::of(&[[writer, trace, span].join("\n").as_bytes()]).short())
    }
}

#[derive(Default)]
struct Span {
    parent: Option<SpanKey>,
    children: Vec<SpanKey>,
    user: Option<String>,
    /// The `seq` of each of its entries that has no user.
    unclaimed: Vec<u64>,
}

#[derive(Default)]
pub(crate) struct Ancestry {
    spans: HashMap<SpanKey, Span>,
    order: VecDeque<SpanKey>,
}

/// Stored entries, each with the user that it has turned out to be for.
pub(crate) type Claimed = Vec<(u64, String)>;

impl Ancestry {
    pub(crate) fn note(
        &mut self,
        key: SpanKey,
        parent: Option<SpanKey>,
        user: Option<String>,
    ) -> Claimed {
        let span = self.span(key);
        span.user = span.user.take().or(user);
        if let Some(parent) = parent.filter(|_| span.parent.is_none()) {
            span.parent = Some(parent);
            self.span(parent).children.push(key);
        }
        self.claim_below(key)
    }

    /// Notes an entry that was stored with no user. Another export may have named one meanwhile.
    pub(crate) fn note_stored(&mut self, key: SpanKey, seq: u64) -> Claimed {
        self.span(key).unclaimed.push(seq);
        self.claim_below(key)
    }

    /// That of the span, or of the nearest above it that has one.
    pub(crate) fn user_of(&self, key: SpanKey) -> Option<String> {
        let line = std::iter::successors(self.spans.get(&key), |it| self.spans.get(&it.parent?));
        line.take(DEPTH).find_map(|span| span.user.clone())
    }

    fn claim_below(&mut self, top: SpanKey) -> Claimed {
        let Some(user) = self.user_of(top) else { return Claimed::new() };
        let (mut claimed, mut waiting) = (Claimed::new(), vec![top]);
        while let Some(key) = waiting.pop() {
            if let Some(span) = self.spans.get_mut(&key) {
                claimed.extend(span.unclaimed.drain(..).map(|seq| (seq, user.clone())));
                // From now on they find their user by going up.
                waiting.append(&mut span.children);
            }
        }
        claimed
    }

    fn span(&mut self, key: SpanKey) -> &mut Span {
        if !self.spans.contains_key(&key) {
            self.order.push_back(key);
            if self.order.len() > SPANS {
                self.order.pop_front().map(|oldest| self.spans.remove(&oldest));
            }
        }
        self.spans.entry(key).or_default()
    }
}
