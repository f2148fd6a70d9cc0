"""Serves a WSGI app, as PEP 3333 specifies."""

import io
import sys
from collections.abc import Callable, Iterable
from types import TracebackType
from typing import Any
from urllib.parse import unquote

from . import prefix
from .chunked import ChunkedInput, SpoolError, with_length_on_demand
from .incoming import READ_BYTES, Body, Head
from .protocol import PARAM_PREFIX
from .reply import Reply

ExcInfo = tuple[type[BaseException], BaseException, TracebackType]


def serve_wsgi(app: Callable[..., Iterable[bytes]], head: Head, body: Body, reply: Reply) -> None:
    if "transfer-encoding" not in head.headers:
        _call(app, _environ(head, body, reply), reply)
        return
    source = ChunkedInput(body)
    try:
        _call(app, with_length_on_demand(_environ(head, source, reply), source, app), reply)
    except SpoolError as error:
        # The rest of the body may be endless, so it is not read to reach the next request.
        reply.keep_alive = False
        raise error.reason from None
    finally:
        source.release()


def _call(app: Callable[..., Iterable[bytes]], environ: dict[str, Any], reply: Reply) -> None:
    def write(data: bytes) -> None:
        if not reply.started:
            raise RuntimeError("the WSGI app sent a body before it called start_response")
        reply.write(data)

    def start_response(
        status: str, headers: list[tuple[str, str]], exc_info: ExcInfo | None = None
    ) -> Callable[[bytes], None]:
        if exc_info and reply.head_sent:
            raise exc_info[1].with_traceback(exc_info[2])
        if reply.started and not exc_info:
            raise RuntimeError("the WSGI app called start_response twice")
        reply.start(status, headers)
        return write

    chunks = app(environ, start_response)
    try:
        if isinstance(chunks, list) and len(chunks) == 1 and reply.started:
            reply.end(_require_bytes(chunks[0]))
            return
        for chunk in chunks:
            if _require_bytes(chunk) or reply.head_sent:
                write(chunk)
            if not reply.wants_more:
                break
        if not reply.started:
            raise RuntimeError("the WSGI app did not call start_response")
        reply.end()
    finally:
        if hasattr(chunks, "close"):
            chunks.close()


def _require_bytes(chunk: object) -> bytes:
    if not isinstance(chunk, bytes):
        raise TypeError(f"a WSGI app must yield bytes, not {type(chunk).__name__}")
    return chunk


def _environ(head: Head, body: io.RawIOBase, reply: Reply) -> dict[str, Any]:
    local, remote = reply.connection.getsockname(), reply.connection.getpeername()
    environ: dict[str, Any] = {
        "REQUEST_METHOD": head.method,
        "SCRIPT_NAME": _script_name(head),
        "PATH_INFO": unquote(head.raw_path, "latin-1"),
        "QUERY_STRING": head.raw_query,
        # PATH_INFO cannot tell %2F from a slash, so some apps read this key, which gunicorn provides.
        "RAW_URI": head.target,
        "SERVER_NAME": local[0].removeprefix("::ffff:"),
        "SERVER_PORT": str(local[1]),
        "SERVER_PROTOCOL": head.version,
        "REMOTE_ADDR": remote[0].removeprefix("::ffff:"),
        "REMOTE_PORT": str(remote[1]),
        "wsgi.version": (1, 0),
        "wsgi.url_scheme": "https" if head.headers.get("x-forwarded-proto") == "https" else "http",
        "wsgi.input": io.BufferedReader(body, READ_BYTES),
        "wsgi.input_terminated": True,
        "wsgi.errors": sys.stderr,
        "wsgi.multithread": True,
        "wsgi.multiprocess": True,
        "wsgi.run_once": False,
    }
    for name, value in head.headers.items():
        # X_Forwarded_For would get the key of X-Forwarded-For. A path parameter's name may have an
        # underscore, because only the gateway can send a header with that prefix.
        if "_" in name and not name.startswith(PARAM_PREFIX):
            continue
        key = name.upper().replace("-", "_")
        environ[key if name in ("content-type", "content-length") else f"HTTP_{key}"] = value
    return environ


def _script_name(head: Head) -> str:
    escaped = head.headers.get(prefix.HEADER)
    # WSGI gives each byte of a path as one character.
    return prefix.decode_prefix(escaped.encode("latin-1")).encode().decode("latin-1") if escaped else ""
