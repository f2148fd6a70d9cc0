"""Gives a WSGI app the length of a chunked request, which is known only once the whole body has arrived.

Django reads no further than CONTENT_LENGTH, and takes a missing one for an empty body. Other apps read to the end and
count on a stream. So the body streams, unless the app asks for its length before it has begun to read.
"""

import io
import sys
import tempfile
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .incoming import READ_BYTES, Body
from .protocol import RequestError

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

MEMORY_BYTES = 1024 * 1024
# An app cannot apply its own limit before it knows the length, so an endless body would fill the node's disk.
MAX_SPOOLED_BYTES = 1024 * 1024 * 1024
# Bottle asks for the second, and if it is there, expects a body that is still in chunks.
FRAMING_KEYS = ("CONTENT_LENGTH", "HTTP_TRANSFER_ENCODING")


class SpoolError(Exception):
    """Carries a RequestError through the app. That is a ValueError, which Django would take for a length of 0."""

    def __init__(self, reason: RequestError) -> None:
        super().__init__(str(reason))
        self.reason = reason


class ChunkedInput(io.RawIOBase):
    """A request's body, which comes from the connection or, once it has been measured, from a temporary file."""

    def __init__(self, body: Body) -> None:
        self._body = body
        self._spool: tempfile.SpooledTemporaryFile[bytes] | None = None
        self._error: Exception | None = None
        self._has_begun = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        if self._error:
            raise self._error
        self._has_begun = True
        return self._body.readinto(buffer) if self._spool is None else self._spool.readinto(buffer)

    def measure(self) -> int | None:
        """Stores the body and returns its length. Returns None if that has been done, or the app has begun to read."""
        # An app may swallow the error, but must not then be given a part of the body as all of it.
        if self._error:
            raise self._error
        if self._has_begun or self._spool is not None:
            return None
        try:
            return self._store()
        except RequestError as error:
            self._error = SpoolError(error)
            raise self._error from error
        except OSError as error:
            self._error = error
            raise

    def _store(self) -> int:
        spool = self._spool = tempfile.SpooledTemporaryFile(MEMORY_BYTES)  # noqa: SIM115 (release closes it.)
        while data := self._body.read(READ_BYTES):
            if spool.tell() + len(data) > MAX_SPOOLED_BYTES:
                raise RequestError(f"a body of more than {MAX_SPOOLED_BYTES} bytes needs a Content-Length", 413)
            spool.write(data)
        length = spool.tell()
        spool.seek(0)
        return length

    def release(self) -> None:
        if self._spool is not None:
            self._spool.close()


def with_length_on_demand(environ: dict[str, Any], source: ChunkedInput, app: object) -> dict[str, Any]:
    # WebOb and the standard validator refuse a subclass of dict, so they get the length before they ask.
    if "webob" in sys.modules or getattr(app, "__module__", "") == "wsgiref.validate":
        _set_length(environ, source)
        return environ
    return _Environ(environ, source)


def _set_length(environ: dict[str, Any], source: ChunkedInput) -> None:
    length = source.measure()
    if length is not None:
        environ["CONTENT_LENGTH"] = str(length)
        dict.pop(environ, "HTTP_TRANSFER_ENCODING", None)


def _measuring(method: Callable[..., Any]) -> Any:
    """Wraps a method of dict that reads the key that is its first argument, or every key if it has no argument."""

    def measure_first(environ: "_Environ", *arguments: object) -> object:
        if not arguments or arguments[0] in FRAMING_KEYS:
            # Werkzeug, and with it Flask, asks for the length at every request, but streams a body that has none.
            asker = sys._getframe(1).f_globals.get("__name__", "")
            if not asker.startswith("werkzeug.") and not dict.__contains__(environ, "CONTENT_LENGTH"):
                _set_length(environ, environ.source)
        return method(environ, *arguments)

    return measure_first


class _Environ(dict[str, Any]):
    """An environ that gets its CONTENT_LENGTH when the app looks for it, or makes a copy that would lack it."""

    def __init__(self, environ: dict[str, Any], source: ChunkedInput) -> None:
        super().__init__(environ)
        self.source = source

    __contains__ = _measuring(dict.__contains__)
    __getitem__ = _measuring(dict.__getitem__)
    __iter__ = _measuring(dict.__iter__)
    copy = _measuring(dict.copy)
    get = _measuring(dict.get)
    items = _measuring(dict.items)
    keys = _measuring(dict.keys)
    pop = _measuring(dict.pop)
    setdefault = _measuring(dict.setdefault)
