"""Times a report of one week, in a loom of 100,000 entries and in one of a million.

Usage: python3 bench/report.py target/release/loom
"""

import contextlib
import json
import random
import statistics
import sys
import time
from typing import Any

from fleet import BATCH, DAY, WORDS, Loom, serving

SIZES = (100_000, 1_000_000)
WEEK_ENTRIES = 20_000
TURN_ENTRIES = 10
RUNS = 15


def entry(age: int, now: float) -> dict[str, Any]:
    """The entry that has `age` others after it. Each week has as many, in turns of ten."""
    turn, step = divmod(age, TURN_ENTRIES)
    words = " ".join(random.Random(age).choices(WORDS, k=30))
    common = {
        "source": f"agent-{turn // 5 % 8}",
        "session_id": f"s{turn // 5}",
        "project": f"example.com/acme/{turn // 5 % 12}",
        "ts_utc": now - 7 * DAY * (age + 0.5) / WEEK_ENTRIES,
        "provenance": {"model": "claude-sonnet-4-5"},
        "content": words,
    }
    if step == TURN_ENTRIES - 1:
        return common | {"event_type": "prompt"}
    if step == 0:
        usage = {"input": 100, "cache_read": 9000, "output": 300}
        return common | {"event_type": "model_response", "context": {"usage": usage}}
    raw = {"input": {"command": "cargo test 2>&1 | tail"}, "output": words}
    return common | {"event_type": "tool_call", "raw": raw, "context": {"tool": "Bash"}}


def fill(loom: Loom, size: int, now: float) -> None:
    for left in range(size, 0, -BATCH):
        loom.send("/v1/entries", [entry(left - 1 - n, now) for n in range(BATCH)])
    loom.send("/v1/weave", {})
    loom.send("/v1/search?q=relay")


def main() -> None:
    now = int(time.time())
    path = f"/v1/report?since={now - 7 * DAY}&until={now}"
    with contextlib.ExitStack() as stack:
        looms = [stack.enter_context(serving(sys.argv[1])) for _ in SIZES]
        for loom, size in zip(looms, SIZES, strict=True):
            loom.connection.close()
            fill(loom, size, now)
        for loom in looms:
            # The server has closed a connection that lay idle meanwhile.
            loom.connection.close()
            if json.loads(loom.send(path))["total"]["tasks"] != WEEK_ENTRIES // TURN_ENTRIES:
                sys.exit("the report does not count every task")
        times: list[list[float]] = [[], []]
        for _ in range(RUNS):
            for loom, taken in zip(looms, times, strict=True):
                start = time.perf_counter()
                loom.send(path)
                taken.append((time.perf_counter() - start) * 1000)
        small, large = map(statistics.median, times)
        print(f"A week's report: {small:.0f} ms, then {large:.0f} ms ({large / small:.2f} times)")


if __name__ == "__main__":
    main()
