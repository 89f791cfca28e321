"""What the ledger adds to a command, beside a shadow git repository. Arguments: numbers of files."""

import asyncio
import os
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from agent_tui._ledger.ledger import Ledger
from agent_tui._protocol.effects import Intent, ShellLine
from agent_tui._store.copies import Copies
from agent_tui._store.journal import Journal
from agent_tui._system.folder import Folder

ROUNDS = 15
INTENT = Intent("shell", "destructive", "edit", shell=ShellLine("edit", ()))


def make_project(folder, files):
    pick = random.Random(0)
    words = [f"{pick.getrandbits(24):x}" for _ in range(5000)]
    for number in range(files):
        path = folder / f"p{number // 2500}/m{number // 50 % 50}/f{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(" ".join(pick.choices(words, k=pick.randint(50, 500))))
    os.sync()


def link_elsewhere(folder, elsewhere):
    """Give every file a second name, as pnpm and uv do from their stores."""
    elsewhere.mkdir()
    for number, path in enumerate(folder.rglob("*.py")):
        os.link(path, elsewhere / str(number))


def warm(folder):
    """Neither side is to pay for the other's page cache."""
    for path in folder.rglob("*.py"):
        path.read_bytes()


def change(folder):
    (folder / "p0/m0/f0.py").write_text(str(time.time()))


async def ours(folder, store):
    """Seconds for the first capture, and for all that surrounds a command: the card's check, before and after."""
    journal, copies = Journal(store / "session/journal.db"), Copies(store / "copies.db")
    ledger = Ledger(Folder(folder), journal, copies, store / "session", store)
    started = time.perf_counter()
    assert await ledger.tracker.gaps() == ""
    first, rounds = time.perf_counter() - started, []
    for turn in range(ROUNDS):
        started = time.perf_counter()
        async with ledger.recording("call", turn, await ledger.assessed(INTENT)):
            change(folder)
        rounds.append(time.perf_counter() - started)
    assert [list(effect.entries) for effect in ledger.effect_index.effects.values()][-ROUNDS:] == [
        ["p0/m0/f0.py"]
    ] * ROUNDS
    await ledger.tracker.close()
    copies.close()
    return first, statistics.median(rounds)


def shadow_git(folder, store):
    """One snapshot a command, which is the least that it can do with."""
    environment = {"PATH": os.environ["PATH"], "GIT_DIR": str(store), "GIT_WORK_TREE": str(folder)}

    def snapshot():
        started = time.perf_counter()
        for arguments in (["add", "-A"], ["write-tree"]):
            subprocess.run(["git", *arguments], cwd=folder, env=environment, check=True, capture_output=True)
        return time.perf_counter() - started

    subprocess.run(["git", "init", "-q"], env=environment, check=True, capture_output=True)
    first = snapshot()
    return first, statistics.median(change(folder) or snapshot() for _ in range(ROUNDS))


def main(sizes):
    print("| Files | First capture | git's | Next launch | A command | git's | Ratio | Hard-linked |")
    print("|---|---|---|---|---|---|---|---|")
    for files in sizes:
        with TemporaryDirectory() as name:
            folder, store = Path(name).resolve() / "project", Path(name).resolve() / "store"
            make_project(folder, files)
            warm(folder)
            first, each = asyncio.run(ours(folder, store))
            again, _ = asyncio.run(ours(folder, store))
            warm(folder)
            git_first, git_each = shadow_git(folder, Path(name) / "shadow")
            link_elsewhere(folder, Path(name) / "links")
            _, linked = asyncio.run(ours(folder, store))
            times = (
                f"{first:.1f} s | {git_first:.1f} s | {again:.1f} s | {each * 1000:.1f} ms | {git_each * 1000:.0f} ms"
            )
            print(f"| {files:,} | {times} | {each / git_each:.3f} | {linked * 1000:.1f} ms |")


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [10_000, 100_000])
