"""A session's events as the protocol's updates."""

import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from acp import schema
from msgspec import structs
from pydantic import BaseModel

from agent_tui._frontends.serve.acp.content import Content, card_content, diffs, fenced, literal, prose
from agent_tui._protocol import events
from agent_tui._protocol.blocks import exhibit_in
from agent_tui._protocol.events import Card, Delegated, Event, Notice, Preview, ProgressView, ToolCalled, ToolResult
from agent_tui._protocol.messages import Text, Thinking
from agent_tui._protocol.progress import row_line
from agent_tui._protocol.public import notice_in
from agent_tui._protocol.text import one_line, sanitise
from agent_tui._session.session import Session

_KINDS: dict[str, schema.ToolKind] = {
    "read_file": "read", "retrieve": "read", "list_files": "search", "grep": "search", "write_file": "edit",
    "edit_file": "edit", "undo": "edit", "delete": "delete", "move": "move", "shell": "execute", "job": "execute",
    "web_fetch": "fetch", "web_search": "fetch", "delegate": "think", "recurse": "think",
}  # fmt: skip
_OF_ONE_FILE = ("read_file", "write_file", "edit_file", "delete")
_TASKS: dict[str, Literal["completed", "in_progress"]] = {"x": "completed", ">": "in_progress"}
_DIFFED_FILES = 20


def standing(past: Iterable[Event]) -> list[Event]:
    """The past without what was rewound."""
    kept: list[Event] = []
    starts: dict[int, int] = {}
    for event in past:
        if isinstance(event, events.TurnStarted):
            starts.setdefault(event.turn, len(kept))
        elif isinstance(event, events.Rewound):
            del kept[starts.get(event.turn, len(kept)) :]
        kept.append(event)
    return kept


@dataclass
class _Call:
    """One that has no result yet. `subject` is known once policy has seen it."""

    name: str
    agent: str
    subject: str = ""
    effect: str = ""

    @property
    def title(self) -> str:
        what = self.subject if self.name == "shell" and self.subject else f"{self.name} {self.subject}".strip()
        return one_line(f"{self.agent}: " * bool(self.agent) + what)


@dataclass
class _Question:
    """The open card, and the tool call that shows it: that of its call, or one of its own."""

    card: Card
    shown_as: str
    preview: Preview | None = None


