"""The write_file and edit_file tools."""

import difflib
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from agent_tui._protocol.effects import Intent, Verdict
from agent_tui._protocol.errors import ToolError, describe
from agent_tui._protocol.interfaces import Action, Output, Tool, ToolOutcome
from agent_tui._protocol.text import byte_size, reveal
from agent_tui._store.secret_files import MARKER
from agent_tui._system import diffs
from agent_tui._system.document import MAX_EDIT_BYTES, Document, unify
from agent_tui._system.files import digest_of, write_file
from agent_tui._system.threads import in_thread
from agent_tui._tools.define import Arguments, ToolContext, define, require_file
from agent_tui._tools.read import GUTTER

_LISTED_PLACES = 10
_SHORTEST_SECRET = 4  # a shorter value turns up in ordinary text by chance
_ANY_WRITE_PERMISSION = 0o222
# Limits on looking for the text that is nearest to one which was not found.
_NEAREST_IN_LINES = 20_000
_COMPARED_CHARACTERS = 200
_SHOWN_LINES = 20
_SHOWN_CHARACTERS = 300


# The arguments of write_file.
class Write(Arguments):
    path: str
    content: str


# The arguments of edit_file.
class Edit(Arguments):
    path: str
    old_string: Annotated[str, Meta(min_length=1)]
    new_string: str
    replace_all: bool = False


def write_tool(tool_context: ToolContext) -> Tool:
    """Make `write_file`."""

    def prepare(arguments: Write) -> Action:
        def change(old: Document | None, _: Path) -> Document:
            return old.rewrite(arguments.content) if old else Document(arguments.content)

        if arguments.path.endswith("/"):
            raise ToolError(f"{arguments.path} names a folder. Give the path of a file; its folders are created.")
        return _prepare_write(tool_context, "write_file", arguments.path, change)

    return define("write_file", "Create a file and its folders, or replace all of a file.", "write", Write, prepare)


def edit_tool(tool_context: ToolContext) -> Tool:
    """Make `edit_file`."""

    def prepare(arguments: Edit) -> Action:
        def change(old: Document | None, path: Path) -> Document:
            name = tool_context.folder.name(path)
            if old is None:
                require_file(path, name)
                raise ToolError(f"{name} is a binary file, which cannot be edited as text.")
            if unify(arguments.old_string) == unify(arguments.new_string):
                raise ToolError("old_string and new_string are the same, so there is nothing to change.")
            shown = Document(tool_context.redactor.file(unify(old.text), path))
            spans = old.find(arguments.old_string)
            # Matching inside a hidden value would let the model guess it, or cut it in two.
            if not spans or len(shown.find(arguments.old_string)) < len(spans):
                # Nothing has been approved yet, so no text of a file outside the folder is quoted.
                quotable = shown.text if tool_context.folder.holds(path) else ""
                raise ToolError(_not_found(quotable, arguments.old_string, name))
            if len(spans) > 1 and not arguments.replace_all:
                lines = ", ".join(str(unify(old.text[:start]).count("\n") + 1) for start, _ in spans[:_LISTED_PLACES])
                raise ToolError(
                    f"old_string stands {len(spans)} times in {name} (lines {lines}), so nothing was changed. "
                    "Add surrounding text, or set replace_all."
                )
            return old.splice(spans, arguments.new_string)

        return _prepare_write(tool_context, "edit_file", arguments.path, change)

    description = "Replace text that stands exactly once in a file. Line endings and encoding are kept for you."
    return define("edit_file", description, "write", Edit, prepare)


def _prepare_write(
    tool_context: ToolContext, tool: str, given_path: str, change: Callable[[Document | None, Path], Document]
) -> Action:
    """Work out a file's new content and its diff now, and return the action that writes it.

    `change` gets the present document, or None if the file is missing or not text.
    """
    path, note = tool_context.folder.find(given_path)
    name = tool_context.folder.name(path)
    try:
        before = _current(tool_context, path, name)
        old = None if before is None else Document.decode(before)
        new = change(old, path)
        caution = None if old is None else _guard_secrets(tool_context, path, old, new)
        after = new.encode()
    except ToolError as error:
        # So that policy can deny the call, rather than let the error tell of a closed file.
        error.intent = Intent(tool, "write", name, writes=(path,))
        raise
    old_digest = None if before is None else hashlib.sha256(before).hexdigest()
    hunks = diffs.diff(before or b"", after, lambda content: tool_context.redactor.file(content, path))

    def perform() -> Verdict:
        try:
            digest = digest_of(path) if os.path.lexists(path) else None
            if digest != old_digest:
                raise _stale(name)
            if after != before:
                path.parent.mkdir(parents=True, exist_ok=True)
                write_file(path, [after])
        except OSError as error:
            return Verdict("failed", describe(error))
        return _read_back(path, after)

    async def run(output: Output) -> ToolOutcome:
        verdict = await in_thread(perform)
        if verdict.state == "failed":
            output.write(f"{name} was not written as asked.")
            return ToolOutcome(ok=False, summary=verdict.detail, verdict=verdict)
        if before is None:
            did = "Created"
        elif after != before:
            did = "Changed"
        else:
            did = "There was nothing to change in"
        output.write(f"{did} {name} ({diffs.tally(hunks) or byte_size(len(after))}). {note}".strip())
        seen = ((name, hashlib.sha256(after).hexdigest()),)
        return ToolOutcome(summary=diffs.tally(hunks), verdict=verdict, seen=seen)

    intent = Intent(
        tool,
        "destructive" if caution else "write",
        name,
        writes=(path,),
        summary=note,
        diff=hunks,
        caution=caution,
        target_state=old_digest or "",
    )
    return Action(intent, run)


