//! The entries for runs, refusals and snapshots. They go through the offline queue.

use std::ffi::OsString;

use loom_client::{Error, Json, Name, NewEntry, TurnId};
use loom_contain::job::Ending;
use loom_schemas::{
    Object,
    text::shell_word,
    turn::{Call, Origin},
};

use crate::{Check, Executor, Refusal, Request, job::Run};

/// The type of the entry that says that an agent program was not started.
pub const ADMISSION_REFUSED: &str = "worker.admission_refused";
/// The runtime of what commands and the agent record.
pub const RUNTIME: &str = "rig";
const REFUSED: &str = "exec.refused";
const SNAPSHOT: &str = "snapshot";

impl Executor {
    pub(crate) async fn record_run(&self, run: &Run, output: &str) -> Result<TurnId, Error> {
        self.client
            .check_call(&self.as_call(&run.request).answered(output.to_owned(), false))
            .await?;
        let failed = run.ending != Ending::Exited(0);
        let ending = if failed { run.ending.to_string() } else { String::new() };
        let mut entry = self.call(&run.request, format!("{output}{ending}"), failed);
        entry.context.set("exit_status", &run.ending.status());
        entry.context.set("timed_out", &(run.ending == Ending::TimedOut));
        entry.context.set("milliseconds", &run.took.as_millis());
        entry.context.set("tier", &run.tier.map_or("none".into(), |tier| tier.to_string()));
        if !run.notes.is_empty() {
            entry.context.set("notes", &run.notes);
        }
        self.append(entry).await
    }

    pub(crate) async fn record_refusal(
        &self,
        request: &Request,
        refusal: &Refusal,
    ) -> Result<(), Error> {
        self.client.check_call(&self.as_call(request)).await?;
        let mut entry = self.call(request, refusal.reason.clone(), true);
        let kind = if refusal.check == Check::Provider { ADMISSION_REFUSED } else { REFUSED };
        entry.event_type = Some(Name::known(kind));
        entry.content = entry.content.map(|call| format!("{call}\nRefused: {refusal}"));
        entry.context.set("check", &refusal.check.to_string());
        if let Check::Rule(rule) = refusal.check {
            entry.context.set("rule", rule);
        }
        self.append(entry).await.map(drop)
    }

    pub(crate) async fn record_snapshot(
        &self,
        request: &Request,
        text: &str,
        restore: &str,
    ) -> Result<(), Error> {
        self.client.check_call(&self.as_call(request)).await?;
        let mut entry = self.call(request, String::new(), false);
        entry.event_type = Some(Name::known(SNAPSHOT));
        entry.content = entry.content.map(|call| format!("{text}\nIt was taken before {call}"));
        entry.context = Object::default();
        entry.context.set("restore", restore);
        self.append(entry).await.map(drop)
    }

    /// In the shape that a runtime's tool call has, so that the weave reads it as one.
    fn as_call(&self, request: &Request) -> Call {
        let mut input = Object::default();
        input.set("command", &as_typed(&request.command));
        input.set("root", &self.root.path().to_string_lossy());
        Call::new("exec", Some(Json::of(&input)))
    }

    fn call(&self, request: &Request, output: String, failed: bool) -> NewEntry {
        let call = self.as_call(request).answered(output, failed);
        self.origin(request)
            .called(TurnId::generate(), &call)
            .expect("exec is none of the loom's own tools")
    }

    pub(crate) fn origin(&self, request: &Request) -> Origin {
        let mut origin = Origin::new(self.entity.clone(), Name::known(RUNTIME), "loom exec");
        origin.session.clone_from(&request.session);
        origin.project = Some(self.project.clone());
        let root = self.root.path();
        origin.folder =
            Some(request.dir.clone().filter(|dir| dir.starts_with(root)).unwrap_or(root.into()));
        origin.root = Some(loom_client::top_of(root));
        origin.masker = self.client.masker().clone();
        origin
    }

    async fn append(&self, mut entry: NewEntry) -> Result<TurnId, Error> {
        let id = entry.turn_id.get_or_insert_with(TurnId::generate).clone();
        self.client.append(entry).await.map(|_| id)
    }
}

fn as_typed(command: &[OsString]) -> String {
    let words: Vec<_> = command.iter().map(|word| word.to_string_lossy()).collect();
    match words.as_slice() {
        [shell, flag, script] if matches!(&**shell, "sh" | "bash") && flag == "-c" => {
            script.to_string()
        }
        _ => words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" "),
    }
}
