"""What the browser's pages may do. Each request is judged before it is sent, and each connection before it is made."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from agent_tui._features.web.guard import Guard, Streams
from agent_tui._protocol.errors import ToolError, describe
from agent_tui._protocol.text import one_line
from agent_tui._system.threads import within

_READS = ("GET", "HEAD", "OPTIONS")
_BEACONS = ("Ping", "CSPViolationReport")
"""Kinds of request that no user means to send. They are dropped without a note, during a submission too."""
_MAX_NOTES = 8
_CONNECT_SECONDS = 8
_NAMING_SECONDS = 5
"""How long a connection waits for a page to ask for its host."""


@dataclass
class Traffic:
    """Judges the browser's requests and connections, and keeps notes for the model on what was stopped."""

    guard: Guard
    denies: Callable[[str], str | None]
    """Gives the reason why policy closes a host, if it does."""
    admits: Callable[[str], Awaitable[bool]]
    """Says whether a tab may go to an address on a new host without asking."""
    redacted: Callable[[str], str]
    hosts: set[str] = field(default_factory=set)
    """Those that the user has let the browser open."""
    submitting: bool = False
    """An approved submission is under way."""
    _notes: list[str] = field(default_factory=list)
    _named: dict[str, asyncio.Event] = field(default_factory=dict)

    def brief(self, text: str, limit: int = 200) -> str:
        """A page's words, redacted first: a secret that is cut in two would no longer be recognised."""
        return one_line(self.redacted(text), limit)

    def note(self, text: str) -> None:
        if text not in self._notes and len(self._notes) < _MAX_NOTES:
            self._notes.append(text)

    def take_notes(self) -> list[str]:
        notes = self._notes
        self._notes = []
        return notes

    def expect(self, url: str) -> None:
        """Let connections to this address's host be made, since a page wants it."""
        self._named.setdefault(host_in(url), asyncio.Event()).set()

    async def passes(self, request: dict[str, Any], kind: str, moves_a_tab: bool) -> bool:
        """Whether a request may be sent."""
        url = request["url"]
        if not url.startswith(("http:", "https:")):
            return not url.startswith("file:")
        method = request["method"]
        sends = method not in _READS
        host = host_in(url)
        shown = self.brief(url, 300)
        if why := self.denies(host):
            self.note(f"{host} is closed by {why}.")
            return False
        if sends and kind in _BEACONS:
            return False
        if sends and not self.submitting:
            self.note(f"Not sent: {method} {shown}. If it is needed, do the action again with submit=true.")
            return False
        if moves_a_tab and host not in self.hosts and not await self.admits(url):
            self.note(f"Not followed, as it is another host: {shown}. browser_open asks the user.")
            return False
        if sends:
            self.note(f"Sent: {method} {shown}.")
        self.expect(url)
        return True

    async def connect(self, host: str, port: int) -> Streams | None:
        """Connect to a host, if a page has asked for it. So Chromium's own services reach nobody."""
        try:  # it connects ahead of a request, and a WebSocket's announcement may come second
            await within(_NAMING_SECONDS, self._named.setdefault(host, asyncio.Event()).wait())
        except TimeoutError:
            return None
        try:
            if why := self.denies(host):
                raise ToolError(f"{host} is closed by {why}.")
            *others, last = await self.guard.addresses(host, port)
            for address in others:
                with suppress(OSError):
                    return await within(_CONNECT_SECONDS, self.guard.network.connect(address, port))
            return await within(_CONNECT_SECONDS, self.guard.network.connect(last, port))
        except ToolError as error:
            self.note(str(error))
        except OSError as error:
            self.note(f"No connection to {host}:{port} ({describe(error)}).")
        return None


def host_in(url: str) -> str:
    """The host of an address that the browser has spelt."""
    try:
        return (urlsplit(url).hostname or "").rstrip(".")
    except ValueError:
        return ""
