"""Turning a server's complaint into one message that names the fix."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from agent_tui._protocol.errors import ProviderError
from agent_tui._protocol.text import sanitise
from agent_tui._providers.endpoints import OWN_KEY_VARIABLE, Endpoint

_CONTEXT = re.compile(
    r"context[ _](length|window|size|limit)|prompt is too long|prompt too long|maximum prompt length"
    r"|reduce the length of the messages|input token count|request_too_large|maximum context|Request too large",
    re.IGNORECASE,
)
_QUOTA = re.compile(r"insufficient_quota|billing_error|credit.balance|spend.limit|usage.limit|PerDay", re.IGNORECASE)
_BAD_KEY = re.compile(r"API_KEY_INVALID|(invalid|incorrect|valid) (x-)?api.key|authentication_error", re.IGNORECASE)
_NO_TOOLS = re.compile(
    r"(not|n't) support (tool|function)|(tools?|tool use|function calling)\W+(is |are )?not supported|requires --jinja"
    r"|enable-auto-tool-choice|No endpoints found that support tool",
    re.IGNORECASE,
)
_SLIP = re.compile(r"tool_use_failed|error parsing tool call|Failed to parse (tool call|input at)", re.IGNORECASE)
_WINDOW = re.compile(
    r'"n_ctx": (\d+)|> (\d+) maximum|maximum (?:context|prompt) length is (\d+)|tokens allowed \((\d+)\)'
    r"|with (\d+) maximum context|context size \((\d+)"
)
_BUSY = re.compile(
    r"overloaded|server_error|UNAVAILABLE|RESOURCE_EXHAUSTED|rate.?limit|api_error|timeout_error|server.busy",
    re.IGNORECASE,
)


def message_of(body: Any) -> str:
    """The words in any provider's error envelope."""
    for _ in range(5):
        if isinstance(body, list) and body:
            body = body[0]
        elif isinstance(body, dict):
            body = body.get("error") or body.get("message") or body.get("detail") or json.dumps(body)
    text = str(body or "")
    if "</" in text:  # a proxy's error page
        text = re.sub(r"<(script|style).*?</\1>|<[^>]*>", " ", text, flags=re.DOTALL)
    return " ".join(sanitise(text).split())[:500]


def fault(endpoint: Endpoint, status: int, body: Any, headers: Mapping[str, str] | None = None) -> ProviderError:
    """Classify a server's error and word it for the user. `status` is 200 for one that arrived inside a stream."""
    who = endpoint.preset.label
    whole = json.dumps(body)
    words = message_of(body)
    if endpoint.key and len(endpoint.key) >= 8:  # a shorter one is a placeholder, and may be part of any word
        words = words.replace(endpoint.key, "the key")
    said = ": ".join(filter(None, (f"HTTP {status}" if status != 200 else "", words.rstrip("."))))
    if status in (401, 403) or _BAD_KEY.search(whole):
        variable = next(iter(endpoint.preset.key_variables), OWN_KEY_VARIABLE)
        if not endpoint.key:
            return ProviderError(f"{who} wants a key ({said}). Set {variable}, or use /setup in the app.", "auth")
        fix = "Correct it, or enter another with /setup in the app."
        return ProviderError(f"{who} refused the key from {endpoint.key_source} ({said}). {fix}", "auth")
    if status == 402 or _QUOTA.search(whole):
        return ProviderError(f"{who} says that the account's quota is used up ({said}). Check its billing.", "quota")
    if (status != 429 or "Request too large" in whole) and _CONTEXT.search(whole):
        named = _WINDOW.search(whole)
        window = int(next(filter(None, named.groups()))) if named else None
        return ProviderError(f"{who} says that the request is too long ({said}).", "context", window=window)
    if _NO_TOOLS.search(whole):
        return ProviderError(f"{who} takes no tools for this model ({said}).", "no_tools")
    if _SLIP.search(whole):
        return ProviderError(f"{who} could not read the model's tool call ({said}).", "slip")
    if status in (408, 409, 429) or status >= 500 or (status == 200 and _BUSY.search(whole)):
        delay = re.search(r'"retryDelay": "(\d+(?:\.\d+)?)s"', whole)
        wait = float(delay[1]) if delay else _retry_after(headers or {})
        return ProviderError(f"{who} is busy or failing ({said}).", "busy", wait)
    if status == 404 or 300 <= status < 400:
        fix = "Check --model and --base-url."
        return ProviderError(f"There is no model {endpoint.model!r} at {endpoint.url} ({said}). {fix}", "rejected")
    did = "broke off the reply" if status == 200 else "refused the request"
    return ProviderError(f"{who} {did} ({said}).", "rejected")


def _retry_after(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
