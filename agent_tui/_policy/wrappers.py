"""Finding the commands that stand among another command's arguments."""

import os
import re
from collections.abc import Iterator, Sequence

SHELLS = {"sh", "bash", "zsh", "dash", "ksh", "fish", "eval"}
WRAPPERS = set(
    "sudo doas env xargs nohup nice time timeout command builtin exec setsid stdbuf ionice watch find busybox "
    "parallel flock strace taskset chrt npx uvx".split()
)
FIND_RUNS = ("-exec", "-execdir", "-ok", "-okdir")
_RUNNERS = {
    *(f"{name} run" for name in ("uv", "poetry", "pipenv", "pdm", "conda")),
    *(f"{name} exec" for name in ("bundle", "npm", "pnpm", "yarn")),
}
# After these, there is no telling which word is the command.
_UNCLEAR = ("flock", "taskset", "chrt", "parallel")
_OPERAND_FIRST = ("timeout", *_UNCLEAR)
_INTERPRETER = re.compile(
    r"i?python[\d.]*|pypy[\d.]*|node(js)?|tsx|ts-node|ruby|irb|perl|php|lua(jit)?[\d.]*|R|Rscript|julia|pwsh|tclsh"
    r"|jshell|groovy|osascript|source|\."
)
# How the commands that matter most begin, for finding them behind a wrapper that is not known.
_TELLING_START = re.compile(r"(git|gh|glab|docker|kubectl) [a-zC-]|curl (-|http)|rm -[rRf]+$|(npm|cargo) publish")


def is_interpreter(name: str) -> bool:
    """Whether a program runs whatever script it is given."""
    return name in SHELLS or bool(_INTERPRETER.fullmatch(name))


def launches(words: Sequence[str | None]) -> Iterator[tuple[str, list[str]]]:
    """Yield each program that a simple command may start, with its arguments. Where unsure, it lists too many."""
    rest = [word or "" for word in words]
    return _launches(rest[_count_assignments(rest) :])


def wrapped_launches(words: Sequence[str | None]) -> Iterator[tuple[str, list[str]]]:
    """As `launches`, and then what looks like a command behind a program that is not known, as in `tool git push`."""
    yield from launches(words)
    rest = [word or "" for word in words]
    for index in range(1, len(rest) - 1):
        is_a_value = rest[index - 1].startswith("-") and rest[index - 1] != "--"
        if not is_a_value and _TELLING_START.match(f"{rest[index]} {rest[index + 1]}"):
            yield rest[index], rest[index + 1 :]


def _launches(rest: list[str]) -> Iterator[tuple[str, list[str]]]:
    in_find = False  # only a word after -exec and the like is a program
    operand_next = False  # the wrapper's own operand comes before the program
    unsure = False  # any later word may be a program
    for index, word in enumerate(rest):
        before = rest[index - 1] if index else ""
        if (in_find and before not in FIND_RUNS) or word.startswith("-"):
            continue
        name = os.path.basename(word)
        arguments = rest[index + 1 :]
        yield name, arguments
        if name == "command" and arguments[:1] in (["-v"], ["-V"]):
            return
        if _starts_another(name, before, arguments):
            if name in _UNCLEAR or (name == "find" and before.startswith("-")):
                unsure = True
            in_find = name == "find" and not unsure
            operand_next = name in _OPERAND_FIRST
            continue
        may_be_value = "=" in word or before.startswith("-") or not word
        if in_find or unsure or may_be_value:
            continue
        if not operand_next and not set(FIND_RUNS) & set(arguments):
            return
        operand_next = False


def _count_assignments(words: list[str]) -> int:
    """Count the NAME=VALUE words before the program. If there is nothing else, none is counted."""
    for index, word in enumerate(words):
        if "=" not in word:
            return index
    return 0


def _starts_another(name: str, before: str, arguments: list[str]) -> bool:
    """Whether a word is a wrapper, a shell, or either half of a runner such as `uv run`."""
    after = arguments[0] if arguments else ""
    return name in WRAPPERS or name in SHELLS or f"{name} {after}" in _RUNNERS or f"{before} {name}" in _RUNNERS
