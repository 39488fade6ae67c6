//! Posting alerts: by the server, and by a client while the server is away.

use serde_json::json;

use crate::{
    fleet_rig::{Received, Rig, Webhook, kinds},
    harness::{Loom, eventually, run, text_of},
};

fn distress(content: &str) -> serde_json::Value {
    json!({"source": "cairn", "type": "distress", "content": content})
}

#[test]
fn a_post_is_tried_until_it_arrives_and_is_not_repeated_after_a_restart() {
    let mut rig = Rig::running();
    rig.webhook.answer_with(503);
    rig.store(distress("help"));
    eventually("it is tried again", || rig.webhook.received().len() >= 2);
    // The other observer is told that this one is failing, and not its address.
    let check = rig.run(&["fleet", "--check"]);
    assert!(check.stdout.contains("observer_failing") && check.stdout.contains("503"), "{check:?}");
    assert!(!check.stdout.contains("secret-topic"));

    // A call that is over by the time that the webhook is back is still told of.
    rig.store(json!({"source": "cairn", "type": "resolved", "content": "x"}));
    rig.webhook.answer_with(200);
    let accepted = |rig: &Rig| {
        let accepted = rig.webhook.received().into_iter().filter(|post| post.status == 200);
        accepted.map(|post| text_of(&post.json()["state"])).collect::<Vec<_>>()
    };
    eventually("both posts arrive", || accepted(&rig) == ["raised", "cleared"]);
    let posts = rig.webhook.received();
    assert!(posts.iter().all(|post| post.json()["id"] == posts[0].json()["id"]));
    assert!(
        posts[0]
            .head
            .contains(&format!("idempotency-key: {}-1-raised", text_of(&posts[0].json()["id"])))
    );

    rig.store(distress("again"));
    eventually("that is on record", || rig.list("source=loom&event_type=alert_posted").len() == 3);
    rig.assert_survives();
    rig.store(json!({"source": "cairn", "type": "resolved", "content": "x"}));
    rig.assert_alerts(&[]);
    assert_eq!(accepted(&rig), ["raised", "cleared", "raised", "cleared"]);
    assert!(rig.files_holding("home", "secret-topic").is_empty());
}

#[test]
fn distress_does_not_wait_for_the_timer_and_one_channel_does_not_wait_for_another() {
    let (mut loom, webhook, ntfy) = (Loom::stopped(), Webhook::start(), Webhook::start());
    webhook.answer_with(500);
    loom.start_with(&["--alert-interval", "1d", "--webhook", &webhook.url, "--ntfy", &ntfy.url]);
    let calls = || {
        let is_call =
            |post: &Received| post.head.contains("title=cairn%3A+distress&priority=urgent");
        ntfy.received().into_iter().filter(is_call).map(|post| post.body).collect::<Vec<_>>()
    };
    loom.store(distress("the disk is full"));
    eventually("the topic is told", || calls().len() == 1);
    assert!(calls()[0].contains("the disk is full"));

    loom.store(
        json!({"source": "cairn", "type": "distress", "group": "ops", "content": "classified"}),
    );
    eventually("it is told again", || calls().len() == 2);
    assert!(!calls()[1].contains("classified"));
    eventually("the fault shows", || kinds(&loom.get("/v1/entities")) == ["observer_failing"]);
    assert!(!loom.server_log().contains("secret-topic"));
}

#[test]
fn with_the_loom_down_a_client_posts_the_beacon_itself() {
    let (mut loom, webhook) = (Loom::stopped(), Webhook::start());
    let text = format!("leaked sk-ant-api03-{} <!channel>", "aB3".repeat(31));
    let call = ["append", "--source", "cairn", "--type", "distress", &text];
    assert!(loom.run(&call).stderr.contains("has reached nobody yet: set webhook"));

    loom.write_file("home/loom.toml", format!("webhook = {:?}", webhook.url));
    loom.run(&["append", "--source", "cairn", "no call"]).ok();
    assert!(loom.run(&call).stderr.contains("posted straight to the operator"));
    let [beacon] = &webhook.received()[..] else { panic!("{:?}", webhook.received()) };
    assert!(beacon.body.contains("leaked") && !beacon.body.contains("aB3"));
    assert!(text_of(&beacon.json()["text"]).contains("&lt;!channel&gt;"));

    // The server's own post of that call has the same id, so that a receiver can tell.
    loom.start();
    let of_the_call = |post: &&Received| post.json()["id"] == beacon.json()["id"];
    eventually("it is posted", || webhook.received().iter().filter(of_the_call).count() == 2);

    loom.stop();
    webhook.answer_with(404);
    let refused = loom.run(&call);
    assert!(refused.code == 0 && refused.stderr.contains("status 404"), "{refused:?}");
    run(loom.command(&["fleet"]).env("LOOM_NTFY", "my-topic"), b"").fails(2, "LOOM_NTFY: ");
}

fn told(rig: &Rig) -> Vec<String> {
    let accepted = rig.webhook.received().into_iter().filter(|post| post.status == 200);
    let line = |post: serde_json::Value| {
        format!("{} {} {}", text_of(&post["kind"]), text_of(&post["state"]), post["occurrence"])
    };
    accepted.map(|post| line(post.json())).collect()
}

#[test]
fn a_call_that_arrives_with_its_resolution_is_posted_even_after_a_restart() {
    let mut rig = Rig::running();
    rig.webhook.answer_with(500);
    rig.store(json!([distress("help"), {"source": "cairn", "type": "resolved", "content": "x"}]));
    rig.retain("90d");
    rig.webhook.answer_with(200);
    eventually("it is posted", || told(&rig) == ["distress raised 1", "distress cleared 1"]);
}

#[test]
fn an_alert_that_returns_is_a_new_occurrence_and_a_broken_file_clears_none() {
    let rig = Rig::running();
    let configure = |file: &str| {
        // In one step, so that no check sees it empty.
        let written = rig.write_file("home/entities/cairn/new", file);
        std::fs::rename(written, rig.path("home/entities/cairn/entity.json")).unwrap();
    };
    let strict = r#"{"disciplines":{"audit":"1d"}}"#;
    for (file, posts) in [(strict, 1), ("{", 2), (strict, 3), ("{}", 4), (strict, 5)] {
        configure(file);
        eventually("it is posted", || told(&rig).len() == posts);
    }
    let expected = [
        "discipline_overdue raised 1",
        "broken_file raised 1",
        "broken_file cleared 1",
        "discipline_overdue cleared 1",
        "discipline_overdue raised 2",
    ];
    assert_eq!(told(&rig), expected);
}

#[test]
fn what_is_redacted_is_neither_posted_nor_stored_again() {
    let rig = Rig::running();
    let beat = json!({"session_id": "zebra-session", "task": "okapi-task", "context_used": 0.9});
    rig.post("/v1/entities/cairn/heartbeat", beat);
    rig.assert_alerts(&["cairn context_high"]);
    rig.post("/v1/redact", json!({"session_id": "zebra-session"}));
    rig.assert_alerts(&[]);
    assert!(!rig.webhook.received()[1].body.contains("zebra"));
    eventually("that is on record", || rig.list("source=loom&event_type=alert_posted").len() == 2);
    assert!(rig.files_holding("home", "okapi").is_empty());
    assert!(rig.files_holding("home", "zebra").is_empty());
}
