"""The named places where a harness's calls run: the folder itself, and scratch copies of it."""

import asyncio
from typing import Any, Literal

from msgspec import Struct

from agent_tui._agent.tool_runner import ToolRunner
from agent_tui._features.harness.errors import NAME, CallError, checked, named
from agent_tui._features.harness.messages import Json
from agent_tui._features.harness.scratch import TOOLS, Scratch
from agent_tui._features.harness.state import FOLDER, HarnessState
from agent_tui._protocol.errors import ToolError, describe
from agent_tui._session.feature_context import FeatureContext
from agent_tui._system.threads import finish
from agent_tui._tools.jobs import Jobs

SCRATCH = "scratch"
_MOST = 16


class _Ref(Struct):
    name: str
    sequence: int | None = None


class _Operation(Struct):
    operation: Literal["list", "get", "setup", "delete", "create", "update", "call"]
    environment: str | _Ref = ""
    template: str = ""
    name: str = ""
    configuration: Any = None


class Environments:
    """A copy is made when it is first needed, and lasts until it is deleted or the session closes."""

    def __init__(self, context: FeatureContext, harness_state: HarnessState, jobs: Jobs) -> None:
        self._context, self._harness_state, self._jobs = context, harness_state, jobs
        self._sequences = {FOLDER: 1}
        self._copies: dict[str, Scratch] = {}

    def tools(self) -> list[Json]:
        if SCRATCH not in self._sequences:
            self._declare(SCRATCH)
        configured, tools = self._context.history.configured, list[Json]()
        for tool in (tool for tool in configured.tools if NAME.fullmatch(tool.name)) if configured else ():
            names = list(self._sequences) if tool.name in TOOLS else [FOLDER]
            refs = [{"name": name, "sequence": self._sequences[name]} for name in names]
            described = {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
            tools.append({**described, "environments": names, "environment_refs": refs})
        return tools

    def _declare(self, name: str) -> None:
        self._sequences[name] = self._harness_state.note("environment_declared", {"name": name})["sequence"]

    def _known(self, name: str, sequence: int | None) -> str:
        if name not in self._sequences:
            known = ", ".join(self._sequences)
            raise CallError("unknown_environment", f"There is no environment {name!r}. There are: {known}.")
        if sequence not in (None, now := self._sequences[name]):
            raise CallError("stale_environment", f"{name} has been replaced, and its sequence is now {now}.")
        return name

    async def enter(self, name: str, sequence: int | None) -> tuple[ToolRunner, Jobs]:
        if self._known(name, sequence) == FOLDER:
            return self._context.main.tool_runner, self._jobs
        if name not in self._copies:
            self._copies[name] = await self._copy(name)
        return self._copies[name].tool_runner, self._copies[name].jobs

    async def _copy(self, name: str) -> Scratch:
        scratch = Scratch(self._context, name)
        filling = asyncio.ensure_future(asyncio.to_thread(scratch.fill))
        try:
            await asyncio.shield(filling)
        except BaseException as error:
            scratch.stop.set()
            await finish(asyncio.wait([filling]))
            await finish(scratch.close())
            if isinstance(error, ToolError | OSError):
                raise CallError("environment_failed", f"{name} could not be set up. {describe(error)}") from error
            raise
        return scratch

    async def operate(self, given: Any) -> Any:
        asked = checked(given, _Operation)
        if asked.operation == "list":
            return list(map(self._view, self._sequences))
        if asked.operation == "call" or asked.configuration:
            raise CallError("unsupported", "These environments have no methods and no configuration.")
        if asked.operation == "create":
            return self._create(asked.template, named(asked.name))
        ref = _Ref(asked.environment) if isinstance(asked.environment, str) else asked.environment
        name = self._known(ref.name, ref.sequence)
        if asked.operation == "setup":
            await self.enter(name, None)
        return await self._delete(name) if asked.operation == "delete" else self._view(name)

    def _create(self, template: str, name: str) -> Json:
        if template != SCRATCH:
            raise CallError("invalid_input", f"The one template is {SCRATCH!r}.")
        if name in self._sequences:
            raise CallError("invalid_input", f"There is already an environment {name!r}.")
        if len(self._sequences) == _MOST:
            raise CallError("limit", f"There can be {_MOST} environments at a time. Delete one.")
        self._declare(name)
        return self._view(name)

    async def _delete(self, name: str) -> Json:
        if name == FOLDER:
            raise CallError("denied", "The user's folder cannot be deleted.")
        view = {**self._view(name), "state": "deleted", "path": None}
        self._harness_state.note("environment_deleted", {"name": name, "sequence": self._sequences.pop(name)})
        if name == SCRATCH:  # there always is one
            self._declare(name)
        if scratch := self._copies.pop(name, None):
            await finish(scratch.close())
        return view

    def _view(self, name: str) -> Json:
        folder = self._context.folder if name == FOLDER else self._copies[name].folder if name in self._copies else None
        return {
            "name": name, "sequence": self._sequences[name], "template": FOLDER if name == FOLDER else SCRATCH,
            "state": "ready" if folder else "declared", "path": folder and str(folder.root),
        }  # fmt: skip

    async def close(self) -> None:
        await asyncio.gather(*(scratch.close() for scratch in self._copies.values()))
