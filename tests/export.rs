//! An export, once imported, means what the loom meant.

use serde_json::json;

use crate::{
    harness::{Loom, each},
    take_back::{current, note},
};

fn copy_of(loom: &Loom, filters: &[&str]) -> Loom {
    let copy = Loom::running();
    copy.pipe(&["import", "-"], loom.run(&[&["export"], filters].concat()).ok()).ok();
    copy
}

#[test]
fn flags_are_kept() {
    let loom = Loom::running();
    let atlas = loom.token("atlas");
    loom.with(&atlas, "POST /v1/entries", note("bad", "the port is 80"));
    loom.store(json!({"turn_id": "built", "source": "zed", "level": 3, "refs": ["bad"], "content": "use 80"}));
    loom.with(&atlas, "POST /v1/retract", json!({"turn_ids": "bad"}));
    let copy = copy_of(&copy_of(&loom, &[]), &[]);
    assert!(copy.get("/v1/entries/built")["flagged_utc"].is_string());
}

#[test]
fn no_corrected_entry_comes_back_to_life() {
    let loom = Loom::running();
    let entry = |id, project, old: &[&str]| json!({"turn_id": id, "source": "atlas", "project": project, "content": id, "supersedes": old});
    loom.store(json!([
        entry("moved", "edge", &[]),
        entry("its correction", "shop", &["moved"]),
        entry("a", "edge", &[]),
        entry("b", "edge", &["a"]),
        entry("c", "edge", &["b"]),
    ]));
    loom.run(&["retract", "b"]).ok();
    // Its masked copy is stored after what corrects it.
    loom.store(json!([note("old", "wombat"), entry("new", "blog", &["old"])]));
    loom.post("/v1/redact", json!({"text": "wombat"}));
    assert_eq!(current(&copy_of(&loom, &[])), current(&loom));
    assert_eq!(current(&copy_of(&loom, &["--project", "edge"])), ["c"]);
    assert_eq!(current(&copy_of(&loom, &["--project", "shop"])), ["its correction"]);
}

#[test]
fn an_entry_of_the_largest_size_can_be_imported() {
    let loom = Loom::running();
    let frame = note("large", "").to_string().len();
    loom.store(note("large", &"x".repeat((4 << 20) - frame)));
    assert_eq!(each(&copy_of(&copy_of(&loom, &[]), &[]).list(""), "turn_id"), ["large"]);
}
