"""The base of each type of reply."""

from functools import cache
from typing import Any, get_args, get_origin, get_type_hints

# The fields that hold a reply's words, the fullest first.
_WORDS = ("text", "content", "entry", "message", "snippet")


class Model(dict[str, Any]):
    """A reply as the server gave it. Its known fields are attributes too, and it prints its words."""

    def __getattr__(self, name: str) -> Any:
        hint = _fields(type(self)).get(name)
        if hint is None:
            raise AttributeError(f"{type(self).__name__} has no field {name!r}")
        return _typed(self.get(name), hint)

    def __str__(self) -> str:
        words = self._words()
        return super().__repr__() if words is None else words

    def __repr__(self) -> str:
        words = self._words()
        return f"{type(self).__name__}({super().__repr__() if words is None else repr(words)})"

    def _words(self) -> str | None:
        for name in _WORDS:
            value = getattr(self, name, None)
            if (words := value._words() if isinstance(value, Model) else value) is not None:
                return words
        return None


@cache
def _fields(model: type) -> dict[str, Any]:
    return get_type_hints(model)


def _typed(value: Any, hint: Any) -> Any:
    """The server leaves out a field that is empty or false."""
    if get_origin(hint) is list:
        return [_typed(item, get_args(hint)[0]) for item in value or ()]
    if value is None:
        return (get_origin(hint) or hint)() if hint in (bool, int, dict[str, Any]) else None
    models = (it for it in (hint, *get_args(hint)) if Model in getattr(it, "__bases__", ()))
    return next((model(value) for model in models), value)
