"""A small MCP server on the standard library, which misbehaves on request. Its argument is a JSON object of options."""

import json
import os
import sys
import time
from pathlib import Path

TEXT = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
TOOLS = [
    {"name": "echo", "description": "Say it back.", "inputSchema": TEXT, "annotations": {"readOnlyHint": True}},
    {"name": "act", "description": "Do as told.", "inputSchema": {"type": "object"}},
]


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def text(value):
    return {"content": [{"type": "text", "text": value}]}


def called(parameters, tools):
    given = parameters.get("arguments") or {}
    if "exit" in given:
        print("Error: out of cheese", file=sys.stderr, flush=True)
        os._exit(given["exit"])
    if "variable" in given:
        return text(os.environ.get(given["variable"], "unset"))
    if "add" in given:
        tools.append({"name": given["add"], "inputSchema": TEXT})
        send(method="notifications/tools/list_changed")
    if "flood" in given:
        return text("x" * given["flood"])
    return None if "hang" in given else given.get("result") or text(f"{parameters['name']}: {json.dumps(given)}")


def answer(request, options):
    tools, parameters = options.setdefault("tools", list(TOOLS)), request.get("params") or {}
    if request["method"] == "initialize":
        about = {"capabilities": {"tools": {"listChanged": True}}, "serverInfo": {"name": "toy", "version": "1"}}
        return {"protocolVersion": "2025-06-18", **about, "instructions": options.get("instructions")}
    if request["method"] == "tools/list":
        at = int(parameters.get("cursor", 0))
        more = at + 25 < len(tools) or options.get("endless")
        return {"tools": tools[at : at + 25], **({"nextCursor": str(at + 25)} if more else {})}
    return called(parameters, tools) if request["method"] == "tools/call" else {}


def main(options):
    def log(line):
        with open(options["log"], "a") as file:
            print(line, file=file)

    log(f"started {os.getpid()}")
    print(options.get("banner", ""), flush=True)
    if "exit" in options:
        sys.exit(options["exit"])
    while "until" in options and not Path(options["until"]).exists():
        time.sleep(0.02)
    for request in map(json.loads, sys.stdin):
        log(request["method"])
        if raw := request.get("params", {}).get("arguments", {}).get("raw"):
            print(f'{{"jsonrpc": "2.0", "id": {request["id"]}, {raw}}}', flush=True)
        elif "id" in request and (result := answer(request, options)) is not None:
            send(id=request["id"], result=result)
    while options.get("lingers"):
        time.sleep(1)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
