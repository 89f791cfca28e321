"""Programs that stand for a model: running one, and the provider for any that reads a prompt and prints a reply."""

import asyncio
import codecs
import os
import re
import tempfile
from collections.abc import AsyncGenerator, Mapping, Sequence
from pathlib import Path

from agent_tui._protocol.errors import ProviderError, describe
from agent_tui._protocol.events import TextDelta
from agent_tui._protocol.interfaces import StreamItem
from agent_tui._protocol.messages import AssistantMessage, Completion, Message, Request, Text, UserMessage, text_of
from agent_tui._protocol.text import sanitise
from agent_tui._providers.endpoints import Endpoint
from agent_tui._providers.text_tools import as_text
from agent_tui._store.redact import Redactor
from agent_tui._system.piped_process import PipedProcess
from agent_tui._system.process import Collected
from agent_tui._system.threads import within

_STALL_SECONDS = 900
_KILLED = -9
_LONGEST_LINE = 64 << 20
_UNFINISHED = re.compile(r"((?:\r|\x1b(?:\[[0-?]*)?)?)\Z")
"""The half of a line end or a colour code with which a read may end."""
_TAG = re.compile(r"(?m)^<(?=/?(?:user|assistant)>)")
"""In a result, it would pass for a turn of the conversation."""
_GO_ON = "This is the conversation so far. You are the assistant: give your next reply, and nothing else."


class ModelProgram:
    """One run of a program that stands for a model. All that it starts ends with it.

    It runs in an empty folder, so that it finds no project to read or change.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._stall_seconds = endpoint.stall_seconds or _STALL_SECONDS
        self._scratch = tempfile.TemporaryDirectory(prefix="agent-tui-", ignore_cleanup_errors=True)
        self.folder = Path(self._scratch.name)
        self._started: PipedProcess | None = None
        self._errors = Collected(most=4000)
        self._environment: dict[str, str] = {}

    async def start(self, arguments: Sequence[str], environment: Mapping[str, str]) -> None:
        """Run the user's command with these further arguments. Its own `env` is added to `environment`."""
        program = self._endpoint.program
        assert program
        command = [self._endpoint.url, *program.words(self._endpoint.model)[1:], *arguments]
        own = {name: os.path.expandvars(value) for name, value in program.env.items()}
        self._environment = {**environment, **own}
        try:
            self._started = await PipedProcess.start(
                command, cwd=self.folder, environment=self._environment, errors=self._errors, line_limit=_LONGEST_LINE
            )
        except (OSError, ValueError) as error:
            raise ProviderError(f"{command[0]} could not be started: {describe(error)}.", "unreachable") from error

    @property
    def _process(self) -> PipedProcess:
        assert self._started
        return self._started

    @property
    def running(self) -> bool:
        return not self._process.exited.done()

    def write(self, data: bytes) -> None:
        self._process.write(data)

    def close_input(self) -> None:
        self._process.input.close()

    async def read(self, *, line: bool) -> bytes:
        """Read a line of its output, or else whatever has come. Gives nothing at the end."""
        output = self._process.output
        try:
            return await within(self._stall_seconds, output.readline() if line else output.read(1 << 16))
        except TimeoutError:
            message = f"{self._endpoint} printed nothing for {self._stall_seconds:g} s (see stall_timeout)."
            raise ProviderError(message, "stalled") from None
        except ValueError:
            raise ProviderError(f"{self._endpoint} printed a line of over 64 MB.", "rejected") from None

    async def status(self) -> int:
        """Wait for it to end, and return its exit status. One that does not end in time counts as killed."""
        await asyncio.wait([self._process.gone], timeout=self._stall_seconds)
        return _KILLED if self.running else self._process.exited.result()

    async def failure(self, what: str) -> ProviderError:
        """The error for a run that gave no reply: its exit status or else `what`, and the end of its errors."""
        if status := await self.status():
            what = f"ended with status {status}"
        # What it printed may repeat a key, also one that only its `env` has.
        redactor = Redactor(())
        redactor.learn_environment(self._environment)
        printed = redactor.text(sanitise(self._errors.tail.decode(errors="replace")))
        if said := " ".join(printed.split())[-500:].rstrip("."):
            what += f": {said}"
        return ProviderError(f"{self._endpoint} {what}.", "broken")

    async def close(self) -> None:
        try:
            if self._started:
                await self._started.close()
        finally:
            self._scratch.cleanup()


def transcript(messages: tuple[Message, ...]) -> str:
    """A conversation as one text, for a program that has not heard it."""
    if len(messages) == 1 and isinstance(messages[0], UserMessage):
        return messages[0].text
    turns = []
    for message in as_text(Request("", (), messages)).messages:
        if isinstance(message, UserMessage):
            turns.append(f"<user>\n{_TAG.sub('&lt;', message.text)}\n</user>")
        elif isinstance(message, AssistantMessage):
            turns.append(f"<assistant>\n{text_of(message.parts)}\n</assistant>")
    return "\n\n".join([*turns, _GO_ON])


class TextProgram:
    """A provider that runs any command: the prompt goes to its input, and its output is the reply."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint

    async def stream(self, request: Request) -> AsyncGenerator[StreamItem, None]:
        program = ModelProgram(self._endpoint)
        decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")
        text = ""
        try:
            await program.start((), {**os.environ, "NO_COLOR": "1"})
            program.write(f"{request.system}\n\n{transcript(request.messages)}\n".encode(errors="replace"))
            program.close_input()
            held = ""
            while data := await program.read(line=False):
                ready, held = _UNFINISHED.split(held + decoder.decode(data), maxsplit=1)[:2]
                if delta := sanitise(ready):
                    text += delta
                    yield TextDelta(delta)
            if await program.status() or not text.strip():
                raise await program.failure("printed no reply")
        finally:
            await program.close()
        yield Completion((Text(text.strip()),), "end")

    async def close(self) -> None:
        """No program outlives its request."""
