"""Where a loop's programs run: in the scratch copy, with the project's environment, and in the sandbox."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from msgspec import structs

from agent_tui._config.settings import Config, Settings
from agent_tui._features.loops.environment import ProjectEnvironment
from agent_tui._features.loops.manifest import Manifest
from agent_tui._features.loops.programs import Finished, environment, execute, locate
from agent_tui._system.folder import Folder, real
from agent_tui._system.process import command_environment
from agent_tui._system.sandbox.backend import Launch
from agent_tui._system.sandbox.sandbox import Sandbox
from agent_tui._system.threads import in_thread

if TYPE_CHECKING:
    from agent_tui._protocol.events import Card


def sandbox_settings(settings: Settings, manifest: Manifest) -> Settings:
    """Return the settings for a loop's sandbox.

    A folder with a seed of its own keeps the network, as its format promises, and can do without the sandbox unless
    the user insists on one. A loop on the user's repository is held to their settings.
    """
    if manifest.takes_repository:
        return settings
    if not manifest.bounds.sandbox and settings.sandbox == "auto":
        return structs.replace(settings, sandbox="off")
    return structs.replace(settings, sandbox_network=True)


def confinement_of(settings: Settings, folder: Path, outside: Sequence[str]) -> str:
    """Say, for the preview, what confines a loop's programs. `outside` names those that nothing does."""
    with closing(Sandbox(Folder(folder), settings)) as sandbox:
        kind = sandbox.kind
    if kind is None:
        return "none, so the programs can reach all that you can"
    places = ", ".join(["the copy", *settings.sandbox_writable])
    network = "is open" if settings.sandbox_network else "is closed, except to allowed hosts"
    text = f"{kind}: writes stay in {places} and caches; the network {network}"
    return f"{text}. Outside it, with your rights: {', '.join(outside)}" if outside else text


@dataclass(frozen=True, kw_only=True)
class Site:
    """A scratch copy at `root` that is ready for programs, which start in `folder`."""

    root: Path
    folder: Path
    variables: Mapping[str, str]
    tools: ProjectEnvironment
    sandbox: Sandbox
    denied: Sequence[Path] = ()
    proxy_port: int | None = None
    ports: Sequence[int] = ()
    """The local ports that the settings open."""

    @property
    def for_pytest(self) -> dict[str, str]:
        return self.tools.variables_for(self.tools.python_with_pytest, self.root)

    @property
    def for_function(self) -> dict[str, str]:
        return self.tools.variables_for(self.tools.python, self.root)

    def temporary(self) -> TemporaryDirectory[str]:
        """Make a temporary folder that the programs can write to."""
        return TemporaryDirectory(prefix="agent-tui-", dir=self.sandbox.temp().path)

    async def run(
        self,
        command: Sequence[str],
        *,
        text: str = "",
        report: bool = False,
        confined: bool = True,
        further: Mapping[str, str] | None = None,
    ) -> Finished:
        """Run a program, with `further` variables. For `text` and `report`, see `execute`."""
        variables = {**self.variables, **(further or {})}
        program = locate(command[0], self.folder, variables)
        launch = Launch([program, *command[1:]])
        if confined:
            launch, added = await in_thread(lambda: self._confine(launch.command, variables))
            variables |= added
        return await execute(launch, Path(program).name, self.folder, variables, text=text, report=report)

    def _confine(self, command: Sequence[str], variables: Mapping[str, str]) -> tuple[Launch, dict[str, str]]:
        # We run git in the copy from outside, and its settings can name programs.
        settings = self.root / ".git/config"
        read_only = [settings] if self.sandbox.guards and settings.exists() else []
        ports = [self.proxy_port, *self.ports] if self.proxy_port else []
        launch, added = self.sandbox.wrap(command, variables, ports=ports, read_only=read_only, denied=self.denied)
        if self.proxy_port:
            from agent_tui._system.sandbox import proxy

            added |= proxy.variables(self.proxy_port, {**variables, **added}.get("JAVA_TOOL_OPTIONS", ""))
        return launch, added


@asynccontextmanager
async def open_site(
    root: Path, start: Path, config: Config, tools: ProjectEnvironment, passed_on: Sequence[str]
) -> AsyncIterator[Site]:
    """Set up the scratch copy at `root`. Programs begin in `start` below it, and also get the variables `passed_on`."""
    folder = Folder(root, private=(real(config.home.data),), narrow=True)
    variables = environment(passed_on)
    if tools.seed.is_repository:
        variables = _users_variables(config) | variables
    (root / start).mkdir(parents=True, exist_ok=True)
    async with AsyncExitStack() as stack:
        sandbox = stack.enter_context(closing(Sandbox(folder, config.settings)))
        variables |= await in_thread(lambda: tools.variables(root))
        site = Site(root=root, folder=root / start, variables=variables, tools=tools, sandbox=sandbox)
        if await asyncio.to_thread(lambda: sandbox.backend):
            site = await _with_rules(site, config, stack)
        yield site


def _users_variables(config: Config) -> dict[str, str]:
    """Return the variables that a session's commands get."""
    from agent_tui._providers.known_keys import key_variables, known_keys

    return command_environment(key_variables(config), known_keys(config)) | environment(config.settings.pass_env)


async def _with_rules(site: Site, config: Config, stack: AsyncExitStack) -> Site:
    """Hide the paths that the user's rules deny, and open the hosts that they allow. Nobody is asked about others."""
    if config.deny:
        from agent_tui._policy.hidden import denied_paths  # all of policy is slow to load

        site = replace(site, denied=await in_thread(lambda: denied_paths(config.deny, config.folder)))
    backend = site.sandbox.backend
    if backend is None or config.settings.sandbox_network:
        return site
    from agent_tui._policy.policy import Policy
    from agent_tui._tools.connections import Connections
    from agent_tui._tools.hosts import CommandHosts, Hosts

    hosts = Hosts(Policy(config, site.sandbox.folder), _ask_nobody)
    connections = Connections(hosts, lambda _: None, attended=False)
    stack.push_async_callback(connections.close)
    port = await connections.open(CommandHosts(hosts, "a loop"), backend)
    return replace(site, proxy_port=port, ports=hosts.local_ports())


async def _ask_nobody(card: "Card") -> None:
    return None
