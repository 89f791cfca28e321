"""The `[web]` table of the settings."""

import re
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_network
from typing import Annotated, Literal

from msgspec import Meta, Struct

_PLACE = re.compile(r"(?:https?://)?(?:\[([0-9a-f:.]+)\]|([\w*.-]*[\w*])\.?)(?::([0-9]{1,5}))?/?")
_HIGHEST_PORT = 65535


@dataclass(frozen=True)
class Place:
    """An entry of `allow_private` or `sandbox_hosts`: a name's pattern or a network, on one port or on all."""

    where: str | IPv4Network | IPv6Network
    port: int | None = None

    @classmethod
    def parse(cls, text: str, setting: str = "allow_private") -> "Place":
        with suppress(ValueError):
            return cls(ip_network(text.strip(), strict=False))
        match = _PLACE.fullmatch(text.strip().lower())
        if not match or int(match[3] or 0) > _HIGHEST_PORT:
            raise ValueError(f"{text!r} in {setting} is not like localhost:3000, *.lan or 192.168.1.0/24")
        host = match[1] or match[2]
        port = int(match[3]) if match[3] else None
        with suppress(ValueError):
            return cls(ip_network(host), port)
        return cls(host, port)

    def covers(self, host: str, port: int, address: IPv4Address | IPv6Address) -> bool:
        """Whether this entry allows a connection to `host`, which resolved to `address`."""
        if self.port not in (None, port):
            return False
        if isinstance(self.where, str):
            # No name opens a link-local address, where clouds hand out their credentials.
            return fnmatchcase(host, self.where) and not address.is_link_local
        return address in self.where


class Search(Struct, frozen=True, forbid_unknown_fields=True):
    """The service that answers web searches."""

    service: Literal["searxng", "brave", "tavily"]
    url: str = ""
    api_key_env: str = ""

    def __post_init__(self) -> None:
        if (self.url or self.service == "searxng") and not re.match(r"https?://[^/\s]", self.url):
            raise ValueError(f'{self.service} needs its address, as in url = "http://localhost:8888"')

    @property
    def key_variable(self) -> str:
        """The environment variable that holds the service's key, or "" where it needs none."""
        if self.api_key_env:
            return self.api_key_env
        return "" if self.service == "searxng" else f"{self.service.upper()}_API_KEY"


class Web(Struct, frozen=True, forbid_unknown_fields=True):
    """What the web tools may reach, and their limits."""

    allow_private: tuple[str, ...] = ()
    max_mb: Annotated[float, Meta(gt=0, le=1000)] = 5
    timeout: Annotated[float, Meta(gt=0, le=3600)] = 30
    max_redirects: Annotated[int, Meta(ge=0)] = 5
    search: Search | None = None
    chromium: str = ""

    def __post_init__(self) -> None:
        for text in self.allow_private:
            Place.parse(text)
