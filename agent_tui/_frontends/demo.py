"""The demo: recorded replies that drive the real engine in a scratch folder."""

import asyncio
import os
import re
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from agent_tui._config.home import Home
from agent_tui._config.settings import Config, load_config
from agent_tui._protocol.events import TextDelta
from agent_tui._protocol.interfaces import StreamItem
from agent_tui._protocol.messages import Call, Completion, Message, Request, ResultMessage, Text, Usage, UserMessage
from agent_tui._providers.pricing import Facts
from agent_tui._session.models import Model
from agent_tui._system.git import run_git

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
    "shop/receipt.sh": (
        '# What a customer gets on paper.\n\nreceipt() {\n  local cents=$1 percent=$2\n  echo "Corner Coffee"\n'
        '  echo "Discount: $(( cents * percent / 10 ))"\n  echo "To pay: $(discounted $cents $percent)"\n}\n'
    ),
    "README.md": "# Corner Coffee\n\nPrices are in cents.\nShipping is free from 50.00.\n",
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
_LOG_LINES = 40_000
_FAULT_LINE = 21_337
_CONTEXT_WINDOW = 200_000
_CHARACTERS_PER_TOKEN = 4
_WORDS_OF_PAUSE = 12


@dataclass(frozen=True)
class _Reply:
    """One recorded reply: its text, and the name and arguments of each call."""

    text: str
    calls: tuple[tuple[str, dict[str, Any]], ...] = ()
    otherwise: str = "That call did not go through, so I have stopped here."
    """Said in its place if the calls before it were declined or failed."""


def _edit(path: str, old: str, new: str) -> tuple[str, dict[str, Any]]:
    return "edit_file", {"path": path, "old_string": old, "new_string": new}


_LOOKS = (
    ("grep", {"pattern": "percent"}),
    *(("read_file", {"path": path}) for path in ("shop/prices.sh", "shop/receipt.sh", "README.md")),
)
_FIXES = (
    _edit("shop/prices.sh", "percent / 10 ))", "percent / 100 ))"),
    _edit("shop/receipt.sh", "percent / 10 ))", "percent / 100 ))"),
    _edit("README.md", "Prices are in cents.", "Prices are in cents, and discounts in whole percent."),
)
_SCENES = {
    "Discounts come out far too big. Find out why and fix it.": (
        _Reply("", _LOOKS),
        _Reply("Two places divide the percentage by **10** where it should be **100**.", _FIXES),
        _Reply("", (("shell", {"command": "bash check.sh"}),)),
        _Reply(
            "Fixed in shop/prices.sh:5 and shop/receipt.sh:6, and all three checks pass ({last}):\n\n"
            "| Order | Before | Now |\n|---|--:|--:|\n"
            "| 20.00 at 10% off | 0.00 | 18.00 |\n| the same, with shipping | 4.90 | 22.90 |",
            otherwise="The edits are made, but the checks have not passed, so I cannot say that it works.",
        ),
    ),
    "Tidy up the folder.": (
        _Reply("There is a script for that.", (("shell", {"command": "bash tidy.sh"}),)),
        _Reply(
            "The drafts are gone. So is `.env`, which the script also removes: `/undo` brings it all back.",
            otherwise="Understood: the drafts and `.env` stay.",
        ),
    ),
    "Why did last night's import fail?": (
        _Reply("", (("shell", {"command": "cat logs/import.log"}),)),
        _Reply(
            "The log is too long to be shown to me whole, so I will search the rest.",
            (("retrieve", {"id": "{last}", "grep": "ERROR"}),),
        ),
        _Reply(
            f"One order in 40,000 was rejected, for a negative price:\n\n```\n{_FAULT}\n```\n\n"
            "You need not take my word for it: `/evidence ERROR` finds it in the whole log, beside the part that I saw."
        ),
    ),
}
_END = _Reply("That is the end of the recording. Try `/diff`, `/ledger` and `/evidence`, or leave with `/quit`.")
_PROMPTS = list(_SCENES)
TOUR = (_PROMPTS[0], "/diff", _PROMPTS[1], "/undo", _PROMPTS[2], "/evidence ERROR", "/ledger")
"""What the composer suggests, in order."""


class _Recording:
    """The demo's provider. Each message of the user, whatever it says, starts the next scene."""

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
        reply = _filled(reply, last)
        await asyncio.sleep(self._pace * _WORDS_OF_PAUSE)
        for word in re.findall(r"\S+\s*", reply.text):
            yield TextDelta(word)
            await asyncio.sleep(self._pace)
        calls = [Call("", name, dict(arguments)) for name, arguments in reply.calls]
        yield Usage(
            input=len(repr(request)) // _CHARACTERS_PER_TOKEN,
            output=len(reply.text + repr(reply.calls)) // _CHARACTERS_PER_TOKEN,
        )
        text = [Text(reply.text)] if reply.text else []
        yield Completion((*text, *calls), "tool_calls" if calls else "end")

    async def close(self) -> None:
        """Do nothing, since it holds nothing."""


def _filled(reply: _Reply, last: Message) -> _Reply:
    """Put the id of the last result in place of `{last}`. It depends on what the user has run, so is not recorded."""
    named = re.findall(r"[Ee]vidence (e[0-9]+)", last.content) if isinstance(last, ResultMessage) else []
    if not named:
        return reply
    calls = tuple(
        (name, {**arguments, "id": named[-1]} if "id" in arguments else arguments) for name, arguments in reply.calls
    )
    return _Reply(reply.text.replace("{last}", named[-1]), calls)


def demo_model(pace: float = 0.025) -> Model:
    """The recording as a model. `pace` is the pause between words, in seconds."""
    return Model(NAME, _Recording(pace), Facts(lambda _: 0.0, _CONTEXT_WINDOW))


def _commit(folder: Path) -> None:
    """Commit most of the files, so that a preview shows both those that git could restore and those it could not."""
    author = ["user.name=demo", "user.email=demo@example.invalid"]
    environment = {"PATH": os.environ.get("PATH", "")}
    for arguments in (
        ("init", "-q"),
        ("add", "shop", "*.sh", "README.md", "drafts/old-prices.csv"),
        ("commit", "-qm", "Open"),
    ):
        run_git(*arguments, cwd=folder, environment=environment, settings=author, user_settings=False)


def _import_log() -> str:
    """A log that is too long for the model to be shown whole, with one error in the middle."""
    lines = [f"02:{n // 700:02}:{n // 12 % 60:02} INFO  order {n + 10_000} imported" for n in range(_LOG_LINES)]
    lines[_FAULT_LINE] = f"02:30:38 {_FAULT}"
    return "\n".join(lines) + "\n"


@contextmanager
def demo_config(theme: str) -> Iterator[Config]:
    """Make a scratch project and home, so that the demo leaves nothing behind and heeds no rule of the user's."""
    with TemporaryDirectory(prefix="agent-tui-demo-") as scratch:
        folder = Path(scratch).resolve() / "corner-coffee"
        for name, content in {**_FILES, "logs/import.log": _import_log()}.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(content)
        _commit(folder)
        yield load_config(
            Home.at(Path(scratch) / "home"), folder, {"theme": theme, "mcp": {"discover": False}}, on_screen=True
        )
