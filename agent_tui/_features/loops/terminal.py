"""Loops from a terminal: consent, progress, approval and the closing lines. Only results go to standard output."""

import asyncio
import json
import os
import select
import signal
import sys
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, TypeVar

from agent_tui._config.settings import Config
from agent_tui._features.loops.plan import Plan
from agent_tui._features.loops.receipts import Lap, Receipt, Run, Start
from agent_tui._features.loops.run import approve, run_loop
from agent_tui._features.loops.wording import lap_line, next_step, run_line
from agent_tui._protocol.errors import AgentError, UsageError
from agent_tui._protocol.text import count, one_line, reveal, sanitise

if TYPE_CHECKING:
    from agent_tui._session.opening import SessionOpener

T = TypeVar("T")
_EXIT_UNFINISHED = 1
_EXIT_USAGE = 2
_EXIT_ERROR = 3
_EXIT_BY_STATUS = {"DONE": 0, "ERROR": _EXIT_ERROR}
_PIPE_SECONDS = 1
_LONGEST_ANSWER = 100


def tell(text: str) -> None:
    """Print a line for the user on standard error."""
    print(sanitise(text), file=sys.stderr, flush=True)


def _is_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


def _agrees(question: str) -> bool:
    """Ask a question whose answer is no by default."""
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    typed = _read_line() if sys.stdin else b""
    if not (_is_terminal() and typed.endswith(b"\n")):
        tell("")  # no echo of Enter has ended the line
    return typed.strip().lower() in (b"y", b"yes")


def _read_line() -> bytes:
    """Read an answer byte by byte, which leaves the next one unread. A pipe is waited for only briefly."""
    typed = b""
    deadline = time.monotonic() + _PIPE_SECONDS
    while not typed.endswith(b"\n") and len(typed) <= _LONGEST_ANSWER:
        patience = None if _is_terminal() else max(0, deadline - time.monotonic())
        ready, _, _ = select.select([0], [], [], patience)
        byte = os.read(0, 1) if ready else b""
        if not byte:
            break
        typed += byte
    return typed


def consent(plans: Sequence[Plan], yes: bool, otherwise: str = "") -> None:
    """Show the plans, and raise `UsageError` unless the user agrees. `otherwise` adds to the hint about --yes."""
    for plan in plans:
        tell(plan.text())
    if yes or not plans:
        return
    if not _is_terminal():
        raise UsageError(f"Nothing ran: there is no terminal on which to confirm. --yes confirms{otherwise}.")
    if not _agrees("These programs run on a scratch copy. Go ahead?"):
        raise UsageError("Not confirmed, so nothing ran.")


def together(items: Sequence[T], work: Callable[[T, asyncio.Event], Awaitable[None]], jobs: int, cancel: bool) -> None:
    """Work on `jobs` items at a time. A signal sets the event, or with `cancel` stops everything."""

    async def one(item: T, slots: asyncio.Semaphore, kill: asyncio.Event) -> None:
        async with slots:
            await work(item, kill)

    async def every() -> None:
        slots = asyncio.Semaphore(jobs)
        kill = asyncio.Event()
        # An error is raised only at the end, so that the other items can finish and clean up.
        tasks = asyncio.gather(*(one(item, slots, kill) for item in items), return_exceptions=True)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, tasks.cancel if cancel else kill.set)
        for error in await tasks:
            if error is not None:
                raise error

    try:
        asyncio.run(every())
    except asyncio.CancelledError:
        raise AgentError("Stopped.") from None


@dataclass
class Console:
    """Runs loops for the command line, and keeps the worst exit status. The flags are those of `loop run`."""

    config: Config
    as_json: bool = False
    keep: bool = False
    apply: bool = False
    _: KW_ONLY
    open_session: "SessionOpener"
    _exit_status: int = 0

    def run(self, plans: Sequence[Plan], yes: bool, jobs: int = 1, resume: Run | None = None) -> int:
        """Ask for consent, run the plans and conclude each. Returns the exit status."""
        consent(plans, yes)
        several = len(plans) > 1
        ended: list[Run] = []

        async def work(plan: Plan, kill: asyncio.Event) -> None:
            prefix = f"{one_line(plan.name)}: " if several else ""

            def watch(run: Run, receipt: Receipt) -> None:
                if isinstance(receipt, Start):
                    tell(f"{prefix}run {run.id} {'resumed' if resume else 'started'}")
                elif isinstance(receipt, Lap):
                    tell(prefix + lap_line(receipt))
                else:
                    ended.append(run)
                    if several:
                        tell(f"[{len(ended)} of {len(plans)}] {prefix}{receipt.status}")

            try:
                await run_loop(
                    plan,
                    open_session=self.open_session,
                    resume=resume,
                    keep=self.keep,
                    watch=watch,
                    tell=lambda line: tell(f"{prefix}  {line}"),
                    kill=kill,
                )
            except AgentError as error:
                tell(f"agent-tui: {error}")
                self._note_status(_EXIT_USAGE if isinstance(error, UsageError) else _EXIT_ERROR)

        together(plans, work, jobs, cancel=False)
        order = [str(plan.manifest.folder) for plan in plans]
        for run in sorted(ended, key=lambda run: order.index(run.start.folder)):
            self.conclude(run, hints=not several or run.status != "DONE" or self.keep)
        return self._exit_status

    def conclude(self, run: Run, hints: bool = True) -> int:
        """Ask for approval if the run waits for it, print how it ended, and apply it if that was asked for."""
        if run.status == "PAUSE":
            _ask_for_approval(run)
        print(json.dumps(run.summary()) if self.as_json else run_line(run), flush=True)
        self._note_status(_EXIT_BY_STATUS.get(run.status, _EXIT_UNFINISHED))
        if self.apply and run.status == "DONE":
            try:
                tell(apply_result(run, self.config, open_session=self.open_session))
            except AgentError as error:
                tell(f"agent-tui: {error}")
                self._note_status(_EXIT_UNFINISHED)
        elif hints:
            tell(next_step(run))
        return self._exit_status

    def _note_status(self, status: int) -> None:
        self._exit_status = max(self._exit_status, status)


def _ask_for_approval(run: Run) -> None:
    from agent_tui._features.loops.result import diff  # loads the whole engine, which most runs do without

    tell(reveal(diff(run)) or "No file was changed.")
    try:
        if _agrees(f"The gate of {one_line(run.start.loop)} passed. Approve this result?"):
            approve(run)
    except KeyboardInterrupt:
        tell("")


def apply_result(run: Run, config: Config, *, open_session: "SessionOpener") -> str:
    """Write a run's result to the loop's folder, and return what to tell the user."""
    from agent_tui._features.loops.result import applicable, apply

    session, paths = asyncio.run(apply(run, config, open_session=open_session))
    left_out = run.changes.keys() - applicable(run)
    lines = [f"  {one_line(os.path.relpath(path, config.folder))}" for path in paths]
    lines += [f"  Left out, as it is outside seed/: {one_line(name)}" for name in sorted(left_out)]
    if not paths:
        return "\n".join(["The folder already holds this result.", *lines])
    undo = f"`agent-tui undo --session {session}` takes it back."
    return "\n".join([f"Applied {count(len(paths), 'file')}:", *lines, undo])
