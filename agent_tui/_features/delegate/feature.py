"""Attaches the delegate tool, and the slash commands /delegate and /agents."""

import asyncio
import re
from functools import partial

from msgspec import Struct, structs

from agent_tui._agent.context.listing import listing
from agent_tui._agent.limits import TurnEnd
from agent_tui._features.delegate.roles import Roles, read_role, roles_of
from agent_tui._features.delegate.tool import delegate_tool
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Notice
from agent_tui._protocol.text import one_line
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.responses import Perform, leading_options

_HOW = (
    "Where a task fits one of these roles, hand it to a child agent: "
    'invoke(name="delegate", arguments={"role": NAME, "tasks": [TASK]}).'
)
_BELONGS_TOGETHER = re.compile(
    "|".join(
        [
            r"^(?:\t| {2})\s*\S",  # an indented line
            r"[:{,\\][ \t\r]*\n\s*\S",  # a line that leads on to the next
            r"^(?:```|[>$#] |@@|E {2})",  # a fence, a quotation, a prompt, a diff
            r"^\S+[:(]\d+[:,)]",  # a compiler's FILE:LINE
            r"^(?:[\w.]*(?:Error|Exception|error|warning|panic)\b[:\[]|FAILED |ERROR |npm (?:ERR|error))",
        ]
    ),
    re.MULTILINE,
)


class Delegation(Struct, frozen=True):
    """The options of /delegate."""

    role: str = ""
    model: str = ""
    read_only: bool = False


def delegate(context: FeatureContext, tasks: list[str], how: Delegation) -> Perform:
    """Prepare a turn in which a child agent works on each task."""
    if not tasks:
        raise UsageError("Write a task after /delegate, or several, one to a line.")
    if not context.config.settings.children.depth:
        raise UsageError("Child agents are turned off (the setting children.depth).")

    async def work() -> TurnEnd:
        result = await context.call("delegate", {"tasks": tasks, **structs.asdict(how)}, "user")
        children = [child for child in context.subagents.children if child.agent.depth == 1]
        if not children:
            return TurnEnd("denied" if result.status in ("denied", "declined") else "error", result.content.strip())
        context.report(result.content)
        if result.ok and all(child.state == "done" for child in children):
            return TurnEnd("end")
        if spent := context.overspent():
            return TurnEnd("budget", spent.detail)  # with no top-up, which would start every task again
        return TurnEnd("error", "Not every child finished.")

    return Perform("\n".join(["/delegate", *tasks]), work)


def _tasks_in(text: str) -> list[str]:
    """One task for each line, unless the lines belong together, as those of a traceback or of pasted code do."""
    if _BELONGS_TOGETHER.search(text):
        return [text]
    return [line.strip() for line in text.splitlines() if line.strip()]


def _delegate(context: FeatureContext, argument: str) -> Perform:
    how, tasks = leading_options(argument, Delegation)
    return delegate(context, _tasks_in(tasks), how)


def _agents(context: FeatureContext, _: str) -> Notice:
    lines = []
    roles = roles_of(context)
    for name in roles.files:
        try:
            lines.append(f"{name}: {one_line(read_role(context, name).description) or 'no description'}")
        except UsageError as error:
            lines.append(f"{name}: {error}")
    lines += [f"Left out: {why}" for why in roles.problems.values()]
    return Notice("\n".join(lines) or "There are no roles. Each is a Markdown file in .agent-tui/agents/.")


def _list_in_prompt(context: FeatureContext, roles: Roles) -> None:
    """List the roles that have a description in the system prompt, so that the model can choose one."""
    descriptions = {name: file.description for name, file in roles.files.items() if file.description}
    if descriptions and not context.policy.refusal("delegate", "read"):
        listed = listing(descriptions, context.main_model.facts.window, "which describe names")
        context.prompt.append(context.redacted(f"{_HOW}\n{listed}"))


async def attach(context: FeatureContext) -> None:
    roles = await asyncio.to_thread(roles_of, context)
    context.share(roles)
    context.warn_at_start([Notice(f"A role was left out. {why}", "warning") for why in roles.problems.values()])
    if context.config.settings.children.depth:
        context.add_tool(delegate_tool(context, roles))
        _list_in_prompt(context, roles)
    context.add_command(
        "delegate", "[--role NAME] TASK", "Hand tasks to child agents, one to a line", partial(_delegate, context)
    )
    context.add_command("agents", "", "List the roles for child agents", partial(_agents, context))
