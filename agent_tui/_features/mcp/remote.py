"""A server at an address, and logging in to it."""

import asyncio
import os
import subprocess
import sys
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import cache
from typing import Any

import httpx2
from mcp.client import oauth
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from agent_tui import __version__
from agent_tui._config.home import Home, private_folder
from agent_tui._features.mcp.definition import Launch
from agent_tui._features.mcp.stdio import MAX_MESSAGE_BYTES
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.text import byte_size
from agent_tui._providers.endpoints import is_loopback
from agent_tui._providers.http import certificates
from agent_tui._store.redact import Redactor

_certificates = cache(certificates)


class Remote:
    """The HTTP transport to one server, and its OAuth login."""

    def __init__(self, launch: Launch, home: Home, redactor: Redactor) -> None:
        self.status = 0
        """The HTTP status of the server's last answer to a message, which the SDK's errors do not tell."""
        self._launch = launch
        self._home = home
        self._redactor = redactor
        self._issuer = ""
        self._uses_oauth = "authorization" not in map(str.lower, launch.headers)

    @asynccontextmanager
    async def transport(self) -> AsyncIterator[tuple[Any, Any]]:
        launch = self._launch
        client = await asyncio.to_thread(self._client)
        client.headers.update(launch.headers)
        client.event_hooks["response"].append(self._on_response)
        if self._uses_oauth:
            client.auth = self._auth()
        if launch.type == "sse":
            opened = sse_client(
                launch.url, httpx_client_factory=lambda *_, **__: client, max_sse_event_size=MAX_MESSAGE_BYTES
            )
            async with opened as streams:
                yield streams
        else:
            opened = streamable_http_client(launch.url, http_client=client, max_sse_event_size=MAX_MESSAGE_BYTES)
            async with client, opened as streams:
                yield streams

    async def log_in(self, challenge: oauth.Challenge | None, tell: Callable[[str], None]) -> None:
        """Log in through a browser. `tell` gets a message for the user, with the address that it is sent to."""

        async def open_url(url: str) -> None:
            tell(f"If no browser opens, go to {url}")
            threading.Thread(target=_browse, args=[url], daemon=True).start()

        if not self._uses_oauth:
            raise UsageError("its entry has an Authorization header, which takes the place of a login")
        await asyncio.to_thread(_certificates)  # loading them is slow, and must not stall the screen later
        await oauth.authorize_in_browser(self._auth(), challenge, open_url=open_url)

    async def log_out(self) -> None:
        await self._auth().delete_tokens()

    def _client(self) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers={"user-agent": f"agent-tui/{__version__}", "accept-encoding": "identity"},
            event_hooks={"response": [_limit]},
            timeout=httpx2.Timeout(30, read=None),  # a call has its own limit, and an event stream may be silent
            verify=_certificates(),
            trust_env=not is_loopback(self._launch.url),
        )

    def _auth(self, plain: bool = False) -> oauth.UserAuth:
        """Authentication that refreshes tokens, and never opens a browser. `plain` ignores the entry's `oauth`."""
        app = oauth.OAuthApp(
            "agent-tui",
            store=oauth.FileOAuthStore(private_folder(self._home.data / "mcp-logins"), encryption_key=None),
            server_settings=None if plain else self._settings,
            http_client_factory=self._client,
        )
        return app.auth(self._launch.url, user_id="local")

    async def _settings(self, _: oauth.AuthContext) -> oauth.ServerSettings:
        given = self._launch.oauth
        client = None
        if given.client_id:
            self._issuer = self._issuer or (await self._auth(plain=True).discover()).authorization_server.issuer
            client = oauth.RegisteredClient(
                issuer=self._issuer, client_id=given.client_id, client_secret=given.client_secret or None
            )
        fixed = f"http://localhost:{given.callback_port}/callback" if given.callback_port else None
        return oauth.ServerSettings(client=client, redirect_uri=fixed, allow_fixed_redirect_uri=bool(fixed))

    async def _on_response(self, response: httpx2.Response) -> None:
        # The token is a secret from here on, in case the server repeats it.
        self._redactor.learn(response.request.headers.get("authorization", "").split()[-1:])
        if response.request.method == "POST" or self._launch.type == "sse":
            self.status = response.status_code


class _Limited(httpx2.AsyncByteStream):
    """A response's body, which fails once it grows past the limit for a message."""

    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for piece in self._stream:
            size += len(piece)
            if size > MAX_MESSAGE_BYTES:
                raise UsageError(f"it sent a message of over {byte_size(MAX_MESSAGE_BYTES)}")
            yield piece

    async def aclose(self) -> None:
        await self._stream.aclose()


async def _limit(response: httpx2.Response) -> None:
    """Limit the size of an answer. The SDK does so for the events of a stream, but reads any other answer whole."""
    is_events = response.headers.get("content-type", "").lower().startswith("text/event-stream")
    if isinstance(response.stream, httpx2.AsyncByteStream) and not is_events:
        response.stream = _Limited(response.stream)


def _browse(url: str) -> None:
    """Open a browser from a process of its own and without TERM, so that none takes over or writes on our terminal."""
    environment = {name: value for name, value in os.environ.items() if name != "TERM"}
    quiet = subprocess.DEVNULL
    command = [sys.executable, "-I", "-m", "webbrowser", "-t", url]
    subprocess.run(command, env=environment, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)
