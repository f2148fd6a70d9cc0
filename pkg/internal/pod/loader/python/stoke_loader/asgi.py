"""Serves an ASGI app on the uvicorn that came with the code."""

import asyncio
import importlib
import importlib.util
import logging
import socket
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any, NamedTuple

from . import prefix
from .failure import LoadError
from .server import BACKLOG, Server
from .work import Watch

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

# The gateway owns every timeout. Closing an idle connection here would race with its next call.
KEEP_ALIVE_SECONDS = 24 * 3600
# Twice what the gateway lets in, to leave room for the headers that it adds.
MAX_HEADER_BYTES = 128 * 1024
SECURE_SCHEMES = {"http": "https", "websocket": "wss"}
PREFIX_HEADER = prefix.HEADER.encode()


class AsgiApp(NamedTuple):
    call: Callable[[Message, Receive, Send], Awaitable[None]]


def serve_asgi(app: AsgiApp, server: Server, watch: Watch, on_started: Callable[[], None]) -> None:
    """Runs the app's lifespan, takes over the server's port, and returns after SIGTERM. It needs the main thread."""
    if importlib.util.find_spec("uvicorn") is None:
        raise LoadError("an ASGI app runs on uvicorn, which the code lacks; add uvicorn to its dependencies")
    uvicorn: Any = importlib.import_module("uvicorn")
    gate = _Gate(app, server)
    config = uvicorn.Config(
        gate.call,
        interface="asgi3",
        ws=_open_websocket if any(map(importlib.util.find_spec, ("websockets", "wsproto"))) else "none",
        backlog=BACKLOG,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        h11_max_incomplete_event_size=MAX_HEADER_BYTES,
        proxy_headers=False,
        # The app has set up logging by now, and uvicorn's own set-up would close its handlers.
        log_config=None,
        access_log=False,
        workers=1,
    )
    logging.getLogger("uvicorn.error").setLevel(logging.WARNING)
    runner = uvicorn.Server(config)
    start_up = runner.startup

    async def start_up_and_report(sockets: list[socket.socket]) -> None:
        await start_up(sockets)
        if runner.started:
            watch.add_server(asyncio.get_running_loop(), lambda: len(runner.server_state.tasks))
            on_started()

    runner.startup = start_up_and_report
    try:
        runner.run([server.hand_over(lambda: len(runner.server_state.connections))])
    except SystemExit:
        # Some versions exit when the lifespan fails, and others return.
        if runner.started:
            raise
    if not runner.started:
        raise gate.startup_failure()


def _open_websocket(**arguments: object) -> object:
    """Spares the cold start the import of a WebSocket library, which most apps never use."""
    return importlib.import_module("uvicorn.protocols.websockets.auto").AutoWebSocketsProtocol(**arguments)


class _Gate:
    """Stands between uvicorn and the app, for what the loader's own server does for other apps."""

    def __init__(self, app: AsgiApp, server: Server) -> None:
        self._app = app.call
        self._server = server
        self._lifespan_error: BaseException | None = None
        self._lifespan_message = ""

    async def call(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._call_lifespan(scope, receive, send)
        if (b"x-forwarded-proto", b"https") in scope["headers"]:
            scope["scheme"] = SECURE_SCHEMES[scope["type"]]
        for end in ("client", "server"):
            # The port takes IPv6 too, so an IPv4 address arrives in a form that an app's list of addresses would miss.
            if scope.get(end):
                scope[end] = (scope[end][0].removeprefix("::ffff:"), scope[end][1])
        prefixes = [value for name, value in scope["headers"] if name == PREFIX_HEADER]
        if len(prefixes) == 1:
            scope = prefix.with_root_path(scope, prefixes[0])

        async def send_and_close(message: Message) -> None:
            if message["type"] == "http.response.start":
                message = {**message, "headers": [*message.get("headers", ()), (b"connection", b"close")]}
            await send(message)

        return await self._app(scope, receive, send_and_close if self._server.draining else send)

    async def _call_lifespan(self, scope: Message, receive: Receive, send: Send) -> None:
        async def send_and_note(message: Message) -> None:
            self._lifespan_message = message.get("message", "")
            await send(message)

        try:
            await self._app(scope, receive, send_and_note)
        except BaseException as error:
            self._lifespan_error = error
            raise

    def startup_failure(self) -> BaseException:
        last_line = self._lifespan_message.strip().rpartition("\n")[2]
        return self._lifespan_error or LoadError(
            f"the app's lifespan failed to start: {last_line or 'no reason given'}"
        )
