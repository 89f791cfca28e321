"""Reading a stream of server-sent events in batches, since waking for each token costs more than drawing it."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator

from agent_tui._protocol.errors import ProviderError

_BATCH_SECONDS = 0.025
_GATHERING_SECONDS = 0.001
_UNBATCHED_READS = 20
"""The first reads of a stream are never delayed, so that a reply begins to show at once."""
_FLOOD_BYTES = 32_000
"""A stream that brings this much at once has no need of a pause."""
_MAX_EVENT_BYTES = 32 << 20


class _Reader:
    """Reads ahead in a task of its own. Only so is it known when all that has arrived has been read."""

    def __init__(self, chunks: AsyncIterator[bytes]) -> None:
        self.buffer = bytearray()
        self.has_news = asyncio.Event()
        """Set when there is more in `buffer`, or the stream has ended."""
        self.taken = asyncio.Event()
        """Set when `buffer` is emptied. A full one stops the reading until then."""
        self.has_paused = False
        """Whether the last read from the socket was followed by a pause, to let more arrive."""
        self._chunks = chunks

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        has_waited = asyncio.Event()
        loop.call_soon(has_waited.set)
        reads = 0
        last_read = 0.0
        read_bytes = 0
        try:
            async for chunk in self._chunks:
                if has_waited.is_set():  # the loop has run, so this came from the socket and not from a buffer
                    reads += 1
                    is_fast = reads > _UNBATCHED_READS and loop.time() - last_read < _BATCH_SECONDS
                    # The read after a pause has all that piled up, which must not wait for another.
                    self.has_paused = is_fast and not self.has_paused and read_bytes < _FLOOD_BYTES
                    if self.has_paused:
                        await asyncio.sleep(_BATCH_SECONDS)
                    last_read = loop.time()
                    read_bytes = 0
                    has_waited.clear()
                    loop.call_soon(has_waited.set)
                read_bytes += len(chunk)
                self.buffer += chunk
                self.has_news.set()
                if len(self.buffer) > _FLOOD_BYTES:
                    self.taken.clear()
                    await self.taken.wait()
        finally:
            self.has_news.set()


async def batched(chunks: AsyncIterator[bytes]) -> AsyncGenerator[bytes, None]:
    """Join the chunks that arrive together, and let those of a fast stream pile up. It must be closed."""
    reader = _Reader(chunks)
    reading = asyncio.create_task(reader.run())
    try:
        while reader.buffer or not reading.done():
            if not reader.buffer:
                reader.has_news.clear()
                await reader.has_news.wait()
            if reader.has_paused:
                await asyncio.sleep(_GATHERING_SECONDS)  # for the read that follows the pause
            batch = bytes(reader.buffer)
            reader.buffer.clear()
            reader.taken.set()
            if batch:
                yield batch
        reading.result()
    finally:
        reading.cancel()
        await asyncio.gather(reading, return_exceptions=True)


class EventParser:
    """Finds the data of each server-sent event. Only LF ends a line.

    With `bare_lines`, each line of JSON is an event.
    """

    def __init__(self, *, bare_lines: bool) -> None:
        self._bare_lines = bare_lines
        self._rest = bytearray()
        self._data = bytearray()
        self._stray = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        """Return the events that a chunk completes."""
        self._rest += chunk
        if len(self._rest) + len(self._data) + len(self._stray) > _MAX_EVENT_BYTES:
            raise ProviderError("The server sent an event of over 32 MB.", "rejected")
        if b"\n" not in chunk:
            return []
        *lines, rest = bytes(self._rest).split(b"\n")
        self._rest = bytearray(rest)
        return list(filter(None, map(self._take, lines)))

    def finish(self) -> list[bytes]:
        """Return a last event that has no blank line after it, and then, as one, the lines that were part of none.

        A server may answer with a bare JSON body.
        """
        return list(filter(None, [self._take(bytes(self._rest)), self._take(b""), bytes(self._stray)]))

    def _take(self, line: bytes) -> bytes | None:
        line = line.removesuffix(b"\r")
        if self._bare_lines and line.startswith(b"{"):
            return line
        if line.startswith(b"data:"):
            self._data += line[5:].removeprefix(b" ") + b"\n"
        elif not line:
            event = bytes(self._data[:-1])
            self._data.clear()
            return event
        elif not line.startswith((b":", b"event:", b"id:", b"retry:")):
            self._stray += line
        return None
