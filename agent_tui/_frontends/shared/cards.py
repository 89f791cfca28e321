"""The parts of a card: its consequence, which stays in sight, and its body, which scrolls."""

from collections.abc import Collection

from msgspec.structs import replace
from rich.segment import Segment
from rich.style import Style

from agent_tui._frontends.shared.code import draw_diff, highlight, shortened_diff
from agent_tui._frontends.shared.layout import Line, clip, fill, hard_wrap, indent, spread, width_of, wrap
from agent_tui._frontends.shared.links import carrying, spans
from agent_tui._frontends.shared.theme import Palette
from agent_tui._protocol.events import Card, Preview, Previewed, Scope
from agent_tui._protocol.text import one_line, reveal

MOST_BUTTONS = 9
"""One for each digit key."""
_LABEL_WIDTH = 7
_FACT_ROWS = 3
_BADGES = {"harmless": "○ harmless", "undoable": "↺ undoable", "permanent": "▲ PERMANENT"}


def preview_headline(preview: Preview, afterwards: bool = False) -> str:
    if preview.state == "running":
        return "Trying it in a throwaway view…"
    if afterwards:
        return preview.summary[:1].upper() + preview.summary[1:]
    label = {"complete": "Preview", "partial": "Partial preview", "estimate": "Estimate"}.get(preview.state)
    return f"{label}: {preview.summary}" if label else "No preview."


def trust_words(scope: Scope) -> str:
    """What trusting a scope would cover."""
    return one_line(scope.words or ", ".join(scope.rules), 999)


def draw_title(card: Card, palette: Palette, width: int) -> list[Line]:
    """The question, with the kind of consequence beside it. What cannot be undone is said at once."""
    title = [Segment(one_line(card.title, 400), palette.strong)]
    if card.consequence is None:
        return wrap(title, width)
    styles = {"harmless": palette.muted, "undoable": palette.accent, "permanent": palette.error + Style(bold=True)}
    badge = [Segment(_BADGES[card.consequence], styles[card.consequence])]
    first, *rest = wrap(title, width - width_of(badge) - 2)
    lines = [spread(first, badge, width), *rest]
    if card.consequence == "permanent" and card.undo:
        lines += wrap([Segment(one_line(card.undo, 2 * width), palette.error)], width)
    return lines


def draw_consequence(card: Card, palette: Palette, width: int, rows: int) -> list[Line]:
    """What is pinned above the command, in at most `rows` lines: the preview's headline and its first lines."""
    preview = card.preview
    if preview is None:
        return []
    style = palette.muted if preview.state == "running" else palette.strong
    headline = [Segment(one_line(preview_headline(preview, card.afterwards), 400), style)]
    pinned = _pinned(preview, rows)
    lines = [clip(headline, width), *(_draw_change(*line, palette, width) for line in preview.lines[:pinned])]
    rest = preview.lines[pinned:]
    if rest and len(lines) < rows:
        style = palette.error if any(loss for loss, _ in rest) else palette.muted
        lines.append(clip([Segment(f"  and {len(rest):,} more, listed below", style)], width))
    return lines


def _pinned(preview: Preview, rows: int) -> int:
    """How many of a preview's lines fit below its headline."""
    return len(preview.lines) if len(preview.lines) < rows else max(rows - 2, min(1, rows - 1))


def _draw_change(loss: bool, text: str, palette: Palette, width: int) -> Line:
    sign = Segment("! " if loss else "  ", palette.error)
    return clip([sign, Segment(one_line(text, 999), palette.error if loss else palette.text)], width)


def _draw_command(command: str, palette: Palette, width: int) -> list[Line]:
    rows = []
    for line in highlight(reveal(command), "bash", palette):
        rows += hard_wrap(line, width - 3)
    return [fill(row, width, palette.surface) for row in indent(rows, [Segment(" $ ", palette.muted)])]


def draw_ticks(card: Card, unticked: Collection[int], chosen: int, palette: Palette, width: int) -> list[Line]:
    """One line for each thing that the user can leave out."""
    lines = []
    for at, text in enumerate(card.ticks):
        pointer = Segment("❯ " if at == chosen else "  ", palette.key)
        box = Segment("[ ] ", palette.muted) if at in unticked else Segment("[x] ", palette.accent)
        label = Segment(one_line(text, 999), palette.muted if at in unticked else palette.text)
        lines.append(clip([pointer, box, label], width))
    return lines


def draw_body(card: Card, palette: Palette, width: int, pinned_rows: int = 0) -> list[Line]:
    """The command, the details, the options and the diff, with what did not fit in the `pinned_rows` above."""
    lines = _draw_command(card.command, palette, width) if card.command else []
    if card.detail and not card.ticks:
        break_lines = wrap if card.options else hard_wrap  # a question is prose; in other details, spaces matter
        for text in reveal(card.detail).split("\n"):
            lines += break_lines([Segment(text.expandtabs(4), palette.text)], width)
    if preview := card.preview:
        if preview.caveat:
            lines += wrap([Segment(one_line(preview.caveat, 400), palette.warning)], width)
        rest = preview.lines[max(0, _pinned(preview, pinned_rows)) :]
        lines += [_draw_change(*line, palette, width) for line in rest]
    for number, option in enumerate(card.options[:MOST_BUTTONS], 1):
        button = fill([Segment(f" {number} ", palette.key + carrying("option", str(number)))], 3, palette.surface)
        lines.append(clip([*button, Segment(f" {one_line(option, 400)}", palette.text)], width))
    return lines + draw_diff(shortened_diff(card.diff), card.title.removesuffix("?"), palette, width)


def option_in(line: Line, card: Card) -> str | None:
    """The option that a line of a card's body offers, if any."""
    return next((card.options[int(span.target) - 1] for span in spans(line, "option")), None)


def draw_facts(card: Card, scope: int, palette: Palette, width: int, *, one_line_each: bool) -> list[Line]:
    """Why it asks, whether it can be undone, where it runs, and what trust would cover."""
    is_said_above = card.consequence == "permanent" and card.why in card.undo
    facts = (
        ("Why", "" if is_said_above else reveal(card.why), palette.text),
        (
            "Undo",
            "" if card.consequence == "permanent" else reveal(card.undo),
            palette.text if card.undoable else palette.warning,
        ),
        ("Runs", reveal(card.where), palette.warning if card.sandboxed is False else palette.text),
        ("Trust", trust_words(card.scopes[scope]) if card.scopes else "", palette.text),
    )
    room = width - _LABEL_WIDTH
    lines: list[Line] = []
    for label, text, style in facts:
        if text:
            rows = wrap([Segment(text, style)], room)
            most = 1 if one_line_each else _FACT_ROWS
            if len(rows) > most:
                rows[most - 1 :] = [clip([*rows[most - 1], Segment("…", style)], room)]
            lines += indent(rows, [Segment(label.ljust(_LABEL_WIDTH), palette.muted)])
    return lines


def with_preview(card: Card, event: Previewed) -> Card:
    """The card with what has become known of it."""
    if event.undo:
        card = replace(card, undo=event.undo, undoable=event.undoable, consequence=event.consequence)
    preview = event.preview
    if preview is None or (preview.state in ("running", "failed") and card.preview and card.preview.lines):
        return card  # what was known at once says more
    return replace(card, preview=preview)
