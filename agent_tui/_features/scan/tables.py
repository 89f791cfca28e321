"""Tables as people save them: any usual separator, a title above the header, blank rows, or no header at all."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import NamedTuple

from agent_tui._features.scan.record import Record, id_field
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.text import count

SAMPLE_LINES = 200
_SEPARATORS = ",;\t|"
_TEXT_COLUMNS = frozenset(
    "text body message description comment comments content subject summary review title feedback complaint "
    "notes".split()
)
_NAME = re.compile(r"#|[^\W\d][^\n@]{0,39}(?<![.!?])")
"""What could be a column's name: it is short, starts with a letter, and is no sentence or e-mail address."""
_LARGEST_CELL = 1 << 30
_HEADER_WITHIN_ROWS = 30
_HEADER_OF_A_TEXT_WITHIN_ROWS = 10
_MOST_FULL_ROWS_ABOVE_HEADER = 3


class _Row(NamedTuple):
    """A row, with its first and last line. `cells` is None where a quote is not closed."""

    first: int
    last: int
    cells: list[str] | None


_END = _Row(0, 0, None)


def is_table(sample: list[str]) -> bool:
    """Whether, with some separator, an early line is a plain header and is alone or as wide as most rows below it.

    A header is no proof by itself, since a sentence such as "Wrong number, please call" looks like one.
    """
    for separator in _SEPARATORS:
        rows = [row.cells for row in _rows(iter(sample), separator) if row.cells]
        for at, cells in enumerate(rows[:_HEADER_OF_A_TEXT_WITHIN_ROWS]):
            widths = [len(row) for row in rows[at + 1 :]]
            fits = len(rows) == 1 or 2 * widths.count(len(cells)) > len(widths)
            if fits and _is_plain_header(cells):
                return True
    return False


def table(lines: Iterator[str], header: int | None, notes: list[str], columns: Sequence[str] = ()) -> Iterator[Record]:
    """Read a table's records.

    `header` is the line of the column names, 0 if there is none, or None to find it. `columns` are names that it has.
    """
    csv.field_size_limit(_LARGEST_CELL)
    sample = list(islice(lines, SAMPLE_LINES + (header or 0)))
    declared = re.fullmatch(r'"?sep=(.)"?\s*', sample[0]) if sample else None  # Excel's way to name it
    if declared:
        separator = declared[1]
        sample[0] = "\n"
    else:
        separator = max(_SEPARATORS, key=lambda each: _fit(list(_rows(iter(sample), each))))
    sample_rows = list(_rows(iter(sample), separator))
    if header is None:
        header = _line_naming(columns, sample_rows) or _find_header(sample_rows)
    heading = _heading(sample_rows, header, notes)
    body = (row for row in _rows(chain(sample, lines), separator) if row.first > header)
    yield from _records(body, heading, separator, notes)


def _heading(rows: list[_Row], header: int, notes: list[str]) -> list[str]:
    """The cells of the row on the line `header`. Unless that is the obvious choice, a note says what was taken."""
    if not header:
        notes.append("No line is taken for a header, so the first row is a record too. --header LINE names one.")
        return []
    starts = [row.first for row in rows]
    if header not in starts:
        raise ToolError(f"No row starts on line {header}, so it cannot be the header.")
    above = starts.index(header)
    cells = rows[above].cells or []
    if above or not (_is_plain_header(cells) and id_field(cells)):
        skipped = f", and {count(above, 'row')} above it left out" if above else ""
        notes.append(f"Line {header} is taken for the header{skipped}: {', '.join(cells)}.")
    return cells


def _column_names(heading: list[str]) -> list[str]:
    """A name for each column. One that is empty or repeated gets the column's number."""
    names = []
    for at, name in enumerate(heading):
        if name and name not in heading[:at]:
            names.append(name)
        else:
            names.append(f"{name} column {at + 1}".strip())
    return names


def _records(rows: Iterator[_Row], heading: list[str], separator: str, notes: list[str]) -> Iterator[Record]:
    """Make records of the rows below the header, and note what was left out or looks wrong."""
    names = _column_names(heading)
    repeated_headers = 0
    merged = 0
    first_merged = ""
    for (first, last, cells), following in pairwise(chain(rows, [_END])):
        if cells is None:
            yield Record(first, last, fault=f"a quote that opens on line {first} is not closed")
        elif cells == heading:
            repeated_headers += 1
        elif following is _END and _is_total(cells):
            notes.append(f"Line {first} is taken for a row of totals, and left out.")
        else:
            if last > first and _holds_rows(cells, separator, len(heading or cells)):
                merged += 1
                first_merged = first_merged or f"lines {first} to {last}"
            further = (f"column {at + 1}" for at in range(len(names), len(cells)))
            named = zip([*names, *further], cells, strict=False)
            fields = {name: cell for name, cell in named if cell or name in heading}
            yield Record.of(first, last, fields, overflows=bool(heading) and any(cells[len(heading) :]))
    if repeated_headers:
        notes.append(f"Left out for repeating the header: {count(repeated_headers, 'row')}.")
    if merged:
        notes.append(
            f"The count may be too low: in {count(merged, 'record')}, first on {first_merged}, quotes enclose what "
            "looks like further rows. If those quotes are strays, remove them."
        )


