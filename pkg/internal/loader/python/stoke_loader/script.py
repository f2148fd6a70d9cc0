"""Serves a plain script: each call runs it in a new process, and its exit code is the result."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence

from .eventloop import CHECK_INTERVAL_SECONDS
from .incoming import Body, Head
from .reply import PLAIN_TEXT, Reply, status_line

STOP_SECONDS = 5


def serve_script(file: str, arguments: Sequence[str], paths: Sequence[str], _: Head, body: Body, reply: Reply) -> None:
    """The request's body is the script's standard input. What it prints goes to the function's log."""
    python_path = os.pathsep.join(filter(None, [*paths, os.environ.get("PYTHONPATH")]))
    with tempfile.TemporaryFile() as stdin:
        shutil.copyfileobj(body, stdin)
        stdin.seek(0)
        command = [sys.executable, "-u", *arguments]
        with subprocess.Popen(command, stdin=stdin, env={**os.environ, "PYTHONPATH": python_path}) as process:
            code = _wait(process, reply)
    ending = f"exited with code {code}" if code >= 0 else f"was killed by signal {-code}"
    if code != 0:
        print(f"{file} {ending}", file=sys.stderr)
    reply.start(status_line(200 if code == 0 else 500), [("Content-Type", PLAIN_TEXT)])
    reply.end(f"{file} {ending}\n".encode())


def _wait(process: "subprocess.Popen[bytes]", reply: Reply) -> int:
    """Stops the script when its caller leaves, as at the function's timeout, so that a retry does not overlap it."""
    try:
        while True:
            try:
                return process.wait(CHECK_INTERVAL_SECONDS)
            except subprocess.TimeoutExpired:
                reply.check_caller()
    except ConnectionError:
        print("Stopping the script, because its caller has left or the function's timeout has passed", file=sys.stderr)
        process.terminate()
        try:
            process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
        raise
