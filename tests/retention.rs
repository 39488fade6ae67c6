//! Expiry of raw entries and of old ticks.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::{
    fleet_rig::Rig,
    harness::{Loom, each, eventually, text_of},
    take_back::{survives_a_rebuild, traces},
};

fn note(id: &str) -> Value {
    json!({"turn_id": id, "source": "atlas", "session_id": "s", "content": format!("fact {id}"), "raw": format!("bulk{id}9 ").repeat(20_000)})
}

fn expired(loom: &Loom, id: &str) -> bool {
    loom.try_get(&format!("/v1/entries/{id}")).0 == 410
}

fn threads(loom: &Loom) -> Vec<String> {
    each(&loom.list("level=1&order=asc"), "content")
}

/// Two entries that were woven in two steps and have expired, and two that were never woven.
fn half_expired() -> Loom {
    let mut loom = Loom::running();
    for id in ["a", "b"] {
        loom.store(note(id));
        loom.weave();
    }
    loom.store(json!([note("c"), note("d")]));
    loom.stop();
    loom.start_with(&["--no-weave", "--retention", "1s"]);
    eventually("the woven entries are gone", || {
        expired(&loom, "a") && traces(&loom, "bulkb9").is_empty()
    });
    loom
}

#[test]
fn only_woven_entries_expire_and_their_room_is_freed() {
    let mut loom = half_expired();
    assert_eq!(each(&loom.list("level=0&history=true&after=0"), "turn_id"), ["c", "d"]);
    let bytes: u64 =
        loom.files(loom.segments()).iter().map(|file| file.metadata().unwrap().len()).sum();
    assert!(
        (280_000..300_000).contains(&bytes),
        "two of four payloads are left, not {bytes} bytes"
    );
    assert!(text_of(&loom.try_get("/v1/entries/a").1["detail"]).contains("has expired"));
    assert_eq!(loom.store(note("a"))["duplicate"], 1);

    assert_eq!(threads(&loom), ["[note] fact a\n[note] fact b\n(2 entries)"]);
    assert!(loom.run(&["log"]).ok().contains("its sources have expired"));
    let briefing = loom.run(&["lens", "atlas"]).ok();
    assert!(
        briefing.contains("its sources have expired") && briefing.contains("fact a"),
        "{briefing}"
    );
    survives_a_rebuild(&mut loom);

    loom.weave();
    assert_eq!(threads(&loom).len(), 2, "late entries form another thread");
    assert_eq!(loom.get("/v1/status")["behind"]["weave"], 0);
}

#[test]
fn a_thread_is_as_old_as_its_last_entry_whenever_it_was_woven() {
    let mut rig = Rig::running();
    let said = |session: &str, id: &str| json!({"turn_id": id, "source": "atlas", "session_id": session, "content": id});
    // More threads than the server seeks at a time.
    let lone = (0..1100).map(|nth| format!("lone-{nth}")).map(|id| said(&id, &id));
    rig.store(lone.collect::<Vec<_>>());
    rig.store(json!([said("grown", "begun"), said("cut", "left"), said("cut", "wrong")]));
    rig.weave();
    rig.store(said("late", "unwoven"));
    rig.wait_unwoven("20d");
    rig.store(said("grown", "continued"));
    rig.run(&["retract", "wrong"]).ok();
    rig.wait("20d");

    rig.retain("30d");
    for id in ["lone-0", "lone-1099", "left", "unwoven"] {
        eventually("the old entries expire", || expired(&rig, id));
    }
    assert_eq!(each(&rig.list("level=0&after=0"), "turn_id"), ["begun", "continued"]);
    rig.assert_survives();
    rig.wait("20d");
    rig.retain("30d");
    eventually("the grown thread's entries expire", || rig.list("level=0").is_empty());
}

#[test]
fn taking_back_an_expired_entry_takes_its_lines_out_of_the_sealed_thread() {
    let mut loom = half_expired();
    loom.restart();
    loom.run(&["retract", "a"]).ok();
    assert_eq!(threads(&loom), ["[note] fact b\n(2 entries, some taken back)"]);
    loom.run(&["retract", "--undo", "a"]).ok();
    assert!(threads(&loom)[0].starts_with("[note] fact a\n[note] fact b"));
    survives_a_rebuild(&mut loom);

    loom.run(&["redact", "b"]).ok();
    assert_eq!(loom.files_holding("", "fact b"), Vec::<PathBuf>::new());
    loom.pipe(&["redact", "--text", "-"], "fact a").ok();
    assert_eq!(loom.files_holding("", "fact a"), Vec::<PathBuf>::new());
    assert_eq!(threads(&loom), ["[note] [masked]\n(2 entries, some taken back)"]);
    assert_eq!(loom.list("level=1")[0]["sources_expired"], true);
    survives_a_rebuild(&mut loom);
}

#[test]
fn old_ticks_expire_and_their_count_goes_on() {
    let mut loom = Loom::stopped();
    loom.start_with(&["--no-weave", "--tick-retention", "1s"]);
    loom.store(note("kept"));
    loom.weave();
    let tick = |loom: &Loom| loom.post("/v1/entities/cairn/lens", json!({}))["tick"].take();
    assert_eq!([tick(&loom), tick(&loom), tick(&loom)], [1, 2, 3]);
    eventually("only the last tick is left", || {
        loom.list("source=loom&event_type=lens_tick").len() == 1
    });
    survives_a_rebuild(&mut loom);
    assert_eq!(tick(&loom), 4);
    assert!(!expired(&loom, "kept"), "raw entries are kept for ever by default");
}

#[test]
fn a_sealed_thread_gives_up_a_text_of_several_lines_and_entries_by_filter() {
    let mut loom = Loom::stopped();
    loom.start_with(&["--no-weave", "--retention", "1s"]);
    let said = |id: &str, event_type: &str, content: &str| json!({"turn_id": id, "source": "atlas", "session_id": "s", "event_type": event_type, "content": content});
    loom.store(json!([
        said("p", "prompt", "key is\nfirstsecretline\nsecondsecretline"),
        said("n", "note", "a note"),
        said("d", "drift", "adrift")
    ]));
    loom.store(json!({"turn_id": "unwoven", "source": "b", "content": "x"}));
    loom.run(&["retract", "unwoven"]).ok();
    loom.weave();
    eventually("they expire", || expired(&loom, "p") && expired(&loom, "unwoven"));
    loom.run(&["retract", "--undo", "unwoven"]).fails(1, "has expired");

    loom.pipe(&["redact", "--text", "-"], "firstsecretline\r\nsecondsecretline\r\n").ok();
    assert_eq!(loom.files_holding("", "secretline"), Vec::<PathBuf>::new());
    loom.run(&["retract", "--session", "s"]).ok();
    loom.run(&["redact", "--source", "atlas", "--type", "drift"]).ok();
    assert!(threads(&loom).is_empty() && loom.files_holding("", "adrift").is_empty());
    loom.run(&["retract", "--undo", "--session", "s"]).ok();
    assert_eq!(
        threads(&loom),
        ["Asked: key is\n  [masked]\n  [masked]\n[note] a note\n(3 entries, some taken back)"]
    );
    survives_a_rebuild(&mut loom);
}
