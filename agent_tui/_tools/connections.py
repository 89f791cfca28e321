"""The ways in and out of the sandbox's network: each command's proxy, local services, and jobs' servers."""

import asyncio
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from agent_tui._protocol.events import Notice
from agent_tui._system.linux.activity import any_busy
from agent_tui._system.sandbox import proxy
from agent_tui._system.sandbox.backend import SandboxBackend
from agent_tui._system.sandbox.ports import LOOPBACK, JobServers, Services, ports_of
from agent_tui._system.sandbox.relay import Server, listen
from agent_tui._system.threads import stop_all
from agent_tui._tools.hosts import LOCALHOST, CommandHosts, Hosts
from agent_tui._tools.jobs import BackgroundJob

_LOOK_SECONDS = 0.25 if sys.platform == "linux" else 2  # elsewhere each look starts a program
_STARTING_SECONDS = 3
_STARTING_LOOK_SECONDS = 0.1
_MOST_ANNOUNCED = 5


class Connections:
    """A session's proxies and forwarded ports. `attended` says whether there is anybody to ask."""

    def __init__(self, hosts: Hosts, notify: Callable[[Notice], None], *, attended: bool) -> None:
        self.hosts = hosts
        self._notify = notify
        self._attended = attended
        self._proxies: dict[CommandHosts, Server] = {}
        """Each running command has its own, so that a connection's port tells whose it is."""
        self._services: Services | None = None
        self._permitting: dict[asyncio.Task[object], CommandHosts] = {}
        self._job_servers: list[JobServers] = []
        self._tasks: set[asyncio.Task[None]] = set()

    async def open(self, access: CommandHosts, backend: SandboxBackend) -> int:
        """Start a command's proxy, and return its port."""
        if backend.own_network:
            self._services = self._services or Services(backend.socket, self._permit_service)
            await self._services.offer(self._is_offered)
        server = Server(listen(LOOPBACK, 0, backend.socket), partial(proxy.serve, access=access))
        self._proxies[access] = server
        return server.port

    def end(self, access: CommandHosts) -> None:
        """Close a command's proxy, which withdraws any card that it has open."""
        if server := self._proxies.pop(access, None):
            server.stop_listening()
            self._keep(asyncio.create_task(server.close()))
        for task, whose in self._permitting.items():
            if whose is access:
                task.cancel()

    def open_ports(self, job_pids: list[int]) -> list[int]:
        """Return the local ports that a command may connect to where it has no network of its own."""
        return [*self.hosts.local_ports(), *ports_of(job_pids)]

    def _is_offered(self, port: int) -> bool:
        if self.hosts.denies(LOCALHOST, port) or any(port in servers.ports for servers in self._job_servers):
            return False
        return self._attended or self.hosts.allows(LOCALHOST, port)

    async def _permit_service(self, port: int) -> bool:
        """Decide on a connection to a local service. It is put down to the latest command that is still running."""
        access = next(reversed(self._proxies), None)
        if access is None:
            return self.hosts.allows(LOCALHOST, port)  # the command has sent its bytes and ended
        task = asyncio.current_task()
        assert task
        self._permitting[task] = access
        try:
            await access.admit(LOCALHOST, port)
        except proxy.Refusal:
            return False
        finally:
            del self._permitting[task]
        access.connected(LOCALHOST, port)
        return True

    async def watch(
        self, job: BackgroundJob, backend: SandboxBackend | None, *, starting: bool, is_daemon: bool
    ) -> None:
        """Open a job's servers to this machine for as long as it runs, and tell the user their addresses.

        One that is `starting` gets a moment to listen, so that the model can be told the address too.
        """
        servers = JobServers(
            job.process.pids, backend.socket if backend and backend.own_network else None, is_daemon=is_daemon
        )
        self._job_servers.append(servers)
        try:
            await self._first_look(job, servers, _STARTING_SECONDS if starting else 0)
        finally:
            self._keep(asyncio.create_task(self._follow(job, servers)))

    async def _first_look(self, job: BackgroundJob, servers: JobServers, seconds: float) -> None:
        """Look until it listens, comes to rest, or has had its time."""
        deadline = time.monotonic() + seconds
        while True:
            is_busy = any_busy(job.process.pids())
            await self._look(job, servers)
            if job.addresses or not is_busy or time.monotonic() >= deadline:
                return
            await asyncio.sleep(_STARTING_LOOK_SECONDS)

    async def _follow(self, job: BackgroundJob, servers: JobServers) -> None:
        while True:
            await asyncio.wait([job.process.gone], timeout=_LOOK_SECONDS)
            if not job.running:
                break
            await self._look(job, servers)
        await servers.close()
        self._job_servers.remove(servers)

    async def _look(self, job: BackgroundJob, servers: JobServers) -> None:
        with suppress(OSError):
            await servers.refresh()
        new = [address for address in servers.addresses if address not in job.addresses]
        job.addresses = servers.addresses
        if new and job.addresses_announced < _MOST_ANNOUNCED:  # a test suite may open hundreds
            job.addresses_announced += 1
            self._notify(Notice(f"Job {job.capture.id} can be opened at {', '.join(new)}"))

    def _keep(self, task: asyncio.Task[None]) -> None:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def close(self) -> None:
        await stop_all(self._tasks)
        await asyncio.gather(*(server.close() for server in self._proxies.values()))
        await asyncio.gather(*(servers.close() for servers in self._job_servers))
        if self._services:
            await self._services.close()
