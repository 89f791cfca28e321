"""Attaches recurse to a session: its tool, and /recurse."""

from functools import partial

from agent_tui._features.recurse.tool import Options, Recursing, recurse_tool
from agent_tui._protocol.errors import UsageError
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.responses import Perform, leading_options


async def attach(context: FeatureContext) -> None:
    context.add_tool(recurse_tool(context, context.subagents))
    context.add_command(
        "recurse",
        "[--file FILE] TASK",
        "Split a big task among agents, and verify the whole",
        partial(_recurse, context),
    )


def _recurse(context: FeatureContext, argument: str) -> Perform:
    options, task = leading_options(argument, Options)
    if not task.strip():
        raise UsageError("Write /recurse TASK, such as /recurse --count 3 Review each package for unused code.")
    return Perform(f"/recurse {argument}", Recursing(context, context.subagents, options.job(task)).turn)
