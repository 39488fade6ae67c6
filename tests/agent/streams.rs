//! All that a provider's stream may do.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    agent, assert_each_holds, finish, in_workspace,
    provider::{End, Provider, Reply, bash, refusal, say},
    wire::{self, Wire, block, delta, fragment, framed},
    work, workspace,
};
use crate::harness::{Loom, Ran, each, in_parallel};

fn stream(parts: &[Vec<Value>]) -> Reply {
    Reply::Stream(framed(&parts.concat()), End::Proper)
}

fn impatiently(loom: &Loom, model: &Provider, wire: Wire, timeout: &str) -> Ran {
    finish(&mut agent(loom, model, &["--wire", wire.name(), "--timeout", timeout, "-p", "Go."]))
}

fn on_every_wire(test: impl Fn(&Loom, Wire) + Sync) {
    in_parallel(Wire::ALL.len(), |at| test(&workspace(), Wire::ALL[at]));
}

#[test]
fn headers_that_never_come_time_out_and_the_call_is_made_again() {
    on_every_wire(|loom, wire| {
        let ran = impatiently(loom, &Provider::with([Reply::Nothing]), wire, "1s");
        ran.fails(0, "nothing came for 1 s. Trying again");
        assert_eq!(ran.stdout, "Done.\n");
    });
}

#[test]
fn the_time_limit_is_on_silence_and_not_on_the_whole_reply() {
    on_every_wire(|loom, wire| {
        let text = "seven b".repeat(30);
        let events = framed(&[wire.opening(&text), wire.closing(false, 1)].concat());
        let slow = Provider::with([Reply::Stream(events, End::Paced(Duration::from_millis(150)))]);
        assert_eq!(impatiently(loom, &slow, wire, "3s").ok().trim(), text);

        for (end, saying) in
            [(End::Silent, "nothing came for 1 s"), (End::KeepAlives, "keep-alives")]
        {
            let model = Provider::with([Reply::Stream(framed(&wire.opening("So")), end)]);
            impatiently(loom, &model, wire, "1s").fails(3, saying);
        }
    });
}

#[test]
fn status_429_and_5xx_are_tried_again_and_never_before_retry_after() {
    on_every_wire(|loom, wire| {
        let busy = Reply::Status(429, "retry-after: 2\r\n", String::new());
        let model = Provider::with([busy, refusal(500, "oops"), refusal(529, "overloaded")]);
        assert_eq!(work(loom, &model, wire).ok(), "Done.\n");
        let asked = model.asked();
        assert!(asked.len() == 4 && asked.iter().all(|other| other.body == asked[0].body));
        assert!(asked[1].at - asked[0].at >= Duration::from_secs(2));
    });
}

#[test]
fn other_refusals_are_not_tried_again_and_never_show_the_key() {
    let (loom, key) = (workspace(), "a-key-of-no-known-shape");
    for (reply, saying) in [
        (refusal(401, &format!("{key} is wrong")), "401 (the key is from MODEL_KEY)"),
        (refusal(400, "no such field"), "400: no such field"),
        (refusal(404, "no such model"), "check the base URL"),
        (refusal(429, "insufficient_quota"), "429: insufficient_quota"),
        (Reply::Status(200, "", "{}".into()), "no stream of events"),
        (Reply::Status(307, "location: /v1/messages\r\n", String::new()), "307"),
    ] {
        let model = Provider::with([reply]);
        let mut command = agent(&loom, &model, &["--key-env", "MODEL_KEY", "-p", "Go."]);
        let ran = finish(command.env("MODEL_KEY", key));
        ran.fails(1, saying);
        assert!(model.asked().len() == 1 && !ran.stderr.contains(key), "{ran:?}");
    }
    assert!(loom.files_holding("home", key).is_empty());
}

