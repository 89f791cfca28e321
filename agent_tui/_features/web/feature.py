"""Attaches web_fetch, web_search where a service is configured, and the browser where its extra is installed."""

import os
import re
from importlib.util import find_spec

from agent_tui._config.rules import Rule
from agent_tui._features.web.fetch import fetch_tool
from agent_tui._features.web.guard import Guard, Network
from agent_tui._protocol.errors import UsageError
from agent_tui._session.feature_context import FeatureContext

NETWORK = Network()
# A pattern for a name or an IPv4 address, or one for an IPv6 address.
_HOSTS = re.compile(r"[a-z0-9_*?.-]*[a-z0-9*?]|[0-9a-f*]*:[0-9a-f*]*:[0-9a-f:*]*")


async def attach(context: FeatureContext) -> None:
    settings = context.config.settings.web
    for rule in (*context.config.allow, *context.config.ask, *context.config.deny):
        _check(rule)
    guard = Guard(settings.allow_private, NETWORK)
    context.add_tool(fetch_tool(context, guard))
    if service := settings.search:
        from agent_tui._features.web.search import search_tool

        if key := os.environ.get(service.key_variable):
            context.redactor.learn([key])
            context.environment.pop(service.key_variable, None)
        context.add_tool(search_tool(service, settings, NETWORK, context.redacted))
    if find_spec("playwright"):
        from agent_tui._features.web.browser import Browser
        from agent_tui._features.web.recordings import USAGE, Recordings

        browser = Browser(context, guard)
        context.resources.push_async_callback(browser.close)
        context.add_tool(*browser.tools())
        context.add_command("browser", USAGE, "Record or replay a browser task", Recordings(context, browser).command)


def _check(rule: Rule) -> None:
    """Refuse a rule that could never match a host, since the user would believe that it holds."""
    if rule.tool.startswith(("web_", "browser_")) and rule.pattern and not _HOSTS.fullmatch(rule.pattern):
        raise UsageError(
            f"The rule {rule} from {rule.origin} can never match. Give just a host, in lower-case ASCII and with no "
            f"port or path: {rule.tool}(example.com)"
        )
