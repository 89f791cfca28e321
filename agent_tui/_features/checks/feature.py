"""/until, /refine and /judge."""

import re
from collections.abc import Callable
from functools import partial

from msgspec import Struct

from agent_tui._agent.limits import TurnEnd
from agent_tui._agent.loop import INTERRUPTED_TURN
from agent_tui._config.settings import Count
from agent_tui._features.checks.judges import Judge, by_critic, by_predicate, by_rubric, judged
from agent_tui._features.checks.refining import Refining, work_of
from agent_tui._features.checks.until import Terms, Until
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Done, Event, FeatureState, Notice, TurnStarted
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.responses import Perform, leading_options

_LAST_IN_A_PIPE = re.compile(
    r"""(?<!\|)\|&?\s*(cat|cut|head|less|more|sed|tail|tee|tr|uniq|wc)(?:\s(?:[^|;&()'"`]|'[^']*'|"[^"]*"|(?<=>)&)*)?$"""
)
"""These only pass text on, so they succeed whatever came before them."""


class Judging(Struct, frozen=True):
    rubric: str = ""
    critic: bool = False
    matches: str = ""
    judge_model: str = ""
    rounds: Count = 3


def until(context: FeatureContext, command: str, terms: Terms, goal: str) -> Perform:
    if not command.strip():
        raise UsageError("Name the command that has to pass, as in /until pytest -q. A goal goes on the next line.")
    if "pipefail" not in command and (last := _LAST_IN_A_PIPE.search(command)):
        raise UsageError(
            f"That gate would always pass, since a pipe ends as its last command does. Leave out `| {last[1]}` "
            "(long output is shortened anyway), or start the gate with `set -o pipefail;`."
        )
    return Perform(goal or f"Make this pass: {command}", Until(context, command, terms, bool(goal)).run)


def refine(
    context: FeatureContext, goal: str, how: Judging, predicate: Callable[[str], object] | None = None
) -> Refining:
    if not goal.strip():
        raise UsageError("Say what is to be made, as in /refine --rubric 'Under 100 words' Write the release note.")
    judge = by_predicate(predicate) if predicate else _judge(context, how)
    return Refining(context, goal, judge, how.rounds, not (predicate or how.matches), how.rubric)


def _judge(context: FeatureContext, how: Judging) -> Judge:
    if not how.matches:
        context, rubric, model = context, how.rubric, how.judge_model
        return by_critic(context, context.subagents, rubric, model) if how.critic else by_rubric(context, rubric, model)
    if how.rubric or how.critic:
        raise UsageError("--matches is a judge of its own. Give it without --rubric and --critic.")
    try:
        pattern = re.compile(how.matches)
    except re.error as error:
        raise UsageError(f"--matches is no regular expression: {error}.") from error
    return by_predicate(lambda result: bool(pattern.search(result)) or f"The answer has to match {how.matches}")


def _until(context: FeatureContext, argument: str) -> Perform:
    terms, rest = leading_options(argument, Terms)
    command, _, goal = rest.partition("\n")
    return until(context, command.strip(), terms, goal.strip())


def _refine(context: FeatureContext, argument: str) -> Perform:
    how, goal = leading_options(argument, Judging)
    return Perform(goal, refine(context, goal, how).run)


def _judge_last(context: FeatureContext, argument: str) -> Perform:
    how, rubric = leading_options(argument, Judging)
    judge = _judge(context, Judging(how.rubric or rubric, how.critic, how.matches, how.judge_model))
    asked, last = None, None
    for event in context.past():
        if isinstance(event, TurnStarted) and not event.resumed:
            asked = None if event.command or event.text.startswith("/judge") else event
        elif isinstance(event, Done) and asked:
            last = asked, event.text
    if last is None:
        raise UsageError("There is no answer to judge yet.")
    turn, said = last

    async def work() -> TurnEnd:
        verdict = await judged(judge, turn.text, said if how.matches else work_of(context, said, turn.turn))
        context.report(f"**The judge: {verdict.status.replace('_', ' ')}.** {verdict.critique}".strip())
        return TurnEnd("end") if verdict.status == "satisfied" else TurnEnd("stuck", "The judge is not satisfied.")

    return Perform(f"/judge {argument}".strip(), work)


async def attach(context: FeatureContext) -> None:
    cut_off = ""

    def follow(event: Event) -> None:
        nonlocal cut_off
        if isinstance(event, FeatureState) and event.feature == "gate":
            cut_off = event.data["command"]
        elif isinstance(event, TurnStarted) or (isinstance(event, Done) and event.detail != INTERRUPTED_TURN):
            cut_off = ""

    def remind() -> None:
        if cut_off:
            text = f"The gate had not passed, and no longer holds. To go on under it: /until {cut_off}"
            context.emit(Notice(text, "warning"))

    context.subscribe(follow)
    context.on_start(remind)
    context.add_command(
        "until", "COMMAND [GOAL, on the next line]", "Work in laps until a command passes", partial(_until, context)
    )
    context.add_command(
        "refine", "[--critic] GOAL", "Work in rounds until a judge is satisfied", partial(_refine, context)
    )
    context.add_command(
        "judge", "[--critic] [RUBRIC]", "Have the last answer judged afresh", partial(_judge_last, context)
    )
