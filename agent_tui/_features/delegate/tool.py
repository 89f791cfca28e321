"""delegate: the model starts child agents."""

import asyncio
from dataclasses import dataclass, field
from typing import Annotated
from weakref import WeakKeyDictionary

from msgspec import Meta

from agent_tui._agent.agent import Agent
from agent_tui._agent.context.units import clipped
from agent_tui._agent.loop import Loop
from agent_tui._agent.subagents import Child, Subagents, SubagentSpec
from agent_tui._features.delegate.roles import Role, read_role, role_files
from agent_tui._protocol.changes import listed
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.interfaces import Action, Output, Tool, ToolOutcome
from agent_tui._protocol.text import count, one_line
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.progress import descendants, tree
from agent_tui._system.threads import stop_all
from agent_tui._tools.define import Arguments, define

_NOTE_CHARACTERS, _NAMED = 24_000, 20
_DESCRIPTION = (
    "Hand tasks to child agents, which run at the same time, each in a fresh context with your tools. They know "
    "nothing of this conversation, so make each task complete, and give no two the same file."
)


class Delegate(Arguments):
    tasks: Annotated[list[Annotated[str, Meta(min_length=1)]], Meta(min_length=1, description="One for each child")]
    role: str = ""
    model: Annotated[str, Meta(description="PROVIDER/NAME, if not your own")] = ""
    read_only: bool = False
    background: Annotated[bool, Meta(description="Go on at once; their answers reach you when they are ready")] = False


@dataclass
class _Background:
    """One agent's children that it does not wait for. Its turn does not end before they have, unless it is stopped."""

    context: FeatureContext
    running: list[asyncio.Task[str]] = field(default_factory=list)

    def joined(self, loop: Loop) -> "_Background":
        loop.between.append(self.deliver)
        loop.at_end.append(self.wait)
        loop.closing.append(self.stop)
        return self

    def deliver(self) -> None:
        for task in [task for task in self.running if task.done()]:
            self.running.remove(task)
            self.context.note(
                f"[Your children in the background have ended.]\n{clipped(task.result(), _NOTE_CHARACTERS)}"
            )

    async def wait(self) -> bool:
        if self.running:
            await asyncio.wait(self.running, return_when=asyncio.FIRST_COMPLETED)
        return bool(self.running)

    async def stop(self) -> None:
        running, self.running = self.running, []
        await stop_all(running)
        if any(task.cancelled() for task in running):
            self.context.note("[Your children in the background were stopped with the turn.]")


def account(subagents: Subagents, child: Child) -> str:
    """What the record shows, and then what it said."""
    effects = [effect for each, _ in descendants(subagents, [child]) for effect in each.effects]
    result = child.result
    facts = ["finished" if child.state == "done" else f"did not finish ({result and (result.detail or result.stop)})"]
    facts.append(listed((entry.original for effect in effects for entry in effect.entries.values()), _NAMED))
    return f"[{child.agent.id} {'; '.join(facts + child.refused[:3])}]\n{result.text if result else ''}".strip()


def delegate_tool(context: FeatureContext, subagents: Subagents) -> Tool:
    backgrounds = WeakKeyDictionary[Agent, _Background]()

    def prepare(arguments: Delegate) -> Action:
        role = read_role(context, arguments.role) if arguments.role else Role()
        model, provider = arguments.model or role.model, context.model.name.partition("/")[0]
        foreign = "/" in model and model.partition("/")[0] != provider
        children: list[Child] = []

        async def work() -> str:
            with tree(context, subagents, "Child agents", lambda: children):
                tasks = [asyncio.create_task(c.run(task)) for c, task in zip(children, arguments.tasks, strict=True)]
                try:
                    await asyncio.wait(tasks)
                finally:
                    await stop_all(tasks)
            return "\n\n".join(account(subagents, child) for child in children)

        async def run(output: Output) -> ToolOutcome:
            subagents.require_room(len(arguments.tasks))
            for task in arguments.tasks:
                title = f"{arguments.role}: {task}" if arguments.role else task
                brief = SubagentSpec(title, role.persona, model, role.tools, arguments.read_only or role.read_only)
                children.append(await subagents.spawn(brief))
            names = ", ".join(child.agent.id for child in children)
            if arguments.background:
                if (agent := context.agent) not in backgrounds:
                    backgrounds[agent] = _Background(context).joined(agent.loop)
                backgrounds[agent].running.append(asyncio.create_task(work()))
                output.write(f"Started {names}. When you have nothing else to do, end your reply to wait for them.")
                return ToolOutcome(summary="in the background")
            output.write(await work())
            done = sum(child.state == "done" for child in children)
            return ToolOutcome(done > 0, f"{done} of {len(children)} finished")

        many = len(arguments.tasks) > 1
        intent = Intent(
            "delegate",
            "read",
            count(len(arguments.tasks), "task") if many else one_line(arguments.tasks[0], 100),
            summary="\n".join(one_line(task) for task in arguments.tasks),
            caution=f"it sends your files to another provider, as {model}" if foreign else None,
            question=f"Start child agents on {model}?" * foreign,
            target=model,
        )
        return Action(intent, run)

    roles = ", ".join(role_files(context))
    return define("delegate", _DESCRIPTION + f" Roles: {roles}." * bool(roles), "read", Delegate, prepare, True)
