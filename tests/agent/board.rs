//! The board, for people and for agents that drain it.

use std::{
    io::{BufRead, BufReader},
    sync::{Arc, Barrier, OnceLock},
};

use serde_json::{Value, json};

use super::{
    agent, assert_each_holds, configure, contents, finish, in_workspace,
    provider::{Asked, Provider, Reply, bash, call, refusal, say},
    results, start, workspace,
};
use crate::harness::{Loom, Ran, each, eventually, in_parallel, items};

pub(super) fn todo(loom: &Loom, arguments: &[&str]) -> Ran {
    finish(in_workspace(loom, &["todo"]).args(arguments))
}

pub(super) fn states(loom: &Loom) -> Vec<String> {
    each(items(&todo(loom, &["list", "--all", "--json"]).json()["tasks"]), "state")
}

/// The task that a draining agent's request is about.
fn task_of(asked: &Asked) -> Option<usize> {
    let told = asked.told();
    told.lines().find_map(|line| line.strip_prefix("Task ")?.split_once(':')?.0.parse().ok())
}

fn verdict(action: &str, asked: &Asked) -> Reply {
    call("todo", json!({"action": action, "task": task_of(asked), "text": "as asked"}))
}

#[test]
fn four_agents_drain_twenty_dependent_tasks_once_each_and_in_order_though_one_is_killed() {
    let loom = workspace();
    let needs = |task: usize| {
        [task / 2, task.saturating_sub(5)]
            .into_iter()
            .filter(move |earlier| task > 4 && *earlier > 0)
    };
    for task in 1..=20 {
        let after = needs(task).flat_map(|number| ["--after".to_owned(), number.to_string()]);
        finish(in_workspace(&loom, &["todo", "add", "Build a part"]).args(after)).ok();
    }
    let doomed_task = Arc::new(OnceLock::new());
    let own = doomed_task.clone();
    let model = Provider::new(move |asked| match (task_of(asked).unwrap(), asked.step()) {
        (_, 0) if asked.headers.contains("doomed") => bash("touch half-built"),
        (task, _) if asked.headers.contains("doomed") => {
            own.set(task).unwrap();
            Reply::Nothing
        }
        (task, 0) => bash(&format!("echo {task} >> built")),
        (_, 1) => verdict("done", asked),
        _ => say("Built."),
    });
    let drain = |name: &str, lease| {
        let mut command =
            agent(&loom, &model, &["--entity", name, "--drain", "--json", "--lease", lease]);
        command.env("LOOM_HOME", loom.path(name)).env("OPENAI_API_KEY", name);
        command
    };
    let mut doomed = start(&mut drain("doomed", "3s"));
    let doomed_task = *doomed_task.wait();
    let reports = std::thread::scope(|scope| {
        scope.spawn(|| {
            eventually("the others are at work", || {
                contents(&loom, "work/built").lines().count() >= 3
            });
            doomed.0.kill().unwrap();
        });
        in_parallel(3, |at| finish(&mut drain(["atlas", "birch", "cairn"][at], "2m")).json())
    });

    let all: Vec<_> = (1..=20).collect();
    let sorted = |mut tasks: Vec<usize>| {
        tasks.sort_unstable();
        tasks
    };
    let built: Vec<usize> =
        contents(&loom, "work/built").lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(sorted(built.clone()), all);
    for (at, task) in built.iter().enumerate() {
        assert!(needs(*task).all(|need| built[..at].contains(&need)), "{task} in {built:?}");
    }
    let done = reports.iter().flat_map(|report| items(&report["done"])).cloned().collect::<Value>();
    assert_eq!(sorted(serde_json::from_value(done).unwrap()), all);
    assert_eq!(states(&loom), ["done"; 20]);
    assert_eq!(todo(&loom, &["show", &doomed_task.to_string(), "--json"]).json()["attempts"], 2);
    let warned = model
        .asked()
        .into_iter()
        .filter(|asked| asked.told().contains("you. It was claimed before"));
    assert!(warned.filter_map(|asked| task_of(&asked)).any(|task| task == doomed_task));
}

#[test]
fn of_many_claims_at_once_one_wins_and_of_many_new_tasks_none_is_lost() {
    let loom = workspace();
    let mut numbers = in_parallel(8, |_| todo(&loom, &["add", "The same text"]).ok());
    numbers.sort();
    assert_eq!(numbers.concat(), "1\n2\n3\n4\n5\n6\n7\n8\n");
    let claims =
        in_parallel(8, |at| todo(&loom, &["claim", "1", "--entity", &format!("e{}", at % 2)]));
    let (won, lost): (Vec<_>, Vec<_>) = claims.iter().partition(|ran| ran.code == 0);
    assert_eq!(won.len(), 1, "{claims:?}");
    for ran in lost {
        ran.fails(1, won[0].stdout.trim_start_matches("Task 1 is").trim_end_matches(".\n"));
    }
}

