"""JSON as Loom takes it."""

import json
from datetime import date, datetime
from pathlib import PurePath
from typing import Any
from uuid import UUID

from ._errors import Rejected


def _plain(value: object) -> Any:
    if isinstance(value, datetime):
        # Python takes a time with no zone as local, and Loom would take it as UTC.
        return value.astimezone().isoformat()
    if isinstance(value, date | UUID | PurePath):
        return str(value)
    if dump := getattr(value, "model_dump", None):
        return dump()
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


def _plain_or_named(value: object) -> Any:
    try:
        return _plain(value)
    except TypeError:
        return f"[{type(value).__name__}]"


_STRICT, _LENIENT = (
    json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=default)
    for default in (_plain, _plain_or_named)
)


def encode(value: object, *, is_lenient: bool = False) -> bytes:
    """`is_lenient` is for a library's messages, which may carry any object beside their words."""
    try:
        # Half of a surrogate pair becomes JSON's escape for it, which the reader mends.
        return (_LENIENT if is_lenient else _STRICT).encode(value).encode(errors="backslashreplace")
    except (TypeError, ValueError, RecursionError) as error:
        raise Rejected(str(error)) from None
