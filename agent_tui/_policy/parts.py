"""Judging one simple command: whether it only reads, and which paths it names."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from msgspec.structs import replace

from agent_tui._policy.programs import DESTROYERS, GIT, PROGRAMS, Program, find_option, operands
from agent_tui._policy.words import Word
from agent_tui._policy.wrappers import is_interpreter
from agent_tui._protocol.effects import ShellPart
from agent_tui._store.secret_files import is_secret_file
from agent_tui._system.folder import real

DEVICES = ("/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/zero", "/dev/urandom")
UNMASKS = "could show a secret file's values in a form that redaction misses"
_PATTERN_FIRST = ("grep", "egrep", "fgrep", "rg", "sed", "awk", "jq")
_PRINTS_NO_CONTENT = ("ls", "test", "stat", "wc", "du", "file")
_WRITES_NO_ARGUMENT = ("git add", "git commit", "cat", "head", "tail", "ls", "wc")
_SAFE_WITH_ANY_ARGUMENT = ("echo", "basename", "dirname", "which")
# The short and long options with which a program prints pieces of lines.
_SLICING = {
    "head": ("c", "bytes"),
    "tail": ("c", "bytes"),
    "cat": ("vAet", "show-all"),
    "tac": ("srb", "separator"),
    "rg": ("or", "only-matching replace json"),
    **dict.fromkeys(("grep", "egrep", "fgrep"), ("o", "only-matching")),
}
_LONGEST_PATH = 4096


def judge_part(words: Sequence[Word], text: str, folders: set[Path]) -> ShellPart:
    """Judge one simple command, given the folders that the shell may be in when it gets there."""
    literal = tuple(word.value for word in words)
    if inner := _timed(words):
        return replace(judge_part(inner, text, folders), words=literal)
    if literal[0] == "find":
        found = _judge_find(words, text, folders)
        if found:
            return found
    name = words[0].value if words[0].pattern is None else None
    expanded = [each for word in words[1:] for each in word.expand(folders)]
    known = [each for each in expanded if each is not None]
    is_git = name == "git"
    if is_git:
        subcommand, arguments, folders = _split_git(known, folders)
        name = f"git {subcommand}".strip()
    else:
        arguments = known
    program = (GIT if is_git else PROGRAMS).get((name or "").removeprefix("git "))
    concern = _concern(name, program, arguments, dynamic=None in expanded)
    if concern or program is None or name is None:
        read, others = _split_read(name, known)
        reads = _paths(read, folders, must_exist=True)
        if any(map(is_secret_file, reads)):
            return ShellPart(literal, text, concern, touches=_paths(known, folders, must_exist=False))
        return ShellPart(literal, text, concern, reads=reads, touches=_paths(others, folders, must_exist=False))
    if not program.takes_paths:
        return ShellPart(literal, text, None, verbatim=name != "tr")

    named = _without_pattern(arguments) if name in _PATTERN_FIRST else arguments
    paths = _paths(named, folders, must_exist=True)
    after_colons = [Path(each.rpartition(":")[2]) for each in named]  # as in `git show HEAD:.env`
    secret = any(map(is_secret_file, (*paths, *after_colons)))
    recursive = program.recursive(arguments)
    if is_git or (recursive and not paths):
        paths += tuple(folders)
    if recursive and not is_git and _searches_hidden(name, arguments):
        secret = secret or any(map(_holds_secret_file, paths))
    verbatim = _prints_whole_lines(name, program, arguments)
    return ShellPart(
        literal,
        text,
        concern=UNMASKS if secret and not verbatim else None,
        reads=paths,
        recursive=recursive,
        secret=secret and name not in _PRINTS_NO_CONTENT,
        verbatim=verbatim or is_git or name == "cd",
    )


def _split_read(name: str | None, arguments: list[str]) -> tuple[list[str], list[str]]:
    """Split the arguments of a command that may write into those that it can only read, and the others."""
    arguments = [each for each in arguments if not each.startswith(("--exclude", "--ignore"))]
    if name in _WRITES_NO_ARGUMENT:
        return arguments, []
    runs_a_script = name and is_interpreter(os.path.basename(name)) and arguments and not arguments[0].startswith("-")
    return (arguments[:1], arguments[1:]) if runs_a_script else ([], arguments)


def _split_git(arguments: list[str], folders: set[Path]) -> tuple[str, list[str], set[Path]]:
    """Skip git's harmless leading options. Return the sub-command, its arguments, and the folders after any `-C`."""
    while arguments:
        if arguments[0] in ("--no-pager", "-P"):
            arguments = arguments[1:]
        elif arguments[0] == "-C" and len(arguments) > 1:
            folders = {real(folder / arguments[1]) for folder in folders}
            arguments = arguments[2:]
        else:
            return arguments[0], arguments[1:], folders
    return "", [], folders


