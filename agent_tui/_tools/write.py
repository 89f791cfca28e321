"""write_file and edit_file."""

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

_NEAREST_IN_LINES = 20_000


class Write(Arguments):
    path: str
    content: str


class Edit(Arguments):
    path: str
    old_string: Annotated[str, Meta(min_length=1)]
    new_string: str
    replace_all: bool = False


def write_tool(tool_context: ToolContext) -> Tool:
    def prepare(arguments: Write) -> Action:
        def change(old: Document | None, _: Path) -> Document:
            return old.rewrite(arguments.content) if old else Document(arguments.content)

        if arguments.path.endswith("/"):
            raise ToolError(f"{arguments.path} names a folder. Give the path of a file; its folders are created.")
        return _plan(tool_context, "write_file", arguments.path, change)

    return define("write_file", "Create a file and its folders, or replace all of a file.", "write", Write, prepare)


def edit_tool(tool_context: ToolContext) -> Tool:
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
                raise ToolError(
                    _miss(shown.text if tool_context.folder.holds(path) else "", arguments.old_string, name)
                )
            if len(spans) > 1 and not arguments.replace_all:
                lines = ", ".join(str(unify(old.text[:start]).count("\n") + 1) for start, _ in spans[:10])
                raise ToolError(
                    f"old_string stands {len(spans)} times in {name} (lines {lines}), so nothing was changed. "
                    "Add surrounding text, or set replace_all."
                )
            return old.splice(spans, arguments.new_string)

        return _plan(tool_context, "edit_file", arguments.path, change)

    description = "Replace text that stands exactly once in a file. Line endings and encoding are kept for you."
    return define("edit_file", description, "write", Edit, prepare)


def _plan(
    tool_context: ToolContext, tool: str, text: str, change: Callable[[Document | None, Path], Document]
) -> Action:
    path, note = tool_context.folder.find(text)
    name = tool_context.folder.name(path)
    try:
        before = _current(tool_context, path, name)
        old = None if before is None else Document.decode(before)
        new = change(old, path)
        caution = None if old is None else _guard_secrets(tool_context, path, old, new)
        after = new.encode()
    except ToolError as error:
        error.intent = Intent(tool, "write", name, writes=(path,))
        raise
    was = None if before is None else hashlib.sha256(before).hexdigest()
    hunks = diffs.diff(before or b"", after, lambda content: tool_context.redactor.file(content, path))

    def perform() -> Verdict:
        try:
            if (digest_of(path) if os.path.lexists(path) else None) != was:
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
            return ToolOutcome(False, verdict.detail, verdict=verdict)
        did = "Created" if before is None else "Changed" if after != before else "There was nothing to change in"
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
        target_state=was or "",
    )
    return Action(intent, run)


def _current(tool_context: ToolContext, path: Path, name: str) -> bytes | None:
    """A file's content, if it may be written over."""
    if not os.path.lexists(path):
        return None
    info = require_file(path, name)
    if info.st_size > MAX_EDIT_BYTES:
        raise ToolError(f"{name} is larger than {byte_size(MAX_EDIT_BYTES)}, the most that can be edited.")
    if not info.st_mode & 0o222 or not os.access(path, os.W_OK):
        raise ToolError(f"{name} is read-only, so it was not changed.")
    data = path.read_bytes()
    if tool_context.seen.get(name) not in (None, hashlib.sha256(data).hexdigest()):
        raise _stale(name)
    return data


def _stale(name: str) -> ToolError:
    return ToolError(f"{name} has changed since you last read it, so nothing was written. Read it again first.")


def _guard_secrets(tool_context: ToolContext, path: Path, old: Document, new: Document) -> str | None:
    """Refuse a marker that takes the place of a value. Returns a reason to ask, if secrets are dropped or uncovered."""
    before, after = unify(old.text), unify(new.text)
    shown = tool_context.redactor.file(before, path)
    pairs = zip(before.split("\n"), shown.split("\n"), strict=True)
    secrets = {_difference(line, masked) for line, masked in pairs if line != masked}
    # A command's output may have hidden what reading the file would not.
    if after.count(MARKER) > before.count(MARKER) and (
        secrets
        or any(MARKER in text.replace(MARKER, "", before.count(MARKER)) for text in _printed(tool_context, before))
    ):
        raise ToolError(
            f"The new text holds {MARKER}, which only stands for a secret: writing it would destroy the real value. "
            "Nothing was changed."
        ).suggesting("edit_file", "Use edit_file on text that has no secret in it.")
    if any(secret not in after for secret in secrets):
        return "it overwrites secrets that the model could not see"
    uncovered = tool_context.redactor.file(after, path) if secrets else ""
    if any(len(secret) > 3 and secret in uncovered and secret not in shown for secret in secrets):
        return "a secret in it would no longer be hidden"
    return None


def _printed(tool_context: ToolContext, text: str) -> tuple[str, str]:
    return tool_context.redactor.output(text), tool_context.redactor.text(text, "config")


def _difference(line: str, shown: str) -> str:
    """The stretch of a line that redaction replaced."""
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


def _miss(text: str, old: str, name: str) -> str:
    """Why `old` was not found, with the nearest text and its white space made visible."""
    message = f"old_string was not found in {name}, so nothing was changed."
    if MARKER in old:
        return f"{message} {MARKER} only stands for a secret: choose text that has none in it."
    lines, wanted = text.split("\n")[:_NEAREST_IN_LINES], unify(old).strip("\n").split("\n")
    anchor = max(range(len(wanted)), key=lambda index: len(wanted[index].strip()))
    stripped = [line.strip()[:200] for line in lines]
    close = difflib.get_close_matches(wanted[anchor].strip()[:200], filter(None, stripped), n=1, cutoff=0.5)
    if not close:
        return f"{message} Read the file again."
    start = max(0, stripped.index(close[0]) - anchor)
    nearest = [
        f"{number}{GUTTER}" + reveal(line[:300]).replace("\t", "→").replace(" ", "·").replace("\xa0", "\\xa0")
        for number, line in enumerate(lines[start : start + min(len(wanted), 20)], start + 1)
    ]
    return "\n".join([f"{message} The nearest text is (→ is a tab, · a space):", *nearest])
