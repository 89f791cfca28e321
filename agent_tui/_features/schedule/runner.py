"""Firing jobs. Each gets a session of its own, so it takes the one route and can be undone."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from msgspec import structs

from agent_tui._agent.authorizer import Origin
from agent_tui._config.home import Home
from agent_tui._config.settings import Config, Start, load_config
from agent_tui._features.schedule.adding import options_of
from agent_tui._features.schedule.defer import OF_THIS_SESSION
from agent_tui._features.schedule.jobs import Action, Run, ScheduledJob
from agent_tui._features.schedule.queue import Queue
from agent_tui._features.schedule.rights import NARROWING, confine, confined, has_moved_on, narrowed, rights_of
from agent_tui._features.schedule.when import When
from agent_tui._policy.policy import Decision
from agent_tui._protocol.commands import Answer, Send
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import AgentError, UsageError, describe
from agent_tui._protocol.events import Asked, Done, Event, Notice, ToolResult
from agent_tui._protocol.extension import Extension
from agent_tui._protocol.messages import Call
from agent_tui._protocol.text import one_line
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.responses import Perform
from agent_tui._session.session import Session, TurnEnd
from agent_tui._session.slash import request_for
from agent_tui._system.threads import finish

_KEPT_CHARACTERS = 500
_STOPPED = "It was stopped before it finished, and that run is not repeated."
_DECLINED = "Declined: this call needs the user's approval ({}), and nobody is there. It did not run. Tell the user."
_PARKED = (
    "This call needs the user's approval ({}), and nobody is there. It has not run, and waits in their inbox as {}. "
    "Do not try it another way. Do what does not depend on it, and say what is waiting."
)


async def tick(
    home: Home, options: dict[str, Any] | None = None, extensions: Sequence[Extension] = ()
) -> AsyncIterator[ScheduledJob]:
    """Fire what is due, one after another, and yield each job as it is afterwards.

    `options` narrow every job's rights and bounds, and otherwise only fill in what a job leaves open.
    A program's `extensions` cannot be stored, so it gives them again.
    """
    for job in [job for job in await asyncio.to_thread(Queue(home).jobs) if job.is_due]:
        if fired := await _fire(home, job, options or {}, extensions):
            yield fired


async def approve(home: Home, name: str, extensions: Sequence[Extension] = ()) -> ScheduledJob:
    """Run a call of the inbox, as one that the user has approved."""
    if (job := Queue(home).get(name)).state != "waiting" or not (fired := await _fire(home, job, {}, extensions)):
        raise UsageError(f"{job.id} is not waiting for an approval.")
    return fired


async def _fire(
    home: Home, job: ScheduledJob, options: dict[str, Any], extensions: Sequence[Extension]
) -> ScheduledJob | None:
    """None where another waker was first."""
    queue, firing = Queue(home), _Firing(job)
    with queue.claimed(job) as ours:
        if not ours:
            return None
        run = Run("failed", _STOPPED)
        try:
            run = await firing.run(replace(_config(home, job, options), extensions=tuple(extensions)))
        except Exception as error:
            run = Run("failed", describe(error))
        finally:
            if job.state == "waiting" and not firing.approved:
                queue.put_back(job)
            else:
                ended = queue.finish(firing.job, structs.replace(run, session=firing.saved_as, ended=time.time()))
    if job.state == "waiting" and not firing.approved:
        raise AgentError(f"{job.id} did not run, and is still in the inbox. {run.text}")
    return ended


def _config(home: Home, job: ScheduledJob, options: dict[str, Any]) -> Config:
    if not (folder := Path(job.folder)).is_dir():
        raise UsageError(f"Its folder {folder} is gone.")
    theirs = (*NARROWING, *(("model", "base_url") if "model" in job.options else ()))
    given = {name: value for name, value in options.items() if name not in theirs} | job.options
    config = load_config(home, folder, given, Start(resume=job.resume, ephemeral=job.ephemeral))
    config = replace(config, settings=narrowed(config.settings, options))
    return confined(config, job.rights) if job.rights else config


def _halt(result: ToolResult) -> TurnEnd:
    return TurnEnd("end") if result.ok else TurnEnd("error" if result.status == "failed" else "denied", result.content)


async def make_call(context: FeatureContext, action: Action, origin: Origin) -> ToolResult:
    """The model hears of it, should the conversation go on."""
    result = await context.call(action.tool, action.arguments, origin)
    context.note(f"[A queued call was taken up: {action.tool} {one_line(action.subject)}]\n{result.content}")
    return result


@dataclass
class _Firing:
    """One run of one job. That of a `waiting` job is the user's approval, and answers its card."""

    job: ScheduledJob
    approved: bool = False
    saved_as: str = ""
    _parked: list[str] = field(default_factory=list)
    _itself_waits: bool = False
    _ending: Done | Notice | None = None
    _said: str = ""

    async def run(self, config: Config) -> Run:
        from agent_tui._features.registry import open_session  # which loads the features, and so this

        job = self.job
        session = await open_session(config, attended=job.state == "waiting", extensions=[self._extend])
        try:
            session.subscribe(self._watcher(session))
            if action := job.action:
                session.send(Perform(f"Job {job.id}: {job.title}", lambda: self._call(session, action)))
            else:  # a slash command acts as the user, so only the user's own prompt can be one
                session.send(Send(job.prompt) if job.rights else await request_for(session, job.prompt))
            await session.idle()
        finally:
            await finish(session.close())
            self.saved_as = session.id if session.store.entry.path and session.store.entry.updated else ""
        warnings = tuple(notice.text for notice in session.notices if notice.level != "info")
        return structs.replace(self._result(session.context.redacted), warnings=warnings)

    def _result(self, redacted: Callable[[str], str]) -> Run:
        if not isinstance(done := self._ending, Done):
            return Run("failed", redacted(done.text) if done else _STOPPED)
        waits = f"In the inbox: {', '.join(dict.fromkeys(self._parked))}. " * bool(self._parked)
        if self._itself_waits or (self._parked and (done.stop == "end" or self.job.action)):
            return Run("waiting", redacted(waits + (self._said or done.text))[:_KEPT_CHARACTERS], cost=done.cost)
        text = (self._said or done.text) if done.stop == "end" else f"{waits}{done.detail or _STOPPED}"
        return Run("done" if done.stop == "end" else "failed", redacted(text)[:_KEPT_CHARACTERS], cost=done.cost)

    async def _call(self, session: Session, action: Action) -> TurnEnd:
        result = await make_call(session.context, action, "returned" if self.job.state == "waiting" else "model")
        self._said = result.summary if result.status == "declined" else result.content
        return _halt(result)

    async def _extend(self, session: Session) -> None:
        tool_runner = session.context.main.tool_runner
        if self.job.rights:
            confine(tool_runner, self.job, self.job.rights)
        if self.job.state == "waiting":
            tool_runner.hooks.before.append(self._refuse_if_changed)
        elif not self.job.ephemeral:
            tool_runner.approvals.park = lambda call, intent, decision: self._park(session, call, intent, decision)

    async def _refuse_if_changed(self, call: Call, intent: Intent) -> Decision | None:
        """There is no card here that could show what it would do by now."""
        if not self.approved and has_moved_on(self.job, intent):
            return Decision("deny", "its target has changed since; /inbox in the app shows what it would do now")
        return None

    def _watcher(self, session: Session) -> Callable[[Event], None]:
        def watch(event: Event) -> None:
            if isinstance(event, Asked):
                first = event.card.call is not None and not self.approved
                self.approved |= first
                session.send(Answer(event.card.id, "approve" if first else "decline"))
            elif isinstance(event, Done) or (isinstance(event, Notice) and event.level == "error" and not self._ending):
                self._ending = event

        return watch

    def _park(self, session: Session, call: Call, intent: Intent, decision: Decision) -> str:
        job, context = self.job, session.context
        if call.name in OF_THIS_SESSION or call.name not in context.tools:
            return _DECLINED.format(decision.reason)
        action = Action(
            call.name, call.arguments, context.redacted(intent.subject), intent.target_state, decision.reason
        )
        if (
            job.action
            and not job.when.repeats
            and (call.name, call.arguments) == (job.action.tool, job.action.arguments)
        ):
            self.job, self._itself_waits = structs.replace(job, action=action), True
            return _PARKED.format(decision.reason, job.id)
        when, rights = When(f"from {job.id}", time.time(), job.when.zone), rights_of(context)
        rights = structs.replace(rights, hooks=rights.hooks - bool(job.rights))
        waiting = ScheduledJob(job.folder, when, options_of(context), action=action, rights=rights, state="waiting")
        self._parked.append(name := Queue(session.config.home).add(waiting).id)
        return _PARKED.format(decision.reason, name)
