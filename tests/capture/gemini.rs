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
        message(9, "d", "user", "```xml\n<state_snapshot>all so far</state_snapshot>\n```"),
        message(9, "e", "gemini", json!([{"text": "Got it."}])),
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

#[test]
fn only_what_a_person_has_just_typed_is_theirs() {
    let edge = edge();
    let shown = |second, text: &str, typed: &str| {
        let mut record = message(second, text, "user", text);
        record["displayContent"] = json!([{"text": typed}]);
        record
    };
    let mut asked = step("success", r#"{"answers":{"0":"SQLite","1":"Keep it small"}}"#);
    asked["toolCalls"][0]["name"] = "ask_user".into();
    asked["toolCalls"][0]["args"] = json!({"questions": [{"options": [{"label": "SQLite"}]}]});
    let records = [
        header("s", "main"),
        // What `/chat resume` writes.
        message(0, "a", "user", "Said before, and since redacted"),
        message(0, "b", "gemini", json!([{"text": "Noted."}])),
        json!({"$patch": {"removeIds": []}}),
        message(1, "c", "user", "What is <state_snapshot> in <b>"),
        asked,
        shown(3, "A stop hook's reason", "What is <state_snapshot> in <b>"),
        shown(4, "A custom command's text", "/review"),
        shown(5, "Read @src/**", "Read @src"),
    ];
    edge.loom.write_file(FILE, lines(&records));
    edge.loom.run(&["import", "--yes"]).ok();
    let entries = edge.loom.list("level=0&order=asc");
    let own: Vec<_> =
        entries.iter().filter(|it| it["by_person"] == true).map(|it| &it["content"]).collect();
    assert_eq!(own, ["What is <state_snapshot> in <b>", "Keep it small", "Read @src/**"]);
    assert!(!format!("{entries:?}").contains("Said before"));
}

#[test]
fn a_result_is_a_failure_only_if_the_runtime_says_so() {
    let cut = "Output too large. Showing less.\n<untrusted_context>\nOutput: a\nExit Code: 1\nProcess Group PGID: 7\n</untrusted_context>";
    for (tool, output, stored, has_failed) in [
        ("run_shell_command", cut, "a", true),
        (
            "run_shell_command",
            "Output: a\nSignal: good\nProcess Group PGID: 7",
            "a\nSignal: good",
            false,
        ),
        (
            "invoke_agent",
            "Ended.\nTermination Reason: TIMEOUT",
            "Ended.\nTermination Reason: TIMEOUT",
            true,
        ),
    ] {
        let (edge, mut step) = (edge(), step("success", output));
        step["toolCalls"][0]["name"] = tool.into();
        edge.loom.write_file(FILE, lines(&[header("s", "main"), step]));
        edge.loom.run(&["import", "--yes"]).ok();
        let call = &edge.loom.list("event_type=tool_call")[0];
        assert_eq!(call["raw"]["output"], stored);
        assert_eq!(call["context"]["failed"] == true, has_failed, "{output}");
    }
}
