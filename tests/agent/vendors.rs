//! Each hosted provider's own rules, and Ollama's.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};

use super::{
    agent, assert_each_holds, configure, finish, in_workspace,
    provider::{Asked, End, Provider, Reply, bash, refusal, say},
    vendor::Vendor,
    wire::{self, PAUSED, Wire, framed},
    work, workspace,
};
use crate::harness::{Loom, Ran, in_parallel, run};

fn stream(parts: &[Vec<Value>]) -> Reply {
    Reply::Stream(framed(&parts.concat()), End::Proper)
}

fn route_to(loom: &Loom, model: &Provider, row: &str) {
    loom.write_file("home/routes.toml", format!("[models.m]\nbase_url = '{}'\n{row}", model.url));
}

/// Has a session take these prompts in turn.
fn converse(loom: &Loom, flags: &[&str], prompts: &str) -> Ran {
    run(in_workspace(loom, &["agent"]).args(flags), prompts.as_bytes())
}

/// Two calls for each prompt, and then an answer.
fn worker(command: &'static str) -> impl Fn(&Asked) -> Reply + Send + Sync {
    let steps = AtomicUsize::new(0);
    move |asked| match () {
        () if asked.is_for_a_summary() => say("Numbers were printed."),
        () if steps.fetch_add(1, SeqCst) % 2 == 1 => say("They are printed."),
        () => Reply::Turn("I will.".into(), vec![("bash", json!({"command": command})); 2]),
    }
}

#[test]
fn a_session_goes_on_under_each_through_prompts_a_resumption_and_compactions() {
    in_parallel(Vendor::ALL.len(), |at| {
        let (loom, vendor) = (workspace(), Vendor::ALL[at]);
        configure(&loom, "anchor", json!({"role": "keeper of the edge"}));
        let model = vendor.serve(worker("seq 900"));
        route_to(&loom, &model, &format!("{}\nwindow = 16000", vendor.row()));
        assert_eq!(converse(&loom, &[], "One.\nTwo.\n").ok(), "They are printed.\n".repeat(2));
        // What the provider has added to each reply has gone back to it.
        let opaque = match vendor {
            Vendor::Claude | Vendor::OlderClaude => Some(("\"signature\"", 4)),
            Vendor::OpenAi => Some(("\"encrypted_content\"", 3)),
            Vendor::Gemini => Some(("\"thought_signature\"", 2)),
            Vendor::OpenRouter => Some(("\"signature\"", 3)),
            _ => None,
        };
        let last = model.last().body.to_string();
        assert!(opaque.is_none_or(|(field, times)| last.matches(field).count() == times), "{last}");
        assert!(!last.contains("skip_thought"), "{last}");

        configure(&loom, "anchor", json!({"role": "keeper of the gate"}));
        let ran = converse(&loom, &["--resume", "last"], "Three.\nFour.\nFive.\nSix.\n");
        ran.fails(0, "Compacting");
        assert_eq!(ran.stdout, "They are printed.\n".repeat(4), "{vendor:?}");
        assert_eq!(converse(&loom, &["--resume", "last"], "Seven.\n").ok(), "They are printed.\n");
    });
}

#[test]
fn claude_is_never_sent_thinking_that_is_bound_to_another_conversation() {
    let (loom, model) = (workspace(), Vendor::Claude.serve(worker("true")));
    route_to(&loom, &model, "wire = 'anthropic'");
    let signatures = || model.last().body.to_string().matches("\"signature\"").count();
    converse(&loom, &[], "One.\n").ok();
    converse(&loom, &["--resume", "last"], "Two.\n").ok();
    assert_eq!(signatures(), 4);
    configure(&loom, "anchor", json!({"role": "keeper of the edge"}));
    converse(&loom, &["--resume", "last"], "Three.\n").ok();
    assert_eq!((signatures(), model.asked().len()), (2, 6));
}

