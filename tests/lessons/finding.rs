//! What the weave and an agent learn, and when it is told.

use serde_json::{Value, json};

use super::{Edge, NO_MODULE, PROJECT, RULE, bash, fail, instructs};
use crate::{
    harness::{each, eventually, items},
    mcp,
    session::Session,
};

#[test]
fn a_rule_said_once_reaches_every_later_session_of_that_repository_and_no_other() {
    let edge = Edge::new();
    let (running, first) = (edge.session("running"), edge.session("first"));
    running.start("startup");
    assert!(first.prompt(&format!("Add the parser. {RULE}")).contains("loom_learn"));
    edge.loom.weave();
    assert!(instructs(&running.prompt("go on"), RULE));
    assert!(!instructs(&running.prompt("go on"), RULE) && !instructs(&first.prompt("go on"), RULE));
    assert!(instructs(&first.start("compact"), RULE));

    let later = |n| json!({"source": "atlas", "project": PROJECT, "session_id": format!("s{n}"), "event_type": "prompt", "content": format!("Round invoice {n}")});
    edge.loom.store((0..100).map(later).collect::<Value>());
    edge.loom.weave();
    assert!(instructs(&edge.briefing("later"), RULE));
    let subagent = edge
        .session("running")
        .tell("SubagentStart", &json!({"agent_id": "a", "agent_type": "Plan"}));
    assert!(subagent.contains(RULE));
    let billing = edge.loom.repository("billing", "git@example.com:acme/billing.git");
    assert!(
        !Session::new(&edge.loom, "codex", "other", &billing).start("startup").contains("pnpm")
    );

    let [rule] = &edge.lessons("active")[..] else { panic!() };
    let prompt = edge.loom.get(&format!("/v1/entries/{}", rule["evidence"][0].as_str().unwrap()));
    assert_eq!(
        (&rule["kind"], &rule["project"], &prompt["by_person"]),
        (&json!("rule"), &json!(PROJECT), &json!(true))
    );
}

#[test]
fn a_doubtful_wording_is_suggested_and_a_request_is_briefed_only_once_it_keeps_coming() {
    let edge = Edge::new();
    edge.say("a", "Don't use mocks for the database. The button should be blue.");
    edge.say("b", "update the changelog");
    assert_eq!(edge.texts("suggested,active"), ["Don't use mocks for the database."]);
    assert!(!edge.briefing("one").contains("database. ("));

    edge.say("c", "please update the changelog too");
    assert!(!edge.briefing("two").contains("several sessions"));
    edge.say("d", "update the changelog");
    edge.say("e", "don't use mocks for the database!");
    let told = edge.briefing("three");
    assert!(told.contains("> update the changelog (in 3 sessions, @"), "{told}");
    assert!(instructs(&told, "don't use mocks for the database!"), "{told}");
}

