"""Commands that go on in the background, and the tool that looks after them."""

import asyncio
from asyncio import FIRST_COMPLETED
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from agent_tui._protocol.effects import Intent, Verdict
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.interfaces import Action, Output, Tool, ToolOutcome
from agent_tui._protocol.text import one_line
from agent_tui._store.evidence import Capture
from agent_tui._system.process import Process
from agent_tui._tools.define import Arguments, ToolContext, define
from agent_tui._tools.shell_arguments import Seconds, in_seconds

_RECENT_BYTES = 8000
_ENDED_LISTED = 50


@dataclass
class BackgroundJob:
    """A command that went on after its call returned, with the output that it has printed since."""

    command: str
    process: Process
    capture: Capture
    addresses: tuple[str, ...] = ()
    """Where this machine's browser can open its servers."""
    addresses_announced: int = 0
    explain: Callable[[str], str] = lambda _: ""
    """Says whether the sandbox is or may be behind some of its output."""
    shown: int = 0
    """How many bytes it had printed when the model last looked."""
    was_stopped: bool = False

    @property
    def running(self) -> bool:
        return not self.process.gone.done()

    @property
    def state(self) -> str:
        if self.running:
            return "running"
        return "stopped" if self.was_stopped else f"ended with status {self.process.exited.result()}"

    async def stop(self) -> None:
        if self.running:
            self.was_stopped = True
        await self.process.stop()

    def __str__(self) -> str:
        where = f" at {', '.join(self.addresses)}" if self.running and self.addresses else ""
        return f"{self.capture.id} {self.state}{where}: `{one_line(self.command, 80)}`. {self.capture.loss}".strip()


class Jobs:
    """A session's background jobs. A job's id is also the evidence id of its output."""

    def __init__(self, tool_context: ToolContext) -> None:
        self._tool_context = tool_context
        self.all: dict[str, BackgroundJob] = {}
        self._foreground: list[asyncio.Future[None]] = []

    @contextmanager
    def foreground(self) -> Iterator[asyncio.Future[None]]:
        """Mark a command as being waited for. The future is done once the user sends it to the background."""
        sent: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._foreground.append(sent)
        try:
            yield sent
        finally:
            self._foreground.remove(sent)

    def send_to_background(self) -> bool:
        """Make jobs of the commands that are being waited for, and return whether there was any."""
        waiting = [sent for sent in self._foreground if not sent.done()]
        for sent in waiting:
            sent.set_result(None)
        return bool(waiting)

    def adopt(self, command: str, process: Process) -> str:
        """Make a job of a running process, and return its id."""
        capture = self._tool_context.evidence.create(self._tool_context.redactor.output, prefix="j")
        process.pour_into(capture)
        process.gone.add_done_callback(lambda _: capture.close())
        ended = [name for name, job in self.all.items() if not job.running]
        for name in ended[:-_ENDED_LISTED]:
            del self.all[name]
        self.all[capture.id] = BackgroundJob(command, process, capture)
        return capture.id

    def processes(self) -> list[int]:
        """Return the ids of all the jobs' processes."""
        jobs = list(self.all.values())  # a copy, since this runs in a thread
        return [pid for job in jobs for pid in job.process.pids()]

    async def close(self) -> None:
        await asyncio.gather(*(job.process.stop() for job in self.all.values()))


# The arguments of job.
class JobRequest(Arguments):
    action: Literal["list", "output", "wait", "stop"]
    id: str = ""
    timeout: Seconds = 120


def job_tool(jobs: Jobs) -> Tool:
    """Make `job`, which lists, shows, waits for and stops background jobs."""

    def prepare(arguments: JobRequest) -> Action:
        async def run(output: Output) -> ToolOutcome:
            listing = "\n".join(map(str, jobs.all.values())) or "There are no jobs."
            if arguments.action == "list":
                output.write(listing)
                return ToolOutcome()
            job = jobs.all.get(arguments.id)
            if job is None:
                raise ToolError(f"There is no job {arguments.id!r}. {listing}")
            verdict = None
            note = ""
            if arguments.action == "stop":
                await job.stop()
                verdict = Verdict("verified", "its processes have ended")
            elif arguments.action == "wait":
                seconds, note = in_seconds(arguments.timeout)
                with jobs.foreground() as interrupted:
                    await asyncio.wait([job.process.gone, interrupted], timeout=seconds, return_when=FIRST_COMPLETED)
            wanted = job.capture.size if arguments.action == "output" else job.capture.size - job.shown
            job.shown = job.capture.size
            recent = job.capture.tail[-min(wanted, _RECENT_BYTES) :] if wanted else b""
            output.write(recent.replace(b"\0", b""))
            footer = " ".join(filter(None, [str(job), note, job.explain(recent.decode(errors="replace"))]))
            if wanted > _RECENT_BYTES:
                footer += f' For earlier output: retrieve(id="{arguments.id}").'
            return ToolOutcome(summary=job.state, footer=footer, verdict=verdict)

        # Stopping is a read as far as policy goes: it only ends what an allowed call started.
        return Action(Intent("job", "read", f"{arguments.action} {arguments.id}".strip()), run)

    return define("job", "List background jobs, or see, wait for or stop one.", "read", JobRequest, prepare)
