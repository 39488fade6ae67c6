//! An end user's entries reach only a read that names them, and can all be erased.

use serde_json::{Value, json};

use crate::{
    harness::{Loom, each, eventually, items, send, text_of},
    mcp,
    take_back::{survives_a_rebuild, traces},
};

const ORDERS: [(&str, &str); 2] = [("ann-7", "zanzibar"), ("bo, b", "wombat")];

/// Two users who take turns in one session, and a note that is nobody's.
fn shop() -> Loom {
    let loom = Loom::running();
    let said = |kind, text: fn(&str) -> String| {
        ORDERS.map(|(user, word)| {
            json!({"source": "support", "session_id": "desk", "project": "shop", "user_id": user, "type": kind, "content": text(word)})
        })
    };
    let asks = said("prompt", |word| format!("Where is my parcel of {word} tea?"));
    let replies =
        said("model_response", |word| format!("The parcel of {word} tea left on Monday."));
    loom.store([asks, replies].concat());
    loom.store(
        json!({"source": "support", "project": "shop", "content": "A parcel takes three days."}),
    );
    loom.weave();
    loom
}

/// Which users' words a reply has.
fn whose(reply: &impl ToString) -> Vec<&'static str> {
    let text = reply.to_string();
    ORDERS.iter().filter(|(_, word)| text.contains(word)).map(|(user, _)| *user).collect()
}

fn call_at(loom: &Loom, address: &str, method: &str, params: &Value) -> (u16, Value) {
    let post = loom.prepare(None, &format!("POST /mcp?{address}"));
    let post = post.header("accept", "application/json, text/event-stream");
    send(post.header("content-type", "application/json").body(mcp::request(method, params)))
}

