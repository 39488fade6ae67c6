//! Stands in for a runtime that calls `loom hook`.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::harness::{Loom, text_of};

/// One session of a runtime, in a folder.
pub(crate) struct Session<'a> {
    loom: &'a Loom,
    arguments: Vec<&'static str>,
    common: Value,
    calls: AtomicUsize,
}

impl<'a> Session<'a> {
    pub(crate) fn new(loom: &'a Loom, runtime: &'static str, id: &str, folder: &str) -> Self {
        let common = json!({"session_id": id, "cwd": folder, "transcript_path": loom.path(id)});
        Self { loom, arguments: vec!["hook", runtime], common, calls: AtomicUsize::new(0) }
    }

    /// As `loom connect` has a runtime call its hooks when that has an entity.
    pub(crate) fn of_entity(mut self, entity: &'static str) -> Self {
        self.arguments.extend(["--entity", entity]);
        self
    }

    pub(crate) fn input(&self, event: &str, fields: &Value) -> String {
        let mut input = self.common.clone();
        input["hook_event_name"] = event.into();
        input.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        input.to_string()
    }

    /// What the hook prints. It must have had no fault.
    #[track_caller]
    pub(crate) fn tell(&self, event: &str, fields: &Value) -> String {
        let ran = self.loom.pipe(&self.arguments, self.input(event, fields));
        assert_eq!(ran.stderr, "");
        ran.ok()
    }

    #[track_caller]
    pub(crate) fn start(&self, source: &str) -> String {
        context(&self.tell("SessionStart", &json!({"source": source})))
    }

    #[track_caller]
    pub(crate) fn prompt(&self, text: &str) -> String {
        context(&self.tell("UserPromptSubmit", &json!({"prompt": text})))
    }

    #[track_caller]
    pub(crate) fn call(&self, tool: &str, input: &Value, response: &Value) {
        assert_eq!(self.after("PostToolUse", tool, input, json!({"tool_response": response})), "");
    }

    /// What the model is told after a call, of which `fields` say how it ended.
    #[track_caller]
    pub(crate) fn after(
        &self,
        event: &str,
        tool: &str,
        input: &Value,
        mut fields: Value,
    ) -> String {
        fields["tool_use_id"] =
            format!("call{}", self.calls.fetch_add(1, Ordering::Relaxed)).into();
        (fields["tool_name"], fields["tool_input"]) = (tool.into(), input.clone());
        context(&self.tell(event, &fields))
    }

    #[track_caller]
    pub(crate) fn stop(&self, text: &str) {
        assert_eq!(self.tell("Stop", &json!({"last_assistant_message": text})), "");
    }
}

/// What a hook has printed for the model.
pub(crate) fn context(printed: &str) -> String {
    if printed.is_empty() {
        return String::new();
    }
    let answer: Value = serde_json::from_str(printed).unwrap();
    text_of(answer.get("context").unwrap_or(&answer["hookSpecificOutput"]["additionalContext"]))
}
