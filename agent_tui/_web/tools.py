"""Giving a session the web."""

import os
from importlib.util import find_spec

from agent_tui._kit.kit import Kit
from agent_tui._web.fetch import fetch_tool
from agent_tui._web.guard import Guard, Network


def add_web_tools(kit: Kit, network: Network) -> None:
    settings = kit.config.settings.web
    guard = Guard(settings.allow_private, network)
    kit.add(fetch_tool(kit, guard))
    if service := settings.search:
        from agent_tui._web.search import search_tool

        if key := os.environ.get(service.key_variable):
            kit.bench.redactor.learn([key])
            kit.environment.pop(service.key_variable, None)
        kit.add(search_tool(service, settings, network))
    if find_spec("playwright"):
        from agent_tui._web.browser import Browser

        browser = Browser(kit, guard)
        kit.resources.push_async_callback(browser.close)
        kit.add(*browser.tools())
