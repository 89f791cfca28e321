from typing import Annotated

import pytest
from msgspec import Meta

from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.interfaces import Action, ToolOutcome
from agent_tui._tools.define import Arguments, define


class Shape(Arguments):
    pattern: Annotated[str, Meta(pattern="^a+$")]
    tasks: list[Annotated[str, Meta(pattern=r"\S")]]


def test_an_unanchored_pattern_is_checked_but_not_sent_since_llama_server_refuses_it():
    tool = define("split", "Split.", "read", Shape, lambda arguments: arguments)
    assert tool.spec.schema["properties"] == {
        "pattern": {"type": "string", "pattern": "^a+$"},
        "tasks": {"type": "array", "items": {"type": "string"}},
    }
    with pytest.raises(ToolError, match="matching regex"):
        tool.prepare({"pattern": "a", "tasks": [" "]})


async def test_a_watched_tool_is_named_in_the_undos_report_and_its_summary_is_what_it_changed(agent, folder):
    async def run(output):
        (folder / "a").touch()
        return ToolOutcome()

    intent = Intent("post", "destructive", 'to="ann"', permanent="it is sent", watched=True)
    await agent.open(approve="all")
    agent.session.context.add_tool(define("post", "Post.", "destructive", Arguments, lambda _: Action(intent, run)))
    assert (await agent.do("post")).summary == "created 1 file"
    report = 'Undid c1, but not everything.\n  permanent c1 post to="ann": it is sent\n  removed a'
    assert (await agent.undo()).text() == report
