//! Credentials never reach a file.

use serde_json::{Value, json};

use crate::{
    harness::{Loom, each, run},
    mcp,
    take_back::traces,
};

const PARTS: [&str; 3] = ["zq7xk2mp9vrt4lw8zq7x", "k2mp9vrt", "4lw8zq7xk2mp9vrt4lw8"];

/// A key with dots in it, built here so that no scanner takes this file for a leak.
fn key() -> String {
    format!("sk-ant-api03-{}", PARTS.join("."))
}

fn leaky() -> Value {
    let stringified = json!({"env": format!("PATH=/bin\n{}\n", key())}).to_string();
    json!({"turn_id": "leaky", "source": "cairn", "content": format!("used {}.", key()), "raw": stringified, "ts_utc": 0})
}

#[test]
fn a_key_is_in_no_file_whether_it_came_online_or_offline() {
    let mut loom = Loom::stopped();
    assert_eq!(loom.pipe(&["append", "-", "--json"], leaky().to_string()).json()["masked"], 2);
    assert!(
        PARTS.iter().all(|part| loom.files_holding("", part).is_empty()),
        "the queue holds none of it"
    );
    let refused = json!({"content": key(), "context": key()});
    loom.write_file(
        "home/queue/script/2026-01-01.jsonl",
        format!("{refused}\n{}\n", json!({"content": key()})),
    );

    loom.start_with(&["--no-weave"]);
    loom.run(&["queue", "flush"]).ok();
    assert_eq!(
        loom.store(leaky())["results"][0],
        json!({"turn_id": "leaky", "seq": 1, "status": "duplicate", "masked": 2})
    );
    mcp::call(&loom, "loom_append", json!({"source": "cairn", "content": key()})).unwrap();
    loom.post(
        "/v1/entities/cairn/lens",
        json!({"session_id": key(), "project": key(), "focus": key()}),
    );
    loom.post("/v1/retract", json!({"source": "script", "reason": key()}));
    let prompt = format!("{}{}", "x ".repeat(1985), key());
    loom.pipe(
        &["import", "-"],
        json!({"type": "user", "sessionId": "s", "message": {"content": prompt}}).to_string(),
    )
    .ok();
    loom.weave();
    loom.search(&key(), "");

    let entry = loom.get("/v1/entries/leaky");
    assert_eq!(
        [&entry["content"], &entry["raw"]],
        ["used [masked].", r#"{"env":"PATH=/bin\n[masked]\n"}"#]
    );
    for part in PARTS.into_iter().chain(["api03"]) {
        assert_eq!(traces(&loom, part), Vec::<std::path::PathBuf>::new());
    }
}

#[test]
fn an_operator_can_turn_masking_off() {
    let mut loom = Loom::stopped();
    loom.write_file("home/loom.toml", "mask = false");
    loom.run(&["append", "--source", "queued", &key()]).ok();
    run(loom.command(&["append", "--source", "insistent", &key()]).env("LOOM_NO_MASK", "0"), b"")
        .ok();
    loom.start();
    loom.run(&["queue", "flush"]).ok();
    assert_eq!(each(&loom.list("order=asc"), "content"), [key(), "[masked]".into()]);
}
