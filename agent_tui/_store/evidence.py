"""Keeping every result whole, after redaction, in bounded memory."""

import codecs
import io
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from agent_tui._config.home import private_folder
from agent_tui._protocol.errors import StoreError, UsageError, describe
from agent_tui._protocol.text import byte_size
from agent_tui._store.reader import Reader

RESULT_BYTES = 256_000_000
STORE_BYTES = 2_000_000_000
_WHEN_STORE_IS_FULL = 1_000_000
_EDGE = 100_000
"""How much of a result's head and of its tail stays in memory."""
_HOLD = 1 << 18
"""The most of an unfinished line that is held back."""
_LONGEST_SECRET = 4096
_LONGEST_KEY = 16384
_OPEN_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY(?![\s\S]*-----END)")


def _safe_end(text: str) -> int:
    """How much of a text can be redacted now, without cutting through a secret whose rest is still to come."""
    end = text.rfind("\n") + 1
    if len(text) - end > _HOLD:
        latest = len(text) - _LONGEST_SECRET
        separator = max(text.rfind(" ", end, latest), text.rfind(",", end, latest))
        return separator + 1 if separator >= 0 else latest
    if "PRIVATE KEY" not in text:
        return end
    key = _OPEN_KEY.search(text, max(0, end - _LONGEST_KEY), end)
    return key.start() if key else end


class Capture:
    """One result as it is written. Text is held back to a line's end, so that no secret is split across writes."""

    def __init__(self, name: str, file: BinaryIO, limit: int, redact: Callable[[str], str]) -> None:
        self.id = name
        self.redact = redact
        self.size = 0
        self.lines = 0
        self.head = b""
        self.tail = b""
        self.loss = ""
        """Says so if the result could not be kept whole."""
        self.closed = False
        self._file = file
        self._limit = limit
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._held = ""

    @property
    def full(self) -> bool:
        return bool(self.loss)

    def write(self, data: str | bytes) -> None:
        if self.full or self.closed:
            return
        text = self._held + (data if isinstance(data, str) else self._decoder.decode(data))
        end = _safe_end(text)
        self._held = text[end:]
        self._keep(text[:end])

    def flush(self) -> None:
        """Keep the unfinished last line too."""
        held = self._held + self._decoder.decode(b"", final=True)
        self._held = ""
        self._keep(held)

    def close(self) -> None:
        self.flush()
        self.closed = True
        if not isinstance(self._file, io.BytesIO):
            with suppress(OSError):  # already reported through `loss`
                self._file.close()

    def _keep(self, text: str) -> None:
        if not text or self.full:
            return
        data = self.redact(text).encode("utf-8", "surrogateescape")
        if self.size + len(data) > self._limit:
            data = data[: self._limit - self.size]
            self.loss = f"The output passed the limit of {byte_size(self._limit)}; the rest was not kept."
        self.size += len(data)
        self.lines += data.count(b"\n")
        self.head += data[: _EDGE - len(self.head)]
        self.tail = (self.tail + data[-_EDGE:])[-_EDGE:]
        try:
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            self.loss = f"The output could not be kept whole: {describe(error)}."


class Evidence:
    """A session's results, as files in `folder` or, without one, in memory."""

    def __init__(self, folder: Path | None, result_bytes: int = RESULT_BYTES, store_bytes: int = STORE_BYTES) -> None:
        self._folder = folder
        self._result_bytes = result_bytes
        self._store_bytes = store_bytes if folder else min(store_bytes, result_bytes)
        self._memory: dict[str, io.BytesIO] = {}
        self._open: list[Capture] = []
        files = list(folder.glob("[ejs]*")) if folder else []
        self._used = sum(file.stat().st_size for file in files)
        self._last: dict[str, int] = {}
        """The highest number given out, for each letter that an id starts with."""
        for file in files:
            self.reserve(file.name)

    def reserve(self, name: str) -> None:
        """Never give out this id again, even if its file has been swept."""
        if name[1:].isdecimal():
            self._last[name[0]] = max(self._last.get(name[0], 0), int(name[1:]))

    def create(self, redact: Callable[[str], str], prefix: str = "e") -> Capture:
        """Start a new result, under the next id with this prefix."""
        name = f"{prefix}{self._last.get(prefix, 0) + 1}"
        self.reserve(name)
        file: BinaryIO
        if self._folder is None:
            file = self._memory[name] = io.BytesIO()
        else:
            try:
                (private_folder(self._folder) / name).touch(0o600)
                file = (self._folder / name).open("wb")
            except OSError as error:
                raise StoreError(f"Cannot keep evidence: {describe(error)}") from error
        self._used += sum(capture.size for capture in self._open if capture.closed)
        self._open = [capture for capture in self._open if not capture.closed]
        room = self._store_bytes - self._used - sum(capture.size for capture in self._open)
        limit = min(self._result_bytes, max(room, _WHEN_STORE_IS_FULL))
        created = Capture(name, file, limit, redact)
        self._open.append(created)
        return created

    def open(self, name: str) -> Reader:
        if name in self._memory:
            return Reader(io.BytesIO(self._memory[name].getvalue()))
        if not re.fullmatch(r"[ejs][1-9][0-9]{0,8}", name) or int(name[1:]) > self._last.get(name[0], 0):
            last = self._last.get("e")
            raise UsageError(f"There is no evidence {name!r}. " + (f"Ids go from e1 to e{last}." if last else ""))
        if self._folder:
            with suppress(FileNotFoundError):
                return Reader((self._folder / name).open("rb"))
        raise StoreError(f"Evidence {name} is no longer kept: the oldest is removed past {byte_size(STORE_BYTES)}.")


def sweep_evidence(sessions: list[Path], store_bytes: int = STORE_BYTES) -> None:
    """Keep the evidence of the latest sessions, which come first, and remove what passes the quota."""
    used = 0
    for position, session in enumerate(sessions):
        with suppress(OSError):
            used += sum(file.stat().st_size for file in (session / "evidence").iterdir())
            if position and used > store_bytes:
                shutil.rmtree(session / "evidence")
