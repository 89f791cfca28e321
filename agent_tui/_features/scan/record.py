"""One record of an input file."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

Id = str | int
_SQLITE_INTEGERS = 1 << 63
_ID_LIKE = re.compile(r"(?i:.*[\s_-](?:id|no\.?|nr\.?|number|#)|_id|uuid|key|#)|.*[a-z]I[dD]")


@dataclass(frozen=True)
class Record:
    """A record, from the lines `line` to `last` of its file. One with a `fault` could not be read."""

    line: int
    last: int
    id: Id | None = None
    fields: dict[str, Any] = field(default_factory=dict)
    fault: str = ""
    id_name: str = ""
    """The field that the id came from."""
    overflows: bool = False
    """It has more cells than its table has columns, so they may stand under the wrong names."""

    @classmethod
    def of(cls, line: int, last: int, fields: dict[str, Any], *, overflows: bool = False) -> "Record":
        """Make a record, with its id taken out of its fields."""
        name = id_field(fields)
        others = {key: value for key, value in fields.items() if key != name}
        return cls(line, last, _as_id(fields.get(name or "")), others, id_name=name or "", overflows=overflows)


def _as_id(value: Any) -> Id | None:
    """A whole number that SQLite can hold stays one. Anything else becomes text, and nothing becomes None."""
    if value is None or (type(value) is int and abs(value) < _SQLITE_INTEGERS):
        return value
    return str(value).strip() or None


def id_field(names: Iterable[str]) -> str | None:
    """Find the field that holds the id: `id` in any case, or else a first field such as `Ticket ID`."""
    names = list(names)
    for name in names:
        if name.strip().lower() == "id":
            return name
    if names and _ID_LIKE.fullmatch(names[0].strip()):
        return names[0]
    return None
