"""What fills the context, and where the money went."""

from collections import Counter

from agent_tui._protocol.events import Configured, Replied, TurnStarted, undelegated
from agent_tui._protocol.messages import AssistantMessage, ResultMessage, Usage, calls_of
from agent_tui._protocol.text import dollars, one_line
from agent_tui._session.responses import Breakdown, Share
from agent_tui._session.session import Session

_CLASSES = {"input": "input", "cache_read": "cache read", "cache_write": "cache write", "output": "output"}
_MOST_ROWS = 8


def context_breakdown(session: Session, _: str = "") -> Breakdown:
    """What fills the model's context, for /context."""
    history = session.context.history
    meter = session.meter
    tools: dict[str, str] = {}
    assert history.configured
    sizes = Counter(
        {"instructions": len(history.configured.system), "tool descriptions": len(repr(history.configured.tools))}
    )
    for message in history.messages:
        if isinstance(message, AssistantMessage):
            tools |= {call.id: call.name for call in calls_of(message.parts)}
            sizes["the model's replies"] += len(repr(message.parts))
        elif isinstance(message, ResultMessage):
            sizes[f"results of {tools.get(message.id, 'calls')}"] += len(message.content)
        else:
            sizes["your messages"] += len(message.text)
    total = meter.context or sizes.total() // 4
    shares = [Share(name, size, f"{size * total // sizes.total():,}") for name, size in sizes.most_common()]
    title = f"Context: {total:,} tokens" + (f" of {meter.window:,}" if meter.window else "")
    exact = meter.context and not meter.context_is_estimate
    return Breakdown(
        [(title, shares)], "The total is the server's; the parts are estimates." if exact else "All are estimates."
    )


def cost_breakdown(session: Session, _: str = "") -> Breakdown:
    """Where the money went, for /cost. It is in tokens unless every step has a price."""
    tally = session.meter.session
    price = session.context.main_model.facts.price
    priced = session.meter.has_price and not tally.unpriced
    groups: dict[str, dict[str, float]] = {
        "By kind of token": {},
        "By model": {},
        "By caller": {},
        "The costliest turns": {},
    }
    model = ""
    turn = ""
    caller = ""

    def add(group: str, label: str, amount: float) -> None:
        groups[group][label] = groups[group].get(label, 0) + amount

    for record in session.past():
        event = undelegated(record)
        if isinstance(record, Configured):
            model = record.model
        elif isinstance(record, TurnStarted) and not record.resumed:
            turn = f"t{record.turn} {one_line(record.text, 40)}"
            caller = record.caller
        elif isinstance(event, Replied) and event.usage:
            amount = (event.cost or 0) if priced else event.usage.total
            counts = {name: getattr(event.usage, name) for name in _CLASSES}
            weights = {name: price(Usage(**{name: n})) or 0 for name, n in counts.items()} if priced else counts
            for name, weight in weights.items():
                add("By kind of token", _CLASSES[name], amount * weight / (sum(weights.values()) or 1))
            add("By model", event.model or model, amount)
            if caller:
                add("By caller", caller, amount)
            add("The costliest turns", turn, amount)

    def shares(amounts: dict[str, float]) -> list[Share]:
        largest = sorted(amounts.items(), key=lambda item: -item[1])[:_MOST_ROWS]
        return [Share(label, amount, dollars(amount) if priced else f"{amount:,.0f}") for label, amount in largest]

    note = f"{dollars(tally.priced)} in all." if priced else "In tokens, since not every step has a known price."
    return Breakdown([(title, shares(amounts)) for title, amounts in groups.items() if amounts], note)
