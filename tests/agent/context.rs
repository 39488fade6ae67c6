//! A context that fills up.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::json;

use super::{
    agent, configure, finish,
    provider::{Asked, Provider, Reply, bash, refusal, say},
    wire::Wire,
    work, workspace,
};

const NOTES: &str = "So far, many numbers were printed.";

#[test]
fn a_long_turn_is_compacted_within_the_window_and_resumes_as_it_was_left() {
    for wire in Wire::ALL {
        let loom = workspace();
        configure(&loom, "anchor", json!({"role": "keeper of the edge"}));
        let steps = AtomicUsize::new(0);
        let model = Provider::new(move |asked| match () {
            () if asked.is_for_a_summary() => say(NOTES),
            () if steps.fetch_add(1, SeqCst) < 18 => bash(&format!("seq {} 700", asked.number)),
            () => say("Some numbers are still to be printed."),
        });
        let flags = ["--wire", wire.name(), "--window", "8000"];
        let ran = finish(agent(&loom, &model, &flags).args(["-p", "Print the numbers."]));
        ran.fails(0, "Compacting");
        ran.fails(0, "Consider a restart");

        let asked = model.asked();
        assert!(asked.iter().all(|asked| asked.body.to_string().len() / 4 <= 6000));
        let after: Vec<_> = asked.windows(2).filter(|pair| pair[0].is_for_a_summary()).collect();
        assert!(after.len() >= 2);
        for told in after.iter().map(|pair| pair[1].told()) {
            assert!(
                told.starts_with("You are cairn") && told.contains("Print the numbers."),
                "{told}"
            );
            assert_eq!(
                (told.matches(NOTES).count(), told.matches("keeper of").count()),
                (1, 1),
                "{told}"
            );
        }
        let copies = loom.list("event_type=working_copy");
        assert_eq!(copies.iter().filter(|copy| copy["content"] == NOTES).count(), after.len());
        assert_eq!(loom.list("event_type=reanchor").len(), after.len() + 1);

        let last = model.last();
        finish(&mut agent(
            &loom,
            &model,
            &["--wire", wire.name(), "--resume", "last", "-p", "And?"],
        ))
        .ok();
        assert!(model.last().messages().starts_with(&last.messages()));
        finish(&mut agent(&loom, &model, &["-p", "Start afresh."])).ok();
        assert!(model.last().told().contains(NOTES));
    }
}

#[test]
fn a_context_length_error_earns_one_compaction_and_one_more_try() {
    for (wire, words) in
        Wire::ALL.into_iter().zip(["maximum context length is 9", "prompt is too long"])
    {
        let too_long = refusal(400, words);
        let replies = [bash("seq 900"), too_long.clone(), say(NOTES), too_long];
        let model = Provider::with(&replies[..3]);
        assert_eq!(work(&workspace(), &model, wire).ok(), "Done.\n");
        assert!(model.last().told().contains(NOTES));

        let model = Provider::with(replies);
        work(&workspace(), &model, wire).fails(1, "give --window");
        let summaries: Vec<_> = model.asked().iter().map(Asked::is_for_a_summary).collect();
        assert_eq!(summaries, [false, false, true, false]);
    }
}

#[test]
fn if_the_model_writes_no_summary_an_excerpt_stands_in() {
    let model = Provider::with([bash("echo 7 hosts"), refusal(413, "too large"), say("")]);
    work(&workspace(), &model, Wire::OpenAi).fails(0, "an excerpt stands in");
    assert!(model.last().told().contains("7 hosts"));
}

#[test]
fn a_spent_quota_costs_no_context() {
    let (loom, quota) = (workspace(), refusal(429, "insufficient_quota"));
    let model = Provider::with([bash("echo 7 hosts"), refusal(413, "too large"), quota]);
    work(&loom, &model, Wire::OpenAi).fails(1, "insufficient_quota");
    finish(&mut agent(&loom, &model, &["--resume", "last"])).ok();
    assert_eq!(model.last().results(), ["7 hosts\n"]);
}

#[test]
fn the_model_sees_the_results_of_many_large_reads_before_they_are_summed_up() {
    let loom = workspace();
    loom.write_file("work/large", "a line of text\n".repeat(2000));
    let reads = Reply::Turn(String::new(), vec![("read", json!({"path": "large"})); 6]);
    let model = Provider::new(move |asked| match asked.number {
        _ if asked.is_for_a_summary() => say(NOTES),
        0..6 => reads.clone(),
        _ => say("Done."),
    });
    finish(&mut agent(&loom, &model, &["--window", "16000", "-p", "Go."])).fails(0, "Compacting");
    for asked in model.asked().iter().skip(1).filter(|asked| !asked.is_for_a_summary()) {
        assert!(asked.results().len() >= 6 && asked.body.to_string().len() / 4 <= 12_000);
    }
}
