//! `loom hook`, given what runtimes give it.

use std::{fs, net::TcpListener, process::Stdio};

use serde_json::{Value, json};

use crate::{
    harness::{Loom, Ran, each, eventually, in_parallel, run, text_of},
    import::transcript,
    session::{Session, context},
};

const TURN: &str = "order=asc&event_type=prompt&event_type=model_response&event_type=tool_call";

fn note(loom: &Loom, project: &str, content: &str) {
    loom.store(json!({"source": "atlas", "project": project, "content": content}));
}

#[test]
fn hooks_and_an_import_give_each_event_once_in_either_order() {
    let replay = |loom: &Loom| {
        let session = Session::new(loom, "claude-code", "s1", "/srv/edge");
        session.start("startup");
        // As if the hook were installed twice.
        session.prompt("Mend the login page");
        session.prompt("Mend the login page");
        let failure = json!({"tool_name": "Bash", "tool_use_id": "t1", "tool_input": {"command": "make test"}, "error": "Exit code 2"});
        session.tell("PostToolUseFailure", &failure);
        session.stop("On it.");
        session.prompt("/ship now");
    };
    let looms = [Loom::running(), Loom::running()];
    replay(&looms[0]);
    assert_eq!(looms[0].list(TURN).len(), 4);
    assert_eq!(looms[0].list("event_type=tool_call")[0]["context"]["failed"], true);
    for loom in &looms {
        loom.write_file("s.jsonl", transcript().concat());
        loom.run(&["import", "s.jsonl"]).ok();
    }
    replay(&looms[1]);
    assert_eq!(looms.map(|loom| loom.list(TURN).len()), [9, 9]);
}

#[test]
fn the_transcript_adds_what_no_hook_is_told_as_it_grows() {
    let loom = Loom::running();
    let session = Session::new(&loom, "claude-code", "s1", "/srv/edge");
    let records = transcript();
    // A call is still running, and a line is half written.
    loom.write_file("s1", records[..5].concat() + &records[5][..20]);
    session.tell("PreCompact", &json!({}));
    assert_eq!(each(&loom.list(TURN), "content"), ["Mend the login page", "On it."]);
    loom.write_file("s1", records[..11].concat());
    session.stop("");
    assert_eq!(loom.list(TURN).len(), 6);
    // Megabytes are left to a process of their own.
    loom.write_file("s1", records.concat());
    session.stop("On it.");
    eventually("the rest is stored", || loom.list(TURN).len() == 9);
    assert_eq!(loom.run(&["import", "s1", "--json"]).json()["stored"], 0);
}

#[test]
fn the_same_words_twice_are_two_entries() {
    let loom = Loom::running();
    let session = Session::new(&loom, "claude-code", "s", "/srv/edge");
    for _ in 0..2 {
        session.prompt("go on");
        session.stop("Done.");
    }
    for id in ["p1", "p2", "p1"] {
        session.tell("UserPromptSubmit", &json!({"prompt": "again", "prompt_id": id}));
    }
    let expected = ["go on", "Done.", "go on", "Done.", "again", "again"];
    assert_eq!(each(&loom.list(TURN), "content"), expected);
}

