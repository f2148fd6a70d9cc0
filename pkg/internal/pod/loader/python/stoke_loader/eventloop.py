"""The one event loop that all async handlers share, as seen from the connections' threads."""

import asyncio
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator
from concurrent import futures
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TypeVar

T = TypeVar("T")

CHECK_INTERVAL_SECONDS = 0.2

LOOP = asyncio.new_event_loop()


def _run_forever() -> None:
    while True:
        # These stop the loop as well as the task that raised them.
        with suppress(SystemExit, KeyboardInterrupt):
            LOOP.run_forever()


threading.Thread(target=_run_forever, daemon=True).start()


def wait_for_turn() -> None:
    """Returns once the loop is free to run something new."""
    if asyncio.all_tasks(LOOP):
        turn = threading.Event()
        LOOP.call_soon_threadsafe(turn.set)
        turn.wait()


def wait_for(awaitable: Awaitable[T], check_caller: Callable[[], None]) -> T:
    """Returns the awaitable's result, or cancels it when check_caller raises."""

    async def run() -> T:
        return await awaitable

    task = asyncio.run_coroutine_threadsafe(run(), LOOP)
    try:
        while not futures.wait([task], CHECK_INTERVAL_SECONDS).done and not task.done():
            check_caller()
        return task.result()
    finally:
        task.cancel()


def iterate(source: AsyncIterator[T], check_caller: Callable[[], None]) -> Generator[T, None, None]:
    """Yields the source's items at the consumer's pace, or cancels it when check_caller raises."""
    handed_over: SimpleQueue[tuple[T] | None] = SimpleQueue()
    consumed = asyncio.Semaphore(0)

    # One task runs the whole source, so that its context variables and timeouts span its yields.
    async def produce() -> None:
        try:
            async for item in source:
                handed_over.put((item,))
                await consumed.acquire()
        finally:
            if isinstance(source, AsyncGenerator):
                await source.aclose()

    task = asyncio.run_coroutine_threadsafe(produce(), LOOP)
    task.add_done_callback(lambda _: handed_over.put(None))
    try:
        while True:
            try:
                parcel = handed_over.get(timeout=CHECK_INTERVAL_SECONDS)
            except Empty:
                check_caller()
                continue
            if parcel is None:
                return task.result()
            yield parcel[0]
            LOOP.call_soon_threadsafe(consumed.release)
    finally:
        task.cancel()
