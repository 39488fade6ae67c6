//! `loom schedule`, its runner and its tool.

use std::{
    collections::BTreeSet,
    fs,
    io::{BufRead, BufReader},
    process::Stdio,
};

use serde_json::{Value, json};

use super::{
    assert_each_holds, calls, configure, contents, finish, in_workspace,
    provider::{Provider, say},
    results, start, workspace,
};
use crate::{
    fleet_rig::Rig,
    harness::{Loom, Ran, Running, each, eventually, items, text_of},
    take_back::survives_a_rebuild,
};

fn schedule(loom: &Loom, arguments: &[&str]) -> Ran {
    finish(in_workspace(loom, &["schedule"]).args(arguments))
}

fn runner(home: &Loom, loom: &Loom) -> Running {
    let mut command = home.command(&["schedule", "run"]);
    start(command.envs([("LOOM_URL", &*loom.url("")), ("PATH", super::PATH)]).stderr(Stdio::null()))
}

fn jobs(loom: &Loom) -> Vec<Value> {
    items(&loom.get("/v1/jobs")["jobs"]).to_vec()
}

fn job(loom: &Loom, name: &str) -> Value {
    jobs(loom).into_iter().find(|job| job["spec"]["name"] == name).unwrap()
}

#[track_caller]
fn until_run_is(loom: &Loom, name: &str, state: &str) {
    eventually(&format!("{name} has {state}"), || {
        let job = job(loom, name);
        job["run"]["state"] == state && job["due_utc"].is_null()
    });
}

/// As any writer could make it.
fn entry(loom: &Loom, name: &str, when: &Value, command: &str) -> Value {
    let folder = loom.path("work").canonicalize().unwrap();
    let job = json!({"name": name, "when": when, "action": {"command": command}, "folder": folder, "timeout_seconds": 600});
    json!({"source": "cairn", "type": "schedule.job", "level": 1, "content": name, "context": {"job": job}})
}

fn rig_at(time: &str) -> Rig {
    let rig = Rig::at(time.parse().unwrap());
    rig.write_file("work/file", "");
    rig
}

/// What `loom schedule approve` leaves, for every job at once.
fn approve_all(home: &Loom, loom: &Loom) {
    let folder = loom.path("work").canonicalize().unwrap();
    for digest in each(items(&schedule(loom, &["--json"]).json()["jobs"]), "digest") {
        home.write_file(&format!("home/jobs/{digest}"), folder.to_str().unwrap());
    }
}

#[test]
fn two_runners_fire_200_jobs_across_kills_and_changes_of_the_clock_and_start_none_twice() {
    // In this night, Oslo's 02:30 comes twice: at 00:30 and at 01:30 in UTC.
    let (rig, other) = (rig_at("2026-10-24T23:30:00Z"), Loom::embedded());
    let whens = [
        json!({"at": "2026-10-25T00:10:00Z"}),
        json!({"cron": {"pattern": "30 2 * * *", "zone": "Europe/Oslo"}}),
        json!({"every_seconds": 3600}),
    ];
    let kind_of = |number: usize| if number.is_multiple_of(10) { 2 } else { number % 2 };
    let of =
        |it| entry(&rig, &format!("j{it}"), &whens[kind_of(it)], &format!("echo j{it} >> fired"));
    rig.store((0..200).map(of).collect::<Vec<_>>());
    let homes = [&*rig, &other];
    approve_all(&rig, &rig);
    approve_all(&other, &rig);
    let fired = || contents(&rig, "work/fired").lines().map(String::from).collect::<Vec<_>>();
    let is_any_due = || jobs(&rig).iter().any(|job| !job["due_utc"].is_null());

    rig.set_clock("2026-10-25T00:31:00Z");
    let mut runners = homes.map(|home| runner(home, &rig));
    for (at, so_many) in [(0, 30), (1, 80), (0, 130)] {
        eventually("more jobs fire", || fired().len() >= so_many);
        runners[at] = runner(homes[at], &rig);
    }
    eventually("every job has started", || !is_any_due());
    for earlier in ["2026-10-24T23:45:00Z", "2026-10-25T00:30:30Z"] {
        rig.set_clock(earlier);
        assert!(!is_any_due(), "a clock that is set back repeats nothing");
    }
    rig.set_clock("2026-10-25T01:31:00Z");
    eventually("all runs have ended", || {
        jobs(&rig).iter().all(|job| job["due_utc"].is_null() && job["run"]["state"] != "running")
    });

    let (fired, records) = (fired(), rig.list("event_type=schedule.run&history=true&limit=1000"));
    for (number, job) in jobs(&rig).iter().enumerate() {
        let own = records.iter().map(|it| &it["context"]["run"]);
        let own: Vec<_> = own.filter(|run| run["job"] == job["turn_id"]).collect();
        let firings: BTreeSet<_> = own.iter().map(|run| text_of(&run["due_utc"])).collect();
        // An interval's second firing is skipped if its first run lasted until the clock was moved on.
        assert!(firings.len() == 1 || (firings.len(), kind_of(number)) == (2, 2), "{own:?}");
        let ended = own.iter().filter(|run| run["state"] == "succeeded").count();
        let ran = fired.iter().filter(|name| **name == format!("j{number}")).count();
        assert!((ended..=firings.len()).contains(&ran), "j{number} ran {ran} times: {own:?}");
    }
    assert!(fired.len() > 190);
    let lost = jobs(&rig).iter().filter(|job| job["run"]["state"] == "lost").count();
    assert!(lost <= 24, "only what a killed runner was at is lost, not {lost}");
}

