"""The inbox, in a session with somebody to ask: each waiting call gets its card."""

from functools import partial

from agent_tui._agent.agent import ACTING
from agent_tui._agent.limits import TurnEnd
from agent_tui._features.schedule.job_session import make_call
from agent_tui._features.schedule.jobs import Action, Run, ScheduledJob
from agent_tui._features.schedule.queue import Queue
from agent_tui._features.schedule.rights import stand_in
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Notice
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.responses import Perform


def inbox(context: FeatureContext, name: str) -> Perform | Notice:
    queue, here = Queue(context.config.home), str(context.config.folder)
    waiting = [job for job in ([queue.get(name)] if name else queue.jobs()) if job.state == "waiting"]
    if not (ours := [job for job in waiting if job.folder == here]):
        folders = ", ".join(dict.fromkeys(job.folder for job in waiting))
        return Notice("No call waits for an approval here." + f" Some do in {folders}." * bool(folders))
    if not context.attended:
        raise UsageError("There is nobody to ask. `agent-tui schedule approve ID` runs a call of the inbox.")
    return Perform(f"/inbox {name}".strip(), partial(_ask_all, context, queue, ours))


async def _ask_all(context: FeatureContext, queue: Queue, jobs: list[ScheduledJob]) -> TurnEnd:
    for job in jobs:
        assert job.action and job.rights
        try:
            acting = ACTING.set(stand_in(context.main, context.config, job, job.rights))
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
    """One that is stopped at its card, or that this session's policy denies, stays in the inbox."""
    known = len(results := context.store.results)
    try:
        await make_call(context, action, "returned")
    finally:
        result = next(results.scan(backwards=True)).result if len(results) > known else None
        if result is None or result.status in ("skipped", "denied"):
            queue.put_back(job)
        elif result.status == "declined":
            queue.finish(job, Run("failed", "You declined it.", context.session_id))
        else:
            said = context.store.seen(result.evidence)[:500]
            queue.finish(job, Run("done" if result.ok else "failed", said, context.session_id))
