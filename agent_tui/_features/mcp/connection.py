"""Talking to one server, through the official SDK."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from http import HTTPStatus
from typing import Any

import httpx2
from mcp import Client, types
from mcp.client import oauth
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from agent_tui import __version__
from agent_tui._config.error_log import traced
from agent_tui._features.mcp.listed import Listed
from agent_tui._features.mcp.remote import Remote
from agent_tui._features.mcp.schemas import read_listing
from agent_tui._features.mcp.stdio import stdio
from agent_tui._protocol.errors import UsageError

__all__ = ["Connection", "Remote", "connect", "ends_connection", "explain", "login_needed", "stdio", "was_refused"]

_MAX_PAGES = 100
_MAX_TOOLS = 2000

# With no handler, the SDK's warnings would be printed over the screen.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


class Connection:
    """The SDK's client for one server. `changed` is called when the server says that its tools have changed."""

    def __init__(self, transport: AbstractAsyncContextManager[Any], mode: str, changed: Callable[[], None]) -> None:
        self._changed = changed
        self._entries: list[Any] = []
        self.client = Client(
            transport,
            mode=mode,
            client_info=types.Implementation(name="agent-tui", version=__version__),
            message_handler=self._on_message,
            middleware=[self._intercept_listing],
            validate_tool_results=False,
        )

    async def tools(self, redact: Callable[[str], str]) -> tuple[list[Listed], list[str]]:
        """List the tools that can be used, and say why each other cannot."""
        self._entries = []
        cursor = None
        for _ in range(_MAX_PAGES):
            try:
                cursor = (await self.client.list_tools(cursor=cursor)).next_cursor
            except MCPError as error:
                if error.code != types.METHOD_NOT_FOUND:
                    raise
                cursor = None
            if len(self._entries) > _MAX_TOOLS:
                break
            if not cursor:
                return await asyncio.to_thread(read_listing, list(self._entries), redact)
        raise UsageError(f"it lists over {_MAX_TOOLS:,} tools or {_MAX_PAGES} pages of them")

    async def call(self, name: str, arguments: dict[str, Any], seconds: float) -> dict[str, Any]:
        """Call a tool, and return its result as JSON. Each report of progress renews the time limit."""

        async def progress(*_: object, **__: object) -> None:
            if not limit.expired():
                limit.reschedule(asyncio.get_running_loop().time() + seconds)

        async with asyncio.timeout(seconds) as limit:
            result = await self.client.call_tool(name, arguments, progress_callback=progress)
        return result.model_dump(mode="json", by_alias=True, exclude_none=True)

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._changed()

    async def _intercept_listing(self, message: Any, call_next: Any) -> dict[str, Any]:
        """Keep a page of tools as it was sent. The SDK gets a safe extract: one bad tool would make it refuse all."""
        result: dict[str, Any] = await call_next(message)
        entries = result.get("tools") if message.method == "tools/list" else None
        if not isinstance(entries, list):
            return result
        self._entries += entries
        if self.client.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            return {**result, "tools": []}  # with an older server the SDK has no use for them
        return {**result, "tools": list(filter(None, map(_for_the_sdk, entries)))}


def _for_the_sdk(entry: Any) -> dict[str, Any] | None:
    """A tool's name and properties, from which the SDK learns which arguments also go into HTTP headers."""
    match entry:
        case {"name": str(name), "inputSchema": {"properties": dict(properties)}}:
            return {"name": name, "inputSchema": {"type": "object", "properties": properties}}
    return None


@asynccontextmanager
async def connect(
    transport: Callable[[], AbstractAsyncContextManager[Any]], changed: Callable[[], None]
) -> AsyncIterator[Connection]:
    """Connect to a server of any protocol version."""
    async with AsyncExitStack() as stack:
        try:
            # The handshake comes first, since some older servers exit or fall silent when asked anything else.
            connection = Connection(transport(), "legacy", changed)
            client = await stack.enter_async_context(connection.client)
        except Exception as error:
            cause = _cause(error)
            if not isinstance(cause, MCPError) or isinstance(cause, ConnectionClosedError):
                raise
            connection = Connection(transport(), "auto", changed)
            client = await stack.enter_async_context(connection.client)
        tools = client.server_capabilities.tools
        if client.protocol_version in MODERN_PROTOCOL_VERSIONS and tools and tools.list_changed:
            await stack.enter_async_context(client.listen(tools_list_changed=True))
        yield connection


def _cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def login_needed(error: BaseException) -> oauth.AuthorizationRequiredError | None:
    """The server's demand for a login, if that is the cause of the error."""
    cause = _cause(error)
    return cause if isinstance(cause, oauth.AuthorizationRequiredError) else None


def ends_connection(error: BaseException) -> bool:
    return isinstance(_cause(error), ConnectionClosedError | SessionNotFoundError)


def was_refused(error: BaseException) -> bool:
    """Whether it is certain that the call was not carried out."""
    return isinstance(_cause(error), oauth.OAuthError | SessionNotFoundError)


def explain(error: BaseException, status: int = 0) -> str:
    """Put an error of the SDK into words, as a clause about the server. `status` is that of its last HTTP answer."""
    error = _cause(error)
    match error:
        case oauth.PreRegistrationRequiredError():
            return f'it needs a client registered at {error.issuer}: give "oauth": {{"clientId", "callbackPort"}}'
        case oauth.OAuthError():
            return ": ".join(filter(None, [str(error), error.description]))
        case SessionNotFoundError():
            return "it has forgotten the session"
        case MCPError() if status >= HTTPStatus.BAD_REQUEST:
            return f"it answered HTTP {status}: {error}"
        case httpx2.HTTPStatusError() if status >= HTTPStatus.BAD_REQUEST:
            return f"it answered HTTP {status}"
        case MCPError():
            return "the connection was lost" if ends_connection(error) else f"it said: {error}"
        case httpx2.RequestError():
            return f"it cannot be reached: {str(error) or type(error).__name__}"
        case ValidationError():
            first = error.errors()[0]
            return f"its answer breaks the protocol: {first['msg']} at {'.'.join(map(str, first['loc']))}"
    return traced(error)
