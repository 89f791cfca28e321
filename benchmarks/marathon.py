"""Time and memory for each step of one long turn in a 16,000-token window."""

import asyncio
import time
import tracemalloc
from pathlib import Path
from tempfile import TemporaryDirectory

from agent_tui._config.home import Home
from agent_tui.testing import ModelServer
from tests.support.agent import Agent
from tests.support.marathon import RULE, Marathon

STEPS, STRETCH = 1000, 200


async def main():
    with TemporaryDirectory() as name, ModelServer() as server:
        folder, marks = Path(name).resolve() / "project", []
        model, agent = Marathon(folder, STEPS + 1), Agent(Home.at(Path(name, "home")), folder, server)

        def answer(request):
            del server.requests[:], server.headers[:], agent.events[:]
            if "tools" in request and model.taken % STRETCH == 0:
                marks.append((time.process_time(), tracemalloc.get_traced_memory()[0]))
            return model(request)

        await agent.open(context_window=16_000, max_steps=2 * STEPS)
        tracemalloc.start()
        await agent.begin(*[answer] * 2 * STEPS, text=RULE)
        await agent.session.idle()
        await agent.close()
    for at in range(1, len(marks)):
        seconds, size = (now - before for now, before in zip(marks[at], marks[at - 1], strict=True))
        print(f"to step {at * STRETCH}: {seconds / STRETCH * 1000:.1f} ms and {size / STRETCH / 1000:.1f} KB a step")


if __name__ == "__main__":
    asyncio.run(main())
