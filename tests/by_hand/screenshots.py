"""Takes the demo's tour in a pseudo-terminal. Arguments: a folder for the pictures, and a size such as 80x24."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.by_hand.picture import save_picture
from tests.support.command import PROGRAM
from tests.support.terminal import Terminal


def main(folder="screenshots", size="110x36"):
    size = tuple(map(int, size.split("x")))
    Path(folder).mkdir(parents=True, exist_ok=True)
    unset = dict.fromkeys(("AGENT_TUI_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"), "")
    with TemporaryDirectory() as home, Terminal([*PROGRAM, "demo"], home, size, HOME=home, **unset) as app:

        def shoot(name, *texts):
            app.wait_for(*texts)
            app.read(0.5)
            save_picture(app.screen, Path(folder, f"{name}.png"))

        app.wait_for("Discounts come out")
        app.type("\r")
        app.answer("y")
        shoot("chat", "1 file changed")
        app.type("\r")
        shoot("approval", "y approve", "deletes 3 files")
        app.answer("y")
        app.wait_for("3 files changed")
        app.type("\r")
        app.wait_for("restored drafts/")
        app.type("\r")
        app.wait_for("that I saw.")
        app.type("/evidence e6\r")
        app.wait_for("of 40,000")
        app.type("/")
        app.wait_for("a regular expression")
        app.type("ERROR\r")
        shoot("evidence", "Found on line")
        app.type("q")
        app.wait_for("cache read")
        app.type("/ledger\r")
        shoot("ledger", "deleted drafts/")
        app.type("q")
        app.wait_for("cache read")
        app.type("/theme light\r")
        app.wait_for("To keep this theme")
        app.type("/context\r")
        shoot("light", "━")
        app.type("\x10")
        shoot("palette", "Type to search")


if __name__ == "__main__":
    main(*sys.argv[1:])
