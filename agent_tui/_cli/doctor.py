"""`agent-tui doctor`: what works on this machine, and how to fix what does not."""

import os
import shutil
from collections.abc import AsyncIterator, Iterator
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import click

from agent_tui._cli.options import given_settings, model_options, working_folder
from agent_tui._config.error_log import error_log_path
from agent_tui._config.home import Home, private_folder
from agent_tui._config.settings import Config, Settings, load_config
from agent_tui._protocol.errors import AgentError, ProviderError
from agent_tui._protocol.text import byte_size, sanitise

if TYPE_CHECKING:
    from agent_tui._system.sandbox.sandbox import Sandbox


class Finding(NamedTuple):
    """One line of the report. A `note` is a limit that the program can work with."""

    level: Literal["ok", "note", "fail"]
    topic: str
    text: str


@click.command("doctor")
@click.option("--live", is_flag=True, help="Also send your model a tool call and an image, for a cent or two.")
@click.option("--repair", is_flag=True, help="Read every saved copy, and rescue what it can from damaged files.")
@model_options
def command(live: bool, repair: bool, **options: Any) -> int:
    """Check what works on this machine, and say how to fix what does not."""
    import asyncio

    async def report() -> int:
        status = 0
        findings = _examine(Home.locate(), working_folder(), given_settings(options), live=live, repair=repair)
        async for finding in findings:
            click.echo(f"{finding.level:<5} {finding.topic:<9} {sanitise(finding.text)}")
            if finding.level == "fail":
                status = 1
        return status

    return asyncio.run(report())


async def _examine(
    home: Home, folder: Path, options: dict[str, Any], *, live: bool, repair: bool
) -> AsyncIterator[Finding]:
    """The findings, each as soon as it is known."""
    import asyncio

    from agent_tui._store.checkup import examine_store

    try:
        config = load_config(home, folder, options)
    except AgentError as error:
        yield Finding("fail", "settings", str(error))
    else:
        for finding in _settings(config):
            yield finding
        async for finding in _model(config):
            yield finding
        if live:
            from agent_tui._cli.live_check import live_findings

            async for line in live_findings(config):
                yield Finding(*line)
        for finding in await asyncio.to_thread(list, _protection(config)):
            yield finding
    yield _data(home)
    for level, text in examine_store(home.data, repair=repair):
        yield Finding(level, "store", text)
    yield _error_log(home)
    for finding in _programs():
        yield finding
    yield _extra("acp", module="acp", needed_for="`serve acp`")
    yield _extra("browser", module="playwright", needed_for="browser")
    yield await asyncio.to_thread(_keyring)


def _settings(config: Config) -> Iterator[Finding]:
    path = config.home.settings
    yield Finding("ok", "settings", str(path) if path.exists() else f"{path} (not there; defaults apply)")
    if config.withheld:
        yield Finding("note", "project", "Some of its settings are ignored. `agent-tui trust` shows and accepts them.")
    yield from _other_agents(config)


def _other_agents(config: Config) -> Iterator[Finding]:
    """What was set up for another agent, and is not honoured."""
    from agent_tui._features.claude.unhonoured import everything_unhonoured

    try:
        lines = everything_unhonoured(config)
    except AgentError as error:
        yield Finding("fail", "settings", str(error))
    else:
        yield from (Finding("note", "set-up", line) for line in lines)


async def _model(config: Config) -> AsyncIterator[Finding]:
    """Whether the model's server answers, and whether its price is known."""
    from agent_tui._providers.discovery import choose_endpoint, list_models
    from agent_tui._providers.endpoints import START
    from agent_tui._providers.pricing import facts_of

    try:
        endpoint = await choose_endpoint(config)
        if endpoint.url != START:
            await list_models(endpoint)
    except AgentError as error:
        if not isinstance(error, ProviderError) or error.fault in ("auth", "unreachable"):
            yield Finding("fail", "model", str(error))
            return
        yield Finding("note", "model", f"{endpoint} at {endpoint.url}, which does not list its models")
    else:
        yield Finding("ok", "model", f"{endpoint} at {endpoint.url}")
    if facts_of(endpoint, config.settings).has_price:
        yield Finding("ok", "price", "known")
    else:
        yield Finding("note", "price", "Unknown, so a cost cap cannot hold. Give one under [prices] in the settings.")


