//! What is taken back may still wait in this machine's offline queues.

use anyhow::Result;
use jiff::Timestamp;
use loom_client::{Error, Queue};
use loom_schemas::{Filter, Leak, Level, Masker, NewEntry, TakeBack, event_type, text::count};

use crate::{commands::Context, output};

pub(super) struct Queued<'a> {
    pub(super) context: &'a Context,
    pub(super) request: &'a TakeBack,
    pub(super) leak: Option<&'a Leak>,
}

impl Queued<'_> {
    /// Masks or erases what a redaction means, and returns in how many lines.
    pub(super) fn erase(&self, dry_run: bool) -> Result<u64> {
        let filter = self.request.filter(Timestamp::now())?;
        let erase = |queue: &Queue| match self.leak {
            Some(leak) => queue.mask_leak(leak, dry_run),
            None if self.request.secrets => {
                queue.mask_secrets(&Masker::default().and(self.context.settings.masker()), dry_run)
            }
            None => queue.erase(|entry| self.selects(&filter, entry), dry_run),
        };
        Ok(self.context.all_queues()?.iter().map(erase).sum::<Result<_, _>>()?)
    }

    /// Sends the queues that hold a named entry, since only what is stored can be retracted.
    pub(super) async fn send_named(&self) -> Result<(), Error> {
        let is_named = |entry: &NewEntry| {
            entry.turn_id.as_ref().is_some_and(|it| self.request.turn_ids.contains(it))
        };
        for queue in self.context.settings.queues().all()? {
            if !self.request.turn_ids.is_empty() && queue.erase(is_named, true)? > 0 {
                self.context.client_for(queue.entity())?.flush(&queue).await?;
            }
        }
        Ok(())
    }

    pub(super) fn tell(&self, lines: u64, dry_run: bool) {
        let deed = match (self.leak.is_some(), self.request.secrets, dry_run) {
            _ if lines == 0 => return,
            (true, _, true) => "Would mask the text in",
            (true, _, false) => "Masked the text in",
            (_, true, true) => "Would mask secrets in",
            (_, true, false) => "Masked secrets in",
            (.., true) => "Would erase",
            (.., false) => "Erased",
        };
        output::note(format_args!(
            "{deed} {} of this machine's offline queues.",
            count(lines, "line", "lines")
        ));
    }

    /// A queued handover quotes its session, and goes with what it cites.
    fn selects(&self, filter: &Filter, entry: &NewEntry) -> bool {
        fn has<T: PartialEq>(list: &[T], value: Option<&T>) -> bool {
            list.is_empty() || value.is_some_and(|value| list.contains(value))
        }
        let (ids, kind) =
            (&self.request.turn_ids, entry.event_type.as_deref().unwrap_or(event_type::NOTE));
        if !ids.is_empty() {
            let cited = entry.refs.iter().filter(|_| kind == event_type::WORKING_COPY);
            return entry.turn_id.iter().chain(cited).any(|id| ids.contains(id));
        }
        let project = entry.project.clone().unwrap_or_else(|| Filter::NO_PROJECT.into());
        !(filter.session_id.is_empty() && filter.source.is_empty() && filter.project.is_empty())
            && has(&filter.session_id, entry.session_id.as_ref())
            && has(&filter.source, entry.source.as_ref())
            && has(&filter.project, Some(&project))
            && has(&filter.runtime, entry.runtime.as_ref())
            && has(&filter.group, entry.group.as_ref())
            && has(&filter.level, Some(&entry.level.unwrap_or(Level::RAW)))
            && (filter.event_type.is_empty()
                || filter.event_type.iter().any(|it| it.as_str() == kind))
            && filter.since.is_none_or(|since| entry.ts_utc >= Some(since))
            && filter.until.is_none_or(|until| entry.ts_utc < Some(until))
    }
}
