"""A stand-in for the Claude CLI, run as a script: its flags, its stream and its MCP client, before a ModelServer.

tests/by_hand/claude_cli.py puts the real one through the same tests.
"""

import json
import os
import sys
from urllib.error import HTTPError
from urllib.request import urlopen


def say(kind, **fields):
    print(json.dumps({"type": kind, **fields}), flush=True)


def option(name):
    return sys.argv[sys.argv.index(name) + 1] if name in sys.argv else None


def mcp(method, **params):
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    say("control_request", request_id=method, request={"subtype": "mcp_message", "message": message})
    return json.loads(input())["response"]["response"]["mcp_response"]["result"]


def ask(request):
    blocks = []
    for line in urlopen(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", json.dumps(request).encode()):
        if line.startswith(b"data:"):
            event = json.loads(line[5:])
            say("stream_event", event=event)
            if event["type"] == "content_block_start":
                blocks.append(event["content_block"])
            for name, piece in event["delta"].items() if event["type"] == "content_block_delta" else ():
                if name != "type":
                    blocks[-1][name] = blocks[-1].get(name, "") + piece
    for block in (block for block in blocks if "partial_json" in block):
        block["input"] = json.loads(block.pop("partial_json"))
    return blocks


def use(call):
    name = call["name"].removeprefix("mcp__agent__")
    meta = {"claudecode/toolUseId": call["id"]}
    result = mcp("tools/call", name=name, arguments=call["input"], _meta=meta)
    return {"type": "tool_result", "tool_use_id": call["id"], "content": result["content"]}


def main():
    messages = [json.loads(input())["message"]]
    tools = [] if option("--tools") == "" else [{"name": "Bash"}]
    if option("--mcp-config"):
        mcp("initialize", protocolVersion="2025-11-25")
        tools += [{**tool, "name": "mcp__agent__" + tool["name"]} for tool in mcp("tools/list")["tools"]]
    say("system", subtype="init", tools=[tool["name"] for tool in tools])
    if not os.environ.get("ANTHROPIC_API_KEY"):
        return say("result", is_error=True, result="Not logged in. Run /login")
    with open(option("--system-prompt-file")) as file:
        request = {"system": [{"type": "text", "text": file.read()}], "tools": tools, "messages": messages}
    while True:
        try:
            blocks = ask(request)
        except HTTPError as error:
            return say("result", is_error=True, api_error_status=error.code, result=error.read().decode())
        messages.append({"role": "assistant", "content": blocks})
        if results := [use(block) for block in blocks if block["type"] == "tool_use"]:
            messages.append({"role": "user", "content": results})
        else:
            say("result", is_error=False)
            messages.append(json.loads(input())["message"])


if __name__ == "__main__":
    main()
