"""Tells whether an app that has no caller still has something to do."""

import asyncio
import os
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType
from typing import NamedTuple

from . import eventloop

POLL_SECONDS = 0.05


class Work(NamedTuple):
    tasks: int
    """Calls that have replied but not ended, such as those with ASGI background tasks."""
    idle: bool


class Watch:
    """Make it before the app loads, so that it knows the loader's own threads."""

    def __init__(self, count_calls: Callable[[], int]) -> None:
        self._own_threads = set(threading.enumerate())
        self._count_calls = count_calls
        self._loops = [eventloop.LOOP]

    def add_server(self, loop: asyncio.AbstractEventLoop, count_calls: Callable[[], int]) -> None:
        """Takes in an ASGI server, which has all calls from now on."""
        self._loops.append(loop)
        self._count_calls = count_calls

    def start_own_thread(self, target: Callable[[], None]) -> None:
        """Starts a thread that does not count as the app's work."""
        thread = threading.Thread(target=target, daemon=True)
        self._own_threads.add(thread)
        thread.start()

    def follow(self) -> Iterator[Work]:
        """Yields the work at once, and then at each look, until there is none."""
        was_idle = False
        while True:
            tasks = self._count_calls()
            is_idle = not tasks and not self._is_busy()
            # One look could fall between a job's being queued and its worker's waking.
            yield Work(tasks, is_idle and was_idle)
            if is_idle and was_idle:
                return
            was_idle = is_idle
            time.sleep(POLL_SECONDS)

    def _is_busy(self) -> bool:
        frames = sys._current_frames()
        threads = (thread for thread in threading.enumerate() if thread not in self._own_threads)
        return (
            any(not _awaits_a_job(frames.get(thread.ident or 0)) for thread in threads)
            or any(map(_has_work, self._loops))
            or _has_children()
        )


def _awaits_a_job(frame: FrameType | None) -> bool:
    """A worker of a thread pool stays for the life of the process, though it has nothing to do."""
    if frame is None:
        return False
    if frame.f_globals.get("__name__") == "concurrent.futures.thread":
        return frame.f_code.co_name == "_worker"
    caller = frame.f_back
    return caller is not None and caller.f_code is queue.Queue.get.__code__ and caller.f_locals["timeout"] is None


def _has_work(loop: asyncio.AbstractEventLoop) -> bool:
    frames = (getattr(task.get_coro(), "cr_frame", None) for task in asyncio.all_tasks(loop))
    if any(frame is None or not frame.f_globals.get("__name__", "").startswith("uvicorn.") for frame in frames):
        return True
    # No public call lists a loop's timers, and uvloop hides them altogether.
    if not hasattr(loop, "_scheduled"):
        return True
    # Those of asyncio itself belong to tasks that sleep, which are known by now.
    timers = list(loop._scheduled)
    return any(not t.cancelled() and getattr(t._callback, "__module__", "") != "asyncio.futures" for t in timers)


def _has_children() -> bool:
    if sys.platform != "linux":
        return True
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True
