"""The built-in tools, in the order in which the model sees them."""

from agent_tui._ledger.ledger import Ledger
from agent_tui._protocol.interfaces import Tool
from agent_tui._tools.define import ToolContext
from agent_tui._tools.jobs import Jobs, job_tool
from agent_tui._tools.patch import patch_tool
from agent_tui._tools.read import read_tool
from agent_tui._tools.rearrange import delete_tool, move_tool
from agent_tui._tools.retrieve import retrieve_tool
from agent_tui._tools.search import grep_tool, list_tool
from agent_tui._tools.shell import Runner, shell_tool
from agent_tui._tools.show import show_tool
from agent_tui._tools.undo import undo_tool
from agent_tui._tools.write import edit_tool, write_tool


def built_in_tools(tool_context: ToolContext, jobs: Jobs, runner: Runner, ledger: Ledger) -> list[Tool]:
    file_tools = (read_tool, list_tool, grep_tool, write_tool, edit_tool, patch_tool, delete_tool, move_tool)
    return [
        *(make(tool_context) for make in file_tools),
        shell_tool(tool_context, jobs, runner),
        job_tool(jobs),
        retrieve_tool(tool_context),
        undo_tool(tool_context, ledger),
        show_tool(tool_context),
    ]
