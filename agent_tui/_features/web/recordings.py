"""/browser: recording a browser task while the model does it, and replaying it with the model only where needed."""

import re
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, structs

from agent_tui._agent.limits import TurnEnd
from agent_tui._config.home import read_json, updating_json
from agent_tui._features.web.browser import Browser
from agent_tui._features.web.fetch import UNTRUSTED
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import StoreError, ToolError, UsageError
from agent_tui._protocol.events import Notice
from agent_tui._protocol.interfaces import ToolOutcome
from agent_tui._protocol.messages import Call, text_of
from agent_tui._protocol.text import count, one_line
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.responses import Perform, first_word

USAGE = "record NAME TASK | replay NAME | delete NAME"
_ONLY_LOOK = ("browser_snapshot", "browser_screenshot")
_CONTROL = re.compile(r'\[(\d+)\] (\w+(?: "(?:[^"\\]|\\.)*")?)')
_PAGE_CHARACTERS = 20_000
_FIND = (
    "A recorded browser task needs a control that its page no longer has under that name. Reply with only the number "
    f"of the control that now serves the same purpose, or with `none` if there is none. The page: {UNTRUSTED}"
)


class Control(Struct, frozen=True):
    """A page's control by its role and name: the one at `position` among `alike` that have the same."""

    name: str
    position: int = 0
    alike: int = 1


class BrowserStep(Struct, frozen=True):
    """One recorded call. Its `control` stands for the argument `ref`, which lasts only for one visit."""

    tool: str
    arguments: dict[str, Any]
    control: Control | None = None

    def __str__(self) -> str:
        return " ".join(filter(None, [self.tool, self.control.name if self.control else "", str(self.arguments or "")]))


class Recording(Struct, frozen=True):
    """A task, and the calls that did it. The fields are a stored format: add them with defaults."""

    task: str
    steps: tuple[BrowserStep, ...]


def _controls(snapshot: str) -> dict[int, Control]:
    """The controls of a whole page, by their numbers."""
    by_name: dict[str, list[int]] = {}
    for number, name in _CONTROL.findall(snapshot):
        by_name.setdefault(name, []).append(int(number))
    return {
        number: Control(name, position, len(numbers))
        for name, numbers in by_name.items()
        for position, number in enumerate(numbers)
    }