#[test]
fn a_person_keeps_a_board_for_each_project_and_every_change_needs_the_server() {
    let mut loom = workspace();
    todo(&loom, &[]).fails(0, "is empty");
    todo(&loom, &["add", "Lay", "the", "cable"]).ok();
    todo(&loom, &["add", "Plug it in", "--after", "1"]).ok();
    todo(&loom, &["add", "Test it", "--after", "1,2"]).ok();
    assert!(todo(&loom, &[]).ok().contains("blocked by 1, 2"));
    todo(&loom, &["--project", "other"]).fails(0, "is empty");
    todo(&loom, &["add", "Never", "--after", "9"]).fails(1, "there is no task 9");
    todo(&loom, &["add", " "]).fails(1, "needs a text");
    todo(&loom, &["done", "2"]).fails(1, "blocked by 1");

    for (change, expected) in [
        (&["claim", "1"][..], ["claimed", "blocked", "blocked"]),
        (&["fail", "1", "too", "short"], ["failed", "blocked", "blocked"]),
        (&["reopen", "1"], ["ready", "blocked", "blocked"]),
        (&["done", "1"], ["done", "ready", "blocked"]),
        (&["drop", "2"], ["done", "dropped", "ready"]),
    ] {
        todo(&loom, change).ok();
        assert_eq!(states(&loom), expected, "{change:?}");
    }
    loom.stop();
    todo(&loom, &["claim", "3"]).fails(3, "no loom answers");
    finish(&mut agent(&loom, &Provider::with([]), &["--drain"])).fails(3, "no loom answers");
    loom.start();
    assert_eq!(states(&loom), ["done", "dropped", "ready"]);
}

#[test]
fn a_claim_holds_while_its_agent_lives_and_is_given_up_when_it_ends() {
    let loom = workspace();
    let binary = env!("CARGO_BIN_EXE_loom");
    let model = Provider::with([
        call("todo", json!({"action": "add", "text": "Lay the cable"})),
        call("todo", json!({"action": "claim", "task": 1})),
        bash(&format!("sleep 7; '{binary}' todo claim 1 --entity atlas")),
    ]);
    finish(&mut agent(&loom, &model, &["--lease", "6s", "-p", "Go."])).ok();
    assert_each_holds(
        &model.last().results(),
        &["Added task 1", "claimed by cairn", "claimed by cairn, in session"],
    );
    assert_eq!(states(&loom), ["ready"]);
    assert!(loom.list("event_type=cron_tick").is_empty(), "no renewal is left current");

    todo(&loom, &["claim", "1", "--entity", "atlas"]).ok();
    let model = Provider::with([call("todo", json!({"action": "done", "task": 1}))]);
    assert_each_holds(&results(&loom, &model), &["claimed by atlas"]);
}

#[test]
fn a_task_is_done_only_by_a_verdict_and_a_failure_blocks_what_follows() {
    let loom = workspace();
    for task in [&["Impossible"][..], &["Follows", "--after", "1"], &["Evaded"], &["Forgotten"]] {
        finish(in_workspace(&loom, &["todo", "add"]).args(task)).ok();
    }
    let model = Provider::new(|asked| match (task_of(asked), asked.step()) {
        (Some(1), 0) => verdict("fail", asked),
        (Some(4), 1) => verdict("done", asked),
        _ => say("I would rather not."),
    });
    let ran = finish(&mut agent(&loom, &model, &["--drain"]));
    assert_eq!((ran.code, &*ran.stdout), (1, "Done: 4\nFailed: 1, 3\nStill blocked: 2\n"));
    assert!(todo(&loom, &["show", "3"]).ok().contains("I would rather not."));
}

#[test]
fn a_drain_that_loses_its_model_fails_no_task() {
    let loom = workspace();
    todo(&loom, &["add", "Lay the cable"]).ok();
    let model = Provider::new(|_| Reply::Status(401, "", String::new()));
    finish(&mut agent(&loom, &model, &["--drain"])).fails(1, "401");
    assert_eq!(states(&loom), ["ready"]);
}

