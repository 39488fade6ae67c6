//! Finds the entries that a request names, and checks that they are the caller's to take back.

use std::mem;

use jiff::SignedDuration;
use loom_schemas::{Filter, Level, TakeBack, TurnId, event_type};
use loom_store::{Field, Header, Predicate, Selection, SystemRecord, event_digest};

use super::{
    Action, Plan,
    scrub::{Holders, Scrub},
};
use crate::{Error, Result, fleet::HeartbeatRecord};

impl Plan<'_> {
    pub(super) fn select(&mut self, request: &TakeBack, holders: Holders) -> Result<()> {
        let mut filter = request.filter(self.store.now())?;
        let by_filter = filter != Filter::default();
        match (self.scrub, request.turn_ids.as_slice(), by_filter) {
            (Some(scrub), [], false) => self.select_holders(scrub, holders),
            (None, ids @ [_, ..], false) => {
                ids.iter().try_for_each(|id| self.select_id(id))?;
                self.select_twins()?;
                self.select_requests()?;
                self.select_revisions()
            }
            (None, [], true) if filter.names_a_subject() => {
                self.select_filtered(&filter)?;
                self.select_pending(&filter)?;
                let names = self.projects.names()?;
                filter.project = filter.project.iter().flat_map(|it| names.names_of(it)).collect();
                self.select_links(&filter)?;
                // What is yet to be held back may be anyone's, so no tombstone is left for it.
                let is_pending = filter.user_id == [Filter::PENDING_USER];
                filter.user_id.retain(|user| user != Filter::PENDING_USER);
                self.filter = (!is_pending).then_some(filter);
                self.select_revisions()
            }
            (None, [], _) => Err(Error::Invalid(
                "say what to take back: give turn_ids, session_id, source, project or user_id"
                    .into(),
            )),
            _ => Err(Error::Invalid(
                "give turn_ids, or filters, or a text, or secrets, and not two of them".into(),
            )),
        }
    }

    /// Whether the weave wrote it. Of an erased entry, only the shape is left to tell by.
    pub(super) fn is_thread(&self, header: &Header) -> bool {
        let visibility = self.store.visibility();
        let is_shaped = event_type::is_derived(header.level, &header.event_type);
        visibility.derived.contains(header.seq)
            || (is_shaped && visibility.erased.contains(header.seq))
    }

    fn select_id(&mut self, id: &TurnId) -> Result<()> {
        let header = self.store.seq_of(id)?.map(|seq| self.store.header(seq)).transpose()?;
        let Some(header) =
            header.filter(|header| self.caller.may_read_group(header.group.as_ref()))
        else {
            return Err(Error::unknown(id));
        };
        let id = id.as_str();
        let visibility = self.store.visibility();
        // A thread would only be woven again, unless it has outlived its entries.
        let is_woven = visibility.derived.contains(header.seq)
            && !visibility.derived.sealed.contains(header.seq);
        let retraction = visibility.retracted.get(header.seq);
        let is_redacted = visibility.redacted.contains(header.seq);
        drop(visibility);
        if !self.caller.speaks_for(&header.source) {
            Err(Error::Forbidden(format!(
                "{id:?} is another's; only its author or an operator may take it back"
            )))
        } else if is_woven {
            self.select_covered(header)
        } else if self.action == Action::Restore && is_redacted {
            Err(Error::Gone(format!("{id:?} was redacted, which is for good")))
        } else if self.action == Action::Restore && !self.can_return(&header)? {
            Err(Error::Gone(format!("{id:?} has expired")))
        } else if self.action == Action::Restore
            && retraction.is_some_and(|retraction| retraction.by_operator)
            && !self.caller.is_operator()
        {
            Err(Error::Forbidden(format!(
                "{id:?} was retracted by an operator, and only an operator may restore it"
            )))
        } else {
            self.add_target(header)
        }
    }

    /// A lesson that was queued has its words in the entry that brought it too.
    fn select_requests(&mut self) -> Result<()> {
        let is_erased =
            |it: &&Header| self.action == Action::Redact && it.event_type == event_type::LESSON;
        let cited: Vec<_> =
            self.targets.values().filter(is_erased).flat_map(|it| it.refs.clone()).collect();
        for seq in &self.store.places(&cited)? {
            let header = self.store.header(seq)?;
            if header.event_type == event_type::LESSON_REQUEST
                && self.caller.speaks_for(&header.source)
            {
                self.add_target(header)?;
            }
        }
        Ok(())
    }

    /// A fork of a session has its parent's events again, word for word, at the same times and under other ids.
    fn select_twins(&mut self) -> Result<()> {
        let Some(key) = self.store.digest_key() else { return Ok(()) };
        for seq in self.targets.keys().copied().collect::<Vec<_>>() {
            let entry = self.store.entry_once(seq)?;
            let Some(event) = event_digest(&entry, key) else { continue };
            // A hook's time for a call is its end, and a transcript's is its start.
            let is_call = entry.event_type == event_type::TOOL_CALL;
            let slack = SignedDuration::from_secs(if is_call { 15 * 60 } else { 2 });
            let near = |offset| entry.ts_utc.checked_add(offset).unwrap_or(entry.ts_utc);
            let alike = Field::Source
                .is(&entry.source)
                .and(Field::EventType.is(&entry.event_type))
                .and(Predicate::Since(near(-slack)))
                .and(!Predicate::Since(near(slack)))
                .and(self.caller.readable_of_any_user());
            for other in &self.view.all(Selection::with_history(alike))? {
                let twin = self.store.entry_once(other)?;
                if twin.session_id != entry.session_id
                    && twin.raw == entry.raw
                    && twin.user_id() == entry.user_id()
                    && event_digest(&twin, key) == Some(event)
                {
                    self.add_target(self.store.header(other)?)?;
                }
            }
        }
        Ok(())
    }

    /// The records that tell of a project's clones are erased with the whole of it.
    fn select_links(&mut self, filter: &Filter) -> Result<()> {
        let mut whole = Filter::default();
        whole.project.clone_from(&filter.project);
        if self.action == Action::Redact && self.caller.is_operator() && *filter == whole {
            for (seq, link) in self.projects.names()?.links() {
                if filter.project.contains(&link.into) || filter.project.contains(&link.from) {
                    self.targets.insert(*seq, self.store.header(*seq)?);
                }
            }
        }
        Ok(())
    }

    fn select_covered(&mut self, thread: Header) -> Result<()> {
        for seq in &self.store.places(&thread.refs)? {
            let seq = self.store.visibility().latest_copy(seq);
            let header = self.store.header(seq)?;
            // An imported thread may cite anything.
            if self.caller.owns(&header.source, header.group.as_ref()) {
                self.add_target(header)?;
            }
        }
        self.named_threads.push(thread.turn_id);
        Ok(())
    }

    fn select_filtered(&mut self, filter: &Filter) -> Result<()> {
        if filter.wants_bookkeeping() {
            return Err(Error::parameter("source", "the loom's bookkeeping cannot be taken back"));
        }
        if let Some(other) = filter.source.iter().find(|source| !self.caller.speaks_for(source)) {
            return Err(Error::Forbidden(format!(
                "only {other} or an operator may take back its entries"
            )));
        }
        // Such a filter may want only some of a sealed thread's entries.
        let names_threads = filter.level.contains(&Level::THREAD)
            || filter.event_type.iter().any(|kind| kind == event_type::THREAD);
        let is_narrow = !(filter.event_type.is_empty()
            && filter.level.is_empty()
            && filter.file.is_empty()
            && filter.since.or(filter.until).is_none());
        let names_pending = filter.users().iter().any(|user| user == Filter::PENDING_USER);
        let by_entries = is_narrow && !names_threads;
        if by_entries {
            self.select_expired(filter)?;
        }
        let selection = Selection::with_history(
            self.projects.names()?.passing(filter).and(self.caller.readable_of_any_user()),
        );
        for seq in &self.view.all(selection)? {
            let header = self.store.header(seq)?;
            // A thread follows its entries, unless it has outlived them.
            let is_derived = self.is_thread(&header) && (by_entries || !self.store.is_sealed(seq));
            let is_settled = names_pending && self.was_settled(&header)?;
            if self.caller.speaks_for(&header.source) && !is_derived && !is_settled {
                self.add_target(header)?;
            }
        }
        let is_whole = !is_narrow
            && filter.project.is_empty()
            && filter.branch.is_empty()
            && filter.group.is_empty()
            && filter.users().is_empty()
            && filter.runtime.is_empty();
        if self.action == Action::Redact && is_whole {
            self.select_heartbeats(filter)
        } else {
            Ok(())
        }
    }

    /// A session's or an entity's heartbeats tell of its tasks, and so are erased with it.
    fn select_heartbeats(&mut self, filter: &Filter) -> Result<()> {
        let mut beats = (self.caller.readable_of_any_user().and(Predicate::bookkeeping()))
            .and(Field::EventType.is(HeartbeatRecord::TYPE));
        if !filter.source.is_empty() {
            beats = beats.and(Field::Subject.among(&filter.source));
        }
        if !filter.session_id.is_empty() {
            beats = beats.and(Field::Session.among(&filter.session_id));
        }
        for seq in &self.view.all(beats)? {
            self.targets.insert(seq, self.store.header(seq)?);
        }
        Ok(())
    }

    fn select_holders(&mut self, scrub: &Scrub, mut holders: Holders) -> Result<()> {
        holders.search(self.store, scrub)?;
        let is_callers = |header: &Header| self.caller.owns(&header.source, header.group.as_ref());
        let mut in_header = 0;
        for seq in &holders.in_header {
            in_header += u64::from(is_callers(&self.store.header(seq)?));
        }
        for seq in holders.in_body.iter().take_while(|seq| *seq <= self.view.head) {
            let header = self.store.header(seq)?;
            if is_callers(&header) && !self.store.visibility().erased.contains(seq) {
                if self.is_thread(&header) { &mut self.threads } else { &mut self.targets }
                    .insert(seq, header);
            }
        }
        // A thread can hold the text when no entry does any longer.
        let outliving = self.threads.extract_if(.., |seq, _| self.store.is_sealed(*seq));
        self.targets.extend(outliving.collect::<Vec<_>>());
        if self.targets.is_empty() {
            self.targets.append(&mut self.threads);
        }
        let records = self.targets.values().filter(|header| header.source.is_bookkeeper()).count();
        if records > 0 {
            self.advice.insert(
                0,
                format!(
                    "The text was also in {records} of the loom's own records, and is masked there."
                ),
            );
        }
        if in_header > 0 {
            let entries = loom_schemas::text::count_as(in_header, "entry has", "entries have");
            self.advice.insert(
                0,
                format!("{entries} the text in an id or a name, which cannot be erased."),
            );
        }
        if !self.caller.is_operator() {
            self.advice.insert(
                0,
                "Only your own entries were searched. An operator can search all.".into(),
            );
        }
        Ok(())
    }

    /// Of an expired entry, only the lines in a sealed thread can come back.
    fn can_return(&self, header: &Header) -> Result<bool> {
        let quoting = Selection::with_history(Field::Ref.is(&header.turn_id));
        let is_erased = self.store.visibility().erased.contains(header.seq);
        Ok(!is_erased || !self.view.seqs(quoting, 1, |seq| self.store.is_sealed(seq))?.is_empty())
    }

    /// An expired entry is known by its header, and by the thread that it shared its other fields with.
    fn select_expired(&mut self, filter: &Filter) -> Result<()> {
        let (mut shared, mut own) = (filter.clone(), Filter::default());
        (own.event_type, own.level) =
            (mem::take(&mut shared.event_type), mem::take(&mut shared.level));
        own.file = mem::take(&mut shared.file);
        (own.since, own.until) = (shared.since.take(), shared.until.take());
        let threads = Selection::with_history(
            self.projects.names()?.passing(&shared).and(self.caller.readable_of_any_user()),
        );
        let is_wanted = Predicate::of(&own);
        for thread in &self.view.all_where(threads, |seq| self.store.is_sealed(seq))? {
            for seq in &self.store.places(&self.store.header(thread)?.refs)? {
                let entry = self.store.entry(seq)?;
                if is_wanted.holds(&entry) && self.caller.owns(&entry.source, entry.group.as_ref())
                {
                    self.add_target(self.store.header(seq)?)?;
                }
            }
        }
        Ok(())
    }

    /// Leaves out an entry to which the action would do nothing.
    pub(super) fn add_target(&mut self, header: Header) -> Result<()> {
        if self.action == Action::Redact && self.store.is_sealed(header.seq) {
            // The thread's earlier copies have its lines too.
            let same_entries = Selection::with_history(Field::Ref.among(header.refs.first()));
            for seq in &self.view.all_where(same_entries, |seq| self.store.is_sealed(seq))? {
                self.targets.insert(seq, self.store.header(seq)?);
            }
        }
        if self.would_change(header.seq, true)
            && (self.action != Action::Restore || self.can_return(&header)?)
        {
            self.targets.insert(header.seq, header);
        }
        Ok(())
    }

    pub(super) fn would_change(&self, seq: u64, is_asked: bool) -> bool {
        let visibility = self.store.visibility();
        let retraction = visibility.retracted.get(seq);
        !visibility.redacted.contains(seq)
            && match self.action {
                // Said again outright, or by an operator, a retraction is no longer so easily undone.
                Action::Retract => retraction.is_none_or(|it| {
                    (it.cascaded && is_asked) || (self.caller.is_operator() && !it.by_operator)
                }),
                Action::Restore => {
                    retraction.is_some_and(|it| !it.by_operator || self.caller.is_operator())
                }
                Action::Redact => true,
            }
    }
}
