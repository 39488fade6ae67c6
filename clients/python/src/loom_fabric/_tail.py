"""Follows entries as they arrive."""

import asyncio
import json
import logging
import socket
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException
from typing import Self

from ._errors import Refused, Unreachable
from ._http import Connection, Transport
from .types import Entry

log = logging.getLogger("loom_fabric")

# The server sends a comment every 15 seconds, so a longer silence is a dead connection.
_SILENCE = 45.0
_RETRY_SECONDS = 1.0


class Tail:
    """Entries in their order of arrival. It waits for a server that goes away, and misses nothing."""

    def __init__(self, transport: Transport, path_after: Callable[[int], str], after: int) -> None:
        self._transport, self._path_after, self._after = transport, path_after, after
        self._closed = threading.Event()
        self._connection: Connection | None = None
        self._entries = self._follow()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Entry:
        return next(self._entries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends it, also for another thread that is waiting on it."""
        self._closed.set()
        if self._connection:
            with suppress(OSError):
                self._connection.socket.shutdown(socket.SHUT_RDWR)

    def _follow(self) -> Iterator[Entry]:
        while not self._closed.is_set():
            try:
                yield from self._read()
            except (OSError, HTTPException, Unreachable, Refused) as error:
                if isinstance(error, Refused) and error.status < 500 and error.status != 429:
                    raise
                log.info("the tail waits for the server: %s", error)
            self._closed.wait(_RETRY_SECONDS)

    def _read(self) -> Iterator[Entry]:
        connection, response = self._transport.stream(self._path_after(self._after), _SILENCE)
        self._connection = connection
        try:
            while not self._closed.is_set():
                connection.deadline = time.monotonic() + _SILENCE
                if not (line := response.readline()).endswith(b"\n"):
                    return
                if line.startswith(b"data:"):
                    entry = Entry(json.loads(line.removeprefix(b"data:")))
                    self._after = entry.seq
                    yield entry
        finally:
            response.close()
            connection.http.close()


class AsyncTail:
    """A `Tail` for `async for`. Cancelling a wait for an entry ends it."""

    def __init__(self, start: Callable[[], Tail]) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._tail = self._thread.submit(start)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Entry:
        try:
            waiting = self._thread.submit(lambda: next(self._tail.result(), None))
            entry = await asyncio.wrap_future(waiting)
        except BaseException:
            self.close()
            raise
        if entry is None:
            raise StopAsyncIteration
        return entry

    async def __aenter__(self) -> Self:
        await asyncio.wrap_future(self._tail)
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends it."""
        self._tail.add_done_callback(lambda it: None if it.exception() else it.result().close())
