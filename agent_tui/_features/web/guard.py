"""Which addresses may be reached. A name is resolved once, and the connection goes to the address that was judged."""

import asyncio
import re
import socket
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import httpx

from agent_tui._config.web import Place
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.text import one_line

Address = IPv4Address | IPv6Address
Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]

# In "localhost:3000", what follows the colon is a port, so what precedes it is no scheme.
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:(?![0-9]+(?:[/?#]|$))")
_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Older Pythons take the first for public. The second is Azure's host agent.
_NOT_PUBLIC = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))


async def _resolve(host: str) -> Sequence[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [str(entry[4][0]) for entry in found]


@dataclass(frozen=True)
class Network:
    """Every way out. Tests replace it."""

    resolve: Callable[[str], Awaitable[Sequence[str]]] = _resolve
    connect: Callable[[str, int], Awaitable[Streams]] = asyncio.open_connection
    transport: httpx.AsyncBaseTransport | None = None


def parse_url(text: str) -> httpx.URL:
    """Bring an address into the one spelling that cards show, rules match and requests use. Raises `ToolError`."""
    text = text.strip()
    bare = not _SCHEME.match(text)
    try:
        url = httpx.URL(f"https://{text.removeprefix('//')}" if bare else text)
        if url.scheme not in ("http", "https"):
            raise ValueError("only http and https are opened")
        if url.userinfo:
            raise ValueError("it holds a user name or a password")
        host = host_of(url)
        if not re.fullmatch(r"[a-z0-9_:.-]+", host) or not 0 < port_of(url) < 65536:
            raise ValueError("its host or port is not valid")
        address = literal(host)
        url = url.copy_with(host=str(address or host))
    except (httpx.InvalidURL, ValueError) as error:
        raise ToolError(f"{one_line(text)!r} cannot be opened: {error}.") from error
    return url.copy_with(scheme="http") if bare and (address or host == "localhost") else url


def host_of(url: httpx.URL) -> str:
    return url.raw_host.decode().lower().rstrip(".")


def port_of(url: httpx.URL) -> int:
    if url.port is not None:
        return url.port
    return 443 if url.scheme == "https" else 80


def literal(host: str) -> Address | None:
    """The address that a host spells out, in any of the ways that resolvers take, such as 0x7f.1."""
    with suppress(ValueError):
        return ip_address(host)
    with suppress(OSError, ValueError):
        return IPv4Address(socket.inet_aton(host))
    return None


def _meant(address: Address) -> Address:
    """The IPv4 address to which an IPv6 one leads, if it does."""
    if isinstance(address, IPv4Address):
        return address
    translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
    return address.ipv4_mapped or address.sixtofour or translated or address


def _is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        return address.is_global and address in _GLOBAL_UNICAST
    return address.is_global and not address.is_multicast and not any(address in each for each in _NOT_PUBLIC)


class Guard:
    """Keeps connections to public addresses, and to the private ones that the user has allowed."""

    def __init__(self, allow_private: Sequence[str], network: Network) -> None:
        self.network = network
        self._places = [Place.parse(text) for text in allow_private]

    def screen(self, url: httpx.URL) -> None:
        """Refuse what needs no look-up. A look-up already tells a stranger something, so it waits for approval."""
        if known := _known(host_of(url)):
            self._judge(host_of(url), port_of(url), known)

    async def addresses(self, host: str, port: int) -> list[str]:
        """Look up a host, and return the addresses that may be connected to. Raises `ToolError` if there is none."""
        try:
            found = _known(host) or [ip_address(each) for each in await self.network.resolve(host)]
        except (OSError, ValueError) as error:
            raise ToolError(f"The name {host} could not be looked up ({error}).") from error
        return self._judge(host, port, found)

    def _judge(self, host: str, port: int, found: Sequence[Address]) -> list[str]:
        def is_open(address: Address) -> bool:
            return _is_public(address) or any(place.covers(host, port, address) for place in self._places)

        if usable := [str(address) for address in dict.fromkeys(found) if is_open(_meant(address))]:
            return usable
        if not found:
            raise ToolError(f"The name {host} has no address.")
        what = f"{host} is" if literal(host) else f"{host} leads to {found[0]},"
        name = str(found[0]) if found[0].is_link_local else host  # such an address is allowed only by its number
        entry = f"[{name}]:{port}" if ":" in name else f"{name}:{port}"
        raise ToolError(
            f"Refused: {what} a private address. The user can allow it under [web] in the settings: "
            f'allow_private = ["{entry}"]'
        )


def _known(host: str) -> list[Address]:
    """The addresses of a host that needs no look-up."""
    if host == "localhost" or host.endswith(".localhost"):
        return [ip_address("127.0.0.1"), ip_address("::1")]
    address = literal(host)
    return [address] if address else []