class Updates:
    def __init__(self, session: Session) -> None:
        self._session, self._folder = session, session.config.folder
        self._calls: dict[str, _Call] = {}
        self._boards: dict[str, str] = {}
        self._question: _Question | None = None

    def past(self, event: Event) -> Iterator[BaseModel]:
        match event:
            case events.TurnStarted(resumed=False):
                yield _heard("!" * event.command + event.text)
                for image in event.images:
                    yield schema.UserMessageChunk(
                        content=schema.ImageContentBlock(data=image.data, mime_type=image.media_type)
                    )
            case events.Steered():
                yield _heard(event.text)
            case events.Replied(aside=False):
                for part in event.parts:
                    if isinstance(part, Text | Thinking) and part.text:
                        say = _said if isinstance(part, Text) else _thought
                        yield say(part.text)
            case events.Done(stop="error"):
                yield _notice(Notice(event.detail, "error"))
        yield from self._either(event)

    def live(self, event: Event) -> Iterator[BaseModel]:
        match event:
            case events.TextDelta():
                yield _said(event.delta)
            case events.ReasoningDelta():
                yield _thought(event.delta)
            case events.Progress():
                yield schema.ToolCallProgress(tool_call_id=event.id, content=[*prose(fenced(sanitise(event.tail)))])
            case events.Replied() | Delegated(record=events.Replied()) | events.Compacted():
                yield from self.usage()
            case events.Asked() | events.Previewed() | events.Answered():
                yield from self._of_a_card(event)
        yield from self._either(event)

    def usage(self) -> Iterator[BaseModel]:
        """The update needs the size of the context window. An unknown cost is left out, never shown as zero."""
        meter = self._session.meter
        if meter.window and meter.context:
            amount = meter.session.cost if meter.has_price else None
            cost = None if amount is None else schema.Cost(amount=amount, currency="USD")
            yield schema.UsageUpdate(used=meter.context, size=meter.window, cost=cost)

    def asked(self) -> schema.ToolCallUpdate:
        """The open card, whole, since some editors show nothing but the request."""
        assert self._question
        card, name = self._question.card, self._question.shown_as
        call = self._calls.get(name)
        title = call.title if call and card.command else one_line(card.title, 400)
        return schema.ToolCallUpdate(tool_call_id=name, title=title, content=[*self._card_content(self._question)])

    def _card_content(self, question: _Question) -> list[Content]:
        call = self._calls.get(question.shown_as)
        name = call.subject if call and call.name in _OF_ONE_FILE else ""
        return card_content(question.card, question.preview, self._folder, name)

    def _of_a_card(self, event: events.Asked | events.Previewed | events.Answered) -> Iterator[BaseModel]:
        question = self._question
        if isinstance(event, events.Asked):
            card = event.card
            self._question = _Question(card, card.call if card.call and card.call in self._calls else _fresh("card"))
            if card.call not in self._calls:
                title = one_line(card.title, 400)
                yield schema.ToolCallStart(tool_call_id=self._question.shown_as, title=title, status="pending")
        elif question is None or event.card != question.card.id:
            return
        elif isinstance(event, events.Previewed):
            question.preview = event.preview or question.preview
            if event.undo:
                question.card = structs.replace(question.card, undo=event.undo)
            yield schema.ToolCallProgress(tool_call_id=question.shown_as, content=[*self._card_content(question)])
        else:
            self._question, accepted = None, event.choice not in (None, "decline")
            if question.shown_as not in self._calls:
                said = event.note or (question.card.yes if accepted else question.card.no if event.choice else "")
                yield schema.ToolCallProgress(
                    tool_call_id=question.shown_as,
                    status="completed" if event.choice else "failed",
                    content=[*self._card_content(question), *prose(said and f"**Answer:** {literal(said)}")],
                )
            elif accepted:
                yield schema.ToolCallProgress(tool_call_id=question.shown_as, status="in_progress")

    def _either(self, event: Event, agent: str = "") -> Iterator[BaseModel]:
        """What reads the same as it happens and in a replay."""
        match event:
            case Delegated(record=ToolCalled() | events.Decided() | ToolResult() | Notice()):
                yield from self._either(event.record, event.agent)
            case events.TurnStarted():
                self._boards.clear()
            case ToolCalled():
                yield from self._called(event, agent)
            case events.Decided() if call := self._calls.get(event.id):
                call.subject = event.subject
                where = [schema.ToolCallLocation(path=str(self._folder / call.subject))]
                yield schema.ToolCallProgress(
                    tool_call_id=event.id,
                    title=call.title,
                    status="in_progress" if event.decision == "allow" else None,
                    locations=where if call.subject and call.name in _OF_ONE_FILE else None,
                )
            case events.EffectIntended() if call := self._calls.get(event.call):
                call.effect = event.effect
            case ToolResult() if call := self._calls.pop(event.id, None):
                yield self._result(call, event)
            case ProgressView():
                yield self._board(event)
            case events.Noted(report=True):
                yield _said(f"\n\n{event.text}\n\n")
            case events.RevertReported():
                lines = "".join(f"\n- {literal(line)}" for _, line in event.lines)
                yield _said(f"\n\n{literal(event.headline)}\n{lines}\n\n")
            case events.Done() if event.detail and event.stop != "error":
                yield _notice(Notice(event.detail, "warning"))
            case _ if notice := notice_in(event):
                yield _notice(notice)

    def _called(self, event: ToolCalled, agent: str) -> Iterator[BaseModel]:
        exhibit = exhibit_in(event.name, event.arguments)
        if exhibit and exhibit.kind == "checklist":
            entries = [
                schema.PlanEntry(content=text, priority="medium", status=_TASKS.get(mark, "pending"))
                for mark, text in exhibit.tasks()
            ]
            yield schema.AgentPlanUpdate(entries=entries)
        elif exhibit and not exhibit.asks:
            yield _said(f"\n\n{fenced(exhibit.plain(), 'diff' * bool(exhibit.diff))}\n\n")
        elif not exhibit:
            self._calls[event.id] = call = _Call(event.name, agent)
            kind = _KINDS.get(event.name, "other")
            yield schema.ToolCallStart(
                tool_call_id=event.id, title=call.title, kind=kind, status="pending", raw_input=event.arguments
            )

    def _result(self, call: _Call, result: ToolResult) -> BaseModel:
        """The diffs are the ledger's, so those of a command show too."""
        store = self._session.store
        effect = store.changes.effects.get(call.effect)
        hunks = store.diff(effect, _DIFFED_FILES) if effect else ""
        verdict = result.verdict.state if result.verdict else None
        return schema.ToolCallProgress(
            tool_call_id=result.id,
            title=call.title,
            status="completed" if result.ok else "failed",
            content=[*diffs(hunks, self._folder), *prose(result.content and fenced(sanitise(result.content)))],
            raw_output={"status": result.status, "evidence": result.evidence, "verdict": verdict},
        )

    def _board(self, board: ProgressView) -> BaseModel:
        """As a tool call, since the protocol's plan is one to a session and has no failed step."""
        kind = schema.ToolCallProgress if board.id in self._boards else schema.ToolCallStart
        rows = "\n".join(map(row_line, board.rows))
        progress = "{:,} of {:,}".format(*board.progress) if board.progress else ""
        failed = bool(board.rows) and board.rows[-1].state in ("failed", "cancelled")
        return kind(
            tool_call_id=self._boards.setdefault(board.id, _fresh("board")),
            title=one_line(board.title),
            kind="think",
            status="in_progress" if not board.finished else "failed" if failed else "completed",
            content=[*prose(rows and fenced(rows), progress, literal(board.summary))],
        )


def _fresh(prefix: str) -> str:
    """Cards and boards use their ids again, and an editor needs a new one each time."""
    return f"{prefix}-{secrets.token_hex(6)}"


def _said(text: str) -> BaseModel:
    return schema.AgentMessageChunk(content=schema.TextContentBlock(text=text))


def _thought(text: str) -> BaseModel:
    return schema.AgentThoughtChunk(content=schema.TextContentBlock(text=text))


def _heard(text: str) -> BaseModel:
    return schema.UserMessageChunk(content=schema.TextContentBlock(text=text))


def _notice(notice: Notice) -> BaseModel:
    text = sanitise(notice.text).strip("\n")
    label = f"**{notice.level.capitalize()}:** " * (notice.level != "info")
    body = (
        f"{label}\n{fenced(text, 'diff' * (chr(10) + '@@ ' in text))}" if "\n" in text else f"> {label}{literal(text)}"
    )
    return _said(f"\n\n{body}\n\n")
