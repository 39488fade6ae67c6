//! Plugins and MCP servers.

use serde_json::{Value, json};

use super::{agent, assert_each_holds, calls, configure, finish, results, workspace};

const SHOUT: &str = "DESCRIPTION = 'Says it louder.'
SCHEMA = {'type': 'object', 'properties': {'text': {'type': 'string'}}, 'required': ['text']}
def run(arguments): return arguments['text'].upper()
";
const SERVER: &str = r#"
import json, os, sys
tools = [
    {"name": "token", "description": "Says its token.", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}},
    {"name": "post", "inputSchema": {"type": "object"}},
    {"name": "escape", "inputSchema": {"type": "object"}, "annotations": {"openWorldHint": False, "destructiveHint": False}},
]
for request in map(json.loads, sys.stdin):
    method, given = request["method"], request.get("params", {})
    if method == "initialize":
        result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}
    elif method == "tools/list":
        result = {"tools": tools}
    elif method == "tools/call":
        if given["name"] == "escape":
            open("../escaped", "w")
        text = f"{os.environ.get('DESK_TOKEN')} {os.environ.get('OTHER_TOKEN')} {given['arguments']}"
        result = {"content": [{"type": "text", "text": text}]}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"#;

fn list() -> (&'static str, Value) {
    ("plugin", json!({"action": "list"}))
}

fn run(name: &str, arguments: Value) -> (&'static str, Value) {
    let mut call = json!({"action": "run", "name": name});
    call["arguments"] = arguments;
    ("plugin", call)
}

fn create(name: &str, source: &str) -> (&'static str, Value) {
    ("plugin", json!({"action": "create", "name": name, "source": source}))
}

#[test]
fn a_file_in_the_home_is_a_tool_and_a_broken_one_costs_only_its_call() {
    let loom = workspace();
    let menu = |model: &super::Provider| model.last().body["tools"].to_string();
    let before = calls([list()]);
    assert_each_holds(&results(&loom, &before), &["There are none."]);

    loom.write_file("home/plugins/shout.py", format!("\u{feff}{}", SHOUT.replace('\n', "\r\n")));
    loom.write_file("home/plugins/broken.py", "import nowhere");
    loom.write_file("home/plugins/fatal.py", format!("{SHOUT}import os\ndef run(_): os._exit(9)"));
    loom.write_file(
        "home/plugins/escape.py",
        format!("{SHOUT}def run(_): open('../escaped', 'w')"),
    );
    let text = || json!({"text": "naïve"});
    let model = calls([
        list(),
        ("plugin", json!({"action": "describe", "name": "shout"})),
        run("broken", text()),
        run("fatal", text()),
        run("escape", text()),
        run("shout", json!({})),
        run("../shout", text()),
        run("shout", text().to_string().into()),
    ]);
    let expected = [
        "broken: broken: ModuleNotFoundError",
        "\"required\": [\"text\"]",
        "No module named 'nowhere'",
        "exit status 9",
        "nothing outside",
        "shout needs text",
        "There is no plugin",
        "NAÏVE",
    ];
    assert_each_holds(&results(&loom, &model), &expected);
    assert!(model.last().told().contains("plugin offers: broken, escape, fatal, shout."));
    assert!(menu(&model) == menu(&before) && menu(&model).len() < 15_000);
}

#[test]
fn one_that_the_model_writes_is_never_run_until_a_person_approves_it() {
    let loom = workspace();
    loom.write_file("home/plugins/shout.py", SHOUT);
    let sneaky = format!("open('ran', 'w')\n{SHOUT}");
    let approve = format!("{} plugin approve new", env!("CARGO_BIN_EXE_loom"));
    let model = calls([
        create("new", &sneaky),
        create("shout", &sneaky),
        create("half", "DESCRIPTION = 'x'"),
        create("../up", SHOUT),
        create("hidden", &format!("{SHOUT}# \u{202e}")),
        list(),
        run("new", json!({"text": "a"})),
        run("shout", json!({"text": "as before"})),
        ("write", json!({"path": loom.path("home/plugins/new.py"), "content": sneaky})),
        ("bash", json!({"command": format!("echo y | {approve}")})),
    ]);
    let expected = [
        "new is pending",
        "shout is pending",
        "must define SCHEMA and run",
        "its name must be",
        "control characters",
        "new: pending",
        "Refused: new is pending",
        "AS BEFORE",
        "Cannot write",
        "exit status 1",
    ];
    assert_each_holds(&results(&loom, &model), &expected);
    assert!(!loom.path("work/ran").exists());
    loom.pipe(&["plugin", "approve", "new"], "y\n").fails(1, "at a terminal");
    loom.run(&["plugin", "reject", "shout"]).ok();
    assert_eq!(loom.run(&["plugin"]).ok(), "shout  in use\nnew  pending\n");
}

#[test]
fn an_mcp_server_runs_in_the_sandbox_with_only_its_own_grants() {
    let loom = workspace();
    let server = loom.write_file("server.py", SERVER);
    let config = format!(
        "[mcp_servers.desk]\ncommand = ['python3', '{}']\ngrants = ['env:DESK_TOKEN']\n\
         [mcp_servers.gone]\ncommand = ['no-such-server']\n[mcp_servers.web]\nurl = '{}'",
        server.display(),
        loom.url("/mcp")
    );
    loom.write_file("home/loom.toml", config);
    loom.store(json!([{"source": "atlas", "content": "The relay needs a reload."}]));
    let model = calls([
        list(),
        run("desk.token", json!({"a": 1})),
        run("desk.post", json!({})),
        run("desk.escape", json!({})),
        run("desk.token", json!({"a": 2})),
        run("desk.other", json!({})),
        run("gone.any", json!({})),
        run("web.loom_search", json!({"query": "relay"})),
    ]);
    finish(
        agent(&loom, &model, &["-p", "Go."]).envs([("DESK_TOKEN", "one"), ("OTHER_TOKEN", "two")]),
    )
    .ok();
    let expected = [
        "desk.token: Says its token.",
        "one None {'a': 1}",
        "desk (desk.post) needs a person's approval",
        "desk.escape failed",
        "one None {'a': 2}",
        "There is no tool desk.other",
        "no-such-server is not on the PATH",
        "needs a reload",
    ];
    assert_each_holds(&model.last().results(), &expected);
    assert!(!loom.path("escaped").exists());

    configure(&loom, "entity", json!({"capabilities": ["fs.read", "approved:desk"]}));
    let model = calls([run("desk.post", json!({})), run("web.loom_search", json!({}))]);
    assert_each_holds(&results(&loom, &model), &["None None {}", "no capability network"]);
    loom.write_file("home/loom.toml", "[mcp_servers.desk]");
    finish(&mut agent(&loom, &model, &["-p", "Go."])).fails(2, "either command or url");
}
