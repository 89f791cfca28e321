"""What MCP costs a user who has none, and how long the event loop stalls while the first server starts."""

import asyncio
import os
import statistics
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from agent_tui._config.home import Home
from agent_tui._config.settings import load_config
from agent_tui._features.mcp import feature
from agent_tui._features.registry import choose_model, open_session
from agent_tui.testing import ModelServer

TOY = Path(__file__).parents[1] / "tests/support/mcp_toy.py"


async def measure(root, url):
    (root / "project").mkdir()
    config = load_config(Home.at(root / "home"), root / "project", {"model": "compatible/mock", "base_url": url})
    opening, attaching = [], []
    for last in [False] * 20 + [True]:
        model, started = await choose_model(config), time.perf_counter()
        session = await open_session(config, model, attended=True)
        opened = time.perf_counter()
        await feature.attach(session.context)
        opening.append(opened - started)
        attaching.append(time.perf_counter() - opened)
        if not last:
            await session.close()
    assert "mcp" not in sys.modules
    ours, whole = statistics.median(attaching), statistics.median(opening)
    print(f"With no server: {ours * 1000:.2f} ms of the {whole * 1000:.0f} ms that a session takes to open")

    entry = {"command": sys.executable, "args": [str(TOY), f'{{"log": "{os.devnull}"}}']}
    started, longest = time.perf_counter(), 0
    adding = asyncio.create_task(feature.add_servers(session.context, {"toy": entry}))
    while "toy_echo" not in session.context.tools:
        before = time.perf_counter()
        await asyncio.sleep(0.001)
        longest = max(longest, time.perf_counter() - before)
    print(f"The first server: ready in {time.perf_counter() - started:.2f} s; longest stall {longest * 1000:.0f} ms")
    await adding
    await session.close()


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, ModelServer() as server:
        os.environ["HOME"] = os.environ["XDG_CONFIG_HOME"] = scratch
        asyncio.run(measure(Path(scratch).resolve(), server.url))
