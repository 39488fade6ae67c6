"""Both packages as a user has them, outside the checkout, and a server that can be made unwell."""

import json
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

HERE = Path(__file__).parent
ROOT = HERE.parents[2]


def install(folder):
    """Python's goes in `folder/site`, and TypeScript's in `folder/node_modules`."""
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", folder / "site"]
    subprocess.run([*pip, ROOT / "clients/python"], check=True)
    npm = [shutil.which("npm"), "--no-audit", "--no-fund", "--loglevel=error"]
    subprocess.run([*npm, "pack", ROOT / "clients/typescript"], cwd=folder, check=True)
    versions = json.loads((HERE.parent / "package.json").read_text())["devDependencies"]
    frameworks = [f"{name}@{versions[name]}" for name in ("ai", "@ai-sdk/openai")]
    (folder / "package.json").write_text('{"type": "module"}')
    subprocess.run([*npm, "install", *folder.glob("*.tgz"), *frameworks], cwd=folder, check=True)
    for program in [*HERE.glob("driver.*"), *ROOT.glob("clients/*/examples/*.[pt][ys]")]:
        shutil.copy(program, folder)
    return folder


def stored(loom):
    """Every entry, the oldest first."""
    text = subprocess.check_output([loom.binary, "export"], env=loom.env | {"LOOM_TOKEN": ""})
    return sorted(map(json.loads, text.splitlines()), key=lambda entry: entry["seq"])


def until(condition):
    end = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < end, "it did not come to pass"
        time.sleep(0.05)


class Proxy:
    """Stands before a server. Its `mode` says what becomes of a request."""

    def __init__(self, url):
        self.target = (urlsplit(url).hostname, urlsplit(url).port)
        self.mode, self.heard = "well", b""
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                server = socket.create_connection(self.target)
                for work in (self.pass_requests, self.pass_replies):
                    threading.Thread(target=work, args=(client, server), daemon=True).start()

    def pass_requests(self, client, server):
        with suppress(OSError):
            while (data := client.recv(1 << 16)) and self.mode != "away":
                self.heard += data
                if self.mode == "strange":
                    client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi")
                    break
                if self.mode != "silent":
                    server.sendall(data)
        self.end(client, server)

    def pass_replies(self, client, server):
        with suppress(OSError), client, server:
            while (data := server.recv(1 << 16)) and self.mode != "dropping":
                while self.mode == "dripping" and data:
                    client.sendall(data[:1])
                    data = data[1:]
                    time.sleep(0.2)
                client.sendall(data)
            self.end(client, server)

    def end(self, *sockets):
        for it in sockets:
            with suppress(OSError):
                it.shutdown(socket.SHUT_RDWR)
