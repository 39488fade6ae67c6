"""Where the loom is, and who is calling, found as the `loom` command finds them."""

import hashlib
import ipaddress
import json
import os
import re
import sys
import tomllib
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from ._errors import InvalidSetting

_DEFAULT_ADDRESS = "127.0.0.1:7466"
_WRITE_DEADLINE = "0.75s"
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_NAME_BYTES = 128
_FILE_NAME_BYTES = 200


@dataclass(frozen=True)
class Endpoint:
    """The addresses of a loom's servers, and the token to show them."""

    urls: tuple[str, ...]
    token: str | None = field(default=None, repr=False)
    ca_cert: str | None = None

    @classmethod
    def of(cls, url: str, token: str | None = None, ca_cert: str | None = None) -> Self:
        token = token and token.lstrip("\ufeff").strip()
        if token and not re.fullmatch(r"[!-~]+", token):
            raise InvalidSetting("the token has a space or another character that no token has")
        return cls(tuple(map(_tidy, url.strip().rstrip(",").split(","))), token, ca_cert)

    def shares_a_server(self, other: Self) -> bool:
        return not self._servers().isdisjoint(other._servers())

    def filled(self, saved: Self | None) -> Self:
        """A saved token goes only to the address that it was saved with."""
        if saved is None or not self._servers() <= saved._servers():
            return self
        return replace(self, token=self.token or saved.token, ca_cert=self.ca_cert or saved.ca_cert)

    def _servers(self) -> set[str | int]:
        return {_loopback_port(url) or url for url in self.urls}


@dataclass(frozen=True)
class Settings:
    home: Path
    entity: str | None
    endpoint: Endpoint
    queues: Path
    write_deadline: float
    masking: dict[str, Any] = field(repr=False)

    @classmethod
    def resolve(
        cls,
        entity: str | None,
        url: str | None,
        token: str | None,
        home: str | os.PathLike[str] | None,
        write_deadline: float | None,
    ) -> Self:
        """Arguments outrank the environment, and that outranks every file."""
        home = Path(home or _env("HOME") or _data_folder() / "loom").absolute()
        config = read(home / "loom.toml") or {}
        caller = _env("ENTITY") or config.get("entity")
        callers = [name_of(it) for it in (entity, caller) if it is not None]
        if write_deadline is None:
            given = _env("WRITE_DEADLINE") or config.get("write_deadline", _WRITE_DEADLINE)
            write_deadline = _seconds(given)
        no_mask = _env("NO_MASK")
        mask = no_mask.lower() not in ("1", "true", "yes", "on") if no_mask else None
        masking = {key: config.get(key, []) for key in ("secret_patterns", "secret_files")}
        return cls(
            home=home,
            entity=next(iter(callers), None),
            endpoint=_endpoint(home, config, callers, url or _env("URL"), token or _env("TOKEN")),
            queues=Path(_env("QUEUE_DIR") or home / config.get("queue_dir", "queue")).absolute(),
            write_deadline=write_deadline,
            masking=masking | {"mask": config.get("mask", True) if mask is None else mask},
        )


def name_of(entity: str) -> str:
    name = entity.strip().lower()
    if not 0 < len(name.encode()) <= _NAME_BYTES or re.search(r"[\x00-\x1f\x7f-\x9f]", name):
        raise InvalidSetting(f"entity: give 1 to {_NAME_BYTES} bytes, with no control character")
    return name


def file_name_of(name: str) -> str:
    escaped = re.sub(r"^\.|[/\\%]", lambda it: f"%{ord(it[0]):02X}", name)
    is_long = len(escaped.encode()) > _FILE_NAME_BYTES
    return hashlib.sha256(name.encode()).hexdigest() if is_long else escaped


def read(path: Path) -> Any:
    """A TOML or JSON file of Loom's home, or `None` if there is no such file."""
    try:
        return _parse(path.read_bytes(), path.suffix) if os.path.exists(path) else None
    except (OSError, ValueError) as error:
        raise InvalidSetting(f"{path}: {error}") from None


@lru_cache(maxsize=8)
def _parse(content: bytes, suffix: str) -> Any:
    text = content.decode(json.detect_encoding(content))
    return tomllib.loads(text) if suffix == ".toml" else json.loads(text)


def _endpoint(
    home: Path, config: dict[str, Any], callers: list[str], url: str | None, token: str | None
) -> Endpoint:
    own = _own_server(home)
    logins = (_saved(home / "logins" / f"{file_name_of(name)}.json") for name in callers)
    saved = next(filter(None, logins), None)
    if not (saved or callers or own or "url" in config or "token" in config):
        everyones = {_saved(path) for path in home.glob("logins/*.json")}
        saved = everyones.pop() if len(everyones) == 1 else None
    if not saved:
        listen = re.sub(r"^(0\.0\.0\.0|\[::\]):", "127.0.0.1:", config.get("listen", ""))
        address = config.get("url") or (own and ",".join(own.urls)) or listen or _DEFAULT_ADDRESS
        saved = Endpoint.of(address, config.get("token"))
    named = Endpoint.of(url or ",".join(saved.urls), token, _env("CA_CERT")).filled(saved)
    if not named.ca_cert and "ca_cert" in config:
        named = replace(named, ca_cert=str(home / config["ca_cert"]))
    return named.filled(own)


def _saved(path: Path) -> Endpoint | None:
    if (saved := read(path)) is None:
        return None
    if not (isinstance(saved, dict) and "url" in saved):
        raise InvalidSetting(f"{path}: it has no url")
    return Endpoint.of(saved["url"], saved.get("token"), saved.get("ca_cert"))


def _own_server(home: Path) -> Endpoint | None:
    """The server that last ran in this home, for those who may read its key."""
    try:
        return _saved(home / "operator.json")
    except InvalidSetting:
        return None


def _env(name: str) -> str | None:
    value = os.environ.get(f"LOOM_{name}", "")
    return value if value.strip() else None


def _data_folder() -> Path:
    if sys.platform == "darwin":
        return Path.home() / "Library/Application Support"
    given = Path(os.environ.get("XDG_DATA_HOME", ""))
    return given if given.is_absolute() else Path.home() / ".local/share"


def _seconds(duration: str) -> float:
    part = r" *(\d+(?:\.\d+)?) *([smhd])"
    if not re.fullmatch(f"(?:{part})+", str(duration).strip()):
        raise InvalidSetting(f"write_deadline: {duration!r} is not a duration such as 0.5s")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(part, duration))


def _tidy(url: str) -> str:
    url = url.strip()
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        is_address = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_address = False
    if "@" in url:
        raise InvalidSetting("a loom's address takes no password; give a token in LOOM_TOKEN")
    if not is_address or re.search(r"[\s?]", url):
        example = f"http://{_DEFAULT_ADDRESS}"
        raise InvalidSetting(f"{url!r} is not a loom's address; write it as in {example}")
    host = parts.netloc.lower().removesuffix(":443" if parts.scheme == "https" else ":80")
    return f"{parts.scheme}://{host}{parts.path.rstrip('/')}"


def _loopback_port(url: str) -> int | None:
    parts = urlsplit(url)
    host = parts.hostname or ""
    try:
        is_loopback = host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return None
    return (parts.port or (443 if parts.scheme == "https" else 80)) if is_loopback else None
