//! A client with several servers' addresses.

use std::net::TcpListener;

use super::servers;
use crate::{
    harness::{Loom, Ran, Running, each, free_port, run},
    postgres::Postgres,
};

fn through(urls: &[String], laptop: &Loom, arguments: &[&str]) -> Ran {
    let mut command = laptop.command(arguments);
    run(command.env("LOOM_URL", urls.join(", ")).env("LOOM_WRITE_DEADLINE", "8s"), b"")
}

#[test]
fn it_passes_over_servers_that_are_stopped_silent_or_not_ready() {
    let postgres = Postgres::running();
    let [mut first, mut second] = servers(&postgres.url(), &["--no-weave"]);
    let [unready] = servers(&format!("postgres://loom@127.0.0.1:{}/postgres", free_port()), &[]);
    let (silent, laptop) = (TcpListener::bind("127.0.0.1:0").unwrap(), Loom::embedded());
    let urls = [
        laptop.url(""),
        silent.local_addr().unwrap().to_string(),
        unready.url(""),
        first.url(""),
        second.url(""),
    ];
    let append = |text| through(&urls, &laptop, &["append", "--source", "cairn", text]).ok();

    assert!(append("one").starts_with("stored"));
    silent.set_nonblocking(true).unwrap();
    assert!(silent.accept().is_ok());
    assert!(append("two").starts_with("stored"));
    assert!(silent.accept().is_err(), "the next process begins with the server that answered");
    std::fs::remove_file(laptop.path("home/server-in-use")).unwrap();
    // It has no time limit.
    through(&urls[1..4], &laptop, &["backup", "copy"]).ok();
    drop(silent);

    let mut follow = laptop.command(&["log", "--follow", "--json", "--after", "0"]);
    let mut follow = Running(follow.env("LOOM_URL", urls.join(",")).spawn().unwrap());
    let mut followed = follow.lines().map(|line| serde_json::from_str(&line).unwrap());
    assert_eq!(each(&followed.by_ref().take(2).collect::<Vec<_>>(), "content"), ["one", "two"]);
    first.stop();
    assert!(append("three").starts_with("stored"));
    assert_eq!(each(&followed.take(1).collect::<Vec<_>>(), "content"), ["three"]);
    assert!(through(&urls, &laptop, &["search", "three"]).ok().contains("three"));

    second.stop();
    assert!(append("four").starts_with("queued"));
    first.start();
    through(&urls, &laptop, &["queue", "flush"]).ok();
    assert_eq!(each(&first.list("after=0"), "content"), ["one", "two", "three", "four"]);
}

#[test]
fn a_login_with_several_addresses_sends_its_token_to_those_alone() {
    let postgres = Postgres::running();
    let [first, second, third] = servers(&postgres.url(), &["--no-weave"]);
    let (token, laptop) = (first.token("cairn"), Loom::embedded());
    let both = format!("{},{}", first.url(""), second.url(""));
    laptop.run(&["login", &both, "--entity", "cairn", "--token", &token]).ok();
    let status = |urls: &[String]| through(urls, &laptop, &["status", "--entity", "cairn"]);
    status(&[second.url("")]).ok();
    status(&[third.url(""), second.url("")]).fails(1, "needs a token");
}
