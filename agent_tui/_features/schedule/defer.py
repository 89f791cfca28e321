"""defer."""

import json
import time
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from msgspec import Meta

from agent_tui._features.schedule import jobs
from agent_tui._features.schedule.queue import Queue
from agent_tui._features.schedule.rights import rights_of
from agent_tui._features.schedule.undo import queued
from agent_tui._features.schedule.when import FORMS, parse_when
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.interfaces import Action, Output, Tool, ToolOutcome
from agent_tui._protocol.text import one_line
from agent_tui._session.feature_context import FeatureContext
from agent_tui._system.threads import in_thread
from agent_tui._tools.define import Arguments, define

OF_THIS_SESSION = ("undo", "job", "retrieve", "stash", "show", "describe", "invoke", "skill", "defer")
"""Tools that mean nothing, or something else, in another session."""


class Defer(Arguments):
    when: Annotated[str, Meta(description=FORMS)]
    tool: Annotated[str, Meta(description="The tool to call then")] = ""
    arguments: dict[str, Any] = {}  # noqa: RUF012  (msgspec copies it)
    prompt: Annotated[str, Meta(description="In place of a tool: a whole task, for a session that knows no more")] = ""


def defer_tool(context: FeatureContext, options: Callable[[], dict[str, Any]]) -> Tool:
    """`options` gives those with which the job's session is to be opened."""

    def prepare(arguments: Defer) -> Action:
        tool, prompt = arguments.tool.strip(), context.redacted(arguments.prompt.strip())
        if bool(tool) == bool(prompt):
            raise ToolError("Give either a tool with its arguments, or a prompt.")
        if tool in OF_THIS_SESSION:
            raise ToolError(f"{tool} cannot be deferred: a job runs in a session of its own.")
        when = parse_when(arguments.when, time.time())
        what = prompt or context.redacted(f"{tool} {json.dumps(arguments.arguments, ensure_ascii=False)}")

        async def run(output: Output) -> ToolOutcome:
            action, waits = None, ""
            if tool:
                intent, decision = await context.check(tool, arguments.arguments)
                asks = decision.reason if decision.action == "ask" else ""
                action = jobs.Action(
                    tool, arguments.arguments, context.redacted(intent.subject), intent.target_state, asks
                )
                waits = f" It needs approval ({asks}), so it will then wait in the user's inbox." * bool(asks)
            job = jobs.ScheduledJob(str(context.config.folder), when, options(), prompt, action, rights_of(context))
            job = await in_thread(partial(Queue(context.config.home).add, job))
            due = when.shown(when.first)
            output.write(
                f"Queued as {job.id} for {due}. It has not run, and fires only while the app is open or "
                f"`agent-tui schedule tick` is run.{waits}"
            )
            return ToolOutcome(summary=f"{job.id}, due {due}", values=(queued(job),))

        caution = "it starts a turn that nobody watches" if prompt else "it repeats until it is removed" * when.repeats
        intent = Intent(
            "defer", "write", one_line(f"{when.text}: {what}", 100), caution=caution or None, target=tool or "prompt",
            summary=f"{when.text}, first at {when.shown(when.first)}:\n{what}", question="Queue this for later?",
        )  # fmt: skip
        return Action(intent, run, atomic=True)

    description = "Queue one tool call, or a prompt, for a later time. Policy is checked now, and again then."
    return define("defer", description, "write", Defer, prepare, on_demand=True)
