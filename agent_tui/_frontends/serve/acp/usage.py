"""Tokens and cost, as the protocol's updates."""

from collections.abc import Iterator
from typing import TypeVar

from acp import schema
from pydantic import BaseModel

from agent_tui._protocol.events import Replied
from agent_tui._protocol.messages import Usage
from agent_tui._session.session import Session

_Counts = TypeVar("_Counts", schema.Usage, schema.CumulativeUsage)


def session_usage(session: Session) -> Iterator[BaseModel]:
    """The size of the context, with the session's tokens and cost so far.

    The update cannot be sent without the size of the context window. An unknown cost is left out, never shown as zero.
    """
    meter = session.meter
    if not (meter.window and meter.context):
        return
    update = schema.UsageUpdate(used=meter.context, size=meter.window)
    if meter.has_price and meter.session.cost is not None:
        update.cost = schema.Cost(amount=meter.session.cost, currency="USD")
    if meter.session.usage.total:
        update.cumulative_usage = _counts(schema.CumulativeUsage, meter.session.usage)
    yield update


def reply_usage(reply: Replied) -> Iterator[BaseModel]:
    """The tokens of one reply, if the model's server reported them. This update needs no context window."""
    if reply.usage:
        yield schema.SessionUpdateTokenUsage(usage=_counts(schema.Usage, reply.usage))


def _counts(shape: type[_Counts], usage: Usage) -> _Counts:
    # The protocol counts cached tokens as part of the input, and we keep them apart.
    return shape(
        total_tokens=usage.total,
        input_tokens=usage.prompt,
        output_tokens=usage.output,
        cached_read_tokens=usage.cache_read,
        cached_write_tokens=usage.cache_write,
    )
