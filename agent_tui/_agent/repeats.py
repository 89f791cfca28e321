"""Noticing a model that tries the same thing again and again."""

import json
from collections import Counter
from pathlib import Path

from agent_tui._agent.limits import TurnEnd
from agent_tui._protocol.effects import Intent, Verdict
from agent_tui._protocol.events import ToolResult
from agent_tui._protocol.messages import Call

_TIMES = 3


def _signature(call: Call) -> str:
    return json.dumps([call.name, call.arguments], sort_keys=True)


class Repeats:
    """Counts the calls that fail again and again within one turn."""

    def __init__(self) -> None:
        self._streaks: Counter[str] = Counter()
        self.changed = False
        """Whether a call of this step changed something."""
        self._failed_writes: dict[tuple[Path, ...], list[str]] = {}

    def after_step(self, results: list[tuple[Call, ToolResult]]) -> TurnEnd | None:
        """Count a step's failed calls, and end the turn if one has failed too often.

        A call counts once a step. A step without it ends its streak, and so does a change that went through.
        """
        failed = {_signature(call): (call, result) for call, result in results if not result.ok}
        if self.changed:
            self._streaks.clear()
        self._streaks = Counter({key: self._streaks[key] + 1 for key in failed})
        self.changed = False
        for key, (call, result) in failed.items():
            if self._streaks[key] >= _TIMES:
                if result.status in ("denied", "declined"):
                    return TurnEnd("denied", f"The same {call.name} call was refused {_TIMES} times running.")
                return TurnEnd("stuck", f"The same {call.name} call failed {_TIMES} times running.")
        return None

    def after_change(self) -> None:
        self.changed = True

    def objection(self, call: Call, intent: Intent) -> str | None:
        """Why this write must not run, if it must not. A write that failed gets one correction, and never a repeat."""
        failures = self._failed_writes.get(intent.writes, [])
        if _signature(call) in failures:
            return "This very write has already failed, so it was not tried again. Correct it, or tell the user."
        if len(failures) > 1:
            return "A write to this path and its correction have both failed, so this did not run. Tell the user."
        return None

    def after_write(self, call: Call, intent: Intent, verdict: Verdict) -> str:
        """Note how a write went, and return advice for the model if it failed."""
        if verdict.state != "failed":
            self._failed_writes.pop(intent.writes, None)
            return ""
        failures = self._failed_writes.setdefault(intent.writes, [])
        failures.append(_signature(call))
        return " You may try one correction, not the same call." if len(failures) == 1 else " Stop and tell the user."
