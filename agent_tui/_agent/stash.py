"""The `stash` tool, with which the model moves finished steps out of its context and brings them back."""

from collections.abc import Callable
from typing import Annotated

from msgspec import Meta

from agent_tui._agent.context.compactor import Compactor
from agent_tui._agent.context.history import History
from agent_tui._agent.context.units import memory_in
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.events import Compacted
from agent_tui._protocol.interfaces import Action, Output, Tool, ToolOutcome
from agent_tui._protocol.text import count
from agent_tui._tools.define import Arguments, ToolContext, define

_MEMORY_BYTES = 6000
_UNCUT = 1 << 30


class Stash(Arguments):
    # No docstring: it would go into the schema that the model is sent.
    summary: Annotated[str, Meta(description="What to remember of the steps so far")] = ""
    restore: Annotated[str, Meta(description="Such as s1")] = ""


def stash_tool(
    tool_context: ToolContext, history: History, compactor: Compactor, record: Callable[[Compacted], None]
) -> Tool:
    def prepare(arguments: Stash) -> Action:
        if bool(arguments.summary.strip()) == bool(arguments.restore):
            raise ToolError("Give either summary, to stash the steps so far, or restore.")

        async def restore(output: Output) -> ToolOutcome:
            with tool_context.evidence.open(arguments.restore) as reader:
                for block in reader.lines():
                    output.write(block)
            return ToolOutcome(summary="restored")

        async def stash(output: Output) -> ToolOutcome:
            rounds = [unit for unit in history.units if unit.kind == "round"]
            if not rounds:
                raise ToolError("There is no finished step to stash.")
            kept = tool_context.evidence.create(tool_context.redactor.text, prefix="s")
            kept.write("\n".join(unit.transcript(_UNCUT) for unit in rounds))
            kept.close()
            earlier = memory_in(history.units)
            summary = f"{compactor.work_in(earlier)}\nStash {kept.id}: {arguments.summary}"
            memory = compactor.memory(earlier, summary, removed=[], most=_MEMORY_BYTES)
            steps = count(len(rounds), "step")
            shown = f"The model's memory ends here: it stashed {steps} as {kept.id}."
            record(Compacted(shown, shrunk=(), removed=tuple(unit.number for unit in rounds), memory=memory))
            output.write(f'Stashed {steps}. stash(restore="{kept.id}") brings them back.')
            return ToolOutcome(summary=kept.id)

        intent = Intent("stash", "read", arguments.restore or "finished work")
        return Action(intent, restore if arguments.restore else stash)

    return define("stash", "Put finished steps out of your context, or bring them back.", "read", Stash, prepare)
