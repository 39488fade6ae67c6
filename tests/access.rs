//! Tokens, groups and TLS.

use std::{
    collections::BTreeSet,
    io::{BufRead, BufReader, Read},
    process::Command,
};

use serde_json::{Value, json};

use crate::{
    harness::{Loom, Running, each, eventually, items, run, text_of},
    mcp,
};

const SECRET: &str = "vaultcode";

/// A loom in which `member` and `outsider` both watch everything, and only one is in the group `ops`.
fn fleet() -> (Loom, [String; 3]) {
    let loom = Loom::running();
    loom.write_file("home/entities/member/entity.json", r#"{"groups":["ops"]}"#);
    loom.write_file("home/entities/member/anchor.json", json!({"knows": SECRET}).to_string());
    for entity in ["member", "outsider"] {
        let lens = json!({"watch": {"sources": ["member"], "terms": ["only"]}, "surprise": {"every": [1, 1]}});
        loom.write_file(&format!("home/entities/{entity}/lens.json"), lens.to_string());
    }
    let operator = loom.run(&["token", "add", "root", "--operator"]).ok().trim_end().to_owned();
    let tokens = [loom.token("outsider"), loom.token("member"), operator];
    loom.with(
        &tokens[1],
        "POST /v1/entries",
        json!([
            {"turn_id": "hidden", "group": "ops", "content": SECRET},
            {"group": "ops", "type": "prompt", "project": SECRET, "session_id": "work", "content": SECRET},
            {"group": "ops", "type": "tool_call", "session_id": "work", "content": "edit", "context": {"files": [SECRET]}},
            {"turn_id": "gone", "group": "ops", "content": "wrong"},
            {"group": "ops", "level": 2, "content": SECRET},
            {"turn_id": "public", "content": "for all"},
            {"group": "ops", "type": "distress", "content": SECRET},
            {"group": "ops", "type": "schedule.job", "level": 1, "content": "a job", "context": {"job": {
                "name": SECRET, "when": {"every_seconds": 9}, "action": "weave", "folder": format!("/{SECRET}"), "timeout_seconds": 9,
            }}},
            {"group": "ops", "type": "peer.question", "content": SECRET, "context": {"to": "outsider"}},
            {"group": "ops", "type": "drift", "content": SECRET},
        ]),
    );
    loom.weave();
    loom.post("/v1/retract", json!({"turn_ids": ["gone"], "reason": SECRET}));
    // Left unwoven, and from a source that nobody watches, to be a surprise and to be counted.
    loom.store(json!({"source": "stranger", "group": "ops", "content": SECRET}));
    loom.with(&tokens[1], "POST /v1/entities/member/lens", json!({"session_id": "s"}));
    (loom, tokens)
}

/// What a caller gets: a status, and whether the group's secret is in the reply.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Gets {
    Status(u16),
    Secret,
}
use Gets::{Secret, Status};

const OK: Gets = Status(200);
/// A tool's own refusal, which comes with HTTP 200.
const REFUSED: Gets = Status(0);

