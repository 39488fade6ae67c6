//! Each request's tokens count once.

use serde_json::{Value, json};

use super::{Transcript, rollout};
use crate::{harness::Loom, session::Session};

fn tokens(loom: &Loom) -> Value {
    loom.get("/v1/report?since=2026-01-01")["total"]["tokens"].clone()
}

fn expected([input, cache_read, cache_write, output]: [u64; 4]) -> Value {
    json!({"input": input, "cache_read": cache_read, "cache_write": cache_write, "output": output})
}

#[test]
fn a_streamed_or_repeated_record_of_claude_code_counts_once() {
    let (loom, mut transcript) = (Loom::running(), Transcript::new("s"));
    transcript.ask("Mend the cart");
    transcript.reply("I will look.");
    transcript.run("ls", "cart.ts");
    transcript.run("make", "built");
    transcript.reply("Mended.");
    for (at, request, output) in [(1, "a", 1), (2, "a", 30), (4, "b", 400), (6, "c", 5000)] {
        let usage = json!({"input_tokens": 1, "cache_read_input_tokens": 10, "cache_creation_input_tokens": 100, "output_tokens": output});
        let message = &mut transcript.records[at]["message"];
        (message["id"], message["usage"]) = (request.into(), usage);
    }
    transcript.records.extend_from_within(..);

    // An import before the last reply, then the hooks, and an import again.
    Transcript { records: transcript.records[..6].into(), ..transcript.clone() }.import(&loom);
    assert_eq!(tokens(&loom), expected([2, 20, 200, 430]));
    let session = Session::new(&loom, "claude-code", "s", "/srv/edge");
    session.stop("Mended.");
    loom.write_file("s", transcript.text());
    session.tell("SessionEnd", &json!({}));
    assert_eq!(tokens(&loom), expected([3, 30, 300, 5430]));
    let again = transcript.import(&loom);
    assert_eq!((&again["stored"], &again["corrected"]), (&json!(0), &json!(0)));
    assert_eq!(
        loom.get("/v1/entities/claude-code")["status"]["tokens"],
        expected([3, 30, 300, 5430])
    );
    let replies = loom.list("event_type=model_response");
    assert!(
        replies.len() == 2
            && replies.iter().all(|reply| reply["provenance"]["model"] == "claude-sonnet-4-5")
    );
}

#[test]
fn codexs_running_totals_count_once() {
    let event = |payload| ("event_msg", payload);
    let count = |requests: u64| {
        let usage = |n: u64| json!({"input_tokens": 100 * n, "cached_input_tokens": 60 * n, "output_tokens": 7 * n, "total_tokens": 107 * n});
        event(
            json!({"type": "token_count", "info": {"total_token_usage": usage(requests), "last_token_usage": usage(1)}}),
        )
    };
    let records = [
        ("turn_context", json!({"model": "gpt-5.5", "cwd": "/srv/edge"})),
        event(json!({"type": "user_message", "message": "Mend the cart"})),
        count(1),
        count(1),
        event(json!({"type": "agent_message", "message": "Mended."})),
        count(2),
        event(json!({"type": "task_complete"})),
    ];
    let loom = Loom::running();
    loom.pipe(&["import", "-"], rollout(&records)).ok();
    assert_eq!(tokens(&loom), expected([80, 120, 0, 14]));
    let reply = loom.list("event_type=model_response&branch=main").remove(0);
    assert_eq!(
        (&reply["provenance"]["model"], &reply["context"]["usage"]["output"]),
        (&json!("gpt-5.5"), &json!(14))
    );
}

#[test]
fn pi_and_opencode_report_their_cost_and_hermes_a_total_that_grows() {
    let (loom, time) = (Loom::running(), 1_772_701_200_u64);
    let said = json!([{"type": "text", "text": "Mended."}]);
    let usage =
        json!({"input": 1, "cacheRead": 2, "cacheWrite": 3, "output": 4, "cost": {"total": 0.25}});
    let reply = json!({"type": "message", "id": "m", "timestamp": time, "message": {"role": "assistant", "model": "m", "content": said, "usage": usage}});
    loom.pipe(
        &["import", "-"],
        format!("{}\n{reply}", json!({"type": "session", "id": "p", "cwd": "/srv/edge"})),
    )
    .ok();

    let counts =
        json!({"input": 10, "output": 40, "reasoning": 0, "cache": {"read": 20, "write": 30}});
    let info = json!({"id": "m", "role": "assistant", "modelID": "m", "time": {"created": time * 1000, "completed": time * 1000}, "tokens": counts, "cost": 0.5});
    let export = json!({"info": {"id": "o", "directory": "/srv/edge"}, "messages": [{"info": info, "parts": said}]});
    loom.pipe(&["import", "-"], export.to_string()).ok();

    for input in [100, 300, 200] {
        let messages = json!([{"role": "user", "content": "Mend the cart", "timestamp": time}]);
        let session = json!({"id": "h", "source": "cli", "model": "m", "started_at": time, "input_tokens": input, "output_tokens": 400, "messages": messages});
        loom.pipe(&["import", "-"], session.to_string()).ok();
    }
    assert_eq!(tokens(&loom), expected([311, 22, 33, 444]));
    let cost = &loom.get("/v1/report?since=2026-01-01")["total"]["cost"];
    assert_eq!(*cost, json!({"reported_usd": 0.75, "estimated_usd": null, "unpriced_tokens": 700}));
}

#[test]
fn a_reply_that_one_file_tells_twice_counts_once_and_a_reused_id_twice() {
    let (loom, event) = (Loom::running(), |payload| ("event_msg", payload));
    let usage = json!({"input_tokens": 100, "output_tokens": 7, "total_tokens": 107});
    let turn = rollout(&[
        ("turn_context", json!({"turn_id": "t", "model": "m", "cwd": "/srv/edge"})),
        event(json!({"type": "user_message", "message": "Mend the cart"})),
        event(json!({"type": "agent_message", "message": "Mended."})),
        event(
            json!({"type": "token_count", "info": {"total_token_usage": usage, "last_token_usage": usage}}),
        ),
    ]);
    // A fork repeats its parent's records after a header of its own.
    let fork = json!({"type": "session_meta", "payload": {"id": "fork", "forked_from_id": "s", "cwd": "/srv/edge"}});
    loom.pipe(&["import", "-"], format!("{turn}{fork}\n{turn}")).ok();
    assert_eq!(tokens(&loom), expected([100, 0, 0, 7]));

    let message = |second: u64| {
        let time = (1_772_701_200 + second) * 1000;
        let info = json!({"id": "m", "role": "assistant", "modelID": "m", "time": {"created": time, "completed": time}, "tokens": {"input": 10, "output": 1}});
        json!({"info": info, "parts": [{"type": "text", "text": format!("Step {second}.")}]})
    };
    let export = json!({"info": {"id": "o", "directory": "/srv/edge"}, "messages": [message(1), message(2)]});
    loom.pipe(&["import", "-"], export.to_string()).ok();
    assert_eq!(tokens(&loom), expected([120, 0, 0, 9]));
}
