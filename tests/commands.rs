//! What the commands print, for a person and for a script.

use std::{io::Write, process::Stdio};

use serde_json::{Value, json};

use crate::harness::{Loom, Running, each, eventually, items};

#[test]
fn what_is_appended_can_be_listed_shown_and_found() {
    let loom = Loom::running();
    let append = [
        "append",
        "--source",
        "cairn",
        "--type",
        "fencepost",
        "--id",
        "f1",
        "rotated",
        "the certificate",
    ];
    assert_eq!(loom.run(&append).ok(), "stored f1 (seq 1)\n");
    assert_eq!(loom.run(&append).ok(), "duplicate: already stored f1 (seq 1)\n");
    for command in [
        &["log"][..],
        &["search", "certificates"],
        &["log", "--type", "fencepost", "--since", "1h"],
    ] {
        let printed = loom.run(command).ok();
        assert!(
            printed.ends_with("Z  cairn  fencepost  f1\n    rotated the certificate\n"),
            "{printed}"
        );
    }
    let shown = loom.run(&["show", "f1"]).ok();
    assert!(
        shown.starts_with("turn_id        f1\n") && shown.ends_with("\nrotated the certificate\n"),
        "{shown}"
    );
    assert_eq!(loom.run(&["show", "f1", "--json"]).json(), loom.get("/v1/entries/f1"));
    assert_eq!(loom.run(&["log", "--json"]).json(), loom.get("/v1/entries"));
    let mut status = loom.get("/v1/status");
    status["client_version"] = status["version"].clone();
    assert_eq!(loom.run(&["status", "--json"]).json(), status);
    loom.run(&["show", "f2"]).fails(1, "no entry");
    loom.run(&["append", "whose?"]).fails(2, "--source");
}

#[test]
fn entries_from_standard_input_are_each_accounted_for() {
    let mut loom = Loom::running();
    let input = "{\"content\":\"one\"}\n\nnonsense\n{\"source\":\"atlas\",\"content\":\"two\"}\n";
    let ran = loom.pipe(&["append", "-", "--source", "cairn"], input);
    ran.fails(1, "line 3: not valid JSON");
    assert_eq!(ran.stdout, "2 stored, 1 rejected\n");
    assert_eq!(each(&loom.list("after=0"), "source"), ["cairn", "atlas"]);

    loom.stop();
    let report: Value = serde_json::from_str(
        &loom.pipe(&["append", "-", "--source", "cairn", "--json"], input).stdout,
    )
    .unwrap();
    assert_eq!(each(items(&report["results"]), "status"), ["queued", "rejected", "queued"]);
    assert_eq!(
        each(items(&loom.run(&["queue", "status", "--json"]).json()["queues"]), "entity"),
        ["atlas", "cairn"]
    );
}

#[test]
fn a_pipe_that_stays_open_is_not_held_back() {
    let loom = Loom::running();
    let mut append = Running(loom.command(&["append", "-"]).stdin(Stdio::piped()).spawn().unwrap());
    writeln!(append.0.stdin.as_ref().unwrap(), r#"{{"source":"a","content":"now"}}"#).unwrap();
    eventually("the entry arrives", || loom.list("").len() == 1);
    drop(append.0.stdin.take());
    assert!(append.0.wait().unwrap().success());
}

#[test]
fn follow_misses_nothing_across_a_restart() {
    let mut loom = Loom::running();
    let note = |text: &str| json!({"source": "a", "content": text});
    loom.store(note("before"));
    let mut follow = Running(loom.command(&["log", "--follow", "--json"]).spawn().unwrap());
    let mut contents =
        follow.lines().map(|line| serde_json::from_str::<Value>(&line).unwrap()["content"].take());
    assert_eq!(contents.next().unwrap(), "before");
    loom.store(note("live"));
    assert_eq!(contents.next().unwrap(), "live");
    loom.restart();
    loom.store(note("after"));
    assert_eq!(contents.next().unwrap(), "after");
}

#[test]
fn a_server_that_is_down_gets_a_message_that_says_how_to_start_one() {
    let loom = Loom::stopped();
    loom.write_file("a.jsonl", r#"{"source":"a","content":"x"}"#);
    for command in [
        "log",
        "log --follow",
        "show x",
        "search x",
        "status",
        "weave",
        "lens a",
        "anchor a",
        "export",
        "import a.jsonl",
    ] {
        loom.run(&command.split(' ').collect::<Vec<_>>()).fails(3, "Start one with `loom serve`");
    }
    assert!(!loom.path("home/queue").exists(), "an import bypasses the queue");
}

#[test]
fn stored_text_never_reaches_the_terminal_as_control_codes() {
    let loom = Loom::running();
    let evil = "evil \u{1b}]0;title\u{7} \u{9b}2J \u{202e} \r";
    loom.write_file("home/entities/a/anchor.json", evil);
    loom.store(json!({"turn_id": evil, "source": "a", "content": evil, "project": evil, "raw": {evil: [evil]}, evil: evil}));
    loom.weave();
    for command in [
        &["log"][..],
        &["search", "evil"],
        &["show", evil],
        &["lens", "a"],
        &["anchor", "a"],
        &["export"],
        &["log", "--json"],
    ] {
        let printed = loom.run(command).ok();
        assert!(
            printed.contains("evil")
                && !printed.contains(['\u{1b}', '\u{7}', '\u{9b}', '\u{202e}', '\r']),
            "{printed:?}"
        );
    }
}

#[test]
fn a_reader_that_stops_early_is_no_error() {
    let loom = Loom::running();
    loom.store(vec![json!({"source": "a", "content": "x".repeat(1000)}); 500]);
    let mut export = Running(loom.command(&["export"]).spawn().unwrap());
    assert!(export.lines().next().is_some());
    assert!(export.0.wait().unwrap().success());
}

#[test]
fn every_shell_gets_completions() {
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        assert!(Loom::stopped().run(&["completions", shell]).ok().contains("no-weave"));
    }
}
