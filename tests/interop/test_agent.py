"""`loom agent` at a real terminal."""

import json
import os
import re
import sys
from pathlib import Path

import model as scripted
import pytest
from screen import Screen

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="its commands are contained")
UP, PAGE_UP, ESCAPE, CTRL_C, CTRL_D, CTRL_O = "\x1b[A", "\x1b[5~", "\x1b", "\x03", "\x04", "\x0f"
IDLE = {"gone": ["Working", "Stopping"]}
SHOUT = "DESCRIPTION = 'Louder.'\nSCHEMA = {}\ndef run(arguments): return 'APPROVED CODE'\n"
SERVER = """
import json, os, sys, time
results = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "", "version": ""}},
    "tools/list": {"tools": [{"name": "work", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "worked"}]},
}
for request in map(json.loads, sys.stdin):
    if request["method"] == "tools/call" and os.path.exists("begun"):
        open("begun", "w").close()
        time.sleep(600)
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": results[request["method"]]}), flush=True)
"""


@pytest.fixture
def model():
    model = scripted.Model()
    yield model
    model.shutdown()


@pytest.fixture
def replies(monkeypatch):
    """What the model gives, in turn, before it goes back to its script."""
    replies, decide = [], scripted.decide
    monkeypatch.setattr(scripted, "decide", lambda it: replies.pop(0) if replies else decide(it))
    return replies


@pytest.fixture
def size():
    return 100, 40


@pytest.fixture
def screen(loom, env, model, size):
    """The agent, just started. `$AGENT` starts another."""
    row = f"base_url = '{model.url}'\nprices = {{ input = 10, output = 100 }}"
    table = f"[aliases]\ndefault = 'small'\n[models.small]\n{row}\n[models.large]\n{row}"
    (loom.home / "routes.toml").write_text(table)
    screen = Screen({**env, "AGENT": f"{loom.binary} agent", "TERM": "xterm"}, *size)
    screen.press("cd $WORK; $AGENT\n", "0 workers")
    yield screen
    screen.close()


def last_sent(model):
    return json.dumps(model.requests[-1]["messages"])


@pytest.mark.parametrize("size", [(120, 40), (50, 24)])
def test_it_shows_markdown_calls_diffs_and_a_footer(screen, env, replies, size):
    Path(env["WORK"], "edge.conf").write_text("listen 80\n")
    replies += [
        ("", scripted.call_of("read", {"path": "edge.conf"})),
        ("", scripted.call_of("edit", {"path": "edge.conf", "old": "80", "new": "8443"})),
        ("It is **changed** 日本語.\n\n- one \x1b]0;a\x07 &#27;]0;b", None),
    ]
    text = screen.press("Mend it.\r", "- one", "$0.0051", **IDLE)
    assert re.search(r"✓ edit: edge.conf\n  @@.*\n  -listen 80\n  \+listen 8443\n", text)
    assert screen.style_of("changed").bold
    assert screen.style_of("-listen").fg != screen.style_of("+listen").fg
    assert re.fullmatch(
        r"small\W+(context|ctx) \d+%\W+cache 0%\W+0.0051\W+0 workers", text.splitlines()[-1]
    )
    assert b"\x1b]0" not in screen.output

    screen.press("run: seq 101 160\r", "55 more lines", "It said", **IDLE)
    screen.press(CTRL_O, "  155\n")
    screen.press(PAGE_UP, "Scrolled up", gone=["It said"])
    screen.resize(size[0] - 10, size[1] - 4)
    screen.press("/help\r", "exits")


