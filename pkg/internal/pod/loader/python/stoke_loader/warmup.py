"""Rehearses a cold start, so that the first caller pays for no import and no first use."""

import gc
import socket
from collections.abc import Callable

from .asgi import AsgiApp
from .load import to_app
from .preload import preload
from .request import Request
from .server import Server

REQUEST = b"POST /?a=%20 HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\nConnection: close\r\n\r\n{}"


def _plain(request: Request) -> object:
    return request.json


async def _asynchronous(request: Request) -> str:
    return request.text


def _wsgi(_environ: object, start_response: Callable[..., object]) -> list[bytes]:
    start_response("200 OK", [("Content-Type", "text/plain")])
    return [b"warm"]


def warm_up() -> None:
    preload()
    # A port of its own, so that no real caller can be answered by these handlers.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = Server(listener)
        for handler in (_wsgi, _asynchronous, _plain):
            app = to_app(handler, __file__, handler.__name__)
            assert not isinstance(app, AsgiApp)
            server.app = app
            with socket.create_connection(listener.getsockname()) as caller:
                caller.sendall(REQUEST)
                caller.shutdown(socket.SHUT_WR)
                server.serve_connection(listener.accept()[0])
    # Spares the collector from walking the standard library during the first call.
    gc.freeze()
