//! What a session is told at a prompt, a failure and a file, and when it is told nothing.

use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};

use crate::{
    harness::{each, items, text_of},
    lessons::{Edge, NO_MODULE, PROJECT, bash, fail},
    mcp,
    session::{Session, context},
};

const ASK: &str = "The nginx proxy serves an old certificate after each rotation.";
const OUTCOME: &str =
    "The rotation job now reloads nginx, because nginx must be reloaded to read a certificate.";
const ALIKE: &str = "Why does nginx keep the expired certificate?";

impl Edge {
    /// With one task on certificates, and enough later ones that no briefing has room for it.
    fn with_history() -> Self {
        let edge = Self::new();
        let first = edge.started("first");
        first.prompt(ASK);
        edge.edit(&first, "jobs/rotate.sh");
        first.stop(&format!("Done. {OUTCOME}"));
        first.prompt("commit and push");
        bash(&first, "git commit -am x", "[main 1a2b3c4] Reload nginx after a rotation");
        first.stop("Committed.");
        let task = |n: usize| {
            let said = |kind, text| json!({"source": "claude-code", "project": PROJECT, "session_id": format!("s{n}"), "event_type": kind, "content": text});
            let padding = "The invoice now has its rounding right in every currency. ".repeat(4);
            [said("prompt", format!("Round invoice {n} to cents")), said("model_response", padding)]
        };
        edge.loom.store((0..8).flat_map(task).collect::<Value>());
        edge.loom.weave();
        edge
    }

    fn started(&self, id: &str) -> Session<'_> {
        let session = self.session(id);
        session.start("startup");
        session
    }

    fn edit(&self, session: &Session, path: &str) {
        session.call(
            "Edit",
            &json!({"file_path": format!("{}/{path}", self.folder)}),
            &json!("ok"),
        );
    }

    fn read(&self, session: &Session, path: &str) -> String {
        let input = json!({"file_path": format!("{}/{path}", self.folder)});
        session.after("PostToolUse", "Read", &input, json!({"tool_response": "text"}))
    }

    /// A session in which `pip install` gets round a missing module.
    fn learn_of_yaml(&self, id: &str) {
        let session = self.started(id);
        session.prompt("Generate the report");
        fail(&session, "python report.py", NO_MODULE);
        bash(&session, "pip install pyyaml", "Successfully installed pyyaml");
        bash(&session, "python report.py", "written");
        bash(&session, "cargo test", "test result: ok. 3 passed; 0 failed");
        session.stop("The report is in out/report.html.");
    }

    fn ticks(&self) -> Vec<Value> {
        items(&self.loom.get("/v1/entities/claude-code/ticks?limit=100")["ticks"]).to_vec()
    }
}

#[test]
fn a_prompt_recalls_earlier_work_on_its_subject_as_a_card_and_only_once() {
    let edge = Edge::with_history();
    let next = edge.started("next");
    let printed = next.tell("UserPromptSubmit", &json!({"prompt": ALIKE}));
    let told = context(&printed);
    let card =
        format!("> Asked: {ASK}\n> Committed: Reload nginx after a rotation\n> Said: {OUTCOME}\n");
    assert!(told.contains(&card) && !told.contains("invoice") && told.len() < 600, "{told}");

    let id = told.split(", id ").nth(1).unwrap().split(':').next().unwrap();
    assert!(
        printed.contains(&format!("Loom recalled earlier work on nginx, certificate ({id}).")),
        "{printed}"
    );
    assert!(edge.loom.run(&["show", id]).ok().contains(ASK));
    assert!(
        mcp::call(&edge.loom, "loom_get", json!({"turn_id": id}))
            .unwrap()
            .to_string()
            .contains(ASK)
    );
    assert!(
        edge.loom
            .run(&["lens", "claude-code", "--past"])
            .ok()
            .contains(&format!("    > Said: {OUTCOME}"))
    );

    assert_eq!(next.prompt("Once more: why does nginx keep that certificate?"), "");
    next.tell("PreCompact", &json!({}));
    next.start("compact");
    assert!(next.prompt(ALIKE).contains(OUTCOME));
}

