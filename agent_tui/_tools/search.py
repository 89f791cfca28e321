"""The list_files and grep tools."""

import asyncio
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta
from pathspec import GitIgnoreSpec

from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.generated import generated
from agent_tui._protocol.interfaces import Action, Output, Tool, ToolOutcome
from agent_tui._protocol.text import count, one_line, some_of
from agent_tui._system.project_files import ProjectFiles
from agent_tui._system.ripgrep import possible_matches
from agent_tui._tools.define import Arguments, ToolContext, define
from agent_tui._tools.matches import FileMatches, Matcher
from agent_tui._tools.read import NotText

_MAX_FILES = 100_000
_MAX_MATCHES = 20_000
_BATCH = 400
"""The files that are taken at a time. A cancel is heard between two batches."""
_NAME_CHARACTERS = 4096
_NAMED = 6
_MAX_BRACES = 4
_Glob = Annotated[str, Meta(description="Such as src/**/*.ts")]


# The arguments of list_files.
class ListFiles(Arguments):
    path: str = ""
    glob: _Glob = ""
    include_ignored: bool = False


# The arguments of grep.
class Grep(Arguments):
    pattern: str
    path: str = ""
    glob: str = ""
    ignore_case: bool = False
    context: Annotated[int, Meta(ge=0, le=20)] = 0
    only: Literal["names", "counts"] | None = None
    include_ignored: bool = False
    encoding: str = ""


class _Selection:
    """The files of a search, and those that it passes over."""

    def __init__(self, tool_context: ToolContext, arguments: ListFiles | Grep) -> None:
        self._tool_context = tool_context
        self.path, _ = tool_context.folder.find(arguments.path or ".")
        self.name = tool_context.folder.name(self.path)
        self._files = ProjectFiles(tool_context.folder.root, self.path, arguments.include_ignored)
        self._closed = 0
        self.remarks: defaultdict[str, list[str]] = defaultdict(list)
        """Whole paths, under the words with which the footer names them."""
        try:
            self._spec = GitIgnoreSpec.from_lines(_patterns(arguments.glob)) if arguments.glob else None
        except (ValueError, re.error) as error:
            raise ToolError(f"{arguments.glob!r} is not a valid glob.") from error

    def batches(self) -> Iterator[list[Path]]:
        """Yield the files that match the glob and may be read, a few at a time."""
        if not self.path.exists():
            raise ToolError(f"{self.name} does not exist.")
        if not self.path.is_dir() and not self.path.is_file():
            raise ToolError(f"{self.name} is a device, pipe or socket.")
        files = iter(self._files)
        while batch := list(islice(files, _BATCH)):
            wanted = list(filter(self._matches_glob, batch))
            taken = [file for file in wanted if not self._tool_context.hides(file)]
            self._closed += len(wanted) - len(taken)
            yield taken

    def _matches_glob(self, file: Path) -> bool:
        """Whether it matches from the folder, or from the searched path."""
        if self._spec is None:
            return True
        names = (self._tool_context.folder.name(file), os.path.relpath(file, self.path))
        return any(map(self._spec.match_file, names))

    def name_of(self, file: Path) -> str:
        return one_line(self._tool_context.folder.name(file), _NAME_CHARACTERS)

    def passed_over(self) -> str:
        """Say what was not looked at."""
        ignored = [path for path in self._files.ignored if path.endswith("/") or self._matches_glob(Path(path))]
        groups = {
            "Passed over as ignored (see include_ignored)": ignored,
            "Could not be opened": self._files.unreadable,
        }
        for words, paths in self.remarks.items():
            groups[words] = groups.get(words, []) + paths
        listed = {words: self._listed(paths) for words, paths in groups.items()}
        sentences = [f"{words}: {names}." for words, names in listed.items() if names]
        if self._closed:
            sentences.append(f"Passed over as closed by policy: {count(self._closed, 'file')}.")
        return " ".join(sentences)

    def _listed(self, paths: list[str]) -> str:
        """Name the first few, with source before what tools made."""
        names = []
        for path in paths:
            if not self._tool_context.hides(Path(path)):
                name = self._tool_context.folder.name(Path(path))
                names.append(f"{name}/" if path.endswith("/") else name)
        names.sort(key=lambda name: (generated(name) is not None, name.count("/"), name))
        return some_of(names, _NAMED)


def _patterns(glob: str) -> list[str]:
    """Turn a glob into .gitignore patterns. An exclusion needs something to exclude from."""
    return ["*", *_alternatives(glob)] if glob.startswith("!") else _alternatives(glob)


