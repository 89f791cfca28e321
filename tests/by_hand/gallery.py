"""Pictures of every screen, at three sizes, dark and light, in true colour and in 256 colours.

Arguments: a folder for the pictures, and optionally the tours to take. Each screen gets one sheet of six pictures.
"""

import json
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from agent_tui.testing import ModelServer, Reply
from tests.by_hand.big_jobs import CHECK, STEPS, edit, plan_steps
from tests.by_hand.picture import save_picture
from tests.support.agent import call
from tests.support.command import PROGRAM, model
from tests.support.files import put, repository
from tests.support.terminal import Terminal

LOOKS = [
    ((80, 24), "dark", "256"),
    ((80, 24), "light", "truecolor"),
    ((120, 40), "dark", "truecolor"),
    ((120, 40), "light", "256"),
    ((170, 45), "dark", "256"),
    ((170, 45), "light", "truecolor"),
]
SHEET_WIDTH = 2000
ESCAPE = "\x1b"
FILES = {
    "slug.py": 'def slug(title):\n    """A title as a part of an address."""\n    return title.lower()\n',
    "check.py": CHECK,
    "old_export.py": "def export(posts):\n    return str(posts)\n",
    "README.md": "# Blog\n\nPosts are files of Markdown.\n",
    "tidy.sh": "rm -r drafts\n",
}


class Visit:
    """The app in one size, theme and depth of colour, in a small project of its own."""

    def __init__(self, look, home, server, pictures):
        self.size, self.theme, self.colours = look
        self.home = home
        self.folder = home / "blog"
        self.server = server
        self.pictures = pictures
        self.app = None
        repository(self.folder, FILES)
        put(self.folder, {"drafts/winter.md": "# Winter\n", "drafts/ideas.md": "- Snow\n"})
        put(home, {"agent/settings.toml": f'theme = "{self.theme}"'})

    @contextmanager
    def opened(self, *arguments):
        places = {"HOME": str(self.home), "AGENT_TUI_HOME": str(self.home / "agent")}
        colours = "" if self.colours == "256" else self.colours
        places["PATH"] = f"{self.home / 'bin'}{os.pathsep}{os.environ['PATH']}"
        line = [*PROGRAM, *model(self.server), *arguments]
        with Terminal(line, self.folder, self.size, COLORTERM=colours, **places) as self.app:
            self.app.wait_for("compatible/scripted")
            yield

    def press(self, keys, *texts, shoot=""):
        self.app.type(keys)
        self.app.wait_for(*texts)
        self.app.read(1)
        if shoot:
            (self.pictures / shoot).mkdir(parents=True, exist_ok=True)
            save_picture(self.app.screen, self.pictures / shoot / f"{self.size[0]:03}-{self.theme}.png")

    def panel(self, keys, text, name):
        self.press(keys, text, shoot=name)
        self.press(ESCAPE)


def daily_work(visit):
    todo = ("show", {"kind": "checklist", "title": "To do", "items": ["[x] Read slug.py", "[ ] Fix it", "[ ] Check"]})
    readme = call("edit_file", path="README.md", old_string="files of Markdown", new_string="Markdown files with slugs")
    visit.server.add(Reply("I will read it first.", calls=[todo, ("read_file", {"path": "slug.py"})]))
    visit.server.add(edit("title.lower()", '"-".join(title.lower().split())'), readme)
    visit.server.add(call("shell", command="seq 30; until [ -e flag ]; do sleep 0.1; done; python3 check.py"))
    visit.server.add("## Fixed\n\nSee slug.py:3 and gone.py:9; the check passes (e5).\n\n```python\nslug('A b')\n```")
    with visit.opened():
        visit.press("Make slugs use hyphens\r", "29", shoot="running")
        (visit.folder / "flag").touch()
        visit.press("", "Last check", shoot="receipt")
        visit.press("\t\x1b[A\x1b[A\x1b[A\x1b[A\x1b[A\r", shoot="cursor")
        visit.press(ESCAPE)
        visit.press("\x06slug", "find in the conversation")
        visit.panel("\r", "1 of", "find")
        visit.press("/diff\r", "viewed", shoot="review")
        visit.panel("cIs this right for tabs?", "for tabs?", "comment")
        visit.press("?", "hunk", shoot="panel-keys")
        visit.press(ESCAPE, "viewed")
        visit.press(ESCAPE, "Ask anything")
        visit.panel("/ledger\r", "Make slugs", "ledger")
        visit.panel("/evidence\r", "passed", "evidence")
        visit.panel("/evidence slug\r", "slug", "evidence-search")
        visit.panel("/help\r", "esc close", "help")
        visit.panel("\x10", "Type to search", "palette")
        visit.press("/context\r", "━")
        visit.press("/cost\r", shoot="context")
        visit.press("\x1b[200~" + "a line\n" * 40 + "\x1b[201~ see @s", "Paste 1", shoot="draft")
        visit.press("\x03")
        put(visit.folder, {"README.md": "# Blog\n\nPosts are my own words.\n"})
        visit.panel("/undo\r", "README.md", "conflict")
        visit.press("", shoot="undone")
        visit.press("/rewind\r", "Make slugs", shoot="rewind")
        visit.press("\r", shoot="rewind-choice")
    with visit.opened():
        visit.press("", "Make slugs", shoot="first")
        visit.panel("/sessions\r", "Make slugs", "sessions")
        visit.panel("/model\r", "scripted", "models")
        visit.press("/setup\r", "Enter an API key", shoot="setup")
        visit.press("\r", "Provider", shoot="setup-key")


