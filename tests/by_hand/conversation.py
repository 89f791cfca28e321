"""Pictures of the conversation and its cards. Arguments: a folder for them, a size, a theme and, if wanted, 256."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from agent_tui._system.git import run_git
from agent_tui.testing import ModelServer
from tests.by_hand.picture import save_picture
from tests.support.agent import call
from tests.support.command import PROGRAM, model
from tests.support.files import put
from tests.support.terminal import Terminal

FILES = {
    "cart.py": "def total(prices):\n    return sum(prices) + 1\n",
    "test_cart.py": "from cart import total\nassert total([1, 2]) == 3\nprint('1 passed')\n",
    ".gitignore": "build/\n__pycache__/\n",
    "docs/guide.md": "A guide.\n",
}
UNTRACKED = {"docs/draft.md": "The only copy.\n", **{f"build/{number}.o": "x" for number in range(9)}}
SCRIPT = "\n".join([*(f"echo step {number}" for number in range(33)), "rm -rf build docs"])
REPLIES = (
    call("show", kind="checklist", items=["[>] Fix the total", "[ ] Tidy up"]),
    call("read_file", path="cart.py"),
    call("edit_file", path="cart.py", old_string=" + 1", new_string=""),
    call("shell", command="python3 test_cart.py"),
    call("show", kind="checklist", items=["[x] Fix the total", "[>] Tidy up"]),
    call("shell", command=SCRIPT),
    call("shell", command="git push", outside_sandbox=True),
    "The extra one came from `cart.py:2`, and the test passes now [e4]. See also old.py:7.",
)


def main(pictures, size="80x24", theme="dark", colours=""):
    Path(pictures).mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as scratch, ModelServer() as server:
        folder = Path(scratch, "shop")
        put(Path(scratch), {"home/settings.toml": f'theme = "{theme}"'})
        put(folder, FILES)
        for arguments in ("init -b main", "add .", "-c user.name=A -c user.email=a@example.com commit -m Start"):
            run_git(*arguments.split(), cwd=folder)
        put(folder, UNTRACKED)
        server.add(*REPLIES)
        variables = {"AGENT_TUI_HOME": f"{scratch}/home", "COLORTERM": "" if colours else "truecolor"}
        with Terminal([*PROGRAM, *model(server)], folder, tuple(map(int, size.split("x"))), **variables) as app:

            def shoot(name, keys, *texts):
                app.type(keys)
                app.wait_for(*texts)
                app.read(0.7)
                save_picture(app.screen, Path(pictures, f"{size}-{theme}{colours}-{name}.png"))

            shoot("1-start", "\x1b[200~" + "a line\n" * 40 + "\x1b[201~", "on main", "Paste 1")
            shoot("2-card", "\x15Fix the total\r", "review: ")
            shoot("3-permanent", "y", "git push", "PERMANENT")
            shoot("4-receipt", "n\r", "ctrl+t review")
            shoot("5-cursor", "\t" + "\x1b[A" * 6 + "u", "Undid")
            shoot("6-find", "\x06step 17\r", "1 of ")


if __name__ == "__main__":
    main(*sys.argv[1:])
