"""How a large dependency tree holds up commands while it is copied. The argument is its number of files."""

import asyncio
import resource
import statistics
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from agent_tui._ledger.ledger import Ledger
from agent_tui._protocol.effects import Intent, ShellLine
from agent_tui._store.copies import Copies
from agent_tui._store.journal import Journal
from agent_tui._system.folder import Folder
from benchmarks.ledger import make_project

SANDBOXED = Intent("shell", "destructive", "edit", shell=ShellLine("edit", ()), sandbox="tight")
UNSEEN = Intent("tool", "destructive", "edit", watched=True)


async def launch(folder, store):
    """Seconds until the first command can run and until all is copied, and what the ledger adds to one meanwhile."""
    copies = Copies(store / "copies.db")
    ledger = Ledger(Folder(folder), Journal(store / "session/journal.db"), copies, store / "session", store)
    started = time.perf_counter()
    assert not (await ledger.assessed(SANDBOXED)).gaps
    first = time.perf_counter() - started
    waits = []
    while not waits or ledger.tracker.uncovered(UNSEEN):
        asked = time.perf_counter()
        async with ledger.recording("call", 1, await ledger.assessed(SANDBOXED)):
            (folder / "source").write_text(str(asked))
        waits.append(time.perf_counter() - asked)
        await asyncio.sleep(0.5)
    copied = time.perf_counter() - started
    await ledger.tracker.close()
    copies.close()
    return f"{first:.1f} s | {copied:.1f} s | {statistics.median(waits) * 1000:.0f} ms"


def main(files):
    with TemporaryDirectory() as name:
        top = Path(name).resolve()
        make_project(top / "project/node_modules", files)
        print("| Launch | First command | All copied | A command meanwhile |\n|---|---|---|---|")
        for label in ("first", "next"):
            print(f"| {label} | {asyncio.run(launch(top / 'project', top / 'store'))} |")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000:.0f} MB")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 300_000)
