"""The question of what to share, at a real terminal."""

import json
import subprocess

from terminal import Terminal


def test_connecting_to_a_loom_with_tokens_asks_what_to_share(loom, tmp_path_factory):
    add = [loom.binary, "token", "add", "cairn"]
    token = subprocess.check_output(add, env=loom.env, text=True).strip()
    laptop = tmp_path_factory.mktemp("laptop")
    env = {"HOME": str(laptop), "LOOM_HOME": str(laptop), "LOOM_URL": loom.url}
    terminal = Terminal({**env, "LOOM_TOKEN": token})
    connect = f"{loom.binary} connect codex; echo exit=$?\n"

    terminal.type(connect, "* for all:")
    terminal.type("\n", "exit=2")
    assert not (laptop / ".codex").exists()

    terminal.type(connect, "* for all:")
    terminal.type("example.com/acme/*, 'example.com/me/blog'\n", "exit=0")
    terminal.close()
    shared = json.loads((laptop / "sharing.json").read_text())["codex"]["share"]
    assert shared == ["example.com/acme/*", "example.com/me/blog"]
