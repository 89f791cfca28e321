"""The HTTP proxy through which sandboxed commands reach the outside. It never opens TLS."""

import asyncio
import os
import re
import socket
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from http import HTTPStatus
from ipaddress import ip_address
from typing import Protocol
from urllib.parse import SplitResult, unquote, urlsplit

from agent_tui._system import addresses
from agent_tui._system.addresses import Address
from agent_tui._system.sandbox.relay import dial, pump

HEAD_BYTES = 65_536
HEAD_SECONDS = 3
_UPSTREAM_SECONDS = 60
_METHOD_SO_FAR = re.compile(rb"[A-Z]{1,20}(?: |\Z)")
_REQUEST_LINE = re.compile(r"([A-Z]+) ([!-~]+) (HTTP/1\.[01])")
_HEADER = re.compile(r"([\w!#$%&'*+.^`|~-]+):[ \t]*([^\r\n\0]*)")
_HOST = re.compile(r"(?=.{1,253}\Z)(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}")
_NOT_PASSED_ON = ("host", "connection", "keep-alive", "proxy-connection", "proxy-authorization")
_LOCAL = "localhost,127.0.0.1,::1,0.0.0.0,.localhost"


class Refusal(Exception):
    """A request is not carried out. The message goes to the client."""

    def __init__(self, message: str, status: HTTPStatus = HTTPStatus.FORBIDDEN) -> None:
        super().__init__(message)
        self.status = status


class Access(Protocol):
    """Decides where one command may connect. Its methods raise `Refusal`."""

    async def admit(self, host: str, port: int) -> None:
        """Judge a host by its name. This comes first, since a look-up already tells a stranger something."""

    async def resolve(self, host: str, port: int) -> Sequence[Address]:
        """Return the addresses of an admitted host that may be connected to."""

    def connected(self, host: str, port: int) -> None:
        """Note that a connection was made."""

    def failed(self, why: str) -> None:
        """Note that an admitted host could not be reached."""


def variables(port: int, java_options: str) -> dict[str, str]:
    """Return the variables that send programs to the proxy. `java_options` are those that the user has set."""
    address = f"http://127.0.0.1:{port}"
    found = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "GRPC_PROXY"), address) | {"NO_PROXY": _LOCAL}
    found |= {name.lower(): value for name, value in found.items()}
    # npm and Yarn prefer their own settings, which may name the user's proxy.
    found |= dict.fromkeys(("npm_config_proxy", "npm_config_https_proxy", "CARGO_HTTP_PROXY", "PIP_PROXY"), address)
    found |= dict.fromkeys(("YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"), address)
    java = [f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}" for scheme in ("http", "https")]
    java.append("-Daether.connector.http.useSystemProperties=true")  # for Maven 3.9
    return found | {"NODE_USE_ENV_PROXY": "1", "JAVA_TOOL_OPTIONS": " ".join([java_options, *java]).strip()}


@dataclass(frozen=True)
class _Request:
    """The head of a request to the proxy."""

    method: str
    host: str
    port: int
    path: str
    version: str
    headers: list[tuple[str, str]]
    body_bytes: int | None
    """How much may follow it: None for a tunnel or a body in chunks."""

    @property
    def is_tunnel(self) -> bool:
        return self.method == "CONNECT"

    def head(self, upstream: SplitResult | None) -> bytes:
        """Return it as the server, or the user's own proxy, is to get it: for the host that was judged."""
        authority = addresses.with_port(self.host, self.port)
        if self.is_tunnel:
            lines = [f"CONNECT {authority} HTTP/1.1", f"Host: {authority}"]
        else:
            authority = authority.removesuffix(":80")
            target = f"http://{authority}{self.path}" if upstream else self.path
            lines = [f"{self.method} {target} {self.version}", f"Host: {authority}", "Connection: close"]
            lines += [f"{name}: {value}" for name, value in self.headers if name.lower() not in _NOT_PASSED_ON]
        if upstream and upstream.username:
            login = unquote(f"{upstream.username}:{upstream.password or ''}")
            lines.append(f"Proxy-Authorization: Basic {b64encode(login.encode()).decode()}")
        return "\r\n".join([*lines, "", ""]).encode("latin-1")


async def serve(client: socket.socket, access: Access) -> None:
    """Carry out the one request of a connection."""
    loop = asyncio.get_running_loop()
    try:
        request, early = await _read_request(client)
        await access.admit(request.host, request.port)
        upstream = _users_proxy(request)
        far = await _connect(request, upstream, access)
    except Refusal as refusal:
        await loop.sock_sendall(client, _response(refusal))
        return
    with far:
        access.connected(request.host, request.port)
        if request.is_tunnel:
            await loop.sock_sendall(client, b"HTTP/1.1 200 Connection established\r\n\r\n")
        else:
            await loop.sock_sendall(far, request.head(upstream))
        # What follows the body would be a further request, to a host that nobody has judged.
        early = early[: request.body_bytes]
        await loop.sock_sendall(far, early)
        await pump(client, far, None if request.body_bytes is None else request.body_bytes - len(early))


def _response(refusal: Refusal) -> bytes:
    body = f"agent-tui's sandbox: {refusal}\n".encode()
    head = f"HTTP/1.1 {refusal.status.value} {refusal.status.phrase}\r\nContent-Length: {len(body)}\r\n"
    return f"{head}Content-Type: text/plain; charset=utf-8\r\nConnection: close\r\n\r\n".encode() + body


