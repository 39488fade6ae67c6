//! The note that a session leaves for itself after a compaction, and for the next session.
//!
//! It quotes the loom and not a local copy, so that it cannot bring back what was taken back.

use loom_schemas::{
    Entry, ListQuery, Name, NewEntry, TurnId, event_type,
    text::{count, one_line},
    turn::Origin,
};

use super::{Hook, session::Last};
use crate::runtime::Save;

const PROMPTS: usize = 3;
const PROMPT_BYTES: usize = 300;
const REPLY_BYTES: usize = 700;
/// How many of the newest calls are searched for changed files.
const CALLS: usize = 60;
const FILES: usize = 12;

impl Hook {
    /// `None` if the session has done nothing.
    pub(super) async fn working_copy(
        &self,
        origin: &Origin,
        save: &Save,
        last: &Last,
        is_stored: bool,
    ) -> Option<NewEntry> {
        let (text, refs) = match save {
            Save::Compaction(Some(summary)) if !summary.trim().is_empty() => {
                (summary.clone(), Vec::new())
            }
            _ if is_stored && let Some(quoted) = self.quoted(origin).await => quoted,
            _ => pointers(last),
        };
        let session = origin.session.as_deref().unwrap_or_default();
        let id = TurnId::derive(&[self.runtime.name(), session, event_type::WORKING_COPY, &text]);
        let mut copy = origin.said(id, event_type::WORKING_COPY, &text)?;
        (copy.refs, copy.ts_utc) = (refs, None);
        copy.context.set("at", if matches!(save, Save::Exit) { "exit" } else { "compaction" });
        Some(copy)
    }

    /// `None` if the server does not answer.
    async fn quoted(&self, origin: &Origin) -> Option<(String, Vec<TurnId>)> {
        let newest = async |event_type, limit| {
            let mut query = ListQuery::default();
            query.filter.source.push(origin.source.clone());
            query.filter.session_id.extend(origin.session.clone());
            query.filter.event_type.push(Name::known(event_type));
            query.limit = Some(limit);
            self.client.list(&query).await.ok().map(|page| page.entries)
        };
        let (prompts, replies, calls) = tokio::join!(
            newest(event_type::PROMPT, PROMPTS),
            newest(event_type::MODEL_RESPONSE, 1),
            newest(event_type::TOOL_CALL, CALLS),
        );
        let (mut lines, mut refs) = (Vec::new(), Vec::new());
        let quote = |label, entry: &Entry, bytes| {
            format!("{label}: {}", one_line(&entry.gist().unwrap_or_default(), bytes))
        };
        for prompt in prompts?.into_iter().rev() {
            lines.push(quote("Asked", &prompt, PROMPT_BYTES));
            refs.push(prompt.turn_id);
        }
        let mut files: Vec<String> = Vec::new();
        for call in calls.unwrap_or_default() {
            let mut changed: Vec<String> = call.context.get("files").unwrap_or_default();
            changed.retain(|file| !files.contains(file));
            refs.extend((!changed.is_empty()).then_some(call.turn_id));
            files.append(&mut changed);
        }
        if !files.is_empty() {
            let more = files.split_off(files.len().min(FILES)).len();
            files.extend((more > 0).then(|| format!("and {}", count(more, "other", "others"))));
            lines.push(format!("Changed last: {}", files.join(", ")));
        }
        for reply in replies? {
            lines.push(quote("Said last", &reply, REPLY_BYTES));
            refs.push(reply.turn_id);
        }
        Some((lines.join("\n"), refs))
    }
}

/// With the server away, it can only say where to look.
fn pointers(last: &Last) -> (String, Vec<TurnId>) {
    let known = [("prompt", &last.prompt), ("reply", &last.reply)];
    let known = known.into_iter().filter_map(|(what, id)| Some((what, id.clone()?)));
    let (lines, refs): (Vec<_>, _) =
        known.map(|(what, id)| (format!("The session's last {what} is entry {id}."), id)).unzip();
    (lines.join("\n"), refs)
}
