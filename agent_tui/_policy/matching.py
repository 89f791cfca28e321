"""Whether a rule covers a path or a command."""

import os
import re
import shlex
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import takewhile
from pathlib import Path

from pathspec import GitIgnoreSpec

from agent_tui._config.rules import Rule, spaced
from agent_tui._policy.spelling import composed, ignores_case, ignores_form, without_case
from agent_tui._policy.wrappers import wrapped_launches
from agent_tui._protocol.effects import ShellLine, ShellPart
from agent_tui._system.folder import real
from agent_tui._system.project_files import ignore_spec

_OWN_COPY = re.compile(r"^((.*/)?(\.?venv[\w.-]*/bin|node_modules/\.bin)|(/usr(/local)?)?/bin)/")


@lru_cache(maxsize=256)
def _spec(pattern: str) -> GitIgnoreSpec:
    return ignore_spec([pattern])


def is_bare_name(pattern: str) -> bool:
    """Whether a pattern has no folder in it, and so matches at any depth."""
    name = pattern.rstrip("/")
    return "/" not in name and name not in ("", ".", "..", "~")


def split_at_wildcard(pattern: str, root: Path) -> tuple[Path, tuple[str, ...]]:
    """Return the real path that a pattern starts with, and its segments from the first wildcard on."""
    segments = Path(os.path.expanduser(pattern)).parts
    fixed = list(takewhile(lambda segment: not set(segment) & set("*?[\\"), segments))
    return real(root.joinpath(*fixed)), segments[len(fixed) :]


def covers_path(pattern: str, path: Path, root: Path) -> bool:
    """Whether a rule's pattern matches a resolved path, under any spelling that the file system takes for the same.

    Patterns are those of .gitignore, but `/`, `~` and `..` start a real path, whose links are resolved.
    """
    if _covers(pattern, path, root, str):
        return True
    if not _covers(pattern, path, root, without_case):
        return False
    return ignores_form(path) if _covers(pattern, path, root, composed) else ignores_case(path)


def _covers(pattern: str, path: Path, root: Path, normalize: Callable[[str], str]) -> bool:
    """Whether a pattern matches a path once `normalize` has been applied to both."""
    path = Path(normalize(str(path)))
    if is_bare_name(pattern):
        top = Path(normalize(str(root)))
        if path.is_relative_to(top) and _spec(normalize(pattern.rstrip("/"))).match_file(path.relative_to(top)):
            return True
    start, segments = split_at_wildcard(pattern, root)
    base = Path(normalize(str(start)))
    rest = normalize("/".join(segments))
    if not path.is_relative_to(base):
        return False
    return rest in ("", "**") or (path != base and _spec("/" + rest).match_file(path.relative_to(base)))


def is_wide(rule: Rule) -> bool:
    """Whether a shell rule leaves a command's further words open."""
    return rule.pattern is None or (rule.line is None and spaced(rule.pattern).endswith(" *"))


def allows_part(rule: Rule, part: ShellPart) -> bool:
    """Whether an allow rule matches a command word for word. A last `*` stands for any further words."""
    if rule.pattern is None or rule.line is not None:
        return rule.pattern is None
    wanted = tuple(shlex.split(spaced(rule.pattern)))
    words = part.words
    # Outside the sandbox, a program in the folder must not pass for the trusted one of the same name.
    if rule.tool == "shell" and wanted and words[0]:
        wanted = (_usual_name(wanted[0]), *wanted[1:])
        words = (_usual_name(words[0]), *words[1:])
    if rule.pattern == "*" or is_wide(rule):
        return words[: len(wanted) - 1] == wanted[:-1]
    return words == wanted


def _usual_name(program: str) -> str:
    """Turn `.venv/bin/python3` into `python`: the project's own copy of a tool is the same tool."""
    name = _OWN_COPY.sub("", program)
    return "python" if re.fullmatch(r"python(3(\.\d+)?)?", name) else name


def denies_line(rule: Rule, line: ShellLine) -> bool:
    """Whether a deny rule matches any command of a line.

    It is wider than `allows_part`: it sees through paths, wrappers such as `sudo`, and words put in between.
    """
    if rule.pattern is None or rule.line is not None:
        return rule.line in (None, line.command.strip())
    patterns = {rule.pattern, spaced(rule.pattern)}
    return any(_denies_part(pattern, part) for pattern in patterns for part in line.parts)


def _denies_part(pattern: str, part: ShellPart) -> bool:
    name, *wanted = shlex.split(pattern) or [""]
    return any(
        fnmatchcase(program, os.path.basename(name)) and _in_order(wanted, arguments)
        for program, arguments in wrapped_launches(part.words)
    )


def _in_order(wanted: Sequence[str], words: Sequence[str]) -> bool:
    """Whether each wanted pattern matches a word, in this order, with any others between."""
    rest = iter(words)  # shared, so that each search goes on where the last one ended
    return all(any(fnmatchcase(word, pattern) for word in rest) for pattern in wanted if pattern != "*")
