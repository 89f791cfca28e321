"""The protocol's methods. The library routes and validates them, over our own channel."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, cast

from acp import PROTOCOL_VERSION, Agent, RequestError, schema
from acp.agent.router import build_agent_router
from acp.connection import Connection

from agent_tui import __version__
from agent_tui._config.settings import Config, Start, load_config
from agent_tui._features.mcp.feature import add_servers
from agent_tui._features.registry import open_session
from agent_tui._frontends.serve.acp.thread import Thread
from agent_tui._frontends.serve.channel import BadFrame, Channel
from agent_tui._protocol.errors import AgentError, UsageError, describe
from agent_tui._protocol.events import Notice
from agent_tui._protocol.text import one_line
from agent_tui._session.store import list_sessions

# The error codes of JSON-RPC.
_PARSE_ERROR = -32700
_INVALID_REQUEST = -32600
_INVALID_PARAMS = -32602
_INTERNAL_ERROR = -32603

_WIND_UP_SECONDS = 30


async def converse(config: Config, channel: Channel) -> int:
    """Serve until the editor closes its end, which stops every turn."""
    server = _Server(config, channel)
    try:
        await server.connection.main_loop()
    finally:
        await server.connection.close()
        await asyncio.gather(*(thread.close() for thread in server.threads.values()))
    return 0


class _Transport:
    """Carries the library's messages over a channel, and answers those that are not JSON-RPC."""

    def __init__(self, channel: Channel, threads: dict[str, Thread]) -> None:
        self.unannounced: dict[str, Thread] = {}
        """New sessions. Each begins once the editor has been told its id, before which it would drop updates."""
        self._channel = channel
        self._threads = threads
        self._unanswered = 0

    async def send(self, message: dict[str, Any]) -> None:
        self._channel.post(message)
        if "method" not in message:
            self._unanswered -= 1
        result = message.get("result") or {}
        if thread := self.unannounced.pop(result.get("sessionId", ""), None):
            thread.begin()

    async def receive(self) -> dict[str, Any] | None:
        while True:
            try:
                message = await self._channel.receive()
            except BadFrame as error:
                self._refuse(None, _PARSE_ERROR, str(error))
                continue
            if message is None:
                await self._wind_up()
                return None
            if _is_call(message):
                if "id" in message:
                    self._unanswered += 1
                return message
            if _is_response(message):
                if not isinstance(message.get("error", {}), dict):
                    message["error"] = {}  # The library takes an error for an object without checking.
                return message
            self._refuse(message.get("id"), _INVALID_REQUEST, "That is no JSON-RPC request or response.")

    async def _wind_up(self) -> None:
        """Wait until every request has its response, which for a prompt is that it was cancelled."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_WIND_UP_SECONDS):
                while self._unanswered:
                    for thread in self._threads.values():
                        thread.remote.cancel()
                    await asyncio.sleep(0.05)

    def _refuse(self, request: object, code: int, text: str) -> None:
        known = request if type(request) in (str, int) else None
        self._channel.post({"jsonrpc": "2.0", "id": known, "error": {"code": code, "message": text}})

    async def close(self) -> None:
        """Do nothing, since the channel outlives the connection."""


def _is_call(message: dict[str, Any]) -> bool:
    """Whether a message is a request or a notification."""
    return isinstance(message.get("method"), str) and type(message.get("id")) not in (bool, list, dict)


def _is_response(message: dict[str, Any]) -> bool:
    return "method" not in message and "id" in message and ("result" in message or "error" in message)


class _Server:
    """The agent's side of the protocol. The public methods are the protocol's, under the library's names."""

    def __init__(self, config: Config, channel: Channel) -> None:
        self.threads: dict[str, Thread] = {}
        self._config = config
        self._channel = channel
        self._transport = _Transport(channel, self.threads)
        self._takes_token_usage = False
        self._router = build_agent_router(cast(Agent, self))
        self.connection = Connection(self._dispatch, self._transport, listening=False)

    async def _dispatch(self, method: str, params: Any, is_notification: bool) -> Any:
        try:
            return await self._router(method, params, is_notification)
        except (AgentError, OSError) as error:
            code = _INVALID_PARAMS if isinstance(error, UsageError) else _INTERNAL_ERROR
            raise RequestError(code, describe(error)) from error
        except RequestError:
            if not is_notification:  # The protocol says to ignore an unknown notification.
                raise
            return None

    async def initialize(
        self, client_capabilities: schema.ClientCapabilities | None = None, **_: Any
    ) -> schema.InitializeResponse:
        if client_capabilities and client_capabilities.session:
            self._takes_token_usage = client_capabilities.session.token_usage is not None
        return schema.InitializeResponse(
            protocol_version=PROTOCOL_VERSION,
            agent_info=schema.Implementation(name="agent-tui", version=__version__),
            auth_methods=[],
            agent_capabilities=schema.AgentCapabilities(
                load_session=not self._config.start.ephemeral,
                prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
                mcp_capabilities=schema.McpCapabilities(http=True, sse=True),
                session_capabilities=schema.SessionCapabilities(
                    list=schema.SessionListCapabilities(),
                    resume=schema.SessionResumeCapabilities(),
                    close=schema.SessionCloseCapabilities(),
                    additional_directories=schema.SessionAdditionalDirectoriesCapabilities(),
                ),
            ),
        )

    async def new_session(self, **request: Any) -> schema.NewSessionResponse:
        thread = await self._open(**request)
        self._transport.unannounced[thread.id] = thread
        return schema.NewSessionResponse(session_id=thread.id, modes=thread.modes)

    async def load_session(self, **request: Any) -> schema.LoadSessionResponse:
        thread = await self._open(**request)
        thread.begin(replay=True)
        return schema.LoadSessionResponse(modes=thread.modes)

    async def resume_session(self, **request: Any) -> schema.ResumeSessionResponse:
        thread = await self._open(**request)
        thread.begin()
        return schema.ResumeSessionResponse(modes=thread.modes)

    async def close_session(self, session_id: str, **_: Any) -> None:
        thread = self._thread(session_id)
        await thread.close()
        self.threads.pop(session_id, None)

    async def list_sessions(self, cwd: str | None = None, **_: Any) -> schema.ListSessionsResponse:
        folder = None if cwd is None else _folder(cwd)
        entries = await asyncio.to_thread(list_sessions, self._config.home, folder)
        found = [
            schema.SessionInfo(
                session_id=entry.id,
                cwd=cwd or str(entry.folder),
                title=entry.title,
                updated_at=datetime.fromtimestamp(entry.updated, UTC).isoformat(timespec="seconds"),
            )
            for entry in entries
            if entry.folder.is_absolute()
        ]
        return schema.ListSessionsResponse(sessions=found)

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> None:
        self._thread(session_id).set_mode(mode_id)

    async def prompt(self, session_id: str, prompt: list[Any], **_: Any) -> schema.PromptResponse:
        return await self._thread(session_id).prompt(prompt)

    async def cancel(self, session_id: str, **_: Any) -> None:
        if thread := self.threads.get(session_id):
            thread.remote.cancel()

    def _thread(self, name: str) -> Thread:
        if name not in self.threads:
            raise UsageError(f"The session {one_line(name, 80)} is not open. Load it, or start a new one.")
        return self.threads[name]

    async def _open(
        self,
        cwd: str,
        session_id: str | None = None,
        mcp_servers: Sequence[Any] | None = None,
        additional_directories: Sequence[str] | None = None,
        **_: Any,
    ) -> Thread:
        """Open a new session, or the saved one of `session_id`, with the editor's folders and MCP servers."""
        config = self._config_for(cwd, session_id, additional_directories or ())
        earlier = self.threads.get(session_id or "")
        if earlier and earlier.remote.session.config.folder == config.folder:
            await self.close_session(earlier.id)  # Only now, so that a faulty request leaves it open.
        entries = {each.name: _entry(each) for each in mcp_servers or ()}
        servers = {name: entry for name, entry in entries.items() if entry}
        extensions = [lambda opened: add_servers(opened.context, servers)] if servers else []
        session = await open_session(config, attended=True, extensions=extensions)
        for name in entries.keys() - servers.keys():
            session.notices.append(Notice(f"The MCP server {name} is left out: its transport is unknown.", "warning"))
        thread = Thread(
            session_id or session.id,
            session,
            channel=self._channel,
            connection=self.connection,
            takes_token_usage=self._takes_token_usage,
        )
        self.threads[thread.id] = thread
        return thread

    def _config_for(self, cwd: str, session_id: str | None, more_folders: Sequence[str]) -> Config:
        """The settings of the editor's folder, under the options that the server was started with."""
        folder = _folder(cwd)
        given = self._config
        if session_id is not None and given.start.ephemeral:
            raise UsageError("With --ephemeral, no saved session is opened.")
        folders = list(given.options.get("folders", []))
        folders += [str(_folder(each)) for each in more_folders]
        start = Start(resume=session_id, ephemeral=given.start.ephemeral)
        return load_config(given.home, folder, {**given.options, "folders": folders}, start)


def _folder(name: str) -> Path:
    if not (Path(name).is_absolute() and Path(name).is_dir()):
        raise UsageError(f"{one_line(name)} is not the absolute path of a folder.")
    return Path(name).resolve()


def _entry(server: object) -> dict[str, Any] | None:
    """An editor's MCP server as an entry of an `mcpServers` file, or None if its transport is unknown."""
    match server:
        case schema.McpServerStdio():
            environment = {each.name: each.value for each in server.env}
            return {"command": server.command, "args": server.args, "env": environment}
        case schema.HttpMcpServer() | schema.SseMcpServer():
            headers = {each.name: each.value for each in server.headers}
            return {"type": server.type, "url": server.url, "headers": headers}
    return None
