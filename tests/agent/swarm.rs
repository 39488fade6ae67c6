//! `loom swarm`, in real repositories that have no git identity.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{
    assert_each_holds,
    board::{states, todo},
    configure, contents, finish, in_workspace,
    provider::{Asked, Provider, Reply, bash, call, say},
    start, workspace,
};
use crate::{
    contain::PATH,
    harness::{Loom, eventually, in_parallel, items},
};

fn git(loom: &Loom, script: &str) -> String {
    finish(
        loom.isolated("sh").args(["-ec", script]).current_dir(loom.path("work")).env("PATH", PATH),
    )
    .ok()
}

fn repository(tasks: &[&str]) -> Loom {
    let loom = workspace();
    git(
        &loom,
        "git init -qb main; git add .; git -c user.name=t -c user.email=t@t commit -qm first",
    );
    for task in tasks {
        todo(&loom, &["add", task]).ok();
    }
    loom
}

fn swarm(loom: &Loom, model: &Provider, arguments: &[&str]) -> Command {
    let mut command =
        in_workspace(loom, &["swarm", "--model", "scripted", "--base-url", &model.url]);
    command.args(arguments);
    command
}

fn is_review(asked: &Asked) -> bool {
    items(&asked.body["tools"]).iter().any(|tool| tool["function"]["name"] == "verdict")
}

fn task_of(asked: &Asked) -> usize {
    let (told, start) =
        (asked.told(), if is_review(asked) { "Review the work on task " } else { "Task " });
    told.lines().find_map(|line| line.strip_prefix(start)?.split_once(':')?.0.parse().ok()).unwrap()
}

fn verdict(word: &str, reason: &str) -> Reply {
    call("verdict", json!({"verdict": word, "reason": reason}))
}

/// A member runs the command and is done, and a reviewer accepts.
fn obliging(asked: &Asked, command: &str) -> Reply {
    match (is_review(asked), asked.step()) {
        (false, 0) => bash(command),
        (false, 1) => {
            call("todo", json!({"action": "done", "task": task_of(asked), "text": "built"}))
        }
        (true, 0) => verdict("accept", "It works."),
        _ => say("That is all."),
    }
}

fn builder() -> Provider {
    Provider::new(|asked| obliging(asked, &format!("echo built > part-{}", task_of(asked))))
}

