"""Arithmetic on `#rrggbb` colours: mixing them, and fitting them to a terminal that has only 256."""

import math
import os

_CUBE_LEVELS = (0, 95, 135, 175, 215, 255)
_GREY_LEVELS = range(8, 239, 10)


def has_only_256_colours() -> bool:
    """Whether the terminal lacks true colour, by the variables that Rich and Textual go by."""
    chosen = os.environ.get("TEXTUAL_COLOR_SYSTEM", "auto")
    if chosen != "auto":
        return chosen != "truecolor"
    return os.environ.get("COLORTERM", "").strip().lower() not in ("truecolor", "24bit") and os.name != "nt"


def mixed(colour: str, other: str, share: float) -> str:
    """A colour with a share of another in it."""
    pairs = zip(_channels(colour), _channels(other), strict=True)
    return _written([round(own + (added - own) * share) for own, added in pairs])


def nearest_of_256(colour: str) -> str:
    """The nearest colour of the cube or the greys. Rich's own rounding turns dark shades black or vivid."""
    if not colour.startswith("#"):
        return colour
    channels = _channels(colour)
    in_cube = [min(_CUBE_LEVELS, key=lambda level: abs(level - channel)) for channel in channels]
    grey = min(_GREY_LEVELS, key=lambda level: abs(level - sum(channels) / 3))
    return _written(min(in_cube, [grey] * 3, key=lambda candidate: math.dist(candidate, channels)))


def faintest_of_256(tint: str) -> str:
    """The faintest colour of the cube that has the hue of a dark or a light tint. The nearest would be a grey."""
    channels = _channels(tint)
    low, high = _CUBE_LEVELS[:2] if max(channels) < 128 else _CUBE_LEVELS[-2:]
    middle = (min(channels) + max(channels)) / 2
    return _written([high if channel > middle else low for channel in channels])


def _channels(colour: str) -> list[int]:
    return list(bytes.fromhex(colour[1:]))


def _written(channels: list[int]) -> str:
    return f"#{bytes(channels).hex()}"
