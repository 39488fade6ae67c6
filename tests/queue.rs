//! The offline queue, with real processes.

use std::{
    collections::BTreeSet,
    fs,
    io::{self, Read, Write},
    net::{TcpListener, TcpStream},
    process::Command,
    thread,
};

use serde_json::{Value, json};

use crate::harness::{Loom, Running, each, eventually, in_parallel, run};

fn append(loom: &Loom, text: &str) -> String {
    loom.run(&["append", "--source", "cairn", text]).ok()
}

fn status(loom: &Loom) -> Value {
    loom.run(&["queue", "status", "--json"]).json()
}

/// Appends as a shell's `>>` does.
pub(crate) fn shell_append(loom: &Loom, entity: &str, text: &str) {
    let dir = loom.path(&format!("home/queue/{entity}"));
    fs::create_dir_all(&dir).unwrap();
    let today = jiff::Timestamp::now().strftime("%F.jsonl").to_string();
    fs::File::options()
        .append(true)
        .create(true)
        .open(dir.join(today))
        .unwrap()
        .write_all(text.as_bytes())
        .unwrap();
}

/// Stands between a client and the server, and drops the reply to every write.
fn lossy_proxy(loom: &Loom) -> String {
    let (listener, port) = (TcpListener::bind("127.0.0.1:0").unwrap(), loom.port);
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut server = TcpStream::connect(("127.0.0.1", port)).unwrap();
            let (mut from, mut to) = (client.try_clone().unwrap(), server.try_clone().unwrap());
            thread::spawn(move || io::copy(&mut from, &mut to));
            let mut reply = [0; 4096];
            while let Ok(length @ 1..) = server.read(&mut reply) {
                if String::from_utf8_lossy(&reply[..length]).contains("\"results\"") {
                    break;
                }
                client.write_all(&reply[..length]).unwrap();
            }
            let _ = client.shutdown(std::net::Shutdown::Both);
        }
    });
    url
}

#[test]
fn a_thousand_appends_from_twenty_processes_arrive_once_each() {
    let mut loom = Loom::stopped();
    in_parallel(20, |process| {
        for n in 0..50 {
            assert!(append(&loom, &format!("{process} {n}")).starts_with("queued "));
        }
    });
    assert_eq!(status(&loom)["queued"], 1000);
    loom.start();
    eventually("the server has flushed the queue", || status(&loom)["queued"] == 0);
    let stored = each(&loom.list("limit=1000"), "content");
    assert_eq!((stored.len(), stored.iter().collect::<BTreeSet<_>>().len()), (1000, 1000));
}

#[test]
fn a_storm_of_writers_starts_one_drainer_which_ends_with_its_queue() {
    // A name of this test's own, by which its drainers show in the process list.
    let (loom, mut server) = (Loom::stopped(), Loom::stopped());
    let url = server.url("");
    let entity = format!("storm-{}-{}", std::process::id(), loom.port);
    let drainers = || {
        let processes = String::from_utf8(
            Command::new("ps").args(["-A", "-ww", "-o", "args="]).output().unwrap().stdout,
        )
        .unwrap();
        processes.lines().filter(|line| line.ends_with(&format!("queue drain -- {entity}"))).count()
    };
    let write = |text: &str| loom.run(&["append", "--url", &url, "--source", &entity, text]).ok();
    shell_append(&loom, &entity, &"{\"content\":\"from a script\"}\n".repeat(200));
    in_parallel(50, |n| write(&n.to_string()));
    assert_eq!(drainers(), 1);

    // The server has a home of its own, so only the drainer can bring it the queue.
    server.start();
    eventually("the drainer is done", || drainers() == 0);
    assert_eq!(server.get("/v1/status")["entries"], 250);

    server.stop();
    write("never sent");
    assert_eq!(drainers(), 1);
    fs::remove_dir_all(loom.path("home/queue")).unwrap();
    eventually("the drainer sees that its queue is gone", || drainers() == 0);
    assert!(!loom.path("home/queue").exists());
}