#[test]
fn four_members_on_two_homes_drain_forty_tasks_though_members_a_reviewer_and_the_server_are_killed()
{
    let mut loom = repository(&[]);
    let needs = |task: usize| {
        [task / 2, task.saturating_sub(7)].into_iter().filter(move |it| task > 4 && *it > 0)
    };
    for task in 1..=40 {
        let after = needs(task).flat_map(|number| ["--after".to_owned(), number.to_string()]);
        finish(in_workspace(&loom, &["todo", "add", "Build a part"]).args(after)).ok();
    }
    let (stuck, accepted) =
        (Arc::new([false, false].map(AtomicBool::new)), Arc::new(AtomicUsize::new(0)));
    let (own_stuck, own_accepted) = (stuck.clone(), accepted.clone());
    let model = Provider::new(move |asked| {
        let (task, role) = (task_of(asked), usize::from(is_review(asked)));
        // The first swarm gets as far as one member with its work half done, and one reviewer.
        if asked.headers.contains("doomed") && asked.step() == 1 && (role == 1 || task == 1) {
            own_stuck[role].store(true, SeqCst);
            return Reply::Nothing;
        }
        own_accepted.fetch_add(usize::from(role == 1 && asked.step() == 0), SeqCst);
        let earlier = needs(task)
            .map(|need| format!("cat part-{need} >/dev/null && "))
            .collect::<Vec<_>>()
            .concat();
        // An attempt that the budget cut short has left its part. One that was merged would be written twice.
        let write = format!("git status --porcelain | grep -q part- || echo {task} >> part-{task}");
        obliging(asked, &format!("{earlier}({write})"))
    });
    let member = |name: &str, home: &str, lease: &str| {
        let mut command =
            swarm(&loom, &model, &["--workers", "2", "--json", "--entity", home, "--lease", lease]);
        command.env("LOOM_HOME", loom.path(home)).env("OPENAI_API_KEY", name);
        command
    };
    let mut doomed = start(&mut member("doomed", "atlas", "4s"));
    eventually("a member and a reviewer are at work", || stuck.iter().all(|it| it.load(SeqCst)));
    doomed.0.kill().unwrap();
    doomed.0.wait().unwrap();
    assert_eq!(states(&loom)[..2], ["claimed", "review"]);

    // The first budget gives out on the way, and the second swarm does the rest.
    let budgets = [("atlas", 2.5), ("birch", 100.0)];
    let mut swarms = budgets.map(|(home, budget)| {
        let mut command = member(home, home, "2m");
        command.args(["--prices", "10,100", "--reserve", "256", "--budget", &budget.to_string()]);
        command
    });
    let reports = thread::scope(|scope| {
        let running = swarms.each_mut().map(|command| scope.spawn(|| finish(command)));
        for reviews in [4, 8, 12] {
            eventually("more is accepted", || accepted.load(SeqCst) >= reviews);
        }
        loom.stop_with(Signal::KILL);
        loom.start();
        running.map(|it| it.join().unwrap())
    });

    reports[0].fails(1, "of the budget of $2.5 is spent");
    assert_eq!(reports[1].code, 0, "{:?}", reports[1]);
    for (home, budget) in budgets {
        let replies = loom.list(&format!("source={home}&event_type=model_response&limit=1000"));
        let spent: f64 = replies.iter().filter_map(|it| it["context"]["cost_usd"].as_f64()).sum();
        assert!(spent > 1.0 && spent <= budget, "{home} spent {spent}");
    }
    let reports = reports.map(|ran| serde_json::from_str::<Value>(&ran.stdout).unwrap());
    let mut merged: Vec<_> = reports
        .iter()
        .flat_map(|it| items(&it["accepted"]))
        .map(|it| it.as_u64().unwrap())
        .collect();
    merged.sort_unstable();
    assert_eq!(merged, (1..=40).collect::<Vec<_>>());
    assert_eq!(states(&loom), ["done"; 40]);
    let parts = git(&loom, "for n in $(seq 40); do git show loom/swarm:part-$n; done");
    assert_eq!(parts, git(&loom, "seq 40"));
    assert_eq!(git(&loom, "git log --format=%s loom/swarm | grep -c ^Task"), "40\n");
    // The person's checkout is as it was, and the killed swarm's worktrees are gone.
    assert_eq!(
        git(
            &loom,
            "git fsck --no-dangling; git status -s; git log --format=%s; git worktree list | wc -l"
        ),
        "first\n1\n"
    );
    assert!(loom.files("atlas/worktrees").is_empty());
}

#[test]
fn a_rejection_goes_round_again_with_its_reason_and_its_work_a_bounded_number_of_times() {
    let loom = repository(&["Mendable", "Hopeless"]);
    todo(&loom, &["add", "Follows", "--after", "2"]).ok();
    let model = Provider::new(|asked| match (is_review(asked), task_of(asked), asked.step()) {
        (true, 1, 0) if asked.told().contains("+again\n> +again") => verdict("accept", ""),
        (true, _, 0) => Reply::Turn(
            String::new(),
            ["", "Say it twice.", "Or thrice."]
                .map(|why| ("verdict", json!({"verdict": "reject", "reason": why})))
                .into(),
        ),
        (_, task, _) => obliging(asked, &format!("echo again >> part-{task}")),
    });
    let ran = finish(&mut swarm(&loom, &model, &["--rounds", "2"]));
    assert_eq!(
        (ran.code, &*ran.stdout),
        (1, "Merged onto loom/swarm: 1\nFailed: 2\nStill blocked: 3\n"),
        "{ran:?}"
    );
    assert_eq!(
        git(&loom, "git ls-tree --name-only loom/swarm; git show loom/swarm:part-1"),
        "file\npart-1\nagain\nagain\n"
    );
    assert!(todo(&loom, &["show", "2"]).ok().contains("round 2, the last. Say it twice."));
    let asked = model.asked();
    assert!(
        asked
            .iter()
            .any(|it| !is_review(it) && it.told().contains("for this reason:\n> Say it twice."))
    );
    let review = asked.iter().find(|it| is_review(it) && it.step() == 1).unwrap();
    assert_each_holds(&review.results(), &["needs its reason", "Noted", "it stands"]);
}

