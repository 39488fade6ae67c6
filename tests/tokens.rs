//! Tokens that only read, that expire, and that have a quota.

use serde_json::json;

use crate::{
    harness::{Loom, eventually, run, text_of},
    mcp,
};

fn token(loom: &Loom, arguments: &[&str]) -> String {
    loom.run(&[&["token", "add"], arguments].concat()).ok().trim_end().to_owned()
}

#[test]
fn adding_a_token_says_which_projects_its_holder_will_read() {
    let loom = Loom::running();
    loom.store(json!([
        {"source": "a", "project": "example.com/me/diary", "content": "x"},
        {"source": "a", "project": "example.com/acme/legal", "group": "legal", "content": "x"},
    ]));
    let ran = loom.run(&["token", "add", "guest"]);
    assert!(ran.stderr.contains("me/diary") && !ran.stderr.contains("legal"), "{ran:?}");
    loom.run(&["token", "add", "root", "--operator"]).fails(0, "acme/legal");
}

#[test]
fn a_read_only_token_changes_nothing_even_if_it_is_an_operators() {
    let loom = Loom::running();
    loom.store(json!({"turn_id": "a", "source": "guest", "content": "a fact"}));
    for arguments in [&["guest", "--read-only"][..], &["auditor", "--read-only", "--operator"]] {
        let token = token(&loom, arguments);
        assert_eq!(loom.with(&token, "GET /v1/entries/a", "")["content"], "a fact");
        for (route, body) in [
            ("POST /v1/entries", json!({"content": "x"})),
            ("POST /v1/retract", json!({"turn_ids": "a"})),
            ("POST /v1/redact", json!({"turn_ids": "a"})),
            ("POST /v1/tokens", json!({"name": "friend"})),
            ("DELETE /v1/tokens/guest", json!({})),
        ] {
            assert_eq!(loom.request(Some(&token), route, body.to_string()).0, 403, "{route}");
        }
        let append = json!({"name": "loom_append", "arguments": {"content": "x"}});
        assert_eq!(
            mcp::post(&loom, Some(&token), mcp::request("tools/call", &append)).1["result"]["isError"],
            true
        );
        loom.run(&["append", "--token", &token, "x"]).fails(1, "only read");
    }
    assert_eq!(loom.list("").len(), 1);
    assert!(loom.files("home/queue").is_empty());
}

#[test]
fn a_token_expires_and_the_loom_stays_locked() {
    let loom = Loom::running();
    loom.run(&["token", "add", "guest", "--expires", "soon"]).fails(2, "--expires");
    let (brief, lasting) =
        (token(&loom, &["guest", "--expires", "1s"]), token(&loom, &["guest", "--expires", "30d"]));
    let status = |token| loom.request(token, "GET /v1/status", "");
    eventually("it expires", || status(Some(&brief)).0 == 401);
    assert!(text_of(&status(Some(&brief)).1["detail"]).contains("expired"));
    assert_eq!([status(Some(&lasting)).0, status(None).0], [200, 401]);
}

#[test]
fn past_its_quota_a_token_is_refused_clearly_and_its_entries_wait() {
    let mut loom = Loom::running();
    let token = token(&loom, &["scraper", "--quota", "5kB"]);
    let entry = json!({"content": "page ".repeat(600)}).to_string();
    assert_eq!(loom.request(Some(&token), "POST /v1/entries", entry.clone()).0, 200);
    loom.restart();
    let (status, problem) = loom.request(Some(&token), "POST /v1/entries", entry.clone());
    assert!(
        status == 429 && text_of(&problem["detail"]).contains("quota of 5,000 bytes a day"),
        "{problem}"
    );

    let queued = run(
        loom.command(&["append", "-", "--source", "scraper"]).env("LOOM_TOKEN", &token),
        entry.as_bytes(),
    );
    assert!(queued.stderr.contains("quota") && queued.stdout.starts_with("queued"), "{queued:?}");
    loom.with(&token, "GET /v1/entries", "");
    loom.with(&loom.token("atlas"), "POST /v1/entries", json!({"content": "others go on"}));
}
