"""web_search, through the service that the user has configured."""

import asyncio
import html
import json
import os
import re
from collections.abc import Callable
from typing import Annotated, Any

import httpx
from msgspec import Meta

from agent_tui._config.web import Search, Web
from agent_tui._features.web.download import HEADERS, reaching, read_body
from agent_tui._features.web.fetch import UNTRUSTED
from agent_tui._features.web.guard import Network, host_of, parse_url
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.interfaces import Action, Output, Tool, ToolOutcome
from agent_tui._protocol.text import count, one_line, scrub
from agent_tui._providers.endpoints import clean_key, is_loopback
from agent_tui._providers.faults import message_of
from agent_tui._providers.http import certificates
from agent_tui._tools.define import Arguments, define

_ADDRESSES = {"brave": "https://api.search.brave.com/res/v1/web/search", "tavily": "https://api.tavily.com/search"}
_EXTRACT_CHARACTERS = 600
_BAD_KEY_STATUSES = (401, 403, 422)


class Query(Arguments):
    query: Annotated[str, Meta(min_length=1, max_length=400)]
    count: Annotated[int, Meta(ge=1, le=20)] = 8


def search_tool(service: Search, settings: Web, network: Network, redacted: Callable[[str], str]) -> Tool:
    """Make web_search. The service's address is the user's own choice, so it may be private.

    A redirect would get the key, and is refused.
    """

    def prepare(arguments: Query) -> Action:
        request = _request(service, scrub(arguments.query), arguments.count)
        host = host_of(request.url)
        local = is_loopback(str(request.url))

        async def run(output: Output) -> ToolOutcome:
            verify = await asyncio.to_thread(certificates) if request.url.scheme == "https" else False
            try:
                client = httpx.AsyncClient(
                    transport=network.transport, trust_env=not local, verify=verify, timeout=None
                )
            except (ImportError, ValueError, httpx.InvalidURL) as error:
                raise ToolError(f"{host} cannot be reached through the proxy that is set: {error}") from error
            async with reaching(host, settings.timeout), client:
                response = await client.send(request, stream=True)
                body, _ = await read_body(response, settings)
            found = _results(service, response.status_code, body, redacted)[: arguments.count]
            output.write("\n".join(f"{number}. {each}\n" for number, each in enumerate(found, 1)) or "No results.")
            return ToolOutcome(summary=count(len(found), "result"), footer=UNTRUSTED)

        return Action(Intent("web_search", "read", one_line(arguments.query), target=host), run)

    description = "Search the web. Gives titles, addresses and extracts; web_fetch reads a page."
    return define("web_search", description, "read", Query, prepare, on_demand=True)


def _request(service: Search, query: str, most: int) -> httpx.Request:
    url = parse_url(service.url or _ADDRESSES[service.service])
    variable = service.key_variable
    key = clean_key(os.environ.get(variable, ""), variable)
    if variable and not key:
        raise ToolError(f"The search service needs a key, and {variable} is not set. Tell the user.")
    headers = {**HEADERS, "accept": "application/json"}
    if service.service == "brave":
        url = url.copy_merge_params({"q": query, "count": most})
        return httpx.Request("GET", url, headers=headers | {"x-subscription-token": key})
    if key:
        headers["authorization"] = f"Bearer {key}"
    if service.service == "tavily":
        return httpx.Request("POST", url, headers=headers, json={"query": query, "max_results": most})
    url = url.copy_with(path=url.path.rstrip("/").removesuffix("/search") + "/search")
    return httpx.Request("GET", url.copy_merge_params({"q": query, "format": "json"}), headers=headers)


def _results(service: Search, status: int, body: bytes, redacted: Callable[[str], str]) -> list[str]:
    """Read a service's answer, as a title, an address and an extract for each hit."""

    def plain(text: str | None) -> str:
        unmarked = html.unescape(re.sub(r"</?(?:strong|b|em)>", "", text or ""))
        return " ".join(redacted(unmarked).split())[:_EXTRACT_CHARACTERS]

    try:
        answer: Any = json.loads(body)
    except (ValueError, RecursionError):
        answer = body.decode(errors="replace")
    if status != 200:
        said = one_line(redacted(message_of(answer)))
        raise ToolError(f"The search service answered HTTP {status} ({said}).{_advice(service, status)}")
    try:
        found = answer.get("web", {"results": []}) if service.service == "brave" else answer
        return [
            "\n   ".join([plain(hit.get("title")), hit["url"], plain(hit.get("content") or hit.get("description"))])
            for hit in found["results"]
        ]
    except (AttributeError, KeyError, TypeError):
        raise ToolError(f"The answer is not that of {service.service}. Check url under [web.search].") from None


def _advice(service: Search, status: int) -> str:
    if service.service == "searxng" and status == 403:
        return " Add json to search.formats in its settings.yml."
    if service.key_variable and status in _BAD_KEY_STATUSES:
        return f" Check {service.key_variable}."
    return ""
