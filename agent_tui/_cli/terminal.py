"""The moments before the app is up: asking the terminal for its background, and keeping what is typed meanwhile."""

import os
import re
import select
import termios
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from agent_tui._protocol.text import sanitise

# Every terminal answers the second question, which tells that no answer to the first is still to come.
_QUESTIONS = b"\x1b]11;?\x1b\\\x1b[c"
_BACKGROUND = re.compile(rb"\x1b\]11;rgba?:([0-9a-f]{2})[0-9a-f]*/([0-9a-f]{2})[0-9a-f]*/([0-9a-f]{2})", re.IGNORECASE)
_LAST_ANSWER = re.compile(rb"\x1b\[\?[\d;]*c")
_REMOTE_SECONDS = 1


@contextmanager
def listening(ask: bool) -> Iterator[Callable[[], tuple[str, bool]]]:
    """Yields a function that gives the text typed so far, and whether the background is light.

    The answer travels while the app is being loaded, so only a slow remote terminal is ever waited for.
    """
    before = termios.tcgetattr(0)
    quiet = termios.tcgetattr(0)
    quiet[3] &= ~(termios.ICANON | termios.ECHO)
    quiet[6][termios.VMIN], quiet[6][termios.VTIME] = 1, 0
    termios.tcsetattr(0, termios.TCSANOW, quiet)
    deadline = time.monotonic() + _REMOTE_SECONDS * (ask and "SSH_CONNECTION" in os.environ)

    def heard() -> tuple[str, bool]:
        data = b""
        while select.select([0], [], [], 0 if _LAST_ANSWER.search(data) else max(0, deadline - time.monotonic()))[0]:
            if not (more := os.read(0, 65536)):
                break
            data += more
        typed: list[str] = []
        for character in data.decode(errors="replace"):
            typed[len(typed) - (character == "\x7f") :] = [character] * (character != "\x7f")
        if colour := _BACKGROUND.search(data):
            red, green, blue = (int(part, 16) for part in colour.groups())
            return sanitise("".join(typed)), 0.3 * red + 0.59 * green + 0.11 * blue > 128
        return sanitise("".join(typed)), os.environ.get("COLORFGBG", "").endswith((";7", ";15"))

    try:
        if ask:
            os.write(1, _QUESTIONS)
        yield heard
    finally:
        with suppress(termios.error):  # the terminal may have gone
            termios.tcsetattr(0, termios.TCSANOW, before)
