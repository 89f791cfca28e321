"""All traffic to model servers: the client, and reading a stream of server-sent events."""

import asyncio
import json
import os
import ssl
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import httpx

from agent_tui import __version__
from agent_tui._protocol.errors import ProviderError
from agent_tui._providers.endpoints import Endpoint, is_loopback
from agent_tui._providers.faults import fault

DONE: dict[str, Any] = {"type": "[DONE]"}
_BATCH_SECONDS = 0.03
_UNBATCHED_READS = 20
"""The first reads of a stream are never delayed, so that a reply begins to show at once."""
_STALL_SECONDS = 300
_LOCAL_STALL_SECONDS = 900
_DECODER = json.JSONDecoder(parse_constant=lambda _: None)
_MAX_EVENT_BYTES = 32 << 20


class Refused(ProviderError):
    """A refusal with its status, for providers that can fix the request and try again."""

    def __init__(self, error: ProviderError, status: int) -> None:
        super().__init__(str(error), error.fault, error.retry_after, error.window)
        self.status = status


class Connection:
    """The HTTP client for one endpoint, which raises every failure as a `ProviderError`.

    `transport` replaces the network, in tests.
    """

    def __init__(self, endpoint: Endpoint, transport: httpx.AsyncBaseTransport | None = None) -> None:
        self.endpoint = endpoint
        self._transport = transport
        self._heard = 0.0
        self._client: httpx.AsyncClient | None = None
        # A model on a CPU may read a long prompt for many minutes.
        self._stall = endpoint.stall_seconds or (_LOCAL_STALL_SECONDS if is_loopback(endpoint.url) else _STALL_SECONDS)

    def _open(self) -> httpx.AsyncClient:
        if self._client is None:
            endpoint = self.endpoint
            headers = {"user-agent": f"agent-tui/{__version__}"}
            if endpoint.key and endpoint.preset.wire == "gemini":
                headers["x-goog-api-key"] = endpoint.key
            elif endpoint.key:
                headers["authorization"] = f"Bearer {endpoint.key}"
            if endpoint.preset.wire == "anthropic":
                headers["anthropic-version"] = "2023-06-01"
                if endpoint.key:
                    headers["x-api-key"] = endpoint.key
            local = is_loopback(endpoint.url)
            self._client = httpx.AsyncClient(
                headers=headers,
                timeout=httpx.Timeout(self._stall, connect=10),
                transport=self._transport,
                # This machine needs no proxy, and plain HTTP to it no certificates, which are slow to load.
                trust_env=not local,
                verify=False if local and endpoint.url.startswith("http:") else certificates(),
            )
        return self._client

    def _url(self, path: str) -> str:
        """The full address of a path. One that starts with `//` lies beside the address's `/v1`, not below it."""
        parts = urlsplit(self.endpoint.url)
        path, _, query = path.partition("?")
        path = parts.path.removesuffix("/v1") + path[1:] if path.startswith("//") else parts.path + path
        return parts._replace(path=path, query="&".join(filter(None, (parts.query, query)))).geturl()

    async def get(self, path: str, seconds: float, body: dict[str, Any] | None = None) -> Any:
        """Fetch one JSON answer. With a `body`, the request is a POST."""
        with self._reaching():
            response = await self._open().request(
                "POST" if body else "GET", self._url(path), json=body, timeout=seconds
            )
        self._check(response)
        return _parse(response.content)

    async def events(self, path: str, body: dict[str, Any]) -> AsyncGenerator[dict[str, Any], None]:
        """Each event's JSON object, with `DONE` for that marker. An error event is raised."""
        content = json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
        headers = {"content-type": "application/json", "accept": "text/event-stream"}
        with self._reaching():
            async with self._open().stream("POST", self._url(path), content=content, headers=headers) as response:
                if not response.is_success:
                    await response.aread()
                    self._check(response)
                self._heard = time.monotonic()
                chunks = self._watched(_batched(response.aiter_bytes()))
                async for data in _event_data(chunks, bare_lines=path.startswith("//api/")):
                    event = DONE if data.strip() == b"[DONE]" else _parse(data)
                    if not isinstance(event, dict):
                        raise ProviderError(
                            f"{self.endpoint.url} sent something that is not a model's stream: {data[:80]!r}. "
                            "Check --base-url.",
                            "broken",
                        )
                    if event.get("type") != "ping":
                        self._heard = time.monotonic()
                    yield event  # even an error may carry usage
                    if event.get("error") or event.get("object") == "error":
                        raise fault(self.endpoint, 200, event)

    async def _watched(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """Time out a stream of nothing but keep-alives, which has stalled as surely as a silent one."""
        async for chunk in chunks:
            yield chunk
            if time.monotonic() - self._heard > self._stall:
                raise httpx.ReadTimeout("")

    def _check(self, response: httpx.Response) -> None:
        if not response.is_success:
            status = response.status_code
            raise Refused(fault(self.endpoint, status, _parse(response.content), response.headers), status)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        url = self.endpoint.url
        try:
            yield
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError, httpx.InvalidURL, OSError) as error:
            fix = (
                "Start the server, or correct --base-url." if is_loopback(url) else "Check the network and --base-url."
            )
            raise ProviderError(f"Cannot connect to {url} ({error or 'timed out'}). {fix}", "unreachable") from error
        except httpx.TimeoutException as error:
            raise ProviderError(f"{url} sent nothing for {self._stall:g} s (see stall_timeout).", "stalled") from error
        except (ImportError, UnicodeError) as error:
            raise ProviderError(f"Cannot reach {url} through the proxy that is set: {error}", "rejected") from error
        except httpx.HTTPError as error:
            raise ProviderError(
                f"The connection to {url} broke ({error or type(error).__name__}).", "broken"
            ) from error

    async def close(self) -> None:
        if self._client:
            await self._client.aclose()


