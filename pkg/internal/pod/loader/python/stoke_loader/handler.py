"""Serves handler(request): turns what it returns into a reply."""

import inspect
import itertools
import json
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from typing import Any

from . import eventloop
from .incoming import Body, Head
from .reply import PLAIN_TEXT, Reply, status_line
from .request import Request

BINARY = "application/octet-stream"

Headers = list[tuple[str, str]]


def serve_handler(handler: Callable[[Request], object], head: Head, body: Body, reply: Reply) -> None:
    request = Request(head, body)
    result = handler(request)
    if inspect.isawaitable(result):
        _read_ahead(request)
        result = eventloop.wait_for(result, reply.check_caller)

    content, status, headers = _unpack(result)
    if isinstance(content, AsyncIterator):
        _read_ahead(request)
        content = eventloop.iterate(content, reply.check_caller)

    if isinstance(content, Iterator):
        _stream(content, status, headers, reply)
        return
    if head.method != "HEAD":
        # The length of a whole body is known, and a wrong one from the handler would cut it short.
        headers = [header for header in headers if header[0].lower() != "content-length"]
    if content is None:
        reply.start(status_line(status), headers)
        reply.end()
    else:
        data, content_type = _encode(content)
        reply.start(status_line(status), _with_type(headers, content_type))
        reply.end(data)


def _read_ahead(request: Request) -> bytes:
    """Async code must find the body in memory: reading it would block the shared event loop."""
    return request.body


def _unpack(result: object) -> tuple[object, int, Headers]:
    if not isinstance(result, tuple):
        return result, 204 if result is None else 200, []
    if len(result) not in (2, 3) or not isinstance(result[1], int):
        raise TypeError("a handler's tuple must be (body, status) or (body, status, headers)")
    given = result[2] if len(result) == 3 else ()
    pairs = given.items() if isinstance(given, Mapping) else given
    return result[0], int(result[1]), [(name, text) for name, value in pairs for text in _header_values(value)]


def _header_values(value: object) -> list[str]:
    values = value if isinstance(value, (list, tuple)) else [value]
    return [item.decode("latin-1") if isinstance(item, bytes) else str(item) for item in values if item is not None]


def _stream(chunks: Iterator[object], status: int, headers: Headers, reply: Reply) -> None:
    try:
        first, content_type = _encode_chunk(next(chunks, ""))
        reply.start(status_line(status), _with_type(headers, content_type))
        pieces: Iterator[bytes] = itertools.chain([first], (_encode_chunk(chunk)[0] for chunk in chunks))
        if reply.bytes_owed is not None:
            pieces = _within_length(pieces, reply.bytes_owed)
        for piece in pieces:
            reply.write(piece)
            if not reply.wants_more:
                break
        reply.end()
    finally:
        if hasattr(chunks, "close"):
            chunks.close()


def _within_length(pieces: Iterator[bytes], length: int) -> Iterator[bytes]:
    """Raises if there are more bytes than the length. It holds back the last, which would complete the reply."""
    size, last_byte = 0, b""
    for piece in pieces:
        size += len(piece)
        if size > length:
            raise ValueError(f"the body is longer than its Content-Length of {length}")
        if size == length and piece:
            last_byte = piece[-1:]
            yield piece[:-1]
        elif length:
            yield piece
    yield last_byte


def _encode(content: object) -> tuple[bytes, str]:
    if isinstance(content, (str, bytes, bytearray)):
        return _encode_chunk(content)
    return json.dumps(content, default=_mapping_as_dict, allow_nan=False).encode(), "application/json"


def _encode_chunk(chunk: object) -> tuple[bytes, str]:
    if isinstance(chunk, str):
        return chunk.encode(), PLAIN_TEXT
    if isinstance(chunk, (bytes, bytearray)):
        return bytes(chunk), BINARY
    raise TypeError(f"a stream must yield str or bytes, not {type(chunk).__name__}")


def _mapping_as_dict(value: object) -> dict[Any, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a {type(value).__name__} cannot be sent as JSON")


def _with_type(headers: Headers, default_type: str) -> Headers:
    if any(name.lower() == "content-type" for name, _ in headers):
        return headers
    return [*headers, ("Content-Type", default_type)]
