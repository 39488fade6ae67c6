//! A session's steps as entries, and back.
//!
//! `context.step` is `[run, number]`. Each resumption is a new run that numbers on from the steps
//! that it found. So if entries of an earlier run arrive late, from another machine's queue, those
//! from that number on are known to be no part of the transcript.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use jiff::Timestamp;
use loom_client::{Json, NewEntry, TurnId};
use loom_schemas::{MASK, Object, event_type, turn::Call, turn::Sender};

use crate::{
    Frontend, Result,
    author::Author,
    message::{Block, CallResult, Reply, ToolCall},
    model::Answer,
    proposals::Cited,
    tool::Output,
    transcript::{Step, Transcript},
};

/// Stands in for the result of a call that reached into a project that is kept out.
const LEFT_OUT: &str = "[not stored: this project is ignored, paused or not shared]";

/// The one way to add a step to a transcript: it is on a disk first.
pub(crate) struct Journal {
    author: Arc<Author>,
    frontend: Arc<dyn Frontend>,
    pub(crate) transcript: Transcript,
    run: u64,
    next: u32,
    /// The number of this run's first step.
    first: u32,
    /// The calls that have promised a later answer, and not yet given it.
    promises: Vec<String>,
    /// The ids that the last reply has named for its results, by call.
    result_ids: HashMap<String, TurnId>,
    /// The entries of the steps that no summary has taken the place of.
    entry_ids: BTreeMap<u32, TurnId>,
    /// The group of the last reply, and of the last that had one.
    reply_group: Option<String>,
    last_group: Option<String>,
    /// The last summary and its entry, unless that is in a group.
    pub(crate) notes: Option<(String, TurnId)>,
}

impl Journal {
    pub(crate) fn new(author: Arc<Author>, frontend: Arc<dyn Frontend>) -> Self {
        let run = Timestamp::now().as_millisecond().unsigned_abs();
        Self {
            author,
            frontend,
            transcript: Transcript::default(),
            run,
            next: 0,
            first: 0,
            promises: Vec::new(),
            result_ids: HashMap::new(),
            entry_ids: BTreeMap::new(),
            reply_group: None,
            last_group: None,
            notes: None,
        }
    }

    /// Takes up the steps among a session's entries, in whatever order and however often they come.
    pub(crate) fn replay(&mut self, entries: &[NewEntry]) {
        let by_position: BTreeMap<_, _> =
            entries.iter().filter_map(|entry| Some((position(entry)?, entry))).collect();
        let mut steps = BTreeMap::new();
        for ((run, number), entry) in by_position {
            steps.split_off(&number);
            steps.insert(number, entry);
            (self.run, self.next) = (self.run.max(run.saturating_add(1)), number.saturating_add(1));
        }
        self.first = self.next;
        for (number, entry) in steps {
            self.note(number, entry);
            if let Some(step) = read(entry) {
                self.transcript.apply(number, step);
            }
        }
    }

    /// Whether these entries hold a session's steps from the first, with none missing between.
    pub(crate) fn is_whole(entries: &[NewEntry]) -> bool {
        let numbers: BTreeSet<_> =
            entries.iter().filter_map(position).map(|(_, number)| number).collect();
        !numbers.is_empty() && numbers.into_iter().zip(0..).all(|(number, due)| number == due)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.next == 0
    }

    /// Whether the entry with this context is a step of a later run, or one that an earlier run has added
    /// while this one has added none.
    pub(crate) fn is_overtaken_by(&self, context: &Object) -> bool {
        let is_ahead = |number| self.next == self.first && number >= self.first;
        context
            .get::<(u64, u32)>("step")
            .is_some_and(|(run, number)| run > self.run || is_ahead(number))
    }

    pub(crate) fn promises(&self) -> Vec<String> {
        self.promises.clone()
    }

    pub(crate) async fn prompt(&mut self, Prompt { text, sender }: Prompt<'_>) -> Result<()> {
        let mut entry = self.author.said(event_type::PROMPT, text);
        match sender {
            Some(sender) => entry.context.set("sender", &sender),
            None => self.author.client.vouch(&mut entry),
        }
        self.add(entry, Step::Prompt(text.into())).await
    }

    pub(crate) async fn interrupt(&mut self, text: &str) -> Result<()> {
        self.add(self.author.said(event_type::INTERRUPT, text), Step::Notice(text.into())).await
    }

    /// The later answer to a call.
    pub(crate) async fn keep_promise(&mut self, call_id: &str, text: &str) -> Result<()> {
        let mut entry = self.author.said(event_type::COORDINATION, text);
        entry.context.set("answers", call_id);
        self.add(entry, Step::Notice(text.into())).await
    }

    /// With a group, only that may read the reply, its results and any summary of them.
    pub(crate) async fn reply(&mut self, answer: &Answer, group: Option<String>) -> Result<()> {
        let Answer { reply, usage, cost, .. } = answer;
        self.author.set_model(&reply.model);
        let (mut text, names) = (reply.text(), reply.calls().map(|call| &*call.name));
        let is_wordless = text.trim().is_empty();
        if is_wordless {
            text = format!("Calls: [{}]", names.collect::<Vec<_>>().join(", "));
        }
        let mut entry = self.author.said(event_type::MODEL_RESPONSE, &text);
        entry.group = group;
        entry.context.set("calls_only", &is_wordless);
        // Not in `raw`, or a search would find each call twice.
        let mut blocks = reply.blocks.clone();
        for block in &mut blocks {
            if let Block::Call(call) = block
                && !self.author.may_record(&call.as_stored()).await
            {
                call.arguments = serde_json::json!({});
            }
        }
        entry.context.set("blocks", &blocks);
        entry.context.set("prefix", &reply.prefix);
        // It holds their arguments, and so must go when they are taken back.
        entry.refs = reply.calls().map(|_| TurnId::generate()).collect();
        self.result_ids =
            reply.calls().map(|call| call.id.clone()).zip(entry.refs.clone()).collect();
        entry.context.set("usage", usage);
        entry.context.set("cost_usd", cost);
        self.add(entry, Step::Reply(reply.clone())).await?;
        if let Some(usage) = usage {
            self.transcript.count(usage.total());
        }
        Ok(())
    }

