"""Writes a small store for tests/stored. Run it once for each new format, and never over an old one."""

import os
import shutil
import sys
from pathlib import Path

from agent_tui.testing import ModelServer, Reply
from tests.support.agent import call
from tests.support.command import command, model

PLACE = Path("/tmp/agent-tui-store")
"""Its name ends up in the store, so it is fixed."""


def main(target):
    folder, home = PLACE / "project", PLACE / "home"
    folder.mkdir(parents=True)
    os.environ.update(AGENT_TUI_HOME=str(home), HOME=str(PLACE / "user"), TZ="UTC")
    (folder / "notes.txt").write_text("one\ntwo\n")
    (folder / "old.log").write_text("".join(f"line {number}\n" for number in range(4000)))
    with ModelServer() as server:

        def run(*arguments, replies=()):
            server.add(*replies)
            ran = command(folder, *arguments)
            assert ran.returncode == 0 or arguments[0] == "plan", ran.err
            return ran

        options = [*model(server), "--approve", "all"]
        edit = call("edit_file", path="notes.txt", old_string="two", new_string="2")
        tidy = call("shell", command="cat old.log; rm old.log")
        run("run", "Tidy up.", *options, replies=[edit, tidy, Reply("It is tidy.", reasoning="All is done.")])
        remember = call("invoke", name="remember", arguments={"text": "The notes are in notes.txt."})
        run("run", "Remember that.", "--continue", *options, replies=[remember, "Noted."])
        (PLACE / "plan.txt").write_text("Write both\n1. Write a.txt\n2. Write b.txt (after 1)\n")
        replies = [call("write_file", path="a.txt", content="a\n"), "Written.", "FAILED: not now"]
        run("plan", "--from", "../plan.txt", "--retries", "0", "--continue", *options, replies=replies)
        run(
            "run",
            "Write c.txt.",
            "--continue",
            *options,
            replies=[call("write_file", path="c.txt", content="c"), "Ok."],
        )
        run("undo")
        run("schedule", "add", "0 9 * * mon", "Summarise the week.", "--tz", "Europe/Berlin", *model(server))
        shutil.copytree(Path(__file__).parents[2] / "loops" / "invoice-totals", PLACE / "loop")
        run("loop", "run", str(PLACE / "loop"), "--yes")
    left_out = shutil.ignore_patterns("*.lock", "lock", "*.users", "folders", "index.db", "__pycache__")
    for name in ("project", "home"):
        shutil.copytree(PLACE / name, Path(target, name), ignore=left_out)
    shutil.rmtree(PLACE)


if __name__ == "__main__":
    main(*sys.argv[1:])
