"""The meter: the mode, the model, the cost, the tokens used, the size of the context, and the jobs' servers."""

from typing import TYPE_CHECKING

from rich.segment import Segment

from agent_tui._frontends.shared.layout import Line, clip, spread, width_of
from agent_tui._frontends.shared.theme import Palette
from agent_tui._protocol.text import dollars, one_line

if TYPE_CHECKING:
    from agent_tui._session.session import Session, Tally

_MOST_SERVERS = 3
_MODES = {"ask": "ask first", "all": "approve all"}
"""The modes whose names would say too little alone."""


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
    """Draw the meter's two lines, without the figures that are zero, and a line for each server.

    Tokens are the session's totals; context is the size of the conversation now.
    """
    if session is None:
        return [[], []]
    meter = session.meter
    costs = _draw_costs(session, palette)
    totals = _draw_totals(meter.session, palette)
    setting = _draw_setting(session, palette, width - width_of(costs) - 2)
    context = _draw_context(session, palette, width - width_of(totals) - 2) if meter.context else []
    return [spread(setting, costs, width), spread(totals, context, width), *_draw_servers(session, palette, width)]


def _draw_costs(session: "Session", palette: Palette) -> Line:
    meter = session.meter
    if not (meter.context or meter.session.priced or meter.session.unpriced):
        return []
    if not meter.has_price:
        return _figure("cost", "unknown", palette)
    figures = {"turn": meter.turn, "session": meter.session}
    return _figures({name: _cost(each) for name, each in figures.items() if each.priced or each.unpriced}, palette)


def _draw_servers(session: "Session", palette: Palette, width: int) -> list[Line]:
    lines = []
    for job in session.jobs.all.values():
        if job.running and job.addresses:
            addresses = Segment(one_line("  ".join(job.addresses)), palette.accent)
            about = Segment(f" · {job.capture.id} · {one_line(job.command)}", palette.muted)
            lines.append(clip([addresses, about], width))
    return lines[-_MOST_SERVERS:]


def _figures(values: dict[str, str], palette: Palette) -> Line:
    line: Line = []
    for label, value in values.items():
        line += _figure(f"  {label}" if line else label, value, palette)
    return line


def _figure(label: str, value: str, palette: Palette) -> Line:
    return [Segment(f"{label} ", palette.muted), Segment(value, palette.text)]


def _draw_totals(tally: "Tally", palette: Palette) -> Line:
    usage = tally.usage
    counts = {"in": usage.input, "cache read": usage.cache_read, "cache write": usage.cache_write, "out": usage.output}
    values = {label: tokens(number) for label, number in counts.items() if number}
    if usage.cache_read:
        values["cache read"] += f" ({usage.cache_read / usage.prompt:.0%})"
    return _figures(values, palette)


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
    """The mode, the model, the sandbox and the folder. The model's name is cut before what follows it is."""
    dot = Segment(" · ", palette.muted)
    modes = [
        Segment(_MODES.get(session.mode, session.mode), palette.warning if session.mode == "all" else palette.strong)
    ]
    if session.config.start.ephemeral:
        modes += [dot, Segment("not saved", palette.warning)]
    protection = []
    if session.sandboxed is False:
        protection = [dot, Segment("no sandbox", palette.warning)]
    elif session.sandboxed:
        network = ", network open" if session.config.settings.sandbox_network else ""
        protection = [dot, Segment(f"sandboxed{network}", palette.muted)]
    stand_in = session.meter.stand_in
    model = Segment(one_line(f"{stand_in} (fallback)" if stand_in else session.model), palette.accent)
    name = clip([model], max(12, room - width_of(modes + protection) - 3))
    return [*modes, dot, *name, *protection, dot, Segment(one_line(session.config.folder.name), palette.muted)]
