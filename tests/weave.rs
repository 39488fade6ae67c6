//! The weave, over a real log.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::{Loom, each, eventually, in_parallel, items, text_of};

fn note(id: &str, second: u64) -> Value {
    json!({"turn_id": id, "source": "cairn", "session_id": "s", "content": format!("note {id}"), "ts_utc": 1_700_000_000 + second})
}

/// What the current threads say and cite, having checked that they cover each live entry once.
#[track_caller]
fn threads(loom: &Loom) -> BTreeSet<String> {
    let threads = loom.list("level=1&event_type=thread&limit=1000");
    let mut covered: Vec<_> =
        threads.iter().flat_map(|thread| items(&thread["refs"])).map(text_of).collect();
    let mut live = each(&loom.list("level=0&limit=1000"), "turn_id");
    covered.sort();
    live.sort();
    assert_eq!(covered, live);
    assert!(threads.iter().all(|thread| items(&thread["refs"]).len() <= 500));
    assert_eq!(loom.get("/v1/status")["behind"]["weave"], 0);
    threads
        .iter()
        .map(|thread| json!([thread["refs"], thread["content"], thread["context"]]).to_string())
        .collect()
}

#[test]
fn a_thread_shares_its_entries_fields_and_cites_them() {
    let loom = Loom::running();
    loom.store(json!([
        {"turn_id": "p", "source": "a", "session_id": "s", "project": "edge", "group": "ops", "event_type": "prompt", "content": "Mend the build"},
        {"turn_id": "other project", "source": "a", "session_id": "s", "project": "web", "content": "x"},
        {"turn_id": "day one", "source": "a", "content": "x", "ts_utc": "2026-01-01T23:59:59Z"},
        {"turn_id": "day two", "source": "a", "content": "x", "ts_utc": "2026-01-02T00:00:00Z"},
    ]));
    assert_eq!(loom.get("/v1/status")["behind"], json!({"weave": 4, "embeddings": 0}));
    assert_eq!(loom.run(&["weave"]).ok(), "Wove 4 entries into 4 threads.\n");
    let thread = loom.list("level=1&project=edge").remove(0);
    assert_eq!(
        [&thread["source"], &thread["session_id"], &thread["group"], &thread["refs"]],
        [&json!("a"), &json!("s"), &json!("ops"), &json!(["p"])]
    );
    assert_eq!(
        thread["context"]["lines"],
        json!([{"kind": "asked", "text": "Mend the build", "turn_id": "p", "event_type": "prompt"}])
    );
    assert_eq!(loom.run(&["weave"]).ok(), "Nothing new to weave.\n");
}

#[test]
fn a_late_entry_gives_a_thread_that_supersedes_the_old() {
    let loom = Loom::running();
    loom.store(json!([note("a", 1), note("c", 3)]));
    loom.weave();
    let old = loom.list("level=1").remove(0);
    loom.store(note("b", 2));
    assert_eq!(loom.weave(), json!({"entries": 1, "threads": 1, "superseded": 1}));
    let new = loom.list("level=1").remove(0);
    assert_eq!(
        (&new["refs"], &new["supersedes"]),
        (&json!(["a", "b", "c"]), &json!([old["turn_id"]]))
    );
    assert_eq!(loom.list("level=1&history=true").len(), 2);
}

#[test]
fn threads_do_not_depend_on_how_often_the_weave_ran() {
    // A long stretch that must be cut at 500, and one of short tasks; both arrive well out of order.
    let entry = |n: u64| {
        let mut entry = note(&n.to_string(), n / 3);
        if n.is_multiple_of(8) {
            entry["session_id"] = "tasks".into();
            entry["event_type"] = ["prompt", "tool_call", "model_response"]
                [usize::try_from(n / 8 % 3).unwrap()]
            .into();
        }
        entry
    };
    let order = (0..400).chain(700..1300).chain((400..700).map(|n| 400 + n * 7 % 300));
    let mut entries: Vec<_> = order.map(entry).collect();
    entries.extend(["24", "650"].map(|id| json!({"turn_id": format!("fix {id}"), "source": "b", "content": "fix", "supersedes": [id], "ts_utc": 0})));

    let (once, often) = (Loom::running(), Loom::running());
    once.store(entries.clone());
    once.weave();
    for part in entries.chunks(130) {
        often.store(part);
        often.weave();
        threads(&often);
    }
    assert_eq!(threads(&often), threads(&once));
}

