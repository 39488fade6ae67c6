import json
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from installed import Proxy, install


class Failure(Exception):
    """An error of a client's, as `Kind: message`."""


class Client:
    def __init__(self, process):
        self.process = process

    def __getattr__(self, method):
        def call(text=None, /, **fields):
            print(json.dumps([method, text, fields]), file=self.process.stdin, flush=True)
            answer = json.loads(self.process.stdout.readline())
            if "error" in answer:
                raise Failure(f"{answer['error']}: {answer['message']}")
            return answer["ok"]

        return call

    def fails(self, message):
        return pytest.raises(Failure, match=message)

    def end(self):
        self.process.stdin.close()
        assert self.process.wait(60) == 0


class Machine:
    """A client's own home, from which the server is reached through a proxy."""

    def __init__(self, loom, home, command, site):
        self.loom, self.home, self.command, self.proxy = loom, home, command, Proxy(loom.url)
        self.env = {"HOME": str(home), "LOOM_HOME": str(home), "LOOM_URL": self.proxy.url}
        # Long, so that a busy machine queues nothing by chance.
        self.env |= {"PYTHONPATH": str(site), "LOOM_WRITE_DEADLINE": "30s"}
        self.stack = ExitStack()

    def client(self, entity="support", **env):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = subprocess.Popen([*self.command, entity], env=self.env | env, **pipes)
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return Client(process)

    def run(self, *arguments, **env):
        return subprocess.check_output(
            [self.loom.binary, *arguments], env=self.env | env, text=True
        )

    def queued(self):
        """All that the queues' files hold."""
        return "".join(path.read_text() for path in self.home.glob("queue/*/[!.]*"))


@pytest.fixture(scope="session")
def packages(tmp_path_factory):
    return install(tmp_path_factory.mktemp("installed"))


@pytest.fixture(params=["rust", "python", "asyncio", "typescript"])
def machine(request, loom, packages, tmp_path_factory):
    command = {
        "rust": [Path(loom.binary).parent / "examples/conformance"],
        "python": [sys.executable, packages / "driver.py"],
        "asyncio": [sys.executable, packages / "driver.py", "--async"],
        "typescript": [shutil.which("node"), packages / "driver.js"],
    }[request.param]
    machine = Machine(loom, tmp_path_factory.mktemp("machine"), command, packages / "site")
    with machine.stack, machine.proxy.listener:
        yield machine
