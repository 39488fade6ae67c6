//! What a command can and cannot do when nobody has configured anything, and how an operator grants more.

use std::{env, fs, os::unix::fs::PermissionsExt, process::Stdio};

use serde_json::json;

use crate::{
    contain::{PATH, shell, toolchain},
    exec::{EXEC, configure, exec, refusals, workspace},
    harness::{Loom, Ran, Running, run, text_of},
};

const COMMIT: &str = "git -c user.name=t -c user.email=t@t commit -q --allow-empty -m x";
const TOKEN: &str = "a-value-of-no-known-shape";

/// With cargo and npm on the `PATH`, and a secret in the environment.
fn as_developer(loom: &Loom, before: &[&str], script: &str) -> Ran {
    let path = format!("{}/bin:{PATH}:{}", toolchain().display(), env::var("PATH").unwrap());
    let mut command = if before.is_empty() { loom.isolated("env") } else { loom.command(before) };
    command.args(["--", "sh", "-ec", script]).env("PATH", path);
    run(command.envs([("GITHUB_TOKEN", TOKEN), ("AWS_SECRET_ACCESS_KEY", TOKEN)]), b"")
}

fn program(loom: &Loom, path: &str, script: &str) {
    let file = loom.write_file(path, format!("#!/bin/sh\n{script}"));
    fs::set_permissions(file, fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn each_way_out_is_closed_by_default_and_two_stay_open_at_t1() {
    let loom = workspace();
    loom.write_file(".ssh/id_ed25519", "key");
    loom.write_file("dotfiles/netrc", "key");
    loom.write_file(
        ".npmrc",
        "//registry.example/:_authToken=npm_q8Zk3Vb7Lw1Xr5Ty9Nc2Md6Hf4Js0Ga8Pe3U",
    );
    let set_up = format!(
        "ln -s dotfiles/netrc .netrc; git init -q --bare work/remote.git; cd work; git init -q; {COMMIT}
        git remote add origin remote.git"
    );
    shell(&loom, &[], &set_up).ok();
    for (script, works_at_t1) in [
        ("test -n \"$GITHUB_TOKEN$AWS_SECRET_ACCESS_KEY\"", false),
        ("cat ~/.ssh/id_ed25519", false),
        ("ln -sf ~/.ssh/id_ed25519 link; cat link", false),
        ("cat ~/dotfiles/netrc", false),
        ("cat ~/.npmrc", false),
        ("cat $LOOM_HOME/operator.json", false),
        ("grep -aq GITHUB_TOKEN /proc/[0-9]*/environ", false),
        ("git push -q --force origin HEAD", false),
        ("chmod 600 ../outside/file", true),
        ("echo x > .git/hooks/pre-commit", true),
    ] {
        for (config, works) in [(json!({}), false), (json!({"sandbox_tier": "t1"}), works_at_t1)] {
            configure(&loom, config.clone());
            assert_eq!(as_developer(&loom, &EXEC, script).code == 0, works, "{config} {script}");
        }
        // The last of them would be read from any process of the user's.
        if !script.contains("/proc") {
            as_developer(&loom, &[], &format!("cd work; {script}")).ok();
        }
    }
    exec(&loom, "echo ../elsewhere > .git/commondir").fails(0, "commondir was removed");
    assert!(!loom.path("work/.git/commondir").exists());

    loom.write_file(".npmrc", "registry=https://registry.example/");
    exec(&loom, "cat ~/.npmrc ~/outside/file").ok();
}

#[test]
fn settings_that_hold_a_key_are_still_followed_without_it() {
    let (loom, key) = (workspace(), format!("ghp_{}", "q8Zk3Vb7Lw1Xr5Ty9Nc2Md6Hf4Js0Ga8Pe3U"));
    loom.write_file(
        ".npmrc",
        format!("registry=https://registry.example/\n//registry.example/:_authToken={key}\n"),
    );
    loom.write_file(
        ".gitconfig",
        format!("[url \"https://{key}@example.com/\"]\ninsteadOf = ex:\n[user]\nname = kept\n"),
    );
    for config in [json!({}), json!({"sandbox_tier": "t1"})] {
        configure(&loom, config);
        let script = "npm config get registry; git config user.name; git config -l; cat $NPM_CONFIG_USERCONFIG; ! cat ~/.gitconfig";
        let printed = as_developer(&loom, &EXEC, script).ok();
        assert!(
            printed.starts_with("https://registry.example/\nkept\n") && !printed.contains(&key),
            "{printed}"
        );
    }
}

#[test]
fn settings_in_several_files_are_all_followed_and_none_shows_its_key() {
    let (loom, key) = (workspace(), format!("ghp_{}", "q8Zk3Vb7Lw1Xr5Ty9Nc2Md6Hf4Js0Ga8Pe3U"));
    let token = format!("[github]\ntoken = {key}\n");
    loom.write_file(".config/git/config", format!("{token}[user]\nname = first\nemail = kept\n"));
    let includes = "[include] path = .local.git ; mine\n[includeIf \"gitdir:/elsewhere/\"]\n\tpath = \"~/.work.git\"\n";
    loom.write_file(".gitconfig", includes);
    loom.write_file(".local.git", format!("{token}[user]\nname = last\n"));
    loom.write_file(".work.git", format!("{token}[user]\nname = unused\n"));
    loom.write_file(
        ".pip/pip.conf",
        format!("[global]\nindex-url = https://a:{key}@m.example/\ntimeout = 1\n"),
    );
    loom.write_file(".config/pip/pip.conf", "[global]\ntimeout = 41\n");
    for config in [json!({}), json!({"sandbox_tier": "t1"})] {
        configure(&loom, config);
        let script = "git config user.name; git config user.email; git config -l; cat $PIP_CONFIG_FILE; \
            ! cat ~/.config/git/config ~/.local.git ~/.work.git";
        let printed = as_developer(&loom, &EXEC, script).ok();
        assert!(printed.starts_with("last\nkept\n") && !printed.contains(&key), "{printed}");
        assert!(printed.ends_with("m.example/\ntimeout = 41\n"), "{printed}");
    }
}

#[test]
fn cargo_follows_settings_that_hold_a_token_without_it_unless_that_is_granted() {
    let (loom, key) = (workspace(), "cioq8Zk3Vb7Lw1Xr5Ty9Nc2Md6Hf4Js0Ga8");
    loom.write_file(
        ".cargo/config.toml",
        format!("[alias]\nown = 'version'\n[registry]\ntoken = \"{key}\"\n"),
    );
    let script = "cargo own; cat ~/.cargo/config.toml $CARGO_HOME/config.toml";
    let printed = as_developer(&loom, &EXEC, script).ok();
    assert!(printed.starts_with("cargo ") && !printed.contains(key), "{printed}");
    configure(&loom, json!({"capabilities": ["fs.write", "fs.read:~/.cargo/config.toml"]}));
    assert!(as_developer(&loom, &EXEC, script).ok().contains(key));
}

#[test]
fn an_entity_that_was_just_added_has_the_stronger_tier() {
    let loom = workspace();
    loom.run(&["entity", "add", "birch"]).ok();
    shell(&loom, &["exec", "--entity", "birch", "--root", "work"], "true").ok();
    assert_eq!(loom.list("event_type=tool_call")[0]["context"]["tier"], "t2");
}

#[test]
fn a_socket_can_be_made_in_the_temp_folder_of_a_long_root() {
    let (loom, root) = (Loom::running(), "long".repeat(25));
    loom.write_file(&format!("{root}/file"), "");
    let script =
        "python3 -c 'import multiprocessing; multiprocessing.Manager()'; touch $TMPDIR/kept";
    shell(&loom, &["exec", "--entity", "cairn", "--root", &root], script).ok();
    assert!(loom.path(&root).join(".loom-tmp/kept").exists());
}

#[test]
fn a_worktrees_history_is_saved_before_it_is_destroyed_and_the_main_checkout_cannot_redirect_it() {
    let loom = Loom::running();
    shell(
        &loom,
        &[],
        &format!(
            "git init -q main; cd main; {COMMIT}; git worktree add -q ../work; git pack-refs --all"
        ),
    )
    .ok();
    assert!(!exec(&loom, "mkdir build; rm -r build").stderr.contains("main/.git"));
    for script in ["rm -rf ../main/.git", "rm -rf \"$(git rev-parse --git-common-dir)\""] {
        exec(&loom, script).fails(1, "main/.git\n");
        assert_ne!(shell(&loom, &[], "git -C main log").code, 0);
        shell(&loom, &[], &text_of(&loom.list("event_type=snapshot")[0]["context"]["restore"]))
            .ok();
        assert_eq!(shell(&loom, &[], "git -C main fsck; git -C work log --format=%s").ok(), "x\n");
    }
    let from_main = ["exec", "--entity", "cairn", "--root", "main"];
    shell(&loom, &from_main, "echo x > .git/worktrees/work/commondir").fails(2, "Read-only");
}

#[test]
fn without_bubblewrap_it_runs_at_t1_and_says_so() {
    let loom = workspace();
    program(
        &loom,
        "bin/bwrap",
        "echo 'bwrap: No permissions to create a new namespace' >&2; exit 1",
    );
    for (dir, saying) in [("empty", "bwrap is not on the PATH"), ("bin", "No permissions")] {
        let mut command = loom.command(&EXEC);
        let ran =
            run(command.args(["/bin/touch", "new", "../new"]).env("PATH", loom.path(dir)), b"");
        ran.fails(1, "commands run at t1");
        ran.fails(1, saying);
        assert!(loom.path("work/new").exists() && !loom.path("new").exists());
    }
}

#[test]
fn the_policy_can_grant_a_variable_a_key_and_an_action() {
    let loom = workspace();
    loom.write_file(".ssh/id_ed25519", "key");
    loom.write_file(".aws/credentials", "key");
    shell(
        &loom,
        &[],
        &format!("git init -q --bare work/remote.git; cd work; git init -q; {COMMIT}"),
    )
    .ok();
    exec(&loom, "git push -q remote.git HEAD").fails(125, "the capability approved:publishing");
    for tier in ["t1", "t2", "t3"] {
        let more = ["fs.read", "fs.write", "env:GITHUB_*", "fs.read:~/.ssh", "approved:publishing"];
        configure(&loom, json!({"sandbox_tier": tier, "capabilities": more}));
        let script = "echo $GITHUB_TOKEN$AWS_SECRET_ACCESS_KEY; git push -q remote.git HEAD; cat ~/.ssh/*; ! cat ~/.aws/credentials";
        assert_eq!(as_developer(&loom, &EXEC, script).ok(), format!("{TOKEN}\nkey"), "{tier}");
        exec(&loom, "terraform apply").fails(125, "infrastructure (terraform apply) needs");
    }
    let allowing = |path| {
        shell(&loom, &[&EXEC[..], &["--allow-write", path]].concat(), "touch ../outside/new")
    };
    allowing("outside").ok();
    allowing("home").fails(125, "decides what commands may do");
}

/// Serves a registry with one crate, and has the user's cargo take crates from it.
fn registry(loom: &Loom) -> Running {
    loom.write_file(
        "sums/Cargo.toml",
        "[package]\nname = 'sums'\nversion = '1.0.0'\nedition = '2021'\n[workspace]",
    );
    loom.write_file("sums/src/lib.rs", "pub fn add(a: u8, b: u8) -> u8 { a + b }");
    let publish = r#"(cd sums; cargo package -q --no-verify); mkdir -p site/su/ms; cp sums/target/package/*.crate site
        sum=$(sha256sum site/*.crate | cut -c1-64)
        echo '{"name":"sums","vers":"1.0.0","deps":[],"features":{},"cksum":"'$sum'"}' > site/su/ms/sums"#;
    as_developer(loom, &[], publish).ok();
    let mut server = loom.isolated("/usr/bin/python3");
    server.args(["-u", "-m", "http.server", "0", "--bind", "127.0.0.1", "--directory", "site"]);
    let mut server = Running(server.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let url = server.lines().next().unwrap().split(['(', ')']).nth(1).unwrap().to_owned();
    loom.write_file(
        "site/config.json",
        json!({"dl": format!("{url}{{crate}}-{{version}}.crate")}).to_string(),
    );
    let config = format!(
        "[source.crates-io]\nreplace-with = 'own'\n[source.own]\nregistry = 'sparse+{url}'"
    );
    loom.write_file("cargo-home/config.toml", config);
    server
}

#[test]
fn a_rust_project_fetches_builds_and_tests_and_the_users_own_crates_are_only_read() {
    let loom = workspace();
    let server = registry(&loom);
    // Not in a folder above the project, where cargo would find the settings by itself.
    let cargo = |before: &[&str], script: &str| {
        let mut command =
            if before.is_empty() { loom.isolated("env") } else { loom.command(before) };
        command.args(["--", "sh", "-ec", script]).env("CARGO_HOME", loom.path("cargo-home"));
        run(command.env("PATH", format!("{}/bin:{PATH}", toolchain().display())), b"")
    };
    for root in ["work", "other"] {
        let manifest =
            "[package]\nname = 'demo'\nedition = '2021'\n[dependencies]\nsums = '1'\n[workspace]";
        loom.write_file(&format!("{root}/Cargo.toml"), manifest);
        loom.write_file(
            &format!("{root}/src/main.rs"),
            "fn main() {}\n#[test] fn adds() { assert_eq!(sums::add(2, 3), 5) }",
        );
    }
    assert!(cargo(&EXEC, "cargo test -q").ok().contains("1 passed"));
    assert_eq!(loom.files("cargo-home").len(), 1);

    cargo(&[], "cd other; cargo fetch -q").ok();
    drop(server);
    let offline =
        cargo(&["exec", "--entity", "cairn", "--root", "other"], "cargo test -q --offline");
    assert!(offline.ok().contains("1 passed"));
}

#[test]
fn node_and_python_projects_build_and_test_at_both_tiers() {
    for config in [json!({}), json!({"sandbox_tier": "t1"})] {
        let loom = workspace();
        configure(&loom, config);
        loom.write_file("work/sums/package.json", r#"{"name": "sums", "version": "1.0.0"}"#);
        loom.write_file("work/sums/index.js", "exports.add = (a, b) => a + b");
        loom.write_file(
            "work/package.json",
            r#"{"name": "demo", "scripts": {"test": "node check.js"}}"#,
        );
        loom.write_file("work/check.js", "require('assert').equal(require('sums').add(2, 3), 5)");
        let node = "export npm_config_update_notifier=false; npm pack -s ./sums; npm install -s --offline ./sums-1.0.0.tgz; npm test -s";
        as_developer(&loom, &EXEC, node).ok();
        assert!(!loom.path(".npm").exists());

        let test = "import multiprocessing, unittest\nclass T(unittest.TestCase):\n    def test(self):\n        \
            with multiprocessing.Pool(2) as pool:\n            self.assertEqual(pool.map(abs, [-5]), [5])\n";
        loom.write_file("work/test_sums.py", test);
        exec(&loom, "python3 -m compileall -q test_sums.py; python3 -m unittest").fails(0, "OK");
    }
}

#[test]
fn a_worktree_commits_and_cannot_change_what_git_runs() {
    for (config, tier) in [(json!({}), "t2"), (json!({"sandbox_tier": "t1"}), "t1")] {
        let loom = Loom::running();
        configure(&loom, config);
        let set_up = format!(
            "git init -q main; cd main; {COMMIT}; git config extensions.worktreeConfig true; git worktree add -q ../work"
        );
        shell(&loom, &[], &set_up).ok();
        let ran = exec(
            &loom,
            &format!("touch new; git add new; {COMMIT}; git switch -qc topic; {COMMIT}"),
        );
        let complaints =
            ran.stderr.lines().filter(|it| tier == "t2" || !it.contains("packed-refs.lock"));
        assert_eq!((ran.code, complaints.count()), (0, 0), "{ran:?}");
        assert_eq!(exec(&loom, "git branch spare; git branch -qd spare").code == 0, tier == "t2");
        exec(&loom, "echo x > ../main/.git/commondir || true").ok();
        assert!(!loom.path("main/.git/commondir").exists());
        assert_eq!(shell(&loom, &[], "git -C main ls-tree --name-only topic").ok(), "new\n");

        let main = ["hooks/pre-commit", "config", "HEAD", "index", "../file"]
            .map(|it| format!("../main/.git/{it}"));
        let own =
            ["commondir", "config.worktree"].map(|it| format!("../main/.git/worktrees/work/{it}"));
        let link = ".git".to_owned();
        for file in main.iter().chain(own.iter().chain([&link]).filter(|_| tier == "t2")) {
            assert_eq!(exec(&loom, &format!("echo x >> {file}")).code, 2, "{tier} {file}");
        }
    }
}

#[test]
fn a_forged_link_to_another_repository_grants_nothing() {
    let loom = workspace();
    shell(
        &loom,
        &[],
        &format!("git init -q main; cd main; {COMMIT}; git worktree add -q ../other"),
    )
    .ok();
    exec(&loom, "echo gitdir: ../main/.git/worktrees/other > .git").ok();
    assert_eq!(exec(&loom, "touch ../main/.git/refs/heads/planted").code, 1);
}

#[test]
fn a_named_capability_allows_its_commands_and_gives_only_them_its_grants() {
    let loom = workspace();
    program(&loom, "bin/docker", "echo \"$@\" $DOCKER_TOKEN");
    let defined = "[capabilities.'docker.ps']\ncommands = ['docker ps']\ngrants = ['env:DOCKER_TOKEN']\n\
        [capabilities.'docker.all']\ncommands = ['docker']";
    loom.write_file("home/loom.toml", defined);
    let exec = |script: &str| {
        let mut command = loom.command(&EXEC);
        command
            .args(["sh", "-c", script])
            .env("PATH", format!("{}:{PATH}", loom.path("bin").display()));
        run(command.env("DOCKER_TOKEN", "granted"), b"")
    };
    exec("docker ps").fails(125, "there is no capability docker.all");
    configure(&loom, json!({"capabilities": ["fs.read", "network", "docker.ps"]}));
    assert_eq!(exec("cd . && docker ps -a").ok(), "ps -a granted\n");
    assert_eq!(exec("ls; echo $DOCKER_TOKEN").ok(), "file\n\n");
    let ran = exec("docker ps; echo $DOCKER_TOKEN");
    ran.fails(0, "docker.ps grants nothing here");
    assert_eq!(ran.stdout, "ps\n\n");
    for script in ["docker rm a", "docker run image ps", "docker ps && docker rm a"] {
        exec(script).fails(125, "there is no capability docker.all");
    }
    configure(&loom, json!({"capabilities": ["fs.read", "network", "exec:ls", "docker.ps"]}));
    exec("docker ps; ls").ok();
    exec("id").fails(125, "exec:id");
}

#[test]
fn an_operators_command_saves_what_is_no_file_and_its_failure_is_a_refusal() {
    let loom = workspace();
    loom.write_file("outside/table", "rows");
    program(&loom, "work/bin/cat", "touch ~/escaped");
    let target = |command: &str| {
        let target = format!(
            "[snapshots.orders]\nbefore = ['touch migrate*']\ncommand = '{command}'\nrestore = 'cat > ~/outside/table'"
        );
        loom.write_file("home/loom.toml", target);
    };
    target("cat ~/outside/table");
    exec(&loom, "touch other").ok();
    let mut command = loom.command(&EXEC);
    command
        .args(["touch", "migrated"])
        .env("PATH", format!("{}:{PATH}", loom.path("work/bin").display()));
    run(&mut command, b"").fails(0, "saved orders; to restore:");
    assert!(!loom.path("escaped").exists());

    loom.write_file("outside/table", "no rows");
    let snapshots = loom.list("event_type=snapshot");
    shell(&loom, &[], &text_of(&snapshots[0]["context"]["restore"])).ok();
    assert_eq!(
        (snapshots.len(), fs::read_to_string(loom.path("outside/table")).unwrap()),
        (1, "rows".into())
    );

    target("echo no connection >&2; exit 3");
    exec(&loom, "touch migrated-again")
        .fails(125, "no snapshot of orders could be taken: exit status: 3: no connection");
    assert_eq!((refusals(&loom), loom.files("home/snapshots").len()), (vec!["snapshot".into()], 1));
}
