"""Serves a plain script: each call runs it in a new process, and its exit code is the result."""

import ast
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib.machinery import PathFinder
from importlib.util import find_spec

from .eventloop import CHECK_INTERVAL_SECONDS
from .failure import LoadError
from .incoming import Body, Head
from .reply import PLAIN_TEXT, Reply, status_line

STOP_SECONDS = 5

# The signal module has no such name on Windows.
SIGKILL = 9


def check_script(file: str, path: str, paths: Sequence[str]) -> None:
    """A script must not run before its first call, so this finds only what would fail every run as it begins."""
    with open(path, "rb") as source:
        text = source.read()
    compile(text, path, "exec", dont_inherit=True)
    search_path = [*paths, os.path.dirname(path)]
    for statement in ast.parse(text).body:
        if isinstance(statement, ast.Import):
            names = [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom):
            names = [statement.module] if statement.module and not statement.level else []
        elif isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
            names = []
        else:
            # Any other code may change where a later line finds its module.
            return
        for name in (name.partition(".")[0] for name in names):
            if not PathFinder.find_spec(name, search_path) and name not in sys.modules and not find_spec(name):
                raise LoadError(f"{file}:{statement.lineno}: no module named {name!r}; add it to the dependencies")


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
    if code == -SIGKILL:
        ending += ", which usually means that it ran out of memory"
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
