"""The moments before the app is up: asking the terminal for its background, and keeping what is typed meanwhile."""

import os
import re
import select
import termios
import time
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from agent_tui._protocol.text import sanitise

# Every terminal answers the second question, which tells that no answer to the first is still to come.
_QUESTIONS = b"\x1b]11;?\x1b\\\x1b[c"
_BACKGROUND = re.compile(rb"\x1b\]11;rgba?:([0-9a-f]{2})[0-9a-f]*/([0-9a-f]{2})[0-9a-f]*/([0-9a-f]{2})", re.IGNORECASE)
_LAST_ANSWER = re.compile(rb"\x1b\[\?[\d;]*c")
_REMOTE_SECONDS = 1
_BACKSPACE = "\x7f"
_MID_GREY = 128


@contextmanager
def listening(ask: bool) -> Iterator[Callable[[], tuple[str, bool]]]:
    """Collect input without echo. Yields a function that gives the text typed, and whether the background is light.

    With `ask`, the terminal is asked for its background. The answer travels while the app is being loaded, so only a
    slow remote terminal is ever waited for.
    """
    before = termios.tcgetattr(0)
    quiet = termios.tcgetattr(0)
    quiet[tty.LFLAG] &= ~(termios.ICANON | termios.ECHO)
    quiet[tty.CC][termios.VMIN] = 1
    quiet[tty.CC][termios.VTIME] = 0
    termios.tcsetattr(0, termios.TCSANOW, quiet)
    deadline = time.monotonic()
    if ask and "SSH_CONNECTION" in os.environ:
        deadline += _REMOTE_SECONDS

    def heard() -> tuple[str, bool]:
        data = _read_input(deadline)
        return _typed_text(data), _is_light(data)

    try:
        if ask:
            os.write(1, _QUESTIONS)
        yield heard
    finally:
        with suppress(termios.error):  # The terminal may have gone.
            termios.tcsetattr(0, termios.TCSANOW, before)


def _read_input(deadline: float) -> bytes:
    """All the input that has come. Until the deadline, it waits for the terminal's last answer."""
    data = b""
    while True:
        wait = 0 if _LAST_ANSWER.search(data) else max(0, deadline - time.monotonic())
        readable, _, _ = select.select([0], [], [], wait)
        more = os.read(0, 65536) if readable else b""
        if not more:
            return data
        data += more


def _typed_text(data: bytes) -> str:
    """What the user typed, with backspaces applied and the terminal's answers removed."""
    typed = []
    for character in data.decode(errors="replace"):
        if character != _BACKSPACE:
            typed.append(character)
        elif typed:
            typed.pop()
    return sanitise("".join(typed))


def _is_light(data: bytes) -> bool:
    if colour := _BACKGROUND.search(data):
        red, green, blue = (int(part, 16) for part in colour.groups())
        brightness = 0.3 * red + 0.59 * green + 0.11 * blue
        return brightness > _MID_GREY
    # Some terminals give their background's number here. 7 and 15 are the two whites.
    return os.environ.get("COLORFGBG", "").endswith((";7", ";15"))
