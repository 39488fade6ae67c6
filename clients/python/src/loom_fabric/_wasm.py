"""Loom's own rules for masking, checking and shaping entries, which run as WebAssembly.

The module takes most of a second to load, so a plain write to a server that answers does without it.
"""

import atexit
import json
import os
import re
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

from ._errors import Rejected
from ._json import encode

_PRIVATE = re.compile(b"<private>", re.IGNORECASE)
_lock = threading.Lock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


def ask(request: str, **arguments: object) -> Any:
    with _lock:
        answer = json.loads(_load()(encode({request: arguments}, is_lenient=True)))
    if "Err" in answer:
        raise Rejected(answer["Err"])
    return answer["Ok"]


def may_hide(masking: dict[str, Any], text: bytes) -> bool:
    """Whether a rule that the server cannot know may find something in a text."""
    return bool(masking["secret_patterns"] or masking["secret_files"] or _PRIVATE.search(text))


@cache
def _load() -> Callable[[bytes], bytearray]:
    from wasmtime import Config, Engine, Func, Instance, Memory, Module, Store

    config = Config()
    # The compiler has optimised it already.
    config.cranelift_opt_level = "none"
    engine = Engine(config)
    store, module = (
        Store(engine),
        Module(engine, Path(__file__).with_name("loom.wasm").read_bytes()),
    )
    exports = Instance(store, module, []).exports(store)
    memory = cast(Memory, exports["memory"])
    resize, run = cast(Func, exports["resize"]), cast(Func, exports["run"])

    # Later in a shutdown, the library could no longer free them, and would print errors.
    atexit.register(_free, store, module, engine)

    def exchange(request: bytes) -> bytearray:
        memory.write(store, request, resize(store, len(request)))
        length = run(store)
        start = resize(store, length)
        return memory.read(store, start, start + length)

    return exchange


def _free(*resources: Any) -> None:
    with _lock:
        for resource in resources:
            resource.close()
        _load.cache_clear()
