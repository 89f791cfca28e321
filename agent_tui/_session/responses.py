"""What a slash command is, and what it can respond with. The app and plain mode each present every kind."""

import re
import shlex
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import msgspec
from msgspec import Struct, structs

from agent_tui._config.settings import Config
from agent_tui._protocol.commands import Command
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Card, Notice

if TYPE_CHECKING:
    from agent_tui._session.session import Session, TurnEnd

Options = TypeVar("Options", bound=Struct)
_OPTION = re.compile(r"\s*--([a-z][\w-]*)(?:=|(?!\S))")
_VALUE = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|(\S+))""")


@dataclass(frozen=True)
class Show:
    """Something that each front end does in its own way: `view` names a row of its table of views."""

    view: str
    argument: str = ""


@dataclass(frozen=True)
class Item:
    """One row of a `Pick`. `then` follows its choice."""

    label: str
    then: "SlashAction"
    detail: str = ""
    current: bool = False


@dataclass(frozen=True)
class Pick:
    """A list to choose one item from. `other` takes typed text that matches none."""

    title: str
    items: Sequence[Item]
    other: Callable[[str], "SlashResult"] | None = None


@dataclass(frozen=True)
class Confirm:
    """A card of the front end's own. `then` follows a yes."""

    card: Card
    then: "SlashAction"


@dataclass(frozen=True)
class Share:
    """One row of a breakdown: `amount` sizes its bar, and `figure` is what is written."""

    label: str
    amount: float
    figure: str


@dataclass(frozen=True)
class Breakdown:
    """Titled groups of rows. The rows of a group make up a whole."""

    groups: Sequence[tuple[str, Sequence[Share]]]
    note: str = ""


@dataclass(frozen=True)
class Reopen:
    """Close the session, and open the one that `config` names. With `same`, that is this one again."""

    config: Config
    notice: str = ""
    same: bool = False


@dataclass(frozen=True)
class Perform:
    """A turn that opens with `text`, in which `work` is done in place of the model's steps.

    Where it ends with a `top_up` and the user tops up, it is called again.
    """

    text: str
    work: Callable[[], Awaitable["TurnEnd"]]


Response: TypeAlias = Perform | Show | Notice | Pick | Confirm | Breakdown | Reopen | Command | None
SlashResult: TypeAlias = Response | Awaitable[Response]
SlashAction: TypeAlias = Callable[[], SlashResult]


@dataclass(frozen=True)
class Slash:
    """A slash command. `run` gets what follows the name, as typed. It may be async. An `AgentError` is shown."""

    name: str
    usage: str
    help: str
    run: Callable[["Session", str], SlashResult]
    aliases: tuple[str, ...] = ()


def shown(name: str, usage: str, help: str, aliases: tuple[str, ...] = ()) -> Slash:
    """A command that opens the front end's view of the same name."""
    return Slash(name, usage, help, lambda _, argument: Show(name, argument), aliases)


def words(argument: str) -> list[str]:
    """Split what follows a command into words, as a shell would."""
    try:
        return shlex.split(argument)
    except ValueError as error:
        raise UsageError(f"That command cannot be read: {error}.") from error


def leading_options(argument: str, shape: type[Options]) -> tuple[Options, str]:
    """The `--options` at the start of an argument, and the rest of it as it was typed."""
    given: dict[str, Any] = {}
    fields = {field.name.replace("_", "-"): field for field in structs.fields(shape)}
    while option := _OPTION.match(argument):
        field = fields.get(option[1])
        if field is None:
            raise UsageError(f"There is no --{option[1]} here. There are: {', '.join(f'--{name}' for name in fields)}.")
        argument = argument[option.end() :]
        if field.type is bool:
            given[field.name] = True
            continue
        value = _VALUE.match(argument)
        if not value:
            raise UsageError(f"--{option[1]} needs a value.")
        argument = argument[value.end() :]
        text = value[value.lastindex or 0]
        given[field.name] = [*given.get(field.name, ()), text] if field.default == () else text
    try:
        return msgspec.convert(given, shape, strict=False), argument.strip()
    except msgspec.ValidationError as error:
        raise UsageError(f"Bad option: {error}".replace("$.", "--")) from error


def first_word(text: str) -> tuple[str, str]:
    """The first word of a text, and the rest. Either may be empty."""
    first, *rest = text.split(None, 1) or [""]
    return first, "".join(rest)
