import asyncio
from contextlib import asynccontextmanager

import pytest

from agent_tui._frontends.shared.controller import SessionController
from agent_tui._frontends.tui.app import AgentApp
from agent_tui._frontends.tui.chat import card
from tests.support.agent import PATIENCE, until


class Driver:
    def __init__(self, app, pilot):
        self.app = app
        self.chat = app.chat
        self.pilot = pilot
        self.press = pilot.press

    @property
    def text(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    def row_of(self, text):
        """The first row of the screen that has this text."""
        return next(y for y, row in enumerate(self.text.split("\n")) if text in row)

    async def sees(self, *texts):
        try:
            async with asyncio.timeout(PATIENCE / 2):
                await until(lambda: all(text in self.text for text in texts))
        except TimeoutError:
            pytest.fail(f"{texts} did not appear on:\n{self.text}")

    async def click(self, text):
        """Click on the start of the last place where the screen has this text."""
        y, line = [row for row in enumerate(self.text.split("\n")) if text in row[1]][-1]
        await self.pilot.click(offset=(line.index(text), y))

    async def send(self, text):
        self.chat.composer.load_text(text)
        await self.press("enter")

    async def idle(self):
        await until(
            lambda: (
                self.chat.controller.session and not self.chat.controller.session.busy and not self.chat.status.waiting
            )
        )

    async def answer(self, *keys):
        await until(lambda: self.chat.card.card)
        await asyncio.sleep(card.PAUSE_SECONDS + 0.05)
        await self.press(*keys)


@pytest.fixture
def screen(agent):
    @asynccontextmanager
    async def screen(*replies, prompt="", size=(110, 36), config=None, **options):
        agent.server.add(*replies)
        controller = SessionController(config or agent.config(**options), demo=False)
        app = AgentApp(controller, prompt)
        try:
            async with app.run_test(size=size) as pilot:
                if config is None:
                    await until(lambda: app.chat.is_connected)
                yield Driver(app, pilot)
                await controller.close()
        finally:
            await controller.close()

    return screen
