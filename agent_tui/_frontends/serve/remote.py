"""A session that is driven from outside: requests run in order, and slash commands answer with notices and cards."""

import asyncio
import base64
from collections.abc import Sequence
from inspect import isawaitable

import msgspec

from agent_tui._frontends.serve import views
from agent_tui._frontends.shared.images import MAX_BYTES, MAX_IMAGES
from agent_tui._protocol.commands import Answer, Cancel, Send
from agent_tui._protocol.errors import AgentError, UsageError
from agent_tui._protocol.events import Card, Done, Event, Notice
from agent_tui._protocol.messages import Image
from agent_tui._protocol.text import one_line
from agent_tui._session.responses import Breakdown, Confirm, Pick, Reopen, Show, Slash, SlashAction, SlashResult
from agent_tui._session.session import Session
from agent_tui._session.slash import run_slash

_OPTIONS = 20
_NEED_A_SCREEN = ("clear", "sessions", "trust", "find", "copy", "export", "rules", "setup", "theme", "quit")


class Cancelled(AgentError):
    """A request was stopped, or dropped before its turn came."""


class Remote:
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
        return [each for each in self.session.slashes.values() if each.name not in _NEED_A_SCREEN]

    def named(self, text: str) -> Slash | None:
        """The slash command that a text opens with, whether or not it works here."""
        word = [*text.lower().split(None, 1), ""][0]
        known = self.session.slashes.values()
        return next((each for each in known if word in (f"/{name}" for name in (each.name, *each.aliases))), None)

    def slash(self, text: str) -> SlashResult:
        if (slash := self.named(text)) and slash.name in _NEED_A_SCREEN:
            raise UsageError(f"/{slash.name} is for the app and plain mode.")
        return run_slash(self.session, text)

    async def run(self, step: SlashAction) -> Done | None:
        """Carry out a request after those before it. Returns the end of its last turn. Raises `Cancelled`."""
        cancels = self._cancels
        async with self._one_at_a_time:
            if cancels == self._cancels:
                self._work = work = asyncio.create_task(self._carry_out(step))
                try:
                    await asyncio.wait([work])
                except asyncio.CancelledError:
                    self.cancel()
                    raise
                await self.session.idle()
                if not work.cancelled():
                    work.result()
                    return self._done
        raise Cancelled("It was cancelled.")

    def cancel(self) -> None:
        """Stop what runs, and drop what waits."""
        self._cancels += 1
        if self._work:
            self._work.cancel()
        self.session.send(Cancel())

    async def _carry_out(self, step: SlashAction) -> None:
        await self.session.idle()
        self._done = None
        await self._present(step())
        await self.session.idle()

    async def _present(self, outcome: SlashResult) -> None:
        response = await outcome if isawaitable(outcome) else outcome
        match response:
            case None:
                pass
            case Notice():
                self.session.notify(response)
            case Show("help"):
                await self._present(views.commands(self.slashes))
            case Show() if response.view in views.VIEWS:
                await self._present(views.VIEWS[response.view](self.session, response.argument))
            case Show() | Reopen():
                raise UsageError("That needs the app or plain mode.")
            case Breakdown():
                await self._present(views.breakdown(response))
            case Confirm():
                if (await self._ask(response.card)).choice != "decline":
                    await self._present(response.then())
            case Pick():
                await self._present(await self._pick(response))
            case _:
                self.session.send(response)

    async def _pick(self, pick: Pick) -> SlashResult:
        steps = {
            f"{at}. {one_line(item.label, 100)}{f' ({item.detail})' * bool(item.detail)}{', in use' * item.current}": (
                item.then
            )
            for at, item in enumerate(pick.items[:_OPTIONS], 1)
        }
        more = f"{len(pick.items) - _OPTIONS:,} more are not listed." * (len(pick.items) > _OPTIONS)
        answer = await self._ask(Card("pick", pick.title, more, no="none of these", options=tuple(steps)))
        if answer.choice != "decline":
            return steps[answer.note]()
        return pick.other(answer.note) if pick.other and answer.note else None

    async def _ask(self, card: Card) -> Answer:
        return await self.session.context.ask_user(card) or Answer(card.id, "decline")


def message(text: str, images: Sequence[tuple[str, str]] = ()) -> Send:
    """`images` are pairs of a media type and base64."""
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
    if not 0 < size <= MAX_BYTES:
        raise UsageError(f"The data of {name} is {'over 5 MB' if size else 'empty'}, which providers refuse.")
    return image