def _current(tool_context: ToolContext, path: Path, name: str) -> bytes | None:
    """Return a file's content, or None if it is missing. Raises `ToolError` if it may not be written over."""
    if not os.path.lexists(path):
        return None
    info = require_file(path, name)
    if info.st_size > MAX_EDIT_BYTES:
        raise ToolError(f"{name} is larger than {byte_size(MAX_EDIT_BYTES)}, the most that can be edited.")
    if not info.st_mode & _ANY_WRITE_PERMISSION or not os.access(path, os.W_OK):  # root has access to anything
        raise ToolError(f"{name} is read-only, so it was not changed.")
    data = path.read_bytes()
    if tool_context.seen.get(name) not in (None, hashlib.sha256(data).hexdigest()):
        raise _stale(name)
    return data


def _stale(name: str) -> ToolError:
    return ToolError(f"{name} has changed since you last read it, so nothing was written. Read it again first.")


def _guard_secrets(tool_context: ToolContext, path: Path, old: Document, new: Document) -> str | None:
    """Refuse a marker that takes the place of a value. Return a reason to ask, if secrets are dropped or uncovered."""
    before = unify(old.text)
    after = unify(new.text)
    shown = tool_context.redactor.file(before, path)
    pairs = zip(before.split("\n"), shown.split("\n"), strict=True)
    secrets = {_difference(line, masked) for line, masked in pairs if line != masked}
    if after.count(MARKER) > before.count(MARKER) and (secrets or _hidden_when_printed(tool_context, before)):
        raise ToolError(
            f"The new text holds {MARKER}, which only stands for a secret: writing it would destroy the real value. "
            "Nothing was changed."
        ).suggesting("edit_file", "Use edit_file on text that has no secret in it.")
    if any(secret not in after for secret in secrets):
        return "it overwrites secrets that the model could not see"
    uncovered = tool_context.redactor.file(after, path) if secrets else ""
    if any(len(secret) >= _SHORTEST_SECRET and secret in uncovered and secret not in shown for secret in secrets):
        return "a secret in it would no longer be hidden"
    return None


def _hidden_when_printed(tool_context: ToolContext, text: str) -> bool:
    """Whether a command's output would hide something in this text. It hides more than reading the file does."""
    printed = (tool_context.redactor.output(text), tool_context.redactor.text(text, "config"))
    return any(each.count(MARKER) > text.count(MARKER) for each in printed)


def _difference(line: str, shown: str) -> str:
    """Return the stretch of a line that redaction replaced."""
    return line.removeprefix(shown.partition(MARKER)[0]).removesuffix(shown.rpartition(MARKER)[2])


def _read_back(path: Path, expected: bytes) -> Verdict:
    try:
        found = path.read_bytes()
    except FileNotFoundError:
        return Verdict("failed", "the file was gone when it was read back")
    except OSError as error:
        return Verdict("unverified", f"it could not be read back ({error.strerror}); reading the file would settle it")
    if found != expected:
        return Verdict("failed", "reading it back showed other content; something else may be writing to it")
    return Verdict("verified", "read back from disk")


def _not_found(text: str, old: str, name: str) -> str:
    """Say why `old` was not found, with the nearest text and its white space made visible."""
    message = f"old_string was not found in {name}, so nothing was changed."
    if MARKER in old:
        return f"{message} {MARKER} only stands for a secret: choose text that has none in it."
    lines = text.split("\n")[:_NEAREST_IN_LINES]
    wanted = [line.strip() for line in unify(old).strip("\n").split("\n")]
    anchor = max(wanted, key=len)  # the longest line is the most telling
    stripped = [line.strip()[:_COMPARED_CHARACTERS] for line in lines]
    close = difflib.get_close_matches(anchor[:_COMPARED_CHARACTERS], filter(None, stripped), n=1, cutoff=0.5)
    if not close:
        return f"{message} Read the file again."
    start = max(0, stripped.index(close[0]) - wanted.index(anchor))
    end = start + min(len(wanted), _SHOWN_LINES)
    nearest = [f"{number}{GUTTER}{_visible(line)}" for number, line in enumerate(lines[start:end], start + 1)]
    return "\n".join([f"{message} The nearest text is (→ is a tab, · a space):", *nearest])


def _visible(line: str) -> str:
    return reveal(line[:_SHOWN_CHARACTERS]).replace("\t", "→").replace(" ", "·").replace("\xa0", "\\xa0")
