//! `loom connect`. `tests/runtimes` tries the result with the real runtimes.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
};

use serde_json::{Value, json};

use crate::harness::{Loom, run, text_of};

const RUNTIMES: [&str; 8] =
    ["claude-code", "codex", "opencode", "hermes", "pi", "gemini", "copilot", "cursor"];

/// Settings as people keep them.
const SETTINGS: [(&str, &str); 9] = [
    (".gemini/settings.json", "// mine\n{\n  \"ui\": {\"theme\": \"dark\"}\n}\n"),
    (
        ".cursor/hooks.json",
        "{\n  \"version\": 1,\n  \"hooks\": {\n    \"stop\": [\n      {\"command\": \"bell\"}\n    ]\n  }\n}\n",
    ),
    (
        ".claude.json",
        "{\n\t\"big\": 12345678901234567890123,\n\t\"cut\": \"\\ud83d \\\\ud\",\n\t\"mcpServers\": {\n\t\t\"db\": {\"command\": \"db\"}\n\t}\n}",
    ),
    (
        ".claude/settings.json",
        "\u{feff}{\r\n  \"hooks\": {\r\n    \"Stop\": [\r\n      {\"hooks\": [{\"command\": \"bell\"}]}\r\n    ]\r\n  }\r\n}\r\n",
    ),
    (
        ".codex/config.toml",
        "# mine\nmodel = 'm' # the best\n\n[mcp_servers.db]\ncommand = \"db\"\n\n# last\n[tui]\ntheme = \"dark\"\n",
    ),
    (".codex/hooks.json", "{\n  \"description\": \"mine\"\n}\n"),
    (
        ".config/opencode/opencode.jsonc",
        "{\n  // mine\n  \"theme\": \"dark\", /* why not */\n  \"mcp\": {\n    // \"old\": {}\n  },\n}\n",
    ),
    (
        ".hermes/config.yaml",
        "# mine\nmodel:\n  default: m  # the best\n\nhooks:\n  post_tool_call:\n  - command: bell\n    timeout: 5\n\n# last\ntheme: dark\n",
    ),
    (
        ".pi/agent/mcp.json",
        "{\n    \"mcpServers\": {\n        \"db\": {\"command\": \"db\"}\n    }\n}\n",
    ),
];

fn read(loom: &Loom, path: &str) -> String {
    fs::read_to_string(loom.path(path)).unwrap()
}

/// Every file outside Loom's own home that says anything.
fn settings(loom: &Loom) -> Vec<(String, String)> {
    let files = loom.files("").into_iter().filter(|path| !path.starts_with(loom.path("home")));
    let files = files.map(|path| (path.display().to_string(), fs::read_to_string(path).unwrap()));
    files.filter(|(_, text)| text.contains(char::is_alphabetic)).collect()
}

#[test]
fn connecting_keeps_all_that_was_there_and_removing_gives_it_back() {
    for given in [&SETTINGS[..], &[]] {
        let loom = Loom::stopped();
        for (path, text) in given {
            loom.write_file(path, text);
        }
        for runtime in RUNTIMES {
            let before = settings(&loom);
            assert!(loom.run(&["connect", runtime, "--dry-run"]).ok().contains("would change"));
            assert_eq!(settings(&loom), before);

            assert!(loom.run(&["connect", runtime]).ok().contains("Left for you"));
            loom.run(&["connect", runtime, "--entity", "cairn's"]).ok();
            let connected = settings(&loom);
            assert_ne!(connected, before);
            assert!(loom.run(&["connect", runtime]).ok().contains("connected already, as cairn's"));
            loom.run(&["connect", runtime, "--remove", "--dry-run"]).ok();
            assert_eq!(settings(&loom), connected);

            loom.run(&["connect", runtime, "--remove"]).ok();
            assert_eq!(settings(&loom), before, "{runtime}");
        }
    }
}

