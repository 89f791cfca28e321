"""The pipes into `xargs` that only read, such as `find . -name '*.py' | xargs grep x`."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from agent_tui._policy.parts import judge_part
from agent_tui._policy.places import is_passed_over
from agent_tui._policy.words import Word
from agent_tui._protocol.effects import ShellPart
from agent_tui._store.secret_files import is_secret_file
from agent_tui._system.folder import real

_LISTS_NAMES = re.compile(r"find (?!.*(printf|-ls\b))|git ls-files|rg --files|(grep|rg) -[a-zA-Z]*l", re.DOTALL)
_FILTERS_NAMES = re.compile(
    r"sort( -[a-z]+)*|uniq|(head|tail)( -n)?( -?\d+)?|grep( -[viEF]+)* ('[^']*'|\"[^\"]*\"|\S+)"
)
_OPTION = re.compile(r"-[0r]+|-[nP]\d+|--null|--no-run-if-empty")
# A file's name can pass for an option, so these are programs that have none which writes or runs anything.
_READERS = ("grep", "egrep", "fgrep", "cat", "head", "tail")
_COUNTERS = ("wc", "ls", "du", "stat")
# A name that xargs would split or unquote into a path that leads elsewhere.
_MISLEADING_NAME = re.compile(r"""\s['"\\]*(\.['"\\]*\.|$)""")
_MOST_ENTRIES = 50_000


def judge_xargs(
    words: Sequence[Word], part: ShellPart, pipe: Sequence[ShellPart], folders: set[Path]
) -> ShellPart | None:
    """Judge `xargs` as a reader of the files that `pipe`, the commands before it, lists. None if it is not that."""
    if words[0].value != "xargs" or not _lists_files(pipe):
        return None
    inner = list(words[1:])
    while inner and _OPTION.fullmatch(inner[0].value or ""):
        del inner[0]
    if not inner or inner[0].value not in (*_READERS, *_COUNTERS):
        return None
    judged = judge_part(inner, part.text, folders)
    if judged.concern:
        return None
    if inner[0].value in _COUNTERS:
        return replace(judged, words=part.words)
    tops = pipe[0].reads or tuple(folders)
    special = _links_and_secrets(tops)
    if special is None:
        return None
    secret = judged.secret or (any(map(is_secret_file, special)) and not _names_a_suffix(pipe[0]))
    linked = [path for path in special if not any(map(path.is_relative_to, tops))]
    return replace(judged, words=part.words, reads=(*judged.reads, *tops, *linked), recursive=True, secret=secret)


def _lists_files(pipe: Sequence[ShellPart]) -> bool:
    if not pipe or any(part.concern for part in pipe):
        return False
    return bool(_LISTS_NAMES.match(pipe[0].text)) and all(_FILTERS_NAMES.fullmatch(part.text) for part in pipe[1:])


def _names_a_suffix(lister: ShellPart) -> bool:
    """Whether it lists only files such as `*.py`, among which there is no secret one."""
    patterns = [word or "" for word in lister.words if "*" in (word or "")]
    suffixes = [each for each in patterns if re.fullmatch(r"\*\.\w+", each)]
    negated = {"!", "-not", "-v"} & set(lister.words)
    return bool(suffixes) and not any(map(is_secret_file, suffixes)) and not (negated and suffixes == patterns)


def _links_and_secrets(tops: Sequence[Path]) -> list[Path] | None:
    """Return the secret files below some folders, and the files that links there lead to. None if it cannot tell."""
    found = []
    seen = 0
    for top in tops:
        for parent, folders, files in os.walk(top):
            seen += len(folders) + len(files)
            if seen > _MOST_ENTRIES or any(map(_MISLEADING_NAME.search, folders + files)):
                return None
            folders[:] = [name for name in folders if not is_passed_over(name)]
            paths = (os.path.join(parent, name) for name in files)
            found += [real(path) for path in paths if is_secret_file(path) or os.path.islink(path)]
    return found
