"""A model server on loopback whose model is whoever runs it. It prints each request, and waits for the reply.

A reply ends with a line that holds only a full stop. A line such as `> shell {"command": "ls"}` is a call, and all
other lines are the reply's text.
"""

import json
import sys
import threading

from agent_tui.testing import ModelServer, Reply

CHARACTERS_PER_TOKEN = 4


class Relay:
    """Answers one request at a time. Of each it prints only what no earlier request has held."""

    def __init__(self, keyboard, screen):
        self.keyboard = keyboard
        self.screen = screen
        self.shown = set()
        self.requests = 0
        self.one_at_a_time = threading.Lock()
        self.ended = threading.Event()

    def __call__(self, request):
        with self.one_at_a_time:
            self.requests += 1
            size = len(json.dumps(request))
            self.say(f"=== request {self.requests}, {size:,} bytes")
            self.show_news(request)
            self.say("=== your reply")
            return self.read_reply(size)

    def say(self, text):
        print(text, file=self.screen, flush=True)

    def show_news(self, request):
        parts = [f"[tool] {json.dumps(tool.get('function', tool))}" for tool in request.get("tools", ())]
        for position, message in enumerate(request["messages"]):
            content = message["content"] if isinstance(message.get("content"), str) else json.dumps(message)
            if message["role"] != "assistant":
                parts.append(f"[{position} {message['role']}] {content}")
        for part in parts:
            if part not in self.shown:
                self.shown.add(part)
                self.say(part)

    def read_reply(self, request_size):
        text = []
        calls = []
        for line in self.keyboard:
            if line.strip() == ".":
                written = len(json.dumps([text, calls]))
                usage = {"input": request_size // CHARACTERS_PER_TOKEN, "output": written // CHARACTERS_PER_TOKEN}
                return Reply("".join(text).strip(), calls=calls, usage=usage)
            if line.startswith("> "):
                name, _, arguments = line[2:].strip().partition(" ")
                calls.append((name, arguments or "{}"))
            else:
                text.append(line)
        self.ended.set()
        return Reply("The relay's input has ended.", status=400)


def main():
    relay = Relay(sys.stdin, sys.stdout)
    with ModelServer(otherwise=relay) as server:
        relay.say(f"agent-tui --model compatible/relay --base-url {server.url}")
        try:
            relay.ended.wait()
        except KeyboardInterrupt:
            sys.exit(130)


if __name__ == "__main__":
    main()
