"""The write_file and edit_file tools."""

import json
from contextlib import suppress
from itertools import islice
from typing import Annotated, Any

from msgspec import Meta

from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.interfaces import Action, Tool
from agent_tui._system.document import Replacement, unify
from agent_tui._tools.define import Arguments, ToolContext, define
from agent_tui._tools.editing.change import FileChange, NotFound
from agent_tui._tools.editing.commit import action_for, aiming_at
from agent_tui._tools.editing.draft import Draft
from agent_tui._tools.editing.loose import loose_replacement, loose_spans
from agent_tui._tools.editing.nearest import nearest

_LISTED_PLACES = 10


# The arguments of write_file.
class Write(Arguments):
    path: str
    content: str
    encoding: str = ""


# One of several edits.
class OneEdit(Arguments):
    old_string: str
    new_string: str
    replace_all: bool = False


# The arguments of edit_file.
class Edit(Arguments):
    path: str
    old_string: str | None = None
    new_string: str | None = None
    replace_all: bool = False
    edits: Annotated[tuple[OneEdit, ...], Meta(description="Or several, in order")] = ()
    encoding: str = ""


def write_tool(tool_context: ToolContext) -> Tool:
    """Make `write_file`."""

    def prepare(arguments: Write) -> Action:
        if arguments.path.endswith("/"):
            raise ToolError(f"{arguments.path} names a folder. Give the path of a file; its folders are created.")
        path, note = tool_context.folder.find(arguments.path)
        with aiming_at("write_file", [path], tool_context.folder.name(path)):
            change = FileChange(tool_context, path, arguments.encoding)
            change.write(arguments.content)
        return action_for("write_file", [change], note=note)

    return define("write_file", "Create a file and its folders, or replace it.", "write", Write, prepare)


def edit_tool(tool_context: ToolContext) -> Tool:
    """Make `edit_file`."""

    def prepare(arguments: Edit) -> Action:
        edits = _edits_of(arguments)
        path, note = tool_context.folder.find(arguments.path)
        with aiming_at("edit_file", [path], tool_context.folder.name(path)):
            change = FileChange(tool_context, path, arguments.encoding)
            change.edit(lambda draft: _make_edits(draft, edits, change))
        return action_for("edit_file", [change], note=note)

    description = "Replace text that stands once in a file."
    return define("edit_file", description, "write", Edit, prepare, tidy=_with_listed_edits)


def _with_listed_edits(arguments: dict[str, Any]) -> dict[str, Any]:
    """Read a list of edits that came as a string of JSON, as some models send it."""
    with suppress(KeyError, TypeError, ValueError, RecursionError):
        return {**arguments, "edits": json.loads(arguments["edits"])}
    return arguments


def _edits_of(arguments: Edit) -> list[OneEdit]:
    edits = list(arguments.edits)
    # Beside a list, some models fill the two fields with empty strings.
    if arguments.old_string or arguments.new_string or not edits:
        if arguments.old_string is None or arguments.new_string is None:
            raise ToolError("Invalid arguments, so nothing ran: give both `old_string` and `new_string`, or `edits`.")
        edits.insert(0, OneEdit(arguments.old_string, arguments.new_string, arguments.replace_all))
    if not all(edit.old_string for edit in edits):
        raise ToolError("old_string is empty, so nothing was changed. Give the text beside which the new text belongs.")
    if all(unify(edit.old_string) == unify(edit.new_string) for edit in edits):
        raise ToolError("old_string and new_string are the same, so there is nothing to change.")
    return edits


def _make_edits(draft: Draft, edits: list[OneEdit], change: FileChange) -> list[str]:
    """Make each edit in what the one before it left, and return notes for the model."""
    notes = []
    for number, edit in enumerate(edits, 1):
        label = f"The old_string of edit {number}" if len(edits) > 1 else "old_string"
        if exact := _exact_replacements(draft, edit, label, change.name):
            draft.apply(exact)
            continue
        span = _only_loose_span(draft, edit, label, change)
        notes.append(
            f"{label} matched at line {_line_number(draft, span[0])} only apart from white space, quote style or "
            "Unicode form, and the new text was fitted to the file's indentation."
        )
        draft.apply([loose_replacement(draft.text, span, old=edit.old_string, new=edit.new_string)])
    return notes


def _exact_replacements(draft: Draft, edit: OneEdit, label: str, name: str) -> list[Replacement]:
    spans = [span for span in draft.shown.find(edit.old_string) if not draft.cuts_a_marker(*span)]
    if len(spans) > 1 and not edit.replace_all:
        raise ToolError(
            f"{label} stands {len(spans)} times in {name} (lines {_line_numbers(draft, spans)}), so nothing was "
            "changed. Add surrounding text, or set replace_all."
        )
    replacements: list[Replacement] = []
    for start, end in spans:
        if not replacements or start >= replacements[-1].end:
            replacements.append(Replacement(start, end, edit.new_string))
    return replacements


def _only_loose_span(draft: Draft, edit: OneEdit, label: str, change: FileChange) -> tuple[int, int]:
    found = (span for span in loose_spans(draft.text, edit.old_string) if not draft.cuts_a_marker(*span))
    spans = list(islice(found, _LISTED_PLACES))
    if len(spans) > 1:
        raise ToolError(
            f"{label} is not in {change.name} exactly, and nearly matches in several places (lines "
            f"{_line_numbers(draft, spans)}), so nothing was changed. Give the exact text, or more of it."
        )
    if not spans:
        since = " The file has changed since you last read it." if change.is_stale else ""
        advice = nearest(draft.text if change.may_be_quoted else "", edit.old_string)
        raise NotFound(f"{label} was not found in {change.name}, so nothing was changed.{since} {advice}")
    return spans[0]


def _line_number(draft: Draft, index: int) -> int:
    return unify(draft.text[:index]).count("\n") + 1


def _line_numbers(draft: Draft, spans: list[tuple[int, int]]) -> str:
    return ", ".join(str(_line_number(draft, start)) for start, _ in spans[:_LISTED_PLACES])
