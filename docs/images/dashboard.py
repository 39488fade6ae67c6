"""Takes the README's picture of the dashboard, from a made-up fleet.

Usage: python3 docs/images/dashboard.py target/release/loom (with Playwright, and Chromium on the PATH)
"""

import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

from playwright.sync_api import sync_playwright

HOUR = 3600
# Each one's project, the hours of the last 48 in which it worked, and its entries in one of those.
WORK = {
    "claude-code": ("shop", [*range(2, 11), *range(24, 34), *range(42, 48)], 70),
    "codex": ("billing", [*range(5, 12), *range(27, 36), *range(44, 48)], 45),
    "cairn": ("edge", [*range(48)], 14),
    "atlas": ("search", [*range(8, 22), *range(31, 40)], 24),
    "ci-runner": ("shop", [*range(0, 48, 2)], 8),
}
TASKS = {
    "claude-code": "Move checkout to the new tax service",
    "codex": "Find why invoices round differently in yen",
    "cairn": "Renew the edge certificates",
}


def post(url: str, body: object) -> None:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    opener.open(url, json.dumps(body).encode()).close()


def populate(url: str, home: Path) -> None:
    now, dice = time.time(), random.Random(1)
    config = home / "entities/cairn/entity.json"
    config.parent.mkdir(parents=True)
    config.write_text('{"class": "cumulative", "disciplines": {"backup-check": "1d"}}')
    entries: list[dict[str, object]] = [
        {
            "source": name,
            "project": project,
            "session_id": "main",
            "content": f"step {step}",
            "ts_utc": now - (47 - hour) * HOUR - dice.uniform(0, now % HOUR),
        }
        for name, (project, hours, rate) in WORK.items()
        for hour in hours
        for step in range(dice.randint(rate // 3, rate))
    ]
    done = {"content": "restored last night's backup", "context": {"discipline": "backup-check"}}
    entries.append({"source": "cairn", "ts_utc": now - 97 * HOUR, **done})
    post(f"{url}/v1/entries", entries)
    post(f"{url}/v1/weave", {})
    for name, task in TASKS.items():
        used = 0.82 if name == "codex" else 0.3
        beat = {"session_id": "main", "task": task, "context_used": used}
        post(f"{url}/v1/entities/{name}/heartbeat", beat)


def photograph(url: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1200, "height": 800}, device_scale_factor=1.5)
        page.goto(url)
        page.wait_for_selector("table")
        page.screenshot(path=Path(__file__).with_suffix(".png"), full_page=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        command = [sys.argv[1], "serve", "--home", home, "--listen", "127.0.0.1:0", "--log-json"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, env={}) as server:
            try:
                events = map(json.loads, server.stderr or [])
                url = next(event["url"] for event in events if event["message"] == "listening")
                populate(url, Path(home))
                photograph(url)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
