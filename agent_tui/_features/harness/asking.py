"""The session's model, as a harness sees it."""

import json
from typing import Annotated, Any

from msgspec import Meta, Struct, structs

from agent_tui._features.harness.errors import CallError, checked
from agent_tui._features.harness.messages import Json, Said, reply_for, request_for
from agent_tui._features.harness.redaction import Veil
from agent_tui._protocol.events import Replied
from agent_tui._protocol.messages import Request, ToolSpec, Usage, calls_of
from agent_tui._session.feature_context import FeatureContext

_STOPS = {"end": "end_turn", "tool_calls": "tool_use", "max_tokens": "max_tokens", "refusal": "refusal"}
_SAMPLE = 1000


class _Tool(Struct):
    name: str
    input_schema: Json
    description: str = ""


class _Asked(Struct):
    messages: Any
    system: str | None = None
    tools: list[_Tool] | None = None
    response_format: Json | None = None
    max_output_tokens: Annotated[int, Meta(gt=0)] | None = None


def model_card(context: FeatureContext) -> Json:
    """What is not known is left out."""
    facts, images = context.main_model.facts, context.main_model.facts.images
    classes = ("input", "output", "cache_read", "cache_write")
    prices = {name: facts.price(Usage(**{name: _SAMPLE})) for name in classes}
    card = {
        "id": context.main_model.name,
        "context_window_tokens": facts.window,
        "max_output_tokens": context.config.settings.max_output_tokens,
        "tool_call": True,
        "structured_output": False,
        "attachment": images,
        "cost": {name: round(price * 1e6 / _SAMPLE, 6) for name, price in prices.items() if price is not None} or None,
    }
    return {name: value for name, value in card.items() if value is not None}


def request_in(given: Any, context: FeatureContext, veil: Veil) -> tuple[Request, str]:
    """The request, and the digest that `answer_for` needs."""
    asked, configured = checked(given, _Asked), context.history.configured
    assert configured
    system = configured.system if asked.system in (None, configured.system) else veil.text(asked.system or "")
    if asked.response_format and asked.response_format.get("type") != "text":
        system = f"{system}\n\nAnswer with JSON alone, in this format: {json.dumps(asked.response_format)}".lstrip()
    tools = tuple(ToolSpec(tool.name, tool.description, tool.input_schema) for tool in asked.tools or ())
    messages = checked(veil.messages(asked.messages), list[Said])
    request, digest = request_for(system, configured.tools if asked.tools is None else tools, messages)
    if not request.messages:
        raise CallError("invalid_input", "There is no message to send to the model.")
    return structs.replace(request, max_output_tokens=asked.max_output_tokens), digest


def answer_for(reply: Replied, digest: str) -> Json:
    usage: Json = {} if reply.cost is None else {"provider_cost_usd": f"{reply.cost:.9f}".rstrip("0").rstrip(".")}
    if used := reply.usage:
        usage |= {"input_tokens": used.input, "output_tokens": used.output}
        usage |= {"cache_read_input_tokens": used.cache_read, "cache_creation_input_tokens": used.cache_write}
    stop = "tool_calls" if reply.stop == "end" and calls_of(reply.parts) else reply.stop
    return {"message": reply_for(reply.parts, digest), "stop_reason": _STOPS.get(stop, "unknown"), "usage": usage}
