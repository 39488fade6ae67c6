//! `loom import` and `loom export`.

use std::{fs, time::SystemTime};

use serde_json::{Value, json};

use crate::harness::{Loom, each, text_of};

/// A made-up Claude Code session, with the oddities that real ones have.
pub(crate) fn transcript() -> Vec<String> {
    let user =
        |content: Value| json!({"type": "user", "promptId": "p1", "message": {"content": content}});
    let assistant =
        |block: Value| json!({"type": "assistant", "message": {"model": "m1", "content": [block]}});
    let call = |id: &str, tool: &str, input: Value| {
        assistant(json!({"type": "tool_use", "id": id, "name": tool, "input": input}))
    };
    let result = |id: &str, content: Value, failed: bool| {
        user(
            json!([{"type": "tool_result", "tool_use_id": id, "content": content, "is_error": failed}]),
        )
    };
    let flagged = |flag: &str, mut record: Value| {
        record[flag] = true.into();
        record
    };
    let records = [
        json!({"type": "some-future-record"}),
        user(json!("Mend the login page")),
        assistant(json!({"type": "thinking", "thinking": "private"})),
        assistant(json!({"type": "text", "text": "On it."})),
        call("t1", "Bash", json!({"command": "cd /srv/edge && make test"})),
        result("t1", json!("Exit code 2\nerror: login_test failed"), true),
        result(
            "t2",
            json!([{"type": "text", "text": "edited"}, {"type": "image", "source": {"data": "AAAA"}}]),
            false,
        ),
        call("t2", "Edit", json!({"file_path": "/srv/edge/login.rs"})),
        call("t3", "Write", json!({"file_path": "/srv/edge/denied.rs"})),
        result("t3", json!("permission denied"), true),
        json!({"type": "attachment", "attachment": {"type": "queued_command", "commandMode": "prompt", "prompt": "and add a test"}}),
        call("t4", "Bash", json!({"command": "cat huge.log"})),
        result("t4", json!(format!("start {} end", "x".repeat(5 << 20))), false),
        assistant(json!({"type": "text", "text": "On it."})),
        flagged("isCompactSummary", user(json!("This session is being continued"))),
        flagged("isMeta", user(json!("<local-command-caveat>Caveat</local-command-caveat>"))),
        user(json!("<command-name>/compact</command-name>")),
        user(json!("<local-command-stdout>Compacted</local-command-stdout>")),
        user(json!(
            "<command-message>ship</command-message>\n<command-name>/ship</command-name><command-args>now</command-args>"
        )),
    ];
    let line = |(n, mut record): (usize, Value)| {
        (record["sessionId"], record["uuid"]) = ("s1".into(), n.to_string().into());
        record["timestamp"] = format!("2026-03-05T09:00:{n:02}Z").into();
        record["cwd"] =
            if n < 5 { "/srv/edge/.claude/worktrees/a" } else { "/srv/edge/sub" }.into();
        record.to_string() + "\n"
    };
    records.into_iter().enumerate().map(line).collect()
}

