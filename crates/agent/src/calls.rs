//! Runs the calls of one reply.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::future::join_all;
use loom_schemas::turn::Call;
use tokio::task::JoinSet;

use crate::{
    Event, Result,
    journal::Journal,
    message::ToolCall,
    proposals,
    tool::{Context, Output, Ready, Toolbox},
    tools,
    transcript::UNKNOWN_OUTCOME,
};

pub(crate) const RESULT_BYTES: usize = 64 << 10;
const CALLS_AT_ONCE: usize = 8;
const IDENTICAL_FAILURES: u32 = 3;
/// How long a call has to wind down once the turn is interrupted.
const GRACE: Duration = Duration::from_secs(4);
/// What a result may take however many others there are.
const LEAST_RESULT_BYTES: usize = 1024;

/// A call as it is about to run, or why it does not.
type Prepared = Result<Box<dyn Ready>, String>;

/// The calls of one turn.
pub(crate) struct Calls {
    tools: Arc<Toolbox>,
    context: Context,
    /// How often each call has failed since anything was last changed.
    failures: HashMap<String, u32>,
    /// Each gives the id of its call, and its answer.
    later: JoinSet<(String, String)>,
    /// Those that have ended and been recorded, for what they may recall.
    ended: Vec<Call>,
    /// Whether a later answer has come since that was last asked.
    has_answer: bool,
}

impl Calls {
    pub(crate) fn new(tools: Arc<Toolbox>, context: Context) -> Self {
        let (failures, later, ended, has_answer) = Default::default();
        Self { tools, context, failures, later, ended, has_answer }
    }

    /// Read-only calls that follow each other run together. Results are recorded in call order,
    /// and share `room` bytes, of which one takes half at most.
    pub(crate) async fn run(
        &mut self,
        mut calls: &[ToolCall],
        mut room: usize,
        journal: &mut Journal,
    ) -> Result<()> {
        let most = RESULT_BYTES.min(room / 2);
        while !calls.is_empty() {
            self.context.result_bytes = most.min(room / calls.len()).max(LEAST_RESULT_BYTES);
            let batch = self.next_batch(calls);
            let is_change = !batch.iter().all(is_read_only);
            let now = calls.split_off(..batch.len()).unwrap_or_default();
            let outputs =
                join_all(now.iter().zip(batch).map(|(call, it)| self.perform(call, it))).await;
            for (call, output) in now.iter().zip(outputs) {
                let (stored, cited) = journal.result(call, &output).await?;
                let command = stored.command().filter(|_| call.name == tools::BASH);
                match (cited, output.proposal, command) {
                    (Some(cited), Some(it), _) => proposals::keep(&self.context.session, it, cited),
                    (Some(cited), _, Some(it)) => {
                        proposals::of_risk(&self.context.session, &it, cited);
                    }
                    _ => {}
                }
                self.ended.push(stored);
                room = room.saturating_sub(output.text.len());
                if output.failed {
                    *self.failures.entry(key(call)).or_default() += 1;
                } else if is_change {
                    self.failures.clear();
                }
                if let Some(answer) = output.later {
                    let id = call.id.clone();
                    self.later.spawn(async { (id, answer.into_inner().await) });
                }
            }
        }
        self.context.result_bytes = most;
        Ok(())
    }

    /// Answers calls that are not to run.
    pub(crate) async fn refuse(
        &self,
        calls: &[ToolCall],
        why: &str,
        journal: &mut Journal,
    ) -> Result<()> {
        for call in calls {
            journal.result(call, &self.perform(call, Err(why.into())).await).await?;
        }
        Ok(())
    }

    pub(crate) fn take_ended(&mut self) -> Vec<Call> {
        std::mem::take(&mut self.ended)
    }

    pub(crate) fn take_has_answer(&mut self) -> bool {
        std::mem::take(&mut self.has_answer)
    }

    pub(crate) fn is_waiting(&self) -> bool {
        !self.later.is_empty()
    }

    /// Records the later answers that have come. It waits for the first, but not past `until`.
    pub(crate) async fn collect(
        &mut self,
        until: impl Future<Output = ()>,
        journal: &mut Journal,
    ) -> Result<()> {
        let mut next = tokio::select! {
            biased;
            next = self.later.join_next() => next,
            () = until => None,
        };
        while let Some(joined) = next {
            let (call_id, answer) =
                joined.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
            journal.keep_promise(&call_id, &self.fit(&answer)).await?;
            (self.has_answer, next) = (true, self.later.try_join_next());
        }
        Ok(())
    }

