"""A harness's process, and JSON-RPC with it: one object a line, in both directions."""

import asyncio
import json
import re
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from agent_tui._features.harness.errors import CallError, HarnessError
from agent_tui._protocol import strict_json
from agent_tui._protocol.text import byte_size, one_line
from agent_tui._system.piped_process import PipedProcess
from agent_tui._system.process import Collected
from agent_tui._system.threads import stop_all

MAX_FRAME_BYTES = 64_000_000
_LAST_LINES = 8
Frame = dict[str, Any]


class Peer:
    """A running harness. `on_request` gets each of its requests, and sees to it that `answer` is called."""

    def __init__(self, on_request: Callable[["Peer", Frame], None]) -> None:
        self.broken: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        """What it did that ended it, as the rest of a sentence."""
        self.last_frame = time.monotonic()
        self._on_request = on_request
        self._errors = Collected(4000)
        self._open: dict[int, asyncio.Future[Frame]] = {}
        self._sent = 0

    async def start(self, command: Sequence[str], cwd: Path, environment: Mapping[str, str]) -> None:
        self._process = await PipedProcess.start(
            command, cwd=cwd, environment=environment, errors=self._errors, line_limit=MAX_FRAME_BYTES
        )
        self._reading = asyncio.create_task(self._read())

    def send(self, method: str, params: Frame) -> asyncio.Future[Frame]:
        """Send a request. The future gets the reply, if one ever comes."""
        self._sent += 1
        reply: asyncio.Future[Frame] = asyncio.get_running_loop().create_future()
        self._open[self._sent] = reply
        self._write({"id": self._sent, "method": method, "params": params})
        return reply

    async def request(self, method: str, params: Frame, seconds: float) -> Any:
        """Send a request, and return its result. Raises `HarnessError` if it is refused or late."""
        reply = self.send(method, params)
        await self.wait(reply, seconds=seconds)
        if not reply.done():
            self.abandon(f"did not answer {method} within {seconds:g} s")
            raise self.failure()
        if "error" in reply.result():
            raise HarnessError(f"The harness refused {method}: {error_message(reply.result())}")
        return reply.result()["result"]

    async def wait(self, *others: asyncio.Future[Any], seconds: float) -> None:
        """Wait until one of the futures is done, the harness is broken or the time is up."""
        await asyncio.wait([*others, self.broken], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)

    def answer(self, request: Frame, result: Any) -> None:
        if isinstance(result, CallError):
            error = {"code": -32000, "message": str(result), "data": {"code": result.code, "fatal": result.fatal}}
            self._write({"id": request["id"], "error": error})
        else:
            self._write({"id": request["id"], "result": result})

    def abandon(self, why: str) -> None:
        """Kill the harness. The first reason stands."""
        if not self.broken.done():
            self.broken.set_result(why)
        self._process.kill()

    def failure(self) -> HarnessError:
        """The error for a broken harness, with the end of what it printed."""
        printed = self._errors.tail.decode(errors="replace").splitlines()
        # Node and the JVM put the cause above their stack, which would push it out of view.
        lines = [line for line in printed if line.strip() and not re.match(r"\s+at ", line)]
        said = "".join(f"\n  {one_line(line, 300)}" for line in lines[-_LAST_LINES:])
        ending = f" Its standard error ends:{said}" if said else ""
        return HarnessError(f"The harness {self.broken.result()}.{ending}")

    async def close(self, seconds: float = 0) -> None:
        """End the harness's input, which tells it to exit, and stop it after so long."""
        await self._process.close(seconds)
        await stop_all([self._reading])
        self.abandon("was stopped")

    def _write(self, frame: Frame) -> None:
        if self._process.input.get_write_buffer_size() > MAX_FRAME_BYTES:
            self.abandon("has stopped reading its input")
        elif not self._process.input.is_closing():
            self.last_frame = time.monotonic()
            # ASCII alone, since some readers of lines also break at U+2028.
            self._process.write(json.dumps({"jsonrpc": "2.0", **frame}, separators=(",", ":")).encode() + b"\n")

    async def _read(self) -> None:
        while not self.broken.done():
            if why := await self._read_line():
                self.abandon(why)
            else:
                await asyncio.sleep(0)  # a flood must not freeze the screen

    async def _read_line(self) -> str | None:
        """Read and take one line. Returns why the harness cannot go on, if it cannot."""
        try:
            line = await self._process.output.readline()
        except ValueError:
            return f"wrote a line of more than {byte_size(MAX_FRAME_BYTES)}"
        if not line:
            status = await asyncio.shield(self._process.exited)
            await asyncio.shield(self._process.gone)  # by then all of its standard error has come
            return f"exited with status {status}" if status >= 0 else f"died of signal {-status}"
        if not line.strip() or self.broken.done():
            return None
        if problem := self._take(line):
            shown = one_line(line[:800].decode(errors="replace").strip())
            return f"wrote {problem}: `{shown}`. Standard output is for frames alone"
        return None

    def _take(self, line: bytes) -> str | None:
        """Hand a frame to whoever waits for it, or return what is wrong with it."""
        try:
            frame = strict_json.loads(line.decode("utf-8-sig"), 2 * strict_json.MAX_DEPTH)
        except ValueError:
            return "a line that is not JSON"
        if not isinstance(frame, dict) or frame.get("jsonrpc") != "2.0" or type(frame.get("id")) not in (int, str):
            return "a line that is not a JSON-RPC 2.0 frame with an id"
        self.last_frame = time.monotonic()
        if "method" in frame:
            self._on_request(self, frame)
        elif frame["id"] not in self._open:
            return "a reply to no open request"
        elif frame.get("error") is None and "result" not in frame:
            return "a reply with neither a result nor an error"
        else:
            kind = "result" if frame.get("error") is None else "error"
            self._open.pop(frame["id"]).set_result({kind: frame[kind]})
        return None


def error_message(reply: Frame) -> str:
    error = reply["error"]
    return str(error.get("message", error) if isinstance(error, dict) else error)[:2000]


def size_of(value: Any) -> int:
    return len(msgspec.json.encode(value))
