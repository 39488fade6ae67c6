//! Whether calls passed, and what is kept of them.

use serde_json::{Value, json};

use super::{Transcript, rollout, threads};
use crate::harness::{Loom, each, text_of};

#[test]
fn a_thread_claims_a_pass_only_on_evidence() {
    let loom = Loom::running();
    for (session, command, output, has_passed) in [
        ("failing", "pnpm test 2>&1 | tail -5", "Tests  3 failed | 9 passed (12)", false),
        ("silent", "pnpm test 2>&1 | tail -1", "", false),
        ("hidden", "pnpm test || true", "", false),
        ("cut", "pnpm test | head -3", "> vitest\nTests  12 passed (12)", false),
        ("counted", "pnpm test 2>&1 | tail -5", "Tests  12 passed (12)", true),
        ("plain", "pnpm test", "", true),
    ] {
        let mut transcript = Transcript::new(session);
        transcript.ask("Mend the cart");
        transcript.run("pnpm test", "Exit code 1\nFAIL cart.test.ts");
        transcript.edit("cart.ts");
        transcript.run(command, output);
        transcript.import(&loom);
        let thread = threads(&loom, session);
        assert_eq!(thread.contains("Then passed"), has_passed, "{thread}");
        assert!(has_passed || !thread.contains("Fixed by"), "{thread}");
    }
    let call = loom.list("session_id=failing&event_type=tool_call").remove(0);
    assert_eq!(
        (&call["context"]["outcome"], &call["context"]["failed"]),
        (&json!("failed"), &json!(true))
    );
}

#[test]
fn a_request_that_answers_with_an_error_has_not_passed_and_a_log_that_names_one_has_not_failed() {
    let (loom, mut transcript) = (Loom::running(), Transcript::new("s"));
    transcript.ask("Is the relay up?");
    transcript.run("curl -s localhost:9/health", "Exit code 7");
    transcript.run("curl -s localhost:9/health", "{'error': 'no such route'}");
    transcript
        .run("tail -3 build.log", "error[E0308]: mismatched types\ntest result: FAILED. 1 failed");
    transcript.import(&loom);
    let thread = threads(&loom, "s");
    assert!(!thread.contains("Then passed") && !thread.contains("Failed: Bash: tail"), "{thread}");
    assert_eq!(loom.list("event_type=tool_call")[0]["context"]["failed"], false);
}

#[test]
fn a_slow_codex_command_is_one_call_with_its_real_end() {
    let item = |payload| ("response_item", payload);
    let call = |id, name, arguments: Value| {
        item(
            json!({"type": "function_call", "name": name, "call_id": id, "arguments": arguments.to_string()}),
        )
    };
    let result = |id, state, text| {
        let output = format!("Wall time: 1 seconds\nProcess {state}\nOutput:\n{text}");
        item(json!({"type": "function_call_output", "call_id": id, "output": output}))
    };
    let start = [
        ("event_msg", json!({"type": "user_message", "message": "Run the tests"})),
        call("a", "exec_command", json!({"cmd": "make test"})),
        result("a", "running with session ID 7", "compiling\n"),
        call("b", "write_stdin", json!({"session_id": 7, "chars": ""})),
    ];
    let polled = result("b", "exited with code 2", "login_test failed");
    let execution = json!({"type": "CommandExecution", "id": "a", "command": ["sh", "-lc", "make test"], "exit_code": 2, "aggregated_output": "compiling\nlogin_test failed"});
    let told = ("event_msg", json!({"type": "item_completed", "item": execution}));
    for end in [vec![polled.clone()], vec![told, polled]] {
        let loom = Loom::running();
        loom.pipe(&["import", "-"], rollout(&[&start[..], &end].concat())).ok();
        let [call] = &loom.list("event_type=tool_call")[..] else { panic!("{:?}", loom.list("")) };
        assert_eq!(call["context"]["outcome"], "failed");
        assert_eq!(call["raw"]["output"], "Exit code 2\ncompiling\nlogin_test failed");
    }
    let loom = Loom::running();
    let never_ends = ("event_msg", json!({"type": "task_started", "turn_id": "t2"}));
    loom.pipe(&["import", "-"], rollout(&[&start[..3], &[never_ends]].concat())).ok();
    assert_eq!(loom.list("event_type=tool_call")[0]["context"]["outcome"], "unknown");
}

