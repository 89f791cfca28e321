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
    r"|reduce the length of the messages|input token count|request_too_large|maximum context|Request too large"
    r"|(input|messages) (is|are) too long|model token limit|range of input length|exceeds max length"
    r"|exceeds the limit of \d|maximum allowed input length|decoded body exceeds",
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
    r"|with (\d+) maximum context|context size \((\d+)|model token limit: (\d+)|should be \[1, ?(\d+)\]"
    r"|tokens? count of \d+ exceeds the limit of (\d+)|allowed input length of (\d+) "
)
_BUSY = re.compile(
    r"overloaded|server_error|UNAVAILABLE|RESOURCE_EXHAUSTED|rate.?limit|api_error|timeout_error|server.busy"
    r'|slow_down|throttl|at capacity|"INTERNAL"',
    re.IGNORECASE,
)
_THINKING = re.compile(
    r"invalid\W+signature|thought.signature|signature\W+(field required|is (invalid|not valid))"
    r"|thinking\W+blocks?.*cannot be modified|invalid_encrypted_content|encrypted.content.*could not be"
    r"|could not decrypt|required (following|'reasoning') item|item with id .rs_|invalid\W+data\W+in\W+redacted",
    re.IGNORECASE,
)
_NO_IMAGES = re.compile(r"\bimages?\b.*not supported|support (for )?image|multimodal|mmproj", re.IGNORECASE)
_DELAY = re.compile(r'(?:"retryDelay": "|(?:try again|retry) (?:in|after) )((?:\d+(?:\.\d+)? ?[hms][a-z]* ?)+)', re.I)
_UNIT_SECONDS = {"ms": 0.001, "mil": 0.001, "h": 3600, "m": 60, "s": 1}
_OVERLOADS = (408, 429, 502, 503, 504, 529)
_MOST_READ = 20_000
_WORKSPACE = "Set anthropic-workspace-id under [headers] in the settings, or use a key of one workspace."


def message_of(body: Any) -> str:
    """The words in any provider's error envelope, with those of the provider behind OpenRouter."""
    upstream = ""
    for _ in range(5):
        if isinstance(body, list) and body:
            body = body[0]
        elif isinstance(body, dict):
            upstream = upstream or _upstream(body.get("metadata"))
            body = body.get("error") or body.get("message") or body.get("detail") or json.dumps(body)
    text = ": ".join(filter(None, [str(body or ""), upstream]))
    if "</" in text:  # a proxy's error page
        text = re.sub(r"<(script|style).*?</\1>|<[^>]*>", " ", text, flags=re.DOTALL)
    return " ".join(sanitise(text).split())


def _upstream(metadata: Any) -> str:
    raw = metadata.get("raw") if isinstance(metadata, dict) else None
    if isinstance(raw, str):
        with suppress(ValueError, RecursionError):
            raw = json.loads(raw)
    return message_of(raw) if raw else ""


def fault(endpoint: Endpoint, status: int, body: Any, headers: Mapping[str, str] | None = None) -> ProviderError:
    """Classify a server's error and word it for the user. `status` is 200 for one that arrived inside a stream."""
    who = endpoint.preset.label
    whole = json.dumps(body)[:_MOST_READ]
    words = message_of(body)
    for secret in endpoint.secrets:
        if len(secret) >= 8:  # a shorter one is a placeholder, and may be part of any word
            words = words.replace(secret, "the key")
    if status == 200:
        status = _status_within(body)
    said = ": ".join(filter(None, (f"HTTP {status}" if status != 200 else "", words[:500].rstrip("."))))
    if status == 401 or _BAD_KEY.search(whole) or (status == 403 and not endpoint.key_source):
        return ProviderError(_about_the_key(endpoint, said), "auth")
    if status == 402 or _QUOTA.search(whole):
        return ProviderError(f"{who} says that the account's quota is used up ({said}). Check its billing.", "quota")
    if status == 403:
        return ProviderError(f"{who} denies access ({said}). Check what the account may use, and from where.", "auth")
    if status == 413 or ((status != 429 or "Request too large" in whole) and _CONTEXT.search(whole)):
        named = _WINDOW.search(whole)
        window = int(next(filter(None, named.groups()))) if named else None
        return ProviderError(f"{who} says that the request is too long ({said}).", "context", window=window)
    if _NO_TOOLS.search(whole):
        return ProviderError(f"{who} takes no tools for this model ({said}).", "no_tools")
    if _SLIP.search(whole):
        return ProviderError(f"{who} could not read the model's tool call ({said}).", "slip")
    if _THINKING.search(whole):
        return ProviderError(f"{who} refused the model's earlier thinking ({said}).", "thinking")
    if status not in _OVERLOADS and _NO_IMAGES.search(words[:500]):
        return ProviderError(f"{who} refused the request ({said}).", "rejected")
    if status in _OVERLOADS or status == 409 or status >= 500 or (status == 200 and _BUSY.search(whole)):
        wait = _retry_after(headers or {})
        passes = status in _OVERLOADS or _BUSY.search(whole)
        return ProviderError(
            f"{who} is busy or failing ({said}).",
            "busy" if passes else "failing",
            _delay_in(whole) if wait is None else wait,
        )
    if status == 404 or 300 <= status < 400:
        fix = "Check --model and --base-url."
        if endpoint.provider == "openai" and endpoint.url != endpoint.preset.url:
            fix += " For a server that has only Chat Completions, write compatible/NAME."
        return ProviderError(f"There is no model {endpoint.model!r} at {endpoint.url} ({said}). {fix}", "rejected")
    did = "broke off the reply" if status == 200 else "refused the request"
    fix = f" {_WORKSPACE}" if "anthropic-workspace-id" in whole else ""
    return ProviderError(f"{who} {did} ({said}).{fix}", "rejected")


def _about_the_key(endpoint: Endpoint, said: str) -> str:
    who = endpoint.preset.label
    if not endpoint.key_source:
        variable = next(iter(endpoint.preset.key_variables), OWN_KEY_VARIABLE)
        return f"{who} wants a key ({said}). Set {variable}, or use /setup in the app."
    fix = "Correct it, or enter another with /setup in the app." if endpoint.key else "Renew or correct it."
    return f"{who} refused the key from {endpoint.key_source} ({said}). {fix}"


def _status_within(event: Any) -> int:
    """The HTTP status that an error in a stream gives as its code, or else 200."""
    error = event.get("error", event) if isinstance(event, dict) else None
    code = str(error.get("code")) if isinstance(error, dict) else ""
    return int(code) if re.fullmatch("[45][0-9][0-9]", code) else 200


def _delay_in(text: str) -> float | None:
    """The wait that an error's own words ask for, such as "try again in 1m2.5s"."""
    found = _DELAY.search(text)
    if not found:
        return None
    amounts = re.findall(r"([\d.]+) ?(ms|mil|h|m|s)", found[1].lower())
    return sum(float(number) * _UNIT_SECONDS[unit] for number, unit in amounts)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        ahead = parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
        return ahead if ahead > 0 else None  # one of the two clocks is wrong
    return None
