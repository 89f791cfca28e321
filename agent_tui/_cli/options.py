"""The options of the commands that run a model."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, get_args

import click

from agent_tui._config.home import Home
from agent_tui._config.settings import Config, Effort, Start, load_config
from agent_tui._protocol.errors import AgentError, UsageError

F = TypeVar("F", bound=Callable[..., Any])
_COUNT = click.IntRange(min=1)
_AMOUNT = click.FloatRange(min=0, min_open=True)


def offering(words: Callable[[], Iterable[str]]) -> Callable[[object, object, str], list[str]]:
    """Shell completion for a value that click does not check."""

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
    click.option("--model", metavar="PROVIDER/NAME", help="Such as anthropic/claude-sonnet-5-5 or compatible/NAME."),
    click.option("--base-url", metavar="URL", help="Another address for that provider."),
    click.option(
        "--reasoning-effort", metavar="LEVEL", help=f"{', '.join(_EFFORTS)}.", shell_complete=offering(lambda: _EFFORTS)
    ),
    click.option("--approve", type=click.Choice(["ask", "undoable", "all"]), help="What runs unasked. [default: ask]"),
    click.option("--read-only", is_flag=True, help="Change nothing, whatever else is set."),
    click.option("--add-folder", "folders", metavar="DIR", multiple=True, help="Treat DIR as part of the folder."),
    click.option("--continue", "latest", is_flag=True, help="Go on with this folder's latest session."),
    click.option("--resume", metavar="ID", help="Go on with a named session.", shell_complete=_sessions),
    click.option("--ephemeral", is_flag=True, help="Save nothing; undo works until exit."),
    click.option("--max-steps", type=_COUNT, metavar="N", help="Model calls in a turn. [default: 200]"),
    click.option("--max-time", type=_AMOUNT, metavar="SECONDS", help="Time for a turn."),
    click.option("--max-tokens", type=_COUNT, metavar="N", help="Tokens of all classes, from launch."),
    click.option("--max-cost", type=_AMOUNT, metavar="USD", help="Dollars, from launch."),
    click.option("--context-window", type=_COUNT, metavar="TOKENS", help="Override what is known of the model."),
    click.option("--mcp-config", metavar="FILE", multiple=True, help="Start the servers of an mcpServers file."),
    click.option("--harness", metavar="COMMAND", help="Let an outside loop drive the turns."),
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print events, one JSON object a line.")
session_option = click.option(
    "--session", metavar="ID", help="A session other than this folder's latest.", shell_complete=_sessions
)


def model_options(command: F) -> F:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def working_folder() -> Path:
    try:
        return Path.cwd().resolve()
    except OSError as error:
        raise UsageError("The current folder no longer exists. Change to one that does.") from error


def given_settings(options: dict[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in options.items() if value and name not in Start.__dataclass_fields__}
    for name, value in given.items():
        if isinstance(value, float) and not math.isfinite(value):
            raise UsageError(f"--{name.replace('_', '-')} needs a finite number.")
    return {name: list(value) if isinstance(value, tuple) else value for name, value in given.items()}


def config_from(options: dict[str, Any]) -> Config:
    start = Start(options["latest"], options["resume"], options["ephemeral"])
    if start.latest + (start.resume is not None) + start.ephemeral > 1:
        raise UsageError("Give only one of --continue, --resume and --ephemeral.")
    return load_config(Home.locate(), working_folder(), given_settings(options), start)
