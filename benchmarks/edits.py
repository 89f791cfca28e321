"""Edits, patches and diffs at one size and at ten times that. Argument: the larger number of lines.

Each case is one call in a real session. `deaf` is the longest time for which the event loop, which hears Ctrl+C, did
not get its turn. `stop` is the time from a cancel half-way through a second run to the end of that turn.
"""

import asyncio
import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from agent_tui._config.home import Home
from agent_tui._config.settings import load_config
from agent_tui._features.registry import open_session
from agent_tui._protocol.commands import Cancel, Send
from agent_tui._protocol.events import ToolResult
from agent_tui.testing import ModelServer, Reply


def records(lines):
    """JSON in which nearly every line repeats."""
    return json.dumps([{"kind": "old", "size": at % 7, "open": True} for at in range(lines // 5)], indent=2) + "\n"


def source(lines):
    return "".join(f"def f{at}(x):\n\treturn x + {at}\n" for at in range(lines // 2))


def cases(lines):
    """Each case's name, file, content, tool and arguments."""
    everywhere = {"old_string": '"old"', "new_string": '"new"', "replace_all": True}
    last = lines // 2 - 1
    loose = {"old_string": f"def f{last}(x):\n    return x+{last}", "new_string": f"def f{last}(x):\n    return 0"}
    chunks = "".join(f"@@\n def f{at}(x):\n-    return x + {at}\n+    return 0\n" for at in range(0, last, 50))
    patch = f"*** Begin Patch\n*** Update File: a.py\n{chunks}*** End Patch"
    turned = "".join(reversed(source(lines).splitlines(keepends=True)))
    mixed = records(lines).replace("{\n", "{\r\n")
    yield "replace_all in JSON", "a.json", records(lines), "edit_file", {"path": "a.json", **everywhere}
    yield (
        "the same on one line",
        "a.json",
        records(lines).replace("\n", ""),
        "edit_file",
        {"path": "a.json", **everywhere},
    )
    yield "a tolerant edit", "a.py", source(lines), "edit_file", {"path": "a.py", **loose}
    yield "a chunk for each 100 lines", "a.py", source(lines), "apply_patch", {"input": patch}
    yield "all lines reordered", "a.txt", source(lines), "write_file", {"path": "a.txt", "content": turned}
    yield "mixed endings rewritten", "a.json", mixed, "write_file", {"path": "a.json", "content": records(lines - 5)}
    yield "JavaScript parsed", "a.js", "f(a);\n" * lines, "write_file", {"path": "a.js", "content": "f(b);\n" * lines}


async def longest_pause(pauses):
    while True:
        started = time.perf_counter()
        await asyncio.sleep(0.005)
        pauses.append(time.perf_counter() - started)


async def measure(name, content, tool, arguments):
    """Return the call's CPU time, the longest pause and the time to stop, in seconds."""
    with TemporaryDirectory() as scratch, ModelServer() as server:
        folder = Path(scratch, "project").resolve()
        folder.mkdir()
        home = Home.at(Path(scratch, "home"))
        options = {"model": "compatible/scripted", "base_url": server.url, "approve": "all", "detectors": False}
        async with await open_session(load_config(home, folder, options), attended=False) as session:
            results = []
            session.subscribe(lambda event: isinstance(event, ToolResult) and results.append(event))
            (folder / name).write_bytes(content.encode())
            server.add(Reply(calls=[(tool, arguments)]), "Done.")
            pauses = []
            watcher = asyncio.create_task(longest_pause(pauses))
            began = time.perf_counter()
            started = time.process_time()
            await session.run(Send("Go."))
            seconds = time.process_time() - started
            wall = time.perf_counter() - began
            watcher.cancel()
            assert results[0].ok, results[0].content
            (folder / name).unlink()

        async with await open_session(load_config(home, folder, options), attended=False) as session:
            (folder / name).write_bytes(content.encode())
            server.add(Reply(calls=[(tool, arguments)]), "Done.")
            session.send(Send("Go."))
            due = time.perf_counter() + wall / 2
            await asyncio.sleep(wall / 2)
            session.send(Cancel())
            await session.idle()
            return seconds, max(pauses), time.perf_counter() - due


async def main(lines):
    for _, *case in cases(100):  # so that imports are not measured
        await measure(*case)
    print(f"{'CPU seconds':28}{lines // 10:>8,}{lines:>8,}   ratio   deaf   stop")
    for (label, *small), (_, *large) in zip(cases(lines // 10), cases(lines), strict=True):
        first, _, _ = await measure(*small)
        second, deaf, stop = await measure(*large)
        print(f"{label:28}{first:8.2f}{second:8.2f}{second / first:8.1f}{deaf:7.2f}{stop:7.2f}")


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if len(sys.argv) > 1 else 50_000))
