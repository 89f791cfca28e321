"""A session's events as the protocol's updates."""

import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from acp import schema
from pydantic import BaseModel

from agent_tui._frontends.serve.acp.content import Content, card_content, diffs, literal, prose
from agent_tui._frontends.serve.acp.usage import reply_usage, session_usage
from agent_tui._frontends.shared.cards import with_preview
from agent_tui._frontends.shared.export import fenced
from agent_tui._protocol import events
from agent_tui._protocol.blocks import exhibit_in
from agent_tui._protocol.events import Card, Delegated, Event, Notice, ProgressView, ToolCalled, ToolResult
from agent_tui._protocol.messages import Text, Thinking
from agent_tui._protocol.progress import row_line
from agent_tui._protocol.public import notice_in
from agent_tui._protocol.text import one_line, sanitise
from agent_tui._session.session import Session

_KINDS: dict[str, schema.ToolKind] = {
    "read_file": "read",
    "retrieve": "read",
    "list_files": "search",
    "grep": "search",
    "write_file": "edit",
    "edit_file": "edit",
    "apply_patch": "edit",
    "undo": "edit",
    "delete": "delete",
    "move": "move",
    "shell": "execute",
    "job": "execute",
    "web_fetch": "fetch",
    "web_search": "fetch",
    "delegate": "think",
    "recurse": "think",
}
_SINGLE_FILE_TOOLS = ("read_file", "write_file", "edit_file", "delete")
_TASK_STATUS: dict[str, Literal["completed", "in_progress"]] = {"x": "completed", ">": "in_progress"}
_DIFFED_FILES = 20
_TITLE_WIDTH = 400


def without_rewound(past: Iterable[Event]) -> list[Event]:
    """The past without what was rewound."""
    kept: list[Event] = []
    starts: dict[int, int] = {}
    for event in past:
        if isinstance(event, events.TurnStarted):
            starts.setdefault(event.turn, len(kept))
        elif isinstance(event, events.Rewound):
            start = starts.get(event.turn, len(kept))
            del kept[start:]
        kept.append(event)
    return kept


@dataclass
class _Call:
    """A tool call that has no result yet. `subject` is known once policy has seen it."""

    name: str
    agent: str
    subject: str = ""
    effect: str = ""

    @property
    def title(self) -> str:
        title = self.subject if self.name == "shell" and self.subject else f"{self.name} {self.subject}".strip()
        if self.agent:
            title = f"{self.agent}: {title}"
        return one_line(title)


@dataclass
class _Question:
    """The open card, and the tool call that shows it: that of its call, or one of its own."""

    card: Card
    shown_as: str


