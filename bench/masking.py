"""Shows what masking misses, and what it takes that is no secret.

Usage: python3 bench/masking.py target/release/loom < cases.jsonl
       find ~/src -name '*.py' | python3 bench/masking.py target/release/loom --files

A case is {"text", "secret", "file", "command"}: what a tool gave for that file or command, or
with neither what a person typed. `secret` is null if the text holds none. With --files, each
named file is such a case, and every line that changes is printed for you to judge.
"""

import difflib
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.request import urlopen

FILE_BYTES = 400_000


@dataclass
class Case:
    text: str
    secret: str | None = None
    file: str | None = None
    command: str | None = None


def files() -> Iterator[Case]:
    for name in sys.stdin.read().splitlines():
        yield Case(Path(name).read_bytes()[:FILE_BYTES].decode(errors="replace"), file=name)


def stored(url: str, case: Case) -> str:
    """The case's text as the loom keeps it."""
    given = {"file_path": case.file} if case.file else {"command": case.command}
    is_call = bool(case.file or case.command)
    call = {"event_type": "tool_call", "raw": {"input": given, "output": case.text}}
    entry = {"source": "bench", **(call if is_call else {"content": case.text})}
    with urlopen(f"{url}/v1/entries", json.dumps(entry).encode()) as reply:
        turn_id = json.load(reply)["results"][0]["turn_id"]
    with urlopen(f"{url}/v1/entries/{turn_id}") as reply:
        kept = json.load(reply)
    return str(kept["raw"]["output"] if is_call else kept["content"])


def report(url: str, cases: Iterator[Case]) -> None:
    masked: list[bool] = []
    changed: list[bool] = []
    for case in cases:
        text = stored(url, case)
        if case.secret:
            masked.append(case.secret not in text)
            if not masked[-1]:
                print(f"missed: {case}")
            continue
        changed.append(text != case.text)
        if changed[-1]:
            print(f"changed: {case.file or case.command or 'typed'}")
            lines = difflib.unified_diff(case.text.splitlines(), text.splitlines(), n=0)
            print(*(f"  {line[:200]}" for line in list(lines)[2:] if line[0] in "+-"), sep="\n")
    print(f"{sum(masked)} of {len(masked)} secrets are masked.")
    print(f"{sum(changed)} of {len(changed)} other texts are changed.")


def main() -> None:
    cases = files() if "--files" in sys.argv else (Case(**json.loads(it)) for it in sys.stdin)
    loom = str(Path(sys.argv[1]).resolve())
    command = [loom, "serve", "--listen", "127.0.0.1:0", "--log-json", "--no-weave"]
    with (
        tempfile.TemporaryDirectory() as home,
        subprocess.Popen(command, stderr=subprocess.PIPE, env={"HOME": home}) as server,
    ):
        try:
            events = map(json.loads, server.stderr or [])
            report(next(it["url"] for it in events if it["message"] == "listening"), cases)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