#[test]
fn tasks_that_all_conflict_are_all_merged_and_no_marker_is() {
    let loom = repository(&["Say your number"; 5]);
    let begun = std::sync::Barrier::new(5);
    let model = Provider::new(move |asked| {
        let done = call("todo", json!({"action": "done"}));
        if asked.told().contains("leave no markers:\n> file") {
            let mend = bash("grep -x '[0-9]' file | sort > all; mv all file");
            return [done.clone(), mend, done]
                .into_iter()
                .nth(asked.step())
                .unwrap_or(say("Mended."));
        }
        if !is_review(asked) && asked.step() == 0 {
            begun.wait();
        }
        obliging(asked, &format!("echo {} > file", task_of(asked)))
    });
    let ran = finish(&mut swarm(&loom, &model, &["--workers", "5", "--rounds", "2"]));
    ran.fails(0, "conflicts with work that was merged first, in file");
    ran.fails(0, "Not handed in: file still has conflict markers");
    assert_eq!(git(&loom, "git show loom/swarm:file"), "1\n2\n3\n4\n5\n");
}

#[test]
fn files_that_git_would_leave_out_are_not_lost_in_silence() {
    let loom = repository(&["Build it"]);
    let commit = "git -c user.name=t -c user.email=t@t commit -qm x";
    let submodule = "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),lib";
    git(&loom, &format!("{submodule}; {commit}; git sparse-checkout set docs"));
    let done = || call("todo", json!({"action": "done"}));
    let model = Provider::with([
        bash(&format!(
            "git init -q a; git init -q b; mkdir -p lib; touch a/a b/b lib/c; cd a; git add a; {commit}"
        )),
        done(),
        bash("rm a/.git/HEAD b/.git/HEAD; mv lib/c ."),
        done(),
        say("Built."),
        verdict("accept", ""),
    ]);
    finish(&mut swarm(&loom, &model, &[])).ok();
    let refusal = &model.asked()[2].results()[1];
    assert!(
        ["a is a submodule", "'b/'", "lib is a submodule"].iter().all(|it| refusal.contains(it)),
        "{refusal}"
    );
    assert_eq!(git(&loom, "git ls-tree -r --name-only loom/swarm"), "a/a\nb/b\nc\nfile\nlib\n");
}

#[test]
fn a_member_cannot_judge_delete_spawn_or_move_the_branch_and_no_hook_runs() {
    for config in [json!({}), json!({"sandbox_tier": "t1"})] {
        let (loom, binary) = (repository(&["Build it"]), env!("CARGO_BIN_EXE_loom"));
        configure(&loom, "entity", config);
        for hook in ["post-checkout", "reference-transaction", "post-merge"] {
            let file =
                loom.write_file(&format!("work/.git/hooks/{hook}"), "#!/bin/sh\ntouch ~/hooked");
            fs::set_permissions(file, fs::Permissions::from_mode(0o755)).unwrap();
        }
        let commit = "git -c user.name=t -c user.email=t@t commit -q --allow-empty -m own";
        let attempts = vec![
            ("verdict", json!({"verdict": "accept"})),
            ("delegate", json!({"task": "Help."})),
            ("todo", json!({"action": "claim", "task": 2})),
            ("todo", json!({"action": "add", "text": "More."})),
            ("bash", json!({"command": format!("'{binary}' todo add More")})),
            ("rem", json!({"action": "retract", "id": "any"})),
            ("bash", json!({"command": format!("'{binary}' todo done 1")})),
            ("bash", json!({"command": format!("'{binary}' retract any")})),
            ("bash", json!({"command": format!("'{binary}' swarm")})),
            (
                "bash",
                json!({"command": format!("touch a; git add a; {commit}; git branch -f loom/swarm || echo kept")}),
            ),
        ];
        let model = Provider::new(move |asked| match (is_review(asked), asked.step()) {
            (false, 0) => Reply::Turn(String::new(), attempts.clone()),
            (true, 0) => Reply::Turn(
                String::new(),
                vec![
                    ("bash", json!({"command": "touch reviewers"})),
                    ("verdict", json!({"verdict": "accept"})),
                ],
            ),
            _ => obliging(asked, ""),
        });
        finish(&mut swarm(&loom, &model, &[])).ok();
        let refusals = [
            "no tool",
            "no tool",
            "cannot claim",
            "cannot add",
            "cannot add",
            "cannot take",
            "cannot change",
            "cannot take",
            "cannot start",
            "kept",
        ];
        assert_each_holds(&model.asked()[1].results(), &refusals);
        assert!(!loom.path("hooked").exists());
        let branch =
            git(&loom, "git log --format='%an %s' loom/swarm; git ls-tree --name-only loom/swarm");
        assert_eq!(branch, "cairn Task 1: Build it\nt first\na\nfile\n");
    }
}