#[test]
fn a_nudge_a_new_subject_and_a_follow_up_recall_nothing_and_explain_says_why() {
    let edge = Edge::with_history();
    let next = edge.started("next");
    for prompt in
        ["yes", "commit and push", "What do you think?", "Add a dark theme to the dashboard"]
    {
        assert_eq!(next.prompt(prompt), "", "{prompt}");
    }
    next.stop(
        &"I have looked at the theme, and at how nginx and its certificate are set up. ".repeat(3),
    );
    let follow_up = "And is that nginx certificate right?";
    assert_eq!(next.prompt(follow_up), "");

    let why = |more: &[&str]| {
        edge.loom
            .run(
                &[&["lens", "claude-code", "--project", PROJECT, "--peek", "--explain"], more]
                    .concat(),
            )
            .ok()
    };
    assert!(
        why(&["--prompt", follow_up, "--session", "next"]).contains("follows up the work in hand")
    );
    assert!(why(&["--prompt", "go on"]).contains("names no subject"));
    assert!(
        why(&["--prompt", "Which proxy suits a Kubernetes ingress?"])
            .contains("too few of the prompt's new words (proxy)")
    );
}

#[test]
fn a_task_is_not_recalled_for_words_that_its_card_would_not_show() {
    let edge = Edge::new();
    let first = edge.started("first");
    first.prompt("Round each invoice to cents");
    edge.edit(&first, "billing/round.py");
    let filler = "Each invoice is now rounded in every currency, and the totals agree. ".repeat(4);
    first.stop(&format!("{filler}On the way I renamed {}.", ["parseTariff"; 4].join(" and ")));
    edge.loom.weave();
    let ask = ["lens", "claude-code", "--project", PROJECT, "--peek", "--explain", "--prompt"];
    let why = edge.loom.run(&[&ask[..], &["Make parseTariff faster"]].concat()).ok();
    assert!(why.contains("its card would have too few"), "{why}");
}

#[test]
fn a_broken_off_try_of_the_same_prompt_and_an_order_for_one_task_are_not_recalled() {
    let edge = Edge::with_history();
    let ask = "Give the pricing page a currency picker, with euros as its default.";
    edge.say("broken-off", ask);
    std::fs::write(format!("{}/site.config.ts", edge.folder), "").unwrap();
    edge.say("one-task", "please do not commit site.config.ts, that change is for a test");
    assert_eq!(edge.texts("suggested").len(), 1);

    let session = edge.started("next");
    assert_eq!(session.prompt(ask), "");
    assert_eq!(edge.read(&session, "site.config.ts"), "");
}

