//! Where a session stands, in the words of its own entries.
//!
//! It quotes the loom or the queue and no copy of its own, so that it cannot bring back what was
//! taken back.

use loom_schemas::{
    Filter, Json, ListQuery, Name, NewEntry, TurnId, event_type,
    text::{count, one_line},
};

use crate::Client;

// The types that are drawn on, each with how many of its newest entries.
const PROMPTS: (&str, usize) = (event_type::PROMPT, 3);
const CALLS: (&str, usize) = (event_type::TOOL_CALL, 60);
const REPLIES: (&str, usize) = (event_type::MODEL_RESPONSE, 8);
const PROMPT_BYTES: usize = 300;
const REPLY_BYTES: usize = 700;
const FILES: usize = 12;

impl Client {
    /// A working copy for a session: what it was asked, changed and said last, and the entries that
    /// this is from. The text is empty if there is nothing to tell. It quotes no group but that of the
    /// client's runtime.
    pub async fn recap(&self, entity: &Name, session: &str) -> (String, Vec<TurnId>) {
        let group = self.group();
        match self.stored(entity, session).await {
            Some(stored) if self.queues.of(entity).is_empty().unwrap_or(true) => {
                recap(&stored, group.as_deref())
            }
            Some(mut entries) => {
                let mut queued = self.queued(entity, session);
                queued.retain(|entry| entries.iter().all(|stored| stored.turn_id != entry.turn_id));
                entries.append(&mut queued);
                entries.sort_by_key(|entry| entry.ts_utc);
                recap(&entries, group.as_deref())
            }
            None => self.recap_offline(entity, session),
        }
    }

    /// Sums up a session from the queue alone.
    pub fn recap_offline(&self, entity: &Name, session: &str) -> (String, Vec<TurnId>) {
        recap(&self.queued(entity, session), self.group().as_deref())
    }

    fn queued(&self, entity: &Name, session: &str) -> Vec<NewEntry> {
        self.queues.of(entity).outline_of_session(session).unwrap_or_default()
    }

    /// Of each type, the oldest first. `None` if the server does not answer.
    async fn stored(&self, entity: &Name, session: &str) -> Option<Vec<NewEntry>> {
        let newest = |(event_type, limit)| {
            let filter = Filter::of_session(entity, session).with_event_type(event_type);
            let query = ListQuery::newest(limit, filter);
            async move { self.list(&query).await.ok().map(|page| page.entries) }
        };
        let (prompts, replies, calls) =
            tokio::join!(newest(PROMPTS), newest(REPLIES), newest(CALLS));
        let entries = [prompts?, replies?, calls.unwrap_or_default()].concat();
        entries
            .iter()
            .rev()
            .map(|entry| NewEntry::parse(Json::of(entry).text().as_bytes()).ok())
            .collect()
    }
}

/// A working copy's text from a session's entries, the oldest first, and those that it draws on.
fn recap(entries: &[NewEntry], group: Option<&str>) -> (String, Vec<TurnId>) {
    let newest = |(event_type, limit): (&'static str, usize)| {
        let all = entries
            .iter()
            .rev()
            .filter(|entry| entry.group.is_none() || entry.group.as_deref() == group);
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
        files.extend((more > 0).then(|| format!("and {}", count(more, "other"))));
        lines.push(format!("Changed last: {}", files.join(", ")));
    }
    if let Some(reply) = newest(REPLIES).find(|it| it.context.get("calls_only") != Some(true)) {
        lines.push(line("Said last", reply, REPLY_BYTES));
        quoted.push(reply);
    }
    (lines.join("\n"), quoted.into_iter().filter_map(|entry| entry.turn_id.clone()).collect())
}