#[test]
fn a_result_is_kept_whole_without_pictures_or_looms_own_words() {
    let (loom, mut transcript) = (Loom::running(), Transcript::new("s"));
    loom.write_file("edge/s/tool-results/1.txt", "the start, and the very end");
    loom.write_file("edge/private.txt", "not a result");
    for path in ["/gone/s/tool-results/1.txt", &loom.path("edge/private.txt").display().to_string()]
    {
        let preview = format!(
            "<persisted-output>\nOutput too large. Full output saved to: {path}\n\nthe start"
        );
        transcript.run("make report", &preview);
    }
    let picture = format!("took data:image/png;base64,{} of the page", "iVBO".repeat(30_000));
    transcript.call("mcp__browser__screenshot", &json!({}), &picture, false);
    loom.run(&["append", "--source", "atlas", "the relay listens on 48213"]).ok();
    let recalled = loom.run(&["log"]).ok();
    transcript
        .run("git status -s; loom log; make", &format!(" M cart.ts\n{recalled}make: all is built"));
    loom.write_file("edge/s.jsonl", transcript.text());
    loom.run(&["import", "edge/s.jsonl"]).ok();

    let calls = loom.list("order=asc&event_type=tool_call");
    let outputs: Vec<_> = calls.iter().map(|call| text_of(&call["raw"]["output"])).collect();
    assert_eq!(outputs[0], "the start, and the very end");
    assert!(!outputs[1].contains("not a result"));
    assert!(outputs[2].len() < 100 && outputs[2].ends_with("of the page"), "{}", outputs[2]);
    let mixed = &outputs[3];
    assert!(
        mixed.contains("M cart.ts") && mixed.contains("all is built") && !mixed.contains("48213"),
        "{mixed}"
    );
}

#[test]
fn files_that_a_command_writes_are_listed_and_found_from_any_folder() {
    let (loom, mut transcript) = (Loom::running(), Transcript::new("s"));
    transcript.folder = loom.repository("edge", "git@example.com:acme/edge");
    loom.write_file("edge/src/cart.ts", "");
    transcript.ask("Rename the total");
    transcript.run("cd src && sed -i 's/total/sum/' cart.ts", "");
    transcript.run("cat > docs/cart.md <<'END'\nsum > total\nEND", "");
    transcript.run("sed -n 1p README.md > /dev/null", "");
    transcript.import(&loom);
    assert!(threads(&loom, "s").contains("Changed: src/cart.ts, docs/cart.md\n"));

    let found = |folder, filter: &[&str]| {
        let listed =
            loom.run_in(folder, &[&["log", "--json", "--level", "0"], filter].concat()).json();
        listed["entries"].as_array().unwrap().len()
    };
    assert_eq!(found(".", &["--file", "src/cart.ts"]), 1);
    assert_eq!(found("edge/src", &["--file", "cart.ts"]), 1);
    assert_eq!(found("edge", &["--file", "src"]), 1);
    assert_eq!((found(".", &["--file", "*/cart.*"]), found(".", &["--file", "README.md"])), (2, 0));
    assert_eq!((found(".", &["--branch", "main"]), found(".", &["--branch", "spike/*"])), (4, 0));
    assert_eq!(loom.search("total", "file=docs/cart.md&level=0").len(), 1);

    loom.run(&["redact", "--session", "s", "--file", "docs/cart.md", "--yes"]).ok();
    assert_eq!(found(".", &[]), 3);
}

#[test]
fn old_rollouts_are_read_and_a_file_that_yields_nothing_is_an_error() {
    let said = |role, text| json!({"type": "message", "role": role, "content": [{"text": text}]});
    let items = [
        said("user", "<environment_context>\n<cwd>/srv/edge</cwd>\n</environment_context>"),
        said("user", "Mend the login page"),
        said("assistant", "Mended."),
    ];
    let header = json!({"id": "s", "timestamp": "2025-06-01T09:00:00Z", "instructions": null});
    let unwrapped = [&[header, json!({"record_type": "state"})][..], &items].concat();
    let unwrapped: Vec<_> = unwrapped.iter().map(Value::to_string).collect();
    for text in [rollout(&items.map(|item| ("response_item", item))), unwrapped.join("\n")] {
        let loom = Loom::running();
        loom.pipe(&["import", "-"], text).ok();
        let entries = loom.list("order=asc&project=/srv/edge");
        assert_eq!(each(&entries, "content"), ["Mend the login page", "Mended."]);
    }

    let loom = Loom::running();
    loom.write_file("old/empty.jsonl", rollout(&[]));
    loom.run(&["import", "old/empty.jsonl"]).fails(1, "has no prompt, reply or call");
    loom.run(&["import", "old"]).fails(1, "has no prompt, reply or call");
}

#[test]
fn an_outlier_among_ticks_keeps_its_line() {
    let loom = Loom::running();
    let tick = |rows| json!({"source": "etl", "event_type": "cron_tick", "session_id": "s", "project": "p", "content": format!("wrote {rows} rows")});
    loom.store([5000, 0, 5100].map(tick).to_vec());
    let thread = threads(&loom, "s");
    assert!(thread.contains("wrote 0 rows\n") && thread.contains("5100 rows (×2"), "{thread}");
    assert!(loom.run(&["lens", "cairn", "--project", "p"]).ok().contains("wrote 0 rows"));
}