#[test]
fn nothing_is_recalled_from_another_project_a_closed_group_or_what_was_taken_back() {
    let edge = Edge::with_history();
    let recalled = |project: &str| {
        let request = json!({"project": project, "show": "recall", "prompt": ALIKE});
        text_of(&edge.loom.post("/v1/entities/atlas/lens", request)["text"])
    };
    assert!(recalled(PROJECT).contains(OUTCOME));
    assert_eq!(recalled("example.com/other/shop"), "");
    let closed = json!({"source": "ops", "project": PROJECT, "group": "ops", "content": "the nginx certificate is in the vault"});
    edge.loom.store(closed);
    edge.loom.write_file("home/entities/atlas/entity.json", r#"{"groups": ["shop"]}"#);
    assert!(!recalled(PROJECT).contains("vault"));

    let next = edge.started("next");
    assert!(next.prompt(ALIKE).contains(OUTCOME));
    edge.loom.run(&["retract", "--session", "first", "--yes"]).ok();
    assert!(!recalled(PROJECT).contains("nginx"));
    assert!(next.prompt("go on").contains("## Notices from the loom"));
    assert!(!json!(edge.ticks()).to_string().contains("rotation"));
}

#[test]
fn of_two_notes_that_disagree_the_newer_comes_first() {
    let edge = Edge::new();
    for (time, port) in [("2026-01-05T09:00:00Z", 5432), ("2026-02-05T09:00:00Z", 6543)] {
        edge.loom.store(json!({"source": "ops", "ts_utc": time, "content": format!("the staging database listens on port {port}")}));
    }
    let arguments =
        json!({"entity": "atlas", "project": PROJECT, "prompt": "Connect to the staging database"});
    let told = mcp::call(&edge.loom, "loom_lens", arguments).unwrap().to_string();
    assert!(
        told.contains("newest first") && told.find("6543").unwrap() < told.find("5432").unwrap(),
        "{told}"
    );
}

#[test]
fn a_failure_recalls_its_way_round_in_any_runtime_and_so_does_a_pasted_error() {
    let edge = Edge::new();
    let (next, other) = (edge.started("next"), edge.started("other"));
    edge.learn_of_yaml("first");
    let told = fail(&next, "python tools/lint.py", NO_MODULE);
    assert!(
        told.contains("> Then: pip install pyyaml\n> The same command then passed.\n"),
        "{told}"
    );
    assert_eq!(fail(&next, "python tools/other.py", NO_MODULE), "");
    assert_eq!(
        fail(&next, "python a.py", "Exit code 1\nModuleNotFoundError: No module named 'toml'"),
        ""
    );
    assert!(json!(edge.ticks()).to_string().contains("Then: pip install pyyaml"));

    let pasted = "CI says: ModuleNotFoundError: No module named 'yaml'";
    assert!(other.prompt(pasted).contains("## This error has come before"));
    let codex = Session::new(&edge.loom, "codex", "third", &edge.folder);
    let ended = json!({"tool_response": "ModuleNotFoundError: No module named 'yaml'"});
    assert!(
        codex
            .after("PostToolUse", "Bash", &json!({"command": "python b.py"}), ended)
            .contains("pyyaml")
    );
}

#[test]
fn mending_the_code_is_no_way_round_but_is_recalled_to_whoever_pastes_its_error() {
    let edge = Edge::with_history();
    let error = "error[E0425]: cannot find function `rate_of` in this scope";
    let first = edge.started("mending");
    first.prompt("Add the rebate to the basket");
    fail(&first, "cargo test", &format!("Exit code 101\n{error}"));
    edge.edit(&first, "src/basket.rs");
    bash(&first, "cargo test", "test result: ok. 3 passed; 0 failed");
    first.stop("The basket takes rebates, and imports the helper for rates.");
    edge.loom.weave();

    let recalled = |cue: &str| {
        let request = json!({"project": PROJECT, "show": "recall", cue: error});
        text_of(&edge.loom.post("/v1/entities/atlas/lens", request)["text"])
    };
    assert_eq!(recalled("error"), "");
    assert!(recalled("prompt").contains("imports the helper"));
}

#[test]
fn a_file_recalls_its_reason_or_a_note_once_and_a_silent_call_leaves_no_tick() {
    let edge = Edge::with_history();
    let next = edge.started("next");
    let ticks = edge.ticks().len();
    assert_eq!(edge.read(&next, "src/main.rs"), "");
    assert_eq!(edge.ticks().len(), ticks);

    let told = edge.read(&next, "jobs/rotate.sh");
    assert!(
        told.contains("## About jobs/rotate.sh") && told.contains(&format!("> Why: {OUTCOME}")),
        "{told}"
    );
    assert_eq!(edge.read(&next, "jobs/rotate.sh"), "");

    let note = "Never edit schema.rs by hand: it is generated.";
    edge.loom.store(json!({"source": "ops", "project": PROJECT, "content": note}));
    assert!(edge.read(&next, "src/db/schema.rs").contains(note));
}

#[test]
fn a_briefing_is_short_and_has_what_held_in_two_sessions() {
    let edge = Edge::with_history();
    let briefing = |id| {
        edge.loom.weave();
        Session::new(&edge.loom, "claude-code", id, &edge.folder).start("startup")
    };
    edge.learn_of_yaml("one");
    assert!(!briefing("early").contains("Pitfalls here"));
    let again = edge.started("two");
    again.prompt("Publish the ledger");
    fail(&again, "python ledger.py", NO_MODULE);
    bash(&again, "pip install pyyaml", "Successfully installed pyyaml");
    bash(&again, "python ledger.py", "written");
    bash(&again, "cargo test", "test result: ok. 3 passed; 0 failed");
    again.stop("The ledger is not published yet.");
    again.tell("SessionEnd", &json!({}));
    let idle = edge.started("idle");
    idle.prompt("Reply with exactly: banana");
    idle.stop("banana");
    idle.tell("SessionEnd", &json!({}));

    let told = briefing("next");
    for wanted in [
        "work here\n> cargo test (@",
        "> Then: pip install pyyaml",
        "> Said last: The ledger",
        "loom_search",
    ] {
        assert!(told.contains(wanted), "{wanted}: {told}");
    }
    assert!(!told.contains("banana") && told.len() < 3000, "{told}");
}

#[test]
fn a_subagent_is_briefed_and_recalls_for_itself_and_leaves_the_session_its_own() {
    let edge = Edge::new();
    let next = edge.started("next");
    edge.learn_of_yaml("first");
    edge.loom.store(
        json!({"source": "ops", "project": PROJECT, "level": 3, "content": "use pnpm here"}),
    );
    let subagent = json!({"agent_id": "a1", "agent_type": "Explore"});
    assert!(context(&next.tell("SubagentStart", &subagent)).contains("use pnpm here"));
    let mut failure = subagent;
    failure["error"] = NO_MODULE.into();
    assert!(
        next.after("PostToolUseFailure", "Bash", &json!({"command": "python a.py"}), failure)
            .contains("pyyaml")
    );

    assert!(fail(&next, "python b.py", NO_MODULE).contains("pyyaml"));
    assert!(next.prompt("go on").contains("use pnpm here"));
}

#[test]
fn each_moment_can_be_turned_off() {
    let edge = Edge::with_history();
    edge.learn_of_yaml("yaml");
    let off = json!({"moments": {"start": false, "subagent": false, "prompt": false, "failure": false, "file": false}});
    edge.loom.write_file("home/entities/claude-code/lens.json", off.to_string());
    let next = Session::new(&edge.loom, "claude-code", "next", &edge.folder);
    let told = [
        next.start("startup"),
        next.tell("SubagentStart", &json!({"agent_id": "a1", "agent_type": "Explore"})),
        next.prompt(ALIKE),
        fail(&next, "python a.py", NO_MODULE),
        edge.read(&next, "jobs/rotate.sh"),
    ];
    assert_eq!(told, [""; 5]);
}

#[test]
fn a_thread_keeps_the_request_after_a_long_paste_and_no_bare_done() {
    let edge = Edge::new();
    let first = edge.started("first");
    first.prompt(&format!(
        "{}Please make the importer skip empty rows.",
        "row 17: ,,,;0;null\n".repeat(400)
    ));
    edge.edit(&first, "import.py");
    first.stop("Perfect!");
    edge.loom.weave();
    let [thread] = &each(&edge.loom.list("level=1"), "content")[..] else { panic!("one thread") };
    assert!(
        thread.contains("Please make the importer skip empty rows.") && !thread.contains("Perfect"),
        "{thread}"
    );
}

#[test]
fn a_way_round_names_its_fix_and_survives_a_loop_of_retries_and_a_denial_is_none() {
    let edge = Edge::new();
    let error = "Exit code 1\nError: P1001: cannot reach the database server";
    let first = edge.started("first");
    fail(&first, "npx prisma migrate dev", error);
    bash(&first, "docker compose up -d db", "started");
    bash(&first, "npx prisma migrate dev", "applied");
    let looping = edge.started("looping");
    (0..14).for_each(|_| drop(fail(&looping, "npx prisma migrate dev", error)));
    assert!(
        fail(&edge.started("next"), "npx prisma db push", error)
            .contains("> Then: docker compose up -d db")
    );

    let broken = "Exit code 1\nAssertionError: the ledger is off by one refund";
    fail(&first, "pytest", broken);
    first.stop("This failure is not flaky: my refund change broke the ledger.");
    assert_eq!(fail(&edge.started("last"), "pytest", broken), "");
}

#[test]
fn a_weaker_correction_a_late_sentence_and_a_plain_why_are_recalled() {
    let edge = Edge::with_history();
    let note = |text: &str| edge.loom.store(json!({"source": "ops", "content": text}));
    let recalled = |prompt: &str| {
        let request = json!({"project": PROJECT, "show": "recall", "prompt": prompt});
        text_of(&edge.loom.post("/v1/entities/atlas/lens", request)["text"])
    };
    note("Kafka consumer lag: kafka consumer lag alerts go to the pager channel");
    note("Correction: we no longer page on Kafka lag. The consumer dashboards are checked weekly.");
    assert!(recalled("Where do kafka consumer lag alerts go?").contains("Correction"));
    note(&format!(
        "{}The zeppelin exporter must never run on Fridays.",
        "Some background. ".repeat(50)
    ));
    assert!(recalled("Run the zeppelin exporter").contains("> … The zeppelin exporter must never"));
    assert!(recalled("Why nginx?").contains(OUTCOME));
}

#[test]
fn a_file_does_not_recall_a_reason_that_a_later_task_may_have_undone() {
    let edge = Edge::with_history();
    let later = edge.started("later");
    later.prompt("Have the rotation restart the proxy");
    edge.edit(&later, "jobs/rotate.sh");
    later.stop("The job restarts the proxy.");
    edge.loom.weave();
    assert_eq!(edge.read(&edge.started("next"), "jobs/rotate.sh"), "");
}

#[test]
fn a_session_is_told_of_an_error_that_its_own_subagent_got_round() {
    let edge = Edge::new();
    let session = edge.started("s");
    for (event, command, ending) in [
        ("PostToolUseFailure", "python a.py", json!({"error": NO_MODULE})),
        (
            "PostToolUse",
            "pip install pyyaml",
            json!({"tool_response": {"stdout": "Successfully installed pyyaml"}}),
        ),
        ("PostToolUse", "python a.py", json!({"tool_response": {"stdout": "written"}})),
    ] {
        let mut fields = ending;
        fields["agent_id"] = "a1".into();
        session.after(event, "Bash", &json!({"command": command}), fields);
    }
    assert!(fail(&session, "python b.py", NO_MODULE).contains("Then: pip install pyyaml"));
}

#[test]
fn only_unfinished_work_is_handed_over() {
    let edge = Edge::new();
    for (n, (reply, is_unfinished)) in [
        (None, true),
        (Some("The ledger is rounded, and all 12 tests still pass."), false),
        (Some("The ledger is rounded. Two currencies still fail."), true),
        (Some("The ledger is rounded. Nothing remains to be done."), false),
        (Some("Removed the TODO comments and the remaining floats. Anything else?"), false),
        (Some("There are two ways to round the ledger. Which do you want?"), true),
    ]
    .into_iter()
    .enumerate()
    {
        let session = edge.session(&format!("s{n}"));
        session.prompt("Round the ledger to cents");
        edge.edit(&session, "src/ledger.rs");
        reply.inspect(|reply| session.stop(reply));
        session.tell("SessionEnd", &json!({}));
        edge.loom.weave();
        let told = edge.session(&format!("next{n}")).start("startup");
        assert_eq!(told.contains("## Your working copy"), is_unfinished, "{reply:?}: {told}");
        let asks = told.matches("> Asked: Round the ledger").count();
        assert!(asks == 1 || (asks > 1 && reply.is_some()), "{told}");
    }
}

#[test]
fn news_of_a_task_has_no_routine_step_and_no_absolute_path() {
    let edge = Edge::new();
    let (reader, worker) = (edge.started("reader"), edge.session("worker"));
    worker.prompt(ASK);
    edge.read(&worker, "jobs/rotate.sh");
    edge.edit(&worker, "jobs/rotate.sh");
    edge.loom.weave();
    let begun = reader.prompt("go on");
    assert!(
        begun.contains("> Changed: jobs/rotate.sh") && !begun.contains(&edge.folder),
        "{begun}"
    );
    edge.session("idle").prompt("ok, go ahead");
    bash(&worker, "git status --short", " M jobs/rotate.sh");
    worker.stop(OUTCOME);
    edge.loom.weave();
    let ended = reader.prompt("go on");
    assert!(
        ended.contains(OUTCOME) && !ended.contains("git status") && !ended.contains("ahead"),
        "{ended}"
    );
}

#[test]
fn recall_rests_after_the_server_has_not_answered_in_time() {
    let edge = Edge::with_history();
    let next = edge.started("next");
    kill_process(edge.loom.server_pid(), Signal::STOP).unwrap();
    let input = next.input("UserPromptSubmit", &json!({"prompt": "Add a dark theme"}));
    edge.loom.pipe(&["hook", "claude-code", "--deadline", "3s"], input).ok();
    kill_process(edge.loom.server_pid(), Signal::CONT).unwrap();
    assert!(!next.prompt(ALIKE).contains(OUTCOME));
    assert!(edge.started("other").prompt(ALIKE).contains(OUTCOME));
}
