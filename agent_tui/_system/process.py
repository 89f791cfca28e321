"""A running command, with everything that it starts."""

import asyncio
import os
import socket
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from agent_tui._protocol.interfaces import Output
from agent_tui._system.descendants import descendants
from agent_tui._system.portable import is_portable
from agent_tui._system.sandbox.helpers import helper
from agent_tui._system.threads import finish
from agent_tui._system.witnessing import current_witnessing

_UNATTENDED = {
    **dict.fromkeys(("PAGER", "GIT_PAGER", "MANPAGER", "GH_PAGER"), "cat"),
    **dict.fromkeys(("SYSTEMD_PAGER", "AWS_PAGER"), ""),
    **dict.fromkeys(("EDITOR", "VISUAL"), "false"),
    **dict.fromkeys(("GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "true"),
    "GIT_TERMINAL_PROMPT": "0",
    "SSH_ASKPASS_REQUIRE": "never",
    "DEBIAN_FRONTEND": "noninteractive",
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PYTHONUNBUFFERED": "1",
}
# With these, a line would do something other than what policy read in it.
_MISLEADING = ("BASH_ENV", "ENV", "CDPATH", "GLOBIGNORE", "SHELLOPTS", "BASHOPTS", "RIPGREP_CONFIG_PATH", "OLDPWD")
_SHORTEST_KEY = 8  # a shorter one could be part of any value by chance
_READ_BYTES = 1 << 16
_FINAL_READS = 32
_KILLED = -9


def command_environment(key_variables: Sequence[str], keys: Sequence[str]) -> dict[str, str]:
    """Return the user's environment without the agent's keys and data, set up so that nothing waits for a person."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if name not in (*key_variables, *_MISLEADING)
        and not name.startswith(("AGENT_TUI_", "BASH_FUNC_"))
        and not any(len(key) >= _SHORTEST_KEY and key in value for key in keys)
    }
    return kept | _UNATTENDED


class Collected:
    """An output that keeps the last `most` bytes in memory."""

    full = False

    def __init__(self, most: int = 1 << 30) -> None:
        self._data = bytearray()
        self._most = most

    @property
    def tail(self) -> bytes:
        return bytes(self._data)

    def write(self, data: str | bytes) -> None:
        self._data += data.encode() if isinstance(data, str) else data
        del self._data[: -self._most]


class Process:
    """A command that runs under the supervisor, so that nothing which it starts can outlive the agent.

    It has no terminal and no input. Its output and errors go to `output`, in the order written, and it is stopped
    when `output` is full. `stdin` and `stdout` are files to use instead. `confinement` is what the sandbox's
    `confine` is to apply to it.
    """

    is_part_of_call = True
    """What it writes belongs to the call that the ledger is recording as it starts."""

    def __init__(
        self,
        command: Sequence[str],
        cwd: Path,
        environment: Mapping[str, str],
        output: Output,
        stdin: IO[Any] | int | None = None,
        stdout: IO[Any] | int | None = None,
        *,
        confinement: Sequence[str] = (),
    ) -> None:
        self._sink = output
        self._loop = asyncio.get_running_loop()
        self.exited: asyncio.Future[int] = self._loop.create_future()
        """The command's own exit status; negative for a signal."""
        self.gone: asyncio.Future[None] = self._loop.create_future()
        """Done when all that it started has ended too."""
        self.refused: list[str] = []
        """Once it has exited: the first paths that the sandbox kept it from writing, where that can be seen."""
        self._channel, theirs = socket.socketpair()
        self._pipe, writer = os.pipe()
        self._portable = is_portable("processes")
        options = [f"channel={theirs.fileno()}"]
        if self._portable:
            options.append("portable=")
        witnessing = current_witnessing.get() if self.is_part_of_call else None
        log = witnessing.open_log(is_confined=bool(confinement)) if witnessing else None
        logs = []
        if log:
            logs.append(log.descriptor)
            options += log.options
        if confinement:
            options += ["confine", *confinement]
        try:
            self._supervisor = subprocess.Popen(
                [*helper("supervisor"), *options, "--", *command],
                cwd=cwd,
                env={**environment, "PWD": str(cwd)},
                stdin=subprocess.DEVNULL if stdin is None else stdin,
                stdout=writer if stdout is None else stdout,
                stderr=writer,
                pass_fds=[theirs.fileno(), *logs],
                start_new_session=True,
            )
        except BaseException:
            self._channel.close()
            os.close(self._pipe)
            raise
        finally:
            theirs.close()
            for descriptor in (writer, *logs):
                os.close(descriptor)
        os.set_blocking(self._pipe, False)
        self._loop.add_reader(self._pipe, self._read_output)
        self._loop.add_reader(self._channel, self._read_channel)

    def pour_into(self, output: Output) -> None:
        """Send what it prints from now on to another output."""
        self._sink = output

    def kill(self) -> None:
        """Ask for the command and all that it started to be ended."""
        with suppress(OSError):
            self._channel.shutdown(socket.SHUT_WR)

    async def wait(self, seconds: float) -> None:
        """Wait until the command itself has exited, or the time is up."""
        await asyncio.wait([self.exited], timeout=seconds)

    async def status_within(self, seconds: float) -> int | None:
        """Return the exit status, or None if the time runs out first. Either way, all that it started is ended."""
        try:
            await self.wait(seconds)
            return self.exited.result() if self.exited.done() else None
        finally:
            await finish(self.stop())

    def pids(self) -> list[int]:
        """Return the ids of the command's processes that are still there."""
        return [] if self.gone.done() else descendants(self._supervisor.pid, portable=self._portable)

    async def stop(self) -> None:
        """End the command and all that it started, and wait until they have gone."""
        self.kill()
        await asyncio.shield(self.gone)

    def _read_output(self) -> bool:
        """Pass on one block of output, and return whether there was any."""
        try:
            data = os.read(self._pipe, _READ_BYTES)
        except BlockingIOError:
            return False
        if data:
            self._sink.write(data)
            if self._sink.full:
                self.kill()
        else:
            self._loop.remove_reader(self._pipe)
        return bool(data)

    def _read_channel(self) -> None:
        """Take the supervisor's message: first the exit status, then the end of the channel when all has ended."""
        message = b""
        with suppress(OSError):
            message = self._channel.recv(_READ_BYTES)
        # Take what is still in the pipe, but not all that a surviving child may go on to print.
        for _ in range(_FINAL_READS):
            if not self._read_output():
                break
        if not self.exited.done():
            status, *refused = message.split(b"\0")
            self.refused = [os.fsdecode(path) for path in refused]
            self.exited.set_result(int(status) if status else _KILLED)
        if not message:
            self._loop.remove_reader(self._channel)
            self._loop.remove_reader(self._pipe)
            self._channel.close()
            os.close(self._pipe)
            self._supervisor.wait()
            self.gone.set_result(None)
