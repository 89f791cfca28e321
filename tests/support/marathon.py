"""A model with a small window and a tokeniser of its own, which reads files until told to stop."""

import json
import random
import re

from agent_tui.testing import Reply
from agent_tui.testing._checks import turns_of
from tests.support.files import put

RULE = "Always answer in French, and never touch vendor/."


def tokens(request):
    """Words count by their length and punctuation singly, so prose, code and JSON differ in density."""
    text = json.dumps([request.get("system"), request.get("tools"), turns_of(request)], ensure_ascii=False)
    return sum(1 + len(piece) // 6 for piece in re.findall(r"\w+|[^\w\s]+", text))


class Marathon:
    def __init__(self, folder, steps, window=16_000, summarises=True):
        self.steps, self.window, self.summarises = steps, window, summarises
        self.taken, self.overflows, self.summaries, self.prompts, self.forgot = 0, 0, 0, [], False
        pick, words = (
            random.Random(1),
            ["the", "request", "is", "queued", "until", "x", "configuration", "(", "):", "42"],
        )
        put(
            folder,
            {
                f"src/{n}.txt": "\n".join(" ".join(pick.choices(words, k=12)) for _ in range(pick.randint(3, 90)))
                for n in range(23)
            },
        )

    def __call__(self, request):
        size = tokens(request)
        if size > self.window:
            self.overflows += 1
            return Reply(f"prompt is too long: {size} tokens > {self.window} maximum", status=400)
        usage = {"input": size, "output": 30}
        if "tools" not in request:
            self.summaries += 1
            return Reply("I read many files.", usage=usage) if self.summarises else Reply("No", status=400)
        self.taken, self.forgot = self.taken + 1, self.forgot or RULE not in json.dumps(request)
        self.prompts.append(size)
        if self.taken >= self.steps:
            return Reply("Fini.", usage=usage)
        step = ("read_file", {"path": f"src/{self.taken % 23}.txt"})
        if self.taken % 100 == 2:
            step = ("write_file", {"path": f"note{self.taken}", "content": "kept"})
        return Reply(f"Step {self.taken}.", reasoning="Next.", calls=[step], usage=usage)
