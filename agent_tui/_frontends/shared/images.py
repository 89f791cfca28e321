"""The images that a message names by path, as it was typed, completed or dropped."""

import base64
import os
import re
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

from agent_tui._protocol.errors import UsageError, describe
from agent_tui._protocol.messages import Image

MAX_BYTES = 50_000_000
MAX_IMAGES = 20
_ENDING = r"\.(?i:png|jpe?g|gif|webp)"
# A bare relative name is only talk about a file: "rename logo.png".
_NAMED = re.compile(
    rf"""(?<!\S)(?:(?:@|(?=["']?(?:[/~]|file://)))(?:"([^"\n]+{_ENDING})"|'([^'\n]+{_ENDING})'"""
    rf"""|((?:\\.|[^\s\\])+{_ENDING})(?![\w/])))"""
)
_KINDS: dict[bytes, Literal["image/png", "image/jpeg", "image/gif", "image/webp"]] = {
    b"\x89PNG": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF8": "image/gif",
    b"RIFF": "image/webp",
}


def image_files(text: str, folder: Path) -> list[Path]:
    """The existing image files that a message names, each once."""
    paths = []
    for match in _NAMED.finditer(text):
        double_quoted, single_quoted, escaped = match.groups()
        name = double_quoted or single_quoted or re.sub(r"\\(.)", r"\1", escaped)
        if name.startswith("file://"):
            name = unquote(name.removeprefix("file://"))
        paths.append(folder / os.path.expanduser(name))
    return [path for path in dict.fromkeys(paths) if os.path.isfile(path)]


def images_in(text: str, folder: Path) -> tuple[Image, ...]:
    """Read the images that a message names. Raises `UsageError` for a file that is none. The session scales them."""
    found = image_files(text, folder)
    if len(found) > MAX_IMAGES:
        raise UsageError(f"A message can carry {MAX_IMAGES} images, and this one names {len(found)}.")
    return tuple(map(_read, found))


def _read(path: Path) -> Image:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"The image cannot be read. {describe(error)}") from error
    if len(data) > MAX_BYTES:
        raise UsageError(f"{path.name} is over 50 MB, the most that is read. Make it smaller.")
    for start, kind in _KINDS.items():
        if data.startswith(start):
            return Image(path.name, kind, base64.b64encode(data).decode())
    raise UsageError(f"{path.name} is not a PNG, JPEG, GIF or WebP image, whatever its name says.")