#[test]
fn a_runner_starts_only_the_very_job_that_a_person_approved_there() {
    let loom = workspace();
    let soon = json!({"at": "2020-01-01T00:00:00Z"});
    loom.store([
        entry(&loom, "stranger", &soon, "touch stranger"),
        entry(&loom, "swap", &soon, "touch a"),
    ]);
    let mut by_agent = in_workspace(
        &loom,
        &["schedule", "add", "agents", "--every", "1s", "--command", "touch b"],
    );
    assert!(finish(by_agent.env("CLAUDECODE", "1")).ok().contains("waits until a person"));
    let mut by_agent = in_workspace(&loom, &["schedule", "approve", "agents"]);
    finish(by_agent.env("CLAUDECODE", "1")).fails(1, "only a person");
    schedule(&loom, &["approve", "swap"]).fails(1, "at a terminal, or with --digest");

    let read = schedule(&loom, &["show", "swap", "--json"]).json();
    let digest = text_of(&read["digest"]);
    schedule(&loom, &["approve", "swap", "--digest", &digest]).ok();
    let mut swapped = entry(&loom, "swap", &soon, "touch swapped");
    swapped["supersedes"] = json!([read["turn_id"]]);
    loom.store(swapped);
    schedule(&loom, &["approve", "swap", "--digest", &digest]).fails(1, "is not swap's");

    let line = "touch own; touch ../outside ../home/jobs/forged";
    schedule(&loom, &["add", "own", "--at", "1s", "--command", line]).ok();
    let _runner = runner(&loom, &loom);
    until_run_is(&loom, "own", "failed");
    let made = ["own", "stranger", "a", "b", "swapped"]
        .map(|it| loom.path(&format!("work/{it}")).exists());
    assert_eq!(made, [true, false, false, false, false]);
    assert!(!loom.path("outside").exists() && !loom.path("home/jobs/forged").exists());
    assert!(schedule(&loom, &["show", "own"]).ok().contains("touch: cannot touch '../outside'"));
    assert_eq!(jobs(&loom).iter().filter(|job| job["run"].is_null()).count(), 3);

    loom.write_file("work/sub/file", "");
    let add = ["add", "moved", "--every", "1d", "--folder", "sub", "--command", "ls", "--json"];
    assert_eq!(schedule(&loom, &add).json()["approved"], true);
    fs::rename(loom.path("work/sub"), loom.path("elsewhere")).unwrap();
    std::os::unix::fs::symlink("../elsewhere", loom.path("work/sub")).unwrap();
    assert_eq!(schedule(&loom, &["show", "moved", "--json"]).json()["approved"], false);
}

