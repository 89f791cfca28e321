"""A run's result beside the loop's real folder: the difference, and applying it as one effect of a session."""

import os
import stat
from collections.abc import AsyncGenerator
from dataclasses import replace
from functools import partial
from pathlib import Path

from agent_tui._agent.limits import TurnEnd
from agent_tui._config.settings import Config, Start
from agent_tui._features.loops import catalog
from agent_tui._features.loops.programs import new_redactor
from agent_tui._features.loops.receipts import Run
from agent_tui._features.loops.scratch import SPECIAL, Changes, in_seed, is_executable, state_of
from agent_tui._protocol.effects import Intent, Verdict
from agent_tui._protocol.errors import AgentError, ProviderError, ToolError, UsageError
from agent_tui._protocol.interfaces import Action, Output, StreamItem, Tool, ToolOutcome
from agent_tui._protocol.messages import Request
from agent_tui._protocol.text import count, one_line
from agent_tui._providers.pricing import Facts
from agent_tui._session.models import Model
from agent_tui._session.opening import SessionOpener
from agent_tui._session.responses import Perform
from agent_tui._system import diffs
from agent_tui._system.files import write_file
from agent_tui._system.folder import real
from agent_tui._system.threads import in_thread
from agent_tui._tools.define import Arguments, define


def applicable(run: Run) -> Changes:
    """Return the changes that may be applied. Beside `seed/` lie the loop's own files, which no runner may replace."""
    return {name: state for name, state in run.changes.items() if _belongs_to_seed(run, name) or name == "output.json"}


def _belongs_to_seed(run: Run, name: str) -> bool:
    return bool(run.start.overrides.repository) or in_seed(name)


def diff(run: Run, heading: str = "--- ") -> str:
    """Show the difference from the folder as it is now to the result. `heading` goes before each file's name."""
    parts = []
    redactor = new_redactor()
    applied = applicable(run)
    for name, state in run.changes.items():
        path = run.start.target / name
        before = path.read_bytes() if path.is_file() and name in applied else b""
        after = run.stored(state).read_bytes() if state and state != SPECIAL else b""
        hunks = diffs.diff(before, after, partial(redactor.file, path=path))
        removed = " (removed)" if state is None else ""
        parts.append(f"{heading}{one_line(name)}{removed}\n{hunks}".rstrip("\n"))
    return "\n".join(parts)


def card_diff(run: Run) -> str:
    """Show the difference in the form that cards draw."""
    return diff(run, "= ")


class _NoModel:
    """The provider of a session that only applies a result, and so needs no key."""

    async def stream(self, request: Request) -> AsyncGenerator[StreamItem, None]:
        raise ProviderError("Applying a result needs no model.", "rejected")
        yield  # makes this a generator

    async def close(self) -> None:
        pass


def _pending(run: Run) -> dict[Path, str | None]:
    """Return the changes that the folder lacks. Raises `ToolError` where one would overwrite later work."""
    folder = run.start.target
    if not folder.is_dir():
        raise ToolError(f"{folder} is gone, so nothing was applied.")
    changes = applicable(run)
    pending = {}
    for name, state in changes.items():
        path = folder / name
        became_folder = path.is_dir() and any(each.startswith(f"{name}/") for each in changes)
        now = None if became_folder else state_of(path)
        if now == state:
            continue
        # An output.json in the folder is an earlier result, which the run never saw, so only the seed is compared.
        was_edited = _belongs_to_seed(run, name) and now != run.start.seed.get(name)
        if was_edited or now == SPECIAL or real(path) != path:
            raise ToolError(f"{path} is not as the run found it, so nothing was applied. Run the loop again.")
        pending[path] = state
    return pending


def _folders_in_the_way(pending: dict[Path, str | None]) -> list[Path]:
    """List the folders that stand where the result has a file, with those inside them."""
    folders = []
    for path in pending:
        if path.is_dir():
            folders += [path, *path.rglob("*/")]
    return folders


def _write(run: Run, pending: dict[Path, str | None], folders: list[Path]) -> None:
    if _pending(run) != pending:
        raise ToolError("The folder changed meanwhile, so nothing was applied.")
    # Removals come first, since a file may take the place of a folder, or a folder that of a file.
    for path, state in pending.items():
        if state is None:
            path.unlink()
    for path in sorted(folders, reverse=True):
        path.rmdir()
    for path, state in pending.items():
        if state:
            path.parent.mkdir(parents=True, exist_ok=True)
            with run.stored(state).open("rb") as source:
                write_file(path, source)
            _set_executable(path, is_executable(state))


def _set_executable(path: Path, wanted: bool) -> None:
    mode = stat.S_IMODE(path.stat().st_mode)
    if wanted == bool(mode & stat.S_IXUSR):
        return
    if wanted:
        os.chmod(path, mode | (mode & 0o444) >> 2)  # whoever may read it may run it
    else:
        os.chmod(path, mode & ~0o111)


def apply_tool(run: Run) -> Tool:
    """Make the tool that applies this run. As a call, the change goes into the ledger and can be undone."""

    def prepare(_: Arguments) -> Action:
        pending = _pending(run)
        folders = _folders_in_the_way(pending)

        def write() -> bool:
            _write(run, pending, folders)
            return not _pending(run)

        async def carry_out(output: Output) -> ToolOutcome:
            holds = await in_thread(write)
            output.write(f"Applied run {run.id} to {run.start.target}.")
            verdict = Verdict("verified", "checked on disk") if holds else Verdict("failed", "the disk shows otherwise")
            return ToolOutcome(holds, count(len(pending), "file"), verdict=verdict)

        subject = f"{run.start.loop}, run {run.id}"
        intent = Intent("apply_loop", "write", subject, writes=(*pending, *folders), diff=card_diff(run))
        return Action(intent, carry_out)

    return define("apply_loop", "Apply a loop's result.", "write", Arguments, prepare)


def to_apply(run: Run, *, approving: bool = False) -> list[Path]:
    """List the paths that applying a run would change. Raises `AgentError` if it cannot be applied.

    With `approving`, the caller is about to ask for the approval that a PAUSE waits for.
    """
    run.require_sound()
    if run.status != "DONE" and not (approving and run.status == "PAUSE"):
        hint = f" `agent-tui loop approve {run.id}` approves it." if run.status == "PAUSE" else ""
        raise UsageError(f"Run {run.id} is {run.status}, and only a result that is DONE is applied.{hint}")
    if catalog.is_installed(run.start.target):
        raise UsageError(catalog.how_to_copy(run.start.target))
    return list(_pending(run))


async def apply(run: Run, config: Config, *, open_session: SessionOpener) -> tuple[str, list[Path]]:
    """Write a run's result to the loop's folder, in a new session of `config.folder`.

    Returns the session's id and the paths that changed. If none had to, no session is opened.
    """
    pending = to_apply(run)
    if not pending:
        return "", []
    model = Model("none", _NoModel(), Facts())
    async with await open_session(replace(config, start=Start()), model, attended=False) as session:

        async def work() -> TurnEnd:
            result = await session.context.call(apply_tool(run), {}, "user")
            return TurnEnd("end") if result.ok else TurnEnd("error", result.content)

        done = await session.run(Perform(f"Apply the result of the loop {run.start.loop}", work))
    if done is None or done.stop != "end":
        raise AgentError(done.detail if done else "The result could not be applied.")
    return session.id, pending
