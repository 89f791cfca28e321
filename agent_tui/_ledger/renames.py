"""Telling a moved file from one that was deleted and another that was made."""

from collections import Counter

from agent_tui._protocol.effects import ABSENT, Change


def renames(changes: list[Change]) -> dict[str, str]:
    """For each file that arrived, the one path that the same content left."""
    left = [change for change in changes if change.before.kind == "file" and change.after == ABSENT]
    came = [change for change in changes if change.after.kind == "file" and change.before == ABSENT]
    sources = {change.before.content: change.path for change in left}
    departures = Counter(change.before.content for change in left)
    arrivals = Counter(change.after.content for change in came)
    return {
        change.path: sources[change.after.content]
        for change in came
        if departures[change.after.content] == arrivals[change.after.content] == 1
    }
