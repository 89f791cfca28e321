"""The demo: recorded replies that drive the real engine in a scratch folder."""

import asyncio
import os
import re
import subprocess
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from agent_tui._config.home import Home
from agent_tui._config.settings import Config, load_config
from agent_tui._protocol.events import TextDelta
from agent_tui._protocol.interfaces import StreamItem
from agent_tui._protocol.messages import Call, Completion, Request, ResultMessage, Text, Usage, UserMessage
from agent_tui._providers.pricing import Facts
from agent_tui._session.models import Model

NAME = "demo (recorded replies)"
WELCOME = (
    "This is the demo. The model's replies are recorded, whatever you type, and its token counts are estimates. "
    "The tools, cards, undo and evidence are real, in a scratch folder that is removed when you leave. "
    "Press Enter to send each suggested message."
)
_FILES = {
    "shop/prices.sh": (
        "# Totals for an order, in cents.\n\ndiscounted() {\n  local cents=$1 percent=$2\n"
        "  echo $(( cents - cents * percent / 10 ))\n}\n\nwith_shipping() {\n  local cents=$1\n"
        "  echo $(( cents < 5000 ? cents + 490 : cents ))\n}\n"
    ),
    "check.sh": (
        '. shop/prices.sh\n\nexpect() {\n  [ "$2" = "$3" ] || { echo "FAIL $1: $2, not $3"; exit 1; }\n'
        '  echo "ok   $1"\n}\n\nexpect "10% off 20.00" "$(discounted 2000 10)" 1800\n'
        'expect "shipping on a small order" "$(with_shipping 1800)" 2290\n'
        'expect "free shipping from 50.00" "$(with_shipping 5000)" 5000\n'
    ),
    "drafts/launch-plan.md": "# Launch plan\n\n- Ask the roastery about winter prices\n- Photograph the new mugs\n",
    "drafts/old-prices.csv": "item,cents\nmug,1200\nbeans,1450\n",
    "tidy.sh": "rm -rf drafts .env\n",
    ".env": "SHOP_NAME=Corner Coffee\nPAYMENT_SECRET=demo-7f3a91c2e5\n",
}
_FAULT = "ERROR order 31337 rejected: the price of 'grinder' is -4500"


@dataclass(frozen=True)
class _Reply:
    text: str
    calls: tuple[tuple[str, dict[str, Any]], ...] = ()
    otherwise: str = "That call did not go through, so I have stopped here."
    """Said in its place if the calls before it were declined or failed."""


_FIX = {"path": "shop/prices.sh", "old_string": "percent / 10 ))", "new_string": "percent / 100 ))"}
_SCENES = {
    "Discounts come out far too big. Find out why and fix it.": (
        _Reply("", (("grep", {"pattern": "discount"}), ("read_file", {"path": "shop/prices.sh"}))),
        _Reply("`discounted` divides the percentage by **10** where it should be **100**.", (("edit_file", _FIX),)),
        _Reply("", (("shell", {"command": "bash check.sh"}),)),
        _Reply("Fixed, and all three checks pass:\n\n| Order | Before | Now |\n|---|--:|--:|\n"
               "| 20.00 at 10% off | 0.00 | 18.00 |\n| the same, with shipping | 4.90 | 22.90 |",
               otherwise="The edit is made, but the checks have not passed, so I cannot say that it works."),
    ),
    "Tidy up the folder.": (
        _Reply("There is a script for that.", (("shell", {"command": "bash tidy.sh"}),)),
        _Reply("The drafts are gone. So is `.env`, which the script also removes: `/undo` brings it all back.",
               otherwise="Understood: I have left the folder alone."),
    ),
    "Why did last night's import fail?": (
        _Reply("", (("shell", {"command": "cat logs/import.log"}),)),
        _Reply("The log is too long to be shown to me whole, so I will search the rest.",
               (("retrieve", {"id": "{cut}", "grep": "ERROR"}),)),
        _Reply(f"One order in 40,000 was rejected, for a negative price:\n\n```\n{_FAULT}\n```\n\n"
               "You need not take my word for it: `/evidence` has the whole log, beside the part that I saw."),
    ),
}  # fmt: skip
_END = _Reply("That is the end of the recording. Try `/undo`, `/ledger` and `/evidence`, or leave with `/quit`.")
_PROMPTS = list(_SCENES)
TOUR = (*_PROMPTS[:2], "/undo", _PROMPTS[2], "/evidence", "/ledger")
"""What the composer suggests, in order."""


class _Recording:
    def __init__(self, pace: float) -> None:
        self._pace = pace
        self._scenes = iter(_SCENES.values())
        self._replies: Iterator[_Reply] = iter(())

    async def stream(self, request: Request) -> AsyncGenerator[StreamItem, None]:
        last = request.messages[-1]
        if isinstance(last, UserMessage):
            self._replies = iter(next(self._scenes, (_END,)))
        reply = next(self._replies, _END)
        if isinstance(last, ResultMessage) and not last.ok:
            reply = _Reply(reply.otherwise)
        await asyncio.sleep(self._pace * 12)
        for word in re.findall(r"\S+\s*", reply.text):
            yield TextDelta(word)
            await asyncio.sleep(self._pace)
        cut = re.search(r'retrieve\(id="(\w+)"', last.content) if isinstance(last, ResultMessage) else None
        calls = [
            Call("", name, arguments | ({"id": cut[1]} if cut and "id" in arguments else {}))
            for name, arguments in reply.calls
        ]
        yield Usage(input=len(repr(request)) // 4, output=len(reply.text + repr(reply.calls)) // 4)
        yield Completion((*([Text(reply.text)] if reply.text else []), *calls), "tool_calls" if calls else "end")

    async def close(self) -> None:
        """It holds nothing."""


def demo_model(pace: float = 0.025) -> Model:
    """`pace` is the pause between words, in seconds."""
    return Model(NAME, _Recording(pace), Facts(lambda _: 0.0, 200_000))


def _commit(folder: Path) -> None:
    """Most of the files, so that the preview has both kinds to show."""
    author = ("-c", "user.name=demo", "-c", "user.email=demo@example.invalid")
    environment = {"PATH": os.environ.get("PATH", ""), "GIT_CONFIG_NOSYSTEM": "1"}
    for arguments in (
        ("init", "-q"),
        ("add", "shop", "*.sh", "drafts/old-prices.csv"),
        (*author, "commit", "-qm", "Open"),
    ):
        with suppress(OSError):
            subprocess.run(["git", *arguments], cwd=folder, env=environment, capture_output=True)


@contextmanager
def demo_config(theme: str) -> Iterator[Config]:
    """A project and a home of its own, so that the demo leaves nothing behind and heeds no rule of the user's."""
    with TemporaryDirectory(prefix="agent-tui-demo-") as scratch:
        folder = Path(scratch).resolve() / "corner-coffee"
        log = [f"02:{n // 700:02}:{n // 12 % 60:02} INFO  order {n + 10_000} imported" for n in range(40_000)]
        log[21_337] = f"02:30:38 {_FAULT}"
        for name, content in {**_FILES, "logs/import.log": "\n".join(log) + "\n"}.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(content)
        _commit(folder)
        yield load_config(Home.at(Path(scratch) / "home"), folder, {"theme": theme, "mcp": {"discover": False}})
