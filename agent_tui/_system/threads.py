"""Work in threads and tasks, and what a cancel does to it."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

T = TypeVar("T")


async def finish(work: Awaitable[T]) -> T:
    """Await something that must not be left half done. A cancellation takes effect once it is over."""
    task = asyncio.ensure_future(work)
    cancelled = False
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            cancelled = True
    if cancelled:
        task.exception()  # retrieved, so that asyncio does not log it
        raise asyncio.CancelledError
    return task.result()


async def in_thread(work: Callable[[], T]) -> T:
    """Run `work` to its end in a thread."""
    return await finish(asyncio.to_thread(work))


async def stop_all(tasks: Iterable[asyncio.Future[Any]]) -> None:
    """Cancel tasks, and wait until they have ended."""
    tasks = list(tasks)
    for task in tasks:
        task.cancel()
    await finish(asyncio.gather(*tasks, return_exceptions=True))


async def eventually(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call somebody else's function, which may be async, or may block."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    value = await asyncio.to_thread(function, *args, **kwargs)
    return await value if inspect.isawaitable(value) else value


async def within(seconds: float, work: Awaitable[T]) -> T:
    """Await `work`, or raise `TimeoutError` after so many seconds.

    In Python 3.11, `asyncio.wait_for` loses a cancel that comes just as the work ends.
    """
    async with asyncio.timeout(seconds):
        return await work