#[test]
fn a_transcript_gives_each_prompt_reply_and_call_once() {
    let loom = Loom::running();
    loom.write_file("sessions/a/s1.jsonl", transcript().concat() + "{\"type\":\"user\",\"mess");
    loom.write_file("sessions/index.json", r#"{"version":1}"#);
    assert_eq!(
        loom.run(&["import", "sessions"]).ok(),
        "sessions/a/s1.jsonl (claude-code): 9 stored, 1 unreadable and skipped, 1 of an unknown kind and skipped\n    \
         3 prompts, 2 replies, 4 tool calls (2 failed), 1 file changed\n"
    );
    let entries = loom
        .list("order=asc&source=claude-code&runtime=claude-code&session_id=s1&project=/srv/edge");
    let expected = [
        "Mend the login page",
        "On it.",
        "Bash: make test",
        "Edit: /srv/edge/login.rs",
        "Write: /srv/edge/denied.rs",
        "and add a test",
        "Bash: cat huge.log",
        "On it.",
        "/ship now",
    ];
    assert_eq!(each(&entries, "content"), expected);
    assert_eq!(
        entries[3]["raw"],
        json!({"input": {"file_path": "/srv/edge/login.rs"}, "output": "edited\n[image]"})
    );
    assert_eq!(
        entries[3]["context"],
        json!({"tool": "Edit", "outcome": "passed", "failed": false, "files": ["/srv/edge/login.rs"]})
    );
    let cut = text_of(&entries[6]["raw"]["output"]);
    assert!(cut.starts_with("start") && cut.contains("bytes cut by loom") && cut.ends_with("end"));

    for again in [
        &["import", "sessions", "--json"][..],
        &["import", "sessions", "--json", "--source", "other"],
    ] {
        let report = loom.run(again).json();
        assert_eq!((&report["stored"], &report["duplicate"]), (&json!(0), &json!(9)));
    }
}

#[test]
fn a_running_call_waits_for_its_result_unless_the_session_is_over() {
    let (growing, abandoned) = (Loom::running(), Loom::running());
    let just_now = |records: usize| {
        let minute = jiff::Timestamp::now().strftime("%FT%R").to_string();
        transcript()[..records].concat().replace("2026-03-05T09:00", &minute)
    };
    growing.write_file("s.jsonl", just_now(5));
    assert_eq!(growing.run(&["import", "s.jsonl", "--json"]).json()["running"], 1);
    growing.write_file("s.jsonl", just_now(6));
    assert_eq!(growing.run(&["import", "s.jsonl", "--json"]).json()["stored"], 1);
    assert_eq!(growing.list("event_type=tool_call")[0]["context"]["failed"], true);

    let path = abandoned.write_file("s.jsonl", just_now(5));
    fs::File::open(path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    assert_eq!(abandoned.run(&["import", "s.jsonl", "--json"]).json()["stored"], 3);
}

#[test]
fn lines_without_ids_are_safe_to_import_again_even_after_one_is_mended() {
    let loom = Loom::running();
    let lines = "{\"content\":\"same\"}\n{\"content\":\"x\",\"level\":7}\n{\"content\":\"same\"}\n";
    loom.write_file("notes.jsonl", lines);
    loom.run(&["import", "notes.jsonl", "--source", "cairn"])
        .fails(1, "notes.jsonl: line 2: level");
    loom.write_file("notes.jsonl", lines.replace('7', "0"));
    assert_eq!(
        loom.run(&["import", "notes.jsonl", "--source", "cairn"]).ok(),
        "notes.jsonl (loom): 1 stored, 2 stored already\n"
    );
    loom.run(&["import", "missing.jsonl"]).fails(1, "missing.jsonl");
    loom.write_file("other.json", r#"{"version":1}"#);
    loom.run(&["import", "other.json"]).fails(1, "neither Loom entries nor");
}

#[test]
fn an_export_moves_entries_corrections_and_threads_to_another_loom() {
    let (old, new) = (Loom::running(), Loom::running());
    for entry in [
        json!({"turn_id": "a"}),
        json!({"raw": {"n": 1}, "mood": "fine"}),
        json!({"supersedes": ["a"]}),
    ] {
        let mut entry: Value = entry;
        (entry["source"], entry["content"], entry["session_id"]) =
            ("cairn".into(), "text".into(), "s".into());
        old.store(entry);
        old.weave();
        old.post("/v1/entities/cairn/lens", json!({}));
    }
    let exported = old.run(&["export"]).ok();
    assert_eq!(new.pipe(&["import", "-", "--json"], &exported).json()["stored"], 4);
    assert_eq!(old.pipe(&["import", "-", "--json"], &exported).json()["duplicate"], 4);
    assert_eq!(new.weave()["threads"], 0);
    let essence = |loom: &Loom| -> Vec<Value> {
        let fields =
            ["turn_id", "ts_utc", "content", "raw", "mood", "refs", "context", "superseded_by"];
        [loom.list("after=0&level=0&history=true"), loom.list("level=1")]
            .concat()
            .iter()
            .map(|entry| fields.map(|field| entry[field].clone()).into())
            .collect()
    };
    assert_eq!(essence(&new), essence(&old));
}

#[test]
fn an_imported_thread_does_not_double_one_that_was_woven_here() {
    let looms = [Loom::running(), Loom::running()];
    for loom in &looms {
        loom.store(
            json!({"turn_id": "a", "source": "cairn", "session_id": "s", "content": "text"}),
        );
        loom.weave();
    }
    looms[1].pipe(&["import", "-"], looms[0].run(&["export"]).ok()).ok();
    assert_eq!(looms[1].list("level=1").len(), 1);
}
