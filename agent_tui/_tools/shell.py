"""The shell tool."""

import asyncio
import shlex
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from agent_tui._policy.dangers import reaches_out
from agent_tui._policy.programs import DESTROYERS
from agent_tui._policy.shell import parse_line
from agent_tui._protocol.effects import CommandEnd, Intent, ShellLine, Verdict
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.interfaces import Action, Output, Tool, ToolOutcome
from agent_tui._store.secret_files import MARKER
from agent_tui._system.document import MAX_EDIT_BYTES
from agent_tui._system.files import digest_of
from agent_tui._system.process import Process
from agent_tui._system.sandbox.preview import Previewer
from agent_tui._system.sandbox.sandbox import Sandbox
from agent_tui._system.threads import finish, in_thread
from agent_tui._tools.define import ToolContext, define
from agent_tui._tools.jobs import Jobs
from agent_tui._tools.patch import patch_in_command
from agent_tui._tools.shell_arguments import Shell, in_seconds, tidied

_DRAIN_SECONDS = 0.1
_START_SECONDS = 0.5
_MAX_COMMAND_BYTES = 120_000  # Linux takes no argument of more than 128 KiB
_PRINT_FILES = ("cat", "head", "tail", "sed", "nl", "awk")
# For lines that run unasked: files that the model could have written must not make git run a program.
_GUARDED_GIT = {
    "GIT_CONFIG_PARAMETERS": "'safe.bareRepository=explicit' 'core.fsmonitor=false'",
    "GIT_OPTIONAL_LOCKS": "0",
}


@dataclass(frozen=True)
class Runner:
    """What commands run in."""

    sandbox: Sandbox
    environment: Mapping[str, str]
    unattended: Callable[[], bool]
    """Whether commands may now be running unasked, for being undoable."""
    previews: bool
    """Whether a command that asks is tried out for its card."""


def shell_tool(tool_context: ToolContext, jobs: Jobs, runner: Runner) -> Tool:
    """Make `shell`."""
    secret_files = tool_context.secret_files
    sandbox = runner.sandbox

    def prepare(arguments: Shell) -> Action:
        command = arguments.command
        bash = shutil.which("bash")
        if bash is None:
            raise ToolError("bash is not installed, so no command can run here.")
        workdir = _workdir(tool_context, arguments.workdir)
        if patch := patch_in_command(tool_context, command, workdir):
            return patch
        if "\0" in command or len(command.encode()) > _MAX_COMMAND_BYTES:
            raise ToolError("The command holds a NUL character or is over 120 KB. Write a script file instead.")
        if workdir != tool_context.folder.root:
            # Policy, the card and the ledger then all see where it runs.
            command = f"cd {shlex.quote(_cd_target(tool_context, workdir))} || exit\n{command}"
        line = parse_line(command, tool_context.folder.root)
        bare = [bash, "-c", "--", command]
        if MARKER in command and not line.only_reads:
            raise ToolError(
                f"The command holds {MARKER}, which could end up in place of a real secret. It did not run."
            )
        intent = _intent(tool_context, line, runner, outside=arguments.outside_sandbox)

        def set_up() -> tuple[list[str], dict[str, str]]:
            secret_files.learn(intent.paths)
            if intent.sandbox == "left":
                return bare, {}
            return sandbox.wrap(bare, strict=runner.unattended(), jobs=jobs.processes)

        async def run(output: Output) -> ToolOutcome:
            wrapped, variables = await in_thread(set_up)
            seen = await in_thread(lambda: tuple(_shown_files(tool_context, line)))
            guard = _GUARDED_GIT if line.only_reads else {}
            process = Process(wrapped, tool_context.folder.root, {**runner.environment, **variables, **guard}, output)
            try:
                outcome = await _supervise(process, arguments, jobs)
            except BaseException:
                await finish(process.stop())
                raise
            hint = ""
            if not outcome.ok and intent.sandbox != "left" and not line.only_reads:
                hint = sandbox.hint(output.tail.decode(errors="replace"))
            left = None if process.gone.done() else process.gone
            _, note = in_seconds(arguments.timeout)
            return replace(outcome, footer=" ".join(filter(None, [outcome.footer, note, hint])), seen=seen, left=left)

        previewer = Previewer(sandbox, line, tool_context.redactor.file)
        preview = partial(previewer.preview, bare, runner.environment, confined=intent.sandbox == "tight")
        return Action(intent, run, preview if runner.previews and not line.only_reads else None)

    description = "Run a bash command. Each starts afresh in the working folder, with no input and no terminal."
    tool = define("shell", description, "read", Shell, prepare)
    return replace(tool, prepare=lambda arguments: tool.prepare(tidied(arguments)))


