//! Servers that share a record behave as one.

use std::{
    collections::BTreeSet,
    io::{BufRead, BufReader},
};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::servers;
use crate::{
    durability::{head, note},
    fleet_rig::Webhook,
    harness::{Loom, each, eventually, in_parallel, items, text_of},
    lessons::Edge,
    postgres::Postgres,
    take_back::{await_indexed, traces},
};

fn tick(loom: &Loom, entity: &str, session: &str) -> Value {
    loom.post(&format!("/v1/entities/{entity}/lens"), json!({"session_id": session}))
}

fn watching_all(looms: &[Loom], entity: &str) {
    for loom in looms {
        loom.write_file(
            &format!("home/entities/{entity}/lens.json"),
            r#"{"watch":{"sources":["*"]}}"#,
        );
    }
}

#[test]
fn what_one_acknowledges_holds_at_once_on_the_others() {
    let postgres = Postgres::running();
    let looms: [Loom; 3] = servers(&postgres.url(), &["--no-weave"]);
    let tail = looms[2].prepare(None, "GET /v1/tail").send().unwrap();
    for n in 0..30 {
        let (writer, reader, id) = (&looms[n % 3], &looms[(n + 1) % 3], format!("id{n}"));
        assert_eq!(writer.store(note(&id))["results"][0]["seq"], n + 1);
        match n % 4 {
            0 => assert_eq!(reader.search(&id, "")[0], id),
            1 => assert_eq!(reader.list("").len(), n + 1),
            2 => assert_eq!(reader.get(&format!("/v1/entries/{id}"))["seq"], n + 1),
            _ => assert_eq!(reader.store(note(&id))["duplicate"], 1),
        }
    }
    looms[0].store(note("nobody asks the third for this"));
    let events =
        BufReader::new(tail).lines().map(Result::unwrap).filter(|line| line.starts_with("id: "));
    assert!(events.take(31).eq((1..=31).map(|seq| format!("id: {seq}"))));

    // A task's claim is such an id.
    for round in 0..10 {
        let claim = |n: usize| json!({"turn_id": format!("claim{round}"), "source": "a", "content": n.to_string()});
        let mut statuses =
            in_parallel(3, |n| looms[n].try_post("/v1/entries", claim(n).to_string()).0);
        statuses.sort_unstable();
        assert_eq!(statuses, [200, 409, 409]);
    }

    let token = looms[0].token("cairn");
    assert_eq!(looms[1].request(None, "GET /v1/status", "").0, 401);
    looms[2].with(&token, "POST /v1/entries", note("with a token"));
    looms[1].run(&["token", "revoke", "cairn"]).ok();
    assert_eq!(
        looms[2].request(Some(&token), "POST /v1/entries", note("too late").to_string()).0,
        401
    );
    assert!(looms.iter().all(|loom| !loom.path("home/log").exists()));
}

#[test]
fn a_session_may_take_each_tick_from_another_server() {
    let postgres = Postgres::running();
    let looms: [Loom; 3] = servers(&postgres.url(), &["--no-weave"]);
    watching_all(&looms, "atlas");
    for (n, loom) in looms.iter().enumerate() {
        loom.write_file("home/entities/atlas/anchor.json", json!({"version": n}).to_string());
    }
    for n in 0..7 {
        looms[0].store(note(&n.to_string()));
        let shown = tick(&looms[n % 3], "atlas", "s");
        assert_eq!(
            (&shown["tick"], each(items(&shown["entries"]), "turn_id")),
            (&json!(n + 1), vec![n.to_string()])
        );
        assert_eq!(shown["anchor"].is_null(), n > 0);
    }
    assert_eq!(
        looms[1].post("/v1/entities/atlas/anchor/load", json!({"session_id": "s"}))["anchor"],
        json!({"version": 0})
    );

    let ticks = in_parallel(3, |n| {
        let once = |round| {
            looms[n].store(note(&format!("{n}-{round}")));
            tick(&looms[n], "atlas", "s")
        };
        (0..8).map(once).collect::<Vec<_>>()
    })
    .concat();
    let numbers: BTreeSet<_> = ticks.iter().map(|tick| tick["tick"].as_u64().unwrap()).collect();
    assert_eq!(numbers, (8..32).collect());
    let shown: Vec<_> =
        ticks.iter().flat_map(|tick| each(items(&tick["entries"]), "turn_id")).collect();
    assert_eq!((shown.len(), BTreeSet::from_iter(&shown).len()), (24, 24), "each is shown once");
}