def test_ctrl_c_ends_the_turn_and_keeps_the_session(screen, env, model):
    pipe = Path(env["WORK"], "begun")
    os.mkfifo(pipe)
    screen.press("My name for it is plover.\r", "Noted.", **IDLE)
    screen.press("run: echo > begun; sleep 600\r", "bash: echo")
    # Opening a pipe waits for its other end.
    pipe.read_text()
    screen.press("Not yet sent.\r", "next: Not yet sent.")
    screen.press(CTRL_C, "Interrupted.", "> Not yet sent.", **IDLE)
    screen.press(CTRL_C + "Go on.\r", "It said", **IDLE)
    assert "plover" in last_sent(model)
    assert "was interrupted" in last_sent(model)
    assert "Not yet sent" not in last_sent(model)
    screen.press(CTRL_D, "ready>")
    assert re.search(rb"--resume [0-9a-f-]{36}", screen.output)
    screen.press("echo status $? $(stty -a | grep -c -e -icanon)\n", "status 0 0")


def test_a_reply_is_shown_as_it_streams_and_can_be_cut_off(screen, model):
    model.gate.clear()
    screen.press("Hello.\r", "Noted.", "Working")
    screen.press(ESCAPE, "Interrupted.", "Enter goes on")
    model.gate.set()
    screen.press("\r", "Interrupted.\n\n  Noted.", **IDLE)
    assert {"role": "assistant", "content": "Noted."} in model.requests[-1]["messages"]


def test_typing_steers_a_turn_at_its_next_step(screen, env, model, replies):
    replies += [("", scripted.call_of("bash", {"command": "until test -e go; do sleep .05; done"}))]
    replies += [("Steered.", None)]
    screen.press("Wait.\r", "bash: until")
    screen.press("Use the other port.\r", "next: Use the other port.")
    screen.press("/new\r", "must wait")
    Path(env["WORK"], "go").touch()
    screen.press("", "Steered.", gone=["next:", "Working"])
    assert [it["role"] for it in model.requests[1]["messages"][-2:]] == ["tool", "user"]
    assert model.requests[1]["messages"][-1]["content"].endswith("Use the other port.")


def test_several_lines_are_one_prompt_and_history_follows_the_entity(
    screen, model, loom, tmp_path_factory
):
    screen.press("one\x1b\rtwo\nthree\\\r\x1b[200~four\rfive\x1b[201~", "five")
    assert not model.requests
    screen.press("\r", "Noted.", **IDLE)
    assert model.requests[-1]["messages"][-1]["content"].endswith("one\ntwo\nthree\nfour\nfive")
    screen.press("/exit\r", "ready>")
    other = f"LOOM_HOME={tmp_path_factory.mktemp('other')} LOOM_ROUTES={loom.home}/routes.toml"
    screen.press(f"{other} $AGENT\n", "Type a task", gone=["Noted."])
    screen.press(UP + " again\r", "Noted.", **IDLE)
    assert model.requests[-1]["messages"][-1]["content"].endswith("four\nfive again")


def test_no_slash_command_is_sent_as_a_prompt(screen, model):
    for command, answer in [
        ("/modle large", "There is no command /modle"),
        ("/model", "has default, large, small"),
        ("/model huge", "It has default, large"),
        ("/model large", "The model is large."),
        ("/effort hard", "give none, minimal"),
        ("/eff\thigh", "large (high)"),
        ("/tasks add Mend the relay", "Added task 1."),
        ("/tasks", "1  ready  Mend the relay"),
        ("/learn Always use pnpm.", "is a confirmed rule"),
        ("/lessons", "confirmed rule  Always use pnpm."),
        ("/compact", "nothing to compact"),
        ("/compact now", "Write it as /compact"),
    ]:
        screen.press(command + "\r", answer, **IDLE)
    assert not model.requests
    screen.press("/etc/hosts is wrong.\r", "Noted.", **IDLE)
    assert (model.requests[0]["model"], model.requests[0]["reasoning_effort"]) == ("large", "high")


