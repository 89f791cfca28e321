"""`agent-tui serve mcp`: gated loops, the ledger and evidence, for other agents."""

import asyncio
import functools
import os
import signal
from collections.abc import Awaitable, Callable
from typing import Any

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from agent_tui import __version__
from agent_tui._config.settings import Config
from agent_tui._frontends.serve.mcp_loops import Loops
from agent_tui._frontends.serve.mcp_records import Records
from agent_tui._protocol.errors import AgentError, describe
from agent_tui._protocol.text import scrub, scrub_json

Handler = Callable[..., Awaitable[dict[str, Any]]]
_INSTRUCTIONS = (
    "A loop repeats a runner on a scratch copy until an independent gate passes. Call preview_loop, show the user what "
    "it will execute, then pass its confirmation to run_loop. Only the status DONE means that the work is done."
)


def _with_tool_errors(handler: Handler) -> Handler:
    """Raise a handler's errors as `ToolError`, since the SDK hides the message of any other."""

    @functools.wraps(handler)
    async def call(*arguments: Any, **named: Any) -> dict[str, Any]:
        try:
            return dict(scrub_json(await handler(*arguments, **named)))
        except (AgentError, OSError) as error:
            raise ToolError(scrub(describe(error))) from error

    return call


def build(loops: Loops, records: Records) -> MCPServer:
    """The server with its tools. A read-only one leaves out those that run a loop's programs."""
    server = MCPServer("agent-tui", instructions=_INSTRUCTIONS, version=__version__, log_level="WARNING")
    reading: list[Handler] = [
        loops.list_loops,
        loops.list_gates,
        loops.preview_loop,
        loops.lint_loop,
        loops.list_runs,
        loops.read_run,
        records.list_sessions,
        records.read_ledger,
        records.read_evidence,
    ]
    executing: list[Handler] = [] if loops.config.settings.read_only else [loops.run_loop, loops.prove_seed_fails]
    for handler in (*reading, *executing):
        reads = handler in reading
        hints = ToolAnnotations(read_only_hint=reads, destructive_hint=not reads, open_world_hint=not reads)
        description = " ".join((handler.__doc__ or "").split())
        server.add_tool(_with_tool_errors(handler), description=description, annotations=hints)
    return server


def serve(config: Config) -> int:
    """Serve another agent over standard input and output, and return the exit status."""
    loops = Loops(config)

    async def stop() -> None:
        await loops.stop()
        os._exit(1)  # The SDK reads its input in a thread, which no cancellation reaches.

    async def run() -> None:
        stopping: list[asyncio.Task[None]] = []  # The event loop holds its tasks only weakly.
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, lambda: stopping.append(asyncio.create_task(stop())))
        try:
            await build(loops, Records(config)).run_stdio_async()
        finally:
            await loops.stop()

    asyncio.run(run())
    return 0
