"""All traffic to model servers."""

import json
import os
import re
import ssl
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from typing import Any
from urllib.parse import urlsplit

import httpx

from agent_tui import __version__
from agent_tui._protocol.errors import ProviderError
from agent_tui._providers import clouds
from agent_tui._providers.credentials import put_key
from agent_tui._providers.endpoints import Endpoint, is_loopback
from agent_tui._providers.event_stream import EventParser, batched
from agent_tui._providers.faults import fault

DONE: dict[str, Any] = {"type": "[DONE]"}
_STALL_SECONDS = 300
_LOCAL_STALL_SECONDS = 900
_DECODER = json.JSONDecoder(parse_constant=lambda _: None)
_WANTS_OLDER_HEADER = re.compile(r"(?i)x-api-key\W+(header )?(is )?(required|missing)|(missing|no) \W?x-api-key")
"""The refusal of a gateway that does not yet take Anthropic's key as a bearer token."""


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
        self._key_header = _key_header(endpoint)
        self._client: httpx.AsyncClient | None = None
        # A model on a CPU may read a long prompt for many minutes.
        self._stall = endpoint.stall_seconds or (_LOCAL_STALL_SECONDS if is_loopback(endpoint.url) else _STALL_SECONDS)

    def _open(self) -> httpx.AsyncClient:
        if self._client is None:
            endpoint = self.endpoint
            headers = {"user-agent": f"agent-tui/{__version__}"}
            if endpoint.preset.wire == "anthropic":
                headers["anthropic-version"] = "2023-06-01"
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
        if self.endpoint.provider in clouds.CLOUDS:
            path = clouds.route(self.endpoint.provider, self.endpoint.preset.wire) + path
        path, _, query = path.partition("?")
        path = parts.path.removesuffix("/v1") + path[1:] if path.startswith("//") else parts.path + path
        return parts._replace(path=path, query="&".join(filter(None, (parts.query, query)))).geturl()

    async def signed(self, method: str, path: str, body: dict[str, Any] | None = None) -> httpx.Request:
        """Make a request, with the user's headers and the one credential."""
        endpoint = self.endpoint
        content = b""
        headers = {}
        if body is not None:
            content = json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
            headers["content-type"] = "application/json"
        request = self._open().build_request(method, self._url(path), content=content, headers=headers)
        request.headers.update(endpoint.headers)
        if endpoint.credentials:
            await endpoint.credentials.sign(request, self._key_header)
        elif endpoint.key:
            put_key(request, self._key_header, endpoint.key)
        return request

    async def _send(self, path: str, body: dict[str, Any] | None, seconds: float | None = None) -> httpx.Response:
        """Send a request, and once more if its credential can be put right. Without `seconds`, ask for a stream."""
        may_renew = True
        while True:
            request = await self.signed("POST" if body else "GET", path, body)
            if seconds is None:
                request.headers["accept"] = "text/event-stream"
            else:
                request.extensions["timeout"] = httpx.Timeout(seconds).as_dict()
            response = await self._open().send(request, stream=True)
            if response.is_success:
                return response
            async with aclosing(response):
                content = await response.aread()
            status = response.status_code
            error = Refused(fault(self.endpoint, status, _parse(content), response.headers), status)
            if not (may_renew and error.fault == "auth" and self._renew(error)):
                raise error
            may_renew = False

    def _renew(self, error: Refused) -> bool:
        """Change what a refusal of the credential calls for, and return whether there was anything."""
        if self.endpoint.key_source and self._key_header == "authorization" and _WANTS_OLDER_HEADER.search(str(error)):
            self._key_header = "x-api-key"
            return True
        if self.endpoint.credentials:
            self.endpoint.credentials.expire()
        return self.endpoint.credentials is not None

    async def get(self, path: str, seconds: float, body: dict[str, Any] | None = None) -> Any:
        """Fetch one JSON answer. With a `body`, the request is a POST."""
        with self._reaching(seconds):
            async with aclosing(await self._send(path, body, seconds)) as response:
                return _parse(await response.aread())

    async def events(self, path: str, body: dict[str, Any]) -> AsyncGenerator[Iterator[dict[str, Any]], None]:
        """The events in batches, each of which is to be gone through before the next is asked for.

        An event is a JSON object, with `DONE` for that marker. After an error event, its batch raises.
        """
        parser = EventParser(bare_lines=path.startswith("//api/"))
        with self._reaching():
            async with (
                aclosing(await self._send(path, body)) as response,
                aclosing(batched(response.aiter_bytes())) as chunks,
            ):
                self._heard = time.monotonic()
                async for chunk in chunks:
                    yield self._decoded(parser.feed(chunk))
                    if time.monotonic() - self._heard > self._stall:  # nothing but keep-alives is a stall too
                        raise httpx.ReadTimeout("")
                yield self._decoded(parser.finish())

    def _decoded(self, batch: list[bytes]) -> Iterator[dict[str, Any]]:
        for data in batch:
            event = DONE if data.strip() == b"[DONE]" else _parse(data)
            if not isinstance(event, dict):
                problem = f"{self.endpoint.url} sent something that is not a model's stream: {data[:80]!r}"
                raise ProviderError(f"{problem}. Check --base-url.", "broken")
            if event.get("type") != "ping":
                self._heard = time.monotonic()
            yield event  # even an error may carry usage
            if event.get("error") or event.get("object") == "error":
                raise fault(self.endpoint, 200, event)

    @contextmanager
    def _reaching(self, seconds: float | None = None) -> Iterator[None]:
        """Turn a failure of the network into a `ProviderError`. `seconds` is the time limit, if not a stream's."""
        url = self.endpoint.url
        try:
            yield
        except ssl.SSLError as error:  # after the handshake, httpx passes it on as it is
            raise _broken(url, error) from error
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError, httpx.InvalidURL, OSError) as error:
            fix = (
                "Start the server, or correct --base-url." if is_loopback(url) else "Check the network and --base-url."
            )
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                fix = "Add its authority to the system's certificates, or name that one's file in SSL_CERT_FILE."
            cause = str(error) or ("timed out" if isinstance(error, httpx.ConnectTimeout) else "connection lost")
            raise ProviderError(f"Cannot connect to {url} ({cause}). {fix}", "unreachable") from error
        except httpx.TimeoutException as error:
            limit = f"{seconds:g} s" if seconds else f"{self._stall:g} s (see stall_timeout)"
            raise ProviderError(f"{url} sent nothing for {limit}.", "stalled") from error
        except (ImportError, UnicodeError) as error:
            raise ProviderError(f"Cannot reach {url} through the proxy that is set: {error}", "rejected") from error
        except httpx.HTTPError as error:
            raise _broken(url, error) from error

    async def close(self) -> None:
        if self._client:
            await self._client.aclose()


def _broken(url: str, error: Exception) -> ProviderError:
    return ProviderError(f"The connection to {url} broke ({str(error) or type(error).__name__}).", "broken")


def _key_header(endpoint: Endpoint) -> str:
    """The header in which a vendor takes its key. What a command prints for Azure is an Entra token."""
    if endpoint.provider == "gemini":
        return "x-goog-api-key"
    if endpoint.provider == "azure" and endpoint.key:
        return "x-api-key" if endpoint.claude else "api-key"
    return "authorization"


def certificates() -> ssl.SSLContext:
    """The certificates to trust: those that the environment names, or else the system's and the public ones."""
    import certifi
    import truststore

    names = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
    if name := next(filter(os.environ.get, names), None):
        try:
            return ssl.create_default_context(cafile=os.environ[name], capath=os.environ.get("SSL_CERT_DIR") or None)
        except OSError as error:
            raise ProviderError(f"{name} does not name a file of certificates: {error}", "rejected") from error
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(certifi.where())  # a bare container has none of its own
    return context


def _parse(data: bytes) -> Any:
    """JSON, or else the text."""
    text = data.decode(errors="replace")
    try:
        return _DECODER.decode(text)
    except (ValueError, RecursionError):
        return text
