"""What every framework's adapter does around a request to a model. No fault of Loom's stops the agent."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Sequence

from . import _wasm
from ._async_client import AsyncLoom
from ._client import Loom
from ._errors import LoomError, Withheld

log = logging.getLogger("loom_fabric")

_LENS_TIMEOUT = 2.0
_TURNS_KEPT = 256


class Adapter:
    def __init__(self, loom: Loom | AsyncLoom, runtime: str) -> None:
        self._loom: Loom = loom if isinstance(loom, Loom) else loom.sync
        self._runtime = runtime
        self._lenses = OrderedDict[tuple[object, ...], str]()
        self._lock = threading.Lock()

    def scoped(self, session_id: object = None, user_id: str | int | None = None) -> Loom:
        """A session that the client was given outranks the framework's own."""
        is_open = session_id is not None and "session_id" not in self._loom._scope
        return self._loom.scoped(session_id=str(session_id) if is_open else None, user_id=user_id)

    def lens(self, loom: Loom, messages: Sequence[object]) -> str:
        """The text to add to the instructions, which may be empty.

        Instructions are no part of the history, so each turn needs the whole briefing. The turn's later
        requests get the same text, which keeps the provider's cache of the prompt.
        """
        try:
            turn = _wasm.ask("turn", messages=list(messages))
            key = (*sorted(loom._scope.items()), turn["start"], turn["prompt"])
            if not turn["is_new"] and (known := self._lenses.get(key)) is not None:
                return known
            prompt = turn["prompt"]
            text = loom.lens(
                prompt=prompt, show="briefing", headless=True, timeout=_LENS_TIMEOUT
            ).text
        except LoomError as error:
            _report("the model goes without its memory", error)
            return ""
        with self._lock:
            self._lenses[key] = text
            if len(self._lenses) > _TURNS_KEPT:
                self._lenses.popitem(last=False)
        return text

    def record(self, loom: Loom, messages: Sequence[object]) -> None:
        """Stores the reply at the end of `messages`, and the prompt or the results that it answers."""
        try:
            loom._record(messages, {"runtime": self._runtime}, last_step=True)
        except LoomError as error:
            _report("a step was not recorded", error)


def _report(effect: str, error: LoomError) -> None:
    log.log(
        logging.INFO if isinstance(error, Withheld) else logging.WARNING, "%s: %s", effect, error
    )
