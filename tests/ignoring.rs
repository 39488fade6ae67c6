//! Nothing comes from a project that is ignored or paused.

use jiff::Timestamp;
use serde_json::json;

use crate::{
    harness::{Loom, each},
    mcp,
    session::Session,
};

const PAYROLL: &str = "github.com/acme/payroll";

fn ignore_payroll(loom: &Loom) {
    loom.write_file("home/loom.toml", format!("ignore_projects = ['{PAYROLL}']"));
}

fn contents(loom: &Loom) -> Vec<String> {
    each(&loom.list("after=0&level=0"), "content")
}

#[test]
fn every_door_of_an_ignored_project_is_shut_and_says_so() {
    let loom = Loom::running();
    ignore_payroll(&loom);
    loom.repository("payroll", "git@github.com:acme/payroll.git");
    for command in [
        &["append", "salaries"][..],
        &["append", "--project", "-", "salaries"],
        &["search", "salaries"],
        &["todo", "add", "salaries"],
    ] {
        loom.run_in("payroll", &[command, &["--entity", "cairn"]].concat()).fails(1, "is ignored");
    }
    loom.run(&["append", "--source", "cairn", "--project", PAYROLL, "salaries"])
        .fails(1, "is ignored");
    let refusal = mcp::over_stdio(&loom, "payroll")("loom_append", json!({"content": "salaries"}));
    assert!(refusal.unwrap_err().contains("is ignored"));
    let line = json!({"source": "cairn", "project": PAYROLL, "content": "salaries"}).to_string();
    loom.pipe(&["import", "-"], &line);
    loom.write_file("home/queue/cairn/2026-01-01.jsonl", line + "\n");
    loom.run(&["queue", "flush"]);
    assert_eq!(loom.get("/v1/status")["head"]["seq"], 0);
}

#[test]
fn a_call_that_reaches_into_an_ignored_folder_is_left_out() {
    let loom = Loom::running();
    ignore_payroll(&loom);
    let payroll = loom.repository("payroll", "https://github.com/acme/payroll");
    let shop = loom.repository("shop", "https://github.com/acme/shop");
    std::os::unix::fs::symlink(&payroll, loom.path("shop/link")).unwrap();
    let session = Session::new(&loom, "claude-code", "s", &shop);
    for (tool, input) in [
        ("Read", json!({"file_path": format!("{payroll}/salaries.csv")})),
        ("Edit", json!({"file_path": "../payroll/salaries.csv"})),
        ("Read", json!({"file_path": "link/salaries.csv"})),
        ("Grep", json!({"pattern": "salaries", "path": payroll})),
        ("Bash", json!({"command": "cd ../payroll && cat salaries.csv"})),
        ("Bash", json!({"command": "cd .. && cat payroll/salaries.csv"})),
        ("Bash", json!({"command": "cat ~/payroll/salaries.csv"})),
    ] {
        session.call(tool, &input, &json!("salaries"));
    }
    session.call("Read", &json!({"file_path": "till.rs"}), &json!("fn main() {}"));
    session.tell("PostCompact", &json!({"compact_summary": "We read the salaries."}));
    session.tell("SessionEnd", &json!({}));
    assert_eq!(each(&loom.list("event_type=tool_call"), "content"), ["Read: till.rs"]);
    assert!(loom.files_holding("home", "salaries").is_empty());
}

#[test]
fn an_ignored_project_is_known_by_every_name_of_its_remote() {
    let loom = Loom::running();
    ignore_payroll(&loom);
    loom.write_file(
        ".ssh/config",
        "\u{feff}Include more/*\r\nHost other\r\n  HostName example.com\r\n",
    );
    loom.write_file(".ssh/more/work", "Host host-work\n  Hostname = GitHub.com # ours\n");
    loom.write_file(".gitconfig", "[url \"git@github.com:acme/\"]\n\tinsteadOf = acme:\n");
    let fork =
        "git@github.com:me/fork\n[remote \"upstream\"]\n\turl = https://github.com/acme/payroll";
    let remotes = ["git@host-work:acme/payroll", "acme:payroll", fork, "git@other:acme/payroll"];
    for (n, remote) in remotes.into_iter().enumerate() {
        let folder = loom.repository(&n.to_string(), remote);
        Session::new(&loom, "claude-code", &format!("s{n}"), &folder)
            .prompt(&format!("in clone {n}"));
    }
    assert_eq!(contents(&loom), ["in clone 3"]);
}

