//! `loom exec`: rules, capabilities, tiers, time limits and snapshots.

use std::{fs, io::Write, net::TcpListener, os::unix::fs::PermissionsExt, process::Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::{
    contain::{PATH, shell, without_landlock},
    fleet_rig::Rig,
    harness::{Loom, Ran, Running, each, eventually, run, text_of},
};

pub(crate) const EXEC: [&str; 5] = ["exec", "--entity", "cairn", "--root", "work"];

pub(crate) fn configure(loom: &Loom, config: impl Into<Value>) {
    loom.write_file("home/entities/cairn/entity.json", config.into().to_string());
}

pub(crate) fn workspace() -> Loom {
    let loom = Loom::running();
    loom.write_file("work/file", "kept");
    loom.write_file("outside/file", "kept");
    loom
}

pub(crate) fn exec(loom: &Loom, script: &str) -> Ran {
    shell(loom, &EXEC, script)
}

/// The checks that refused commands, the first first.
pub(crate) fn refusals(loom: &Loom) -> Vec<String> {
    let entries = loom.list("event_type=exec.refused&after=0");
    entries.iter().map(|entry| text_of(&entry["context"]["check"])).collect()
}

#[test]
fn with_no_file_it_runs_at_t2_and_each_run_is_an_entry() {
    let loom = workspace();
    let token = loom.token("cairn");
    let mut command = loom.command(&EXEC);
    command.args(["sh", "-c", "touch new; echo ${LOOM_TOKEN:-none}"]).env("LOOM_TOKEN", token);
    let ran = run(&mut command, b"");
    assert_eq!((ran.code, &*ran.stdout, &*ran.stderr), (0, "none\n", ""));
    exec(&loom, "touch ../outside/new || exit 7").fails(7, "Read-only file system");

    let runs = loom.list("event_type=tool_call&after=0");
    assert_eq!(each(&runs, "content")[1], "exec: sh -ec 'touch ../outside/new || exit 7'");
    let facts = |run: &Value| {
        json!([
            run["verified"],
            run["context"]["tier"],
            run["context"]["exit_status"],
            run["context"]["failed"]
        ])
    };
    assert_eq!(
        runs.iter().map(facts).collect::<Value>(),
        json!([[true, "t2", 0, false], [false, "t2", 7, true]])
    );
    assert!(loom.path("work/new").exists());
}

#[test]
fn a_denied_command_is_recorded_and_never_runs_whatever_is_granted() {
    let loom = workspace();
    configure(&loom, json!({"capabilities": ["fs.read", "fs.write", "network", "exec:*"]}));
    loom.write_file("home/loom.toml", "[projects.\"~/work\"]\ncontain_provider_writes = false");
    // A stand-in, so that a fault in the rules could do no harm.
    let rm = loom.write_file("work/rm", "#!/bin/sh\ntouch ran");
    fs::set_permissions(rm, fs::Permissions::from_mode(0o755)).unwrap();
    for _ in 0..2 {
        exec(&loom, "./rm -rf ~").fails(125, "remove the system or a home folder");
    }
    assert!(!loom.path("work/ran").exists());
    assert_eq!(refusals(&loom), ["deny_rule"; 2]);
    assert_eq!(loom.list("event_type=exec.refused")[0]["context"]["rule"], "remove-system");
    exec(&loom, "./rm ran").fails(0, "NOT contained");
    assert!(loom.path("work/ran").exists());
}

#[test]
fn capabilities_grant_what_they_name_and_what_is_not_enforced_is_said() {
    let loom = workspace();
    let outside = format!("fs.write:{}/**", loom.path("outside").display());
    for tier in ["t1", "t2", "t3"] {
        let grant = |capabilities: &[&str]| {
            configure(&loom, json!({"sandbox_tier": tier, "capabilities": capabilities}));
        };
        grant(&["fs.read", "fs.write:src/**", &outside]);
        let ran = exec(&loom, "touch src/new ../outside/new; mktemp");
        assert!(ran.code == 0 && ran.stdout.contains("work/src/.loom-tmp/"), "{ran:?}");
        assert_eq!(ran.stderr.contains("network is not granted"), tier != "t3", "{ran:?}");
        assert_ne!(exec(&loom, "touch new").code, 0);

        grant(&["fs.wrote", "fs.write:*.rs", "fs.write:~/**", "fs.write:../**"]);
        let ran = exec(&loom, "cat file; touch new.rs");
        assert!(ran.code == 1 && ran.stdout == "kept", "{ran:?}");
        assert_eq!(ran.stderr.matches("grants nothing").count(), 4, "{ran:?}");
        assert!(ran.stderr.contains("fs.read is not granted"), "{ran:?}");
    }

    configure(&loom, json!({"capabilities": ["fs.write:link/**"]}));
    shell(&loom, &[], "ln -s ../outside work/link").ok();
    exec(&loom, "touch link/escaped").fails(1, "a symlink that a command could have made");

    configure(&loom, json!({"capabilities": ["fs.read", "network", "exec:cat", "exec:wc"]}));
    assert_eq!(exec(&loom, "cd . && /bin/cat file | wc -c").ok(), "4\n");
    for script in [
        "cat file; ls",
        "echo $(ls)",
        "env ls",
        "./cat",
        "c=ls; $c",
        "cat (",
        "ls(){ :; }; command ls",
    ] {
        exec(&loom, script).fails(125, "an operator can change that");
    }
    assert_eq!(refusals(&loom), ["capability"; 7]);
}

#[test]
fn t2_stops_what_landlock_cannot() {
    let loom = workspace();
    shell(&loom, &[], "git init -q work").ok();
    let commit = "git add -A; git -c user.name=t -c user.email=t@t commit -qm x";
    let own = std::process::id();
    for script in [
        "chmod 600 ../outside/file",
        "touch -d 2020-01-01 ../outside/file",
        &format!("kill -0 {own}"),
        "echo x > .git/hooks/pre-push",
        "git config core.pager less",
        "mv .git .old; mv .old .git",
    ] {
        for (tier, works) in [("t2", false), ("t3", false), ("t1", true)] {
            configure(&loom, json!({"sandbox_tier": tier}));
            let ran = exec(&loom, script);
            assert!((ran.code == 0) == works && ran.code != 125, "{tier} {script}: {ran:?}");
        }
    }
    configure(&loom, json!({"sandbox_tier": "t2"}));
    exec(&loom, commit).ok();
    assert_eq!(exec(&loom, "exit 9").code, 9);
}

#[test]
fn t3_has_no_network_and_no_home() {
    let loom = workspace();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let connect =
        format!("python3 -c 'import socket; socket.create_connection((\"127.0.0.1\", {port}))'");
    // A symlink where git's settings would be must not bring a hidden file back into view.
    shell(&loom, &[], "mkdir work/.git; ln -s ../../outside/file work/.git/config").ok();
    for script in [&connect, "cat ~/outside/file", "cat .git/config"] {
        for (tier, works) in [("t2", true), ("t3", false)] {
            configure(&loom, json!({"sandbox_tier": tier}));
            let ran = exec(&loom, script);
            assert_eq!(ran.code, i32::from(!works), "{tier} {script}: {ran:?}");
        }
    }
    exec(&loom, "mkdir a b; echo x > a/f; python3 -c 'import os; os.rename(\"a/f\", \"b/f\")'")
        .ok();
    assert!(loom.path("work/b/f").exists());
}

#[test]
fn what_cannot_be_enforced_or_read_is_refused() {
    let loom = workspace();
    without_landlock(|| exec(&loom, "touch ran").fails(125, "Landlock"));

    // Nor does one that a command has left on the PATH count.
    configure(&loom, json!({"sandbox_tier": "t2"}));
    let planted = loom.write_file("work/bin/bwrap", "#!/bin/sh\n: > ran");
    fs::set_permissions(planted, fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = loom.command(&EXEC);
    command.args(["/bin/touch", "ran"]).env("PATH", loom.path("work/bin"));
    run(&mut command, b"").fails(125, "t2 needs bubblewrap");

    for file in
        [r#"{"sandbox_tier":"t9"}"#, r#"{"sandbox_teir":"t3"}"#, r#"{"capabilities":"none"}"#, "{"]
    {
        loom.write_file("home/entities/cairn/entity.json", file);
        exec(&loom, "touch ran").fails(125, "must first mend the entity.json");
    }
    assert!(!loom.path("work/ran").exists() && !loom.path("ran").exists());
    assert_eq!(refusals(&loom), ["sandbox", "sandbox", "policy", "policy", "policy", "policy"]);
}

#[test]
fn with_the_server_away_it_takes_the_cached_policy_or_refuses() {
    let mut loom = workspace();
    loom.stop();
    exec(&loom, "touch ran").fails(125, "none is cached");

    loom.start();
    loom.write_file("home/entities/cairn/anchor.json", "{}");
    exec(&loom, "true").ok();
    configure(&loom, json!({"capabilities": ["fs.read", "network"]}));
    loom.run(&["anchor", "cairn"]).ok();
    loom.stop();
    let ran = exec(&loom, "touch ran");
    assert!(ran.code == 1 && ran.stderr.contains("the server is away"), "{ran:?}");

    loom.start();
    loom.run(&["queue", "flush"]).ok();
    assert_eq!(
        (refusals(&loom), loom.list("event_type=tool_call").len()),
        (vec!["policy".into()], 2)
    );
    // A server that says no is not away.
    loom.token("atlas");
    let mut command = loom.command(&EXEC);
    run(command.arg("true").env("LOOM_TOKEN", "loom_wrong"), b"").fails(125, "unknown or revoked");
}

#[test]
fn an_anchor_past_its_hard_limit_blocks_until_it_is_loaded_again() {
    let rig = Rig::running();
    rig.write_file("work/file", "");
    rig.write_file("home/entities/cairn/anchor.json", "{}");
    configure(&rig, json!({"anchor_hard_limit": "12h"}));
    exec(&rig, "true").fails(125, "has not been loaded; load it with");
    rig.run(&["anchor", "cairn", "--session", "s"]).ok();
    rig.wait("11h");
    exec(&rig, "true").ok();
    rig.wait("2h");
    exec(&rig, "true").fails(125, "loaded 13 hours ago, past its hard limit");
    rig.run(&["anchor", "cairn", "--session", "other"]).ok();
    exec(&rig, "true").ok();
    shell(&rig, &[&EXEC[..], &["--session", "s"]].concat(), "true").fails(125, "--session s`");
}

/// Whether any process still holds the lock that a test's command took.
pub(crate) fn is_held(loom: &Loom) -> bool {
    fs::File::open(loom.path("work/file")).unwrap().try_lock().is_err()
}

#[test]
fn a_time_limit_or_a_signal_ends_the_whole_group() {
    let loom = workspace();
    let stubborn = "flock file sh -c 'trap \"\" TERM; echo up; sleep 600' & wait";
    for tier in ["t1", "t2"] {
        configure(&loom, json!({"sandbox_tier": tier}));
        shell(&loom, &[&EXEC[..], &["--timeout", "1s"]].concat(), stubborn)
            .fails(124, "ended after 1s");
        eventually("its children are gone", || !is_held(&loom));

        let mut command = loom.command(&EXEC);
        command.args(["sh", "-c", stubborn]).env("PATH", PATH);
        let mut running = Running(command.spawn().unwrap());
        running.lines().next().unwrap();
        assert!(is_held(&loom));
        kill_process(Pid::from_child(&running.0), Signal::TERM).unwrap();
        assert_eq!(running.0.wait().unwrap().code(), Some(143));
        eventually("its children are gone", || !is_held(&loom));
    }
    let runs = loom.list("event_type=tool_call&after=0");
    let timed_out: Vec<_> = runs.iter().map(|run| run["context"]["timed_out"] == true).collect();
    assert_eq!(timed_out, [true, false, true, false]);
}

const DIRTY: &str = "cd work; git init -q; echo '.env\nbuild' > .gitignore; git add -A
    git -c user.name=t -c user.email=t@t commit -qm x; mkdir build 'new dir'; echo 1 > build/big
    echo staged > file; git add file; echo edited > file; echo key > .env; echo note > 'new dir/né w'
    ln -s /nowhere link; echo run > tool; chmod +x tool";
const STATE: &str = "cd work; git status --short; git diff; git diff --cached; git log --format=%s
    cat .env 'new dir/né w'; readlink link; test -x tool";

#[test]
fn work_is_saved_before_it_is_destroyed_and_comes_back_as_recorded() {
    for (tier, script) in [
        ("t1", "git reset -q --hard; git clean -qfdx"),
        ("t3", "git reset -q --hard; git clean -qfdx"),
        ("t1", "rm -rf .git .env .gitignore *"),
        ("t1", "find . -mindepth 1 -delete"),
        ("t1", "rm -r .env 'new dir'; ln -s ../outside 'new dir'"),
    ] {
        let loom = workspace();
        configure(&loom, json!({"sandbox_tier": tier}));
        shell(&loom, &[], DIRTY).ok();
        let before = shell(&loom, &[], STATE).ok();
        exec(&loom, script).fails(0, "to restore: tar -xf");
        assert!(!loom.path("work/.env").exists());

        let entries = loom.list("after=0");
        assert_eq!(each(&entries, "event_type"), ["snapshot", "tool_call"]);
        shell(&loom, &[], &text_of(&entries[0]["context"]["restore"])).ok();
        assert_eq!(shell(&loom, &[], STATE).ok(), before, "{script}");
        assert_eq!(fs::read_dir(loom.path("outside")).unwrap().count(), 1, "{script}");
    }
}

#[test]
fn a_snapshot_runs_nothing_of_the_repositorys_unconfined_and_its_failure_is_a_refusal() {
    let loom = workspace();
    let with_snapshot = [&EXEC[..], &["--snapshot"]].concat();
    shell(&loom, &with_snapshot, "true").fails(0, "saved 1 file;");

    shell(&loom, &[], DIRTY).ok();
    let trap = "git config filter.x.clean 'touch ../outside/escaped; cat'; echo '* filter=x' > .gitattributes";
    shell(&loom, &[], &format!("cd work; {trap}; touch .gitignore")).ok();
    shell(&loom, &with_snapshot, "true").ok();
    assert!(!loom.path("outside/escaped").exists());
    shell(&loom, &[], "cd work; git status -s; test -e ../outside/escaped").ok();

    fs::remove_dir_all(loom.path("home/snapshots")).unwrap();
    loom.write_file("home/snapshots", "in the way");
    exec(&loom, "rm -r 'new dir'").fails(125, "no snapshot could be taken");
    assert!(loom.path("work/new dir").exists());
    assert_eq!(refusals(&loom), ["snapshot"]);
}

#[test]
fn what_git_ignores_is_saved_if_it_is_named_and_never_blocks_a_command() {
    let loom = workspace();
    shell(&loom, &[], DIRTY).ok();
    exec(&loom, "echo data >> .gitignore; truncate -s 3G data; mktemp").ok();
    exec(&loom, "rm -r build").fails(0, "but NOT data (too large)");
    let restore = text_of(&loom.list("event_type=snapshot")[0]["context"]["restore"]);
    shell(&loom, &[], &format!("rm -r work/.loom-tmp; {restore}")).ok();
    assert!(loom.path("work/build/big").exists() && !loom.path("work/.loom-tmp").exists());

    exec(&loom, "mv data untracked").ok();
    exec(&loom, "rm -r build").fails(125, "with untracked there is over 2 GiB");
}

#[test]
fn a_command_may_handle_a_signal_at_every_tier() {
    let loom = workspace();
    let script = "trap 'sleep 0.2; echo tidied; exit 5' TERM; echo up; sleep 600 & wait";
    for tier in ["t1", "t2", "t3"] {
        configure(&loom, json!({"sandbox_tier": tier}));
        let mut command = loom.command(&EXEC);
        let mut running =
            Running(command.args(["sh", "-c", script]).env("PATH", PATH).spawn().unwrap());
        let mut lines = running.lines();
        lines.next().unwrap();
        kill_process(Pid::from_child(&running.0), Signal::TERM).unwrap();
        assert_eq!(lines.next().unwrap(), "tidied", "{tier}");
        assert_eq!(running.0.wait().unwrap().code(), Some(5), "{tier}");
    }
}

#[test]
fn a_command_ends_with_the_mcp_server_and_is_recorded() {
    let loom = workspace();
    let client = json!({"name": "test", "version": "1"});
    let messages = [
        json!({"id": 1, "method": "initialize", "params":
            {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}}),
        json!({"method": "notifications/initialized"}),
        json!({"id": 2, "method": "tools/call", "params":
            {"name": "rig_exec", "arguments": {"command": "flock file sleep 600 & wait"}}}),
    ];
    for (runs, is_signalled) in [(1, true), (2, false)] {
        let mut command = loom.command(&["mcp", "--entity", "cairn", "--exec-root", "work"]);
        let mut server = Running(command.env("PATH", PATH).stdin(Stdio::piped()).spawn().unwrap());
        for mut message in messages.clone() {
            message["jsonrpc"] = "2.0".into();
            writeln!(server.0.stdin.as_ref().unwrap(), "{message}").unwrap();
        }
        eventually("the command runs", || is_held(&loom));
        if is_signalled {
            kill_process(Pid::from_child(&server.0), Signal::TERM).unwrap();
        }
        assert!(server.0.wait().unwrap().success());
        eventually("its children are gone", || !is_held(&loom));
        assert_eq!(loom.list("event_type=tool_call").len(), runs);
    }
}

#[test]
fn with_the_server_away_each_session_has_its_own_anchor_age() {
    let mut loom = workspace();
    loom.write_file("home/entities/cairn/anchor.json", "{}");
    configure(&loom, json!({"anchor_hard_limit": "12h"}));
    let run_as = |loom: &Loom, id| shell(loom, &[&EXEC[..], &["--session", id]].concat(), "true");
    loom.run(&["anchor", "cairn", "--session", "loaded"]).ok();
    run_as(&loom, "other").fails(125, "has not been loaded");
    loom.stop();
    run_as(&loom, "loaded").fails(0, "the server is away");
    run_as(&loom, "other").fails(125, "once the server is back");
}

#[test]
fn a_program_declared_not_containable_is_refused_behind_a_wrapper_too() {
    let loom = workspace();
    loom.write_file("home/loom.toml", "[providers.touch]\ncontainable = false");
    for start in [&EXEC[..], &["contain", "--root", "work"]] {
        shell(&loom, start, "env A=1 touch ran").fails(125, "touch is declared not containable");
    }
    assert_eq!(loom.list("event_type=worker.admission_refused").len(), 2);
    loom.write_file("home/loom.toml", "[providers");
    exec(&loom, "true").fails(125, "loom.toml");
}

#[test]
fn in_an_ignored_project_a_command_runs_and_is_not_recorded() {
    let loom = workspace();
    loom.write_file("home/loom.toml", "ignore_projects = ['~/work']");
    let ran = exec(&loom, "echo wombat; rm -r file");
    ran.fails(0, "not recorded");
    assert_eq!(ran.stdout, "wombat\n");
    assert!(loom.list("").is_empty() && loom.files_holding("home", "wombat").is_empty());
}

#[test]
fn nor_is_one_that_reaches_into_an_ignored_folder() {
    let loom = workspace();
    loom.write_file("home/loom.toml", "ignore_projects = ['~/outside']");
    exec(&loom, "cat ../outside/file").fails(0, "not recorded");
    assert!(loom.list("").is_empty());
}
