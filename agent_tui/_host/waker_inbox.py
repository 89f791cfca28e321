"""The inbox, in a session with somebody to ask: each waiting call gets its card."""

from functools import partial

from agent_tui._host.responses import Perform
from agent_tui._host.session import Halt, Session
from agent_tui._host.waker import make_call
from agent_tui._kit.agent import ACTING
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Notice
from agent_tui._schedule.jobs import Action, Job, Run
from agent_tui._schedule.queue import Queue
from agent_tui._schedule.rights import stand_in


def inbox(session: Session, name: str) -> Perform | Notice:
    queue, here = Queue(session.config.home), str(session.config.folder)
    waiting = [job for job in ([queue.get(name)] if name else queue.jobs()) if job.state == "waiting"]
    if not (ours := [job for job in waiting if job.folder == here]):
        folders = ", ".join(dict.fromkeys(job.folder for job in waiting))
        return Notice("No call waits for an approval here." + f" Some do in {folders}." * bool(folders))
    if not session.kit.attended:
        raise UsageError("There is nobody to ask. `agent-tui schedule approve ID` runs a call of the inbox.")
    return Perform(f"/inbox {name}".strip(), partial(_ask_all, session, queue, ours))


async def _ask_all(session: Session, queue: Queue, jobs: list[Job]) -> Halt:
    for job in jobs:
        assert job.action and job.rights
        try:
            acting = ACTING.set(stand_in(session.kit.main, session.config, job, job.rights))
        except UsageError as error:
            session.archive.journal.emit(Notice(str(error), "warning"))
            continue
        try:
            with queue.claimed(job) as ours:
                if ours:
                    await _ask(session, queue, job, job.action)
        finally:
            ACTING.reset(acting)
    return Halt("end")


async def _ask(session: Session, queue: Queue, job: Job, action: Action) -> None:
    """One that is stopped at its card, or that this session's policy denies, stays in the inbox."""
    known = len(results := session.archive.results)
    try:
        await make_call(session, action, "returned")
    finally:
        result = next(results.scan(backwards=True)).result if len(results) > known else None
        if result is None or result.status in ("skipped", "denied"):
            queue.put_back(job)
        elif result.status == "declined":
            queue.finish(job, Run("failed", "You declined it.", session.id))
        else:
            said = session.archive.seen(result.evidence)[:500]
            queue.finish(job, Run("done" if result.ok else "failed", said, session.id))
