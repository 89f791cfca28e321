"""Working out what a file holds once one hunk of its diff is taken back."""

import io
from dataclasses import replace

from agent_tui._protocol.commands import Hunk
from agent_tui._protocol.effects import Change, State
from agent_tui._protocol.errors import ToolError, UsageError
from agent_tui._store.copies import Copies
from agent_tui._system.document import Document


def change_of(hunk: Hunk, copies: Copies) -> Change:
    """The hunk as a change of its own: from the file without it, to the file as the diff shows it."""
    whole = hunk.change
    if not whole.before.kind == whole.after.kind == "file":
        return whole  # a file that came or went is one hunk
    old = Document.decode(copies.read(whole.before.content))
    new = Document.decode(copies.read(whole.after.content))
    if old is None or new is None:
        raise UsageError(f"{whole.path} is not text, so it can only be taken back whole.")
    lines = _lines(new.text)
    lines[slice(*hunk.new)] = _lines(old.text)[slice(*hunk.old)]
    text = "".join(lines)
    try:
        data = old.encode() if text == old.text else replace(new, text=text).encode()
    except ToolError as error:
        raise UsageError(f"The encoding of {whole.path} has changed, so it can only be taken back whole.") from error
    return Change(whole.path, State("file", copies.save(io.BytesIO(data)), whole.after.mode), whole.after)


def _lines(text: str) -> list[str]:
    """Split text where a diff does, keeping each line's own ending."""
    return io.StringIO(text, newline="").readlines()
