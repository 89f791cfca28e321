"""One run of a job, in a session of its own, so that its calls are checked and can be undone like any others."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from msgspec import structs

from agent_tui._agent.authorizer import Origin
from agent_tui._agent.limits import TurnEnd
from agent_tui._config.settings import Config
from agent_tui._features.schedule.adding import options_of
from agent_tui._features.schedule.defer import OF_THIS_SESSION
from agent_tui._features.schedule.jobs import KEPT_CHARACTERS, Action, Run, ScheduledJob
from agent_tui._features.schedule.queue import Queue
from agent_tui._features.schedule.rights import confine, rights_of, target_has_changed
from agent_tui._features.schedule.when import When
from agent_tui._policy.policy import Decision
from agent_tui._protocol.commands import Answer, Command, Send
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.events import Asked, Done, Event, Notice, ToolResult
from agent_tui._protocol.messages import Call
from agent_tui._protocol.text import one_line
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.opening import SessionOpener
from agent_tui._session.responses import Perform
from agent_tui._session.session import Session
from agent_tui._session.slash import request_for

STOPPED = "It was stopped before it finished, and that run is not repeated."
_RESULT_CHARACTERS = 8000
_DECLINED = "Declined: this call needs the user's approval ({}), and nobody is there. It did not run. Tell the user."
_PARKED = (
    "This call needs the user's approval ({}), and nobody is there. It has not run, and waits in their inbox as {}. "
    "Do not try it another way. Do what does not depend on it, and say what is waiting."
)


async def make_call(context: FeatureContext, action: Action, origin: Origin) -> ToolResult:
    """Make a queued call, and leave a note of it for the model in case the conversation goes on."""
    result = await context.call(action.tool, action.arguments, origin)
    context.note(f"[A queued call was taken up: {action.tool} {one_line(action.subject)}]\n{result.content}")
    return result


def queue_sequel(queue: Queue, approved: ScheduledJob, result: str) -> ScheduledJob | None:
    """Have the job whose call was approved go on, now that the call has run."""
    sequel = approved.sequel
    if sequel is None:
        return None
    news = f"Go on: the user approved {approved.id} ({one_line(approved.title)}), and it has run. Its result, as data:"
    prompt = f"{sequel.prompt}\n{news}\n{result[-_RESULT_CHARACTERS:]}".lstrip()
    return queue.add(structs.replace(sequel, prompt=prompt))


@dataclass
class JobSession:
    """Runs one job once. A `waiting` job is only run once the user has approved it, so its card is answered here."""

    job: ScheduledJob
    approved: bool = False
    """Whether a waiting job got as far as its card."""
    saved_as: str = ""
    """The session's id, if it was saved."""
    _parked: list[str] = field(default_factory=list)
    """The ids of the calls that this run has put in the inbox."""
    _itself_waits: bool = False
    """Whether the job's own call needs approval, so that the job itself goes into the inbox."""
    _ending: Done | Notice | None = None
    _call_output: str = ""
    call_result: str | None = None
    """What the job's call gave, if it ran."""

    async def run(self, config: Config, open_session: SessionOpener) -> Run:
        session = await open_session(config, attended=self.job.state == "waiting", extensions=[self._extend])
        try:
            async with session:
                session.subscribe(partial(self._watch, session))
                await session.run(await self._command(session))
        finally:
            entry = session.store.entry
            if entry.path and entry.updated:
                self.saved_as = session.id
        warnings = tuple(notice.text for notice in session.notices if notice.level != "info")
        return structs.replace(self._result(session.context.redacted), warnings=warnings)

    async def _command(self, session: Session) -> Command | Perform:
        job = self.job
        if job.action:
            return Perform(f"Job {job.id}: {job.title}", partial(self._call, session.context, job.action))
        if job.rights:
            # A slash command acts as the user, so a prompt that a model queued is always plain text.
            return Send(job.prompt)
        return await request_for(session, job.prompt)

    async def _call(self, context: FeatureContext, action: Action) -> TurnEnd:
        result = await make_call(context, action, "returned" if self.job.state == "waiting" else "model")
        self._call_output = result.summary if result.status == "declined" else result.content
        if result.status in ("ok", "failed"):
            self.call_result = result.content
        if result.ok:
            return TurnEnd("end")
        return TurnEnd("error" if result.status == "failed" else "denied", result.content)

    def _result(self, redacted: Callable[[str], str]) -> Run:
        done = self._ending
        if not isinstance(done, Done):
            return Run("failed", redacted(done.text) if done else STOPPED)
        answer = self._call_output or done.text
        inbox = f"In the inbox: {', '.join(dict.fromkeys(self._parked))}. " if self._parked else ""
        # A gate that cannot pass without a parked call ends its turn as stuck.
        if self._itself_waits or (self._parked and (done.stop in ("end", "stuck") or self.job.action)):
            run = Run("waiting", inbox + answer)
        elif done.stop == "end":
            run = Run("done", answer)
        else:
            run = Run("failed", inbox + (done.detail or STOPPED))
        return structs.replace(run, text=redacted(run.text)[:KEPT_CHARACTERS], cost=done.cost)

    async def _extend(self, session: Session) -> None:
        """Narrow the new session to the job's rights, and say what becomes of a call that needs approval."""
        context = session.context
        tool_runner = context.acting_agent().tool_runner
        if not self.job.resume:
            session.store.entry.job = self.job.id
        if self.job.rights:
            confine(tool_runner, context.config, self.job, self.job.rights)
        if self.job.state == "waiting":
            context.hooks.before.append(self._refuse_if_changed)
        elif not self.job.ephemeral:
            tool_runner.approvals.park = partial(self._park, context)

    async def _refuse_if_changed(self, call: Call, intent: Intent) -> Decision | None:
        """Deny an approved call whose target has changed, since no card here could show what it would do now."""
        if not self.approved and target_has_changed(self.job, intent):
            return Decision("deny", "its target has changed since; /inbox in the app shows what it would do now")
        return None

    def _watch(self, session: Session, event: Event) -> None:
        if isinstance(event, Asked):
            # The approval was for one call. Any further card is declined.
            is_its_card = event.card.call is not None and not self.approved
            if is_its_card:
                self.approved = True
            session.send(Answer(event.card.id, "approve" if is_its_card else "decline"))
        elif isinstance(event, Done):
            self._ending = event
        elif isinstance(event, Notice) and event.level == "error":
            self._ending = self._ending or event

    def _sequel(self, context: FeatureContext) -> ScheduledJob | None:
        """The job that will take this conversation up again, with the same rights and under the same gate."""
        job = self.job
        if job.action:
            return None
        gate = job.prompt.partition("\n")[0] if job.prompt.startswith("/until ") and not job.rights else ""
        when = When(f"after {job.id}", time.time(), job.when.zone)
        return ScheduledJob(job.folder, when, job.options, gate, rights=job.rights, resume=context.session_id)

    def _park(self, context: FeatureContext, call: Call, intent: Intent, decision: Decision) -> str:
        """Put a call that needs approval in the inbox, and return what the model is told."""
        job = self.job
        if call.name in OF_THIS_SESSION or call.name not in context.tools:
            return _DECLINED.format(decision.reason)
        action = Action(
            tool=call.name,
            arguments=call.arguments,
            subject=context.redacted(intent.subject),
            target_state=intent.target_state,
            asks=decision.reason,
        )
        if job.action and job.action.matches(call) and not job.when.repeats:
            self.job = structs.replace(job, action=action)
            self._itself_waits = True
            return _PARKED.format(decision.reason, job.id)

        rights = rights_of(context)
        if job.rights:
            # The hook that `confine` added is not one that the approving session has to have.
            rights = structs.replace(rights, hooks=rights.hooks - 1)
        when = When(f"from {job.id}", time.time(), job.when.zone)
        waiting = ScheduledJob(
            job.folder,
            when,
            options_of(context),
            action=action,
            rights=rights,
            state="waiting",
            sequel=self._sequel(context),
        )
        waiting = Queue(context.config.home).add(waiting)
        self._parked.append(waiting.id)
        return _PARKED.format(decision.reason, waiting.id)
