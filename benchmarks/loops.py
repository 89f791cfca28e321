"""What the engine adds to a lap, beside the original `bl` 0.3.1. BL may name that program.

A run of 1 lap and one of 101 are timed, so start-up cancels out. From a lap, the time of its bare programs is taken.
"""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from agent_tui._config.home import Home
from tests.features.loops.by_hand.compare import original
from tests.support.files import put
from tests.support.loops import busy, make

LAPS, ROUNDS = 100, 3
EDIT = "echo $$ > seed/answer.txt"


def seconds(command, folder, environment=None):
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    return time.perf_counter() - started, done.stdout


def lap_and_start(program, folder, environment):
    times = []
    for laps in (1, LAPS + 1):
        taken, said = seconds([*program, "run", ".", "--yes", "--max-iterations", str(laps)], folder, environment)
        assert f"max_iterations {laps} reached".encode() in said, said
        times.append(taken)
    return (times[1] - times[0]) / LAPS, times[0]


def main():
    with TemporaryDirectory() as place:
        scratch = Path(place)
        programs = {"ours": [sys.executable, "-m", "agent_tui", "loop"], "bl": [original(scratch)]}
        environment = os.environ | {"AGENT_TUI_HOME": str(scratch / "home")}
        put(Home.at(scratch / "home").config, {"settings.toml": 'sandbox = "off"'})  # `bl` has none
        for runner, size in (("cassette", 3), ("shell", 3), ("shell", 1000)):
            files = {f"seed/{number // 50}/{number}.txt": f"{number:09}\n" * 400 for number in range(size - 3)}
            folder = make(scratch / f"{runner}{size}", *busy(LAPS + 1), script=EDIT * (runner == "shell"), files=files)
            lines = [["sh", "seed/check.sh"], *[["sh", "seed/agent.sh"]] * (runner == "shell")]
            found = {name: [] for name in programs}
            for _ in range(ROUNDS):
                bare = sum(seconds(line, folder)[0] for line in lines * LAPS) / LAPS
                for name, program in programs.items():
                    lap, start = lap_and_start(program, folder, environment)
                    found[name].append((lap - bare, start))
            for name, pairs in found.items():
                lap, start = (1000 * statistics.median(column) for column in zip(*pairs, strict=True))
                print(f"{runner}, {size} files, {name}: {lap:.1f} ms added to a lap; a run of one lap {start:.0f} ms")


if __name__ == "__main__":
    main()
