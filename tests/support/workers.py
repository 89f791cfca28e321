"""A model that plays every role of a run, in any order."""

import json
import re

from agent_tui._features.recurse.job import RecurseJob
from agent_tui._features.recurse.tool import Recursing
from agent_tui._session.responses import Perform
from agent_tui.testing import Reply
from tests.support.judging import right

ROLES = {
    "You plan work": "planner",
    "You judge": "verifier",
    "You make one": "merger",
    "You sort": "judge",
    "You choose how": "router",
}
PLAN = [{"id": 1, "action": "Do red"}, {"id": 2, "action": "Do blue"}, {"id": 3, "action": "Do mix", "after": [1]}]


class Team:
    """`parts` scripts the workers by their task's first line: a reply for each step, of which the last repeats."""

    def __init__(self, server, parts=(), **roles):
        server.otherwise, self.seen, self.parts = self, [], dict(parts)
        self.roles = {
            "planner": [json.dumps(PLAN)], "verifier": ['{"status": "satisfied"}'], "merger": ["Merged."],
            "judge": [right], "router": ['{"way": "other"}'], **roles,
        }  # fmt: skip

    def __call__(self, request):
        system, first = (each["content"] for each in request["messages"][:2])
        role = next((role for words, role in ROLES.items() if words in system), None)
        name = role or re.search(r"Your task: (.*)", first)[1]
        step = len(self.of(role)) if role else sum(each["role"] == "assistant" for each in request["messages"])
        self.seen.append((name, request))
        script = self.roles[role] if role else self.parts.get(name, [f"Finished: {name}"])
        reply = script[min(step, len(script) - 1)]
        reply = reply(request) if callable(reply) else reply
        return Reply(reply) if isinstance(reply, str) else reply

    def of(self, name):
        return [json.dumps(request) for each, request in self.seen if each == name]

    @property
    def names(self):
        return sorted({name for name, _ in self.seen})


async def recursed(agent, task="Paint it", **options):
    if agent.session is None:
        await agent.open()
    recursing = Recursing(agent.session.context, agent.session.context.subagents, RecurseJob(task, **options))
    agent.session.send(Perform("/recurse", recursing.turn))
    await agent.finish()
    return recursing.result


def routed(way, **keys):
    """The script of a router that chooses this way."""
    return [json.dumps({"way": way, **keys})]


def gaps(result):
    return {gap.part: gap.blocker for gap in result.gaps}
