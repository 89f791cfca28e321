"""A real model makes a tool call; its card is approved; its effect is checked. Arguments go to the app."""

import shutil
import sqlite3
import sys
import time
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from agent_tui._protocol.events import Asked, Done, Record, ToolResult
from tests.by_hand.small_model import on_llama_server, on_ollama
from tests.support.command import PROGRAM
from tests.support.files import put
from tests.support.terminal import Terminal

PATIENCE = 900
COMMAND = "rm old.log"
# So small a model only copes with a few tools.
SETTINGS = """
deny = ["grep", "list_files", "edit_file", "move", "job", "retrieve", "undo", "show", "stash"]
max_steps = 2
"""


def recorded(home, kinds):
    """The journal tells how a turn ended, whatever the screen makes of it."""
    for path in home.rglob("journal.db"):
        with suppress(sqlite3.Error), closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as journal:
            records = [msgspec.json.decode(row[-1], type=Record) for row in journal.execute("SELECT * FROM records")]
            return next((record for record in records if isinstance(record, kinds)), None)
    return None


def check(options):
    with TemporaryDirectory() as name:
        scratch, started = Path(name), time.monotonic()
        home, file = scratch / "home", scratch / "project" / "old.log"
        put(scratch, {"project/old.log": "stale\n", "home/settings.toml": SETTINGS})
        with Terminal([*PROGRAM, *options], file.parent, AGENT_TUI_HOME=str(home)) as app:

            def fail(why):
                app.read(0.5)
                sys.exit(f"{app.text}\nFAILED: {why}")

            def wait_for(kinds):
                def over():
                    return app.process.poll() is not None or "Enter an API key" in app.text

                app.wait_until(lambda: app.read(0.3) or recorded(home, kinds) or over(), PATIENCE)
                return recorded(home, kinds) or fail("the app did not get as far as the model.")

            app.wait_until(lambda: app.text.strip() or app.process.poll() is not None)
            app.read(1)
            app.type(f'Call shell with command "{COMMAND}".\r')
            first = wait_for(Asked | Done)
            if isinstance(first, Done):
                fail(f"the turn ended ({first.stop}) with no card. {first.detail}")
            if first.card.command != COMMAND or not file.exists():  # only the very command asked for is approved
                fail("the card is not for the call that was asked for.")
            app.wait_for(COMMAND, "y approve")
            print(app.text)
            app.answer("y")
            if not wait_for(ToolResult).ok or file.exists():
                fail("the approved command had no effect.")
            # Whatever the model says to the result, the server has taken it.
            app.wait_until(lambda: app.read(0.3) or recorded(home, Done) or "y approve" in app.text, PATIENCE)
            if (done := recorded(home, Done)) and done.stop == "error":
                fail(f"the result did not reach the model. {done.detail}")
            app.read(0.5)
            print(app.text)
        print(
            f"PASSED in {time.monotonic() - started:.0f} s with {' '.join(options)}: a call, its card and its effect."
        )


def main(options):
    if options:
        return check(options)
    with TemporaryDirectory() as name:
        with on_ollama(Path(name)) as served:
            check(served)
        if not shutil.which("llama-server"):
            return print("SKIPPED llama-server, which is not on the PATH.")
        with on_llama_server(Path(name)) as served:
            return check(served)


if __name__ == "__main__":
    main(sys.argv[1:])
