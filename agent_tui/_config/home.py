"""Where settings and data live, and how small shared files there are updated."""

import fcntl
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agent_tui._protocol.errors import StoreError, describe

PROJECT_FOLDER = ".agent-tui"


@dataclass(frozen=True)
class Home:
    """`config` is for the user to edit. `data` is ours, and no tool may read it."""

    config: Path
    data: Path

    @classmethod
    def locate(cls) -> "Home":
        if named := os.environ.get("AGENT_TUI_HOME"):
            return cls.at(Path(named))
        import platformdirs

        config, data = platformdirs.user_config_path("agent-tui"), platformdirs.user_data_path("agent-tui")
        return cls(config.resolve(), (data / "data").resolve())

    @classmethod
    def at(cls, root: Path) -> "Home":
        root = root.expanduser().resolve()
        return cls(root, root / "data")

    @property
    def settings(self) -> Path:
        return self.config / "settings.toml"


def private_folder(path: Path) -> Path:
    """Create a folder, and any that lead to it, for the owner alone."""
    try:
        if not path.parent.is_dir():
            private_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
        if path.stat().st_mode & 0o077:
            path.chmod(0o700)
    except OSError as error:
        raise StoreError(
            f"Cannot create the data folder ({describe(error)}). Set AGENT_TUI_HOME to a writable folder."
        ) from error
    return path


@contextmanager
def locked(path: Path, wait: bool = True) -> Iterator[None]:
    """Hold a lock that dies with the process. Without `wait`, raises `BlockingIOError` where it is taken."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)


def read_json(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        raise StoreError(f"Cannot read {path} ({describe(error)}). Mend the file or remove it.") from error
    if not isinstance(value, dict):
        raise StoreError(f"{path} does not hold a JSON object. Mend the file or remove it.")
    return value


@contextmanager
def updating_json(path: Path) -> Iterator[dict[str, Any]]:
    """Read, change and replace an owner-only JSON file, safely beside other instances."""
    private_folder(path.parent)
    try:
        with locked(path.with_suffix(".lock")):
            value = read_json(path)
            yield value
            descriptor, temporary = tempfile.mkstemp(dir=path.parent, suffix=".tmp")
            try:
                with os.fdopen(descriptor, "w") as file:
                    json.dump(value, file, indent=1)
                    file.flush()
                    os.fsync(descriptor)
                os.replace(temporary, path)
            finally:
                Path(temporary).unlink(missing_ok=True)
    except OSError as error:
        raise StoreError(f"Cannot save {path}: {describe(error)}") from error


def shortened(path: Path) -> Path:
    """As a person would write it, from `~`."""
    return "~" / path.relative_to(Path.home()) if path.is_relative_to(Path.home()) else path