/// Each seed is a random mix of work in two sessions, a random order of arrival, and random steps.
#[test]
fn weaving_in_any_steps_with_late_arrivals_gives_what_weaving_once_does() {
    const SAID: [(&str, &str); 8] = [
        ("prompt", "Mend the login page"),
        ("prompt", "yes, go on"),
        ("model_response", "It failed because the path to the certificate was wrong."),
        ("model_response", "Done."),
        ("tool_call", "make test"),
        ("tool_call", "edit login.rs"),
        ("cron_tick", "backup ok"),
        ("drift", "skipped the checklist"),
    ];
    let (once, often) = (Loom::running(), Loom::running());
    for seed in 0..24 {
        let mut random = fastrand::Rng::with_seed(seed);
        let entry = |n| {
            let (kind, text) = SAID[random.usize(..SAID.len())];
            // Some share a moment, and some come after a long pause.
            let second = random.u64(..40) + 30_000 * random.u64(..2);
            let mut entry = note(&format!("{seed}-{n}"), second);
            (entry["event_type"], entry["content"]) = (kind.into(), text.into());
            entry["session_id"] = format!("{seed}-{}", random.u8(..2)).into();
            entry["context"] = json!({"failed": random.u8(..6) == 0});
            entry
        };
        let entries: Vec<_> = (0..40).map(entry).collect();
        for step in entries.chunk_by(|_, _| random.u8(..6) > 0) {
            often.store(step);
            often.weave();
        }
        once.store(entries);
        once.weave();
        assert_eq!(threads(&often), threads(&once), "seed {seed}");
    }
}

#[test]
fn a_thread_with_no_live_entry_is_withdrawn() {
    let loom = Loom::running();
    loom.store(note("wrong", 0));
    loom.weave();
    loom.store(json!({"source": "b", "content": "right", "supersedes": ["wrong"]}));
    loom.weave();
    assert_eq!(threads(&loom).len(), 1);
    assert!(loom.search("wrong", "").is_empty());
}

#[test]
fn an_entitys_own_level_1_entries_are_left_alone() {
    let loom = Loom::running();
    loom.store(note("a", 0));
    loom.weave();
    let mut reflection = loom.list("level=1").remove(0);
    reflection["turn_id"] = "mine".into();
    reflection["content"] = "On reflection, that was rash.".into();
    loom.store(json!([reflection, note("b", 1)]));
    loom.weave();
    assert_eq!(loom.get("/v1/entries/mine").get("superseded_by"), None);
    assert_eq!(loom.list("level=1").len(), 2);
}

#[test]
fn writers_are_not_locked_out_by_the_weave() {
    let loom = Loom::running();
    in_parallel(18, |thread| {
        for n in 0..15 {
            if thread < 16 {
                loom.store(note(&format!("{thread}-{n}"), n))
            } else {
                loom.weave()
            };
        }
    });
    loom.weave();
    assert_eq!(threads(&loom).len(), 1);
}

#[test]
fn the_server_weaves_a_stretch_that_has_doubled_and_leaves_a_busy_one() {
    let mut loom = Loom::stopped();
    loom.start_with(&[]);
    loom.store((0..40).map(|n| note(&n.to_string(), n)).collect::<Vec<_>>());
    loom.store(json!({"source": "busy", "content": "just begun"}));
    eventually("the long stretch is woven", || !loom.list("level=1").is_empty());
    assert_eq!(each(&loom.list("level=1"), "source"), ["cairn"]);
    eventually("the short one has gone quiet", || loom.get("/v1/status")["behind"]["weave"] == 0);
}

#[test]
fn memory_does_not_feed_on_itself() {
    let loom = Loom::running();
    loom.store(json!({"source": "atlas", "level": 3, "content": "the vault is sealed"}));
    for round in 0..5 {
        let recalled = loom.post("/v1/entities/cairn/lens", json!({}));
        assert!(text_of(&recalled["text"]).contains("vault"));
        let logged = |field: &str, value: &Value| json!({"source": "cairn", "session_id": round, "event_type": "tool_call", field: value});
        loom.store(json!([
            logged("content", &recalled["text"]),
            logged("raw", &recalled),
            logged("raw", &json!({"output": recalled["text"]}))
        ]));
        loom.store(vec![json!({"source": "cairn", "session_id": round, "event_type": "cron_tick", "content": "tick"}); 1000]);
        loom.weave();
    }
    for thread in loom.list("level=1") {
        assert!(
            !thread.to_string().contains("vault") && items(&thread["context"]["lines"]).len() == 1,
            "{}",
            thread["content"]
        );
    }
}
