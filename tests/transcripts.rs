//! One made-up task, as each runtime stores it. All must give the same entries.

use std::fs;

use rusqlite::{Connection, params};
use serde_json::{Value, json};

use crate::harness::{Loom, each};

const ASK: &str = "Mend the login page";
const PATCH: &str = "*** Begin Patch\n*** Update File: login.rs\n+fixed\n*** End Patch";
/// 2026-03-05T09:00:00Z.
const START: u32 = 1_772_701_200;

fn lines(records: impl IntoIterator<Item = Value>) -> String {
    let line = |(mut record, second): (Value, u32)| {
        record["timestamp"] = format!("2026-03-05T09:00:{second:02}Z").into();
        record.to_string() + "\n"
    };
    records.into_iter().zip(0..).map(line).collect()
}

#[track_caller]
fn assert_is_the_task(loom: &Loom, runtime: &str) {
    let entries = loom.list(&format!("order=asc&runtime={runtime}&session_id=s&project=/srv/edge"));
    assert_eq!(
        each(&entries, "event_type"),
        ["prompt", "tool_call", "tool_call", "model_response"]
    );
    let [ask, test, edit, reply] = entries.as_slice() else { unreachable!() };
    assert_eq!((&ask["content"], &reply["content"]), (&json!(ASK), &json!("Mended.")));
    assert!(test["content"].as_str().unwrap().ends_with(": make test"), "{test}");
    assert!(test["raw"]["output"].as_str().unwrap().ends_with("login_test failed"), "{test}");
    assert_eq!((&test["context"]["failed"], &test["context"]["files"]), (&json!(true), &json!([])));
    assert_eq!(edit["context"]["files"], json!(["login.rs"]));
    assert!(each(&entries, "ts_utc").iter().all(|time| time.starts_with("2026-03-05T09:00")));
}

fn record(kind: &str, payload: &Value) -> Value {
    json!({"type": kind, "payload": payload})
}

fn codex_header(id: &str, parent: Option<&str>) -> Value {
    record("session_meta", &json!({"id": id, "forked_from_id": parent, "cwd": "/srv/edge"}))
}

fn codex_turn() -> Vec<Value> {
    let (event, item) =
        (|payload| record("event_msg", &payload), |payload| record("response_item", &payload));
    let output = "Wall time: 1 seconds\nProcess exited with code 2\nOutput:\nlogin_test failed";
    vec![
        event(json!({"type": "task_started", "turn_id": "t1"})),
        item(
            json!({"type": "message", "role": "user", "content": [{"text": "<environment_context>"}]}),
        ),
        event(json!({"type": "user_message", "message": ASK})),
        item(
            json!({"type": "function_call", "name": "exec_command", "call_id": "a", "arguments": "{\"cmd\":\"make test\"}"}),
        ),
        item(json!({"type": "function_call_output", "call_id": "a", "output": output})),
        item(
            json!({"type": "custom_tool_call", "name": "apply_patch", "call_id": "b", "input": PATCH}),
        ),
        item(
            json!({"type": "custom_tool_call_output", "call_id": "b", "output": "{\"output\":\"ok\",\"metadata\":{\"exit_code\":0}}"}),
        ),
        event(json!({"type": "agent_message", "message": "Mended."})),
    ]
}

fn pi(header: &Value) -> String {
    let message = |message: Value| json!({"type": "message", "message": message});
    let call = |id, name, arguments: Value| {
        let block = json!({"type": "toolCall", "id": id, "name": name, "arguments": arguments});
        message(json!({"role": "assistant", "content": [{"type": "thinking"}, block]}))
    };
    let result = |id, text, failed| {
        let content = json!([{"type": "text", "text": text}]);
        message(
            json!({"role": "toolResult", "toolCallId": id, "content": content, "isError": failed}),
        )
    };
    format!("{header}\n")
        + &lines([
            message(json!({"role": "user", "content": ASK})),
            call("a", "bash", json!({"command": "make test"})),
            result("a", "login_test failed", true),
            json!({"type": "custom_message", "customType": "loom", "content": "a briefing"}),
            call("b", "edit", json!({"path": "login.rs"})),
            result("b", "ok", false),
            message(json!({"role": "assistant", "content": [{"type": "text", "text": "Mended."}]})),
        ])
}

