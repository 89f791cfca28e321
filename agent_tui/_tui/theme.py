"""Themes: TOML files that ship with the app, or that the user puts in `themes/` beside their settings."""

from functools import cached_property
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import asdict
from rich.style import Style
from textual.theme import Theme

from agent_tui._config.home import Home
from agent_tui._config.toml import read_toml
from agent_tui._protocol.errors import UsageError

Colour = Annotated[str, Meta(pattern="^#[0-9a-fA-F]{6}$")]


class _Colours(Struct, forbid_unknown_fields=True):
    background: Colour
    surface: Colour
    border: Colour
    text: Colour
    muted: Colour
    accent: Colour
    success: Colour
    warning: Colour
    error: Colour
    added: Colour
    removed: Colour
    selection: Colour


class _Syntax(Struct, forbid_unknown_fields=True):
    keyword: Colour
    string: Colour
    number: Colour
    comment: Colour
    function: Colour
    type: Colour


class _File(Struct, forbid_unknown_fields=True):
    dark: bool
    colors: _Colours
    syntax: _Syntax


class Palette:
    """A theme as the styles that drawing needs."""

    def __init__(self, name: str, file: _File) -> None:
        self.name = name
        self.dark = file.dark
        self.colours = colours = file.colors
        self.syntax = {kind: Style(color=colour) for kind, colour in asdict(file.syntax).items()}
        self.text = Style(color=colours.text)
        self.strong = Style(color=colours.text, bold=True)
        self.muted = Style(color=colours.muted)
        self.border = Style(color=colours.border)
        self.accent = Style(color=colours.accent)
        self.key = Style(color=colours.accent, bold=True)
        self.success = Style(color=colours.success)
        self.warning = Style(color=colours.warning)
        self.error = Style(color=colours.error)
        self.surface = Style(bgcolor=colours.surface)
        self.added = Style(bgcolor=colours.added)
        self.removed = Style(bgcolor=colours.removed)
        self.selection = Style(bgcolor=colours.selection)
        self.found = Style(color=colours.background, bgcolor=colours.warning)

    @cached_property
    def textual(self) -> Theme:
        colours = self.colours
        variables = {
            "border-blurred": colours.border, "text-muted": colours.muted, "scrollbar": colours.border,
            "scrollbar-hover": colours.muted, "scrollbar-active": colours.accent,
            "scrollbar-background": colours.background, "scrollbar-background-hover": colours.background,
            "scrollbar-background-active": colours.background, "block-cursor-background": colours.selection,
            "block-cursor-foreground": colours.text, "block-cursor-text-style": "none",
            "block-cursor-blurred-background": colours.surface, "input-selection-background": colours.selection,
        }  # fmt: skip
        return Theme(
            f"agent-{self.name}", primary=colours.accent, accent=colours.accent, warning=colours.warning,
            error=colours.error, success=colours.success, foreground=colours.text, background=colours.background,
            surface=colours.surface, panel=colours.surface, dark=self.dark, variables=variables,
        )  # fmt: skip


def theme_files(home: Home) -> dict[str, Path]:
    package = Path(__file__).parents[1]
    shipped = package / "_themes" if (package / "_themes").is_dir() else package.parent / "themes"
    return {file.stem: file for folder in (shipped, home.config / "themes") for file in sorted(folder.glob("*.toml"))}


def load_palette(home: Home, name: str) -> Palette:
    files = theme_files(home)
    if name not in files:
        raise UsageError(f"There is no theme {name!r}. Choose one of: {', '.join(files)}.")
    return Palette(name, read_toml(files[name], _File)[1])
