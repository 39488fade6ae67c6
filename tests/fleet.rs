//! Alerts over time, and an entity's files.

use std::fs;

use serde_json::{Value, json};

use crate::{
    fleet_rig::{Rig, alerts_in, kinds},
    harness::{Loom, each, eventually, free_port, items, text_of},
};

fn beat(loom: &Loom, arguments: &[&str]) -> Value {
    loom.run(&[&["heartbeat", "--json"], arguments].concat()).json()
}

fn status(loom: &Loom, name: &str) -> Value {
    loom.get(&format!("/v1/entities/{name}"))["status"].clone()
}

/// Does what an alert says: runs the last command in its message.
fn obey(loom: &Loom, alert: &Value) {
    let message = text_of(&alert["message"]);
    let command = message.rsplit('`').nth(1).unwrap();
    let words = shlex::split(command).unwrap();
    loom.run(&words[1..].iter().map(String::as_str).collect::<Vec<_>>()).ok();
}

#[test]
fn five_entities_raise_every_alert_and_each_clears_with_its_cause() {
    let mut rig = Rig::running();
    for name in ["atlas", "birch", "cairn", "delta", "ember"] {
        rig.run(&["entity", "add", name]).ok();
    }
    let load = |name| rig.run(&["anchor", name, "--session", "s", "--json"]).json();
    let (atlas, birch) = (load("atlas"), load("birch"));
    let atlas =
        ["atlas", "--session", "s", "--identity-hash", atlas["identity_hash"].as_str().unwrap()];
    let birch =
        ["birch", "--session", "s", "--identity-hash", birch["identity_hash"].as_str().unwrap()];
    assert_eq!(beat(&rig, &atlas)["identity"], "ok");
    rig.assert_alerts(&[]);

    // A mismatch.
    rig.store(json!({"source": "birch", "session_id": "s", "identity_hash": "0".repeat(64), "content": "x"}));
    rig.assert_alerts(&["birch identity_mismatch"]);
    let reply = beat(&rig, &birch);
    assert_eq!(kinds(&reply), ["identity_mismatch"]);
    rig.assert_survives();
    obey(&rig, &reply["alerts"][0]);
    assert!(kinds(&beat(&rig, &birch)).is_empty());
    rig.assert_alerts(&[]);

    // A stale anchor. Birch, which rests between sessions, is neither stale nor silent.
    rig.wait("7h");
    rig.assert_alerts(&[]);
    let reply = beat(&rig, &atlas);
    assert_eq!(kinds(&reply), ["anchor_stale"]);
    rig.assert_alerts(&["atlas anchor_stale"]);
    rig.assert_survives();
    obey(&rig, &reply["alerts"][0]);
    assert!(kinds(&beat(&rig, &atlas)).is_empty());
    rig.assert_alerts(&[]);

    // Silence, and an overdue discipline.
    rig.run(&["append", "--source", "cairn", "--discipline", "backup-check", "restored"]).ok();
    let config = json!({"class": "cumulative", "disciplines": {"backup-check": "1d"}});
    rig.write_file("home/entities/cairn/entity.json", config.to_string());
    rig.assert_alerts(&[]);
    rig.wait("4d");
    rig.assert_alerts(&["cairn silent", "cairn discipline_overdue"]);
    rig.assert_survives();
    let reply = beat(&rig, &["cairn", "--session", "next"]);
    assert_eq!(kinds(&reply), ["silent", "discipline_overdue"]);
    assert_eq!(reply["disciplines"][0]["age_seconds"], 4 * 86_400);
    let message = text_of(&reply["alerts"][1]["message"]);
    assert!(message.starts_with("backup-check is 3 days overdue: run it now, or record why not"));
    rig.assert_alerts(&["cairn discipline_overdue"]);
    obey(&rig, &reply["alerts"][1]);
    assert!(kinds(&beat(&rig, &["cairn", "--session", "next"])).is_empty());
    rig.assert_alerts(&[]);

    // A queue that overflows while the server is out of its reach.
    let away = format!("http://127.0.0.1:{}", free_port());
    rig.write_file("home/queue/delta/2020-01-01.jsonl", "{\"content\":\"x\"}\n".repeat(10_004));
    rig.run(&["append", "--url", &away, "--source", "delta", "one more"]).ok();
    let reply = beat(&rig, &["delta"]);
    assert_eq!(kinds(&reply), ["undelivered"]);
    assert_eq!(reply["completeness"]["queued"], 10_000);
    rig.run(&["queue", "flush"]).ok();
    let reply = beat(&rig, &["delta"]);
    let counts =
        ["stored", "queued", "undelivered"].map(|field| reply["completeness"][field].clone());
    assert_eq!(counts, [10_001, 0, 5]);
    rig.assert_alerts(&["delta undelivered"]);

    // A distress call.
    rig.run(&["append", "--source", "ember", "--type", "distress", "the disk is full"]).ok();
    let call = beat(&rig, &["ember"]);
    assert_eq!(call["alerts"][0]["detail"], "the disk is full");
    rig.assert_alerts(&["delta undelivered", "ember distress"]);
    rig.assert_survives();
    obey(&rig, &reply["alerts"][0]);
    obey(&rig, &call["alerts"][0]);
    assert!(kinds(&beat(&rig, &["delta"])).is_empty() && kinds(&beat(&rig, &["ember"])).is_empty());
    rig.assert_alerts(&[]);
}

