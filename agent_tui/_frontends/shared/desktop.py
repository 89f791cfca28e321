"""The clipboard and notifications."""

import base64
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import suppress

from agent_tui._protocol.errors import UsageError

# The variable that says that a program can work, and the program.
_COPIERS = (
    ("WAYLAND_DISPLAY", "wl-copy"),
    ("DISPLAY", "xclip -selection clipboard"),
    ("DISPLAY", "xsel -ib"),
    ("PATH", "pbcopy"),
    ("WSL_DISTRO_NAME", "clip.exe"),
)
_IMAGE_PASTERS = (
    ("WAYLAND_DISPLAY", "wl-paste -t image/png"),
    ("DISPLAY", "xclip -selection clipboard -t image/png -o"),
    ("PATH", "pngpaste -"),
)


def _usable(programs: tuple[tuple[str, str], ...]) -> Iterator[list[str]]:
    """The commands that are installed, and can work here."""
    for variable, line in programs:
        command = line.split()
        if os.environ.get(variable) and shutil.which(command[0]):
            yield command


def _takes(command: list[str], data: bytes) -> bool:
    """Pipe data to a command, and say whether it succeeded."""
    with suppress(OSError, subprocess.TimeoutExpired):
        quiet = subprocess.DEVNULL
        return subprocess.run(command, input=data, stdout=quiet, stderr=quiet, timeout=2).returncode == 0
    return False


def copy(text: str, write: Callable[[str], None]) -> str:
    """Copy text in every way there is, and return what to tell the user. `write` writes to the terminal.

    A terminal never says whether it took the text, so the answer does not claim that it did.
    """
    data = text.encode(errors="replace")
    write(f"\x1b]52;c;{base64.b64encode(data).decode()}\a")
    in_tmux = any(_takes(command, data) for command in _usable((("TMUX", "tmux load-buffer -w -"),)))
    if not os.environ.get("SSH_CONNECTION") and any(_takes(command, data) for command in _usable(_COPIERS)):
        return "Copied."
    if in_tmux:
        return "Copied to tmux's buffer, and sent to the terminal's clipboard."
    return "Sent to the terminal's clipboard."


def pasted_image() -> bytes:
    """The clipboard's image, as PNG."""
    for command in _usable(_IMAGE_PASTERS):
        with suppress(OSError, subprocess.SubprocessError):
            data = subprocess.run(command, capture_output=True, timeout=5).stdout
            if data.startswith(b"\x89PNG"):
                return data
    raise UsageError(
        "No image could be read from the clipboard (it takes wl-paste, xclip or pngpaste). Name its file with @."
    )


def attention(setting: str) -> str:
    """What to write to the terminal when a card waits."""
    return {"bell": "\a", "desktop": "\x1b]9;agent-tui is waiting for you\a\a"}.get(setting, "")
