"""Running one shell line: setting up its sandbox, waiting for it, and saying how it ended."""

import asyncio
import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from agent_tui._config.rules import Rule
from agent_tui._policy.hidden import denied_paths
from agent_tui._protocol.effects import CommandEnd, Intent, Verdict
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.interfaces import Output, ToolOutcome
from agent_tui._system.own_shell import in_own_shell
from agent_tui._system.process import Process
from agent_tui._system.sandbox import proxy
from agent_tui._system.sandbox.backend import Launch
from agent_tui._system.sandbox.causes import Restrictions, causes, kept_from
from agent_tui._system.sandbox.sandbox import Sandbox
from agent_tui._system.sandbox.tracked import Earlier
from agent_tui._system.temp import names_in
from agent_tui._system.threads import finish, in_thread
from agent_tui._tools.connections import Connections
from agent_tui._tools.define import ToolContext
from agent_tui._tools.hosts import CommandHosts
from agent_tui._tools.jobs import Jobs
from agent_tui._tools.shell_arguments import Shell, in_seconds

_DRAIN_SECONDS = 0.1
_START_SECONDS = 0.5
_SHORTEST_WAIT_SECONDS = 0.1
# For lines that only read: files that the model could have written must not make git run a program.
_GUARDED_GIT = {
    "GIT_CONFIG_PARAMETERS": "'safe.bareRepository=explicit' 'core.fsmonitor=false'",
    "GIT_OPTIONAL_LOCKS": "0",
}


@dataclass(frozen=True)
class Runner:
    """The sandbox, the environment and the other conditions under which a session's commands run."""

    sandbox: Sandbox
    environment: Mapping[str, str]
    unattended: Callable[[], bool]
    """Whether the approval mode now lets a command run unasked because it can be undone."""
    previews: bool
    """Whether a command that asks is tried out for its card."""
    deny: Callable[[], Sequence[Rule]] = tuple
    connections: Connections | None = None
    """Without them, sandboxed commands reach nothing outside."""
    earlier: Earlier | None = None
    """Lets a preview tell the agent's changes from the user's."""
    by_user: Callable[[], bool] = lambda: False
    """Whether the line is one that the user typed, which runs in their own shell."""


