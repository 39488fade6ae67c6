//! A loom that is restored, or has lost the end of its log, fails closed.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    durability::note,
    harness::{Loom, each},
    session::Session,
    take_back::{survives_a_rebuild, traces},
};

const SERVE: [&str; 3] = ["serve", "--listen", "127.0.0.1:0"];

fn path_in(loom: &Loom, relative: &str) -> String {
    loom.path(relative).display().to_string()
}

#[test]
fn settings_come_back_less_their_secrets() {
    let (mut old, mut new) = (Loom::stopped(), Loom::stopped());
    let settings =
        "# was hunter2\nignore_projects = ['/srv/payroll']\nntfy = 'http://127.0.0.1:9/hunter2'\n";
    old.write_file("home/loom.toml", settings);
    old.start();
    old.store(note("a"));
    old.run(&["backup", "backup"]).ok();
    assert!(old.files_holding("backup", "hunter2").is_empty());

    new.run(&["restore", &path_in(&old, "backup")]).ok();
    new.start();
    Session::new(&new, "claude-code", "s", "/srv/payroll").prompt("salaries");
    assert_eq!(each(&new.list(""), "turn_id"), ["a"]);
}

/// A stopped loom with a backup, since which an entry was redacted, another retracted, and this token revoked.
fn changed_since_its_backup(loom: Loom) -> (Loom, String) {
    let mut loom = loom.started();
    let token = loom.token("cairn");
    loom.store(json!([{"turn_id": "leak", "source": "cairn", "content": "wombat"}, note("wrong"), note("fine")]));
    loom.weave();
    loom.run(&["backup", "backup"]).ok();
    loom.run(&["redact", "leak"]).ok();
    loom.run(&["retract", "wrong"]).ok();
    loom.run(&["token", "revoke", "cairn"]).ok();
    loom.stop();
    (loom, token)
}

#[track_caller]
fn assert_all_is_done_again(loom: &Loom, token: &str) {
    assert_eq!(loom.request(Some(token), "GET /v1/status", "").0, 401);
    assert_eq!(each(&loom.list("level=0"), "turn_id"), ["fine"]);
    assert_eq!(loom.try_get("/v1/entries/leak").0, 410);
    let left = traces(loom, "wombat");
    assert!(left.iter().all(|path| path.starts_with(loom.path("backup"))), "{left:?}");
}

#[test]
fn a_restore_with_the_later_home_at_hand_takes_back_and_revokes_again() {
    let ((old, token), mut new) = (changed_since_its_backup(Loom::stopped()), Loom::stopped());
    new.run(&["restore", &path_in(&old, "backup"), "--later", &path_in(&old, "home")])
        .fails(0, "applied again");
    new.start();
    assert_all_is_done_again(&new, &token);
}

#[test]
fn entries_whose_text_was_redacted_since_come_back_masked() {
    let (mut old, mut new) = (Loom::running(), Loom::stopped());
    let correction = json!({"source": "cairn", "content": "port 443, wombat and zebra", "supersedes": ["old"], "raw": {"pin": 4815}});
    old.store(json!([note("old"), correction, note("undone")]));
    old.post("/v1/entities/cairn/heartbeat", json!({"session_id": "s", "task": "feed the wombat"}));
    old.weave();
    old.run(&["backup", "backup"]).ok();
    for text in ["wombat", "zebra", "4815"] {
        old.post("/v1/redact", json!({"text": text}));
    }
    old.run(&["retract", "undone"]).ok();
    old.run(&["retract", "undone", "--undo"]).ok();
    let current = |loom: &Loom| {
        let fields = |entry: &Value| json!([entry["turn_id"], entry["content"], entry["raw"]]);
        loom.list("level=0&after=0").iter().map(fields).collect::<Vec<_>>()
    };
    let before = current(&old);
    old.stop();

    new.run(&["restore", &path_in(&old, "backup"), "--later", &path_in(&old, "home")]).ok();
    new.start();
    assert_eq!(current(&new), before);
    assert!(traces(&new, "wombat").is_empty() && traces(&new, "zebra").is_empty());
    survives_a_rebuild(&mut new);
}

#[test]
fn a_retraction_that_is_applied_again_flags_as_before_and_is_its_authors_to_undo() {
    let (mut old, mut new) = (Loom::running(), Loom::stopped());
    let token = old.token("cairn");
    old.store(json!([note("a"), {"turn_id": "built", "source": "zed", "level": 3, "refs": ["a"], "content": "x"}]));
    old.run(&["backup", "backup"]).ok();
    old.with(&token, "POST /v1/retract", json!({"turn_ids": "a"}));
    old.stop();
    new.run(&["restore", &path_in(&old, "backup"), "--later", &path_in(&old, "home")]).ok();
    new.start();
    let is_flagged = || new.get("/v1/entries/built")["flagged_utc"].is_string();
    assert!(is_flagged());
    new.with(&token, "POST /v1/retract", json!({"turn_ids": "a", "undo": true}));
    assert!(!is_flagged());
}

#[test]
fn a_restore_into_the_home_that_lost_its_log_does_it_all_again_too() {
    let (mut loom, token) = changed_since_its_backup(Loom::embedded());
    fs::remove_dir_all(loom.path("home/log")).unwrap();
    loom.run(&["restore", "backup"]).fails(0, "applied again");
    loom.start();
    assert_all_is_done_again(&loom, &token);
}

#[test]
fn a_restore_that_cannot_know_what_came_later_says_so() {
    let ((old, _), new) = (changed_since_its_backup(Loom::stopped()), Loom::stopped());
    new.run(&["restore", &path_in(&old, "backup")])
        .fails(0, "redacted, retracted or revoked after this copy");
}

#[test]
fn a_log_that_has_lost_its_end_is_refused_and_its_salvage_is_locked() {
    let mut loom = Loom::embedded().started();
    loom.store((0..40).map(|n| note(&n.to_string())).collect::<Vec<_>>());
    loom.token("cairn");
    loom.store(note("last"));
    loom.stop_with(Signal::KILL);
    let segment = loom.path("home/log/00000000000000000001.seg");
    let bytes = fs::read(&segment).unwrap();
    let written = bytes.iter().rposition(|byte| *byte == b'}').unwrap();
    fs::write(&segment, &bytes[..written / 2]).unwrap();

    loom.run(&SERVE).fails(1, "missing from the end");
    loom.run(&["verify"]).fails(1, "missing from the end");
    fs::rename(loom.path("home"), loom.path("damaged")).unwrap();
    loom.run(&["restore", "--salvage", "damaged"]).ok();
    loom.start();
    assert_eq!(loom.request(None, "GET /v1/entries", "").0, 401);
    assert!(loom.list("").len() > 10);
}

#[test]
fn a_loom_that_was_ever_locked_does_not_open_without_its_log() {
    let mut loom = Loom::embedded().started();
    loom.token("cairn");
    loom.stop();
    fs::remove_dir_all(loom.path("home/log")).unwrap();
    loom.run(&SERVE).fails(1, "log/ is missing");
    // That is how a new loom is started in an old home.
    fs::remove_dir_all(loom.path("home/index")).unwrap();
    loom.start();
    assert_eq!(loom.request(None, "GET /v1/entries", "").0, 401);
}
