"""A program that stands for a model, with its three pipes."""

import asyncio
import codecs
import os
import re
import socket
import sys
import tempfile
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from agent_tui._protocol.errors import ProviderError, describe
from agent_tui._protocol.events import TextDelta
from agent_tui._protocol.interfaces import StreamItem
from agent_tui._protocol.messages import AssistantMessage, Completion, Message, Request, Text, UserMessage, text_of
from agent_tui._protocol.text import sanitise
from agent_tui._providers.endpoints import Endpoint
from agent_tui._providers.text_tools import as_text
from agent_tui._store.redact import Redactor
from agent_tui._system import supervisor
from agent_tui._system.threads import finish, within

_STALL_SECONDS = 900
_LONGEST_LINE = 64 << 20
_UNFINISHED = re.compile(r"((?:\r|\x1b(?:\[[0-?]*)?)?)\Z")
"""The half of a line end or a colour code with which a read may end."""
_TAG = re.compile(r"(?m)^<(?=/?(?:user|assistant)>)")
"""In a result, it would pass for a turn of the conversation."""
_GO_ON = "This is the conversation so far. You are the assistant: give your next reply, and nothing else."


class Piped:
    """Runs in an empty folder, so that it finds no project to read or change. All that it starts ends with it."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._scratch = tempfile.TemporaryDirectory(prefix="agent-tui-", ignore_cleanup_errors=True)
        self.folder = Path(self._scratch.name)
        self._channel, self._theirs = socket.socketpair()
        self._process: asyncio.subprocess.Process | None = None
        self._errors, self._environment = b"", dict[str, str]()

    async def start(self, arguments: Sequence[str], environment: Mapping[str, str]) -> None:
        program = self._endpoint.program
        assert program
        command = [self._endpoint.url, *program.words(self._endpoint.model)[1:], *arguments]
        own = {name: os.path.expandvars(value) for name, value in program.env.items()}
        self._environment = {**environment, **own, "PWD": str(self.folder)}
        pipe, channel = asyncio.subprocess.PIPE, self._theirs.fileno()
        try:
            self._process = process = await asyncio.create_subprocess_exec(
                sys.executable, "-I", "-S", supervisor.__file__, str(channel), *command,
                cwd=self.folder, env=self._environment, limit=_LONGEST_LINE,
                stdin=pipe, stdout=pipe, stderr=pipe, pass_fds=[channel], start_new_session=True,
            )  # fmt: skip
        except (OSError, ValueError) as error:
            raise ProviderError(f"{command[0]} could not be started: {describe(error)}.", "unreachable") from error
        self._theirs.close()
        assert process.stdin and process.stdout and process.stderr
        self.input, self._output = process.stdin, process.stdout
        self._listener = asyncio.create_task(self._listen(process.stderr))
        self._channel.setblocking(False)
        self._exit = asyncio.create_task(self._await_exit())

    @property
    def running(self) -> bool:
        return not self._exit.done()

    async def read(self, line: bool) -> bytes:
        """Nothing, at the end."""
        seconds = self._endpoint.stall_seconds or _STALL_SECONDS
        try:
            return await within(seconds, self._output.readline() if line else self._output.read(1 << 16))
        except TimeoutError:
            message = f"{self._endpoint} printed nothing for {seconds:g} s (see stall_timeout)."
            raise ProviderError(message, "stalled") from None
        except ValueError:
            raise ProviderError(f"{self._endpoint} printed a line of over 64 MB.", "rejected") from None

    async def status(self) -> int:
        await asyncio.wait([self._exit, self._listener], timeout=self._endpoint.stall_seconds or _STALL_SECONDS)
        return self._exit.result() if self._exit.done() else -9

    async def failure(self, what: str) -> ProviderError:
        """What it printed may repeat a key, also one that only its `env` has."""
        status, redactor = await self.status(), Redactor(())
        redactor.learn_environment(self._environment)
        said = " ".join(redactor.text(sanitise(self._errors.decode(errors="replace"))).split())[-500:].rstrip(".")
        what = f"ended with status {status}" if status else what
        return ProviderError(f"{self._endpoint} {what}{f': {said}' * bool(said)}.", "broken")

    async def close(self) -> None:
        self._hang_up()
        if process := self._process:
            self._process = None
            self.input.close()
            await finish(
                asyncio.gather(self._exit, self._listener, self._output.read(), process.wait(), return_exceptions=True)
            )
        self._channel.close()
        self._theirs.close()
        self._scratch.cleanup()

    def _hang_up(self) -> None:
        with suppress(OSError):
            self._channel.shutdown(socket.SHUT_WR)

    async def _await_exit(self) -> int:
        said = await asyncio.get_running_loop().sock_recv(self._channel, 64)
        self._hang_up()  # what it left running would keep the pipes open
        return int(said) if said else 127

    async def _listen(self, errors: asyncio.StreamReader) -> None:
        while data := await errors.read(1 << 16):
            self._errors = (self._errors + data)[-4000:]


def transcript(messages: tuple[Message, ...]) -> str:
    """A conversation as one text, for a program that has not heard it."""
    if len(messages) == 1 and isinstance(messages[0], UserMessage):
        return messages[0].text
    turns = [
        f"<user>\n{_TAG.sub('&lt;', each.text)}\n</user>"
        if isinstance(each, UserMessage)
        else f"<assistant>\n{text_of(each.parts)}\n</assistant>"
        for each in as_text(Request("", (), messages)).messages
        if isinstance(each, UserMessage | AssistantMessage)
    ]
    return "\n\n".join([*turns, _GO_ON])


class Pipe:
    """Any command: the prompt goes to its input, and its output is the reply."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint

    async def stream(self, request: Request) -> AsyncGenerator[StreamItem, None]:
        program, decoder, text = Piped(self._endpoint), codecs.getincrementaldecoder("utf-8-sig")("replace"), ""
        try:
            await program.start((), {**os.environ, "NO_COLOR": "1"})
            program.input.write(f"{request.system}\n\n{transcript(request.messages)}\n".encode(errors="replace"))
            program.input.close()
            held = ""
            while data := await program.read(line=False):
                ready, held = _UNFINISHED.split(held + decoder.decode(data), maxsplit=1)[:2]
                text += (delta := sanitise(ready))
                if delta:
                    yield TextDelta(delta)
            if await program.status() or not text.strip():
                raise await program.failure("printed no reply")
        finally:
            await program.close()
        yield Completion((Text(text.strip()),), "end")

    async def close(self) -> None:
        """No program outlives its request."""
