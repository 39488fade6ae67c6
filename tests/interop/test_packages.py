"""The packages, each installed outside the checkout, and an upgrade from one archive to the next."""

import functools
import http.server
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# It runs the server as systemd would, from the path in the service's file.
SYSTEMCTL = """#!/bin/sh
case "$*" in *restart* | *disable*) kill "$(cat ~/pid)" && flock ~/.local/share/loom/server.lock true ;; esac
case "$*" in *restart* | *" enable"*)
  eval "exec $(sed -n 's/^ExecStart=//p' ~/.config/systemd/user/loom.service)" >/dev/null 2>&1 &
  echo $! >~/pid ;;
esac
"""


def package(binary, folder):
    subprocess.run([ROOT / "scripts/package", "--binary", binary, folder], check=True)
    return folder


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    subprocess.run(["strip", "-o", folder / "loom", os.environ["LOOM_BIN"]], check=True)
    return package(folder / "loom", folder / "all packages")


class User:
    """Has two runtimes and a service manager, and no Loom."""

    def __init__(self, home):
        self.home, self.bin = home, home / ".local/bin"
        for folder in (self.bin, home / ".claude", home / ".codex", home / "edge"):
            folder.mkdir(parents=True)
        (self.bin / "systemctl").write_text(SYSTEMCTL)
        (self.bin / "systemctl").chmod(0o755)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            url = f"http://127.0.0.1:{probe.getsockname()[1]}"
        self.env = {"HOME": str(home), "PATH": f"{self.bin}:/usr/bin:/bin", "LOOM_URL": url}

    def run(self, *command, given="", code=0):
        options = {"cwd": self.home / "edge", "env": self.env, "input": given, "text": True}
        done = subprocess.run(command, capture_output=True, check=False, **options)
        assert done.returncode == code, done
        return done.stdout + done.stderr

    def hook(self, runtime, event, **fields):
        given = {"hook_event_name": event, "session_id": runtime, "cwd": str(self.home / "edge")}
        return self.run("loom", "hook", runtime, "--deadline=60s", given=json.dumps(given | fields))

    def shares_a_memory(self):
        self.run("loom", "setup", "--yes")
        self.hook("claude-code", "UserPromptSubmit", prompt="Move the staging relay to port 48213.")
        self.hook("claude-code", "Stop", last_assistant_message="The relay now listens on 48213.")
        return "48213" in self.hook("codex", "SessionStart", source="startup")


@pytest.fixture
def user(tmp_path):
    yield User(tmp_path)
    if (tmp_path / "pid").exists():
        subprocess.run(["sh", "-c", 'kill "$(cat pid)"'], cwd=tmp_path, check=False)


def test_the_wheel_gives_a_working_command(packages, user):
    subprocess.run([sys.executable, "-m", "venv", user.home / "venv"], check=True)
    user.run(user.home / "venv/bin/pip", "install", "--no-index", *packages.glob("*.whl"))
    user.env["PATH"] = f"{user.home}/venv/bin:{user.env['PATH']}"
    assert user.shares_a_memory()
    assert "whatever installed it" in user.run("loom", "upgrade", str(packages), code=1)


def test_the_npm_package_gives_a_working_command(packages, user):
    user.env["PATH"] += f":{Path(shutil.which('node')).parent}"
    flags = ["--global", "--offline", f"--prefix={user.home}/.local"]
    user.run(shutil.which("npm"), "install", *flags, *packages.glob("*.tgz"))
    assert user.shares_a_memory()


def test_the_archive_is_checked_installed_upgraded_and_uninstalled(packages, user):
    served = shutil.copytree(packages, user.home / "served")
    sums = served / "SHA256SUMS"
    as_on_windows = [line.replace("  ", " *") for line in sums.read_text().splitlines()]
    sums.write_text("\r\n".join(reversed(as_on_windows)))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        user.run("sh", served / "install.sh", f"http://127.0.0.1:{site.server_port}/")
        assert user.shares_a_memory()
        assert "is the newest" in user.run("loom", "upgrade")

        installed = (user.bin / "loom").read_bytes()
        newer = user.home / "newer"
        newer.write_bytes(installed + b"another build")
        newer.chmod(0o755)
        [archive] = package(newer, served).glob("*.tar.gz")
        whole = archive.read_bytes()
        archive.write_bytes(whole[:-1])
        assert "does not have its checksum" in user.run("loom", "upgrade", code=1)
        assert sorted(os.listdir(user.bin)) == [".loom-address", "loom", "systemctl"]
        archive.write_bytes(whole)
        assert "Replaced" in user.run("loom", "upgrade")
        site.shutdown()
    assert (user.bin / "loom").read_bytes() == newer.read_bytes()
    assert "run `loom setup`, which restarts it" in user.run("loom", "doctor", code=1)
    assert "now runs this version" in user.run("loom", "setup", "--no-import")
    user.run("loom", "doctor")

    user.env["PATH"] = f"{user.home}/moved:{user.env['PATH']}"
    user.run("sh", served / "install.sh", served, user.home / "moved")
    (user.bin / "loom").unlink()
    assert "now runs this version" in user.run("loom", "setup", "--no-import")
    user.run("loom", "doctor")

    newer.write_text("#!/bin/sh\necho loom 0.0.1\n")
    older = package(newer, user.home / "older")
    assert "which is older" in user.run("loom", "upgrade", str(older), code=1)
    assert "48213" in user.run("loom", "search", "relay")
    user.run("loom", "uninstall", "--purge", "--yes")
    (user.home / "pid").unlink()
    assert not (user.home / ".local/share/loom").exists()