def certificates() -> ssl.SSLContext:
    """The certificates to trust: those that the environment names, or else httpx's own."""
    names = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
    if name := next(filter(os.environ.get, names), None):
        try:
            return ssl.create_default_context(cafile=os.environ[name], capath=os.environ.get("SSL_CERT_DIR") or None)
        except OSError as error:
            raise ProviderError(f"{name} does not name a file of certificates: {error}", "rejected") from error
    return httpx.create_ssl_context()


def _parse(data: bytes) -> Any:
    """JSON, or else the text."""
    text = data.decode(errors="replace")
    try:
        return _DECODER.decode(text)
    except (ValueError, RecursionError):
        return text


async def _batched(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Let the tokens of a fast stream pile up, since waking for each one costs more than drawing it."""
    loop = asyncio.get_running_loop()
    waited = asyncio.Event()
    reads = 0
    last = 0.0
    loop.call_soon(waited.set)
    async for chunk in chunks:
        yield chunk
        if waited.is_set():  # the loop has run, so this came from the socket and not from a buffer
            reads += 1
            if reads > _UNBATCHED_READS and len(chunk) < 32_000 and loop.time() - last < _BATCH_SECONDS:
                await asyncio.sleep(_BATCH_SECONDS)
            last = loop.time()
            waited.clear()
            loop.call_soon(waited.set)


async def _event_data(chunks: AsyncIterator[bytes], bare_lines: bool) -> AsyncIterator[bytes]:
    """The data of each server-sent event, also of a last one that has no blank line after it. Only LF ends a line.

    With `bare_lines`, each line of JSON is an event. Other lines that are no part of an event come last, as one:
    a server may answer with a bare JSON body.
    """
    rest = bytearray()
    data = bytearray()
    stray = bytearray()

    def take(line: bytes) -> bytes | None:
        if bare_lines and line.startswith(b"{"):
            return line
        if line.startswith(b"data:"):
            data.extend(line[5:].removeprefix(b" ") + b"\n")
        elif not line:
            event = bytes(data[:-1])
            data.clear()
            return event
        elif not line.startswith((b":", b"event:", b"id:", b"retry:")):
            stray.extend(line)
        return None

    async for chunk in chunks:
        rest += chunk
        if len(rest) + len(data) + len(stray) > _MAX_EVENT_BYTES:
            raise ProviderError("The server sent an event of over 32 MB.", "rejected")
        if b"\n" in chunk:
            *lines, rest = rest.split(b"\n")
            for line in lines:
                if event := take(bytes(line).removesuffix(b"\r")):
                    yield event
    for last in (take(bytes(rest).removesuffix(b"\r")), take(b""), bytes(stray)):
        if last:
            yield last