#[test]
fn a_drift_flags_its_entity_after_a_time_set_by_its_class() {
    let mut rig = Rig::running();
    let config = r#"{"class":"cumulative","silent_after":"9d"}"#;
    rig.write_file("home/entities/cairn/entity.json", config);
    let drift = |source| json!({"source": source, "type": "drift", "content": "skipped a check", "drift_delta": 0.4});
    rig.store(json!([drift("cairn"), drift("atlas")]));
    rig.assert_alerts(&[]);
    // More drifts than are kept do not put the first out of mind.
    for _ in 0..20 {
        rig.wait_unwoven("4m");
        rig.store(drift("cairn"));
    }
    rig.assert_alerts(&["cairn drift_review"]);
    rig.wait("1d");
    rig.assert_alerts(&["atlas drift_review", "cairn drift_review"]);
    rig.assert_survives();

    // A reanchor that was queued before the drift does not answer it.
    rig.store(
        json!({"source": "atlas", "type": "reanchor", "content": "x", "ts_utc": rig.ago("2d")}),
    );
    obey(&rig, &status(&rig, "cairn")["alerts"][0]);
    rig.assert_alerts(&["atlas drift_review"]);
    let log = rig.run(&["drift", "--json", "-n", "100"]).json();
    let open: Vec<_> =
        items(&log["drifts"]).iter().filter(|drift| drift["reanchor"].is_null()).collect();
    assert_eq!((items(&log["drifts"]).len(), open.len()), (22, 1));
    let printed = rig.run(&["drift", "--source", "atlas"]).ok();
    assert!(printed.contains("delta: 0.4") && printed.contains("NOT REANCHORED"), "{printed}");

    rig.post("/v1/retract", json!({"turn_ids": [open[0]["entry"]["turn_id"]]}));
    rig.assert_alerts(&[]);
}

#[test]
fn a_weave_that_has_stopped_is_an_alert() {
    let rig = Rig::running();
    rig.store(json!([{"source": "cairn", "content": "a"}, {"source": "cairn", "content": "b"}]));
    assert_eq!(beat(&rig, &["cairn"])["completeness"]["unwoven"], 2);
    rig.wait_unwoven("3h");
    let message = text_of(&beat(&rig, &["cairn"])["alerts"][0]["message"]);
    assert!(message.starts_with("The weave is 2 entries and 3 hours behind"), "{message}");
    rig.assert_alerts(&["cairn weave_behind"]);
    rig.weave();
    rig.assert_alerts(&[]);
}