@dataclass
class Recordings:
    """This folder's recorded tasks. They are kept with our data, since what was typed may be private."""

    context: FeatureContext
    browser: Browser

    def command(self, argument: str) -> Perform | Notice:
        verb, rest = first_word(argument)
        name, task = first_word(rest)
        if verb in ("", "list"):
            lines = [f"{key}  {one_line(each.task, 90)}" for key, each in self._all().items()]
            return Notice("\n".join(lines) or "No browser task is recorded here. /browser record NAME TASK makes one.")
        if verb == "record" and task:
            return Perform(task, lambda: self._record(name, task))
        if verb not in ("replay", "delete") or not name:
            raise UsageError(f"Write /browser {USAGE}.")
        recording = self._all().get(name)
        if recording is None:
            raise UsageError(f"No browser task is recorded as {name!r}. /browser lists them.")
        if verb == "delete":
            self._save(name, None)
            return Notice(f"Deleted the recording {name}.")
        return Perform(f"/browser replay {name}", lambda: self._replay(name, recording))

    @property
    def _file(self) -> Path:
        return self.context.config.home.data / "browser.json"

    def _all(self) -> dict[str, Recording]:
        try:
            return msgspec.convert(read_json(self._file).get(str(self.context.config.folder), {}), dict[str, Recording])
        except msgspec.ValidationError as error:
            raise StoreError(f"Cannot read {self._file} ({error}). Fix the file or remove it.") from error

    def _save(self, name: str, recording: Recording | None) -> None:
        if self.context.config.start.ephemeral:
            self.context.emit(Notice("An --ephemeral session saves no recording.", "warning"))
            return
        with updating_json(self._file) as stored:
            here = stored.setdefault(str(self.context.config.folder), {})
            here.pop(name, None)
            if recording:
                here[name] = msgspec.to_builtins(recording)

    async def _record(self, name: str, task: str, done: tuple[BrowserStep, ...] = ()) -> TurnEnd:
        """Let the model work, and save the browser calls that succeed after those that are `done` already."""
        steps = list(done)
        targets: dict[str, Control | None] = {}

        async def before(call: Call, intent: Intent) -> None:
            if call.name.startswith("browser_") and call.arguments.get("ref"):
                targets[call.id] = _controls(await self.browser.whole_page()).get(call.arguments["ref"])

        async def after(call: Call, intent: Intent, outcome: ToolOutcome) -> str:
            if call.name.startswith("browser_") and call.name not in _ONLY_LOOK and outcome.ok:
                arguments = {key: value for key, value in call.arguments.items() if key != "ref"}
                steps.append(BrowserStep(call.name, arguments, targets.get(call.id)))
            return ""

        hooks = self.context.hooks
        with ExitStack() as stack:
            hooks.before.append(before)
            stack.callback(hooks.before.remove, before)
            hooks.after.append(after)
            stack.callback(hooks.after.remove, after)
            end = await self.context.pursue(task)
        if end.stop == "end" and len(steps) > len(done):
            self._save(name, Recording(task, tuple(steps)))
            self.context.emit(Notice(f"Recorded {count(len(steps), 'step')}. /browser replay {name} repeats them."))
        else:
            self.context.emit(Notice("Nothing was recorded: the task did not finish, or took no browser step."))
        return end

    async def _replay(self, name: str, recording: Recording) -> TurnEnd:
        """Repeat the steps as calls like any others, so that the same rules and cards apply."""
        done: list[BrowserStep] = []
        page = ""
        for step in recording.steps:
            arguments = dict(step.arguments)
            if step.control:
                found = await self._find(step, recording.task)
                if found is None:
                    self.context.note(_taken_over(recording, len(done), page))
                    return await self._record(name, recording.task, tuple(done))
                arguments["ref"], control = found
                step = structs.replace(step, control=control)
            result = await self.context.call(step.tool, arguments)
            if not result.ok:
                stop = f"Step {len(done) + 1} of {name} did not run through. {result.content}"
                return TurnEnd("error", stop) if result.status == "failed" else TurnEnd("denied", stop)
            done.append(step)
            page = result.content
        changed = sum(new != old for new, old in zip(done, recording.steps, strict=True))
        report = f"Replayed {count(len(done), 'step')} of {name}."
        if changed:
            self._save(name, Recording(recording.task, tuple(done)))
            report += f" The model found {count(changed, 'control')} anew, and the recording is updated."
        self.context.report(f"{report} The page is now:\n\n````\n{page}\n````")
        return TurnEnd("end")

    async def _find(self, step: BrowserStep, task: str) -> tuple[int, Control] | None:
        """The step's control on the page as it is now. The model is asked only if it is not there as recorded."""
        try:
            page = await self.browser.whole_page()
        except ToolError:
            return None
        controls = _controls(page)
        for number, control in controls.items():
            if control == step.control:
                return number, control
        question = f"The task: {task}\nThe step: {step}\nThe page:\n{page[:_PAGE_CHARACTERS]}"
        reply = await self.context.ask(_FIND, question)
        answer = re.fullmatch(r"\W*(\d{1,9})\W*", text_of(reply.parts))
        if answer and int(answer[1]) in controls:
            return int(answer[1]), controls[int(answer[1])]
        return None


def _taken_over(recording: Recording, done: int, page: str) -> str:
    """What the model is told when it has to finish a task whose page has changed too much."""
    left = "\n".join(map(str, recording.steps[done:]))
    return (
        f"[A recorded browser task was replayed for {count(done, 'step')}, and then no longer fitted the page. Finish "
        f"it from here, without repeating what is done. The task: {recording.task}\nThe steps that were left:\n{left}\n"
        f"The page:\n{page}]"
    )
