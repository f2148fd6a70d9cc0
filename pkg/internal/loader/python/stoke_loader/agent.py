"""The connection to the agent: one order in, one answer out."""

import json
import socket
import time
from contextlib import suppress
from typing import NamedTuple

from .incoming import READ_BYTES

RETRY_SECONDS = 0.01


class Order(NamedTuple):
    dir: str
    working_dir: str
    handler: str
    env: dict[str, str]
    cache_dir: str
    save_cache: bool
    linger_seconds: float


class Failure(NamedTuple):
    message: str
    log: str


class Agent:
    def __init__(self, address: str, fingerprint: str) -> None:
        """Retries until the agent listens, since its container may start after this one."""
        host, _, port = address.rpartition(":")
        while True:
            try:
                self._socket = socket.create_connection((host.strip("[]"), int(port)))
                break
            except OSError:
                time.sleep(RETRY_SECONDS)
        self._send({"fingerprint": fingerprint})

    def receive_order(self) -> Order | None:
        """Returns None if the agent goes away first."""
        with self._socket.makefile("rb") as stream:
            line = stream.readline()
        if not line.endswith(b"\n"):
            return None
        order = json.loads(line)
        return Order(
            dir=order["dir"],
            working_dir=order.get("workingDir", ""),
            handler=order.get("handler", ""),
            env=order.get("env", {}),
            cache_dir=order.get("cacheDir", ""),
            save_cache=order.get("saveCache", False),
            linger_seconds=order["lingerSeconds"],
        )

    def answer(self, failure: Failure | None) -> None:
        self._send({"failure": failure._asdict()} if failure else {})

    def _send(self, message: object) -> None:
        self._socket.sendall(json.dumps(message).encode() + b"\n")

    def wait_for_word(self) -> bool:
        """Returns False once the agent has gone."""
        with suppress(OSError):
            return bool(self._socket.recv(READ_BYTES))
        return False
