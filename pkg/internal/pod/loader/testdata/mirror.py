"""Describes the request that it gets, or replies as its X-Do header says. mirror.cjs does the same."""

import hashlib
import json
import socket
from collections.abc import Callable, Iterable, Iterator
from typing import Any

HEADERS = [("set-cookie", "a=1"), ("set-cookie", "b=2"), ("vary", "a"), ("vary", "b"), ("x-long", "h" * 20000)]
# None stands for a failure.
REPLIES: dict[str, tuple[int, list[tuple[str, str]], list[bytes | None]]] = {
    "early": (413, [], [b"early"]),
    "204": (204, [], []),
    "304": (304, [("etag", '"a"')], []),
    "headers": (299, HEADERS, []),
    "sized": (200, [("content-length", "5")], [b"hello"]),
    "long": (200, [("content-length", "2")], [b"hello"]),
    "stream": (200, [], [b"a", b"", b"b"]),
    "break": (200, [], [b"first", None]),
    "fail": (200, [], [None]),
}
WSGI_KEYS = ("REQUEST_METHOD", "SCRIPT_NAME", "PATH_INFO", "QUERY_STRING", "RAW_URI", "SERVER_PROTOCOL", "REMOTE_ADDR")
ASGI_KEYS = ("asgi", "http_version", "method", "scheme", "root_path", "path", "raw_path", "query_string", "headers")


def produce(chunks: list[bytes | None]) -> Iterator[bytes]:
    for chunk in chunks:
        if chunk is None:
            raise RuntimeError("private detail")
        yield chunk


def describe(request: dict[str, Any], body: bytes) -> tuple[int, list[tuple[str, str]], list[bytes | None]]:
    return 200, [], [json.dumps([request, hashlib.sha256(body).hexdigest()], sort_keys=True, default=repr).encode()]


def wsgi(environ: dict[str, Any], start_response: Callable[..., Any]) -> Iterable[bytes]:
    action = environ.get("HTTP_X_DO", "")
    if action in REPLIES:
        status, headers, chunks = REPLIES[action]
    else:
        body = environ["wsgi.input"].read()
        request = {key: environ[key] for key in environ if key in WSGI_KEYS or key.startswith(("HTTP_", "CONTENT_"))}
        status, headers, chunks = describe({**request, "scheme": environ["wsgi.url_scheme"]}, body)
    start_response(f"{status} Odd", headers)
    # gunicorn would send a body even in reply to HEAD.
    return produce([] if environ["REQUEST_METHOD"] == "HEAD" else chunks)


async def asgi(scope: dict[str, Any], receive: Any, send: Any) -> None:
    if scope["type"] != "http":
        return
    action = dict(scope["headers"]).get(b"x-do", b"").decode()
    if action in REPLIES:
        status, headers, chunks = REPLIES[action]
    else:
        messages = [await receive()]
        while messages[-1].get("more_body"):
            messages.append(await receive())
        request = {key: scope[key] for key in ASGI_KEYS}
        request["hosts"] = scope["client"][0], scope["server"][0]
        # Without this option, the body of each reply waits for the caller to acknowledge its headers.
        connection = receive.__self__.transport.get_extra_info("socket")
        request["no_delay"] = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
        status, headers, chunks = describe(request, b"".join(message["body"] for message in messages))
    if action == "fail":
        raise RuntimeError("private detail")
    encoded = [(name.encode(), value.encode()) for name, value in headers]
    await send({"type": "http.response.start", "status": status, "headers": encoded})
    for chunk in produce(chunks):
        await send({"type": "http.response.body", "body": chunk, "more_body": True})
    await send({"type": "http.response.body"})
