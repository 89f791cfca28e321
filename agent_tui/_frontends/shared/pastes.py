"""Telling pasted text from typing, so that a paste never sends or runs anything by itself."""

import os
import re
import select
from codecs import getincrementaldecoder

from agent_tui._protocol.text import sanitise

_OPEN = "\x1b[200~"
_CLOSE = "\x1b[201~"
_ALT_ENTER = "\x1b\r"
_READ_BYTES = 1 << 16
_LONGEST_TYPED_BYTES = 256
_QUIET_SECONDS = 0.01
"""No hand presses two keys within this time, and no terminal pauses as long in a paste."""
_TEXT_AFTER_ENTER = re.compile(r"[^\r\n]\r[\r\n]*[^\r\n]")
_OTHER_KEY = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
_SHELL_LINE = re.compile(r"!(?!\[\S)\s*(\S.*)", re.DOTALL)


class TerminalReader:
    """Reads a terminal's input, and marks a paste of several lines as one where the terminal has not.

    It also turns Alt+Enter into Ctrl+J, since neither of our key parsers tells it from Enter.
    """

    def __init__(self, descriptor: int) -> None:
        self.closed = False
        self._descriptor = descriptor
        self._decode = getincrementaldecoder("utf-8")(errors="replace").decode
        self._in_marked_paste = False
        self._end = ""
        """The last characters read, as a paste's mark may be split between two reads."""

    def read(self, seconds: float = 0, *, find_pastes: bool = True) -> str:
        """The input that has come, or that comes within `seconds`."""
        data = self._read(seconds)
        if b"\r" in data or len(data) > _LONGEST_TYPED_BYTES:
            while more := self._read(_QUIET_SECONDS):
                data += more
        text = self._decode(data)
        was_marked = self._in_marked_paste
        self._follow_marks(text)
        if was_marked or self._in_marked_paste or _OPEN in text:
            return text
        if find_pastes and _TEXT_AFTER_ENTER.search(text) and not _OTHER_KEY.search(text):
            return _OPEN + text + _CLOSE
        return text.replace(_ALT_ENTER, "\n")

    def _read(self, seconds: float) -> bytes:
        if self.closed or not select.select([self._descriptor], [], [], seconds)[0]:
            return b""
        try:
            data = os.read(self._descriptor, _READ_BYTES)
        except OSError:  # the terminal has gone
            data = b""
        self.closed = not data
        return data

    def _follow_marks(self, text: str) -> None:
        text = self._end + text
        self._end = text[1 - len(_OPEN) :]
        opened = text.rfind(_OPEN)
        closed = text.rfind(_CLOSE)
        if opened != closed:
            self._in_marked_paste = opened > closed


def shell_line(text: str) -> str:
    """The command in a line that starts with `!`, or else nothing. A Markdown image is no command."""
    match = _SHELL_LINE.fullmatch(text)
    return match[1].strip() if match else ""


def as_message(text: str) -> str:
    """Text for the start of a draft, with a space before a `!` so that it stays a message."""
    return f" {text}" if shell_line(text) else text


def pasted(text: str, at_start: bool) -> str:
    """What a paste puts in the draft."""
    text = sanitise(text)
    return as_message(text) if at_start else text