#[test]
fn another_models_calls_are_acceptable_to_each() {
    for vendor in [Vendor::Claude, Vendor::Gemini, Vendor::DeepSeek, Vendor::OpenRouter] {
        let loom = workspace();
        work(&loom, &Vendor::OpenAi.serve(worker("true")), Wire::Responses).ok();
        let model = vendor.serve(worker("true"));
        route_to(&loom, &model, vendor.row());
        assert_eq!(converse(&loom, &["--resume", "last"], "More.\n").ok(), "They are printed.\n");
    }
}

#[test]
fn claude_behind_a_gateway_is_marked_for_the_cache_and_no_other_model_is() {
    let (loom, model) = (workspace(), Provider::new(worker("true")));
    for (row, marks) in [(Vendor::OpenRouter.row(), 3), ("", 0)] {
        route_to(&loom, &model, row);
        converse(&loom, &[], "One.\nTwo.\n").ok();
        let asked = model.asked();
        let [.., before, last] = asked.as_slice() else { panic!("{asked:?}") };
        assert_eq!(last.body.to_string().matches("cache_control").count(), marks);
        assert!(last.messages().starts_with(&before.messages()));
    }
}

#[test]
fn a_call_runs_only_on_tool_use_and_a_paused_reply_is_no_answer() {
    let (loom, wire) = (workspace(), Wire::Anthropic);
    let ending = |reason: &str| {
        let mut events = wire.closing(false, 1);
        events[0]["delta"]["stop_reason"] = reason.into();
        events
    };
    let call = wire.call(1, "a", "bash", r#"{"command":"touch ran"}"#);
    let model = Provider::with([stream(&[wire.opening("No."), call.clone(), ending("refusal")])]);
    work(&loom, &model, wire).fails(1, "the model declined");
    finish(&mut agent(&loom, &model, &["--wire", "anthropic", "--resume", "last"])).ok();
    assert_each_holds(&model.last().results(), &["Not run"]);
    let model = Provider::with([stream(&[wire.opening("So."), call.clone(), ending("end_turn")])]);
    work(&loom, &model, wire).fails(1, "stop_reason is not tool_use");
    let model = Provider::with([stream(&[wire.opening("So."), call, ending("max_tokens")])]);
    work(&loom, &model, wire).ok();
    assert!(!loom.path("work/ran").exists());

    let model = Provider::with([stream(&[wire.opening(PAUSED), ending("pause_turn")])]);
    assert_eq!(work(&loom, &model, wire).ok(), "Done.\n");
}

#[test]
fn a_failure_before_the_first_word_is_tried_again_if_that_can_help() {
    let loom = workspace();
    let overloaded =
        json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}});
    let failed = json!({"type": "response.failed", "response": {"error": {"code": "server_error", "message": "oops"}}});
    let spent = json!({"error": {"type": "rate_limit_error", "message": "no more", "details": {"error_code": "enforced_spend_limit_reached"}}});
    let with = |status, header| Reply::Status(status, header, String::new());
    for (wire, reply, code, requests) in [
        (Wire::Anthropic, stream(&[vec![overloaded]]), 0, 2),
        (Wire::Responses, stream(&[vec![failed]]), 0, 2),
        (Wire::OpenAi, stream(&[vec![wire::finish("insufficient_system_resource")]]), 0, 2),
        (Wire::Anthropic, with(409, "x-should-retry: true\r\n"), 0, 2),
        (Wire::Anthropic, with(429, "x-should-retry: false\r\n"), 1, 1),
        (Wire::Anthropic, with(503, "x-should-retry: false\r\n"), 3, 1),
        (Wire::Anthropic, Reply::Status(429, "", spent.to_string()), 1, 1),
    ] {
        let model = Provider::with([reply.clone()]);
        let ran = work(&loom, &model, wire);
        assert_eq!((ran.code, model.asked().len()), (code, requests), "{reply:?} {ran:?}");
    }
    let half =
        [Wire::OpenAi.opening("The cause"), vec![wire::finish("insufficient_system_resource")]];
    work(&loom, &Provider::with([stream(&half)]), Wire::OpenAi).fails(3, "insufficient_system");
    let listed = json!([{"error": {"code": 400, "message": "no such field"}}]).to_string();
    work(&loom, &Provider::with([Reply::Status(400, "", listed)]), Wire::OpenAi)
        .fails(1, "400: no such field\n");
}

