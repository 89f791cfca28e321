"""What the set-up screen does with a key or an address."""

import re
import sys
from dataclasses import replace

from agent_tui._config.keys import save_choice, save_key
from agent_tui._config.settings import Config
from agent_tui._protocol.errors import ProviderError, UsageError
from agent_tui._providers import local
from agent_tui._providers.discovery import Transport, list_models
from agent_tui._providers.endpoints import PRESETS, START, Endpoint, address_of, clean_key
from agent_tui._providers.lookup import looked_up
from agent_tui._providers.ollama import DEFAULT_WINDOW
from agent_tui._providers.pricing import Facts

_KEY_PREFIXES = {
    "sk-ant-": "anthropic",
    "sk-or-": "openrouter",
    "sk-proj-": "openai",
    "gsk_": "groq",
    "xai-": "xai",
    "AIza": "gemini",
}
KEYED_PROVIDERS = {name: preset.label for name, preset in PRESETS.items() if preset.model}


def provider_of(key: str) -> str | None:
    return next((name for prefix, name in _KEY_PREFIXES.items() if key.strip().startswith(prefix)), None)


async def connect(
    config: Config, provider: str, key: str, address: str, model: str, transport: Transport = None
) -> tuple[Config, str]:
    """Check a choice against its server and store it. Returns the config that uses it, and what was stored where."""
    preset = PRESETS[provider]
    key = clean_key(key, "this form")
    if preset.model and not key:
        raise UsageError(f"Paste your {preset.label} key.")
    if not preset.url and not address.strip():
        raise UsageError("Enter the server's address, such as http://127.0.0.1:8080/v1")
    url = address_of(provider, address or None)
    model = model.strip() or preset.model
    endpoint = Endpoint(provider, model, url, key or None, "this form")
    try:
        listed = await list_models(endpoint, transport)
    except ProviderError as error:
        if error.fault in ("auth", "unreachable") or not model:
            # The advice after the cause is about options and variables, and not about this form.
            cause, has_advice, _ = str(error).partition("). ")
            raise UsageError(f"{cause})." if has_advice else cause) from error
        listed = []
    if not model and not listed:
        raise UsageError(f"{url} lists no model. Load one there, or enter its name.")
    endpoint = replace(endpoint, model=model or listed[0])
    kept = f" The key is kept in {save_key(config.home, url, key)}." if key else ""
    save_choice(config.home, str(endpoint), url)
    return config.reloaded(model=str(endpoint), base_url=url), f"Connected to {endpoint}.{kept}"


def local_offer() -> tuple[str, str] | None:
    """The provider that is installed here, and the model that is recommended for it."""
    return next(((provider, local.RECOMMENDED[provider]) for provider in local.installed()), None)


def local_advice() -> str:
    command = "brew install ollama" if sys.platform == "darwin" else "curl -fsSL https://ollama.com/install.sh | sh"
    return f"Neither Ollama nor llama-server is installed. This gets one: {command}"


def local_consent(provider: str, model: str) -> str:
    source = "ollama.com" if provider == "ollama" else "huggingface.co"
    size = " (about 5 GB; it needs some 10 GB of memory)" if model == local.RECOMMENDED[provider] else ""
    return (
        f"Unless it is here already, {model} is downloaded from {source}{size}. {local.PROGRAMS[provider]} then "
        "runs while the app does."
    )


async def set_up_local(
    config: Config, provider: str, model: str, context: str, progress: local.Progress
) -> tuple[Config, str]:
    """Download a model, try its server, and store the choice. The user has consented."""
    window = context.replace(",", "").replace("_", "").strip() or str(DEFAULT_WINDOW)
    if not re.fullmatch("[0-9]{4,7}", window) or int(window) < 2048:
        raise UsageError(f"{context!r} is no context size. Give a number of tokens, 2048 or more.")
    endpoint = Endpoint(provider, model, START, window=int(window))
    if provider == "llamacpp":
        await local.download(config.home, model, progress)
    server = local.Server(endpoint, config.home)
    await server.ready()
    try:
        if provider == "ollama":
            await local.pull(server.endpoint, progress)
        facts = await looked_up(server.endpoint, Facts())
    finally:
        await server.stop()
    address = f"{START}:{window}"
    save_choice(config.home, str(endpoint), address)
    tools = {
        True: "It takes tools.",
        False: "It has no tools of its own.",
        None: "Whether it takes tools is not known.",
    }
    said = f"{model} is ready, with a context of {int(window):,} tokens. {tools[facts.tools]}"
    return config.reloaded(model=str(endpoint), base_url=address), said
