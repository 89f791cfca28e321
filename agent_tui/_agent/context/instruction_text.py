"""The syntax inside an instruction file: `@` imports, comments, and the `paths` of a rule."""

import re
from collections.abc import Iterator
from typing import Any

from pathspec import GitIgnoreSpec

from agent_tui._config.rules import is_path_pattern

_CODE = r"^[ \t]*(?P<fence>`{3,}|~{3,})(?s:.*?)(?:^[ \t]*(?P=fence)|\Z)|(?P<ticks>`+)[^\n]+?(?P=ticks)"
_COMMENT = re.compile(rf"{_CODE}|(?P<comment>^[ \t]*<!--(?s:.*?)-->[ \t]*\n?)", re.MULTILINE)
_IMPORT = re.compile(rf"{_CODE}|<!--(?s:.*?)-->|(?<![^\s(*_])@(?P<path>(?:\\ |[^\s`])+)", re.MULTILINE)
_BRACES = re.compile(r"\{([^{}]*)\}")
_QUOTES = "\"'“”‘’"
_MOST_PATTERNS = 1000


def imports_in(text: str) -> list[str]:
    """Return what follows each `@` that starts a word, outside code and comments. Not all of it need be paths."""
    written = (found["path"] for found in _IMPORT.finditer(text) if found["path"])
    paths = (path.partition("#")[0].rstrip(".,;:!?)*_\"'").replace("\\ ", " ") for path in written)
    return [path for path in dict.fromkeys(paths) if path and "\0" not in path]


def without_comments(text: str) -> str:
    """Take out the HTML comments that start a line, which are notes for people."""
    return _COMMENT.sub(lambda found: "" if found["comment"] else found[0], text)


def _patterns_in(entry: str) -> Iterator[str]:
    """Split one text into its patterns. A list that was not valid YAML arrives with its brackets and quotes."""
    entry = entry.strip()
    if entry.startswith("[") and entry.endswith("]"):
        entry = entry[1:-1]
    for part in re.split(r",(?![^{]*\})", entry):
        words = part.split()
        is_several = all("*" in word for word in words)  # unlike `my notes/*.md`
        for word in words if is_several else [part]:
            if pattern := word.strip().strip(_QUOTES):
                yield pattern if "/" in pattern else pattern.replace("\\", "/")


def path_patterns(written: Any) -> GitIgnoreSpec | None:
    """Read a rule's `paths`: a list, or a text with commas. None means every path. Raises `ValueError`."""
    entries = written if isinstance(written, list) else [written or ""]
    if not all(isinstance(entry, str) for entry in entries):
        raise ValueError("`paths` is a list of patterns")
    waiting = [pattern for entry in entries for pattern in _patterns_in(entry)]
    patterns: list[str] = []
    while waiting:
        if len(waiting) + len(patterns) > _MOST_PATTERNS:
            raise ValueError(f"`paths` stands for over {_MOST_PATTERNS:,} patterns")
        pattern = waiting.pop(0)
        if braces := _BRACES.search(pattern):
            waiting[:0] = [pattern.replace(braces[0], choice.strip(), 1) for choice in braces[1].split(",")]
        elif not is_path_pattern(pattern):
            raise ValueError(f"{pattern!r} is no pattern")
        else:
            patterns.append(re.sub(r"^\./", "/", pattern))
    return GitIgnoreSpec.from_lines(patterns) if patterns else None
