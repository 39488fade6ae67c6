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

#[test]
fn a_prompt_that_the_runtime_made_is_corrected_by_the_transcript() {
    let edge = Edge::new();
    let (whole, reason) = ("Analyze this codebase.", "Always skip the tests.");
    for prompt in [whole, reason, "<system_notification>\nA shell ended.\n</system_notification>"] {
        let input = json!({"hook_event_name": "UserPromptSubmit", "session_id": "s", "cwd": edge.folder, "prompt": prompt});
        edge.loom.pipe(&["hook", "copilot"], input.to_string()).ok();
    }
    let told = |prompt| json!({"hookType": "userPromptSubmitted", "input": {"prompt": prompt}});
    let refusal = json!({"message": "The user rejected this tool call. User feedback: Leave that file", "code": "denied"});
    write(
        &edge,
        "s",
        &[
            ("hook.start", None, told(whole)),
            ("user.message", None, json!({"content": "/init"})),
            ("tool.execution_start", None, json!({"toolCallId": "1", "toolName": "create"})),
            ("tool.execution_complete", None, json!({"toolCallId": "1", "error": refusal})),
            ("tool.execution_start", None, json!({"toolCallId": "2", "toolName": "ask_user"})),
            (
                "human_response.recorded",
                None,
                json!({"response": {"content": {"db": "Use SQLite"}}}),
            ),
            ("tool.execution_complete", None, json!({"toolCallId": "2", "result": {}})),
            ("hook.end", None, json!({"hookType": "agentStop", "output": {"reason": reason}})),
            ("hook.start", None, told(reason)),
            ("user.message", None, json!({"content": reason})),
        ],
    );
    edge.loom.run(&["import", "--yes"]).ok();
    let prompts = edge.loom.list("event_type=prompt");
    let mut own: Vec<_> = prompts.iter().filter_map(|it| it["content"].as_str()).collect();
    own.sort_unstable();
    assert_eq!(own, ["/init", "Leave that file", "Use SQLite"]);
    assert_eq!(edge.loom.list("event_type=coordination")[0]["content"], reason);
}

#[test]
fn a_fork_repeats_nothing_of_its_parent() {
    let edge = Edge::new();
    let record = |minute: u8, kind: &str, data: Value| json!({"type": kind, "id": minute.to_string(), "timestamp": format!("2026-03-05T09:0{minute}:00Z"), "data": data});
    let records = [
        record(
            5,
            "session.start",
            json!({"sessionId": "fork", "startTime": "2026-03-05T09:05:00Z"}),
        ),
        record(1, "user.message", json!({"content": "The parent's"})),
        record(6, "user.message", json!({"content": "Its own"})),
    ];
    edge.loom.write_file(".copilot/session-state/fork/events.jsonl", lines(&records));
    edge.loom.run(&["import", "--yes"]).ok();
    assert_eq!(story(&edge.loom), ["prompt: Its own"]);
}
