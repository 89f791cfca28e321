"""Which addresses may be reached. A name is resolved once, and the connection goes to the address that was judged."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from ipaddress import ip_address

import httpx

from agent_tui._config.web import Place
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.text import one_line
from agent_tui._system.addresses import Address, is_public, known, literal, meant, system_resolve

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]

# In "localhost:3000", what follows the colon is a port, so what precedes it is no scheme.
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:(?![0-9]+(?:[/?#]|$))")


@dataclass(frozen=True)
class Network:
    """How names are looked up and connections are made. Tests replace it."""

    resolve: Callable[[str], Awaitable[Sequence[str]]] = system_resolve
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


class Guard:
    """Keeps connections to public addresses, and to the private ones that the user has allowed."""

    def __init__(self, allow_private: Sequence[str], network: Network) -> None:
        self.network = network
        self._places = [Place.parse(text) for text in allow_private]

    def screen(self, url: httpx.URL) -> None:
        """Refuse what needs no look-up. A look-up already tells a stranger something, so it waits for approval."""
        if found := known(host_of(url)):
            self._judge(host_of(url), port_of(url), found)

    async def addresses(self, host: str, port: int) -> list[str]:
        """Look up a host, and return the addresses that may be connected to. Raises `ToolError` if there is none."""
        try:
            found = known(host) or [ip_address(each) for each in await self.network.resolve(host)]
        except (OSError, ValueError) as error:
            raise ToolError(f"The name {host} could not be looked up ({error}).") from error
        return self._judge(host, port, found)

    def _judge(self, host: str, port: int, found: Sequence[Address]) -> list[str]:
        def is_open(address: Address) -> bool:
            return is_public(address) or any(place.covers(host, port, address) for place in self._places)

        if usable := [str(address) for address in dict.fromkeys(found) if is_open(meant(address))]:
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
