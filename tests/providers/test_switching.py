"""What belongs to one model or server must not follow the session to another."""

import json

import pytest

from agent_tui._config.keys import save_choice
from agent_tui._config.settings import load_config
from agent_tui._features.registry import choose_model
from agent_tui._protocol.commands import Send
from agent_tui._protocol.events import Notice
from agent_tui._protocol.messages import Image
from agent_tui._providers import chain
from agent_tui._session.models import switched
from agent_tui.testing import ModelServer, Reply
from tests.support.agent import call
from tests.support.files import put


@pytest.fixture
def other(monkeypatch):
    with ModelServer() as other:
        monkeypatch.setenv("AGENT_TUI_API_KEY", "the-main-key")
        monkeypatch.setenv("OPENAI_API_KEY", "the-other-key")
        yield other


async def test_a_fallback_gets_its_own_key(agent, other):
    other.add("Here.")
    await agent.open(fallback=[{"model": "openai/scripted", "base_url": other.url}])
    await agent.turn(Reply("quota", status=402))
    assert other.headers[0]["authorization"] == "Bearer the-other-key"


async def test_a_switch_there_and_back_keeps_each_address_and_key(agent, server, other, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", other.url)
    other.add("There.")
    await agent.open()
    await agent.session.switch_model(model="openai/scripted")
    assert (await agent.turn()).text == "There."
    await agent.session.switch_model(model="compatible/scripted")
    assert (await agent.turn("Back.")).text == "Back."
    keys = [each.headers[-1]["authorization"] for each in (other, server)]
    assert keys == ["Bearer the-other-key", "Bearer the-main-key"]


@pytest.mark.parametrize("saved", [True, False])
async def test_an_address_that_came_without_a_model_stays_with_its_provider(home, folder, server, saved):
    if saved:
        save_choice(home, "compatible/scripted", server.url)
    else:
        put(home.config, {"settings.toml": f'base_url = "{server.url}"'})
    used = await choose_model(config := load_config(home, folder))
    await used.close()
    assert switched(config, "compatible/second", [used]).settings.base_url == server.url
    assert not switched(config, "anthropic/second", [used]).settings.base_url


async def test_earlier_images_are_left_out_for_a_model_that_refuses_them(agent, server):
    await agent.open()
    server.add("A cat.")
    agent.session.send(Send("What is it?", (Image("a.png", "image/png", "iVBORw0KGgo="),)))
    await agent.finish()
    await agent.session.switch_model(model="compatible/blind")
    assert (await agent.turn(Reply("No support for image input", status=400), "Fine.")).stop == "end"
    assert "image_url" not in agent.sent and "without the earlier images" in agent.all(Notice)[-1].text


async def test_a_fallbacks_small_window_goes_with_it(agent, folder, other, monkeypatch):
    monkeypatch.setattr(chain, "OPEN_SECONDS", 0)
    monkeypatch.setattr(chain, "FIRST_WAIT", 0)
    put(folder, {"big": "a line of text\n" * 1200})
    await agent.open(context_window=200_000, fallback=[{"model": "compatible/spare", "base_url": other.url}])
    await agent.turn(call("read_file", path="big"), "Read.")
    refusal = Reply("This model's maximum context length is 4096 tokens", status=400)
    other.add(*[lambda request: refusal if len(json.dumps(request)) > 16_000 else Reply("Spare.")] * 4)
    agent.server.add(*[lambda _: Reply("Back.") if is_back else Reply("quota", status=402)] * 9)
    is_back = False
    assert (await agent.turn()).text == "Spare."
    assert agent.session.context.acting_agent().loop.stepper.compactor.window == 4096
    is_back = True
    assert (await agent.turn()).text == "Back."
    assert agent.session.context.acting_agent().loop.stepper.compactor.window == 200_000
