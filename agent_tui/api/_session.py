"""A session, for programs."""

import json
import os
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import msgspec

from agent_tui._config.home import Home
from agent_tui._config.settings import Start, load_config
from agent_tui._features import registry
from agent_tui._features.checks import feature
from agent_tui._features.checks.gate import Terms
from agent_tui._features.checks.until import Until, function_gate
from agent_tui._features.scan.tool import Scanning
from agent_tui._features.schedule import runner
from agent_tui._features.schedule.adding import add_job
from agent_tui._protocol.commands import Answer, Cancel, Revert
from agent_tui._protocol.errors import AgentError, UsageError
from agent_tui._protocol.extension import Extension
from agent_tui._session.responses import Options, Perform
from agent_tui._session.session import Tally, TurnEnd
from agent_tui._session.slash import request_for
from agent_tui._session.store import effect_fields
from agent_tui.api._results import Reverted, Totals
from agent_tui.api._turn import Turn, TurnSlot, totals_of


@asynccontextmanager
async def open_session(
    folder: str | os.PathLike[str] = ".",
    *,
    extensions: Sequence[Extension] = (),
    attended: bool = False,
    resume: str | None = None,
    ephemeral: bool = False,
    **settings: Any,
) -> AsyncIterator["Session"]:
    """Open a session in a folder, for `async with`.

    `settings` are those of the settings file. Only an `attended` session has cards, and waits for their answers.
    """
    root = Path(folder).expanduser().resolve()
    if not root.is_dir():
        raise UsageError(f"{root} is not a folder.")
    if resume is not None and ephemeral:
        raise UsageError("Give only one of resume and ephemeral.")
    given = {}
    for name, value in settings.items():
        if value is not None:
            given[name] = list(value) if isinstance(value, tuple) else value
    config = load_config(Home.locate(), root, given, Start(resume=resume, ephemeral=ephemeral))
    config = replace(config, extensions=tuple(extensions))
    async with await registry.open_session(config, attended=attended) as inner:
        slot = TurnSlot(inner)
        # A card that was open when the last program died has no turn now in which it could be asked again.
        inner.skip_returning()
        try:
            yield Session(slot)
        finally:
            slot.closed = True


async def tick(*, extensions: Sequence[Extension] = ()) -> list[dict[str, Any]]:
    """Run the jobs that are due, and return them as `agent-tui schedule list --json` has them."""
    jobs = runner.tick(Home.locate(), extensions=extensions, open_session=registry.open_session)
    return [job.as_json() async for job in jobs]


