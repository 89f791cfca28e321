"""Lists of names with descriptions in the system prompt, such as of skills, within a share of the window."""

import re
from collections.abc import Mapping

from agent_tui._agent.context.token_estimator import ASSUMED_WINDOW
from agent_tui._protocol.text import one_line

_CHARACTERS_A_TOKEN = 4
_SHARE = 0.02
_LENGTHS = (1536, 1024, 800, 600, 500, 400, 300, 200, 150, 120, 100)


def listing(descriptions: Mapping[str, str], window: int | None, others: str) -> str:
    """Give each name a line, in 2% of the window. If they do not fit, the longest descriptions are shortened first.

    `others` says where the names are found for which there is no room at all.
    """
    room = int((window or ASSUMED_WINDOW) * _SHARE * _CHARACTERS_A_TOKEN)
    for length in (room, *_LENGTHS):
        text = "\n".join(f"- {name}: {_summary(said, length)}" for name, said in descriptions.items())
        if len(text) <= room:
            return text
    lines = text[:room].split("\n")[:-1]
    return "\n".join([*lines, f"and {len(descriptions) - len(lines):,} more, {others}"])


def _summary(description: str, length: int) -> str:
    """Shorten a description. The model chooses by the sentence on when to use the thing, so that gets half."""
    when = re.search(r"(?<=\. )(?:Use|Trigger)\b[^.]*\bwhen", description)
    if len(description) <= length or not when:
        return one_line(description, length)
    use = description[when.start() :]
    what = one_line(description[: when.start()].strip(), max(length // 2, length - len(use)))
    return f"{what} {one_line(use, length - len(what))}"
