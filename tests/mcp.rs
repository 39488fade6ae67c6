//! MCP by hand, for what the official clients in `interop/` do not reach.

use std::{io::Write, process::Stdio};

use serde_json::{Value, json};

use crate::harness::{Loom, Running, each, items, send, text_of};

pub(crate) fn request(method: &str, params: &Value) -> String {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string()
}

pub(crate) fn post(loom: &Loom, token: Option<&str>, body: String) -> (u16, Value) {
    let post =
        loom.prepare(token, "POST /mcp").header("accept", "application/json, text/event-stream");
    send(post.header("content-type", "application/json").body(body))
}

fn over_http(loom: &Loom, method: &str, params: &Value) -> Value {
    post(loom, None, request(method, params)).1
}

/// A result's text, as JSON if it is that, or else the error's.
#[track_caller]
pub(crate) fn answer(reply: &Value) -> Result<Value, String> {
    assert!(reply.to_string().len() < 16_000, "a result stays under 16 KB");
    let text = text_of(&reply["result"]["content"][0]["text"]);
    if reply["result"]["isError"] == true {
        Err(text)
    } else {
        Ok(serde_json::from_str(&text).unwrap_or(Value::String(text)))
    }
}

#[track_caller]
pub(crate) fn call(loom: &Loom, tool: &str, arguments: impl Into<Value>) -> Result<Value, String> {
    answer(&over_http(loom, "tools/call", &json!({"name": tool, "arguments": arguments.into()})))
}

/// Starts `loom mcp` as the entity `cairn` in a folder, and returns a way to call its tools.
pub(crate) fn over_stdio(
    loom: &Loom,
    folder: &str,
) -> impl FnMut(&str, Value) -> Result<Value, String> + use<> {
    let mut command = loom.command(&["mcp", "--entity", "cairn"]);
    let mut server =
        Running(command.current_dir(loom.path(folder)).stdin(Stdio::piped()).spawn().unwrap());
    let mut lines = server.lines();
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}});
    move |tool, arguments| {
        let params = json!({"name": tool, "arguments": arguments, "_meta": meta});
        let server = &server;
        writeln!(server.0.stdin.as_ref().unwrap(), "{}", request("tools/call", &params)).unwrap();
        answer(&serde_json::from_str(&lines.next().unwrap()).unwrap())
    }
}

#[test]
fn the_tool_list_is_small_and_flat() {
    let tools = over_http(&Loom::running(), "tools/list", &json!({}))["result"]["tools"].take();
    assert!(tools.to_string().len() < 9000);
    for tool in items(&tools) {
        assert!(text_of(&tool["name"]).chars().all(|c| c.is_ascii_lowercase() || c == '_'));
        let schema = tool["inputSchema"].as_object().unwrap();
        assert!(
            schema["type"] == "object"
                && schema
                    .keys()
                    .all(|key| ["type", "properties", "required"].contains(&key.as_str()))
        );
        for property in schema["properties"].as_object().unwrap().values() {
            assert!(
                ["string", "integer", "number", "boolean", "array"]
                    .contains(&text_of(&property["type"]).as_str())
            );
            assert!(
                property
                    .as_object()
                    .unwrap()
                    .keys()
                    .all(|key| ["type", "items", "description"].contains(&key.as_str()))
            );
        }
    }
}

