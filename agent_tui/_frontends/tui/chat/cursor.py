"""The keys of the cursor that moves through the conversation."""

from dataclasses import dataclass
from functools import partial

from textual import events
from textual.message import Message

from agent_tui._frontends.shared.blocks import Block
from agent_tui._frontends.shared.calls import CallRow
from agent_tui._frontends.shared.cursor import Stop, following, preceding
from agent_tui._frontends.shared.layout import Line, key_hints
from agent_tui._frontends.shared.receipt import Receipt
from agent_tui._frontends.shared.scroll import Openable
from agent_tui._frontends.shared.theme import Palette
from agent_tui._frontends.tui.chat.composer import Composer
from agent_tui._frontends.tui.chat.held_key import SETTLE_SECONDS, HeldKey
from agent_tui._frontends.tui.chat.transcript import Transcript
from agent_tui._frontends.tui.keys import keymap_of
from agent_tui._frontends.tui.lines import Label
from agent_tui._protocol.text import one_line, sanitise

_ARROWS = {"up": "↑", "down": "↓"}


class CursorBar(Label, can_focus=True):
    """Has the focus while the cursor is in the conversation, and shows what its keys would do.

    A letter counts only if no other follows it at once. So a message that is typed here goes to the composer.
    """

    @dataclass
    class Commanded(Message):
        """The user has asked for what this slash command does."""

        line: str

    def __init__(self, transcript: Transcript, composer: Composer) -> None:
        super().__init__(self._draw)
        self._transcript = transcript
        self._composer = composer
        self._held = HeldKey()
        self.display = False

    def enter(self, stop: Stop | None = None) -> bool:
        """Put the cursor on a stop, or else on the last one in view. False if there is none."""
        stop = stop or preceding(self._transcript.view, self._transcript.below_view())
        if stop:
            self.display = True
            self.screen.set_focus(self)
            self._go(stop)
        return stop is not None

    def on_blur(self) -> None:
        if self.screen.focused is not self and self.app.app_focus:  # not when only a panel has come in front
            self._held.drop()
            self.display = False
            self._transcript.set_cursor(None)

    def _go(self, stop: Stop | None) -> None:
        if stop:
            self._transcript.set_cursor(stop)
            self.redraw()

    @property
    def _block(self) -> Block | None:
        stop = self._transcript.cursor
        blocks = self._transcript.transcript_model.blocks
        return blocks[stop.position] if stop and stop.position < len(blocks) else None

    def on_key(self, event: events.Key) -> None:
        action = keymap_of(self).action("cursor", event.key)
        if event.is_printable and event.character:
            self._letter(event.character, action)
        elif event.key == "escape":
            self.screen.set_focus(self._composer)
        elif action:
            self._act(action)
        else:
            return
        event.stop()
        event.prevent_default()

    def _letter(self, character: str, action: str) -> None:
        if self._held.character or self.screen.focused is not self or not self._can(action):
            self._composer.type(self._held.drop() + character)
        elif action in ("up", "down"):
            self._act(action)
        else:
            self._held.hold(character, self.set_timer(SETTLE_SECONDS, partial(self._act, action)))

    def on_paste(self, event: events.Paste) -> None:
        event.stop()
        self._composer.type(self._held.drop())
        self._composer.paste(event.text)

    def _act(self, action: str) -> None:
        self._held.drop()
        transcript = self._transcript
        stop = transcript.cursor
        block = self._block
        if stop is None or not self._can(action):
            return
        if action in ("up", "down"):
            self._go((preceding if action == "up" else following)(transcript.view, stop))
        elif action == "open":
            self._open(stop, block)
        elif action == "evidence" and isinstance(block, CallRow) and block.result:
            self.post_message(Transcript.Followed(block.result.evidence))
        elif action == "copy" and block:
            self.post_message(Transcript.Selected(stop.span.target if stop.span else _copied(block)))
        elif isinstance(block, CallRow):
            self.post_message(self.Commanded(f"/{action} {block.effect}"))
        elif isinstance(block, Receipt):
            self.post_message(self.Commanded(f"/{action} t{block.turn}"))

    def _open(self, stop: Stop, block: Block | None) -> None:
        if stop.span:
            self.post_message(Transcript.Followed(stop.span.target))
        elif isinstance(block, Receipt):
            self.post_message(self.Commanded("/diff --turn"))
        else:
            self._transcript.view.toggle(stop.position)
            self._go(stop)

    def _can(self, action: str) -> bool:
        return action in ("up", "down") or action in self._offered()

    def _offered(self) -> dict[str, str]:
        """The actions that mean something where the cursor is, each with its label."""
        stop = self._transcript.cursor
        block = self._block
        if stop is None or block is None:
            return {}
        if stop.span:
            return {"open": f"open {one_line(stop.span.target, 40)}", "copy": "copy"}
        offered = {}
        if isinstance(block, Openable):
            offered["open"] = "close" if block.open else "open"
        elif stop.position == self._transcript.transcript_model.last_changes:
            offered["open"] = "review"
        if isinstance(block, CallRow) and block.result:
            offered["evidence"] = "evidence"
        offered["copy"] = "copy"
        if isinstance(block, CallRow | Receipt):
            if block.undoing.changes and not block.undoing.is_whole:
                offered["undo"] = "undo this call" if isinstance(block, CallRow) else "undo this turn"
            if block.undoing.state:
                offered["redo"] = "redo"
        return offered

    def _draw(self, palette: Palette, width: int) -> list[Line]:
        keymap = keymap_of(self)
        up, down = (keymap.label(f"cursor.{name}") for name in ("up", "down"))
        hints = [(f"{_ARROWS.get(up, up)}{_ARROWS.get(down, down)}", "move")]
        hints += [(keymap.label(f"cursor.{action}"), label) for action, label in self._offered().items()]
        return key_hints([*hints, ("esc", "back")], palette, width)


def _copied(block: Block) -> str:
    """What is worth pasting of a block: of a call, its command and output, or its diff."""
    if not isinstance(block, CallRow) or block.shows:
        return block.plain()
    command = block.call.arguments.get("command")
    if isinstance(command, str):
        return sanitise(f"$ {command}\n{block.printed or block.tail}").strip()
    return sanitise(block.result.diff or block.result.content) if block.result else block.plain()
