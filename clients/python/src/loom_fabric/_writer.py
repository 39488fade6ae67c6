"""Writes that never wait: the network within a short deadline, and otherwise the queue."""

import logging
import os
import threading
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from . import _wasm
from ._capture import Capture
from ._errors import InvalidSetting, LoomError, Refused, Rejected, Unreachable, Withheld
from ._http import READ_TIMEOUT, Transport, cause_of
from ._json import encode
from ._queue import Flushed, Queue, new_id, refusal_in
from ._settings import Settings, file_name_of, name_of

log = logging.getLogger("loom_fabric")

# A write's deadline grows by a second for each this many bytes.
_BYTES_PER_SECOND = 1 << 20
# The wait before each try to send the queue. The last repeats.
_WAITS = (2, 5, 15, 30, 60)


@dataclass(frozen=True)
class Delivery:
    """Where an entry is now. Either way it is on a disk."""

    turn_id: str
    seq: int | None = None
    """Its place in the log, if the server has it."""
    duplicate: bool = False
    """Whether the server had it already."""
    queued: bool = False
    """Whether it waits in the offline queue."""
    reason: str | None = None
    """Why it does."""


class Writer:
    def __init__(self, settings: Settings, transport: Transport, capture: Capture) -> None:
        self._settings, self._transport, self._capture = settings, transport, capture
        self._queues: dict[str, Queue] = {}
        # One for each process, since a fork may copy a lock that is held.
        self._locks: dict[int, threading.Lock] = {}
        self._retry: threading.Timer | None = None
        if settings.entity:
            self._queue_of(settings.entity)

    def write(self, entries: list[dict[str, Any]]) -> list[Delivery]:
        now = datetime.now(UTC).isoformat()
        for entry in entries:
            self._capture.check(entry.get("project"), is_new=True)
            # Fixed before the first try: the server may store the entry and its reply be lost.
            entry["turn_id"] = str(entry.get("turn_id") or new_id())
            entry["ts_utc"] = entry.get("ts_utc") or now
        queues = [self._queue_of(entry.get("source")) for entry in entries]
        lines = [encode(entry) for entry in entries]
        # The server refuses a correction that overtakes what it corrects.
        if any("supersedes" in it for it in entries) and not all(map(Queue.is_empty, queues)):
            return self._enqueue(lines, queues, "it supersedes an entry that may still be queued")
        sent = lines
        if any(_wasm.may_hide(self._settings.masking, line) for line in lines):
            sent = [line for _, line in self._masked(lines, for_queue=False)]
        try:
            results = self._post(sent, self._settings.write_deadline)
        except (Unreachable, Refused) as error:
            return self._enqueue(lines, queues, str(error))
        if not (self._sending.locked() or all(map(Queue.is_empty, queues))):
            # No daemon, so that a program which ends now still sends its queue.
            threading.Thread(target=self._drain, daemon=False).start()
        return [_delivery(result) for result in results]

    def flush(self) -> Flushed:
        flushed = Flushed()
        with self._sending:
            for entity, queue in list(self._queues.items()):
                if not queue.is_empty():
                    self._check_fit_for(entity)
                    queue.send(self._send_queued, flushed)
        if flushed.set_aside:
            log.warning(
                "%d queued entries were refused; see `loom queue status`", flushed.set_aside
            )
        return flushed

    def close(self) -> None:
        if self._retry:
            self._retry.cancel()

    @property
    def _sending(self) -> threading.Lock:
        return self._locks.setdefault(os.getpid(), threading.Lock())

    def _queue_of(self, source: object) -> Queue:
        if not isinstance(source, str):
            raise InvalidSetting('say who writes, with Loom(entity="…") or LOOM_ENTITY')
        if (name := name_of(source)) not in self._queues:
            self._queues[name] = Queue(self._settings.queues / file_name_of(name))
        return self._queues[name]

    def _masked(self, lines: list[bytes], *, for_queue: bool) -> list[tuple[str, bytes]]:
        """Each entry's id and line. It raises if one is invalid."""
        texts = [line.decode() for line in lines]
        found = _wasm.ask(
            "entries", masking=self._settings.masking, lines=texts, for_queue=for_queue
        )
        return [(it["turn_id"], it["line"].encode()) for it in found]

    def _enqueue(self, lines: list[bytes], queues: list[Queue], reason: str) -> list[Delivery]:
        masked = self._masked(lines, for_queue=True)
        for queue in dict.fromkeys(queues):
            try:
                queue.push(
                    [it for (_, it), own in zip(masked, queues, strict=True) if own is queue]
                )
            except OSError as error:
                problem = f"the offline queue at {queue.folder} cannot be used: {cause_of(error)}"
                raise LoomError(f"{reason}, and {problem}") from error
        if not (self._retry and self._retry.is_alive()):
            log.warning("%s; entries wait in %s", reason, self._settings.queues)
            self._retry_later(0)
        return [Delivery(turn_id, queued=True, reason=reason) for turn_id, _ in masked]

    def _retry_later(self, tries: int) -> None:
        self._retry = threading.Timer(_WAITS[min(tries, len(_WAITS) - 1)], self._drain, [tries + 1])
        self._retry.daemon = True
        self._retry.start()

    def _drain(self, tries: int = 0) -> None:
        try:
            self.flush()
        except (LoomError, OSError) as error:
            log.info("the offline queue still waits: %s", error)
        if tries:
            # First, so that a writer who queues from now on starts a timer of its own.
            self._retry = None
            if not all(map(Queue.is_empty, list(self._queues.values()))):
                self._retry_later(tries)

    def _check_fit_for(self, entity: str) -> None:
        """With another entity's token every line would be refused, and that is no fault of theirs."""
        caller = self._transport.call("/v1/whoami")
        if not caller.get("operator") and caller.get("name") not in (None, entity):
            problem = f"the token is that of {caller['name']}"
            raise Refused(f"{problem}, and the queue of {entity} needs its own", 403)

    def _send_queued(self, lines: list[tuple[bytes, dict[str, Any]]]) -> list[dict[str, Any]]:
        withheld = {}
        for at, (_, entry) in enumerate(lines):
            try:
                self._capture.check(entry.get("project"), is_new=False)
            except Withheld as why:
                withheld[at] = {"status": "rejected", "error": str(why)}
        sent = [line for at, (line, _) in enumerate(lines) if at not in withheld]
        results = iter(self._post(sent, READ_TIMEOUT))
        return [withheld.get(at) or next(results) for at in range(len(lines))]

    def _post(self, lines: list[bytes], deadline: float) -> list[dict[str, Any]]:
        if not lines:
            return []
        body = b"\n".join(lines)
        timeout = deadline + len(body) / _BYTES_PER_SECOND
        reply = self._transport.exchange("/v1/entries", body, timeout)
        # Only a receipt that accounts for every entry counts, whatever the status says.
        match reply.body:
            case {"results": list(results), "stored": int()} if len(results) == len(lines):
                return results
        raise self._transport.problem(reply)


def _delivery(result: dict[str, Any]) -> Delivery:
    if reason := refusal_in(result):
        raise Rejected(reason)
    return Delivery(result["turn_id"], result["seq"], duplicate=result["status"] == "duplicate")
