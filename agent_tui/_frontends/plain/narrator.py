"""Printing events. Nothing is ever redrawn, and there are no borders or spinners for a screen reader to read out."""

import os
import re
from collections.abc import Collection
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from agent_tui._frontends.shared.blocks import Block, Prose, Thought, UserMessage
from agent_tui._frontends.shared.calls import CallRow
from agent_tui._frontends.shared.cards import preview_headline, with_preview
from agent_tui._frontends.shared.progress import ProgressBlock
from agent_tui._frontends.shared.receipt import Receipt
from agent_tui._frontends.shared.transcript_model import TranscriptModel
from agent_tui._protocol import events
from agent_tui._protocol.blocks import Exhibit
from agent_tui._protocol.messages import text_of
from agent_tui._protocol.progress import news
from agent_tui._protocol.text import one_line, reveal, sanitise

if TYPE_CHECKING:
    from agent_tui._session.session import Session

_OUTPUT_LINES = 10
_OWN_OUTPUT_LINES = 200
_DIFF_LINES = 40
_PREVIEW_LINES = 20
_CONSEQUENCES = {
    "harmless": ("Harmless: it changes nothing.", ""),
    "undoable": ("Undoable.", ""),
    "permanent": ("PERMANENT: undo cannot take all of it back.", "red"),
}
_FENCED = re.compile(r"(?s)```.*?(?:```|\Z)")
_DIFF_STYLES = {"+": "green", "-": "red", "=": "bold"}