    /// Stops all work that goes on, and records how far it got.
    pub(crate) async fn finish(mut self, journal: &mut Journal) -> Result<()> {
        self.context.stop.cancel();
        while self.is_waiting() {
            self.collect(std::future::pending(), journal).await?;
        }
        Ok(())
    }

    fn next_batch(&self, calls: &[ToolCall]) -> Vec<Prepared> {
        let mut prepared = calls.iter().take(CALLS_AT_ONCE).map(|call| self.prepare(call));
        let mut batch = Vec::from_iter(prepared.next());
        if batch.iter().all(is_read_only) {
            batch.extend(prepared.take_while(is_read_only));
        }
        batch
    }

    fn prepare(&self, call: &ToolCall) -> Prepared {
        if self.context.stop.is_cancelled() {
            return Err("Not run: the turn was interrupted.".into());
        }
        if self.failures.get(&key(call)).is_some_and(|count| *count >= IDENTICAL_FAILURES) {
            return Err("Refused: this same call has failed three times. Change something first, or try another way.".into());
        }
        self.tools.prepare(call)
    }

    async fn perform(&self, call: &ToolCall, prepared: Prepared) -> Output {
        let (frontend, id) = (&self.context.session.frontend, fastrand::u64(..));
        frontend.show(Event::Call { id, summary: &call.summary() });
        let overdue = async {
            self.context.stop.cancelled().await;
            tokio::time::sleep(GRACE).await;
        };
        let mut output = match self.approved(call, prepared).await {
            Ok(ready) => tokio::select! {
                output = ready.run(&self.context) => output,
                () = overdue => Output::failure(UNKNOWN_OUTCOME),
            },
            Err(refusal) => Output::failure(refusal),
        };
        output.text = self.fit(&output.text);
        let diff = &self.context.session.agent.secrets().hide(&output.diff);
        frontend.show(Event::Result { id, output: &output.text, failed: output.failed, diff });
        output
    }

    /// Asks about a call that changes anything, if the person wants to be asked about all.
    async fn approved(&self, call: &ToolCall, prepared: Prepared) -> Prepared {
        let session = &self.context.session;
        if is_read_only(&prepared) || !session.agent.asks_before_every_change() {
            return prepared;
        }
        let arguments = call.arguments.as_object().into_iter().flatten().map(|(name, value)| {
            format!("{name}: {}", value.as_str().map_or_else(|| value.to_string(), Into::into))
        });
        let shown = [call.name.clone()].into_iter().chain(arguments).collect::<Vec<_>>().join("\n");
        match session.approve("a change", &shown).await {
            Some(true) => prepared,
            _ => {
                Err("Refused: every change needs a person's approval now, and it was not given."
                    .into())
            }
        }
    }

    fn fit(&self, text: &str) -> String {
        if text.trim().is_empty() {
            return "[no output]".into();
        }
        head_and_tail(&self.context.session.agent.secrets().hide(text), self.context.result_bytes)
    }
}

fn is_read_only(call: &Prepared) -> bool {
    call.as_ref().map_or(true, |call| call.is_read_only())
}

fn key(call: &ToolCall) -> String {
    format!("{} {}", call.name, call.arguments)
}

/// `text` within `bytes`. It is cut between lines where it can be, so that half a credential is not
/// left unrecognised.
pub(crate) fn head_and_tail(text: &str, bytes: usize) -> String {
    const MARK_BYTES: usize = 48;
    if text.len() <= bytes {
        return text.to_owned();
    }
    let half = bytes.saturating_sub(MARK_BYTES) / 2;
    let head = &text[..text.floor_char_boundary(half)];
    let tail = &text[text.ceil_char_boundary(text.len() - half)..];
    let head = head.rfind('\n').filter(|at| *at > half / 2).map_or(head, |at| &head[..at]);
    let tail = tail.find('\n').filter(|at| *at < half / 2).map_or(tail, |at| &tail[at + 1..]);
    format!("{head}\n[… {} bytes left out …]\n{tail}", text.len() - head.len() - tail.len())
}
