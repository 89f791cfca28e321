"""What the set-up screen does with a key or an address."""

from dataclasses import replace

from agent_tui._config.keys import save_choice, save_key
from agent_tui._config.settings import Config
from agent_tui._protocol.errors import ProviderError, UsageError
from agent_tui._providers.discovery import Transport, list_models
from agent_tui._providers.endpoints import PRESETS, Endpoint, address_of, clean_key

_KEY_PREFIXES = {
    "sk-ant-": "anthropic", "sk-or-": "openrouter", "sk-proj-": "openai", "gsk_": "groq", "xai-": "xai",
    "AIza": "gemini",
}  # fmt: skip
KEYED_PROVIDERS = {name: preset.label for name, preset in PRESETS.items() if preset.key_variables}


def provider_of(key: str) -> str | None:
    return next((name for prefix, name in _KEY_PREFIXES.items() if key.strip().startswith(prefix)), None)


async def connect(
    config: Config, provider: str, key: str, address: str, model: str, transport: Transport = None
) -> tuple[Config, str]:
    """Check a choice against its server and store it. Returns the config that uses it, and what was stored where."""
    preset, key = PRESETS[provider], clean_key(key, "this form")
    if preset.key_variables and not key:
        raise UsageError(f"Paste your {preset.label} key.")
    if not preset.url and not address.strip():
        raise UsageError("Enter the server's address, such as http://127.0.0.1:8080/v1")
    url, model = address_of(provider, address or None), model.strip() or preset.model
    endpoint = Endpoint(provider, model, url, key or None, "this form")
    try:
        listed = await list_models(endpoint, transport)
    except ProviderError as error:
        if error.fault in ("auth", "unreachable") or not model:
            raise UsageError(str(error).partition("). ")[0].removesuffix(").") + ").") from error
        listed = []
    if not model and not listed:
        raise UsageError(f"{url} lists no model. Load one there, or enter its name.")
    endpoint = replace(endpoint, model=model or listed[0])
    kept = f" The key is kept in {save_key(config.home, url, key)}." if key else ""
    save_choice(config.home, str(endpoint), url)
    return config.reloaded(model=str(endpoint), base_url=url), f"Connected to {endpoint}.{kept}"
