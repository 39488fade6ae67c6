//! Threads, briefings and rankings of one small history, held against files. A change of wording or of
//! order is then a diff that one can read. `UPDATE_EXPECT=1` writes the files again.

use std::fmt::Write;

use expect_test::expect_file;
use serde_json::{Value, json};

use crate::{
    capture::Transcript,
    fleet_rig::Rig,
    harness::{each, items, text_of},
};

const SHOP: &str = "/srv/edge";

fn history() -> Rig {
    let rig = Rig::at("2026-03-06T12:00:00Z".parse().unwrap());
    let mut rounding = Transcript::new("rounding");
    rounding.ask(
        "The cart total is a cent too high for three items at 0.10. Find out why, and fix it.",
    );
    rounding.run("npm test 2>&1 | tail -5", "FAIL src/cart.test.ts\n  Expected: 30\n  Received: 31\nTests: 1 failed, 11 passed, 12 total");
    rounding.reply("Each line is rounded up before the sum. I will keep cents as integers instead, because floats cannot hold 0.10.");
    rounding.edit("src/cart.ts");
    rounding.run("npm test 2>&1 | tail -5", "Tests: 12 passed, 12 total");
    rounding.run(
        "git commit -am 'Keep cents as integers'",
        "[main 4f2a9c1] Keep cents as integers\n 1 file changed",
    );
    rounding.reply("The cart now keeps cents as integers, and all 12 tests pass.");
    rounding.ask("Now deploy it to staging.");
    rounding
        .run("./deploy staging", "Exit code 1\nerror: connection refused by staging.internal:5432");
    rounding.reply("The deploy failed, since the staging database refuses connections.");
    rounding.import(&rig);

    let mut certificate = Transcript::new("certificate");
    certificate.ask("Why does nginx still serve the old certificate?");
    certificate.run("systemctl reload nginx", "");
    certificate
        .reply("nginx reads a certificate only at a reload, so the rotation job must reload it.");
    certificate.import(&rig);

    let note = |id: &str, source: &str, hour: u8, content: &str| {
        let time = format!("2026-03-06T{hour:02}:00:00Z");
        json!({"turn_id": id, "source": source, "ts_utc": time, "project": SHOP, "content": content})
    };
    let mut notes = vec![
        note("pool", "atlas", 7, "The staging database takes at most 20 connections"),
        note("freeze", "atlas", 8, "No deploys to staging on Fridays"),
        note("pnpm", "atlas", 9, "Use pnpm in this repository, never npm install"),
        note(
            "handover",
            "cairn",
            10,
            "Halfway through moving the receipts to the new printer queue",
        ),
        note("elsewhere", "birch", 11, "The office printer is out of toner"),
    ];
    notes[2]["level"] = 3.into();
    notes[3]["event_type"] = "working_copy".into();
    notes[4]["project"] = Value::Null;
    rig.store(notes);
    rig.weave();
    rig
}

/// The weave gives its threads ids at random.
fn with_fixed_ids(rig: &Rig, text: String) -> String {
    let threads = each(&rig.list("level=1&history=true"), "turn_id");
    threads.iter().fold(text, |text, id| text.replace(id, "THREAD"))
}

#[test]
fn threads() {
    let mut threads = each(&history().list("level=1"), "content");
    threads.sort();
    expect_file!["threads.txt"].assert_eq(&(threads.join("\n\n") + "\n"));
}

#[test]
fn briefings() {
    let (rig, mut told) = (history(), String::new());
    rig.write_file("home/entities/cairn/anchor.json", r#"{"role": "Keep the shop running"}"#);
    rig.write_file("home/entities/cairn/lens.json", r#"{"surprise": {"every": [1, 1]}}"#);
    let mut tick = |title: &str, mut request: Value| {
        request["project"] = SHOP.into();
        let reply = rig.post("/v1/entities/cairn/lens", request);
        writeln!(told, "==== {title}\n{}\n", text_of(&reply["text"])).unwrap();
    };
    tick("A new session", json!({"session_id": "a"}));
    tick(
        "With a focus and little room",
        json!({"session_id": "b", "focus": "nginx certificate", "budget_tokens": 400}),
    );
    rig.post("/v1/retract", json!({"turn_ids": ["freeze"], "reason": "The freeze is over"}));
    rig.store(json!({"turn_id": "up", "source": "atlas", "project": SHOP, "content": "Staging is up again"}));
    tick("The first session, after a retraction and a note", json!({"session_id": "a"}));
    expect_file!["briefings.txt"].assert_eq(&with_fixed_ids(&rig, told));
}

#[test]
fn rankings() {
    let (rig, mut ranked) = (history(), String::new());
    for query in
        ["why was the total wrong", "connection refused", "src/cart.ts", "printer", "staging"]
    {
        writeln!(ranked, "==== {query}").unwrap();
        for hit in items(&rig.get(&format!("/v1/search?q={query}&limit=5"))["hits"]) {
            let (kind, snippet) = (text_of(&hit["entry"]["event_type"]), text_of(&hit["snippet"]));
            writeln!(ranked, "{kind}: {}", snippet.replace('\n', " ")).unwrap();
        }
    }
    expect_file!["rankings.txt"].assert_eq(&ranked);
}
