"""What each slash command's response does on screen. Loaded after the first paint, together with the host."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from agent_tui._host.session import Session
from agent_tui._host.slash import Show, run_slash
from agent_tui._protocol.commands import Answer, Revert
from agent_tui._protocol.errors import AgentError, NoModelError, UsageError
from agent_tui._protocol.events import Card, Notice
from agent_tui._tui.app import AgentApp
from agent_tui._tui.chat.blocks import Drawn
from agent_tui._tui.chat.intro import draw_help
from agent_tui._tui.theme import load_palette, theme_files

if TYPE_CHECKING:
    from agent_tui._tui.chat.screen import Chat


def slash_command(chat: "Chat", session: Session, text: str) -> Revert | None:
    """Run a command. An undo is handed back, since it has to wait its turn."""
    response = run_slash(session, text)
    if isinstance(response, Show):
        _VIEWS[response.view](chat, session, response.argument)
    elif isinstance(response, Notice):
        chat.transcript.apply(response)
    else:
        return response
    return None


def cannot_connect(chat: "Chat", problem: AgentError | None) -> None:
    if isinstance(problem, NoModelError):
        _open_setup(chat, str(problem) if chat.link.config.settings.model else "")
    else:
        draft = f"\nYour message was: {chat.composer.text}" if chat.composer.text else ""
        chat.app.exit(f"{problem}{draft}", return_code=2 if isinstance(problem, UsageError) else 1)


def _open_setup(chat: "Chat", problem: str) -> None:
    from agent_tui._tui.panels.setup import Setup

    def finished(note: str | None) -> None:
        if note is not None:
            chat.connect(*[Notice(note)] * bool(note))
        elif chat.link.session is None:
            chat.app.exit()

    chat.app.push_screen(Setup(chat.link, problem), finished)


def _setup(chat: "Chat", session: Session, argument: str) -> None:
    chat.link.require_reopenable()
    _open_setup(chat, "")


def _ledger(chat: "Chat", session: Session, argument: str) -> None:
    from agent_tui._tui.panels.ledger import LedgerPanel

    chat.app.push_screen(LedgerPanel(session, chat.link))


def _evidence(chat: "Chat", session: Session, argument: str) -> None:
    from agent_tui._tui.panels.evidence import EvidencePanel

    if argument:
        session.archive.evidence.open(argument).close()
    chat.app.push_screen(EvidencePanel(session, argument))


def _rules(chat: "Chat", session: Session, argument: str) -> None:
    from agent_tui._tui.panels.rules import RulesPanel

    chat.app.push_screen(RulesPanel(session))


def _trust(chat: "Chat", session: Session, argument: str) -> None:
    if not session.config.withheld:
        raise UsageError("None of this project's settings is waiting for trust.")
    chat.link.require_reopenable()

    def respond(answer: Answer) -> None:
        try:
            if answer.choice == "approve":
                chat.link.config = session.config.trusted()
                chat.connect(Notice("This project's settings are trusted, until they change."))
        except AgentError as error:
            chat.transcript.apply(Notice(str(error), "error"))

    reason = "They can loosen policy, or send your key and files to another address."
    card = Card(
        "trust", "Trust this project's settings?", reason, detail=session.config.withheld, yes="trust", no="not now"
    )
    chat.card.open(card, respond)


def _theme(chat: "Chat", session: Session, argument: str) -> None:
    app, home = chat.app, chat.link.config.home
    assert isinstance(app, AgentApp)
    names = list(theme_files(home))
    following = names[(names.index(app.palette.name) + 1) % len(names)] if app.palette.name in names else names[0]
    app.use(load_palette(home, argument or following))
    chat.transcript.apply(Notice(f'To keep this theme, put theme = "{app.palette.name}" in {home.settings}.'))


_VIEWS: dict[str, Callable[["Chat", Session, str], None]] = {
    "ledger": _ledger,
    "evidence": _evidence,
    "rules": _rules,
    "setup": _setup,
    "trust": _trust,
    "theme": _theme,
    "help": lambda chat, *_: chat.transcript.add(Drawn(partial(draw_help, chat.composer.commands))),
    "quit": lambda chat, *_: chat.app.exit(),
}
