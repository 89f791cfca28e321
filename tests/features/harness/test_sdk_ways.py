"""What the protocol's own SDK does, and what users of our Python helper still see."""

import sys

from agent_tui._protocol.events import Notice, ToolCalled, ToolResult
from tests.support.agent import call

AS_THE_SDK = """
from agent_tui.harness import serve

def run(activation):
    assert activation.model_info["context_window_tokens"] > activation.model_info["max_output_tokens"] > 0
    tool = {"name": "write_file__env1", "description": "Write.", "input_schema": {"type": "object"}}
    asked = [{"role": "user", "content": [{"type": "text", "text": "Go."}]}]
    (use,) = activation.model(asked, tools=[tool])["message"]["content"]
    (answer,) = activation.call("dispatch", [{"call_id": use["id"], "name": "write_file", "input": use["input"]}])
    activation.call("kv_put", {"key": "brain.harness.observed", "value": [answer["sequence"]]})
    activation.call("emit", {"event_type": "output_emitted", "data": {"type": "assistant_message", "message": "Hi."}})
    paged = [each for each in activation.call("events", 0)["events"] if each["event_type"] == "tool_call_ended"]
    return " ".join(each["data"]["outcome"] for each in [answer["events"][-1], *paged])

serve(run, name="as-the-sdk")
"""


async def test_a_tool_under_its_environments_name_is_one_call_and_the_helper_keeps_plain_outcomes(agent, tmp_path):
    (tmp_path / "loop.py").write_text(AS_THE_SDK)
    await agent.open(harness=f"{sys.executable} {tmp_path / 'loop.py'}")
    done = await agent.turn(call("write_file__env1", path="a", content="a"))
    assert (done.stop, done.text) == ("end", "ok ok")
    assert [each.name for each in agent.all(ToolCalled)] == ["write_file"]
    assert [each.status for each in agent.all(ToolResult)] == ["ok"] and not agent.all(Notice)
