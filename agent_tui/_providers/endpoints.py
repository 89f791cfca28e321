"""The providers that can be named, and how a name becomes an address and a key."""

import dataclasses
import ipaddress
import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlsplit

from msgspec.structs import replace

from agent_tui._config.home import Home
from agent_tui._config.keys import load_key
from agent_tui._config.programs import Program
from agent_tui._config.settings import Settings
from agent_tui._protocol.errors import NoModelError, UsageError
from agent_tui._protocol.messages import Request
from agent_tui._providers import clouds, headers
from agent_tui._providers.credentials import UNKNOWN_PROJECT, Credentials, KeyCommand, could_be_key

START = "start"
"""In place of an address: start a server on this machine. `start:N` also gives its context size."""
OWN_KEY_VARIABLE = "AGENT_TUI_API_KEY"
NOT_OWN_KEY = ""
"""A value of `api_key_env`: look for a key as usual, but not in `OWN_KEY_VARIABLE`, which is another server's."""


@dataclass(frozen=True)
class Preset:
    """A provider that can be named in `--model`.

    `model` is the one used when only a key is given, where a key is enough.
    `catalog` is the provider's id in the price list.
    """

    label: str
    url: str = ""
    key_variables: tuple[str, ...] = ()
    model: str = ""
    catalog: str | None = None
    url_variable: str | None = None
    wire: Literal["anthropic", "chat", "responses", "gemini", "ollama"] = "chat"


PRESETS = {
    "anthropic": Preset(
        label="Anthropic",
        url="https://api.anthropic.com",
        key_variables=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        model="claude-sonnet-5-6",
        catalog="anthropic",
        url_variable="ANTHROPIC_BASE_URL",
        wire="anthropic",
    ),
    "openai": Preset(
        label="OpenAI",
        url="https://api.openai.com/v1",
        key_variables=("OPENAI_API_KEY",),
        model="gpt-6.2-sol",
        catalog="openai",
        url_variable="OPENAI_BASE_URL",
        wire="responses",
    ),
    "gemini": Preset(
        label="Gemini",
        url="https://generativelanguage.googleapis.com/v1beta",
        key_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        model="gemini-3.8-flash",
        catalog="google",
        url_variable="GOOGLE_GEMINI_BASE_URL",
        wire="gemini",
    ),
    "openrouter": Preset(
        label="OpenRouter",
        url="https://openrouter.ai/api/v1",
        key_variables=("OPENROUTER_API_KEY",),
        model="anthropic/claude-sonnet-5.6",
        catalog="openrouter",
    ),
    "deepseek": Preset(
        label="DeepSeek",
        url="https://api.deepseek.com",
        key_variables=("DEEPSEEK_API_KEY",),
        model="deepseek-v4-pro",
        catalog="deepseek",
    ),
    "mistral": Preset(
        label="Mistral",
        url="https://api.mistral.ai/v1",
        key_variables=("MISTRAL_API_KEY",),
        model="mistral-large-4",
        catalog="mistral",
    ),
    "groq": Preset(
        label="Groq",
        url="https://api.groq.com/openai/v1",
        key_variables=("GROQ_API_KEY",),
        model="openai/gpt-oss-120b",
        catalog="groq",
    ),
    "xai": Preset(
        label="xAI",
        url="https://api.x.ai/v1",
        key_variables=("XAI_API_KEY",),
        model="grok-4.7",
        catalog="x-ai",
        wire="responses",
    ),
    "azure": Preset(
        label="Azure",
        key_variables=("AZURE_OPENAI_API_KEY", "ANTHROPIC_FOUNDRY_API_KEY"),
        catalog="azure",
        wire="responses",
    ),
    "bedrock": Preset(label="Bedrock", key_variables=("AWS_BEARER_TOKEN_BEDROCK",), catalog="aws", wire="responses"),
    "vertex": Preset(label="Vertex", catalog="google", wire="gemini"),
    "ollama": Preset(
        label="Ollama",
        url="http://127.0.0.1:11434/v1",
        key_variables=("OLLAMA_API_KEY",),
        url_variable="OLLAMA_HOST",
        wire="ollama",
    ),
    "llamacpp": Preset("llama-server", "http://127.0.0.1:8080/v1"),
    "lmstudio": Preset("LM Studio", "http://127.0.0.1:1234/v1"),
    "vllm": Preset("vLLM", "http://127.0.0.1:8000/v1"),
    "compatible": Preset("The server", url_variable="OPENAI_BASE_URL"),
}
LOCAL = ("ollama", "llamacpp", "lmstudio")
KEY_VARIABLES = (
    OWN_KEY_VARIABLE,
    headers.ANTHROPIC_VARIABLE,
    *(name for preset in PRESETS.values() for name in preset.key_variables),
)


