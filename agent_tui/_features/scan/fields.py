"""Finding a field's value in a stored record, by its name as a person types it."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from agent_tui._features.scan.corpus import Corpus, normalised
from agent_tui._features.scan.query import Query
from agent_tui._features.scan.record import Id
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.text import one_line

_MOST_NAMES = 200


class Row(NamedTuple):
    """A record with its place. `fields` has its id too, and nested values under dotted names."""

    number: int
    file: str
    lines: tuple[int, int]
    id: Id
    fields: dict[str, Any]
    overflows: bool

    def get(self, name: str) -> Any:
        """A field's value, or None. `file` is the file's name unless the record has such a field."""
        if name in self.fields:
            return self.fields[name]
        wanted = _key(name)
        for each, value in self.fields.items():
            if _key(each) == wanted:
                return value
        return self.file if wanted == "file" else None


def rows(corpus: Corpus, where: str = "1", *values: object) -> Iterator[Row]:
    """The readable records, in order."""
    columns = "number, file, line, last, id, id_field, body, overflows"
    found = corpus.database.execute(f"SELECT {columns} FROM records WHERE fault = '' AND {where} ORDER BY 1", values)
    for number, file, line, last, name, id_field, body, overflows in found:
        try:
            fields = dict(_flattened(json.loads(id_field) | json.loads(body)))
        except ValueError:  # a secret's marker has taken the place of an escape
            fields = {"text": body}
            overflows = True
        yield Row(number, file, lines=(line, last), id=name, fields=fields, overflows=bool(overflows))


def field_names(corpus: Corpus) -> list[str]:
    """The names of the records' fields, up to a number that a model can be shown."""
    names: dict[str, None] = {}
    for row in rows(corpus):
        names.update(dict.fromkeys(row.fields))
        if len(names) > _MOST_NAMES:
            break
    return list(names)[:_MOST_NAMES]


def require_fields(corpus: Corpus, query: Query) -> None:
    """Raise `ToolError` unless each file has the query's fields. One that lacked them would add nothing, unnoticed."""
    if not query.fields:
        return
    present: dict[str, dict[str, None]] = {}
    for row in rows(corpus):
        present.setdefault(row.file, {}).update(dict.fromkeys(row.fields))
    for file, names in present.items():
        keys = {"file", *map(_key, names)}
        for name in query.fields:
            if _key(name) not in keys:
                raise ToolError(f'There is no field "{name}" in {file}. There are: {one_line(", ".join(names), 600)}.')


def _key(name: str) -> str:
    return " ".join(normalised(name).replace("_", " ").split())


def _flattened(fields: Mapping[str, Any], above: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{above}{name}.")
        else:
            yield above + name, value
