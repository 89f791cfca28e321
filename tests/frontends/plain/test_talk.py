"""Plain mode, with its lines piped in."""

import asyncio
import io
import sys

import pytest

from agent_tui._frontends.plain.talk import talk
from agent_tui._session.setup import KEYED_PROVIDERS
from tests.support.command import command, model


@pytest.fixture
def converse(agent, monkeypatch, capsys):
    def converse(*lines, demo=False):
        monkeypatch.setattr(sys, "stdin", io.StringIO("".join(f"{line}\n" for line in lines)))
        assert talk(agent.config(), "", demo) == 0
        return capsys.readouterr().out

    return converse


@pytest.mark.slow
async def test_a_session_that_is_open_elsewhere_leads_back_to_the_last_one(agent, server, folder):
    await agent.turn("Elsewhere.")
    server.add("The word is heron.", "Still here.")
    typed = f"Hello.\n/sessions {agent.session.id}\nAgain.\n".encode()
    done = await asyncio.to_thread(command, folder, "--plain", *model(server), input=typed)
    assert "Error: " in done.out
    assert "Still here." in done.out
    assert "heron" in agent.sent


@pytest.mark.parametrize("in_demo", ["!true", "/clear", "/approve all"])
def test_setting_up_a_model_leaves_the_demo_and_takes_nothing_of_it_along(converse, server, folder, in_demo):
    server.add("A real answer.")
    by_address = len(KEYED_PROVIDERS) + 1
    printed = converse(in_demo, "/setup", by_address, server.url, "", "Hello.", demo=True)
    afterwards = printed.partition("Connected to")[2]
    assert "A real answer." in afterwards
    assert "Mode: ask." in afterwards
    assert folder.name in afterwards
    assert "Error" not in printed


def test_with_no_answer_yet_the_clipboard_is_left_alone(converse):
    printed = converse("/copy")
    assert "There is no answer to copy yet." in printed
    assert "\x1b]52" not in printed
