"""A user with a temporary home, a loom, two repositories and a scripted model."""

import json
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pexpect
import pytest
from launch import RUNTIMES
from model import Model


class User:
    def __init__(self, home):
        self.home, self.model, self.runtimes = home, Model(), {}
        self.binary = os.environ["LOOM_BIN"]
        self.env = {"HOME": str(home), "PATH": f"{Path(shutil.which('node')).parent}:/usr/bin:/bin"}

    def run(self, command, repository=".", env=None, may_fail=False):
        done = subprocess.run(
            command,
            cwd=self.home / repository,
            env=self.env | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        assert may_fail or done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def loom(self, *arguments):
        return json.loads(self.run([self.binary, *arguments, "--json"]))

    def entries(self, *filters):
        return self.loom("log", "--order", "asc", "-n", "1000", "--level", "0", *filters)["entries"]

    def connect(self, package):
        runtime = self.runtimes[package] = RUNTIMES[package](self.home, self.model.url)
        self.loom("connect", runtime.name)
        return runtime

    def env_of(self, runtime):
        # A busy machine must not cost a briefing.
        env = {"PATH": f"{runtime.bin}:{self.env['PATH']}", "LOOM_HOOK_DEADLINE": "2.5s"}
        return self.env | env | runtime.env

    def ask(self, package, repository, task, wrapper=(), how="command", may_fail=False):
        """Gives a runtime one headless task, and returns all that its model was sent."""
        runtime = self.runtimes[package]
        self.model.requests.clear()
        command = [*wrapper, *getattr(runtime, how)(task)]
        self.run(command, repository, self.env_of(runtime), may_fail)
        return json.dumps(self.model.requests)

    def type(self, package, repository, prompt):
        """Has one turn in a runtime's terminal session, and returns all that its model was sent."""
        runtime = self.runtimes[package]
        self.model.requests.clear()
        replies = len(self.entries("--type", "model_response"))
        folder = self.home / repository
        program, *arguments = runtime.interactive(prompt, folder)
        env = self.env_of(runtime) | {"TERM": "xterm-256color"}
        with pexpect.spawn(program, arguments, cwd=folder, env=env, timeout=120) as terminal:
            if runtime.ready:
                terminal.expect_exact(runtime.ready.encode())
                terminal.send(f"{prompt}\r")
            deadline = time.monotonic() + terminal.timeout
            while len(self.entries("--type", "model_response")) == replies:
                # A runtime stalls unless what it draws is read.
                terminal.expect(pexpect.TIMEOUT, timeout=0.2)
                assert time.monotonic() < deadline, terminal.before
            terminal.send(runtime.leave)
            terminal.expect(pexpect.EOF)
        assert terminal.exitstatus == 0, terminal.before
        return json.dumps(self.model.requests)


@pytest.fixture
def user(tmp_path):
    interfaces = [name for _, name in socket.if_nameindex()]
    assert not [name for name in interfaces if name.startswith(("e", "w"))], (
        "run this with scripts/try-runtimes, which leaves the runtimes no network but loopback"
    )
    user = User(tmp_path)
    for name in ("edge", "billing"):
        user.run(["git", "init", "--quiet", "--initial-branch", "trunk", name])
        user.run(["git", "remote", "add", "origin", f"git@example.com:acme/{name}.git"], name)
    command = [user.binary, "serve", "--listen", "127.0.0.1:0", "--log-json"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=user.env) as server:
        try:
            next(line for line in server.stderr if b"listening" in line)
            yield user
        finally:
            server.terminate()
            user.model.shutdown()
