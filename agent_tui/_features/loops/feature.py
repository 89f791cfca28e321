"""The slash command /loop."""

from functools import partial

from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.responses import SlashResult


def _loop(context: FeatureContext, argument: str) -> SlashResult:
    from agent_tui._features.loops.slash import respond  # most sessions run no loop

    return respond(context, argument)


async def attach(context: FeatureContext) -> None:
    usage = "[NAME|--gate COMMAND TASK]"
    context.add_command("loop", usage, "Work on a copy until a check passes, then review", partial(_loop, context))
