"""What works on this machine, and how to mend what does not."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from agent_tui._config.home import Home, private_folder
from agent_tui._config.settings import Config, load_config
from agent_tui._protocol.errors import AgentError, ProviderError
from agent_tui._protocol.text import byte_size
from agent_tui._providers.discovery import choose_endpoint, list_models
from agent_tui._providers.endpoints import START
from agent_tui._providers.pricing import facts_of
from agent_tui._system.folder import Folder
from agent_tui._system.ripgrep import find_ripgrep
from agent_tui._system.sandbox.sandbox import Sandbox

_EXTRAS = (("acp", "acp", "`serve acp`"), ("browser", "playwright", "browser"))
Finding = tuple[Literal["ok", "note", "fail"], str, str]


async def examine(home: Home, folder: Path, options: dict[str, Any]) -> AsyncIterator[Finding]:
    try:
        config = load_config(home, folder, options)
    except AgentError as error:
        yield "fail", "settings", str(error)
    else:
        yield "ok", "settings", f"{home.settings}" + ("" if home.settings.exists() else " (not there; defaults apply)")
        if config.withheld:
            yield "note", "project", "Some of its settings are ignored. `agent-tui trust` shows and accepts them."
        async for finding in _model(config):
            yield finding
        for finding in await asyncio.to_thread(list, _protection(config)):
            yield finding
    yield _data(home)
    yield _program("bash", shutil.which("bash"), "fail", "No command can run. Install bash.")
    yield _program("ripgrep", find_ripgrep(), "fail", "Files cannot be searched. Install ripgrep.")
    yield _program("git", shutil.which("git"), "note", "Undo cannot merge around your later edits. Install git.")
    for extra, module, job in _EXTRAS:
        missing = f"Not installed, so there is no {job}. In the clone: pip install '.[{extra}]'"
        yield ("ok", extra, "installed") if find_spec(module) else ("note", extra, missing)
    import keyring

    backend = await asyncio.to_thread(keyring.get_keyring)
    if backend.priority > 0:
        yield "ok", "keyring", backend.name
    else:
        yield "note", "keyring", "There is none, so a key entered in the app goes to an owner-only file."


async def _model(config: Config) -> AsyncIterator[Finding]:
    try:
        endpoint = await choose_endpoint(config)
        if endpoint.url != START:
            await list_models(endpoint)
    except AgentError as error:
        if not isinstance(error, ProviderError) or error.fault in ("auth", "unreachable"):
            yield "fail", "model", str(error)
            return
        yield "note", "model", f"{endpoint} at {endpoint.url}, which does not list its models"
    else:
        yield "ok", "model", f"{endpoint} at {endpoint.url}"
    if facts_of(endpoint, config.settings).has_price:
        yield "ok", "price", "known"
    else:
        yield "note", "price", "Unknown, so a cost cap cannot hold. Give one under [prices] in the settings."


def _protection(config: Config) -> Iterator[Finding]:
    folder, settings = Folder(config.folder), config.settings
    sandbox = Sandbox(folder, settings)
    if sandbox.kind:
        yield "ok", "sandbox", f"{sandbox.summary} Not confined: {'; '.join(sandbox.limits())}."
    elif settings.sandbox in ("auto", "off"):
        why = (
            "It is turned off"
            if settings.sandbox == "off"
            else "None works here (it takes Linux, with bubblewrap or Landlock)"
        )
        yield "note", "sandbox", f"{why}, so commands ask, even under --approve undoable."
    else:
        yield "fail", "sandbox", f'{settings.sandbox} does not work here, so no command can run. Set sandbox = "auto".'
    if not settings.preview:
        yield "note", "preview", "It is turned off."
    elif sandbox.can.namespaces:
        yield "ok", "preview", "Commands are tried in a throwaway view."
    else:
        yield "note", "preview", "Estimates only, since this system allows no user namespaces."
    if folder.holds_home:
        yield "note", "undo", "Commands cannot be undone in a whole home folder. Start in a project's folder."
    else:
        yield "ok", "undo", f"File tools and commands, with up to {settings.undo_quota_mb:,} MB of copies."


def _data(home: Home) -> Finding:
    try:
        private_folder(home.data)
    except AgentError as error:
        return "fail", "data", str(error)
    if not os.access(home.data, os.W_OK):
        return "fail", "data", f"{home.data} is not writable. Set AGENT_TUI_HOME to a folder that is."
    return "ok", "data", f"{home.data} ({byte_size(shutil.disk_usage(home.data).free)} free)"


def _program(name: str, path: str | None, level: Literal["note", "fail"], mend: str) -> Finding:
    return ("ok", name, path) if path else (level, name, f"Not found. {mend}")
