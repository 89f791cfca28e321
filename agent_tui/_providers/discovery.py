"""Choosing a model when the user has named none, and making its provider."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress

import httpx
from msgspec.structs import replace

from agent_tui._config.keys import load_choice
from agent_tui._config.settings import Config, Settings
from agent_tui._protocol.errors import AgentError, NoModelError, ProviderError, UsageError
from agent_tui._protocol.interfaces import Provider
from agent_tui._providers.anthropic import Anthropic
from agent_tui._providers.chat import Chat
from agent_tui._providers.clouds import CLOUDS
from agent_tui._providers.endpoints import LOCAL, NOT_OWN_KEY, PRESETS, START, Endpoint, address_of, resolve
from agent_tui._providers.gemini import Gemini
from agent_tui._providers.http import Connection, Refused
from agent_tui._providers.ollama import Ollama
from agent_tui._providers.responses import Responses

Transport = httpx.AsyncBaseTransport | None
_WIRES: dict[str, Callable[[Connection], Provider]] = {
    "anthropic": Anthropic,
    "chat": Chat,
    "responses": Responses,
    "gemini": Gemini,
    "ollama": Ollama,
}
_LISTINGS = {"anthropic": "/v1/models?limit=1000", "gemini": "/models?pageSize=1000", "ollama": "//api/tags"}
_PROBE_SECONDS = 1
_NO_MODEL = (
    "No model is set up. Set a provider's key (such as ANTHROPIC_API_KEY), start Ollama, llama-server or LM Studio, "
    "or give --model and --base-url. `agent-tui demo` needs none of these."
)


def make_provider(endpoint: Endpoint, transport: Transport = None) -> Provider:
    """Make the provider that speaks this endpoint's wire format, or that runs its program."""
    if endpoint.program:
        from agent_tui._providers.claude_cli import ClaudeCli
        from agent_tui._providers.piped import TextProgram

        return ClaudeCli(endpoint) if endpoint.program.speaks == "claude" else TextProgram(endpoint)
    return _WIRES[endpoint.preset.wire](Connection(endpoint, transport))


async def list_models(endpoint: Endpoint, transport: Transport = None, seconds: float = 10) -> list[str]:
    """The models that can chat, as far as their names tell."""
    if endpoint.program:
        aliases = ("sonnet", "opus", "haiku") if endpoint.program.speaks == "claude" else ()
        return list(dict.fromkeys([endpoint.model, *aliases]))
    connection = Connection(endpoint, transport)
    try:
        if endpoint.provider in CLOUDS:
            await connection.signed("GET", "")  # so that missing credentials are reported
            raise ProviderError(f"{endpoint.preset.label} does not list its models.", "rejected")
        try:
            listing = await connection.get(_LISTINGS.get(endpoint.preset.wire, "/models"), seconds)
        except Refused as error:
            if error.status != 404:
                raise
            listing = await connection.get("//v1/models", seconds)
    finally:
        await connection.close()
    return _chat_models(listing)


def _chat_models(listing: object) -> list[str]:
    entries = listing.get("data") or listing.get("models") if isinstance(listing, dict) else None
    if not isinstance(entries, list):
        return []
    names = []
    for entry in entries:
        if not isinstance(entry, dict):
            continue
        methods = entry.get("supportedGenerationMethods")  # only Gemini says what each model can do
        if not isinstance(methods, list) or "generateContent" in methods:
            names.append(str(entry.get("id") or entry.get("name") or "").removeprefix("models/"))
    return [name for name in names if name and "embed" not in name.lower()]


async def choose_endpoint(config: Config, transport: Transport = None) -> Endpoint:
    """Choose the model: from options and settings, the set-up screen, a key in the environment, or a local server."""
    settings = config.settings
    home = config.home
    if settings.model:
        return resolve(settings.model, settings.base_url, settings, home)
    if settings.base_url:
        try:
            names = await list_models(resolve("compatible/?", settings.base_url, settings, home), transport)
        except ProviderError as error:
            raise UsageError(f"No model was named, and none could be listed. {error}") from error
        if not names:
            raise UsageError(f"{settings.base_url} lists no model. Name one with --model compatible/NAME.")
        return resolve(f"compatible/{names[0]}", settings.base_url, settings, home)
    model, base_url = load_choice(home)
    if model:
        return resolve(model, base_url, settings, home)
    if settings.api_key_command:
        raise UsageError("api_key_command is set, but not whose key it prints. Set model or base_url beside it.")
    if keyed := _with_keys():
        model = PRESETS[keyed[0]].model
        if keyed[0] == "anthropic":
            model = os.environ.get("ANTHROPIC_MODEL", "").strip() or model
        return resolve(f"{keyed[0]}/{model}", None, settings, home)
    listings = await asyncio.gather(*(_probe(name, transport) for name in LOCAL))
    for name, models in zip(LOCAL, listings, strict=True):
        if models:
            return resolve(f"{name}/{models[0]}", None, replace(settings, headers={}), home)
    raise NoModelError(_NO_MODEL)


def _with_keys() -> list[str]:
    """The providers for which a key is enough, and is in the environment."""
    return [
        name
        for name, preset in PRESETS.items()
        if preset.model and any(os.environ.get(variable, "").strip() for variable in preset.key_variables)
    ]


async def _probe(name: str, transport: Transport) -> list[str]:
    """List the models at a local server's usual port. No key goes to a server that merely happens to be listening."""
    try:
        return await list_models(Endpoint(name, "", address_of(name, None)), transport, _PROBE_SECONDS)
    except AgentError:
        return []


async def models_on_offer(config: Config, transport: Transport = None) -> list[str]:
    """The models of the provider in use, of those with a key, and of local servers. One that fails is left out."""

    async def listed(endpoint: Endpoint | None, provider: str) -> list[str]:
        with suppress(AgentError):
            if endpoint is None and provider in LOCAL:
                return [f"{provider}/{name}" for name in await _probe(provider, transport)]
            if endpoint and endpoint.url == START:
                return []
            if provider in config.settings.programs:
                endpoint = endpoint or resolve(provider, None, config.settings, config.home)
            endpoint = endpoint or resolve(f"{provider}/?", None, Settings(api_key_env=NOT_OWN_KEY), config.home)
            return [f"{provider}/{name}" for name in await list_models(endpoint, transport, 5)]
        return []

    current = await choose_endpoint(config, transport)
    keyed = _with_keys()
    others = [listed(None, name) for name in (*keyed, *config.settings.programs, *LOCAL) if name != current.provider]
    return [name for names in await asyncio.gather(listed(current, current.provider), *others) for name in names]
