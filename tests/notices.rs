//! Whoever was given an entry, by any route, is told when it is taken back.

use std::io::{BufRead, BufReader};

use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};

use crate::{
    harness::{Loom, items, text_of},
    mcp,
    session::Session,
    take_back::{note, survives_a_rebuild, tick},
};

#[test]
fn a_list_an_id_and_the_tail_count_as_showing() {
    let mut loom = Loom::running();
    let [lister, getter, follower, caller, spared] =
        ["lister", "getter", "follower", "caller", "spared"].map(|name| loom.token(name));
    loom.store(json!([note("bad", "drop the table"), note("fine", "keep the index")]));
    loom.with(&lister, "GET /v1/entries", "");
    loom.with(&getter, "GET /v1/entries/bad", "");
    loom.with(&spared, "GET /v1/entries/fine", "");
    let get = json!({"name": "loom_get", "arguments": {"turn_id": "bad"}});
    mcp::post(&loom, Some(&caller), mcp::request("tools/call", &get));
    let tail = loom.prepare(Some(&follower), "GET /v1/tail?after=0").send().unwrap();
    assert!(BufReader::new(tail).lines().any(|line| line.unwrap().contains("drop the table")));
    loom.list("");
    loom.restart();

    let told = loom.post("/v1/retract", json!({"turn_ids": ["bad"]}))["shown_to"].take();
    assert_eq!(told, json!(["caller", "follower", "getter", "lister"]));
    assert_eq!(tick(&loom, "follower", "s")["notices"][0]["turn_ids"], json!(["bad"]));
    assert!(items(&tick(&loom, "spared", "s")["notices"]).is_empty());
}

#[test]
fn what_a_hook_gave_up_waiting_for_comes_with_the_next_prompt() {
    let paused = |loom: &Loom, session: &Session| {
        kill_process(loom.server_pid(), Signal::STOP).unwrap();
        let input = session.input("UserPromptSubmit", &json!({"prompt": "one"}));
        let ran = loom.pipe(&["hook", "claude-code", "--deadline", "3s"], input);
        kill_process(loom.server_pid(), Signal::CONT).unwrap();
        assert!(!ran.ok().contains("misread"));
    };
    // The server may or may not get to a request that was abandoned. Here it does.
    let unheard = |loom: &Loom, _: &Session| {
        let request =
            json!({"session_id": "s", "project": "/srv/edge", "show": "news", "received": 1});
        assert!(
            text_of(&loom.post("/v1/entities/claude-code/lens", request)["text"])
                .contains("misread")
        );
    };
    for lose_a_tick in [paused as fn(&Loom, &Session), unheard] {
        let loom = Loom::running();
        let fact = |id, content| json!({"turn_id": id, "source": "atlas", "project": "/srv/edge", "content": content});
        loom.store(fact("bad", "the port is 80"));
        let session = Session::new(&loom, "claude-code", "s", "/srv/edge");
        assert!(session.start("startup").contains("the port is 80"));
        loom.post("/v1/retract", json!({"turn_ids": ["bad"], "reason": "misread"}));
        loom.store(fact("news", "the relay has moved"));

        lose_a_tick(&loom, &session);
        let told = session.prompt("two");
        assert!(told.contains("misread") && told.contains("the relay has moved"), "{told}");
        assert_eq!(session.prompt("three"), "");
    }
}

#[test]
fn an_abandoned_request_that_is_served_late_has_nothing_shown_twice() {
    let loom = Loom::running();
    let say = |content| {
        loom.store(json!({"source": "atlas", "project": "/srv/edge", "content": content}))
    };
    let tick = |received: &Value| {
        let request = json!({"session_id": "s", "project": "/srv/edge", "show": "news", "received": received});
        loom.post("/v1/entities/cairn/lens", request)
    };
    say("the port is 80");
    let first = tick(&json!(0))["tick"].take();
    say("the relay has moved");
    let second = tick(&first);
    assert!(text_of(&second["text"]).contains("relay"), "{second}");
    say("the disk is full");
    for _abandoned in 0..2 {
        tick(&first);
    }
    let third = tick(&second["tick"]);
    let text = text_of(&third["text"]);
    assert!(text.contains("disk") && !text.contains("relay"), "{text}");
    tick(&first);
    assert_eq!(tick(&third["tick"])["text"], "");
}

#[test]
fn an_old_thread_is_marked_and_names_the_one_that_replaced_it() {
    let loom = Loom::running();
    loom.store(json!([note("bad", "the port is 80"), note("fine", "all is well")]));
    loom.weave();
    let thread = || text_of(&loom.list("level=1")[0]["turn_id"]);
    let old = thread();
    loom.run(&["retract", "bad"]).ok();
    let read = loom.get(&format!("/v1/entries/{old}"));
    assert!(read["retracted_utc"].is_string(), "{read}");
    assert_eq!(read["superseded_by"], thread());
    assert!(loom.run(&["show", &old]).ok().contains(&thread()));
}

#[test]
fn knowledge_that_is_built_on_something_already_retracted_is_flagged() {
    let mut loom = Loom::running();
    loom.store(note("bad", "the port is 80"));
    loom.run(&["retract", "bad"]).ok();
    let built =
        |id, on| json!({"turn_id": id, "source": "zed", "level": 3, "refs": [on], "content": id});
    loom.store(json!([built("first", "bad"), built("second", "first")]));
    let flags = |loom: &Loom| {
        ["first", "second"]
            .map(|id| loom.get(&format!("/v1/entries/{id}"))["flagged_utc"].is_string())
    };
    assert_eq!(flags(&loom), [true; 2]);
    survives_a_rebuild(&mut loom);
    loom.run(&["retract", "--undo", "bad"]).ok();
    assert_eq!(flags(&loom), [false; 2]);
}
