"""`agent-tui run`: one turn with no screen."""

import asyncio
import fcntl
import json
import os
import signal
import sys
import termios
from collections.abc import Awaitable, Callable
from contextlib import suppress

from agent_tui._config.settings import Config
from agent_tui._features.registry import open_session
from agent_tui._protocol.blocks import exhibit_in
from agent_tui._protocol.commands import Cancel, Send
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import (
    Compacted,
    Delegated,
    Done,
    Event,
    Noted,
    Notice,
    Nudged,
    ProgressView,
    Replied,
    TextDelta,
    ToolCalled,
    ToolResult,
    Waiting,
)
from agent_tui._protocol.progress import news
from agent_tui._protocol.public import public_event
from agent_tui._protocol.text import dollars, one_line, sanitise
from agent_tui._session.responses import Perform
from agent_tui._session.session import Session
from agent_tui._session.slash import request_for
from agent_tui._system.document import read_text


def _input_is_waiting() -> bool:
    """It is not read unasked: it may be meant for the shell loop around this command, or never end."""
    with suppress(OSError):
        return not os.isatty(0) and any(fcntl.ioctl(0, termios.FIONREAD, bytes(4)))
    return False


def read_prompt(prompt: str) -> str:
    if prompt == "-":
        prompt = read_text(sys.stdin.buffer, "Standard input")
    elif _input_is_waiting():
        how = "To send it too, put the prompt in with it: { echo PROMPT; COMMAND; } | agent-tui run -"
        print(f"agent-tui: Standard input is read only for a prompt of -. {how}", file=sys.stderr)
    if not prompt.strip():
        raise UsageError("The prompt is empty.")
    return prompt


def run_turn(config: Config, prompt: str, as_json: bool) -> int:
    """A prompt that is one of the slash commands that start a turn runs as that."""
    return run_work(config, lambda session: request_for(session, prompt), as_json)


def run_work(
    config: Config, start: Callable[[Session], Awaitable[Send | Perform]], as_json: bool, quiet: bool = False
) -> int:
    """With `quiet`, standard output is left to the caller."""

    async def run() -> int:
        session = await open_session(config, attended=False)
        printer = _Printer(session, as_json, quiet)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, session.send, Cancel())
        try:
            for notice in session.notices:
                printer.show(notice)
            session.subscribe(printer.show)
            session.send(await start(session))
            await session.idle()
        finally:
            await session.close()
        return 0 if printer.clean else 1

    return asyncio.run(run())


class _Printer:
    """The answer, or the events, go to standard output; all else goes to standard error."""

    def __init__(self, session: Session, as_json: bool, quiet: bool) -> None:
        self.clean = False
        self._session = session
        self._as_json = as_json
        self._quiet = quiet
        self._line_is_open = False
        self._refusal = ""
        self._boards: dict[str, ProgressView] = {}

    def show(self, event: Event) -> None:
        if isinstance(event, Done):
            self.clean = event.stop == "end"
        if not self._as_json:
            self._narrate(event)
        elif public := public_event(event, self._session.id):
            self._write(json.dumps(public) + "\n")
        if isinstance(event, Notice):
            _tell(f"agent-tui: {event.text}")
        elif isinstance(event, Nudged | Compacted):
            _tell(f"agent-tui: {event.shown}")
        elif isinstance(event, ProgressView):
            for line in news(self._boards.get(event.id), event):
                _tell(line)
            self._boards[event.id] = event
        elif isinstance(event, Waiting):
            _tell(f"agent-tui: {event.reason} Trying again in {event.seconds:.0f} s.")
        elif isinstance(event, Done) and (event.detail != self._refusal if event.detail else not self.clean):
            _tell(f"agent-tui: {event.detail or 'The turn was stopped.'}")

    def _narrate(self, event: Event) -> None:
        match event:
            case TextDelta() if text := sanitise(event.delta):
                self._write(text)
                self._line_is_open = not text.endswith("\n")
            case Noted(report=True):
                self._write(sanitise(event.text).rstrip() + "\n")
            case Replied() if self._line_is_open:
                self._write("\n")
                self._line_is_open = False
            case ToolCalled() if (exhibit := exhibit_in(event.name, event.arguments)) and not exhibit.asks:
                self._write(exhibit.plain() + "\n")
            case ToolResult():
                _tell(self._line_of(event))
                said = event.content.strip()  # which a turn of just this call ends with, and need not say again
                self._refusal = said if not event.ok and event.summary in said and "\n" not in said else ""
            case Delegated(record=ToolResult() as result):
                _tell(f"{event.agent}: {self._line_of(result)}")
            case Done() if event.usage.total:
                cost = "cost unknown" if event.cost is None else dollars(event.cost)
                _tell(f"[{event.usage.prompt:,} tokens in, {event.usage.output:,} out, {cost}, {event.seconds:.1f} s]")

    def _line_of(self, result: ToolResult) -> str:
        call = self._session.store.results[result.evidence]
        facts = [result.status, result.summary, result.verdict.state if result.verdict else "", result.evidence]
        return f"{call.tool} {one_line(call.subject, 100)} [{', '.join(filter(None, facts))}]"

    def _write(self, text: str) -> None:
        if self._quiet:
            return
        try:
            sys.stdout.write(text)
            sys.stdout.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            self._session.send(Cancel())


def _tell(text: str) -> None:
    print(sanitise(text), file=sys.stderr)