#[test]
fn a_session_is_briefed_once_then_told_only_news() {
    let loom = Loom::running();
    loom.write_file(
        "home/entities/codex/lens.json",
        r#"{"surprise":{"count":0},"budget_tokens":99000}"#,
    );
    let session = Session::new(&loom, "codex", "s", "/srv/edge");
    assert_eq!(session.start("startup"), "");

    loom.write_file("home/entities/codex/anchor.json", r#"{"role":"keeper of the edge"}"#);
    for n in 0..80 {
        note(&loom, "/srv/edge", &format!("old fact {n}: {}", "the relay is slow ".repeat(9)));
    }
    note(&loom, "/srv/billing", "another client's code");
    let session = Session::new(&loom, "codex", "s2", "/srv/edge");
    let briefing = session.start("startup");
    assert!(briefing.contains("keeper of the edge") && briefing.contains("old fact 79"));
    assert!(briefing.contains("Left out") && !briefing.contains("another client"));
    assert!(briefing.len() <= 7500, "Codex takes 2,500 tokens");

    assert_eq!(session.prompt("what now?"), "");
    note(&loom, "/srv/edge", "the relay has moved");
    let news = session.prompt("and now?");
    assert!(news.contains("the relay has moved") && !news.contains("old fact"));
    assert_eq!(session.start("resume"), "");

    loom.post(
        "/v1/retract",
        json!({"source": "atlas", "project": "/srv/edge", "reason": "untrue"}),
    );
    assert!(session.prompt("really?").contains("untrue"));
    let hash = &loom.list("event_type=reanchor")[0]["identity_hash"];
    assert_eq!(&loom.list("event_type=prompt")[0]["identity_hash"], hash);
}

#[test]
fn the_anchor_comes_again_once_it_is_stale() {
    the_anchor_comes_again(r#"{"anchor_max_age":"0.001s"}"#);
}

#[test]
fn the_anchor_comes_again_before_its_hard_limit_stops_commands() {
    the_anchor_comes_again(r#"{"anchor_hard_limit":"0.001s"}"#);
}

fn the_anchor_comes_again(config: &str) {
    let loom = Loom::running();
    loom.write_file("home/entities/claude-code/anchor.json", r#"{"role":"keeper"}"#);
    loom.write_file("home/entities/claude-code/entity.json", config);
    note(&loom, "/srv/edge", "a fact");
    let session = Session::new(&loom, "claude-code", "s", "/srv/edge");
    assert!(session.start("startup").contains("a fact"));
    loom.write_file("home/entities/claude-code/entity.json", "{}");
    let again = session.prompt("one");
    assert!(again.contains("keeper") && !again.contains("a fact"));
    assert_eq!(session.prompt("two"), "");
    assert_eq!(loom.list("event_type=reanchor").len(), 2);
}

#[test]
fn hooks_send_heartbeats_and_pass_on_alerts() {
    let loom = Loom::running();
    loom.write_file("home/entities/claude-code/anchor.json", r#"{"role":"keeper"}"#);
    let session = Session::new(&loom, "claude-code", "s", "/srv/edge");
    session.start("startup");
    let status = || loom.get("/v1/entities/claude-code")["status"].clone();
    assert_eq!(loom.list("source=loom&event_type=heartbeat")[0]["context"]["identity"], "ok");
    assert!(status()["hosts"][0]["health"]["host"].is_string());

    loom.write_file("home/entities/claude-code/entity.json", r#"{"disciplines":{"audit":"1d"}}"#);
    assert!(session.prompt("one").contains("audit has never been done"));
    assert_eq!(session.prompt("two"), "");
    assert_eq!(status()["sessions"][0]["session_id"], "s");
    session.tell("SessionEnd", &json!({"reason": "other"}));
    assert_eq!(status()["sessions"], json!([]));
}

#[test]
fn a_working_copy_is_saved_at_compaction_and_at_exit() {
    let loom = Loom::running();
    note(&loom, "/srv/edge", "a fact");
    let session = Session::new(&loom, "claude-code", "s", "/srv/edge");
    session.start("startup");
    session.prompt("Mend the login page");
    let edit = json!({"filePath": "login.rs", "originalFile": "the whole file"});
    session.call("Edit", &json!({"file_path": "login.rs"}), &edit);
    session.tell("PreCompact", &json!({}));
    let briefing = session.start("compact");
    assert!(briefing.contains("a fact") && briefing.contains("Changed last: login.rs"));
    session.tell("PostCompact", &json!({"compact_summary": "<analysis>Hm.</analysis>\n<summary>\nWe are halfway.\n</summary>"}));
    assert_eq!(loom.list("event_type=working_copy")[0]["content"], "We are halfway.");
    assert_eq!(session.prompt("Now the tests"), "");
    session.stop("Two tests still fail.");
    session.tell("SessionEnd", &json!({}));

    let next = Session::new(&loom, "claude-code", "s2", "/srv/edge");
    assert!(next.start("startup").contains("> Said last: Two tests still fail."));
    next.tell("SessionEnd", &json!({}));
    assert_eq!(loom.list("event_type=working_copy").len(), 3);
    assert_eq!(loom.search("whole", ""), [""; 0]);
    // Taking a prompt back leaves no copy of it, in the loom or beside it.
    let prompt = &loom.list("event_type=prompt")[0]["turn_id"];
    loom.post("/v1/redact", json!({"turn_ids": [prompt]}));
    assert_eq!(loom.files_holding("home", "Now the tests"), [""; 0].map(std::path::PathBuf::from));
}

#[test]
fn what_loom_said_is_not_stored_again() {
    let loom = Loom::running();
    note(&loom, "/srv/edge", "the heron flies at dusk");
    let session = Session::new(&loom, "claude-code", "s", "/srv/edge");
    let briefing = session.start("startup");
    session.prompt(&format!("{briefing}\nIs that so?"));
    session.call("mcp__loom__loom_search", &json!({"query": "bird"}), &json!("the heron flies"));
    session.call("Bash", &json!({"command": "loom log | head"}), &json!({"stdout": "the heron"}));
    session.call("Read", &json!({"file_path": "saved"}), &json!({"file": {"content": briefing}}));
    session.stop(&briefing);
    session.tell("SessionEnd", &json!({}));
    let expected = ["Is that so?", "Bash: loom log | head", "Read: saved"];
    assert_eq!(each(&loom.list(TURN), "content"), expected);
    assert_eq!(loom.search("heron", "").len(), 1);
}

#[test]
fn nothing_comes_from_an_ignored_project() {
    let loom = Loom::running();
    loom.write_file("vault/.git/config", "[remote \"origin\"]\nurl = git@example.com:acme/vault");
    loom.write_file("vault/vendor/.git/config", "");
    loom.write_file("elsewhere/one/README", "");
    std::os::unix::fs::symlink(loom.path("elsewhere"), loom.path("clients")).unwrap();
    let patterns = r#"["https://example.com/Acme/vault.git", "~/clients/*", "/srv/edge/sub"]"#;
    loom.write_file("home/loom.toml", format!("ignore_projects = {patterns}"));
    loom.store(json!({"source": "atlas", "level": 3, "content": "for everyone"}));
    for (id, folder) in [("a", "vault/vendor"), ("b", "elsewhere/one/src")] {
        let session = Session::new(&loom, "claude-code", id, loom.path(folder).to_str().unwrap());
        loom.write_file(id, transcript()[..4].concat().replace("\"s1\"", &format!("\"{id}\"")));
        assert_eq!(session.start("startup") + &session.prompt("secret plans"), "");
        session.tell("SessionEnd", &json!({}));
    }
    assert_eq!(loom.get("/v1/status")["head"]["seq"], 1);
    fs::remove_dir_all(loom.path("vault")).unwrap();
    let gone = loom.path("vault/vendor").display().to_string();
    let moved = transcript()[..4].concat().replace("/srv/edge/.claude/worktrees/a", &gone);
    assert_eq!(loom.pipe(&["import", "-", "--json"], moved).json()["ignored"], 2);
    // This session moves into an ignored folder.
    loom.write_file("s.jsonl", transcript().concat());
    let report = loom.run(&["import", "s.jsonl", "--json"]).json();
    assert_eq!((&report["stored"], &report["ignored"]), (&json!(3), &json!(6)));
}

#[test]
fn with_the_server_away_it_says_so_once_and_queues() {
    let mut loom = Loom::running();
    loom.write_file("home/entities/claude-code/anchor.json", r#"{"role":"keeper"}"#);
    note(&loom, "/srv/edge", "a fact");
    Session::new(&loom, "claude-code", "earlier", "/srv/edge").start("startup");
    loom.stop();

    let session = Session::new(&loom, "claude-code", "s", "/srv/edge");
    let printed = session.tell("SessionStart", &json!({"source": "startup"}));
    let answer: Value = serde_json::from_str(&printed).unwrap();
    assert!(text_of(&answer["systemMessage"]).contains("Loom is unreachable"));
    assert!(context(&printed).contains("keeper"));
    let key = format!("ghp_{}", "aB3x".repeat(9));
    assert_eq!(session.prompt(&format!("use {key}")), "");
    in_parallel(8, |_| session.call("Bash", &json!({"command": "make"}), &json!("ok")));
    session.tell("PreCompact", &json!({}));
    assert!(loom.files_holding("home", &key).is_empty());

    loom.start();
    loom.run(&["queue", "flush"]).ok();
    assert_eq!(loom.list(TURN).len(), 9);
    assert_eq!(each(&loom.list("event_type=working_copy"), "content"), ["Asked: use [masked]"]);
    let session = Session::new(&loom, "claude-code", "s", "/srv/edge");
    assert!(session.prompt("back?").contains("a fact"));
}

/// With its own deadline. The other end of each case never gives way, so a hook that waited would hang.
#[test]
fn whatever_is_wrong_it_ends_by_itself_with_code_0() {
    let loom = Loom::stopped();
    let session = Session::new(&loom, "claude-code", "s", "/srv/edge");
    let input = session.input("UserPromptSubmit", &json!({"prompt": "hello"}));
    let command = |arguments: &[&str]| {
        let mut command = loom.command(arguments);
        command.env_remove("LOOM_HOOK_DEADLINE");
        command
    };
    let faults = || fs::read_to_string(loom.path("home/hooks/faults.jsonl")).unwrap_or_default();
    let check = |ran: Ran, fault: &str| {
        assert_eq!(ran.code, 0, "{ran:?}");
        assert!(faults().lines().last().unwrap().contains(fault), "{ran:?}");
    };
    for arguments in [&["hook"][..], &["hook", "emacs"], &["--nonsense", "hook", "codex"]] {
        check(run(&mut command(arguments), input.as_bytes()), "command line is wrong");
    }
    check(loom.pipe(&["hook", "pi"], "{\"prompt\": \"half"), "not JSON");
    check(loom.pipe(&["hook", "hermes"], "[]"), "lacks hook_event_name");
    loom.write_file("a-file", "");
    check(loom.pipe(&["hook", "claude-code", "--queue-dir", "a-file"], &input), "neither stored");
    assert_eq!(loom.pipe(&["hook", "claude-code", "--home", "a-file/home"], &input).code, 0);

    let mut waiting = command(&["hook", "codex"]).stdin(Stdio::piped()).spawn().unwrap();
    let _never_closed = waiting.stdin.take();
    assert!(waiting.wait().unwrap().success());

    let _never_answers = TcpListener::bind(("127.0.0.1", loom.port)).unwrap();
    assert_eq!(run(&mut command(&["hook", "claude-code"]), input.as_bytes()).code, 0);
    let input = session.input("UserPromptSubmit", &json!({"prompt": "anyone?"}));
    loom.pipe(&["hook", "claude-code", "--deadline", "6s"], &input).ok();
    assert_eq!(loom.files_holding("home/queue", "anyone?").len(), 1);

    loom.write_file("home/loom.toml", "ignore_projects = 7");
    let ran = loom.pipe(&["hook", "claude-code"], session.input("SessionStart", &json!({})));
    assert!(ran.stdout.contains("Loom is not capturing this session"));
    check(ran, "ignore_projects");
}

#[test]
fn entries_that_the_server_refuses_wait_in_the_queue() {
    let loom = Loom::running();
    let token = loom.token("cairn");
    let input = Session::new(&loom, "codex", "s", "/srv/edge")
        .input("Stop", &json!({"last_assistant_message": "Done."}));
    run(loom.command(&["hook", "codex"]).env("LOOM_TOKEN", token), input.as_bytes()).ok();
    let report = loom.run(&["doctor"]);
    assert!(report.code == 1 && report.stdout.contains("writes only as \"cairn\""), "{report:?}");
    loom.run(&["queue", "flush"]).ok();
    assert_eq!(each(&loom.list(TURN), "content"), ["Done."]);
    loom.run(&["doctor", "--clear"]).ok();
}

#[test]
fn hermes_is_followed_through_counted_ids_and_a_compaction() {
    let loom = Loom::running();
    note(&loom, "/srv/edge", "a fact");
    let session = Session::new(&loom, "hermes", "s", "/srv/edge");
    let prompt = |history: Value| {
        let extra = json!({"user_message": "test it", "conversation_history": history});
        context(&session.tell("pre_llm_call", &json!({"extra": extra})))
    };
    assert!(prompt(json!([])).contains("a fact"));
    for code in [1, 0] {
        let result = json!({"output": "ran", "exit_code": code}).to_string();
        let extra =
            json!({"tool_call_id": "functions.terminal:0", "result": result, "status": "ok"});
        let call =
            json!({"tool_name": "terminal", "tool_input": {"command": "make"}, "extra": extra});
        session.tell("post_tool_call", &call);
    }
    assert_eq!(prompt(json!([])), "");
    let summary =
        json!({"role": "assistant", "content": "[CONTEXT COMPACTION] Read this.\nWe tested."});
    assert!(prompt(json!([summary])).contains("a fact"));
    assert_eq!(prompt(json!([summary])), "");
    let calls = loom.list("order=asc&event_type=tool_call");
    assert_eq!([0, 1].map(|n| calls[n]["context"]["failed"].clone()), [true, false]);
    assert_eq!(each(&loom.list("event_type=working_copy"), "content"), ["We tested."]);
}
