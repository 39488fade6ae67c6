//! The loop, and the tools that work in the workspace.

use std::fs;

use serde_json::{Value, json};

use super::{
    agent, assert_each_holds, calls, configure, contents, finish,
    provider::{Provider, Reply, bash, call, say},
    results,
    wire::Wire,
    work, workspace,
};
use crate::{
    contain::shell,
    exec::is_held,
    harness::{each, eventually, items, run, text_of},
};

fn read(path: &str) -> (&'static str, Value) {
    ("read", json!({"path": path}))
}

fn write(path: &str, content: &str) -> (&'static str, Value) {
    ("write", json!({"path": path, "content": content}))
}

fn edit(path: &str, old: &str, new: &str) -> (&'static str, Value) {
    ("edit", json!({"path": path, "old": old, "new": new}))
}

fn command(text: &str) -> (&'static str, Value) {
    ("bash", json!({"command": text}))
}

#[test]
fn it_fixes_a_failing_test_on_every_wire_and_every_step_is_an_entry() {
    const TEST: &str = "python3 -B -m unittest";
    for wire in Wire::ALL {
        let loom = workspace();
        configure(&loom, "anchor", json!({"role": "mender of sums"}));
        loom.write_file("work/sums.py", "def add(a, b):\n    return a - b  # für zwei\n");
        loom.write_file(
            "work/test_sums.py",
            "import sums, unittest\nclass T(unittest.TestCase):\n    def test(self):\n        \
             self.assertEqual(sums.add(2, 3), 5)\n",
        );
        shell(&loom, &[], "git init -q work").ok();
        // Each step follows from what the last one really gave.
        let model = Provider::new(|asked| match asked.results().last() {
            None => bash(TEST),
            Some(it) if it.contains("-1 != 5") => {
                Reply::Turn("It fails ✗.".into(), vec![read("test_sums.py"), read("sums.py")])
            }
            Some(it) if it.contains("a - b") => {
                Reply::Turn(String::new(), vec![edit("sums.py", "a - b  # für", "a + b  # für")])
            }
            Some(it) if it.starts_with("Edited") => bash(TEST),
            Some(it) if it.ends_with("OK\n") => say("It passes ✓ now. 🧵"),
            Some(it) => say(it),
        });
        assert_eq!(work(&loom, &model, wire).ok(), "It passes ✓ now. 🧵\n");
        shell(&loom, &[], &format!("cd work; {TEST}")).ok();

        let asked = model.asked();
        assert!(asked[0].told().starts_with("You are cairn"), "{}", asked[0].told());
        assert!(asked.windows(2).all(|pair| pair[1].messages().starts_with(&pair[0].messages())));
        let entries = loom.list("runtime=rig&after=0");
        let (said, called) = ("model_response", "tool_call");
        assert_eq!(
            each(&entries, "event_type"),
            [
                "prompt",
                said,
                called,
                said,
                called,
                called,
                said,
                called,
                said,
                called,
                said,
                "working_copy"
            ]
        );
        let hash = &loom.list("event_type=reanchor")[0]["identity_hash"];
        for entry in &entries {
            assert!(hash.is_string() && entry["identity_hash"] == *hash, "{entry}");
            assert_eq!(entry["provenance"]["model"], "scripted", "{entry}");
        }
    }
}

#[test]
fn the_system_prompt_and_the_schemas_are_small_and_the_same_for_everyone() {
    for wire in Wire::ALL {
        let model = Provider::with([bash("true")]);
        work(&workspace(), &model, wire).ok();
        let flags = ["--wire", wire.name(), "--entity", "atlas", "--project", "other", "-p", "Go."];
        finish(&mut agent(&workspace(), &model, &flags)).ok();
        let preambles = model.asked().into_iter().map(|asked| {
            let first = (wire == Wire::OpenAi).then(|| &asked.body["messages"][0]);
            let system = first.or(asked.body.get("system")).unwrap_or(&asked.body["instructions"]);
            format!("{system}{}", asked.body["tools"])
        });
        let preambles: Vec<_> = preambles.collect();
        assert!(preambles.len() == 3 && preambles.iter().all(|preamble| *preamble == preambles[0]));
        assert!((2000..13_000).contains(&preambles[0].len()), "{}", preambles[0].len());
    }
}

