"""JSON values, one a line, over two file descriptors."""

import asyncio
import json
import os
import queue
import signal
import sys
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from agent_tui._protocol import strict_json
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.text import byte_size, scrub_json

MAX_BYTES = 32_000_000
_BLOCK = 1 << 16
_LINES_AHEAD = 4
_FLUSH_SECONDS = 2


class BadFrame(UsageError):
    """A line that cannot be read. The next one can."""


class Channel:
    """A connection that carries one JSON object on each line.

    Threads do the waiting, so a pipe, a socket, a terminal or a file will do, and a slow peer never stalls the loop.
    It owns both descriptors. `on_lost` is called if the peer stops reading.
    """

    def __init__(self, source: int, sink: int) -> None:
        self.on_lost: Callable[[], None] = lambda: None
        self._loop = asyncio.get_running_loop()
        self._incoming: asyncio.Queue[bytes | BadFrame | None] = asyncio.Queue()
        self._outgoing: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        # The reader stays only a few lines ahead, so that a fast peer cannot fill our memory.
        self._room = threading.Semaphore(_LINES_AHEAD)
        self._written = asyncio.Event()
        for work, descriptor in ((self._read, source), (self._write, sink)):
            os.set_blocking(descriptor, True)
            threading.Thread(target=work, args=(descriptor,), daemon=True).start()

    async def receive(self) -> dict[str, Any] | None:
        """The next object, or None at the end of input. Raises `BadFrame`."""
        line = await self._incoming.get()
        self._room.release()
        if isinstance(line, BadFrame):
            raise line
        return None if line is None else _decode(line)

    def post(self, message: dict[str, Any]) -> None:
        """Queue a message. It is ASCII with no lone surrogate, which strict parsers and line splitters can take."""
        self._outgoing.put(json.dumps(scrub_json(message), default=str).encode() + b"\n")

    async def close(self) -> None:
        """Close the output, once all that was posted is written."""
        self._outgoing.put(None)
        await self._written.wait()

    def _call(self, function: Callable[[], object]) -> None:
        """Have the event loop call a function. This is for the two threads."""
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(function)

    def _read(self, source: int) -> None:
        line = bytearray()

        def end_line() -> None:
            if len(line) > MAX_BYTES:
                self._deliver(BadFrame(f"The line is longer than {byte_size(MAX_BYTES)}."))
            elif line.strip():
                self._deliver(bytes(line))
            line.clear()

        with suppress(OSError):
            while block := os.read(source, _BLOCK):
                for index, piece in enumerate(block.split(b"\n")):
                    if index > 0:
                        end_line()
                    if len(line) <= MAX_BYTES:  # The rest of a line that is too long is dropped.
                        line += piece
        end_line()
        os.close(source)
        self._call(partial(self._incoming.put_nowait, None))

    def _deliver(self, line: bytes | BadFrame) -> None:
        self._room.acquire()
        self._call(partial(self._incoming.put_nowait, line))

    def _write(self, sink: int) -> None:
        try:
            while (line := self._outgoing.get()) is not None:
                rest = memoryview(line)
                while rest:
                    written = os.write(sink, rest)
                    rest = rest[written:]
        except OSError:
            self._call(lambda: self.on_lost())  # Looked up late, since it is set after this thread starts.
        os.close(sink)
        self._call(self._written.set)


def _decode(line: bytes) -> dict[str, Any]:
    try:
        value = strict_json.loads(line.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise BadFrame(f"The line is not UTF-8: see byte {error.start + 1}.") from error
    except ValueError as error:
        raise BadFrame(f"The line is not JSON. Write one object on each line, in UTF-8. {error}") from error
    if not isinstance(value, dict):
        raise BadFrame("The line is not a JSON object.")
    return value


def over_stdio(converse: Callable[[Channel], Awaitable[int]]) -> int:
    """Run a server until it returns, a signal comes or the peer stops reading; the last two cancel it.

    From here on, whatever else prints, in this process or a child, reaches standard error, and reads nothing.
    """
    sys.stdout.flush()
    source = os.dup(0)
    sink = os.dup(1)
    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.dup2(2, 1)
    os.close(nothing)

    async def run() -> int:
        channel = Channel(source, sink)
        serving = asyncio.ensure_future(converse(channel))
        closing: asyncio.Task[None] | None = None

        def stop() -> None:
            if closing:
                closing.cancel()
            elif not serving.cancelling():  # A second cancel would cut the closing of the session short.
                serving.cancel()

        channel.on_lost = stop
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, stop)
        await asyncio.wait([serving])
        closing = asyncio.create_task(channel.close())
        await asyncio.wait([closing], timeout=_FLUSH_SECONDS if serving.cancelled() else None)
        return 1 if serving.cancelled() else serving.result()

    return asyncio.run(run())
