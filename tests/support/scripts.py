"""Replies for agents that run at the same time, whose requests come in no known order."""

from agent_tui.testing import Reply


def by_task(**scripts):
    """Each conversation is answered from the script whose name is in its first message, step by step."""

    def answer(request):
        messages = request["messages"]
        opening = next(each["content"] for each in messages if each["role"] == "user").rpartition("Your step:")[2]
        script = next(script for name, script in scripts.items() if name in opening)
        reply = script[min(len(script) - 1, sum(each["role"] == "assistant" for each in messages))]
        reply = reply(request) if callable(reply) else reply
        return Reply(reply) if isinstance(reply, str) else reply

    return answer