@dataclass(frozen=True)
class Endpoint:
    """One model, with its server's address, its key and the user's options for it."""

    provider: str
    model: str
    url: str
    key: str | None = field(default=None, repr=False)
    key_source: str = ""
    max_output_tokens: int | None = None
    effort: str | None = None
    temperature: float | None = None
    stall_seconds: float | None = None
    window: int | None = None
    """The context size, for a server that has to be told it."""
    program: Program | None = None
    """Set where a command stands for the model. `url` is then its path."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    credentials: Credentials | None = None
    """Set in place of `key`, where that has to be fetched."""

    @property
    def preset(self) -> Preset:
        if self.program:
            return Preset(str(self))
        if self.provider in clouds.CLOUDS and self.claude:
            return dataclasses.replace(PRESETS[self.provider], wire="anthropic")
        return PRESETS[self.provider]

    @property
    def claude(self) -> str:
        """The model's name as Anthropic spells it, without a cloud's or a gateway's additions. "" for no Claude."""
        found = re.search(r"claude-[a-z0-9.-]+", self.model.lower())
        return re.sub(r"-v\d$", "", found[0]).replace(".", "-") if found else ""

    @property
    def secrets(self) -> list[str]:
        """All that must not be shown, the longest first."""
        values = {self.key or "", *headers.secrets_in(self.headers)}
        if self.credentials:
            values |= self.credentials.secrets
        return sorted(filter(None, values), key=len, reverse=True)

    def most_output(self, request: Request) -> int | None:
        """The lower of the request's and the user's limit on a reply's tokens, if there is either."""
        return min(filter(None, (request.max_output_tokens, self.max_output_tokens)), default=None)

    def __str__(self) -> str:
        return f"{self.provider}/{self.model}"


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def address_of(provider: str, base_url: str | None) -> str:
    """The address in its one spelling, from however it was typed or pasted."""
    preset = PRESETS[provider]
    given = (base_url or os.environ.get(preset.url_variable or "") or preset.url).strip()
    if not given and provider in clouds.CLOUDS:
        given = clouds.default_address(provider)
    if not given:
        raise UsageError("A compatible server needs its address: add --base-url URL, or set base_url.")
    try:
        parts = urlsplit(given if "://" in given else f"http://{given}")
        port = parts.port
    except ValueError as error:
        raise UsageError(f"{given!r} is not an address: {error}.") from error
    if parts.scheme not in ("http", "https") or not parts.hostname or " " in given or not given.isprintable():
        raise UsageError(f"{given!r} is not an address. Write it like http://127.0.0.1:8080/v1")
    path = parts.path.rstrip("/").removesuffix("/chat/completions")
    if provider in clouds.CLOUDS:
        path = clouds.root_path(provider, path)
        parts = parts._replace(query="")  # the `api-version` of Azure's older addresses
    elif preset.wire == "anthropic":
        path = path.removesuffix("/messages").removesuffix("/v1")
    elif preset.wire == "gemini":
        path = path.removesuffix("/openai") or "/v1beta"
    elif provider in (*LOCAL, "vllm", "openai", "xai"):
        path = path.removesuffix("/responses").removesuffix("/api/chat")
        if provider == "ollama":
            path = path.removesuffix("/api")
        path = path or "/v1"
    if provider == "ollama" and "://" not in given:
        host = parts.netloc.replace("0.0.0.0", "127.0.0.1")
        parts = parts._replace(netloc=host if port else f"{host}:11434")
    elif "://" not in given and not port and not is_loopback(parts.geturl()):
        parts = parts._replace(scheme="https")
    return parts._replace(path=path, fragment="").geturl()