#[test]
fn hermess_settings_are_edited_in_whichever_style_they_have() {
    for text in [
        "",
        "# only a comment",
        "model: m",
        "---\nhooks: {}\nmcp_servers: {}\n",
        "hooks:\nmcp_servers: null\ntheme: dark\n",
        "hooks:\n    pre_llm_call: []\n    post_llm_call: [{command: bell}]\n",
        "model: m\r\nhooks:\r\n  pre_llm_call:\r\n    - command: bell\r\n",
        "prompt: |\n  Be brief.\n\n  hooks: no\n",
        "base: &base {a: 1}\nother:\n  <<: *base\n# hooks:\n#   pre_llm_call: []\n",
        // As Hermes itself saves what Loom wrote.
        "mcp_servers:\n  loom:\n    command: /old/loom\n    args:\n    - mcp\n    timeout: 9\nhooks:\n  pre_llm_call:\n  - command: /old/loom hook\n      hermes\n    timeout: 3\n  - command: bell\n",
    ] {
        let loom = Loom::stopped();
        loom.write_file(".hermes/config.yaml", text);
        let ran = loom.run(&["connect", "hermes"]);
        assert_eq!(ran.code, 0, "{text:?}: {ran:?}");
        let edited = read(&loom, ".hermes/config.yaml");
        assert_eq!(edited.matches(" hook hermes").count(), 5, "{edited}");
        assert!(text.lines().filter(|line| line.contains('#')).all(|line| edited.contains(line)));
        let ran = loom.run(&["connect", "hermes", "--remove"]);
        assert_eq!(ran.code, 0, "{edited:?}: {ran:?}");
    }
}

#[test]
fn a_broken_file_is_named_and_nothing_is_changed() {
    for (runtime, path, text, saying) in [
        (
            "claude-code",
            ".claude/settings.json",
            "{\n\"key\": \"hunter2\" \"b\"",
            "line 2 is not valid JSON",
        ),
        ("claude-code", ".claude/settings.json", "{\"hooks\": []}", "hooks should be a table"),
        ("codex", ".codex/config.toml", "a = 1\nkey = hunter2", "line 2 is not valid TOML"),
        ("hermes", ".hermes/config.yaml", "key: [hunter2", "not valid YAML"),
        ("pi", ".pi/agent/extensions/loom.js", "// hunter2", "not Loom's own"),
    ] {
        let loom = Loom::stopped();
        loom.write_file(path, text);
        let before = settings(&loom);
        let ran = loom.run(&["connect", runtime]);
        ran.fails(1, saying);
        assert!(ran.stderr.contains(path) && !ran.stderr.contains("hunter2"));
        assert_eq!(settings(&loom), before);
    }
}

