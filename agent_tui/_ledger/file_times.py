"""Dating a restored file so that no build takes an old product for a fresh one.

A restored file is as new as the undo, which is right for a source: what was built from it is built again. A product
that new would look newer than sources that were edited after it was made, so it is dated back instead.
"""

import glob
import os
import re
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from agent_tui._protocol.generated import generated
from agent_tui._system.bytecode import outdate_bytecode

_LONG_AGO = 315_705_600
"""3 January 1980, since a zip file can hold no earlier year."""
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_BUILD_FOLDER_MARKS = ("CMakeCache.txt", "build.ninja", "CACHEDIR.TAG")
_PROGRAM_STARTS = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
_VARIABLE = re.compile(r"(?m)^(\w+)[ \t]*[:?+]*=[ \t]*(.*)$")
_REFERENCE = re.compile(r"\$[({](\w+)[)}]")
_RULE = re.compile(r"(?m)^([^\t#:=\n]+)::?[ \t]*[^\s=;|][^\n;]*(?:;|(?:\n(?:#.*)?)*\n\t)")
"""A rule with prerequisites and a recipe. Make would never renew the target of any other."""
_EXPANSIONS = 3
_LONGEST_VALUE = 10_000


class FileTimes:
    """Sets the times of the files that one undo or redo has written."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._targets: dict[Path, list[str] | None] = {}

    def settle(self, name: str) -> None:
        path = self._root / name
        with suppress(OSError):
            if self._is_product(name):
                os.utime(path, (_LONG_AGO, _LONG_AGO))
            else:
                outdate_bytecode(path)

    def _is_product(self, name: str) -> bool:
        path = self._root / name
        made = generated(name)
        if made and made.kind != "build output":
            return False
        if made and any((self._root / made.top / mark).exists() for mark in _BUILD_FOLDER_MARKS):
            return True
        has_makefile = False
        for folder in (self._root / parent for parent in Path(name).parents):
            targets = self._targets_in(folder)
            if targets is None:
                continue
            has_makefile = True
            if any(fnmatchcase(str(path.relative_to(folder)), target) for target in targets):
                return True
        return has_makefile and (path.suffix == ".o" or _is_program(path))

    def _targets_in(self, folder: Path) -> list[str] | None:
        """The patterns of what a folder's makefile makes, or None if it has none."""
        if folder not in self._targets:
            makefile = next((folder / name for name in _MAKEFILES if (folder / name).is_file()), None)
            self._targets[folder] = _targets(os.fsdecode(makefile.read_bytes())) if makefile else None
        return self._targets[folder]


def _targets(makefile: str) -> list[str]:
    """Read the targets from a makefile's text. Asking make would run the commands in it."""
    text = makefile.replace("\r\n", "\n").replace("\\\n", " ")
    variables = dict(_VARIABLE.findall(text))
    targets = []
    for words in _RULE.findall(text):
        for _ in range(_EXPANSIONS):
            words = _REFERENCE.sub(lambda match: variables.get(match[1], match[0]), words[:_LONGEST_VALUE])
        targets += [glob.escape(os.path.normpath(word)).replace("%", "*") for word in words.split() if word != "%"]
    return targets


def _is_program(path: Path) -> bool:
    if not os.access(path, os.X_OK) or {".so", ".dylib"} & set(path.suffixes):
        return False
    with path.open("rb") as file:
        return file.read(4) in _PROGRAM_STARTS
