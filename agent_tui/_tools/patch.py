"""The apply_patch tool, and the same patch sent as a shell line."""

import os
import re
import shlex
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.interfaces import Action, Tool
from agent_tui._protocol.messages import ToolSpec
from agent_tui._tools.define import Arguments, ToolContext, define
from agent_tui._tools.editing.change import FileChange
from agent_tui._tools.editing.chunks import PatchedFile
from agent_tui._tools.editing.commit import action_for, aiming_at, subject_of
from agent_tui._tools.editing.patch_format import GRAMMAR, Section, parse_patch

_DESCRIPTION = (
    "Edit files. Between `*** Begin Patch` and `*** End Patch`: `*** Update File: PATH` with @@ chunks of ' ', - and + "
    "lines; `*** Add File: PATH`; `*** Delete File: PATH`."
)
_TRAINED_ON_PATCHES = re.compile(r"(?i)(?<![a-z])(?:gpt-(?:[5-9]|[1-9]\d(?!-turbo))|codex)")
_IN_COMMAND = re.compile(
    r"""\s*(?:cd[ \t]+(?P<folder>"[^"$`\\]+"|'[^']+'|[\w./~@+-]+)[ \t]*&&\s*)?apply_?patch[ \t]*(?P<rest>[<'].*)""",
    re.DOTALL,
)
_HERE_DOCUMENT = re.compile(r"""<<-?[ \t]*(["']?)(\w+)\1[ \t]*\r?\n(?P<patch>.*?)\n[ \t]*\2\s*""", re.DOTALL)


# The arguments of apply_patch.
class Patch(Arguments):
    input: str
    encoding: str = ""


def patch_tool(tool_context: ToolContext) -> Tool:
    """Make `apply_patch`."""

    def prepare(arguments: Patch) -> Action:
        return _prepare_patch(tool_context, arguments.input, tool_context.folder.root, arguments.encoding)

    tool = define("apply_patch", _DESCRIPTION, "write", Patch, prepare)
    return replace(tool, spec=structs.replace(tool.spec, grammar=GRAMMAR))


def with_one_editor(tools: tuple[ToolSpec, ...], model: str) -> tuple[ToolSpec, ...]:
    """Of edit_file and apply_patch, keep the one that this model knows best. The other still answers a call."""
    if not {"edit_file", "apply_patch"} <= {tool.name for tool in tools}:
        return tools
    other = "edit_file" if _TRAINED_ON_PATCHES.search(model) else "apply_patch"
    return tuple(tool for tool in tools if tool.name != other)


def patch_in_command(tool_context: ToolContext, command: str, workdir: Path) -> Action | None:
    """Return the action of a shell line that is a call of `apply_patch`, or None for any other line."""
    match = _IN_COMMAND.fullmatch(command)
    if match is None:
        return None
    if match["folder"]:
        workdir = workdir / os.path.expanduser(match["folder"].strip("\"'"))
    if here := _HERE_DOCUMENT.fullmatch(match["rest"]):
        return _prepare_patch(tool_context, here["patch"], workdir)
    try:
        [patch] = shlex.split(match["rest"])
    except ValueError:
        raise ToolError("apply_patch must be the only command of its line, so nothing ran. Send it alone.") from None
    return _prepare_patch(tool_context, patch, workdir)


def _prepare_patch(tool_context: ToolContext, text: str, workdir: Path, encoding: str = "") -> Action:
    sections = parse_patch(text)
    folder = tool_context.folder
    paths = {}
    notes = []
    for section in sections:
        for given in filter(None, (section.path, section.move_to)):
            paths[given], note = folder.find(str(workdir / os.path.expanduser(given)))
            notes.append(note)
    unique = list(dict.fromkeys(paths.values()))
    with aiming_at("apply_patch", unique, subject_of([folder.name(path) for path in unique])):
        changes = {path: FileChange(tool_context, path, encoding) for path in unique}
        for section in sections:
            removes = section.kind == "Delete" or section.move_to
            if removes and (workdir / os.path.expanduser(section.path)).is_symlink():
                raise ToolError(f"{section.path} is a link, which a patch cannot delete or move. Use delete or move.")
            change = changes[paths[section.path]]
            _apply(section, change)
            if section.move_to and paths[section.move_to] != change.path:
                change.move_to(changes[paths[section.move_to]])
    note = " ".join(dict.fromkeys(filter(None, notes)))
    return action_for("apply_patch", list(changes.values()), note=note, opening="Success.")


def _apply(section: Section, change: FileChange) -> None:
    if section.kind == "Add":
        change.write(section.content)
    elif section.kind == "Delete":
        change.delete()
    elif section.chunks:
        quotable = change.may_be_quoted
        change.edit(lambda draft: PatchedFile(draft, change.name, may_be_quoted=quotable).apply(section.chunks))
