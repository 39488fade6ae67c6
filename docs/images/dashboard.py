"""Takes the README's picture of the dashboard, from a made-up project.

Usage: python3 docs/images/dashboard.py target/release/loom (with Playwright, and Chromium on the PATH)
"""

import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

from playwright.sync_api import sync_playwright

REFUSED = "Exit code 1\nError: connect ECONNREFUSED 127.0.0.1:5432"
# Each one's agent, prompt and changed files, the oldest first.
SESSIONS = [
    ("claude-code", "Move checkout to the new tax service. Always use pnpm here.", "tax checkout"),
    ("codex", "Find why invoices round differently in yen", "money invoice"),
    ("claude-code", "We chose Postgres over SQLite because two workers write at once.", "db"),
    ("codex", "Refund partly shipped orders. Never edit an applied migration.", "money checkout"),
    ("claude-code", "Show the tax on the order's confirmation page", "checkout tax"),
]

Message = tuple[str, object]


def call(key: str, tool: str, given: dict[str, str], output: str = "ok") -> Iterator[Message]:
    yield "assistant", [{"type": "tool_use", "id": key, "name": tool, "input": given}]
    result = {"tool_use_id": key, "content": output, "is_error": output == REFUSED}
    yield "user", [{"type": "tool_result", **result}]


def messages(number: int, prompt: str, files: list[Path]) -> Iterator[Message]:
    keys = (f"{number}-{step}" for step in itertools.count())
    yield "user", prompt
    for file in files:
        yield from call(next(keys), "Edit", {"file_path": str(file)})
    if number % 2:
        yield from call(next(keys), "Bash", {"command": "pnpm test"}, REFUSED)
        yield from call(next(keys), "Bash", {"command": "docker compose up -d db"})
    yield from call(next(keys), "Bash", {"command": "pnpm test"}, "Tests  41 passed (41)")
    yield "assistant", [{"type": "text", "text": "That is done, and the tests pass."}]


def populate(loom: str, home: Path, env: dict[str, str]) -> None:
    def run(*command: str) -> None:
        subprocess.run(command, cwd=shop, env=env, check=True, capture_output=True)

    shop = home / "shop"
    shop.mkdir()
    run("git", "init")
    run("git", "remote", "add", "origin", "https://github.com/acme/shop.git")
    for number, (agent, prompt, names) in enumerate(SESSIONS):
        began = datetime.now().astimezone() - timedelta(hours=29 * (len(SESSIONS) - number) - 27)
        files = [shop / f"src/{name}.ts" for name in names.split()]
        records = [
            {
                "type": role,
                "sessionId": f"s{number}",
                "cwd": str(shop),
                "timestamp": (began + timedelta(seconds=step)).isoformat(),
                "message": {"role": role, "content": content},
            }
            for step, (role, content) in enumerate(messages(number, prompt, files))
        ]
        transcript = home / f"s{number}.jsonl"
        transcript.write_text("".join(f"{json.dumps(record)}\n" for record in records))
        run(loom, "import", str(transcript), "--source", agent)
        run(loom, "weave")
        run(loom, "lens", agent, "--project", "github.com/acme/shop")


def photograph(url: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1200, "height": 930}, device_scale_factor=1.5)
        page.goto(f"{url}/#/project/shop")
        page.wait_for_selector("h1:focus")
        page.screenshot(path=Path(__file__).with_suffix(".png"))


def main() -> None:
    loom = os.path.abspath(sys.argv[1])
    with tempfile.TemporaryDirectory() as home:
        env = {"HOME": home, "PATH": os.environ["PATH"]}
        command = [loom, "serve", "--listen", "127.0.0.1:0", "--log-json"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, env=env) as server:
            try:
                events = map(json.loads, server.stderr or [])
                url = next(event["url"] for event in events if event["message"] == "listening")
                populate(loom, Path(home).resolve(), env | {"LOOM_URL": url})
                photograph(url)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
