"""A run's result beside the loop's real folder: the difference, and applying it as one effect of a session."""

import os
import stat
from collections.abc import AsyncGenerator
from dataclasses import replace
from functools import partial
from pathlib import Path

from agent_tui._config.settings import Config, Start
from agent_tui._features.loops.programs import new_redactor
from agent_tui._features.loops.receipts import Run
from agent_tui._features.loops.scratch import ODD, Changes, in_seed, state_of
from agent_tui._features.registry import open_session
from agent_tui._protocol.effects import Intent, Verdict
from agent_tui._protocol.errors import AgentError, ProviderError, ToolError, UsageError
from agent_tui._protocol.events import Done, ToolResult
from agent_tui._protocol.interfaces import Action, Output, StreamItem, Tool, ToolOutcome
from agent_tui._protocol.messages import Request
from agent_tui._protocol.text import count, one_line
from agent_tui._providers.pricing import Facts
from agent_tui._session.models import Model
from agent_tui._session.responses import Perform
from agent_tui._session.session import TurnEnd
from agent_tui._system import diffs
from agent_tui._system.files import write_file
from agent_tui._system.folder import real
from agent_tui._system.threads import in_thread
from agent_tui._tools.define import Arguments, define


def applicable(run: Run) -> Changes:
    """Beside `seed/` lie the loop's own files, which a runner must not replace."""
    return {name: state for name, state in run.changes.items() if in_seed(name) or name == "output.json"}


def diff(run: Run) -> str:
    """From the folder as it is now to the result."""
    parts, redactor, ours = [], new_redactor(), applicable(run)
    for name, state in run.changes.items():
        path = Path(run.start.folder, name)
        before = path.read_bytes() if path.is_file() and name in ours else b""
        after = run.stored(state).read_bytes() if state and state != ODD else b""
        hunks = diffs.diff(before, after, partial(redactor.file, path=path))
        parts += [f"--- {one_line(name)}{' (removed)' * (state is None)}\n{hunks}".rstrip("\n")]
    return "\n".join(parts)


class _NoModel:
    async def stream(self, request: Request) -> AsyncGenerator[StreamItem, None]:
        raise ProviderError("Applying a result needs no model.", "rejected")
        yield

    async def close(self) -> None:
        pass


def _pending(run: Run) -> dict[Path, str | None]:
    """What is not in the folder yet. Raises where that would overwrite later work."""
    folder, pending = Path(run.start.folder), {}
    if not folder.is_dir():
        raise ToolError(f"{folder} is gone, so nothing was applied.")
    changes = applicable(run)
    for name, state in changes.items():
        path = folder / name
        now = None if path.is_dir() and any(each.startswith(f"{name}/") for each in changes) else state_of(path)
        if now == state:
            continue
        # An output.json in the folder is an earlier result, which the run never saw.
        if real(path) != path or (now != run.start.seed.get(name) and in_seed(name)) or now == ODD:
            raise ToolError(f"{path} is not as the run found it, so nothing was applied. Run the loop again.")
        pending[path] = state
    return pending


def _tool(run: Run) -> Tool:
    def prepare(_: Arguments) -> Action:
        pending = _pending(run)
        replaced = [each for path in pending if path.is_dir() for each in (path, *path.rglob("*/"))]

        def write() -> bool:
            if _pending(run) != pending:
                raise ToolError("The folder changed meanwhile, so nothing was applied.")
            for path in (path for path, state in pending.items() if state is None):
                path.unlink()
            for path in sorted(replaced, reverse=True):
                path.rmdir()
            for path, state in pending.items():
                if state:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    with run.stored(state).open("rb") as source:
                        write_file(path, source)
                    mode = stat.S_IMODE(path.stat().st_mode)
                    if state.endswith("x") != bool(mode & stat.S_IXUSR):
                        os.chmod(path, mode | (mode & 0o444) >> 2 if state.endswith("x") else mode & ~0o111)
            return not _pending(run)

        async def carry_out(output: Output) -> ToolOutcome:
            holds = await in_thread(write)
            output.write(f"Applied run {run.id} to {run.start.folder}.")
            verdict = Verdict("verified", "checked on disk") if holds else Verdict("failed", "the disk shows otherwise")
            return ToolOutcome(holds, count(len(pending), "file"), verdict=verdict)

        subject = f"{run.start.loop}, run {run.id}"
        return Action(Intent("apply_loop", "write", subject, writes=(*pending, *replaced), diff=diff(run)), carry_out)

    return define("apply_loop", "Apply a loop's result.", "write", Arguments, prepare)


async def apply(run: Run, config: Config) -> tuple[str, list[Path]]:
    """Returns the id of a new session of `config.folder`, and the paths changed. With none, there is no session."""
    run.require_sound()
    if run.status != "DONE":
        hint = f" `agent-tui loop approve {run.id}` approves it." * (run.status == "PAUSE")
        raise UsageError(f"Run {run.id} is {run.status}, and only a result that is DONE is applied.{hint}")
    if not (pending := _pending(run)):
        return "", []
    config, results, ends = replace(config, start=Start()), list[ToolResult](), list[Done]()
    session = await open_session(config, Model("none", _NoModel(), Facts()), attended=False)

    async def work() -> TurnEnd:
        results.append(await session.context.call(_tool(run), {}, "user"))
        return TurnEnd("end") if results[0].ok else TurnEnd("error", results[0].content)

    try:
        session.subscribe(lambda event: ends.append(event) if isinstance(event, Done) else None)
        session.send(Perform(f"Apply the result of the loop {run.start.loop}", work))
        await session.idle()
    finally:
        await session.close()
    if not ends or ends[0].stop != "end":
        raise AgentError(ends[0].detail if ends else "The result could not be applied.")
    return session.id, list(pending)
