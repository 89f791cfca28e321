"""The model that a session talks to."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from typing import Any

from msgspec import structs

from agent_tui._agent.agent import ModelHandle
from agent_tui._config.settings import Config, Fallback
from agent_tui._protocol.errors import AgentError, UsageError
from agent_tui._protocol.interfaces import Provider
from agent_tui._providers.chain import Candidate, Chain
from agent_tui._providers.credentials import KeyCommand
from agent_tui._providers.discovery import choose_endpoint, make_provider
from agent_tui._providers.endpoints import NOT_OWN_KEY, PRESETS, START, Endpoint, address_of, resolve
from agent_tui._providers.local import Server
from agent_tui._providers.lookup import looked_up
from agent_tui._providers.pricing import Facts, facts_of
from agent_tui._providers.text_tools import TextTools
from agent_tui._store.redact import Redactor

_NO_EXTRAS: dict[str, Any] = {"headers": {}, "api_key_command": ""}
"""The options that keep one server's headers and key command from another."""


@dataclass(frozen=True)
class Model:
    """An open model, with the keys that it uses and what the user should be told of it.

    `stop` ends a server that was started for it. `reached_by` has the options that lead to its server.
    """

    name: str
    provider: Provider
    facts: Facts
    keys: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()
    stop: Callable[[], Awaitable[None]] | None = None
    reached_by: Mapping[str, Any] = field(default_factory=dict, repr=False)
    endpoints: tuple[Endpoint, ...] = ()

    def tell_secrets(self, learn: Callable[[Iterable[str]], None]) -> None:
        """Pass on its keys and the values of its headers, and from now on each credential that is fetched."""
        learn(self.keys)
        for endpoint in self.endpoints:
            learn(endpoint.secrets)
            if endpoint.credentials:
                endpoint.credentials.watchers.append(learn)

    @property
    def handle(self) -> ModelHandle:
        return ModelHandle(self.name, self.provider, self.facts)

    async def close(self) -> None:
        await self.provider.close()
        if self.stop:
            await self.stop()


async def configured_model(config: Config) -> Model:
    """Open the model that the settings name, with its fallbacks. With none named, one is looked for."""
    main = await choose_endpoint(config)
    keys = [await main.credentials.key()] if isinstance(main.credentials, KeyCommand) else []
    endpoints = [main]
    notices = []
    for each in config.settings.fallback:
        fallback = Fallback(each) if isinstance(each, str) else each
        try:
            endpoints.append(_fallback_endpoint(fallback, main, config))
        except AgentError as error:
            notices.append(f"The fallback {fallback.model} cannot be used. {error}")

    address = main.url
    server = None
    if main.url == START:
        address = f"{START}:{main.window}" if main.window else START
        server = Server(main, config.home)
        await server.ready()
        endpoints[0] = server.endpoint

    candidates = await asyncio.gather(*(_candidate(endpoint, config) for endpoint in endpoints))
    chain = Chain(candidates)
    first = candidates[0]
    if first.facts.tools is False and config.settings.text_tools == "auto" and not main.program:
        notices.append(f"The server has no tools for {first.name}, so they go through text.")
    reached_by: dict[str, Any] = {
        "base_url": address,
        "api_key_env": config.settings.api_key_env,
        # What came from a file is read from there again, so that it is never copied into a stored job's options.
        "api_key_command": config.options.get("api_key_command") if config.settings.api_key_command else "",
        "headers": config.options.get("headers") if main.headers else {},
    }
    return Model(
        name=first.name,
        provider=chain,
        facts=replace(first.facts, price=chain.price),
        keys=(*keys, *(endpoint.key for endpoint in endpoints if endpoint.key)),
        notices=tuple(notices),
        stop=server.stop if server else None,
        reached_by={} if main.program else reached_by,
        endpoints=tuple(endpoints),
    )