#[test]
fn a_stream_that_breaks_is_not_tried_again_and_none_of_its_calls_runs() {
    on_every_wire(|loom, wire| {
        let begun = [wire.opening("So"), wire.call(1, "a", "bash", r#"{"command":"touch ran"}"#)];
        let begun = framed(&begun.concat());
        let error = framed(&[json!({"type": "error", "error": {"message": "overloaded"}})]);
        for (rest, end, saying) in [
            ("", End::Proper, "cut off: it has no finish marker"),
            ("data: [DONE]\n\n", End::Proper, "cut off: it has no finish marker"),
            ("", End::Dropped, "cut off"),
            ("data: {\"choi", End::Proper, "an event is not JSON"),
            (&error, End::Proper, "an error came in the stream: overloaded"),
        ] {
            let model = Provider::with([Reply::Stream(format!("{begun}{rest}"), end)]);
            let ran = work(loom, &model, wire);
            ran.fails(3, saying);
            ran.fails(3, "--resume");
            assert!(model.asked().len() == 1 && ran.stdout.is_empty(), "{ran:?}");
        }
        assert!(!loom.path("work/ran").exists());
        assert!(loom.list("event_type=model_response").is_empty());
    });
}

#[test]
fn an_answer_that_reaches_the_limit_of_tokens_is_no_success() {
    on_every_wire(|loom, wire| {
        let model =
            Provider::with([stream(&[wire.opening("The cause is"), wire.closing(true, 1)])]);
        let ran = work(loom, &model, wire);
        ran.fails(1, "cut short: it reached its limit of tokens");
        ran.fails(1, "The cause is");
    });
}

#[test]
fn a_call_with_incomplete_json_is_refused_and_the_model_is_told() {
    on_every_wire(|loom, wire| {
        let reply = |arguments, is_at_limit| {
            stream(&[
                wire.opening(""),
                wire.call(1, "a", "bash", arguments),
                wire.closing(is_at_limit, 1),
            ])
        };
        let broken = r#"{"command":"touch ran""#;
        let model = Provider::with([reply(broken, false), reply(broken, true), reply("", true)]);
        work(loom, &model, wire).ok();
        assert_each_holds(
            &model.last().results(),
            &["not one complete JSON object", "limit of tokens", "limit of tokens"],
        );
        assert!(!loom.path("work/ran").exists());
    });
}

#[test]
fn comments_names_data_over_several_lines_and_any_line_ending_are_legal() {
    on_every_wire(|loom, wire| {
        let text = "naïve 日本語 🧵";
        let lines = |event: &Value| {
            let data = event.as_str().map_or_else(|| format!("{event:#}"), Into::into);
            let data = data.replace('\n', "\ndata:");
            format!(": a comment\n\nevent: ping\n\nid: 7\nevent: any\n: another\ndata: {data}\n\n")
        };
        let events = [wire.opening(text), wire.closing(false, 1)].concat();
        let events: String = events.iter().map(lines).collect();
        for ending in ["\n", "\r\n", "\r"] {
            let bytes = format!("\u{feff}{}", events.trim_end().replace('\n', ending));
            let model = Provider::with([Reply::Stream(bytes, End::Proper)]);
            assert_eq!(work(loom, &model, wire).ok().trim(), text, "{ending:?}");
        }
    });
}

#[test]
fn openai_fragments_are_joined_however_a_server_numbers_them() {
    let part = |index: Value, id: &str, name: &str, arguments: &str| {
        fragment(
            json!({"index": index, "id": id, "function": {"name": name, "arguments": arguments}}),
        )
    };
    let at = |index: u8, id, name, arguments| part(index.into(), id, name, arguments);
    let (start, one, two) = (r#"{"command":"#, r#""echo one"}"#, r#""echo two"}"#);
    let (first, second) = (&format!("{start}{one}"), &format!("{start}{two}"));
    let loom = workspace();
    for (case, fragments) in [
        (
            "in turns",
            vec![
                at(0, "a", "bash", start),
                at(1, "b", "bash", start),
                at(0, "", "", one),
                at(1, "", "", two),
            ],
        ),
        (
            "named late",
            vec![
                at(0, "", "", start),
                at(0, "", "bash", ""),
                at(0, "a", "", one),
                at(1, "", "", second),
                at(1, "b", "bash", ""),
            ],
        ),
        (
            "named each time",
            vec![at(0, "a", "bash", start), at(0, "a", "bash", one), at(1, "b", "bash", second)],
        ),
        (
            "one index",
            vec![
                at(0, "a", "bash", start),
                at(0, "", "", one),
                at(0, "b", "bash", start),
                at(0, "", "", two),
            ],
        ),
        ("one index, no ids", vec![at(0, "", "bash", first), at(0, "", "bash", second)]),
        ("one id", vec![at(0, "a", "bash", first), at(1, "a", "bash", second)]),
        (
            "no index",
            vec![part(Value::Null, "a", "bash", first), part(Value::Null, "b", "bash", second)],
        ),
    ] {
        let model = Provider::with([stream(&[fragments, vec![wire::finish("tool_calls")]])]);
        work(&loom, &model, Wire::OpenAi).ok();
        let asked = model.last();
        assert_eq!(asked.results(), ["one\n", "two\n"], "{case}");
        let ids = each(&asked.messages()[2..], "tool_call_id");
        assert!(!ids[0].is_empty() && ids[0] != ids[1], "{case}");
    }
}

#[test]
fn usage_is_read_to_the_end_and_each_token_is_counted_once() {
    let cache = json!({"cached_tokens": 600, "cache_write_tokens": 300});
    let usage = json!({"prompt_tokens": 1000, "completion_tokens": 20, "total_tokens": 1050, "prompt_tokens_details": cache});
    let openai = [
        Wire::OpenAi.opening("Hi"),
        vec![wire::finish("stop"), json!({"choices": [], "usage": usage})],
    ];
    let usage = json!({"input_tokens": 100, "cache_read_input_tokens": 600, "cache_creation_input_tokens": 300, "output_tokens": 1});
    let mut anthropic = [Wire::Anthropic.opening("Hi"), Wire::Anthropic.closing(false, 0)];
    anthropic[0][0]["message"]["usage"] = usage;
    anthropic[1][0]["usage"] = json!({"output_tokens": 50});
    let mut responses = [Wire::Responses.opening("Hi"), Wire::Responses.closing(false, 0)];
    responses[1][0]["response"]["usage"] =
        json!({"input_tokens": 1000, "output_tokens": 50, "input_tokens_details": cache});
    let loom = workspace();
    for (wire, events) in Wire::ALL.into_iter().zip([openai, anthropic, responses]) {
        let model = Provider::with([stream(&events)]);
        let flags = ["--json", "--wire", wire.name(), "--prices", "10,100,1,20", "-p", "Go."];
        let ran = finish(&mut agent(&loom, &model, &flags));
        ran.fails(0, "1,050 tokens, $0.0126");
        let tokens = json!({"input": 100, "cache_read": 600, "cache_write": 300, "output": 50});
        assert_eq!(ran.json()["spending"]["tokens"], tokens);
        assert_eq!(
            model.last().body["stream_options"]["include_usage"] == true,
            wire == Wire::OpenAi
        );
    }
}

#[test]
fn openai_reasoning_is_no_part_of_the_answer_and_goes_back_under_its_own_name() {
    let (loom, wire) = (workspace(), Wire::OpenAi);
    for field in ["reasoning_content", "reasoning"] {
        let thought = vec![delta(json!({field: "Let me "})), delta(json!({field: "look."}))];
        let model = Provider::with([
            stream(&[
                thought.clone(),
                wire.call(0, "a", "read", r#"{"path":"file"}"#),
                wire.closing(false, 1),
            ]),
            stream(&[thought, wire.opening("Kept."), wire.closing(false, 1)]),
        ]);
        assert_eq!(work(&loom, &model, wire).ok(), "Kept.\n");
        assert_eq!(model.last().messages()[1][field], "Let me look.");
    }
}

#[test]
fn anthropic_gets_its_thinking_back_unchanged_and_in_its_place_and_all_results_in_one_message() {
    let (loom, wire) = (workspace(), Wire::Anthropic);
    let hidden = json!({"type": "redacted_thinking", "data": "b3BhcXVl"});
    let deltas = [
        json!({"type": "thinking_delta", "thinking": " Let me\n"}),
        json!({"type": "thinking_delta", "thinking": "look. "}),
        json!({"type": "signature_delta", "signature": "c2lnbmVk"}),
    ];
    let first = stream(&[
        wire.opening("Looking."),
        block(1, json!({"type": "thinking", "thinking": ""}), deltas),
        block(2, hidden.clone(), []),
        wire.call(3, "a", "bash", r#"{"command":"true"}"#),
        wire.call(4, "b", "read", r#"{"path":"file"}"#),
        wire.closing(false, 1),
    ]);
    let model = Provider::with([first, bash("true"), bash("true"), bash("true"), say("Kept.")]);
    let row = format!("base_url = {:?}\nwire = \"anthropic\"\nthinking = 1024", model.url);
    loom.write_file("home/routes.toml", format!("[models.deep]\n{row}"));
    assert_eq!(finish(&mut in_workspace(&loom, &["agent", "-p", "Go."])).ok(), "Kept.\n");
    finish(&mut in_workspace(&loom, &["agent", "--resume", "last", "-p", "Again."])).ok();

    for asked in &model.asked()[1..] {
        let (messages, body) = (asked.messages(), &asked.body);
        let signed =
            json!({"type": "thinking", "thinking": " Let me\nlook. ", "signature": "c2lnbmVk"});
        assert_eq!((&messages[1]["content"][1], &messages[1]["content"][2]), (&signed, &hidden));
        assert_eq!(asked.results()[..2], ["[no output]", "kept"]);
        assert_eq!(body["thinking"]["budget_tokens"], 1024);
        assert_eq!(body.to_string().matches("cache_control").count(), 3);
    }
}
