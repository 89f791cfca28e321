"""How many shell lines would stop for a card. The lines are judged, and never run.

Argument: a JSON-lines file of {"command"}, in which the project is /project and the home /home/user.
With --list, the lines that ask are printed; with --allowed, the others.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

# Plain searches of the text, which share nothing with the policy that they check.
START = r"(?:^|[;&|(]\s*)(?:\w+=\S+ |rtk )*"
MUST_ASK = {
    "pushes": START + r"git (?:-[Cc] \S+ )*push\b(?! --help)",
    "hard resets": START + r"git (?:-[Cc] \S+ )*reset [^;&|]*--hard",
    "writes to a service": START
    + r"(?:gh \w+ (?:create|edit|comment|merge|close|ready|review|rerun|delete|upload)\b(?! --help)"
    + r"|gh api [^;&|]*(?:-X|--method) ?(?:POST|PUT|PATCH|DELETE)|npm publish)",
}


def judge(commands, mode):
    """The decision on each line, in an empty repository."""
    with TemporaryDirectory() as scratch:
        project = Path(scratch, "project")
        home = Path(scratch, "home")
        home.mkdir()
        subprocess.run(["git", "init", "-q", project], check=True)
        moved = [re.sub(r"(?<![\w.-])/project\b", str(project), each) for each in commands]
        lines = [json.dumps({"command": each.replace("/home/user", str(home))}) for each in moved]
        done = subprocess.run(
            [sys.executable, "-m", "agent_tui", "explain", "-", "--json", "--approve", mode],
            input="\n".join(lines),
            cwd=project,
            env={**os.environ, "HOME": str(home), "AGENT_TUI_HOME": f"{scratch}/data"},
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        )
    return [json.loads(line) for line in done.stdout.splitlines()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--approve", default="undoable")
    parser.add_argument("--list", action="store_true")
    parser.add_argument("--allowed", action="store_true")
    options = parser.parse_args()
    commands = [json.loads(line)["command"] for line in options.file.read_text().splitlines()]
    judged = list(zip(commands, judge(commands, options.approve), strict=True))
    asking = [(command, said["reason"]) for command, said in judged if said["decision"] != "allow"]
    allowed = [command for command, said in judged if said["decision"] == "allow"]
    if options.list:
        print("\n".join(f"{reason}\t{command}" for command, reason in asking))
    if options.allowed:
        print("\n".join(allowed))

    print(f"{len(asking):,} of {len(commands):,} lines ask: {100 * len(asking) / len(commands):.1f} in 100")
    for reason, number in Counter(reason.split("; ")[0] for _, reason in asking).most_common(10):
        print(f"{number:6}  {reason}")
    missed = []
    for kind, pattern in MUST_ASK.items():
        found = [command for command in commands if re.search(pattern, command)]
        unasked = [command for command in found if command in allowed]
        print(f"{kind}: {len(found) - len(unasked)} of {len(found)} ask")
        missed += unasked
    for command in missed:
        print(f"UNASKED: {command}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
