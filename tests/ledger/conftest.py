import pytest

from agent_tui._ledger import tracker


@pytest.fixture
def no_command_is_long(monkeypatch):
    monkeypatch.setattr(tracker, "LONG_SECONDS", 600)


@pytest.fixture
async def free(agent):
    return await agent.open(approve="all")
