"""The bounded loop of generate, judge, regenerate."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

from agent_tui._features.checks.judges import BrokenJudge, Judge, Judgement, judged


@dataclass(frozen=True)
class Refined:
    """`result` is the last one made, whatever became of it. `detail` is the last critique, or how the judge broke."""

    status: Literal["satisfied", "exhausted", "failed", "broken"]
    result: str
    rounds: int
    detail: str = ""


async def refine(
    goal: str,
    generate: Callable[[str | None], Awaitable[str]],
    judge: Judge,
    rounds: int,
    heard: Callable[[Judgement], None] = lambda _: None,
) -> Refined:
    """`generate` gets the last critique, or None at first. What it raises goes through."""
    critique, result = None, ""
    for number in range(1, rounds + 1):
        result = await generate(critique)
        try:
            heard(judgement := await judged(judge, goal, result))
        except BrokenJudge as error:
            return Refined("broken", result, number, str(error))
        if judgement.status != "needs_revision":
            return Refined(judgement.status, result, number, judgement.critique)
        critique = judgement.critique or "It does not meet the standard yet."
    return Refined("exhausted", result, rounds, critique or "")
