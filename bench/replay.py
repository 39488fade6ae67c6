#!/usr/bin/env python3
"""Replays one project's Claude Code transcripts through Loom's hooks, and keeps all that the agent is told.

Usage: replay.py LOOM FOLDER > told.jsonl

FOLDER holds transcripts, as .jsonl or .jsonl.gz. They are played one after another, the oldest first, into a
new loom with a temporary home, with the hook's usual deadline. Each line of the output is a moment at which
something was told. The counts go to standard error.
"""

import gzip
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import Any

Json = dict[str, Any]
NOT_TYPED = ("<local-command-", "<system-reminder>", "<task-notification>", "<bash-", "[Request")
COMMAND = re.compile(r"<command-(?:name|args)>(.*?)</command-", re.DOTALL)
MOMENTS = {"SessionStart": "start", "UserPromptSubmit": "prompt", "PostToolUseFailure": "failure"}


def read(path: Path) -> list[Json]:
    text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return [record for record in map(json.loads, text.splitlines()) if "message" in record]


def blocks(record: Json) -> list[Json]:
    content = record["message"]["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def text_of(record: Json) -> str:
    texts = (block["text"].strip() for block in blocks(record) if block["type"] == "text")
    text = "\n".join(text for text in texts if not text.startswith(NOT_TYPED))
    # A hook is told of a slash command as it was typed.
    return " ".join(COMMAND.findall(text)) if text.startswith("<command-") else text


class Replay:
    def __init__(self, binary: str, root: Path) -> None:
        self.binary, self.root, self.repository = binary, root, root / "repository"
        self.counts: Counter[str] = Counter()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.address = f"127.0.0.1:{probe.getsockname()[1]}"
        self.env = {"PATH": os.environ["PATH"], "HOME": str(root), "LOOM_ENTITY": "claude-code"}
        self.env["LOOM_URL"] = f"http://{self.address}"
        self.repository.mkdir()
        self.run(["git", "init", "--quiet"])
        self.run(["git", "remote", "add", "origin", "https://example.com/replay/project.git"])

    def run(self, command: list[str], given: str = "") -> str:
        done = subprocess.run(
            command,
            input=given,
            env=self.env,
            cwd=self.repository,
            capture_output=True,
            text=True,
            check=True,
        )
        return done.stdout

    def hook(self, event: str, transcript: Path, context: list[str], **fields: Any) -> None:
        given = {"hook_event_name": event, "session_id": transcript.stem, **fields}
        given |= {"transcript_path": str(transcript), "cwd": str(self.repository)}
        answer = json.loads(
            self.run([self.binary, "hook", "claude-code"], json.dumps(given)) or "{}"
        )
        moment = MOMENTS.get(event, event)
        self.counts[moment] += 1
        if told := answer.get("hookSpecificOutput", {}).get("additionalContext"):
            self.counts[f"{moment} told"] += 1
            self.counts[f"{moment} characters"] += len(told)
            print(json.dumps({"moment": moment, "before": context[-3:], **fields, "told": told}))

    def play(self, records: list[Json]) -> None:
        transcript = self.root / f"{records[0]['sessionId']}.jsonl"
        transcript.touch()
        calls: dict[str, Json] = {}
        context: list[str] = []
        reply = ""
        self.hook("SessionStart", transcript, context, source="startup")
        for original in records:
            moved = json.dumps(original).replace(records[0]["cwd"], str(self.repository))
            record = json.loads(moved) | {"timestamp": datetime.now().astimezone().isoformat()}
            text = text_of(record)
            is_runtimes = any(
                record.get(it) for it in ("isMeta", "isCompactSummary", "isSidechain")
            )
            if text and record["type"] == "user" and not is_runtimes:
                if reply:
                    self.hook("Stop", transcript, context, last_assistant_message=reply)
                    context.append(f"Agent: {reply[:400]}")
                self.hook("UserPromptSubmit", transcript, context, prompt=text)
                context.append(f"Person: {text[:400]}")
                reply = ""
            elif text and record["type"] == "assistant" and not text.startswith("API Error"):
                reply = text
            with transcript.open("a") as file:
                print(json.dumps(record), file=file)
            for block in blocks(record):
                if block["type"] == "tool_use":
                    calls[block["id"]] = block
                elif block["type"] == "tool_result" and (call := calls.get(block["tool_use_id"])):
                    has_failed = block.get("is_error")
                    fields = {"error" if has_failed else "tool_response": block.get("content")}
                    fields |= {"tool_name": call["name"], "tool_input": call["input"]}
                    event = "PostToolUseFailure" if has_failed else "PostToolUse"
                    self.hook(event, transcript, context, tool_use_id=call["id"], **fields)
        self.hook("SessionEnd", transcript, context, reason="prompt_input_exit")
        self.run([self.binary, "weave"])


def main(binary: str, folder: str) -> None:
    sessions = [records for records in map(read, Path(folder).glob("*.jsonl*")) if records]
    with tempfile.TemporaryDirectory() as root:
        replay = Replay(os.path.abspath(binary), Path(root).resolve())
        serve = [replay.binary, "serve", "--listen", replay.address]
        with subprocess.Popen(serve, env=replay.env, stderr=subprocess.DEVNULL) as server:
            try:
                time.sleep(1)
                for records in sorted(sessions, key=lambda records: str(records[0]["timestamp"])):
                    replay.play(records)
            finally:
                server.terminate()
    print(json.dumps(dict(sorted(replay.counts.items()))), file=sys.stderr)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
