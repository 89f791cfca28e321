"""An editor for `serve acp`, made of the protocol's official client library."""

import asyncio

from acp import PROTOCOL_VERSION, connect_to_agent, schema
from acp.contrib.session_state import SessionAccumulator

from agent_tui._frontends.serve.acp import server as acp_server
from tests.support.agent import PATIENCE, until
from tests.support.pipes import piped


class Editor:
    """It answers requests for permission from `answers`, else declines. `frames` are the messages as they came."""

    def __init__(self, agent):
        self.agent, self.answers, self.asked, self.updates, self.frames = agent, [], [], [], []
        self.state, self.serving = SessionAccumulator(), None
        self.capabilities = None

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)
        self.state.apply(schema.SessionNotification(session_id=session_id, update=update))

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append((tool_call, {each.option_id: each for each in options}))
        answer = self.answers.pop(0) if self.answers else "decline"
        answer = await answer() if callable(answer) else answer
        outcome = schema.AllowedOutcome(option_id=answer) if answer else schema.DeniedOutcome()
        return schema.RequestPermissionResponse(outcome=outcome)

    async def start(self, **options):
        await self.stop()
        served, self.reader, self.writer = await piped()
        self.serving = asyncio.create_task(acp_server.converse(self.agent.config(**options), served))
        self.serving.add_done_callback(lambda _: asyncio.ensure_future(served.close()))
        observers = [lambda event: (event.direction == "incoming" and self.frames.append(event.message)) or None]
        self.connection = connect_to_agent(self, self.writer, self.reader, observers=observers)
        self.about = await self.connection.initialize(
            protocol_version=PROTOCOL_VERSION, client_capabilities=self.capabilities
        )
        self.state, self.updates = SessionAccumulator(), []

    async def new(self, **request):
        self.opened = await self.connection.new_session(**{"cwd": str(self.agent.folder), "mcp_servers": [], **request})
        self.id = self.opened.session_id
        return self.id

    async def stop(self):
        if self.serving:
            self.writer.close()
            assert await asyncio.wait_for(self.serving, PATIENCE) == 0
            await until(self.reader.at_eof)
            await self.connection.close()
            self.serving = None

    async def say(self, prompt, *replies):
        self.agent.server.add(*replies)
        blocks = [text_block(prompt)] if isinstance(prompt, str) else prompt
        self.response = await self.connection.prompt(session_id=self.id, prompt=blocks)
        return self.response.stop_reason

    def all(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(update.content.text for update in self.all(kind))

    @property
    def calls(self):
        return list(self.state.snapshot().tool_calls.values())


def text_block(text):
    return schema.TextContentBlock(text=text)