#[test]
fn links_permissions_and_a_server_of_the_users_own_stay() {
    let loom = Loom::stopped();
    let own = r#"{"mcpServers": {"loom": {"command": "loom-video", "args": ["mcp"]}}}"#;
    loom.write_file("moved/.claude.json", own);
    let kept = loom.write_file("dotfiles/settings.json", "{}");
    fs::set_permissions(&kept, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&kept, loom.path("moved/settings.json")).unwrap();
    let mut command = loom.command(&["connect", "claude"]);
    run(command.env("CLAUDE_CONFIG_DIR", loom.path("moved")), b"").fails(0, "your own server");
    assert!(read(&loom, "dotfiles/settings.json").contains("hook claude-code"));
    assert_eq!(kept.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(read(&loom, "moved/.claude.json"), own);
}

#[test]
fn the_hook_needs_no_environment_and_the_token_stays_in_looms_home() {
    let (server, laptop) = (Loom::running(), Loom::stopped());
    let token = server.token("cairn");
    for runtime in RUNTIMES {
        let mut command = laptop.command(&["connect", runtime, "--share", "*"]);
        run(command.env("LOOM_URL", server.url("")).env("LOOM_TOKEN", &token), b"").ok();
    }
    assert_eq!(laptop.files_holding("", &token), [laptop.path("home/logins/cairn.json")]);

    let hooks: Value = serde_json::from_str(&read(&laptop, ".codex/hooks.json")).unwrap();
    let mut shell = laptop.isolated("/bin/sh");
    shell.env_clear().env("LOOM_HOOK_DEADLINE", "60s").env("LOOM_WRITE_DEADLINE", "60s");
    shell.args(["-c", &text_of(&hooks["hooks"]["Stop"][0]["hooks"][0]["command"])]);
    let input =
        json!({"hook_event_name": "Stop", "session_id": "s", "last_assistant_message": "Done."});
    run(&mut shell, input.to_string().as_bytes()).ok();
    assert_eq!(server.list("source=cairn&runtime=codex")[0]["verified"], true);
}

#[test]
fn removing_leaves_nothing_in_looms_home_unless_entries_still_wait() {
    let (mut server, laptop) = (Loom::running(), Loom::stopped());
    let token = server.token("codex");
    let mut command = laptop.command(&["connect", "codex", "--share", "*"]);
    run(command.env("LOOM_URL", server.url("")).env("LOOM_TOKEN", &token), b"").ok();
    let input = json!({"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": "Hi."});
    run(laptop.command(&["hook", "codex"]).env_remove("LOOM_URL"), input.to_string().as_bytes())
        .ok();
    let queued = laptop.write_file("home/queue/codex/2026-03-05.jsonl", r#"{"content":"late"}"#);
    server.stop();
    let is_kept =
        || ["home/logins/codex.json", "home/sharing.json"].map(|it| laptop.path(it).exists());

    assert!(laptop.run(&["connect", "codex", "--remove"]).stderr.contains("has queued entries"));
    assert_eq!(is_kept(), [true; 2]);
    fs::remove_file(queued).unwrap();
    laptop.run(&["connect", "codex", "--remove"]).ok();
    assert_eq!(is_kept(), [false; 2]);
    assert!(!laptop.path("home/hooks/codex").exists());
}

#[test]
fn claude_code_is_allowed_the_tools_that_only_read_or_add_until_it_is_disconnected() {
    let loom = Loom::stopped();
    let own = r#"{"permissions": {"allow": ["Bash(ls)"]}}"#;
    let path = loom.write_file(".claude/settings.json", own);
    assert!(
        loom.run(&["connect", "claude-code"])
            .ok()
            .contains("are allowed without asking: loom_search")
    );
    let settings = fs::read_to_string(&path).unwrap();
    assert!(settings.contains("mcp__loom__loom_append") && settings.contains("StopFailure"));
    assert!(!settings.contains("loom_retract") && !settings.contains("rig_exec"));
    loom.run(&["connect", "claude-code", "--remove"]).ok();
    let read = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
    assert_eq!(read(&fs::read_to_string(&path).unwrap()), read(own));

    loom.write_file(".claude.json", r#"{"mcpServers": {"loom": {"command": "weaver"}}}"#);
    loom.run(&["connect", "claude-code"]).ok();
    assert!(!fs::read_to_string(&path).unwrap().contains("mcp__loom"));
}

#[test]
fn hermess_profiles_are_followed() {
    let loom = Loom::running();
    loom.run(&["connect", "hermes"]).ok();
    let work = loom.write_file(".hermes/profiles/work/config.yaml", "model: m\n");
    loom.write_file(".hermes/active_profile", "work\n");
    let doctor = loom.run(&["doctor"]);
    assert!(doctor.code == 1 && doctor.stdout.contains("profiles/work"), "{doctor:?}");
    assert!(loom.run(&["connect", "hermes"]).ok().contains("profiles/work/config.yaml"));
    assert!(fs::read_to_string(&work).unwrap().contains("hook hermes"));
    loom.run(&["connect", "hermes", "--remove"]).ok();
    assert!(loom.files_holding(".hermes", "hook hermes").is_empty());
}