#[test]
fn a_redaction_reaches_every_server_before_it_serves_again() {
    let postgres = Postgres::running();
    let mut looms: [Loom; 3] = servers(&postgres.url(), &["--no-weave"]);
    watching_all(&looms, "atlas");
    looms[0]
        .store(json!({"turn_id": "leak", "source": "cairn", "content": "the code is zq7xk2mp"}));
    looms[1].weave();
    tick(&looms[1], "atlas", "s");
    for loom in &looms {
        await_indexed(loom, "zq7xk2mp");
        assert!(!loom.search("zq7xk2mp", "").is_empty() && traces(loom, "zq7xk2mp").len() > 2);
    }
    looms[2].stop_with(Signal::KILL);
    looms[2].write_file("home/index/record/00000000000000000001.0-0.torn", "zq7xk2mp");

    assert_eq!(
        looms[0].post("/v1/redact", json!({"turn_ids": ["leak"]}))["shown_to"],
        json!(["atlas"])
    );
    assert!(traces(&looms[0], "zq7xk2mp").is_empty());
    looms[2].start();
    for loom in &looms[1..] {
        assert_eq!(loom.try_get("/v1/entries/leak").0, 410);
        assert!(traces(loom, "zq7xk2mp").is_empty());
    }
    assert_eq!(tick(&looms[2], "atlas", "s")["notices"][0]["kind"], "redacted");
    looms[0].run(&["verify"]).ok();
}

#[test]
fn a_redaction_misses_no_thread_and_no_reader_of_another_server() {
    let postgres = Postgres::running();
    let looms: [Loom; 3] = servers(&postgres.url(), &["--no-weave"]);
    for round in 0..15 {
        let (id, secret, reader) =
            (format!("leak{round}"), format!("secret{round}x"), format!("reader{round}"));
        watching_all(&looms, &reader);
        looms[0]
            .store(json!({"turn_id": id, "source": "cairn", "session_id": id, "content": secret}));
        let replies = in_parallel(3, |role| match role {
            0 => looms[0].post("/v1/redact", json!({"turn_ids": [id]})),
            1 => looms[1].weave(),
            _ => tick(&looms[2], &reader, "s"),
        });
        assert!(looms[0].files_holding("home", &secret).is_empty(), "round {round}");
        if text_of(&replies[2]["text"]).contains(&secret) {
            assert_eq!(replies[0]["shown_to"], json!([reader]));
            assert_eq!(tick(&looms[1], &reader, "s")["notices"][0]["kind"], "redacted");
        }
    }
}

#[test]
fn one_server_has_each_duty_and_another_takes_over_when_it_dies() {
    let (postgres, webhook) = (Postgres::running(), Webhook::start());
    let flags = ["--webhook", &webhook.url, "--alert-interval", "0.1s", "--retention", "1s"];
    let [mut first] = servers(&postgres.url(), &flags);
    let duties = |loom: &Loom| loom.server_log().matches("took a duty").count();
    eventually("it has all four", || duties(&first) == 4);
    let [second] = servers(&postgres.url(), &flags);

    let is_all_done = |name: &str| {
        let entry = |n| json!({"turn_id": format!("{name}{n}"), "source": name, "content": n});
        second.store((0..40).map(entry).collect::<Vec<_>>());
        second.store(
            json!({"source": name, "session_id": "s", "event_type": "distress", "content": "help"}),
        );
        eventually("the call is posted", || {
            webhook.holding().contains(&format!("{name} distress"))
        });
        eventually("they are woven, and expire", || {
            second.try_get(&format!("/v1/entries/{name}0")).0 == 410
        });
    };
    is_all_done("atlas");
    eventually("the post is on record", || {
        !second.list("source=loom&event_type=alert_posted").is_empty()
    });
    assert_eq!(duties(&second), 0);
    first.stop_with(Signal::KILL);
    is_all_done("cairn");
    assert_eq!(
        webhook.received().iter().filter(|received| received.json()["kind"] == "distress").count(),
        2
    );
    second.run(&["verify", "--head", &head(&second)]).ok();
}

#[test]
fn several_servers_make_each_lesson_once() {
    let postgres = Postgres::running();
    let [first, second, third] = servers(&postgres.url(), &[]);
    let edge = Edge::of(first);
    for (n, subject) in ["parser", "lexer", "cache"].iter().enumerate() {
        edge.session(&format!("s{n}")).prompt(&format!("Always document the {subject}."));
        in_parallel(3, |at| [&edge.loom, &second, &third][at].weave());
    }
    assert_eq!(
        (third.list("event_type=lesson&history=true").len(), edge.lessons("active").len()),
        (3, 3)
    );
    assert_eq!(second.get("/v1/lessons"), third.get("/v1/lessons"));
}