class Session:
    """One open conversation, made by `open_session`. It runs one turn at a time."""

    def __init__(self, slot: TurnSlot) -> None:
        self._slot = slot
        self._inner = slot.session

    @property
    def id(self) -> str:
        """The name under which `resume` finds this session."""
        return self._inner.id

    def send(self, text: str, *, caller: str = "") -> Turn:
        """Send a message, or a slash command that starts a turn, such as /plan."""
        if not text.strip():
            raise UsageError("The message is empty.")
        return Turn(self._slot, partial(request_for, self._inner, text), caller)

    def _perform(self, request: Perform, caller: str) -> Turn:
        async def start() -> Perform:
            return request

        return Turn(self._slot, start, caller)

    def until(
        self,
        gate: str | Callable[[], object],
        goal: str = "",
        *,
        laps: int = 10,
        protect: Sequence[str] = (),
        unprotect: Sequence[str] = (),
        caller: str = "",
    ) -> Turn:
        """Work in laps until a command passes, or a function returns True. A text that it returns is the failure."""
        terms = _checked(Terms, laps=laps, protect=protect, unprotect=unprotect)
        if isinstance(gate, str):
            return self._perform(feature.until(self._inner.context, gate, terms, goal), caller)
        name = getattr(gate, "__name__", "the program's check")
        work = Until(self._inner.context, name, terms, bool(goal), function_gate(gate))
        return self._perform(Perform(goal or f"Make this pass: {name}", work.run), caller)

    def refine(
        self,
        goal: str,
        judge: str | Callable[[str], object] = "",
        *,
        critic: bool = False,
        rounds: int = 3,
        caller: str = "",
    ) -> Turn:
        """Improve an answer in rounds, until a judge accepts it.

        `judge` is a rubric, or a function of the answer that returns True, False or a critique.
        """
        rubric = judge if isinstance(judge, str) else ""
        predicate = None if isinstance(judge, str) else judge
        if predicate and critic:
            raise UsageError("A function is a judge of its own. Give a critic a rubric, or nothing.")
        how = _checked(feature.Judging, rubric=rubric, critic=critic, rounds=rounds)
        work = feature.refine(self._inner.context, goal, how, predicate)
        return self._perform(Perform(goal, work.run), caller)

    def call(self, tool: str, arguments: dict[str, Any], *, caller: str = "") -> Turn:
        """Call any tool once, under the same policy as the model's. The result's `text` is what it gave."""

        async def work() -> TurnEnd:
            result = await self._inner.context.call(tool, arguments)
            self._inner.context.report(result.content)
            if result.ok:
                return TurnEnd("end")
            is_refused = result.status in ("denied", "declined")
            return TurnEnd("denied" if is_refused else "error", result.summary)

        return self._perform(Perform(f"[The program calls {tool}.]", work), caller)

    async def scan(
        self, question: str, records: str | os.PathLike[str] | Iterable[Mapping[str, Any] | str], *, caller: str = ""
    ) -> dict[str, Any]:
        """Count what matches in a file, or among records in hand. Returns what `agent-tui scan --json` prints."""
        scanning = Scanning(self._inner.context, question, records)
        turn = self._perform(Perform(f"/scan {question}", scanning.turn), caller)
        async for event in turn:
            card = self._inner.card
            if card and event["type"] == "card":
                # The program has asked for this scan, so its estimate of the cost needs no second yes.
                is_estimate = card.call is None and not card.is_top_up
                self.answer(card.id, "approve" if is_estimate else "decline")
        ended = await turn
        if scanning.result is None:
            raise UsageError(ended.detail) if scanning.refused else AgentError(ended.detail)
        return _as_printed(scanning.result.as_json())

    async def schedule(self, when: str, prompt: str, *, zone: str = "") -> str:
        """Add a job with this session's folder and settings, and return its id."""
        config = replace(self._inner.config, start=Start())
        job, _ = await add_job(config, when, prompt, zone)
        return job.id

    def answer(self, card: str, choice: Literal["approve", "trust", "decline"], note: str = "") -> None:
        """Answer the open card. If it has options, `note` is the one chosen."""
        open_card = self._inner.card
        if open_card is None or open_card.id != card:
            return  # It was withdrawn meanwhile.
        choices = ("approve", "trust", "decline") if open_card.scopes else ("approve", "decline")
        if choice not in choices:
            raise UsageError(f"This card cannot be answered with {choice!r}.")
        if open_card.options and choice != "decline" and note not in open_card.options:
            raise UsageError(f"The note has to be one of: {', '.join(open_card.options)}.")
        self._inner.send(Answer(card, choice, note=note))

    async def cancel(self) -> None:
        """Stop the running turn, and wait until it has."""
        self._inner.send(Cancel())
        await self._inner.idle()

    async def undo(self, *ids: str, everything: bool = False, force: bool = False) -> Reverted:
        """Take back changes (`c3`) or turns (`t2`); with none, the last turn that changed something."""
        return await self._revert(Revert("undo", ids, everything, force=force))

    async def redo(self, *ids: str, everything: bool = False, force: bool = False) -> Reverted:
        """Bring back changes or turns that were undone; with none, what the last undo took."""
        return await self._revert(Revert("redo", ids, everything, force=force))

    async def _revert(self, request: Revert) -> Reverted:
        self._slot.require_idle()
        self._inner.require_writable()
        report = await self._inner.revert(request)
        return Reverted(report.complete, report.text(None))

    def ledger(self) -> list[dict[str, Any]]:
        """The changes so far, as `agent-tui ledger --json` has them."""
        return [_as_printed(effect_fields(effect)) for effect in self._inner.store.effects]

    def evidence(self, id: str) -> str:
        """The full text of a tool result, such as `e1`."""
        with self._inner.store.evidence.open(id) as reader:
            return b"".join(reader.lines()).decode(errors="replace")

    def audit(self) -> list[dict[str, Any]]:
        """The audit log, as `agent-tui audit` has it."""
        return list(map(json.loads, self._inner.store.audit()))

    def totals(self, caller: str | None = None) -> Totals:
        """The tokens and cost of the whole session, or of one caller's turns."""
        meter = self._inner.meter
        tally = meter.session if caller is None else meter.callers.get(caller, Tally())
        return totals_of(self._inner, tally)


def _checked(shape: type[Options], **given: object) -> Options:
    """Build options from a program's arguments. Raises `UsageError` for a value of the wrong type or range."""
    try:
        return msgspec.convert(given, shape)
    except msgspec.ValidationError as error:
        raise UsageError(f"Bad argument: {error}".replace("$.", "")) from error


def _as_printed(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields as a reader of their JSON would have them, with lists in place of tuples."""
    return dict(json.loads(json.dumps(fields)))
