//! What is stored of a runtime's session is what happened in it.

mod copilot;
mod cursor;
mod gemini;
mod outcomes;
mod revisions;
mod speakers;
mod tokens;

use serde_json::{Value, json};

use crate::harness::{Loom, each};

/// A transcript of Claude Code's, with a record for each second from 2026-03-05T09:00:00Z.
#[derive(Clone)]
pub(crate) struct Transcript {
    pub(crate) session: &'static str,
    pub(crate) folder: String,
    pub(crate) records: Vec<Value>,
}

impl Transcript {
    pub(crate) fn new(session: &'static str) -> Self {
        Self { session, folder: "/srv/edge".into(), records: Vec::new() }
    }

    /// Returns the record, to be added to.
    pub(crate) fn record(&mut self, role: &str, content: impl Into<Value>) -> &mut Value {
        let second = self.records.len();
        let id = format!("{}-{second}", self.session);
        let mut message = json!({"role": role, "content": content.into()});
        if role == "assistant" {
            (message["id"], message["model"]) = (id.clone().into(), "claude-sonnet-4-5".into());
        }
        let time = format!("2026-03-05T09:{:02}:{:02}Z", second / 60, second % 60);
        self.records.push_mut(json!({"type": role, "uuid": id, "timestamp": time, "gitBranch": "main", "message": message}))
    }

    pub(crate) fn ask(&mut self, text: &str) -> &mut Value {
        self.record("user", text)
    }

    pub(crate) fn reply(&mut self, text: &str) -> &mut Value {
        self.record("assistant", json!([{"type": "text", "text": text}]))
    }

    pub(crate) fn call(&mut self, tool: &str, input: &Value, output: &str, failed: bool) {
        let id = format!("call-{}-{}", self.session, self.records.len());
        self.record(
            "assistant",
            json!([{"type": "tool_use", "id": id, "name": tool, "input": input}]),
        );
        self.record("user", json!([{"type": "tool_result", "tool_use_id": id, "content": output, "is_error": failed}]));
    }

    pub(crate) fn run(&mut self, command: &str, output: &str) {
        self.call("Bash", &json!({"command": command}), output, output.starts_with("Exit code"));
    }

    pub(crate) fn edit(&mut self, path: &str) {
        self.call(
            "Edit",
            &json!({"file_path": format!("{}/{path}", self.folder)}),
            "updated",
            false,
        );
    }

    pub(crate) fn text(&self) -> String {
        let line = |record: &Value| {
            let mut record = record.clone();
            (record["sessionId"], record["cwd"]) =
                (self.session.into(), self.folder.clone().into());
            record.to_string() + "\n"
        };
        self.records.iter().map(line).collect()
    }

    #[track_caller]
    pub(crate) fn import(&self, loom: &Loom) -> Value {
        loom.pipe(&["import", "-", "--json"], self.text()).json()
    }
}

/// A rollout of Codex's, from the kinds and payloads of its records.
fn rollout(records: &[(&str, Value)]) -> String {
    let header =
        ("session_meta", json!({"id": "s", "cwd": "/srv/edge", "git": {"branch": "main"}}));
    let line = |((kind, payload), second): (&(&str, Value), u32)| {
        let time = format!("2026-03-05T09:00:{second:02}Z");
        json!({"timestamp": time, "type": kind, "payload": payload}).to_string() + "\n"
    };
    [&header].into_iter().chain(records).zip(0..).map(line).collect()
}

fn lines(records: &[Value]) -> String {
    records.iter().map(|record| record.to_string() + "\n").collect()
}

/// Each entry of the turns as `type: content`, in order.
fn story(loom: &Loom) -> Vec<String> {
    let entries = loom.list("level=0&order=asc");
    let told = each(&entries, "event_type").into_iter().zip(each(&entries, "content"));
    let told = told.filter(|(kind, _)| !matches!(&**kind, "usage" | "working_copy"));
    told.map(|(kind, content)| format!("{kind}: {content}")).collect()
}

fn threads(loom: &Loom, session: &str) -> String {
    loom.weave();
    each(&loom.list(&format!("level=1&order=asc&session_id={session}")), "content").join("\n")
}
