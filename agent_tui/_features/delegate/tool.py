"""The delegate tool, with which a model starts child agents."""

import asyncio
from collections.abc import Coroutine
from typing import Annotated, Any

from msgspec import Meta

from agent_tui._agent.context.units import clipped
from agent_tui._agent.subagents import Child, Subagents, SubagentSpec
from agent_tui._features.delegate.roles import Role, Roles, read_role
from agent_tui._protocol.changes import listed
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.interfaces import Action, Output, Tool, ToolOutcome
from agent_tui._protocol.text import count, one_line
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.progress import descendants, tree
from agent_tui._system.threads import stop_all
from agent_tui._tools.define import Arguments, define

_NOTE_CHARACTERS = 24_000
_NAMED_FILES = 20
_NAMED_REFUSALS = 3
_DESCRIPTION = (
    "Hand tasks to child agents, which run at the same time, each in a fresh context with your tools. They know "
    "nothing of this conversation, so make each task complete, and give no two the same file."
)


# It has no docstring, which would become part of the schema that the model gets.
class Delegate(Arguments):
    tasks: Annotated[list[Annotated[str, Meta(min_length=1)]], Meta(min_length=1, description="One for each child")]
    role: str = ""
    model: Annotated[str, Meta(description="PROVIDER/NAME, if not your own")] = ""
    read_only: bool = False
    background: Annotated[bool, Meta(description="Go on at once; their answers reach you when they are ready")] = False


class _Background:
    """The children that the acting agent does not wait for. Its turn lasts until they end, unless it is stopped."""

    def __init__(self, context: FeatureContext) -> None:
        self._context = context
        self._running: list[asyncio.Task[str]] = []
        context.between_steps(self._deliver)
        context.when_model_finishes(self._wait)
        context.when_turn_closes(self._stop)

    def start(self, work: Coroutine[Any, Any, str]) -> None:
        """Start work whose result is told to the agent when it is ready."""
        self._running.append(asyncio.create_task(work))

    def _deliver(self) -> None:
        finished = [task for task in self._running if task.done()]
        for task in finished:
            self._running.remove(task)
            answers = clipped(task.result(), _NOTE_CHARACTERS)
            self._context.note(f"[Your children in the background have ended.]\n{answers}")

    async def _wait(self) -> bool:
        """Wait for the next result, and return whether there is one for the agent to go on with."""
        if self._running:
            await asyncio.wait(self._running, return_when=asyncio.FIRST_COMPLETED)
        return bool(self._running)

    async def _stop(self) -> None:
        running = self._running
        self._running = []
        await stop_all(running)
        if any(task.cancelled() for task in running):
            self._context.note("[Your children in the background were stopped with the turn.]")


def delegate_tool(context: FeatureContext, roles: Roles) -> Tool:
    """Make the tool. The main agent and its children all share it."""
    backgrounds: dict[str, _Background] = {}

    def prepare(arguments: Delegate) -> Action:
        role = read_role(context, arguments.role) if arguments.role else Role()
        model = arguments.model or role.model

        async def run(output: Output) -> ToolOutcome:
            children = await _spawn(context.subagents, arguments, role, model)
            work = _run_all(context, children, arguments.tasks)
            if arguments.background:
                if context.agent_id not in backgrounds:
                    backgrounds[context.agent_id] = _Background(context)
                backgrounds[context.agent_id].start(work)
                names = ", ".join(child.agent.id for child in children)
                output.write(f"Started {names}. When you have nothing else to do, end your reply to wait for them.")
                return ToolOutcome(summary="in the background")
            output.write(await work)
            done = [child for child in children if child.state == "done"]
            return ToolOutcome(bool(done), f"{len(done)} of {len(children)} finished")

        return Action(_intent(arguments.tasks, model, context.model.name), run)

    description = _DESCRIPTION
    if roles.files:
        description += f" Roles: {', '.join(roles.files)}."
    return define("delegate", description, "read", Delegate, prepare, on_demand=True)


def _intent(tasks: list[str], model: str, own_model: str) -> Intent:
    """Describe the call for policy. It asks only if the children would run on another provider."""
    is_foreign = "/" in model and model.partition("/")[0] != own_model.partition("/")[0]
    return Intent(
        "delegate",
        "read",
        count(len(tasks), "task") if len(tasks) > 1 else one_line(tasks[0], 100),
        summary="\n".join(one_line(task) for task in tasks),
        caution=f"it sends your files to another provider, as {model}" if is_foreign else None,
        question=f"Start child agents on {model}?" if is_foreign else "",
        target=model,
    )


async def _spawn(subagents: Subagents, arguments: Delegate, role: Role, model: str) -> list[Child]:
    subagents.require_room(len(arguments.tasks))
    children = []
    for task in arguments.tasks:
        spec = SubagentSpec(
            f"{arguments.role}: {task}" if arguments.role else task,
            persona=role.persona,
            model=model,
            tools=role.tools,
            read_only=arguments.read_only or role.read_only,
        )
        children.append(await subagents.spawn(spec))
    return children


async def _run_all(context: FeatureContext, children: list[Child], tasks: list[str]) -> str:
    """Run the children at the same time, and return what their parent is told."""
    with tree(context, context.subagents, "Child agents", lambda: children):
        running = [asyncio.create_task(child.run(task)) for child, task in zip(children, tasks, strict=True)]
        try:
            await asyncio.wait(running)
        finally:
            await stop_all(running)
    return "\n\n".join(_account(context.subagents, child) for child in children)


def _account(subagents: Subagents, child: Child) -> str:
    """Report on a child: a line on what the record shows, and then what it said."""
    result = child.result
    why = (result.detail or result.stop) if result else "no answer"
    ending = "finished" if child.state == "done" else f"did not finish ({why})"
    effects = [effect for each, _ in descendants(subagents, [child]) for effect in each.effects]
    changes = [entry.original for effect in effects for entry in effect.entries.values()]
    facts = [ending, listed(changes, _NAMED_FILES), *child.refused[:_NAMED_REFUSALS]]
    said = result.text if result else ""
    return f"[{child.agent.id} {'; '.join(facts)}]\n{said}".strip()
