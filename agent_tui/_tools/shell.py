"""shell."""

import asyncio
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Annotated

from msgspec import Meta

from agent_tui._policy.programs import DESTROYERS
from agent_tui._policy.shell import parse_line
from agent_tui._protocol.effects import Intent, ShellLine, Verdict
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.interfaces import Action, Outcome, Output, Tool
from agent_tui._store.secret_files import MARKER
from agent_tui._tools.define import Arguments, Bench, define
from agent_tui._tools.jobs import Jobs
from agent_tui._tools.secrets import SecretFiles
from agent_tui._workspace.document import MAX_EDIT_BYTES
from agent_tui._workspace.files import digest_of
from agent_tui._workspace.process import Process
from agent_tui._workspace.threads import finish, in_thread

PERMANENT = "what a shell command changes is not recorded"
_DRAIN_SECONDS = 0.1
_START_SECONDS = 0.3
_MAX_COMMAND_BYTES = 120_000
# For lines that run unasked: files that the model could have written must not make git run a program.
_GUARDED_GIT = {
    "GIT_CONFIG_PARAMETERS": "'safe.bareRepository=explicit' 'core.fsmonitor=false'",
    "GIT_OPTIONAL_LOCKS": "0",
}


class Shell(Arguments):
    command: Annotated[str, Meta(min_length=1)]
    timeout: Annotated[float, Meta(gt=0, description="Seconds")] = 120
    background: Annotated[bool, Meta(description="For servers and watchers: return a job id at once")] = False


def shell_tool(bench: Bench, jobs: Jobs, environment: Mapping[str, str]) -> Tool:
    secret_files = SecretFiles(bench.folder.root, bench.redactor)

    def prepare(arguments: Shell) -> Action:
        command, bash = arguments.command, shutil.which("bash")
        if bash is None:
            raise ToolError("bash is not installed, so no command can run here.")
        if "\0" in command or len(command.encode()) > _MAX_COMMAND_BYTES:
            raise ToolError("The command holds a NUL character or is over 120 KB. Write a script file instead.")
        line = parse_line(command, bench.folder.root)
        if MARKER in command and not line.only_reads:
            raise ToolError(
                f"The command holds {MARKER}, which could end up in place of a real secret. It did not run."
            )

        async def run(output: Output) -> Outcome:
            await in_thread(lambda: secret_files.learn(intent.paths))
            seen = await in_thread(lambda: tuple(_shown_files(bench, line)))
            guard = _GUARDED_GIT if line.only_reads else {}
            process = Process([bash, "-c", "--", command], bench.folder.root, {**environment, **guard}, output)
            try:
                return replace(await _supervise(process, arguments, line, jobs), seen=seen)
            except BaseException:
                await finish(process.stop())
                raise

        if line.only_reads:
            intent = Intent("shell", "read", command, shell=line)
        else:
            intent = Intent("shell", "destructive", command, shell=line, permanent=PERMANENT)
        return Action(intent, run)

    description = "Run a bash command. Each starts afresh in the working folder, with no input and no terminal."
    return define("shell", description, "read", Shell, prepare)


def _shown_files(bench: Bench, line: ShellLine) -> Iterator[tuple[str, str]]:
    """A file that the model reads through the shell is guarded against a stale write like any other."""
    for part in line.parts if line.only_reads else ():
        for path in part.reads if part.words[0] in ("cat", "head", "tail", "sed", "nl", "awk") else ():
            with suppress(OSError):
                if path.is_file() and path.stat().st_size <= MAX_EDIT_BYTES:
                    yield bench.folder.name(path), digest_of(path)


async def _supervise(process: Process, arguments: Shell, line: ShellLine, jobs: Jobs) -> Outcome:
    await asyncio.wait([process.exited], timeout=_START_SECONDS if arguments.background else arguments.timeout)
    if not process.exited.done():
        if arguments.background:
            job = jobs.adopt(arguments.command, process)
            verdict = Verdict("unverified", f'it is still running; job(action="output", id="{job}") would settle it')
            return Outcome(summary=f"job {job}", footer=f"Started as job {job}.", verdict=verdict)
        await process.stop()
        footer = f"Timed out after {arguments.timeout:g} s and was stopped. Raise timeout, or set background."
        return Outcome(False, f"timed out after {arguments.timeout:g} s", footer)
    status = process.exited.result()
    summary = f"exit {status}" if status >= 0 else f"killed by signal {-status}"
    footer = f"Exit status {status}." if status >= 0 else f"Killed by signal {-status}."
    await asyncio.wait([process.gone], timeout=_DRAIN_SECONDS)
    if not process.gone.done():
        job = jobs.adopt(arguments.command, process)
        summary += f", left job {job}"
        footer += f" It left processes running, now job {job}; they end with the session."
    writes = line.outputs or any(part.touches and part.words[0] in DESTROYERS for part in line.parts)
    unverified = Verdict("unverified", "only its exit status is known; listing or reading the files would settle it")
    return Outcome(status == 0, summary, footer, unverified if writes and status == 0 else None)
