"""A judge that is right, files for it, and a way to scan them."""

import json

from agent_tui._features.scan.tool import Options, Scanning
from agent_tui._session.responses import Perform
from agent_tui.testing import Reply

QUESTION = "How many ask for a refund?"


def shown(request):
    lines = request["messages"][-1]["content"].split("\n")
    return [json.loads(line) for line in lines if line.startswith('{"id"')]


def right(request, **how):
    return Reply(json.dumps({"ids": [each["id"] for each in shown(request) if "refund" in str(each)]}), **how)


def failing_on(name, fault):
    return lambda request: fault if name in [each["id"] for each in shown(request)] else right(request)


def tickets(folder, number):
    """Every seventh matches. Returns their ids."""
    with (folder / "t.jsonl").open("w") as file:
        for at in range(1, number + 1):
            print(json.dumps({"id": f"t{at}", "text": "Where is it?" if at % 7 else "I want a refund."}), file=file)
    return [f"t{at}" for at in range(7, number + 1, 7)]


async def scanned(agent, source="t.jsonl", *more, **options):
    if agent.session is None:
        await agent.open()
    agent.server.otherwise = agent.server.otherwise or right
    scanning = Scanning(agent.session.context, QUESTION, source, Options(**options), more)
    agent.session.send(Perform("/scan", scanning.turn))
    await agent.finish()
    return scanning.result
