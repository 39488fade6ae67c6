"""A fresh server for each test. `LOOM_BIN` names the binary."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest


@dataclass
class Loom:
    binary: str
    url: str
    home: Path
    pid: int

    @property
    def env(self):
        return {"HOME": str(self.home), "LOOM_HOME": str(self.home), "LOOM_URL": self.url}

    def run(self, env, *arguments):
        subprocess.run([self.binary, *arguments], env=env, capture_output=True, check=True)

    def node(self, *arguments):
        """Runs Node.js in this folder, with nothing of the user's environment."""
        return subprocess.run(
            [shutil.which("node"), *arguments],
            cwd=Path(__file__).parent,
            env={**self.env, "LOOM_BIN": self.binary},
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )


@pytest.fixture
def loom(tmp_path):
    binary = os.environ["LOOM_BIN"]
    anchor = tmp_path / "entities/cairn/anchor.json"
    anchor.parent.mkdir(parents=True)
    anchor.write_text('{"role": "keeper of the edge"}')
    command = [binary, "serve", "--home", tmp_path, "--listen", "127.0.0.1:0", "--log-json"]
    with subprocess.Popen([*command, "--no-weave"], stderr=subprocess.PIPE, env={}) as server:
        try:
            events = map(json.loads, server.stderr)
            url = next(event["url"] for event in events if event["message"] == "listening")
            yield Loom(binary, url, tmp_path, server.pid)
        finally:
            server.terminate()


@pytest.fixture
def env(loom, tmp_path_factory):
    """An environment whose `WORK` is a root apart from Loom's home."""
    work = tmp_path_factory.mktemp("work")
    return {**loom.env, "PATH": "/usr/bin:/bin", "WORK": str(work), "LOOM_ENTITY": "cairn"}
