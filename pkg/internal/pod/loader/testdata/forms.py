"""The same routes as a plain handler, an async handler and a WSGI app."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from typing import Any
from wsgiref.validate import validator

FIXED: dict[str, tuple[bytes, int, list[tuple[str, str]]]] = {
    "/hello": (b"hello", 200, []),
    "/peek": (b"hello", 200, []),
    "/cookies": (b"", 200, [("Set-Cookie", "a=1"), ("Set-Cookie", "b=2")]),
    "/no-content": (b"ignored", 204, []),
    "/not-modified": (b"ignored", 304, []),
    "/inject": (b"", 200, [("X-Probe", "a\r\nX-Injected: b")]),
}


def broken() -> Iterator[bytes]:
    yield b"first\n"
    raise RuntimeError("private detail")


def endless() -> Iterator[bytes]:
    try:
        yield b"first\n"
        while True:
            time.sleep(0.01)
            yield b""
    finally:
        print("stream closed")


async def quiet() -> AsyncIterator[bytes]:
    try:
        yield b"first\n"
        await asyncio.Event().wait()
    finally:
        print("stream closed")


def plain(request: Any) -> object:
    match request.path:
        case "/echo":
            return request.body
        case "/header":
            return request.headers["X-Probe"]
        case "/throw":
            raise RuntimeError("private detail")
        case "/reject":
            raise SystemExit("private detail")
        case "/break":
            return broken()
        case "/stream":
            return endless()
        case _:
            return FIXED[request.path]


async def asynchronous(request: Any) -> object:
    if request.path == "/wait":
        print("waiting")
        try:
            await asyncio.Event().wait()
        finally:
            print("cancelled")
    return quiet() if request.path == "/stream" else plain(request)


def wsgi(environ: dict[str, Any], start_response: Callable[..., Any]) -> Iterable[bytes]:
    path, source = environ["PATH_INFO"], environ["wsgi.input"]
    if path == "/peek":
        source.read(1)
    if path in FIXED:
        body, status, headers = FIXED[path]
        start_response(f"{status} Fixed", headers)
        return [body]

    start_response("200 OK", [("Content-Type", "text/plain")])
    match path:
        case "/echo":
            return [b"".join(iter(lambda: source.read(4096), b""))]
        case "/pipe":
            return iter(source.readline, b"")
        case "/header":
            return [environ["HTTP_X_PROBE"].encode()]
        case "/break":
            return broken()
        case "/stream":
            return endless()
        case _:
            raise RuntimeError("private detail")


application = validator(wsgi)
