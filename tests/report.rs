//! `loom report`, and cost to date.

use serde_json::{Value, json};

use crate::{
    capture::Transcript,
    fleet_rig::Rig,
    harness::{Loom, each, eventually, items},
};

const MARCH: [&str; 7] =
    ["report", "--since", "2026-03-01", "--until", "2026-03-08", "--time-zone", "UTC"];

fn report(loom: &Loom, more: &[&str]) -> String {
    loom.run(&[&MARCH, more].concat()).ok()
}

fn totals(loom: &Loom, more: &[&str]) -> Value {
    loom.run(&[&MARCH, more, &["--json"]].concat()).json()["total"].clone()
}

fn reply(id: &str, model: &str, time: &str) -> Value {
    let context = json!({"usage": {"input": 1_000_000}});
    json!({"turn_id": id, "source": "cairn", "event_type": "model_response", "content": "Done.", "ts_utc": time, "context": context, "provenance": {"model": model}})
}

fn week(loom: &Loom) {
    let mut transcript = Transcript::new("s");
    transcript.ask("Mend the <b>cart</b> | till");
    transcript.run("pnpm test", "Exit code 1\nFAIL cart.test.ts");
    transcript
        .run("git commit -am 'Mend the cart'", "[main 1a2b3c4] Mend the cart\n 1 file changed");
    transcript.run("git log -1", "[main 5d6e7f8] Not made here");
    let usage = json!({"input_tokens": 100_000, "cache_read_input_tokens": 900_000, "output_tokens": 10_000});
    transcript.reply("The cart adds up.")["message"]["usage"] = usage;
    transcript.ask("Now write the release notes for the spring version");
    transcript.import(loom);
}

#[test]
fn a_report_says_what_was_asked_how_it_ended_and_what_it_cost() {
    let loom = Loom::running();
    week(&loom);
    loom.store(reply("later", "gpt-5.5", "2026-03-09T00:00:00Z"));
    let text = report(&loom, &[]);
    for part in [
        "1 session, 2 tasks, 1 commit, 3 tool calls and 1 failure.",
        "Tokens: 1,000,000 in, 90% of them from a cache, and 10,000 out.",
        "Cost: ~$0.72. A figure with ~ is an estimate",
        "2026-03-05 09:00, claude-code, on main, 1 failure\n      Asked: Mend the <b>cart</b> | till\n      Commit: 1a2b3c4 Mend the cart\n      Ended: The cart adds up.",
        "spring version\n      No closing reply.",
    ] {
        assert!(text.contains(part), "{part} is not in {text}");
    }
    let markdown = report(&loom, &["--format", "markdown"]);
    assert!(
        markdown.contains(r"| /srv/edge | 1 | 2 | 1 | 3 | 1 | 1,010,000 | 90% | \~\$0.72 |"),
        "{markdown}"
    );
    assert!(markdown.contains(r"Mend the \<b\>cart\</b\> \| till"));
    loom.weave();
    assert_eq!(report(&loom, &[]), text);

    let in_zone = |zone: &str| loom.get(&format!("/v1/report?since=2026-03-01&time_zone={zone}"));
    assert_eq!(each(items(&in_zone("-10:00")["days"]), "name"), ["2026-03-04", "2026-03-08"]);
    assert_eq!(
        each(items(&in_zone("UTC")["models"]), "name"),
        ["claude-sonnet-4-5", "-", "gpt-5.5"]
    );
    loom.store(json!({"source": "cairn", "session_id": "t", "ts_utc": "2026-03-02T00:00:00Z", "content": "x"}));
    assert!(report(&loom, &[]).contains("1 session had no tokens"));
    assert!(report(&loom, &["--branch", "spike"]).contains("Nothing was recorded"));
    loom.run(&["report", "--time-zone", "Mars/Base"]).fails(1, "time_zone");
}

#[test]
fn prices_can_be_edited_and_an_unknown_one_is_never_zero() {
    let loom = Loom::running();
    loom.store(reply("a", "local/llama", "2026-03-05T09:00:00Z"));
    let text = report(&loom, &[]);
    assert!(
        text.contains("Cost: unknown.")
            && text.contains("no price (local/llama)")
            && !text.contains('$')
    );
    assert!(loom.run(&["fleet"]).ok().contains("unknown"));
    loom.store(reply("b", "gpt-5.5", "2026-03-05T09:00:00Z"));
    assert!(report(&loom, &[]).contains("Cost: ~$5.00 + unknown."));

    let prices = "\u{feff}\"gpt-5.5\" = { input = 2, output = 9 }\r\n[llama]\r\ninput = 0.5\r\noutput = 0\r\n";
    loom.write_file("home/prices.toml", prices);
    assert_eq!(
        totals(&loom, &[])["cost"],
        json!({"reported_usd": null, "estimated_usd": 2.5, "unpriced_tokens": 0})
    );
    assert!(loom.run(&["fleet"]).ok().contains("~$2.50"));
    let metrics = loom.prepare(None, "GET /metrics").send().unwrap().text().unwrap();
    assert!(
        metrics.contains(r#"loom_cost_usd{entity="cairn",basis="estimated"} 2.5"#),
        "{metrics}"
    );

    loom.run(&["backup", "saved"]).ok();
    let mut restored = Loom::stopped();
    restored.run(&["restore", loom.path("saved").to_str().unwrap()]).ok();
    restored.start();
    assert_eq!(totals(&restored, &[]), totals(&loom, &[]));

    loom.run(&["retract", "b"]).ok();
    assert!(report(&loom, &[]).contains("~$0.50") && loom.run(&["fleet"]).ok().contains("~$0.50"));
    loom.write_file("home/prices.toml", "\nllama = { input = -1, output = 0 }");
    loom.run(&MARCH).fails(1, "prices.toml: line 2");
    assert!(loom.run(&["fleet", "--check"]).stdout.contains("prices.toml"));
}

#[test]
fn a_report_shows_only_what_its_reader_may_read() {
    let loom = Loom::running();
    let mut secret = reply("a", "gpt-5.5", "2026-03-05T09:00:00Z");
    (secret["group"], secret["project"]) = ("finance".into(), "merger".into());
    loom.store(secret);
    let token = loom.token("atlas");
    assert!(report(&loom, &["--token", &token]).contains("Nothing was recorded"));
    assert_eq!(loom.with(&token, "GET /v1/projects", Value::Null), json!({"projects": []}));
    let metrics = loom.prepare(Some(&token), "GET /metrics").send().unwrap().text().unwrap();
    assert!(!metrics.contains("cairn"));
}

#[test]
fn cost_outlasts_the_entries_that_had_it() {
    let mut rig = Rig::running();
    rig.retain("30d");
    rig.wait("365d");
    week(&rig);
    rig.weave();
    let cost = |rig: &Rig| {
        (
            rig.get("/v1/entities/claude-code")["status"]["cost"].clone(),
            totals(rig, &[])["cost"].clone(),
        )
    };
    let before = cost(&rig);
    assert!(before.0 == before.1 && before.0["estimated_usd"].is_number(), "{before:?}");
    rig.wait("40d");
    rig.assert_survives();
    eventually("the entries have expired", || rig.list("level=0").is_empty());
    assert_eq!(cost(&rig), before);
    let text = report(&rig, &[]);
    assert!(text.contains("Ended: The cart adds up."), "{text}");
    rig.assert_survives();
    assert_eq!(cost(&rig), before);
}
