//! Credentials never reach a file.

use serde_json::{Value, json};

use crate::{
    harness::{Loom, each, items, run, text_of},
    mcp,
    session::Session,
    take_back::traces,
};

const PARTS: [&str; 3] = ["zq7xk2mp9vrt4lw8zq7x", "k2mp9vrt", "4lw8zq7xk2mp9vrt4lw8"];

/// A key with dots in it, built here so that no scanner takes this file for a leak.
fn key() -> String {
    format!("sk-ant-api03-{}", PARTS.join("."))
}

fn leaky() -> Value {
    let stringified = json!({"env": format!("PATH=/bin\n{}\n", key())}).to_string();
    json!({"turn_id": "leaky", "source": "cairn", "content": format!("used {}.", key()), "raw": stringified, "ts_utc": 0})
}

#[test]
fn a_key_is_in_no_file_whether_it_came_online_or_offline() {
    let mut loom = Loom::stopped();
    assert_eq!(loom.pipe(&["append", "-", "--json"], leaky().to_string()).json()["masked"], 2);
    assert!(
        PARTS.iter().all(|part| loom.files_holding("", part).is_empty()),
        "the queue holds none of it"
    );
    let refused = json!({"content": key(), "context": key()});
    loom.write_file(
        "home/queue/script/2026-01-01.jsonl",
        format!("{refused}\n{}\n", json!({"content": key()})),
    );

    loom.start_with(&["--no-weave"]);
    loom.run(&["queue", "flush"]).ok();
    assert_eq!(
        loom.store(leaky())["results"][0],
        json!({"turn_id": "leaky", "seq": 1, "status": "duplicate", "masked": 2})
    );
    mcp::call(&loom, "loom_append", json!({"source": "cairn", "content": key()})).unwrap();
    loom.post(
        "/v1/entities/cairn/lens",
        json!({"session_id": key(), "project": key(), "focus": key()}),
    );
    loom.post("/v1/retract", json!({"source": "script", "reason": key()}));
    let prompt = format!("{}{}", "x ".repeat(1985), key());
    loom.pipe(
        &["import", "-"],
        json!({"type": "user", "sessionId": "s", "message": {"content": prompt}}).to_string(),
    )
    .ok();
    loom.weave();
    loom.search(&key(), "");

    let entry = loom.get("/v1/entries/leaky");
    assert_eq!(
        [&entry["content"], &entry["raw"]],
        ["used [masked].", r#"{"env":"PATH=/bin\n[masked]\n"}"#]
    );
    for part in PARTS.into_iter().chain(["api03"]) {
        assert_eq!(traces(&loom, part), Vec::<std::path::PathBuf>::new());
    }
}

#[test]
fn an_operator_can_turn_masking_off() {
    let mut loom = Loom::stopped();
    loom.write_file("home/loom.toml", "mask = false");
    loom.run(&["append", "--source", "queued", &key()]).ok();
    run(loom.command(&["append", "--source", "insistent", &key()]).env("LOOM_NO_MASK", "0"), b"")
        .ok();
    loom.start();
    loom.run(&["queue", "flush"]).ok();
    assert_eq!(each(&loom.list("order=asc"), "content"), [key(), "[masked]".into()]);
}

#[track_caller]
fn assert_nowhere(loom: &Loom, secrets: &[&str]) {
    for secret in secrets {
        assert_eq!(
            loom.files_holding("home", secret),
            Vec::<std::path::PathBuf>::new(),
            "{secret}"
        );
    }
}

#[test]
fn an_env_file_that_a_tool_reads_keeps_its_names_and_loses_its_values() {
    let env = "DB_PASSWORD=Summer2026!\nSMTP_PASS=x7Kp2mQ9vL4z\nJWT_SECRET=my-own-jwt-key\n\
        PARTNER=plainword\nPORT=5432\nDEBUG=true\nDB_HOST=db.internal\n";
    let values = ["Summer2026!", "x7Kp2mQ9vL4z", "my-own-jwt-key", "plainword"];
    let mut loom = Loom::stopped();
    let read = |loom: &Loom, id, file: &str, content: &str| {
        let session = Session::new(loom, "claude-code", id, "/srv/edge");
        session.call("Read", &json!({"file_path": file}), &json!({"file": {"content": content}}));
    };
    read(&loom, "offline", "/srv/edge/.env", env);
    assert_nowhere(&loom, &values);
    loom.start();
    loom.run(&["queue", "flush"]).ok();
    read(&loom, "online", "/srv/edge/.env", &format!("\u{feff}{}", env.replace('\n', "\r\n")));
    let example = "DB_PASSWORD=your-password-here\nPARTNER=acme\n";
    read(&loom, "example", "/srv/edge/.env.example", example);

    assert_nowhere(&loom, &values);
    let output = |id| {
        text_of(&loom.list(&format!("session_id={id}&event_type=tool_call"))[0]["raw"]["output"])
    };
    let expected =
        values.iter().fold(env.to_owned(), |text, value| text.replace(value, "[masked]"));
    assert_eq!(output("offline").trim(), expected.trim());
    assert!(output("online").contains("PARTNER=[masked]\r\nPORT=5432"));
    assert_eq!(output("example").trim(), example.trim());
}

#[test]
fn the_password_of_a_failed_command_does_not_reach_the_next_agent() {
    let loom = Loom::running();
    let session = Session::new(&loom, "claude-code", "s", "/srv/edge");
    session.prompt("Look at the orders");
    for command in ["mysql -uroot -pS3cr3tPw shop", "curl -u admin:S3cr3tPw https://shop.example"] {
        let call = json!({"tool_name": "Bash", "tool_use_id": command.len().to_string(), "tool_input": {"command": command}, "error": "Exit code 1\nAccess denied"});
        session.tell("PostToolUseFailure", &call);
    }
    session.tell("SessionEnd", &json!({}));
    loom.weave();
    let briefing = Session::new(&loom, "codex", "next", "/srv/edge").start("startup");
    assert!(briefing.contains("admin:[masked]") && !briefing.contains("S3cr3tPw"), "{briefing}");
    assert_nowhere(&loom, &["S3cr3tPw"]);
}

#[test]
fn what_is_marked_private_is_stored_by_no_door() {
    let loom = Loom::running();
    let prompt = "Draft the letter. <private>Her name is Wombat.</private> Keep it short.";
    let session = Session::new(&loom, "claude-code", "s", "/srv/edge");
    session.prompt(prompt);
    session.tell("PostCompact", &json!({"compact_summary": "We drafted a letter to Wombat."}));
    session.tell("SessionEnd", &json!({}));
    let record = json!({"type": "user", "sessionId": "other", "message": {"content": prompt}});
    loom.pipe(&["import", "-"], record.to_string()).ok();
    loom.run(&["append", "--source", "cairn", "--no-mask", prompt]).ok();
    loom.store(json!({"source": "cairn", "content": "see <PRIVATE>Wombat, never closed"}));
    loom.weave();

    assert_nowhere(&loom, &["Wombat"]);
    assert_eq!(
        each(&loom.list("event_type=prompt"), "content"),
        ["Draft the letter. [masked] Keep it short."; 2]
    );
}

#[test]
fn a_users_own_patterns_and_files_hold_on_a_server_that_does_not_know_them() {
    let (server, mut laptop) = (Loom::running(), Loom::embedded());
    laptop.port = server.port;
    let settings = "secret_patterns = ['ACME-[0-9]{6}']\nsecret_files = ['deploy/vault/*']";
    laptop.write_file("home/loom.toml", settings);
    let session = Session::new(&laptop, "claude-code", "s", "/srv/edge");
    session.prompt("My badge is ACME-123456");
    session.call(
        "Read",
        &json!({"file_path": "/srv/edge/deploy/vault/a.yml"}),
        &json!("relay: wombat"),
    );
    assert_eq!(server.list("level=0").len(), 2);
    assert_nowhere(&server, &["ACME-123456", "wombat"]);

    laptop.write_file("home/loom.toml", "secret_patterns = ['(hunter2']");
    let ran = laptop.run(&["append", "--source", "cairn", "x"]);
    ran.fails(1, "secret_patterns");
    assert!(!ran.stderr.contains("hunter2"));
}

#[test]
fn secrets_that_are_stored_are_shown_safely_and_erased_after_asking() {
    let mut loom = Loom::stopped();
    loom.start_with(&["--no-weave", "--no-mask"]);
    let read = json!({"input": {"file_path": ".env"}, "output": "PARTNER=plainword\nPORT=80"});
    loom.store(json!([
        {"turn_id": "read", "source": "atlas", "event_type": "tool_call", "content": "Read: .env", "raw": read},
        {"turn_id": "set", "source": "atlas", "content": "export DB_PASSWORD=zq7xk2mp9v"},
        {"turn_id": "said", "source": "atlas", "content": "I tried zq7xk2mp9v and got in"},
        {"turn_id": "code", "source": "atlas", "content": "password = os.environ['DB_PASSWORD']"},
    ]));
    loom.weave();
    loom.restart();
    loom.write_file(
        "home/queue/atlas/2026-01-01.jsonl",
        "{\"content\":\"SMTP_PASS=x7Kp2mQ9vL4z\"}\n",
    );

    let asked = loom.pipe(&["redact", "--secrets"], "n\n");
    asked.fails(1, "DB_PASSWORD=");
    assert!(
        !format!("{asked:?}").contains("k2mp9v") && !asked.stderr.contains("plainword"),
        "{asked:?}"
    );
    assert!(!traces(&loom, "zq7xk2mp9v").is_empty());

    let done = loom.pipe(&["redact", "--secrets", "--json"], "y\n").json();
    assert_eq!(done["turn_ids"], json!(["read", "set", "said"]));
    assert_nowhere(&loom, &["plainword", "x7Kp2mQ9vL4z"]);
    assert!(traces(&loom, "zq7xk2mp9v").is_empty());
    assert_eq!(loom.list("level=0").len(), 4, "each has a masked copy");
    assert!(items(&loom.run(&["redact", "--secrets", "--json"]).json()["turn_ids"]).is_empty());
}
