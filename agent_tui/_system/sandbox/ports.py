"""Local ports, both ways: this machine's services for commands, and jobs' servers for this machine's browser."""

import asyncio
import socket
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from ipaddress import ip_address

from agent_tui._system.addresses import Address, meant
from agent_tui._system.linux.listeners import held_by, listeners
from agent_tui._system.macos.listeners import listeners_of
from agent_tui._system.sandbox.backend import Listener, MakeSocket
from agent_tui._system.sandbox.relay import Server, dial, listen, pump

LOOPBACK = ip_address("127.0.0.1")
_LOOPBACKS = (LOOPBACK, ip_address("::1"))
_FIRST_PICKED_PORT = 32768


def _by_port(found: Sequence[Listener]) -> dict[int, list[Address]]:
    """Return, for each port that is listened on at `localhost`, the addresses to connect to."""
    ports: dict[int, list[Address]] = {}
    for listener in found:
        address = meant(listener.address)
        if address.is_unspecified:
            ports.setdefault(listener.port, []).extend(_LOOPBACKS)
        elif address in _LOOPBACKS:
            ports.setdefault(listener.port, []).append(address)
    return ports


def ports_of(pids: Sequence[int]) -> list[int]:
    """Return the ports of this machine's `localhost` on which these processes listen."""
    return list(_by_port(_own(pids, listeners(socket.socket))))


def _own(pids: Sequence[int], seen: Sequence[Listener]) -> list[Listener]:
    return held_by(pids, seen) if sys.platform == "linux" else listeners_of(pids)


class Services:
    """This machine's services, offered at the same ports in the commands' own network.

    `permit` decides on each connection, which waits meanwhile.
    """

    def __init__(self, make_socket: MakeSocket, permit: Callable[[int], Awaitable[bool]]) -> None:
        self._make_socket = make_socket
        self._permit = permit
        self._servers: dict[int, list[Server]] = {}

    async def offer(self, wanted: Callable[[int], bool]) -> None:
        """From now on offer those that are running and `wanted`, and leave all other ports to the commands."""
        running = set(filter(wanted, _by_port(listeners(socket.socket))))
        gone = [server for port in self._servers.keys() - running for server in self._servers.pop(port)]
        for port in running - self._servers.keys():
            with suppress(OSError):  # a command has that port, or there is no IPv6
                for address in _LOOPBACKS:
                    server = Server(listen(address, port, self._make_socket), partial(self._serve, port))
                    self._servers.setdefault(port, []).append(server)
        for server in gone:
            await server.close()

    async def _serve(self, port: int, client: socket.socket) -> None:
        if await self._permit(port):
            with await dial(_LOOPBACKS, port) as far:
                await pump(client, far)

    async def close(self) -> None:
        await asyncio.gather(*(server.close() for servers in self._servers.values() for server in servers))


class JobServers:
    """The servers of one job. With `make_socket`, they are in another network, and each gets a port on 127.0.0.1.

    The ports that the system picks for a daemon are for its own clients, and are left out.
    """

    def __init__(self, pids: Callable[[], Sequence[int]], make_socket: MakeSocket | None, *, is_daemon: bool) -> None:
        self._pids = pids
        self._is_daemon = is_daemon
        self._make_socket = make_socket
        self._seen: list[Listener] = []
        self._found: dict[int, list[Address]] = {}
        self._servers: dict[int, Server] = {}

    @property
    def ports(self) -> list[int]:
        """Where they are on this machine."""
        return [server.port for server in self._servers.values()] if self._make_socket else list(self._found)

    @property
    def addresses(self) -> tuple[str, ...]:
        if self._make_socket:
            return tuple(f"http://127.0.0.1:{port}" for port in self.ports)
        hosts = {port: "127.0.0.1" if LOOPBACK in found else "[::1]" for port, found in self._found.items()}
        return tuple(f"http://{host}:{port}" for port, host in hosts.items())

    async def refresh(self) -> None:
        """Follow the servers that have started or ended."""
        seen = listeners(self._make_socket or socket.socket)
        if seen == self._seen and sys.platform == "linux":  # elsewhere there is no such table
            return
        own = await asyncio.to_thread(lambda: _own(self._pids(), seen))
        if self._is_daemon:
            own = [listener for listener in own if listener.port < _FIRST_PICKED_PORT]
        self._found = dict(sorted(_by_port(own).items()))
        self._seen = seen
        if self._make_socket is None:
            return
        for port in self._servers.keys() - self._found.keys():
            await self._servers.pop(port).close()
        for port in self._found:
            if port not in self._servers:
                self._servers[port] = Server(_listen_near(port), partial(self._serve, port, self._make_socket))

    async def _serve(self, port: int, make_socket: MakeSocket, client: socket.socket) -> None:
        with await dial(self._found.get(port, _LOOPBACKS), port, make_socket) as far:
            await pump(client, far)

    async def close(self) -> None:
        await asyncio.gather(*(server.close() for server in self._servers.values()))


def _listen_near(port: int) -> socket.socket:
    """Listen on this machine at the same port, or at another if that is taken."""
    with suppress(OSError):
        return listen(LOOPBACK, port)
    return listen(LOOPBACK, 0)
