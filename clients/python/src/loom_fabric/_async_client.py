"""The client for asyncio."""

import asyncio
import os
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import cache, wraps
from types import EllipsisType
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack
from uuid import UUID

from . import types
from ._client import Loom
from ._tail import AsyncTail

P = ParamSpec("P")
R = TypeVar("R")


@cache
def _threads() -> ThreadPoolExecutor:
    """Its own, so that a slow server holds up none of the program's other work in threads."""
    return ThreadPoolExecutor(256, "loom")


os.register_at_fork(after_in_child=_threads.cache_clear)


async def in_thread(work: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
    """Work that has begun is finished even if the task is cancelled, so that no write is half done."""
    return await asyncio.wrap_future(_threads().submit(work, *args, **kwargs))


def _awaitable(
    method: Callable[Concatenate[Loom, P], R],
) -> Callable[Concatenate["AsyncLoom", P], Coroutine[Any, Any, R]]:
    @wraps(method)
    async def call(self: "AsyncLoom", /, *args: P.args, **kwargs: P.kwargs) -> R:
        return await in_thread(method, self.sync, *args, **kwargs)

    return call


def _constructor(make: Callable[P, Loom]) -> Callable[Concatenate["AsyncLoom", P], None]:
    def construct(self: "AsyncLoom", /, *args: P.args, **kwargs: P.kwargs) -> None:
        self.sync = make(*args, **kwargs)

    return construct


class AsyncLoom:
    """`Loom`, with the same arguments, and with methods to await. `sync` is that client."""

    sync: Loom

    __init__ = _constructor(Loom)
    append = _awaitable(Loom.append)
    append_all = _awaitable(Loom.append_all)
    record = _awaitable(Loom.record)
    flush = _awaitable(Loom.flush)
    search = _awaitable(Loom.search)
    entries = _awaitable(Loom.entries)
    get = _awaitable(Loom.get)
    lens = _awaitable(Loom.lens)
    heartbeat = _awaitable(Loom.heartbeat)
    learn = _awaitable(Loom.learn)
    lessons = _awaitable(Loom.lessons)
    confirm = _awaitable(Loom.confirm)
    forget = _awaitable(Loom.forget)
    retract = _awaitable(Loom.retract)
    redact = _awaitable(Loom.redact)
    close = _awaitable(Loom.close)

    def __repr__(self) -> str:
        return f"Async{self.sync!r}"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def scoped(
        self,
        *,
        project: str | None = None,
        user_id: str | int | UUID | EllipsisType = ...,
        session_id: str | None = None,
    ) -> Self:
        """As `Loom.scoped`."""
        scoped = object.__new__(type(self))
        scoped.sync = self.sync.scoped(project=project, user_id=user_id, session_id=session_id)
        return scoped

    def tail(self, **filters: Unpack[types.TailOptions]) -> AsyncTail:
        """As `Loom.tail`. With `async with`, it has begun by the first line of the block."""
        return AsyncTail(lambda: self.sync.tail(**filters))