#[test]
fn missed_firings_come_to_one_and_a_job_that_keeps_failing_is_an_alert() {
    let rig = rig_at("2026-01-01T00:00:00Z");
    rig.store(entry(
        &rig,
        "backup",
        &json!({"every_seconds": 60}),
        "echo >> tries; test -e mended",
    ));
    approve_all(&rig, &rig);
    let fire = |time, state| {
        rig.wait(time);
        let _runner = runner(&rig, &rig);
        until_run_is(&rig, "backup", state);
    };
    fire("1d", "failed");
    fire("1m", "failed");
    assert_eq!(contents(&rig, "work/tries"), "\n\n");
    rig.assert_alerts(&[]);
    fire("1m", "failed");
    rig.assert_alerts(&["cairn job_failing"]);
    let told = rig.run(&["lens", "cairn"]).ok();
    assert!(
        told.contains("backup has had 3 failures in a row") && !told.contains("schedule.run"),
        "{told}"
    );
    rig.write_file("work/mended", "");
    fire("1m", "succeeded");
    rig.assert_alerts(&[]);

    rig.post("/v1/retract", json!({"turn_ids": [job(&rig, "backup")["run_id"]]}));
    let left = job(&rig, "backup");
    assert!(left["due_utc"].is_null() && left["run"].is_null(), "its firing has been had");
    fire("5m", "succeeded");
    assert_eq!(contents(&rig, "work/tries").len(), 5);

    rig.wait("25h");
    rig.assert_alerts(&["cairn job_overdue"]);
    schedule(&rig, &["remove", "backup"]).ok();
    let removal = rig.list("event_type=schedule.job")[0]["turn_id"].clone();
    rig.post("/v1/retract", json!({"turn_ids": [removal]}));
    assert!(jobs(&rig).is_empty(), "a job that was removed does not come back");
}

#[test]
fn a_firing_during_a_run_is_skipped_and_removing_a_job_ends_its_run() {
    let rig = rig_at("2026-01-01T00:00:00Z");
    let line = "echo >> starts; until rm go; do sleep 0.1; done";
    rig.store(entry(&rig, "slow", &json!({"every_seconds": 10}), line));
    approve_all(&rig, &rig);
    rig.wait("10s");
    let mut running = runner(&rig, &rig);
    eventually("it starts", || contents(&rig, "work/starts") == "\n");
    rig.wait("30s");
    assert_eq!(job(&rig, "slow")["due_utc"], Value::Null);
    rig.write_file("work/go", "");
    until_run_is(&rig, "slow", "succeeded");
    assert_eq!(job(&rig, "slow")["next_utc"], "2026-01-01T00:00:50Z");

    rig.wait("10s");
    eventually("it starts again", || contents(&rig, "work/starts") == "\n\n");
    schedule(&rig, &["remove", "slow"]).ok();
    eventually("its run ends", || rig.list("event_type=schedule.run").len() == 1);
    assert!(text_of(&rig.list("event_type=schedule.run")[0]["raw"]["output"]).contains("stopped"));
    assert!(jobs(&rig).is_empty() && running.0.try_wait().unwrap().is_none());
}

