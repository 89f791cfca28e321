"""Asking a server what a model can do. A server that does not say is still used."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import httpx

from agent_tui._protocol.errors import AgentError
from agent_tui._providers.clouds import CLOUDS
from agent_tui._providers.endpoints import Endpoint, is_loopback
from agent_tui._providers.http import Connection
from agent_tui._providers.ollama import DEFAULT_WINDOW
from agent_tui._providers.pricing import Facts

_SECONDS = 2
_LEAST_WINDOW = 256
_CLOUD_WINDOW = 65_536
"""For a model in Ollama's cloud that does not name its own."""
_WINDOW_FIELDS = "loaded_context_length max_model_len max_input_tokens context_length context_window max_context_length"


async def looked_up(endpoint: Endpoint, facts: Facts, transport: httpx.AsyncBaseTransport | None = None) -> Facts:
    """Add what the server says of the model to `facts`. A window that the user set is kept."""
    if endpoint.program:
        return replace(facts, tools=False, images=False) if endpoint.program.speaks == "text" else facts
    connection = Connection(endpoint, transport)
    found: dict[str, Any] = {}
    with suppress(AgentError, TimeoutError, LookupError, TypeError, AttributeError, ValueError):
        async with asyncio.timeout(_SECONDS):
            await _ask(connection, facts, found)
    await connection.close()
    window = found.pop("window", None)
    if not isinstance(window, int) or window < _LEAST_WINDOW:
        window = None
    is_remote = found.pop("remote", False) or endpoint.model.endswith((":cloud", "-cloud"))
    if endpoint.provider == "ollama" and (is_remote or urlsplit(endpoint.url).hostname == "ollama.com"):
        window = window or _CLOUD_WINDOW
    elif endpoint.provider == "ollama":  # each further token of window costs memory
        window = min(window or DEFAULT_WINDOW, DEFAULT_WINDOW)
    return replace(facts, window=endpoint.window or window or facts.window, **found)


async def _ask(connection: Connection, facts: Facts, found: dict[str, Any]) -> None:
    """Fill in `found` bit by bit, so that what was learnt is kept if a later part of the answer cannot be read."""
    provider = connection.endpoint.provider
    model = connection.endpoint.model
    if provider == "ollama":
        shown = await connection.get("//api/show", _SECONDS, {"model": model})
        found["remote"] = bool(shown.get("remote_host"))
        if abilities := shown.get("capabilities"):
            found |= {"tools": "tools" in abilities, "images": "vision" in abilities}
        for name, size in shown["model_info"].items():
            if name.endswith(".context_length"):
                found.setdefault("window", size)
    elif provider == "llamacpp" or (provider == "compatible" and is_loopback(connection.endpoint.url)):
        properties = await connection.get("//props", _SECONDS)
        found["window"] = properties.get("default_generation_settings", properties).get("n_ctx")
        found["tools"] = properties.get("chat_template_caps", {}).get("supports_tools")
        found["images"] = properties.get("modalities", {}).get("vision", facts.images)
    elif facts.window or provider in ("openai", "deepseek", "xai", *CLOUDS):
        return
    elif provider == "gemini":
        found["window"] = (await connection.get(f"/models/{model}", _SECONDS))["inputTokenLimit"]
    else:
        path = {"lmstudio": "//api/v0/models", "anthropic": "/v1/models?limit=1000"}.get(provider, "/models")
        names = _WINDOW_FIELDS.split()
        if provider == "lmstudio":  # its `max_context_length` is not what the model is loaded with
            names.remove("max_context_length")
        for entry in (await connection.get(path, _SECONDS))["data"]:
            if entry["id"] == model:
                found["window"] = next(filter(None, map(entry.get, names)), None)
                if modalities := entry.get("architecture", {}).get("input_modalities"):
                    found["images"] = "image" in modalities