def _protection(config: Config) -> Iterator[Finding]:
    """Whether commands are sandboxed, previewed and undoable here."""
    from agent_tui._system.folder import Folder
    from agent_tui._system.sandbox.sandbox import Sandbox

    folder = Folder(config.folder)
    settings = config.settings
    sandbox = Sandbox(folder, settings)
    with closing(sandbox):
        yield _sandbox(sandbox, settings)
        for text in filter(None, [*sandbox.flaws, sandbox.shortfall()]):
            yield Finding("note", "sandbox", text)
    if not settings.preview:
        yield Finding("note", "preview", "It is turned off.")
    elif sandbox.can.namespaces:
        yield Finding("ok", "preview", "Commands are tried in a throwaway view.")
    else:
        yield Finding("note", "preview", "Estimates only, since this system allows no user namespaces.")
    if folder.holds_home:
        yield Finding("note", "undo", "Commands cannot be undone in a whole home folder. Start in a project's folder.")
    else:
        yield Finding("ok", "undo", f"File tools and commands, with up to {settings.undo_quota_mb:,} MB of copies.")


def _sandbox(sandbox: "Sandbox", settings: Settings) -> Finding:
    if sandbox.kind:
        return Finding("ok", "sandbox", f"{sandbox.summary} Not confined: {'; '.join(sandbox.limits())}.")
    if settings.sandbox == "off":
        why = "It is turned off"
    elif settings.sandbox == "auto":
        why = "None works here (it takes bubblewrap or Landlock on Linux, or Seatbelt on macOS)"
    else:
        text = f'{settings.sandbox} does not work here, so no command can run. Set sandbox = "auto".'
        return Finding("fail", "sandbox", text)
    return Finding("note", "sandbox", f"{why}, so commands ask, even under --approve undoable.")


def _data(home: Home) -> Finding:
    try:
        private_folder(home.data)
    except AgentError as error:
        return Finding("fail", "data", str(error))
    if not os.access(home.data, os.W_OK):
        return Finding("fail", "data", f"{home.data} is not writable. Set AGENT_TUI_HOME to a folder that is.")
    return Finding("ok", "data", f"{home.data} ({byte_size(shutil.disk_usage(home.data).free)} free)")


def _error_log(home: Home) -> Finding:
    path = error_log_path(home)
    if os.path.exists(path):
        return Finding("note", "errors", f"{path} has the tracebacks of internal errors. Attach it to a bug report.")
    return Finding("ok", "errors", f"None so far. The traceback of an internal error would go to {path}")


def _programs() -> Iterator[Finding]:
    from agent_tui._system.git import find_git
    from agent_tui._system.ripgrep import find_ripgrep

    yield _program("bash", shutil.which("bash"), level="fail", advice="No command can run. Install bash.")
    yield _program(
        "ripgrep", find_ripgrep(), level="note", advice="Searching a large folder is slower. Install ripgrep."
    )
    yield _program("git", find_git(), level="note", advice="Undo cannot merge around your later edits. Install git.")


def _program(name: str, path: str | None, *, level: Literal["note", "fail"], advice: str) -> Finding:
    if path:
        return Finding("ok", name, path)
    return Finding(level, name, f"Not found. {advice}")


def _extra(name: str, *, module: str, needed_for: str) -> Finding:
    if find_spec(module):
        return Finding("ok", name, "installed")
    return Finding("note", name, f"Not installed, so there is no {needed_for}. In the clone: pip install '.[{name}]'")


def _keyring() -> Finding:
    import keyring

    backend = keyring.get_keyring()
    if backend.priority > 0:
        return Finding("ok", "keyring", backend.name)
    return Finding("note", "keyring", "There is none, so a key entered in the app goes to an owner-only file.")
