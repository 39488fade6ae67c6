"""Keeps out what the user ignores, has paused or does not share. A change holds at once."""

import os

from . import _wasm
from ._errors import Withheld
from ._settings import Endpoint, Settings, read


class Capture:
    def __init__(self, settings: Settings) -> None:
        self._endpoint = settings.endpoint
        self._config, self._pauses, self._sharing = (
            settings.home / name for name in ("loom.toml", "paused.json", "sharing.json")
        )

    def check(self, project: object, *, is_new: bool) -> None:
        """Raises `Withheld`. A pause is no concern of what was written before it."""
        pauses = (read(self._pauses) or []) if is_new else []
        paused = [it["project"] for it in pauses if it["until"] is None]
        if None in paused or _covers(paused, project, at_any_host=True):
            raise Withheld(
                "capture is paused, so nothing is sent or stored; `loom pause --off` resumes it"
            )
        if not project:
            return
        ignored = (read(self._config) or {}).get("ignore_projects", [])
        given = os.environ.get("LOOM_IGNORE_PROJECTS", "").split(",")
        if _covers([*ignored, *filter(None, given)], project, at_any_host=True):
            raise Withheld("this project is ignored, so nothing of it is sent or stored")
        connections = [
            it
            for it in (read(self._sharing) or {}).values()
            if Endpoint.of(it["url"]).shares_a_server(self._endpoint)
        ]
        shared = [pattern for it in connections for pattern in it["share"]]
        if connections and "*" not in shared and not _covers(shared, project, at_any_host=False):
            raise Withheld(
                "this project is not shared with that loom, so nothing of it is sent or stored; "
                "`loom connect RUNTIME --share PATTERN` sets what is"
            )


def _covers(patterns: list[str], project: object, *, at_any_host: bool) -> bool:
    if not (patterns and project):
        return False
    patterns = [os.path.expanduser(it) for it in patterns]
    request = {"patterns": patterns, "project": str(project), "at_any_host": at_any_host}
    return bool(_wasm.ask("covers", **request))
