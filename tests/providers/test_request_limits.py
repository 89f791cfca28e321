"""What a single request can say for itself."""

import json

import pytest

from agent_tui._protocol.messages import Request, UserMessage
from agent_tui._providers.discovery import make_provider
from agent_tui._providers.endpoints import Endpoint, address_of
from agent_tui._providers.text_tools import TextTools


@pytest.mark.parametrize("name", ["anthropic", "openai", "gemini", "ollama", "compatible"])
async def test_a_request_can_lower_the_output_limit_and_have_no_system_prompt(server, name):
    endpoint = Endpoint(name, "scripted", address_of(name, server.url), max_output_tokens=555)
    provider = TextTools(make_provider(endpoint), native=False, adapts=False)
    for asked, sent in [(333, "333"), (777, "555")]:
        server.add("Hello.")
        assert [item async for item in provider.stream(Request("", (), (UserMessage("Hi."),), asked))][-1].stop == "end"
        body = json.dumps(server.requests[-1])
        assert f": {sent}" in body and "system" not in body and "instructions" not in body
    await provider.close()
