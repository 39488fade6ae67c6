"""Times the fleet view and a heartbeat on a small loom and a large one, in alternating runs.

Usage: python3 bench/fleet.py target/release/loom
"""

import contextlib
import http.client
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

ENTITIES = [f"agent-{nth}" for nth in range(200)]
SIZES = (10_000, 1_000_000)
BATCH = 10_000
RUNS = 300
DAY = 86_400
WORDS = ["relay", "cache", "index", "deploy", "token", "schema", "queue", "proxy", "build", "test"]


class Loom:
    def __init__(self, url: str) -> None:
        self.connection = http.client.HTTPConnection(url.removeprefix("http://"))

    def send(self, path: str, body: object = None) -> bytes:
        method, text = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        self.connection.request(method, path, text)
        reply = self.connection.getresponse()
        answer = reply.read()
        if reply.status != 200:
            sys.exit(f"{path}: {answer[:500]!r}")
        return answer


def entry(nth: int, size: int, now: float) -> dict[str, Any]:
    """Over 30 days, in sessions of 50 entries, with a reanchor, a discipline and a drift in each."""
    turn = nth // len(ENTITIES)
    kind = {0: "drift", 1: "reanchor"}.get(turn % 50, "tool_call")
    return {
        "source": ENTITIES[nth % len(ENTITIES)],
        "session_id": f"s{turn // 50}",
        "event_type": kind,
        "ts_utc": now - 30 * DAY * (1 - nth / size),
        "content": " ".join(random.choices(WORDS, k=30)),
        "context": {"discipline": "backup-check"} if turn % 50 == 2 else {},
    }


@contextlib.contextmanager
def serving(binary: str, entities: Sequence[str] = ()) -> Iterator[Loom]:
    with tempfile.TemporaryDirectory() as home:
        for name in entities:
            add = [binary, "entity", "add", name, "--entities-dir", f"{home}/entities"]
            subprocess.run([*add, "--home", home], env={}, capture_output=True, check=True)
            with open(f"{home}/entities/{name}/entity.json", "w") as file:
                json.dump({"disciplines": {"backup-check": "60d"}}, file)
        command = [binary, "serve", "--home", home, "--listen", "127.0.0.1:0", "--log-json"]
        with subprocess.Popen([*command, "--no-weave"], stderr=subprocess.PIPE, env={}) as server:
            try:
                events = map(json.loads, server.stderr or [])
                yield Loom(next(it["url"] for it in events if it["message"] == "listening"))
            finally:
                server.terminate()


@contextlib.contextmanager
def filled(binary: str, size: int) -> Iterator[Loom]:
    with serving(binary, ENTITIES) as loom:
        now = time.time()
        for start in range(0, size, BATCH):
            loom.send("/v1/entries", [entry(start + n, size, now) for n in range(BATCH)])
        loom.send("/v1/weave", {})
        loom.send("/v1/search?q=relay")
        yield loom


def beat(loom: Loom, run: int, task: str) -> None:
    body = {"session_id": "now", "task": task, "queue": {}, "health": {"host": "h"}}
    loom.send(f"/v1/entities/{ENTITIES[run % len(ENTITIES)]}/heartbeat", body)


def main() -> None:
    measures: dict[str, Callable[[Loom, int], object]] = {
        "A heartbeat that changes nothing": lambda loom, run: beat(loom, run, "same"),
        "A heartbeat that is stored": lambda loom, run: beat(loom, run, f"task {run}"),
        "The fleet view": lambda loom, _: loom.send("/v1/entities"),
    }
    with contextlib.ExitStack() as stack:
        looms = [stack.enter_context(filled(sys.argv[1], size)) for size in SIZES]
        for loom, size in zip(looms, SIZES, strict=True):
            # The server has closed a connection that lay idle meanwhile.
            loom.connection.close()
            fleet = json.loads(loom.send("/v1/entities"))["entities"]
            if sum(entity["stored"] for entity in fleet) != size:
                sys.exit("the fleet view does not count every entry")
        for run in range(len(ENTITIES)):
            for loom in looms:
                beat(loom, run, "same")
        for name, measure in measures.items():
            times: list[list[float]] = [[], []]
            for run in range(RUNS):
                for loom, taken in zip(looms, times, strict=True):
                    start = time.perf_counter()
                    measure(loom, run)
                    taken.append((time.perf_counter() - start) * 1000)
            small, large = map(statistics.median, times)
            print(f"{name}: {small:.2f} ms, then {large:.2f} ms ({large / small:.2f} times)")


if __name__ == "__main__":
    main()
