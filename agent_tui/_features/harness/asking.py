"""The session's model, as a harness sees it."""

import json
from typing import Annotated, Any

from msgspec import Meta, Struct, structs

from agent_tui._features.harness.errors import CallError, checked
from agent_tui._features.harness.messages import Json, WireMessage, reply_for, request_for
from agent_tui._features.harness.redaction import Redaction
from agent_tui._protocol.events import Replied
from agent_tui._protocol.messages import Request, ToolSpec, Usage, calls_of
from agent_tui._session.feature_context import FeatureContext

_STOPS = {"end": "end_turn", "tool_calls": "tool_use", "max_tokens": "max_tokens", "refusal": "refusal"}
_ASSUMED_WINDOW = 128_000
_ASSUMED_OUTPUT = 32_000
_SAMPLE_TOKENS = 1000
"""A price is read off a request this small, since large ones can cost more a token."""


class _Tool(Struct):
    """A tool that the harness describes to the model."""

    name: str
    input_schema: Json
    description: str = ""


class _ModelInput(Struct):
    """The input of the `model` callback."""

    messages: Any
    system: str | None = None
    tools: list[_Tool] | None = None
    response_format: Json | None = None
    max_output_tokens: Annotated[int, Meta(gt=0)] | None = None


def model_info(context: FeatureContext) -> Json:
    """Describe the session's model to the harness. What is not known is left out, but for the two sizes.

    Those are assumed if need be, since the SDK's adapters refuse to run without them.
    """
    model = context.main_model
    window = model.facts.window or _ASSUMED_WINDOW
    info = {
        "id": model.name,
        "context_window_tokens": window,
        "max_output_tokens": context.config.settings.max_output_tokens or min(_ASSUMED_OUTPUT, window // 4),
        "tool_call": True,
        "structured_output": False,
        "attachment": model.facts.images,
        "cost": _prices(context) or None,
    }
    return {name: value for name, value in info.items() if value is not None}


def _prices(context: FeatureContext) -> dict[str, float]:
    """Dollars for a million tokens of each kind."""
    prices = {}
    for kind in ("input", "output", "cache_read", "cache_write"):
        price = context.main_model.facts.price(Usage(**{kind: _SAMPLE_TOKENS}))
        if price is not None:
            prices[kind] = round(price * 1e6 / _SAMPLE_TOKENS, 6)
    return prices


def request_in(given: Any, context: FeatureContext, redaction: Redaction) -> tuple[Request, str]:
    """Turn the input of a `model` callback into a request, and the digest that `answer_for` needs."""
    asked = checked(given, _ModelInput)
    configured = context.history.configured
    assert configured
    system = configured.system
    if asked.system is not None and asked.system != system:
        system = redaction.text(asked.system)
    if asked.response_format and asked.response_format.get("type") != "text":
        system = f"{system}\n\nAnswer with JSON alone, in this format: {json.dumps(asked.response_format)}".lstrip()
    tools = configured.tools
    if asked.tools is not None:
        tools = tuple(ToolSpec(tool.name, tool.description, tool.input_schema) for tool in asked.tools)
    messages = checked(redaction.messages(asked.messages), list[WireMessage])
    request, digest = request_for(system, tools, messages)
    if not request.messages:
        raise CallError("invalid_input", "There is no message to send to the model.")
    return structs.replace(request, max_output_tokens=asked.max_output_tokens), digest


def answer_for(reply: Replied, digest: str) -> Json:
    """Turn the model's reply into the result of a `model` callback."""
    usage: Json = {}
    if reply.cost is not None:
        usage["provider_cost_usd"] = f"{reply.cost:.9f}".rstrip("0").rstrip(".")
    if used := reply.usage:
        usage["input_tokens"] = used.input
        usage["output_tokens"] = used.output
        usage["cache_read_input_tokens"] = used.cache_read
        usage["cache_creation_input_tokens"] = used.cache_write
    stop = "tool_calls" if reply.stop == "end" and calls_of(reply.parts) else reply.stop
    return {"message": reply_for(reply.parts, digest), "stop_reason": _STOPS.get(stop, "unknown"), "usage": usage}
