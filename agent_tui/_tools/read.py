"""The read_file tool."""

import asyncio
import io
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.interfaces import Action, Output, Tool, ToolOutcome
from agent_tui._protocol.text import byte_size, count, scrub
from agent_tui._store.redact import Redactor
from agent_tui._store.secret_files import MARKER
from agent_tui._system.document import MAX_EDIT_BYTES, Document, unify
from agent_tui._system.encoding import Encoding, encoding_of_file
from agent_tui._system.files import digest_of
from agent_tui._system.images import MAX_FILE_BYTES
from agent_tui._system.notebook import HOW_TO_EDIT, Notebook, is_notebook
from agent_tui._system.pdf import Pdf
from agent_tui._system.threads import in_thread
from agent_tui._tools.define import Arguments, ToolContext, define, require_file

GUTTER = "│"
_BLOCK = 4 << 20
_IMAGE_SUFFIXES = ".png .jpg .jpeg .gif .webp .bmp .tif .tiff .ico".split()
_IMAGE_STARTS = (b"\x89PNG", b"\xff\xd8\xff")
_PAGE_CHARACTERS = 22_000
"""After so many, no further page of a PDF is added. It leaves room for the footer in what the model gets."""
_OUTPUT_CHARACTERS = 1500


# The arguments of read_file.
class Read(Arguments):
    path: str
    offset: Annotated[int, Meta(ge=0, description="First line or page")] = 0
    limit: Annotated[int, Meta(ge=0)] = 0
    encoding: str = ""


class NotText(ToolError):
    """The file is binary."""


@contextmanager
def opened_text(path: Path, named: str = "") -> Iterator[tuple[io.TextIOWrapper, Encoding]]:
    """Open a file as text with LF endings, in the encoding that is `named` or else found."""
    with path.open("rb") as file:
        encoding = encoding_of_file(file, named)
        if encoding is None:
            raise NotText(f"{path.name} is a binary file of {byte_size(path.stat().st_size)}, not text.")
        with io.TextIOWrapper(file, encoding.name, errors="replace") as text:
            try:
                yield text, encoding
            except UnicodeError as error:
                raise NotText(f"{path.name} is not {encoding.name}: {error}.") from error


def blocks_of(text: io.TextIOWrapper) -> Iterator[str]:
    """Yield a text in blocks. A block ends with a line, unless that is huge."""
    while block := text.read(_BLOCK):
        yield block + text.readline(_BLOCK)


def redacted_blocks(
    path: Path, redactor: Redactor, named: str = "", notes: list[str] | None = None
) -> Generator[str, None, None]:
    """Yield a text file in blocks, with its secrets hidden. A doubt about its encoding is added to `notes`."""
    with opened_text(path, named) as (text, encoding):
        if encoding.guessed and notes is not None:
            notes.append(
                f"It is not UTF-8, and {encoding.name} is only a guess: if the text makes no sense, try another "
                "`encoding`. To write text beyond ASCII, name the right one in the edit."
            )
        for block in blocks_of(text):
            yield scrub(redactor.file(block, path))


class _LineRange:
    """Picks the lines from `first` to `last` out of a file's blocks, and numbers them."""

    def __init__(self, first: int, last: int | None) -> None:
        self._first = first
        self._last = last
        self._at_line_start = True
        self.number = 0
        """The number of the latest line that was looked at."""
        self.shown = 0
        self.passed_last = False

    def take(self, block: str) -> str:
        """Return what is to be shown of the next block."""
        wanted = []
        for line in io.StringIO(block):
            if self._at_line_start:
                self.number += 1
            if self._last is not None and self.number > self._last:
                self.passed_last = True
                break
            if self.number >= self._first:
                if self._at_line_start:
                    wanted.append(f"{self.number}{GUTTER}")
                    self.shown += 1
                wanted.append(line)
            self._at_line_start = line.endswith("\n")
        return "".join(wanted)


def read_tool(tool_context: ToolContext) -> Tool:
    """Make `read_file`."""

    def prepare(arguments: Read) -> Action:
        path, note = tool_context.folder.find(arguments.path)
        name = tool_context.folder.name(path)
        first = max(1, arguments.offset)
        last = first + arguments.limit - 1 if arguments.limit else None

        async def run(output: Output) -> ToolOutcome:
            reading = _Reading(tool_context, path, output, first=first, last=last, encoding=arguments.encoding)
            outcome = await reading.run()
            return replace(outcome, footer=" ".join(filter(None, [note, *reading.notes])))

        return Action(Intent("read_file", "read", name, reads=(path,)), run)

    description = f"Read text, an image, a PDF or a notebook. In NUMBER{GUTTER}TEXT, only TEXT is in the file."
    return define("read_file", description, "read", Read, prepare)