class ModelPool:
    """A session's models: the current one, and those of children and judges. All are closed with `resources`."""

    def __init__(
        self,
        config: Config,
        model: Model,
        *,
        choose: Callable[[Config], Awaitable[Model]],
        resources: AsyncExitStack,
        redactor: Redactor,
    ) -> None:
        self.config = config
        """The settings that led to the current model."""
        self._used = [model]
        self._choose = choose
        self._resources = resources
        self._redactor = redactor
        self._others: dict[str, ModelHandle] = {}
        self._opening = asyncio.Lock()
        model.tell_secrets(redactor.learn)

    @property
    def current(self) -> Model:
        return self._used[-1]

    async def switch(self, options: Mapping[str, str | None]) -> Model:
        """Make the model that these options lead to the current one."""
        name = options["model"] if set(options) == {"model"} else None
        config = switched(self.config, name, self._used) if name else self.config.reloaded(**options)
        same_server = (None, self.current.reached_by.get("base_url"), self.config.settings.base_url)
        if options.get("base_url") not in same_server:
            config = config.reloaded(**_NO_EXTRAS)
        self._used.append(await self._opened(config))
        self.config = config
        return self.current

    async def open(self, name: str) -> ModelHandle:
        """Another model, which is opened only once. A name without a provider is one of the current provider.

        Raises `UsageError` for a model whose cost the cap could not count.
        """
        if "/" not in name:
            name = f"{self.current.name.partition('/')[0]}/{name}"
        if name == self.current.name:
            return self.current.handle
        async with self._opening:
            if name not in self._others:
                model = await self._opened(switched(self.config, name, self._used))
                self._others[name] = model.handle
        other = self._others[name]
        if self.config.settings.max_cost and self.current.facts.has_price and not other.facts.has_price:
            raise UsageError(
                f"The price of {other.name} is unknown, so the cost cap could not hold. Give it in the setting prices."
            )
        return other

    async def _opened(self, config: Config) -> Model:
        model = await self._choose(config)
        self._resources.push_async_callback(model.close)
        model.tell_secrets(self._redactor.learn)
        return model


def switched(config: Config, name: str, used: Sequence[Model]) -> Config:
    """The settings for another model. An address and a key stay with the provider that they were used for."""
    provider = name.strip().partition("/")[0]
    if known := [each for each in used if each.name.partition("/")[0] == provider]:
        return config.reloaded(model=name, **known[-1].reached_by)
    fresh = config.reloaded(model=name, base_url=None, api_key_env=None, headers=None, api_key_command=None)
    if fresh.settings.base_url == config.settings.base_url:
        fresh = fresh.reloaded(base_url="")
    if fresh.settings.api_key_env in (None, config.settings.api_key_env):
        fresh = fresh.reloaded(api_key_env=NOT_OWN_KEY)
    if fresh.settings.headers or fresh.settings.api_key_command:
        written_for = config.reloaded(model=None, base_url=None).settings.model or ""
        if written_for.partition("/")[0] != provider:
            fresh = fresh.reloaded(**_NO_EXTRAS)
    return fresh


def _fallback_endpoint(fallback: Fallback, main: Endpoint, config: Config) -> Endpoint:
    """Where a fallback is reached. It gets the main model's key and headers only if it is at the same address."""
    provider = fallback.model.partition("/")[0]
    beside = provider in PRESETS and address_of(provider, fallback.base_url) == main.url
    variable = fallback.api_key_env or (config.settings.api_key_env if beside else NOT_OWN_KEY)
    command = fallback.api_key_command
    if beside and not command and not fallback.api_key_env:
        command = config.settings.api_key_command
    settings = structs.replace(
        config.settings,
        api_key_env=variable,
        api_key_command=command,
        headers=fallback.headers or (config.settings.headers if beside else {}),
        context_window=None,
    )
    endpoint = resolve(fallback.model, fallback.base_url, settings, config.home)
    if endpoint.url == START:
        raise UsageError("Only the main model's server is started for you. Start this one, and give its address.")
    return endpoint


async def _candidate(endpoint: Endpoint, config: Config) -> Candidate:
    facts = await looked_up(endpoint, await asyncio.to_thread(facts_of, endpoint, config.settings))
    mode = config.settings.text_tools
    if endpoint.program and facts.tools is False:
        mode = "always"
    native = mode == "never" or (mode == "auto" and facts.tools is not False)
    provider = make_provider(replace(endpoint, window=facts.window))
    return Candidate(str(endpoint), TextTools(provider, native=native, adapts=mode == "auto"), facts)