#[test]
fn a_lost_reply_doubles_nothing() {
    let loom = Loom::running();
    let proxy = lossy_proxy(&loom);
    assert!(
        loom.run(&["append", "--url", &proxy, "--source", "cairn", "once"])
            .ok()
            .starts_with("queued ")
    );
    shell_append(&loom, "cairn", &"{\"source\":\"cairn\",\"content\":\"twice\"}\n".repeat(2));
    loom.run(&["queue", "flush", "--url", &proxy]).fails(3, "no loom answers");
    assert_eq!(loom.run(&["queue", "flush"]).ok(), "3 stored already\n");
    assert_eq!(each(&loom.list("after=0"), "content"), ["once", "twice", "twice"]);
}

#[test]
fn a_poison_line_is_set_aside_and_blocks_nothing() {
    let (loom, server) = (Loom::stopped(), Loom::running());
    server.store(json!({"turn_id": "taken", "source": "cairn", "content": "first"}));
    shell_append(
        &loom,
        "cairn",
        "{\"content\":\"good\"}\n{\"level\":9}\n{\"turn_id\":\"taken\",\"content\":\"second\"}\n{\"content\":\"ha",
    );
    append(&loom, "after the half");
    let flushed = loom.run(&["queue", "flush", "--url", &server.url("")]);
    assert!(flushed.stderr.contains("set-aside.ndjson"), "{flushed:?}");
    assert_eq!(flushed.ok(), "2 stored, 3 set aside\n");
    assert_eq!((&status(&loom)["queued"], &status(&loom)["set_aside"]), (&json!(0), &json!(3)));

    let path = loom.path("home/queue/cairn/set-aside.ndjson");
    let kept = fs::read_to_string(&path).unwrap();
    assert!(
        kept.contains("level: must be") && kept.contains("already stored with another content"),
        "{kept}"
    );
    fs::write(path, kept.replace("{\"level\":9}", "{\"content\":\"mended\"}")).unwrap();
    assert_eq!(
        loom.run(&["queue", "retry", "--url", &server.url("")]).ok(),
        "1 stored, 2 set aside\n"
    );
    assert_eq!(each(&server.list("after=1"), "content"), ["good", "after the half", "mended"]);
}

