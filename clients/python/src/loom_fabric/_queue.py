"""One entity's offline queue, in the folder and the format of the `loom` command's.

Node.js has no file locks, so both packages do without. They append to files of their own, which the
command sends like any other. A sender first claims a file, by renaming it. A writer that finds its file
renamed writes its lines again, so no line is missed, and their ids make a second copy harmless.
"""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import uuid4

from ._json import encode

_OWN = "-packages."
_SET_ASIDE = "set-aside.ndjson"
_BATCH_ENTRIES = 1000
_BATCH_BYTES = 8 << 20


@dataclass
class Flushed:
    """What a flush did."""

    stored: int = 0
    duplicate: int = 0
    set_aside: int = 0
    """Lines that were refused, and are kept with the reason."""


# Gives the result of each line, which comes with its entry.
Send = Callable[[list[tuple[bytes, dict[str, Any]]]], list[dict[str, Any]]]


class Queue:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def push(self, lines: list[bytes]) -> None:
        self._append(f"{datetime.now(UTC):%Y-%m-%d}{_OWN}jsonl", lines)

    def is_empty(self) -> bool:
        return not self._names()

    def send(self, send: Send, flushed: Flushed) -> None:
        """Sends the oldest first. If `send` raises, the rest stays queued."""
        for name in self._names():
            # If it has gone, another sender has it.
            with suppress(FileNotFoundError):
                path = self.folder / name
                if path.suffix == ".jsonl":
                    path = path.rename(path.with_suffix(f".{new_id()}.claimed"))
                for batch in _batches(path):
                    self._send_batch(batch, send, flushed)
                path.unlink()

    def _send_batch(self, lines: list[bytes], send: Send, flushed: Flushed) -> None:
        entries, refusals = [], []
        for line in lines:
            try:
                entries.append((line, dict(json.loads(line))))
            except (TypeError, ValueError):
                refusals.append(_refusal(line.decode(errors="replace"), "it is no JSON object"))
        for (_, entry), result in zip(entries, send(entries), strict=True):
            flushed.stored += result["status"] == "stored"
            flushed.duplicate += result["status"] == "duplicate"
            if reason := refusal_in(result):
                refusals.append(_refusal(entry, reason))
        if refusals:
            self._append(_SET_ASIDE, refusals)
            flushed.set_aside += len(refusals)

    def _names(self) -> list[str]:
        try:
            names = os.listdir(self.folder)
        except OSError:
            return []
        return sorted(it for it in names if _OWN in it and it.endswith((".jsonl", ".claimed")))

    def _append(self, name: str, lines: list[bytes]) -> None:
        for folder in reversed([self.folder, *self.folder.parents]):
            if not folder.is_dir():
                folder.mkdir(mode=0o700, exist_ok=True)
                _sync(folder.parent)
        while not _append_once(self.folder / name, b"\n".join(lines) + b"\n"):
            pass
        _sync(self.folder)


def new_id() -> str:
    """A UUID of version 7, so that ids sort by their time."""
    time, rest = f"{int(datetime.now(UTC).timestamp() * 1000):012x}", str(uuid4())[15:]
    return f"{time[:8]}-{time[8:]}-7{rest}"


def refusal_in(result: dict[str, Any]) -> str | None:
    """Why the server does not have an entry, if it does not."""
    if result["status"] in ("stored", "duplicate"):
        return None
    return str(result.get("error", "its turn_id is taken by another entry"))


def _append_once(path: Path, text: bytes) -> bool:
    """Returns whether the file is still unclaimed."""
    with open(path, "a+b", buffering=0, opener=lambda it, flags: os.open(it, flags, 0o600)) as file:
        opened = os.fstat(file.fileno())
        # Half a line, left by a writer that died, must not swallow the next one.
        if opened.st_size and os.pread(file.fileno(), 1, opened.st_size - 1) != b"\n":
            text = b"\n" + text
        if file.write(text) != len(text):
            raise OSError("the disk is full")
        os.fsync(file.fileno())
        try:
            return os.path.samestat(opened, path.stat())
        except FileNotFoundError:
            return False


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _batches(path: Path) -> Iterator[list[bytes]]:
    batch, size = [], 0
    with path.open("rb") as file:
        for line in filter(None, map(bytes.strip, file)):
            batch.append(line)
            size += len(line)
            if len(batch) == _BATCH_ENTRIES or size >= _BATCH_BYTES:
                yield batch
                batch, size = [], 0
    if batch:
        yield batch


def _refusal(entry: object, reason: str) -> bytes:
    return encode({"reason": reason, "at": datetime.now(UTC), "id": new_id(), "entry": entry})
