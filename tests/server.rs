//! Starting, stopping and guarding the server.

use std::{fs, os::unix::fs::PermissionsExt};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Loom, each, free_port, run, send, text_of};

#[test]
fn neither_term_nor_kill_loses_an_entry_or_its_index() {
    let mut loom = Loom::running();
    for (id, signal) in
        [("killed", Signal::KILL), ("terminated", Signal::TERM), ("interrupted", Signal::INT)]
    {
        loom.store(json!({"turn_id": id, "source": "a", "content": id}));
        assert_eq!(loom.stop_with(signal).success(), signal != Signal::KILL);
        loom.start();
        assert_eq!(each(&loom.list("")[..1], "turn_id"), [id]);
        assert_eq!(loom.search(id, ""), [id]);
    }
}

#[test]
fn a_deleted_index_is_rebuilt_with_the_same_answers() {
    let mut loom = Loom::running();
    let note = |id: &str| json!({"turn_id": id, "source": "a", "session_id": "s", "content": format!("note {id}")});
    for id in ["1", "2", "3"] {
        loom.store(note(id));
        loom.weave();
    }
    loom.store(json!([note("4"), {"source": "b", "content": "fix", "supersedes": ["1"]}]));
    loom.post("/v1/entities/a/lens", json!({"session_id": "t"}));
    let answers = |loom: &Loom| {
        let lists = ["source=loom", "", "history=true"].map(|query| loom.list(query));
        let lens = loom.post("/v1/entities/a/lens", json!({"session_id": "t", "peek": true}));
        (lists, loom.get("/v1/status"), loom.search("note", "level=0"), lens)
    };
    let before = answers(&loom);
    loom.stop();
    fs::remove_dir_all(loom.path("home/index")).unwrap();
    loom.start();
    assert_eq!(answers(&loom), before);
    assert_eq!(loom.store(note("2"))["duplicate"], 1);
}

#[test]
fn a_second_server_refuses_the_home_and_names_the_first() {
    let loom = Loom::running();
    loom.run(&["serve", "--listen", &format!("127.0.0.1:{}", free_port())])
        .fails(1, &format!("the server at {} (process", loom.url("")));
    loom.run(&["serve", "--home", "other", "--listen", &format!("127.0.0.1:{}", loom.port)])
        .fails(1, "cannot listen");
    loom.store(json!({"source": "a", "content": "still here"}));
}

#[test]
fn a_loom_without_tokens_stays_on_loopback() {
    // An address for documentation, which no machine has: even a failing guard would listen nowhere.
    Loom::stopped().run(&["serve", "--listen", "192.0.2.1:7466"]).fails(1, "only on loopback");
}

#[test]
fn web_pages_can_neither_read_nor_write() {
    let loom = Loom::running();
    let own = format!("http://localhost:{}", loom.port);
    for path in ["/v1/entries", "/mcp", "/v1/entities/a/lens", "/v1/weave"] {
        for (header, value) in [
            ("Origin", "https://example.com"),
            ("Origin", "null"),
            ("Origin", "http://localhost:1"),
            ("Host", "example.com"),
            ("Host", "localhost.example.com"),
        ] {
            for request in [loom.http.get(loom.url(path)), loom.http.post(loom.url(path))] {
                let (status, _) =
                    send(request.header(header, value).body(r#"{"source":"a","content":"x"}"#));
                assert_eq!(status, 403, "{path} with {header}: {value}");
            }
        }
    }
    assert_eq!(
        send(loom.http.get(loom.url("/v1/status")).header("Origin", own)).1["head"]["seq"],
        0
    );
}

#[test]
fn a_store_of_a_newer_format_is_refused_untouched() {
    let loom = Loom::embedded();
    loom.write_file("home/log/FORMAT", "loom-log 9\n");
    loom.run(&["serve", "--listen", "127.0.0.1:0"])
        .fails(1, "is in format 9, and this loom reads format 2");
    assert_eq!(fs::read_dir(loom.path("home/log")).unwrap().count(), 1);
}

#[test]
fn the_home_is_private_and_the_log_is_structured() {
    let mut loom = Loom::stopped();
    loom.start_with(&["--log-json"]);
    loom.stop();
    assert_eq!(fs::metadata(loom.path("home")).unwrap().permissions().mode() & 0o777, 0o700);
    let lines: Vec<Value> =
        loom.server_log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let mut messages = each(&lines, "message");
    messages.retain(|message| message != "took a duty");
    assert_eq!(messages, ["starting", "listening", "stopping", "stopped"]);
    assert_eq!(text_of(&lines[1]["url"]), loom.url(""));
}

#[test]
fn a_setting_comes_from_the_flag_then_the_environment_then_the_file() {
    let loom = Loom::running();
    loom.write_file(
        "home/loom.toml",
        format!("entity = \"file\"\nlisten = \"127.0.0.1:{}\"\n", loom.port),
    );
    run(loom.command(&["append", "x"]).env_remove("LOOM_URL"), b"").ok();
    run(loom.command(&["append", "x"]).env("LOOM_ENTITY", "environment"), b"").ok();
    run(loom.command(&["append", "x", "--entity", "flag"]).env("LOOM_ENTITY", "environment"), b"")
        .ok();
    assert_eq!(each(&loom.list("after=0"), "source"), ["file", "environment", "flag"]);

    for (text, fault) in [
        ("\nweave = 3", "line 2: weave"),
        ("lisen = 'x'", "lisen"),
        ("token = hunter2", "line 1: token"),
    ] {
        loom.write_file("home/loom.toml", text);
        let ran = loom.run(&["log"]);
        ran.fails(1, "loom.toml");
        assert!(ran.stderr.contains(fault) && !ran.stderr.contains("hunter2"), "{ran:?}");
    }
}
