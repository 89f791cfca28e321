"""The slash dispatcher: it hands each response of a command to the front end, until nothing more follows."""

from collections.abc import Awaitable
from inspect import isawaitable
from typing import Protocol

from agent_tui._protocol.commands import Command
from agent_tui._protocol.events import Notice
from agent_tui._session.responses import Breakdown, Confirm, Perform, Pick, Reopen, Response, Show, SlashResult


class Presenter(Protocol):
    """How a front end presents each kind of response.

    A method returns what follows from it, such as the response of the item that was picked, or None. It may be async.
    """

    def show(self, show: Show, /) -> SlashResult: ...

    def notice(self, notice: Notice, /) -> SlashResult: ...

    def breakdown(self, breakdown: Breakdown, /) -> SlashResult: ...

    def pick(self, pick: Pick, /) -> SlashResult: ...

    def confirm(self, confirm: Confirm, /) -> SlashResult: ...

    def reopen(self, reopen: Reopen, /) -> SlashResult: ...

    def send(self, command: Command | Perform, /) -> SlashResult: ...


async def dispatch(presenter: Presenter, result: SlashResult) -> None:
    """Present a command's result, and all that follows from it."""
    while pending := dispatch_ready(presenter, result):
        result = await pending


def dispatch_ready(presenter: Presenter, result: SlashResult) -> Awaitable[Response] | None:
    """Present as much as needs no waiting, and return what has to be awaited next, if anything."""
    while result is not None:
        if isawaitable(result):
            return result
        match result:
            case Show():
                result = presenter.show(result)
            case Notice():
                result = presenter.notice(result)
            case Breakdown():
                result = presenter.breakdown(result)
            case Pick():
                result = presenter.pick(result)
            case Confirm():
                result = presenter.confirm(result)
            case Reopen():
                result = presenter.reopen(result)
            case _:
                result = presenter.send(result)
    return None


async def resolved(result: SlashResult) -> Response:
    """The response itself, for an async method of a presenter to return."""
    if isawaitable(result):
        return await result
    return result
