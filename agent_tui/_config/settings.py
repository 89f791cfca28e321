"""Settings, layered: the user's file, then the project's, then the command line."""

import json
import shlex
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from agent_tui._config.claude_settings import ClaudeSettings, read_claude_settings
from agent_tui._config.grants import Grants
from agent_tui._config.harness import Harness
from agent_tui._config.home import PROJECT_FOLDER, Home
from agent_tui._config.mcp import Mcp
from agent_tui._config.programs import Program
from agent_tui._config.rules import Rule
from agent_tui._config.toml import read_toml
from agent_tui._config.web import Place, Web
from agent_tui._protocol.errors import UsageError

if TYPE_CHECKING:
    from agent_tui._protocol.extension import Extension

Count = Annotated[int, Meta(gt=0)]
Amount = Annotated[float, Meta(gt=0)]
Rate = Annotated[float, Meta(ge=0)]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]

_HARMLESS = ("ask", "deny", "theme", "notify", "mouse", "kitty_keys")
_FOR_ONE_SERVER = ("api_key_command", "headers")
_CAPS = ("max_steps", "max_time", "max_tokens", "max_cost")
_STRICTEST = {
    "read_only": True,
    "ask_writes": True,
    "approve": "ask",
    "show_secret_files": False,
    "sandbox_network": False,
    "preview": False,
    "whole_repository": False,
}


class Price(Struct, frozen=True, forbid_unknown_fields=True):
    """Dollars per million tokens, for requests whose prompt is longer than `above` tokens."""

    input: Rate
    output: Rate
    cache_read: Rate | None = None
    cache_write: Rate | None = None
    cache_write_1h: Rate | None = None
    above: int = 0


class Fallback(Struct, frozen=True, forbid_unknown_fields=True):
    """A model to turn to when the one before it fails."""

    model: str
    base_url: str | None = None
    api_key_env: str | None = None
    api_key_command: str | None = None
    headers: dict[str, str] = {}


class Children(Struct, frozen=True, forbid_unknown_fields=True):
    """The limits on child agents."""

    depth: Annotated[int, Meta(ge=0)] = 3
    count: Count = 64
    per_minute: Count = 64


class Hook(Struct, frozen=True, forbid_unknown_fields=True):
    """A shell command to run around calls or at the end of a turn. `tools` are patterns of the tools' names."""

    on: Literal["before_call", "after_call", "end_of_turn", "check"]
    run: str
    tools: tuple[str, ...] = ("*",)
    timeout: Amount = 60
    paths: tuple[str, ...] = ()
    """Patterns as in .gitignore. With any, it runs only for those paths."""
    retries: Annotated[int, Meta(ge=0)] = 0
    """How often in a turn a failing end-of-turn hook sends the model back to work."""


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    """Every setting, with its default. docs/settings.md explains them."""

    model: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    api_key_command: str | None = None
    headers: dict[str, str] = {}
    context_window: Count | None = None
    max_output_tokens: Count | None = None
    prices: dict[str, Price | list[Price]] = {}
    reasoning_effort: Effort | None = None
    temperature: Rate | None = None
    fallback: tuple[str | Fallback, ...] = ()
    stall_timeout: Amount | None = None
    text_tools: Literal["auto", "always", "never"] = "auto"
    detectors: bool = True

    approve: Literal["ask", "undoable", "all"] = "ask"
    read_only: bool = False
    ask_writes: bool = False
    allow: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()
    whole_repository: bool = True
    show_secret_files: bool = False

    sandbox: Literal["auto", "bubblewrap", "landlock", "seatbelt", "off"] = "auto"
    sandbox_network: bool = False
    sandbox_writable: tuple[str, ...] = ()
    sandbox_hosts: tuple[str, ...] = ()
    pass_env: tuple[str, ...] = ()
    preview: bool = True
    undo_quota_mb: Count = 10_000

    max_steps: Count = 200
    max_time: Amount | None = None
    max_tokens: Count | None = None
    max_cost: Amount | None = None
    children: Children = Children()

    hooks: tuple[Hook, ...] = ()
    plugins: tuple[str, ...] = ()
    mcp: Mcp = Mcp()
    mcp_config: tuple[str, ...] = ()
    web: Web = Web()
    harness: str | None = None
    harnesses: dict[str, Harness] = {}
    programs: dict[str, Program] = {}

    theme: str = "auto"
    notify: Literal["bell", "desktop", "off"] = "bell"
    mouse: bool = True
    kitty_keys: bool = True
    keys: dict[str, str] = {}

    def __post_init__(self) -> None:
        for text in self.sandbox_hosts:
            Place.parse(text, "sandbox_hosts")


@dataclass(frozen=True)
class Start:
    """Which session to open: a new one, the folder's `latest`, or the one to `resume`."""

    latest: bool = False
    resume: str | None = None
    ephemeral: bool = False


