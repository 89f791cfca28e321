"""The model that a session talks to."""

import asyncio
from dataclasses import dataclass

from agent_tui._config.settings import Config
from agent_tui._protocol.interfaces import Provider
from agent_tui._providers.discovery import choose_endpoint, make_provider
from agent_tui._providers.pricing import Facts, facts_of


@dataclass(frozen=True)
class Model:
    name: str
    provider: Provider
    facts: Facts
    key: str | None = None


async def choose_model(config: Config) -> Model:
    endpoint = await choose_endpoint(config)
    facts = await asyncio.to_thread(facts_of, endpoint, config.settings)
    return Model(str(endpoint), make_provider(endpoint), facts, endpoint.key)
