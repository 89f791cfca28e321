"""Fuzzy completion of `/` commands and `@` paths."""

import heapq
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

_LONGEST_MENTION = 300


def fuzzy(query: str, candidates: Iterable[str], most: int, by_length: bool = False) -> list[str]:
    """The candidates that hold the query's letters in order, the closest first.

    Equally close ones keep their order or, with `by_length`, have the shortest first.
    """
    query = query.lower()
    escaped = [re.escape(letter) for letter in query if letter != " "]
    letters = re.compile("".join(f"[^{letter}]*+{letter}" for letter in escaped))

    def distance(candidate: str) -> tuple[int, int]:
        text = candidate.lower()
        name = text.rstrip("/").rpartition("/")[2]
        best_first = (
            text == query,
            text.startswith(query),
            name.startswith(query),
            query in name,
            query in text,
            letters.match(name) is not None,
            True,
        )
        return best_first.index(True), len(text) if by_length else 0

    return heapq.nsmallest(most, (each for each in candidates if letters.match(each.lower())), distance)


class CommandHelp(NamedTuple):
    """What the user is told of a slash command."""

    usage: str
    help: str


@dataclass(frozen=True)
class Completion:
    """An offer to put `text` in place of the `replaces` characters before the cursor."""

    text: str
    replaces: int
    label: str
    detail: str = ""


class Completer:
    """Knows the session's commands and the folder's files, and offers those that fit a draft."""

    def __init__(self) -> None:
        self.commands: Mapping[str, CommandHelp] = {}
        self._paths: list[str] = []

    def set_files(self, files: list[str]) -> None:
        folders = {os.path.dirname(file) + "/" for file in files} - {"/"}
        self._paths = [path for path in (*folders, *files) if path.isprintable()]

    def wants_paths(self, before: str) -> bool:
        """Whether the draft up to the cursor ends in an `@` word."""
        return bool(re.search(r"(?:^|\s)@\S*\Z", before[-_LONGEST_MENTION:]))

    def at(self, before: str, most: int) -> list[Completion]:
        """The completions for the draft up to the cursor."""
        if re.fullmatch(r"/[\w:-]*", before):
            return [self._command(name, len(before)) for name in fuzzy(before[1:], self.commands, most)]
        if not self.wants_paths(before):
            return []
        word = before.split()[-1]
        paths = fuzzy(word[1:], self._paths, most, by_length=True)
        return [Completion(_mention(path), len(word), path) for path in paths]

    def _command(self, name: str, replaces: int) -> Completion:
        command = self.commands[name]
        return Completion(f"/{name} ", replaces, label=f"/{name} {command.usage}", detail=command.help)

    def is_command(self, text: str) -> bool:
        """Whether a line is meant as a slash command. A message may well start with a path, such as /tmp."""
        match = re.match(r"/([\w:-]*)(\s|$)", text.strip())
        if match is None:
            return False
        name = match[1]
        return not name or name.lower() in self.commands or not os.path.exists(f"/{name}")


def _mention(path: str) -> str:
    if " " in path:
        return f'@"{path}" '
    if path.endswith("/"):
        return f"@{path}"  # with no space, so that completion goes on inside the folder
    return f"@{path} "
