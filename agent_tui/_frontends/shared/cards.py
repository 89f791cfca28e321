"""The body of a card: the command with its preview, the diff, or the options."""

from rich.segment import Segment

from agent_tui._frontends.shared.code import draw_diff, highlight
from agent_tui._frontends.shared.layout import Line, clip, fill, fold, indent, wrap
from agent_tui._frontends.shared.theme import Palette
from agent_tui._protocol.events import Card, Preview
from agent_tui._protocol.text import one_line, reveal

_MAX_DIFF_LINES = 5000


def preview_headline(preview: Preview) -> str:
    if preview.state == "running":
        return "Trying it in a throwaway view…"
    label = {"complete": "Preview", "partial": "Partial preview", "estimate": "Estimate"}.get(preview.state)
    return f"{label}: {preview.summary}" if label else "No preview."


def _draw_preview(preview: Preview, palette: Palette, width: int) -> list[Line]:
    style = palette.muted if preview.state == "running" else palette.strong
    lines = [[], *wrap([Segment(preview_headline(preview), style)], width)]
    lines += wrap([Segment(one_line(preview.caveat, 400), palette.warning)], width) if preview.caveat else []
    for loss, text in preview.lines:
        lines.append(
            clip(
                [
                    Segment("! " if loss else "  ", palette.error),
                    Segment(text, palette.error if loss else palette.text),
                ],
                width,
            )
        )
    return lines


def draw_body(card: Card, preview: Preview | None, palette: Palette, width: int) -> list[Line]:
    code = highlight(reveal(card.command), "bash", palette) if card.command else []
    rows = indent([row for line in code for row in fold(line, width - 3)], [Segment(" $ ", palette.muted)])
    lines = [fill(row, width, palette.surface) for row in rows]
    for text in reveal(card.detail).split("\n") if card.detail else ():
        lines += (wrap if card.options else fold)([Segment(text.expandtabs(4), palette.text)], width)
    lines += _draw_preview(preview, palette, width) if preview else []
    for number, option in enumerate(card.options[:9], 1):
        button = fill([Segment(f" {number} ", palette.key)], 3, palette.surface)
        lines.append(clip([*button, Segment(f" {one_line(option, 400)}", palette.text)], width))
    diff = card.diff.split("\n")
    if len(diff) > _MAX_DIFF_LINES:
        diff[_MAX_DIFF_LINES:] = [f"\\ {len(diff) - _MAX_DIFF_LINES:,} more lines are not shown"]
    return lines + draw_diff("\n".join(diff), card.title.removesuffix("?"), palette, width)
