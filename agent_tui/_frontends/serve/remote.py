"""A session that is driven from outside: requests run in order, and slash commands answer with notices and cards."""

import asyncio
import base64
from collections.abc import Sequence

import msgspec

from agent_tui._frontends.shared import text_views
from agent_tui._frontends.shared.dispatch import dispatch, resolved
from agent_tui._frontends.shared.images import MAX_BYTES, MAX_IMAGES
from agent_tui._protocol.commands import Answer, Cancel, Command, Send
from agent_tui._protocol.errors import AgentError, UsageError
from agent_tui._protocol.events import Card, Done, Event, Notice
from agent_tui._protocol.messages import Image
from agent_tui._protocol.text import one_line
from agent_tui._session.responses import (
    Breakdown,
    Confirm,
    Perform,
    Pick,
    Reopen,
    Response,
    Show,
    Slash,
    SlashAction,
    SlashResult,
    first_word,
)
from agent_tui._session.session import Session
from agent_tui._session.slash import run_slash

_MOST_OPTIONS = 20
_LABEL_WIDTH = 100
_NEED_A_SCREEN = ("clear", "sessions", "trust", "find", "copy", "export", "rules", "setup", "theme", "quit")
_NO_SCREEN = "That needs the app or plain mode."


class Cancelled(AgentError):
    """A request was stopped, or dropped before its turn came."""


class Remote:
    """Runs the requests of an editor or a program on a session, one after another."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._one_at_a_time = asyncio.Lock()
        self._cancels = 0
        self._work: asyncio.Task[None] | None = None
        self._done: Done | None = None
        session.subscribe(self._apply)

    def _apply(self, event: Event) -> None:
        if isinstance(event, Done):
            self._done = event

    @property
    def slashes(self) -> list[Slash]:
        """The slash commands that work without a screen."""
        return [each for each in self.session.slashes.values() if each.name not in _NEED_A_SCREEN]

    def named(self, text: str) -> Slash | None:
        """The slash command that a text opens with, whether or not it works here."""
        word, _ = first_word(text.lower())
        for slash in self.session.slashes.values():
            if word in [f"/{name}" for name in (slash.name, *slash.aliases)]:
                return slash
        return None

    def slash(self, text: str) -> SlashResult:
        """Start a slash command. This is a step for `run`."""
        slash = self.named(text)
        if slash and slash.name in _NEED_A_SCREEN:
            raise UsageError(f"/{slash.name} is for the app and plain mode.")
        return run_slash(self.session, text)

    async def run(self, step: SlashAction) -> Done | None:
        """Carry out a request after those before it. Returns the end of its last turn. Raises `Cancelled`."""
        cancels = self._cancels
        async with self._one_at_a_time:
            if cancels != self._cancels:
                raise Cancelled("It was cancelled.")
            work = asyncio.create_task(self._carry_out(step))
            self._work = work
            try:
                await asyncio.wait([work])
            except asyncio.CancelledError:
                self.cancel()
                raise
            await self.session.idle()
            if work.cancelled():
                raise Cancelled("It was cancelled.")
            work.result()  # Raises what the step raised.
            return self._done

    def cancel(self) -> None:
        """Stop what runs, and drop what waits."""
        self._cancels += 1
        if self._work:
            self._work.cancel()
        self.session.send(Cancel())

    async def _carry_out(self, step: SlashAction) -> None:
        await self.session.idle()
        self._done = None
        await dispatch(_Presenter(self.session, self.slashes), step())
        await self.session.idle()


class _Presenter:
    """Shows the responses of slash commands as notices, and asks their questions with cards."""

    def __init__(self, session: Session, slashes: Sequence[Slash]) -> None:
        self._session = session
        self._slashes = slashes

    def show(self, show: Show) -> Notice:
        store = self._session.store
        match show.view:
            case "help":
                return Notice("\n".join(map(text_views.slash_line, self._slashes)))
            case "ledger":
                return Notice(text_views.ledger_text(store, show.argument))
            case "diff":
                return Notice(text_views.diff_text(store, show.argument))
            case "evidence":
                return Notice(text_views.evidence_text(store, show.argument))
        raise UsageError(_NO_SCREEN)

    def notice(self, notice: Notice) -> None:
        self._session.notify(notice)

    def breakdown(self, breakdown: Breakdown) -> Notice:
        return Notice(text_views.breakdown_text(breakdown))

    async def pick(self, pick: Pick) -> Response:
        items = {}
        for number, item in enumerate(pick.items[:_MOST_OPTIONS], 1):
            items[f"{number}. {text_views.item_label(item, _LABEL_WIDTH)}"] = item
        left_out = len(pick.items) - len(items)
        more = f"{left_out:,} more are not listed." if left_out else ""
        answer = await self._ask(Card("pick", pick.title, more, no="none of these", options=tuple(items)))
        if answer.choice != "decline":
            return await resolved(items[answer.note].then())
        if pick.other and answer.note:
            return await resolved(pick.other(answer.note))
        return None

    async def confirm(self, confirm: Confirm) -> Response:
        answer = await self._ask(confirm.card)
        if answer.choice == "decline":
            return None
        return await resolved(confirm.then())

    def reopen(self, _: Reopen) -> None:
        raise UsageError(_NO_SCREEN)

    def send(self, command: Command | Perform) -> None:
        self._session.send(command)

    async def _ask(self, card: Card) -> Answer:
        return await self._session.context.ask_user(card) or Answer(card.id, "decline")


def message(text: str, images: Sequence[tuple[str, str]] = ()) -> Send:
    """Check a client's prompt, and make a message of it. `images` are pairs of a media type and base64."""
    if not text.strip():
        raise UsageError("The prompt has no text.")
    if len(images) > MAX_IMAGES:
        raise UsageError(f"A message can carry {MAX_IMAGES} images, and this one has {len(images)}.")
    return Send(text, tuple(_image(f"image {at}", *image) for at, image in enumerate(images, 1)))


def _image(name: str, media_type: str, data: str) -> Image:
    try:
        image = msgspec.convert({"name": name, "media_type": media_type, "data": "".join(data.split())}, Image)
    except msgspec.ValidationError as error:
        raise UsageError(f"The type of {name} is {one_line(media_type, 40)}. Send PNG, JPEG, GIF or WebP.") from error
    try:
        size = len(base64.b64decode(image.data, validate=True))
    except ValueError as error:
        raise UsageError(f"The data of {name} is not base64.") from error
    if size == 0:
        raise UsageError(f"The data of {name} is empty, which providers refuse.")
    if size > MAX_BYTES:
        raise UsageError(f"The data of {name} is over 50 MB, the most that is read.")
    return image
