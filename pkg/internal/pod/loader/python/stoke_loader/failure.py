"""Turns an exception into the user's terms."""

import os
import traceback

from .agent import Failure

MAX_MESSAGE_BYTES = 512
MAX_LOG_BYTES = 2048
LOADER_DIR = os.path.dirname(__file__)


class LoadError(Exception):
    """A mistake that the loader found itself, so that a trace would add nothing."""


def describe_failure(error: BaseException, code_dir: str) -> Failure:
    if isinstance(error, LoadError):
        return Failure(_head(str(error)), "")

    prefix = os.path.join(code_dir, "")
    trace = traceback.TracebackException.from_exception(error)
    trace.stack[:] = [
        frame for frame in trace.stack if not frame.filename.startswith((LOADER_DIR, "<frozen importlib"))
    ]
    places = [f"{frame.filename}:{frame.lineno}" for frame in trace.stack if frame.filename.startswith(prefix)]
    if isinstance(error, SyntaxError) and (error.filename or "").startswith(prefix):
        places.append(f"{error.filename}:{error.lineno or 1}")

    message = ": ".join([*places[-1:], _summary(error)])
    log = "".join(trace.format()).strip()
    return Failure(_head(message.replace(prefix, "")), _tail(log.replace(prefix, "")))


def _summary(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return f"the code called exit({error.code!r}) while loading"
    detail = error.msg if isinstance(error, SyntaxError) else str(error)
    return ": ".join([type(error).__name__, *str(detail).strip().splitlines()[:1]])


def _head(text: str) -> str:
    return text.encode(errors="replace")[:MAX_MESSAGE_BYTES].decode(errors="ignore")


def _tail(text: str) -> str:
    return text.encode(errors="replace")[-MAX_LOG_BYTES:].decode(errors="ignore")
