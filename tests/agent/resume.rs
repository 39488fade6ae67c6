//! A session outlives its process, its machine and an outage of the loom.

use std::path::PathBuf;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{
    agent, assert_each_holds, configure, contents, finish,
    provider::{End, Provider, Reply, bash, call, refusal, say},
    start,
    wire::{Wire, framed},
    work, workspace,
};
use crate::{
    exec::is_held,
    harness::{Loom, each, eventually, text_of},
};

fn session(loom: &Loom) -> String {
    text_of(&loom.list("event_type=prompt")[0]["session_id"])
}

#[test]
fn killed_in_mid_turn_it_goes_on_from_another_home_with_the_same_transcript() {
    for wire in Wire::ALL {
        let loom = workspace();
        configure(&loom, "anchor", json!({"role": "keeper of the edge"}));
        let long_task =
            format!("Do the tâsk.\n\n{}Then stop.", "  In detail:\tthis.\n".repeat(2000));
        let model = Provider::with([
            Reply::Turn(
                "First, a look.\n".into(),
                vec![
                    ("read", json!({"path": "file"})),
                    ("bash", json!({"command": "seq 30000; exit 1"})),
                ],
            ),
            call("rem", json!({"action": "recall", "text": "edge"})),
            bash("echo ran >> count"),
            Reply::Stream(framed(&wire.opening("And now")), End::Silent),
        ]);
        let killed = start(&mut agent(&loom, &model, &["--wire", wire.name(), "-p", &long_task]));
        eventually("the fourth reply is under way", || model.asked().len() == 4);
        drop(killed);

        let mut resumed =
            agent(&loom, &model, &["--wire", wire.name(), "--resume", &session(&loom)]);
        assert_eq!(finish(resumed.env("LOOM_HOME", loom.path("elsewhere"))).ok(), "Done.\n");
        let asked = model.asked();
        assert_eq!(asked[4].body, asked[3].body);
        assert_eq!(contents(&loom, "work/count"), "ran\n");
    }
}

#[test]
fn a_call_whose_outcome_is_unknown_is_never_run_again() {
    let loom = workspace();
    let command = |text| ("bash", json!({"command": text}));
    let calls = [
        "echo first >> count",
        "flock file sh -c 'echo up >> begun; sleep 600' & wait",
        "echo third >> count",
    ];
    let model = Provider::with([Reply::Turn(String::new(), calls.map(command).into())]);
    let killed = start(&mut agent(&loom, &model, &["-p", "Go."]));
    eventually("the second call runs", || contents(&loom, "work/begun").ends_with('\n'));
    drop(killed);
    eventually("the command ends with its agent", || !is_held(&loom));

    let mut resumed = agent(&loom, &model, &["--resume", "last"]);
    finish(resumed.env("LOOM_HOME", loom.path("elsewhere"))).fails(0, "not run again");
    finish(&mut agent(&loom, &model, &["--resume", "last", "-p", "And?"])).ok();
    for asked in &model.asked()[1..] {
        assert_each_holds(&asked.results(), &["[no output]", "is unknown", "is unknown"]);
    }
    assert_eq!(
        (contents(&loom, "work/count"), contents(&loom, "work/begun")),
        ("first\n".into(), "up\n".into())
    );
}

#[test]
fn a_signal_ends_the_command_and_the_turn_and_leaves_a_session_to_go_on_with() {
    for signal in [Signal::INT, Signal::TERM] {
        let loom = workspace();
        let model = Provider::with([bash("echo begun | tee mark; sleep 600")]);
        let mut running = start(&mut agent(&loom, &model, &["-p", "Go."]));
        eventually("the command runs", || !contents(&loom, "work/mark").is_empty());
        kill_process(Pid::from_child(&running.0), signal).unwrap();
        assert_eq!(running.0.wait().unwrap().code(), Some(130));
        assert_eq!(loom.list("event_type=working_copy").len(), 1);

        finish(&mut agent(&loom, &model, &["--resume", "last"])).ok();
        assert_each_holds(&model.last().results(), &["begun"]);
        assert!(model.last().told().ends_with("[This turn was interrupted.]"));
    }
}