#[test]
fn overdue_disciplines_come_after_the_tasks() {
    let loom = workspace();
    configure(&loom, "entity", json!({"disciplines": {"backup-check": "1d", "log-review": "1d"}}));
    todo(&loom, &["add", "Lay the cable"]).ok();
    let model = Provider::new(|asked| match (task_of(asked), asked.step()) {
        (Some(_), 0) => verdict("done", asked),
        (None, 0) if asked.told().contains("\nYour discipline backup-check") => call(
            "rem",
            json!({"action": "learn", "text": "Backups are whole.", "discipline": "backup-check"}),
        ),
        _ => say("Done."),
    });
    let ran = finish(&mut agent(&loom, &model, &["--drain"]));
    assert_eq!(
        (ran.code, &*ran.stdout),
        (1, "Done: 1\nDisciplines done: backup-check\nStill overdue: log-review\n")
    );
    assert_eq!(task_of(&model.asked()[0]), Some(1));
}

#[test]
fn a_task_that_is_released_or_rejected_holds_up_no_other() {
    let loom = workspace();
    for text in ["Rejected", "Released", "Easy"] {
        todo(&loom, &["add", text]).ok();
    }
    let model = Provider::new(|asked| match (task_of(asked), asked.step()) {
        (Some(1), _) => refusal(400, "this content is not allowed"),
        (Some(2), 0) => verdict("release", asked),
        (Some(3), 0) => verdict("done", asked),
        _ => say("Done."),
    });
    let ran = finish(&mut agent(&loom, &model, &["--drain"]));
    assert_eq!((ran.code, &*ran.stdout), (1, "Done: 3\nReleased: 1, 2\n"));
    assert_eq!(states(&loom), ["ready", "ready", "done"]);
}

#[test]
fn a_resumed_session_is_told_that_its_task_has_gone_to_another() {
    let (loom, model) = (workspace(), Provider::with([Reply::Nothing]));
    todo(&loom, &["add", "Lay the cable"]).ok();
    let killed = start(&mut agent(&loom, &model, &["--drain", "--lease", "2s"]));
    eventually("it is at work", || model.asked().len() == 1);
    drop(killed);
    eventually("its claim lapses", || todo(&loom, &["claim", "1", "--entity", "atlas"]).code == 0);
    finish(&mut agent(&loom, &model, &["--resume", "last"])).fails(0, "no longer holds task 1");
    assert!(model.last().told().contains("Task 1 is no longer claimed for you"));
}

#[test]
fn a_verdict_waits_for_a_loom_that_is_away() {
    let (mut loom, meeting) = (workspace(), Arc::new(Barrier::new(2)));
    todo(&loom, &["add", "Lay the cable"]).ok();
    let own = meeting.clone();
    let model = Provider::new(move |asked| {
        if asked.number > 0 {
            return say("Done.");
        }
        own.wait();
        own.wait();
        verdict("done", asked)
    });
    let mut drain = start(&mut agent(&loom, &model, &["--drain"]));
    meeting.wait();
    loom.stop();
    meeting.wait();
    let mut said = BufReader::new(drain.0.stderr.take().unwrap()).lines();
    assert!(said.any(|line| line.unwrap().contains("waiting for the board")));
    loom.start();
    assert!(drain.0.wait().unwrap().success());
    assert_eq!(states(&loom), ["done"]);
}

#[test]
fn an_agent_that_can_run_nothing_takes_no_task() {
    let loom = workspace();
    configure(&loom, "entity", json!({"sandbox_tier": "t9"}));
    todo(&loom, &["add", "Lay the cable"]).ok();
    finish(&mut agent(&loom, &Provider::with([]), &["--drain"])).fails(2, "no task was taken");
    assert_eq!(states(&loom), ["ready"]);
}

#[test]
fn the_board_stands_as_before_when_a_word_is_redacted_from_it() {
    let loom = workspace();
    for task in [&["Rotate wombat77"][..], &["Restart", "--after", "1"], &["Audit"]] {
        todo(&loom, &[&["add"], task].concat()).ok();
    }
    todo(&loom, &["claim", "3"]).ok();
    todo(&loom, &["done", "3", "found wombat77"]).ok();
    let before = states(&loom);
    loom.pipe(&["redact", "--text", "-"], "wombat77").ok();
    assert_eq!(states(&loom), before);
    assert!(todo(&loom, &["list"]).ok().contains("Rotate [masked]"));
    assert!(loom.files_holding("home", "wombat77").is_empty());

    let copy = Loom::running();
    copy.pipe(&["import", "-"], loom.run(&["export"]).ok()).ok();
    let project = loom.path("work").canonicalize().unwrap().display().to_string();
    let listed = copy.run(&["todo", "list", "--all", "--json", "--project", &project]).json();
    assert_eq!(each(items(&listed["tasks"]), "state"), before);
}
