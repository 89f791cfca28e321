"""Printing events. Nothing is ever redrawn, and there are no borders or spinners for a screen reader to read out."""

import os

from rich.console import Console
from rich.text import Text

from agent_tui._frontends.shared.blocks import Prose, Said, Thought
from agent_tui._frontends.shared.calls import CallRow
from agent_tui._frontends.shared.cards import preview_headline
from agent_tui._frontends.shared.progress import BoardView
from agent_tui._frontends.shared.transcript_model import TranscriptModel
from agent_tui._protocol import events
from agent_tui._protocol.progress import news
from agent_tui._protocol.text import one_line, reveal, sanitise

_TAIL_LINES = 10


class Narrator:
    def __init__(self) -> None:
        self.transcript_model = TranscriptModel()
        self._console = Console(highlight=False, soft_wrap=True, no_color=bool(os.environ.get("NO_COLOR")))
        self._held = ""
        self._boards: dict[str, events.ProgressView] = {}
        self._line_is_open = self._capturing = False

    def say(self, text: str, style: str = "") -> None:
        self._flush(everything=True)
        if text:
            self._console.print(Text(sanitise(text), style))

    def diff(self, hunks: str) -> None:
        for row in reveal(hunks).split("\n") if hunks else ():
            self.say(
                row[1:].strip() if row[:1] in "=\\" else row, {"+": "green", "-": "red", "=": "bold"}.get(row[:1], "")
            )

    def _flush(self, everything: bool = False) -> None:
        """Whole words only, so that neither a reader nor the sanitiser meets half of something."""
        end = (
            len(self._held)
            if everything
            else max(self._held.rfind("\n"), -1 if "\x1b" in self._held else self._held.rfind(" ")) + 1
        )
        text, self._held = sanitise(self._held[:end]), self._held[end:]
        self._line_is_open = not text.endswith("\n") if text else self._line_is_open
        if everything and self._line_is_open:
            text, self._line_is_open = text + "\n", False
        if text:
            print(text, end="", flush=True)

    def apply(self, event: events.Event, past: bool = False) -> None:
        known = len(self.transcript_model.blocks)
        self.transcript_model.apply(event)
        self.transcript_model.changed.clear()  # nothing is drawn again here
        match event:
            case events.TextDelta():
                self._held += event.delta
                self._flush()
            case events.ToolResult() if row := self.transcript_model.row(event.id):
                self.say(row.plain(), "" if event.ok else "yellow")
                self.diff("\n".join(event.diff.split("\n")[:40]) * (row.call.name != "delete"))
                if row.call.name == "shell" and row.ran and not row.only_read:
                    self.say("\n".join(row.printed.split("\n")[-_TAIL_LINES:]), "dim")
            case events.ProgressView():
                self.say("\n".join(news(self._boards.get(event.id), event)), "cyan")
                self._boards[event.id] = event
            case events.TurnStarted():
                self._boards.clear()
            case events.Waiting():
                self.say(f"{event.reason} Trying again in {event.seconds:.0f} s.", "yellow")
            case events.Capturing() if self._capturing == event.finished:
                self._capturing = not event.finished
                self.say("The copies for undo are saved." if event.finished else "Saving copies for undo.", "dim")
            case events.Previewed():
                self._previewed(event)
        for block in (
            self.transcript_model.blocks[-1:]
            if isinstance(event, events.Rewound)
            else self.transcript_model.blocks[known:]
        ):
            if isinstance(block, Thought):
                self.say("" if past else "Thinking.", "dim")
            elif isinstance(block, Said):
                self.say(f"You: {block.plain()}" * past, "bold")
            elif not isinstance(block, CallRow | BoardView) and not (
                isinstance(block, Prose) and isinstance(event, events.TextDelta)
            ):
                self.say(block.plain(), "" if isinstance(block, Prose) else "cyan")

    def _previewed(self, news: events.Previewed) -> None:
        self.say(f"Undo: {news.undo}" * bool(news.undo))
        if (preview := news.preview) and preview.state != "running":
            self.say(f"{preview_headline(preview)}\n{preview.caveat}".strip(), "bold")
            for loss, text in preview.lines[:20]:
                self.say(f"  {text}", "red" if loss else "")
            self.say(f"  and {len(preview.lines) - 20} more lines" * (len(preview.lines) > 20))

    def card(self, card: events.Card) -> None:
        self.say(one_line(card.title, 400), "bold")
        self.say(f"Command: {reveal(card.command)}" * bool(card.command))
        self.say(reveal(card.detail))
        self.diff(card.diff)
        for label, text in (("Why", card.why), ("Undo", card.undo), ("Runs", card.where)):
            self.say(f"{label}: {reveal(text)}" * bool(text))
