"""One session in an editor: its prompts, its modes, and its cards as requests for permission."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Literal

from acp import RequestError, schema
from acp.connection import Connection
from pydantic import BaseModel, ValidationError

from agent_tui._frontends.serve.acp.prompts import message_in
from agent_tui._frontends.serve.acp.updates import Updates, standing
from agent_tui._frontends.serve.channel import Channel
from agent_tui._frontends.serve.remote import Cancelled, Remote
from agent_tui._protocol import events
from agent_tui._protocol.commands import Answer
from agent_tui._protocol.errors import AgentError, UsageError
from agent_tui._protocol.events import Card, Event, Notice, Stop
from agent_tui._protocol.text import one_line
from agent_tui._session.choices import MODES, approve
from agent_tui._session.session import Session

_MODE_NAMES = {"ask": "Ask first", "undoable": "Run what can be undone", "all": "Never ask"}
_STOPS: dict[Stop, schema.StopReason] = {
    "max_tokens": "max_tokens", "context_exceeded": "max_tokens", "refusal": "refusal", "cancelled": "cancelled",
    "max_steps": "max_turn_requests", "max_time": "max_turn_requests", "budget": "max_turn_requests",
}  # fmt: skip
_Way = tuple[str, Literal["allow_once", "allow_always", "reject_once"], Answer]


def _dumped(model: BaseModel) -> dict[str, Any]:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


class Thread:
    """Updates are posted as their events happen, so that they keep their order and precede the prompt's response."""

    def __init__(self, name: str, session: Session, channel: Channel, connection: Connection) -> None:
        self.id, self.remote = name, Remote(session)
        self._session, self._channel, self._connection = session, channel, connection
        self._updates = Updates(session)
        self._asking: asyncio.Task[None] | None = None
        self._mode = session.approval
        self._commands: list[schema.AvailableCommand] = []

    @property
    def modes(self) -> schema.SessionModeState:
        modes = [schema.SessionMode(id=mode, name=_MODE_NAMES[mode], description=text) for mode, text in MODES.items()]
        return schema.SessionModeState(current_mode_id=self._session.approval, available_modes=modes)

    def begin(self, replay: bool = False) -> None:
        for event in standing(self._session.past()) if replay else ():
            self._post(*self._updates.past(event))
        for notice in self._session.notices:
            self._apply(notice)
        self._post(*self._updates.usage())
        self._tell_what_changed()
        self._session.subscribe(self._apply)
        self._session.start()

    def set_mode(self, mode: str) -> None:
        approve(self._session, mode or " ")
        self._mode = mode

    async def prompt(self, blocks: Sequence[Any]) -> schema.PromptResponse:
        send, done = message_in(blocks, self._session), None
        is_command = self.remote.named(send.text) is not None
        try:
            done = await self.remote.run(partial(self.remote.slash, send.text) if is_command else lambda: send)
        except Cancelled:
            return self._response("cancelled")
        except UsageError as error:
            if not is_command:
                raise
            self._apply(Notice(str(error), "error"))
        finally:
            self._tell_what_changed()
        if done and done.stop == "error":
            raise AgentError(done.detail)
        return self._response(_STOPS.get(done.stop, "end_turn") if done else "end_turn")

    async def close(self) -> None:
        self.remote.cancel()
        await self._session.close()

    def _response(self, stop: schema.StopReason) -> schema.PromptResponse:
        used = self._session.meter.session.usage
        usage = schema.Usage(
            total_tokens=used.total,
            input_tokens=used.input,
            output_tokens=used.output,
            cached_read_tokens=used.cache_read,
            cached_write_tokens=used.cache_write,
        )
        return schema.PromptResponse(stop_reason=stop, usage=usage if used.total else None)

    def _tell_what_changed(self) -> None:
        commands = [
            schema.AvailableCommand(name=each.name, description=each.help, input=_hint(each.usage))
            for each in self.remote.slashes
        ]
        if commands != self._commands:
            self._post(schema.AvailableCommandsUpdate(available_commands=commands))
        if self._session.approval != self._mode:
            self._post(schema.CurrentModeUpdate(current_mode_id=self._session.approval))
        self._commands, self._mode = commands, self._session.approval

    def _post(self, *updates: BaseModel) -> None:
        for update in updates:
            params = {"sessionId": self.id, "update": _dumped(update)}
            self._channel.post({"jsonrpc": "2.0", "method": "session/update", "params": params})

    def _apply(self, event: Event) -> None:
        self._post(*self._updates.live(event))
        if isinstance(event, events.Asked):
            self._asking = asyncio.create_task(self._ask(event.card))
        elif isinstance(event, events.Answered) and self._asking:
            self._asking.cancel()

    async def _ask(self, card: Card) -> None:
        """Anything but a choice among the options is a no."""
        ways = _ways(card)
        options = [schema.PermissionOption(option_id=key, name=way[0], kind=way[1]) for key, way in ways.items()]
        request = schema.RequestPermissionRequest(session_id=self.id, tool_call=self._updates.asked(), options=options)
        outcome = None
        with suppress(RequestError, ValidationError, ConnectionError):
            response = await self._connection.send_request("session/request_permission", _dumped(request))
            outcome = schema.RequestPermissionResponse.model_validate(response).outcome
        if isinstance(outcome, schema.DeniedOutcome):
            self.remote.cancel()
        else:
            self._session.send(ways.get(outcome.option_id if outcome else "", ways["decline"])[2])


def _hint(usage: str) -> schema.AvailableCommandInput | None:
    return schema.AvailableCommandInput(schema.UnstructuredCommandInput(hint=usage)) if usage else None


def _ways(card: Card) -> dict[str, _Way]:
    """The answers to a card, by their ids as options."""
    ways: dict[str, _Way] = {
        f"option-{at}": (one_line(option), "allow_once", Answer(card.id, "approve", note=option))
        for at, option in enumerate(card.options)
    } or {"approve": (card.yes.capitalize(), "allow_once", Answer(card.id, "approve"))}
    for at, scope in enumerate(card.scopes):
        rules = one_line(", ".join(scope.rules))
        ways[f"trust-{at}"] = f"Trust {rules} for this session", "allow_always", Answer(card.id, "trust", at)
        if scope.savable:
            ways[f"save-{at}"] = f"Save {rules} for this project", "allow_always", Answer(card.id, "save", at)
    return ways | {"decline": (card.no.capitalize(), "reject_once", Answer(card.id, "decline"))}
