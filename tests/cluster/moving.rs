//! Moving a loom between its two kinds of record, and checking one in a database.

use std::fs;

use serde_json::json;

use super::servers;
use crate::{
    durability::{beyond_the_fixture, head, note},
    harness::{Loom, each},
    postgres::Postgres,
};

#[test]
fn a_released_database_opens_whole() {
    let postgres = Postgres::running();
    postgres.sql(include_str!("../fixtures/schema-1.sql"));
    let [loom] = servers(&postgres.url(), &["--no-weave"]);
    assert!(beyond_the_fixture(&loom).is_empty());
}

#[test]
fn a_loom_with_redactions_moves_to_a_database_and_back_with_the_same_head() {
    let (postgres, mut old) = (Postgres::running(), Loom::embedded().started());
    let url = postgres.url();
    old.write_file("home/entities/cairn/anchor.json", "{}");
    let token = old.token("cairn");
    old.store((0..2500).map(|n| note(&n.to_string())).collect::<Vec<_>>());
    old.store(json!({"source": "cairn", "content": "the code is zq7xk2mp, NUL \u{0} and all"}));
    old.weave();
    old.post("/v1/redact", json!({"turn_ids": ["7"]}));
    old.post("/v1/redact", json!({"text": "zq7xk2mp"}));
    let everything = |loom: &Loom| (head(loom), loom.list("after=0&history=true&limit=1000"));
    let before = everything(&old);
    old.run(&["backup", "backup"]).ok();
    old.stop();

    // One that is already running follows.
    let [shared] = servers(&url, &["--no-weave"]);
    let backup = old.path("backup").display().to_string();
    assert!(shared.run(&["restore", &backup]).ok().contains(&before.0));
    shared.run(&["restore", &backup]).fails(1, "already holds entries");
    assert!(shared.run(&["verify", "--head", &before.0]).ok().contains("erased"));
    assert_eq!(everything(&shared), before);
    assert_eq!(shared.try_get("/v1/entries/7").0, 410);
    shared.with(&token, "POST /v1/entities/cairn/policy", json!({}));

    shared.run(&["backup", "served"]).ok();
    shared.run(&["backup", "direct", "--database-url", &url]).ok();
    let [served, direct] = ["served", "direct"].map(|name| shared.path(name).display().to_string());
    for source in [&served, &direct, &url] {
        let mut new = Loom::embedded();
        new.run(&["restore", source]).ok();
        new.run(&["verify", "--head", &before.0]).ok();
        new.start();
        assert_eq!(everything(&new), before);
        assert_eq!(new.path("home/entities/cairn/anchor.json").exists(), *source != url);
    }
}

#[test]
fn a_home_is_never_served_with_the_wrong_kind_of_record() {
    let (postgres, mut loom) = (Postgres::running(), Loom::embedded().started());
    let (url, serve) = (postgres.url(), ["serve", "--listen", "127.0.0.1:0"]);
    loom.store(note("wombat"));
    loom.stop();
    loom.run(&["verify", "--database-url", &url]).fails(1, "holds no loom");
    loom.run(&["restore", "home", "--database-url", &url]).ok();
    loom.run(&[&serve[..], &["--database-url", &url]].concat()).fails(1, "has a log of its own");

    fs::remove_dir_all(loom.path("home/log")).unwrap();
    loom.start_with(&["--database-url", &url]);
    loom.store(note("falcon"));
    loom.stop();
    loom.run(&serve).fails(1, "record is in a database");
    loom.run(&["token", "add", "cairn"]).fails(1, "record is in a database");
    loom.run(&["verify"]).fails(1, "is in a database");
    assert!(loom.run(&["verify", &url]).stderr.contains("Checking the database at"));

    loom.run(&["restore", &url]).ok();
    loom.start();
    assert_eq!(each(&loom.list("after=0"), "turn_id"), ["wombat", "falcon"]);
    assert!(!loom.path("home/index/record").exists());
}

#[test]
fn damage_in_the_database_is_named_and_never_served() {
    let postgres = Postgres::running();
    let [mut loom] = servers(&postgres.url(), &["--no-weave"]);
    loom.store(["a", "b", "c", "d", "e", "f"].map(note).to_vec());
    loom.stop();
    // Damage to its own copy costs nothing.
    fs::write(loom.path("home/index/record/00000000000000000001.seg"), "rubbish").unwrap();
    loom.start();
    assert_eq!(loom.list("").len(), 6);

    postgres.sql("UPDATE loom.records SET body = sha256(body), erased = true WHERE seq = 6");
    loom.run(&["verify"]).fails(1, "accounts for the erasure of entry 6");
    postgres.sql("UPDATE loom.records SET body = set_byte(body, 20, 0) WHERE seq = 2; DELETE FROM loom.records WHERE seq = 4");
    let report = loom.run(&["verify"]);
    report.fails(1, "at entry 2, the record does not continue the hash chain");
    report.fails(1, "entries 4 to 4 are missing");
    Loom::on(&postgres.url())
        .run(&["serve", "--listen", "127.0.0.1:0"])
        .fails(1, "entry 2 in it is missing or damaged");

    let saved = Loom::embedded();
    saved.run(&["restore", &postgres.url()]).fails(1, "Nothing was restored");
    assert!(saved.run(&["restore", "--salvage", &postgres.url()]).ok().contains("2 entries lost"));
    assert_eq!(each(&saved.started().list("after=0"), "turn_id"), ["a", "c", "e"]);
}
