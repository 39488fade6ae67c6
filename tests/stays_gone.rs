//! What is taken back does not return from a queue, a fork, a summary or a second telling.

use std::path::PathBuf;

use serde_json::json;

use crate::{
    harness::{Loom, each, text_of},
    session::Session,
    take_back::{current, note, survives_a_rebuild, traces},
};

#[track_caller]
fn assert_gone(loom: &Loom, word: &str) {
    assert_eq!(traces(loom, word), Vec::<PathBuf>::new());
}

fn last_prompt(loom: &Loom) -> String {
    text_of(&loom.list("event_type=prompt")[0]["turn_id"])
}

#[test]
fn a_whole_file_is_found_however_it_was_numbered_or_folded() {
    let file = "# ours\nRELAY=zq7xk2mp9v\nPORT=5432\nBACKUP=\"t4lw8zq7xk\"\n";
    for given in [file.to_owned(), format!("\u{feff}{}", file.replace('\n', "\r\n"))] {
        let loom = Loom::running();
        loom.store(json!([
            note("numbered", "     1→# ours\n     2→RELAY=zq7xk2mp9v\n     3→PORT=5432\n     4→BACKUP=\"t4lw8zq7xk\""),
            note("folded", "It has RELAY=zq7xk2mp9v PORT=5432 BACKUP=t4lw8zq7xk"),
            note("apart", "it listens on 5432"),
        ]));
        loom.weave();
        let ran = loom.pipe(&["redact", "--text", "-"], given);
        ran.fails(0, "Looking for:");
        assert!(ran.stderr.contains("RELAY") && !ran.stderr.contains("k2mp9v"), "{ran:?}");
        assert_gone(&loom, "zq7xk2mp9v");
        assert_gone(&loom, "t4lw8zq7xk");
        assert_eq!(loom.get("/v1/entries/apart")["content"], "it listens on 5432");
    }
}

#[test]
fn without_its_middle_a_chain_of_corrections_still_ends_in_the_last() {
    for verb in ["retract", "redact"] {
        let mut loom = Loom::running();
        let correct =
            |id, old| json!({"turn_id": id, "source": "atlas", "content": id, "supersedes": [old]});
        loom.store(json!([note("a", "a"), correct("b", "a"), correct("c", "b")]));
        loom.run(&[verb, "b"]).ok();
        assert_eq!(current(&loom), ["c"]);
        survives_a_rebuild(&mut loom);
        loom.run(&[verb, "c"]).ok();
        assert_eq!(current(&loom), ["a"]);
    }
}

#[test]
fn a_redacted_sessions_queued_entries_go_and_latecomers_are_erased_as_they_arrive() {
    let mut loom = Loom::running();
    let waiting = |session: &str, content: &str| json!({"source": "atlas", "session_id": session, "ts_utc": "2026-01-01", "content": content});
    loom.store(waiting("s", "a wombat"));
    let lines = format!("{}\n{}\n", waiting("s", "wombat two"), waiting("other", "kept"));
    loom.write_file("home/queue/atlas/2026-01-01.jsonl", lines);
    loom.run(&["redact", "--session", "s"]).fails(0, "Erased 1 line");
    assert_gone(&loom, "wombat");
    loom.run(&["queue", "flush"]).ok();
    survives_a_rebuild(&mut loom);

    let late = loom.store(waiting("s", "a wombat from afar"));
    assert!(text_of(&late["results"][0]["warning"]).contains("erased"));
    loom.store(json!({"source": "atlas", "session_id": "s", "content": "new work"}));
    assert_gone(&loom, "wombat");
    assert_eq!(each(&loom.list("after=0&level=0"), "content"), ["kept", "new work"]);
}

#[test]
fn a_summary_goes_with_the_prompt_that_it_may_quote() {
    let loom = Loom::running();
    let session = Session::new(&loom, "claude-code", "s", "/srv/edge");
    let summary = |text| json!({"compact_summary": text});
    session.start("startup");
    session.prompt("The codename is wombat");
    session.tell("PostCompact", &summary("They call it wombat."));
    loom.run(&["redact", &last_prompt(&loom)]).ok();
    assert_gone(&loom, "wombat");

    // The runtime still has the prompt, and sums it up again.
    session.tell("PostCompact", &summary("It is still wombat."));
    session.tell("SessionEnd", &json!({}));
    assert_gone(&loom, "wombat");
    assert!(
        !Session::new(&loom, "claude-code", "next", "/srv/edge")
            .start("startup")
            .contains("wombat")
    );
}

/// Imports a Claude Code session whose prompts come a minute apart, from the start of `day`.
fn import(loom: &Loom, session: &str, day: &str, prompts: &[&str]) {
    let record = |(n, text): (usize, &&str)| {
        let time = format!("{day}T00:0{n}:00Z");
        json!({"type": "user", "uuid": n.to_string(), "sessionId": session, "cwd": "/srv/edge", "timestamp": time, "message": {"content": text}})
    };
    let lines: Vec<_> =
        prompts.iter().enumerate().map(record).map(|record| record.to_string()).collect();
    loom.pipe(&["import", "-"], lines.join("\n")).ok();
}

