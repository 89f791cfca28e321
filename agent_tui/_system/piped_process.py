"""A child process that the agent talks to through its standard input and output."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from agent_tui._protocol.interfaces import Output
from agent_tui._system.process import Process
from agent_tui._system.threads import finish


class PipedProcess(Process):
    """A supervised process with a pipe in each direction. Make one with `start`, and always `close` it."""

    is_part_of_call = False
    input: asyncio.WriteTransport
    """Its standard input. Writing never blocks, and closing sends what is still buffered first."""
    output: asyncio.StreamReader
    """Its standard output. `readline` raises `ValueError` for a line that is longer than the limit."""
    _reading: asyncio.ReadTransport

    @classmethod
    async def start(
        cls, command: Sequence[str], *, cwd: Path, environment: Mapping[str, str], errors: Output, line_limit: int
    ) -> Self:
        """Start the command, with its standard error going to `errors`.

        A program that does not exist exits with status 127, as in a shell. A missing `cwd` raises `OSError`.
        """
        their_input, our_output = os.pipe()
        our_input, their_output = os.pipe()
        with ExitStack() as on_failure:
            writing = on_failure.enter_context(open(our_output, "wb", buffering=0))
            reading = on_failure.enter_context(open(our_input, "rb", buffering=0))
            try:
                process = cls(command, cwd, environment, errors, stdin=their_input, stdout=their_output)
            finally:
                os.close(their_input)
                os.close(their_output)
            on_failure.pop_all()
        # What it left running would keep its output open, and a reader would never see the end.
        process.exited.add_done_callback(lambda _: process.kill())
        process.output = asyncio.StreamReader(line_limit)

        async def connect() -> None:
            loop = asyncio.get_running_loop()
            protocol = asyncio.StreamReaderProtocol(process.output)
            process.input, _ = await loop.connect_write_pipe(asyncio.Protocol, writing)
            process._reading, _ = await loop.connect_read_pipe(lambda: protocol, reading)

        try:
            await finish(connect())
        except asyncio.CancelledError:
            await process.close()
            raise
        return process

    def write(self, data: bytes) -> None:
        """Send bytes to its input. Once that is closed, they are dropped."""
        if not self.input.is_closing():
            self.input.write(data)

    async def close(self, grace_seconds: float = 0) -> None:
        """Close its input, give it so long to exit by itself, and then end it and all that it started.

        A cancellation takes effect once that is done. Closing twice does no harm.
        """
        await finish(self._close(grace_seconds))

    async def _close(self, grace_seconds: float) -> None:
        self.input.close()
        if grace_seconds:
            await self.wait(grace_seconds)
        await self.stop()
        if self.input.get_write_buffer_size():
            self.input.abort()
        self._reading.close()
        await asyncio.sleep(0)  # the transports close their pipes on the loop's next round
