"""Attaches scheduling to a session: the defer tool, /schedule, /inbox, and polling for due jobs."""

import time
from functools import partial

from agent_tui._features.schedule.adding import new_job, options_of
from agent_tui._features.schedule.defer import defer_tool
from agent_tui._features.schedule.polling import start_polling
from agent_tui._features.schedule.queue import Queue
from agent_tui._features.schedule.when import split_when
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Notice
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.responses import Response

_USAGE = "[add WHEN PROMPT | remove ID]"
_MOST_LISTED = 30


async def attach(context: FeatureContext) -> None:
    if not context.config.start.ephemeral:
        context.add_tool(defer_tool(context))
    context.add_command("schedule", _USAGE, "List, add or remove later jobs", partial(_schedule, context))
    context.add_command("inbox", "[ID]", "Answer the calls that jobs left waiting", partial(_inbox, context))
    context.on_start(partial(start_polling, context))


def _inbox(context: FeatureContext, argument: str) -> Response:
    from agent_tui._features.schedule.inbox import inbox

    return inbox(context, argument.strip())


def _schedule(context: FeatureContext, argument: str) -> Notice:
    if not context.attended:
        raise UsageError("/schedule is for the app and plain mode. Use `agent-tui schedule`.")
    config = context.config
    queue = Queue(config.home)
    match argument.split(maxsplit=1):
        case [] | ["list", *_]:
            return Notice(_listing(context, queue))
        case ["remove", name]:
            return Notice(f"Removed {queue.remove(name).id}.")
        case ["add", text]:
            when, prompt = split_when(text, time.time())
            job = new_job(config.folder, when, prompt, options_of(context), ephemeral=config.start.ephemeral)
            return Notice(f"Added {queue.add(job).line()}")
    raise UsageError(f"Write /schedule {_USAGE}.")


def _listing(context: FeatureContext, queue: Queue) -> str:
    jobs = queue.jobs()
    if not jobs:
        return "There are no jobs. /schedule add 30m PROMPT adds one."
    lines = []
    for job in jobs[:_MOST_LISTED]:
        lines.append(job.line() + job.place(seen_from=context.config.folder))
        if job.last:
            lines.append(f"  last run: {job.outcome()}")
    if len(jobs) > _MOST_LISTED:
        lines.append(f"`agent-tui schedule list` has {len(jobs) - _MOST_LISTED} more.")
    return "\n".join(lines)
