"""What several commands share: their options, and the settings that those give."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, get_args

import click

from agent_tui._config.home import Home
from agent_tui._config.settings import Config, Effort, Start, load_config
from agent_tui._protocol.errors import AgentError, UsageError
from agent_tui._protocol.text import sanitise

F = TypeVar("F", bound=Callable[..., Any])
LONG_LINE = 999
"""The most characters in one line of a listing."""
APPROVAL_MODE = click.Choice(["ask", "undoable", "all"])
_COUNT = click.IntRange(min=1)
_AMOUNT = click.FloatRange(min=0, min_open=True)


def offering(words: Callable[[], Iterable[str]]) -> Callable[[object, object, str], list[str]]:
    """Make a shell completion from a list of words, for a value that click does not check."""

    def complete(_context: object, _parameter: object, typed: str) -> list[str]:
        with suppress(AgentError, OSError):
            return [word for word in words() if word.startswith(typed)]
        return []

    return complete


@offering
def _sessions() -> Iterable[str]:
    from agent_tui._store.catalog import list_sessions

    return (entry.id for entry in list_sessions(Home.locate(), working_folder()))


_EFFORTS = get_args(Effort)
_OPTIONS = (
    click.option(
        "--model", metavar="PROVIDER/NAME", help="The model, such as anthropic/claude-sonnet-5-6 or compatible/NAME."
    ),
    click.option("--base-url", metavar="URL", help="The address of the model's server, if it is not the usual one."),
    click.option(
        "--reasoning-effort",
        metavar="LEVEL",
        help=f"How hard the model thinks: {', '.join(_EFFORTS)}.",
        shell_complete=offering(lambda: _EFFORTS),
    ),
    click.option(
        "--approve",
        type=APPROVAL_MODE,
        help="When to ask you. ask: before anything destructive. undoable: only before what cannot be undone. "
        "all: never. [default: undoable in the app, else ask]",
    ),
    click.option("--read-only", is_flag=True, help="Let the model change nothing, whatever else is set."),
    click.option(
        "--add-folder", "folders", metavar="DIR", multiple=True, help="Let the model work in DIR too. May be repeated."
    ),
    click.option("--continue", "latest", is_flag=True, help="Continue this folder's latest session."),
    click.option(
        "--resume",
        metavar="ID",
        help="Continue the session with this id. `agent-tui sessions` lists them.",
        shell_complete=_sessions,
    ),
    click.option("--ephemeral", is_flag=True, help="Do not save the session. Undo works until you exit."),
    click.option("--max-steps", type=_COUNT, metavar="N", help="Stop a turn after N model calls. [default: 200]"),
    click.option("--max-time", type=_AMOUNT, metavar="SECONDS", help="Stop a turn after this long."),
    click.option(
        "--max-tokens",
        type=_COUNT,
        metavar="N",
        help="Stop once N tokens are used since launch: input, cached and output together.",
    ),
    click.option("--max-cost", type=_AMOUNT, metavar="USD", help="Stop once this many dollars are spent since launch."),
    click.option(
        "--context-window",
        type=_COUNT,
        metavar="TOKENS",
        help="The size of the model's context window, if it is unknown or wrong.",
    ),
    click.option(
        "--mcp-config",
        metavar="FILE",
        multiple=True,
        help="Start the MCP servers that this JSON file lists under mcpServers.",
    ),
    click.option(
        "--harness", metavar="COMMAND", help="Let this program run each turn, in place of the built-in agent loop."
    ),
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
json_events_option = click.option("--json", "as_json", is_flag=True, help="Print events, one JSON object on each line.")
json_array_option = click.option("--json", "as_json", is_flag=True, help="Print a JSON array.")
json_object_option = click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
session_option = click.option(
    "--session", metavar="ID", help="Use this session, not the folder's latest.", shell_complete=_sessions
)


def model_options(command: F) -> F:
    """Give a command the options of every command that runs a model."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def warn(text: str) -> None:
    """Print a message on standard error, under the program's name."""
    click.echo(f"agent-tui: {sanitise(text)}", err=True)


def working_folder() -> Path:
    try:
        return Path.cwd().resolve()
    except OSError as error:
        raise UsageError("The current folder no longer exists. Change to one that does.") from error


def folder_config() -> Config:
    """The current folder's settings, for a command with no options that change them."""
    return load_config(Home.locate(), working_folder())


def given_settings(options: dict[str, Any]) -> dict[str, Any]:
    """The options that were given, as settings. Those that choose the session are left out."""
    given = {}
    for name, value in options.items():
        if not value or name in Start.__dataclass_fields__:
            continue
        if isinstance(value, float) and not math.isfinite(value):
            raise UsageError(f"--{name.replace('_', '-')} needs a finite number.")
        given[name] = list(value) if isinstance(value, tuple) else value
    return given


def config_from(options: dict[str, Any], *, on_screen: bool = False) -> Config:
    """The current folder's settings, under the options of `model_options`."""
    start = Start(latest=options["latest"], resume=options["resume"], ephemeral=options["ephemeral"])
    chosen = [start.latest, start.resume is not None, start.ephemeral]
    if chosen.count(True) > 1:
        raise UsageError("Give only one of --continue, --resume and --ephemeral.")
    return load_config(Home.locate(), working_folder(), given_settings(options), start, on_screen=on_screen)