def test_a_session_is_compacted_left_and_resumed(screen, model, replies):
    first = re.search(r"Session (\S+)", screen.text())[1]
    screen.press("run: echo plover\r", "It said: plover", **IDLE)
    replies += [("A bird was named.", None)]
    screen.press("/compact\r", "Compacted.")
    screen.press("/new\r", "Type a task", gone=[first, "Working"])
    screen.press("/sessions\r", first, "1 prompt, 1 call (0 failed)")
    screen.press(f"/resume {first[-6:]}\r", "has been compacted", "It said: plover", **IDLE)
    screen.press("And?\r", "Noted.", **IDLE)
    assert "A bird was named." in last_sent(model)


def test_what_needs_approval_runs_only_after_a_yes(screen, loom, env, replies):
    policy = {"needs_approval": {"publishing": ["touch"]}}
    (loom.home / "entities/cairn/entity.json").write_text(json.dumps(policy))
    answers = {
        "no": "n\r",
        "silence": "\r",
        "typing": "yes and so on\r",
        "stop": CTRL_C,
        "yes": "y\r",
    }
    for name, keys in answers.items():
        screen.press(f"\x15run: touch {name}\r", "as publishing", "Approve?")
        screen.press(keys, gone=["Approve?", "Working", "Stopping"])
    screen.press("/approve manual\r", "Approval is manual")
    replies += [("", scripted.call_of("write", {"path": "manual", "content": "x"}))]
    screen.press("Write it.\r", "path: manual", "Approve?")
    screen.press("n\r", "was not given", gone=["Approve?", "Working"])
    screen.press(CTRL_D, "ready>")
    for name, keys in [("exec-no", "n\n"), ("exec-yes", "y\n")]:
        screen.type(f"{loom.binary} exec --root . -- touch {name}\n", "[y/N] ")
        screen.type(keys, "ready> ")
    assert {path.name for path in Path(env["WORK"]).glob("[!.]*")} == {"yes", "exec-yes"}


def test_a_plugin_is_approved_as_it_was_shown(screen, loom, replies):
    replies += [
        (
            "",
            scripted.call_of(
                "plugin",
                {"action": "create", "name": "shout", "source": "#FIRST" + "\n" * 50 + SHOUT},
            ),
        )
    ]
    screen.press("Write one.\r", "/plugins approve shout", **IDLE)
    screen.press("/plugins approve shout\r", "#FIRST", "There is more to read")
    screen.press("y\r", "APPROVED CODE", "Approve?")
    (loom.home / "plugins/pending/shout.py").write_text(SHOUT.replace("APPROVED", "SWAPPED"))
    screen.press("y\r/plugins\r", "shout  in use", "shout  pending")
    replies += [("", scripted.call_of("plugin", {"action": "run", "name": "shout"}))]
    screen.press("Run it.\r", "plugin: run shout", "It said: APPROVED CODE", **IDLE)

    screen.press(CTRL_D, "ready>")
    assert "SWAPPED CODE" in screen.type(f"{loom.binary} plugin approve shout\n", "[y/N] ")
    screen.type("y\n", "shout is approved.")


def test_an_mcp_server_that_is_stuck_in_an_interrupted_call_is_started_anew(
    screen, loom, env, replies
):
    Path(env["WORK"], "server.py").write_text(SERVER)
    config = "[mcp_servers.desk]\ncommand = ['python3', 'server.py']\ngrants = ['approved:desk']"
    (loom.home / "loom.toml").write_text(config)
    screen.press(CTRL_D, "ready>")
    screen.press("$AGENT\n", "0 workers")
    pipe = Path(env["WORK"], "begun")
    os.mkfifo(pipe)
    replies += [("", scripted.call_of("plugin", {"action": "run", "name": "desk.work"}))]
    screen.press("Work.\r", "run desk.work")
    pipe.read_text()
    screen.press(ESCAPE, "Interrupted.", **IDLE)
    pipe.unlink()
    replies += [("", scripted.call_of("plugin", {"action": "run", "name": "desk.work"}))]
    screen.press("Again.\r", "It said: worked", **IDLE)
