//! Budgets, steps, and the circuit breakers.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use serde_json::json;

use super::{
    agent, finish,
    provider::{Provider, bash, call, refusal, say},
    wire::Wire,
    work, workspace,
};
use crate::{
    contain::{shell, without_landlock},
    harness::{Loom, each, in_parallel, items},
};

fn alerts(loom: &Loom) -> Vec<String> {
    each(items(&loom.get("/v1/entities/cairn")["status"]["alerts"]), "kind")
}

#[test]
fn a_budget_is_never_passed_by_a_lead_and_its_workers_together() {
    let loom = workspace();
    let model = Provider::new(|asked| match asked.number {
        0 | 1 => call("delegate", json!({"task": "Spend."})),
        _ => bash("true"),
    });
    let ran = finish(&mut agent(
        &loom,
        &model,
        &["--json", "--prices", "10,10", "--budget", "0.2", "-p", "Go."],
    ));
    ran.fails(1, "of the budget of $0.2 is spent");
    let billed: usize =
        model.asked().iter().map(|asked| asked.body.to_string().len() / 4 + 10).sum();
    assert!((15_000..=20_000).contains(&billed), "{billed}");
    assert!(model.last().body["max_tokens"].as_u64().unwrap() < 8192);

    let model = Provider::with([]);
    finish(&mut agent(&loom, &model, &["--budget", "1", "-p", "Go."])).fails(2, "needs the prices");
    finish(&mut agent(&loom, &model, &["--budget", "0", "--prices", "1,1", "-p", "Go."]))
        .fails(1, "budget");
    assert!(model.asked().is_empty());
}

#[test]
fn a_turn_ends_at_its_limit_of_steps() {
    let (loom, model) = (workspace(), Provider::new(|_| bash("true")));
    finish(&mut agent(&loom, &model, &["--max-steps", "3", "-p", "Go."]))
        .fails(1, "limit of 3 steps");
    assert_eq!(model.asked().len(), 3);
}

#[test]
fn three_faults_stop_model_calls_until_a_health_check_passes() {
    let (loom, is_well) = (workspace(), Arc::new(AtomicBool::new(false)));
    let own = is_well.clone();
    let model =
        Provider::new(move |_| if own.load(SeqCst) { say("Back.") } else { refusal(503, "down") });
    model.set_health(503);
    for checks in 1..=2 {
        work(&loom, &model, Wire::OpenAi).fails(3, "fails its health check");
        assert_eq!((model.asked().len(), model.health_checks()), (3, checks));
        assert_eq!(alerts(&loom), ["distress"]);
    }
    is_well.store(true, SeqCst);
    // A key may be good for nothing but replies.
    model.set_health(403);
    assert_eq!(work(&loom, &model, Wire::OpenAi).ok(), "Back.\n");
    assert!(alerts(&loom).is_empty());
}

#[test]
fn agents_that_give_up_together_make_one_distress_call() {
    let (loom, model) = (workspace(), Provider::new(|_| refusal(503, "down")));
    model.set_health(503);
    in_parallel(4, |_| work(&loom, &model, Wire::OpenAi).fails(3, "health check"));
    assert_eq!(alerts(&loom), ["distress"]);
}

#[test]
fn three_faults_of_the_sandbox_stop_commands_and_a_failing_command_is_no_fault() {
    let loom = workspace();
    let exec = ["exec", "--entity", "cairn", "--root", "work"];
    for _ in 0..4 {
        assert_eq!(shell(&loom, &exec, "exit 9").code, 9);
    }
    assert!(alerts(&loom).is_empty());
    without_landlock(|| {
        for saying in ["Landlock", "Landlock", "A distress call is in the loom", "was made before"]
        {
            shell(&loom, &exec, "touch ran").fails(125, saying);
        }
        let model = Provider::with([bash("touch ran")]);
        work(&loom, &model, Wire::OpenAi).ok();
        assert!(model.last().results()[0].contains("commands are stopped"));
    });
    assert!(alerts(&loom) == ["distress"] && !loom.path("work/ran").exists());
    shell(&loom, &exec, "touch ran").fails(0, "passed its health check");
    assert!(alerts(&loom).is_empty());
}
