"""What every framework's adapter does around a request to a model. No fault of Loom's stops the agent."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

from . import _wasm
from ._async_client import AsyncLoom
from ._client import Loom
from ._errors import LoomError, Withheld
from ._queue import new_id

log = logging.getLogger("loom_fabric")

_LENS_TIMEOUT = 2.0
_FOCUS_CHARACTERS = 1000
_TURNS_KEPT = 256


class Adapter:
    def __init__(self, loom: Loom | AsyncLoom, runtime: str) -> None:
        self._loom: Loom = loom if isinstance(loom, Loom) else loom.sync
        self._runtime = runtime
        self._lenses = OrderedDict[tuple[object, ...], str]()
        self._lock = threading.Lock()

    def scoped(self, session_id: object = None, user_id: Any = None) -> Loom | None:
        """The client for a run, or `None` if the run has to go without.

        A session that the client was given outranks the framework's own.
        """
        is_open = session_id is not None and "session_id" not in self._loom._scope
        session = str(session_id) if is_open else None
        loom = self._loom.scoped(session_id=session, user_id=... if user_id is None else user_id)
        # A sub-agent or a thread easily loses its run's user, and its words would then reach everybody.
        if loom._user is None and loom._has_served_users.is_set():
            log.warning("a run has no user_id though others of its client had, so it has no memory")
            return None
        return loom

    def lens(self, loom: Loom | None, messages: Sequence[object]) -> str:
        """The text to add to the instructions, which may be empty.

        Instructions are no part of the history, so each turn needs the whole briefing. The turn's later
        requests get the same text, which keeps the provider's cache of the prompt.
        """
        if loom is None:
            return ""
        try:
            turn = _wasm.ask("turn", messages=list(messages))
            key = (*sorted(loom._scope.items()), turn["start"], turn["prompt"])
            if not turn["is_new"] and (known := self._lenses.get(key)) is not None:
                return known
            text = loom.lens(
                prompt=turn["prompt"],
                focus=turn["prompt"] and turn["prompt"][:_FOCUS_CHARACTERS],
                show="briefing",
                without_tools=True,
                timeout=_LENS_TIMEOUT,
            ).text
        except LoomError as error:
            _report("the model goes without its memory", error)
            return ""
        with self._lock:
            self._lenses[key] = text
            if len(self._lenses) > _TURNS_KEPT:
                self._lenses.popitem(last=False)
        return text

    def record(
        self, loom: Loom | None, request: Sequence[object], reply: Sequence[object], run: str = ""
    ) -> None:
        """Stores a reply, and the prompt or the results that it answers. In one `run`, each is stored once."""
        if loom is None:
            return
        try:
            fields = {"runtime": self._runtime, "turn_id": run or new_id()}
            loom._record([*request, *reply], fields, reply_at=len(request))
        except LoomError as error:
            _report("a step was not recorded", error)


def _report(effect: str, error: LoomError) -> None:
    log.log(
        logging.INFO if isinstance(error, Withheld) else logging.WARNING, "%s: %s", effect, error
    )
