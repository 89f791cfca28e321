"""One file's change, worked out in full before anything is written."""

import hashlib
import os
import stat
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.text import byte_size, count, one_line
from agent_tui._store.secret_files import MARKER
from agent_tui._system import diffs, syntax
from agent_tui._system.document import MAX_EDIT_BYTES, Document, unify
from agent_tui._system.encoding import Encoding, codec_named
from agent_tui._system.notebook import Notebook, is_cells, is_notebook
from agent_tui._tools.define import ToolContext, missing_file, require_file
from agent_tui._tools.editing.draft import Draft, marker_refused
from agent_tui._tools.secrets import UNCOVERED_BY_MOVE

_SHORTEST_SECRET = 4  # a shorter value turns up in ordinary text by chance
_ANY_WRITE_PERMISSION = 0o222
_QUOTED_LINES = 5


class NotFound(ToolError):
    """The text that an edit is to replace is not in the file."""


def stale(name: str) -> ToolError:
    return ToolError(f"{name} has changed since you last read it, so nothing was written. Read it again first.")


def digest(content: bytes | None) -> str:
    return "" if content is None else hashlib.sha256(content).hexdigest()


class FileChange:
    """A file's content as it is and as it is to be, either of which is None where there is no file.

    `encoding` is the one that the model named, if any. Every method raises `ToolError` for what may not be done.
    """

    def __init__(self, tool_context: ToolContext, path: Path, encoding: str = "") -> None:
        self._context = tool_context
        self._encoding = codec_named(encoding) if encoding else ""
        self._uncovered: set[str] = set()
        self._carried: set[str] = set()
        self.path = path
        self.name = tool_context.folder.name(path)
        self.mode: int | None = None
        """The mode that it is to get, where it takes over another file's."""
        self.before = self._current()
        self.after = self.before
        self.moved_from: FileChange | None = None
        self.is_moved_away = False
        self.notes: list[str] = []
        """What the model is told besides that it was done."""
        self.warning = ""
        """What the user is told too."""
        self.caution: str | None = None
        self._seen = tool_context.seen.get(self.name)

    def _current(self) -> bytes | None:
        if not os.path.lexists(self.path):
            return None
        info = require_file(self.path, self.name)
        if info.st_size > MAX_EDIT_BYTES:
            raise ToolError(f"{self.name} is larger than {byte_size(MAX_EDIT_BYTES)}, the most that can be edited.")
        if not info.st_mode & _ANY_WRITE_PERMISSION or not os.access(self.path, os.W_OK):  # root may write anything
            raise ToolError(f"{self.name} is read-only, so it was not changed.")
        return self.path.read_bytes()

    @property
    def is_stale(self) -> bool:
        """Whether the model knows the file, but not as it is now."""
        return self.before is not None and self._seen not in (None, digest(self.before))

    @property
    def may_be_quoted(self) -> bool:
        """Whether its text may go to the model before anything has been approved."""
        return self._context.folder.holds(self.path) and not self._context.hides(self.path)

    def _mask(self, text: str) -> str:
        return self._context.redactor.file(text, self.path)

    def _document(self) -> Document | None:
        return None if self.after is None else Document.decode(self.after, self._encoding)

    def _notebook(self, document: Document | None) -> Notebook | None:
        return Notebook.parse(document.text) if document and is_notebook(self.path) else None

    def edit(self, make_edits: Callable[[Draft], list[str]]) -> None:
        """Have `make_edits` change a draft of the text. It returns notes for the model."""
        if self.after is None:
            raise missing_file(self.name)
        old = self._document()
        if old is None:
            raise ToolError(f"{self.name} is a binary file, which cannot be edited as text.")
        if old.encode() != self.after:
            raise ToolError(
                f"{self.name} would not be saved back unchanged as {old.encoding.name}. Name its encoding, or latin-1 "
                "for an edit in ASCII."
            )
        notebook = self._notebook(old)
        new = self._edited_notebook(notebook, old, make_edits) if notebook else self._edited(old, make_edits)
        self._become(old, new)
        if self.is_stale:
            self.notes.append("It had also changed since you last read it.")

    def _edited(self, document: Document, make_edits: Callable[[Draft], list[str]]) -> Document:
        draft = Draft(document, self._mask)
        self.notes += make_edits(draft)
        self._carried |= draft.carried
        return draft.finished()

    def _edited_notebook(self, notebook: Notebook, old: Document, make_edits: Callable[[Draft], list[str]]) -> Document:
        """Edit the cells or, for text that is only in the JSON, such as the kernel's name, edit that."""
        try:
            cells = self._edited(Document(notebook.text), make_edits)
        except NotFound as not_in_cells:
            try:
                new = self._edited(old, make_edits)
            except NotFound:
                raise not_in_cells from None
            if Notebook.parse(new.text) is None:
                raise ToolError(f"{self.name} would no longer be a valid notebook, so nothing was changed.") from None
            return new
        self.notes.append("A changed cell has no outputs until it is run again.")
        return old.rewrite(notebook.with_text(cells.text))

    def write(self, content: str) -> None:
        """Replace all of the file, or create it."""
        if self.is_stale:
            raise stale(self.name)
        old = self._document()
        if is_notebook(self.path) and is_cells(content):
            content = (self._notebook(old) or Notebook.empty()).with_text(content)
        if old and content.count(MARKER) > old.text.count(MARKER) and Draft(old, self._mask).secrets:
            raise marker_refused()
        self._become(old, old.rewrite(content) if old else Document(content, Encoding(self._encoding or "utf-8")))
        if self.before and self._seen is None and self.after != self.before:
            self._tell_of_unread(old)

    def _tell_of_unread(self, old: Document | None) -> None:
        lines = self._mask(unify(old.text)).splitlines() if old else []
        amount = count(len(lines), "line") if old else byte_size(len(self.before or b""))
        self.warning = f"replaces {amount} that the model had not read"
        self.notes.append(f"This replaced {amount} that you had not read. If that was not meant, undo it.")
        if lines and self.may_be_quoted:
            self.notes.append("\n".join(["The old text began:", *map(one_line, lines[:_QUOTED_LINES])]))

    def delete(self) -> None:
        if self.after is None:
            raise ToolError(f"{self.name} does not exist.")
        self.after = None

    def move_to(self, target: "FileChange") -> None:
        """Hand the content and the mode over to another path."""
        if target.after is not None:
            raise ToolError(f"{target.name} exists, so nothing was changed. Delete it first.")
        target.after = self.after
        target.mode = self.mode if self.before is None else stat.S_IMODE(self.path.stat().st_mode)
        target.moved_from = self.moved_from or self
        target.caution = self.caution
        if self._context.redactor.hides(self.path) and not self._context.redactor.hides(target.path):
            target.caution = UNCOVERED_BY_MOVE
        self.is_moved_away = True
        self.delete()

    def _become(self, old: Document | None, new: Document) -> None:
        if old:
            self._guard_encoding(old, new)
            self.caution = self._guard_secrets(old, new) or self.caution
        self.after = new.encode()

    def _guard_encoding(self, old: Document, new: Document) -> None:
        """Refuse to write text beyond ASCII on the strength of a guess."""
        if not old.encoding.guessed:
            return
        guess = f"{self.name} is not UTF-8, and {old.encoding.name} is only a guess at its encoding"
        if not "".join(Counter(new.text) - Counter(old.text)).isascii():
            raise ToolError(
                f"{guess}, so text beyond ASCII was not written. Read it to see which encoding makes sense, or ask "
                "the user, and then call the tool with that as `encoding` (through invoke, if it has no such argument)."
            )
        self.notes.append(f"{guess}.")

    def _guard_secrets(self, old: Document, new: Document) -> str | None:
        """Refuse a marker that takes the place of a value. Return a reason to ask, if secrets are lost or uncovered."""
        draft = Draft(old, self._mask)
        after = unify(new.text)
        if after.count(MARKER) > old.text.count(MARKER) and self._is_hidden_when_printed(unify(old.text)):
            raise marker_refused()
        if not draft.secrets:
            return None
        hidden = Draft(new, self._mask)
        gone = draft.secrets - hidden.secrets
        uncovered = {each for each in gone if len(each) >= _SHORTEST_SECRET and each in hidden.text}
        self._uncovered |= {each for each in uncovered if each not in draft.text}
        if self._uncovered & self._carried:
            raise ToolError(f"The secret that {MARKER} stands for would no longer be hidden, so nothing was changed.")
        if any(secret not in after for secret in gone):
            return "it overwrites secrets that the model could not see"
        return "a secret in it would no longer be hidden" if self._uncovered else None

    def _is_hidden_when_printed(self, text: str) -> bool:
        """Whether a command's output would hide something in this text. It hides more than reading the file does."""
        printed = (self._context.redactor.output(text), self._context.redactor.text(text, "config"))
        return any(each.count(MARKER) > text.count(MARKER) for each in printed)

    @property
    def _earlier(self) -> bytes | None:
        """The content that it is compared with."""
        return self.moved_from.before if self.moved_from else self.before

    def hunks(self) -> str:
        """Return the diff, with secrets hidden. That of a notebook is of its cells."""
        sides = [self._earlier or b"", self.after or b""]
        if is_notebook(self.path):
            notebooks = [self._notebook(Document.decode(side, self._encoding)) for side in sides]
            cells = [notebook.text.encode(errors="replace") for notebook in notebooks if notebook]
            if len(cells) == len(sides) and cells[0] != cells[1]:
                return diffs.diff(cells[0], cells[1], self.masked, "utf-8")
        return diffs.diff(sides[0], sides[1], self.masked, self._encoding)

    def masked(self, text: str) -> str:
        """Hide the secrets, even those that the change would uncover: a declined diff is stored too."""
        text = self._mask(self.moved_from.masked(text) if self.moved_from else text)
        for secret in self._uncovered:
            text = text.replace(secret, MARKER)
        return text

    def faults(self) -> list[syntax.Fault]:
        """Return the syntax errors that the change brings in."""
        new = self._document() if self.after != self._earlier else None
        if new is None:
            return []
        old = Document.decode(self._earlier, self._encoding) if self._earlier else None
        return syntax.new_faults(self.path, unify(old.text) if old else None, unify(new.text))
