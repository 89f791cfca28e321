import base64
import io
import json
import re

import pytest
from PIL import Image

from agent_tui._cli.live_check import live_findings
from agent_tui.testing import Reply
from tests.support.agent import call
from tests.support.command import command, model


def capable(request):
    text = json.dumps(request)
    if image := re.search(r"iVBOR[\w+/=]+", text):
        is_red = Image.open(io.BytesIO(base64.b64decode(image[0]))).getpixel((9, 9)) == (255, 0, 0)
        return Reply("Red." if is_red else "Black.")
    if code := re.search(r"The code is \d+", text):
        return Reply(f"{code[0]} for today.", usage={"input": 10, "cache_read": 90, "output": 5})
    return Reply(reasoning="I should call it.", calls=[("get_code", {})])


async def levels(config):
    return {topic: level async for level, topic, _ in live_findings(config)}


@pytest.mark.parametrize("name", ["anthropic", "compatible", "openai", "gemini"])
async def test_all_that_works_is_found_to(agent, server, name):
    server.otherwise = capable
    found = await levels(agent.config(model=f"{name}/m"))
    assert found == dict.fromkeys(["streaming", "tools", "thinking", "caching", "images", "live"], "ok")


async def test_nothing_is_called_working_that_was_not_seen_to(agent, server):
    server.add(call("get_code"), "No idea.", Reply("content must be a string", status=400))
    found = await levels(agent.config())
    assert found == {**dict.fromkeys(["streaming", "tools", "thinking", "caching", "images"], "note"), "live": "ok"}


async def test_a_refused_key_fails_and_no_fallback_hides_it(agent, server):
    server.add(Reply("No such key", status=401), "From the fallback.")
    assert await levels(agent.config(fallback=[{"model": "compatible/spare", "base_url": server.url}])) == {
        "live": "fail"
    }


@pytest.mark.slow
def test_only_with_the_flag_is_the_model_asked_and_one_that_makes_no_call_fails(folder, server):
    server.otherwise = Reply("I have no tools.")
    command(folder, "doctor", *model(server))
    assert server.requests == []
    done = command(folder, "doctor", "--live", *model(server))
    assert done.returncode == 1 and re.search(r"fail +tools +The model made no call", done.out)