@dataclass
class _Reading:
    """One call of read_file, for the lines or pages from `first` to `last`."""

    tool_context: ToolContext
    path: Path
    output: Output
    first: int
    last: int | None
    encoding: str
    notes: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.tool_context.folder.name(self.path)

    async def run(self) -> ToolOutcome:
        size = require_file(self.path, self.name).st_size
        is_editable = size <= MAX_EDIT_BYTES
        seen = ((self.name, await in_thread(lambda: digest_of(self.path))),) if is_editable else ()
        with self.path.open("rb") as file:
            start = file.read(1024)
        suffix = self.path.suffix.lower()
        is_image = start.startswith(_IMAGE_STARTS) or (suffix in _IMAGE_SUFFIXES and b"\0" in start)
        is_pdf = start.startswith(b"%PDF-") or (suffix == ".pdf" and b"%PDF-" in start)
        if is_image and not self.encoding:
            return ToolOutcome(summary=await self._image(size), seen=seen)
        if is_pdf and not self.encoding:
            return ToolOutcome(summary=await self._pdf(), seen=seen)
        lines = _LineRange(self.first, self.last)
        notebook = await in_thread(self._notebook) if is_notebook(self.path) and is_editable else None
        if notebook:
            await self._write(self._cells(notebook, lines), lines)
            self.notes.append(HOW_TO_EDIT)
        else:
            with closing(redacted_blocks(self.path, self.tool_context.redactor, self.encoding, self.notes)) as blocks:
                await self._write(map(lines.take, blocks), lines)
        return ToolOutcome(summary=count(lines.shown, "line"), seen=seen, numbered=True)

    async def _write(self, texts: Iterator[str], lines: _LineRange) -> None:
        has_secret = False
        while not self.output.full and not lines.passed_last:
            text = await in_thread(lambda: next(texts, None))
            if text is None:
                break
            self.output.write(text)
            has_secret = has_secret or MARKER in text
        if self.first > max(lines.number, 1):
            raise ToolError(f"{self.name} has only {count(lines.number, 'line')}.")
        if not lines.number:
            self.notes.append("The file is empty.")
        if lines.passed_last:
            self.notes.append(f"The file goes on after line {self.last}.")
        if has_secret:
            self.notes.append(f"{MARKER} stands for a hidden secret.")

    def _notebook(self) -> Notebook | None:
        document = Document.decode(self.path.read_bytes(), self.encoding)
        return Notebook.parse(document.text) if document else None

    def _cells(self, notebook: Notebook, lines: _LineRange) -> Iterator[str]:
        """Yield each cell's numbered lines, and below them its outputs, which have no numbers."""
        redactor = self.tool_context.redactor
        for index, cell in enumerate(notebook.cells):
            text = lines.take(scrub(redactor.file(cell, self.path)))
            outputs = scrub(unify(redactor.output(notebook.outputs(index)))) if text and not lines.passed_last else ""
            if len(outputs) > _OUTPUT_CHARACTERS:
                half = _OUTPUT_CHARACTERS // 2
                outputs = f"{outputs[:half]}\n[…{len(outputs) - 2 * half:,} more…]\n{outputs[-half:]}"
            yield text + "".join(f"out{GUTTER}{line}\n" for line in outputs.splitlines())

    async def _image(self, size: int) -> str:
        viewer = self.tool_context.viewer()
        if not viewer.sees_images:
            raise ToolError(f"{self.name} is an image, and you cannot see images with this model. Tell the user so.")
        if size > MAX_FILE_BYTES:
            raise ToolError(f"{self.name} is an image of over {byte_size(MAX_FILE_BYTES)}, the most that is read.")
        image, measures = await asyncio.to_thread(lambda: viewer.fit(scrub(self.name), self.path.read_bytes()))
        self.output.write(f"{self.name} is an image ({measures}). It follows these results.")
        viewer.show(f"[The image {image.name}, from read_file:]", (image,))
        return f"image, {measures}"

    async def _pdf(self) -> str:
        """Write whole pages, as many as fit, and return the summary."""
        pdf = await asyncio.to_thread(Pdf, self.path)
        if self.first > pdf.pages:
            raise ToolError(f"{self.name} has only {count(pdf.pages, 'page')}.")
        numbers = range(self.first, min(self.last or pdf.pages, pdf.pages) + 1)
        texts = pdf.texts(numbers)
        room = _PAGE_CHARACTERS
        shown = 0
        for number in numbers:
            text = await asyncio.to_thread(next, texts, "")
            page = f"=== page {number} of {pdf.pages} ===\n{scrub(self.tool_context.redactor.output(text))}\n"
            room -= len(page)
            if shown and room < 0:
                break
            self.output.write(page)
            shown += 1
        if self.first + shown <= pdf.pages:
            self.notes.append(f"The PDF goes on: read it with offset={self.first + shown}.")
        return count(shown, "page")
