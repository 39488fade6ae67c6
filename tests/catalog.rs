//! The catalog's state, which is saved by the rows that have changed.

use std::fs;

use serde_json::{Value, json};

use crate::{
    durability::note,
    harness::{Loom, each},
};

const STATE: &str = "home/index/ids/state.redb";

/// Replies that come from each part of the state.
fn replies(loom: &Loom) -> Value {
    let tasks = &loom.get("/v1/board?project=edge")["tasks"];
    let stored = &loom.get("/v1/entities/cairn")["status"]["stored"];
    json!([loom.list("history=true"), loom.get("/v1/status")["behind"], tasks, stored])
}

#[test]
fn a_state_that_was_saved_in_steps_answers_as_one_rebuilt_from_the_log() {
    let mut loom = Loom::running();
    loom.store(["a", "b", "c"].map(note).to_vec());
    loom.post("/v1/retract", json!({"turn_ids": ["a", "b"]}));
    loom.run(&["todo", "--project", "edge", "add", "Renew the certificate"]).ok();
    loom.restart();
    loom.post("/v1/retract", json!({"turn_ids": ["a"], "undo": true}));
    loom.store(json!({"turn_id": "d", "source": "cairn", "content": "d", "supersedes": "c"}));
    loom.run(&["todo", "--project", "edge", "done", "1"]).ok();
    loom.weave();
    let before = replies(&loom);
    assert_eq!(before[2][0]["state"], "done");

    loom.restart();
    assert_eq!(replies(&loom), before);
    assert_eq!(each(&loom.list("source=cairn&level=0&order=asc"), "turn_id"), ["a", "d"]);
    assert!(!loom.server_log().contains("rebuilding"));

    loom.stop();
    let damaged =
        fs::read(loom.path(STATE)).unwrap().iter().map(|byte| byte ^ 1).collect::<Vec<_>>();
    loom.write_file(STATE, damaged);
    loom.start();
    assert_eq!(replies(&loom), before);
    assert!(loom.server_log().contains("rebuilding"));
}

#[test]
fn an_erasure_leaves_nothing_of_an_entry_in_the_state() {
    let mut loom = Loom::running();
    let (context, provenance) = (json!({"usage": {"output": 9}}), json!({"model": "zq7xk2mp"}));
    loom.store(json!({
        "turn_id": "a", "source": "cairn", "content": "a", "context": context, "provenance": provenance
    }));
    loom.restart();
    assert_eq!(loom.files_holding("home/index/ids", "zq7xk2mp").len(), 1);
    loom.post("/v1/redact", json!({"turn_ids": ["a"]}));
    assert!(loom.files_holding("home", "zq7xk2mp").is_empty());
}