def _timed(words: Sequence[Word]) -> Sequence[Word]:
    """Return the command after `time` or `timeout N`, or nothing."""
    if words[0].value == "time":
        inner = words[1:]
    elif words[0].value == "timeout" and len(words) > 1 and re.fullmatch(r"[\d.]+[smh]?", words[1].value or ""):
        inner = words[2:]
    else:
        return ()
    # A `cd` in this place would not be followed.
    return inner if inner and inner[0].value != "cd" else ()


def _judge_find(words: Sequence[Word], text: str, folders: set[Path]) -> ShellPart | None:
    """Judge the two harmless uses of `find ... -exec`, and return None for any other.

    With `wc` it reads no more than `find` does, and with `grep` on plain files no more than `grep -r`.
    """
    values = [word.value for word in words]
    if "-exec" not in values or values[-2:] not in (["{}", "+"], ["{}", ";"]) or None in values:
        return None
    at = values.index("-exec")
    program = values[at + 1]
    only_plain_files = " -type f " in text and not {"-o", "-or", "!", "-not", ","} & set(values)
    if program != "wc" and not (program == "grep" and only_plain_files):
        return None
    if {";", "+", "{}"} & set(values[at:-2]):  # there is a further action
        return None
    finding = judge_part(words[:at], text, folders)
    options = []
    if program == "grep":
        options.append(Word("-r"))
        options += [Word(f"--include={after}") for before, after in pairwise(values[:at]) if before == "-name"]
    searched = [Word(str(path)) for path in finding.reads or folders]
    running = judge_part([*words[at + 1 : -2], *options, *searched], text, folders)
    if finding.concern or running.concern:
        return None
    return replace(running, words=tuple(values))


def _searches_hidden(name: str, arguments: list[str]) -> bool:
    """Whether a recursive search would look into files such as `.env`."""
    if name == "rg":
        return bool(find_option(arguments, "u.", "hidden no-ignore unrestricted"))
    return not any(re.fullmatch(r"--include=\*?\.(?!env)\w+", each) for each in arguments)


def _holds_secret_file(folder: Path) -> bool:
    try:
        return any(map(is_secret_file, os.listdir(folder)))
    except OSError:
        return False


def _concern(name: str | None, program: Program | None, arguments: list[str], *, dynamic: bool) -> str | None:
    """Say why a command is not plain reading. `dynamic` means that an argument is only known at run time."""
    if name is None:
        return "runs a program whose name is only known at run time"
    if program is None:
        return DESTROYERS.get(name, "is not known to be harmless")
    if option := program.objection(arguments):
        return f"is not plain reading with {option}"
    if dynamic and name not in _SAFE_WITH_ANY_ARGUMENT:
        return "has an argument that is only known at run time"
    return None if program.accepts(arguments) else "is not known to be harmless when run like this"


def _prints_whole_lines(name: str, program: Program, arguments: list[str]) -> bool:
    short, long = _SLICING.get(name, ("", ""))
    return program.verbatim and not find_option(arguments, short, long)


def _without_pattern(arguments: list[str]) -> list[str]:
    """Leave out a search pattern, since one such as `/` is no path. If unsure which operand it is, keep all."""
    found = operands(arguments)
    if not found or find_option(arguments, "ef", "regexp file files from-file"):
        return arguments
    position = arguments.index(found[0])
    if position and arguments[position - 1].startswith("--") and "=" not in arguments[position - 1]:
        return arguments  # it may be that option's value
    return arguments[:position] + arguments[position + 1 :]


def _paths(arguments: list[str], folders: set[Path], *, must_exist: bool) -> tuple[Path, ...]:
    """Resolve each argument that could be a path. Without `must_exist`, one that could be created counts too."""
    found = []
    for argument in arguments:
        for candidate, likely in _candidates(argument):
            for folder in folders:
                path = folder / candidate
                if os.path.lexists(path):
                    found.append(real(path))
                    if not must_exist and path.name != "..":
                        found.append(real(path.parent) / path.name)  # a link itself may be changed too
                elif likely and not must_exist and _top_exists(real(path)):
                    found.append(real(path))
    return tuple(dict.fromkeys(found))


def _top_exists(path: Path) -> bool:
    """Whether an absolute path's first folder exists. If not, it is more likely text, such as `/api/users`."""
    return os.path.lexists(Path(*path.parts[:2]))


def _candidates(argument: str) -> Iterator[tuple[str, bool]]:
    """Yield each piece of an argument that could be a path, and whether it is likely one even if nothing is there."""
    if not argument or argument in DEVICES or "\n" in argument or len(argument) > _LONGEST_PATH:
        return
    yield argument, not argument.startswith("-")
    value = argument.partition("=")[2]
    if value and value not in DEVICES:
        yield value, True
    if cluster := re.match(r"-[A-Za-z]{1,8}", argument):  # a value joined to a short option: -f/etc/passwd
        for start in range(2, cluster.end() + 1):
            if argument[start + 1 :]:
                yield argument[start:], argument[start] in "/."
