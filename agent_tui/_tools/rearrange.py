"""The delete and move tools."""

import hashlib
import os
import shutil
import stat
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from agent_tui._ledger.states import can_save
from agent_tui._protocol.effects import Intent, Verdict
from agent_tui._protocol.errors import ToolError, describe
from agent_tui._protocol.interfaces import Action, Output, Tool, ToolOutcome
from agent_tui._protocol.text import byte_size, count, one_line
from agent_tui._system import diffs
from agent_tui._system.files import walk
from agent_tui._system.threads import in_thread
from agent_tui._tools.define import Arguments, ToolContext, define
from agent_tui._tools.secrets import UNCOVERED_BY_MOVE

MAX_PATHS = 50_000
MAX_BYTES = 2_000_000_000
_NAMED = 200


# The arguments of delete.
class Delete(Arguments):
    path: str


# The arguments of move.
class Move(Arguments):
    source: str
    destination: str
    overwrite: bool = False


@dataclass(frozen=True)
class _Tree:
    """A file, a link, or a folder with all that is in it."""

    infos: dict[Path, os.stat_result]

    @classmethod
    def at(cls, tool_context: ToolContext, path: Path) -> "_Tree":
        """Take stock of a path. Raises `ToolError` if it must be left alone."""
        name = tool_context.folder.name(path)
        if not os.path.lexists(path):
            raise ToolError(f"{name} does not exist.")
        if tool_context.folder.root.is_relative_to(path):
            raise ToolError(f"{name} is the working folder or holds it, so it was left alone.")
        tree = cls({each: each.lstat() for each in islice(walk(path), MAX_PATHS + 1)})
        if len(tree.infos) > MAX_PATHS or tree.size > MAX_BYTES:
            raise ToolError(
                f"{name} holds more than {MAX_PATHS:,} files or {byte_size(MAX_BYTES)}, the most that is saved for "
                "undo, so it was left alone."
            ).suggesting("shell", "The shell can do it, permanently.")
        return tree

    @property
    def files(self) -> list[Path]:
        return [path for path, info in self.infos.items() if not stat.S_ISDIR(info.st_mode)]

    @property
    def size(self) -> int:
        return sum(info.st_size for info in self.infos.values() if stat.S_ISREG(info.st_mode))

    @property
    def summary(self) -> str:
        return f"{count(len(self.files), 'file')}, {byte_size(self.size)}"

    @property
    def stamp(self) -> str:
        """A digest that changes with the content. It is stored with calls that wait, so its form must stay."""
        facts = [(str(path), info.st_ino, info.st_size, info.st_mtime_ns) for path, info in self.infos.items()]
        return hashlib.sha256(ascii(facts).encode()).hexdigest()

    def permanent(self, tool_context: ToolContext) -> str | None:
        """Say why removing it could not be undone, if it could not."""
        for path, info in self.infos.items():
            if not can_save(path, info):
                name = one_line(tool_context.folder.name(path))
                return f"no copy can be saved of {name} (over 1 GB, unreadable or not a file)"
        return None


def _checked_action(
    intent: Intent, *, perform: Callable[[], object], is_done: Callable[[], bool], message: str
) -> Action:
    """Make an action that gives `message` only once the disk shows that it is done."""

    async def run(output: Output) -> ToolOutcome:
        try:
            await in_thread(perform)
            if is_done():
                verdict = Verdict("verified", "checked on disk")
            else:
                verdict = Verdict("failed", "the disk shows otherwise")
        except OSError as error:
            verdict = Verdict("failed", describe(error))
        if verdict.state == "failed":
            output.write(f"The {intent.tool} of {intent.subject} did not finish.")
            return ToolOutcome(ok=False, summary=verdict.detail, verdict=verdict)
        output.write(message)
        return ToolOutcome(summary=intent.summary.partition("\n")[0], verdict=verdict)

    return Action(intent, run)


def delete_tool(tool_context: ToolContext) -> Tool:
    """Make `delete`."""

    def prepare(arguments: Delete) -> Action:
        path, note = tool_context.folder.find(arguments.path, follow=False)
        name = tool_context.folder.name(path)
        tree = _Tree.at(tool_context, path)
        is_folder = stat.S_ISDIR(tree.infos[path].st_mode)
        names = [one_line(tool_context.folder.name(file)) for file in tree.files[:_NAMED]] if is_folder else []
        if len(tree.files) > _NAMED:
            names.append(f"and {len(tree.files) - _NAMED:,} more")
        permanent = tree.permanent(tool_context)
        hunks = ""
        if stat.S_ISREG(tree.infos[path].st_mode) and tree.size <= diffs.MAX_BYTES and not permanent:
            hunks = diffs.diff(path.read_bytes(), b"", lambda text: tool_context.redactor.file(text, path))
        intent = Intent(
            "delete",
            "destructive",
            f"{name}/" if is_folder else name,
            writes=tuple(tree.infos),
            summary="\n".join([tree.summary, *names]),
            diff=hunks,
            permanent=permanent,
            target_state=tree.stamp,
        )
        return _checked_action(
            intent,
            perform=lambda: shutil.rmtree(path) if is_folder else path.unlink(),
            is_done=lambda: not os.path.lexists(path),
            message=f"Deleted {name} ({tree.summary}). {note}".strip(),
        )

    return define("delete", "Delete a file, or a folder with all in it.", "destructive", Delete, prepare)


def move_tool(tool_context: ToolContext) -> Tool:
    """Make `move`."""

    def prepare(arguments: Move) -> Action:
        source, note = tool_context.folder.find(arguments.source, follow=False)
        target = tool_context.folder.resolve(arguments.destination, follow=False)
        if target.is_dir() or arguments.destination.endswith("/"):
            target = tool_context.folder.resolve(arguments.destination) / source.name
        source_name = tool_context.folder.name(source)
        target_name = tool_context.folder.name(target)
        tree = _Tree.at(tool_context, source)
        if target.is_relative_to(source):
            raise ToolError(f"{source_name} cannot be moved onto or into itself.")
        replaced = _Tree.at(tool_context, target) if os.path.lexists(target) else None
        if replaced and (not arguments.overwrite or target.is_dir() or source.is_dir()):
            raise ToolError(f"{target_name} exists, so nothing was moved. Only a file can be replaced, with overwrite.")
        arrivals = [target / path.relative_to(source) for path in tree.infos]
        permanent = tree.permanent(tool_context) or (replaced.permanent(tool_context) if replaced else None)
        caution = f"it replaces {one_line(target_name)}" if replaced else permanent
        hides = tool_context.redactor.hides
        if any(hides(old) and not hides(new) for old, new in zip(tree.infos, arrivals, strict=True)):
            caution = UNCOVERED_BY_MOVE

        def perform() -> None:
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(source, target)

        intent = Intent(
            "move",
            "destructive" if caution else "write",
            f"{source_name} → {target_name}",
            writes=(*tree.infos, *arrivals),
            summary=tree.summary,
            caution=caution,
            permanent=permanent,
            target_state=tree.stamp + (replaced.stamp if replaced else ""),
        )
        return _checked_action(
            intent,
            perform=perform,
            is_done=lambda: not os.path.lexists(source) and all(map(os.path.lexists, arrivals)),
            message=f"Moved {source_name} to {target_name}. {note}".strip(),
        )

    return define("move", "Move or rename a file or folder.", "write", Move, prepare)
