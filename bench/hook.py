"""Times a capturing hook against curl posting the same entry, in alternating runs.

Usage: python3 bench/hook.py target/release/loom
"""

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUNS = 500
OUTPUT_BYTES = (700, 50_000)


def timed(command: list[str], given: object, env: dict[str, str]) -> float:
    """Milliseconds from starting the process to its end."""
    text = json.dumps(given).encode()
    start = time.perf_counter()
    done = subprocess.run(command, input=text, env=env, capture_output=True, check=True)
    elapsed = time.perf_counter() - start
    if done.stderr:
        sys.exit(done.stderr.decode())
    return elapsed * 1000


def compare(loom: str, url: str, env: dict[str, str], size: int) -> None:
    curl = [shutil.which("curl") or "curl", "-fsS", f"{url}/v1/entries", "--data-binary", "@-"]
    output = ("test relay::reload ... ok\n" * size)[:size]
    times: dict[str, list[float]] = {"hook": [], "curl": []}
    entry: dict[str, object] = {}
    for run in range(RUNS):
        event = {
            "hook_event_name": "PostToolUse",
            "session_id": "bench",
            "cwd": env["HOME"],
            "transcript_path": f"{env['HOME']}/bench.jsonl",
            "tool_name": "Bash",
            "tool_use_id": f"{size}-{run}",
            "tool_input": {"command": "cargo test"},
            "tool_response": {"stdout": output, "stderr": ""},
        }
        times["hook"].append(timed([loom, "hook", "claude-code"], event, env))
        if not entry:
            stored = ask(loom, env, "log", "-n", "1")["entries"]
            assert isinstance(stored, list)
            added = ("seq", "hash", "received_utc", "verified")
            entry = {key: value for key, value in stored[0].items() if key not in added}
        times["curl"].append(timed(curl, entry | {"turn_id": f"curl-{size}-{run}"}, env))
    for name, runs in times.items():
        median, p99 = statistics.median(runs), statistics.quantiles(runs, n=100)[98]
        print(f"{size:>6} bytes of output, {name}: median {median:.1f} ms, p99 {p99:.1f} ms")


def ask(loom: str, env: dict[str, str], *words: str) -> dict[str, object]:
    reply: dict[str, object] = json.loads(
        subprocess.check_output([loom, *words, "--json"], env=env)
    )
    return reply


def main() -> None:
    loom = str(Path(sys.argv[1]).resolve())
    with tempfile.TemporaryDirectory() as home:
        env = {"HOME": home}
        command = [loom, "serve", "--listen", "127.0.0.1:0", "--log-json", "--no-weave"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, env=env) as server:
            try:
                events = map(json.loads, server.stderr or [])
                url = next(event["url"] for event in events if event["message"] == "listening")
                for size in OUTPUT_BYTES:
                    compare(loom, url, env, size)
                if ask(loom, env, "status")["entries"] != 2 * RUNS * len(OUTPUT_BYTES):
                    sys.exit("not every entry was stored")
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
