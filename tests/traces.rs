//! OTLP in JSON. `tests/interop` sends protobuf from the real exporter.

use serde_json::{Value, json};

use crate::harness::{Loom, each, text_of};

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
        span(3, &[operation("chat"), ("gen_ai.request.model", "m1")]),
        span(4, &[operation("invoke_agent")]),
        span(5, &[("http.request.method", "GET")]),
    ]);
    for _ in 0..2 {
        assert_eq!(loom.post("/v1/traces", request.clone()), json!({}));
    }
    let entries = loom.list("order=asc&source=planner&runtime=otel&project=example.com/acme/edge");
    assert_eq!(each(&entries, "content"), ["Is it up?", "ping: relay", "It is.", "chat with m1"]);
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
    let chat = ("gen_ai.operation.name", "chat");
    let long = "p".repeat(5000);
    let spans = [
        json!({"spanId": 7}),
        span(0, &[chat]),
        span(1, &[chat, ("loom.project", &long)]),
        span(2, &[chat]),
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