@dataclass(frozen=True)
class Config:
    """Everything decided before a session opens. `untrusted` lists what the project's own file has that waits."""

    home: Home
    folder: Path
    settings: Settings
    allow: tuple[Rule, ...]
    deny: tuple[Rule, ...]
    untrusted: str
    options: dict[str, Any]
    start: Start
    extensions: tuple["Extension", ...] = ()
    """Given by the program that opens the session."""
    ask: tuple[Rule, ...] = ()
    on_screen: bool = False
    """It is for the app or plain mode, where `approve` defaults to `undoable`."""
    claude: ClaudeSettings = field(default_factory=ClaudeSettings)

    @property
    def withheld(self) -> str:
        """All the settings that wait for trust, Claude Code's included, as lines of `name = value`."""
        return "\n".join(filter(None, [self.untrusted, *self.claude.waiting.values()]))

    def reloaded(self, **options: Any) -> "Config":
        """Load the settings again with further options, as if from the command line. None takes an option away."""
        merged = dict(self.options)
        _overlay(merged, options)
        given = {key: value for key, value in merged.items() if value is not None}
        config = load_config(self.home, self.folder, given, self.start, on_screen=self.on_screen)
        return replace(config, extensions=self.extensions)

    def trusted(self) -> "Config":
        """Accept the withheld settings, as they are now."""
        if self.untrusted:
            Grants(self.home, self.folder).trust(self.untrusted)
        self.claude.trust(self.home)
        return self.reloaded()


def load_config(
    home: Home,
    folder: Path,
    options: dict[str, Any] | None = None,
    start: Start | None = None,
    *,
    on_screen: bool = False,
) -> Config:
    """Read and merge the layers. Project settings that loosen anything are left out until they are trusted."""
    options = options or {}
    project_file = folder / PROJECT_FOLDER / "settings.toml"
    user, user_settings = read_toml(home.settings, Settings)
    project = {} if project_file == home.settings else read_toml(project_file, Settings)[0]

    loosening = {key: value for key, value in project.items() if not _tightens(key, value, user_settings)}
    withheld = "\n".join(f"{key} = {json.dumps(value, default=str)}" for key, value in sorted(loosening.items()))
    if withheld and not Grants(home, folder).trusts(withheld):
        project = {key: value for key, value in project.items() if key not in loosening}
    else:
        withheld = ""
        # Only a trusted command runs in the project. The user's own runs at home, where no project's file can sway it.
        if command := loosening.get("api_key_command"):
            project = {**project, "api_key_command": f"cd {shlex.quote(str(folder))} || exit\n{command}"}

    merged: dict[str, Any] = {"approve": "undoable"} if on_screen else {}
    claude = read_claude_settings(home, folder)
    for layer in (user, project, {"folders": claude.folders}, options):
        _overlay(merged, layer)
    try:
        settings = msgspec.convert(merged, Settings)
    except msgspec.ValidationError as error:
        raise UsageError(f"Bad option: {error}") from error

    def rules(kind: str) -> tuple[Rule, ...]:
        return (
            *_rules(user, kind, file=home.settings, origin="your settings"),
            *_rules(project, kind, file=project_file, origin="the project"),
            *_rules(options, kind, file="The options", origin="the program"),
            *getattr(claude, kind),
        )

    return Config(
        home=home,
        folder=folder,
        settings=settings,
        allow=rules("allow"),
        ask=rules("ask"),
        deny=rules("deny"),
        untrusted=withheld,
        claude=claude,
        options=options,
        start=start or Start(),
        on_screen=on_screen,
    )


def _overlay(merged: dict[str, Any], layer: dict[str, Any]) -> None:
    """Put a layer on top of `merged`: lists add up, tables merge by key, and other values replace."""
    if layer.get("model") and merged.get("model") and layer["model"].split("/")[0] != merged["model"].split("/")[0]:
        # An address and a key belong to the provider beside which they were written.
        for key in ("base_url", "api_key_env", *_FOR_ONE_SERVER):
            merged.pop(key, None)
    if layer.get("base_url") and merged.get("base_url") and _host(layer["base_url"]) != _host(merged["base_url"]):
        for key in _FOR_ONE_SERVER:
            merged.pop(key, None)
    for key, value in layer.items():
        if isinstance(value, list):
            merged[key] = [*merged.get(key, []), *value]
        elif isinstance(value, dict) and key not in _FOR_ONE_SERVER:
            merged[key] = {**merged.get(key, {}), **value}
        else:
            merged[key] = value


def _host(address: str) -> str:
    return address.strip().split("://", 1)[-1].partition("/")[0].lower()


def _tightens(key: str, value: Any, user: Settings) -> bool:
    """Whether a project may set this untrusted. What is not named here may not."""
    own = getattr(user, key)
    if key in _HARMLESS or value == own:
        return True
    if key in _CAPS:
        return own is None or bool(value <= own)
    return key in _STRICTEST and bool(value == _STRICTEST[key])


def _rules(layer: dict[str, Any], kind: str, *, file: Path | str, origin: str) -> tuple[Rule, ...]:
    """Parse a layer's `allow`, `ask` or `deny` list."""
    try:
        # A rule that was pasted from a page may have no-break spaces, with which it would match nothing.
        return tuple(Rule.parse(text.replace("\xa0", " "), origin) for text in layer.get(kind, []))
    except UsageError as error:
        raise UsageError(f"{file}, in `{kind}`: {error}") from error