#[test]
fn every_read_gives_only_the_entries_threads_and_lessons_of_the_user_that_it_names() {
    let loom = shop();
    for (user, word) in ORDERS {
        let lesson = format!("Send {word} tea in a tin.");
        loom.run(&["learn", "--project", "shop", "--user", user, &lesson]).ok();
    }
    let routes = ["entries?level=0", "entries?level=1", "search?q=tea", "sessions?", "lessons?"];
    for route in routes {
        let read = |user| whose(&loom.get(&format!("/v1/{route}&{user}")));
        assert_eq!(read(""), [""; 0], "{route}");
        assert_eq!(read("user_id=ann-7"), ["ann-7"], "{route}");
        assert_eq!(read("user_id=bo,+b"), ["bo, b"], "{route}");
    }
    assert_eq!(whose(&loom.get("/v1/entries?user_id=*")).len(), 2);
    assert_eq!(loom.list("level=0&user_id=ann-7&user_id=-").len(), 3);
    assert_eq!(loom.try_get("/v1/entries?around=@1").0, 404);
    assert_eq!(whose(&loom.get("/v1/entries?around=@1&user_id=ann-7")), ["ann-7"]);

    loom.write_file("home/entities/other/lens.json", r#"{"surprise": {"every": [1, 1]}}"#);
    for entity in ["support", "other"] {
        for moment in
            [json!({}), json!({"project": "shop", "prompt": "zanzibar or wombat tea parcel"})]
        {
            let lens = |user: Option<&str>| {
                let mut request = moment.clone();
                request["user_id"] = json!(user);
                whose(&loom.post(&format!("/v1/entities/{entity}/lens"), request)["text"])
            };
            assert_eq!(
                (lens(None), lens(Some("ann-7"))),
                (vec![], vec!["ann-7"]),
                "{entity} {moment}"
            );
        }
    }
    assert_eq!(whose(&loom.run(&["search", "--user", "ann-7", "tea"]).ok()), ["ann-7"]);
    assert_eq!(whose(&loom.run(&["export"]).ok()).len(), 2);
    survives_a_rebuild(&mut { loom });
}

#[test]
fn only_an_operator_may_ask_for_every_user() {
    let loom = shop();
    let token = loom.token("support");
    let status = |route, body| loom.request(Some(&token), route, body).0;
    assert_eq!(status("GET /v1/entries?user_id=ann-7", ""), 200);
    assert_eq!(status("GET /v1/entries?user_id=*", ""), 403);
    assert_eq!(status("GET /v1/lessons?user_id=*", ""), 403);
    assert_eq!(status("POST /v1/entities/support/lens", r#"{"user_id": "*"}"#), 403);
}

#[test]
fn a_user_id_of_any_type_is_kept_as_it_was_sent_and_a_correction_keeps_its_user() {
    let loom = Loom::running();
    let long = "u".repeat(70_000);
    let ids = [json!(42), json!({"tenant": 1}), json!(["a"]), json!(long), json!(null), json!("")];
    let note = |(nth, id)| json!({"turn_id": format!("n{nth}"), "source": "support", "user_id": id, "content": "tea"});
    loom.store(ids.iter().enumerate().map(note).collect::<Value>());
    assert_eq!(each(&loom.list("after=0"), "turn_id"), ["n4", "n5"]);
    let stored = loom.list("after=0&user_id=*");
    assert_eq!(stored.iter().map(|it| it["user_id"].clone()).collect::<Vec<_>>(), ids);

    loom.store(
        json!({"turn_id": "new", "source": "support", "supersedes": "n0", "content": "coffee"}),
    );
    assert_eq!(each(&loom.list("user_id=42"), "turn_id"), ["new"]);
    let both = json!({"source": "support", "supersedes": ["new", "n1"], "content": "milk"});
    assert_eq!(loom.try_post("/v1/entries", both.to_string()).0, 422);
    assert_eq!(loom.post("/v1/redact", json!({"user_id": long}))["turn_ids"], json!(["n3"]));
}

#[test]
fn an_earlier_thread_that_mixed_users_is_woven_again_for_each() {
    let (old, new) = (Loom::running(), Loom::running());
    let note = |(_, word)| json!({"source": "support", "session_id": "desk", "content": format!("{word} tea")});
    old.store(ORDERS.map(note).to_vec());
    old.weave();
    let mut entries: Vec<Value> =
        old.run(&["export"]).ok().lines().map(|line| line.parse().unwrap()).collect();
    for (entry, (user, _)) in entries.iter_mut().zip(ORDERS) {
        entry["user_id"] = user.into();
    }
    entries[2]["provenance"]["version"] = 1.into();
    new.store(entries);
    new.weave();
    eventually("the thread is replaced", || new.list("level=1").is_empty());
    assert_eq!(whose(&json!(new.list("level=1&user_id=ann-7"))), ["ann-7"]);
}

#[test]
fn a_user_is_erased_from_the_log_and_the_queue_and_stays_gone() {
    let mut loom = shop();
    loom.run(&["learn", "--project", "shop", "--user", "ann-7", "Send zanzibar tea in a tin."])
        .ok();
    let lens = |loom: &Loom, user| {
        let request = json!({"session_id": format!("next {}", user == "ann-7"), "project": "shop", "user_id": user});
        text_of(&loom.post("/v1/entities/support/lens", request)["text"])
    };
    assert_eq!(whose(&lens(&loom, "ann-7")), ["ann-7"]);
    let past = |user| whose(&loom.get(&format!("/v1/entities/support/ticks?{user}")));
    assert_eq!((past(""), past("user_id=ann-7")), (vec![], vec!["ann-7"]));
    let handover = json!({"source": "support", "session_id": "desk", "user_id": "bo, b", "type": "working_copy", "content": "Ask about the wombat tea."});
    loom.store(handover);
    loom.run(&["search", "--entity", "support", "--user", "ann-7", "tea"]).ok();
    loom.stop();
    loom.run(&["append", "--source", "support", "--user", "ann-7", "more zanzibar tea"]).ok();
    loom.start();
    loom.run(&["redact", "--user", "*", "--yes"]).fails(1, "say what to take back");

    loom.run(&["redact", "--user", "ann-7", "--reason", "she has moved to Lund", "--yes"]).ok();
    for word in ["zanzibar", "ann-7", "to Lund"] {
        assert_eq!(traces(&loom, word), Vec::<std::path::PathBuf>::new(), "{word}");
    }
    let told = lens(&loom, "bo, b");
    assert!(whose(&told) == ["bo, b"] && !told.contains("Lund"), "{told}");

    let late = json!({"source": "support", "user_id": "ann-7", "ts_utc": "2026-01-01T00:00:00Z", "content": "zanzibar"});
    loom.store(late);
    assert!(loom.list("user_id=ann-7&history=true").is_empty());
    assert_eq!(loom.list("level=0&user_id=*").len(), 4);
}

#[test]
fn an_mcp_address_fixes_the_entity_the_project_and_the_user() {
    let loom = shop();
    let address = "entity=support&project=shop&user_id=ann-7";
    let call = |tool: &str, arguments: Value| {
        let params = json!({"name": tool, "arguments": arguments});
        mcp::answer(&call_at(&loom, address, "tools/call", &params).1)
    };
    let tools = call_at(&loom, address, "tools/list", &json!({})).1["result"]["tools"].take();
    for tool in items(&tools) {
        let is_offered = |name| tool["inputSchema"]["properties"].get(name).is_some();
        assert!(!["entity", "project", "user_id"].into_iter().any(is_offered), "{tool}");
    }
    let found =
        call("loom_search", json!({"query": "parcel", "user_id": "*", "project": "*"})).unwrap();
    assert!(whose(&found) == ["ann-7"] && found.to_string().contains("three days"), "{found}");
    assert_eq!(whose(&call("loom_lens", json!({"user_id": "bo, b"})).unwrap()), ["ann-7"]);
    assert_eq!(whose(&call("loom_get", json!({"turn_id": "@1"})).unwrap()), ["ann-7"]);
    assert!(call("loom_get", json!({"turn_id": "@2", "user_id": "bo, b"})).is_err());
    assert!(mcp::call(&loom, "loom_get", json!({"turn_id": "@1"})).is_err());

    let note =
        json!({"content": "Leave it at the door.", "source": "x", "project": "*", "user_id": "x"});
    call("loom_append", note).unwrap();
    let fact = json!({"kind": "fact", "text": "The door is green."});
    call("loom_learn", fact).unwrap();
    assert_eq!(
        loom.list("source=support&project=shop&user_id=ann-7&event_type=note&event_type=lesson")
            .len(),
        2
    );
    for filter in ["user_id=bo,+b", "user_id=-"] {
        let other = &loom.list(&format!("level=0&{filter}"))[0]["turn_id"];
        assert!(call("loom_retract", json!({"turn_ids": [other]})).is_err());
        assert!(call("loom_append", json!({"content": "no", "supersedes": [other]})).is_err());
    }
    loom.store(json!({"turn_id": "b", "source": "support", "project": "bank", "user_id": "ann-7", "content": "x"}));
    assert!(call("loom_get", json!({"turn_id": "b"})).unwrap_err().contains("another project"));
    assert!(call("loom_retract", json!({"turn_ids": ["b"]})).unwrap_err().contains("this project"));
    call("rig_heartbeat", json!({"task": "zanzibar"})).unwrap();
    assert_eq!(whose(&loom.get("/v1/entities/support")), [""; 0]);
    for address in ["user_id=", "user_id=*", "user_id=a&user_id=b", "usr=a", "entity="] {
        assert_eq!(call_at(&loom, address, "tools/list", &json!({})).0, 400, "{address}");
    }
}
