"""The function's port: a thread for each connection, and no timeouts, which the gateway owns."""

import io
import socket
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress

from . import eventloop
from .incoming import READ_BYTES, Body, Head, read_head
from .protocol import CallerGoneError, RequestError
from .reply import Reply

App = Callable[[Head, Body, Reply], None]

BACKLOG = 4096
ACCEPT_RETRY_SECONDS = 0.05
LINGER_SECONDS = 1
POLL_SECONDS = 0.05
UNREADABLE_REQUEST = Head("GET", "/", "/", "", "HTTP/1.1", {"connection": "close"})


def listen(host: str, port: int) -> socket.socket:
    """Listens on all addresses if the host is empty."""
    dual_stack = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if dual_stack else socket.AF_INET
    return socket.create_server((host, port), family=family, backlog=BACKLOG, dualstack_ipv6=dual_stack)


def _not_loaded(_head: Head, _body: Body, reply: Reply) -> None:
    reply.send_error(503)


class Server:
    def __init__(self, listener: socket.socket) -> None:
        self.app: App = _not_loaded
        self._listener = listener
        self._callers: set[socket.socket] = set()
        self._count_other_callers: Callable[[], int] | None = None
        self._acceptor = threading.Thread(target=self._accept_until_handed_over, daemon=True)
        self.draining = False

    def start(self) -> None:
        self._acceptor.start()

    def hand_over(self, count_callers: Callable[[], int]) -> socket.socket:
        """Leaves the port to another server. It never closes, so no caller is refused in between."""
        # Connections inherit this. asyncio sets it only on its own sockets, and without it the body of a reply waits
        # some 40 ms for the caller to acknowledge the headers.
        self._listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._count_other_callers = count_callers
        # Only a connection ends an accept that is under way.
        with socket.create_connection(("127.0.0.1", self._listener.getsockname()[1])):
            self._acceptor.join()
        return self._listener

    def drain(self) -> None:
        """Closing a connection after a reply is safe, but closing an idle one races with its next call."""
        self.draining = True

    def count_connections(self) -> int:
        """A call that goes on after its reply keeps its connection's thread, and so counts."""
        return len(self._callers)

    def wait_for_no_callers(self) -> None:
        self.drain()
        while self._has_callers():
            time.sleep(POLL_SECONDS)

    def _has_callers(self) -> bool:
        return bool(self._callers or (self._count_other_callers and self._count_other_callers()))

    def _accept_until_handed_over(self) -> None:
        while self._count_other_callers is None:
            try:
                connection, _ = self._listener.accept()
                # While a handler blocks the loop, take no more calls. That is how the agent knows a pod that hangs.
                eventloop.wait_for_turn()
                threading.Thread(target=self.serve_connection, args=(connection,), daemon=True).start()
            except (OSError, RuntimeError):
                # Out of descriptors or threads, until some connection ends.
                traceback.print_exc()
                time.sleep(ACCEPT_RETRY_SECONDS)

    def serve_connection(self, connection: socket.socket) -> None:
        self._callers.add(connection)
        with connection, connection.makefile("rb") as stream, suppress(OSError):
            # User code may have called socket.setdefaulttimeout.
            connection.settimeout(None)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with suppress(RequestError):
                while self._serve_request(connection, stream):
                    pass
            _linger(connection)
        self._callers.discard(connection)

    def _serve_request(self, connection: socket.socket, stream: io.BufferedReader) -> bool:
        """Returns whether the connection can take another request."""
        try:
            head = read_head(stream)
            reply = Reply(connection, head)
            body = Body(stream, head, reply.invite_body)
        except RequestError as error:
            Reply(connection, UNREADABLE_REQUEST).send_error(error.status, str(error))
            return False

        reply.keep_alive &= not self.draining
        try:
            self.app(head, body, reply)
        except CallerGoneError:
            return False
        except BaseException as error:
            if not isinstance(error, RequestError):
                traceback.print_exc()
            if not reply.head_sent:
                status, message = (error.status, str(error)) if isinstance(error, RequestError) else (500, "")
                reply.send_error(status, message)
            elif not reply.complete:
                # Only a cut connection can still tell the caller that the reply is incomplete. After a complete one,
                # the caller may already have sent its next request.
                return False

        if reply.keep_alive:
            body.discard()
        return reply.keep_alive


def _linger(connection: socket.socket) -> None:
    """Closing with unread input resets the connection, which can destroy the reply in transit."""
    connection.shutdown(socket.SHUT_WR)
    connection.settimeout(LINGER_SECONDS)
    while connection.recv(READ_BYTES):
        pass
