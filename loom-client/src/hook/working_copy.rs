//! The note that a session leaves for itself after a compaction, and for the next session.
//!
//! It quotes the loom or the queue and no copy of its own, so that it cannot bring back what was
//! taken back.

use loom_schemas::{
    Json, ListQuery, Name, NewEntry, TurnId, event_type,
    text::{count, one_line},
    turn::Origin,
};

use super::Hook;
use crate::runtime::Save;

/// How many of the newest entries of each type are drawn on.
const PROMPTS: (&str, usize) = (event_type::PROMPT, 3);
const CALLS: (&str, usize) = (event_type::TOOL_CALL, 60);
const REPLIES: (&str, usize) = (event_type::MODEL_RESPONSE, 1);
const PROMPT_BYTES: usize = 300;
const REPLY_BYTES: usize = 700;
const FILES: usize = 12;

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
            _ if is_stored && let Some(entries) = self.stored(session).await => quote(&entries),
            _ => quote(&self.client.queues.of(&self.entity).of_session(session).ok()?),
        };
        let id = TurnId::derive(&[self.runtime.name(), session, event_type::WORKING_COPY, &text]);
        let mut copy = origin.said(id, event_type::WORKING_COPY, &text)?;
        copy.context.set("recap", &!refs.is_empty());
        (copy.refs, copy.ts_utc) = (refs, None);
        copy.context.set("at", if matches!(save, Save::Exit) { "exit" } else { "compaction" });
        Some(copy)
    }

    /// Of each type, the oldest first. `None` if the server does not answer.
    async fn stored(&self, session: &str) -> Option<Vec<NewEntry>> {
        let newest = async |(event_type, limit)| {
            let mut query = ListQuery::default();
            query.filter.source.push(self.entity.clone());
            query.filter.session_id.push(session.to_owned());
            query.filter.event_type.push(Name::known(event_type));
            query.limit = Some(limit);
            self.client.list(&query).await.ok().map(|page| page.entries)
        };
        let (prompts, replies, calls) =
            tokio::join!(newest(PROMPTS), newest(REPLIES), newest(CALLS));
        let entries = [prompts?, replies?, calls.unwrap_or_default()].concat();
        entries
            .iter()
            .rev()
            .map(|it| NewEntry::parse(Json::of(it).text().as_bytes()).ok())
            .collect()
    }
}

/// The copy's text, and the entries that it draws on.
fn quote(entries: &[NewEntry]) -> (String, Vec<TurnId>) {
    let newest = |(event_type, limit): (&'static str, usize)| {
        let all = entries.iter().rev();
        all.filter(move |entry| entry.event_type.as_deref() == Some(event_type)).take(limit)
    };
    let line = |label, entry: &NewEntry, bytes| {
        format!("{label}: {}", one_line(entry.content.as_deref().unwrap_or_default(), bytes))
    };
    let mut quoted: Vec<_> = newest(PROMPTS).collect();
    let mut lines: Vec<_> = quoted.iter().rev().map(|it| line("Asked", it, PROMPT_BYTES)).collect();
    let mut files: Vec<String> = Vec::new();
    for call in newest(CALLS) {
        let mut changed: Vec<String> = call.context.get("files").unwrap_or_default();
        changed.retain(|file| !files.contains(file));
        quoted.extend((!changed.is_empty()).then_some(call));
        files.append(&mut changed);
    }
    if !files.is_empty() {
        let more = files.split_off(files.len().min(FILES)).len();
        files.extend((more > 0).then(|| format!("and {}", count(more, "other", "others"))));
        lines.push(format!("Changed last: {}", files.join(", ")));
    }
    for reply in newest(REPLIES) {
        lines.push(line("Said last", reply, REPLY_BYTES));
        quoted.push(reply);
    }
    (lines.join("\n"), quoted.into_iter().filter_map(|entry| entry.turn_id.clone()).collect())
}
