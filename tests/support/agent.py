import asyncio
import json
import os

from agent_tui._config.settings import Start, load_config
from agent_tui._features.registry import open_session
from agent_tui._protocol.commands import Answer, Revert, Send
from agent_tui._protocol.events import Asked, Done, ToolResult
from agent_tui._session.slash import request_for
from agent_tui.testing import Reply
from agent_tui.testing._checks import turns_of

PATIENCE = int(os.environ.get("PATIENCE", "60"))


def call(name, /, **arguments):
    return Reply(calls=[(name, arguments)])


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not (value := condition()):
            await asyncio.sleep(0.01)
    return value


class Agent:
    """A real session against a loopback model, with a user who answers cards from `answers` (else declines)."""

    def __init__(self, home, folder, server):
        self.home, self.folder, self.server = home, folder, server
        self.session = None
        self.events, self.answers = [], []

    def config(self, start=None, **options):
        options = {"model": "compatible/scripted", "base_url": self.server.url, **options}
        return load_config(self.home, self.folder, options, start)

    async def open(self, attended=True, start=None, **options):
        await self.close()
        config = self.config(start, **options)
        self.session = await open_session(config, attended=attended)
        self.session.subscribe(self._watch)
        self.session.start()
        return self

    async def resume(self, **options):
        return await self.open(start=Start(latest=True), **options)

    async def close(self):
        if self.session:
            await self.session.close()
            self.session = None

    def _watch(self, event):
        self.events.append(event)
        if isinstance(event, Asked):
            answer = self.answers.pop(0) if self.answers else "decline"
            answer = answer() if callable(answer) else answer
            if answer is not None:
                choice, extra = (answer, {}) if isinstance(answer, str) else answer
                self.session.send(Answer(event.card.id, choice, **extra))

    def all(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def cards(self):
        return [event.card for event in self.all(Asked)]

    @property
    def sent(self):
        """The last request's messages, as one text to search."""
        return json.dumps(turns_of(self.server.requests[-1]), ensure_ascii=False)

    async def begin(self, *replies, text="Go."):
        if self.session is None:
            await self.open()
        self.server.add(*replies)
        self.session.send(Send(text))

    async def finish(self):
        await asyncio.wait_for(self.session.idle(), PATIENCE)
        return self.all(Done)[-1]

    async def turn(self, *replies, text="Go."):
        await self.begin(*replies, text=text)
        return await self.finish()

    async def slash(self, text, *replies):
        """A slash command that starts a turn."""
        if self.session is None:
            await self.open()
        self.server.add(*replies)
        self.session.send(await request_for(self.session, text))
        return await self.finish()

    async def do(self, name, /, **arguments):
        """One turn with one call, whose result is returned."""
        done = await self.turn(call(name, **arguments), "Done.")
        assert done.stop == "end", done.detail
        return self.all(ToolResult)[-1]

    async def run(self, command, **arguments):
        return await self.do("shell", command=command, **arguments)

    async def undo(self, *targets, **options):
        return await self.session.store.ledger.revert(Revert("undo", targets, **options))

    async def redo(self, *targets, **options):
        return await self.session.store.ledger.revert(Revert("redo", targets, **options))

    def evidence(self, name):
        with self.session.store.evidence.open(name) as reader:
            return b"".join(reader.lines())


def last(agent):
    return agent.session.store.effects[-1]
