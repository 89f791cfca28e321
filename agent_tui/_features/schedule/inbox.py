"""/inbox: shows the card of each call that waits for an approval, and runs those that the user approves."""

from functools import partial

from agent_tui._agent.agent import ACTING
from agent_tui._agent.limits import TurnEnd
from agent_tui._features.schedule.job_session import make_call, queue_sequel
from agent_tui._features.schedule.jobs import KEPT_CHARACTERS, Action, Run, ScheduledJob
from agent_tui._features.schedule.queue import Queue
from agent_tui._features.schedule.rights import confined_agent
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Notice
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.responses import Perform


def inbox(context: FeatureContext, name: str) -> Perform | Notice:
    """Go through this folder's waiting calls, or only the one with this name."""
    queue = Queue(context.config.home)
    jobs = [queue.get(name)] if name else queue.jobs()
    waiting = [job for job in jobs if job.state == "waiting"]
    ours = [job for job in waiting if job.folder == str(context.config.folder)]
    if not ours:
        text = "No call waits for an approval here."
        if waiting:
            folders = dict.fromkeys(job.folder for job in waiting)
            text += f" Some do in {', '.join(folders)}."
        return Notice(text)
    if not context.attended:
        raise UsageError("There is nobody to ask. `agent-tui schedule approve ID` runs a call of the inbox.")
    return Perform(f"/inbox {name}".strip(), partial(_ask_all, context, queue, ours))


async def _ask_all(context: FeatureContext, queue: Queue, jobs: list[ScheduledJob]) -> TurnEnd:
    for job in jobs:
        assert job.action and job.rights
        try:
            acting = ACTING.set(confined_agent(context, job, job.rights))
        except UsageError as error:
            context.emit(Notice(str(error), "warning"))
            continue
        try:
            with queue.claimed(job) as ours:
                if ours:
                    await _ask(context, queue, job, job.action)
        finally:
            ACTING.reset(acting)
    return TurnEnd("end")


async def _ask(context: FeatureContext, queue: Queue, job: ScheduledJob, action: Action) -> None:
    """Make one call, with its card. It stays in the inbox if it is stopped there, or denied by this session."""
    results = context.store.results
    known = len(results)
    try:
        await make_call(context, action, "returned")
    finally:
        # A call that is cancelled returns nothing, so its result is read from the store.
        result = next(results.scan(backwards=True)).result if len(results) > known else None
        if result is None or result.status in ("skipped", "denied"):
            queue.put_back(job)
        elif result.status == "declined":
            queue.finish(job, Run("failed", "You declined it.", context.session_id))
        else:
            output = context.store.seen(result.evidence)
            queue.finish(job, Run("done" if result.ok else "failed", output[:KEPT_CHARACTERS], context.session_id))
            if result.status in ("ok", "failed"):
                queue_sequel(queue, job, output)