/// Each route or tool, a use of it, and what an outsider, a member and an operator get. Nobody gets 401.
#[rustfmt::skip]
fn table() -> Vec<(&'static str, &'static str, Value, [Gets; 3])> {
    let none = || Value::Null;
    let take = || json!({"turn_ids": ["hidden"], "dry_run": true});
    vec![
        ("POST /v1/entries", "", json!({"group": "ops", "content": "x"}), [Status(403), OK, OK]),
        ("POST /v1/entries", "", json!({"source": "member", "content": "x"}), [Status(403), OK, OK]),
        ("POST /v1/entries", "", json!({"source": "loom", "content": "x"}), [Status(403); 3]),
        ("POST /v1/entries", "", json!({"level": 3, "content": "x"}), [Status(403), Status(403), OK]),
        ("POST /v1/entries", "", json!({"supersedes": ["public"], "content": "x"}), [Status(403), OK, OK]),
        ("GET /v1/entities/{name}/ticks", "/v1/entities/member/ticks", none(), [Status(403), Secret, Secret]),
        ("GET /v1/entries", "/v1/entries?around=public", none(), [OK, Secret, Secret]),
        ("GET /v1/entries", "/v1/entries?around=hidden", none(), [Status(404), Secret, Secret]),
        ("POST /v1/logs", "", json!({"resourceLogs": []}), [OK; 3]),
        ("POST /v1/traces", "", json!({"resourceSpans": []}), [OK; 3]),
        ("GET /v1/entries", "", none(), [OK, Secret, Secret]),
        ("GET /v1/entries", "/v1/entries?group=ops&history=true&after=0", none(), [OK, Secret, Secret]),
        ("GET /v1/entries", "/v1/entries?source=loom", none(), [OK, Secret, Secret]),
        ("GET /v1/entries/{turn_id}", "/v1/entries/hidden", none(), [Status(404), Secret, Secret]),
        ("GET /v1/search", "/v1/search?q=vaultcode&history=true", none(), [OK, Secret, Secret]),
        ("POST /v1/search", "", json!({"q": "vaultcode", "history": true}), [OK, Secret, Secret]),
        ("GET /v1/tail", "/v1/tail?after=0", none(), [OK, Secret, Secret]),
        ("GET /v1/entry", "/v1/entry?turn_id=hidden", none(), [Status(404), Secret, Secret]),
        ("GET /v1/sessions", "", none(), [OK, Secret, Secret]),
        ("GET /v1/files", "", none(), [OK, Secret, Secret]),
        ("GET /v1/retraction", "/v1/retraction?turn_id=gone", none(), [Status(404), Secret, Secret]),
        ("GET /v1/report", "", none(), [OK, Secret, Secret]),
        ("POST /v1/projects/checkout", "", json!({"project": "a", "checkout": {"id": "1"}}), [OK; 3]),
        ("GET /v1/board", "/v1/board?project=a", none(), [OK; 3]),
        ("GET /v1/jobs", "", none(), [OK, Secret, Secret]),
        ("GET /v1/room", "", none(), [OK; 3]),
        ("POST /v1/room", "", json!({"id": "c", "entity": "member", "host": "h", "room": "r", "model": "m", "slots": 1, "priority": "job", "lease_seconds": 1, "state": "released"}), [Status(403), OK, OK]),
        ("GET /v1/projects", "", none(), [OK, Secret, Secret]),
        ("POST /v1/projects/merge", "", json!({"from": "a", "into": "b"}), [Status(403), Status(403), Status(404)]),
        ("POST /v1/lessons", "", json!({"text": SECRET, "project": "a", "group": "ops"}), [Status(403), Secret, Secret]),
        ("GET /v1/lessons", "", none(), [OK, Secret, Secret]),
        ("POST /v1/lessons/confirm", "", json!({"turn_id": "hidden"}), [Status(404); 3]),
        ("POST /v1/lessons/forget", "", json!({"turn_id": "hidden"}), [Status(404); 3]),
        ("GET /v1/status", "", none(), [OK; 3]),
        ("POST /v1/entities/{name}/anchor/load", "/v1/entities/member/anchor/load", none(), [Status(403), Secret, Secret]),
        ("POST /v1/entities/{name}/lens", "/v1/entities/member/lens", none(), [Status(403), Secret, Secret]),
        ("POST /v1/entities/{name}/lens", "/v1/entities/outsider/lens", json!({"focus": SECRET}), [OK, Status(403), OK]),
        ("GET /v1/entities", "", none(), [OK, Secret, Secret]),
        ("GET /v1/entities/{name}", "/v1/entities/member", none(), [Status(403), Secret, Secret]),
        ("POST /v1/entities/{name}/heartbeat", "/v1/entities/member/heartbeat", none(), [Status(403), Secret, Secret]),
        ("POST /v1/entities/{name}/policy", "/v1/entities/member/policy", none(), [Status(403), OK, OK]),
        ("GET /v1/drift", "", none(), [OK, Secret, Secret]),
        ("GET /v1/entries", "/v1/entries?citing=hidden", none(), [OK, Secret, Secret]),
        ("GET /", "", none(), [OK; 3]),
        ("GET /assets/{file}", "/assets/app.js", none(), [OK; 3]),
        ("POST /v1/retract", "", take(), [Status(404), OK, OK]),
        ("POST /v1/retract", "", json!({"source": "member", "dry_run": true}), [Status(403), OK, OK]),
        ("POST /v1/redact", "", take(), [Status(404), OK, OK]),
        ("POST /v1/redact", "", json!({"turn_ids": ["public"], "dry_run": true}), [Status(403), OK, OK]),
        ("GET /v1/whoami", "", none(), [OK; 3]),
        ("GET /v1/capture", "", none(), [OK; 3]),
        ("POST /v1/tokens", "", json!({"name": "guest"}), [Status(403), Status(403), OK]),
        ("GET /v1/tokens", "", none(), [Status(403), Status(403), OK]),
        ("DELETE /v1/tokens/{name}", "/v1/tokens/guest", none(), [Status(403), Status(403), OK]),
        ("GET /v1/backup", "", none(), [Status(403), Status(403), Secret]),
        ("GET /healthz", "", none(), [OK; 3]),
        ("GET /readyz", "", none(), [OK; 3]),
        ("GET /metrics", "", none(), [OK; 3]),
        ("GET /openapi.json", "", none(), [OK; 3]),
        ("loom_append", "", json!({"group": "ops", "content": "x"}), [REFUSED, OK, OK]),
        ("loom_append", "", json!({"source": "member", "content": "x"}), [REFUSED, OK, OK]),
        ("loom_query", "", json!({"limit": 50}), [OK, Secret, Secret]),
        ("loom_search", "", json!({"query": SECRET}), [OK, Secret, Secret]),
        ("loom_get", "", json!({"turn_id": "hidden"}), [REFUSED, Secret, Secret]),
        ("loom_lens", "", json!({"entity": "member"}), [REFUSED, Secret, Secret]),
        ("loom_lens", "", json!({"entity": "outsider"}), [OK, REFUSED, OK]),
        ("loom_learn", "", json!({"kind": "fact", "text": "It rains.", "project": "a"}), [OK; 3]),
        ("loom_ask", "", json!({"entity": "member", "to": "outsider", "text": "Why?"}), [REFUSED, OK, OK]),
        ("loom_retract", "", take(), [REFUSED, OK, OK]),
        ("rig_anchor_load", "", json!({"entity": "member"}), [REFUSED, Secret, Secret]),
        ("rig_heartbeat", "", json!({"entity": "member"}), [REFUSED, Secret, Secret]),
        ("POST /v1/weave", "", none(), [OK; 3]),
    ]
}

