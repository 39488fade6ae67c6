//! An entity's anchor and lens.

use std::sync::Arc;

use loom_schemas::{
    AnchorReply, AnchorRequest, CaptureRules, LensReply, LensRequest, ListQuery, Name, NewEntry,
    PastTicks, Policy, event_type, limits, text::one_line,
};

use super::{Caller, Error, Service};
use crate::{
    fleet::Anchor,
    index::{Field, Predicate},
    lens::{LENS_TICK, Tick, past_tick},
    store::StoreError,
};

const PAST_TICKS: usize = 10;
const SUMMARY_BYTES: usize = 120;

impl Service {
    pub(crate) fn load_anchor(
        &self,
        caller: &Caller,
        entity: &Name,
        request: AnchorRequest,
    ) -> Result<AnchorReply, Error> {
        check_entity(caller, entity)?;
        let session = label("session_id", request.session_id)?.map(|it| self.masked(it));
        let Some(mut anchor) = self.anchor_of(entity, session.as_deref())? else {
            let path = self.files.dir().join(entity.to_file_name()).join("anchor.json");
            return Err(Error::NotFound(format!(
                "{entity} has no anchor; its operator can write one at {}, or run `loom entity add`",
                path.display()
            )));
        };
        if let Some(session) = &session {
            self.record(anchor.pin(entity, session, self.store.now()))?;
            // Another load may have pinned an older file in the meantime.
            anchor = Anchor::pinned(&self.store, entity, session)?.unwrap_or(anchor);
        }

        let mut reanchor = NewEntry::new(entity.clone(), "loaded its anchor");
        reanchor.event_type = Some(Name::known(event_type::REANCHOR));
        reanchor.session_id = session;
        reanchor.identity_hash = Some(anchor.hash.to_string());
        reanchor.provenance.set("written_by", &Name::bookkeeper());
        if !caller.identity().read_only {
            let reanchor = caller.admit(reanchor, self.store.now());
            self.record(vec![reanchor.map_err(|refusal| Error::Forbidden(refusal.reason))?])?;
        }

        let policy = self.files.policy(entity);
        Ok(AnchorReply { anchor: anchor.contents, identity_hash: anchor.hash, entity: policy })
    }

    /// Unlike loading the anchor, asking for this changes nothing.
    pub(crate) fn policy(
        &self,
        caller: &Caller,
        entity: &Name,
        request: AnchorRequest,
    ) -> Result<Policy, Error> {
        check_entity(caller, entity)?;
        let session = label("session_id", request.session_id)?.map(|it| self.masked(it));
        let age = self.sight(&|_| false).of(entity).anchor_age(session.as_deref());
        Ok(Policy {
            entity: self.files.policy(entity),
            has_anchor: !matches!(self.files.anchor(entity), Ok(None)),
            anchor_age_seconds: age.map(|age| age.as_secs_f64()),
        })
    }

    pub(crate) fn lens(
        &self,
        caller: &Caller,
        entity: &Name,
        request: LensRequest,
    ) -> Result<LensReply, Error> {
        check_entity(caller, entity)?;
        if self.ignores(request.project.as_deref()) {
            return Err(Error::Forbidden(CaptureRules::IGNORED.into()));
        }
        let mut config = self.files.lens(entity)?;
        let budget_tokens = match request.budget_tokens {
            Some(0) => return Err(Error::Invalid("budget_tokens: give a number from 1 up".into())),
            given => given.unwrap_or(config.budget_tokens),
        };
        let session = label("session_id", request.session_id)?.map(|it| self.masked(it));
        // An entry's words reach a prompt only through the filter.
        let alerts = self.store.despite_damage(|| {
            self.sight(&|group| group.is_none()).of(entity).alerts_for(session.as_deref())
        })?;
        let (readable, peek) = (self.readable_by(entity), request.peek.unwrap_or(false));
        let project =
            label("project", request.project)?.filter(|it| it != "*").map(|it| self.masked(it));
        let checkout = self.check_checkout(request.checkout)?;
        let is_noted = !peek && !caller.identity().read_only;
        let entries_of = |project| {
            let find = || self.entries_of_project(project, checkout.as_ref(), &readable, is_noted);
            self.store.despite_damage(find)
        };
        let of_project = project.as_deref().map(entries_of).transpose()?;
        let names = self.store.projects()?;
        config.watch.projects =
            config.watch.projects.iter().flat_map(|it| names.names_of(it)).collect();
        let tick = Tick {
            entity,
            alerts: alerts.into_iter().map(|alert| alert.quoting(None)).collect(),
            anchor: self.anchor_of(entity, session.as_deref())?,
            memory_only: request.memory_only == Some(true),
            session,
            project,
            of_project,
            focus: request.focus.filter(|focus| !focus.trim().is_empty()),
            bytes: budget_tokens
                .saturating_mul(limits::BYTES_PER_TOKEN)
                .min(request.max_bytes.unwrap_or(usize::MAX)),
            peek,
            received: request.received,
            show: request.show,
            explain: request.explain.unwrap_or(false),
            config,
            readable,
            now: self.store.now(),
        };
        if self.reads_may_be_taken_back() {
            self.record_reads()?;
        }
        let (_showing, head) = (self.showing.read(), self.store.standing().head.seq);
        let (reply, seen) = self.lenses.tick(&self.store, self.semantic.as_ref(), &tick)?;
        if tick.peek {
            self.note_read(caller, head, seen);
        }
        Ok(reply)
    }

