"""Judging one simple command: whether it only reads, and which paths it names."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from msgspec.structs import replace

from agent_tui._policy.programs import DESTROYERS, GIT, PROGRAMS, Program, find_option, operands
from agent_tui._policy.words import Word
from agent_tui._protocol.effects import ShellPart
from agent_tui._store.secret_files import is_secret_file
from agent_tui._system.folder import real

DEVICES = ("/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/zero", "/dev/urandom")
UNMASKS = "could show a secret file's values in a form that redaction misses"
_PATTERN_FIRST = ("grep", "egrep", "fgrep", "rg", "sed", "awk", "jq")


def judge_part(words: Sequence[Word], text: str, folders: set[Path]) -> ShellPart:
    """`folders` are those that the shell may be in when it gets there."""
    literal = tuple(word.value for word in words)
    if inner := _timed(words):
        return replace(judge_part(inner, text, folders), words=literal)
    if literal[0] == "find" and (found := _judge_find(words, text, folders)):
        return found
    name = words[0].value if words[0].pattern is None else None
    expanded = [each for word in words[1:] for each in word.expand(folders)]
    arguments = [each for each in expanded if each is not None]
    table = PROGRAMS
    if name == "git":
        while arguments[:1] in (["--no-pager"], ["-P"]) or (arguments[:1] == ["-C"] and arguments[1:]):
            if arguments.pop(0) == "-C":
                moved = arguments.pop(0)
                folders = {real(folder / moved) for folder in folders}
        table, name = GIT, f"git {arguments.pop(0) if arguments else ''}".strip()
    program = table.get((name or "").removeprefix("git "))
    dynamic = None in expanded
    concern = _concern(name, program, arguments, dynamic)
    if concern or program is None:
        paths = _paths([each for each in expanded if each is not None], folders, must_exist=False)
        return ShellPart(literal, text, concern, touches=paths)
    if not program.takes_paths:
        return ShellPart(literal, text, None, verbatim=name != "tr")
    named = _without_pattern(arguments) if name in _PATTERN_FIRST else arguments
    paths = _paths(named, folders, must_exist=True)
    secret = any(is_secret_file(path) for path in (*paths, *(Path(each.rpartition(":")[2]) for each in named)))
    recursive = program.recursive(arguments)
    if table is GIT or (recursive and not paths):
        paths += tuple(folders)
    if recursive and table is not GIT and _searches_hidden(name, arguments):
        secret = secret or any(map(_holds_secret_file, paths))
    verbatim = _prints_whole_lines(name, program, arguments)
    concern = UNMASKS if secret and not verbatim else None
    shows = secret and name not in ("ls", "test", "stat", "wc", "du", "file")
    return ShellPart(literal, text, concern, paths, (), recursive, shows, verbatim or (table is GIT or name == "cd"))


def _timed(words: Sequence[Word]) -> Sequence[Word]:
    """The command after `time` or `timeout N`."""
    first, second = [*(word.value or "" for word in words), ""][:2]
    start = 1 if first == "time" else 2 if first == "timeout" and re.fullmatch(r"[\d.]+[smh]?", second) else len(words)
    return words[start:] if words[start:] and words[start].value != "cd" else ()


def _judge_find(words: Sequence[Word], text: str, folders: set[Path]) -> ShellPart | None:
    """`find ... -exec wc {} +` reads no more than `find` does, and with `grep` on plain files, than `grep -r`."""
    values = [word.value for word in words]
    if "-exec" not in values or values[-2:] not in (["{}", "+"], ["{}", ";"]) or None in values:
        return None
    at = values.index("-exec")
    plain_files = " -type f " in text and not {"-o", "-or", "!", "-not", ","} & set(values)
    if values[at + 1] not in ("wc", "grep" if plain_files else "wc") or {";", "+", "{}"} & set(values[at:-2]):
        return None
    finding = judge_part(words[:at], text, folders)
    names = [Word(f"--include={after}") for before, after in pairwise(values[:at]) if before == "-name"]
    options = [Word("-r"), *names] if values[at + 1] == "grep" else []
    searched = [Word(str(path)) for path in finding.reads or folders]
    running = judge_part([*words[at + 1 : -2], *options, *searched], text, folders)
    return None if finding.concern or running.concern else replace(running, words=tuple(values))


def _searches_hidden(name: str | None, arguments: list[str]) -> bool:
    if name == "rg":
        return bool(find_option(arguments, "u.", "hidden no-ignore unrestricted"))
    return not any(re.fullmatch(r"--include=\*?\.(?!env)\w+", each) for each in arguments)


def _holds_secret_file(folder: Path) -> bool:
    try:
        return any(map(is_secret_file, os.listdir(folder)))
    except OSError:
        return False


def _concern(name: str | None, program: Program | None, arguments: list[str], dynamic: bool) -> str | None:
    if name is None:
        return "runs a program whose name is only known at run time"
    if program is None:
        return DESTROYERS.get(name, "is not known to be harmless")
    if option := program.objection(arguments):
        return f"is not plain reading with {option}"
    if dynamic and name not in ("echo", "basename", "dirname", "which"):
        return "has an argument that is only known at run time"
    return None if program.accepts(arguments) else "is not known to be harmless when run like this"


def _prints_whole_lines(name: str | None, program: Program, arguments: list[str]) -> bool:
    slicing = {"head": ("c", "bytes"), "tail": ("c", "bytes"), "cat": ("vAet", "show-all"), "tac": ("srb", "separator")}
    slicing |= {"rg": ("or", "only-matching replace json"), **dict.fromkeys(_PATTERN_FIRST[:3], ("o", "only-matching"))}
    short, long = slicing.get(name or "", ("", ""))
    return program.verbatim and not find_option(arguments, short, long)


def _without_pattern(arguments: list[str]) -> list[str]:
    """A search pattern such as `/` is no path, where it is certain which operand the pattern is."""
    found = operands(arguments)
    if not found or find_option(arguments, "ef", "regexp file files from-file"):
        return arguments
    position = arguments.index(found[0])
    if position and arguments[position - 1].startswith("--") and "=" not in arguments[position - 1]:
        return arguments
    return arguments[:position] + arguments[position + 1 :]


def _paths(arguments: list[str], folders: set[Path], must_exist: bool) -> tuple[Path, ...]:
    """Each argument that could be a path, resolved. Without `must_exist`, one that could be created counts too."""
    found: dict[Path, None] = {}
    for argument in arguments:
        for candidate, certain in _candidates(argument):
            for folder in folders:
                path = folder / candidate
                if os.path.lexists(path):
                    found[real(path)] = None
                    if not must_exist:
                        found[real(path.parent) / path.name if path.name != ".." else real(path)] = None
                elif certain and not must_exist and os.path.lexists(Path(*real(path).parts[:2])):
                    found[real(path)] = None
    return tuple(found)


def _candidates(argument: str) -> Iterator[tuple[str, bool]]:
    if not argument or argument in DEVICES or "\n" in argument or len(argument) > 4096:
        return
    yield argument, not argument.startswith("-")
    if (value := argument.partition("=")[2]) and value not in DEVICES:
        yield value, True
    if cluster := re.match(r"-[A-Za-z]{1,8}", argument):  # a value joined to a short option: -f/etc/passwd
        for start in range(2, cluster.end() + 1):
            if argument[start + 1 :]:
                yield argument[start:], argument[start] in "/."
