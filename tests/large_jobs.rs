//! The server's large jobs, and what goes on beside them.

use std::{
    fs,
    sync::atomic::{AtomicBool, Ordering},
};

use serde_json::{Value, json};

use crate::{
    harness::{Loom, each, eventually, in_parallel, items, text_of},
    take_back::survives_a_rebuild,
};

/// Replies of 3 output tokens each, in sessions of 5.
fn replies(project: &str, count: usize) -> Value {
    let reply = |nth: usize| {
        json!({
            "turn_id": format!("{project}-{nth}"), "source": "atlas", "project": project,
            "session_id": format!("{project}-{}", nth / 5), "event_type": "model_response",
            "content": format!("step {nth} of {project} is done"), "context": {"input_tokens": 7, "output_tokens": 3},
        })
    };
    (0..count).map(reply).collect()
}

/// The ids that current threads cover, each as often as it is covered.
fn covered(loom: &Loom) -> Vec<String> {
    let threads = loom.list("level=1");
    let mut ids: Vec<_> = threads.iter().flat_map(|it| items(&it["refs"])).map(text_of).collect();
    ids.sort();
    ids
}

#[test]
fn a_large_retraction_is_counted_in_full_whatever_comes_meanwhile() {
    let mut loom = Loom::running();
    loom.store(replies("edge", 1500));
    loom.store(replies("shop", 400));
    loom.weave();
    let is_over = AtomicBool::new(false);
    in_parallel(3, |role| {
        if role == 0 {
            for undo in [false, true, false] {
                loom.post("/v1/retract", json!({"project": "edge", "undo": undo}));
            }
            is_over.store(true, Ordering::Relaxed);
        }
        for nth in (0..200).take_while(|_| !is_over.load(Ordering::Relaxed)) {
            if role == 1 {
                let old = format!("shop-{nth}");
                loom.store(
                    json!({"source": "atlas", "content": "a correction", "supersedes": [old]}),
                );
            } else {
                loom.weave();
            }
        }
    });
    loom.weave();

    let mut current = each(&loom.list("level=0"), "turn_id");
    current.sort();
    assert_eq!((current.len(), &covered(&loom)), (400, &current));
    assert_eq!(loom.get("/v1/status")["behind"]["weave"], 0);
    let tokens = 3 * loom.list("event_type=model_response").len();
    assert_eq!(loom.get("/v1/entities/atlas")["status"]["tokens"]["output"], tokens);
    survives_a_rebuild(&mut loom);
}

#[test]
fn while_the_index_is_rebuilt_the_newest_entries_are_found_and_briefed() {
    let mut loom = Loom::embedded();
    loom.start_with(&["--no-weave"]);
    let note = |content: &str| json!({"source": "atlas", "project": "edge", "content": content});
    loom.store(note("the old wombat"));
    // More than is ever indexed in memory.
    loom.store(
        (0..21_000)
            .map(|_| json!({"source": "filler", "content": "x".repeat(1600)}))
            .collect::<Value>(),
    );
    loom.store(note("the new wombat"));
    loom.stop();
    fs::remove_dir_all(loom.path("home/index/search")).unwrap();
    // The index cannot be written while this is in the place of its lock.
    let obstacle = loom.path("home/index/search/.tantivy-writer.lock");
    fs::create_dir_all(&obstacle).unwrap();
    loom.start_with(&["--no-weave"]);

    let found = loom.get("/v1/search?q=wombat");
    assert_eq!(items(&found["hits"]).len(), 1);
    assert!(text_of(&found["note"]).contains("not searched, since the index is being rebuilt"));
    let tick = || {
        loom.post(
            "/v1/entities/cairn/lens",
            json!({"session_id": "s", "project": "edge", "show": "news"}),
        )
    };
    assert!(text_of(&tick()["text"]).contains("the new wombat"));
    assert!(!text_of(&tick()["text"]).contains("the new wombat"));

    fs::remove_dir(obstacle).unwrap();
    eventually("the index is whole", || loom.get("/v1/search?q=wombat")["note"].is_null());
    assert_eq!(loom.search("wombat", "").len(), 2);
    let rest = text_of(&tick()["text"]);
    assert!(rest.contains("the old wombat") && !rest.contains("the new wombat"), "{rest}");
}