fn hermes_database(loom: &Loom) -> Connection {
    let database = Connection::open(loom.write_file(".hermes/state.db", "")).unwrap();
    let schema = "PRAGMA journal_mode = WAL;
        CREATE TABLE sessions (id, cwd); INSERT INTO sessions VALUES ('s', '/srv/edge');
        CREATE TABLE messages (session_id, role, content, tool_calls, tool_call_id, timestamp)";
    database.execute_batch(schema).unwrap();
    let call = |name, arguments: Value| {
        let function = json!({"name": name, "arguments": arguments.to_string()});
        Some(json!([{"id": "functions.call:0", "function": function}]).to_string())
    };
    let failure = json!({"output": "login_test failed", "exit_code": 2}).to_string();
    let ask = format!("\0json:{}", json!([{"type": "text", "text": ASK}]));
    let messages = [
        ("user", &*ask, None, 0.0),
        ("assistant", "", call("terminal", json!({"command": "make test"})), 1.0),
        ("tool", &failure, None, 2.0),
        ("assistant", "", call("patch", json!({"patch": PATCH})), 3.0),
        ("tool", "{\"success\":true}", None, 4.0),
        ("assistant", "Mended.", None, 5.5),
        // A compaction writes what it keeps again.
        ("user", &ask, None, 0.0),
        ("user", "[CONTEXT COMPACTION] We mended it.", None, 50.0),
        ("assistant", "Mended.", None, 50.000_001),
    ];
    for (role, content, calls, second) in messages {
        let row = params![role, content, calls, f64::from(START) + second];
        let insert = "INSERT INTO messages VALUES ('s', ?, ?, ?, 'functions.call:0', ?)";
        database.execute(insert, row).unwrap();
    }
    database
}

fn at(second: u32) -> Value {
    json!({"created": u64::from(START + second) * 1000})
}

fn opencode_1() -> Vec<(Value, Vec<Value>)> {
    let assistant = |second| json!({"role": "assistant", "time": at(second)});
    let tool =
        |tool, state: Value| json!({"type": "tool", "callID": "c", "tool": tool, "state": state});
    let test = json!({"status": "completed", "input": {"command": "make test"}, "output": "login_test failed", "metadata": {"exit": 2}});
    let edit = json!({"status": "completed", "input": {"filePath": "login.rs"}, "output": "ok"});
    let briefing = json!({"type": "text", "text": "a briefing", "synthetic": true});
    let said = |text| json!({"type": "text", "text": text});
    vec![
        (json!({"role": "user", "time": at(0)}), vec![briefing, said(ASK)]),
        (assistant(1), vec![json!({"type": "step-start"}), tool("bash", test)]),
        (assistant(2), vec![tool("edit", edit), said("Mended.")]),
        (json!({"role": "assistant", "time": at(3), "summary": true}), vec![said("A summary.")]),
    ]
}

fn opencode_1_database(loom: &Loom) {
    let path = loom.write_file(".local/share/opencode/opencode-beta.db", "");
    let database = Connection::open(path).unwrap();
    let schema = "CREATE TABLE session (id, directory); INSERT INTO session VALUES ('s', '/srv/edge');
        CREATE TABLE message (id, session_id, data); CREATE TABLE part (id, message_id, session_id, data);
        INSERT INTO message VALUES ('broken', 's', '{')";
    database.execute_batch(schema).unwrap();
    for ((info, parts), id) in opencode_1().into_iter().zip(["m0", "m1", "m2", "m3"]) {
        database
            .execute("INSERT INTO message VALUES (?, 's', ?)", [id, &info.to_string()])
            .unwrap();
        for (n, part) in parts.iter().enumerate() {
            let row = [format!("{id}-{n}"), id.into(), part.to_string()];
            database.execute("INSERT INTO part VALUES (?, ?, 's', ?)", row).unwrap();
        }
    }
}

#[test]
fn with_no_path_every_runtimes_history_is_found_and_left_untouched() {
    let loom = Loom::running();
    loom.run(&["import"]).fails(0, "No runtime has any history");
    let rollout = lines([vec![codex_header("s", None)], codex_turn()].concat());
    let packed = zstd::encode_all(rollout.as_bytes(), 0).unwrap();
    loom.write_file(".codex/archived_sessions/rollout.jsonl.zst", packed);
    let header = json!({"type": "session", "id": "s", "cwd": "/srv/edge"});
    loom.write_file(".pi/agent/sessions/edge/1_s.jsonl", pi(&header));
    loom.write_file(
        ".claude/projects/edge/notes.jsonl",
        r#"{"source":"x","content":"no session"}"#,
    );
    drop(hermes_database(&loom));
    opencode_1_database(&loom);
    loom.run(&["connect", "pi", "--entity", "cairn"]).ok();
    let databases = || [loom.files(".hermes"), loom.files(".local")].concat();
    let contents = || databases().iter().map(|path| fs::read(path).unwrap()).collect::<Vec<_>>();
    let before = contents();

    let printed = loom.run(&["import"]).ok();
    assert!(printed.starts_with("Found this history:") && printed.contains("1 unreadable"));
    for runtime in ["codex", "pi", "hermes", "opencode"] {
        assert_is_the_task(&loom, runtime);
    }
    assert_eq!(loom.list("source=cairn&runtime=pi").len(), 4);
    let again = loom.run(&["import", "--json"]).json();
    assert_eq!((&again["stored"], &again["duplicate"]), (&json!(0), &json!(16)));
    assert_eq!(contents(), before);
}

#[test]
fn a_database_is_read_while_its_runtime_has_it_open() {
    let loom = Loom::running();
    let _open = hermes_database(&loom);
    loom.run(&["import", ".hermes"]).ok();
    assert_is_the_task(&loom, "hermes");
}

