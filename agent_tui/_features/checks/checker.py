"""Reading a gate's shell line: whether it can fail, and which scripts and programs it runs."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from agent_tui._config.rules import escaped
from agent_tui._features.checks.patterns import SETTINGS_OF
from agent_tui._protocol.errors import UsageError

_LAST_IN_A_PIPE = re.compile(
    r"""(?<!\|)\|&?\s*(cat|cut|head|less|more|sed|tail|tee|tr|uniq|wc)(?:\s(?:[^|;&()'"`]|'[^']*'|"[^"]*"|(?<=>)&)*)?$"""
)
"""A pipe that ends in a program which only passes text on, and so succeeds whatever came before it."""
_WRAPPER_WORD = re.compile(r"timeout|time|env|nice|exec|xvfb-run|uv|poetry|run|-.*|\w+=.*|[\d.]+[smh]?")
"""A word that may stand before the real program: a wrapper, an option, a variable or a duration."""
_INTERPRETER = re.compile(r"python[\d.]*|node|ruby|perl|php|lua|Rscript|(?:ba|z|da)?sh")
_TAKES_A_VALUE = re.compile(r"-[XW]|-[a-z]*o")
"""An interpreter's option whose value is the next word, as in `python -X dev` or `bash -euo pipefail`."""
_MAKEFILES = {"make": ("GNUmakefile", "Makefile", "makefile"), "just": ("justfile", "Justfile")}
_SEARCHED_CHARACTERS = 1_000_000


@dataclass
class Checker:
    """What a gate runs, as far as its shell line and the project's own scripts tell."""

    scripts: list[str] = field(default_factory=list)
    """The scripts and makefiles, by their paths from the project's top."""
    programs: set[str] = field(default_factory=set)
    """The words that may name a program, in the line or in those scripts."""
    patterns: list[str] = field(default_factory=list)
    """Patterns of .gitignore for the scripts, and for the settings of the programs."""


def require_able_to_fail(command: str) -> None:
    """Raise `UsageError` if a shell line is empty, or would pass whatever the work is like."""
    if not command.strip():
        raise UsageError("Name the command that has to pass, as in /until pytest -q. A goal goes on the next line.")
    last = _LAST_IN_A_PIPE.search(command)
    if last and "pipefail" not in command:
        raise UsageError(
            f"That gate would always pass, since a pipe ends as its last command does. Leave out `| {last[1]}` "
            "(long output is shortened anyway), or start the gate with `set -o pipefail;`."
        )


def checker_of(command: str, root: Path, start: Path | None = None) -> Checker:
    """Find what a shell line runs in the project at `root`. The line starts in `start`, or else at the top."""
    from agent_tui._policy.shell import parse_line  # slow to load, and most loops do without

    checker = Checker()
    here = start or root
    for part in parse_line(command, here).parts:
        words = [word or "" for word in part.words]
        if not words:
            continue
        if words[0] == "cd":
            there = Path(os.path.normpath(here / words[-1]))
            if there.is_relative_to(root):
                here = there
        else:
            _add_command(checker, words, root, here)
    return checker


def _add_command(checker: Checker, words: list[str], root: Path, here: Path) -> None:
    """Add what one simple command runs when it starts in `here`."""
    programs = [Path(word).name for word in words if not _WRAPPER_WORD.fullmatch(word)]
    makefiles = [file for program in programs for file in _MAKEFILES.get(program, ())]
    for script in (*_scripts(words), *makefiles):
        path = Path(os.path.normpath(here / script))
        if path.is_relative_to(root) and path.is_file():
            checker.scripts.append(str(path.relative_to(root)))
            checker.patterns.append(_anchored(root, path))
            programs += _programs_in(path)
    checker.programs.update(programs)
    if "tox" in programs:
        checker.programs.add("pytest")
    for program in programs:
        for pattern in SETTINGS_OF.get(program, ()):
            checker.patterns.append(pattern)
            if pattern.startswith("/") and here != root:
                checker.patterns.append(_anchored(root, here) + pattern)


def _anchored(root: Path, path: Path) -> str:
    """Return the pattern that matches only this path."""
    return "/" + escaped(str(path.relative_to(root)))


def _programs_in(script: Path) -> list[str]:
    """List the known checkers that a script or a makefile mentions."""
    with suppress(OSError), script.open(errors="replace") as file:
        words = set(re.findall(r"\w+", file.read(_SEARCHED_CHARACTERS)))
        return sorted(word for word in words if word in SETTINGS_OF and word not in _MAKEFILES)
    return []


def _scripts(words: list[str]) -> Iterator[str]:
    """Yield the words of one simple command that may name a script which it runs."""
    if words[0] in (".", "source"):
        yield from words[1:2]
    else:
        programs = [word for word in words if not _WRAPPER_WORD.fullmatch(word)]
        if programs and "/" in programs[0]:
            yield programs[0]
    for index, word in enumerate(words):
        if _INTERPRETER.fullmatch(Path(word).name):
            yield _script_among(words[index + 1 :])


def _script_among(arguments: list[str]) -> str:
    """Return the file that an interpreter runs, or "". The arguments after that file are the script's own."""
    rest = iter(arguments)
    for argument in rest:
        if argument == "-c":
            return ""
        if argument == "-m":
            return next(rest, "").replace(".", "/") + ".py"
        if _TAKES_A_VALUE.fullmatch(argument):
            next(rest, "")
        elif not argument.startswith("-"):
            return argument
    return ""
