"""The body of a card: the command with its preview, the diff, or the options."""

from rich.segment import Segment

from agent_tui._frontends.shared.code import draw_diff, highlight, shortened_diff
from agent_tui._frontends.shared.layout import Line, clip, fill, hard_wrap, indent, wrap
from agent_tui._frontends.shared.theme import Palette
from agent_tui._protocol.events import Card, Preview
from agent_tui._protocol.text import one_line, reveal

MOST_BUTTONS = 9
"""One for each digit key."""


def preview_headline(preview: Preview) -> str:
    if preview.state == "running":
        return "Trying it in a throwaway view…"
    label = {"complete": "Preview", "partial": "Partial preview", "estimate": "Estimate"}.get(preview.state)
    return f"{label}: {preview.summary}" if label else "No preview."


def _draw_preview(preview: Preview, palette: Palette, width: int) -> list[Line]:
    style = palette.muted if preview.state == "running" else palette.strong
    lines = [[], *wrap([Segment(preview_headline(preview), style)], width)]
    if preview.caveat:
        lines += wrap([Segment(one_line(preview.caveat, 400), palette.warning)], width)
    for loss, text in preview.lines:
        sign = Segment("! " if loss else "  ", palette.error)
        lines.append(clip([sign, Segment(text, palette.error if loss else palette.text)], width))
    return lines


def _draw_command(command: str, palette: Palette, width: int) -> list[Line]:
    rows = []
    for line in highlight(reveal(command), "bash", palette):
        rows += hard_wrap(line, width - 3)
    return [fill(row, width, palette.surface) for row in indent(rows, [Segment(" $ ", palette.muted)])]


def draw_body(card: Card, preview: Preview | None, palette: Palette, width: int) -> list[Line]:
    lines = _draw_command(card.command, palette, width) if card.command else []
    if card.detail:
        break_lines = wrap if card.options else hard_wrap  # a question is prose; in other details, spaces matter
        for text in reveal(card.detail).split("\n"):
            lines += break_lines([Segment(text.expandtabs(4), palette.text)], width)
    if preview:
        lines += _draw_preview(preview, palette, width)
    for number, option in enumerate(card.options[:MOST_BUTTONS], 1):
        button = fill([Segment(f" {number} ", palette.key)], 3, palette.surface)
        lines.append(clip([*button, Segment(f" {one_line(option, 400)}", palette.text)], width))
    return lines + draw_diff(shortened_diff(card.diff), card.title.removesuffix("?"), palette, width)
