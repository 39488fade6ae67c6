//! The Python kernel.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{
    agent, assert_each_holds, calls, configure, finish,
    provider::{Provider, call, say},
    results, start, workspace,
};
use crate::{contain::shell, harness::eventually};

fn python(code: &str) -> (&'static str, Value) {
    ("python", json!({"code": code}))
}

fn briefly(code: &str) -> (&'static str, Value) {
    ("python", json!({"code": code, "timeout": 2}))
}

#[test]
fn it_keeps_its_variables_through_errors_and_interrupts() {
    for config in [json!({}), json!({"sandbox_tier": "t1"})] {
        let loom = workspace();
        configure(&loom, "entity", config);
        loom.write_file("work/json.py", "raise SystemExit");
        loom.write_file("work/own.py", "NAME = 'naïve'");
        let model = calls([
            python("import os, own\nx = 6\ndef double(n): return 2 * n\nprint(own.NAME)\nx * 7"),
            python("import io, sys; x += 1; sys.stdout = io.StringIO()\n1 / 0"),
            python("def ("),
            python("input()"),
            python("raise SystemExit(3)"),
            briefly("x += 1\nwhile True: pass"),
            python(
                "import multiprocessing\nwith multiprocessing.Pool(2) as pool: print(pool.map(double, [x]))",
            ),
            python("os.system('echo from a child >&2');"),
            python("print('a line\\n' * 500_000, 'the end')"),
        ]);
        let expected = [
            "naïve\n42\n",
            "line 2, in <module>\n    1 / 0",
            "SyntaxError",
            "EOFError",
            "SystemExit: 3",
            "KeyboardInterrupt\n[interrupted at its time limit of 2 s]",
            "[16]",
            "from a child",
            "the end",
        ];
        assert_each_holds(&results(&loom, &model), &expected);
    }
}

#[test]
fn one_that_hangs_or_dies_costs_that_call() {
    let model = calls([
        briefly(
            "import signal, time\nx = 1\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\nprint('begun')\ntime.sleep(600)",
        ),
        python("x"),
        python("import os\nos._exit(7)"),
        python(
            "import os\nfor fd in range(3, 9):\n    try: os.write(fd, b'noise\\n')\n    except OSError: pass",
        ),
        python("1 + 1"),
    ]);
    let expected = ["did not respond", "NameError", "exit status 7", "with its variables", "2"];
    assert_each_holds(&results(&workspace(), &model), &expected);
}

#[test]
fn it_is_under_the_sandbox_and_the_policy() {
    let loom = workspace();
    loom.write_file(".ssh/id", "key");
    loom.write_file("work/draft/notes", "kept");
    let model = calls([
        python("import os, shutil, subprocess\nopen('../new', 'w')"),
        python("open(os.path.expanduser('~/.ssh/id')).read()"),
        python("os.environ['GITHUB_TOKEN']"),
        python("subprocess.run(['git', 'push', '--force'])"),
        python("os.system('npm publish')"),
        python("shutil.rmtree('draft')"),
    ]);
    finish(agent(&loom, &model, &["-p", "Go."]).env("GITHUB_TOKEN", "x-y")).ok();
    let expected = [
        "nothing outside",
        "PermissionError",
        "KeyError",
        "(git push) needs",
        "(npm publish) needs",
        "to restore",
    ];
    assert_each_holds(&model.last().results(), &expected);

    let policy = loom.write_file("home/entities/cairn/entity.json", "{}");
    let model = Provider::new(move |asked| {
        if asked.number == 1 {
            std::fs::write(&policy, r#"{"capabilities": ["fs.read", "network"]}"#).unwrap();
        }
        match asked.number {
            0 | 1 => call("python", json!({"code": "open('made', 'w').close()"})),
            _ => say("Done."),
        }
    });
    assert_each_holds(&results(&loom, &model), &["[no output]", "the policy has changed"]);
    assert!(model.last().results()[1].contains("Read-only"));
}

#[test]
fn ending_the_turn_interrupts_it() {
    let loom = workspace();
    let model = calls([python("import time\nopen('begun', 'w')\ntime.sleep(600)")]);
    let mut running = start(&mut agent(&loom, &model, &["-p", "Go."]));
    eventually("the cell runs", || loom.path("work/begun").exists());
    kill_process(Pid::from_child(&running.0), Signal::INT).unwrap();
    assert_eq!(running.0.wait().unwrap().code(), Some(130));
    finish(&mut agent(&loom, &model, &["--resume", "last"])).ok();
    assert_each_holds(&model.last().results(), &["KeyboardInterrupt"]);
}

#[test]
fn a_tool_whose_program_is_missing_says_what_to_install() {
    let loom = workspace();
    shell(&loom, &[], "mkdir bin; ln -s $(command -v bwrap) bin; cd work; touch a.mp4 a.html").ok();
    let model = calls([
        python("1"),
        ("view", json!({"path": "a.mp4"})),
        ("view", json!({"path": "a.html"})),
    ]);
    finish(agent(&loom, &model, &["--vision", "-p", "Go."]).env("PATH", loom.path("bin"))).ok();
    assert_each_holds(
        &model.last().results(),
        &["Python 3.8 or later to be", "ffmpeg to be", "Chromium to be"],
    );
}
