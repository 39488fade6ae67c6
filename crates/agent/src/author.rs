//! Who a session's entries are from.

use std::{
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
};

use loom_client::{Client, Delivery, Name, NewEntry, TurnId, Withheld};
use loom_exec::RUNTIME;
use loom_schemas::{
    Hash, event_type,
    turn::{Call, Origin},
};
use parking_lot::Mutex;

use crate::{Error, Event, Frontend, Result};

pub(crate) struct Author {
    pub(crate) client: Client,
    pub(crate) session: String,
    /// For a worker, the session that it works for.
    pub(crate) lead: Option<String>,
    origin: Mutex<Origin>,
    identity_hash: Mutex<Option<Hash>>,
    is_queueing: AtomicBool,
    has_withheld: AtomicBool,
    has_reached_out: AtomicBool,
}

impl Author {
    pub(crate) fn new(
        client: Client,
        entity: Name,
        session: String,
        project: String,
        folder: &Path,
        lead: Option<String>,
    ) -> Self {
        let origin = Origin::new(entity, Name::known(RUNTIME), "loom agent")
            .with_session(session.clone())
            .with_project(project)
            .with_folder(Some(folder.into()))
            .with_root(loom_client::top_of(folder))
            .with_masker(client.masker().clone());
        let (is_queueing, has_withheld, has_reached_out) = Default::default();
        let (origin, identity_hash) = (Mutex::new(origin), Mutex::default());
        Self {
            client,
            session,
            lead,
            origin,
            identity_hash,
            is_queueing,
            has_withheld,
            has_reached_out,
        }
    }

    pub(crate) fn origin(&self) -> Origin {
        self.origin.lock().clone()
    }

    pub(crate) fn entity(&self) -> Name {
        self.origin.lock().source.clone()
    }

    pub(crate) fn identity_hash(&self) -> Option<Hash> {
        *self.identity_hash.lock()
    }

    pub(crate) fn set_identity_hash(&self, hash: Hash) {
        *self.identity_hash.lock() = Some(hash);
    }

    pub(crate) fn set_model(&self, model: &str) {
        self.origin.lock().model = Some(model.to_owned());
    }

    /// An entry of words, which are whole in its `raw` if they are long.
    pub(crate) fn said(&self, event_type: &'static str, text: &str) -> NewEntry {
        let origin = self.origin();
        let entry = origin.said(TurnId::generate(), event_type, text);
        entry.unwrap_or_else(|| {
            origin.entry(TurnId::generate(), event_type, "[no words of its own]")
        })
    }

    pub(crate) fn is_queueing(&self) -> bool {
        self.is_queueing.load(Ordering::Relaxed)
    }

    pub(crate) fn has_withheld(&self) -> bool {
        self.has_withheld.load(Ordering::Relaxed)
    }

    /// Whether a call keeps clear of work that may not be captured.
    pub(crate) async fn may_record(&self, call: &Call) -> bool {
        let checked = self.client.check_call(call).await;
        let reaches_out = matches!(checked, Err(loom_client::Error::Withheld(Withheld::Reached)));
        self.has_reached_out.fetch_or(reaches_out, Ordering::Relaxed);
        !reaches_out
    }

    /// Stores or queues a step, unless it may not be captured. The work goes on either way.
    pub(crate) async fn record(&self, entry: NewEntry, frontend: &dyn Frontend) -> Result<()> {
        // A summary would tell what was left out.
        let has_gaps = self.has_withheld() || self.has_reached_out.load(Ordering::Relaxed);
        if has_gaps && entry.event_type.as_deref() == Some(event_type::WORKING_COPY) {
            return Ok(());
        }
        match self.append(entry, frontend).await {
            Err(Error::Loom(loom_client::Error::Withheld(why))) => {
                if !self.has_withheld.swap(true, Ordering::Relaxed) {
                    frontend.show(Event::Warning(&format!(
                        "{why}. This session will not be resumable"
                    )));
                }
                Ok(())
            }
            delivered => delivered.map(drop),
        }
    }

    /// Stores or queues an entry, and says when queueing begins.
    pub(crate) async fn append(
        &self,
        mut entry: NewEntry,
        frontend: &dyn Frontend,
    ) -> Result<Delivery> {
        entry.identity_hash = self.identity_hash().map(|hash| hash.to_string());
        if let Some(lead) = &self.lead {
            entry.provenance.set("worker_of", lead);
        }
        let delivery = self.client.append(entry).await?;
        let was_queueing =
            self.is_queueing.swap(matches!(delivery, Delivery::Queued(_)), Ordering::Relaxed);
        if let Delivery::Queued(queued) = &delivery {
            if !was_queueing {
                frontend
                    .show(Event::Warning(&format!("entries are being queued: {}", queued.reason)));
            }
            if queued.undelivered > 0 {
                frontend
                    .show(Event::Warning("the queue is full, and has given up its oldest entries"));
            }
        }
        Ok(delivery)
    }
}
