//! What goes wrong around a loom in use: full queues, busy machines, bad disks, clocks and odd input.

use std::{fs, process::Stdio};

use serde_json::{Value, json};

use crate::{
    capture::Transcript,
    fleet_rig::Rig,
    harness::{Loom, each, eventually, in_parallel, items, text_of},
    mcp,
    session::Session,
};

#[test]
fn what_is_dated_ahead_ranks_as_it_arrived() {
    let loom = Loom::running();
    let ahead = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(365 * 24);
    let turn = |n, kind| json!({"source": "cairn", "session_id": format!("s{n}"), "project": "p", "event_type": kind, "ts_utc": ahead, "content": format!("Polish the widget number {n}")});
    loom.store(
        (0..70)
            .flat_map(|n| [turn(n, "prompt"), turn(n, "model_response"), turn(n, "tool_call")])
            .collect::<Vec<_>>(),
    );
    loom.store(json!({"source": "cairn", "session_id": "today", "project": "p", "event_type": "prompt", "content": "Rotate the relay's keys"}));
    for _ in 0..2 {
        let lens = loom.post("/v1/entities/atlas/lens", json!({"project": "p"}));
        assert!(text_of(&lens["entries"][0]["content"]).contains("Rotate"), "{}", lens["text"]);
        loom.weave();
    }
}

#[test]
fn an_operators_excuse_is_no_sign_of_life() {
    let rig = Rig::running();
    rig.write_file(
        "home/entities/cairn/entity.json",
        r#"{"class": "cumulative", "disciplines": {"audit": "90m"}}"#,
    );
    rig.store(json!({"source": "cairn", "content": "audited", "context": {"discipline": "audit"}}));
    rig.wait("3d");
    rig.store(
        json!({"source": "cairn", "content": "it is down", "context": {"discipline": "audit"}}),
    );
    let cairn = rig.get("/v1/entities/cairn")["status"].take();
    assert_eq!(
        (each(items(&cairn["alerts"]), "kind"), &cairn["sessions"]),
        (vec!["silent".into()], &json!([]))
    );
    assert!(rig.run(&["entity", "show", "cairn"]).ok().contains("due every 90m"));
}

#[test]
fn in_a_full_queue_what_can_be_read_again_gives_way_first() {
    let (mut loom, mut transcript) = (Loom::stopped(), Transcript::new("s"));
    loom.run(&["append", "--source", "claude-code", "the only copy"]).ok();
    for n in 0..10_100 {
        transcript.reply(&format!("Step {n}"))["timestamp"] = "2026-03-05T09:00:00Z".into();
    }
    loom.write_file("s", transcript.text());
    let input = Session::new(&loom, "claude-code", "s", "/srv/edge").input("Stop", &json!({}));
    loom.pipe(&["hook", "claude-code", "--catch-up"], input).ok();
    loom.start();
    loom.run(&["queue", "flush"]).ok();
    assert_eq!(each(&loom.list("event_type=note"), "content"), ["the only copy"]);
    assert_eq!(loom.list("event_type=gap")[0]["context"]["count"], 101);
}

#[test]
fn a_hook_that_runs_out_of_time_loses_nothing() {
    let mut loom = Loom::stopped();
    let stopped = in_parallel(40, |n| {
        let session = Session::new(&loom, "claude-code", &format!("s{n}"), "/srv/edge");
        let input = loom.write_file(
            &format!("input{n}"),
            session.input("UserPromptSubmit", &json!({"prompt": n.to_string()})),
        );
        let mut command = loom.command(&["hook", "claude-code", "--deadline", "0.02s"]);
        command
            .stdin(fs::File::open(input).unwrap())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status()
            .unwrap()
    });
    assert!(stopped.iter().all(std::process::ExitStatus::success));
    loom.start();
    eventually("all have arrived", || {
        loom.run(&["queue", "flush"]);
        loom.list("event_type=prompt").len() == 40
    });
}

