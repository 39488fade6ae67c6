//! `loom setup` and `loom doctor`.

use std::{fs, os::unix::fs::PermissionsExt, thread};

use serde_json::json;

use crate::{
    harness::{Loom, eventually, run},
    import::transcript,
};

/// A user who has run Claude Code and Codex.
fn user() -> Loom {
    let loom = Loom::stopped();
    loom.write_file(".claude/projects/edge/s1.jsonl", transcript()[..6].concat());
    loom.write_file(".codex/config.toml", "");
    loom
}

#[test]
fn with_no_service_manager_setup_does_the_rest_and_says_what_to_run() {
    let mut loom = user();
    let before = loom.files("");
    assert!(loom.run(&["setup", "--dry-run"]).ok().contains("Connecting codex as codex would"));
    assert_eq!(loom.files(""), before);

    let printed = loom.run(&["setup"]).ok();
    for said in ["neither systemd nor launchd", "Connected claude-code", "/hooks", "loom import"] {
        assert!(printed.contains(said), "{said}: {printed}");
    }
    let report = loom.run(&["setup", "--yes", "--json"]).json();
    assert_eq!(report["imported"]["stored"], 3);
    loom.start();
    loom.get(&format!("/v1/entries/{}", report["proof"].as_str().unwrap()));
    assert!(loom.run(&["setup", "--no-import"]).ok().contains("A loom answers"));
}

#[test]
fn setup_turns_semantic_search_on_only_if_it_is_asked_to() {
    let loom = user();
    let file = loom.write_file("home/loom.toml", "# mine\nweave = true\n");
    loom.run(&["setup", "--yes"]).ok();
    assert!(!fs::read_to_string(&file).unwrap().contains("semantic"));
    loom.run(&["setup", "--no-import", "--semantic"]).ok();
    assert_eq!(fs::read_to_string(&file).unwrap(), "semantic = true\n# mine\nweave = true\n");
}

/// A test must not install a service on its machine, so a script stands in for the manager.
#[test]
fn setup_installs_a_service_and_waits_for_it() {
    for (manager, start, file) in [
        ("systemctl", "--user enable --now loom.service", ".config/systemd/user/loom.service"),
        ("launchctl", "load -w", "Library/LaunchAgents/loom.server.plist"),
    ] {
        let mut loom = user();
        let script = loom.write_file(&format!("bin/{manager}"), "#!/bin/sh\necho \"$@\" >>calls\n");
        fs::set_permissions(script, fs::Permissions::from_mode(0o755)).unwrap();
        let mut command = loom.command(&["setup", "--yes"]);
        command.env("PATH", loom.path("bin"));
        let setup = thread::spawn(move || run(&mut command, b""));
        eventually("the service is started", || {
            fs::read_to_string(loom.path("calls")).is_ok_and(|calls| calls.contains(start))
        });
        let service = fs::read_to_string(loom.path(file)).unwrap();
        for word in [env!("CARGO_BIN_EXE_loom"), "serve", &loom.port.to_string()] {
            assert!(service.contains(word), "{service}");
        }
        loom.start();
        assert!(setup.join().unwrap().ok().contains("Wrote an entry, and found it again"));
        assert_eq!(loom.list("runtime=claude-code&level=0").len(), 3);
    }
}

#[test]
fn doctor_names_each_problem_with_its_cure() {
    let mut loom = user();
    let finds = |loom: &Loom, code, findings: &[&str]| {
        let ran = loom.run(&["doctor"]);
        assert!(
            ran.code == code && findings.iter().all(|finding| ran.stdout.contains(finding)),
            "{ran:?}"
        );
    };
    loom.run(&["append", "--source", "cairn", "waiting"]).ok();
    finds(&loom, 1, &["no loom answers", "loom serve", "1 entry queued", "loom connect codex"]);

    loom.start();
    loom.run(&["queue", "flush"]).ok();
    loom.run(&["connect", "codex"]).ok();
    finds(&loom, 0, &["has written nothing yet; no hook has run", "trust Loom's hooks"]);
    let input =
        json!({"hook_event_name": "Stop", "session_id": "s", "last_assistant_message": "Done."});
    loom.pipe(&["hook", "codex"], input.to_string()).ok();
    finds(&loom, 0, &["connected as codex, last wrote"]);

    loom.write_file(".codex/config.toml", "");
    let hooks = fs::read_to_string(loom.path(".codex/hooks.json")).unwrap();
    loom.write_file(".codex/hooks.json", hooks.replace(env!("CARGO_BIN_EXE_loom"), "/old/loom"));
    finds(&loom, 1, &["/old/loom, which is gone", "config.toml is not as Loom needs it"]);
    loom.run(&["connect", "codex"]).ok();
    finds(&loom, 0, &[]);

    loom.token("cairn");
    let ran = loom.run(&["doctor", "--token", "loom_wrong"]);
    assert!(ran.code == 1 && ran.stdout.contains("loom token add"), "{ran:?}");
}

