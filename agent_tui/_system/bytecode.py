"""Keeping Python from running old bytecode for a file that has just been rewritten."""

import glob
import os
from contextlib import suppress
from pathlib import Path


def outdate_bytecode(source: Path) -> None:
    """Python trusts bytecode that names its source's size and time in whole seconds, so take a second that none has."""
    if source.suffix != ".py":
        return
    with suppress(OSError):
        stamps = set()
        for cached in source.parent.glob(f"__pycache__/{glob.escape(source.stem)}.*.pyc"):
            with cached.open("rb") as file:
                stamps.add(int.from_bytes(file.read(12)[8:], "little"))
        written = int(source.stat().st_mtime)
        second = written
        while second in stamps:
            second += 1
        if second != written:
            os.utime(source, (second, second))
