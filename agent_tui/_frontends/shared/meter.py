"""The meter: the model, the cost, the tokens used and the size of the context."""

from typing import TYPE_CHECKING

from rich.segment import Segment

from agent_tui._frontends.shared.layout import Line, clip, spread, width_of
from agent_tui._frontends.shared.theme import Palette
from agent_tui._protocol.text import dollars, one_line

if TYPE_CHECKING:
    from agent_tui._session.session import Session, Tally


def tokens(number: int) -> str:
    """A count in about three digits. The limits are where rounding would add a fourth."""
    if number < 1000:
        return str(number)
    if number < 99_950:
        return f"{number / 1000:.1f}k"
    if number < 999_500:
        return f"{number / 1000:.0f}k"
    return f"{number / 1e6:.2f}M"


def _cost(tally: "Tally") -> str:
    if not tally.unpriced:
        return dollars(tally.priced)
    return f"≥{dollars(tally.priced)}" if tally.priced else "unknown"


def draw_meter(session: "Session | None", palette: Palette, width: int) -> list[Line]:
    """Draw the meter's two lines. Tokens are the session's totals; context is the size of the conversation now."""
    if session is None:
        return [[Segment("No model yet", palette.muted)], []]
    meter = session.meter
    costs = _figure("cost", "unknown", palette)
    if meter.has_price:
        costs = _figure("turn", _cost(meter.turn), palette) + _figure("  session", _cost(meter.session), palette)
    totals = _draw_totals(meter.session, palette)
    setting = _draw_setting(session, palette, width - width_of(costs) - 2)
    context = _draw_context(session, palette, width - width_of(totals) - 2)
    return [spread(setting, costs, width), spread(totals, context, width)]


def _figure(label: str, value: str, palette: Palette) -> Line:
    return [Segment(f"{label} ", palette.muted), Segment(value, palette.text)]


def _draw_totals(tally: "Tally", palette: Palette) -> Line:
    usage = tally.usage
    line = _figure("in", tokens(usage.input), palette)
    line += _figure("  cache read", tokens(usage.cache_read), palette)
    if usage.cache_read:
        line.append(Segment(f" ({usage.cache_read / usage.prompt:.0%})", palette.muted))
    line += _figure("  cache write", tokens(usage.cache_write), palette)
    return line + _figure("  out", tokens(usage.output), palette)


def _draw_context(session: "Session", palette: Palette, room: int) -> Line:
    """The size of the context, or only its share of the window if there is no room for more."""
    meter = session.meter
    size = f"~{tokens(meter.context)}" if meter.context_is_estimate else tokens(meter.context)
    if not meter.window:
        return _figure("context", size, palette)
    share = f"{meter.context / meter.window:.0%}"
    in_full = _figure("context", f"{size} of {tokens(meter.window)} ({share})", palette)
    return in_full if width_of(in_full) <= room else _figure("context", share, palette)


def _draw_setting(session: "Session", palette: Palette, room: int) -> Line:
    """The modes, the model, the sandbox and the folder. The model's name is cut before the sandbox's is."""
    modes = [Segment(f"{mode} · ", palette.warning) for mode in _modes(session)]
    sandbox = session.protection.result() if session.protection.done() else ""
    style = palette.warning if sandbox == "no sandbox" else palette.muted
    protection = [Segment(" · ", palette.muted), Segment(sandbox, style)]
    stand_in = session.meter.stand_in
    model = Segment(one_line(f"{stand_in} (fallback)" if stand_in else session.model), palette.accent)
    line = modes + clip([model], max(12, room - width_of(modes + protection)))
    if sandbox:
        line += protection
    return [*line, Segment(f" · {one_line(session.config.folder.name)}", palette.muted)]


def _modes(session: "Session") -> list[str]:
    modes = []
    if session.config.settings.read_only:
        modes.append("read-only")
    elif session.approval != "ask":
        modes.append(f"approve {session.approval}")
    if session.config.start.ephemeral:
        modes.append("not saved")
    return modes
