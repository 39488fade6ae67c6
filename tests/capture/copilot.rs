//! What `tests/runtimes` does not make Copilot CLI do.

use serde_json::{Value, json};

use super::{lines, story};
use crate::lessons::{Edge, RULE};

fn write(edge: &Edge, session: &str, events: &[(&str, Option<&str>, Value)]) {
    let start =
        ("session.start", None, json!({"sessionId": session, "context": {"cwd": edge.folder}}));
    let records: Vec<_> = [&start].into_iter().chain(events).zip(0..).map(|((kind, agent, data), second)| {
        json!({"type": kind, "id": format!("e{second}"), "timestamp": format!("2026-03-05T09:00:{second:02}Z"), "agentId": agent, "data": data})
    }).collect();
    edge.loom
        .write_file(&format!(".copilot/session-state/{session}/events.jsonl"), lines(&records));
}

#[test]
fn only_what_a_person_typed_is_theirs() {
    let edge = Edge::new();
    let headless =
        json!({"content": "You are running in non-interactive mode and have no way to ask."});
    write(
        &edge,
        "script",
        &[("user.message", None, json!({"content": "A task"})), ("system.message", None, headless)],
    );
    write(
        &edge,
        "typed",
        &[
            ("user.message", None, json!({"content": RULE})),
            ("tool.execution_start", None, json!({"toolCallId": "1", "toolName": "task"})),
            ("user.message", Some("sub"), json!({"content": "A brief", "source": "agent-typed"})),
            (
                "tool.execution_start",
                Some("sub"),
                json!({"toolCallId": "1", "toolName": "bash", "arguments": {"command": "make"}}),
            ),
            (
                "tool.execution_complete",
                Some("sub"),
                json!({"toolCallId": "1", "result": {"content": "no rule\n<shellId: 0 completed with exit code 2>"}}),
            ),
            (
                "tool.execution_complete",
                None,
                json!({"toolCallId": "1", "result": {"content": "It failed."}}),
            ),
            ("user.message", None, json!({"content": "A shell has ended", "source": "system"})),
        ],
    );
    edge.loom.run(&["import", "--yes"]).ok();
    let entries = edge.loom.list("level=0");
    let own: Vec<_> = entries.iter().filter(|it| it["by_person"] == true).collect();
    assert_eq!((own.len(), &own[0]["content"]), (1, &json!(RULE)));
    assert_eq!(story(&edge.loom).iter().filter(|it| it.starts_with("coordination")).count(), 2);
    let calls = edge.loom.list("event_type=tool_call&order=asc");
    assert_eq!(calls[0]["raw"]["output"], "It failed.");
    assert_eq!(
        (&calls[1]["context"]["subagent"], &calls[1]["context"]["failed"]),
        (&json!(true), &json!(true))
    );
}

#[test]
fn a_subagent_is_briefed_and_the_person_sees_what_is_recalled() {
    let edge = Edge::new();
    edge.say("earlier", RULE);
    let hook = |input: Value| edge.loom.pipe(&["hook", "copilot"], input.to_string()).ok();
    let start =
        json!({"sessionId": "s", "cwd": edge.folder, "agentName": "explore", "agent_id": "sub"});
    assert!(hook(start).starts_with(r#"{"additionalContext":"<loom-memory>"#));

    edge.loom.store(json!({"source": "atlas", "content": "the staging relay is on port 48213"}));
    let prompt = "Which port does the staging relay have?";
    let printed = hook(
        json!({"hook_event_name": "UserPromptSubmit", "session_id": "s", "cwd": edge.folder, "prompt": prompt}),
    );
    let (shown, told) = printed.split_once('\n').unwrap();
    assert!(shown.contains("progress") && shown.contains("Loom recalled"), "{shown}");
    assert!(told.contains("48213") && told.contains(RULE), "{told}");
}
