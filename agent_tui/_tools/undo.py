"""undo."""

from typing import Annotated

from msgspec import Meta

from agent_tui._ledger.ledger import Ledger
from agent_tui._protocol.commands import Revert
from agent_tui._protocol.effects import Intent, Verdict
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.interfaces import Action, Outcome, Output, Tool
from agent_tui._protocol.text import one_line
from agent_tui._tools.define import Arguments, Bench, define

_LISTED = 20


class Undo(Arguments):
    id: Annotated[str, Meta(description="Such as c3; the latest if left out")] = ""


def undo_tool(bench: Bench, ledger: Ledger) -> Tool:
    def prepare(arguments: Undo) -> Action:
        standing = {name: effect for name, effect in dict(ledger.book.effects).items() if effect.todo("undo")}
        effect = standing.get(arguments.id or next(reversed(standing), ""))
        if effect is None:
            rows = [f"{each.id} {each.tool} {one_line(each.subject, 80)}" for each in standing.values()][-_LISTED:]
            raise ToolError(
                "\n".join(["That cannot be undone. These can:", *rows]) if rows else "Nothing can be undone."
            )
        names = [entry.original.path for entry in effect.todo("undo")]

        async def run(output: Output) -> Outcome:
            report = await ledger.revert(Revert("undo", (effect.id,)), by_model=True)
            output.write(report.text())
            verdict = Verdict("verified", "read back from disk") if report.complete else None
            return Outcome(report.complete, report.headline.rstrip("."), verdict=verdict)

        caution = "some of these changes may be your own" if effect.uncertain else None
        intent = Intent(
            "undo",
            "destructive" if caution else "write",
            f"{effect.id} ({one_line(effect.subject, 60)})",
            writes=tuple(bench.folder.root / name for name in names),
            summary="\n".join(map(one_line, names[:200])),
            caution=caution,
            keeps_own_record=True,
        )
        return Action(intent, run)

    return define("undo", "Take back one of your changes, a command's too.", "write", Undo, prepare)
