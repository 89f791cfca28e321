"""A palette as a Textual theme."""

from msgspec.structs import asdict
from textual.theme import Theme

from agent_tui._frontends.shared.theme import Palette


def _textual_colour(colour: str, palette: Palette) -> str:
    if palette.colourless:
        return "ansi_default"
    return colour if colour.startswith("#") else f"ansi_{colour}"


def textual_theme(palette: Palette) -> Theme:
    """The theme that gives Textual's own widgets the palette's colours."""
    named = {name: _textual_colour(colour, palette) for name, colour in asdict(palette.colours).items()}
    ground = named["background"]
    text = named["text"]
    native = palette.native
    variables = {
        "border-blurred": named["border"],
        "text-muted": named["muted"],
        "scrollbar": named["border"],
        "scrollbar-hover": named["muted"],
        "scrollbar-active": named["accent"],
        "scrollbar-background": ground,
        "scrollbar-background-hover": ground,
        "scrollbar-background-active": ground,
        "block-cursor-background": named["selection"],
        "block-cursor-foreground": text,
        "block-cursor-text-style": "reverse" if native else "none",
        "block-cursor-blurred-background": named["surface"],
        "input-selection-background": "ansi_bright_black" if native else named["selection"],
    }
    if native:
        variables |= {"input-cursor-text-style": "reverse", "input-cursor-background": ground}
        variables |= {"input-cursor-foreground": text, "ansi-background": ground, "ansi-foreground": text}
    return Theme(
        f"agent-{palette.name}",
        primary=named["accent"],
        accent=named["accent"],
        warning=named["warning"],
        error=named["error"],
        success=named["success"],
        foreground=text,
        background=ground,
        surface=named["surface"],
        panel=named["surface"],
        dark=palette.dark,
        variables=variables,
        ansi=native,
    )
