"""Reads HTTP/1.1 requests."""

import io
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from .protocol import LENGTH, TOKEN, CallerGoneError, RequestError

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

# Twice what the gateway lets in, to leave room for the headers that it adds.
MAX_HEAD_BYTES = 128 * 1024
MAX_CHUNK_LINE_BYTES = 4096
READ_BYTES = 64 * 1024
REQUEST_LINE = re.compile(rf"({TOKEN.pattern}) ([^\x00-\x20]+) (HTTP/1\.[01])")
ORIGIN = re.compile(r"https?://[^/?]*/?", re.IGNORECASE)
CHUNK_LINE = re.compile(rb"([0-9A-Fa-f]{1,15})[ \t]*(;[^\r\n]*)?\r\n")


class Head(NamedTuple):
    method: str
    target: str
    raw_path: str
    raw_query: str
    version: str
    headers: dict[str, str]
    """By lower-case name, with repeated values joined."""


def read_head(stream: io.BufferedReader) -> Head:
    lines = _read_lines(stream) or _read_lines(stream)  # One empty line may come before a request.
    match = REQUEST_LINE.fullmatch(lines[0]) if lines else None
    if not match:
        raise RequestError("malformed request line")
    method, target, version = match.groups()

    headers: dict[str, str] = {}
    for line in lines[1:]:
        name, colon, value = line.partition(":")
        if not colon or not TOKEN.fullmatch(name) or "\r" in value or "\0" in value:
            raise RequestError("malformed header")
        name, value = name.lower(), value.strip(" \t")
        if name in headers:
            value = headers[name] + ("; " if name == "cookie" else ", ") + value
        headers[name] = value

    if headers.get("expect", "100-continue").lower() != "100-continue":
        raise RequestError("unsupported Expect", 417)

    origin = None if target.startswith("/") else ORIGIN.match(target)
    raw_path, _, raw_query = (f"/{target[origin.end() :]}" if origin else target).partition("?")
    return Head(method, target, raw_path, raw_query, version, headers)


def _read_lines(stream: io.BufferedReader) -> list[str]:
    """Reads up to and including an empty line."""
    lines: list[str] = []
    budget = MAX_HEAD_BYTES
    while True:
        line = stream.readline(budget)
        budget -= len(line)
        if not line.endswith(b"\n"):
            raise CallerGoneError if budget else RequestError("the headers are too large", 431)
        text = line[:-1].removesuffix(b"\r").decode("latin-1")
        if not text:
            return lines
        lines.append(text)


class Body(io.RawIOBase):
    """A request's body, read on demand and never past its end."""

    def __init__(self, stream: io.BufferedReader, head: Head, before_read: Callable[[], None]) -> None:
        self._stream = stream
        self._before_read = before_read
        self._more_chunks = "transfer-encoding" in head.headers
        self._error: Exception | None = None

        length = head.headers.get("content-length", "0")
        if not LENGTH.fullmatch(length):
            raise RequestError("malformed Content-Length")
        if self._more_chunks and "content-length" in head.headers:
            raise RequestError("both Content-Length and Transfer-Encoding")
        if self._more_chunks and head.headers["transfer-encoding"].lower() != "chunked":
            raise RequestError("unsupported Transfer-Encoding", 501)
        self._remaining = int(length)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        data = self._next(len(view))
        view[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return b"".join(iter(self._next, b""))

    def discard(self) -> None:
        """Skips the rest. A thread of the app that reads later gets an error, and not a body that seems complete."""
        if self._next():
            while self._next():
                pass
            self._error = RuntimeError("the request's body must be read before the reply ends")

    def _next(self, limit: int = READ_BYTES) -> bytes:
        # An app may swallow the error, but what follows it must never be taken for a request.
        if self._error:
            raise self._error
        if not limit or not (self._remaining or self._more_chunks):
            return b""
        try:
            self._before_read()
            return self._read(limit)
        except RequestError as error:
            self._error = error
            raise
        except OSError as error:
            self._error = CallerGoneError("the caller left before it had sent the whole body")
            raise self._error from error

    def _read(self, limit: int) -> bytes:
        if not self._remaining:
            self._remaining = self._read_chunk_size()
            if not self._remaining:
                _read_lines(self._stream)  # Trailers.
                self._more_chunks = False
                return b""

        data = self._stream.read1(min(limit, self._remaining))
        if not data:
            raise CallerGoneError
        self._remaining -= len(data)
        if self._more_chunks and not self._remaining and self._stream.read(2) != b"\r\n":
            raise RequestError("malformed chunk")
        return data

    def _read_chunk_size(self) -> int:
        line = self._stream.readline(MAX_CHUNK_LINE_BYTES)
        if not line:
            raise CallerGoneError
        match = CHUNK_LINE.fullmatch(line)
        if not match:
            raise RequestError("malformed chunk")
        return int(match[1], 16)