#[test]
fn what_has_expired_still_counts() {
    let mut rig = Rig::running();
    rig.write_file("home/entities/cairn/entity.json", r#"{"disciplines":{"audit":"90d"}}"#);
    rig.run(&["append", "--source", "cairn", "--id", "a", "--discipline", "audit", "done"]).ok();
    for task in ["one", "two"] {
        beat(&rig, &["cairn", "--task", task]);
        rig.wait("20d");
    }
    rig.wait("20d");
    rig.retain("30d");
    eventually("the entry expires", || rig.try_get("/v1/entries/a").0 == 410);
    assert_eq!(rig.list("source=loom&event_type=heartbeat").len(), 1);
    let cairn = status(&rig, "cairn");
    assert_eq!(cairn["disciplines"][0]["age_seconds"], 60 * 86_400);
    assert_eq!((&cairn["stored"], kinds(&cairn).len()), (&json!(1), 0));
    rig.assert_survives();
}

#[test]
fn a_distress_call_stays_resolved_when_it_is_masked_and_a_flood_of_them_is_bounded() {
    let mut rig = Rig::running();
    let call = |id: &str| json!({"source": "cairn", "type": "distress", "turn_id": id, "content": "leaked hunter2-hunter2"});
    rig.store(json!([call("a"), call("b")]));
    rig.store(json!({"source": "cairn", "type": "resolved", "refs": ["a"], "content": "x"}));
    rig.post("/v1/redact", json!({"text": "hunter2-hunter2"}));
    assert_eq!(kinds(&status(&rig, "cairn")), ["distress"]);
    assert!(rig.files_holding("home", "hunter2").is_empty());
    rig.assert_survives();

    rig.store((0..50).map(|nth| call(&nth.to_string())).collect::<Vec<_>>());
    assert_eq!(kinds(&status(&rig, "cairn")).len(), 20);
    rig.store(json!({"source": "cairn", "type": "resolved", "content": "all of it"}));
    rig.assert_alerts(&[]);
}

#[test]
fn starter_files_work_as_they_are_and_are_never_overwritten() {
    let mut loom = Loom::stopped();
    loom.write_file("home/entities/cairn/lens.json", "{}");
    let add = ["entity", "add", "Cairn", "--role", "keeps the edge", "--class", "cumulative"];
    assert_eq!(loom.run(&add).ok().lines().count(), 2);
    loom.run(&add).fails(1, "has its files already");
    assert_eq!(fs::read_to_string(loom.path("home/entities/cairn/lens.json")).unwrap(), "{}");
    assert!(loom.run(&["entity", "list"]).ok().contains("cairn   cumulative"));
    loom.run(&["entity", "add", "x", "--url", "http://loom.invalid"]).fails(2, "its own machine");

    loom.start();
    let anchor = &loom.run(&["anchor", "cairn", "--json"]).json()["anchor"];
    let keys: Vec<_> = anchor.as_object().unwrap().keys().collect();
    assert_eq!(keys, ["name", "role", "substrate", "watch_scope", "boundaries", "preflight"]);
    assert!(loom.run(&["entity", "show", "cairn"]).ok().contains("keeps the edge"));
    assert_eq!(loom.run(&["fleet", "--check"]).ok(), "");
    loom.run(&["entity", "show", "nobody"]).fails(1, "has no files");

    loom.stop();
    loom.run(&["fleet", "--check"]).fails(3, "no loom answers");
    loom.start_with(&["--entities-dir", "elsewhere"]);
    loom.run(&["entity", "add", "atlas"]).ok();
    assert_eq!(loom.files("elsewhere").len(), 3);
}

#[test]
fn a_broken_file_is_an_alert_and_stops_no_write() {
    let loom = Loom::running();
    let token = loom.token("cairn");
    for (file, contents, field) in [
        ("entity.json", r#"{"groups":["ops"],"class":"eternal"}"#, "class: unknown variant"),
        ("entity.json", r#"{"groups":["ops"],"disciplines":{"a":"daily"}}"#, "disciplines.a: "),
        ("entity.json", r#"{"groups":["ops"],"disciplins":{}}"#, "disciplins: means nothing"),
        ("lens.json", r#"{"watch":{"sources":7}}"#, "watch.sources: "),
        ("anchor.json", r#"{"role":"#, ""),
        ("entity.json", r#"{"groups":"#, ""),
    ] {
        loom.write_file("home/entities/cairn/entity.json", r#"{"groups":["ops"]}"#);
        let path = loom.write_file(&format!("home/entities/cairn/{file}"), contents);
        let reply = loom.with(&token, "POST /v1/entities/cairn/heartbeat", json!({}));
        assert_eq!(kinds(&reply), ["broken_file"], "{contents}");
        let message = text_of(&reply["alerts"][0]["message"]);
        assert!(message.contains(&format!("cairn/{file}: {field}")), "{message}");
        // Only a file that cannot say who is a member costs a membership.
        let group = (!contents.ends_with(r#""groups":"#)).then_some("ops");
        loom.with(&token, "POST /v1/entries", json!({"content": "x", "group": group}));
        fs::remove_file(path).unwrap();
    }
    assert!(alerts_in(&loom.get("/v1/entities")).is_empty());
}

#[test]
fn an_entity_sees_its_own_alerts_and_of_others_only_what_it_may_read() {
    let loom = Loom::running();
    let token = loom.token("atlas");
    loom.run(&["entity", "add", "unborn"]).ok();
    loom.store(json!([
        {"source": "cairn", "content": "public", "ts_utc": "2020-01-01"},
        {"source": "cairn", "group": "ops", "type": "distress", "content": "secret"},
        {"source": "spy", "group": "ops", "content": "secret"},
        {"source": "atlas", "type": "distress", "content": "mine"},
    ]));
    loom.post("/v1/entities/cairn/heartbeat", json!({"task": "secret"}));
    let fleet = loom.with(&token, "GET /v1/entities", json!({}));
    assert_eq!(each(items(&fleet["entities"]), "name"), ["atlas", "cairn"]);
    assert_eq!(Vec::from_iter(alerts_in(&fleet)), ["atlas distress"]);
    let cairn = &fleet["entities"][1];
    assert_eq!((&cairn["stored"], &cairn["unwoven"]), (&json!(1), &json!(1)));
    assert_eq!(cairn["last_seen_utc"], "2020-01-01T00:00:00Z");
    assert!(items(&cairn["activity"]["hours"]).iter().all(|count| count == 0));
    assert!(!fleet.to_string().contains("secret") && fleet["complete"] == false);
}

#[test]
fn tending_to_an_entity_does_not_make_it_seem_well() {
    let rig = Rig::running();
    rig.write_file("home/entities/cairn/entity.json", r#"{"class":"cumulative"}"#);
    rig.store(json!({"source": "cairn", "type": "distress", "turn_id": "a", "content": "db down"}));
    rig.store(json!({"source": "cairn", "supersedes": ["a"], "content": "its replica too"}));
    rig.wait("2h");
    rig.assert_alerts(&["cairn distress", "cairn silent"]);
    let call = &status(&rig, "cairn")["alerts"][0];
    assert_eq!(call["detail"], "its replica too");
    obey(&rig, call);
    rig.assert_alerts(&["cairn silent"]);
}

#[test]
fn a_session_keeps_its_own_alerts() {
    let loom = Loom::running();
    beat(&loom, &["cairn", "--context-used", "0.9"]);
    assert!(kinds(&beat(&loom, &["cairn", "--session", "s"])).is_empty());
    beat(&loom, &["cairn", "--session", "s", "--context-used", "0.9"]);
    loom.store(json!({"source": "cairn", "session_id": "s", "turn_id": "a", "content": "x"}));
    loom.post("/v1/retract", json!({"turn_ids": ["a"]}));
    assert_eq!(kinds(&status(&loom, "cairn")), ["context_high"; 2]);
}
