"""The describe tool, which tells whichever agent calls it about the tools that are not in its request."""

from agent_tui._agent.agent import ACTING, Agent
from agent_tui._agent.authorizer import usable
from agent_tui._agent.on_demand import DESCRIBE, description
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.interfaces import Action, Output, Tool, ToolOutcome
from agent_tui._tools.define import Arguments, define


class Describe(Arguments):
    # No docstring: it would go into the schema that the model gets.
    name: str = ""


def describe_tool(main: Agent) -> Tool:
    def prepare(arguments: Describe) -> Action:
        runner = (ACTING.get() or main).tool_runner
        text = description(usable(runner.tools, runner.policy), arguments.name)

        async def run(output: Output) -> ToolOutcome:
            output.write(text)
            return ToolOutcome()

        return Action(Intent(DESCRIBE.name, "read", arguments.name or "the further tools"), run)

    return define(DESCRIBE.name, DESCRIBE.description, "read", Describe, prepare, on_demand=True)
