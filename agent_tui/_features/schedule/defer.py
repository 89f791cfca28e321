"""The defer tool, with which the model queues a call or a prompt."""

import json
import time
from functools import partial
from typing import Annotated, Any

from msgspec import Meta

from agent_tui._features.schedule import jobs
from agent_tui._features.schedule.adding import options_of
from agent_tui._features.schedule.queue import Queue
from agent_tui._features.schedule.rights import rights_of
from agent_tui._features.schedule.undo import queued
from agent_tui._features.schedule.when import FORMS, When, parse_when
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


def defer_tool(context: FeatureContext) -> Tool:
    def prepare(arguments: Defer) -> Action:
        tool = arguments.tool.strip()
        prompt = context.redacted(arguments.prompt.strip())
        if bool(tool) == bool(prompt):
            raise ToolError("Give either a tool with its arguments, or a prompt.")
        if tool in OF_THIS_SESSION:
            raise ToolError(f"{tool} cannot be deferred: a job runs in a session of its own.")
        when = parse_when(arguments.when, time.time())
        what = prompt or context.redacted(f"{tool} {json.dumps(arguments.arguments, ensure_ascii=False)}")

        async def run(output: Output) -> ToolOutcome:
            action = await _checked(context, tool, arguments.arguments) if tool else None
            job = jobs.ScheduledJob(
                folder=str(context.config.folder),
                when=when,
                options=options_of(context),
                prompt=prompt,
                action=action,
                rights=rights_of(context),
            )
            job = await in_thread(partial(Queue(context.config.home).add, job))
            due = when.shown(when.first)
            text = (
                f"Queued as {job.id} for {due}. It has not run, and runs only while the app is open or "
                "`agent-tui schedule tick` is run."
            )
            if action and action.asks:
                text += f" It needs approval ({action.asks}), so it will then wait in the user's inbox."
            output.write(text)
            return ToolOutcome(summary=f"{job.id}, due {due}", values=(queued(job),))

        intent = Intent(
            "defer",
            "write",
            one_line(f"{when.text}: {what}", 100),
            caution=_caution(prompt, when),
            target=tool or "prompt",
            summary=f"{when.text}, first at {when.shown(when.first)}:\n{what}",
            question="Queue this for later?",
        )
        return Action(intent, run, atomic=True)

    description = "Queue one tool call, or a prompt, for a later time. Policy is checked now, and again then."
    return define("defer", description, "write", Defer, prepare, on_demand=True)


async def _checked(context: FeatureContext, tool: str, arguments: dict[str, Any]) -> jobs.Action:
    """The call to store, with what policy says of it now. An invalid or denied one raises `ToolError`."""
    intent, decision = await context.check(tool, arguments)
    return jobs.Action(
        tool=tool,
        arguments=arguments,
        subject=context.redacted(intent.subject),
        target_state=intent.target_state,
        asks=decision.reason if decision.action == "ask" else "",
    )


def _caution(prompt: str, when: When) -> str | None:
    """Why queuing this needs the user's approval, if it does."""
    if prompt:
        return "it starts a turn that nobody watches"
    if when.repeats:
        return "it repeats until it is removed"
    return None
