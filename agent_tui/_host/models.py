"""The model that a session talks to."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace

from msgspec import structs

from agent_tui._config.settings import Config, Fallback
from agent_tui._extend.plugins import own_provider
from agent_tui._kit.agent import Mind
from agent_tui._protocol.errors import AgentError
from agent_tui._protocol.interfaces import Provider
from agent_tui._providers.chain import Candidate, Chain
from agent_tui._providers.discovery import choose_endpoint, make_provider
from agent_tui._providers.endpoints import NOT_OWN_KEY, PRESETS, START, Endpoint, address_of, resolve
from agent_tui._providers.local import Server
from agent_tui._providers.lookup import looked_up
from agent_tui._providers.pricing import Facts, facts_of
from agent_tui._providers.text_tools import TextTools
from agent_tui._store.redact import Redactor


@dataclass(frozen=True)
class Model:
    """`stop` ends a server that was started for it. `reached_by` has the options that lead to its server."""

    name: str
    provider: Provider
    facts: Facts
    keys: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()
    stop: Callable[[], Awaitable[None]] | None = None
    reached_by: Mapping[str, str | None] = field(default_factory=dict)

    @property
    def mind(self) -> Mind:
        return Mind(self.name, self.provider, self.facts)

    async def close(self) -> None:
        await self.provider.close()
        if self.stop:
            await self.stop()


async def choose_model(config: Config) -> Model:
    if own := own_provider(config):
        return Model(config.settings.model or "", *own)
    endpoints, notices, server = [await choose_endpoint(config)], [], None
    for each in config.settings.fallback:
        fallback = Fallback(each) if isinstance(each, str) else each
        try:
            endpoints.append(_spare(fallback, endpoints[0], config))
        except AgentError as error:
            notices.append(f"The fallback {fallback.model} cannot be used. {error}")
    main = endpoints[0]
    address = f"{START}:{main.window}" if main.url == START and main.window else main.url
    if main.url == START:
        await (server := Server(endpoints[0], config.home)).ready()
        endpoints[0] = server.endpoint
    candidates = await asyncio.gather(*(_candidate(endpoint, config) for endpoint in endpoints))
    chain, first = Chain(candidates), candidates[0]
    if first.facts.tools is False and config.settings.text_tools == "auto" and not main.program:
        notices.append(f"The server has no tools for {first.name}, so they go through text.")
    keys = tuple(endpoint.key for endpoint in endpoints if endpoint.key)
    return Model(
        first.name,
        chain,
        replace(first.facts, price=chain.price),
        keys,
        tuple(notices),
        server.stop if server else None,
        {} if main.program else {"base_url": address, "api_key_env": config.settings.api_key_env},
    )


class Minds:
    """The other models that children and judges use. Each is opened once, and closed with `resources`."""

    def __init__(self, resources: AsyncExitStack, redactor: Redactor, used: Sequence[Model]) -> None:
        self._resources, self._redactor, self._used = resources, redactor, used
        self._open: dict[str, Mind] = {}
        self._opening = asyncio.Lock()

    async def open(self, config: Config, name: str) -> Mind:
        """A name without a provider is one of the session's provider."""
        name = name if "/" in name else f"{self._used[-1].name.partition('/')[0]}/{name}"
        if name == self._used[-1].name:
            return self._used[-1].mind
        async with self._opening:
            if name not in self._open:
                model = await choose_model(switched(config, name, self._used))
                self._resources.push_async_callback(model.close)
                self._redactor.learn(model.keys)
                self._open[name] = model.mind
        return self._open[name]


def switched(config: Config, name: str, used: Sequence[Model]) -> Config:
    """For another model. An address and a key belong to the provider with which the session has used them."""
    provider = name.strip().partition("/")[0]
    if known := [each for each in used if each.name.partition("/")[0] == provider]:
        return config.reloaded(model=name, **known[-1].reached_by)
    fresh = config.reloaded(model=name, base_url=None, api_key_env=None)
    if fresh.settings.base_url == config.settings.base_url:
        fresh = fresh.reloaded(base_url="")
    if fresh.settings.api_key_env in (None, config.settings.api_key_env):
        fresh = fresh.reloaded(api_key_env=NOT_OWN_KEY)
    return fresh


def _spare(fallback: Fallback, main: Endpoint, config: Config) -> Endpoint:
    provider = fallback.model.partition("/")[0]
    beside = provider in PRESETS and address_of(provider, fallback.base_url) == main.url
    variable = fallback.api_key_env or (config.settings.api_key_env if beside else NOT_OWN_KEY)
    settings = structs.replace(config.settings, api_key_env=variable, context_window=None)
    return resolve(fallback.model, fallback.base_url, settings, config.home)


async def _candidate(endpoint: Endpoint, config: Config) -> Candidate:
    facts = await looked_up(endpoint, await asyncio.to_thread(facts_of, endpoint, config.settings))
    mode = config.settings.text_tools
    if endpoint.program and facts.tools is False:
        mode = "always"
    native = mode == "never" or (mode == "auto" and facts.tools is not False)
    return Candidate(
        str(endpoint), TextTools(make_provider(replace(endpoint, window=facts.window)), native, mode == "auto"), facts
    )
