"""Pictures of laps and of a plan, with a scripted model. Arguments as for the screenshots."""

import json
import sys
import threading
from pathlib import Path
from tempfile import TemporaryDirectory

from agent_tui.testing import ModelServer
from tests.by_hand.picture import save_picture
from tests.support.agent import call
from tests.support.command import PROGRAM, model
from tests.support.scripts import by_task
from tests.support.terminal import Terminal

CHECK = """from slug import slug

for title, wanted in [("Hello World", "hello-world"), (" Two  spaces ", "two-spaces")]:
    if slug(title) != wanted:
        raise SystemExit(f"slug({title!r}) is {slug(title)!r}, not {wanted!r}")
print("2 passed")
"""
STEPS = [
    {"id": "1", "action": "Write export.py"},
    {"id": "2", "action": "Document the format in README.md"},
    {"id": "3", "action": "Remove the old exporter"},
    {"id": "4", "action": "Test the export", "after": ["1", "3"]},
]


def edit(old, new):
    return call("edit_file", path="slug.py", old_string=old, new_string=new)


def plan_steps(seen):
    """The replies of the steps' agents. The first step is still running until `seen` is set."""
    return by_task(
        Write=[lambda _: seen.wait() and "Done."],
        Document=[call("write_file", path="README.md", content="# CSV\n"), "Done."],
        Remove=[call("delete", path="old_export.py"), "Done."],
        Test=["Done."],
    )


def main(pictures="screenshots", size="110x36"):
    Path(pictures).mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as home, ModelServer() as server:
        (folder := Path(home, "blog")).mkdir()
        (folder / "check.py").write_text(CHECK)
        (folder / "slug.py").write_text("def slug(title):\n    return title.lower()\n")
        (folder / "old_export.py").write_text("def export(posts):\n    return str(posts)\n")
        arguments, seen = [*PROGRAM, *model(server), "--approve", "ask"], threading.Event()
        places = {"HOME": home, "AGENT_TUI_HOME": f"{home}/agent"}
        with Terminal(arguments, folder, tuple(map(int, size.split("x"))), **places) as app:

            def shoot(name, *texts):
                app.wait_for(*texts)
                app.read(0.5)
                save_picture(app.screen, Path(pictures, f"{name}.png"))

            server.add(edit("lower()", 'lower().replace(" ", "-")'), "Fixed: spaces become hyphens.")
            server.add(edit('title.lower().replace(" ", "-")', '"-".join(title.lower().split())'), "Runs collapse now.")
            app.wait_for("compatible/scripted")
            app.type("/until python3 check.py\r")
            shoot("laps", "DONE after")
            server.add(json.dumps(STEPS))
            server.otherwise = plan_steps(seen)
            app.type("/clear\r")
            app.wait_for("A new session")
            app.type("/plan Add CSV export\r")
            app.wait_for("Run it")
            app.read(0.6)
            shoot("plan-card") if pictures != "screenshots" else None
            app.type("1")
            shoot("plan", "y approve", "1 of 4 steps done")
            seen.set()
            app.answer("y")
            shoot("plan-report", "Its agent said") if pictures != "screenshots" else None


if __name__ == "__main__":
    main(*sys.argv[1:])
