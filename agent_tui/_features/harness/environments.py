"""The named places where a harness's calls run: the folder itself, and scratch copies of it."""

import asyncio
from typing import Any, Literal

from msgspec import Struct

from agent_tui._agent.agent import Agent
from agent_tui._agent.tool_runner import ToolRunner
from agent_tui._features.harness.errors import NAME, CallError, checked, checked_name
from agent_tui._features.harness.messages import Json
from agent_tui._features.harness.scratch import TOOLS, Scratch
from agent_tui._features.harness.state import FOLDER, HarnessState
from agent_tui._protocol.errors import ToolError, describe
from agent_tui._protocol.messages import ToolSpec
from agent_tui._session.feature_context import FeatureContext
from agent_tui._system.threads import finish
from agent_tui._tools.jobs import Jobs

SCRATCH = "scratch"
_MOST = 16


class _Ref(Struct):
    """An environment's name. With a `sequence`, it does not mean a later one of that name."""

    name: str
    sequence: int | None = None


class _Operation(Struct):
    """The input of the `environments` callback."""

    operation: Literal["list", "get", "setup", "delete", "create", "update", "call"]
    environment: str | _Ref = ""
    template: str = ""
    name: str = ""
    configuration: Any = None


class Environments:
    """A session's environments. A copy is made when first needed, and lasts until it is deleted or the session ends."""

    def __init__(self, context: FeatureContext, agent: Agent, state: HarnessState) -> None:
        self._context = context
        self._agent = agent
        self._state = state
        self._sequences = {FOLDER: 1}
        """The sequence of the event that declared each."""
        self._copies: dict[str, Scratch] = {}

    def tools(self) -> list[Json]:
        """Describe the session's tools to the harness, each with the environments in which it runs."""
        if SCRATCH not in self._sequences:
            self._declare(SCRATCH)
        configured = self._context.history.configured
        if configured is None:
            return []
        return [self._describe(tool) for tool in configured.tools if NAME.fullmatch(tool.name)]

    def _describe(self, tool: ToolSpec) -> Json:
        names = list(self._sequences) if tool.name in TOOLS else [FOLDER]
        return {
            "name": tool.name,
            "description": tool.description,
            "input_schema": tool.schema,
            "environments": names,
            "environment_refs": [{"name": name, "sequence": self._sequences[name]} for name in names],
        }

    def _declare(self, name: str) -> None:
        self._sequences[name] = self._state.record("environment_declared", {"name": name})["sequence"]

    def _require(self, name: str, sequence: int | None) -> None:
        if name not in self._sequences:
            known = ", ".join(self._sequences)
            raise CallError("unknown_environment", f"There is no environment {name!r}. There are: {known}.")
        now = self._sequences[name]
        if sequence not in (None, now):
            raise CallError("stale_environment", f"{name} has been replaced, and its sequence is now {now}.")

    async def enter(self, name: str, sequence: int | None) -> tuple[ToolRunner, Jobs]:
        """Get what runs calls in an environment, and its jobs. A copy is made if need be."""
        self._require(name, sequence)
        if name == FOLDER:
            return self._agent.tool_runner, self._context.jobs
        if name not in self._copies:
            self._copies[name] = await self._copy(name)
        return self._copies[name].tool_runner, self._copies[name].jobs

    async def _copy(self, name: str) -> Scratch:
        scratch = Scratch(self._context, self._agent, name)
        filling = asyncio.ensure_future(asyncio.to_thread(scratch.fill))
        try:
            await asyncio.shield(filling)
        except BaseException as error:
            scratch.stop.set()
            await finish(asyncio.wait([filling]))  # the thread must not write to a folder that is being removed
            await finish(scratch.close())
            if isinstance(error, ToolError | OSError):
                raise CallError("environment_failed", f"{name} could not be set up. {describe(error)}") from error
            raise
        return scratch

    async def operate(self, given: Any) -> Any:
        """Serve the `environments` callback."""
        asked = checked(given, _Operation)
        if asked.operation == "list":
            return list(map(self._view, self._sequences))
        if asked.operation == "call" or asked.configuration:
            raise CallError("unsupported", "These environments have no methods and no configuration.")
        if asked.operation == "create":
            return self._create(asked.template, checked_name(asked.name))
        ref = _Ref(asked.environment) if isinstance(asked.environment, str) else asked.environment
        self._require(ref.name, ref.sequence)
        if asked.operation == "delete":
            return await self._delete(ref.name)
        if asked.operation == "setup":
            await self.enter(ref.name, None)
        return self._view(ref.name)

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
        self._state.record("environment_deleted", {"name": name, "sequence": self._sequences.pop(name)})
        if name == SCRATCH:  # there always is one
            self._declare(name)
        if scratch := self._copies.pop(name, None):
            await finish(scratch.close())
        return view

    def _view(self, name: str) -> Json:
        path = None
        if name == FOLDER:
            path = str(self._context.folder.root)
        elif name in self._copies:
            path = str(self._copies[name].folder.root)
        return {
            "name": name,
            "sequence": self._sequences[name],
            "template": FOLDER if name == FOLDER else SCRATCH,
            "state": "ready" if path else "declared",
            "path": path,
        }

    async def close(self) -> None:
        await asyncio.gather(*(scratch.close() for scratch in self._copies.values()))
