use loom_schemas::LineKind;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

/// Completes each sketch into a stored entry, a second after the one before.
fn entries(sketches: impl IntoIterator<Item = Value>) -> Vec<Entry> {
    let complete = |(seq, sketch): (i64, Value)| {
        let time = Timestamp::from_second(seq).unwrap();
        let mut entry = json!({
            "turn_id": format!("e{seq}"), "seq": seq, "source": "cairn", "event_type": "note",
            "runtime": "raw", "ts_utc": time, "received_utc": time, "level": 0, "session_id": "s",
            "verified": false, "hash": Hash::default(),
        });
        entry.as_object_mut().unwrap().extend(sketch.as_object().unwrap().clone());
        serde_json::from_str(&entry.to_string()).unwrap()
    };
    (1..).zip(sketches).map(complete).collect()
}

fn weave(entries: &[Entry]) -> Vec<Thread> {
    let mut weaver = Weaver::default();
    let mut threads: Vec<_> = entries.iter().filter_map(|entry| weaver.push(entry)).collect();
    threads.extend(weaver.finish());
    threads
}

fn said(event_type: &str, content: &str) -> Value {
    json!({"event_type": event_type, "content": content})
}

fn call(command: &str, output: &str, context: Value) -> Value {
    let mut call = said("tool_call", command);
    call["raw"] =
        json!({"input": {"command": command.trim_start_matches("Bash: ")}, "output": output});
    call["context"] = context;
    call
}

#[test]
fn a_thread_tells_the_story_of_a_task() {
    let threads = weave(&entries([
        said("prompt", "The login page returns 502. Find out why."),
        said("model_response", "Let me look."),
        call(
            "nginx -t",
            "Exit code 1\nreading\nnginx: [emerg] cannot load certificate",
            json!({"failed": true}),
        ),
        call("edit edge.conf", "ok", json!({"files": ["/etc/nginx/edge.conf"]})),
        call("nginx -t", "syntax is ok", json!({})),
        said("model_response", "The path was wrong. Shall I commit?"),
        said("prompt", "yes, go on"),
        call("git commit -am 'Mend path'", "[main 1a2b3c4] Mend path\n 1 file changed", json!({})),
        said("model_response", "Committed.\n\n---\n\nThe page loads again."),
        said("prompt", "Now rotate the logs"),
    ]));
    assert_eq!(
        threads[0].content(),
        "Asked: The login page returns 502. Find out why.\n\
         Failed: nginx -t\n  → nginx: [emerg] cannot load certificate\n\
         Changed: /etc/nginx/edge.conf\n\
         Then passed: nginx -t\n\
         Said: The path was wrong.\n\
         Asked: yes, go on\n\
         Published: [main 1a2b3c4] Mend path\n\
         Ended: Committed.\n  The page loads again.\n\
         (9 entries, 4 tool calls, 1 failed)"
    );
    assert_eq!(threads[1].content(), "Asked: Now rotate the logs\n(1 entry, no closing reply)");
}

#[test]
fn a_thread_keeps_reasons_and_fixes_and_drops_chatter() {
    let threads = weave(&entries([
        said("prompt", "Make the build pass"),
        said("model_response", "Sure! Let me look around first."),
        call("Bash: pwd", "/srv/edge", json!({})),
        call("Bash: grep -r zlib .", "Exit code 1", json!({"failed": true})),
        call("Bash: make 2>&1 | tail", "zlib.h: no such file", json!({"failed": true})),
        said(
            "model_response",
            "I see. We take the system's zlib, because the vendored one is stale. Let me try.",
        ),
        call("Bash: apt-get install zlib1g-dev", "done", json!({})),
        call("Bash: ls", "Makefile", json!({})),
        call("Bash: make", "ok", json!({})),
        said(
            "model_response",
            "Perfect! It builds. Here's what I did:\n## Summary\n| a | b |\nRun it so:\n```\nmake\n```",
        ),
        json!({"event_type": "drift", "content": "left the checklist", "context": {"drift_delta": "skipped step 3"}}),
    ]));
    assert_eq!(
        threads[0].content(),
        "Asked: Make the build pass\n\
         Failed: Bash: make 2>&1 | tail\n  → zlib.h: no such file\n\
         Why: We take the system's zlib, because the vendored one is stale.\n\
         Fixed by: Bash: apt-get install zlib1g-dev\n\
         Then passed: Bash: make\n\
         Ended: It builds.\n\
         [drift] left the checklist\n  skipped step 3\n\
         (11 entries, 6 tool calls, 1 failed)"
    );
}

#[test]
fn repeats_take_one_line_and_hide_nothing_rare() {
    let ticks = (0..700).map(|n| said("cron_tick", &format!("backup {n} ok")));
    let threads =
        weave(&entries([said("drift", "skipped the checklist")].into_iter().chain(ticks)));
    assert_eq!(
        threads.iter().map(Thread::content).collect::<Vec<_>>(),
        [
            "[drift] skipped the checklist\n[cron_tick] backup 498 ok (×499, figures vary)\n(500 entries)",
            "[cron_tick] backup 699 ok (×201, figures vary)\n(201 entries)"
        ]
    );
}

#[test]
fn every_failure_is_cited_but_a_repeat_is_listed_once() {
    let threads =
        weave(&entries(vec![call("make", "error: no rule", json!({"failed": true})); 30]));
    let failures = threads[0].lines().iter().filter(|line| line.kind == LineKind::Failed);
    assert_eq!(failures.count(), 30);
    assert_eq!(
        threads[0].content(),
        "Failed: make (×30)\n  → error: no rule\n(30 entries, 30 tool calls, 30 failed)"
    );

    let make = |failed| call("make", "error: no rule", json!({"failed": failed}));
    let relapse = weave(&entries([true, false, true].map(make)))[0].content().to_owned();
    assert!(relapse.contains("Then passed: make\nFailed: make"), "{relapse}");
}

