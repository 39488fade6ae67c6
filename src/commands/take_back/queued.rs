//! What is taken back may still wait in this machine's offline queues.

use anyhow::Result;
use jiff::Timestamp;
use loom_client::{Client, Error, Queue};
use loom_schemas::{
    Filter, Identity, Leak, Level, MASK, Masker, NewEntry, ProjectPatterns, TakeBack, event_type,
    text::count,
};

use crate::commands::{Context, queue};

pub(super) struct Queued<'a> {
    context: &'a Context,
    queues: Vec<Queue>,
    request: TakeBack,
    leak: Option<&'a Leak>,
}

impl<'a> Queued<'a> {
    /// A text, an id or a session is the same in any queue. A source, a project or a user is sought only in
    /// those that are bound for this loom, and of which its server would let the caller take anything back.
    pub(super) async fn new(
        context: &'a Context,
        loom: &Client,
        request: TakeBack,
        leak: Option<&'a Leak>,
    ) -> Result<Self, Error> {
        let is_broad = !(request.source.is_empty()
            && request.project.is_empty()
            && request.user_id.is_empty());
        let mut queues = context.all_queues()?;
        if is_broad && request.session_id.is_empty() {
            let (settings, own) = (&context.settings, context.settings.private_loom());
            let is_private =
                loom.is_private() || own.is_some_and(|it| it.url() == loom.endpoint().url());
            queues
                .retain(|it| is_private || !it.dir().starts_with(settings.private_queues().dir()));
            queues.retain(|queue| {
                !loom.is_private() || queue.dir().starts_with(settings.private_queues().dir())
            });
            if let Ok(Identity { name: Some(name), operator: false, .. }) = loom.whoami().await {
                queues.retain(|queue| *queue.entity() == name);
            }
        }
        Ok(Self { context, queues, request, leak })
    }

    /// Masks or erases what a redaction means, and returns in how many lines.
    pub(super) fn erase(&self, dry_run: bool) -> Result<u64> {
        let filter = self.request.filter(Timestamp::now())?;
        let erase = |queue: &Queue| match self.leak {
            Some(leak) => queue.mask_leak(leak, dry_run),
            None if self.request.secrets => {
                queue.mask_secrets(&Masker::default().and(self.context.settings.masker()), dry_run)
            }
            None => self.erase_entries(queue, &filter, dry_run),
        };
        Ok(self.queues.iter().map(erase).sum::<Result<_, _>>()?)
    }

    /// A named entry leaves a stub to take its id, or else an import would store it after all.
    fn erase_entries(
        &self,
        queue: &Queue,
        filter: &Filter,
        dry_run: bool,
    ) -> Result<u64, loom_queue::Error> {
        let mut stubs = Vec::new();
        let is_meant = |entry: &NewEntry| {
            stubs.extend((self.names(entry) && !dry_run).then(|| stub_of(entry)));
            self.selects(filter, entry)
        };
        let erased = queue.erase(is_meant, dry_run)?;
        if !stubs.is_empty() {
            queue.push(stubs, Timestamp::now())?;
        }
        Ok(erased)
    }

    /// Sends the queues that hold a named entry, since only what is stored can be taken back.
    pub(super) async fn send_named(&self) -> Result<(), Error> {
        for queue in self.queues.iter().filter(|_| !self.request.turn_ids.is_empty()) {
            if queue.erase(|entry| self.names(entry), true)? > 0 {
                queue::send(self.context, queue).await?;
            }
        }
        Ok(())
    }

    fn names(&self, entry: &NewEntry) -> bool {
        entry.turn_id.as_ref().is_some_and(|id| self.request.turn_ids.contains(id))
    }

    pub(super) fn tell(&self, lines: u64, dry_run: bool) {
        let action = match (self.leak.is_some(), self.request.secrets, dry_run) {
            _ if lines == 0 => return,
            (true, _, true) => "Would mask the text in",
            (true, _, false) => "Masked the text in",
            (_, true, true) => "Would mask secrets in",
            (_, true, false) => "Masked secrets in",
            (.., true) => "Would erase",
            (.., false) => "Erased",
        };
        note!("{action} {} of this machine's offline queues.", count(lines, "line"));
    }

    /// A queued handover quotes its session, and goes with what it cites.
    fn selects(&self, filter: &Filter, entry: &NewEntry) -> bool {
        fn has<T: PartialEq>(list: &[T], value: Option<&T>) -> bool {
            list.is_empty() || value.is_some_and(|value| list.contains(value))
        }
        fn fits(patterns: &[String], values: impl IntoIterator<Item = String>) -> bool {
            let patterns = ProjectPatterns::new(patterns.to_vec());
            patterns.is_empty() || values.into_iter().any(|value| patterns.covers(&value))
        }
        let (ids, kind) =
            (&self.request.turn_ids, entry.event_type.as_deref().unwrap_or(event_type::NOTE));
        if !ids.is_empty() {
            let cited = entry.refs.iter().filter(|_| kind == event_type::WORKING_COPY);
            return entry.turn_id.iter().chain(cited).any(|id| ids.contains(id));
        }
        let project = entry.project.clone().unwrap_or_else(|| Filter::NO_PROJECT.into());
        filter.names_a_subject()
            && has(&filter.session_id, entry.session_id.as_ref())
            && has(&filter.source, entry.source.as_ref())
            && has(&filter.project, Some(&project))
            && fits(&filter.branch, entry.context.get::<String>("branch"))
            && fits(&filter.file, entry.context.get::<Vec<String>>("files").unwrap_or_default())
            && has(&filter.runtime, entry.runtime.as_ref())
            && has(filter.users(), Some(&entry.user_id().unwrap_or(Filter::NO_USER.into())))
            && has(&filter.group, entry.group.as_ref())
            && has(&filter.level, Some(&entry.level.unwrap_or(Level::RAW)))
            && (filter.event_type.is_empty()
                || filter.event_type.iter().any(|wanted| wanted.as_str() == kind))
            && filter.since.is_none_or(|since| entry.ts_utc >= Some(since))
            && filter.until.is_none_or(|until| entry.ts_utc < Some(until))
    }
}

/// The entry with none of its words, and no bearing on others.
fn stub_of(entry: &NewEntry) -> NewEntry {
    let mut stub = entry.clone();
    (stub.content, stub.raw) = (Some(MASK.into()), None);
    (stub.context, stub.provenance, stub.extra, stub.refs, stub.supersedes) = Default::default();
    stub
}