def _holds_rows(cells: list[str], separator: str, width: int) -> bool:
    """Whether a row of several lines looks like several rows, by their width and by how they begin.

    Two stray quotes make one valid row of all that lies between them.
    """

    def shape(cell: str) -> tuple[bool, bool]:
        return bool(re.search(r"\d", cell)), " " in cell.strip()

    top, *rest = (line.split(separator) for line in separator.join(cells).split("\n"))
    alike = [len(row) >= width and shape(row[0]) == shape(top[0]) for row in rest if "".join(row).strip()]
    return 2 * sum(alike) > len(alike)


def _rows(lines: Iterator[str], separator: str) -> Iterator[_Row]:
    """Read the rows that are not blank. It is strict, since a stray quote would otherwise swallow rows unnoticed."""
    latest = ""

    def watched() -> Iterator[str]:
        nonlocal latest
        for line in lines:
            latest = line
            yield line

    reader = csv.reader(watched(), delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        first = reader.line_num + 1
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            if reader.line_num > first:
                yield _Row(first, reader.line_num, None)
                continue
            # A stray quote within one line swallows nothing, so that line can be read leniently.
            cells = next(csv.reader([latest], delimiter=separator, skipinitialspace=True))
        cells = [cell.strip() for cell in cells]
        if any(cells):
            yield _Row(first, reader.line_num, cells)


def _fit(rows: list[_Row]) -> tuple[bool, float, int]:
    """How well a separator cuts: first into a plain header, then into rows of one width, then into many columns."""
    widths = [len(row.cells) for row in rows if row.cells]
    width = _commonest(widths) or 1
    evenness = widths.count(width) / len(rows) if width > 1 else 0
    has_header = any(_is_plain_header(row.cells) for row in rows if row.cells)
    return has_header, evenness, width


def _commonest(numbers: list[int]) -> int:
    """The number that occurs most often, the largest in a tie. 0 if there are none."""
    times = Counter(numbers)
    return max(times, key=lambda number: (times[number], number), default=0)


def _filled(cells: list[str]) -> list[str]:
    return [cell for cell in cells if cell]


def _is_plain_header(cells: list[str]) -> bool:
    """Whether a row is several names, among them that of an id or of a text."""
    names = _filled(cells)
    if len(names) < 2 or not all(_NAME.fullmatch(name) or name == "_id" for name in names):
        return False
    return bool(id_field(names)) or any(name.lower() in _TEXT_COLUMNS for name in names)


def _line_naming(columns: Sequence[str], rows: list[_Row]) -> int:
    """The line of the first row of several cells that has all these names, or 0."""
    wanted = {name.casefold() for name in columns} - {"file"}
    for first, _, cells in rows[:_HEADER_WITHIN_ROWS]:
        names = {cell.casefold() for cell in _filled(cells or [])}
        if wanted and len(names) > 1 and wanted <= names:
            return first
    return 0


def _find_header(rows: list[_Row]) -> int:
    """Find the header's line, trying the surest signs first.

    In doubt it is 0: a header that is judged as a record does less harm than a record that is left out.
    """
    readable = [(row.first, row.cells) for row in rows if row.cells]
    candidates = readable[:_HEADER_WITHIN_ROWS]
    usual_width = _commonest([len(_filled(cells)) for _, cells in readable])

    # A row that names both an id and a text.
    for line, cells in candidates:
        lowered = {cell.lower() for cell in cells}
        if "id" in lowered and not lowered.isdisjoint(_TEXT_COLUMNS):
            return line

    # A text's name by itself, or a plain header with little but a title above it.
    full_rows_above = 0
    for line, cells in candidates:
        names = _filled(cells)
        if len(names) == 1 and names[0].lower() in _TEXT_COLUMNS and (usual_width == 1 or not cells[0]):
            return line
        if len(names) >= usual_width:
            if _is_plain_header(cells) and full_rows_above <= _MOST_FULL_ROWS_ABOVE_HEADER:
                return line
            full_rows_above += 1

    # The first full row, if it is unlike those below it.
    for at, (line, cells) in enumerate(candidates):
        if len(_filled(cells)) >= usual_width:
            below = [each for _, each in readable[at + 1 :]]
            return line if _stands_out(cells, below) else 0
    return 0


def _stands_out(cells: list[str], below: list[list[str]]) -> bool:
    """Whether a row is distinct names, with mostly values below it in some column."""
    names = _filled(cells)
    if any(map(_is_value, names)) or len(set(names)) != len(names):
        return False
    for column in range(len(cells)):
        values = [row for row in below if column < len(row) and _is_value(row[column])]
        if 2 * len(values) > len(below):
            return True
    return False


def _is_total(cells: list[str]) -> bool:
    """Whether a row is a label such as Total, and then figures with no words."""
    label, *figures = _filled(cells)
    is_label = re.fullmatch(r"(?i)(?:grand )?totals?:?|sum", label)
    return bool(is_label and figures) and not any(re.search(r"[^\W\d]{4}", cell) for cell in figures)


def _is_value(cell: str) -> bool:
    """Whether a cell holds something that is unlikely to be a column's name."""
    return bool(cell and (re.search(r"\d", cell) or not _NAME.fullmatch(cell)))
