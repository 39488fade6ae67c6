//! What a session says of its own entries without naming them in `refs`: its summaries and its heartbeats.
//! A model's summary may reword anything that came before it, so all that follow an entry go with it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use loom_schemas::{Entry, Name, event_type};
use loom_store::{
    Disposition, Field, Header, Predicate, Selection, SystemRecord, is_erased, subject_of,
};

use super::{Action, Plan};
use crate::{
    Result,
    fleet::{HeartbeatRecord, heartbeat_in},
};

/// Each session of each entity, with the time of the first of its entries that is taken back.
pub(super) type Sessions = BTreeMap<(Name, String), Timestamp>;

impl Plan<'_> {
    /// Reads the targets, to leave their tombstones and to learn their sessions.
    pub(super) fn survey(&mut self) -> Result<Sessions> {
        let (disposition, key, now) =
            (self.disposition(), self.store.digest_key(), self.store.now());
        let mut sessions = Sessions::new();
        for header in self.targets.values().filter(|header| !header.source.is_bookkeeper()) {
            let entry = self.store.entry_once(header.seq)?;
            if is_erased(&entry) || entry.is_derived() {
                continue;
            }
            key.inspect(|key| self.tombstones.add_entry(&entry, disposition, *key, now));
            self.users.insert(entry.user_id());
            if let Some(session) = entry.session_id {
                let first = sessions.entry((entry.source, session)).or_insert(entry.ts_utc);
                *first = entry.ts_utc.min(*first);
            }
        }
        Ok(sessions)
    }

    pub(super) fn disposition(&self) -> Disposition {
        match self.action {
            Action::Redact => Disposition::Erased,
            _ if self.caller.is_operator() => Disposition::RetractedByOperator,
            _ => Disposition::Retracted,
        }
    }

    /// The summaries that these sessions have written since.
    pub(super) fn summaries_of(&self, sessions: &Sessions) -> Result<Vec<Header>> {
        let mut summaries = Vec::new();
        let copies = Field::EventType.is(event_type::WORKING_COPY);
        for entry in self.in_sessions(copies, sessions)? {
            // One user's summary cannot quote another's entries.
            let may_quote = entry.user_id().is_none()
                || [entry.user_id(), None].iter().any(|user| self.users.contains(user));
            if may_quote && is_summary(&entry) && follows(&entry, &entry.source, sessions) {
                summaries.push(self.store.header(entry.seq)?);
            }
        }
        Ok(summaries)
    }

    /// A heartbeat's task is the start of a prompt.
    pub(super) fn select_tasks(&mut self, sessions: &Sessions) -> Result<()> {
        let beats = Predicate::records(&[HeartbeatRecord::TYPE]);
        for entry in self.in_sessions(beats, sessions)? {
            let has_task =
                heartbeat_in(&entry).is_some_and(|beat| beat.task.is_some_and(|it| !it.is_empty()));
            let entity = subject_of(&entry);
            if has_task && entity.is_some_and(|entity| follows(&entry, &entity, sessions)) {
                self.targets.insert(entry.seq, self.store.header(entry.seq)?);
            }
        }
        Ok(())
    }

    /// Whether an entry is a summary of a session in which something before it stays retracted.
    pub(super) fn sums_up_retracted(&self, header: &Header) -> Result<bool> {
        if header.event_type != event_type::WORKING_COPY {
            return Ok(false);
        }
        let summary = self.store.entry(header.seq)?;
        let Some(session) = summary.session_id.as_ref().filter(|_| is_summary(&summary)) else {
            return Ok(false);
        };
        let earlier = Field::Source
            .is(&summary.source)
            .and(Field::Session.is(session))
            .and(!Predicate::Since(summary.ts_utc));
        let stays = |seq| self.store.visibility().is_retracted(seq) && !self.returns(seq);
        Ok(!self.view.seqs(Selection::with_history(earlier), 1, stays)?.is_empty())
    }

    fn in_sessions(&self, wanted: Predicate, sessions: &Sessions) -> Result<Vec<Entry>> {
        if sessions.is_empty() {
            return Ok(Vec::new());
        }
        let names = Field::Session.one_of(sessions.keys().map(|(_, session)| session));
        let seqs = self.view.all(Selection::with_history(wanted.and(names)))?;
        seqs.iter().map(|seq| Ok(self.store.entry_once(seq)?)).collect()
    }
}

/// A working copy with `refs` has said what it draws on.
fn is_summary(entry: &Entry) -> bool {
    entry.event_type == event_type::WORKING_COPY && entry.refs.is_empty()
}

fn follows(entry: &Entry, entity: &Name, sessions: &Sessions) -> bool {
    let first =
        entry.session_id.clone().and_then(|session| sessions.get(&(entity.clone(), session)));
    first.is_some_and(|first| entry.ts_utc >= *first)
}
