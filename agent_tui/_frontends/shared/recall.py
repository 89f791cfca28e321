"""The messages typed in a folder, across sessions."""

import hashlib
import json
import os
from contextlib import suppress

from agent_tui._config.home import private_folder
from agent_tui._config.settings import Config
from agent_tui._protocol.errors import StoreError

_READ_BYTES = 1_000_000


class Recall:
    """A folder's history of messages, the latest last. One that cannot be read or saved is no reason to stop."""

    def __init__(self, config: Config) -> None:
        self.earlier: list[str] = []
        digest = hashlib.sha256(bytes(config.folder)).hexdigest()[:16]
        self._file = config.home.data / "history" / f"{digest}.jsonl"
        with suppress(OSError), self._file.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(0, size - _READ_BYTES))
            for line in file:
                with suppress(ValueError):
                    text = json.loads(line)
                    if isinstance(text, str):
                        self.earlier.append(text)
        self.earlier = list(dict.fromkeys(reversed(self.earlier)))[::-1]  # keeps the latest of equal messages

    def add(self, text: str, *, save: bool) -> None:
        self.earlier = [*(each for each in self.earlier if each != text), text]
        if not save:
            return
        with suppress(OSError, StoreError):
            private_folder(self._file.parent)
            descriptor = os.open(self._file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            with open(descriptor, "w") as file:
                file.write("\n" + json.dumps(text))  # the line end comes first, to close off a torn line