def resolve(name: str, base_url: str | None, settings: Settings, home: Home) -> Endpoint:
    """Turn PROVIDER/NAME into an endpoint, finding its address and its key."""
    provider, _, model = name.strip().partition("/")
    if provider in settings.programs:
        return _program(provider, model or "default", settings)
    if provider not in PRESETS or not model:
        names = ", ".join([*PRESETS, *settings.programs])
        raise UsageError(
            f"{name!r} is not a model. Write PROVIDER/NAME, with one of: {names}; or with a command that is set up "
            "under [programs.NAME]."
        )
    if own := re.fullmatch(rf"{START}(?::([0-9]{{3,8}}))?", base_url or ""):
        if provider not in ("ollama", "llamacpp"):
            raise UsageError(f'base_url = "{START}" only works with ollama and llamacpp models.')
        window = int(own[1] or 0) or None
        settings = replace(settings, base_url=None, context_window=settings.context_window or window)
        return dataclasses.replace(resolve(name, PRESETS[provider].url, settings, home), url=START)
    preset = PRESETS[provider]
    url = address_of(provider, base_url)
    own_headers = _headers_for(provider, url, settings)
    key = None
    credentials: Credentials | None = None
    if settings.api_key_command:
        credentials = KeyCommand(settings.api_key_command)
        source = "api_key_command"
    else:
        key, source = _find_key(provider, url, settings, home)
    if not source and any(name in own_headers for name in headers.KEY_HEADERS):
        source = "[headers]"
    if not source and provider in clouds.CLOUDS:
        credentials = clouds.cloud_credentials(provider, url)
        source = "your sign-in"
    elif provider == "vertex" and UNKNOWN_PROJECT in url:
        raise UsageError("Vertex needs a project. Set GOOGLE_CLOUD_PROJECT.")
    if not source and preset.model and url == preset.url:
        raise NoModelError(f"{preset.label} needs a key. Set {preset.key_variables[0]}, or enter one in the app.")
    return Endpoint(
        provider,
        model,
        url,
        key=key and clean_key(key, source),
        key_source=source,
        max_output_tokens=settings.max_output_tokens,
        effort=settings.reasoning_effort,
        temperature=settings.temperature,
        stall_seconds=settings.stall_timeout,
        window=settings.context_window,
        headers=own_headers,
        credentials=credentials,
    )


def _headers_for(provider: str, url: str, settings: Settings) -> dict[str, str]:
    """The headers from the settings, over those from Anthropic's variable if that is meant for this server."""
    found = headers.from_settings(settings.headers)
    if provider == "anthropic" and (settings.api_key_env != NOT_OWN_KEY or url == address_of(provider, None)):
        return headers.from_anthropic_variable() | found
    return found


def _program(name: str, model: str, settings: Settings) -> Endpoint:
    if name in PRESETS:
        raise UsageError(f"[programs.{name}] has the name of a provider. Give it another.")
    program = settings.programs[name]
    command = program.words(model)[0]
    path = shutil.which(command)
    if not path:
        raise UsageError(f"{command} was not found, or cannot be run. Correct the command under [programs.{name}].")
    return Endpoint(
        name,
        model,
        os.path.abspath(path),
        max_output_tokens=settings.max_output_tokens,
        effort=settings.reasoning_effort,
        stall_seconds=settings.stall_timeout,
        window=settings.context_window,
        program=program,
    )


def clean_key(key: str, source: str) -> str:
    """A key without the spaces and quotes that come with pasting."""
    key = key.strip().strip("\"'")
    if not could_be_key(key):
        raise UsageError(f"The key from {source} has a space or a character that no key has. Copy it again.")
    return key


def _find_key(provider: str, url: str, settings: Settings, home: Home) -> tuple[str | None, str]:
    """Return the key for this address, and where it came from.

    A provider's key goes to that provider alone, or to a server on this machine that the user named.
    """
    if name := settings.api_key_env:
        if not os.environ.get(name):
            raise UsageError(f"api_key_env names {name}, which is not set. Set it, or remove that setting.")
        return os.environ[name], name
    if stored := load_key(home, url):
        return stored, "the set-up screen"
    names = [] if settings.api_key_env == NOT_OWN_KEY else [OWN_KEY_VARIABLE]
    names += PRESETS[provider].key_variables
    if provider == "compatible":
        host = urlsplit(url).netloc
        for preset in PRESETS.values():
            if urlsplit(preset.url).netloc == host:
                names += preset.key_variables
        if is_loopback(url) or host == urlsplit(os.environ.get("OPENAI_BASE_URL", "")).netloc:
            names.append("OPENAI_API_KEY")
    for name in names:
        if os.environ.get(name, "").strip():
            return os.environ[name], name
    return None, ""
