"""Themes: TOML files that ship with the app, or that the user puts in `themes/` beside their settings."""

import os
import re
from pathlib import Path

from msgspec import Struct
from msgspec.structs import asdict
from rich.style import Style

from agent_tui._config.home import Home
from agent_tui._config.toml import read_toml
from agent_tui._frontends.shared.shades import faintest_of_256, has_only_256_colours, mixed, nearest_of_256
from agent_tui._protocol.errors import UsageError

_COLOUR = re.compile("#[0-9a-fA-F]{6}|default|(bright_)?(black|red|green|yellow|blue|magenta|cyan|white)")
_WORD_TINT = 0.25
"""How far a changed word's background lies from its line's, towards the colour of its sign."""


class _Colours(Struct, forbid_unknown_fields=True):
    """The `[colors]` table."""

    background: str
    surface: str
    border: str
    text: str
    muted: str
    accent: str
    success: str
    warning: str
    error: str
    added: str
    removed: str
    selection: str


class _Syntax(Struct, forbid_unknown_fields=True):
    """The `[syntax]` table: the colours of highlighted code."""

    keyword: str
    string: str
    number: str
    comment: str
    function: str
    type: str


class _File(Struct, forbid_unknown_fields=True):
    """A theme's file."""

    dark: bool
    colors: _Colours
    syntax: _Syntax


class Palette:
    """A theme as the styles that drawing needs. Under NO_COLOR, weight and signs carry all the meaning."""

    def __init__(self, name: str, file: _File) -> None:
        self.name = name
        self.dark = file.dark
        self.colourless = bool(os.environ.get("NO_COLOR"))
        tints = file.colors
        is_limited = has_only_256_colours()
        if is_limited:
            file = _within_256(file)
        self.colours = colours = file.colors
        self.native = self.colourless or not colours.background.startswith("#")
        """It leaves the background to the terminal."""

        def ink(colour: str, bold: bool = False) -> Style:
            return Style(color=None if self.colourless else colour, bold=bold or None)

        def paper(colour: str) -> Style:
            return Style(bgcolor=None if self.colourless else colour)

        self.syntax = {kind: ink(colour) for kind, colour in asdict(file.syntax).items()}
        self.text = ink(colours.text)
        self.strong = ink(colours.text, bold=True)
        self.muted = ink(colours.muted) + Style(dim=self.colourless or colours.muted == colours.text or None)
        self.border = ink(colours.border)
        self.accent = ink(colours.accent)
        self.key = ink(colours.accent, bold=True)
        self.success = ink(colours.success)
        self.warning = ink(colours.warning)
        self.error = ink(colours.error)
        self.surface = paper(colours.surface)
        self.tinted = not (self.native or is_limited)
        """Whether added and removed lines have a background. If not, their text is coloured."""
        self.added = paper(colours.added) if self.tinted else Style()
        self.removed = paper(colours.removed) if self.tinted else Style()

        def changed_word(tint: str, colour: str) -> Style:
            if self.native or not (tint.startswith("#") and colour.startswith("#")):
                return Style(reverse=True)
            return self.strong + paper(faintest_of_256(tint) if is_limited else mixed(tint, colour, _WORD_TINT))

        self.added_word = changed_word(tints.added, colours.success)
        self.removed_word = changed_word(tints.removed, colours.error)
        self.selection = Style(reverse=True) if self.native else paper(colours.selection)
        self.found = Style(reverse=True, bold=True) if self.native else ink(colours.background) + paper(colours.warning)


def _within_256(file: _File) -> _File:
    """A theme for 256 colours. Their faintest green and red glare over whole lines, which therefore get no tint."""
    colours = {name: nearest_of_256(colour) for name, colour in asdict(file.colors).items()}
    colours["added"] = colours["removed"] = colours["background"]
    syntax = {name: nearest_of_256(colour) for name, colour in asdict(file.syntax).items()}
    return _File(file.dark, _Colours(**colours), _Syntax(**syntax))


def theme_files(home: Home) -> dict[str, Path]:
    """Each theme's file, by name. The user's own replaces a shipped one of the same name."""
    package = Path(__file__).parents[2]
    shipped = package / "_themes"
    if not shipped.is_dir():  # a checkout, and not an installed package
        shipped = package.parent / "themes"
    files: dict[str, Path] = {}
    for folder in (shipped, home.config / "themes"):
        files |= {file.stem: file for file in sorted(folder.glob("*.toml"))}
    return files


def load_palette(home: Home, name: str, light: bool = False) -> Palette:
    """Read a theme. `auto` chooses by `light`, which says whether the terminal's background is."""
    if name == "auto":
        name = "light" if light else "dark"
    files = theme_files(home)
    if name not in files:
        raise UsageError(f"There is no theme {name!r}. Choose one of: {', '.join(files)}.")
    written, file = read_toml(files[name], _File)
    for table in ("colors", "syntax"):
        for key, colour in written[table].items():
            if not _COLOUR.fullmatch(colour):
                raise UsageError(
                    f"{files[name]}: `{table}.{key}` is {colour!r}. Write a colour as #rrggbb, "
                    "or name one of the terminal's, such as cyan, bright_red or default."
                )
    return Palette(name, file)
