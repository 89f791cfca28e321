"""The conversation's keys, and the user's own choices in the `[keys]` table of the settings."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import NamedTuple

from textual.binding import Binding, BindingType
from textual.keys import Keys as KeyName
from textual.keys import key_to_character
from textual.widget import Widget

from agent_tui._protocol.errors import UsageError

_MODIFIERS = re.compile(r"^(?:(?:alt|ctrl|meta|shift|super)\+)*")
_SHORT_NAMES = {"escape": "esc", "pageup": "pgup", "pagedown": "pgdn", "underscore": "_"}


class Key(NamedTuple):
    """What one action is bound to, with commas between several keys, and what the help says of it."""

    keys: str
    help: str


KEYS = {
    "draft.send": Key("enter", "Send; during a turn, queue the message"),
    "draft.new_line": Key(
        "ctrl+j,alt+enter,shift+enter", "New line; so are alt+enter and, in some terminals, shift+enter"
    ),
    "chat.steer": Key("ctrl+s", "Send the draft or the queue into the running turn"),
    "chat.stop": Key("escape", "Stop the reply or the running command"),
    "chat.background": Key("ctrl+b", "Let the running command go on in the background"),
    "chat.switch": Key("tab", "Take a completion, or move to a card or into the conversation"),
    "chat.mode": Key("shift+tab", "Go round the modes: ask, undoable, read-only"),
    "chat.review": Key("ctrl+t", "Review the last turn's changes"),
    "chat.undo": Key("ctrl+x", "Pressed twice, take them back"),
    "chat.earlier_messages": Key("ctrl+r", "Search earlier messages; up recalls one, or a queued one"),
    "chat.editor": Key("ctrl+g", "Write the draft in your editor"),
    "chat.paste_image": Key("ctrl+v", "Attach the clipboard's image; @PATH attaches a file's"),
    "chat.commands": Key("ctrl+p", "Search the commands"),
    "chat.details": Key("ctrl+o", "Open or close all calls and thoughts, or open a long paste"),
    "chat.find": Key("ctrl+f", "Search the conversation"),
    "chat.interrupt": Key("ctrl+c", "Stop, clear the draft, or (twice) leave"),
    "chat.page_up": Key("pageup", "Scroll up"),
    "chat.page_down": Key("pagedown", "Scroll down"),
    "chat.top": Key("ctrl+home", "Go to the start"),
    "chat.bottom": Key("ctrl+end", "Go to the end"),
    "chat.help": Key("f1", "Show this help"),
    "app.suspend": Key("ctrl+z", "Suspend; fg in your shell comes back"),
    "draft.undo": Key("ctrl+underscore", "Undo an edit of the draft"),
    "cursor.up": Key("up", "Go to the link, call or message above"),
    "cursor.down": Key("down", "Go to the one below"),
    "cursor.open": Key("enter", "Follow the link, or open or close the call"),
    "cursor.evidence": Key("e", "Read the call's whole result"),
    "cursor.copy": Key("y", "Copy it"),
    "cursor.undo": Key("u", "Take back what the call or the turn changed"),
    "cursor.redo": Key("r", "Bring that back"),
}


class Keymap:
    """The keys in force. Raises `UsageError` if the user's table has a mistake in it."""

    def __init__(self, own: Mapping[str, str]) -> None:
        self.own = {name: keys.replace(" ", "") for name, keys in own.items()}
        self._keys = {name: self.own.get(name, key.keys).split(",") for name, key in KEYS.items()}
        for name, keys in self.own.items():
            _check_name(name)
            for key in keys.split(","):
                self._check_key(name, key)

    def _check_key(self, name: str, key: str) -> None:
        bare = _MODIFIERS.sub("", key)
        is_character = len(bare) == 1 or key_to_character(bare) is not None
        if not is_character and bare not in set(KeyName):
            raise UsageError(f"In [keys], {name} is {key!r}, which is no key. Write one as ctrl+k, f2 or pageup.")
        if not _is_global(name):
            return
        if key == bare and (key if len(key) == 1 else key_to_character(key) or "\0").isprintable():
            raise UsageError(f"In [keys], {name} is {key!r}, which you could then not type. Add ctrl+ or alt+.")
        for other, keys in self._keys.items():
            if other != name and _is_global(other) and key in keys:
                raise UsageError(f"In [keys], {name} is {key}, and so is {other}. Give one of them another key.")

    def label(self, name: str) -> str:
        """An action's first key, as hints write it."""
        modifiers, plus, key = self._keys[name][0].rpartition("+")
        return modifiers + plus + _SHORT_NAMES.get(key, key)

    def action(self, group: str, key: str) -> str:
        """What a key does in a group of actions, such as `copy` for `y` in `cursor`, or else nothing."""
        for name, keys in self._keys.items():
            if key in keys and name.startswith(f"{group}."):
                return name.partition(".")[2]
        return ""


def _is_global(name: str) -> bool:
    """Whether the key is heard while the user types a message."""
    return name.startswith(("app.", "chat.", "draft."))


def _check_name(name: str) -> None:
    if name in KEYS:
        return
    from agent_tui._frontends.tui.panels.keys import KEYS as PANEL_KEYS

    if name not in PANEL_KEYS:
        close = get_close_matches(name, [*KEYS, *PANEL_KEYS], n=1)
        hint = f"Did you mean {close[0]}?" if close else "The manual's page on the app lists them."
        raise UsageError(f"In [keys], there is no action {name!r}. {hint}")


def bindings(group: str, *, after_focus: tuple[str, ...] = ()) -> list[BindingType]:
    """A binding for each action of a group. Those `after_focus` only get a key that the focused widget has left."""
    return [
        Binding(key.keys, name.partition(".")[2], id=name, priority=name not in after_focus)
        for name, key in KEYS.items()
        if name.startswith(f"{group}.")
    ]


def keymap_of(widget: Widget) -> Keymap:
    keymap: Keymap = getattr(widget.app, "keymap")  # noqa: B009  (the App imports the widgets)
    return keymap
