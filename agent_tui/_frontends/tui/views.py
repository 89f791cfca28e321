"""The views that slash commands open in the app. Each panel is imported when it is first opened."""

import asyncio
import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from agent_tui._config.home import shortened
from agent_tui._frontends.shared.searching import CHILD_ID, EVIDENCE_ID
from agent_tui._frontends.shared.text_views import answer_to_copy, effects_named, evidence_request, export
from agent_tui._frontends.shared.theme import load_palette, theme_files
from agent_tui._frontends.tui.app import AgentApp
from agent_tui._protocol.errors import AgentError, NoModelError, UsageError
from agent_tui._protocol.events import Notice
from agent_tui._session.file_text import file_text
from agent_tui._session.responses import Item, Pick, Show, SlashResult
from agent_tui._session.session import Session

if TYPE_CHECKING:
    from agent_tui._frontends.tui.chat.screen import Chat


def cannot_connect(chat: "Chat", problem: AgentError) -> None:
    """Deal with a session that did not open: offer the set-up, or leave."""
    if isinstance(problem, NoModelError):
        _open_setup(chat, str(problem) if chat.controller.config.settings.model else "")
    else:
        draft = f"\nYour message was: {chat.composer.draft}" if chat.composer.text else ""
        chat.app.exit(f"{problem}{draft}", return_code=2 if isinstance(problem, UsageError) else 1)


def _open_setup(chat: "Chat", problem: str) -> None:
    from agent_tui._frontends.tui.panels.setup import Setup

    def finished(note: str | None) -> None:
        if note is not None:
            chat.connect(Notice(note) if note else None)
        elif chat.controller.session is None:
            chat.app.exit()

    chat.app.push_screen(Setup(problem), finished)


def _setup(chat: "Chat", session: Session, argument: str) -> None:
    chat.controller.require_reopenable()
    _open_setup(chat, "")


def open_link(chat: "Chat", target: str) -> SlashResult:
    """Open what a link points to: `e3` or `e3:120`, `c3`, `a1`, or `PATH[:LINE]`. Raises if that is nothing."""
    session = chat.controller.opened
    name = target.partition(":")[0]
    if EVIDENCE_ID.fullmatch(name) or CHILD_ID.fullmatch(target):
        return _evidence(chat, session, target)
    if re.fullmatch("c[0-9]+", target):
        return _ledger(chat, session, target)
    return _open_place(chat, session, target)


async def _open_place(chat: "Chat", session: Session, target: str) -> None:
    """Open the review at a line that it shows as it is now, and otherwise the file."""
    from agent_tui._frontends.shared.review import Scope, place_named
    from agent_tui._frontends.tui.panels.reading import FilePanel
    from agent_tui._frontends.tui.panels.review import ReviewPanel, load_review

    name, line = place_named(session.store, target)
    review = await load_review(session.store, Scope())
    part = next((part for part in review.files if part.change.path == name), None)
    if part:
        await asyncio.to_thread(review.read, [part])
        if line is None or any(hunk.new[0] < line <= hunk.new[1] for hunk in part.hunks):
            chat.app.push_screen(ReviewPanel(chat, review, (part, line)))
            return
    text = await asyncio.to_thread(file_text, session.store, name)
    chat.app.push_screen(FilePanel(name, text, line))


def _ledger(chat: "Chat", session: Session, argument: str) -> SlashResult:
    from agent_tui._frontends.tui.panels.ledger import LedgerPanel

    if argument:
        effects_named(session.store, argument)  # raises for an unknown id, before the panel opens
    chat.app.push_screen(LedgerPanel(chat, argument))
    return None


async def _diff(chat: "Chat", session: Session, argument: str) -> Notice | None:
    from agent_tui._frontends.shared.review import scope_of
    from agent_tui._frontends.tui.panels.review import ReviewPanel, load_review

    scope, line = scope_of(session.store, argument)
    review = await load_review(session.store, scope)
    if not (review.parts or review.refs):
        return Notice(review.nothing)
    chat.app.push_screen(ReviewPanel(chat, review, (review.parts[0], line) if line and review.parts else None))
    return None


def _evidence(chat: "Chat", session: Session, argument: str) -> SlashResult:
    from agent_tui._frontends.tui.panels.child import ChildPanel
    from agent_tui._frontends.tui.panels.evidence import EvidencePanel

    name, wanted = evidence_request(session.store, argument)
    if name in session.store.tasks:
        chat.app.push_screen(ChildPanel(session, name))
    else:
        chat.app.push_screen(EvidencePanel(session, name, wanted))
    return None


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
    chat.copy(answer_to_copy(chat.transcript.transcript_model))


def _export(chat: "Chat", session: Session, argument: str) -> Notice:
    return export(session, chat.transcript.transcript_model, argument)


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
