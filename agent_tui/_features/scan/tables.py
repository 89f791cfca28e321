"""Tables as people save them: any usual separator, a title above the header, blank rows, or no header at all."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice, pairwise

from agent_tui._features.scan.record import Record, id_field
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.text import count

SAMPLE_LINES = 200
_SEPARATORS = ",;\t|"
_TEXTS = (
    "text", "body", "message", "description", "comment", "comments", "content", "subject", "summary", "review", "title",
    "feedback", "complaint", "notes",
)  # fmt: skip
_NAME = re.compile(r"#|[^\W\d][^\n@]{0,39}(?<![.!?])")
_Row = tuple[int, int, list[str] | None]
"""Its first and last line, and its cells. They are None where a quote is not closed."""
_END: _Row = (0, 0, None)


def names_its_columns(sample: list[str]) -> bool:
    return any(_is_known(cells) for each in _SEPARATORS for _, _, cells in _rows(iter(sample), each) if cells)


def table(lines: Iterator[str], header: int | None, notes: list[str]) -> Iterator[Record]:
    """`header` is the line of the column names, 0 if there is none, or None to find it."""
    csv.field_size_limit(1 << 30)
    sample = list(islice(lines, SAMPLE_LINES + (header or 0)))
    if sample and (declared := re.fullmatch(r'"?sep=(.)"?\s*', sample[0])):
        separator, sample[0] = declared[1], "\n"
    else:
        separator = max(_SEPARATORS, key=lambda each: _fit(list(_rows(iter(sample), each))))
    rows = list(_rows(iter(sample), separator))
    if header is None:
        header = _header(rows)
    if (top := next((row for row in rows if row[0] == header), None)) is None:
        if header:
            raise ToolError(f"No row starts on line {header}, so it cannot be the header.")
        notes.append("No line is taken for a header, so the first row is a record too. --header LINE names one.")
    elif not (_is_known(top[2] or []) and id_field(top[2] or [])) or top is not rows[0]:
        above = sum(first < header for first, _, _ in rows)
        skipped = f", and {count(above, 'row')} above it left out" * bool(above)
        notes.append(f"Line {header} is taken for the header{skipped}: {', '.join(top[2] or [])}.")
    heading = top[2] or [] if top else []
    names = [
        name if name and name not in heading[:at] else f"{name} column {at + 1}".strip()
        for at, name in enumerate(heading)
    ]
    repeats, merged, example = 0, 0, ""
    for (first, last, cells), following in pairwise(chain(_rows(chain(sample, lines), separator), [_END])):
        if first <= header:
            continue
        if cells is None:
            yield Record(first, last, fault=f"a quote that opens on line {first} is not closed")
        elif cells == heading:
            repeats += 1
        elif following is _END and _is_total(cells):
            notes.append(f"Line {first} is taken for a row of totals, and left out.")
        else:
            if last > first and _holds_rows(cells, separator, len(heading or cells)):
                merged, example = merged + 1, example or f"lines {first} to {last}"
            further = (f"column {at + 1}" for at in range(len(names), len(cells)))
            named = zip([*names, *further], cells, strict=False)
            yield Record.of(first, last, {name: cell for name, cell in named if cell or name in heading})
    if repeats:
        notes.append(f"Left out for repeating the header: {count(repeats, 'row')}.")
    if merged:
        notes.append(
            f"The count may be too low: in {count(merged, 'record')}, first on {example}, quotes enclose what looks "
            "like further rows. If those quotes are strays, remove them."
        )


def _holds_rows(cells: list[str], separator: str, width: int) -> bool:
    """Two stray quotes make valid CSV of the rows between them. Those show by their width and by how they begin."""

    def shape(cell: str) -> tuple[bool, bool]:
        return bool(re.search(r"\d", cell)), " " in cell.strip()

    top, *rest = (line.split(separator) for line in separator.join(cells).split("\n"))
    alike = [len(row) >= width and shape(row[0]) == shape(top[0]) for row in rest if "".join(row).strip()]
    return 2 * sum(alike) > len(alike)


def _rows(lines: Iterator[str], separator: str) -> Iterator[_Row]:
    """Those that are not blank. Reading is strict, since a stray quote would otherwise swallow rows unnoticed."""
    latest = ""

    def watched() -> Iterator[str]:
        nonlocal latest
        for line in lines:
            yield (latest := line)

    reader = csv.reader(watched(), delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        first = reader.line_num + 1
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            if reader.line_num > first:
                yield first, reader.line_num, None
                continue
            cells = next(csv.reader([latest], delimiter=separator, skipinitialspace=True))
        if any(cells := [cell.strip() for cell in cells]):
            yield first, reader.line_num, cells


def _fit(rows: list[_Row]) -> tuple[bool, float, int]:
    """How well a separator cuts: into a header that is known, into rows of one width, into many columns."""
    widths = Counter(len(cells) for _, _, cells in rows if cells)
    width, times = max(widths.items(), key=lambda pair: (pair[1], pair[0]), default=(1, 0))
    return any(_is_known(cells) for _, _, cells in rows if cells), (width > 1) * times / max(len(rows), 1), width


def _is_known(cells: list[str]) -> bool:
    named = [cell for cell in cells if cell]
    telling = id_field(named) or any(cell.lower() in _TEXTS for cell in named)
    return len(named) > 1 and bool(telling) and all(_NAME.fullmatch(cell) or cell == "_id" for cell in named)


def _header(rows: list[_Row]) -> int:
    """In doubt there is none: a header that is judged as a record does less harm than a record that is left out."""
    whole = [(first, cells) for first, _, cells in rows if cells]
    filled = Counter(sum(map(bool, cells)) for _, cells in whole)
    usual = max(filled, key=lambda width: (filled[width], width), default=0)
    for first, cells in whole[:30]:
        if "id" in (names := {cell.lower() for cell in cells}) and not names.isdisjoint(_TEXTS):
            return first
    above: list[list[str]] = []
    for first, cells in whole[:30]:
        named = [cell for cell in cells if cell]
        if len(named) == 1 and named[0].lower() in _TEXTS and (usual == 1 or not cells[0]):
            return first
        if _is_known(cells) and len(named) >= usual and sum(len(row) >= usual for row in above) < 4:
            return first
        above.append(named)
    for at, (first, cells) in enumerate(whole[:30]):
        if len(named := [cell for cell in cells if cell]) >= usual:
            worded = all(_NAME.fullmatch(cell) and not re.search(r"\d", cell) for cell in named)
            below = [each for _, each in whole[at + 1 :]]
            stands_out = any(
                2 * sum(_is_value(row[column]) for row in below if column < len(row)) > len(below)
                for column in range(len(cells))
            )
            return first if worded and stands_out and len(set(named)) == len(named) else 0
    return 0


def _is_total(cells: list[str]) -> bool:
    label, *figures = filter(None, cells)
    is_label = re.fullmatch(r"(?i)(?:grand )?totals?:?|sum", label)
    return bool(is_label and figures) and not any(re.search(r"[^\W\d]{4}", cell) for cell in figures)


def _is_value(cell: str) -> bool:
    return bool(cell and (re.search(r"\d", cell) or not _NAME.fullmatch(cell)))
