"""The shell tool."""

import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

from msgspec import structs

from agent_tui._policy.dangers import reaches_out
from agent_tui._policy.programs import DESTROYERS
from agent_tui._policy.shell import parse_line
from agent_tui._protocol.effects import Intent, ShellLine
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.interfaces import Action, Output, Tool, ToolOutcome
from agent_tui._store.secret_files import MARKER
from agent_tui._system.document import MAX_EDIT_BYTES
from agent_tui._system.files import digest_of
from agent_tui._system.folder import Folder
from agent_tui._system.sandbox.preview import Previewer
from agent_tui._system.sandbox.sandbox import Sandbox
from agent_tui._system.threads import in_thread
from agent_tui._tools.command_run import CommandRun
from agent_tui._tools.command_run import Runner as Runner
from agent_tui._tools.define import ToolContext, define
from agent_tui._tools.jobs import Jobs
from agent_tui._tools.patch import patch_in_command
from agent_tui._tools.shell_arguments import Shell, tidied

_MAX_COMMAND_BYTES = 120_000  # Linux takes no argument of more than 128 KiB
_PRINT_FILES = ("cat", "head", "tail", "sed", "nl", "awk")


def shell_tool(tool_context: ToolContext, jobs: Jobs, runner: Runner) -> Tool:
    """Make `shell`."""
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
        subject = command
        if workdir != tool_context.folder.root:
            # Policy, the card and the ledger then all see where it runs.
            target = _cd_target(tool_context, workdir)
            subject = f"cd {shlex.quote(tool_context.folder.shortened(target))}; {command}"
            command = f"cd {shlex.quote(target)} || exit\n{command}"
        line = parse_line(command, tool_context.folder.root)
        bare = [bash, "-c", "--", command]
        if MARKER in command and not line.only_reads:
            raise ToolError(
                f"The command holds {MARKER}, which could end up in place of a real secret. It did not run."
            )
        intent = intent_of(line, sandbox, strict=runner.unattended(), outside=arguments.outside_sandbox)
        intent = structs.replace(intent, subject=subject)

        command_run = CommandRun(tool_context, jobs, runner, arguments=arguments, intent=intent, command=bare)

        async def run(output: Output, read_only: Sequence[Path] = ()) -> ToolOutcome:
            seen = await in_thread(lambda: tuple(_shown_files(tool_context, line))) if line.only_reads else ()
            return replace(await command_run.run(output, read_only), seen=seen)

        previewer = Previewer(sandbox, line, tool_context.redactor.file, runner.earlier)
        preview = partial(previewer.preview, bare, runner.environment, confined=intent.sandbox == "tight")
        return Action(
            intent,
            run,
            preview if runner.previews and not line.only_reads else None,
            guarded=lambda paths: partial(run, read_only=paths),
            reached=command_run.take_reached,
        )

    description = "Run a bash command. Each starts afresh in the working folder, with no input and no terminal."
    return define("shell", description, "read", Shell, prepare, tidy=tidied)


def _workdir(tool_context: ToolContext, name: str) -> Path:
    path = tool_context.folder.resolve(name or ".")
    if not path.is_dir():
        raise ToolError(f"The workdir {name} is not a folder, so nothing ran.")
    return path


def _cd_target(tool_context: ToolContext, workdir: Path) -> str:
    name = tool_context.folder.name(workdir)
    return f"./{name}" if name.startswith("-") else name


def intent_of(line: ShellLine, sandbox: Sandbox, *, strict: bool, outside: bool = False) -> Intent:
    """Describe a line for policy and the card: where it will run, and what of it could not be undone."""
    if line.only_reads and not sandbox.kind:
        return Intent("shell", "read", line.command, shell=line)
    if line.only_reads and outside:
        return Intent("shell", "read", line.command, shell=line, sandbox="left")
    if line.only_reads:
        where: Literal["leaky", "tight"] = "leaky" if sandbox.leak(strict=strict) else "tight"
        return Intent("shell", "read", line.command, shell=line, sandbox=where, guards=sandbox.guards, hides=True)
    intent = partial(Intent, "shell", "destructive", line.command, shell=line, summary=sandbox.summary)
    if not sandbox.kind:
        return intent(permanent=reaches_out(line) or _writes_outside(sandbox.folder, line))
    if outside:
        return intent(
            sandbox="left",
            summary="Outside the sandbox: it can reach all that you can.",
            permanent="what it does outside the folder is not recorded",
        )
    intent = partial(intent, guards=sandbox.guards, hides=True)
    if leak := sandbox.leak(strict=strict):
        return intent(sandbox="leaky", caution=leak, permanent=reaches_out(line))
    return intent(sandbox="tight")


def _writes_outside(folder: Folder, line: ShellLine) -> str | None:
    written = list(line.outputs)
    for part in line.parts:
        if part.words[0] in DESTROYERS:
            written += part.touches
    return None if all(map(folder.holds, written)) else "it may change files outside the folder"


def _shown_files(tool_context: ToolContext, line: ShellLine) -> Iterator[tuple[str, str]]:
    """Yield the name and digest of each file that a line prints, to guard it against a stale write like any other."""
    for part in line.parts:
        if part.words[0] not in _PRINT_FILES:
            continue
        for path in part.reads:
            with suppress(OSError):
                if path.is_file() and path.stat().st_size <= MAX_EDIT_BYTES:
                    yield tool_context.folder.name(path), digest_of(path)
