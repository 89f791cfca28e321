"""How long `/diff` takes to show its first hunk in a real terminal. Argument: a share of the full size, such as 0.1."""

import os
import random
import select
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from agent_tui.testing import ModelServer
from tests.support.agent import PATIENCE, call
from tests.support.command import PROGRAM, model
from tests.support.files import put
from tests.support.terminal import Terminal

OPENINGS = 5
MAKE_FILES = """import os, sys
for n in range(int(sys.argv[2])):
    folder = f"{sys.argv[1]}/package{n // 30}"
    os.makedirs(folder, exist_ok=True)
    open(f"{folder}/module{n}.py", "w").write(f"value = {n}\\n")
"""


class Timed(Terminal):
    def skip_to(self, text):
        """Wait for some bytes without drawing them, since the emulator would take longer than the app."""
        seen = b""
        while text not in seen:
            assert select.select([self._master], [], [], PATIENCE)[0], f"{text} did not appear"
            seen += os.read(self._master, 1 << 16)


def code(lines, seed=0):
    words = random.Random(seed)
    return [f"total_{n} = compute({words.randrange(99)}, rate={words.random():.3f})\n" for n in range(lines)]


def cases(share):
    """For each case, the files to start with and the command that changes them."""
    files = int(30_000 * share)
    lines = int(25_000 * share)
    source = {f"src/part{n}.py": "".join(code(200, n)) for n in range(4)}
    source |= {".gitignore": ".venv/\ngenerated/\n", "make.py": MAKE_FILES}
    edit = "sed -i '5~40s/compute/worked_out/' src/*.py"
    yield "4 source files alone", source, edit
    yield f"and {files:,} in .venv/", source, f"{edit}; python3 make.py .venv/lib {files}"
    yield f"and {files:,} that only .gitignore names", source, f"{edit}; python3 make.py generated {files}"
    big = {"src/big.py": "".join(code(lines))}
    yield f"{2 * lines:,} lines, in one hunk", big, "sed -i 's/compute/worked_out/' src/big.py"
    longer = {"src/big.py": "".join(code(lines * 8 // 5))}
    yield f"{2 * lines:,} lines, every fourth changed", longer, "sed -i '1~4s/compute/work/' src/big.py"
    spread = {f"src/part{n:03}.py": "".join(code(lines // 500, n)) for n in range(500)}
    yield f"{2 * lines:,} lines, in 500 files", spread, "sed -i 's/compute/worked_out/' src/*.py"


def cpu_of(process):
    """The seconds that all of a process's threads have run."""
    tasks = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


def openings(files, command):
    """The wall and CPU seconds of each opening. The first also loads the screen's code."""
    with TemporaryDirectory() as home, ModelServer(call("shell", command=command, timeout=600), "Changed.") as server:
        folder = Path(home, "project")
        put(folder, files)
        subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
        arguments = [*PROGRAM, *model(server), "--approve", "all", "Go"]
        with Timed(arguments, folder, (120, 40), HOME=home, AGENT_TUI_HOME=f"{home}/agent") as app:
            app.wait_for("Changed.", patience=600)
            for _ in range(OPENINGS):
                app.type("/diff")
                app.read(1.5)
                cpu = cpu_of(app.process)
                start = time.monotonic()
                app.type("\r")
                app.skip_to(b"hunk 1 of")
                yield time.monotonic() - start, cpu_of(app.process) - cpu
                app.type("q")
                app.skip_to(b"Changed.")


def main(share="1"):
    print("| Changed | First opening, s | Its CPU, s | Later ones, s | Their CPU, s |")
    for name, files, command in cases(float(share)):
        (wall, cpu), *later = openings(files, command)
        walls, cpus = zip(*later, strict=True)
        print(f"| {name} | {wall:.2f} | {cpu:.2f} | {median(walls):.2f} | {median(cpus):.2f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