    /// What an entity's lens has shown, and why.
    pub(crate) fn past_ticks(
        &self,
        caller: &Caller,
        entity: &Name,
        mut query: ListQuery,
    ) -> Result<PastTicks, Error> {
        check_entity(caller, entity)?;
        query.filter.source = vec![Name::bookkeeper()];
        query.filter.event_type = vec![Name::known(LENS_TICK)];
        query.limit = Some(query.limit.unwrap_or(PAST_TICKS).min(10 * PAST_TICKS));
        let page = self.list_where(caller, &query, &Predicate::is(Field::Subject, entity))?;
        let mut ticks: Vec<_> = page.entries.iter().filter_map(|it| past_tick(it)).collect();
        for item in ticks.iter_mut().flat_map(|tick| &mut tick.shown) {
            let entry = self
                .readable_entry(caller, &item.turn_id)
                .ok()
                .filter(|it| it.retracted_utc.is_none());
            // A thread that is no longer current may quote what has been taken back since.
            let hidden = Arc::clone(&self.store.standing().hidden);
            let entry = entry.filter(|it| !(it.looks_woven() && hidden.contains(it.seq)));
            item.summary = entry.map(|entry| {
                format!(
                    "{}: {}",
                    entry.source,
                    one_line(&entry.gist().unwrap_or_default(), SUMMARY_BYTES)
                )
            });
        }
        Ok(PastTicks { ticks, next_cursor: page.next_cursor })
    }

    /// A full disk must not keep an entity from learning who it is.
    pub(super) fn record(&self, entries: Vec<loom_schemas::Entry>) -> Result<(), StoreError> {
        match self
            .store
            .wait_for_bookkeeping(self.store.append(entries))
            .inspect_err(|error| self.note_failed_write(error))
        {
            Ok(_) | Err(StoreError::NotWritten(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// The anchor that the session first loaded, or else the file as it is now.
    fn anchor_of(&self, entity: &Name, session: Option<&str>) -> Result<Option<Anchor>, Error> {
        match session
            .map(|session| Anchor::pinned(&self.store, entity, session))
            .transpose()?
            .flatten()
        {
            None => Ok(self.files.anchor(entity)?),
            pinned => Ok(pinned),
        }
    }
}

pub(super) fn check_entity(caller: &Caller, entity: &Name) -> Result<(), Error> {
    if !caller.speaks_for(entity) {
        return Err(Error::Forbidden(format!(
            "only {entity} or an operator may use its files, lens and heartbeat"
        )));
    }
    check_name(entity)
}

pub(super) fn check_name(entity: &Name) -> Result<(), Error> {
    if entity.is_bookkeeper() {
        return Err(Error::Invalid(
            r#"name: "loom" is the server's bookkeeping, not an entity"#.into(),
        ));
    }
    Ok(())
}

/// As in an entry, an empty label is absent.
pub(super) fn label(field: &str, given: Option<String>) -> Result<Option<String>, Error> {
    match given {
        Some(label) if label.len() > limits::LABEL_BYTES => Err(Error::Invalid(format!(
            "{field}: is too long; shorten it to at most {} bytes",
            limits::LABEL_BYTES
        ))),
        given => Ok(given.filter(|label| !label.is_empty())),
    }
}