#[test]
fn uninstalling_undoes_setup_and_erases_the_home_only_when_asked_and_if_it_is_all_looms() {
    let mut loom = user();
    loom.write_file(".codex/config.toml", "model = \"mine\"\n");
    let script = loom.write_file("bin/systemctl", "#!/bin/sh\necho \"$@\" >>calls\n");
    fs::set_permissions(script, fs::Permissions::from_mode(0o755)).unwrap();
    let outside = |loom: &Loom| {
        let all = walkdir::WalkDir::new(loom.path("")).sort_by_file_name().into_iter().flatten();
        let paths = all.map(walkdir::DirEntry::into_path);
        paths.filter(|it| !it.starts_with(loom.path("home"))).collect::<Vec<_>>()
    };
    loom.write_file("calls", "");
    loom.start();
    let before = outside(&loom);
    for runtime in ["claude-code", "codex", "opencode", "hermes", "pi"] {
        loom.run(&["connect", runtime]).ok();
    }
    let unit =
        |home: &str| format!("[Service]\nExecStart=\"loom\" \"serve\" \"--home\" \"{home}\"\n");
    loom.write_file(".config/systemd/user/loom.service", unit("/another"));
    loom.run(&["append", "--source", "cairn", "keep this"]).ok();
    let uninstall = |loom: &Loom, flags: &[&str]| {
        run(loom.command(&["uninstall"]).args(flags).env("PATH", loom.path("bin")), b"")
    };

    let connected = outside(&loom);
    uninstall(&loom, &["--purge", "--yes"]).fails(1, "runs another home");
    loom.write_file(".config/systemd/user/loom.service", unit(loom.path("home").to_str().unwrap()));
    let thesis = loom.write_file("home/thesis.txt", "not Loom's");
    uninstall(&loom, &["--purge", "--yes"]).fails(1, "thesis.txt is not Loom's");
    fs::remove_file(thesis).unwrap();
    assert!(uninstall(&loom, &["--purge", "--dry-run"]).ok().contains("Would disconnect pi."));
    uninstall(&loom, &["--purge"]).fails(1, "add --yes");
    assert_eq!(outside(&loom), connected);
    assert!(uninstall(&loom, &[]).ok().contains("Your memory stays"));
    assert_eq!((outside(&loom), loom.list("").len()), (before, 1));
    assert!(fs::read_to_string(loom.path("calls")).unwrap().contains("disable --now loom.service"));

    uninstall(&loom, &["--purge", "--yes"]).fails(1, "a server still uses it");
    loom.stop();
    uninstall(&loom, &["--purge", "--yes"]).ok();
    assert!(!loom.path("home").exists());
}

#[cfg(target_os = "linux")]
#[test]
fn the_runner_is_installed_as_a_service_and_uninstalled() {
    use std::os::unix::fs::PermissionsExt;

    let loom = Loom::running();
    let systemctl = loom.write_file("bin/systemctl", "#!/bin/sh\necho \"$*\" >> \"$HOME/asked\"\n");
    std::fs::set_permissions(systemctl, PermissionsExt::from_mode(0o755)).unwrap();
    let run = |arguments: &[&str]| {
        crate::harness::run(loom.command(arguments).env("PATH", loom.path("bin")), b"").ok()
    };
    assert!(run(&["setup", "--runner", "--no-import"]).contains("runs as a service"));
    let (unit, read) =
        (".config/systemd/user/loom-runner.service", |it| std::fs::read_to_string(loom.path(it)));
    assert!(read(unit).unwrap().contains(r#""schedule" "run" "--home""#));
    assert!(read("asked").unwrap().contains("enable --now loom-runner.service"));
    assert!(run(&["uninstall"]).contains("loom-runner.service") && read(unit).is_err());
}
