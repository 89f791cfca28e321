"""Reading JSON from outside, so that what is read can always be stored, walked and written again."""

import json
import math
from typing import Any

from agent_tui._protocol.text import one_line, scrub_json

MAX_DEPTH = 64


def loads(text: str, depth: int = MAX_DEPTH, raw_controls: bool = False) -> Any:
    """Parse JSON, or raise `ValueError`. With `raw_controls`, strings may hold bare line ends, as models write them."""
    too_deep = ValueError(f"It is nested more than {depth} levels deep.")
    try:
        value = json.loads(text, parse_constant=_finite, parse_float=_finite, strict=not raw_controls)
    except RecursionError:
        raise too_deep from None
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(depth):
        members = (member for each in level for member in (each.values() if isinstance(each, dict) else each))
        level = [member for member in members if isinstance(member, dict | list)]
    if level:
        raise too_deep
    return scrub_json(value)


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"{one_line(text, 40)} is not a finite number.")
    return number
