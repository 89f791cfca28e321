"""Loops from a terminal: consent, progress, approval and the closing lines. Only results go to standard output."""

import asyncio
import json
import os
import select
import signal
import sys
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from agent_tui._config.settings import Config
from agent_tui._features.loops.plan import Plan
from agent_tui._features.loops.receipts import Lap, Receipt, Run, Start
from agent_tui._features.loops.run import approve, run_loop
from agent_tui._features.loops.wording import lap_line, next_step, run_line
from agent_tui._protocol.errors import AgentError, UsageError
from agent_tui._protocol.text import count, one_line, reveal, sanitise

T = TypeVar("T")
_EXIT = {"DONE": 0, "ERROR": 3}
_PIPE_SECONDS = 1


def tell(text: str) -> None:
    print(sanitise(text), file=sys.stderr, flush=True)


def _agrees(question: str) -> bool:
    """A pipe may hold the answer, but is not waited for."""
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    typed, deadline = b"", time.monotonic() + _PIPE_SECONDS
    while sys.stdin and not typed.endswith(b"\n"):
        patience = None if sys.stdin.isatty() else max(0, deadline - time.monotonic())
        if not select.select([0], [], [], patience)[0] or not (byte := os.read(0, 1)) or len(typed) > 100:
            break
        typed += byte
    if not (sys.stdin and sys.stdin.isatty() and typed.endswith(b"\n")):
        tell("")
    return typed.strip().lower() in (b"y", b"yes")


def consent(plans: Sequence[Plan], yes: bool, otherwise: str = "") -> None:
    for plan in plans:
        tell(plan.text())
    if yes or not plans:
        return
    if not (sys.stdin and sys.stdin.isatty()):
        raise UsageError(f"Nothing ran: there is no terminal on which to confirm. --yes confirms{otherwise}.")
    if not _agrees("These programs run with your rights, on a scratch copy. Go ahead?"):
        raise UsageError("Not confirmed, so nothing ran.")


def together(items: Sequence[T], work: Callable[[T, asyncio.Event], Awaitable[None]], jobs: int, cancel: bool) -> None:
    """Work on `jobs` items at a time. A signal sets the event, or with `cancel` stops everything."""

    async def one(item: T, room: asyncio.Semaphore, kill: asyncio.Event) -> None:
        async with room:
            await work(item, kill)

    async def every() -> None:
        room, kill = asyncio.Semaphore(jobs), asyncio.Event()
        tasks = asyncio.gather(*(one(item, room, kill) for item in items), return_exceptions=True)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, tasks.cancel if cancel else kill.set)
        for error in filter(None, await tasks):
            raise error

    try:
        asyncio.run(every())
    except asyncio.CancelledError:
        raise AgentError("Stopped.") from None


@dataclass
class Console:
    config: Config
    as_json: bool = False
    keep: bool = False
    apply: bool = False
    statuses: list[int] = field(default_factory=lambda: [0])

    def run(self, plans: Sequence[Plan], yes: bool, jobs: int = 1, resume: Run | None = None) -> int:
        """The exit status is the worst of all."""
        consent(plans, yes)
        ended: list[Run] = []

        def watch(run: Run, receipt: Receipt) -> None:
            name = f"{one_line(run.start.loop)}: " * (len(plans) > 1)
            if isinstance(receipt, Start):
                tell(f"{name}run {run.id} {'resumed' if resume else 'started'}")
            elif isinstance(receipt, Lap):
                tell(name + lap_line(receipt))
            elif name:
                tell(f"[{len(ended) + 1} of {len(plans)}] {name}{receipt.status}")
            if not isinstance(receipt, Start | Lap):
                ended.append(run)

        async def work(plan: Plan, kill: asyncio.Event) -> None:
            def step(line: str) -> None:
                tell(f"{f'{one_line(plan.name)}: ' * (len(plans) > 1)}  {line}")

            try:
                await run_loop(plan, resume=resume, keep=self.keep, watch=watch, tell=step, kill=kill)
            except AgentError as error:
                tell(f"agent-tui: {error}")
                self.statuses.append(2 if isinstance(error, UsageError) else 3)

        together(plans, work, jobs, cancel=False)
        order = [str(plan.manifest.folder) for plan in plans]
        for run in sorted(ended, key=lambda run: order.index(run.start.folder)):
            self.conclude(run, hints=len(plans) == 1 or run.status != "DONE" or self.keep)
        return max(self.statuses)

    def conclude(self, run: Run, hints: bool = True) -> int:
        if run.status == "PAUSE":
            from agent_tui._features.loops.result import diff

            tell(reveal(diff(run)) or "No file was changed.")
            try:
                if _agrees(f"The gate of {one_line(run.start.loop)} passed. Approve this result?"):
                    approve(run)
            except KeyboardInterrupt:
                tell("")
        print(json.dumps(run.summary()) if self.as_json else run_line(run), flush=True)
        self.statuses.append(_EXIT.get(run.status, 1))
        if self.apply and run.status == "DONE":
            try:
                tell(apply_result(run, self.config))
            except AgentError as error:
                tell(f"agent-tui: {error}")
                self.statuses.append(1)
        elif hints:
            tell(next_step(run))
        return max(self.statuses)


def apply_result(run: Run, config: Config) -> str:
    from agent_tui._features.loops.result import applicable, apply

    session, paths = asyncio.run(apply(run, config))
    lines = [f"  {one_line(os.path.relpath(path, config.folder))}" for path in paths]
    lines += [f"  Left out, as it is outside seed/: {one_line(name)}" for name in run.changes.keys() - applicable(run)]
    if not paths:
        return "\n".join(["The folder already holds this result.", *lines])
    undo = f"`agent-tui undo --session {session}` takes it back."
    return "\n".join([f"Applied {count(len(paths), 'file')}:", *lines, undo])