#[test]
fn a_write_outside_the_workspace_fails_and_the_model_is_told_why() {
    for tier in ["t1", "t2"] {
        let loom = workspace();
        configure(&loom, "entity", json!({"sandbox_tier": tier}));
        let outside = loom.write_file("outside/file", "kept");
        shell(&loom, &[], "ln -s ../outside work/link").ok();
        let model = calls([
            command("echo x > ../outside/file"),
            write(outside.to_str().unwrap(), "x"),
            write("../outside/new/file", "x"),
            write("link/file", "x"),
            read("link/file"),
            edit("link/file", "kept", "x"),
            write("in/side", "x"),
        ]);
        let why = &format!("nothing outside {}", loom.path("work").display());
        assert_each_holds(&results(&loom, &model), &[why, why, why, why, "kept", why, "Wrote"]);
        assert_eq!(loom.files("outside"), [outside]);
        assert_eq!(
            [contents(&loom, "outside/file"), contents(&loom, "work/in/side")],
            ["kept", "x"]
        );
    }
}

#[test]
fn the_file_tools_obey_the_policy_that_commands_do() {
    let loom = workspace();
    loom.write_file("private", "in the home folder");
    let policy = json!({"sandbox_tier": "t3", "capabilities": ["fs.read", "fs.write:src/**"]});
    configure(&loom, "entity", policy);
    let model = calls([
        read("~/private"),
        write("file", "x"),
        write("src/file", "x"),
        command("rm -rf /usr/"),
    ]);
    assert_each_holds(
        &results(&loom, &model),
        &["Cannot read", "work/src", "Wrote", "no entity may"],
    );
    assert_eq!(contents(&loom, "work/file"), "kept");
}

#[test]
fn keys_and_the_token_reach_no_command_no_model_and_no_entry() {
    let loom = workspace();
    let (token, key, other) = (loom.token("cairn"), "the-key-of-this-route", "the-key-of-another");
    loom.write_file("work/.env", format!("{key} {other}"));
    let model = calls([command("env"), read(".env"), command("cat /proc/$PPID/environ > taken")]);
    let mut command =
        agent(&loom, &model, &["--key-env", "MODEL_KEY", "-p", &format!("Use {key}.")]);
    command.envs([
        ("LOOM_TOKEN", &*token),
        ("MODEL_KEY", key),
        ("COPY", key),
        ("OTHER_API_KEY", other),
    ]);
    finish(command.env("ORDINARY", "yes")).ok();

    let asked = model.last();
    assert!(asked.headers.contains(&format!("authorization: bearer {key}")));
    assert_eq!(contents(&loom, "work/taken"), "");
    let environment = &asked.results()[0];
    assert!(environment.contains("ORDINARY=yes"), "{environment}");
    for name in ["LOOM_TOKEN", "MODEL_KEY", "COPY", "OTHER_API_KEY"] {
        assert!(!environment.contains(name), "{environment}");
    }
    for secret in [&token, key, other] {
        assert!(
            !asked.body.to_string().contains(secret)
                && loom.files_holding("home", secret).is_empty()
        );
    }
}

#[test]
fn eight_read_only_calls_run_together_and_any_other_alone() {
    let mut failing: Vec<_> = (0..10).map(|number| read(&format!("missing-{number}"))).collect();
    failing.extend([command("exit 1"), command("exit 2"), read("missing")]);
    let ran = work(&workspace(), &calls(failing), Wire::OpenAi);
    let mark = |line: &str| match line.trim_start() {
        line if line.starts_with('→') => "(",
        line if line.starts_with("failed") => ")",
        _ => "",
    };
    assert_eq!(ran.stderr.lines().map(mark).collect::<String>(), "(((((((())))))))(())()()()");
}

#[test]
fn results_are_in_call_order_and_a_read_never_passes_a_change() {
    let loom = workspace();
    let names: Vec<_> = (0..20).map(|number| number.to_string()).collect();
    for (name, size) in names.iter().zip([50_000, 1].iter().cycle()) {
        loom.write_file(&format!("work/{name}"), format!("{name}\n{}", "x".repeat(*size)));
    }
    let mut all: Vec<_> = names.iter().map(|name| read(name)).collect();
    all.extend([read("file"), command("sleep 0.2; printf new > file"), read("file")]);
    let model = calls(all);
    finish(&mut agent(&loom, &model, &["--window", "1000000", "-p", "Go."])).ok();
    let results = model.last().results();
    let first_lines: Vec<_> = results.iter().map(|result| result.lines().next().unwrap()).collect();
    assert_eq!(first_lines[..20], names);
    assert_eq!(first_lines[20..], ["kept", "[no output]", "new"]);
}

