"""`loom agent` and `loom dream` with a real llama-server. `scripts/try-llama` runs this, and no other suite does."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest

on_every_wire = pytest.mark.parametrize("wire", ["openai", "anthropic", "responses"])
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextlib.contextmanager
def llama_server(*flags):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = [shutil.which("llama-server"), "--model", os.environ["LOOM_GGUF"], "--temp", "0"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--log-disable", *flags]
    with subprocess.Popen(command, env={}, stderr=subprocess.DEVNULL) as server:
        try:
            while not is_ready(url):
                assert server.poll() is None, f"{command} ended"
                time.sleep(0.1)
            yield url
        finally:
            server.terminate()


def is_ready(url):
    try:
        return direct.open(f"{url}/health").status == 200
    except OSError:
        return False


@pytest.fixture
def agent(loom, env, wire):
    """Runs one turn, and prints it."""
    (loom.home / "entities/cairn/anchor.json").unlink()

    def turn(url, prompt, *flags):
        command = [loom.binary, "agent", "--json", "--base-url", url, "--model", "small"]
        command += ["--wire", wire, "--window", "8192", "-p", prompt, *flags]
        done = subprocess.run(
            command, cwd=env["WORK"], env=env, capture_output=True, text=True, check=False
        )
        result = json.loads(done.stdout) | {"said": done.stderr}
        print(f"\n[{wire}] > {prompt[-60:]}\n{done.stderr}{result['answer'] or ''}")
        return result

    return turn


@on_every_wire
def test_it_holds_a_conversation(agent):
    with llama_server() as url:
        first = agent(url, "What is the capital of France?")
        # Only the first turn says what is being asked.
        second = agent(url, "And of Italy?", "--resume", first["session_id"])
    assert "Paris" in first["answer"]
    assert "Rome" in second["answer"]
    assert second["spending"]["tokens"]["cache_read"] > 0


@on_every_wire
def test_a_streamed_call_runs_and_its_result_is_accepted(agent, loom, env):
    Path(env["WORK"], "notes.txt").write_text("The port is 6543.")
    with llama_server("--chat-template-file", Path(__file__).with_name("template.jinja")) as url:
        turn = agent(url, "Read the file notes.txt", "--max-steps", "2")
    assert (turn["spending"]["calls"], turn["spending"]["failures"]) == (2, 0)
    calls = json.load(direct.open(f"{loom.url}/v1/entries?event_type=tool_call&after=0"))
    assert calls["entries"][0]["raw"]["output"] == "The port is 6543."


@on_every_wire
def test_the_servers_word_for_a_full_context_is_understood(agent):
    with llama_server("--ctx-size", "512", "--parallel", "1") as url:
        turn = agent(url, "one two three " * 300)
    assert "give --window" in turn["said"]


@on_every_wire
def test_whatever_a_small_model_dreams_no_rule_comes_of_it(loom, env, wire):
    def run(*arguments):
        command = [loom.binary, *arguments, "--json"]
        return json.loads(subprocess.check_output(command, cwd=env["WORK"], env=env))

    project = ["--project", "edge"]
    run("append", *project, "--type", "prompt", "--session", "s", "Always use pnpm here.")
    run("weave")
    with llama_server("--n-predict", "200") as url:
        model = ["--base-url", url, "--model", "small", "--wire", wire, "--window", "8192"]
        # A reply that cannot be read is tried once more.
        reports = [run("dream", *project, *model) for _ in range(2)]
    print(f"\n[{wire}] {reports}")
    assert sum(report["threads"] for report in reports) == 1
    # No person typed that prompt.
    assert run("lessons", *project, "--kind", "rule")["lessons"] == []
