"""The slash commands by topic, for the help and the palette."""

import re
from collections.abc import Collection

_TOPICS = {
    "Changes": "undo redo rewind ledger diff evidence review",
    "Checked work and big jobs": "until refine judge plan delegate agents scan recurse",
    "This session": "model clear sessions context compact cost jobs find copy export audit",
    "What it may do": "approve rules trust mcp",
    "Across sessions": "init memory skills schedule inbox",
    "The program": "setup theme help quit",
}


def by_topic(names: Collection[str]) -> dict[str, list[str]]:
    """Those of skills and plug-ins come last."""
    topics = {topic: [name for name in known.split() if name in names] for topic, known in _TOPICS.items()}
    placed = {name for found in topics.values() for name in found}
    topics["Your own"] = [name for name in names if name not in placed]
    return {topic: found for topic, found in topics.items() if found}


def needs_argument(usage: str) -> bool:
    """Whether its first form has something outside brackets."""
    return bool(re.sub(r"\[.*?\]", "", usage).partition("|")[0].strip())