def _alternatives(glob: str) -> list[str]:
    """Spell out a glob's braces, which .gitignore patterns do not have."""
    glob = glob.removeprefix("./")
    match = re.search(r"\{([^{}]*,[^{}]*)\}", glob)
    if not match or glob.count("{") > _MAX_BRACES:
        return [glob]
    choices = (glob[: match.start()] + choice + glob[match.end() :] for choice in match[1].split(","))
    return [each for choice in choices for each in _alternatives(choice)]


def list_tool(tool_context: ToolContext) -> Tool:
    """Make `list_files`."""

    def prepare(arguments: ListFiles) -> Action:
        selection = _Selection(tool_context, arguments)

        async def run(output: Output) -> ToolOutcome:
            names: list[str] = []
            batches = (list(map(selection.name_of, batch)) for batch in selection.batches())
            while len(names) < _MAX_FILES:
                batch = await asyncio.to_thread(next, batches, None)
                if batch is None:
                    break
                names += batch[: _MAX_FILES - len(names)]
            output.write("".join(f"{name}\n" for name in sorted(names)))
            return _outcome(len(names), selection, limit=_MAX_FILES, noun="file", plural="files")

        subject = os.path.normpath(os.path.join(selection.name, arguments.glob))
        return Action(Intent("list_files", "read", subject, reads=(selection.path,)), run)

    return define("list_files", "List the files below a folder.", "read", ListFiles, prepare)


def grep_tool(tool_context: ToolContext) -> Tool:
    """Make `grep`."""

    def prepare(arguments: Grep) -> Action:
        selection = _Selection(tool_context, arguments)
        search = _Search(tool_context, arguments, selection)

        async def run(output: Output) -> ToolOutcome:
            steps = search.steps()
            while await asyncio.to_thread(next, steps, False):
                pass
            output.write(search.text())
            if arguments.only:
                return _outcome(len(search.found), selection, limit=_MAX_MATCHES, noun="file", plural="files")
            return _outcome(search.results, selection, limit=_MAX_MATCHES, noun="match", plural="matches")

        subject = arguments.pattern if selection.name == "." else f"{arguments.pattern} in {selection.name}"
        return Action(Intent("grep", "read", subject, reads=(selection.path,)), run)

    return define("grep", "Search files with a regular expression.", "read", Grep, prepare)


class _Search:
    """One run of grep. `results` counts the matching lines, or the files where only those are listed."""

    def __init__(self, tool_context: ToolContext, arguments: Grep, selection: _Selection) -> None:
        self._arguments = arguments
        self._selection = selection
        self._matcher = Matcher(
            arguments.pattern, tool_context.redactor, ignore_case=arguments.ignore_case, encoding=arguments.encoding
        )
        self.found: dict[Path, FileMatches] = {}
        self.results = 0

    def steps(self) -> Iterator[bool]:
        """Search, and yield after each short stretch of work."""
        arguments = self._arguments
        for batch in self._selection.batches():
            links = {file for file in batch if file.is_symlink()}
            self._selection.remarks["Links are not followed"] += map(str, links)
            files = [file for file in batch if file not in links]
            if not arguments.encoding:
                files = list(possible_matches(arguments.pattern, files, ignore_case=arguments.ignore_case))
            for file in files:
                yield from self._search(file)
                if self.results >= _MAX_MATCHES:
                    return
            yield True

    def _search(self, file: Path) -> Iterator[bool]:
        only = self._arguments.only
        most: int | None = _MAX_MATCHES - self.results
        if only:
            most = 1 if only == "names" else None
        matches = FileMatches(most, context=None if only else self._arguments.context)
        try:
            yield from self._matcher.search(file, matches)
        except NotText:
            self._selection.remarks["Passed over as binary"].append(str(file))
        except OSError:
            self._selection.remarks["Could not be opened"].append(str(file))
        if matches.is_guessed and (matches.count or not self._arguments.pattern.isascii()):
            self._selection.remarks["Not UTF-8, so read by a guess (see encoding)"].append(str(file))
        if matches.count:
            self.found[file] = matches
            self.results += 1 if only else matches.count

    def text(self) -> str:
        lines = []
        for file, matches in sorted(self.found.items()):
            name = self._selection.name_of(file)
            if self._arguments.only:
                lines.append(name if self._arguments.only == "names" else f"{name}:{matches.count}")
            lines += [name + line for _, line in sorted(matches.lines.items())]
        return "".join(f"{line}\n" for line in lines)


def _outcome(found: int, selection: _Selection, *, limit: int, noun: str, plural: str) -> ToolOutcome:
    footer = ""
    if found >= limit:
        footer = f"Stopped after {limit:,} {plural}; there may be more. Narrow the search."
    elif not found:
        footer = f"No {plural}."
    return ToolOutcome(summary=count(found, noun, plural), footer=f"{footer} {selection.passed_over()}".strip())
