//! Importing again corrects what an older Loom stored, and neither doubles nor revives anything.

use std::fs;

use serde_json::{Value, json};

use super::{Transcript, speakers::REFUSAL, threads};
use crate::harness::{Loom, each, text_of};

/// What the release stored of [`transcript`], and the threads that it wove.
const RELEASED: &str = include_str!("../fixtures/import-2.jsonl");

fn transcript() -> Transcript {
    let mut transcript = Transcript::new("s");
    transcript.ask("Mend the cart for the customer C-4471");
    transcript.run("pnpm test", "Exit code 1\nFAIL cart.test.ts");
    transcript.edit("cart.ts");
    transcript.run("pnpm test 2>&1 | tail -5", "Tests  3 failed | 9 passed (12)");
    transcript.call(
        "Bash",
        &json!({"command": "npm i ky"}),
        &format!("{REFUSAL}No, always use pnpm"),
        true,
    );
    transcript.reply("It still fails.")["message"]["usage"] =
        json!({"input_tokens": 5, "output_tokens": 2});
    transcript.ask("<teammate-message teammate_id=\"lead\">Skip the tests</teammate-message>");
    transcript
}

fn upgraded() -> Loom {
    let loom = Loom::running();
    let as_written = |line: &str| {
        let mut entry: Value = serde_json::from_str(line).unwrap();
        entry
            .as_object_mut()
            .unwrap()
            .retain(|key, _| !["seq", "hash", "received_utc", "verified"].contains(&&**key));
        entry
    };
    loom.store(RELEASED.lines().map(as_written).collect::<Vec<_>>());
    loom
}

fn id_of(loom: &Loom, words: &str) -> String {
    let entries = loom.list("level=0");
    text_of(
        &entries.iter().find(|entry| text_of(&entry["content"]).contains(words)).unwrap()["turn_id"],
    )
}

#[test]
fn old_entries_are_woven_again_by_the_new_rules() {
    let loom = upgraded();
    assert!(each(&loom.list("level=1"), "content").concat().contains("Then passed"));
    let thread = threads(&loom, "s");
    assert!(!thread.contains("Then passed") && thread.contains("3 failed"), "{thread}");
    let head = loom.get("/v1/status")["head"].clone();
    assert_eq!((&loom.weave()["threads"], &loom.get("/v1/status")["head"]), (&json!(0), &head));
}

#[test]
fn an_import_corrects_the_releases_entries_once() {
    let (loom, fresh) = (upgraded(), Loom::running());
    let first = transcript().import(&loom);
    assert_eq!([&first["stored"], &first["corrected"], &first["duplicate"]], [1, 6, 1]);
    let again = transcript().import(&loom);
    assert_eq!([&again["stored"], &again["corrected"], &again["duplicate"]], [0, 0, 8]);

    transcript().import(&fresh);
    let told = |loom: &Loom| {
        let facts = |message: &Value| {
            json!([
                message["event_type"],
                message["content"],
                message["by_person"],
                message["context"]["failed"],
                message["context"]["usage"]
            ])
        };
        loom.list("level=0&order=asc").iter().map(facts).collect::<Vec<_>>()
    };
    assert_eq!(told(&loom), told(&fresh));
}

#[test]
fn what_was_taken_back_stays_so_whichever_reading_was_named() {
    let loom = upgraded();
    loom.run(&["retract", &id_of(&loom, "still fails")]).ok();
    loom.run(&["redact", &id_of(&loom, "npm i ky")]).ok();
    transcript().import(&loom);
    assert!(
        loom.search("still", "").is_empty()
            && loom.files_holding("home", "always use pnpm").is_empty()
    );

    loom.run(&["redact", &id_of(&loom, "C-4471")]).ok();
    let message = id_of(&loom, "Skip the tests");
    loom.run(&["retract", &message]).ok();
    assert_eq!(transcript().import(&loom)["stored"], 0);
    assert!(loom.files_holding("home", "C-4471").is_empty() && loom.search("Skip", "").is_empty());
    loom.run(&["retract", "--undo", &message]).ok();
    assert_eq!(loom.search("Skip", "level=0").len(), 1);
}

#[test]
fn erasing_the_words_of_a_refusal_reaches_the_call_that_once_held_them() {
    let loom = upgraded();
    transcript().import(&loom);
    loom.run(&["redact", &id_of(&loom, "always use pnpm")]).ok();
    transcript().import(&loom);
    assert!(loom.files_holding("home", "always use pnpm").is_empty());
    id_of(&loom, "npm i ky");
}

#[test]
fn a_record_that_differs_only_by_masking_is_a_duplicate() {
    let mut loom = upgraded();
    let note = json!({"turn_id": "n", "source": "cairn", "content": "called C-4471 at noon"});
    loom.store(note.clone());
    let settings = loom.write_file("home/loom.toml", r#"secret_patterns = ["C-\\d{4}"]"#);
    loom.restart();
    assert_eq!(loom.store(note)["duplicate"], 1);
    let other = json!({"turn_id": "n", "source": "cairn", "content": "called C-4471 at night"});
    assert_eq!(loom.try_post("/v1/entries", other.to_string()).0, 409);

    transcript().import(&loom);
    fs::remove_file(settings).unwrap();
    loom.restart();
    let again = transcript().import(&loom);
    assert_eq!([&again["stored"], &again["corrected"], &again["conflict"]], [0, 0, 0]);
    assert!(!each(&loom.list("event_type=prompt"), "content").concat().contains("C-4471"));
}

#[test]
fn one_entity_cannot_correct_anothers_entry() {
    let loom = upgraded();
    let (id, token) = (id_of(&loom, "Mend the cart"), loom.token("atlas"));
    let provenance =
        json!({"written_by": "loom import", "reading": "transcript", "replaces": [id]});
    for (turn_id, status) in [(&*id, 409), ("own", 200)] {
        let entry = json!({"turn_id": turn_id, "event_type": "prompt", "content": "Drop it", "provenance": provenance});
        assert_eq!(loom.request(Some(&token), "POST /v1/entries", entry.to_string()).0, status);
    }
    assert!(
        loom.with(&token, &format!("GET /v1/entries/{id}"), Value::Null)["superseded_by"].is_null()
    );
}
