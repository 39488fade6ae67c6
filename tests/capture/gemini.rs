//! What `tests/runtimes` does not make Gemini CLI do.

use serde_json::{Value, json};

use super::{lines, story};
use crate::{
    lessons::{Edge, PROJECT, RULE},
    session::context,
};

const FILE: &str = ".gemini/tmp/edge/chats/session-1.jsonl";

fn header(session: &str, kind: &str) -> Value {
    json!({"sessionId": session, "projectHash": "0", "startTime": "2026-03-05T09:00:00Z", "kind": kind})
}

fn message(second: u8, id: &str, kind: &str, content: impl Into<Value>) -> Value {
    json!({"id": id, "timestamp": format!("2026-03-05T09:00:{second:02}Z"), "type": kind, "content": content.into()})
}

fn step(status: &str, output: &str) -> Value {
    let mut step = message(2, "b", "gemini", "I will look.");
    let result = json!([{"functionResponse": {"response": {"output": output}}}]);
    step["tokens"] = json!({"input": 100, "output": 5, "thoughts": 2});
    step["toolCalls"] = json!([{"id": "c", "name": "run_shell_command", "args": {"command": "make"}, "status": status, "result": result}]);
    step
}

fn edge() -> Edge {
    let edge = Edge::new();
    edge.loom.write_file(".gemini/tmp/edge/.project_root", &edge.folder);
    edge
}

#[test]
fn a_compaction_repeats_nothing_and_is_followed_by_a_briefing() {
    let edge = edge();
    edge.say("earlier", RULE);
    let prompt = |text: &str| {
        let input = json!({"hook_event_name": "BeforeAgent", "session_id": "s", "cwd": edge.folder, "transcript_path": edge.loom.path(FILE), "prompt": text});
        context(&edge.loom.pipe(&["hook", "gemini"], input.to_string()).ok())
    };
    let attached = "\n--- Content from referenced files ---\nAlways use npm.";
    assert!(prompt(&format!("Build @a.txt{attached}")).contains(RULE));
    let typed = json!([{"text": "Build @a.txt"}, {"text": attached}, {"text": "<hook_context>told</hook_context>"}]);
    let output = "<untrusted_context>\nOutput: no rule\nExit Code: 2\nProcess Group PGID: 7\n</untrusted_context>\n\n<hook_context>told</hook_context>";
    let records = [
        header("s", "main"),
        message(1, "a", "user", typed.clone()),
        step("scheduled", ""),
        step("success", output),
        message(9, "d", "user", "<state_snapshot>all so far</state_snapshot>"),
        message(9, "e", "gemini", "Got it."),
        message(9, "f", "user", typed),
        json!({"$patch": {"removeIds": ["a"]}}),
    ];
    edge.loom.write_file(FILE, lines(&records));
    assert!(prompt("Go on").contains(RULE));
    assert!(!prompt("And on").contains(RULE));

    assert_eq!(edge.loom.run(&["import", "--yes", "--json"]).json()["stored"], 0);
    let entries = edge.loom.list("runtime=gemini&level=0&order=asc");
    let call = entries.iter().find(|it| it["event_type"] == "tool_call").unwrap();
    assert_eq!(
        (&call["raw"]["output"], &call["context"]["failed"]),
        (&json!("no rule"), &json!(true))
    );
    assert_eq!(entries.len(), 5, "{entries:#?}");
    assert!(story(&edge.loom).contains(&"prompt: Build @a.txt".into()));
}

#[test]
fn a_subagents_file_and_an_older_single_object_are_imported() {
    let edge = edge();
    let brief = [header("own", "subagent"), message(1, "a", "user", RULE)];
    edge.loom.write_file(".gemini/tmp/edge/chats/s/own.jsonl", lines(&brief));
    let mut whole = header("old", "main");
    whole["messages"] =
        json!([message(3, "a", "user", "Hello"), message(4, "b", "error", "No quota")]);
    edge.loom.write_file(".gemini/tmp/edge/chats/session-0.json", format!("{whole:#}"));
    edge.loom.write_file(".gemini/tmp/edge/logs.json", r#"[{"sessionId": "old", "type": "user"}]"#);
    edge.loom.run(&["import", "--yes"]).ok();
    assert_eq!(
        story(&edge.loom),
        [&format!("coordination: {RULE}"), "prompt: Hello", "interrupt: No quota"]
    );
    assert_eq!(edge.loom.list(&format!("session_id=s&level=0&project={PROJECT}")).len(), 1);
}
