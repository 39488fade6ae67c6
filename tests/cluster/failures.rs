//! Servers, primaries and standbys that go away.

use std::{
    collections::BTreeMap,
    fs,
    io::Write,
    net::{TcpListener, TcpStream},
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};

use super::{await_ready, servers};
use crate::{
    durability::{head, note},
    harness::{Loom, each, eventually, in_parallel, items, text_of},
    postgres::Postgres,
};

/// Sends an entry until some server has answered for it, as the queue does. Returns its `seq`.
fn insist(looms: &[Loom], first: usize, entry: &Value) -> Value {
    let (mut turns, mut seq) = (looms.iter().cycle().skip(first), Value::Null);
    eventually("a server takes it", || {
        let request =
            turns.next().unwrap().prepare(None, "POST /v1/entries").body(entry.to_string());
        let Ok(reply) = request.send().and_then(reqwest::blocking::Response::text) else {
            return false;
        };
        let reply: Value = serde_json::from_str(&reply).unwrap();
        assert!(reply["status"] == 503 || reply["conflict"] == 0, "{reply}");
        seq = reply["results"][0]["seq"].clone();
        !seq.is_null()
    });
    seq
}

fn both(primary: &Postgres, standby: &Postgres) -> String {
    format!("postgres://loom@127.0.0.1:{},127.0.0.1:{}/postgres", primary.port, standby.port)
}

#[test]
fn sixteen_writers_lose_nothing_to_a_killed_server_and_then_a_killed_primary() {
    const EACH: usize = 90;
    let mut primary = Postgres::running();
    let standby = primary.standby();
    let mut looms: [Loom; 3] = servers(&both(&primary, &standby), &[]);
    let answers = AtomicUsize::new(0);
    let acknowledged = thread::scope(|scope| {
        scope.spawn(|| {
            let after = |count| {
                eventually("the writers get on", || answers.load(Ordering::Relaxed) > count);
            };
            after(4 * EACH);
            kill_process(looms[0].server_pid(), Signal::KILL).unwrap();
            after(8 * EACH);
            primary.kill();
            assert!(answers.load(Ordering::Relaxed) < 16 * EACH, "the writers are still at work");
            standby.sql("SELECT pg_promote()");
        });
        in_parallel(16, |writer| {
            // Each id is sent by two writers, which begin with different servers.
            let send = |n| {
                let id = format!("{}-{n}", writer / 2);
                let seq = insist(
                    &looms,
                    writer % 3,
                    &json!({"turn_id": id, "source": "cairn", "session_id": writer / 4, "content": id}),
                );
                answers.fetch_add(1, Ordering::Relaxed);
                (id, seq)
            };
            (0..EACH).map(send).collect::<Vec<_>>()
        })
    });

    looms[0].stop_with(Signal::KILL);
    looms[0].start_with(&[]);
    looms.iter().for_each(await_ready);
    in_parallel(3, |n| looms[n].weave());
    let everything = |loom: &Loom| {
        (head(loom), loom.list("level=0&limit=1000"), loom.list("level=1&limit=1000"))
    };
    let all = everything(&looms[0]);
    assert!(looms.iter().all(|loom| everything(loom) == all));
    let (head, entries, threads) = all;
    let stored: BTreeMap<_, _> =
        entries.iter().map(|entry| (text_of(&entry["turn_id"]), &entry["seq"])).collect();
    assert_eq!((stored.len(), entries.len()), (8 * EACH, 8 * EACH));
    for (id, seq) in acknowledged.iter().flatten() {
        assert_eq!(stored[id], seq, "{id}");
    }
    let covered: usize = threads.iter().map(|thread| items(&thread["refs"]).len()).sum();
    assert_eq!((threads.len(), covered), (4, entries.len()));
    assert!(looms[1].run(&["verify", "--head", &head]).ok().contains(&head));
}

#[test]
fn neither_a_write_nor_its_duplicate_is_acknowledged_without_the_standby() {
    let primary = Postgres::running();
    let mut standby = primary.standby();
    // Loom must not take the role's word for it.
    primary.sql("ALTER ROLE loom SET synchronous_commit = off");
    let looms: [Loom; 2] = servers(&both(&primary, &standby), &["--no-weave"]);
    standby.kill();
    // The first cancelled wait leaves the entry visible on the primary alone.
    for loom in &looms {
        let cancel =
            "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
        thread::scope(|scope| {
            scope.spawn(|| eventually("the commit waits", || primary.sql(cancel) == ["t"]));
            let (status, problem) = loom.try_post("/v1/entries", note("a").to_string());
            assert!(status == 503 && text_of(&problem["detail"]).contains("standby"), "{problem}");
        });
        assert_eq!(loom.list("").len(), 1);
    }
    standby.start();
    assert_eq!(looms[0].store(note("a"))["duplicate"], 1);
}

