"""The user's undo, redo and rewind, with the cards that they may need."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from msgspec.structs import replace

from agent_tui._protocol.commands import Answer, Revert, Rewind
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Card, Notice, Rewound, TurnStarted
from agent_tui._protocol.text import count, one_line
from agent_tui._session.parts import SessionParts

_MOST_LISTED = 1000
_NO_WAY_BACK = "Cannot be undone: there is no room for a copy of what it overwrites."


@dataclass
class Reverter:
    """Carries out the commands that take changes back. `confirm` shows a card, and returns a yes or None."""

    parts: SessionParts
    confirm: Callable[[Card], Awaitable[Answer | None]]

    def require_writable(self) -> None:
        if self.parts.config.settings.read_only:
            raise UsageError("The session is read-only, so no file is changed. `agent-tui undo` and `redo` still work.")

    def messages(self) -> list[TurnStarted]:
        """The user's messages that are still part of the conversation."""
        found: list[TurnStarted] = []
        for _, _, record in self.parts.store.journal.read():
            if isinstance(record, TurnStarted) and not record.resumed:
                found.append(record)
            elif isinstance(record, Rewound):
                found = [message for message in found if message.turn < record.turn]
        return found

    async def revert(self, request: Revert) -> None:
        if meant := await self._as_meant(request):
            await self._carry_out(meant)

    async def rewind(self, request: Rewind) -> None:
        store = self.parts.store
        message = next((each for each in self.messages() if each.turn == request.turn), None)
        if message is None:
            raise UsageError(f"The conversation has no turn {request.turn} to go back to.")
        await store.ledger.tracker.sync()
        with_files = request.what != "conversation"
        reverts = store.ledger.effect_index.way_back(request.turn) if with_files else []
        if reverts:
            meant = await self._as_meant(reverts[0])
            if meant is None:
                return
            reverts[0] = meant
        if request.what != "files":
            typed = f"!{message.text}" if message.command else message.text
            store.journal.record(Rewound(message.turn, typed))
        for revert in reverts:
            await self._carry_out(revert, forgotten=request.what == "both")
        if with_files and not reverts:
            store.journal.emit(Notice("No file has been changed since that message."))

    async def _as_meant(self, request: Revert) -> Revert | None:
        """Let the user tick the changes that may be their own. Returns what is left of the request, if anything."""
        self.require_writable()
        if request.direction != "undo" or request.force or not self.parts.approvals.attended:
            return request
        doubtful = await self.parts.store.ledger.doubtful(request)
        if not doubtful:
            return request
        lines = tuple(map(one_line, list(doubtful.values())[:_MOST_LISTED]))
        card = Card(
            "uncertain",
            f"Undo the changes to {count(len(doubtful), 'file')} that may be your own?",
            "They changed while the agent was at work, and it could not be seen who changed them.",
            detail="\n".join(lines),
            ticks=lines,
            undo="/redo brings back all that undo removes. /undo --except PATH leaves out a single file.",
            undoable=True,
            yes="undo",
            no="leave them",
        )
        answer = await self.confirm(card)
        if answer is None:
            self.parts.store.journal.emit(Notice("Nothing was undone."))
            return None
        root = self.parts.store.folder.root
        unticked = set(answer.unticked)
        left = (str(root / name) for number, name in enumerate(doubtful) if number in unticked)
        return replace(request, excepted=(*request.excepted, *left))

    async def _carry_out(self, request: Revert, *, forgotten: bool = False) -> None:
        """Undo or redo, and offer to overwrite what conflicts. `forgotten`: the model no longer knows the changes."""
        store = self.parts.store
        report = await store.ledger.revert(request, by_model=forgotten)
        store.journal.emit(report.event())
        if request.force or not report.conflicts:
            return
        paths = list(dict.fromkeys(one_line(step.path) for step in report.conflicts))
        opposite = "redo" if request.direction == "undo" else "undo"
        why = one_line(report.conflicts[0].detail)
        can_save = all(change.before.kind != "unsaved" for change in report.clashes)
        card = Card(
            "force",
            f"{request.direction.capitalize()} {count(len(paths), 'file')} anyway?",
            f"{why[:1].upper()}{why[1:]}.",
            diff=await asyncio.to_thread(store.ledger.clash_diff, report, store.redactor.file),
            detail="\n".join(paths[:_MOST_LISTED]),
            undo=f"Your version is saved first, and /{opposite} brings it back." if can_save else _NO_WAY_BACK,
            undoable=can_save,
            yes="overwrite",
            no="keep mine",
        )
        if await self.confirm(card):
            effects = tuple(dict.fromkeys(step.effect for step in report.conflicts))
            forced = replace(request, targets=effects, everything=False, force=True)
            await self._carry_out(forced, forgotten=forgotten)
