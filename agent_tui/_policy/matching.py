"""Whether a rule covers a path or a command."""

import os
import shlex
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

from pathspec import GitIgnoreSpec

from agent_tui._config.rules import Rule
from agent_tui._policy.wrappers import launches
from agent_tui._protocol.effects import ShellLine, ShellPart
from agent_tui._system.folder import real


@lru_cache(maxsize=256)
def _spec(pattern: str) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines([pattern])


def covers_path(pattern: str, path: Path, root: Path) -> bool:
    """Patterns are those of .gitignore, but `/`, `~` and `..` start a real path. Links in it are resolved."""
    if "/" not in pattern.rstrip("/") and pattern not in (".", "..", "~"):
        name = pattern.rstrip("/")
        if path.is_relative_to(root) and _spec(name).match_file(path.relative_to(root)):
            return True
    segments = Path(os.path.expanduser(pattern)).parts
    fixed = next((index for index, segment in enumerate(segments) if set(segment) & set("*?[\\")), len(segments))
    base, rest = real(root.joinpath(*segments[:fixed])), "/".join(segments[fixed:])
    if not path.is_relative_to(base):
        return False
    return rest in ("", "**") or (path != base and _spec("/" + rest).match_file(path.relative_to(base)))


def is_wide(rule: Rule) -> bool:
    return rule.pattern is None or (rule.line is None and _spaced(rule.pattern).endswith(" *"))


def allows_part(rule: Rule, part: ShellPart) -> bool:
    """Word for word; a last `*` stands for any further words."""
    if rule.pattern is None or rule.line is not None:
        return rule.pattern is None
    wanted = tuple(shlex.split(_spaced(rule.pattern)))
    if rule.pattern == "*" or is_wide(rule):
        return part.words[: len(wanted) - 1] == wanted[:-1]
    return part.words == wanted


def denies_line(rule: Rule, line: ShellLine) -> bool:
    """Wider than `allows_part`: it sees through paths, wrappers such as `sudo`, and words put in between."""
    if rule.pattern is None or rule.line is not None:
        return rule.line in (None, line.command.strip())
    return any(_denies_part(each, part) for each in {rule.pattern, _spaced(rule.pattern)} for part in line.parts)


def _spaced(pattern: str) -> str:
    """`git push:*` is how Claude Code writes `git push *`."""
    return f"{pattern[:-2]} *" if pattern.endswith(":*") else pattern


def _denies_part(pattern: str, part: ShellPart) -> bool:
    name, *wanted = shlex.split(pattern) or [""]
    return any(
        fnmatchcase(program, os.path.basename(name)) and _in_order(wanted, arguments)
        for program, arguments in launches(part.words)
    )


def _in_order(wanted: Sequence[str], words: Sequence[str]) -> bool:
    rest = iter(words)
    return all(any(fnmatchcase(word, pattern) for word in rest) for pattern in wanted if pattern != "*")
