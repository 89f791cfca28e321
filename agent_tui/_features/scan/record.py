"""One record of an input file."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

Id = str | int
_ID_LIKE = re.compile(r"(?i:.*[\s_-](?:id|no\.?|nr\.?|number|#)|_id|uuid|key|#)|.*[a-z]I[dD]")


@dataclass(frozen=True)
class Record:
    """It stands on the lines from `line` to `last`. One with a `fault` could not be read, and cannot be judged."""

    line: int
    last: int
    id: Id | None = None
    fields: dict[str, Any] = field(default_factory=dict)
    fault: str = ""

    @classmethod
    def of(cls, line: int, last: int, fields: dict[str, Any]) -> "Record":
        name = id_field(fields)
        value = fields.get(name or "")
        if type(value) is not int or abs(value) >= 1 << 63:
            value = None if value is None else str(value).strip() or None
        return cls(line, last, value, {key: each for key, each in fields.items() if key != name})


def id_field(names: Iterable[str]) -> str | None:
    """`id` in any case, or else a first field such as `Ticket ID`."""
    names = list(names)
    exact = next((name for name in names if name.strip().lower() == "id"), None)
    return exact or next((name for name in names[:1] if _ID_LIKE.fullmatch(name.strip())), None)