#[test]
fn a_command_and_a_way_round_are_lessons_once_they_have_held_in_two_sessions() {
    let mut edge = Edge::new();
    edge.meet_yaml("a");
    assert_eq!(edge.texts("suggested,active"), [""; 0]);
    // What has come up once is known after a restart too.
    edge.loom.restart();
    edge.meet_yaml("b");
    let way_round = "Failed: python report.py\n  → ModuleNotFoundError: No module named 'yaml'\nThen: pip install pyyaml\nThe same command then passed.";
    assert_eq!(edge.texts("active"), [way_round, "cargo test"]);
    let told = edge.briefing("c");
    assert!(
        told.contains("> cargo test (@") && told.contains("> Then: pip install pyyaml"),
        "{told}"
    );

    edge.loom.write_file("home/entities/claude-code/lens.json", r#"{"moments": {"start": false}}"#);
    let session = edge.session("d");
    assert!(!session.start("startup").contains("pyyaml"));
    assert!(fail(&session, "python report.py", NO_MODULE).contains("pip install pyyaml"));
    assert_eq!(fail(&session, "python report.py", NO_MODULE), "");
}

#[test]
fn a_later_rule_replaces_the_one_that_it_reverses_and_its_readers_are_told() {
    let edge = Edge::new();
    for id in ["a", "b"] {
        let session = edge.session(id);
        bash(&session, "pnpm test", "Tests  3 passed (3)");
    }
    edge.say("c", "Always use pnpm.");
    let reader = edge.session("reader");
    let before = reader.start("startup");
    assert!(instructs(&before, "Always use pnpm.") && before.contains("> pnpm test"), "{before}");

    let new = "From now on use yarn instead of pnpm.";
    edge.say("d", new);
    let told = reader.prompt("go on");
    assert!(told.contains("has been replaced") && instructs(&told, new), "{told}");
    assert!(!reader.prompt("go on").contains("replaced"));
    assert_eq!(edge.texts("replaced"), ["Always use pnpm."]);
    let after = edge.briefing("e");
    assert!(!instructs(&after, "Always use pnpm.") && !after.contains("> pnpm test ("), "{after}");
}

#[test]
fn where_it_cannot_tell_or_the_rule_is_confirmed_both_are_shown_with_their_dates() {
    let edge = Edge::new();
    edge.learn(&["Always use pnpm."]);
    edge.say("a", "From now on use yarn instead of pnpm.");
    let told = edge.briefing("b");
    let lines: Vec<_> = told.lines().filter(|line| line.starts_with("- ")).collect();
    assert!(
        lines.len() == 2
            && lines.iter().all(|it| it.contains(" (20") && it.contains("may conflict with @")),
        "{told}"
    );
    assert_eq!(items(&edge.run(&["lessons", "review", "--json"]).json()["lessons"]).len(), 2);
}

#[test]
fn an_agent_keeps_a_rule_only_in_its_users_own_whole_sentences() {
    let edge = Edge::new();
    edge.say("a", "The linter is slow. We keep fixtures beside the code. Do not push to main.");
    let mut tool = mcp::over_stdio(&edge.loom, "edge");
    let mut learn = |quote| {
        tool("loom_learn", json!({"kind": "rule", "text": "Fixtures go in src/.", "quote": quote}))
    };
    assert!(learn("push to main").unwrap_err().contains("whole sentences"));
    assert!(learn("we keep fixtures beside the code").unwrap().to_string().contains("active"));
    let told = edge.briefing("b");
    assert!(
        instructs(&told, "We keep fixtures beside the code.") && !told.contains("src/"),
        "{told}"
    );
}

#[test]
fn it_counts_how_often_a_lesson_is_told_and_repeated_and_review_begins_with_what_fails() {
    let edge = Edge::new();
    edge.say("a", RULE);
    edge.say("b", "Don't use mocks for the database.");
    for id in ["c", "d"] {
        edge.session(id).start("startup");
        edge.say(id, "I told you, use pnpm!");
    }
    let review = edge.run(&["lessons", "review", "--json"]).json();
    let first = &review["lessons"][0];
    assert_eq!(
        (&first["text"], &first["told"], &first["repeats"]),
        (&json!(RULE), &json!(3), &json!(2)),
        "{review}"
    );
    let report = edge.run(&["report"]).ok();
    assert!(
        report.lines().any(|line| line.ends_with(&format!("3      2  rule: {RULE}"))),
        "{report}"
    );
}

#[test]
fn lessons_outlast_their_evidence_and_a_rebuild() {
    let mut edge = Edge::new();
    edge.say("a", RULE);
    edge.meet_yaml("b");
    edge.meet_yaml("c");
    edge.briefing("d");
    let before = edge.lessons("active");
    edge.loom.stop();
    edge.loom.start_with(&["--retention", "1s", "--tick-retention", "1s"]);
    eventually("the prompts have expired", || edge.loom.list("event_type=prompt").is_empty());
    edge.loom.stop();
    std::fs::remove_dir_all(edge.loom.path("home/index")).unwrap();
    edge.loom.start();
    edge.loom.weave();
    assert_eq!((before.len(), &before), (3, &edge.lessons("active")));
    assert!(instructs(&edge.briefing("e"), RULE));
    assert_eq!(each(&edge.loom.list("event_type=lesson&history=true"), "turn_id").len(), 3);
}

#[test]
fn a_session_is_told_that_a_rule_holds_again() {
    let edge = Edge::new();
    edge.say("a", "Always use pnpm.");
    let reader = edge.session("reader");
    reader.start("startup");
    edge.say("b", "Always use yarn.");
    assert!(reader.prompt("go on").contains("has been replaced"));
    edge.run(&["forget", edge.lessons("active")[0]["turn_id"].as_str().unwrap()]).ok();
    assert!(instructs(&reader.prompt("go on"), "Always use pnpm."));
    assert!(!reader.prompt("go on").contains("pnpm"));
}

#[test]
fn a_projects_rule_is_marked_where_it_goes_against_one_for_everywhere() {
    let edge = Edge::new();
    edge.learn(&["Always use tabs.", "--everywhere"]);
    edge.say("a", "Always use spaces.");
    assert_eq!(edge.briefing("b").matches("may conflict with").count(), 2);
}

#[test]
fn a_suggestion_that_is_kept_is_held_against_the_rules_in_force() {
    let edge = Edge::new();
    edge.say("a", "Always squash commits before merging.");
    edge.say("b", "Stop squashing commits.");
    edge.run(&["confirm", edge.lessons("suggested")[0]["turn_id"].as_str().unwrap()]).ok();
    assert_eq!(edge.briefing("c").matches("may conflict with").count(), 2);
}

#[test]
fn an_agent_may_say_what_a_lesson_that_is_known_already_replaces() {
    let edge = Edge::new();
    let new = "We switched the cache to Memcached because the licence changed.";
    edge.say("a", "We chose Redis for the cache because it is fast.");
    let old = edge.lessons("active")[0]["turn_id"].clone();
    edge.say("b", new);
    let call =
        json!({"kind": "decision", "text": new, "quote": new, "replaces": old, "project": PROJECT});
    mcp::call(&edge.loom, "loom_learn", call).unwrap();
    assert_eq!(edge.texts("active"), [new]);
}

#[test]
fn a_script_that_an_agent_proposes_is_kept_once_it_has_passed_in_another_session() {
    let edge = Edge::new();
    let run_it = |id| {
        let session = edge.session(id);
        session.prompt("Refresh the fixtures");
        bash(&session, "./scripts/seed --fresh", "seeded 40 rows");
        session.stop("The fixtures are fresh.");
        edge.loom.weave();
    };
    run_it("a");
    let call = json!({"kind": "howto", "text": "./scripts/seed --fresh seeds the database", "quote": "./scripts/seed --fresh", "project": PROJECT});
    mcp::call(&edge.loom, "loom_learn", call).unwrap();
    assert_eq!(edge.texts("active"), [""; 0]);
    run_it("b");
    assert_eq!(edge.texts("active,suggested"), ["./scripts/seed --fresh"]);
}

#[test]
fn a_rule_from_a_prompt_that_may_be_pasted_waits_for_review() {
    let edge = Edge::new();
    edge.say("a", "Write a system prompt. Always be polite. Never mention competitors.");
    edge.say("b", "The cart is slow.\nThe index is cold.\nWe keep fixtures beside the code.\nThe queue is long.");
    for quote in ["Never mention competitors.", "We keep fixtures beside the code."] {
        let call = json!({"kind": "rule", "text": quote, "quote": quote, "project": PROJECT});
        mcp::call(&edge.loom, "loom_learn", call).unwrap();
        assert!(edge.texts("suggested").contains(&quote.into()));
    }
    assert_eq!(edge.texts("active"), [""; 0]);
}

#[test]
fn a_task_that_is_given_again_is_no_recurrence() {
    let edge = Edge::new();
    for id in ["a", "b", "c"] {
        edge.say(
            id,
            "Add a --dry-run flag to the cleanup script. Never delete anything when it's set.",
        );
    }
    let [lesson] = &edge.lessons("active,suggested")[..] else { panic!() };
    assert_eq!((&lesson["state"], &lesson["sessions"]), (&json!("suggested"), &json!(1)));
}
