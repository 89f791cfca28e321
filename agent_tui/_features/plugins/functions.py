"""A typed function as a tool."""

import inspect
import json
import re
import secrets
from collections.abc import Callable
from typing import Any

import msgspec

from agent_tui._features.plugins.parameters import Parameters, paths_in
from agent_tui._ledger.values import UndoHandler
from agent_tui._protocol import extension
from agent_tui._protocol.effects import ABSENT, Change, Intent, State
from agent_tui._protocol.errors import AgentError, UsageError, describe
from agent_tui._protocol.interfaces import Action, Output, Tool, ToolOutcome
from agent_tui._protocol.text import one_line
from agent_tui._system.folder import Folder
from agent_tui._system.threads import eventually
from agent_tui._tools.define import define


class Function:
    """A program's function, with the tool that calls it and the handler that undoes it.

    The ledger keeps a call's arguments and result, which are all that its inverse and a redo get.
    """

    def __init__(self, given: Callable[..., object], redact: Callable[[str], str], folder: Folder) -> None:
        self._redact = redact
        self._withheld: dict[str, object] = {}
        """Results that hold a secret, which the journal must not."""
        self._given = given if isinstance(given, extension.Tool) else extension.Tool(given)
        function = self._given.function
        self.name = getattr(function, "__name__", "")
        try:
            if not re.fullmatch(r"[A-Za-z][\w-]{0,63}", self.name, re.ASCII):
                raise TypeError("its name has to be 1 to 64 plain letters, digits and underscores")
            self._parameters = Parameters(function, folder)
            self.tool: Tool = define(
                self.name,
                inspect.getdoc(function) or self.name,
                self._given.effect,
                self._parameters.shape,
                self._prepare,
                on_demand=self._given.on_demand,
            )
        except (TypeError, NameError, RecursionError) as error:
            raise UsageError(f"{self.name or function!r} cannot be a tool. {describe(error)}") from error

    @property
    def undo_handlers(self) -> dict[str, UndoHandler]:
        return {self.name: self._undo_or_redo} if self._given.inverse else {}

    def _prepare(self, arguments: Any) -> Action:
        given = self._given
        plain = _plain(arguments)
        values = self._parameters.values(arguments)

        async def run(output: Output) -> ToolOutcome:
            result = _plain(await eventually(given.function, **values))
            output.write(_text(result))
            change = Change(f"{self.name}:{secrets.token_hex(3)}", ABSENT, self._state(plain, result))
            return ToolOutcome(values=(change,) if given.inverse else ())

        subject = ", ".join(f"{name}={value!r}" for name, value in plain.items())
        intent = Intent(
            self.name,
            given.effect,
            one_line(subject, 100) or "no arguments",
            # A tool that changes something is judged by its name, whatever its paths.
            reads=tuple(paths_in(values)) if given.effect == "read" else (),
            summary="\n".join(f"{name}: {value}" for name, value in plain.items()),
            permanent=None if given.inverse or given.effect == "read" else "the tool has no inverse",
        )
        return Action(intent, run, atomic=bool(given.inverse))

    async def _undo_or_redo(self, change: Change, _: bool) -> bool | State:
        """Call the inverse, or for a redo the function again. A redo returns the state with its new result."""
        kept = json.loads(change.before.content or change.after.content)
        arguments = self._parameters.values(msgspec.convert(kept["arguments"], self._parameters.shape))
        if change.after != ABSENT:
            result = await eventually(self._given.function, **arguments)
            return self._state(kept["arguments"], _plain(result))
        assert self._given.inverse
        if "result" not in kept and kept["withheld"] not in self._withheld:
            raise AgentError("its result held a secret, and was not kept after its session closed")
        result = kept["result"] if "result" in kept else self._withheld[kept["withheld"]]
        await eventually(self._given.inverse, result, **arguments)
        return True

    def _state(self, arguments: object, result: object) -> State:
        """What the ledger stores of a call. A result with a secret stays in memory, under a key that is stored."""
        text = _text(result)
        if self._redact(text) == text:
            return State("value", json.dumps({"arguments": arguments, "result": result}))
        key = secrets.token_hex(8)
        self._withheld[key] = result
        return State("value", json.dumps({"arguments": arguments, "withheld": key}))


def _plain(value: object) -> Any:
    """A value as JSON can hold it. This never fails, since the call that gave it has to reach the ledger."""
    try:
        return msgspec.to_builtins(value, enc_hook=_simpler, str_keys=True)
    except (TypeError, RecursionError):
        return repr(value)


def _simpler(value: Any) -> Any:
    """A pydantic model as its fields, and anything else that msgspec does not know as text."""
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)


def _text(result: object) -> str:
    return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
