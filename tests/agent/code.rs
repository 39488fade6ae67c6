//! The map of the code, and what `rem` does with learnings as a whole.

use serde_json::{Value, json};

use super::{
    assert_each_holds, calls, configure,
    provider::{Provider, call},
    results, workspace,
};
use crate::{
    contain::shell,
    harness::{Loom, each},
};

fn index() -> (&'static str, Value) {
    ("rem", json!({"action": "index"}))
}

fn with_code() -> Loom {
    let loom = workspace();
    loom.repository("work", "git@example.com:acme/edge.git");
    loom.write_file(
        "work/src/relay.rs",
        "fn unrelated() {}\n\nfn retry_delivery() {\n    pause(BackoffPolicy::new());\n}\n",
    );
    loom.write_file("work/src/waiting.rs", "pub struct BackoffPolicy;\n");
    for number in 0..40 {
        loom.write_file(
            &format!("work/web/page{number}.ts"),
            format!("export function draw{number}() {{}}\n"),
        );
    }
    loom
}

#[test]
fn only_what_has_changed_is_read_again_and_nothing_ignored_or_outside() {
    let loom = with_code();
    loom.write_file("work/.gitignore", "built");
    for file in ["work/built/a.rs", "work/node_modules/a/a.js", "outside/a.rs"] {
        loom.write_file(file, "fn hidden() {}");
    }
    loom.write_file("work/broken.py", b"def \xff(:");
    shell(&loom, &[], "ln -s ../outside/a.rs ../outside work").ok();
    let change = |command: &str| ("bash", json!({"command": command}));
    let model = calls([
        index(),
        change("true"),
        index(),
        change("echo >> src/relay.rs; rm web/page0.ts"),
        index(),
    ]);
    assert_each_holds(
        &results(&loom, &model),
        &["43 files, of which 43", "", "of which 0", "", "42 files, of which 1 "],
    );
    let model =
        calls([index(), change("for map in $TMPDIR/map-*; do echo noise > $map; done"), index()]);
    assert_each_holds(&results(&loom, &model), &["of which 0", "", "42 files, of which 42"]);

    configure(&loom, "entity", json!({"capabilities": ["fs.read"]}));
    assert_each_holds(&results(&loom, &calls([index()])), &["42 files"]);
    configure(&loom, "entity", json!({"capabilities": ["fs.write"]}));
    assert_each_holds(&results(&loom, &calls([index()])), &["no capability fs.read"]);
}

#[test]
fn a_pack_has_the_code_for_a_task_what_that_uses_and_what_is_known_of_it() {
    let loom = with_code();
    loom.run_in(
        "work",
        &["learn", "--path", "src/relay.rs", "Never send twice without the same key."],
    )
    .ok();
    let pack = |task: &str, budget: u32| {
        ("rem", json!({"action": "pack", "text": task, "budget": budget}))
    };
    let results =
        results(&loom, &calls([pack("Deliveries are retried too often", 1000), pack("page", 100)]));
    let code = "src/relay.rs\n    1 fn unrelated() {}\n    3 fn retry_delivery() {\n    4     pause(BackoffPolicy::new());\n    5 }\n\
        src/waiting.rs\n    1 pub struct BackoffPolicy;\n";
    assert!(results[0].starts_with(code) && !results[0].contains("web/"), "{}", results[0]);
    assert!(results[0].contains("Never send twice"), "{}", results[0]);
    assert!(results[1].starts_with("web/page") && results[1].len() <= 300, "{}", results[1]);
    assert!(!json!(loom.list("event_type=tool_call")).to_string().contains("Never send twice"));
}

#[test]
fn reflect_sums_learnings_up_and_prune_takes_back_only_its_own() {
    let loom = workspace();
    let facts =
        ["The relay is slow.", "The relay is slow!", "The cache is cold.", "The port is 81."];
    results(
        &loom,
        &Provider::with(facts.map(|text| call("rem", json!({"action": "learn", "text": text})))),
    );
    loom.store(
        json!([{"source": "atlas", "turn_id": "theirs", "content": "It warms up in a minute."}]),
    );
    let ids = each(&loom.list("event_type=learning&after=0"), "turn_id");
    let summary = "The relay is slow until the cache is warm.";
    let model = calls([
        ("rem", json!({"action": "prune"})),
        ("rem", json!({"action": "prune", "ids": [ids[3], "theirs"]})),
        ("rem", json!({"action": "prune", "ids": [ids[0]], "text": "repeated"})),
        ("rem", json!({"action": "reflect", "text": summary, "ids": [ids[1], ids[2], "theirs"]})),
        ("rem", json!({"action": "reflect"})),
    ]);
    let results = results(&loom, &model);
    assert_each_holds(&results, &[&ids[0], "is from atlas", "Retracted", "Stored", summary]);
    assert!(!results[0].contains(&ids[1]));
    let left = loom.list("event_type=learning&after=0");
    assert_eq!(each(&left, "content"), [facts[3], summary]);
    assert_eq!(left[1]["refs"], json!(["theirs"]));
}