fn attempt(loom: &Loom, token: Option<&str>, what: &str, path: &str, body: &Value) -> Gets {
    let (status, text) = if let Some((method, plain)) = what.split_once(' ') {
        let route = format!("{method} {}", if path.is_empty() { plain } else { path });
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let mut response = loom.prepare(token, &route).body(body).send().unwrap();
        let (status, mut bytes) = (response.status().as_u16(), Vec::new());
        if what == "GET /v1/tail" && status == 200 {
            loom.store(json!({"source": "marker", "content": "the end"}));
            let lines = BufReader::new(response).lines().map(Result::unwrap);
            bytes = lines.take_while(|line| !line.contains("the end")).collect::<String>().into();
        } else {
            response.read_to_end(&mut bytes).unwrap();
        }
        (status, String::from_utf8_lossy(&bytes).into_owned())
    } else {
        let (status, reply) = mcp::post(
            loom,
            token,
            mcp::request("tools/call", &json!({"name": what, "arguments": body})),
        );
        (if reply["result"]["isError"] == true { 0 } else { status }, reply.to_string())
    };
    if text.contains(SECRET) { Secret } else { Status(status) }
}

#[test]
fn every_route_and_tool_is_tried_by_every_kind_of_caller() {
    let (loom, tokens) = fleet();
    for (what, path, body, expected) in table() {
        let unknown = if matches!(what, "GET /healthz" | "GET /readyz" | "GET /assets/{file}") {
            OK
        } else {
            Status(401)
        };
        for nobody in [None, Some("loom_not_a_token")] {
            assert_eq!(
                attempt(&loom, nobody, what, path, &body),
                unknown,
                "{what} {path} {body} as nobody"
            );
        }
        let got = tokens.each_ref().map(|token| attempt(&loom, Some(token), what, path, &body));
        assert_eq!(got, expected, "{what} {path} {body}");
    }

    let (_, tools) = mcp::post(&loom, Some(&tokens[0]), mcp::request("tools/list", &json!({})));
    let mut offered: BTreeSet<_> =
        each(items(&tools["result"]["tools"]), "name").into_iter().collect();
    for (path, methods) in loom.get("/openapi.json")["paths"].as_object().unwrap() {
        offered.extend(
            methods
                .as_object()
                .unwrap()
                .keys()
                .map(|method| format!("{} {path}", method.to_uppercase())),
        );
    }
    let tried = table().into_iter().map(|(what, ..)| what).chain(["POST /mcp"]).map(str::to_owned);
    assert_eq!(offered, tried.collect(), "the table must cover every route and tool");
}