#[test]
fn a_fork_adds_only_its_own_turns() {
    let loom = Loom::running();
    let parent = [vec![codex_header("s", None)], codex_turn()].concat();
    let own = [
        record("event_msg", &json!({"type": "task_started", "turn_id": "t2"})),
        record("event_msg", &json!({"type": "user_message", "message": ASK})),
    ];
    loom.write_file("a/1.jsonl", lines(parent.clone()));
    loom.write_file(
        "a/2.jsonl",
        lines([&[codex_header("fork", Some("s"))][..], &parent, &own].concat()),
    );
    loom.write_file("a/3.jsonl", pi(&json!({"type": "session", "id": "s", "cwd": "/srv/edge"})));
    let fork = json!({"type": "session", "id": "fork", "cwd": "/srv/edge", "parentSession": "/x/1_s.jsonl", "timestamp": "2026-03-06"});
    loom.write_file("a/4.jsonl", pi(&fork));
    assert_eq!(loom.run(&["import", "a", "--json"]).json()["stored"], 9);
    assert_eq!(each(&loom.list("session_id=fork"), "runtime"), ["codex"]);
}

#[test]
fn a_codex_script_is_told_by_the_calls_that_it_makes() {
    let loom = Loom::running();
    let done = |item: Value| record("event_msg", &json!({"type": "item_completed", "item": item}));
    let script = json!({"type": "custom_tool_call", "name": "exec", "call_id": "a", "input": "await tools.all()"});
    let records = [
        codex_header("s", None),
        done(json!({"type": "UserMessage", "content": [{"text": ASK}]})),
        record("response_item", &script),
        done(
            json!({"type": "CommandExecution", "id": "exec-1", "command": ["sh", "-lc", "make test"], "exit_code": 2, "aggregated_output": "login_test failed"}),
        ),
        done(
            json!({"type": "FileChange", "id": "exec-2", "changes": {"login.rs": {}}, "status": "completed"}),
        ),
        record(
            "response_item",
            &json!({"type": "custom_tool_call_output", "call_id": "a", "output": []}),
        ),
        done(json!({"type": "AgentMessage", "content": [{"text": "Mended."}]})),
    ];
    loom.pipe(&["import", "-"], lines(records)).ok();
    assert_is_the_task(&loom, "codex");
}

#[test]
fn opencodes_exports_of_both_versions_are_read() {
    let loom = Loom::running();
    let messages = opencode_1().into_iter().zip(0..).map(|((mut info, parts), n)| {
        info["id"] = format!("m{n}").into();
        json!({"info": info, "parts": parts})
    });
    let export = json!({"info": {"id": "s", "directory": "/srv/edge"}, "messages": messages.collect::<Value>()});
    loom.pipe(&["import", "-"], format!("Exporting session: s\n{export:#}")).ok();
    assert_is_the_task(&loom, "opencode");
    opencode_1_database(&loom);
    assert_eq!(loom.run(&["import", "--json"]).json()["stored"], 0);

    let loom = Loom::running();
    let tool =
        |id, name, state: Value| json!({"type": "tool", "id": id, "name": name, "state": state});
    let test = json!({"status": "error", "input": {"command": "make test"}, "error": {"message": "login_test failed"}});
    let edit = json!({"status": "completed", "input": {"path": "login.rs"}, "content": []});
    let content = [
        tool("a", "shell", test),
        tool("b", "edit", edit),
        json!({"type": "text", "text": "Mended."}),
    ];
    let messages = json!([
        {"id": "m0", "type": "user", "time": at(0), "text": ASK},
        {"id": "m1", "type": "assistant", "time": at(1), "content": content},
        {"id": "m2", "type": "idle", "time": at(2)},
    ]);
    let export =
        json!({"info": {"id": "s", "location": {"directory": "/srv/edge"}}, "messages": messages});
    loom.pipe(&["import", "-"], export.to_string()).ok();
    assert_is_the_task(&loom, "opencode");
}

#[test]
fn a_hermes_subagent_is_in_its_parents_project_and_an_opencode_fork_repeats_nothing() {
    let loom = Loom::running();
    loom.write_file("home/loom.toml", r#"ignore_projects = ["/srv/vault"]"#);
    let said = json!([{"role": "user", "content": ASK}]);
    let child = |id, parent| json!({"id": id, "source": "subagent", "parent_session_id": parent, "messages": said});
    let parent = |id, folder| json!({"id": id, "source": "cli", "cwd": folder, "messages": []});
    let sessions = [
        parent("a", "/srv/edge"),
        parent("b", "/srv/vault"),
        child("a1", "a"),
        child("b1", "b"),
        child("c1", "gone"),
    ];
    loom.pipe(&["import", "-"], lines(sessions)).ok();
    assert_eq!(each(&loom.list(""), "project"), ["/srv/edge"]);

    let messages = [("copied", 0), ("own", 9)]
        .map(|(id, second)| json!({"id": id, "type": "user", "time": at(second), "text": id}));
    let fork = json!({"info": {"id": "f", "title": "Login (fork #1)", "time": at(5)}, "messages": messages});
    loom.pipe(&["import", "-"], fork.to_string()).ok();
    assert_eq!(each(&loom.list("runtime=opencode"), "content"), ["own"]);
}