def _workdir(tool_context: ToolContext, name: str) -> Path:
    path = tool_context.folder.resolve(name or ".")
    if not path.is_dir():
        raise ToolError(f"The workdir {name} is not a folder, so nothing ran.")
    return path


def _cd_target(tool_context: ToolContext, workdir: Path) -> str:
    name = tool_context.folder.name(workdir)
    return f"./{name}" if name.startswith("-") else name


def _intent(tool_context: ToolContext, line: ShellLine, runner: Runner, *, outside: bool) -> Intent:
    """Describe a line for policy and the card: where it will run, and what of it could not be undone."""
    if line.only_reads:
        return Intent("shell", "read", line.command, shell=line)
    sandbox = runner.sandbox
    intent = partial(Intent, "shell", "destructive", line.command, shell=line, summary=sandbox.summary)
    if not sandbox.kind:
        return intent(permanent=reaches_out(line) or _writes_outside(tool_context, line))
    if outside:
        return intent(
            sandbox="left",
            summary="Outside the sandbox: it can reach all that you can.",
            permanent="what it does outside the folder is not recorded",
        )
    if leak := sandbox.leak(strict=runner.unattended()):
        return intent(sandbox="leaky", caution=leak, permanent=reaches_out(line))
    return intent(sandbox="tight")


def _writes_outside(tool_context: ToolContext, line: ShellLine) -> str | None:
    written = list(line.outputs)
    for part in line.parts:
        if part.words[0] in DESTROYERS:
            written += part.touches
    return None if all(map(tool_context.folder.holds, written)) else "it may change files outside the folder"


def _shown_files(tool_context: ToolContext, line: ShellLine) -> Iterator[tuple[str, str]]:
    """Yield the name and digest of each file that a line prints, to guard it against a stale write like any other."""
    if not line.only_reads:
        return
    for part in line.parts:
        if part.words[0] not in _PRINT_FILES:
            continue
        for path in part.reads:
            with suppress(OSError):
                if path.is_file() and path.stat().st_size <= MAX_EDIT_BYTES:
                    yield tool_context.folder.name(path), digest_of(path)


async def _supervise(process: Process, arguments: Shell, jobs: Jobs) -> ToolOutcome:
    """Wait for a command to exit, to time out or to become a job."""
    seconds, _ = in_seconds(arguments.timeout)
    with jobs.foreground() as moved:
        patience = _START_SECONDS if arguments.background else seconds
        await asyncio.wait([process.exited, moved], timeout=patience, return_when=asyncio.FIRST_COMPLETED)
    if process.exited.done():
        return await _exited(process, arguments.command, jobs)
    if arguments.background or moved.done():
        job = jobs.adopt(arguments.command, process)
        return ToolOutcome(
            summary=f"job {job}",
            footer=f"The user moved it to the background, as job {job}." if moved.done() else f"Started as job {job}.",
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


async def _exited(process: Process, command: str, jobs: Jobs) -> ToolOutcome:
    """Report a command's exit. What it left running becomes a job."""
    status = process.exited.result()
    summary = f"exit {status}" if status >= 0 else f"killed by signal {-status}"
    footer = f"Exit status {status}." if status >= 0 else f"Killed by signal {-status}."
    await asyncio.wait([process.gone], timeout=_DRAIN_SECONDS)
    job = ""
    if not process.gone.done():
        job = jobs.adopt(command, process)
        summary += f", left job {job}"
        footer += f" It left processes running, now job {job}; they end with the session."
    return ToolOutcome(ok=status == 0, summary=summary, footer=footer, command=CommandEnd(status, job=job))