#[test]
fn a_groups_entries_are_not_even_counted_or_hinted_at() {
    let (loom, [outsider, member, _]) = fleet();
    let status = |token| loom.with(token, "GET /v1/status", "");
    assert_eq!([&status(&outsider)["entries"], &status(&outsider)["behind"]["weave"]], [2, 0]);
    assert_eq!([&status(&member)["entries"], &status(&member)["behind"]["weave"]], [16, 1]);
    let metrics = text_of(&loom.with(&outsider, "GET /metrics", ""));
    assert!(metrics.contains("loom_entries 2\n") && !metrics.contains("writes"), "{metrics}");
    assert_eq!(loom.request(Some(&outsider), "POST /v1/weave", "").1["entries"], 0);

    let write = |entry: Value| {
        loom.request(Some(&outsider), "POST /v1/entries", entry.to_string()).1["results"][0].take()
    };
    let about = |id: &str| {
        write(json!({"turn_id": "mine", "content": "x", "supersedes": [id]}))
            .to_string()
            .replace(id, "ID")
    };
    assert_eq!(about("hidden"), about("no such id"));
    assert_eq!(write(json!({"turn_id": "hidden", "content": SECRET})).get("seq"), None);
    let search = loom.with(&outsider, "POST /v1/redact", json!({"text": SECRET, "dry_run": true}));
    assert_eq!([&search["turn_ids"], &search["derived"], &search["shown_to"]], [&json!([]); 3]);
}

#[test]
fn the_first_token_locks_the_loom_at_once_and_for_good() {
    let mut loom = Loom::running();
    let mut tail = loom.prepare(None, "GET /v1/tail").send().unwrap();
    let token = loom.token("cairn");
    assert!(token.starts_with("loom_") && !token.contains(char::is_whitespace));
    loom.run(&["append", "--source", "atlas", "the operator's commands still work"]).ok();
    let mut seen = String::new();
    tail.read_to_string(&mut seen).unwrap();
    assert!(!seen.contains("still work"), "a tail from before the lock ends with it");

    assert!(loom.run(&["append", "--token", &token, "mine"]).ok().starts_with("stored"));
    loom.run(&["append", "--token", &token, "--source", "atlas", "forged"])
        .fails(1, "writes only as \"cairn\"");
    let written: Vec<_> = loom
        .list("after=0")
        .iter()
        .map(|entry| json!([entry["source"], entry["verified"]]))
        .collect();
    assert_eq!(written, [json!(["atlas", false]), json!(["cairn", true])]);
    assert!(loom.files_holding("", &token).is_empty(), "only its hash is kept");
    let foreign = loom.prepare(Some(&token), "GET /v1/status").header("Host", "loom.example.com");
    assert_eq!(foreign.send().unwrap().status(), 200);

    assert!(loom.run(&["token", "list"]).ok().ends_with("entity    cairn\n"));
    loom.run(&["token", "add", "cairn", "--operator"]).fails(1, "has a token as an entity");
    loom.run(&["token", "revoke", "cairn"]).ok();
    for _ in ["now", "after a rebuild"] {
        assert_eq!(
            [Some(token.as_str()), None].map(|token| loom.request(token, "GET /v1/status", "").0),
            [401, 401]
        );
        assert_eq!(loom.run(&["token", "list"]).ok(), "No tokens.\n");
        loom.stop();
        std::fs::remove_dir_all(loom.path("home/index")).unwrap();
        loom.start();
    }
}

#[test]
fn a_token_can_be_made_before_the_first_start_and_rotated() {
    let mut loom = Loom::stopped();
    let (old, new) = (loom.token("cairn"), loom.token("cairn"));
    loom.start();
    let id = text_of(&loom.run(&["token", "list", "--json"]).json()["tokens"][0]["id"]);
    loom.run(&["token", "revoke", &id]).ok();
    assert_eq!(
        [old, new].map(|token| loom.request(Some(&token), "GET /v1/status", "").0),
        [401, 200]
    );
}

