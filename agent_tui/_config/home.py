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
    """The user's two folders: `config` is for them to edit, and `data` is ours, which no tool may read."""

    config: Path
    data: Path

    @classmethod
    def locate(cls) -> "Home":
        """Return the home that AGENT_TUI_HOME names, or else the system's usual one."""
        if named := os.environ.get("AGENT_TUI_HOME"):
            return cls.at(Path(named))
        import platformdirs

        config = platformdirs.user_config_path("agent-tui")
        data = platformdirs.user_data_path("agent-tui")
        # On macOS these are one folder, so the data gets a folder of its own inside.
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
    """Read a file that holds a JSON object. A missing file is an empty one."""
    try:
        value = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        raise StoreError(f"Cannot read {path} ({describe(error)}). Fix the file or remove it.") from error
    if not isinstance(value, dict):
        raise StoreError(f"{path} does not hold a JSON object. Fix the file or remove it.")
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
    """Return a path as a person would write it, with `~` for the home folder."""
    return "~" / path.relative_to(Path.home()) if path.is_relative_to(Path.home()) else path
