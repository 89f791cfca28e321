"""What a plan's agents are told of the conversation and of the planner's look at the folder."""

from collections.abc import Sequence

from agent_tui._agent.context.units import Unit, clipped
from agent_tui._agent.subagents import Child

_USER_CHARACTERS = 16_000
_AGENT_CHARACTERS = 8000
_MESSAGE_CHARACTERS = 4000
_RESULT_CHARACTERS = 600
_LEAST_CHARACTERS = 200


def conversation(units: Sequence[Unit]) -> str:
    """Retell a conversation. Every message of the user's is in it, since an early one may hold a standing rule."""
    of_user = [unit for unit in units if unit.kind in ("user", "memory") and not unit.text.startswith("/plan ")]
    share = _MESSAGE_CHARACTERS
    while share > _LEAST_CHARACTERS and sum(min(len(unit.text), share) for unit in of_user) > _USER_CHARACTERS:
        share //= 2
    told = {unit.number: unit.transcript(share) for unit in of_user} | _latest_rounds(units)
    return clipped("\n".join(told[unit.number] for unit in units if unit.number in told), 2 * _USER_CHARACTERS)


def findings(planner: Child) -> str:
    """Retell what a planner looked at and concluded."""
    looks = _latest_rounds(planner.agent.loop.history.units).values()
    conclusion = clipped(planner.result.text, _AGENT_CHARACTERS) if planner.result else ""
    return "\n".join([*reversed(looks), conclusion])


def _latest_rounds(units: Sequence[Unit]) -> dict[int, str]:
    """Retell as many of an agent's replies as there is room for, newest first, by their numbers."""
    told = {}
    room = _AGENT_CHARACTERS
    for unit in reversed(units):
        if unit.kind == "round":
            text = unit.transcript(_RESULT_CHARACTERS if unit.calls else _MESSAGE_CHARACTERS)
            if len(text) <= room:
                told[unit.number] = text
                room -= len(text)
    return told