#[test]
fn with_the_loom_down_it_works_on_and_resumes_from_the_queue() {
    let mut loom = workspace();
    configure(&loom, "anchor", json!({"role": "keeper of the edge"}));
    work(&loom, &Provider::with([bash("true")]), Wire::OpenAi).ok();
    let earlier = session(&loom);
    loom.stop();

    let model = Provider::with([
        bash("echo offline > made"),
        call("rem", json!({"action": "learn", "text": "The loom was down."})),
        call("rem", json!({"action": "recall", "text": "loom"})),
        call("todo", json!({"action": "claim", "task": 1})),
        say("One."),
    ]);
    let ran = finish(&mut agent(&loom, &model, &["--json", "-p", "Go."]));
    ran.fails(0, "entries are being queued");
    let id = text_of(&ran.json()["session_id"]);
    assert_each_holds(
        &model.last().results(),
        &["", "Queued until", "no loom answers", "no loom answers"],
    );
    assert!(model.last().told().contains("keeper of the edge"));
    assert_eq!(contents(&loom, "work/made"), "offline\n");

    finish(&mut agent(&loom, &model, &["--resume", &id, "-p", "More."])).ok();
    assert_eq!(model.last().step(), 5);
    finish(&mut agent(&loom, &model, &["--resume", &earlier])).fails(3, "no loom answers");

    loom.start();
    finish(&mut agent(&loom, &model, &["--resume", "last", "-p", "Yet more."])).ok();
    assert_eq!(model.last().step(), 6);
    loom.run(&["queue", "flush"]).ok();
    let prompts = loom.list(&format!("session_id={id}&event_type=prompt&after=0"));
    assert_eq!(each(&prompts, "content"), ["Go.", "More.", "Yet more."]);
    assert_eq!(loom.list("event_type=learning").len(), 1);
}

#[test]
fn with_no_loom_and_no_cached_policy_it_talks_but_changes_nothing() {
    let loom = Loom::stopped();
    loom.write_file("work/file", "kept");
    let model = Provider::with([bash("rm file")]);
    work(&loom, &model, Wire::OpenAi).fails(0, "commands and files are refused");
    assert_each_holds(&model.last().results(), &["there is no policy for cairn"]);
    assert_eq!(contents(&loom, "work/file"), "kept");
}

#[test]
fn a_session_goes_on_with_another_provider_and_without_what_was_erased() {
    let loom = workspace();
    loom.write_file("work/private", "the door code is 4711");
    let model = Provider::with([call("read", json!({"path": "private"})), bash("echo seen")]);
    work(&loom, &model, Wire::OpenAi).ok();
    let read = &loom.list("event_type=tool_call&after=0")[0];
    loom.post("/v1/redact", json!({"turn_ids": [read["turn_id"]]}));

    finish(&mut agent(&loom, &model, &["--wire", "anthropic", "--resume", "last", "-p", "And?"]))
        .ok();
    assert_each_holds(&model.last().results(), &["seen"]);
    assert!(!model.last().body.to_string().contains("door code"));
}

#[test]
fn a_redacted_learning_takes_with_it_every_step_that_held_its_words() {
    let (loom, fact) = (workspace(), "The door code is 4711.");
    let learn = call("rem", json!({"action": "learn", "text": fact}));
    let model = Provider::with([learn, refusal(413, "too large"), say(fact)]);
    work(&loom, &model, Wire::OpenAi).fails(0, "Compacting");
    loom.post("/v1/redact", json!({"turn_ids": [loom.list("event_type=learning")[0]["turn_id"]]}));
    assert_eq!(loom.files_holding("home", "door code"), Vec::<PathBuf>::new());
    finish(&mut agent(&loom, &model, &["--resume", "last", "-p", "And?"])).ok();
    assert!(!model.last().body.to_string().contains("door code"));
}

#[test]
fn a_second_process_is_refused_in_the_same_home_and_takes_over_from_another() {
    let loom = workspace();
    let wait = bash("touch begun; until test -e go; do sleep 0.05; done");
    let model = Provider::with([wait, say("Mine."), bash("touch too-late")]);
    let mut first = start(&mut agent(&loom, &model, &["-p", "Go."]));
    eventually("its command runs", || loom.path("work/begun").exists());
    let mut second = agent(&loom, &model, &["--resume", &session(&loom), "-p", "Stop."]);
    finish(&mut second).fails(1, "is open in another process");

    assert_eq!(finish(second.env("LOOM_HOME", loom.path("elsewhere"))).ok(), "Mine.\n");
    loom.write_file("work/go", "");
    assert_eq!(first.0.wait().unwrap().code(), Some(1));
    assert!(!loom.path("work/too-late").exists());
    finish(&mut agent(&loom, &model, &["--resume", "last", "-p", "And?"])).ok();
    assert!(model.last().body.to_string().contains("Mine.") && model.last().step() == 2);
}

#[test]
fn only_a_session_of_its_own_can_be_resumed() {
    let (loom, model) = (workspace(), Provider::with([]));
    finish(&mut agent(&loom, &model, &["--resume", "last"])).fails(1, "cairn has no agent session");
    work(&loom, &model, Wire::OpenAi).ok();
    let id = session(&loom);
    let as_atlas = ["--entity", "atlas", "--resume", &id, "-p", "Go."];
    finish(&mut agent(&loom, &model, &as_atlas)).fails(1, "atlas has no agent session");
    finish(&mut agent(&loom, &model, &["--resume", &id])).fails(2, "give a task with -p");
    assert_eq!(model.asked().len(), 1);
}
