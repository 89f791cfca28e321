"""describe, for whichever agent calls it."""

from agent_tui._engine.admission import usable
from agent_tui._engine.on_demand import DESCRIBE, description
from agent_tui._kit.kit import Kit
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.interfaces import Action, Outcome, Output, Tool
from agent_tui._tools.define import Arguments, define


class Describe(Arguments):
    name: str = ""


def describe_tool(kit: Kit) -> Tool:
    def prepare(arguments: Describe) -> Action:
        text = description(usable(kit.agent.route.tools, kit.agent.route.gate), arguments.name)

        async def run(output: Output) -> Outcome:
            output.write(text)
            return Outcome()

        return Action(Intent(DESCRIBE.name, "read", arguments.name or "the further tools"), run)

    return define(DESCRIBE.name, DESCRIBE.description, "read", Describe, prepare, on_demand=True)