class CommandRun:
    """One run of a line. `command` is bash with that line."""

    def __init__(
        self,
        tool_context: ToolContext,
        jobs: Jobs,
        runner: Runner,
        *,
        arguments: Shell,
        intent: Intent,
        command: list[str],
    ) -> None:
        self._tool_context = tool_context
        self._jobs = jobs
        self._runner = runner
        self._sandbox = runner.sandbox
        self._arguments = arguments
        self._intent = intent
        self._command = command
        self._only_reads = intent.effect == "read"
        self._sandboxed = intent.is_sandboxed
        self._restrictions = Restrictions()
        self._hosts: CommandHosts | None = None

    def take_reached(self) -> str:
        return self._hosts.take_reached() if self._hosts else ""

    async def run(self, output: Output, read_only: Sequence[Path]) -> ToolOutcome:
        """Run it with these paths read-only, until it exits, times out or becomes a job."""
        try:
            process = await self._start(output, read_only)
        except BaseException:
            self._clean_up()
            raise
        process.gone.add_done_callback(lambda _: self._clean_up())
        try:
            outcome = await self._supervise(process)
        except BaseException:
            await finish(process.stop())
            raise
        self._publish_temp()
        self._restrictions = replace(self._restrictions, refused=process.refused)
        outcome = replace(outcome, left=None if process.gone.done() else process.gone)
        return self._explained(outcome, output.tail.decode(errors="replace"))

    async def _start(self, output: Output, read_only: Sequence[Path]) -> Process:
        port = await self._open_proxy()
        launch, environment = await in_thread(lambda: self._set_up(read_only, port))
        folder = self._tool_context.folder.root
        return Process(launch.command, folder, environment, output, confinement=launch.confinement)

    async def _open_proxy(self) -> int | None:
        connections = self._runner.connections
        backend = self._sandbox.backend
        if not (connections and backend and self._sandboxed) or self._only_reads:
            return None
        if self._sandbox.settings.sandbox_network:
            return None
        self._hosts = CommandHosts(connections.hosts, self._command[-1])
        try:
            return await connections.open(self._hosts, backend)
        except OSError as error:
            raise ToolError(f"The sandbox's network could not be set up ({error}), so nothing ran.") from error

    def _set_up(self, read_only: Sequence[Path], proxy_port: int | None) -> tuple[Launch, dict[str, str]]:
        """Return how to start the command, and its environment."""
        self._tool_context.secret_files.learn(self._intent.paths)
        environment = self._environment()
        backend = self._sandbox.backend
        if self._runner.by_user() and not self._sandboxed:
            self._publish_temp()
            return Launch(in_own_shell(self._command[-1], environment) or self._command), environment
        if self._intent.sandbox == "left":
            self._publish_temp()
            return Launch(self._command), environment
        if backend:
            denied = denied_paths(self._runner.deny(), self._tool_context.folder.root)
            self._restrictions = Restrictions(read_only if backend.guards else (), denied)
        ports = [proxy_port] if proxy_port else []
        if backend and not backend.own_network and not self._only_reads and self._runner.connections:
            ports += self._runner.connections.open_ports(self._jobs.processes())
        launch, variables = self._sandbox.wrap(
            self._command,
            environment,
            strict=self._runner.unattended(),
            ports=ports,
            read_only=self._restrictions.read_only,
            denied=self._restrictions.denied,
        )
        environment |= variables
        if proxy_port:
            environment |= proxy.variables(proxy_port, environment.get("JAVA_TOOL_OPTIONS", ""))
        return launch, environment

    def _environment(self) -> dict[str, str]:
        """Return the session's environment, with what the user's shell has besides and the settings let through."""
        passed = {name: os.environ[name] for name in self._sandbox.settings.pass_env if name in os.environ}
        if "ENV" in os.environ:  # only an interactive shell takes this for a file to run
            passed["ENV"] = os.environ["ENV"]
        if self._only_reads:  # policy has read each word of such a line, and a function could change its meaning
            return {**self._runner.environment, **passed, **_GUARDED_GIT}
        functions = {name: value for name, value in os.environ.items() if name.startswith(("BASH_FUNC_", "BASH_ENV"))}
        return {**self._runner.environment, **functions, **passed}

    def _publish_temp(self) -> None:
        if temp := self._tool_context.folder.temp:
            temp.publish(self._command[-1])

    def _clean_up(self) -> None:
        if self._sandboxed:
            self._sandbox.temp().tidy(names_in(self._command[-1]))
        if self._hosts and self._runner.connections:
            self._runner.connections.end(self._hosts)

    async def _supervise(self, process: Process) -> ToolOutcome:
        background = self._arguments.background
        seconds, _ = in_seconds(self._arguments.timeout)
        moved = await self._wait(process, _START_SECONDS if background else seconds, count_cards=background)
        if process.exited.done():
            return await self._exited(process)
        if background or moved:
            job = await self._adopt(process)
            footer = f"The user moved it to the background, as job {job}." if moved else f"Started as job {job}."
            if addresses := self._jobs.all[job].addresses:
                footer += f" The user can open {', '.join(addresses)}"
            return ToolOutcome(
                summary=f"job {job}",
                footer=footer,
                verdict=Verdict("unverified", f'it is still running; job(action="output", id="{job}") would settle it'),
                command=CommandEnd(job=job),
            )
        await process.stop()
        return ToolOutcome(
            ok=False,
            summary=f"timed out after {seconds:g} s",
            footer=f"Timed out after {seconds:g} s and was stopped. Raise timeout, or set background.",
            command=CommandEnd(timed_out=True),
        )

    async def _wait(self, process: Process, seconds: float, *, count_cards: bool) -> bool:
        """Wait until it exits or its time is up. Return whether the user sent it to the background instead."""
        deadline = time.monotonic() + seconds
        left = seconds
        with self._jobs.foreground() as moved:
            ends: list[asyncio.Future[Any]] = [process.exited, moved]
            while left > 0 and not process.exited.done() and not moved.done():
                patience = max(left, _SHORTEST_WAIT_SECONDS)
                await asyncio.wait(ends, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
                left = deadline - time.monotonic()
                if self._hosts and not count_cards:
                    left += self._hosts.seconds_on_cards
            return moved.done()

    async def _exited(self, process: Process) -> ToolOutcome:
        """Report its exit. What it left running becomes a job."""
        status = process.exited.result()
        summary = f"exit {status}" if status >= 0 else f"killed by signal {-status}"
        footer = f"Exit status {status}." if status >= 0 else f"Killed by signal {-status}."
        await asyncio.wait([process.gone], timeout=_DRAIN_SECONDS)
        job = ""
        is_daemon = False
        if not process.gone.done():
            is_daemon = not (self._intent.shell and self._intent.shell.has_ampersand)
            job = await self._adopt(process, is_daemon=is_daemon)
            summary += f", left job {job}"
            footer += f" It left processes running, now job {job}; they end with the session."
        end = CommandEnd(status, job=job)
        return ToolOutcome(ok=status == 0, summary=summary, footer=footer, left_daemon=is_daemon, command=end)

    async def _adopt(self, process: Process, *, is_daemon: bool = False) -> str:
        name = self._jobs.adopt(self._arguments.command, process)
        job = self._jobs.all[name]
        job.explain = lambda output: " ".join(self._causes(output))
        if self._runner.connections:
            backend = self._sandbox.backend if self._sandboxed else None
            await self._runner.connections.watch(job, backend, starting=self._arguments.background, is_daemon=is_daemon)
        return name

    def _explained(self, outcome: ToolOutcome, output: str) -> ToolOutcome:
        """Add what the model could not know. The status does not matter, since a pipe can hide a failure."""
        found = self._causes(output, failed=not outcome.ok)
        _, timeout_note = in_seconds(self._arguments.timeout)
        footer = " ".join(filter(None, [outcome.footer, timeout_note, *found, self._withheld(output)]))
        verdict = outcome.verdict
        if found and outcome.ok and not self._only_reads:
            verdict = verdict or Verdict("unverified", "the sandbox may have stopped a part of it")
        summary = outcome.summary
        if found and (names := kept_from(output, self._sandbox, self._restrictions)):
            summary += f" · could not write {names}"
        return replace(outcome, summary=summary, footer=footer, verdict=verdict)

    def _causes(self, output: str, *, failed: bool = False) -> list[str]:
        if not self._sandboxed:
            return []
        troubles = self._hosts.take_troubles() if self._hosts else []
        return troubles or causes(output, self._sandbox, self._restrictions, only_reads=self._only_reads, failed=failed)

    def _withheld(self, output: str) -> str:
        """Name the user's variables that the line or its output speaks of, and that it did not get."""
        withheld = os.environ.keys() - self._environment().keys() - {"OLDPWD"}
        text = self._command[-1] if self._only_reads else f"{self._command[-1]}\n{output}"
        names = [name for name in sorted(withheld) if name in text and re.search(rf"\b{re.escape(name)}\b", text)]
        if not names:
            return ""
        return f"{', '.join(names)} is set, but withheld from commands. The user can name it in the pass_env setting."
