"""A `check` hook: the user's linter or type checker, run on what the file tools write."""

import asyncio
import shlex
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from agent_tui._features.hooks.findings import findings_in, new_findings
from agent_tui._features.hooks.running import ShellHook
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import AgentError, describe
from agent_tui._protocol.events import Notice
from agent_tui._protocol.interfaces import ToolOutcome
from agent_tui._protocol.messages import Call
from agent_tui._protocol.text import count
from agent_tui._system.document import MAX_EDIT_BYTES
from agent_tui._system.sandbox.preview import run_trial
from agent_tui._system.threads import in_thread, stop_all

PROMPT_SECONDS = 2.0
"""How long a call waits for the checker. A slower one reports before a later step."""
_MOST_FILES = 20
_REPORT_CHARACTERS = 1400
_CANNOT_RUN = (126, 127)


@dataclass
class _Before:
    """A file as it was before a write: its content, if it existed, and its findings, if they are known."""

    content: bytes | None
    findings: list[str] | None = None


@dataclass
class _Work:
    """One agent's files that are about to be written, those that are not yet reported on, and the check of those."""

    coming: dict[Path, _Before] = field(default_factory=dict)
    written: dict[Path, _Before] = field(default_factory=dict)
    task: asyncio.Task[str] | None = None


class Checker:
    """Runs one checker in the sandbox after each write, and reports what it did not find before the write."""

    def __init__(self, hook: ShellHook) -> None:
        self._hook = hook
        self._context = hook.context
        self._work: dict[str, _Work] = {}

    def attach(self) -> None:
        context = self._context
        context.hooks.before.append(self._before_write)
        context.hooks.later.append(self._after_write)
        context.resources.push_async_callback(self._close)

    def _own_work(self) -> _Work:
        """Return the acting agent's work. From its first write on, it hears of late findings."""
        context = self._context
        if context.agent_id not in self._work:
            work = _Work()
            self._work[context.agent_id] = work
            context.between_steps(partial(self._tell, work))
            context.when_model_finishes(partial(self._wait_and_tell, work))
        return self._work[context.agent_id]

    def _files_of(self, call: Call, intent: Intent) -> list[Path]:
        if intent.tool not in ("write_file", "edit_file", "apply_patch"):
            return []
        paths = [path for paths in self._hook.runs_for(call, intent) for path in paths]
        return list(filter(self._context.folder.holds, paths))[:_MOST_FILES]

    async def _before_write(self, call: Call, intent: Intent) -> None:
        for path in self._files_of(call, intent):
            before = _Before(await in_thread(partial(_content, path)))
            self._own_work().coming[path] = before
            if not await in_thread(lambda: self._context.sandbox.can.namespaces):
                # With no throwaway view in which to go back later, the write has to wait for this.
                with suppress(AgentError, OSError):
                    before.findings = await self._findings(path)

    async def _after_write(self, call: Call, intent: Intent, outcome: ToolOutcome) -> str:
        paths = self._files_of(call, intent)
        if not paths or not outcome.ok:
            return ""
        work = self._own_work()
        # A check that is under way is overtaken. Its files are checked again, against how they were at first.
        await stop_all(filter(None, [work.task]))
        work.written = {path: work.coming.pop(path) for path in paths if path in work.coming} | work.written
        work.task = asyncio.create_task(self._check(work.written))
        await asyncio.wait([work.task], timeout=PROMPT_SECONDS)
        if not work.task.done():
            return f"The checker {self._hook.label} is still running, and you will be told of new findings."
        return self._take(work)

    def _take(self, work: _Work) -> str:
        """Return the report of a check that has ended, once. The user is told too."""
        if work.task is None or not work.task.done():
            return ""
        report = work.task.result()
        work.task = None
        work.written = {}
        if report:
            self._context.emit(Notice(report, "warning"))
        return report

    def _tell(self, work: _Work) -> None:
        if report := self._take(work):
            self._context.note(f"[{report}]")

    async def _wait_and_tell(self, work: _Work) -> bool:
        """Keep the turn from ending before the check has. Returns whether there is something to tell."""
        if work.task is None:
            return False
        await asyncio.wait([work.task])
        has_news = bool(work.task.result())
        self._tell(work)
        return has_news

    async def _close(self) -> None:
        await stop_all(work.task for work in self._work.values() if work.task)

    async def _check(self, written: dict[Path, _Before]) -> str:
        """Return what to tell the model, which is nothing if there are no new findings."""
        new: dict[str, None] = {}
        doubt = ""
        try:
            for path in filter(Path.exists, written):
                if found := await self._findings(path):
                    earlier = await self._earlier_findings(path, written)
                    if earlier is None:
                        doubt = ", of which some may be older"
                    new |= dict.fromkeys(new_findings(found, earlier or []))
        except (AgentError, OSError) as error:
            return f"The checker failed: {describe(error).rstrip('.')}."
        if not new:
            return ""
        listed = "\n".join(new)
        cut = "\n…" if len(listed) > _REPORT_CHARACTERS else ""
        heading = f"The checker {self._hook.label} has {count(len(new), 'new finding')}{doubt}:"
        return f"{heading}\n{listed[:_REPORT_CHARACTERS]}{cut}\n"

    async def _findings(self, path: Path) -> list[str]:
        bare = ["bash", "-c", self._hook.settings.run]
        launch, variables = await in_thread(
            lambda: self._context.sandbox.wrap(bare, self._context.environment, strict=True)
        )
        status, printed = await self._hook.run(launch, {**variables, "AGENT_TUI_PATH": str(path)})
        if status in _CANNOT_RUN:
            raise AgentError(printed[-_REPORT_CHARACTERS:] or f"{self._hook.label} could not be run")
        return findings_in(printed, status)

    async def _earlier_findings(self, path: Path, written: dict[Path, _Before]) -> list[str] | None:
        """Run the checker in a throwaway view in which the writes are taken back. None if that cannot be done."""
        sandbox = self._context.sandbox
        if not sandbox.can.namespaces:
            return written[path].findings
        with TemporaryDirectory(dir=sandbox.temp().path) as copies:
            steps = []
            for number, (each, before) in enumerate(written.items()):
                copy = Path(copies, str(number))
                if before.content is None:
                    steps.append(shlex.join(["rm", "-f", "--", str(each)]))
                else:
                    await in_thread(partial(copy.write_bytes, before.content))
                    steps.append(f"cat {shlex.quote(str(copy))} > {shlex.quote(str(each))}")
            script = " && ".join([*steps, 'exec bash -c "$1"'])
            command = ["/usr/bin/env", "bash", "-c", script, "bash", self._hook.settings.run]
            environment = {**self._context.environment, "AGENT_TUI_PATH": str(path)}
            report = await run_trial(sandbox, command, environment, seconds=self._hook.settings.timeout)
        if "error" in report or report["stopped"] not in ("", "leftover"):
            return None
        return findings_in(self._hook.cleaned(report["output"]), report["status"])


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() and path.stat().st_size <= MAX_EDIT_BYTES else None
