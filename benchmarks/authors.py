"""What it costs to know who wrote a file: a command with the filter and without, turn about.

Give it a scratch copy of a project. `--reset` runs before each round, untimed, as in
`authors.py lua make --reset "make clean"`.
"""

import argparse
import asyncio
import os
import resource
import statistics
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from agent_tui._ledger.ledger import Ledger
from agent_tui._protocol.effects import Intent, ShellLine
from agent_tui._store.copies import Copies
from agent_tui._store.journal import Journal
from agent_tui._system.folder import Folder
from agent_tui._system.portable import VARIABLE
from agent_tui._system.process import Collected, Process


def children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


async def once(ledger, folder, command):
    """The command's time, its CPU time with the supervisor's, and the CPU time that the ledger takes afterwards."""
    intent = Intent("shell", "destructive", command, shell=ShellLine(command, ()), sandbox="tight")
    output = Collected(2000)
    async with ledger.recording("call", 1, await ledger.assessed(intent)):
        started = time.perf_counter()
        used = children_seconds()
        process = Process(["bash", "-c", command], folder, os.environ, output)
        status = await process.exited
        await process.stop()
        assert status == 0, output.tail.decode(errors="replace")
        figures = (time.perf_counter() - started, children_seconds() - used)
        own = time.process_time()
    return (*figures, time.process_time() - own)


async def measure(options, store):
    folder = options.folder.resolve()
    copies = Copies(store / "copies.db")
    ledger = Ledger(Folder(folder), Journal(store / "session/journal.db"), copies, store / "session", store)
    rounds = {"authors": [], "": []}
    for _ in range(options.rounds):
        for portable, figures in rounds.items():
            os.environ[VARIABLE] = portable
            subprocess.run(["bash", "-c", options.reset], cwd=folder, check=True, capture_output=True)
            figures.append(await once(ledger, folder, options.command))
    await ledger.tracker.close()
    copies.close()
    return [[statistics.median(column) for column in zip(*figures, strict=True)] for figures in rounds.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("command")
    parser.add_argument("--reset", default=":")
    parser.add_argument("--rounds", type=int, default=5)
    with TemporaryDirectory() as store:
        plain, known = asyncio.run(measure(parser.parse_args(), Path(store).resolve()))
    print("| Median | Without | With | Added |\n|---|---|---|---|")
    for name, without, with_filter in zip(("Time", "CPU", "The ledger's CPU afterwards"), plain, known, strict=True):
        print(f"| {name} | {without:.3f} s | {with_filter:.3f} s | {with_filter / without - 1:+.1%} |")


if __name__ == "__main__":
    main()
