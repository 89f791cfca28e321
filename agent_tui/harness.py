"""For writing a harness in Python: a program that is the agent's loop, over `brain/harness/v1`.

It needs the standard library alone, so this file can also be copied beside a harness. See docs/harnesses.md.
"""

import json
import os
import shutil
import sys
import traceback
from collections.abc import Callable
from typing import Any

__all__ = ["Activation", "HostError", "serve"]

_PROTOCOL = "brain/harness/v1"
_Json = dict[str, Any]


class HostError(Exception):
    """A callback failed. After one that is `fatal`, such as a cancel or a cap, every other fails too."""

    def __init__(self, message: str, code: str, fatal: bool) -> None:
        super().__init__(message)
        self.code = code
        self.fatal = fatal


class Activation:
    """One run. Messages, tools and events are the protocol's JSON. Use it from one thread."""

    def __init__(self, server: "_Server", run: _Json) -> None:
        given = run["input"]
        self.input: _Json | None = given.get("input")
        """The user's `message`, and perhaps `media`. None in a background activation."""
        self.transcript: list[_Json] = given["transcript"]
        self.system: str = given["system"]
        self.tools: list[_Json] = given["tools"]
        self.events: list[_Json] = _with_plain_outcomes(given["events"])
        self.configuration: Any = given["configuration"]
        self.model_info: _Json = run["model"]
        self.state_directory: str = os.path.join(server.state, run["session_id"])
        self._server = server
        self._address = {"session_id": run["session_id"], "sequence": run["sequence"]}

    def call(self, method: str, input: Any = None) -> Any:
        """Any callback of the protocol, such as `kv_put`, `emit` or `environments`. Raises `HostError`."""
        result = self._server.call({**self._address, "method": method, "input": input})
        if method in ("dispatch", "events"):
            for answer in result if method == "dispatch" else [result]:
                _with_plain_outcomes(answer["events"])
        return result

    def model(self, messages: list[_Json], **options: Any) -> _Json:
        """Ask the model, for `message`, `stop_reason` and `usage`. `system` and `tools` default to the session's."""
        reply: _Json = self.call("model", {"messages": messages, **options})
        return reply

    def use_tools(self, blocks: list[_Json], environment: str = "folder") -> list[_Json]:
        """Run the `tool_use` blocks among these, and give a `tool_result` block for each."""
        calls = [
            {"call_id": block["id"], "name": block["name"], "environment": environment, "input": block["input"]}
            for block in blocks
            if block["type"] == "tool_use"
        ]
        if not calls:
            return []
        return [_result_block(answer) for answer in self.call("dispatch", calls)]

    def set_transcript(self, messages: list[_Json]) -> None:
        """Publish the conversation. It is the next activation's `transcript`, and its last reply is the answer."""
        self.call("set_transcript", messages)
        self.transcript = list(messages)


def serve(run: Callable[[Activation], Any], *, name: str, state_version: str = "1") -> None:
    """Call `run` for each activation, until the host leaves. What it returns is the run's result.

    Standard input and output are taken over, so `print` goes to standard error.
    """
    _Server(run, {"protocol": _PROTOCOL, "name": name, "state_version": state_version}).serve()


def _with_plain_outcomes(events: list[_Json]) -> list[_Json]:
    """Replace each call's outcome with its status, which is the form that users of this module rely on."""
    for event in events:
        if event["event_type"] == "tool_call_ended" and isinstance(event["data"]["outcome"], dict):
            event["data"]["outcome"] = event["data"]["outcome"]["status"]
    return events


def _result_block(answer: _Json) -> _Json:
    """Turn one answer of `dispatch` into a `tool_result` block."""
    events = {event["event_type"]: event for event in reversed(answer["events"])}  # the first of each type
    result = events["tool_result_emitted"]["data"]["result"]
    return {
        "type": "tool_result",
        "tool_use_id": result["call_id"],
        "content": result["output"],
        "is_error": result["is_error"],
    }


class _Server:
    """The harness's side of the protocol, on standard input and output."""

    def __init__(self, run: Callable[[Activation], Any], identity: _Json) -> None:
        self.state = ""
        self._run = run
        self._identity = identity
        # The protocol gets private copies, so that neither `print` nor a child process can disturb it.
        self._input = os.fdopen(os.dup(0), "rb")
        self._output = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        self._calls = 0
        self._running: str | None = None
        self._fatal: HostError | None = None

    def serve(self) -> None:
        for line in self._input:
            self._answer(json.loads(line))

    def call(self, params: _Json) -> Any:
        """Make a callback. The host's own requests, such as a cancel, are answered while it is waited for."""
        if self._fatal:
            raise self._fatal
        self._calls += 1
        self._write(self._frame(id=f"brain:{self._calls}", method="brain/call", params=params))
        for line in self._input:
            frame = json.loads(line)
            if "method" in frame:
                self._answer(frame)
            elif "error" in frame:
                data = frame["error"].get("data") or {}
                error = HostError(frame["error"]["message"], data.get("code", ""), bool(data.get("fatal")))
                if error.fatal and not self._fatal:
                    self._fatal = error
                raise error
            else:
                return frame["result"]
        sys.exit("The host has left.")

    def _answer(self, request: _Json) -> None:
        try:
            frame = self._frame(id=request["id"], result=self._result(request["method"], request["params"]))
        except Exception as error:
            message = str(error)
            if not isinstance(error, HostError):
                traceback.print_exc()
                place = traceback.extract_tb(error.__traceback__)[-1]
                message = f"{type(error).__name__}: {error} ({os.path.basename(place.filename)}, line {place.lineno})"
            frame = self._frame(id=request["id"], error={"code": -32000, "message": message})
        self._write(frame)

    def _result(self, method: str, params: _Json) -> Any:
        if method == "initialize":
            self.state = params["state_directory"]
            return self._identity
        if method == "session/run":
            return self._activate(params)
        if method == "session/open":
            os.makedirs(os.path.join(self.state, params["session_id"]), exist_ok=True)
        elif method == "session/delete":
            shutil.rmtree(os.path.join(self.state, params["session_id"]), ignore_errors=True)
        elif method == "session/cancel" and params["session_id"] == self._running:
            self._fatal = self._fatal or HostError("The turn was stopped.", "cancelled", fatal=True)
        elif method not in ("session/cancel", "session/close", "shutdown"):
            raise HostError(f"There is no method {method}.", "unknown_method", fatal=False)
        return None

    def _activate(self, params: _Json) -> _Json:
        if self._running:
            raise HostError("This harness runs one activation at a time.", "busy", fatal=False)
        self._running = params["session_id"]
        try:
            result = self._run(Activation(self, params))
            if self._fatal:
                raise self._fatal
            return {} if result is None else {"result": result}
        finally:
            self._running = self._fatal = None

    def _frame(self, **fields: Any) -> bytes:
        return json.dumps({"jsonrpc": "2.0", **fields}, allow_nan=False).encode() + b"\n"

    def _write(self, frame: bytes) -> None:
        self._output.write(frame)
        self._output.flush()
