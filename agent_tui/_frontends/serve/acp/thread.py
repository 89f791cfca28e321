"""One session in an editor: its prompts, its modes, and its cards as requests for permission."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Literal, NamedTuple

from acp import RequestError, schema
from acp.connection import Connection
from pydantic import BaseModel, ValidationError

from agent_tui._frontends.serve.acp.prompts import message_in
from agent_tui._frontends.serve.acp.updates import Updates, without_rewound
from agent_tui._frontends.serve.acp.usage import session_usage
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
    "max_tokens": "max_tokens",
    "context_exceeded": "max_tokens",
    "refusal": "refusal",
    "cancelled": "cancelled",
    "max_steps": "max_turn_requests",
    "max_time": "max_turn_requests",
    "budget": "max_turn_requests",
}


class _Option(NamedTuple):
    """One way to answer a card, as the editor offers it."""

    label: str
    kind: Literal["allow_once", "allow_always", "reject_once"]
    answer: Answer


def _dumped(model: BaseModel) -> dict[str, Any]:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


class Thread:
    """One session as an editor sees it.

    Updates are posted as their events happen, so that they keep their order and precede the prompt's response.
    """

    def __init__(
        self, name: str, session: Session, *, channel: Channel, connection: Connection, takes_token_usage: bool
    ) -> None:
        self.id = name
        self.remote = Remote(session)
        self._session = session
        self._channel = channel
        self._connection = connection
        self._updates = Updates(session, takes_token_usage=takes_token_usage)
        self._asking: asyncio.Task[None] | None = None
        # What the editor was last told.
        self._mode = session.approval
        self._commands: list[schema.AvailableCommand] = []

    @property
    def modes(self) -> schema.SessionModeState:
        modes = [schema.SessionMode(id=mode, name=_MODE_NAMES[mode], description=text) for mode, text in MODES.items()]
        return schema.SessionModeState(current_mode_id=self._session.approval, available_modes=modes)

    def begin(self, *, replay: bool = False) -> None:
        """Start to send updates: with `replay`, those of the session's past first."""
        if replay:
            for event in without_rewound(self._session.past()):
                self._post(*self._updates.past(event))
        for notice in self._session.notices:
            self._apply(notice)
        self._post(*session_usage(self._session))
        self._tell_what_changed()
        self._session.subscribe(self._apply)
        self._session.start()

    def set_mode(self, mode: str) -> None:
        approve(self._session, mode or " ")  # An empty mode would ask for the list of modes, not be refused.
        self._mode = mode

    async def prompt(self, blocks: Sequence[Any]) -> schema.PromptResponse:
        """Run a message or a slash command to its end."""
        send = message_in(blocks, self._session)
        is_command = self.remote.named(send.text) is not None
        done = None
        try:
            if is_command:
                done = await self.remote.run(partial(self.remote.slash, send.text))
            else:
                done = await self.remote.run(lambda: send)
        except Cancelled:
            return schema.PromptResponse(stop_reason="cancelled")
        except UsageError as error:
            if not is_command:
                raise
            self._apply(Notice(str(error), "error"))
        finally:
            self._tell_what_changed()
        if done is None:
            return schema.PromptResponse(stop_reason="end_turn")
        if done.stop == "error":
            raise AgentError(done.detail)
        return schema.PromptResponse(stop_reason=_STOPS.get(done.stop, "end_turn"))

    async def close(self) -> None:
        self.remote.cancel()
        await self._session.close()

    def _tell_what_changed(self) -> None:
        """Send the slash commands and the mode, if they differ from what the editor was last told."""
        commands = [
            schema.AvailableCommand(name=each.name, description=each.help, input=_hint(each.usage))
            for each in self.remote.slashes
        ]
        if commands != self._commands:
            self._post(schema.AvailableCommandsUpdate(available_commands=commands))
        if self._session.approval != self._mode:
            self._post(schema.CurrentModeUpdate(current_mode_id=self._session.approval))
        self._commands = commands
        self._mode = self._session.approval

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
        """Put a card to the editor. Anything but a choice among the options is a no."""
        options = _options(card)
        offered = [
            schema.PermissionOption(option_id=key, name=each.label, kind=each.kind) for key, each in options.items()
        ]
        request = schema.RequestPermissionRequest(session_id=self.id, tool_call=self._updates.asked(), options=offered)
        outcome = None
        with suppress(RequestError, ValidationError, ConnectionError):
            response = await self._connection.send_request("session/request_permission", _dumped(request))
            outcome = schema.RequestPermissionResponse.model_validate(response).outcome
        if isinstance(outcome, schema.DeniedOutcome):  # The library's name for a cancelled request.
            self.remote.cancel()
        elif outcome and outcome.option_id in options:
            self._session.send(options[outcome.option_id].answer)
        else:
            self._session.send(options["decline"].answer)


def _hint(usage: str) -> schema.AvailableCommandInput | None:
    return schema.AvailableCommandInput(schema.UnstructuredCommandInput(hint=usage)) if usage else None


def _options(card: Card) -> dict[str, _Option]:
    """The answers to a card, by their ids."""
    options = {}
    for index, text in enumerate(card.options):
        options[f"option-{index}"] = _Option(one_line(text), "allow_once", Answer(card.id, "approve", note=text))
    if not card.options:
        options["approve"] = _Option(card.yes.capitalize(), "allow_once", Answer(card.id, "approve"))
    for index, scope in enumerate(card.scopes):
        rules = one_line(", ".join(scope.rules))
        trust = Answer(card.id, "trust", index)
        options[f"trust-{index}"] = _Option(f"Trust {rules} for this session", "allow_always", trust)
        if scope.savable:
            save = Answer(card.id, "save", index)
            options[f"save-{index}"] = _Option(f"Save {rules} for this project", "allow_always", save)
    options["decline"] = _Option(card.no.capitalize(), "reject_once", Answer(card.id, "decline"))
    return options
