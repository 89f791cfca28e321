"""Takes the demo's tour in a pseudo-terminal. Arguments: a folder for the pictures, and a size such as 80x24."""

import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.by_hand.picture import save_picture
from tests.support.command import PROGRAM
from tests.support.terminal import Terminal


@contextmanager
def demo(size, terminal=Terminal):
    """The demo, ready for its first message, with a scratch home."""
    size = tuple(map(int, size.split("x")))
    unset = dict.fromkeys(("AGENT_TUI_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"), "")
    with TemporaryDirectory() as home, terminal([*PROGRAM, "demo"], home, size, HOME=home, **unset) as app:
        app.wait_for("Discounts come out")
        yield app


def main(folder="screenshots", size="110x36"):
    def shoot(name, keys, *texts):
        app.type(keys)
        app.wait_for(*texts)
        app.read(1)
        if name:
            save_picture(app.screen, Path(folder, f"{name}.png"))

    Path(folder).mkdir(parents=True, exist_ok=True)
    with demo(size) as app:
        shoot("chat", "\r", "22.90", "3 files")
        shoot("", "\r", "0 of 3 viewed")
        shoot("review", "]cRound to the nearest cent.\r", "↳ Round")
        shoot("", "q", "Round to the nearest cent.")
        shoot("", "\x03", "Tidy up")
        shoot("approval", "\r", "y keep")
        shoot("", "y", "The drafts are gone")
        shoot("", "\r", "restored drafts/")
        shoot("", "\r", "I saw.")
        shoot("", "\r", "2 results")
        shoot("evidence", "n", "of 40,000")
        shoot("", "q", "I saw.")
        shoot("ledger", "\r", "drafts/launch-plan.md")
        shoot("", "q", "I saw.")
        shoot("", "/theme light\r", "To keep this theme")
        shoot("light", "/context\r", "━")
        shoot("palette", "\x10", "Type to search")
    with demo(size) as app:
        shoot("", "\r", "22.90", "3 files")
        shoot("", "/approve ask\r", "ask first")
        shoot("preview", "Tidy up the folder.\r", "y approve", "deletes 3 files")


if __name__ == "__main__":
    main(*sys.argv[1:])