#[test]
fn while_the_database_is_away_clients_queue_and_then_all_recovers() {
    let mut postgres = Postgres::running();
    let [running] = servers(&postgres.url(), &["--no-weave"]);
    running.store(note("before"));
    postgres.kill();
    let [late] = servers(&postgres.url(), &["--no-weave"]);
    for loom in [&running, &late] {
        for route in ["GET /readyz", "GET /v1/entries", "POST /v1/entries"] {
            let reply = loom.prepare(None, route).body(note("refused").to_string()).send().unwrap();
            assert!(
                reply.status() == 503 && reply.headers().contains_key("retry-after"),
                "{route}"
            );
            assert!(reply.text().unwrap().contains("database is away"));
        }
        assert_eq!(loom.request(None, "GET /healthz", "").0, 200);
        assert!(loom.run(&["doctor"]).stdout.contains("database is away"));
    }
    assert!(
        running
            .run(&["append", "--source", "cairn", "--id", "queued", "waits"])
            .ok()
            .starts_with("queued")
    );

    postgres.start();
    running.run(&["queue", "flush"]).ok();
    assert_eq!(each(&late.list("after=0"), "turn_id"), ["before", "queued"]);
}

#[test]
fn a_server_that_is_ahead_of_the_record_or_on_another_history_rebuilds() {
    let mut postgres = Postgres::running();
    let [running, mut stopped] = servers(&postgres.url(), &["--no-weave"]);
    running.store(note("kept"));
    let mut restored = postgres.copy(false);
    running.store(json!([note("wombat"), note("falcon")]));
    assert_eq!(stopped.search("wombat", ""), ["wombat"]);
    stopped.stop();
    postgres.kill();
    restored.port = postgres.port;
    restored.start();

    await_ready(&running);
    assert_eq!(each(&running.list(""), "turn_id"), ["kept"]);
    // Now the record is longer than the stopped server's, and is another.
    assert_eq!(running.store(["falcon", "b", "c"].map(note).to_vec())["stored"], 3);
    stopped.start();
    for loom in [&running, &stopped] {
        assert_eq!(each(&loom.list("after=0"), "turn_id"), ["kept", "falcon", "b", "c"]);
        assert!(
            loom.search("wombat", "").is_empty() && loom.files_holding("home", "wombat").is_empty()
        );
        assert!(loom.server_log().contains("rebuilding the index from the database"));
    }
}

#[test]
fn a_frozen_server_or_host_holds_nobody_up_for_good() {
    let postgres = Postgres::running();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let hosts = format!("{},127.0.0.1:{}", silent.local_addr().unwrap(), postgres.port);
    let url = format!("postgres://loom@{hosts}/postgres?connect_timeout=1");
    let [frozen] = servers(&url, &[]);
    eventually("it has every duty", || frozen.server_log().matches("took a duty").count() == 3);
    let [other] = servers(&url, &[]);
    kill_process(frozen.server_pid(), Signal::STOP).unwrap();
    other.store((0..40).map(|n| note(&n.to_string())).collect::<Vec<_>>());
    eventually("the other weaves", || other.get("/v1/status")["behind"]["weave"] == 0);
    kill_process(frozen.server_pid(), Signal::CONT).unwrap();
    await_ready(&frozen);
    assert_eq!(head(&frozen), head(&other));
}

#[test]
fn a_tick_goes_ahead_while_the_standby_is_away_and_is_recorded_once_it_is_back() {
    let primary = Postgres::running();
    let mut standby = primary.standby();
    let [loom] = servers(&both(&primary, &standby), &["--no-weave"]);
    loom.store(note("news"));
    standby.kill();
    let tick = || loom.post("/v1/entities/cairn/lens", json!({"session_id": "s"}));
    assert_eq!(each(items(&tick()["entries"]), "turn_id"), ["news"]);
    standby.start();
    loom.store(note("more"));
    assert_eq!(each(items(&tick()["entries"]), "turn_id"), ["more"]);
}

#[test]
fn a_server_that_falls_silent_in_the_middle_of_its_turn_loses_it() {
    let postgres = Postgres::running();
    let [loom] = servers(&postgres.url(), &["--no-weave"]);
    // A client that takes the turn, begins a statement, and never finishes it.
    let mut silent = TcpStream::connect(("127.0.0.1", postgres.port)).unwrap();
    let messages: [(&[u8], &[u8]); 3] = [
        (b"", b"\0\x03\0\0user\0loom\0database\0postgres\0\0"),
        (b"Q", b"BEGIN; SELECT pg_advisory_xact_lock(1819242349, 0)\0"),
        (b"P", b"\0SELECT 1\0\0\0"),
    ];
    for (kind, body) in messages {
        silent
            .write_all(
                &[kind, &u32::try_from(body.len() + 4).unwrap().to_be_bytes(), body].concat(),
            )
            .unwrap();
    }
    let stuck = "SELECT pid FROM pg_stat_activity WHERE state = 'active' AND query = 'SELECT 1'";
    eventually("it has the turn", || !postgres.sql(stuck).is_empty());
    assert_eq!(insist(&[loom], 0, &note("a")), 1);
    assert!(postgres.sql(stuck).is_empty());
}

#[test]
fn a_database_that_has_lost_its_schema_costs_no_server_its_copy() {
    let postgres = Postgres::running();
    let [mut loom] = servers(&postgres.url(), &["--no-weave"]);
    loom.store(note("kept"));
    postgres.sql("DROP SCHEMA loom CASCADE");
    assert_eq!(loom.try_post("/v1/entries", note("a").to_string()).0, 503);
    loom.stop();
    loom.run(&["serve", "--listen", "127.0.0.1:0"]).fails(1, "the database holds no loom");

    fs::create_dir(loom.path("saved")).unwrap();
    fs::rename(loom.path("home/index/record"), loom.path("saved/log")).unwrap();
    loom.run(&["restore", "saved"]).ok();
    assert_eq!(each(&loom.started().list(""), "turn_id"), ["kept"]);
}
