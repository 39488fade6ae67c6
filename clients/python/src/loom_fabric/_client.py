"""One method for each thing that a program asks of a loom."""

import copy
import json
import os
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from types import EllipsisType
from typing import Any, Self, Unpack
from urllib.parse import quote, urlencode
from uuid import UUID

from . import _wasm, types
from ._capture import Capture
from ._errors import InvalidSetting, Refused
from ._http import READ_TIMEOUT, Transport
from ._json import encode
from ._queue import Flushed
from ._settings import Settings
from ._tail import Tail
from ._users import user_of, with_user
from ._writer import Delivery, Writer

_PAGE_ENTRIES = 1000
# The fields of a request that hold a user's own words.
_WORDS = ("q", "focus", "prompt", "error", "command", "task", "quotes", "reason")


class Loom:
    """A connection to one loom, with the offline queue behind it. Threads may share it.

    The address, the token and the entity are found as the `loom` command finds them, unless they are
    given. `project`, `user_id` and `session_id` are as for `scoped`. `write_deadline` is how many
    seconds a write tries the server before it is queued.
    """

    def __init__(
        self,
        entity: str | None = None,
        *,
        project: str | None = None,
        user_id: str | int | UUID | EllipsisType = ...,
        session_id: str | None = None,
        url: str | None = None,
        token: str | None = None,
        home: str | os.PathLike[str] | None = None,
        write_deadline: float | None = None,
    ) -> None:
        self._settings = Settings.resolve(entity, url, token, home, write_deadline)
        self._transport = Transport(self._settings.endpoint, self._settings.entity)
        self._capture = Capture(self._settings)
        self._writer = Writer(self._settings, self._transport, self._capture)
        # Shared with its copies.
        self._has_served_users = threading.Event()
        self._scope: dict[str, Any] = {}
        self._narrow(project, user_id, session_id)

    def __repr__(self) -> str:
        return f"Loom({self._settings.entity!r}, url={','.join(self._settings.endpoint.urls)!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def scoped(
        self,
        *,
        project: str | None = None,
        user_id: str | int | UUID | EllipsisType = ...,
        session_id: str | None = None,
    ) -> Self:
        """A cheap copy for a project, an end user or a session.

        The project is the default of its writes and reads, and the session that of its writes, its lens
        and its heartbeats. A user binds it: it reads theirs and what has no user, and changes only theirs.
        """
        scoped = copy.copy(self)
        scoped._narrow(project, user_id, session_id)
        return scoped

    def append(self, text: str | None = None, **fields: Unpack[types.EntryFields]) -> Delivery:
        """Stores one entry, or queues it if the server does not answer in time."""
        return self._write([{"content": text, **fields}])[0]

    def append_all(self, entries: Iterable[types.NewEntry]) -> list[Delivery]:
        """Stores entries in one request, or queues them all. If one is rejected, others may be stored."""
        return self._write(entries)

    def record(
        self, messages: Iterable[object], **fields: Unpack[types.EntryFields]
    ) -> list[Delivery]:
        """Stores the prompts, replies and tool calls of a list of chat messages.

        They may be in the form of OpenAI, Anthropic or LangChain, as dicts or as those libraries' objects.
        Recording a session's list again, when it has grown, stores only what is new. If you pass only a
        part of it, also pass a `turn_id` for that part.
        """
        return self._record(list(messages), self._given(fields), reply_at=None)

    def flush(self) -> Flushed:
        """Sends the offline queue now. If that fails, what is unsent stays queued."""
        return self._writer.flush()

    def search(self, query: str, **filters: Unpack[types.SearchOptions]) -> list[types.Hit]:
        """Finds the entries that best match a text."""
        request = {"q": query, "utc_offset": time.localtime().tm_gmtoff // 60}
        request = _with_lists(self._filter({**request, **filters}))
        return [types.Hit(it) for it in self._post("/v1/search", request)["hits"]]

    def entries(self, **filters: Unpack[types.ListOptions]) -> list[types.Entry]:
        """Lists up to `limit` entries, by default 50, the newest first."""
        query, entries = self._filter(filters), list[types.Entry]()
        limit = query.get("limit", 50)
        while len(entries) < limit:
            query["limit"] = min(limit - len(entries), _PAGE_ENTRIES)
            page = self._transport.call(_path("/v1/entries", query))
            entries += map(types.Entry, page["entries"])
            if not (cursor := page.get("next_cursor")):
                break
            query["cursor"] = cursor
        return entries

    def get(self, turn_id: str) -> types.Entry:
        """Reads one entry."""
        entry = types.Entry(self._transport.call(_path("/v1/entry", {"turn_id": turn_id})))
        if self._user and entry.user_id is not None and str(entry.user_id) != self._user:
            raise Refused(f"{turn_id} is another user's entry", 403)
        return entry

    def tail(self, **filters: Unpack[types.TailOptions]) -> Tail:
        """Follows entries as they arrive, after the `seq` in `after` or else from now."""
        query = self._filter(filters)
        if "after" not in query:
            query["after"] = self._transport.call("/v1/status")["head"]["seq"]
        return Tail(
            self._transport, lambda it: _path("/v1/tail", query | {"after": it}), query["after"]
        )

    def lens(
        self, *, timeout: float = READ_TIMEOUT, **request: Unpack[types.LensRequest]
    ) -> types.LensReply:
        """What the entity should know now. Put its `text` into the model's prompt."""
        body = self._scope | self._given(request, is_filter=True)
        self._check_query(body.get("project"))
        return types.LensReply(self._post(self._own_path("lens"), body, timeout))

    def heartbeat(self, **beat: Unpack[types.Heartbeat]) -> types.HeartbeatReply:
        """Says that the entity is alive, and what it is doing."""
        body = _set({"session_id": self._scope.get("session_id")}) | _set(beat)
        return types.HeartbeatReply(self._post(self._own_path("heartbeat"), body))

    def learn(self, text: str, **request: Unpack[types.LearnOptions]) -> types.Learned:
        """Adds a lesson, by default a confirmed rule. For a model's idea, pass `found_by="agent"`."""
        body = self._reading({"text": self._outgoing(text), **request})
        self._check_own(body.get("replaces", []))
        if request.get("everywhere") and "project" not in request:
            body.pop("project", None)
        self._capture.check(body.get("project"), is_new=True)
        return types.Learned(
            self._post("/v1/lessons", _set({"source": self._settings.entity}) | body)
        )

    def lessons(self, **filters: Unpack[types.LessonOptions]) -> list[types.Lesson]:
        """Lists lessons, by default those in force."""
        found = self._transport.call(_path("/v1/lessons", self._reading(filters)))
        return [types.Lesson(it) for it in found["lessons"]]

    def confirm(self, turn_id: str, *, undo: bool = False) -> types.Lesson:
        """Confirms a lesson, or undoes that."""
        self._check_own([turn_id])
        return types.Lesson(self._post("/v1/lessons/confirm", {"turn_id": turn_id, "undo": undo}))

    def forget(self, turn_id: str, *, undo: bool = False) -> types.Forgotten:
        """Forgets a lesson, or undoes that."""
        self._check_own([turn_id])
        return types.Forgotten(self._post("/v1/lessons/forget", {"turn_id": turn_id, "undo": undo}))

    def retract(
        self, turn_ids: str | Sequence[str] | None = None, **which: Unpack[types.TakeBackOptions]
    ) -> types.TakenBack:
        """Hides entries, and what is built on them. `undo=True` brings them back."""
        return self._take_back("/v1/retract", turn_ids, which)

    def redact(
        self, turn_ids: str | Sequence[str] | None = None, **which: Unpack[types.TakeBackOptions]
    ) -> types.TakenBack:
        """Erases entries for good, or a `text` wherever it is stored."""
        return self._take_back("/v1/redact", turn_ids, which)

    def close(self) -> None:
        """Closes its connections, and stops trying to send the queue, which stays on disk."""
        self._writer.close()
        self._transport.close()

    def _write(self, entries: Iterable[Mapping[str, Any]]) -> list[Delivery]:
        shared = _set({"source": self._settings.entity}) | self._scope
        return self._writer.write([shared | self._given(entry) for entry in entries])

    def _record(
        self, messages: list[object], fields: dict[str, Any], reply_at: int | None
    ) -> list[Delivery]:
        fields = {"source": self._entity(fields.get("source"))} | self._scope | fields
        whose = [fields.get(key) for key in ("source", "project", "user_id", "session_id")]
        lines = _wasm.ask(
            "conversation",
            masking=self._settings.masking,
            source=fields["source"],
            messages=messages,
            seed=encode([*whose, fields.pop("turn_id", None)]).decode(),
            reply_at=reply_at,
        )
        entries = [json.loads(line) for line in lines]
        for entry in entries:
            objects = [key for key in ("context", "provenance") if key in entry]
            entry |= fields | {key: fields.get(key, {}) | entry[key] for key in objects}
        return self._write(entries)

    def _take_back(
        self, path: str, turn_ids: str | Sequence[str] | None, which: Mapping[str, Any]
    ) -> types.TakenBack:
        if turn_ids is None and not which:
            raise InvalidSetting("say what to take back, by turn_ids or by filters")
        if turn_ids is None:
            # A filter that is `None` is left for the server to refuse: without it, more would be taken.
            request = {**which, **self._given(which, is_filter=True)}
            request |= _set({"user_id": self._user})
        else:
            ids = [turn_ids] if isinstance(turn_ids, str) else list(turn_ids)
            self._check_own(ids)
            request = {**which, "turn_ids": ids}
        # What is still queued would arrive afterwards.
        self.flush()
        return types.TakenBack(self._post(path, _with_lists(request)))

    @property
    def _user(self) -> str | None:
        return self._scope.get("user_id")

    def _narrow(self, project: str | None, user_id: object, session_id: str | None) -> None:
        user = None if user_id is ... else user_of(user_id)
        self._scope = self._scope | self._given(
            {"project": project, "user_id": user, "session_id": session_id}
        )
        if user:
            self._has_served_users.set()

    def _given(self, fields: Mapping[str, Any], *, is_filter: bool = False) -> dict[str, Any]:
        return with_user(fields, self._user, is_filter=is_filter)

    def _check_own(self, turn_ids: Iterable[str]) -> None:
        for turn_id in turn_ids if self._user else ():
            if self.get(turn_id).user_id is None:
                raise Refused(f"{turn_id} is not this user's, so it cannot be changed here", 403)

    def _reading(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        self._check_query(self._scope.get("project"))
        return _set({"project": self._scope.get("project")}) | self._given(fields, is_filter=True)

    def _filter(self, filters: Mapping[str, Any]) -> dict[str, Any]:
        return self._reading(_set({"user_id": self._user and [self._user, "-"]}) | _set(filters))

    def _check_query(self, project: object) -> None:
        if project:
            self._capture.check(project, is_new=True)

    def _post(self, path: str, body: dict[str, Any], timeout: float = READ_TIMEOUT) -> Any:
        words = {key: self._outgoing(body[key]) for key in _WORDS if key in body}
        return self._transport.call(path, encode(body | words), timeout)

    def _outgoing(self, words: Any) -> Any:
        """Words as they may leave this machine: masked by the rules that the server cannot know."""
        if isinstance(words, list):
            return [self._outgoing(it) for it in words]
        if isinstance(words, str) and _wasm.may_hide(self._settings.masking, encode(words)):
            return _wasm.ask("words", masking=self._settings.masking, text=words)
        return words

    def _entity(self, given: str | None = None) -> str:
        if not (entity := given or self._settings.entity):
            raise InvalidSetting('say who is calling, with Loom(entity="…") or LOOM_ENTITY')
        return entity

    def _own_path(self, action: str) -> str:
        return f"/v1/entities/{quote(self._entity(), safe='')}/{action}"


def _set(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}


def _with_lists(request: dict[str, Any]) -> dict[str, Any]:
    lists = {key: request[key] for key in types.LISTS if key in request}
    return request | {key: [it] for key, it in lists.items() if not isinstance(it, list | tuple)}


def _path(route: str, query: dict[str, Any]) -> str:
    # By way of JSON, for its spelling of times.
    return f"{route}?{urlencode(json.loads(encode(query)), doseq=True, errors='replace')}"
