"""The meter."""

from typing import TYPE_CHECKING

from rich.segment import Segment

from agent_tui._frontends.shared.layout import Line, clip, spread, width_of
from agent_tui._frontends.shared.theme import Palette
from agent_tui._protocol.text import dollars, one_line

if TYPE_CHECKING:
    from agent_tui._session.session import Session, Tally


def tokens(number: int) -> str:
    if number < 1000:
        return str(number)
    return f"{number / 1e6:.2f}M" if number >= 999_500 else f"{number / 1000:.{1 if number < 99_950 else 0}f}k"


def _cost(tally: "Tally") -> str:
    if not tally.unpriced:
        return dollars(tally.priced)
    return f"≥{dollars(tally.priced)}" if tally.priced else "unknown"


def draw_meter(session: "Session | None", palette: Palette, width: int) -> list[Line]:
    """Tokens are the session's totals; context is the size of the conversation now."""
    if session is None:
        return [[Segment("No model yet", palette.muted)], []]
    meter, settings = session.meter, session.config.settings

    def figures(*pairs: tuple[str, str]) -> Line:
        spans = [(Segment(f"  {label} ", palette.muted), Segment(value, palette.text)) for label, value in pairs]
        first, *rest = [segment for pair in spans for segment in pair]
        return [Segment(first.text.lstrip(), first.style), *rest]

    usage = meter.session.usage
    classes = figures(
        ("in", tokens(usage.input)), ("cache read", tokens(usage.cache_read)),
        ("cache write", tokens(usage.cache_write)), ("out", tokens(usage.output)),
    )  # fmt: skip
    rate = [Segment(f" ({usage.cache_read / usage.prompt:.0%})", palette.muted)] if usage.cache_read else []
    classes[4:4] = rate
    share = f" of {tokens(meter.window)} ({meter.context / meter.window:.0%})" if meter.window else ""
    context = figures(("context", "~" * meter.context_is_estimate + tokens(meter.context) + share))
    if width_of(classes) + width_of(context) + 2 > width and meter.window:
        context = figures(("context", f"{meter.context / meter.window:.0%}"))
    costs = figures(("turn", _cost(meter.turn)), ("session", _cost(meter.session)))
    if not meter.has_price:
        costs = figures(("cost", "unknown"))
    modes = ["read-only"] if settings.read_only else [f"approve {session.approval}"] * (session.approval != "ask")
    modes += ["not saved"] * session.config.start.ephemeral
    who = [
        *(Segment(f"{mode} · ", palette.warning) for mode in modes),
        Segment(one_line(f"{meter.stand_in} (fallback)" if meter.stand_in else session.model), palette.accent),
    ]
    guard = session.protection.result() if session.protection.done() else ""
    guarded = [
        Segment(" · ", palette.muted),
        Segment(guard, palette.warning if guard == "no sandbox" else palette.muted),
    ]
    who[-1:] = [*clip(who[-1:], max(12, width - width_of(who[:-1] + guarded + costs) - 2)), *guarded * bool(guard)]
    who.append(Segment(f" · {one_line(session.config.folder.name)}", palette.muted))
    return [spread(who, costs, width), spread(classes, context, width)]
