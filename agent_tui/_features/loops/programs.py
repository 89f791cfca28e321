"""Running the programs of gates and runners: no shell, few variables, and nothing left behind."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

from agent_tui._protocol.errors import AgentError
from agent_tui._store.redact import Redactor
from agent_tui._system.process import Collected, Process
from agent_tui._system.sandbox.backend import Launch

ALLOWED = ("PATH", "HOME", "LANG", "LC_ALL", "TMPDIR", "SHELL")
PASSTHROUGH = "BOUNDED_LOOPS_ENV_PASSTHROUGH_ALLOW"
TAIL = 2000
"""How many characters of a program's output go into a receipt."""
_POLL_SECONDS = 0.5
_KEPT_BYTES = 1 << 16
_REPORT_BYTES = 100_000_000


class LapError(AgentError):
    """Ends a run with ERROR."""


@dataclass(frozen=True)
class Finished:
    """A program that has exited.

    `report` is its standard output, where that was asked for. `log` is the end of all else that it printed.
    """

    code: int
    log: str
    report: str = ""

    @property
    def tail(self) -> str:
        return (self.log.strip() or self.report.strip())[-TAIL:]


def environment(further: Sequence[str] = ()) -> dict[str, str]:
    """Return the variables for a loop's programs: the few that all get, and `further` ones."""
    kept = {name: os.environ[name] for name in (*ALLOWED, *further) if name in os.environ}
    # A relative entry would find a program that the runner wrote.
    kept["PATH"] = os.pathsep.join(filter(os.path.isabs, os.get_exec_path()))
    return kept


def passable() -> list[str]:
    """List the further variables that the user lets a loop ask for."""
    return [name.strip() for name in os.environ.get(PASSTHROUGH, "").split(",")]


def new_redactor() -> Redactor:
    """Make the redactor for all that a loop's programs print or write."""
    redactor = Redactor(os.environ.get(name, "") for name in passable())
    redactor.learn_environment(os.environ)
    return redactor


def installed(program: str, variables: Mapping[str, str] | None = None) -> str | None:
    """Return the path of a program, or None if a loop would not find it."""
    return shutil.which(program, path=(variables or environment())["PATH"])


def locate(program: str, cwd: Path, variables: Mapping[str, str]) -> str:
    """Return the path of a program, or raise `LapError` with why there is none."""
    if found := installed(str(cwd / program) if "/" in program else program, variables):
        return found
    if program in ("cd", "export", "source", ".") or "=" in program:
        raise LapError(f"`{program}` needs a shell, and commands run without one; write sh -c '...'")
    raise LapError(f"{program} is missing or not executable" if "/" in program else f"{program} is not on PATH")


async def execute(
    launch: Launch, name: str, cwd: Path, variables: Mapping[str, str], *, text: str = "", report: bool = False
) -> Finished:
    """Run a program with `text` as its input. When it exits or the task is cancelled, all that it started is ended."""
    log = Collected(_KEPT_BYTES)
    with TemporaryFile() as stdin, TemporaryFile() as stdout:
        stdin.write(text.encode(errors="replace"))
        stdin.seek(0)
        reported = stdout if report else None
        process = Process(
            launch.command, cwd, variables, log, stdin=stdin, stdout=reported, confinement=launch.confinement
        )
        try:
            while not process.exited.done():
                await process.wait(_POLL_SECONDS)
                if os.fstat(stdout.fileno()).st_size > _REPORT_BYTES:
                    raise LapError(f"{name} printed more than 100 MB")
        finally:
            await process.stop()
        stdout.seek(0)
        printed = stdout.read(_REPORT_BYTES).decode(errors="replace")
    return Finished(process.exited.result(), log.tail.decode(errors="replace"), printed)
