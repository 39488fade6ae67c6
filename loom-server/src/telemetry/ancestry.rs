//! Which end user a span is for, when only a span above it says so.
//!
//! A span is sent when it ends, so children come before their parents, and often in an earlier export. This
//! keeps the recent spans' parents and users. An entry that waits for a span says so itself, so little is lost
//! with a restart, or when a trace's spans go to several servers.

use std::collections::{HashMap, VecDeque};

use loom_schemas::{Hash, Name};

/// The oldest are forgotten past this many.
const SPANS: usize = 200_000;
/// A sender may make a loop of parents.
const DEPTH: usize = 200;

/// A trace among one writer's, so that no token can claim another's entries.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Trace {
    pub(crate) writer: Option<Name>,
    pub(crate) id: String,
}

impl Trace {
    /// Stands for the span that has no parent, whatever its id.
    pub(crate) const ROOT: &str = "root";

    fn key(&self, span: &str) -> u128 {
        let writer = self.writer.as_ref().map_or("", Name::as_str);
        Hash::of(&[[writer, &self.id, span].join("\n").as_bytes()]).short()
    }
}

/// Whose a span is.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Owner {
    User(String),
    /// No span from it up to the root names a user.
    Nobody,
    /// That depends on this span, which has not come.
    Awaiting(String),
}

#[derive(Default)]
pub(crate) struct Ancestry {
    /// A span with a parent and no user awaits that parent.
    spans: HashMap<u128, Owner>,
    order: VecDeque<u128>,
}

impl Ancestry {
    pub(crate) fn note(&mut self, trace: &Trace, span: &str, owner: Owner) {
        let key = trace.key(span);
        match self.spans.get_mut(&key) {
            // A log of the span has named its user already.
            Some(Owner::User(_)) => {}
            Some(known) => *known = owner,
            None => {
                self.spans.insert(key, owner);
                self.order.push_back(key);
                if self.order.len() > SPANS {
                    self.order.pop_front().map(|oldest| self.spans.remove(&oldest));
                }
            }
        }
    }

    /// The user of the span, or of the nearest above it that has one.
    pub(crate) fn owner(&self, trace: &Trace, span: &str) -> Owner {
        let mut awaited = span;
        for depth in 0..=DEPTH {
            match self.spans.get(&trace.key(awaited)) {
                // Asked again, it must give the same answer.
                Some(Owner::Awaiting(_)) if depth == DEPTH => awaited = span,
                Some(Owner::Awaiting(parent)) => awaited = parent,
                Some(known) => return known.clone(),
                None => break,
            }
        }
        // The root ends last, so what is still missing has most likely gone elsewhere.
        match self.spans.get(&trace.key(Trace::ROOT)) {
            Some(user @ Owner::User(_)) => user.clone(),
            _ => Owner::Awaiting(awaited.to_owned()),
        }
    }
}
