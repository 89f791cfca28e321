"""Three-way merge of text, by `git merge-file`, which needs no repository."""

import io
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from agent_tui._store.copies import Copies
from agent_tui._system.document import Document
from agent_tui._system.git import run_git

MAX_BYTES = 20_000_000


def read_copies(copies: Copies, digests: Sequence[str], most_bytes: int = MAX_BYTES) -> list[bytes] | None:
    """The contents of some copies, or None if one is missing or too large to merge."""
    sizes = [copies.size(digest) for digest in digests]
    if any(size is None or size > most_bytes for size in sizes):
        return None
    return [copies.read(digest) for digest in digests]


def merge_copies(copies: Copies, digests: Sequence[str], most_bytes: int = MAX_BYTES) -> str | None:
    """Merge the current, base and wanted copies, in that order, and return the digest of the result, which is saved."""
    contents = read_copies(copies, digests, most_bytes)
    merged = _merge(*contents) if contents else None
    return None if merged is None else copies.save(io.BytesIO(merged))


def _merge(current: bytes, base: bytes, wanted: bytes) -> bytes | None:
    """Apply the change from `base` to `wanted` to `current`. Returns None where that cannot be done cleanly."""
    versions = [current, base, wanted]
    document = Document.decode(current)
    if document is None:
        return None
    if b"\0" not in current:
        return _git_merge(versions)
    # Git takes UTF-16 and UTF-32 for binary, so they are merged as UTF-8.
    as_utf8 = []
    for version in versions:
        decoded = Document.decode(version)
        if decoded is None:
            return None
        as_utf8.append(decoded.text.encode("utf-8", "surrogatepass"))
    merged = _git_merge(as_utf8)
    if merged is None:
        return None
    return replace(document, text=merged.decode("utf-8", "surrogatepass")).encode()


def _git_merge(versions: list[bytes]) -> bytes | None:
    with TemporaryDirectory() as scratch:
        names = ["current", "base", "wanted"]
        for name, version in zip(names, versions, strict=True):
            Path(scratch, name).write_bytes(version)
        result = run_git(
            "merge-file", "-p", *names, cwd=scratch, environment={"GIT_DIR": os.devnull}, user_settings=False
        )
    return result.output if result.ok else None
