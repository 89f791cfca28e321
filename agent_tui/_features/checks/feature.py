"""The slash commands /until, /refine and /judge."""

import re
from collections.abc import Callable
from functools import partial

from msgspec import Struct, structs

from agent_tui._agent.limits import TurnEnd
from agent_tui._agent.loop import Work
from agent_tui._config.settings import Count
from agent_tui._features.checks.checker import require_able_to_fail
from agent_tui._features.checks.gate import Keeper, Terms
from agent_tui._features.checks.judges import Judge, by_critic, by_predicate, by_rubric, judged
from agent_tui._features.checks.refining import Refining, work_of
from agent_tui._features.checks.until import Until
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Done, FeatureState, Notice, TurnStarted
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.responses import Perform, leading_options
from agent_tui._store.secret_files import MARKER


class Judging(Struct, frozen=True):
    """The options of /refine and /judge."""

    rubric: str = ""
    critic: bool = False
    matches: str = ""
    judge_model: str = ""
    rounds: Count = 3


def until(context: FeatureContext, command: str, terms: Terms, goal: str) -> Perform:
    """Prepare a turn that works in laps until `command` passes. The goal may be empty."""
    require_able_to_fail(command)
    work = Until(context, command, terms, has_goal=bool(goal))
    return Perform(goal or f"Make this pass: {command}", work.run)


def refine(
    context: FeatureContext, goal: str, how: Judging, predicate: Callable[[str], object] | None = None
) -> Refining:
    """Prepare work that goes on until a judge is satisfied: `predicate`, or else the one that `how` describes."""
    if not goal.strip():
        raise UsageError("Say what is to be made, as in /refine --rubric 'Under 100 words' Write the release note.")
    judge = by_predicate(predicate) if predicate else _judge(context, how)
    is_model = not (predicate or how.matches)  # a function or a pattern is given the bare answer
    return Refining(context, goal, judge, rounds=how.rounds, sees_changes=is_model, rubric=how.rubric)


def _judge(context: FeatureContext, how: Judging) -> Judge:
    if how.matches:
        return _by_pattern(how)
    if how.critic:
        return by_critic(context, context.subagents, how.rubric, how.judge_model)
    return by_rubric(context, how.rubric, how.judge_model)


def _by_pattern(how: Judging) -> Judge:
    if how.rubric or how.critic:
        raise UsageError("--matches is a judge of its own. Give it without --rubric and --critic.")
    try:
        pattern = re.compile(how.matches)
    except re.error as error:
        raise UsageError(f"--matches is not a valid regular expression: {error}.") from error
    return by_predicate(lambda result: bool(pattern.search(result)) or f"The answer has to match {how.matches}")


def _until(context: FeatureContext, argument: str) -> Perform | Notice:
    if argument.strip() == "off":
        return _lift_gate(context)
    terms, rest = leading_options(argument, Terms)
    command, _, goal = rest.partition("\n")
    return until(context, command.strip(), terms, goal.strip())


def _refine(context: FeatureContext, argument: str) -> Perform:
    how, goal = leading_options(argument, Judging)
    return Perform(goal, refine(context, goal, how).run)


def _judge_last(context: FeatureContext, argument: str) -> Perform:
    how, rubric = leading_options(argument, Judging)
    judge = _judge(context, structs.replace(how, rubric=how.rubric or rubric))
    turn, answer = _last_answer(context)

    async def work() -> TurnEnd:
        result = answer if how.matches else work_of(context, answer, turn.turn)
        verdict = await judged(judge, turn.text, result)
        context.report(f"**The judge: {verdict.status.replace('_', ' ')}.** {verdict.critique}".strip())
        return TurnEnd("end") if verdict.status == "satisfied" else TurnEnd("stuck", "The judge is not satisfied.")

    return Perform(f"/judge {argument}".strip(), work)


def _last_answer(context: FeatureContext) -> tuple[TurnStarted, str]:
    """Find the last finished turn that was neither a shell line nor a /judge, and its answer."""
    asked = None
    last = None
    for event in context.past():
        if isinstance(event, TurnStarted) and not event.resumed:
            asked = None if event.command or event.text.startswith("/judge") else event
        elif isinstance(event, Done) and asked:
            last = (asked, event.text)
    if last is None:
        raise UsageError("There is no answer to judge yet.")
    return last


def _lift_gate(context: FeatureContext) -> Notice:
    keeper = context.shared(Keeper)
    if keeper.active:
        raise UsageError("The gate is at work. Esc stops it.")
    if keeper.standing is None:
        return Notice("No gate holds.")
    context.record(FeatureState("gate", {"command": ""}))
    return Notice("The gate no longer holds.")


def _keep_gates(context: FeatureContext) -> None:
    """Have a gate guard its files, and hold for the next message if a crash cut it short."""
    keeper = Keeper()

    def find_work() -> Work | None:
        state = keeper.standing
        if state is None or MARKER in state.command:
            return None
        return Until.taken_up(context, state).run

    def remind() -> None:
        state = keeper.standing
        if state is None:
            return
        if MARKER in state.command:
            text = f"The gate had not passed. It holds a secret, so give it again: /until {state.command}"
        else:
            text = f"The gate {state.command} has not passed yet, and holds for your next message. /until off lifts it."
        context.emit(Notice(text, "warning"))

    context.share(keeper)
    context.subscribe(keeper.apply)
    context.hooks.before.append(keeper.before_call)
    context.hooks.later.append(keeper.after_call)
    context.set_standing_work(find_work)
    context.on_start(remind)


async def attach(context: FeatureContext) -> None:
    _keep_gates(context)
    context.add_command(
        "until", "COMMAND [GOAL, on the next line]", "Keep working until a command passes", partial(_until, context)
    )
    context.add_command(
        "refine", "[--critic] GOAL", "Revise the work until a judge is satisfied", partial(_refine, context)
    )
    context.add_command(
        "judge", "[--critic] [RUBRIC]", "Have a judge grade the last answer", partial(_judge_last, context)
    )