class Narrator:
    """Prints a session's events, and plain mode's own messages between them."""

    def __init__(self, session: "Session | None" = None, *, in_memory: bool = False) -> None:
        if session:
            folder = session.store.folder
            self.transcript_model = TranscriptModel(folder.root, in_memory=in_memory, shorten=folder.shortened)
        else:
            self.transcript_model = TranscriptModel(in_memory=in_memory)
        self.open_card: events.Card | None = None
        """The card that was printed last, with what has become known of it since."""
        self._session = session
        self._list: Exhibit | None = None
        self._console = Console(highlight=False, soft_wrap=True, no_color=bool(os.environ.get("NO_COLOR")))
        self._held = ""
        """Streamed text that has not been printed yet."""
        self._progress: dict[str, events.ProgressView] = {}
        self._line_is_open = False
        self._capturing = False

    def say(self, text: str, style: str = "") -> None:
        """End the streamed line, and print the text, if there is any, on a line of its own."""
        self._print_held(len(self._held))
        if self._line_is_open:
            print(flush=True)
            self._line_is_open = False
        if text:
            self._console.print(Text(sanitise(text), style))

    def diff(self, hunks: str) -> None:
        if not hunks:
            return
        for row in reveal(hunks).split("\n"):
            sign = row[:1]
            is_heading = sign in ("=", "\\")
            self.say(row[1:].strip() if is_heading else row, _DIFF_STYLES.get(sign, ""))

    def card(self, card: events.Card) -> None:
        """Print a card. Its consequence comes last, as that is what stays in sight above the answers."""
        self.open_card = card
        self.say(one_line(card.title, 400), "bold")
        if card.command:
            self.say(f"Command: {reveal(card.command)}")
        if card.ticks:
            self.ticks(card, ())
        else:
            self.say(reveal(card.detail))
        self.diff(card.diff)
        for label, text in (("Why", card.why), ("Undo", card.undo), ("Runs", card.where)):
            if text:
                self.say(f"{label}: {reveal(text)}")
        self._print_consequence(card)
        self._print_preview(card)

    def ticks(self, card: events.Card, unticked: Collection[int]) -> None:
        for at, text in enumerate(card.ticks):
            self.say(f"Line {at + 1}{', left out' if at in unticked else ''}: {one_line(text, 999)}")

    def apply(self, event: events.Event, past: bool = False) -> None:
        """Print an event. One of the `past` is from before the session was resumed."""
        blocks = self.transcript_model.blocks
        known = len(blocks)
        self.transcript_model.apply(event)
        self.transcript_model.changed.clear()  # nothing is drawn again here
        match event:
            case events.TextDelta():
                self._stream(event.delta)
            case events.ToolResult():
                self._print_result(event)
            case events.ProgressView():
                self.say("\n".join(news(self._progress.get(event.id), event)), "cyan")
                self._progress[event.id] = event
            case events.TurnStarted():
                self._progress.clear()
            case events.Waiting():
                self.say(f"{event.reason} Trying again in {event.seconds:.0f} s.", "yellow")
            case events.Capturing() if self._capturing == event.finished:  # only its start and its end
                self._capturing = not event.finished
                self.say("The copies for undo are saved." if event.finished else "Saving copies for undo.", "dim")
            case events.Previewed() if self.open_card:
                self._print_card_update(self.open_card, event)
            case events.Replied(aside=False) if not past:
                if dead := self.transcript_model.links.dead(_FENCED.sub("", text_of(event.parts))):
                    self.say(f"Cited, but not found: {', '.join(dead)}", "yellow")
        added = blocks[-1:] if isinstance(event, events.Rewound) else blocks[known:]
        for block in added:
            self._print_block(block, past=past, streamed=isinstance(event, events.TextDelta))

    def _stream(self, delta: str) -> None:
        """Print whole words only, so that neither a screen reader nor the sanitiser meets half of something."""
        self._held += delta
        end = self._held.rfind("\n")
        if "\x1b" not in self._held:  # an escape sequence may have spaces in it
            end = max(end, self._held.rfind(" "))
        self._print_held(end + 1)

    def _print_held(self, end: int) -> None:
        text = sanitise(self._held[:end])
        self._held = self._held[end:]
        if text:
            self._line_is_open = not text.endswith("\n")
            print(text, end="", flush=True)

    def _print_block(self, block: Block, *, past: bool, streamed: bool) -> None:
        match block:
            case Thought():
                self.say("" if past else "Thinking.", "dim")
            case UserMessage():
                self.say(f"You: {block.plain()}" if past else "", "bold")
            case CallRow() | ProgressBlock():
                pass  # their events print them
            case Prose():
                if not streamed:
                    self.say(block.plain())
            case Receipt() if self._session and not past:
                block.count_lines(self._session.store.file_diff)
                self.say(block.plain(), "cyan")
                if block.has_changes and not block.undoing.is_whole:
                    self.say("/diff --turn reviews it, and /undo takes it back.", "dim")
            case _:
                self.say(block.plain(), "cyan")

    def _print_result(self, result: events.ToolResult) -> None:
        row = self.transcript_model.row(result.id)
        if row is None:
            return
        shown = row.shows
        if shown and row.updates_list and self._list:
            changed = [item for item in shown.items if item not in self._list.items]
            self.say(Exhibit("checklist", items=changed).plain())
        else:
            self.say(row.plain(), "" if result.ok else "yellow")
        self._list = self.transcript_model.checklist
        if row.call.name != "delete":
            self.diff("\n".join(result.diff.split("\n")[:_DIFF_LINES]))
        if row.call.name == "shell" and (row.by_user or not row.only_read):
            most = _OWN_OUTPUT_LINES if row.by_user else _OUTPUT_LINES
            self.say("\n".join(row.printed.split("\n")[-most:]), "dim")

    def _print_card_update(self, earlier: events.Card, event: events.Previewed) -> None:
        card = self.open_card = with_preview(earlier, event)
        if event.undo:
            self.say(f"Undo: {event.undo}")
        if card.consequence != earlier.consequence:
            self._print_consequence(card)
        if card.preview != earlier.preview:
            self._print_preview(card)

    def _print_consequence(self, card: events.Card) -> None:
        if card.consequence:
            self.say(*_CONSEQUENCES[card.consequence])

    def _print_preview(self, card: events.Card) -> None:
        preview = card.preview
        if preview is None or preview.state == "running":
            return
        self.say(f"{preview_headline(preview, card.afterwards)}\n{preview.caveat}".strip(), "bold")
        for loss, text in preview.lines[:_PREVIEW_LINES]:
            self.say(f"{'!' if loss else ' '} {text}", "red" if loss else "")
        if len(preview.lines) > _PREVIEW_LINES:
            self.say(f"  and {len(preview.lines) - _PREVIEW_LINES} more lines")
