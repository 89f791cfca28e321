"""The show tool, which puts a block or a question before the user."""

import secrets

from agent_tui._protocol.blocks import Exhibit, with_text_cells
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.events import Card
from agent_tui._protocol.interfaces import Action, Output, Tool, ToolOutcome
from agent_tui._tools.define import ToolContext, define


def show_tool(tool_context: ToolContext) -> Tool:
    """Make `show`."""

    def prepare(exhibit: Exhibit) -> Action:
        exhibit.check()

        async def run(output: Output) -> ToolOutcome:
            if not exhibit.asks:
                output.write("Shown to the user.")
                return ToolOutcome()
            name = f"question-{secrets.token_hex(4)}"
            card = Card(
                id=name,
                title=exhibit.title,
                reason="",
                call=name,
                no="none of these",
                options=tuple(exhibit.items),
                searchable=exhibit.kind == "pick",
            )
            answer = await tool_context.ask(card)
            if answer is None:
                raise ToolError(
                    "There is no screen on which to ask. Decide yourself, or put the question in your reply."
                )
            if answer.choice == "decline":
                note = f" Their note: {answer.note}" if answer.note else ""
                output.write(f"The user chose none of these.{note}")
                return ToolOutcome(summary=answer.note or "none of these")
            output.write(f"The user chose: {answer.note}")
            return ToolOutcome(summary=answer.note)

        return Action(Intent("show", "read", exhibit.title or exhibit.kind), run)

    description = "Show the user a block. A choice (up to 9) or a pick (searchable) returns their answer."
    return define("show", description, "read", Exhibit, prepare, tidy=with_text_cells)
