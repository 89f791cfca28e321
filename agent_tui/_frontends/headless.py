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
from agent_tui._frontends.shared.images import images_in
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
    """Whether a pipe or a file on standard input has bytes that are ready to be read."""
    with suppress(OSError):
        return not os.isatty(0) and any(fcntl.ioctl(0, termios.FIONREAD, bytes(4)))
    return False


def read_prompt(prompt: str, *, with_input: bool = False) -> str:
    """The prompt itself, or standard input for -. `with_input` adds standard input to the prompt.

    Otherwise input is left unread: it may be meant for the shell loop around this command, or never end.
    """
    if prompt == "-":
        prompt = read_text(sys.stdin.buffer, "Standard input")
    elif with_input:
        piped = read_text(sys.stdin.buffer, "Standard input")
        prompt = "\n\n".join(part for part in (prompt, piped) if part.strip())
    elif _input_is_waiting():
        how = "`agent-tui run PROMPT --stdin` sends both."
        print(f"agent-tui: Standard input is read only for a prompt of -. {how}", file=sys.stderr)
    if not prompt.strip():
        raise UsageError("The prompt is empty.")
    return prompt


def run_turn(config: Config, prompt: str, *, as_json: bool) -> int:
    """Run a prompt, or a slash command that starts a turn, and return the exit status."""

    async def start(session: Session) -> Send | Perform:
        request = await request_for(session, prompt)
        return Send(request.text, images_in(prompt, config.folder)) if isinstance(request, Send) else request

    return run_work(config, start, as_json=as_json)


def run_work(
    config: Config, start: Callable[[Session], Awaitable[Send | Perform]], *, as_json: bool, quiet: bool = False
) -> int:
    """Open a session, run the request that `start` makes for it, and return the exit status.

    With `quiet`, standard output is left to the caller.
    """

    async def run() -> int:
        async with await open_session(config, attended=False) as session:
            printer = _Printer(session, as_json=as_json, quiet=quiet)
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(number, session.send, Cancel())
            for notice in session.notices:
                printer.show(notice)
            session.subscribe(printer.show)
            done = await session.run(await start(session))
        return 0 if done and done.stop == "end" else 1

    return asyncio.run(run())


class _Printer:
    """Prints a session's events. The answer, or the JSON, goes to standard output, and all else to standard error."""

    def __init__(self, session: Session, *, as_json: bool, quiet: bool) -> None:
        self._session = session
        self._as_json = as_json
        self._quiet = quiet
        self._line_is_open = False
        self._printed_failure = ""
        """Why the last call failed, if its line has said so in full. The end of the turn need not repeat it."""
        self._views: dict[str, ProgressView] = {}

    def show(self, event: Event) -> None:
        if not self._as_json:
            self._narrate(event)
        elif public := public_event(event, self._session.id):
            self._write(json.dumps(public) + "\n")
        self._report(event)

    def _report(self, event: Event) -> None:
        """Print what the user is told with and without --json."""
        match event:
            case Notice():
                _tell(f"agent-tui: {event.text}")
            case Nudged() | Compacted():
                _tell(f"agent-tui: {event.shown}")
            case ProgressView():
                for line in news(self._views.get(event.id), event):
                    _tell(line)
                self._views[event.id] = event
            case Waiting():
                _tell(f"agent-tui: {event.reason} Trying again in {event.seconds:.0f} s.")
            case Done() if event.detail:
                if event.detail != self._printed_failure:
                    _tell(f"agent-tui: {event.detail}")
            case Done() if event.stop != "end":
                _tell("agent-tui: The turn was stopped.")

    def _narrate(self, event: Event) -> None:
        """Print the answer and the calls as text."""
        match event:
            case TextDelta() if text := sanitise(event.delta):
                self._write(text)
                self._line_is_open = not text.endswith("\n")
            case Noted(report=True):
                self._write(sanitise(event.text).rstrip() + "\n")
            case Replied() if self._line_is_open:
                self._write("\n")
                self._line_is_open = False
            case ToolCalled():
                block = exhibit_in(event.name, event.arguments)
                if block and not block.asks:
                    self._write(block.plain() + "\n")
            case ToolResult():
                _tell(self._line_of(event))
                content = event.content.strip()
                is_said_in_full = event.summary in content and "\n" not in content
                self._printed_failure = content if is_said_in_full and not event.ok else ""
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
        except BrokenPipeError:  # The reader has gone, as with `| head`. Stop the turn, and drop what follows.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            self._session.send(Cancel())


def _tell(text: str) -> None:
    print(sanitise(text), file=sys.stderr)
