"""The model that a session talks to."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from msgspec import structs

from agent_tui._config.settings import Config, Fallback
from agent_tui._protocol.errors import AgentError
from agent_tui._protocol.interfaces import Provider
from agent_tui._providers.chain import Candidate, Chain
from agent_tui._providers.discovery import choose_endpoint, make_provider
from agent_tui._providers.endpoints import START, Endpoint, resolve
from agent_tui._providers.local import Server
from agent_tui._providers.lookup import looked_up
from agent_tui._providers.pricing import Facts, facts_of
from agent_tui._providers.text_tools import TextTools


@dataclass(frozen=True)
class Model:
    """`stop` ends a server that was started for it."""

    name: str
    provider: Provider
    facts: Facts
    keys: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()
    stop: Callable[[], Awaitable[None]] | None = None

    async def close(self) -> None:
        await self.provider.close()
        if self.stop:
            await self.stop()


async def choose_model(config: Config) -> Model:
    endpoints, notices, server = [await choose_endpoint(config)], [], None
    for each in config.settings.fallback:
        fallback = Fallback(each) if isinstance(each, str) else each
        settings = structs.replace(config.settings, api_key_env=fallback.api_key_env, context_window=None)
        try:
            endpoints.append(resolve(fallback.model, fallback.base_url, settings, config.home))
        except AgentError as error:
            notices.append(f"The fallback {fallback.model} cannot be used. {error}")
    if endpoints[0].url == START:
        await (server := Server(endpoints[0], config.home)).ready()
        endpoints[0] = server.endpoint
    candidates = await asyncio.gather(*(_candidate(endpoint, config) for endpoint in endpoints))
    chain, first = Chain(candidates), candidates[0]
    if first.facts.tools is False and config.settings.text_tools == "auto":
        notices.append(f"The server has no tools for {first.name}, so they go through text.")
    keys = tuple(endpoint.key for endpoint in endpoints if endpoint.key)
    return Model(
        first.name,
        chain,
        replace(first.facts, price=chain.price),
        keys,
        tuple(notices),
        server.stop if server else None,
    )


async def _candidate(endpoint: Endpoint, config: Config) -> Candidate:
    facts = await looked_up(endpoint, await asyncio.to_thread(facts_of, endpoint, config.settings))
    mode = config.settings.text_tools
    native = mode == "never" or (mode == "auto" and facts.tools is not False)
    return Candidate(
        str(endpoint), TextTools(make_provider(replace(endpoint, window=facts.window)), native, mode == "auto"), facts
    )
