"""The slash commands by topic, for the help and the palette."""

import re
from collections.abc import Collection

# The first command is the one that a list starts on, so it must be harmless.
_TOPICS = {
    "Changes": "diff ledger evidence undo redo rewind review",
    "Checked work and big jobs": "until loop refine judge plan delegate agents scan recurse",
    "This session": "model clear sessions context compact cost jobs find copy export audit",
    "What it may do": "approve rules trust mcp",
    "Across sessions": "init memory skills schedule inbox browser",
    "The program": "setup theme help quit",
}


def by_topic(names: Collection[str]) -> dict[str, list[str]]:
    """Group command names by topic. Those of skills and plug-ins come last."""
    topics = {}
    placed: set[str] = set()
    for topic, known in _TOPICS.items():
        topics[topic] = [name for name in known.split() if name in names]
        placed.update(topics[topic])
    topics["Your own"] = [name for name in names if name not in placed]
    return {topic: found for topic, found in topics.items() if found}


def needs_argument(usage: str) -> bool:
    """Whether a command cannot run bare: the first form of its usage has something outside brackets."""
    return bool(re.sub(r"\[.*?\]", "", usage).partition("|")[0].strip())
