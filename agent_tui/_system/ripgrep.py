"""Using the system's ripgrep, if there is one, to narrow a search down to the files that can match."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

_SECONDS = 20
_NOTHING_FOUND = 1


def find_ripgrep() -> str | None:
    """Return the path of ripgrep, or None if it is not installed."""
    return shutil.which("rg")


def possible_matches(pattern: str, files: Sequence[Path], *, ignore_case: bool) -> Sequence[Path]:
    """Return those of the files that can hold a match. Where ripgrep cannot tell, that is all of them."""
    program = find_ripgrep()
    # It knows no older encodings, in which it would miss letters beyond ASCII.
    if program is None or not files or not pattern.isascii():
        return files
    case = "--ignore-case" if ignore_case else "--case-sensitive"
    options = ["--no-config", "--files-with-matches", "--null", "--text", "--crlf", case, "--regexp", pattern]
    try:
        done = subprocess.run(
            [program, *options, "--", *files], stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS
        )
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return files
    if done.returncode not in (0, _NOTHING_FOUND):  # such as for a look-behind, which it does not have
        return files
    named = set(os.fsdecode(done.stdout).split("\0"))
    return [file for file in files if str(file) in named]