#[test]
fn a_call_works_after_a_restart_and_under_the_dotted_name() {
    let mut loom = Loom::running();
    loom.write_file("home/entities/cairn/anchor.json", r#"{"name":"Cairn"}"#);
    let first = call(&loom, "rig_anchor_load", json!({"entity": "cairn"})).unwrap();
    loom.restart();
    assert_eq!(call(&loom, "rig.anchor.load", json!({"entity": "cairn"})).unwrap(), first);
    assert_eq!(first["anchor"]["name"], "Cairn");
}

#[test]
fn large_results_come_in_parts_that_lose_nothing() {
    let loom = Loom::running();
    let entry = |n: usize| json!({"turn_id": n.to_string(), "source": "a", "level": 3, "content": format!("{n} {}", "\"é\\\n word".repeat(3000))});
    loom.store((0..100).map(entry).collect::<Vec<_>>());

    let (mut ids, mut cursor) = (Vec::new(), json!(""));
    while !cursor.is_null() {
        let mut page =
            call(&loom, "loom_query", json!({"limit": 1000, "after": 0, "cursor": cursor}))
                .unwrap();
        ids.extend(each(items(&page["entries"]), "turn_id"));
        cursor = page["next_cursor"].take();
    }
    assert_eq!(ids, (0..100).map(|n| n.to_string()).collect::<Vec<_>>());

    let (mut whole, mut offset) = (String::new(), json!(0));
    while !offset.is_null() {
        let mut part = call(&loom, "loom_get", json!({"turn_id": "7", "offset": offset})).unwrap();
        whole += &text_of(&part["part"]);
        offset = part["next_offset"].take();
    }
    assert_eq!(serde_json::from_str::<Value>(&whole).unwrap(), loom.get("/v1/entries/7"));
    assert!(
        call(&loom, "loom_search", json!({"query": "word", "limit": "100"})).unwrap()["left_out"]
            .is_string()
    );
    assert!(
        text_of(
            &call(&loom, "loom_lens", json!({"entity": "b", "budget_tokens": 99_999})).unwrap()
        )
        .contains("Left out")
    );
}

#[test]
fn broken_unicode_costs_no_entry() {
    let loom = Loom::running();
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}});
    let mut params =
        json!({"name": "loom_append", "arguments": {"entity": "atlas", "content": "cut HALF"}});
    let broken = |params: &Value| request("tools/call", params).replace("HALF", "\\ud83d") + "\n";
    post(&loom, None, broken(&params));
    params["_meta"] = meta;
    assert!(loom.pipe(&["mcp"], broken(&params)).ok().contains("stored"));
    assert_eq!(each(&loom.list("source=atlas"), "content"), ["cut \u{fffd}"; 2]);
}

#[test]
fn a_mistake_is_explained_to_the_model() {
    let loom = Loom::running();
    for (tool, arguments, start) in [
        ("loom_append", json!({"content": "x"}), "source: is missing"),
        ("loom_append", json!({"content": "x", "source": "loom"}), "source: \"loom\" is reserved"),
        ("loom_search", json!({"q": "x"}), "query: is missing"),
        ("loom_query", json!({"sorce": "a"}), "sorce: is not an argument"),
        ("loom_query", json!({"since": "soon"}), "since:"),
        ("loom_get", json!({"turn_id": "x"}), "no entry"),
        ("loom_lens", json!({}), "entity: is missing"),
    ] {
        let error = call(&loom, tool, arguments).unwrap_err();
        assert!(error.starts_with(start), "{error}");
    }
    assert_eq!(
        over_http(&loom, "tools/call", &json!({"name": "nothing"}))["error"]["code"],
        -32602
    );
}

#[test]
fn in_a_repository_stdio_reads_and_writes_that_project() {
    let loom = Loom::running();
    loom.write_file(
        "edge/.git/config",
        "[remote \"origin\"]\nurl = git@example.com:acme/edge.git\n",
    );
    loom.store(json!([{"source": "a", "content": "theirs word", "project": "web", "level": 3}, {"source": "a", "content": "general word"}]));
    let mut call = over_stdio(&loom, "edge");
    call("loom_append", json!({"content": "ours word"})).unwrap();
    assert_eq!(each(&loom.list("source=cairn"), "project"), ["example.com/acme/edge"]);
    for (project, expected) in [
        ("", &["ours word", "general word"][..]),
        ("web", &["theirs word"]),
        ("*", &["ours word", "general word", "theirs word"]),
    ] {
        assert_eq!(
            each(
                items(&call("loom_query", json!({"project": project})).unwrap()["entries"]),
                "content"
            ),
            expected
        );
        assert_eq!(
            each(
                items(
                    &call("loom_search", json!({"query": "word", "project": project})).unwrap()["hits"]
                ),
                "snippet"
            ),
            expected
        );
    }
    assert!(!text_of(&call("loom_lens", json!({})).unwrap()).contains("theirs"));
}

#[test]
fn stdio_queues_while_the_server_is_away_and_ends_with_its_input() {
    let mut loom = Loom::stopped();
    let mut call = over_stdio(&loom, "");
    let queued = call("loom_append", json!({"content": "kept"})).unwrap();
    assert_eq!(queued["status"], "queued");
    assert!(call("loom_search", json!({"query": "kept"})).unwrap_err().contains("loom serve"));
    loom.start();
    loom.run(&["queue", "flush"]).ok();
    assert_eq!(call("loom_get", json!({"turn_id": queued["turn_id"]})).unwrap()["content"], "kept");
    assert_eq!(loom.run(&["mcp"]).ok(), "");
}