async def _read_request(client: socket.socket) -> tuple[_Request, bytes]:
    """Return a request's head, and what came with it."""
    data = b""
    try:
        async with asyncio.timeout(HEAD_SECONDS):
            while not (end := re.search(rb"\r?\n\r?\n", data)):
                if len(data) >= HEAD_BYTES:
                    raise Refusal("the request's head is too long.", HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE)
                more = await asyncio.get_running_loop().sock_recv(client, HEAD_BYTES)
                data += more
                first, newline, _ = data.partition(b"\n")
                if not more or not _METHOD_SO_FAR.match(data) or (newline and b" HTTP/1." not in first):
                    raise ValueError("it is not HTTP")
        return _parse(data[: end.start()].decode("latin-1")), data[end.end() :]
    except TimeoutError:
        raise Refusal("the request's head did not end.", HTTPStatus.REQUEST_TIMEOUT) from None
    except ValueError as error:
        raise Refusal(f"this is no request for a proxy: {error}.", HTTPStatus.BAD_REQUEST) from None


def _parse(head: str) -> _Request:
    first, *rest = re.split(r"\r?\n", head)
    line = _REQUEST_LINE.fullmatch(first)
    matches = [_HEADER.fullmatch(each) for each in rest]
    if line is None or not all(matches):
        raise ValueError("a line of it is malformed")
    headers = [(match[1], match[2]) for match in matches if match]
    method, target, version = line.groups()
    is_tunnel = method == "CONNECT"
    url = urlsplit(f"//{target}" if is_tunnel else target)
    port = url.port if is_tunnel or url.port is not None else 80
    host = (url.hostname or "").rstrip(".")
    address = addresses.literal(host)
    if not port or "%" in host or not (address or _HOST.fullmatch(host)) or not (is_tunnel or url.scheme == "http"):
        raise ValueError("it needs CONNECT HOST:PORT, or a whole http:// address")
    return _Request(
        method=method,
        host=str(address or host),
        port=port,
        path=(url.path or "/") + (f"?{url.query}" if url.query else ""),
        version=version,
        headers=headers,
        body_bytes=None if is_tunnel else _body_bytes(headers),
    )


def _body_bytes(headers: list[tuple[str, str]]) -> int | None:
    if any(name.lower() == "transfer-encoding" for name, _ in headers):
        return None
    length, *others = [value.strip() for name, value in headers if name.lower() == "content-length"] or ["0"]
    if others or not length.isdecimal():
        raise ValueError("its length is not valid")
    return int(length)


def _users_proxy(request: _Request) -> SplitResult | None:
    """Return the proxy that the user's environment names for a request, if any."""
    from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

    proxies = getproxies_environment()
    text = proxies.get("https" if request.is_tunnel else "http") or proxies.get("all")
    is_local = any(address.is_loopback for address in addresses.known(request.host))
    if not text or is_local or proxy_bypass_environment(f"{request.host}:{request.port}", proxies):
        return None
    return urlsplit(text if "://" in text else f"http://{text}")


async def _connect(request: _Request, upstream: SplitResult | None, access: Access) -> socket.socket:
    try:
        if upstream:
            return await _through(upstream, request)
        return await dial(await access.resolve(request.host, request.port), request.port)
    except (OSError, ValueError) as error:
        way = " through the user's proxy" if upstream else ""
        why = f"{request.host} is allowed, but could not be reached{way} ({_cause(error)})."
        access.failed(why)
        raise Refusal(why, HTTPStatus.BAD_GATEWAY) from error


def _cause(error: OSError | ValueError) -> str:
    if isinstance(error, OSError) and error.errno and error.errno > 0:
        return os.strerror(error.errno)
    return str(error) or "it did not answer"


async def _through(upstream: SplitResult, request: _Request) -> socket.socket:
    """Connect to the user's own proxy, which looks the host up itself, and have it open the tunnel if one is wanted."""
    if upstream.scheme != "http" or not upstream.hostname:
        raise ValueError("only an http:// proxy can be used from the sandbox")
    if request.body_bytes is None and not request.is_tunnel:
        raise ValueError("a body over plain HTTP needs a Content-Length there")
    found = addresses.known(upstream.hostname) or map(ip_address, await addresses.system_resolve(upstream.hostname))
    far = await dial(list(found), upstream.port or 80)
    try:
        if request.is_tunnel:
            await _open_tunnel(far, request.head(upstream))
    except BaseException:
        far.close()
        raise
    return far


async def _open_tunnel(far: socket.socket, head: bytes) -> None:
    loop = asyncio.get_running_loop()
    await loop.sock_sendall(far, head)
    answer = b""
    async with asyncio.timeout(_UPSTREAM_SECONDS):
        while not answer.endswith((b"\r\n\r\n", b"\n\n")):
            more = await loop.sock_recv(far, 1)  # what follows the head belongs to the client
            if not more or len(answer) > HEAD_BYTES:
                raise ValueError("it gave no answer")
            answer += more
    if not re.match(rb"HTTP/1\.[01] 2", answer):
        raise ValueError(f"it answered {answer.splitlines()[0][:80].decode('latin-1')!r}")
