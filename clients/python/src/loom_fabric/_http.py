"""Requests to the first of a loom's servers that will take them, each within one deadline.

This uses `http.client`, since an append must cost little more than a bare post, and since the timeouts
of the usual libraries hold for each read and not for the whole request.
"""

import io
import json
import os
import socket
import ssl
import threading
import time
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import Any
from urllib.parse import quote, urlsplit

from ._errors import LoomError, Refused, Unreachable
from ._settings import Endpoint
from ._tls import SecureConnection, Trust

READ_TIMEOUT = 30.0
# Less than the server's own limit, so that no request meets a connection as it closes.
_IDLE_SECONDS = 10.0
_IDLE_CONNECTIONS = 16
_BUSY = (429, 502, 503, 504)


@dataclass(frozen=True)
class Reply:
    status: int
    # `None` if it is not JSON.
    body: Any


class Connection:
    """A connection whose every step ends by `deadline`, a time of `time.monotonic`."""

    def __init__(self, http: HTTPConnection, prefix: str) -> None:
        self.http, self._prefix = http, prefix
        self.deadline = self.used = 0.0
        self.pid = os.getpid()

    def send(
        self, method: str, path: str, body: bytes | None, headers: dict[str, str]
    ) -> HTTPResponse:
        if self.http.sock is None:
            self._connect()
        self.socket: socket.socket = self.http.sock
        self.socket.settimeout(self.time_left())
        self.http.request(method, self._prefix + path, body, headers)
        self.http.response_class = self._response  # type: ignore[assignment]
        return self.http.getresponse()

    def time_left(self) -> float:
        if (left := self.deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return left

    def _connect(self) -> None:
        """In a thread, since no timeout covers the lookup of a name."""
        connected = Future[None]()

        def connect() -> None:
            try:
                self.http.connect()
                connected.set_result(None)
            except (OSError, ValueError) as error:
                connected.set_exception(error)

        self.http.timeout = self.time_left()
        threading.Thread(target=connect, daemon=True).start()
        connected.result(self.http.timeout)

    def _response(self, sock: socket.socket, method: str) -> HTTPResponse:
        response = HTTPResponse(sock, method=method)
        response.fp = io.BufferedReader(_Reader(response.fp.detach(), self))
        return response


class _Reader(io.RawIOBase):
    def __init__(self, raw: io.RawIOBase, connection: Connection) -> None:
        self._raw, self._connection = raw, connection

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        self._connection.socket.settimeout(self._connection.time_left())
        return self._raw.readinto(buffer)

    def close(self) -> None:
        self._raw.close()
        super().close()


class Transport:
    def __init__(self, endpoint: Endpoint, entity: str | None) -> None:
        self._endpoint = endpoint
        # The one that last answered is first.
        self._urls = endpoint.urls
        self._idle = {url: deque[Connection]() for url in endpoint.urls}
        self._headers = {"Content-Type": "application/json", "User-Agent": "loom-fabric-python"}
        if entity:
            self._headers["Loom-Entity"] = quote(entity, safe="")
        if endpoint.token:
            self._headers["Authorization"] = f"Bearer {endpoint.token}"

    def call(self, path: str, body: bytes | None = None, timeout: float = READ_TIMEOUT) -> Any:
        """The JSON of a success."""
        reply = self.exchange(path, body, timeout)
        if reply.status != 200 or not isinstance(reply.body, dict):
            raise self.problem(reply)
        return reply.body

    def exchange(self, path: str, body: bytes | None, timeout: float) -> Reply:
        """Each server but the last gets half of the time that is left."""
        urls, end, reply, cause = self._urls, time.monotonic() + timeout, None, ""
        for nth, url in enumerate(urls):
            deadline = end if nth + 1 == len(urls) else (time.monotonic() + end) / 2
            try:
                reply = self._exchange_with(url, path, body, deadline)
            except (OSError, ValueError, HTTPException) as error:
                cause = cause_of(error)
                continue
            if reply.status not in _BUSY:
                self._urls = urls[nth:] + urls[:nth]
                break
        if reply is None:
            raise self.unreachable(cause)
        return reply

    def stream(self, path: str, timeout: float) -> tuple[Connection, HTTPResponse]:
        """A success whose body is still to be read."""
        connection = self._new_connection(self._urls[0])
        connection.deadline = time.monotonic() + timeout
        try:
            response = connection.send("GET", path, None, self._headers)
            if response.status != 200:
                raise self.problem(_reply_of(response))
        except BaseException:
            connection.http.close()
            self._urls = self._urls[1:] + self._urls[:1]
            raise
        return connection, response

    def problem(self, reply: Reply) -> LoomError:
        match reply.body:
            case {"detail": str(detail), "status": int()}:
                return Refused(detail, reply.status)
        return self.unreachable(f"something else answered, with the status {reply.status}")

    def unreachable(self, cause: str) -> Unreachable:
        return Unreachable(f"no loom answers at {','.join(self._endpoint.urls)} ({cause})")

    def close(self) -> None:
        for url in self._urls:
            while connection := self._idle_connection(url):
                connection.http.close()

    __del__ = close

    def _exchange_with(self, url: str, path: str, body: bytes | None, deadline: float) -> Reply:
        idle = self._idle_connection(url)
        connection = idle or self._new_connection(url)
        connection.deadline = deadline
        try:
            method = "GET" if body is None else "POST"
            reply = _reply_of(connection.send(method, path, body, self._headers))
        except BaseException as error:
            connection.http.close()
            # The server may have closed it while it was idle, as at a restart.
            if idle and isinstance(error, ConnectionError | ssl.SSLEOFError):
                return self._exchange_with(url, path, body, deadline)
            raise
        connection.used = time.monotonic()
        if len(self._idle[url]) < _IDLE_CONNECTIONS:
            self._idle[url].append(connection)
        else:
            connection.http.close()
        return reply

    def _idle_connection(self, url: str) -> Connection | None:
        while True:
            try:
                connection = self._idle[url].pop()
            except IndexError:
                return None
            # After a fork, the parent may still be using it.
            if connection.pid == os.getpid() and time.monotonic() < connection.used + _IDLE_SECONDS:
                return connection
            connection.http.close()

    def _new_connection(self, url: str) -> Connection:
        parts = urlsplit(url)
        if parts.scheme == "https":
            return Connection(SecureConnection(parts.netloc, self._trust), parts.path)
        return Connection(HTTPConnection(parts.netloc), parts.path)

    @cached_property
    def _trust(self) -> Trust:
        return Trust(self._endpoint.ca_cert)


def cause_of(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "no reply in time"
    if isinstance(error, ssl.SSLCertVerificationError):
        return "its certificate is not trusted; name that, or its authority's, in LOOM_CA_CERT"
    return str(getattr(error, "strerror", None) or error).lower()


def _reply_of(response: HTTPResponse) -> Reply:
    content = response.read()
    try:
        return Reply(response.status, json.loads(content))
    except ValueError:
        return Reply(response.status, None)
