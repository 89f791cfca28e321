"""One child beside 32, on a model that takes 1 s for each request. Each child reads a file, then answers."""

import asyncio
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from agent_tui._config.home import Home
from agent_tui.testing import ModelServer
from tests.support.agent import Agent, call
from tests.support.scripts import by_task

script = by_task(job=[call("read_file", path="a.txt"), "Read."])


def slowly(request):
    time.sleep(1)
    return script(request)


async def timed(children):
    with TemporaryDirectory() as name, ModelServer(otherwise=slowly) as server:
        (folder := Path(name).resolve() / "project").mkdir()
        (folder / "a.txt").write_text("a")
        agent = await Agent(Home.at(Path(name, "home")), folder, server).open()
        done = await agent.slash("/delegate " + "job\n" * children)
        await agent.close()
        assert (done.stop, done.usage.total) == ("end", 120 * len(server.requests)) == ("end", 240 * children)
        return done.seconds


async def main():
    one, many = [statistics.median([await timed(children) for _ in range(3)]) for children in (1, 32)]
    print(f"1 child: {one:.2f} s; 32 children: {many:.2f} s; ratio {many / one:.2f}")


if __name__ == "__main__":
    asyncio.run(main())
