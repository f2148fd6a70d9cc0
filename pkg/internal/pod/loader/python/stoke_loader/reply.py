"""Writes HTTP/1.1 replies."""

import re
import socket
from collections.abc import Iterable
from http import HTTPStatus

from .incoming import Head
from .protocol import LENGTH, TOKEN, CallerGoneError

PLAIN_TEXT = "text/plain; charset=utf-8"
FIELD_VALUE = re.compile(r"[\t\x20-\x7e\x80-\xff]*")
STATUS = re.compile(rf"[2-9][0-9][0-9]( {FIELD_VALUE.pattern})?")
REASONS = {status.value: status.phrase for status in HTTPStatus}
HOP_BY_HOP = frozenset({"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"})


def status_line(status: int) -> str:
    return f"{status} {REASONS.get(status, '')}"


class Reply:
    """One reply. Nothing is sent before the first write, so until then it can be started again."""

    def __init__(self, connection: socket.socket, head: Head) -> None:
        self.connection = connection
        self.keep_alive = head.version == "HTTP/1.1" and "close" not in head.headers.get("connection", "").lower()
        self.started = False
        self.head_sent = False
        self.complete = False
        self._request = head
        self._awaits_continue = head.headers.get("expect", "").lower() == "100-continue"
        self._lines: list[str] = []
        self._length: int | None = None
        self._status_allows_body = True
        self._chunked = False

    @property
    def wants_more(self) -> bool:
        """Whether the rest of a stream would still be sent."""
        return not self.head_sent or (self._has_body and self._length != 0)

    @property
    def bytes_owed(self) -> int | None:
        """How much of the Content-Length has not been sent. It is None if the reply has no body or no length."""
        return self._length if self._has_body else None

    @property
    def _has_body(self) -> bool:
        return self._status_allows_body and self._request.method != "HEAD"

    def invite_body(self) -> None:
        if self._awaits_continue and not self.head_sent:
            self._awaits_continue = False
            self._send(b"HTTP/1.1 100 Continue\r\n\r\n")

    def start(self, status: str, headers: Iterable[tuple[str, str]]) -> None:
        if not STATUS.fullmatch(status):
            raise ValueError(f"invalid status {status!r}")
        lines = [f"HTTP/1.1 {status[:3]} {status[4:]}"]
        length = None
        for name, value in headers:
            if not TOKEN.fullmatch(name) or not FIELD_VALUE.fullmatch(value):
                raise ValueError(f"header {name!r} has a character that HTTP does not allow")
            if name.lower() == "content-length":
                if not LENGTH.fullmatch(value.strip(" \t")):
                    raise ValueError(f"invalid Content-Length {value!r}")
                length = int(value)
            elif name.lower() not in HOP_BY_HOP:
                lines.append(f"{name}: {value}")
        self._lines, self._length = lines, length
        self._status_allows_body = not status.startswith(("204", "304"))
        self.started = True

    def write(self, data: bytes) -> None:
        """Sends a piece of the body at once."""
        if self.head_sent:
            # The first send to a closed connection succeeds, so a slow stream would notice late.
            self.check_caller()
        self._send(self._take_head() + self._frame(data))

    def end(self, data: bytes = b"") -> None:
        """Sends the last piece of the body."""
        if not self.head_sent and self._length is None and (data or self._has_body):
            self._length = len(data)
        self._send(self._take_head() + self._frame(data) + (b"0\r\n\r\n" if self._chunked else b""))
        if self._has_body and self._length:
            raise ValueError(f"the body is {self._length} bytes short of its Content-Length")
        self.complete = True

    def send_error(self, status: int, message: str = "") -> None:
        self.start(status_line(status), [("Content-Type", PLAIN_TEXT)])
        self.end(f"{message or REASONS[status]}\n".encode())

    def check_caller(self) -> None:
        try:
            waiting = self.connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except BlockingIOError:
            return
        except OSError as error:
            raise CallerGoneError from error
        if not waiting:
            raise CallerGoneError

    def _take_head(self) -> bytes:
        if self.head_sent:
            return b""
        self.head_sent = True
        if self._awaits_continue:
            # There is no telling whether the caller will still send the body.
            self.keep_alive = False
        if self._length is not None and self._status_allows_body:
            self._lines.append(f"Content-Length: {self._length}")
        elif self._has_body and self._request.version == "HTTP/1.1":
            self._chunked = True
            self._lines.append("Transfer-Encoding: chunked")
        if not self.keep_alive:
            self._lines.append("Connection: close")
        return "\r\n".join([*self._lines, "", ""]).encode("latin-1")

    def _frame(self, data: bytes) -> bytes:
        if not data or not self._has_body:
            return b""
        if self._chunked:
            return b"%x\r\n%b\r\n" % (len(data), data)
        if self._length is not None:
            # PEP 3333 lets an app yield more than it has declared, as it may for a range of a file.
            data = data[: self._length]
            self._length -= len(data)
        return data

    def _send(self, data: bytes) -> None:
        try:
            self.connection.sendall(data)
        except OSError as error:
            raise CallerGoneError from error