    /// Returns the call as it is stored, and its entry unless its words were left out of that.
    pub(crate) async fn result(
        &mut self,
        call: &ToolCall,
        output: &Output,
    ) -> Result<(Call, Option<Cited>)> {
        let mut stored = call.as_stored().answered(output.text.clone(), output.failed);
        stored.files.clone_from(&output.files);
        let is_whole = self.author.may_record(&stored).await;
        if !is_whole {
            stored = Call::new(&call.name, None).answered(LEFT_OUT.into(), output.failed);
        }
        // A model may call a tool by a name that is never stored.
        let mut entry = self
            .author
            .origin()
            .called(TurnId::generate(), &stored)
            .unwrap_or_else(|| self.author.said(event_type::TOOL_CALL, &output.text));
        entry.turn_id = self.result_ids.remove(&call.id).or(entry.turn_id);
        entry.refs.clone_from(&output.refs);
        entry.group.clone_from(&self.reply_group);
        entry.context.set("failed", &output.failed);
        entry.context.set("call_id", &call.id);
        if output.image.is_some() {
            entry.context.set("had_image", &true);
        }
        if output.later.is_some() {
            entry.context.set("answers_later", &true);
        }
        let result = CallResult {
            call_id: call.id.clone(),
            text: output.text.clone(),
            failed: output.failed,
            image: output.image.clone(),
        };
        let cited =
            is_whole.then(|| Cited { id: entry.turn_id.clone(), group: entry.group.clone() });
        self.add(entry, Step::Result(result)).await.map(|()| (stored, cited))
    }

    pub(crate) async fn compaction(&mut self, summary: String, kept_from: u32) -> Result<()> {
        let mut entry = self.author.said(event_type::WORKING_COPY, &summary);
        entry.refs = self.entry_ids.range(..kept_from).map(|(_, id)| id.clone()).collect();
        entry.group.clone_from(&self.last_group);
        entry.context.set("at", "compaction");
        entry.context.set("kept_from", &kept_from);
        self.add(entry, Step::Compaction { summary, kept_from }).await
    }

    async fn add(&mut self, mut entry: NewEntry, step: Step) -> Result<()> {
        entry.context.set("step", &(self.run, self.next));
        self.note(self.next, &entry);
        self.author.record(entry, &*self.frontend).await?;
        self.transcript.apply(self.next, step);
        self.next += 1;
        Ok(())
    }

    fn note(&mut self, number: u32, entry: &NewEntry) {
        if let Some(kept_from) = entry.context.get("kept_from") {
            self.entry_ids = self.entry_ids.split_off(&kept_from);
            let summary = words(entry.raw.as_ref(), entry.content.as_ref());
            self.notes = summary.zip(entry.turn_id.clone()).filter(|_| entry.group.is_none());
        }
        if entry.event_type.as_deref() == Some(event_type::MODEL_RESPONSE) {
            self.reply_group.clone_from(&entry.group);
            self.last_group = entry.group.clone().or(self.last_group.take());
        }
        self.entry_ids.extend(entry.turn_id.clone().map(|id| (number, id)));
        if entry.context.get("answers_later") == Some(true) {
            self.promises.extend(entry.context.get::<String>("call_id"));
        }
        let answered = entry.context.get::<String>("answers");
        if let Some(at) = self.promises.iter().position(|id| Some(id) == answered.as_ref()) {
            self.promises.remove(at);
        }
    }
}

/// What begins a turn.
#[derive(Clone, Copy)]
pub(crate) struct Prompt<'a> {
    pub(crate) text: &'a str,
    /// `None` for a person.
    pub(crate) sender: Option<Sender>,
}

fn position(entry: &NewEntry) -> Option<(u64, u32)> {
    entry.context.get("step")
}

/// The words of an entry that [`Author::said`] made.
pub(crate) fn words(raw: Option<&Json>, content: Option<&String>) -> Option<String> {
    raw.and_then(Json::to).or_else(|| content.cloned())
}

fn read(entry: &NewEntry) -> Option<Step> {
    let (context, words) = (&entry.context, words(entry.raw.as_ref(), entry.content.as_ref()));
    Some(match entry.event_type.as_deref()? {
        event_type::PROMPT => Step::Prompt(words?),

        event_type::MODEL_RESPONSE => {
            let (model, blocks) = (entry.provenance.get("model")?, context.get("blocks")?);
            let mut reply = Reply { model, blocks, prefix: context.get("prefix") };
            // Its signature no longer holds.
            reply.drop_opaque(|opaque| opaque.to_string().contains(MASK));
            Step::Reply(reply)
        }
        event_type::TOOL_CALL => {
            let output = entry.raw.as_ref().and_then(|raw| raw.to::<Object>()?.get("output"));
            let (call_id, failed) = (context.get("call_id")?, context.get("failed")?);
            let mut text = output.or(words)?;
            if context.get("had_image") == Some(true) {
                text.push_str("\n[The image was not kept. View it again if you need it.]");
            }
            Step::Result(CallResult { call_id, text, failed, image: None })
        }
        event_type::WORKING_COPY => {
            Step::Compaction { summary: words?, kept_from: context.get("kept_from")? }
        }
        _ => Step::Notice(words?),
    })
}
