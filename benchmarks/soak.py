"""Processes, open files and memory over 10,000 steps of mixed work, in turns of 100. The server is another process."""

import asyncio
import gc
import multiprocessing
import os
import sys
import threading
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

from agent_tui._config.home import Home
from agent_tui._workspace.supervisor import descendants
from agent_tui.testing import ModelServer, Reply
from tests.support.agent import Agent, call

TURN = 100


def serve(pipe):
    steps = 0

    def answer(request):
        nonlocal steps
        del server.requests[:], server.headers[:]
        if "tools" not in request or "child agent, and cannot" in request["messages"][0]["content"]:
            return Reply("The work so far went well.", usage=None)
        steps += 1
        name = f"file{steps // 10 % 50}.txt"
        work = [
            call("write_file", path=name, content=f"{steps}\n" * 50),
            call("read_file", path=name),
            call("shell", command=f"seq {steps} {steps + 300} > out.txt; cat out.txt"),
            call("grep", pattern=str(steps)),
            call("edit_file", path="missing.txt", old_string="a", new_string=str(steps)),
            call("list_files"),
            call("shell", command=f"sleep 0.0{steps % 7} & touch stamp"),
            call("delegate", tasks=["Think."]) if steps % 50 == 7 else call("read_file", path="out.txt"),
            call("undo"),
            call("shell", command="cat out.txt"),
        ]
        reply = work[steps % 10] if steps % TURN else Reply("That is all.")
        return Reply(reply.text, calls=reply.calls, usage=None)

    with ModelServer(otherwise=answer) as server:
        pipe.send(server.url)
        pipe.recv()


async def main(url, steps):
    with TemporaryDirectory() as name:
        (folder := Path(name).resolve() / "project").mkdir()
        agent = Agent(Home.at(Path(name, "home")), folder, SimpleNamespace(url=url, add=lambda: None))
        await agent.open(context_window=16_000, approve="all", detectors=False)
        for done in range(TURN, steps + 1, TURN):
            await agent.begin()
            await agent.session.idle()
            assert (await agent.finish()).stop == "end"
            agent.events.clear()
            if done % (steps // 10) == 0:
                await asyncio.sleep(0.5)
                gc.collect()
                resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6
                counts = len(descendants(os.getpid())), len(os.listdir("/proc/self/fd")), threading.active_count()
                print(
                    "step {}: {} processes, {} open files, {} threads, {:.1f} MB".format(done, *counts, resident),
                    flush=True,
                )
        await agent.close()


if __name__ == "__main__":
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=(theirs,), daemon=True).start()
    asyncio.run(main(ours.recv(), int(sys.argv[1]) if sys.argv[1:] else 10_000))
