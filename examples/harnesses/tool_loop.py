"""A tool loop on the Python helper: agent-tui --harness "python examples/harnesses/tool_loop.py" """

from agent_tui.harness import Activation, serve


def run(activation: Activation) -> None:
    said = [event["data"]["result"]["output"] for event in activation.events if "result" in event["data"]]
    blocks = [{"type": "text", "text": f"[A background command ended:]\n{text}"} for text in said]
    if given := activation.input:
        blocks += [{"type": "text", "text": given["message"]}, *given.get("media", [])]
    while blocks:
        activation.set_transcript([*activation.transcript, {"role": "user", "content": blocks}])
        reply = activation.model(activation.transcript)["message"]
        activation.set_transcript([*activation.transcript, reply])
        blocks = activation.use_tools(reply["content"])


serve(run, name="tool-loop")
