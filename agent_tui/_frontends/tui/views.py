"""The views that slash commands open in the app. Each panel is imported when it is first opened."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from agent_tui._config.home import shortened
from agent_tui._config.settings import Start
from agent_tui._frontends.shared.theme import load_palette, theme_files
from agent_tui._frontends.tui.app import AgentApp
from agent_tui._protocol.errors import AgentError, NoModelError, UsageError
from agent_tui._protocol.events import Notice
from agent_tui._session.responses import Item, Pick, Show, SlashResult
from agent_tui._session.session import Session
from agent_tui._session.slash import write_new

if TYPE_CHECKING:
    from agent_tui._frontends.tui.chat.screen import Chat


def cannot_connect(chat: "Chat", problem: AgentError | None, first: bool) -> None:
    """Deal with a session that did not open: offer the set-up, go back to the previous session, or leave."""
    controller = chat.controller
    if isinstance(problem, NoModelError):
        _open_setup(chat, str(problem) if controller.config.settings.model else "")
    elif not first and controller.config.start.resume:
        controller.config = replace(controller.config, start=Start(resume=controller.previous))
        controller.previous = None
        chat.connect(Notice(str(problem), "error"), same=False)
    else:
        draft = f"\nYour message was: {chat.composer.text}" if chat.composer.text else ""
        chat.app.exit(f"{problem}{draft}", return_code=2 if isinstance(problem, UsageError) else 1)


def _open_setup(chat: "Chat", problem: str) -> None:
    from agent_tui._frontends.tui.panels.setup import Setup

    def finished(note: str | None) -> None:
        if note is not None:
            chat.connect(Notice(note) if note else None)
        elif chat.controller.session is None:
            chat.app.exit()

    chat.app.push_screen(Setup(chat.controller, problem), finished)


def _setup(chat: "Chat", session: Session, argument: str) -> None:
    chat.controller.require_reopenable()
    _open_setup(chat, "")


def _ledger(chat: "Chat", session: Session, argument: str) -> None:
    from agent_tui._frontends.tui.panels.ledger import LedgerPanel

    chat.app.push_screen(LedgerPanel(session, chat.controller))


async def _diff(chat: "Chat", session: Session, argument: str) -> Notice | None:
    from agent_tui._frontends.tui.panels.diff import DiffPanel

    diff = await asyncio.to_thread(session.store.net_diff)
    if not diff:
        return Notice("Nothing that this session changed is still in place.")
    chat.app.push_screen(DiffPanel(("Diff", "all that this session changed"), diff))
    return None


def _evidence(chat: "Chat", session: Session, argument: str) -> None:
    from agent_tui._frontends.tui.panels.evidence import EvidencePanel

    if argument:
        session.store.evidence.open(argument).close()  # raises for an unknown id, before the panel opens
    chat.app.push_screen(EvidencePanel(session, argument))


def _rules(chat: "Chat", session: Session, argument: str) -> None:
    from agent_tui._frontends.tui.panels.rules import RulesPanel

    chat.app.push_screen(RulesPanel(session))


def _help(chat: "Chat", session: Session, argument: str) -> None:
    from agent_tui._frontends.tui.panels.help import HelpPanel

    chat.app.push_screen(HelpPanel(chat.controller.completer.commands))


def _theme(chat: "Chat", session: Session, name: str) -> Notice | Pick:
    app = chat.app
    assert isinstance(app, AgentApp)
    home = chat.controller.config.home
    if not name:
        items = [
            Item(each, partial(Show, "theme", each), current=each == app.palette.name) for each in theme_files(home)
        ]
        return Pick("Themes", items)
    app.use(load_palette(home, name, app.light))
    return Notice(f'To keep this theme, put theme = "{name}" in {shortened(home.settings)}.')


def _copy(chat: "Chat", session: Session, argument: str) -> None:
    answer = chat.transcript.transcript_model.last_answer()
    if not answer:
        raise UsageError("There is no answer to copy yet.")
    chat.copy(answer)


def _export(chat: "Chat", session: Session, argument: str) -> Notice:
    text = session.store.redactor.text(chat.transcript.transcript_model.markdown())
    return write_new(session, argument, f"session-{session.id}.md", "conversation", [text])


VIEWS: dict[str, Callable[["Chat", Session, str], SlashResult]] = {
    "ledger": _ledger,
    "diff": _diff,
    "evidence": _evidence,
    "rules": _rules,
    "setup": _setup,
    "theme": _theme,
    "find": lambda chat, _, text: chat.action_find(text),
    "copy": _copy,
    "export": _export,
    "help": _help,
    "quit": lambda chat, *_: chat.app.exit(),
}