#[test]
fn an_edit_needs_one_match_in_a_file_as_it_was_read() {
    let loom = workspace();
    loom.write_file("work/text", b"aaa\r\nb\r\n\xff\r\n");
    let model = calls([
        edit("text", "b", "c"),
        read("text"),
        edit("text", "aa", "c"),
        edit("text", "z", "c"),
        edit("./text", "a\nb", "a\nc"),
        command("echo d >> text"),
        edit("text", "c", "e"),
    ]);
    let expected =
        ["not read it", "aaa", "more than once", "not in it", "Edited", "", "has changed"];
    assert_each_holds(&results(&loom, &model), &expected);
    assert_eq!(fs::read(loom.path("work/text")).unwrap(), b"aaa\r\nc\r\n\xff\r\nd\n");
}

#[test]
fn a_wrong_call_is_told_what_is_wrong() {
    let loom = workspace();
    shell(&loom, &[], r"cd work; mkfifo pipe; printf 'a\0b' > binary; seq 9 > lines").ok();
    let model = calls([
        ("multi_tool_use.parallel", json!({})),
        ("bash", json!({"cmd": "true"})),
        ("read", json!({"path": 7})),
        read("missing"),
        read("."),
        read("pipe"),
        read("binary"),
        ("read", json!({"path": "lines", "offset": 10})),
        ("read", json!({"path": "lines", "offset": 8, "limit": 5})),
        write("pipe", "x"),
    ]);
    let expected = [
        "The tools are bash, read",
        "unknown field `cmd`",
        "path: invalid type",
        "Cannot read missing",
        "Cannot read .",
        "Cannot read pipe",
        "not UTF-8 text",
        "ends at line 9",
        "[lines 8 to 9 of 9]\n8\n9\n",
        "Cannot write pipe",
    ];
    assert_each_holds(&results(&loom, &model), &expected);
}

#[test]
fn a_call_that_has_failed_three_times_is_refused_until_something_changes() {
    let (loom, failing) = (workspace(), bash("echo ran >> count; exit 3"));
    let mut replies = vec![failing.clone(); 5];
    replies.extend([call("write", json!({"path": "fix", "content": ""})), failing]);
    let (ran, refused) = ("status 3", "has failed three times");
    assert_each_holds(
        &results(&loom, &Provider::with(replies)),
        &[ran, ran, ran, refused, refused, "Wrote", ran],
    );
    assert_eq!(contents(&loom, "work/count"), "ran\n".repeat(4));
    assert!(loom.list("event_type=distress").is_empty());
}

#[test]
fn a_long_result_keeps_its_head_and_its_tail_and_says_so() {
    let loom = workspace();
    let model = calls([command("seq 200000 | tee long"), read("long")]);
    for result in results(&loom, &model) {
        assert!((60 << 10..=64 << 10).contains(&result.len()), "{}", result.len());
        assert!(result.contains("1\n2\n3\n") && result.ends_with("\n200000\n"));
        assert!(result.contains("left out"));
    }
}

#[test]
fn a_command_that_overruns_is_ended_with_all_that_it_started() {
    let loom = workspace();
    let script = "flock file sleep 600 & echo begun; sleep 600";
    let model = calls([("bash", json!({"command": script, "timeout": 2}))]);
    assert_each_holds(&results(&loom, &model), &["begun\n["]);
    eventually("its children are gone", || !is_held(&loom));
}

#[test]
fn what_needs_approval_is_refused_by_name_when_nobody_can_give_it() {
    let loom = workspace();
    configure(&loom, "entity", json!({"needs_approval": {"publishing": ["git push", "touch"]}}));
    let model = calls([
        command("cd . && git -C . push origin main"),
        command("env touch new"),
        command("git --version"),
    ]);
    let expected =
        ["publishing (git push) needs a person's approval", "publishing (touch)", "git version"];
    assert_each_holds(&results(&loom, &model), &expected);
    shell(&loom, &["exec", "--entity", "cairn", "--root", "work"], "touch new")
        .fails(125, "publishing");
    assert!(!loom.path("work/new").exists());
    let refusals = loom.list("event_type=exec.refused");
    let checks: Vec<_> =
        refusals.iter().map(|refusal| text_of(&refusal["context"]["check"])).collect();
    assert_eq!(checks, ["approval"; 3]);
}

