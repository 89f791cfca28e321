"""The records, redacted, in a nameless temporary database: memory stays flat, and later edits do not matter."""

import hashlib
import json
import re
import sqlite3
import unicodedata
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from agent_tui._features.scan.reading import record_of, records_of
from agent_tui._features.scan.record import Id, Record
from agent_tui._features.scan.sources import files_of
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.text import count, one_line, scrub
from agent_tui._store.database import storing
from agent_tui._store.redact import Redactor
from agent_tui._system.threads import in_thread
from agent_tui._tools.define import ToolContext

_BATCH = 1000
_NOTE_CHARACTERS = 240
_FRAME = len('"id": "", ')
"""What `Entry.shown` adds to a record's id and body."""
_SCHEMA = """
PRAGMA cache_size = -500;
CREATE TABLE records (
    number INTEGER PRIMARY KEY, file TEXT, line INTEGER, last INTEGER, id, id_field TEXT, body TEXT, fault TEXT,
    overflows INTEGER
);
CREATE INDEX by_file ON records (file);
"""


@dataclass(frozen=True)
class Files:
    """Files and folders that policy has let be read."""

    paths: tuple[Path, ...]


Source = Files | Iterable[Mapping[str, Any] | str]


class Entry(NamedTuple):
    """A stored record. `body` is its fields other than the id, as a JSON object."""

    number: int
    id: Id
    body: str

    def shown(self, label: Id | None = None) -> str:
        """The record as the model sees it: one line of JSON, which nothing in the record can break out of."""
        head = json.dumps(self.id if label is None else label, ensure_ascii=False)
        comma = "" if self.body == "{}" else ", "
        return f'{{"id": {head}{comma}{self.body[1:]}'


