"""Each loop ends with the same status and exit code here and under `bl`. Arguments: catalogs; else loops/."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from agent_tui._features.loops.manifest import find_loops


def original(scratch):
    """The program that BL names, or one in a throwaway environment."""
    if named := os.environ.get("BL"):
        return named
    subprocess.run([sys.executable, "-m", "venv", scratch / "bl"], check=True)
    subprocess.run([scratch / "bl/bin/pip", "install", "-q", "bounded-loops==0.3.1"], check=True)
    return str(scratch / "bl/bin/bl")


def ending(program, folder, scratch):
    """On a copy, since `bl` writes into the folder."""
    with TemporaryDirectory(dir=scratch) as place:
        copy = shutil.copytree(folder, Path(place, folder.name), symlinks=True)
        environment = os.environ | {"AGENT_TUI_HOME": str(scratch / "home")}
        command = [*program, "run", copy, "--yes", "--json"]
        done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    last = done.stdout.strip().rpartition("\n")[2]
    result = json.loads(last[last.index("{") :]) if last.endswith("}") else {}
    return result.get("status", "refused"), done.returncode, result.get("laps")


def main():
    roots = [Path(name) for name in sys.argv[1:]] or [Path(__file__).parents[4] / "loops"]
    same = Counter()
    differing = 0
    with TemporaryDirectory() as place:
        programs = [sys.executable, "-m", "agent_tui", "loop"], [original(Path(place))]
        for folder in (folder for root in roots for folder in find_loops(root)):
            ours, theirs = (ending(program, folder.resolve(), Path(place)) for program in programs)
            agree = ours == theirs if ours[0] == "DONE" else ours[:2] == theirs[:2]  # bl counts laps it never began
            if agree:
                same[ours[0]] += 1
            else:
                differing += 1
            print(f"{'same' if agree else 'DIFFERENT':<10}{folder.name:<36}ours {ours}, bl {theirs}", flush=True)
    print(f"The same: {dict(same)}. Different: {differing}.")
    return bool(differing)


if __name__ == "__main__":
    sys.exit(main())
