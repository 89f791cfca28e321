"""How a step's agent says that it is done, or that it gives up."""

import re
from typing import Literal

from agent_tui._agent.subagents import Child, Result
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.interfaces import Action, Output, Tool, ToolOutcome
from agent_tui._tools.define import Arguments, define

HOW = "Do only your step. End it by calling finish_step, whether it is done or you give up."
_REMINDER = (
    "You have not stated the outcome of your step. Call finish_step now. If you cannot make calls, answer with the one "
    "word DONE or FAILED."
)
_DONE = re.compile(r"(?i)\W*done\W*")
_GAVE_UP = re.compile(r"\A\W*(?:FAILED\b|Failed\W*[:.])")


# The arguments of finish_step.
class Statement(Arguments):
    outcome: Literal["done", "failed"]
    summary: str = ""
    check: str = ""


class Outcome:
    """What the agent of one try has stated. What it says in passing, in whatever language, is no statement."""

    def __init__(self) -> None:
        self.stated: Statement | None = None
        self.is_unreachable = False
        """It stated nothing, and the request that would have reminded it failed."""

    @property
    def tool(self) -> Tool:
        def prepare(arguments: Statement) -> Action:
            async def run(output: Output) -> ToolOutcome:
                self.stated = arguments
                output.write("Noted. Stop now, with one short line.")
                return ToolOutcome(summary=arguments.outcome)

            return Action(Intent("finish_step", "read", arguments.outcome), run)

        description = (
            "State how your step ended: done only if all of it is. The summary has what later steps need to know, or "
            "why you gave up. The check is a shell command that exits with 0 only if the step is done, if there is one."
        )
        return define("finish_step", description, "read", Statement, prepare)

    async def of(self, child: Child, message: str) -> Result:
        """Have the agent do its step, and remind it once if it stops without a statement."""
        result = await child.run(message)
        self._read(result)
        if self.stated or result.stop != "end":
            return result
        reminded = await child.run(_REMINDER)
        self._read(reminded)
        self.is_unreachable = self.stated is None and reminded.stop == "error"
        return Result(reminded.stop, result.text, reminded.detail)

    def _read(self, result: Result) -> None:
        if self.stated or result.stop != "end":
            return
        if _GAVE_UP.match(result.text):
            self.stated = Statement("failed")
        elif _DONE.fullmatch(result.text):
            self.stated = Statement("done")
