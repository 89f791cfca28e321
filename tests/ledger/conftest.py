import os

import pytest

from agent_tui._system.portable import VARIABLE

PORTABLE = os.environ.get(VARIABLE)


@pytest.fixture(autouse=True)
def portable_parts(scratch, monkeypatch):
    """`AGENT_TUI_PORTABLE=watcher pytest tests/ledger` runs all of these tests with the watcher that macOS gets."""
    if PORTABLE:
        monkeypatch.setenv(VARIABLE, PORTABLE)


@pytest.fixture
async def free(agent):
    return await agent.open(approve="all")