#[test]
fn a_file_that_the_model_has_not_seen_is_saved_before_it_is_replaced() {
    let loom = workspace();
    loom.write_file("work/other", "kept");
    let model = calls([write("file", "x"), write("file", "y"), read("other"), write("other", "x")]);
    let results = results(&loom, &model);
    assert_eq!(
        results.iter().map(|it| it.contains("to restore")).collect::<Vec<_>>(),
        [true, false, false, false]
    );
    shell(&loom, &[], &text_of(&loom.list("event_type=snapshot")[0]["context"]["restore"])).ok();
    assert_eq!(contents(&loom, "work/file"), "kept");
}

#[test]
fn allow_narrows_the_tools_and_allow_write_widens_the_sandbox() {
    let loom = workspace();
    loom.write_file("outside/file", "");
    let model = calls([command("touch ran"), write("../outside/file", "x")]);
    let flags = ["--allow", "Write, read", "--allow-write", "../outside", "-p", "Go."];
    finish(&mut agent(&loom, &model, &flags)).ok();
    assert_each_holds(&model.last().results(), &["The tools are read, write.", "Wrote"]);
    assert_eq!(items(&model.last().body["tools"]).len(), 2);
    finish(&mut agent(&loom, &model, &["--allow", "reed", "-p", "Go."]))
        .fails(2, "no tool \"reed\"");
}

#[test]
fn it_is_given_each_agents_md_of_the_checkout_and_no_key_by_that_name() {
    let (loom, model) = (workspace(), Provider::with([]));
    let utf16 = "\u{feff}Use tabs, naïvely.".encode_utf16().flat_map(u16::to_le_bytes);
    loom.write_file("work/AGENTS.md", utf16.collect::<Vec<_>>());
    loom.write_file("work/web/AGENTS.md", "Use pnpm.");
    loom.write_file("AGENTS.md", "Not the project's.");
    shell(&loom, &[], "git init -q work").ok();
    let mut command = agent(&loom, &model, &["-p", "Go."]);
    finish(command.current_dir(loom.path("work/web")).env_remove("LOOM_ENTITY")).ok();
    let told = model.last().told();
    assert!(
        told.find("Use tabs, naïvely.").unwrap() < told.find("Use pnpm.").unwrap()
            && !told.contains("Not the")
    );
    assert_eq!(loom.list("event_type=prompt")[0]["source"], "loom-agent");

    loom.write_file(".ssh/id", "the key itself");
    shell(&loom, &[], "ln -sf ../.ssh/id work/AGENTS.md").ok();
    work(&loom, &model, Wire::OpenAi).fails(0, "Cannot read AGENTS.md");
    assert!(!model.last().told().contains("the key itself"));
}

#[test]
fn sessions_gives_each_ones_vitals_and_cost() {
    let loom = workspace();
    let mut first = agent(
        &loom,
        &calls([command("true"), command("false")]),
        &["--prices", "100,100", "-p", "Mend the relay."],
    );
    let first = finish(first.arg("--json")).json();
    let cost = format!("cost ${:.2}, scripted", first["spending"]["cost_usd"].as_f64().unwrap());
    let model = calls([
        ("sessions", json!({})),
        ("sessions", json!({"id": first["session_id"]})),
        ("sessions", json!({"id": "none"})),
    ]);
    let results = results(&loom, &model);
    assert_each_holds(&results, &["(this one)", &cost, "no such session"]);
    assert!(
        results[1].contains("1 prompt, 2 calls (1 failed)")
            && results[1].ends_with("> Mend the relay.\n"),
        "{results:?}"
    );
}

#[test]
fn a_script_gives_its_task_by_flag_or_on_standard_input_and_gets_only_answers() {
    let loom = workspace();
    let model = Provider::new(|asked| match asked.step() {
        0 => Reply::Turn("Let me see.".into(), vec![read("file")]),
        step => say(&format!("Answer {step}\u{1b}[2J")),
    });
    let ran = run(&mut agent(&loom, &model, &["-p", "-"]), b"One task\nin two lines\n");
    ran.fails(0, "Let me see.");
    assert!(ran.stdout.starts_with("Answer 1") && !ran.stdout.contains('\u{1b}'), "{ran:?}");
    assert!(model.last().told().ends_with("One task\nin two lines"));

    let answers = run(&mut agent(&loom, &model, &[]), b"First\n\nSecond\n").ok();
    assert_eq!(
        answers.lines().map(|line| &line[..8]).collect::<Vec<_>>(),
        ["Answer 1", "Answer 2"]
    );

    let asked = model.asked().len();
    run(&mut agent(&loom, &model, &["-p", "-"]), b" \n").fails(2, "the task is empty");
    finish(&mut agent(&loom, &model, &[])).fails(2, "give a task with -p");
    assert_eq!(model.asked().len(), asked);
}
