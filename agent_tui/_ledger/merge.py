"""Three-way merge of text, by `git merge-file`, which needs no repository."""

import os
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from agent_tui._system.document import Document

MAX_BYTES = 20_000_000


def merge(current: bytes, base: bytes, wanted: bytes) -> bytes | None:
    """`current` with the change from `base` to `wanted`, or None where that cannot be done cleanly."""
    versions = [current, base, wanted]
    document = Document.decode(current)
    if document is None:
        return None
    wide = document.encoding.startswith(("utf-16", "utf-32"))
    if wide:  # git takes these for binary
        documents = [Document.decode(version) for version in versions]
        versions = [each.text.encode("utf-8", "surrogatepass") for each in documents if each]
    merged = _git_merge(versions) if len(versions) == 3 else None
    if merged is not None and wide:
        return Document(merged.decode("utf-8", "surrogatepass"), document.encoding, document.bom).encode()
    return merged


def _git_merge(versions: list[bytes]) -> bytes | None:
    git = shutil.which("git")
    if git is None:
        return None
    with TemporaryDirectory() as scratch:
        names = ["current", "base", "wanted"]
        for name, version in zip(names, versions, strict=True):
            Path(scratch, name).write_bytes(version)
        isolated = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_DIR": os.devnull}
        result = subprocess.run(
            [git, "merge-file", "-p", *names], cwd=scratch, env=isolated, stdin=subprocess.DEVNULL, capture_output=True
        )
    return result.stdout if result.returncode == 0 else None
