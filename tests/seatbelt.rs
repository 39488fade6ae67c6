//! Containment as on macOS, with a stand-in for `sandbox-exec` that holds a command to the profile with Landlock.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::json;

use crate::{
    contain::PATH,
    exec::{EXEC, configure, workspace},
    harness::{Loom, Ran, run},
};

/// `FAULT` is replaced with a line that makes it a bad one.
const STAND_IN: &str = r#"#!/usr/bin/python3
import os, re, sys
end = sys.argv.index("--")
*parameters, _, profile = sys.argv[1:end]
command = sys.argv[end + 1 :]
paths = dict(it[2:].split("=", 1) for it in parameters)
assert profile.startswith("(version 1)\n(allow default)\n(deny file-write*)\n")
assert profile.count("(") == profile.count(")") and not any(it in profile for it in paths.values())
kinds = {"allow file-write* file-read-data": "writable", "deny file-read-data": "unreadable", "allow file-read-data": "readable"}
rules = re.findall(r'\((.*) \(subpath \(param "(\w+)"\)\)\)', profile)
orders = [word for rule, name in rules if rule in kinds for word in (kinds[rule], paths[name])]
FAULT
os.execv("LOOM", ["loom", "--confine", "t1", "/nowhere", *orders, "--", *command])
"#;

fn under_seatbelt(loom: &Loom, fault: &str, start: &[&str], script: &str) -> Ran {
    let text = STAND_IN.replace("FAULT", fault).replace("LOOM", env!("CARGO_BIN_EXE_loom"));
    let stand_in = loom.write_file("sandbox-exec", text);
    fs::set_permissions(&stand_in, fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = loom.command(start);
    run(
        command
            .args(["--", "sh", "-ec", script])
            .env("PATH", PATH)
            .env("LOOM_SANDBOX_EXEC", stand_in),
        b"",
    )
}

#[test]
fn a_command_is_held_to_the_profile_whatever_its_root_is_called() {
    let (loom, root) = (workspace(), "a \"b\")) (allow file-write*) ;");
    loom.write_file(&format!("{root}/file"), "");
    loom.write_file(".ssh/id", "key");
    let script = "touch new; mktemp > made; ! touch ../outside/new; ! sh -c 'sh -c \"touch ../outside/new\"'; ! cat ~/.ssh/id";
    under_seatbelt(&loom, "", &["exec", "--entity", "cairn", "--root", root], script).ok();
    assert!(fs::read_to_string(loom.path(root).join("made")).unwrap().contains(".loom-tmp/"));
    under_seatbelt(
        &loom,
        "",
        &["contain", "--root", "work"],
        "touch work/new; ! touch outside/new",
    )
    .ok();
    assert_eq!(loom.files("outside").len(), 1);

    configure(&loom, json!({"sandbox_tier": "t2"}));
    under_seatbelt(&loom, "", &EXEC, "true").fails(125, "t2 needs Linux");
}

#[test]
fn nothing_runs_unless_it_has_proved_itself() {
    for (fault, saying) in [
        ("os.execv(command[0], command)", "a write outside worked"),
        ("orders = []", "a write inside failed"),
        ("sys.exit('sandbox-exec: unbound variable')", "unbound variable"),
        ("open(command[-1] + '/outside/grandchild', 'w')", "a grandchild's write outside worked"),
        ("orders = orders[2:]", "a key could be read"),
    ] {
        let loom = workspace();
        for start in [&EXEC[..], &["contain", "--root", "work"]] {
            under_seatbelt(&loom, fault, start, "touch ~/work/ran").fails(125, saying);
        }
        assert!(!loom.path("work/ran").exists());
    }
}