#[test]
fn folding_keeps_the_odd_one_out_and_the_last_state() {
    let content = |sketches: Vec<Value>| weave(&entries(sketches))[0].content().to_owned();
    let check = |status| said("cron_tick", &format!("check returned {status}"));
    assert_eq!(
        content([200, 503, 200].map(check).into()),
        "[cron_tick] check returned 503\n[cron_tick] check returned 200 (×2)\n(3 entries)"
    );
    assert_eq!(
        content(["locked", "unlocked", "locked"].map(|state| said("coordination", state)).into()),
        "[coordination] unlocked\n[coordination] locked (×2)\n(3 entries)"
    );
    let drift =
        |delta| json!({"event_type": "drift", "content": "off", "context": {"drift_delta": delta}});
    assert_eq!(
        content([json!(0.1), json!({"tone": 0.9})].map(drift).into()),
        "[drift] off (delta 0.1)\n[drift] off (delta {\"tone\":0.9})\n(2 entries)"
    );
    let acks = (0..60).map(|n| said("coordination", &format!("ack ticket {n}")));
    let busy = content([said("coordination", "freeze deploys")].into_iter().chain(acks).collect());
    assert!(busy.contains("freeze deploys") && busy.ends_with("21 events not listed)"), "{busy}");
}

#[test]
fn an_outlier_among_ticks_keeps_its_line() {
    let ticks = [5000, 0, 5100].map(|rows| said("cron_tick", &format!("wrote {rows} rows")));
    assert_eq!(
        weave(&entries(ticks))[0].content(),
        "[cron_tick] wrote 0 rows\n[cron_tick] wrote 5100 rows (×2, figures vary)\n(3 entries)"
    );
}

#[test]
fn a_fix_is_named_only_if_nothing_else_was_changed() {
    let content = |between: &[&str]| {
        let steps = between.iter().map(|command| call(command, "", json!({})));
        let failure = call("make test", "no such file", json!({"failed": true}));
        let all = [failure].into_iter().chain(steps).chain([call("make test", "", json!({}))]);
        weave(&entries(all))[0].content().to_owned()
    };
    assert!(content(&["ls", "mkdir out"]).contains("Fixed by: mkdir out\nThen passed"));
    for between in [&["mkdir out", "chmod +x run"][..], &["git stash"], &["cat Makefile"]] {
        let content = content(between);
        assert!(content.contains("Then passed") && !content.contains("Fixed"), "{content}");
    }
}

#[test]
fn a_nudge_says_little_else() {
    for nudge in [
        "please continue",
        "是的，继续",
        "no, the other one",
        "yes, go on and commit all of that work",
        "2",
        "fix it",
    ] {
        assert!(subject::is_trivial(nudge), "{nudge}");
    }
    for task in ["add a logo on the page", "ok now migrate the billing database", "add retry logic"]
    {
        assert!(!subject::is_trivial(task), "{task}");
    }
}

#[test]
fn recalled_text_is_not_quoted_again() {
    let recalled =
        &format!("{}> error: the old secret plan\n</loom-memory>", loom_schemas::text::RECALL_OPEN);
    let threads = weave(&entries([
        said("prompt", &format!("{recalled}\nWhat next?")),
        said("tool_call", recalled),
        call("loom lens cairn", recalled, json!({"failed": true})),
        json!({"raw": {"entries": [{"content": "the old secret plan"}], "text": recalled}}),
    ]));
    assert!(threads[0].content().starts_with("Asked: What next?"));
    assert!(!Json::of(threads[0].lines()).text().contains("secret plan"));
}

fn any_sketch() -> impl Strategy<Value = Value> {
    let text = || {
        prop_oneof![
            "\\PC{1,40}",
            "(\\PC{0,300}[\n\r\u{2028}]){1,6}x",
            "yes|error: no|ok",
            "(Let me see\\. |Great! |It is so because of \\PC{20,90}[.?。] |é\\. |\n|```){1,9}x"
        ]
    };
    let kinds =
        prop::sample::select(&["prompt", "model_response", "tool_call", "cron_tick", "note"][..]);
    (
        kinds,
        prop::option::of(text()),
        text(),
        text(),
        any::<bool>(),
        prop::collection::vec(text(), 0..2),
    )
        .prop_map(|(kind, content, input, output, failed, files)| {
            json!({
                "event_type": kind, "content": content, "raw": {"input": input, "output": output},
                "context": {"failed": failed, "files": files},
            })
        })
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn threads_cover_all_quote_verbatim_and_can_be_resumed(sketches in prop::collection::vec(any_sketch(), 1..30)) {
        let entries = entries(sketches);
        let threads = weave(&entries);
        let covered: Vec<_> = threads.iter().flat_map(Thread::refs).collect();
        prop_assert_eq!(covered, entries.iter().map(|entry| &entry.turn_id).collect::<Vec<_>>());

        let mut start = 0;
        for (at, thread) in threads.iter().enumerate() {
            prop_assert_eq!(&weave(&entries[start..]), &threads[at..]);
            let covered = &entries[start..start + thread.refs().len()];
            for line in thread.lines() {
                let source = Json::of(covered.iter().find(|entry| entry.turn_id == line.turn_id).unwrap());
                prop_assert!(!line.text.is_empty() && source.strings().any(|text| text.contains(&line.text)));
            }
            start += covered.len();
        }
    }
}
