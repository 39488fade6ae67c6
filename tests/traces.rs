//! OTLP in JSON. `tests/interop` sends protobuf from the real exporter.

use serde_json::{Value, json};

use crate::{
    harness::{Loom, each, eventually, text_of},
    take_back::survives_a_rebuild,
};

const CHAT: (&str, &str) = ("gen_ai.operation.name", "chat");

fn span(id: u8, attributes: &[(&str, &str)]) -> Value {
    let attribute =
        |(key, text): &(&str, &str)| json!({"key": key, "value": {"stringValue": text}});
    json!({
        "traceId": "5B8EFFF798038103D269B633813FC60C", "spanId": format!("{id:016x}"), "name": "step", "kind": 3,
        "startTimeUnixNano": format!("177270120{id}000000000"), "endTimeUnixNano": 1_772_701_209_000_000_000_u64,
        "attributes": attributes.iter().map(attribute).collect::<Value>(),
    })
}

fn export(spans: &[Value]) -> Value {
    let remote = ("vcs.repository.url.full", "https://example.com/acme/edge.git");
    let resource =
        json!({"attributes": span(0, &[("service.name", "Planner"), remote])["attributes"]});
    json!({"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]})
}

#[test]
fn spans_of_models_and_tools_become_entries_once() {
    let loom = Loom::running();
    let operation = |name| ("gen_ai.operation.name", name);
    let key = format!("ghp_{}", "aB3x".repeat(9));
    let mut failed = span(
        2,
        &[
            operation("execute_tool"),
            ("gen_ai.tool.name", "ping"),
            ("gen_ai.tool.call.arguments", r#"{"host":"relay"}"#),
        ],
    );
    failed["status"] = json!({"code": 2, "message": format!("{key} is refused")});
    let request = export(&[
        span(
            1,
            &[
                operation("chat"),
                ("gen_ai.prompt.0.role", "user"),
                ("gen_ai.prompt.0.content", "Is it up?"),
                ("gen_ai.completion.0.content", "It is."),
            ],
        ),
        failed,
        span(3, &[operation("chat"), ("gen_ai.usage.input_tokens", "12")]),
        span(4, &[operation("invoke_agent")]),
        span(5, &[("http.request.method", "GET")]),
    ]);
    for _ in 0..2 {
        assert_eq!(loom.post("/v1/traces", request.clone()), json!({}));
    }
    let entries = loom.list("order=asc&source=planner&runtime=otel&project=example.com/acme/edge");
    assert_eq!(each(&entries, "content"), ["Is it up?", "ping: relay", "It is.", "12 tokens"]);
    assert_eq!(
        entries[1]["raw"],
        json!({"input": {"host": "relay"}, "output": "[masked] is refused"})
    );
    assert_eq!(entries[1]["context"]["failed"], true);
}

#[test]
fn a_bad_span_is_reported_and_costs_no_other() {
    let loom = Loom::running();
    let token = loom.token("cairn");
    let [chat, reply] = [CHAT, ("gen_ai.completion.0.content", "It is.")];
    let long = "p".repeat(5000);
    let spans = [
        json!({"spanId": 7}),
        span(0, &[chat]),
        span(1, &[chat, reply, ("loom.project", &long)]),
        span(2, &[chat, reply]),
    ];
    let partial = &loom.with(&token, "POST /v1/traces", export(&spans))["partialSuccess"];
    assert_eq!(partial["rejectedSpans"], "3");
    assert!(text_of(&partial["errorMessage"]).contains("spanId"));
    // The token names the entity, whatever the service is called.
    assert_eq!(each(&loom.list(""), "source"), ["cairn"]);
    for body in [r#"{"batches": []}"#, r#"{"resourceSpans": ["#, "\n\u{7f}not protobuf"] {
        assert_eq!(loom.try_post("/v1/traces", body).0, 400, "{body}");
    }
}

#[test]
fn all_that_proto3_allows_in_json_is_read() {
    let loom = Loom::running();
    let mut odd = span(1, &[CHAT, ("gen_ai.completion.0.content", "It is.")]);
    let values = [
        json!({"arrayValue": {}}),
        json!({"kvlistValue": {"values": null}}),
        json!({"doubleValue": "NaN"}),
        json!({"doubleValue": 1}),
        json!({}),
    ];
    let attributes = odd["attributes"].as_array_mut().unwrap();
    attributes.extend(values.map(|value| json!({"key": "other", "value": value})));
    (odd["parentSpanId"], odd["status"], odd["events"]) = Default::default();
    assert_eq!(loom.post("/v1/traces", export(&[odd])), json!({}));
    assert_eq!(each(&loom.list(""), "content"), ["It is."]);
}

#[test]
fn logs_of_one_message_each_give_a_prompt_once_and_the_span_its_tokens() {
    let loom = Loom::running();
    let log = |id, name: &str, key: &str, value: Value| {
        let body = json!({"kvlistValue": {"values": [{"key": key, "value": value}]}});
        let span = span(id, &[]);
        json!({"traceId": span["traceId"], "spanId": span["spanId"], "eventName": name, "body": body})
    };
    let said = |id, role: &str, text: &str| {
        log(id, &format!("gen_ai.{role}.message"), "content", json!({"stringValue": text}))
    };
    let content = json!([{"key": "content", "value": {"stringValue": "It is."}}]);
    let choice = log(2, "gen_ai.choice", "message", json!({"kvlistValue": {"values": content}}));
    let ask = r#"{"is": "it up?"}"#;
    let batches = [
        json!([said(1, "system", "Be brief."), said(1, "user", ask), {"body": {"stringValue": "started"}}]),
        json!([said(2, "system", "Be brief."), said(2, "user", ask), said(2, "tool", "pong")]),
        json!([choice]),
    ];
    let resource = &export(&[])["resourceSpans"][0]["resource"];
    for logs in batches {
        let request =
            json!({"resourceLogs": [{"resource": resource, "scopeLogs": [{"logRecords": logs}]}]});
        assert_eq!(loom.post("/v1/logs", request), json!({}));
    }
    let words = ("gen_ai.completion.0.content", "It is.");
    let request = export(&[span(2, &[CHAT, words, ("gen_ai.usage.output_tokens", "7")])]);
    for _ in 0..2 {
        loom.post("/v1/traces", request.clone());
    }
    assert_eq!(each(&loom.list("after=0"), "content"), [ask, "It is.", "7 tokens"]);
}

#[test]
fn the_doctor_names_a_source_whose_spans_come_to_nothing() {
    let loom = Loom::running();
    loom.post("/v1/traces", export(&[span(1, &[("http.request.method", "GET")]), span(2, &[])]));
    assert_eq!(loom.get("/v1/status")["telemetry"][0]["passed_over"], 2);
    let doctor = || loom.run(&["doctor"]).stdout;
    assert!(doctor().contains("planner has sent 2 spans since the server started, and none"));

    let agent = ("gen_ai.agent.name", "scout");
    let reply = ("gen_ai.completion.0.content", "It is.");
    loom.post("/v1/traces", export(&[span(3, &[CHAT, agent, reply])]));
    assert!(doctor().contains("ok       otel         planner has sent 3 spans"));
}

fn under(parent: u8, id: u8, attributes: &[(&str, &str)]) -> Value {
    let mut child = span(id, attributes);
    child["parentSpanId"] = format!("{parent:016x}").into();
    child
}

fn said(parent: u8, id: u8, text: &str) -> Value {
    under(parent, id, &[CHAT, ("gen_ai.completion.0.content", text)])
}

/// An export of spans of the trace that has this number.
fn of_trace(trace: u8, spans: &[Value]) -> Value {
    let mut spans = spans.to_vec();
    for span in &mut spans {
        span["traceId"] = format!("{trace:032x}").into();
    }
    export(&spans)
}

#[test]
fn a_program_with_users_shows_nobody_a_run_until_its_user_is_known() {
    let mut loom = Loom::running();
    let send =
        |loom: &Loom, trace, spans: &[Value]| loom.post("/v1/traces", of_trace(trace, spans));
    let of = |loom: &Loom, user| {
        each(&loom.list(&format!("level=0&order=asc&user_id={user}")), "content")
    };
    // The first run is corrected, though the server that stored it has gone.
    send(&loom, 1, &[said(3, 1, "first")]);
    send(&loom, 1, &[under(2, 3, &[])]);
    loom.restart();
    send(&loom, 1, &[span(2, &[("user.id", "u1")])]);
    loom.restart();

    send(&loom, 2, &[said(2, 1, "private wombat")]);
    send(&loom, 3, &[said(2, 1, "nightly job")]);
    send(&loom, 4, &[said(2, 1, "erased quokka")]);
    loom.weave();
    send(&loom, 2, &[under(3, 2, &[])]);
    loom.restart();
    let others_see_none = |loom: &Loom| {
        let seen = loom.list("history=true&user_id=u1&user_id=-");
        assert!(!format!("{seen:?}").contains("wombat"), "{seen:?}");
    };
    others_see_none(&loom);
    assert_eq!([of(&loom, "u1"), of(&loom, "-")], [&["first"][..], &[]]);

    send(&loom, 2, &[span(3, &[("user.id", "u2")])]);
    send(&loom, 3, &[span(2, &[])]);
    loom.weave();
    others_see_none(&loom);
    assert_eq!([of(&loom, "u2"), of(&loom, "-")], [["private wombat"], ["nightly job"]]);

    send(&loom, 5, &[said(2, 1, "earlier"), span(2, &[("user.id", "u3")])]);
    for user in ["u2", "u3"] {
        loom.post("/v1/redact", json!({"user_id": user}));
    }
    send(&loom, 4, &[span(2, &[("user.id", "u3")])]);
    assert_eq!(["wombat", "quokka"].map(|it| loom.files_holding("home", it).len()), [0, 0]);
}

#[test]
fn the_first_run_of_a_program_reaches_no_other_user_and_leaves_no_history() {
    let loom = Loom::running();
    let has_wombat = |query| format!("{:?}", loom.list(query)).contains("wombat");
    loom.post("/v1/traces", export(&[said(2, 1, "private wombat")]));
    loom.weave();
    let lens = loom.post("/v1/entities/scout/lens", json!({"user_id": "u2", "focus": "wombat"}));
    assert!(!lens.to_string().contains("private"), "{lens}");
    assert!(!has_wombat("user_id=u2&user_id=-"));
    // Its parent may never be sent here, and it has had no users.
    assert!(has_wombat(""));

    loom.post("/v1/traces", export(&[span(2, &[("user.id", "u1")])]));
    let queries = ["", "history=true", "history=true&user_id=u2&user_id=-", "user_id=u1"];
    assert_eq!(queries.map(has_wombat), [false, false, false, true]);
    assert!(loom.search("wombat", "history=true").is_empty());
}

#[test]
fn a_run_that_ends_with_no_user_is_no_later_users() {
    for is_before_any_user in [true, false] {
        let mut loom = Loom::running();
        let greet = |loom: &Loom| {
            loom.store(json!({"source": "desk", "user_id": "u1", "content": "hello"}));
        };
        if !is_before_any_user {
            greet(&loom);
        }
        let in_chat = |parent, id, text| {
            under(
                parent,
                id,
                &[CHAT, ("gen_ai.completion.0.content", text), ("session.id", "chat")],
            )
        };
        loom.post(
            "/v1/traces",
            of_trace(1, &[in_chat(2, 1, "nightly job"), in_chat(4, 3, "its step")]),
        );
        loom.post("/v1/traces", of_trace(2, &[said(2, 1, "cut off")]));
        loom.post("/v1/traces", of_trace(1, &[under(2, 4, &[])]));
        loom.weave();
        loom.restart();
        loom.post("/v1/traces", of_trace(1, &[span(2, &[])]));
        greet(&loom);

        let seen = |loom: &Loom, level| {
            let query = format!("level={level}&order=asc&source=planner&user_id=u1&user_id=-");
            each(&loom.list(&query), "session_id")
        };
        assert_eq!([seen(&loom, 0).len(), seen(&loom, 1).len()], [2, 1]);
        let history = each(&loom.list("level=0&history=true&user_id=*"), "content");
        assert_eq!(history.iter().filter(|it| *it == "nightly job").count(), 1);

        let copy = Loom::running();
        copy.pipe(&["import", "-"], loom.run(&["export"]).ok()).ok();
        assert_eq!([seen(&copy, 0).len(), seen(&copy, 1).len()], [2, 1]);

        loom.store(
            json!({"source": "planner", "session_id": "chat", "user_id": "u1", "content": "hi"}),
        );
        loom.post("/v1/redact", json!({"user_id": "u1"}));
        loom.post("/v1/redact", json!({"text": "nightly"}));
        loom.weave();
        loom.restart();
        survives_a_rebuild(&mut loom);
        assert_eq!([seen(&loom, 0), seen(&loom, 1)], [&["chat"; 2][..], &["chat"]]);
    }
}

#[test]
fn a_wait_outlasts_masking_expiry_and_a_rebuild() {
    let mut loom = Loom::running();
    let seen = |loom: &Loom| {
        let seen = format!("{:?}", loom.list("history=true&user_id=u2&user_id=-"));
        ["wombat", "quokka", "numbat"].map(|word| seen.contains(word))
    };
    for (trace, text) in [(1, "private wombat"), (2, "cut-off quokka"), (3, "public numbat")] {
        loom.post("/v1/traces", of_trace(trace, &[said(2, 1, &format!("{text} hunter2xx"))]));
    }
    loom.post("/v1/traces", of_trace(3, &[span(2, &[])]));
    loom.weave();
    loom.post("/v1/redact", json!({"text": "hunter2xx"}));
    loom.weave();
    loom.restart();
    survives_a_rebuild(&mut loom);
    assert_eq!(seen(&loom), [false, false, true]);
    loom.post("/v1/traces", of_trace(1, &[span(2, &[("user.id", "u1")])]));
    assert_eq!(each(&loom.list("level=0&user_id=u1"), "content").len(), 1);

    loom.weave();
    loom.stop();
    loom.start_with(&["--no-weave", "--retention", "1s"]);
    eventually("the entries expire", || loom.list("level=0&user_id=*").is_empty());
    assert_eq!(seen(&loom), [false, false, true]);
    loom.restart();
    survives_a_rebuild(&mut loom);
    assert_eq!(seen(&loom), [false, false, true]);
}

#[test]
fn entries_whose_parents_never_come_can_be_erased() {
    let loom = Loom::running();
    let of_u1 = [said(2, 1, "hello"), span(2, &[("user.id", "u1"), ("session.id", "chat")])];
    let in_chat = |id, text| {
        under(2, id, &[CHAT, ("gen_ai.completion.0.content", text), ("session.id", "chat")])
    };
    loom.post("/v1/traces", of_trace(1, &[&of_u1[..], &[in_chat(3, "again")]].concat()));
    loom.post("/v1/traces", of_trace(2, &[in_chat(1, "cut-off wombat")]));
    loom.post("/v1/traces", of_trace(3, &[said(2, 1, "unknown quokka")]));
    loom.post("/v1/traces", of_trace(4, &[said(2, 1, "settled numbat")]));
    loom.post("/v1/traces", of_trace(4, &[span(2, &[("user.id", "u2")])]));
    loom.weave();
    let is_stored = |word| !loom.files_holding("home", word).is_empty();

    let answer = loom.post("/v1/redact", json!({"user_id": "u1"}));
    assert!(answer.to_string().contains("1 other entry waits for a span"), "{answer}");
    assert_eq!(["wombat", "quokka"].map(is_stored), [false, true]);
    assert_eq!(each(&loom.list("level=0&user_id=loom:pending"), "content"), ["unknown quokka"]);
    loom.post("/v1/redact", json!({"user_id": "loom:pending"}));
    assert!(!is_stored("quokka"));
    loom.post("/v1/traces", of_trace(5, &[said(2, 1, "later")]));
    loom.post("/v1/traces", of_trace(5, &[span(2, &[("user.id", "u2")])]));
    assert_eq!(
        each(&loom.list("level=0&after=0&user_id=u2"), "content"),
        ["settled numbat", "later"]
    );
}

#[test]
fn an_entry_that_is_retracted_while_it_waits_stays_so_and_gets_its_user() {
    let loom = Loom::running();
    loom.post("/v1/traces", export(&[said(2, 1, "private wombat")]));
    let id = loom.list("")[0]["turn_id"].clone();
    loom.post("/v1/retract", json!({"turn_ids": [id]}));
    loom.post("/v1/traces", export(&[span(2, &[("user.id", "u1")])]));
    let has_wombat = |query| format!("{:?}", loom.list(query)).contains("wombat");
    let queries = ["history=true", "user_id=u1", "user_id=u1&history=true"];
    assert_eq!(queries.map(has_wombat), [false, false, true]);

    loom.post("/v1/retract", json!({"turn_ids": [id], "undo": true}));
    assert_eq!(queries.map(has_wombat), [false, true, true]);
    loom.post("/v1/redact", json!({"user_id": "u1"}));
    assert_eq!(loom.files_holding("home", "wombat").len(), 0);
}

#[test]
fn spans_that_are_each_others_parents_are_stored_once() {
    let loom = Loom::running();
    loom.post("/v1/entries", json!({"source": "planner", "user_id": "u1", "content": "hello"}));
    loom.post("/v1/traces", export(&[said(2, 1, "round"), under(3, 2, &[]), under(1, 3, &[])]));
    assert_eq!(each(&loom.list("history=true&user_id=loom:pending"), "content"), ["round"]);
}

#[test]
fn a_span_takes_the_user_of_the_nearest_span_above_it_whenever_that_arrives() {
    let loom = Loom::running();
    let user = |id, user| under(9, id, &[("user.id", user)]);
    loom.post("/v1/traces", export(&[said(5, 1, "early wombat"), said(9, 2, "for all")]));
    loom.weave();
    loom.post("/v1/traces", export(&[under(6, 5, &[]), said(7, 3, "along"), user(7, "u2")]));
    loom.post("/v1/traces", export(&[user(6, "u1"), span(9, &[])]));
    loom.post("/v1/traces", export(&[said(5, 4, "late"), said(5, 1, "early wombat")]));
    loom.weave();
    let of = |user| each(&loom.list(&format!("level=0&order=asc&user_id={user}")), "content");
    assert_eq!(
        [of("u1"), of("u2"), of("-")],
        [&["early wombat", "late"][..], &["along"], &["for all"]]
    );
    assert!(loom.search("wombat", "").is_empty());

    loom.post("/v1/redact", json!({"user_id": "u1"}));
    assert_eq!(loom.files_holding("home", "wombat").len(), 0);
    assert!(!format!("{:?}", loom.list("history=true&user_id=*")).contains("wombat"));
}

#[test]
fn a_log_takes_the_user_of_a_span_that_came_before_a_restart() {
    let mut loom = Loom::running();
    let request = under(2, 1, &[CHAT, ("gen_ai.usage.input_tokens", "12")]);
    loom.post("/v1/traces", export(&[request.clone(), span(2, &[("user.id", "u1")])]));
    loom.restart();
    let text = |text: &str| json!({"stringValue": text});
    let log = json!({
        "traceId": request["traceId"], "spanId": request["spanId"], "eventName": "gen_ai.user.message",
        "body": {"kvlistValue": {"values": [{"key": "content", "value": text("Where is my parcel?")}]}},
    });
    let resource = &export(&[])["resourceSpans"][0]["resource"];
    loom.post(
        "/v1/logs",
        json!({"resourceLogs": [{"resource": resource, "scopeLogs": [{"logRecords": [log]}]}]}),
    );
    assert_eq!(
        each(&loom.list("event_type=prompt&user_id=u1"), "content"),
        ["Where is my parcel?"]
    );
}
