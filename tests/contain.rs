//! `loom contain`, against the real kernel. Whatever must fail is first seen to work unconfined.

use std::{
    collections::BTreeMap,
    env, fs,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::Command,
    thread,
};

use nix::libc;
use rustix::process::{Pid, Signal, geteuid, kill_process};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::harness::{Loom, Ran, Running, run};

/// The system's own, which every user can run, and which no version manager stands in for.
pub(crate) const PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Runs a script in the test's folder, after `before`, which is the start of a `loom` command or empty.
pub(crate) fn shell(loom: &Loom, before: &[&str], script: &str) -> Ran {
    let mut command = if before.is_empty() { loom.isolated("env") } else { loom.command(before) };
    run(command.args(["--", "sh", "-ec", script]).env("PATH", PATH), b"")
}

const CONTAIN: [&str; 3] = ["contain", "--root", "work"];

fn with_root() -> Loom {
    let loom = Loom::stopped();
    loom.write_file("work/own", "own");
    loom
}

fn listing(loom: &Loom, dir: &str) -> String {
    shell(loom, &[], &format!("ls -AlR --time-style=+ {dir}; cat {dir}/file")).ok()
}

#[test]
fn no_change_is_possible_outside_the_root_and_every_one_inside_it() {
    let python = |code: &str| format!("python3 -c 'import os, socket; {code}'");
    let changes = [
        "echo x > D/new".to_owned(),
        "echo x > D/file".into(),
        "echo x >> D/file".into(),
        python(r#"os.truncate("D/file", 0)"#),
        python(r#"os.open("D/file", os.O_RDONLY | os.O_TRUNC)"#),
        "rm D/file".into(),
        "rmdir D/empty".into(),
        "mkdir D/new".into(),
        python(r#"os.rename("D/file", "D/new")"#),
        python(r#"os.rename("D/file", "D/empty/new")"#),
        python(r#"os.rename("work/own", "D/new")"#),
        python(r#"os.rename("D/file", "work/taken")"#),
        "ln D/file D/new".into(),
        "ln D/file work/linked".into(),
        "ln -s file D/new".into(),
        "mkfifo D/new".into(),
        python(r#"socket.socket(socket.AF_UNIX).bind("D/new")"#),
        // From a grandchild in a session of its own, from a thread, and through symlinks.
        r#"setsid -w sh -c 'sh -c "echo x > D/new"; exit $?'"#.into(),
        python(
            r#"from concurrent.futures import *; ThreadPoolExecutor().submit(open, "D/new", "w").result()"#,
        ),
        "ln -s ../D work/link; echo x > work/link/new".into(),
        "ln -s ../D/file work/link; echo x > work/link".into(),
    ];
    for change in changes {
        for (before, dir, works) in
            [(&[][..], "outside", true), (&CONTAIN, "outside", false), (&CONTAIN, "work/in", true)]
        {
            let loom = with_root();
            loom.write_file(&format!("{dir}/file"), "kept");
            fs::create_dir(loom.path(dir).join("empty")).unwrap();
            let untouched = listing(&loom, dir);
            let script =
                change.replace("D/", &format!("{dir}/")).replace("../D ", &format!("../{dir} "));
            let ran = shell(&loom, before, &script);
            assert_eq!(ran.code == 0, works, "{before:?} {script}: {ran:?}");
            if !works {
                let by_the_kernel = ["ermission denied", "cross-device link"];
                assert!(
                    by_the_kernel.iter().any(|message| ran.stderr.contains(message)),
                    "{ran:?}"
                );
                assert_eq!(listing(&loom, dir), untouched, "{script}");
            }
        }
    }
}

#[test]
fn reading_and_running_are_free_and_the_temp_folder_is_inside() {
    let loom = with_root();
    loom.write_file("outside/tool", "#!/bin/sh\necho ran");
    shell(&loom, &[], "chmod +x outside/tool; ln -s work alias").ok();
    let script =
        "ls outside; outside/tool; echo x >/dev/null; echo y >/dev/stdout; dirname $(mktemp)";
    let temp = loom.path("work").canonicalize().unwrap().join(".loom-tmp");
    let printed = shell(&loom, &["contain", "--root", "alias"], script).ok();
    assert_eq!(printed, format!("tool\nran\ny\n{}\n", temp.display()));

    let shared = "rm $(mktemp -p /tmp)";
    shell(&loom, &[], shared).ok();
    shell(&loom, &CONTAIN, shared).fails(1, "Permission denied");
    // Through a node of its own, root could write to any device. This one is /dev/null's.
    assert_ne!(shell(&loom, &CONTAIN, "mknod work/null c 1 3").code, 0);

    // What one command leaves in the temp folder's place does not lead the next astray.
    shell(&loom, &CONTAIN, "rm -r work/.loom-tmp; ln -s ../outside/new work/.loom-tmp").ok();
    shell(&loom, &CONTAIN, "true").ok();
    assert_eq!(loom.files("outside").len(), 1);
}

#[test]
fn an_extra_is_writable_unless_it_would_empty_the_guarantee() {
    let loom = with_root();
    for file in ["cache/a", "logs/one", "logs/other", "home/loom.toml"] {
        loom.write_file(file, "");
    }
    let allowing = |path: &str, script: &str| {
        shell(&loom, &["contain", "--root", "work", "--allow-write", path], script)
    };
    allowing("cache", "mv cache/a work/a; mkdir cache/b").ok();
    allowing("logs/one", "echo x > logs/one").ok();
    allowing("logs/one", "echo x > logs/other").fails(2, "Permission denied");

    shell(&loom, &[], "ln -s . me; ln -s ../logs work/out").ok();
    for (path, problem) in [
        ("/", "the whole file system"),
        (".", "the home folder"),
        ("me", "the home folder"),
        ("work/../..", "the home folder, or holds it"),
        ("/var/tmp", "shared with every other program"),
        ("/dev", "shared with every other program"),
        ("home", "decides what commands may do"),
        ("home/loom.toml", "decides what commands may do"),
        ("work/out", "a symlink that a command could have made"),
        ("missing", "does not exist"),
    ] {
        allowing(path, "touch work/ran").fails(125, problem);
    }
    shell(&loom, &["contain", "--root", "."], "touch work/ran").fails(125, "the home folder");
    assert!(!loom.path("work/ran").exists());
}

#[test]
fn status_signals_and_input_pass_through() {
    let loom = with_root();
    assert_eq!(shell(&loom, &CONTAIN, "exit 42").code, 42);
    assert_eq!(loom.pipe(&["contain", "--root", "work", "--", "cat"], "in").ok(), "in");
    loom.run(&["contain", "--root", "work", "--", "no-such-program"]).fails(127, "not found");
    loom.run(&["contain", "--root", "work", "--", "work/own"]).fails(126, "Permission denied");

    let mut command = loom.command(&CONTAIN);
    let mut running =
        Running(command.args(["sh", "-c", "echo up; exec sleep 600"]).spawn().unwrap());
    running.lines().next().unwrap();
    kill_process(Pid::from_child(&running.0), Signal::TERM).unwrap();
    assert_eq!(running.0.wait().unwrap().signal(), Some(libc::SIGTERM));
}

/// Runs `work` on a thread for whose children the kernel has no Landlock.
pub(crate) fn without_landlock(work: impl FnOnce() + Send) {
    let filter = SeccompFilter::new(
        BTreeMap::from([(libc::SYS_landlock_create_ruleset, Vec::new())]),
        SeccompAction::Allow,
        SeccompAction::Errno(libc::ENOSYS.unsigned_abs()),
        env::consts::ARCH.try_into().unwrap(),
    );
    thread::scope(|scope| {
        scope.spawn(|| {
            seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
            work();
        });
    });
}

#[test]
fn without_landlock_nothing_runs() {
    let loom = with_root();
    without_landlock(|| {
        shell(&loom, &[], "touch work/control").ok();
        shell(&loom, &CONTAIN, "touch work/ran").fails(125, "Landlock at ABI 3 or later");
    });
    assert!(!loom.path("work/ran").exists());
}

#[test]
fn only_the_operators_explicit_false_for_the_project_turns_it_off() {
    let loom = with_root();
    loom.write_file("work/loom.toml", "contain_provider_writes = false");
    loom.write_file("work/.git/config", "[remote \"origin\"]\nurl = https://example.com/a/b");
    loom.write_file("work-other/x", "");
    let set = |project: &str, value: &str| {
        format!("[projects.{project:?}]\ncontain_provider_writes = {value}\n")
    };
    for (config, is_off, said) in [
        (String::new(), false, ""),
        (set("~/work", "false"), true, "NOT contained"),
        (set("~/work", "true"), false, ""),
        (set("~/work", "\"false\""), false, "neither true nor false"),
        (set("~/work", "0"), false, "neither true nor false"),
        (set("~/work-other", "false"), false, ""),
        (set("~", "false") + &set("~/work", "true"), false, ""),
        (set("work", "false"), false, "counts only under"),
        (set("example.com/a/b", "false"), false, "counts only under"),
        ("contain_provider_writes = false".into(), false, "counts only under"),
        (set("~/work", "no"), false, "loom.toml: line 2"),
    ] {
        loom.write_file("home/loom.toml", &config);
        let ran = shell(&loom, &CONTAIN, "touch escaped");
        assert_eq!(fs::remove_file(loom.path("escaped")).is_ok(), is_off, "{config}: {ran:?}");
        assert!(ran.stderr.contains(said), "{config}: {ran:?}");
    }
}

#[test]
fn a_provider_gets_its_own_folder_or_is_refused_on_the_record() {
    let loom = Loom::running();
    loom.write_file("work/own", "");
    let as_provider = |name: &str, script: &str| {
        shell(&loom, &["contain", "--root", "work", "--provider", name], script)
    };
    as_provider("codex", "touch ~/.codex/state").ok();
    as_provider("opencode", "touch ~/.local/share/opencode/state").ok();
    as_provider("newcomer", "touch work/state").ok();
    as_provider("claude", "touch ~/.claude/projects/a home/hooks/a home/queue/a").ok();
    for script in
        ["touch ~/.claude/settings.json", "touch home/loom.toml", "ln -s ~/a home/hooks/log"]
    {
        as_provider("claude", script).fails(1, "Permission denied");
    }
    as_provider("newcomer", "touch ~/.codex/more").fails(1, "Permission denied");

    let config =
        "[providers.wild]\ncontainable = false\n[providers.mine]\nallow_write = [\"~/.mine\"]";
    loom.write_file("home/loom.toml", config);
    as_provider("mine", "touch ~/.mine/state").ok();
    as_provider("Wild", "touch work/ran").fails(125, "declared not containable");
    loom.run(&["contain", "--root", "work", "--", "/opt/wild"]).fails(125, "not containable");
    assert!(!loom.path("work/ran").exists());
    assert_eq!(loom.list("event_type=worker.admission_refused&source=wild").len(), 2);
}

pub(crate) fn toolchain() -> PathBuf {
    let printed = Command::new("rustc").args(["--print", "sysroot"]).output().unwrap().stdout;
    Path::new(String::from_utf8(printed).unwrap().trim()).to_owned()
}

#[test]
fn git_cargo_and_python_work_as_root_and_as_an_ordinary_user() {
    const WORK: &str = "cd work; id -u; git init -q; python3 make.py; cargo build -q --offline; \
        target/debug/demo; git add -A; git -c user.name=t -c user.email=t@t commit -qm x; git ls-files; \
        ! touch ../escaped";
    // In a mount namespace, the other user is shown the two programs that are in this one's folders.
    let (become_root, become_user) = if geteuid().is_root() {
        ("", "chown -R 65534 .; exec setpriv --reuid 65534 --regid 65534 --clear-groups")
    } else {
        ("--map-root-user", "exec unshare --map-user 65534 --map-group 65534")
    };
    for (id, switch) in [("0", "exec"), ("65534", become_user)] {
        let loom = Loom::stopped();
        let manifest = "[package]\nname = \"demo\"\nedition = \"2021\"\n[workspace]";
        loom.write_file("user/work/Cargo.toml", manifest);
        loom.write_file("user/work/.gitignore", "target");
        let make = "import os, tempfile\nwith tempfile.NamedTemporaryFile('w', delete=False) as f:\n \
            f.write('fn main() { println!(\"built\") }')\nos.mkdir('src')\nos.rename(f.name, 'src/main.rs')";
        loom.write_file("user/work/make.py", make);
        let script = format!(
            r#"chmod 755 .; mkdir rust; touch loom; mount --bind "$1" rust; mount --bind "$2" loom
            export PATH=$PWD/rust/bin:{PATH} HOME=$PWD/user LOOM_HOME=$PWD/user/home; cd user
            {switch} sh -ec 'touch control; exec ../loom contain --root work -- sh -ec "$0"' "$3""#
        );
        let mut command = loom.isolated("unshare");
        command.args(become_root.split_whitespace()).args(["--mount", "sh", "-ec", &script, "sh"]);
        command.arg(toolchain()).args([env!("CARGO_BIN_EXE_loom"), WORK]);
        let files = ".gitignore\nCargo.lock\nCargo.toml\nmake.py\nsrc/main.rs";
        assert_eq!(run(&mut command, b"").ok(), format!("{id}\nbuilt\n{files}\n"));
        assert!(loom.path("user/control").exists() && !loom.path("user/escaped").exists());
    }
}

#[test]
fn a_worktree_is_told_what_git_needs() {
    let loom = Loom::stopped();
    let commit = "git -c user.name=t -c user.email=t@t commit -q --allow-empty -m x";
    shell(&loom, &[], &format!("git init -q main; cd main; {commit}; git worktree add -q ../work"))
        .ok();
    let script = format!("cd work; {commit}");
    shell(&loom, &CONTAIN, &script).fails(128, "main/.git\n");
    shell(&loom, &["contain", "--root", "work", "--allow-write", "main/.git"], &script).ok();
}