#[test]
fn a_servers_own_list_binds_its_clients() {
    let (mut server, mut laptop) = (Loom::stopped(), Loom::embedded());
    ignore_payroll(&server);
    server.start();
    laptop.port = server.port;
    let payroll = laptop.repository("payroll", "git@github.com:acme/payroll.git");
    let session = Session::new(&laptop, "claude-code", "s", &payroll);
    assert_eq!(session.start("startup") + &session.prompt("salaries"), "");
    laptop.run_in("payroll", &["search", "salaries"]).fails(1, "is ignored");
    for project in [PAYROLL, "https://github.com/Acme/payroll.git"] {
        let entry = json!({"source": "cairn", "project": project, "content": "salaries"});
        assert_eq!(server.try_post("/v1/entries", entry.to_string()).0, 403);
    }
    assert_eq!(server.get("/v1/status")["head"]["seq"], 0);
    assert!(
        !server.get("/v1/capture").to_string().contains("payroll"),
        "the list itself is not told"
    );

    server.stop();
    session.prompt("more salaries");
    assert!(laptop.files_holding("home", "salaries").is_empty());
}

#[test]
fn what_is_done_during_a_pause_stays_out_for_good() {
    let loom = Loom::running();
    let session = Session::new(&loom, "claude-code", "s", "/srv/edge");
    let mut transcript = String::new();
    let mut say = |text: &str| {
        let record = json!({"type": "user", "sessionId": "s", "cwd": "/srv/edge", "timestamp": Timestamp::now(), "message": {"content": text}});
        transcript = format!("{transcript}{record}\n");
        loom.write_file("s", &transcript);
        session.prompt(text);
    };
    say("before");
    assert!(loom.run(&["pause"]).ok().contains("Capture is paused"));
    say("wombat");
    loom.run(&["append", "--source", "cairn", "wombat"]).fails(1, "loom pause --off");
    assert!(
        mcp::call(&loom, "loom_append", json!({"source": "cairn", "content": "wombat"})).is_err()
    );
    assert!(loom.run(&["doctor"]).stdout.contains("paused"));
    loom.post("/v1/entities/cairn/heartbeat", json!({"task": "wombat"}));
    loom.run(&["pause", "off"]).fails(1, "--off");
    loom.run(&["pause", "--off"]).ok();
    say("after");
    session.tell("PostCompact", &json!({"compact_summary": "We spoke of a wombat."}));
    session.tell("SessionEnd", &json!({}));
    loom.run(&["import", "s"]).ok();

    assert_eq!(each(&loom.list("after=0&event_type=prompt"), "content"), ["before", "after"]);
    assert!(loom.files_holding("home", "wombat").is_empty());
}

#[test]
fn one_project_can_be_paused() {
    let loom = Loom::running();
    loom.run(&["pause", "/srv/edge"]).ok();
    Session::new(&loom, "claude-code", "a", "/srv/edge/sub").prompt("edge");
    Session::new(&loom, "claude-code", "b", "/srv/shop").prompt("shop");
    loom.run(&["pause", "--off", "/srv/shop"]).fails(1, "no pause of its own");
    assert_eq!(contents(&loom), ["shop"]);
}

#[test]
fn a_repository_can_be_listed_without_its_host_and_a_reason_stays_in_it() {
    let loom = Loom::running();
    loom.write_file("home/loom.toml", "ignore_projects = ['acme/payroll']");
    loom.repository("payroll", "git@github.com:acme/payroll.git");
    loom.store(json!({"turn_id": "a", "source": "cairn", "content": "a fact"}));
    loom.run_in("payroll", &["append", "--source", "cairn", "salaries"]).fails(1, "is ignored");
    loom.run_in("payroll", &["retract", "a", "--reason", "salaries"]).ok();
    assert!(contents(&loom).is_empty() && loom.files_holding("home", "salaries").is_empty());
}
