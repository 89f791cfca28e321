"""`serve jsonl`: one session for a program in any language. Every request ends with one `ok` or one `error`."""

import asyncio
from functools import partial
from typing import Any

from agent_tui import __version__
from agent_tui._config.error_log import traced
from agent_tui._config.settings import Config
from agent_tui._features.registry import open_session
from agent_tui._frontends.serve import requests
from agent_tui._frontends.serve.channel import BadFrame, Channel, over_stdio
from agent_tui._frontends.serve.remote import Cancelled, Remote, message
from agent_tui._frontends.shared.text_views import excerpt
from agent_tui._protocol import commands
from agent_tui._protocol.commands import Answer, Revert, SetApproval
from agent_tui._protocol.errors import AgentError, UsageError, describe
from agent_tui._protocol.events import Asked, Card, Event, Notice, RevertReported
from agent_tui._protocol.public import public_event
from agent_tui._protocol.text import one_line
from agent_tui._session.session import Session
from agent_tui._session.store import effect_fields

PROTOCOL = 1
_EVIDENCE_BYTES = 1_000_000
_NOBODY = "The client has closed its input, so nobody can answer."


def serve(config: Config) -> int:
    """Serve a program over standard input and output, and return the exit status."""
    return over_stdio(partial(converse, config))


async def converse(config: Config, channel: Channel) -> int:
    """Serve until the input ends and all that it asked for is done."""
    try:
        session = await open_session(config, attended=True)
    except AgentError as error:
        channel.post(_error(error, None))
        raise
    except OSError as error:
        channel.post(_error(error, None))
        raise UsageError(describe(error)) from None
    async with session:
        await _Server(session, channel).run()
    return 0


def _error(error: Exception, ref: object) -> dict[str, Any]:
    match error:
        case BadFrame():
            code = "bad_request"
        case Cancelled():
            code = "cancelled"
        case _:
            code = "failed"
    return {"type": "error", "ref": ref, "code": code, "message": traced(error)}


class _Server:
    """Reads requests from a channel, and writes the session's events to it."""

    def __init__(self, session: Session, channel: Channel) -> None:
        self._session = session
        self._channel = channel
        self._remote = Remote(session)
        self._input_has_ended = False
        self._answered: Card | None = None
        self._failure: str | None = None
        """The latest error, unless an undo has reported since."""

    async def run(self) -> None:
        session = self._session
        self._channel.post(
            {
                "type": "ready",
                "protocol": PROTOCOL,
                "version": __version__,
                "session": session.id,
                "folder": str(session.config.folder),
                "model": session.model,
                "approve": session.approval,
            }
        )
        for notice in session.notices:
            self._apply(notice)
        session.subscribe(self._apply)
        session.start()
        async with asyncio.TaskGroup() as handlers:
            while True:
                try:
                    frame = await self._channel.receive()
                    if frame is None:
                        break
                    handlers.create_task(self._handle(frame))
                except BadFrame as error:
                    self._channel.post(_error(error, None))
                await asyncio.sleep(0)  # The request takes its place in line before the next is read.
            self._input_has_ended = True
            self._decline_if_alone()
        await session.idle()

    def _apply(self, event: Event) -> None:
        if public := public_event(event, self._session.id, attended=True):
            self._channel.post(public)
        match event:
            case Asked():
                self._decline_if_alone()
            case Notice(level="error"):
                self._failure = event.text
            case RevertReported():
                self._failure = None

    def _decline_if_alone(self) -> None:
        """Decline the open card if the client can no longer answer it."""
        card = self._session.card
        if card and self._input_has_ended:
            note = _NOBODY if card.call else ""  # On other cards, a note would be taken for the user's choice.
            self._session.send(Answer(card.id, "decline", note=note))

    async def _handle(self, frame: dict[str, Any]) -> None:
        ref = frame.get("ref") if type(frame.get("ref")) in (str, int) else None
        try:
            await self._carry_out(requests.request_in(frame))
        except Exception as error:
            self._channel.post(_error(error, ref))
        else:
            self._channel.post({"type": "ok", "ref": ref, "request": frame["type"]})

    async def _carry_out(self, request: requests.Request) -> None:
        session = self._session
        remote = self._remote
        match request:
            case requests.Prompt():
                send = message(request.text, [(each.media_type, each.data) for each in request.images])
                await remote.run(lambda: send)
            case requests.Steer():
                send = message(request.text)
                if session.can_steer:
                    session.send(commands.Steer(send.text))
                else:
                    await remote.run(lambda: send)
            case requests.Slash():
                await remote.run(partial(remote.slash, "/" + request.text.strip().removeprefix("/")))
            case requests.Undo():
                await remote.run(partial(self._revert, request))
                if self._failure:
                    raise UsageError(self._failure)
            case requests.Answer():
                self._answer(request)
            case requests.Cancel():
                remote.cancel()
            case requests.SetApproval():
                session.send(SetApproval(request.mode))
            case requests.Ledger():
                self._channel.post({"type": "ledger", "changes": list(map(effect_fields, session.store.effects))})
            case requests.Evidence():
                text, cut = await asyncio.to_thread(
                    excerpt, session.store, request.id, grep=request.grep, lines=request.lines, most=_EVIDENCE_BYTES
                )
                self._channel.post({"type": "evidence", "id": request.id, "text": text, "cut": cut})

    def _revert(self, request: requests.Undo) -> Revert:
        if request.ids and request.everything:
            raise UsageError("Give either `ids` or `all`.")
        self._failure = None
        return Revert(
            "redo" if isinstance(request, requests.Redo) else "undo",
            targets=request.ids,
            everything=request.everything,
            excepted=request.excepted,
            force=request.force,
        )

    def _answer(self, request: requests.Answer) -> None:
        """Check an answer and pass it on. The session would drop a bad one, and leave the client waiting for ever."""
        card = self._session.card
        if card is None or card.id != request.card or card is self._answered:
            raise UsageError(f"The card {one_line(request.card, 80)} is not open.")
        if card.options and request.choice != "decline" and request.note not in card.options:
            raise UsageError("This card is approved with one of its `options` as the `note`.")
        if request.choice in ("trust", "save"):
            if not 0 <= request.scope < len(card.scopes):
                raise UsageError(f"This card has no scope {request.scope}.")
            if request.choice == "save" and not card.scopes[request.scope].savable:
                raise UsageError("That scope can be trusted for the session, but not saved.")
        self._answered = card
        self._session.send(Answer(card.id, request.choice, request.scope, request.note))