#[test]
fn a_sick_or_strange_server_sets_nothing_aside() {
    let problem = |status: u16| {
        format!(r#"{{"type":"about:blank","title":"","status":{status},"detail":"no"}}"#)
    };
    for reply in [
        None,
        Some((500, problem(500))),
        Some((401, problem(401))),
        Some((200, "<h1>Welcome</h1>".to_owned())),
    ] {
        let loom = Loom::stopped();
        let listener = TcpListener::bind(("127.0.0.1", loom.port)).unwrap();
        if let Some((status, body)) = reply.clone() {
            let listener = listener.try_clone().unwrap();
            thread::spawn(move || {
                for mut client in listener.incoming().flatten() {
                    let _ = client.read(&mut [0; 4096]);
                    let _ = write!(
                        client,
                        "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
                        body.len()
                    );
                }
            });
        }
        let mut append = loom.command(&["append", "--source", "cairn", "kept"]);
        assert!(run(append.env_remove("LOOM_WRITE_DEADLINE"), b"").ok().starts_with("queued "));
        assert!(reply.is_none() || loom.run(&["queue", "flush"]).code != 0);
        assert_eq!((&status(&loom)["queued"], &status(&loom)["set_aside"]), (&json!(1), &json!(0)));
    }
}

#[test]
fn past_the_cap_the_oldest_are_given_up_and_the_loom_is_told() {
    let mut loom = Loom::stopped();
    let lines: Vec<_> = (0..10_000)
        .map(|n| json!({"content": n.to_string(), "ts_utc": 1_700_000_000 + n}).to_string() + "\n")
        .collect();
    shell_append(&loom, "cairn", &lines.concat());
    for text in ["a", "b", "c"] {
        assert!(
            loom.run(&["append", "--source", "cairn", text])
                .stderr
                .contains("the offline queue is full")
        );
    }
    assert_eq!(
        (&status(&loom)["queued"], &status(&loom)["undelivered"]),
        (&json!(10_000), &json!(3))
    );
    loom.start();
    loom.run(&["queue", "flush"]).ok();
    assert_eq!(loom.get("/v1/status")["entries"], 10_001);
    let gap = loom.list("event_type=gap").remove(0);
    assert_eq!(
        gap["context"],
        json!({"count": 3, "first_utc": "2023-11-14T22:13:20Z", "last_utc": "2023-11-14T22:13:22Z"})
    );
    assert_eq!(loom.get("/v1/entries?order=asc&limit=1")["entries"][0]["content"], "3");
}

#[test]
fn each_entity_goes_to_the_loom_that_it_is_logged_in_to() {
    let (mut local, mut remote) = (Loom::stopped(), Loom::stopped());
    local.run(&["login", &remote.url(""), "--entity", "nomad", "--token", "hunter2"]).ok();
    run(
        local.command(&["append", "--source", "nomad", "for the remote"]).env_remove("LOOM_URL"),
        b"",
    )
    .ok();
    shell_append(&local, "settler", "{\"content\":\"for the local\"}\n");
    for file in fs::read_dir(local.path("home/queue/nomad")).unwrap() {
        assert!(!fs::read_to_string(file.unwrap().path()).unwrap().contains("hunter2"));
    }
    local.start();
    eventually("the server has flushed its own", || !local.list("").is_empty());
    remote.start();
    local.run(&["queue", "flush"]).ok();
    assert_eq!(
        [each(&local.list(""), "source"), each(&remote.list(""), "source")],
        [["settler"], ["nomad"]]
    );
}

#[test]
fn a_drainer_with_a_wrong_address_holds_nothing_up() {
    let (loom, nowhere) = (Loom::running(), Loom::stopped());
    loom.run(&["append", "--url", &nowhere.url(""), "--source", "cairn", "first"]).ok();
    append(&loom, "second");
    eventually("both arrive", || loom.list("").len() == 2);
}

#[test]
fn watch_serves_shell_writers() {
    let loom = Loom::running();
    let _watch = Running(loom.command(&["queue", "flush", "--watch"]).spawn().unwrap());
    for count in 1..=2 {
        shell_append(&loom, "script", "{\"content\":\"the same\"}\n");
        eventually("the line arrives", || loom.list("source=script").len() == count);
    }
}

#[test]
fn a_correction_does_not_overtake_what_it_corrects() {
    let loom = Loom::running();
    shell_append(&loom, "cairn", "{\"turn_id\":\"old\",\"content\":\"wrong\"}\n");
    loom.run(&["append", "--source", "cairn", "--supersedes", "old", "right"]).ok();
    eventually("both arrive", || each(&loom.list(""), "content") == ["right"]);
}

#[test]
fn after_half_an_hour_of_failure_commands_warn() {
    let loom = Loom::stopped();
    let queue = loom_queue::Queues::at(loom.path("home/queue")).of(&"cairn".parse().unwrap());
    shell_append(&loom, "cairn", "{\"content\":\"waiting\"}\n");
    queue
        .note_outage(
            "connection refused",
            jiff::Timestamp::now() - jiff::SignedDuration::from_mins(31),
        )
        .unwrap();
    assert!(
        loom.run(&["append", "--source", "atlas", "x"])
            .stderr
            .contains("queue of cairn has been failing for 31m")
    );
}

#[test]
fn a_write_that_is_nowhere_is_never_called_a_success() {
    let loom = Loom::stopped();
    loom.write_file("not-a-folder", "");
    loom.run(&["append", "--source", "cairn", "--queue-dir", "not-a-folder", "x"])
        .fails(1, "offline queue");
    loom.run(&["append", "--source", "cairn", "--level", "2", "x"]).fails(1, "group: is required");
    assert_eq!(status(&loom)["queued"], 0);
}
