"""End users' ids. An entry with none reaches everybody, so whatever may be a slip is refused."""

import re
from collections.abc import Mapping
from typing import Any
from uuid import UUID

from ._errors import InvalidSetting

_MISSPELT = re.compile("user(_?id)?", re.IGNORECASE)


def user_of(given: object) -> str:
    """One user's id."""
    is_id = isinstance(given, str | int | UUID) and not isinstance(given, bool)
    if not is_id or str(given).strip() in ("", "*", "-"):
        raise InvalidSetting(f"user_id: {given!r} names no user; give a text or a number")
    return str(given)


def with_user(fields: Mapping[str, Any], bound: str | None, *, is_filter: bool) -> dict[str, Any]:
    """The fields that are set, held to the user that the client is `bound` to."""
    given = {key: value for key, value in fields.items() if value is not None}
    if misspelt := next(
        (key for key in given if key != "user_id" and _MISSPELT.fullmatch(key)), ""
    ):
        raise InvalidSetting(f"{misspelt} is no field; write user_id")
    named = given.get("user_id", bound)
    if named is None:
        return given
    is_list = is_filter and isinstance(named, list | tuple)
    users = [
        it if is_filter and it in ("*", "-") else user_of(it)
        for it in (named if is_list else [named])
    ]
    if bound and not (users and set(users) <= {bound, "-"}):
        raise InvalidSetting("user_id: this client is for another user")
    return given | {"user_id": users if is_list else users[0]}
