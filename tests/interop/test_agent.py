"""`loom agent` at a real terminal."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
from model import Model
from terminal import Terminal

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="its commands are contained")
UP, CTRL_C, CTRL_D = "\x1b[A", "\x03", "\x04"
# What the line editor sends once it has the terminal, and so before it takes any key.
EDITING = "\x1b[?2004h"


@pytest.fixture
def model():
    model = Model()
    yield model
    model.shutdown()


@pytest.fixture
def terminal(loom, env, model):
    """One in the workspace, in which `$AGENT` starts the agent."""
    agent = f"{loom.binary} agent --model scripted --base-url {model.url}"
    terminal = Terminal({**env, "AGENT": agent, "TERM": "xterm"})
    terminal.type("cd $WORK\n", "ready> ")
    yield terminal
    terminal.close()


def test_ctrl_c_ends_the_turn_and_keeps_the_session(terminal, env, model):
    pipe = Path(env["WORK"], "begun")
    os.mkfifo(pipe)
    terminal.type("$AGENT\n", EDITING)
    assert "Noted." in terminal.type("My name for it is plover.\r", EDITING)
    terminal.type("run: echo > begun; sleep 600\r", "bash: echo")
    # Opening a pipe waits for its other end.
    pipe.read_text()
    assert "Interrupted." in terminal.type(CTRL_C, EDITING)
    terminal.type("half a thought" + CTRL_C, EDITING)
    terminal.type("Go on.\r", EDITING)
    sent = json.dumps(model.requests[-1]["messages"])
    assert "plover" in sent
    assert "was interrupted" in sent
    assert "half a thought" not in sent
    assert re.search(r"--resume [0-9a-f-]{36}", terminal.type(CTRL_D, "ready> "))
    terminal.type("echo status $?\n", "status 0")


def test_a_reply_is_shown_as_it_streams_and_can_be_cut_off(terminal, model):
    model.gate.clear()
    terminal.type("$AGENT\n", EDITING)
    terminal.type("Hello.\r", "Noted.")
    assert "Interrupted." in terminal.type(CTRL_C, EDITING)
    model.gate.set()
    terminal.type("\r", EDITING)
    assert {"role": "assistant", "content": "Noted."} in model.requests[-1]["messages"]


def test_history_follows_the_entity_to_another_home(terminal, model, tmp_path_factory):
    terminal.type("$AGENT\n", EDITING)
    terminal.type("A prompt to come back to.\r", EDITING)
    terminal.type("/exit\r", "ready> ")
    terminal.type(f"LOOM_HOME={tmp_path_factory.mktemp('other')} $AGENT\n", EDITING)
    terminal.type(UP + " Again.\r", EDITING)
    assert model.requests[-1]["messages"][-1]["content"].endswith("to come back to. Again.")


def test_what_needs_approval_runs_only_after_a_yes(terminal, loom, env, model):
    policy = {"needs_approval": {"publishing": ["touch"]}}
    (loom.home / "entities/cairn/entity.json").write_text(json.dumps(policy))
    terminal.type("$AGENT\n", EDITING)
    for name, keys in [("no", "n\r"), ("silence", "\r"), ("stop", CTRL_C), ("yes", "y\r")]:
        assert "as publishing" in terminal.type(f"run: touch {name}\r", "[y/N] ")
        terminal.type(keys, EDITING)
    terminal.type(CTRL_D, "ready> ")
    for name, keys in [("exec-no", "n\n"), ("exec-yes", "y\n")]:
        terminal.type(f"{loom.binary} exec --root . -- touch {name}\n", "[y/N] ")
        terminal.type(keys, "ready> ")
    assert {path.name for path in Path(env["WORK"]).glob("[!.]*")} == {"yes", "exec-yes"}
