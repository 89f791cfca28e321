import time

import pytest
from msgspec.structs import replace

from agent_tui._features.registry import open_session
from agent_tui._features.schedule import runner
from agent_tui._features.schedule.queue import Queue


@pytest.fixture
def queue(home):
    return Queue(home)


@pytest.fixture
def make_due(queue):
    def make_due(ago=1):
        with queue.changing() as jobs:
            jobs.update({job.id: replace(job, due=time.time() - ago) for job in jobs.values() if job.due})

    return make_due


@pytest.fixture
def launch(agent):
    """Open a session as the app does."""

    async def launch():
        await agent.open()
        agent.session.on_screen = True
        agent.session.start()

    return launch


@pytest.fixture
def run_due(agent, home, make_due):
    """Close the app, let the time come, and tick."""

    async def run_due(**options):
        await agent.close()
        make_due()
        return [job async for job in runner.tick(home, options, open_session=open_session)]

    return run_due