#[test]
fn each_way_of_saying_too_long_earns_a_compaction() {
    let loom = workspace();
    for words in [
        "This model's maximum prompt length is 131072 but the request contains 537812 tokens",
        "Prompt too long",
        "Prompt exceeds max length",
        "Your request exceeded model token limit: 262144",
        "Range of input length should be [1, 129024]",
        "Please reduce the length of the messages or completion",
        "prompt token count of 9 exceeds the limit of 8",
    ] {
        let model = Provider::with([bash("seq 900"), refusal(400, words)]);
        work(&loom, &model, Wire::OpenAi).fails(0, "Compacting");
    }
}

/// It keeps the end of a prompt, and says whether the task was in that.
fn ollama(window: usize, steps: usize) -> Provider {
    let done = AtomicUsize::new(0);
    Provider::new(move |asked| {
        let is_cut = asked.body.to_string().len() / 4 > window;
        let (text, calls) = match () {
            () if is_cut => ("What task?", Vec::new()),
            () if asked.is_for_a_summary() || done.fetch_add(1, SeqCst) >= steps => {
                ("Done.", Vec::new())
            }
            () => ("", vec![("bash", json!({"command": "seq 1500"}))]),
        };
        let mut events = wire::turn(asked, text, &calls);
        events[0]["system_fingerprint"] = "fp_ollama".into();
        stream(&[events])
    })
}

#[test]
fn ollama_is_never_left_to_cut_a_prompt() {
    let loom = workspace();
    let loaded = |window: usize| json!([{"name": "scripted:latest", "context_length": window}]);
    let model = ollama(12_000, 8);
    model.set_loaded_models(loaded(12_000));
    let ran = work(&loom, &model, Wire::OpenAi);
    ran.fails(0, "Compacting");
    assert_eq!(ran.stdout, "Done.\n");

    // Behind a proxy, it may not say what it has loaded.
    let long_task = "Count these words. ".repeat(600);
    for says_so in [true, false] {
        let model = ollama(4096, 0);
        if says_so {
            model.set_loaded_models(loaded(4096));
        }
        let ran = finish(&mut agent(&loom, &model, &["-p", &long_task]));
        ran.fails(1, "OLLAMA_CONTEXT_LENGTH");
        assert_eq!(ran.stdout, "");
    }
    finish(&mut agent(&loom, &ollama(32_000, 0), &["--window", "32000", "-p", &long_task])).ok();
}

#[test]
fn over_fifty_turns_each_request_begins_with_the_one_before_unless_that_was_compacted() {
    in_parallel(3, |at| {
        let (loom, vendor) = (workspace(), [Vendor::Claude, Vendor::OpenAi, Vendor::Gemini][at]);
        configure(&loom, "anchor", json!({"role": "keeper of the edge"}));
        let model = vendor.serve(worker("seq 100"));
        route_to(
            &loom,
            &model,
            &format!("wire = '{}'\nwindow = 24000", ["anthropic", "responses", "openai"][at]),
        );
        let prompts: Vec<_> =
            (1..=50).map(|turn| format!("Print the numbers, time {turn}.")).collect();
        converse(&loom, &[], &prompts.join("\n")).fails(0, "Compacting");

        let asked = model.asked();
        let pairs = asked.windows(2).filter(|pair| !pair.iter().any(Asked::is_for_a_summary));
        let preamble = |it: &Asked| {
            let first = it.body.pointer("/messages/0").filter(|first| first["role"] == "system");
            json!([it.body["system"], it.body["instructions"], first, it.body["tools"]]).to_string()
        };
        assert!(pairs.clone().count() > 90);
        for pair in pairs {
            let [before, after] = [0, 1].map(|at| Value::from(pair[at].messages()).to_string());
            assert!(
                after.starts_with(before.trim_end_matches(']')),
                "{vendor:?} {}",
                pair[1].number
            );
            assert_eq!(preamble(&pair[0]), preamble(&pair[1]));
        }
    });
}