class Updates:
    """Turns one session's events into updates, and keeps track of the calls and the card that are open."""

    def __init__(self, session: Session, *, takes_token_usage: bool) -> None:
        self._session = session
        self._folder = session.config.folder
        self._takes_token_usage = takes_token_usage
        self._calls: dict[str, _Call] = {}
        self._views: dict[str, str] = {}
        """The id of the tool call that shows each progress view."""
        self._question: _Question | None = None

    def past(self, event: Event) -> Iterator[BaseModel]:
        """The updates for an event that is replayed."""
        match event:
            case events.TurnStarted(resumed=False):
                yield _user_text(f"!{event.text}" if event.command else event.text)
                for image in event.images:
                    yield schema.UserMessageChunk(
                        content=schema.ImageContentBlock(data=image.data, mime_type=image.media_type)
                    )
            case events.Steered():
                yield _user_text(event.text)
            case events.Replied(aside=False):
                for part in event.parts:
                    if isinstance(part, Text | Thinking) and part.text:
                        say = _agent_text if isinstance(part, Text) else _thought
                        yield say(part.text)
            case events.Done(stop="error"):
                yield _notice(Notice(event.detail, "error"))
        yield from self._live_or_past(event)

    def live(self, event: Event) -> Iterator[BaseModel]:
        """The updates for an event as it happens."""
        match event:
            case events.TextDelta():
                yield _agent_text(event.delta)
            case events.ReasoningDelta():
                yield _thought(event.delta)
            case events.Progress():
                yield schema.ToolCallProgress(tool_call_id=event.id, content=[*prose(fenced(sanitise(event.tail)))])
            case (events.Replied() as reply) | Delegated(record=events.Replied() as reply):
                if self._takes_token_usage:
                    yield from reply_usage(reply)
                yield from session_usage(self._session)
            case events.Compacted():
                yield from session_usage(self._session)
            case events.Asked():
                yield from self._card_opened(event.card)
            case events.Previewed() if self._question and self._question.card.id == event.card:
                yield self._card_previewed(self._question, event)
            case events.Answered() if self._question and self._question.card.id == event.card:
                yield from self._card_answered(self._question, event)
        yield from self._live_or_past(event)

    def asked(self) -> schema.ToolCallUpdate:
        """The open card, whole, since some editors show nothing but the request."""
        assert self._question
        card = self._question.card
        name = self._question.shown_as
        call = self._calls.get(name)
        title = call.title if call and card.command and not card.afterwards else one_line(card.title, _TITLE_WIDTH)
        return schema.ToolCallUpdate(tool_call_id=name, title=title, content=[*self._card_content(self._question)])

    def _card_content(self, question: _Question) -> list[Content]:
        call = self._calls.get(question.shown_as)
        name = call.subject if call and call.name in _SINGLE_FILE_TOOLS else ""
        return card_content(question.card, self._folder, name)

    def _card_opened(self, card: Card) -> Iterator[BaseModel]:
        if card.call and card.call in self._calls:
            self._question = _Question(card, card.call)
            return
        self._question = _Question(card, _new_id("card"))
        title = one_line(card.title, _TITLE_WIDTH)
        yield schema.ToolCallStart(tool_call_id=self._question.shown_as, title=title, status="pending")

    def _card_previewed(self, question: _Question, event: events.Previewed) -> BaseModel:
        question.card = with_preview(question.card, event)
        return schema.ToolCallProgress(tool_call_id=question.shown_as, content=[*self._card_content(question)])

    def _card_answered(self, question: _Question, event: events.Answered) -> Iterator[BaseModel]:
        self._question = None
        accepted = event.choice not in (None, "decline")
        if question.shown_as in self._calls:
            if accepted:  # A declined call is ended by its result.
                yield schema.ToolCallProgress(tool_call_id=question.shown_as, status="in_progress")
            return
        answer = event.note
        if event.choice and not answer:
            answer = question.card.yes if accepted else question.card.no
        content = self._card_content(question)
        if answer:
            content += prose(f"**Answer:** {literal(answer)}")
        yield schema.ToolCallProgress(
            tool_call_id=question.shown_as, status="completed" if event.choice else "failed", content=[*content]
        )

    def _live_or_past(self, event: Event, agent: str = "") -> Iterator[BaseModel]:
        """The updates that are the same as an event happens and in a replay."""
        match event:
            case Delegated(record=ToolCalled() | events.Decided() | ToolResult() | Notice()):
                yield from self._live_or_past(event.record, event.agent)
            case events.TurnStarted():
                self._views.clear()
            case ToolCalled():
                yield from self._called(event, agent)
            case events.Decided() if call := self._calls.get(event.id):
                call.subject = event.subject
                where = [schema.ToolCallLocation(path=str(self._folder / call.subject))]
                yield schema.ToolCallProgress(
                    tool_call_id=event.id,
                    title=call.title,
                    status="in_progress" if event.decision == "allow" else None,
                    locations=where if call.subject and call.name in _SINGLE_FILE_TOOLS else None,
                )
            case events.EffectIntended() if call := self._calls.get(event.call):
                call.effect = event.effect
            case ToolResult() if call := self._calls.pop(event.id, None):
                yield self._result(call, event)
            case ProgressView():
                yield self._progress(event)
            case events.Noted(report=True):
                yield _agent_text(f"\n\n{event.text}\n\n")
            case events.RevertReported():
                lines = "".join(f"\n- {literal(line)}" for _, line in event.lines)
                yield _agent_text(f"\n\n{literal(event.headline)}\n{lines}\n\n")
            case events.Done() if event.detail and event.stop != "error":
                yield _notice(Notice(event.detail, "warning"))
            case _ if notice := notice_in(event):
                yield _notice(notice)

    def _called(self, event: ToolCalled, agent: str) -> Iterator[BaseModel]:
        """Show a call as a tool call, or what the `show` tool shows as the plan or as text."""
        block = exhibit_in(event.name, event.arguments)
        if block is None:
            call = _Call(event.name, agent)
            self._calls[event.id] = call
            kind = _KINDS.get(event.name, "other")
            yield schema.ToolCallStart(
                tool_call_id=event.id, title=call.title, kind=kind, status="pending", raw_input=event.arguments
            )
        elif block.kind == "checklist":
            entries = [
                schema.PlanEntry(content=text, priority="medium", status=_TASK_STATUS.get(mark, "pending"))
                for mark, text in block.tasks()
            ]
            yield schema.AgentPlanUpdate(entries=entries)
        elif not block.asks:
            language = "diff" if block.diff else ""
            yield _agent_text(f"\n\n{fenced(block.plain(), language)}\n\n")

    def _result(self, call: _Call, result: ToolResult) -> BaseModel:
        """The end of a call. The diffs are the ledger's, so those of a command show too."""
        store = self._session.store
        effect = store.changes.effects.get(call.effect)
        hunks = store.diff(effect, _DIFFED_FILES) if effect else ""
        content = diffs(hunks, self._folder)
        if result.content:
            content += prose(fenced(sanitise(result.content)))
        verdict = result.verdict.state if result.verdict else None
        return schema.ToolCallProgress(
            tool_call_id=result.id,
            title=call.title,
            status="completed" if result.ok else "failed",
            content=[*content],
            raw_output={"status": result.status, "evidence": result.evidence, "verdict": verdict},
        )

    def _progress(self, view: ProgressView) -> BaseModel:
        """Show progress as a tool call, since the protocol's plan is one to a session and has no failed step."""
        kind = schema.ToolCallProgress if view.id in self._views else schema.ToolCallStart
        paragraphs = []
        if view.rows:
            paragraphs.append(fenced("\n".join(map(row_line, view.rows))))
        if view.progress:
            paragraphs.append("{:,} of {:,}".format(*view.progress))
        return kind(
            tool_call_id=self._views.setdefault(view.id, _new_id("board")),
            title=one_line(view.title),
            kind="think",
            status=_status(view),
            content=[*prose(*paragraphs, literal(view.summary))],
        )


def _status(view: ProgressView) -> schema.ToolCallStatus:
    if not view.finished:
        return "in_progress"
    if view.rows and view.rows[-1].state in ("failed", "cancelled"):
        return "failed"
    return "completed"


def _new_id(prefix: str) -> str:
    """An id for a tool call. Cards and progress views use their ids again, and an editor needs a new one each time."""
    return f"{prefix}-{secrets.token_hex(6)}"


def _agent_text(text: str) -> BaseModel:
    return schema.AgentMessageChunk(content=schema.TextContentBlock(text=text))


def _thought(text: str) -> BaseModel:
    return schema.AgentThoughtChunk(content=schema.TextContentBlock(text=text))


def _user_text(text: str) -> BaseModel:
    return schema.UserMessageChunk(content=schema.TextContentBlock(text=text))


def _notice(notice: Notice) -> BaseModel:
    text = sanitise(notice.text).strip("\n")
    label = "" if notice.level == "info" else f"**{notice.level.capitalize()}:** "
    if "\n" in text:
        language = "diff" if "\n@@ " in text else ""
        body = f"{label}\n{fenced(text, language)}"
    else:
        body = f"> {label}{literal(text)}"
    return _agent_text(f"\n\n{body}\n\n")