#[test]
fn promotion_follows_max_level_and_the_lens_says_who_is_speaking() {
    let (loom, [outsider, member, operator]) = fleet();
    let promote = || {
        loom.request(
            Some(&member),
            "POST /v1/entries",
            json!({"level": 3, "refs": ["hidden"], "content": "a lesson"}).to_string(),
        )
        .0
    };
    assert_eq!(promote(), 403);
    loom.write_file("home/entities/member/entity.json", r#"{"groups":["ops"],"max_level":3}"#);
    assert_eq!(promote(), 200);
    loom.write_file("home/entities/member/entity.json", "{broken");
    loom.with(&member, "POST /v1/entries", json!({"content": "a broken file stops no write"}));
    let refusal = loom
        .request(Some(&member), "POST /v1/entries", r#"{"level":1,"content":"x"}"#)
        .1
        .to_string();
    assert!(refusal.contains("member/entity.json: "), "{refusal}");

    loom.with(&operator, "POST /v1/entries", json!([{"level": 4, "content": "a rule"}, {"source": "zed", "level": 4, "content": "hearsay"}]));
    let text = text_of(&loom.with(&outsider, "POST /v1/entities/outsider/lens", json!({}))["text"]);
    for heading in [
        "root (verified, the operator's own), note, level 4",
        "member (verified), note, level 3",
        "zed (unverified)",
    ] {
        assert!(text.contains(heading), "{heading} is not in {text}");
    }
}

#[test]
fn a_missing_or_wrong_token_sets_nothing_aside() {
    let (server, client) = (Loom::running(), Loom::stopped());
    let (own, other, url) = (server.token("cairn"), server.token("atlas"), server.url(""));
    let queued = client.run(&["append", "--url", &url, "--source", "cairn", "kept"]);
    assert!(queued.stderr.contains("needs a token") && queued.ok().starts_with("queued"));
    client
        .run(&["queue", "flush", "--url", &url, "--token", "wrong"])
        .fails(1, "unknown or revoked");
    client
        .run(&["queue", "flush", "--url", &url, "--token", &other])
        .fails(1, "the token is that of atlas");
    client
        .run(&["login", &url, "--entity", "cairn", "--token", &other])
        .fails(1, "the token of atlas");
    client.pipe(&["login", &url, "--entity", "cairn", "--token", "-"], own + "\n").ok();
    assert_eq!(client.run(&["queue", "flush"]).ok(), "1 stored\n");
    assert_eq!(server.list("")[0]["verified"], true);
}

#[test]
fn https_is_served_from_a_given_certificate_and_checked_by_the_client() {
    let (loom, elsewhere) = (Loom::stopped(), Loom::stopped());
    for name in ["loom", "other"] {
        let request = format!(
            "req -x509 -newkey rsa:2048 -nodes -subj /CN=loom.example.com -keyout {name}.key -out {name}.pem"
        );
        assert!(
            Command::new("openssl")
                .args(request.split(' '))
                .current_dir(loom.path(""))
                .output()
                .unwrap()
                .status
                .success()
        );
    }
    let listen = format!("127.0.0.1:{}", loom.port);
    let serve = |key| ["serve", "--listen", &listen, "--tls-cert", "loom.pem", "--tls-key", key];
    loom.run(&serve("other.key")).fails(1, "cannot be used together");
    let token = loom.token("cairn");
    let _server = Running(loom.command(&serve("loom.key")).spawn().unwrap());
    eventually("the operator's commands find it", || {
        run(loom.command(&["status"]).env_remove("LOOM_URL"), b"").code == 0
    });

    let url = format!("https://{listen}");
    let status = |certificate: &str| {
        elsewhere.run(&[
            "status",
            "--url",
            &url,
            "--token",
            &token,
            "--ca-cert",
            loom.path(certificate).to_str().unwrap(),
        ])
    };
    status("loom.pem").ok();
    status("other.pem").fails(3, "--ca-cert");
    assert!(loom.http.get(loom.url("/healthz")).send().is_err(), "nothing is served in the clear");
}
