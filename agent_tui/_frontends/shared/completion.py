"""Fuzzy completion of `/` commands and `@` paths."""

import heapq
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass


def fuzzy(query: str, candidates: Iterable[str], most: int, by_length: bool = False) -> list[str]:
    """Those that hold the query's letters in order, the closest first. Equals keep their order."""
    query = query.lower()
    letters = re.compile("".join(f"[^{re.escape(letter)}]*+{re.escape(letter)}" for letter in query if letter != " "))

    def distance(candidate: str) -> tuple[int, int]:
        text = candidate.lower()
        name = text.rstrip("/").rpartition("/")[2]
        tests = (
            text == query,
            text.startswith(query),
            name.startswith(query),
            query in name,
            query in text,
            letters.match(name),
            True,
        )
        return [bool(test) for test in tests].index(True), len(text) * by_length

    return heapq.nsmallest(most, (each for each in candidates if letters.match(each.lower())), distance)


@dataclass(frozen=True)
class Completion:
    """`text` takes the place of the `replaces` characters before the cursor."""

    text: str
    replaces: int
    label: str
    detail: str = ""


class Completer:
    def __init__(self) -> None:
        self.commands: Mapping[str, tuple[str, str]] = {}
        """The usage and help of each slash command."""
        self._paths: list[str] = []

    def know(self, files: list[str]) -> None:
        folders = {os.path.dirname(file) + "/" for file in files} - {"/"}
        self._paths = [path for path in (*folders, *files) if path.isprintable()]

    def wants_paths(self, before: str) -> bool:
        return bool(re.search(r"(?:^|\s)@\S*\Z", before[-300:]))

    def at(self, before: str, most: int) -> list[Completion]:
        """`before` is the draft up to the cursor."""
        if re.fullmatch(r"/[\w:-]*", before):
            names = fuzzy(before[1:], self.commands, most)
            return [
                Completion(f"/{name} ", len(before), f"/{name} {self.commands[name][0]}", self.commands[name][1])
                for name in names
            ]
        if not self.wants_paths(before):
            return []
        word = before.split()[-1]
        paths = fuzzy(word[1:], self._paths, most, by_length=True)
        return [Completion(_mention(path), len(word), path) for path in paths]

    def is_command(self, text: str) -> bool:
        """A message may well start with a path, such as /etc/hosts or /tmp."""
        match = re.match(r"/([\w:-]*)(\s|$)", text.strip())
        return bool(match and (match[1].lower() in self.commands or not match[1] or not os.path.exists(f"/{match[1]}")))


def _mention(path: str) -> str:
    return f'@"{path}" ' if " " in path else f"@{path}" + " " * (not path.endswith("/"))
