"""Giving a session the web."""

import os
import re
from importlib.util import find_spec

from agent_tui._config.rules import Rule
from agent_tui._kit.kit import Kit
from agent_tui._protocol.errors import UsageError
from agent_tui._web.fetch import fetch_tool
from agent_tui._web.guard import Guard, Network

_HOSTS = re.compile(r"[a-z0-9_*?.-]*[a-z0-9*?]|[0-9a-f*]*:[0-9a-f*]*:[0-9a-f:*]*")


def add_web_tools(kit: Kit, network: Network) -> None:
    settings = kit.config.settings.web
    for rule in (*kit.config.allow, *kit.config.deny):
        _check(rule)
    guard = Guard(settings.allow_private, network)
    kit.add(fetch_tool(kit, guard))
    if service := settings.search:
        from agent_tui._web.search import search_tool

        if key := os.environ.get(service.key_variable):
            kit.bench.redactor.learn([key])
            kit.environment.pop(service.key_variable, None)
        kit.add(search_tool(service, settings, network, kit.redacted))
    if find_spec("playwright"):
        from agent_tui._web.browser import Browser

        browser = Browser(kit, guard)
        kit.resources.push_async_callback(browser.close)
        kit.add(*browser.tools())


def _check(rule: Rule) -> None:
    """A deny rule that could never match must not pass for one that holds."""
    if rule.tool.startswith(("web_", "browser_")) and rule.pattern and not _HOSTS.fullmatch(rule.pattern):
        raise UsageError(
            f"The rule {rule} from {rule.origin} can never match. Give just a host, in lower-case ASCII and with no "
            f"port or path: {rule.tool}(example.com)"
        )