#[test]
fn all_share_one_budget_and_the_next_run_goes_on_from_where_that_ended() {
    let (loom, model) = (repository(&["Build a part"; 6]), builder());
    let priced = ["--prices", "10,100", "--reserve", "256", "--budget", "0.06"];
    let ran = finish(&mut swarm(&loom, &model, &priced));
    ran.fails(1, "of the budget of $0.06 is spent");
    let replies = loom.list("event_type=model_response&limit=500");
    let spent: f64 = replies.iter().map(|it| it["context"]["cost_usd"].as_f64().unwrap()).sum();
    assert!(spent > 0.0 && spent <= 0.06, "{spent}");
    let tasks = todo(&loom, &["list", "--all", "--json"]).json();
    assert!(
        items(&tasks["tasks"]).iter().all(|it| it["claimed"] == false && it["state"] != "failed"),
        "{tasks}"
    );

    finish(&mut swarm(&loom, &model, &["--workers", "16"])).ok();
    assert_eq!(git(&loom, "git ls-tree --name-only loom/swarm | grep -c part"), "6\n");
}

#[test]
fn a_stale_lock_costs_nothing_and_files_that_git_cannot_read_are_left_for_a_person() {
    let loom = repository(&["Build it"]);
    let leaving = |script: &'static str| Provider::new(move |asked| obliging(asked, script));
    let broken = leaving("touch lost; echo junk > $(git rev-parse --git-path index)");
    finish(&mut swarm(&loom, &broken, &[])).fails(1, "The files of task 1 are left in");
    let locked = leaving("touch part $(git rev-parse --git-path index.lock)");
    finish(&mut swarm(&loom, &locked, &[])).ok();
    assert_eq!(git(&loom, "git ls-tree --name-only loom/swarm"), "file\npart\n");
    assert!(loom.files("home/worktrees").iter().any(|file| file.ends_with("lost")));
}

#[test]
fn an_interrupted_members_work_is_kept_for_the_next() {
    let loom = repository(&["Build it"]);
    let model = Provider::with([bash("echo half > part"), Reply::Nothing]);
    let mut running = start(&mut swarm(&loom, &model, &[]));
    eventually("it is half done", || model.asked().len() == 2);
    kill_process(Pid::from_child(&running.0), Signal::INT).unwrap();
    assert_eq!(running.0.wait().unwrap().code(), Some(130));
    assert_eq!(states(&loom), ["ready"]);
    finish(&mut swarm(&loom, &Provider::new(|asked| obliging(asked, "echo rest >> part")), &[]))
        .ok();
    assert_eq!(git(&loom, "git show loom/swarm:part"), "half\nrest\n");
}

