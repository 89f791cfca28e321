"""A client of `serve jsonl`."""

import asyncio
import json

from agent_tui._frontends.serve import jsonl
from tests.support.agent import PATIENCE
from tests.support.pipes import piped, valid


class Client:
    """Everything that it sends and gets is checked against the published schema."""

    def __init__(self, agent):
        self.agent, self.seen, self.serving = agent, [], None

    async def open(self, start=None, **options):
        served, self.reader, self.writer = await piped()

        async def serve():
            try:
                return await jsonl.converse(self.agent.config(start, **options), served)
            finally:
                await served.close()

        self.serving = asyncio.create_task(serve())
        self.ready = await self.next("ready")

    def send(self, type, **fields):
        self.writer.write(json.dumps(valid("request", {"type": type, **fields})).encode() + b"\n")

    async def next(self, *types, **fields):
        while line := await asyncio.wait_for(self.reader.readline(), PATIENCE):
            self.seen.append(event := valid("event", json.loads(line.decode("ascii"))))
            if event["type"] in types and fields.items() <= event.items():
                return event
        assert not types, f"the server left without {types}"
        return None

    async def do(self, type, **fields):
        self.send(type, ref="it", **fields)
        return await self.next("ok", "error", ref="it")

    async def turn(self, *replies):
        self.agent.server.add(*replies)
        assert (await self.do("prompt", text="Go."))["type"] == "ok"
        return self.all("done")[-1]

    async def card(self, *replies):
        self.agent.server.add(*replies)
        self.send("prompt", text="Go.", ref="turn")
        return await self.next("card")

    def all(self, type):
        return [event for event in self.seen if event["type"] == type]

    async def finish(self):
        self.writer.close()
        await self.next()
        return await self.serving
