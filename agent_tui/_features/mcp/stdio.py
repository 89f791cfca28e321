"""A server that is a program. The SDK's own transport would let a wrapper's children outlive the agent."""

import asyncio
import json
import os
import shutil
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
from mcp.shared.message import SessionMessage
from mcp.types import PARSE_ERROR, ErrorData, JSONRPCError, jsonrpc_message_adapter

from agent_tui._features.mcp.definition import Launch
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.interfaces import Output
from agent_tui._protocol.text import byte_size, scrub_json
from agent_tui._system.piped_process import PipedProcess

MAX_MESSAGE_BYTES = 32_000_000
_GRACE_SECONDS = 0.5


@asynccontextmanager
async def stdio(
    launch: Launch, environment: Mapping[str, str], log: Output, lost: Callable[[str], None]
) -> AsyncIterator[tuple[Any, Any]]:
    """Run the server's program, and give the SDK a stream of messages in each direction.

    `log` gets its errors, and what it prints that is no message. `lost` is told why, if it ends by itself.
    """
    environment = {**environment, **launch.env}
    process = await PipedProcess.start(
        _command(launch, environment),
        cwd=Path(launch.cwd),
        environment=environment,
        errors=log,
        line_limit=MAX_MESSAGE_BYTES,
    )
    to_client, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, from_client = anyio.create_memory_object_stream[SessionMessage]()

    async def read() -> None:
        with to_client, suppress(anyio.BrokenResourceError):
            try:
                while line := await process.output.readline():
                    if message := _message(line):
                        await to_client.send(message)
                    else:
                        log.write(line)
                        await asyncio.sleep(0)  # a flood must not keep the loop to itself
            except ValueError:
                lost(f"it sent a message of over {byte_size(MAX_MESSAGE_BYTES)}")
                return
            await process.wait(_GRACE_SECONDS)
            lost(_ending(process))

    async def write() -> None:
        async for each in from_client:
            process.write(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

    async with AsyncExitStack() as stack:
        stack.push_async_callback(process.close, _GRACE_SECONDS)
        for stream in (to_client, incoming, outgoing, from_client):
            stack.callback(stream.close)
        for work in (read, write):
            stack.callback(asyncio.create_task(work()).cancel)
        yield incoming, outgoing


def _command(launch: Launch, environment: Mapping[str, str]) -> list[str]:
    if not os.path.isdir(launch.cwd):
        raise UsageError(f"its folder {launch.cwd} does not exist")
    name = os.path.join(launch.cwd, launch.command) if os.sep in launch.command else launch.command
    program = shutil.which(name, path=environment.get("PATH"))
    if program is None:
        hint = '; its arguments belong in "args"' if " " in launch.command else ""
        raise UsageError(f"there is no program {launch.command!r} to run{hint}")
    return [program, *launch.args]


def _message(line: bytes) -> SessionMessage | None:
    """Read a line of the server's output. None where it is no message."""
    with suppress(ValueError):
        return SessionMessage(jsonrpc_message_adapter.validate_json(line, by_name=False))
    value: Any = None
    with suppress(ValueError, RecursionError):  # text that was cut in the middle of a character
        value = json.loads(line.decode("utf-8-sig", "replace"))
        return SessionMessage(jsonrpc_message_adapter.validate_python(scrub_json(value), by_name=False))
    match value:
        case {"jsonrpc": _, "id": int(id) | str(id)} if "method" not in value and not isinstance(id, bool):
            # The request would otherwise wait out its time for an answer that has come.
            error = ErrorData(code=PARSE_ERROR, message="something that is neither a result nor an error")
            return SessionMessage(JSONRPCError(jsonrpc="2.0", id=id, error=error))
    return None


def _ending(process: PipedProcess) -> str:
    if not process.exited.done():
        return "it closed its output"
    status = process.exited.result()
    return f"it exited with status {status}" if status >= 0 else f"it was killed by signal {-status}"
