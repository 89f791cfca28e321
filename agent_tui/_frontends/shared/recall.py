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
    """`earlier` has the latest last. A history that cannot be read or saved is no reason to stop."""

    def __init__(self, config: Config, saved: bool) -> None:
        self.earlier: list[str] = []
        self._file = config.home.data / "history" / f"{hashlib.sha256(bytes(config.folder)).hexdigest()[:16]}.jsonl"
        self._saved = saved
        with suppress(OSError), self._file.open("rb") as file:
            file.seek(max(0, file.seek(0, 2) - _READ_BYTES))
            for line in file:
                with suppress(ValueError):
                    self.earlier += [text] if isinstance(text := json.loads(line), str) else []
        self.earlier = list(dict.fromkeys(reversed(self.earlier)))[::-1]

    def add(self, text: str) -> None:
        self.earlier = [*(each for each in self.earlier if each != text), text]
        with suppress(OSError, StoreError):
            if self._saved:
                private_folder(self._file.parent)
                with open(os.open(self._file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "w") as file:
                    file.write("\n" + json.dumps(text))  # which also closes off a torn line
