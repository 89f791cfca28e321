"""The peak memory of `agent-tui scan` as the file grows. Arguments: numbers of records."""

import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from agent_tui.testing import ModelServer, Reply

# The kernel's own peak for the process. What `wait4` reports would include the parent's size at the fork.
PROGRAM = """
import atexit, sys
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0], file=sys.stderr))
from agent_tui._cli.main import main
main()
"""


def write_records(path, number):
    """About 300 bytes each. Every tenth matches."""
    pick = random.Random(0)
    words = [f"{pick.getrandbits(24):x}" for _ in range(5000)]
    with path.open("w") as file:
        for at in range(number):
            text = " ".join(pick.choices(words, k=40)) + " refund" * (at % 10 == 0)
            print(json.dumps({"id": f"t{at}", "text": text}), file=file)


def measure(number):
    def judge(request):
        server.requests.clear()
        lines = request["messages"][-1]["content"].split("\n")
        return Reply(json.dumps({"ids": [json.loads(line)["id"] for line in lines if 'refund"}' in line]}))

    with TemporaryDirectory() as name, ModelServer(otherwise=judge) as server:
        (folder := Path(name) / "project").mkdir()
        write_records(folder / "t.jsonl", number)
        arguments = ["scan", "How many ask for money back?", "t.jsonl", "--json"]
        arguments += ["--model", "compatible/scripted", "--base-url", server.url]
        environment = {"PATH": os.environ["PATH"], "HOME": name, "AGENT_TUI_HOME": f"{name}/home"}
        started = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-c", PROGRAM, *arguments], cwd=folder, env=environment, capture_output=True, check=True
        )
        seconds = time.perf_counter() - started
        assert json.loads(done.stdout)["ids"] == [f"t{at}" for at in range(0, number, 10)]
        return (folder / "t.jsonl").stat().st_size / 1e6, int(done.stderr.split()[-1]) * 1024 / 1e6, seconds


def main(sizes):
    print("| Records | File | Peak memory | Ratio | Time |\n|---|---|---|---|---|")
    first = None
    for number in sizes:
        size, peak, seconds = measure(number)
        first = first or peak
        print(f"| {number:,} | {size:.0f} MB | {peak:.1f} MB | {peak / first:.2f} | {seconds:.0f} s |")


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [10_000, 100_000])
