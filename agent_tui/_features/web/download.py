"""Reading one address over HTTP, within the limits."""

import asyncio
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

import httpx

from agent_tui import __version__
from agent_tui._config.web import Web
from agent_tui._features.web.guard import Guard, host_of, parse_url, port_of
from agent_tui._protocol.errors import ToolError
from agent_tui._providers.http import certificates

HEADERS = {"user-agent": f"agent-tui/{__version__}", "accept-encoding": "gzip"}
_ACCEPT = "text/markdown, text/html;q=0.9, */*;q=0.8"
_CONNECT_SECONDS = 8
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


@dataclass(frozen=True)
class Download:
    """A page that was read. `url` is where the redirects ended, and `cut` says that there was more than the limit."""

    url: httpx.URL
    response: httpx.Response
    body: bytes
    cut: bool


@asynccontextmanager
async def reaching(host: str, seconds: float) -> AsyncIterator[None]:
    """Turn network errors into a `ToolError`. One deadline covers everything, so a slow drip cannot hold a call."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise ToolError(f"{host} did not finish within {seconds:g} s (see timeout under [web]).") from None
    except (httpx.HTTPError, httpx.InvalidURL, zlib.error) as error:
        raise ToolError(f"{host} could not be read ({str(error) or type(error).__name__}).") from error


async def read_body(response: httpx.Response, settings: Web) -> tuple[bytes, bool]:
    """Read a body up to the limit, and say whether there was more.

    It is unpacked here, since httpx would unpack a whole chunk however large it grows.
    """
    most = int(settings.max_mb * 1_000_000)
    body = bytearray()
    packing = response.headers.get("content-encoding", "").strip().lower()
    if packing in ("br", "zstd", "compress") or "," in packing:
        raise ToolError(f"The server packed its answer as {packing}, which was not asked for.")
    unpacker = zlib.decompressobj(_GZIP_OR_ZLIB) if packing in ("gzip", "x-gzip", "deflate") else None
    async for chunk in response.aiter_raw():
        body += unpacker.decompress(chunk, most + 1 - len(body)) if unpacker else chunk
        if len(body) > most or (unpacker and unpacker.eof):
            break
    return bytes(body[:most]), len(body) > most


async def download(
    url: httpx.URL, guard: Guard, settings: Web, before_leaving: Callable[[httpx.URL], Awaitable[None]]
) -> Download:
    """Read a page, following redirects. `before_leaving` raises if one to another host is not to be followed."""
    hosts = {host_of(url)}
    async with reaching(host_of(url), settings.timeout):
        for _ in range(settings.max_redirects + 1):
            async with _get(url, guard) as response:
                if not response.has_redirect_location:
                    body, cut = await read_body(response, settings)
                    return Download(url, response, body, cut)
            url = parse_url(str(url.join(response.headers["location"])))
            guard.screen(url)
            if host_of(url) not in hosts:
                await before_leaving(url)
                hosts.add(host_of(url))
    raise ToolError(f"It redirects more than {settings.max_redirects} times (see max_redirects under [web]).")


@asynccontextmanager
async def _get(url: httpx.URL, guard: Guard) -> AsyncIterator[httpx.Response]:
    """Send one GET to an address that the guard has judged, so that nothing resolves the host again.

    The certificate is still checked for the host.
    """
    addresses = await guard.addresses(host_of(url), port_of(url))
    verify = await asyncio.to_thread(certificates) if url.scheme == "https" else False
    headers = {**HEADERS, "accept": _ACCEPT, "host": url.netloc.decode()}
    extensions = {"sni_hostname": host_of(url), "timeout": {"connect": _CONNECT_SECONDS}}
    async with guard.network.transport or httpx.AsyncHTTPTransport(verify=verify) as transport:
        for address in addresses:
            request = httpx.Request("GET", url.copy_with(host=address), headers=headers, extensions=extensions)
            try:
                response = await transport.handle_async_request(request)
                break
            except (httpx.ConnectError, httpx.ConnectTimeout):
                if address == addresses[-1]:
                    raise
        try:
            yield response
        finally:
            await response.aclose()
