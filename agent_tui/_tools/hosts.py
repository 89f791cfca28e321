"""Which hosts a sandboxed command may reach: by the settings, by rules, and by asking while its connection waits."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from ipaddress import ip_address

from agent_tui._config.rules import Rule
from agent_tui._config.web import Place
from agent_tui._policy.policy import Policy
from agent_tui._protocol.commands import Answer
from agent_tui._protocol.events import Card
from agent_tui._protocol.text import count
from agent_tui._system import addresses
from agent_tui._system.addresses import Address, is_public, meant, with_port
from agent_tui._system.sandbox.proxy import Refusal

RULE = "sandbox_host"
LOCALHOST = "localhost"

ONCE = "Once, for this command"
SESSION = "For this session"
PROJECT = "Always in this project"
EVERY_HOST = "Every host, for this command"

_MOST_REPORTED = 5
_MOST_LISTED = 20


def _label(host: str, port: int) -> str:
    return host if port == 443 and host != LOCALHOST else with_port(host, port)


def _matches(place: Place, host: str, port: int) -> bool:
    """Whether an entry names a host. All ways to spell this machine are one."""
    if place.port not in (None, port):
        return False
    if isinstance(place.where, str):
        return place.where == LOCALHOST if host == LOCALHOST else fnmatchcase(host, place.where)
    return any(address in place.where for address in addresses.known(host))


def _places(rules: Iterable[Rule]) -> list[Place]:
    found = []
    for rule in rules:
        if rule.tool == RULE:
            with suppress(ValueError):
                found.append(Place.parse(rule.pattern or "*"))
    return found


class Hosts:
    """The hosts that settings and rules allow or deny to all commands. `ask` returns None if nobody can be asked."""

    def __init__(self, policy: Policy, ask: Callable[[Card], Awaitable[Answer | None]]) -> None:
        self.policy = policy
        self.ask = ask
        self.one_at_a_time = asyncio.Lock()
        """Held while a host is asked about, since the answer may cover those that wait."""
        self._listed = [Place.parse(text) for text in policy.settings.sandbox_hosts]

    def allows(self, host: str, port: int) -> bool:
        return any(_matches(place, host, port) for place in (*self._listed, *_places(self.policy.allow)))

    def denies(self, host: str, port: int) -> bool:
        return any(_matches(place, host, port) for place in _places(self.policy.deny))

    def names(self, host: str, port: int, address: Address) -> bool:
        """Whether a host is allowed even at this private address: by its name in the settings, or by the address."""
        if any(place.where != "*" and place.covers(host, port, address) for place in self._listed):
            return True
        if address.is_loopback:
            return self.allows(LOCALHOST, port)
        numbered = [place for place in _places(self.policy.allow) if not isinstance(place.where, str)]
        return any(place.covers(host, port, address) for place in numbered)

    def local_ports(self) -> list[int]:
        """Return the ports of this machine that are allowed by their number."""
        ports = {place.port for place in (*self._listed, *_places(self.policy.allow)) if place.port}
        return [port for port in ports if self.allows(LOCALHOST, port) and not self.denies(LOCALHOST, port)]


class CommandHosts:
    """The hosts of one command: what the user has said of them, and what came of it. It is the proxy's `Access`."""

    def __init__(self, hosts: Hosts, command: str) -> None:
        self._hosts = hosts
        self._command = command
        self._every_host = False
        self._allowed: set[tuple[str, int]] = set()
        self._refused: dict[tuple[str, int], str] = {}
        self._look_ups: dict[str, Sequence[Address]] = {}
        self._looking_up = asyncio.Lock()
        self._reached: dict[str, None] = {}
        self._troubles: dict[str, None] = {}
        self._waited = 0.0
        self._waiting = 0
        self._waiting_since = 0.0

    @property
    def seconds_on_cards(self) -> float:
        """How long it has waited for the user, which does not count against its timeout."""
        return self._waited + (time.monotonic() - self._waiting_since if self._waiting else 0)

    def take_reached(self) -> str:
        """Say which hosts it has reached since this was last called."""
        names = list(self._reached)
        self._reached = {}
        if len(names) > _MOST_LISTED:
            names[_MOST_LISTED:] = [f"and {count(len(names) - _MOST_LISTED, 'other')}"]
        return f"it reached {', '.join(names)}" if names else ""

    def take_troubles(self) -> list[str]:
        """Return, for the model, what has been refused or has failed since this was last called."""
        troubles = list(self._troubles)[:_MOST_REPORTED]
        self._troubles = {}
        return troubles

    def connected(self, host: str, port: int) -> None:
        self._reached[_label(host, port)] = None

    def failed(self, why: str) -> None:
        self._troubles[why] = None

    async def admit(self, host: str, port: int) -> None:
        known = [meant(address) for address in addresses.known(host)]
        if any(address.is_loopback for address in known):
            await self._require(LOCALHOST, port, "It is a service of this machine.", private=True)
        elif known and not is_public(known[0]) and not self._hosts.names(host, port, known[0]):
            raise self._refusal(host, port, f"it is a private address. {_how_to_allow(host, port)}")
        else:
            await self._require(host, port, "The connection is waiting.", private=False)

    async def resolve(self, host: str, port: int) -> Sequence[Address]:
        if known := addresses.known(host):
            return known
        async with self._looking_up:
            if host not in self._look_ups:
                self._look_ups[host] = [ip_address(each) for each in await addresses.system_resolve(host)]
        found = self._look_ups[host]
        if usable := [each for each in found if is_public(meant(each)) or self._hosts.names(host, port, meant(each))]:
            return usable
        if not found:
            raise OSError("it has no address")
        address = meant(found[0])
        # Clouds hand out their credentials at a link-local address, and the unspecified one leads to this machine.
        if address.is_link_local or address.is_unspecified or address.is_multicast:
            raise self._refusal(host, port, f"it leads to {address}, a private address.")
        name = LOCALHOST if address.is_loopback else str(address)
        reason = f"{host} leads to {address}, a private address."
        try:
            await self._require(name, port, reason, private=True)
        except Refusal:
            self.failed(reason)
            raise
        return [each for each in found if each == found[0] or (address.is_loopback and each.is_loopback)]

    async def _require(self, host: str, port: int, reason: str, *, private: bool) -> None:
        """Return once a host is allowed, asking if need be. Raises `Refusal` otherwise."""
        if self._is_settled(host, port, private=private):
            return
        if not self._waiting:
            self._waiting_since = time.monotonic()
        self._waiting += 1
        try:
            async with self._hosts.one_at_a_time:
                if not self._is_settled(host, port, private=private):
                    await self._ask(host, port, reason, private=private)
        finally:
            self._waited = self.seconds_on_cards
            self._waiting_since = time.monotonic()
            self._waiting -= 1

    def _is_settled(self, host: str, port: int, *, private: bool) -> bool:
        """Whether a host is allowed without asking. Raises `Refusal` if it is refused without asking."""
        if self._hosts.denies(host, port):
            raise self._refusal(host, port, "a deny rule closes it.")
        if why := self._refused.get((host, port)):
            raise self._refusal(host, port, why)
        if (host, port) in self._allowed:
            return True
        if private:
            return any(self._hosts.names(host, port, address) for address in addresses.known(host))
        return self._every_host or self._hosts.allows(host, port)

    async def _ask(self, host: str, port: int, reason: str, *, private: bool) -> None:
        name = f"host-{secrets.token_hex(4)}"
        card = Card(
            id=name,
            title=f"Let this command reach {_label(host, port)}?",
            reason=reason,
            call=name,
            command=self._command,
            undo="What is sent there cannot be undone.",
            consequence="permanent",
            no="refuse",
            options=(ONCE, SESSION, PROJECT) if private else (ONCE, SESSION, PROJECT, EVERY_HOST),
        )
        # Many programs give up on a connection after half a minute, which withdraws the card.
        unanswered = f"The user had not yet answered about {_label(host, port)}. If the command gave up, run it again."
        self.failed(unanswered)
        answer = await self._hosts.ask(card)
        self._troubles.pop(unanswered, None)
        if answer is None or answer.choice == "decline":
            self._refused[host, port] = _why_refused(answer, host, port)
            raise self._refusal(host, port, self._refused[host, port])
        self._allowed.add((host, port))
        if answer.note == EVERY_HOST:
            self._every_host = True
        elif answer.note != ONCE:
            self._hosts.policy.grant([f"{RULE}({with_port(host, port)})"], save=answer.note == PROJECT)

    def _refusal(self, host: str, port: int, why: str) -> Refusal:
        self.failed(f"The sandbox refused {_label(host, port)}: {why}")
        return Refusal(f"{_label(host, port)} is refused: {why}")


def _how_to_allow(host: str, port: int) -> str:
    return f'The user can allow it with sandbox_hosts = ["{_label(host, port)}"] in the settings.'


def _why_refused(answer: Answer | None, host: str, port: int) -> str:
    if answer is None:
        return f"there is nobody to ask. {_how_to_allow(host, port)}"
    if answer.note:
        return f"the user declined. Their note: {answer.note}"
    return "the user declined. Do not try it another way; ask them if unsure."
