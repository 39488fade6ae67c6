//! What a person does with lessons.

use std::fs;

use serde_json::json;

use super::{Edge, RULE, instructs};
use crate::{
    harness::{Loom, run, text_of},
    session::Session,
};

#[test]
fn confirming_and_forgetting_can_be_undone_and_the_same_evidence_brings_nothing_back() {
    let edge = Edge::new();
    edge.say("a", "Don't use mocks for the database.");
    let lesson = edge.lessons("suggested").remove(0);
    let (id, short) = (text_of(&lesson["turn_id"]), format!("@{}", lesson["seq"]));
    assert!(edge.run(&["confirm", &short]).ok().contains("is confirmed"));
    let reader = edge.session("reader");
    assert!(instructs(&reader.start("startup"), "Don't use mocks for the database."));
    assert!(edge.run(&["confirm", "--undo", &id]).ok().contains("is suggested"));
    edge.run(&["forget", &id]).ok();
    assert!(reader.prompt("go on").contains("forgotten"));
    edge.run(&["confirm", &id]).fails(1, "forget --undo");

    edge.say("b", "Don't use mocks for the database.");
    assert_eq!((edge.lessons("suggested,active").len(), edge.lessons("forgotten").len()), (0, 1));
    assert!(edge.run(&["forget", "--undo", &short[1..]]).ok().contains("is suggested"));
    edge.run(&["forget", "@1"]).fails(1, "no lesson has the id");
}

#[test]
fn a_forgotten_pitfall_is_not_learnt_again() {
    let edge = Edge::new();
    edge.meet_yaml("a");
    edge.meet_yaml("b");
    for lesson in edge.lessons("active") {
        edge.run(&["forget", &text_of(&lesson["turn_id"])]).ok();
    }
    edge.meet_yaml("c");
    edge.meet_yaml("d");
    assert_eq!((edge.lessons("suggested,active").len(), edge.lessons("forgotten").len()), (0, 2));
}

#[test]
fn a_lesson_holds_everywhere_or_for_some_paths_or_on_one_branch() {
    let edge = Edge::new();
    edge.loom.write_file("edge/.git/HEAD", "ref: refs/heads/main\n");
    edge.learn(&["--everywhere", "Write in British English."]);
    edge.learn(&["--path", "db/**/*.sql", "Never edit an applied migration."]);
    edge.learn(&["--branch", "release/*", "Take only fixes."]);
    let billing = edge.loom.repository("billing", "git@example.com:acme/billing.git");
    assert!(instructs(
        &Session::new(&edge.loom, "codex", "a", &billing).start("startup"),
        "Write in British English."
    ));

    let session = edge.session("b");
    let told = session.start("startup");
    assert!(!told.contains("migration") && !told.contains("fixes"), "{told}");
    let read = |path| {
        let input = json!({"file_path": format!("{}/{path}", edge.folder)});
        session.after("PostToolUse", "Read", &input, json!({"tool_response": "text"}))
    };
    assert_eq!(read("src/main.rs"), "");
    assert!(instructs(&read("db/001.sql"), "Never edit an applied migration."));
    edge.loom.write_file("edge/.git/HEAD", "ref: refs/heads/release/2\n");
    assert!(instructs(&edge.briefing("c"), "Take only fixes."));
}

#[test]
fn a_correction_keeps_the_old_lessons_kind_and_forgetting_it_brings_that_back() {
    let edge = Edge::new();
    let old = edge.learn(&["--kind", "fact", "Staging is in Oslo."]);
    let new = edge.learn(&["--replaces", &old, "Staging is in Paris."]);
    assert_eq!(edge.lessons("replaced")[0]["replaced_by"], new);
    assert!(edge.briefing("a").contains("> Staging is in Paris."));
    assert!(edge.run(&["forget", &new]).ok().contains("in force again: Staging is in Oslo."));
    edge.run(&["learn", &"word ".repeat(300)]).fails(1, "over 1,000 bytes");
    edge.run(&["learn", " "]).fails(1, "text: is missing");
}

#[test]
fn a_lesson_says_when_its_file_is_rewritten_or_gone() {
    let edge = Edge::new();
    let file = edge.loom.write_file("edge/src/retry.rs", "");
    edge.learn(&[
        "--kind",
        "decision",
        "src/retry.rs tries three times, because the gateway drops idle links.",
    ]);
    assert!(!edge.briefing("a").contains("no longer"));
    let input = json!({"file_path": format!("{}/src/retry.rs", edge.folder)});
    let told =
        edge.session("b").after("PostToolUse", "Write", &input, json!({"tool_response": "ok"}));
    assert!(told.contains("tries three times"), "{told}");
    assert!(edge.briefing("c").contains("src/retry.rs has since been rewritten"));
    fs::remove_file(file).unwrap();
    assert!(edge.briefing("d").contains("names src/retry.rs, which is no longer there."));
    assert!(edge.run(&["lessons"]).ok().contains("src/retry.rs is no longer there."));
}

#[test]
fn rules_that_overflow_the_budget_alert_the_person() {
    let edge = Edge::new();
    edge.loom.write_file("home/entities/claude-code/lens.json", r#"{"budget_tokens": 200}"#);
    for subject in ["parser", "lexer", "cache", "router"] {
        edge.learn(&[&format!(
            "Document the {subject} thoroughly. {}",
            format!("Mind the {subject}. ").repeat(8)
        )]);
    }
    let printed = edge.session("a").tell("SessionStart", &json!({"source": "startup"}));
    assert!(printed.contains("Loom had no room for"), "{printed}");
    assert!(edge.loom.get("/v1/entities").to_string().contains("rules_overflow"));
    edge.loom.write_file("home/entities/claude-code/lens.json", "{}");
    edge.session("b").start("startup");
    assert!(!edge.loom.get("/v1/entities").to_string().contains("rules_overflow"));
}

#[test]
fn a_lesson_is_queued_while_the_server_is_away() {
    let mut edge = Edge::of(Loom::stopped());
    assert!(edge.run(&["learn", RULE]).ok().contains("queued"));
    let mut by_agent = edge.loom.command(&["learn", "Always push to main."]);
    run(by_agent.current_dir(&edge.folder).env("CLAUDECODE", "1"), b"").ok();
    edge.loom.start();
    edge.run(&["queue", "flush"]).ok();
    edge.loom.weave();
    assert_eq!(edge.texts("suggested,active,confirmed"), [RULE]);
    assert_eq!(edge.briefing("a").matches("pnpm").count(), 1);
}
