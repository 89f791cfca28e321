"""The records of a file, one at a time. Its form is told by what is in it."""

import io
import json
import re
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.text import count
from agent_tui._scan.record import Record
from agent_tui._scan.tables import SAMPLE_LINES, names_its_columns, table
from agent_tui._workspace.document import sniff

_BLOCK = 1 << 17
_JSON = json.JSONDecoder(strict=False)
_BETWEEN = re.compile(r"[\s,\ufeff\x1e]*")
_FENCE = re.compile(r"```\w*\s*")
_PROSE = (".txt", ".log", ".md")


def records_of(path: Path, header: int | None, notes: list[str]) -> Iterator[Record]:
    """What a reader should know of how the file was taken is added to `notes`."""
    with path.open("rb") as file:
        text = io.TextIOWrapper(file, _encoding(file, path.name), errors="replace")
        lines = ("\n" if _FENCE.fullmatch(line) else line.removeprefix("\ufeff") for line in text)
        sample = list(islice(lines, SAMPLE_LINES))
        opening, suffix, whole = "".join(sample).lstrip(), path.suffix.lower(), chain(sample, lines)
        if re.match(r'\[\s*(?:[{"]|\]\s*$)|\{\s*\n', opening) or (suffix == ".json" and _is_wrapper(opening)):
            yield from _document("".join(whole), path.name)
        elif suffix in (".jsonl", ".ndjson", ".json") or re.match(r'\{\s*"', opening):
            yield from _json_lines(whole, notes)
        elif suffix in _PROSE and header is None and not (suffix == ".txt" and names_its_columns(sample[:10])):
            numbered = enumerate(whole, 1)
            yield from (Record(at, at, at, {"text": line.strip()}) for at, line in numbered if line.strip())
        else:
            yield from table(whole, header, notes)


def record_of(value: Any, line: int, last: int) -> Record:
    if isinstance(value, Mapping):
        return Record.of(line, last, {str(key): each for key, each in value.items()})
    if isinstance(value, str):
        return Record(line, last, None, {"text": value})
    return Record(line, last, fault="it is neither an object nor a string")


def _encoding(file: BinaryIO, name: str) -> str:
    """It shows in the first block that is not plain ASCII. Leaves the file after its byte order mark."""
    bom, encoding = sniff(block := file.read(_BLOCK) + file.readline(_BLOCK))
    while encoding == "utf-8" and not bom and block.isascii() and (block := file.read(_BLOCK) + file.readline(_BLOCK)):
        encoding = sniff(block)[1] or encoding
    if encoding is None:
        raise ToolError(f"{name} is not text. Save it as CSV or JSONL.")
    file.seek(len(bom))
    return encoding


def _values(text: str) -> Iterator[Any]:
    """JSON values that follow each other."""
    end = 0
    while (start := _skip(text, end)) < len(text):
        value, end = _JSON.raw_decode(text, start)
        yield value


def _skip(text: str, at: int) -> int:
    between = _BETWEEN.match(text, at)
    return between.end() if between else at


def _json_lines(lines: Iterator[str], notes: list[str]) -> Iterator[Record]:
    begun, skipped = False, 0
    for number, line in enumerate(lines, 1):
        if line.lstrip().startswith(("#", "//")) or not (begun or re.search(r'[{}"]', line) or not line.strip()):
            skipped += 1
            continue
        begun = begun or bool(line.strip())
        try:
            yield from (record_of(value, number, number) for value in list(_values(line)))
        except (ValueError, RecursionError):
            yield Record(number, number, fault="it is not valid JSON")
    if skipped:
        notes.append(f"Left out as a title or comment: {count(skipped, 'line')}.")


def _inner(value: Any) -> list[Any] | None:
    """The records of a list, or of an object that is only there to hold one list of objects."""
    if isinstance(value, dict) and not {"id", "text"} & {key.lower() for key in value}:
        lists = [each for each in value.values() if isinstance(each, list) and each and isinstance(each[0], dict)]
        return lists[0] if len(lists) == 1 else None
    return value if isinstance(value, list) else None


def _is_wrapper(text: str) -> bool:
    try:
        return _inner(json.loads(text)) is not None
    except (ValueError, RecursionError):
        return False


def _document(text: str, name: str) -> Iterator[Record]:
    """JSON that is not one record a line. Its records are numbered in place of lines."""
    try:
        values = list(_values(text))
    except (ValueError, RecursionError) as error:
        raise ToolError(f"{name} is not valid JSON: {error}.") from error
    inner = _inner(values[0]) if len(values) == 1 else None
    for number, value in enumerate(values if inner is None else inner, 1):
        yield record_of(value, number, number)
