//! The note that a session leaves for itself after a compaction, and for the next session.

use loom_schemas::{NewEntry, TurnId, event_type, turn::Origin};

use super::Hook;
use crate::adapter::Save;

impl Hook {
    /// `None` if there is nothing to tell of the session.
    pub(super) async fn working_copy(
        &self,
        origin: &Origin,
        save: &Save,
        is_stored: bool,
    ) -> Option<NewEntry> {
        let session = origin.session.as_deref()?;
        let (text, refs) = match save {
            Save::Compaction(Some(summary)) if !summary.trim().is_empty() => {
                (summary.clone(), Vec::new())
            }
            _ if is_stored => self.client.recap(&self.entity, session).await,
            _ => self.client.recap_offline(&self.entity, session),
        };
        let id = TurnId::derive(&[self.runtime.name(), session, event_type::WORKING_COPY, &text]);
        let mut copy = origin.said(id, event_type::WORKING_COPY, &text)?;
        copy.context.set("recap", &!refs.is_empty());
        (copy.refs, copy.ts_utc) = (refs, None);
        copy.context.set("at", if matches!(save, Save::Exit) { "exit" } else { "compaction" });
        Some(copy)
    }
}