class Corpus:
    """The records of one source. They are told apart by their `number`, never by their id."""

    def __init__(self, name: str, database: sqlite3.Connection) -> None:
        self.name = name
        self.database = database
        self.notes: list[str] = []
        self.total = 0
        """The number of readable records."""
        self.size = 0
        """The characters of all records, as they are shown."""
        self.has_several_files = False
        self._indexed = False

    def place(self, file: str) -> str:
        """A record's file, where that needs saying."""
        return file if self.has_several_files else ""

    def entries(self, where: str = "1", *values: object) -> Iterator[Entry]:
        """The readable records in order, fetched in pages so that the database may be written meanwhile."""
        query = f"SELECT number, id, body FROM records WHERE number > ? AND fault = '' AND {where} ORDER BY 1 LIMIT 200"
        after = 0
        while page := self.database.execute(query, (after, *values)).fetchall():
            yield from map(Entry._make, page)
            after = page[-1][0]

    def faults(self) -> list[tuple[str, int, str]]:
        """The file, the line and the fault of each record that could not be read."""
        return self.database.execute("SELECT file, line, fault FROM records WHERE fault != ''").fetchall()

    def digest(self) -> str:
        whole = hashlib.sha256()
        for entry in self.entries():
            whole.update(entry.shown().encode())
        return whole.hexdigest()

    def containing(self, terms: Iterable[str]) -> Iterator[Entry]:
        """The records whose values hold every term, in any case."""
        wanted = [normalised(term) for term in terms]
        for entry in self.entries():
            text = normalised(f"{entry.id}\n{_words(entry.body)}")
            if all(term in text for term in wanted):
                yield entry

    def search(self, query: str, limit: int) -> list[Entry]:
        """The records that fit a query best, by BM25. What it leaves out may match too, so this cannot count."""
        if not self._indexed:
            self._index()
        sought = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", query)) or '""'
        found = self.database.execute(
            "SELECT number, id, body FROM words JOIN records ON number = words.rowid WHERE words MATCH ? "
            "ORDER BY rank LIMIT ?",
            (sought, limit),
        )
        return list(map(Entry._make, found))

    def _index(self) -> None:
        self.database.execute("CREATE VIRTUAL TABLE words USING fts5(text, content='', tokenize='porter unicode61')")
        rows = ((entry.number, f"{entry.id} {_words(entry.body)}") for entry in self.entries())
        self.database.executemany("INSERT INTO words (rowid, text) VALUES (?, ?)", rows)
        self._indexed = True

    def take(self, file: str, records: Iterator[Record], redactor: Redactor) -> bool:
        """Store the next batch. False at the end."""
        rows = []
        for record in islice(records, _BATCH):
            body = json.dumps(_redacted(record.fields, redactor), ensure_ascii=False, default=str)
            name = scrub(redactor.text(record.id)) if isinstance(record.id, str) else record.id
            id_field = json.dumps({scrub(redactor.text(record.id_name)): name} if record.id_name else {})
            safe = scrub(redactor.text(body))
            rows.append((file, record.line, record.last, name, id_field, safe, record.fault, record.overflows))
            if not record.fault:
                self.total += 1
            self.size += len(body) + len(str(name)) + _FRAME
        self.database.executemany("INSERT INTO records VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
        return bool(rows)

    def settle_ids(self) -> None:
        """Give an id to each record that has none, and note those and any that share one.

        Where there are several files, each id then starts with its file's name.
        """
        query = (
            "SELECT count(*), min(id) FROM (SELECT id FROM records WHERE id NOTNULL GROUP BY id HAVING count(*) > 1)"
        )
        shared, example = self.database.execute(query).fetchone()
        if shared:
            self.notes.append(
                f"Records share an id, for {count(shared, 'id')} such as {one_line(str(example), 40)}. "
                "Each record counts."
            )
        named = self.database.execute("UPDATE records SET id = 'line ' || line WHERE id ISNULL AND fault = ''")
        if named.rowcount:
            self.notes.append(f"Named by line, for want of an id: {count(named.rowcount, 'record')}.")
        if self.has_several_files:
            self.database.execute("UPDATE records SET id = file || ':' || id")
            self.size += self.database.execute("SELECT sum(length(file) + 1) FROM records").fetchone()[0] or 0


@asynccontextmanager
async def opened(
    tool_context: ToolContext,
    source: Source,
    header: int | None = None,
    encoding: str = "",
    columns: Sequence[str] = (),
) -> AsyncIterator[Corpus]:
    """Read a source into a corpus. Raises `ToolError` if it has no readable record, or a file that cannot be read."""
    with closing(sqlite3.connect("", check_same_thread=False)) as database:
        database.executescript(_SCHEMA)
        corpus = Corpus("the records", database)

        async def take(file: str, records: Iterator[Record]) -> None:
            while await in_thread(partial(corpus.take, file, records, tool_context.redactor)):
                pass

        if isinstance(source, Files):
            corpus.name = ", ".join(map(tool_context.folder.name, source.paths))
        with storing(f"read {corpus.name}"):
            if isinstance(source, Files):
                files = await in_thread(partial(files_of, tool_context, source.paths, corpus.notes))
                corpus.has_several_files = len(files) > 1 or source.paths[0].is_dir()
                for path in files:
                    name = scrub(tool_context.folder.name(path))
                    notes: list[str] = []
                    await take(name, records_of(path, header, notes, named=encoding, columns=columns))
                    corpus.notes += [f"{name}: {note}" if corpus.has_several_files else note for note in notes]
            else:
                await take(corpus.name, (record_of(value, number, number) for number, value in enumerate(source, 1)))
            await in_thread(corpus.settle_ids)
        # Notes quote the file. They are redacted before they are cut, since half a secret is not recognised.
        corpus.notes[:] = [
            one_line(scrub(tool_context.redactor.text(note, "output")), _NOTE_CHARACTERS) for note in corpus.notes
        ]
        if not corpus.total:
            first = database.execute("SELECT line, fault FROM records").fetchone()
            why = " that can be read. On line {}, {}".format(*first) if first else ""
            raise ToolError(" ".join([f"There is no record in {corpus.name}{why}.", *corpus.notes]))
        yield corpus


def _redacted(value: Any, redactor: Redactor) -> Any:
    """Redact each string in a value by itself, since JSON's escapes would hide a secret's shape."""
    if isinstance(value, Mapping):
        return {str(key): _redacted(each, redactor) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_redacted(each, redactor) for each in value]
    return redactor.text(value, "output") if isinstance(value, str) else value


def normalised(text: str) -> str:
    """Text for comparing: macOS writes accents as characters of their own, and web pages have no-break spaces."""
    return unicodedata.normalize("NFKC", text).casefold()


def _words(body: str) -> str:
    """A record's values without its keys, for searching."""

    def values(value: Any) -> Iterator[str]:
        if isinstance(value, dict | list):
            for each in value.values() if isinstance(value, dict) else value:
                yield from values(each)
        elif value is not None:
            yield str(value)

    try:
        return "\n".join(values(json.loads(body)))
    except ValueError:  # a secret's marker has taken the place of an escape
        return body
