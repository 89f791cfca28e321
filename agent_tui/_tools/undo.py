"""The undo tool, with which the model takes back one of its own changes."""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated

from msgspec import Meta

from agent_tui._ledger.effect_index import Effect
from agent_tui._ledger.ledger import Ledger
from agent_tui._ledger.selection import with_hooks
from agent_tui._protocol.commands import Revert
from agent_tui._protocol.effects import Intent, Verdict
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.interfaces import Action, Output, Tool, ToolOutcome
from agent_tui._protocol.text import one_line
from agent_tui._tools.define import Arguments, ToolContext, define

_LISTED = 20
_NAMED = 200


# The arguments of undo.
class Undo(Arguments):
    id: Annotated[str, Meta(description="Such as c3; the latest if left out")] = ""


def undo_tool(tool_context: ToolContext, ledger: Ledger) -> Tool:
    """Make `undo`."""

    def undoable() -> Iterator[Effect]:
        """Yield the effects that can be undone, the latest first."""
        return (effect for effect in ledger.effect_index.effects.scan(backwards=True) if effect.todo("undo"))

    def find(wanted: str) -> Effect:
        """Return the effect with this id or, given none, the latest that is not a hook's."""
        for effect in undoable():
            is_meant = effect.id == wanted if wanted else effect.tool != "hook"
            if is_meant:
                return effect
        rows = [f"{each.id} {each.tool} {one_line(each.subject, 80)}" for each in islice(undoable(), _LISTED)]
        if not rows:
            raise ToolError("Nothing can be undone.")
        raise ToolError("\n".join(["That cannot be undone. These can:", *reversed(rows)]))

    def prepare(arguments: Undo) -> Action:
        effect = find(arguments.id)
        entries = (entry for each in with_hooks(effect, ledger.effect_index) for entry in each.todo("undo"))
        names = list(dict.fromkeys(entry.original.path for entry in entries))

        async def run(output: Output) -> ToolOutcome:
            report = await ledger.revert(Revert("undo", (effect.id,)), by_model=True)
            output.write(report.text())
            verdict = Verdict("verified", "read back from disk") if report.complete else None
            return ToolOutcome(ok=report.complete, summary=report.headline.rstrip("."), verdict=verdict)

        caution = "some of these changes may be your own" if effect.uncertain else None
        intent = Intent(
            "undo",
            "destructive" if caution else "write",
            f"{effect.id} ({one_line(effect.subject, 60)})",
            writes=tuple(tool_context.folder.root / name for name in names),
            summary="\n".join(map(one_line, names[:_NAMED])),
            caution=caution,
            keeps_own_record=True,
        )
        return Action(intent, run)

    return define("undo", "Take back one of your changes, a command's too.", "write", Undo, prepare)