#[test]
fn a_damaged_entry_is_an_alert_and_reads_go_on_without_it() {
    let mut loom = Loom::embedded().started();
    let note = |id: &str, text: &str| json!({"turn_id": id, "source": "cairn", "project": "p", "content": text});
    loom.store(vec![
        note("a", "the relay is flaky"),
        note("b", "the relay has moved"),
        note("c", "erase me"),
    ]);
    // An erasure begins a new segment, and the last one is checked at each start.
    loom.run(&["redact", "c"]).ok();
    loom.store(note("d", "later work"));
    loom.stop();
    let [segment] = &loom.files_holding("home/log", "is flaky")[..] else { panic!() };
    let mut bytes = fs::read(segment).unwrap();
    let at = bytes.windows(5).position(|window| window == b"flaky").unwrap();
    bytes[at] ^= 1;
    fs::write(segment, bytes).unwrap();
    loom.start();

    eventually("it is found unasked", || {
        loom.run(&["fleet", "--check"]).stdout.contains("log_damaged")
    });
    let doctor = loom.run(&["doctor"]);
    assert!(doctor.code == 1 && doctor.stdout.contains("run `loom verify`"), "{doctor:?}");
    let told = loom.run(&["lens", "atlas", "--project", "p"]).ok();
    assert!(told.contains("has moved") && !told.contains("laky"), "{told}");
    assert_eq!((loom.list("").len(), loom.search("relay", "").len()), (2, 1));
}

#[test]
fn discord_gets_its_content_with_no_mentions_and_doctor_tells_of_a_failing_channel() {
    let rig = Rig::running();
    rig.webhook.answer_with(400);
    rig.store(json!({"source": "cairn", "type": "distress", "content": format!("@everyone {}", "help ".repeat(900))}));
    eventually("doctor says so", || {
        let doctor = rig.run(&["doctor"]);
        doctor.code == 1 && doctor.stdout.contains("Alerts cannot be posted")
    });
    let post = rig.webhook.received()[0].json();
    let content = text_of(&post["content"]);
    assert!(content.contains("@everyone") && content.chars().count() <= 2000, "{content}");
    assert_eq!(post["allowed_mentions"], json!({"parse": []}));
}

#[test]
fn the_only_saved_login_serves_every_command() {
    let server = Loom::running();
    let (token, user) = (server.token("cairn"), Loom::embedded());
    user.write_file(".codex/config.toml", "");
    let setup = [
        "setup",
        "--yes",
        "--no-service",
        "--share",
        "*",
        "--url",
        &server.url(""),
        "--token",
        &token,
    ];
    user.run(&setup).ok();
    server.with(&token, "POST /v1/entries", json!({"content": "the relay has moved"}));
    let found = crate::harness::run(user.command(&["search", "relay"]).env_remove("LOOM_URL"), b"");
    assert!(found.ok().contains("has moved"));
}

#[test]
fn arguments_that_a_client_or_a_model_fills_in_hide_nothing() {
    let loom = Loom::running();
    let filled = json!({"content": "the relay has moved", "source": "cairn", "wait_for_previous": true, "level": 0, "refs": [], "group": ""});
    mcp::call(&loom, "loom_append", filled).unwrap();
    loom.store(json!({"source": "cairn", "level": 3, "content": "the relay is old"}));
    assert!(loom.list("level=0")[0].get("wait_for_previous").is_none());

    let call = |tool, arguments: Value| mcp::call(&loom, tool, arguments).unwrap();
    let listed = call(
        "loom_query",
        json!({"level": 0, "after": 0, "limit": 0, "cursor": "", "wait_for_previous": false}),
    );
    assert_eq!(
        each(items(&listed["entries"]), "content"),
        ["the relay is old", "the relay has moved"]
    );
    assert_eq!(
        items(&call("loom_search", json!({"query": "relay", "level": 0, "limit": 0}))["hits"])
            .len(),
        2
    );
    let meant = call("loom_query", json!({"level": 0}));
    assert!(
        items(&meant["entries"]).len() == 1
            && text_of(&meant["warning"]).contains("level: 0 left out")
    );
    assert!(text_of(&call("loom_query", json!({"after": 0}))["warning"]).contains("oldest first"));
    call("loom_lens", json!({"entity": "atlas", "budget_tokens": 0, "wait_for_previous": true}));
}

#[test]
fn settings_in_utf_16_are_read_and_any_id_can_be_shown() {
    let loom = Loom::running();
    let text = "\u{feff}entity = \"cairn\"\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    loom.write_file("home/loom.toml", text.collect::<Vec<_>>());
    for id in [".", ".."] {
        loom.run(&["append", "--id", id, "a note"]).ok();
        let shown = loom.run(&["show", id, "--json"]).json();
        assert_eq!((&shown["turn_id"], &shown["source"]), (&json!(id), &json!("cairn")));
    }
    let version = env!("CARGO_PKG_VERSION");
    assert!(loom.run(&["status"]).ok().contains(&format!("client {version}, server {version}")));
}
