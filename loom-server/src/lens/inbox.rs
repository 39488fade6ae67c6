//! The questions and answers that are addressed to an entity.
//!
//! Each of its sessions is shown a question once, until it has been answered. An answer goes to the sessions
//! that were open when the question was asked, and if none of them looks, to the first that does. One that nobody
//! attends does not use up the answer to a person.

use jiff::SignedDuration;
use loom_schemas::{Entry, Hash, Name, event_type, peer, text::one_line};
use loom_store::{
    AnyTable, Event, Field, IndexError, Past, Predicate, Projection, Sort, SystemRecord, Table,
};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::{
    TickRecord,
    candidates::{Body, Candidate},
    tick::Scene,
};
use crate::Result;

const LIFETIME: SignedDuration = SignedDuration::from_hours(7 * 24);
/// So many of the newest are looked at.
const MESSAGES: usize = 200;
const REMINDER_BYTES: usize = 160;

/// Every message, by the digest of their recipient's name.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Inboxes {
    #[serde(skip)]
    by_recipient: Table<u128, RoaringTreemap>,
}

impl Projection for Inboxes {
    const NAME: &str = "inbox";

    fn tables(&mut self) -> Vec<&mut dyn AnyTable> {
        vec![&mut self.by_recipient]
    }

    fn apply(&mut self, event: Event, _: &Past) -> Result<(), IndexError> {
        if let Event::Shown(entry) = event
            && let Some(recipient) = peer::recipient(entry)
        {
            self.by_recipient.entry(digest(&recipient)).or_default().insert(entry.seq);
        }
        Ok(())
    }
}

/// What is due to a session, the oldest first.
#[derive(Default)]
pub(super) struct Inbox {
    pub(super) questions: Vec<Candidate>,
    pub(super) answers: Vec<Candidate>,
}

impl Scene<'_> {
    pub(super) fn inbox(&self) -> Result<Inbox> {
        let (mut inbox, tick) = (Inbox::default(), self.tick);
        // A subagent would take them with it when it ends.
        if tick.subagent.is_some() {
            return Ok(inbox);
        }
        let newest: Vec<_> = {
            let all = self.store.projection::<Inboxes>();
            let own = all.by_recipient.get(&digest(tick.entity));
            own.into_iter().flat_map(|seqs| seqs.iter().rev().take(MESSAGES)).collect()
        };
        let in_scope = self.filter.in_scope().and(!self.filter.this_session());
        let is_unseen = |seq: &u64| {
            *seq <= self.view.head
                && self.view.is_current(*seq)
                && !self.session.seen.contains(*seq)
        };
        for seq in newest.into_iter().filter(is_unseen) {
            let entry = self.store.entry(seq)?;
            if tick.now.duration_since(entry.received_utc) > LIFETIME {
                break;
            }
            match () {
                () if !in_scope.holds(&entry) => {}
                () if entry.event_type == event_type::QUESTION => {
                    inbox.questions.extend(self.open_question(entry)?);
                }
                () => inbox.answers.extend(self.awaited_answer(entry)?),
            }
        }
        inbox.questions.reverse();
        inbox.answers.reverse();
        Ok(inbox)
    }

    fn open_question(&self, question: Entry) -> Result<Option<Candidate>> {
        let answers = (Field::Ref.is(&question.turn_id))
            .and(Field::EventType.is(event_type::ANSWER))
            .and(Field::Source.is(self.tick.entity));
        let is_open = self.view.entries(answers, Sort::FirstArrived, 1)?.is_empty();
        let text = question.gist().filter(|_| is_open).map(Into::into);
        Ok(text.map(|text| {
            Candidate::new(question, "asks you", Body::Card { text, cites: Vec::new() })
        }))
    }

    fn awaited_answer(&self, answer: Entry) -> Result<Option<Candidate>> {
        let asked = self.store.places(&answer.refs)?.iter().find(|seq| self.view.is_current(*seq));
        let Some(question) = asked.map(|seq| self.store.entry(seq)).transpose()? else {
            return Ok(None);
        };
        let entity = self.tick.entity;
        let is_own = question.source == *entity && self.tick.readable.holds(&question);
        // A tool that has waited for it cites it.
        let cited = Field::Ref.is(&answer.turn_id).and(Field::EventType.is(event_type::TOOL_CALL));
        let was_open = self.session.began.is_some_and(|began| began <= question.seq);
        // A question with no session may be a person's, unless this is a runtime that could have asked it by MCP.
        if self.tick.is_headless
            && question.session_id.is_none()
            && (self.tick.memory_only || !was_open)
        {
            return Ok(None);
        }
        let had = if was_open {
            cited.and(self.filter.this_session())
        } else {
            let shown = Predicate::records(&[TickRecord::TYPE]).and(Field::Subject.is(entity));
            let shown = shown.and(Field::Shown.is(&answer.seq));
            Predicate::Any(vec![shown, cited.and(Field::Source.is(entity))])
        };
        if !(is_own && peer::answers(&answer, &question)) || self.view.has_had(had)? {
            return Ok(None);
        }
        let asked = one_line(&question.gist().unwrap_or_default(), REMINDER_BYTES);
        // A cut takes the end, and the asker knows its own question.
        let text = format!("Answer: {}\nYou asked: {asked}", answer.gist().unwrap_or_default());
        let body = Body::Card { text, cites: vec![question.seq] };
        Ok(Some(Candidate::new(answer, "answers you", body)))
    }
}

fn digest(entity: &Name) -> u128 {
    Hash::of(&[entity.as_bytes()]).short()
}