def local_model(visit):
    """The form only needs a server's program to be installed. It is not run."""
    put(visit.home, {"bin/llama-server": "#!/bin/sh\n"})
    (visit.home / "bin/llama-server").chmod(0o755)
    with visit.opened():
        visit.press("/setup\r", "Enter an API key")
        visit.press("\x1b[B\r", "Address", shoot="setup-address")
        visit.press(ESCAPE, "Enter an API key")
        visit.press("\x1b[B\x1b[B\r", "download and start", shoot="setup-local")


def cards(visit):
    def card(reply, text, name):
        visit.server.add(reply, f"Left as it is ({name}).")
        visit.press("Go on\r", text, shoot=name)

    def decline(name):
        visit.press("n")
        visit.press("\r", f"({name})")

    with visit.opened():
        card(call("shell", command="sh tidy.sh"), "y keep", "loss")
        visit.press("nI need those", "need those", shoot="note")
        visit.press("\r", "(loss)")
        card(call("shell", command="rm -r drafts old_export.py"), "deletes 3 files", "preview")
        visit.panel("d", "Winter", "preview-diff")
        decline("preview")
        card(call("shell", command="git push origin main"), "PERMANENT", "permanent")
        decline("permanent")
        card(call("shell", command="curl -sS https://packages.invalid/list"), "n refuse", "host")
        decline("host")
        card(
            Reply(calls=[("delete", {"path": name}) for name in ("drafts/winter.md", "drafts/ideas.md")]),
            "y approve",
            "shared",
        )
        decline("shared")
        card(call("shell", command="git reset --hard"), "a trust", "trust")
        visit.press("a", "(trust)")
        visit.panel("/rules\r", "git reset", "rules")
        bars = ("show", {"kind": "bars", "title": "Posts", "rows": [["2025", "12"], ["2026", "31"]]})
        choice = ("show", {"kind": "choice", "title": "Which format?", "items": ["CSV", "JSON"]})
        card(Reply(calls=[bars, choice]), "JSON", "blocks")


def big_jobs(visit):
    server = visit.server
    seen = threading.Event()
    with visit.opened("--approve", "ask"):
        server.add(edit("lower()", 'lower().replace(" ", "-")'), "Fixed: spaces become **hyphens**.")
        server.add(edit('title.lower().replace(" ", "-")', '"-".join(title.lower().split())'), "Runs collapse now.")
        visit.press("/until python3 check.py\r", "DONE after", shoot="laps")
        server.add(call("delegate", tasks=["Find who calls slug"]), call("grep", pattern="slug"), "Only check.py.")
        server.add("One caller.")
        visit.press("Who calls it?\r", "One caller.", shoot="delegated")
        visit.press("\t\x1b[A\x1b[A\r", "Only check.py", "esc close", shoot="child")
        visit.press(ESCAPE)
        visit.press(ESCAPE)
        server.add("It is in check.py:3.")
        visit.press("Where?\r", "check.py:3")
        visit.press("\t\x1b[A\r", "esc close", shoot="file")
        visit.press(ESCAPE)
        visit.press(ESCAPE)
        visit.press("\x1b[200~" + "a line\n" * 40 + "\x1b[201~", "Paste 1")
        visit.press("\x0f", "a line", shoot="paste")
    with visit.opened("--approve", "ask"):
        server.add(json.dumps(STEPS))
        server.otherwise = plan_steps(seen)
        try:
            visit.press("/plan Add CSV export\r", "Run it", shoot="plan-card")
            visit.press("1", "y approve", shoot="plan")
        finally:
            seen.set()
        visit.press("y", "Its agent said", shoot="plan-report")


def take(tour, look, pictures):
    with TemporaryDirectory() as home, ModelServer() as server:
        tour(Visit(look, Path(home), server, pictures))


def save_sheet(folder):
    """Put a screen's pictures on one sheet, with a row for each size."""
    pictures = [Image.open(path) for path in sorted(folder.iterdir())]
    for picture in pictures:
        picture.thumbnail((SHEET_WIDTH // 2, SHEET_WIDTH))
    sheet = Image.new("RGB", (SHEET_WIDTH, sum(picture.height for picture in pictures[::2])), "grey")
    for position, picture in enumerate(pictures):
        row, column = divmod(position, 2)
        top = sum(above.height for above in pictures[: 2 * row : 2])
        sheet.paste(picture, (column * SHEET_WIDTH // 2, top))
    sheet.save(folder.with_suffix(".png"))


def main(folder, *names):
    os.environ |= {"GIT_AUTHOR_NAME": "Test", "GIT_COMMITTER_NAME": "Test", "EMAIL": "test@example.invalid"}
    tours = [tour for tour in (daily_work, local_model, cards, big_jobs) if not names or tour.__name__ in names]
    with ThreadPoolExecutor(3) as pool:
        visits = [pool.submit(take, tour, look, Path(folder)) for tour in tours for look in LOOKS]
    for screen in filter(Path.is_dir, Path(folder).iterdir()):
        save_sheet(screen)
    for visit in visits:
        visit.result()


if __name__ == "__main__":
    main(*sys.argv[1:])