#[test]
fn no_fork_of_a_session_keeps_a_prompt_or_brings_it_back() {
    for by_text in [false, true] {
        let loom = Loom::running();
        import(&loom, "earlier fork", "2026-03-05", &["It is wombat"]);
        import(&loom, "parent", "2026-03-05", &["It is wombat"]);
        let id = last_prompt(&loom);
        loom.pipe(
            &if by_text { ["redact", "--text", "-"] } else { ["redact", "--", &id] },
            "wombat",
        )
        .ok();
        import(&loom, "fork", "2026-03-05", &["It is wombat", "Go on"]);
        let summary = json!({"compact_summary": "It was wombat."});
        Session::new(&loom, "claude-code", "fork", "/srv/edge").tell("PostCompact", &summary);
        assert_gone(&loom, "wombat");
        assert_eq!(each(&loom.list("event_type=prompt&session_id=fork"), "content"), ["Go on"]);
    }
}

#[test]
fn the_same_words_on_another_day_are_no_fork() {
    let loom = Loom::running();
    let prompts = ["Run the tests and fix what fails"];
    import(&loom, "new", "2026-03-05", &prompts);
    loom.run(&["redact", "--session", "new"]).ok();
    import(&loom, "old", "2026-03-04", &prompts);
    assert_eq!(each(&loom.list("event_type=prompt"), "content"), prompts);
}

#[test]
fn an_entry_that_is_redacted_while_it_waits_keeps_its_id_taken() {
    let mut loom = Loom::running();
    let line = note("waiting", "wombat").to_string() + "\n";
    loom.write_file("home/queue/atlas/2026-01-01.jsonl", &line);
    loom.run(&["redact", "waiting"]).ok();
    loom.restart();
    assert_eq!(loom.store(note("waiting", "wombat"))["duplicate"], 1);
    assert_gone(&loom, "wombat");
}

#[test]
fn an_entity_erases_only_its_own_queue_with_a_project() {
    let loom = Loom::running();
    let token = loom.token("cairn");
    for entity in ["atlas", "cairn"] {
        let line = json!({"project": "edge", "content": format!("from {entity}")});
        loom.write_file(&format!("home/queue/{entity}/2026-01-01.jsonl"), format!("{line}\n"));
    }
    loom.run(&["redact", "--project", "edge", "--yes", "--token", &token]).ok();
    assert_eq!(
        ["from atlas", "from cairn"].map(|text| loom.files_holding("home", text).len()),
        [1, 0]
    );
}

#[test]
fn the_command_that_redacts_a_text_is_not_stored() {
    let loom = Loom::running();
    let session = Session::new(&loom, "claude-code", "s", "/srv/edge");
    for command in
        ["echo wombat | loom redact --text -", "/opt/bin/loom --json redact --text - <<< wombat"]
    {
        session.call("Bash", &json!({"command": command}), &json!("Erased 1 entry"));
    }
    session.tell("SessionEnd", &json!({}));
    assert_gone(&loom, "wombat");
}

#[test]
fn a_long_word_that_was_redacted_is_masked_when_it_is_written_again() {
    let mut loom = Loom::running();
    loom.store(note("first", "try correcthorsebattery"));
    loom.pipe(&["redact", "--text", "-"], "correcthorsebattery\n").ok();
    survives_a_rebuild(&mut loom);
    loom.store(note("again", "login --with=correcthorsebattery failed"));
    assert_eq!(loom.get("/v1/entries/again")["content"], "login --with=[masked] failed");
    assert_gone(&loom, "correcthorsebattery");
}

#[test]
fn a_thread_or_a_project_is_taken_back_after_asking() {
    let loom = Loom::running();
    let in_project = |id, project| json!({"turn_id": id, "source": "atlas", "session_id": project, "project": project, "content": id});
    loom.store(json!([
        in_project("a", "edge"),
        in_project("b", "edge"),
        in_project("c", "shop"),
        in_project("d", "blog")
    ]));
    loom.weave();
    let thread = text_of(&loom.list("level=1&project=edge")[0]["turn_id"]);
    for command in [&["retract", &thread][..], &["redact", "--project", "shop"]] {
        let before = current(&loom);
        loom.pipe(command, "n\n").fails(1, "nothing was changed");
        assert_eq!(current(&loom), before);
        loom.pipe(command, "y\n").ok();
    }
    assert_eq!(current(&loom), ["d"]);
    assert_eq!(each(&loom.list("level=1"), "project"), ["blog"]);
}

#[test]
fn the_same_command_with_another_result_is_no_fork() {
    let loom = Loom::running();
    for session in ["a", "b"] {
        let diff = json!(format!("the diff of {session}"));
        Session::new(&loom, "claude-code", session, "/srv/edge").call(
            "Bash",
            &json!({"command": "git diff"}),
            &diff,
        );
    }
    loom.run(&["redact", &text_of(&loom.list("session_id=a")[0]["turn_id"])]).ok();
    assert_eq!(each(&loom.list("level=0"), "session_id"), ["b"]);
}