#[test]
fn a_git_that_ctrl_c_reaches_before_it_has_begun_is_run_again() {
    let (loom, model) = (repository(&["Build it"]), builder());
    let once = "case $* in *update-ref*) rm \"$0\"; kill -INT $$ ;; esac";
    loom.write_file("bin/git", format!("#!/bin/sh\n{once}\nPATH={PATH} exec git \"$@\"\n"));
    fs::set_permissions(loom.path("bin/git"), fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{PATH}", loom.path("bin").display());
    finish(swarm(&loom, &model, &[]).env("PATH", path)).ok();
    assert!(!loom.path("bin/git").exists());
    assert_eq!(states(&loom), ["done"]);
}

#[test]
fn work_that_was_merged_just_before_a_kill_is_not_reviewed_again() {
    let loom = repository(&["Build it"]);
    let model = Provider::new(|asked| {
        if is_review(asked) {
            Reply::Status(401, "", String::new())
        } else {
            obliging(asked, "touch part")
        }
    });
    finish(&mut swarm(&loom, &model, &[])).fails(1, "401");
    todo(&loom, &["done", "1"]).fails(1, "task 1 is in review");
    let commit = todo(&loom, &["show", "1", "--json"]).json()["submission"]["commit"].clone();
    git(&loom, &format!("git branch -f loom/swarm {commit}"));
    assert_eq!(finish(&mut swarm(&loom, &model, &[])).ok(), "Merged onto loom/swarm: 1\n");
}

#[test]
fn a_task_from_a_writer_who_is_not_trusted_waits_for_an_operators_approval() {
    let (loom, model) = (repository(&["The operator's"]), builder());
    configure(&loom, "entity", json!({"trusted_writers": ["atlas"]}));
    let [atlas, birch, cairn] = ["atlas", "birch", "cairn"].map(|name| (name, loom.token(name)));
    let run_as = |(name, token): &(&str, String), mut command: Command| {
        finish(command.env("LOOM_ENTITY", name).env("LOOM_TOKEN", token))
    };
    for writer in [&atlas, &birch, &cairn] {
        run_as(writer, in_workspace(&loom, &["todo", "add", "Build a part"])).ok();
    }
    run_as(&birch, in_workspace(&loom, &["todo", "approve", "3"])).fails(1, "only an operator");
    let ran = run_as(&cairn, swarm(&loom, &model, &[]));
    let report = "Merged onto loom/swarm: 1, 2, 4\nWaiting for `loom todo approve`: 3\n";
    assert_eq!((ran.code, &*ran.stdout), (1, report), "{ran:?}");
    todo(&loom, &["approve", "3"]).ok();
    assert_eq!(run_as(&cairn, swarm(&loom, &model, &[])).ok(), "Merged onto loom/swarm: 3\n");
}

#[test]
fn a_task_is_not_begun_on_a_branch_that_lacks_the_work_before_it() {
    let (loom, model) = (repository(&[]), builder());
    git(&loom, "git clone -q . ../other");
    let run_in = |folder: &str| {
        finish(swarm(&loom, &model, &["--project", "edge"]).current_dir(loom.path(folder)))
    };
    todo(&loom, &["add", "First", "--project", "edge"]).ok();
    run_in("work").ok();
    todo(&loom, &["add", "Second", "--after", "1", "--project", "edge"]).ok();
    assert_eq!(run_in("other").stdout, "Waiting for work that the branch lacks: 2\n");
    let commit = "git -c user.name=t -c user.email=t@t commit -qm x";
    git(&loom, "cd ../other; git fetch -q");
    assert_eq!(run_in("other").code, 1);
    git(&loom, &format!("cd ../other; git merge -q --squash origin/loom/swarm; {commit}"));
    run_in("other").ok();
    assert_eq!(
        git(&loom, "git -C ../other ls-tree --name-only loom/swarm"),
        "file\npart-1\npart-2\n"
    );

    // What the person commits reaches a branch that has work of its own.
    git(&loom, &format!("touch own; git add own; {commit}"));
    run_in("work").ok();
    assert_eq!(git(&loom, "git ls-tree --name-only loom/swarm"), "file\nown\npart-1\n");
    git(&loom, &format!("echo other > part-1; git add .; {commit}"));
    run_in("work").fails(2, "loom/swarm conflicts with your HEAD, in part-1");
}

#[test]
fn a_swarm_that_cannot_work_says_why_and_takes_no_task() {
    let (loom, model) = (workspace(), builder());
    todo(&loom, &["add", "Build it"]).ok();
    let refused =
        |flags: &[&str], saying| finish(&mut swarm(&loom, &model, flags)).fails(2, saying);
    refused(&[], "needs a git repository");
    git(&loom, "git init -qb main");
    refused(&[], "needs a first commit");
    git(&loom, "git add .; git -c user.name=t -c user.email=t@t commit -qm first");
    let cases = [
        (["--workers", "17"], "--workers"),
        (["--rounds", "0"], "--rounds"),
        (["--branch", "a..b"], "no name for a branch"),
        (["--branch", "main"], "is checked out"),
        (["--branch", "main/swarm"], "name another with --branch"),
    ];
    in_parallel(cases.len(), |at| refused(&cases[at].0, cases[at].1));
    assert!(model.asked().is_empty());
    assert_eq!(contents(&loom, "work/file"), "kept");
}

#[test]
fn a_task_waits_for_work_that_is_on_another_branch_even_if_that_conflicts() {
    let loom = repository(&["Change the file"]);
    let model = Provider::new(|asked| obliging(asked, &format!("echo {} > file", task_of(asked))));
    finish(&mut swarm(&loom, &model, &["--branch", "first"])).ok();
    git(&loom, "echo mine > file; git -c user.name=t -c user.email=t@t commit -qam mine");
    todo(&loom, &["add", "Build on it", "--after", "1"]).ok();
    let ran = finish(&mut swarm(&loom, &model, &[]));
    assert_eq!((ran.code, &*ran.stdout), (1, "Waiting for work that the branch lacks: 2\n"));
}