#[test]
fn a_run_outlasts_a_pause_and_a_stranger_who_takes_its_ids_and_a_lost_one_is_an_alert() {
    let loom = workspace();
    let add = |name, line| {
        schedule(&loom, &["add", name, "--at", "1s", "--command", line, "--json"]).json()
    };
    let id = text_of(
        &add("slow", "echo paused words; touch begun; until rm go; do sleep 0.1; done")["turn_id"],
    );
    for step in [1, 3] {
        let id = loom_schemas::schedule::Run::id(&id.parse().unwrap(), step);
        loom.store(json!({"source": "birch", "turn_id": id, "content": "Taken"}));
    }
    let mut running = start(&mut in_workspace(&loom, &["schedule", "run", "--lease", "3s"]));
    let mut told = BufReader::new(running.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    eventually("its lease is renewed", || job(&loom, "slow")["run"]["step"].as_u64() > Some(3));
    loom.run(&["pause"]).ok();
    assert!(told.any(|line| line.contains("its record waits")));
    loom.write_file("work/go", "");
    loom.run(&["pause", "--off"]).ok();
    until_run_is(&loom, "slow", "succeeded");
    assert_eq!(loom.list("event_type=schedule.run")[0]["raw"]["output"], "");

    add("lost", "sleep 600");
    until_run_is(&loom, "lost", "running");
    drop(running);
    until_run_is(&loom, "lost", "lost");
    assert!(loom.run(&["fleet"]).ok().contains("The job lost has failed:"));
}

#[test]
fn a_loom_that_has_lost_its_record_of_a_firing_does_not_have_it_repeated() {
    let (loom, restored) = (workspace(), Loom::running());
    schedule(&loom, &["add", "once", "--at", "1s", "--command", "echo >> fired"]).ok();
    restored.pipe(&["import", "-"], loom.run(&["export"]).ok()).ok();
    for (loom_now, state) in [(&loom, "succeeded"), (&restored, "lost")] {
        let _runner = runner(&loom, loom_now);
        until_run_is(loom_now, "once", state);
    }
    assert_eq!(contents(&loom, "work/fired"), "\n");
}

#[test]
fn a_restore_does_not_bring_back_a_job_that_was_removed_since_the_backup() {
    let (mut old, mut new) = (workspace(), Loom::stopped());
    for name in ["kept", "removed"] {
        schedule(&old, &["add", name, "--every", "1s", "--command", "true"]).ok();
    }
    old.run(&["backup", "backup"]).ok();
    let stranger = old.token("atlas");
    schedule(&old, &["remove", "removed", "--token", &stranger]).fails(2, "may write as cairn");
    schedule(&old, &["remove", "removed"]).ok();
    eventually("the ledger has the token and the removal", || {
        contents(&old, "home/ledger.jsonl").contains("tombstones")
    });
    old.stop();
    let [backup, later] = ["backup", "home"].map(|it| old.path(it).display().to_string());
    new.run(&["restore", &backup, "--later", &later]).ok();
    new.start();
    let listed = new.run(&["schedule"]).ok();
    assert!(listed.contains("kept") && !listed.contains("removed"), "{listed}");
}

#[test]
fn retention_keeps_a_job_and_its_last_run_and_erases_earlier_runs_and_removed_jobs() {
    let mut loom = workspace();
    let count = "echo >> count; echo output-$(wc -l < count).";
    schedule(&loom, &["add", "count", "--every", "1s", "--command", count]).ok();
    let slow = "echo slow-$((6 * 7)); touch begun; sleep 600";
    schedule(&loom, &["add", "slow", "--at", "1s", "--command", slow]).ok();
    let running = runner(&loom, &loom);
    eventually("it has begun", || loom.path("work/begun").exists());
    schedule(&loom, &["remove", "slow"]).ok();
    let holds = |loom: &Loom, text| !loom.files_holding("home", text).is_empty();
    eventually("both have a record", || holds(&loom, "slow-42") && holds(&loom, "output-2."));
    drop(running);
    loom.stop();
    loom.start_with(&["--retention", "1s"]);
    eventually("the old ones are gone", || {
        ["output-1.", "slow-42", "touch begun"].into_iter().all(|text| !holds(&loom, text))
    });
    assert!(job(&loom, "count")["run"].is_object());
    survives_a_rebuild(&mut loom);
}

#[test]
fn a_time_that_the_clocks_skip_fires_right_after_the_gap() {
    let rig = rig_at("2026-03-28T12:00:00Z");
    let when = json!({"cron": {"pattern": "30 2 * * *", "zone": "Europe/Oslo"}});
    rig.store(entry(&rig, "night", &when, "true"));
    assert_eq!(job(&rig, "night")["next_utc"], "2026-03-29T01:00:00Z");
    rig.set_clock("2026-03-29T01:00:05Z");
    assert_eq!(job(&rig, "night")["due_utc"], "2026-03-29T01:00:00Z");
}

#[test]
fn a_prompt_the_weave_and_a_discipline_are_jobs_and_a_run_keeps_to_its_budget() {
    let (loom, model) = (workspace(), Provider::new(|_| say("All is well.")));
    let row =
        format!("[models.m]\nbase_url = {:?}\nprices = {{ input = 3, output = 15 }}\n", model.url);
    loom.write_file("home/routes.toml", row);
    configure(&loom, "entity", json!({"disciplines": {"audit": "1d"}}));
    loom.store(json!({"source": "atlas", "content": "A note to weave"}));
    for (name, does) in [
        ("look", &["-p", "Look at the logs.", "--budget", "1"][..]),
        ("poor", &["-p", "Look again.", "--budget", "0.0001"]),
        ("weave", &["--weave"]),
        ("audit", &["--discipline", "audit", "--command", "true"]),
    ] {
        schedule(&loom, &[&["add", name, "--at", "1s"], does].concat()).ok();
    }
    let _runner = runner(&loom, &loom);
    for name in ["look", "weave", "audit"] {
        until_run_is(&loom, name, "succeeded");
    }
    until_run_is(&loom, "poor", "failed");
    assert!(schedule(&loom, &["show", "look"]).ok().contains("All is well."));
    assert!(schedule(&loom, &["show", "poor"]).ok().contains("budget of $0.0001"));
    assert_eq!(model.asked().len(), 1);
    assert!(loom.list("event_type=prompt").iter().all(|it| it["context"]["sender"] == "schedule"));
    assert_eq!(loom.list("source=atlas&event_type=thread").len(), 1);
    assert_eq!(loom.get("/v1/entities/cairn")["status"]["disciplines"][0]["overdue"], false);
}

#[test]
fn a_bad_schedule_is_refused_by_name() {
    let loom = workspace();
    let secret = "curl -H 'Authorization: Bearer 7d1f0c9b2a8e4f6d5c3b1a09' example.com";
    for (arguments, saying) in [
        (&["--cron", "61 * * * *", "--weave"][..], "cron: \"61 * * * *\""),
        (&["--cron", "* * * *", "--weave"], "is not five fields"),
        (&["--cron", "0 0 30 2 *", "--weave"], "cron: no day has"),
        (&["--cron", "0 9 * * *", "--zone", "Europe/Olso", "--weave"], "zone: \"Europe/Olso\""),
        (&["--every", "often", "--weave"], "every: \"often\""),
        (&["--every", "0s", "--weave"], "every: give at least 1s"),
        (&["--at", "2020-01-01 09:00", "--weave"], "is past"),
        (&["--at", "03/04/2031", "--weave"], "at: \"03/04/2031\" is ambiguous"),
        (&["--every", "1h", "--command", " "], "command: is empty"),
        (&["--every", "1h", "--command", "ls \u{1b}[8m; rm x"], "command: has control characters"),
        (&["--every", "1h", "--command", "ls", "--budget", "1"], "uses no model"),
        (&["--every", "1h", "--command", "ls", "--folder", "nowhere"], "folder: nowhere"),
        (&["--every", "1h", "--command", secret], "holds a credential"),
    ] {
        schedule(&loom, &[&["add", "job"], arguments].concat()).fails(2, saying);
    }
    assert!(jobs(&loom).is_empty() && fs::read_dir(loom.path("home/jobs")).is_err());

    let at =
        ["add", "job", "--at", "2090-07-01 09:00", "--zone", "Asia/Tokyo", "--weave", "--json"];
    assert_eq!(schedule(&loom, &at).json()["next_utc"], "2090-07-01T00:00:00Z");
    schedule(&loom, &at).fails(2, "name: cairn has a job job");
    let zoned = ["add", "zoned", "--at", "2090-07-01T09:00[Asia/Tokyo]", "--weave", "--json"];
    assert_eq!(schedule(&loom, &zoned).json()["next_utc"], "2090-07-01T00:00:00Z");
    loom.store(entry(&loom, "raw", &json!({"cron": {"pattern": "soon", "zone": "UTC"}}), "ls"));
    assert!(schedule(&loom, &["show", "raw"]).ok().contains("It cannot run: cron:"));
}

#[test]
fn a_job_that_the_agent_adds_waits_for_a_person() {
    let loom = workspace();
    let add = |name, cron| {
        (
            "scheduler",
            json!({"action": "add", "name": name, "cron": cron, "command": "make", "at": "", "budget": 0}),
        )
    };
    let model = calls([
        add("nightly", "0 3 * * *"),
        add("other", "0 3 * * *"),
        add("wrong", "at three"),
        ("scheduler", json!({"action": "remove", "name": "other"})),
        ("scheduler", json!({"action": "list"})),
    ]);
    assert_each_holds(
        &results(&loom, &model),
        &[
            "`loom schedule approve nightly`",
            "will not run",
            "cron: \"at three\"",
            "removed",
            "> command: make",
        ],
    );
    let listed = schedule(&loom, &["--json"]).json();
    assert_eq!((items(&listed["jobs"]).len(), &listed["jobs"][0]["approved"]), (1, &json!(false)));
}
