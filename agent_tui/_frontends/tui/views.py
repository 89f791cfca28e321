"""What a command's response does on screen. Loaded after the first paint, together with the host."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from inspect import isawaitable
from typing import TYPE_CHECKING

from agent_tui._config.home import shortened
from agent_tui._config.settings import Start
from agent_tui._frontends.shared.blocks import Drawn
from agent_tui._frontends.shared.commands import by_topic, needs_argument
from agent_tui._frontends.shared.rich_blocks import draw_breakdown
from agent_tui._frontends.shared.theme import load_palette, theme_files
from agent_tui._frontends.tui.app import AgentApp
from agent_tui._protocol.commands import Answer
from agent_tui._protocol.errors import AgentError, NoModelError, UsageError
from agent_tui._protocol.events import Notice
from agent_tui._session.responses import Breakdown, Confirm, Item, Pick, Reopen, Show, SlashAction, SlashResult
from agent_tui._session.session import Session
from agent_tui._session.slash import write_new

if TYPE_CHECKING:
    from agent_tui._frontends.tui.chat.screen import Chat


def take(chat: "Chat", step: SlashAction, typed: str = "") -> bool:
    """Run a step and present its response. False if that is a command which has to wait for the session."""
    try:
        return _present(chat, step(), typed)
    except AgentError as error:
        chat.transcript.apply(Notice(str(error), "error"))
        if typed:
            chat.composer.give_back(typed)
        return True


def _present(chat: "Chat", response: SlashResult, typed: str) -> bool:
    if (session := chat.controller.session) is None or response is None:
        return True
    if isawaitable(response):

        async def later() -> None:
            done, _ = await asyncio.wait([asyncio.ensure_future(response)])
            take(chat, done.pop().result, typed)

        chat.run_worker(later())
        return True
    match response:
        case Show():
            return _present(chat, _VIEWS[response.view](chat, session, response.argument), typed)
        case Notice():
            chat.transcript.apply(response)
            chat.meter.redraw()
        case Breakdown():
            chat.transcript.add(Drawn(partial(draw_breakdown, response)))
        case Pick():
            _pick(chat, response)
        case Confirm():
            chat.controller.require_idle()
            chat.card.open(response.card, partial(_confirmed, chat, response))
        case Reopen():
            chat.controller.require_reopenable()
            chat.controller.config = response.config
            chat.connect(*[Notice(response.notice)] * bool(response.notice), same=response.same)
        case _ if session.busy:
            if not typed:
                raise UsageError("Wait for the turn to end, or stop it with Esc.")
            return False
        case _:
            if (card := chat.card.card) and not card.is_top_up:
                chat.transcript.apply(Notice(f"“{card.title}” got no answer, so nothing has changed.", "warning"))
            chat.card.close()
            session.send(response)
            chat.last_message = typed
    return True


def _confirmed(chat: "Chat", confirm: Confirm, answer: Answer) -> None:
    if answer.choice == "approve":
        take(chat, confirm.then)


def _pick(chat: "Chat", pick: Pick) -> None:
    from agent_tui._frontends.tui.panels.picker import Picker

    def picked(choice: int | str | None) -> None:
        if isinstance(choice, int):
            take(chat, pick.items[choice].then)
        elif choice and pick.other:
            take(chat, partial(pick.other, choice))

    rows = [(item.label, f"{item.detail}{'  (in use)' * item.current}") for item in pick.items]
    chat.app.push_screen(
        Picker(pick.title, rows, next((at for at, item in enumerate(pick.items) if item.current), 0)), picked
    )


def command_palette(chat: "Chat") -> Pick:
    commands = chat.controller.completer.commands

    def choose(name: str) -> SlashResult:
        if not needs_argument(commands[name][0]):
            return chat.controller.interpret(f"/{name}")
        chat.composer.put(f"/{name} {chat.composer.text}")
        chat.doing.hint(f"/{name} {commands[name][0]}", 8)
        return None

    names = (name for topic in by_topic(commands).values() for name in topic)
    return Pick("Commands", [Item(f"/{name}", partial(choose, name), commands[name][1]) for name in names])


def earlier_messages(chat: "Chat") -> Pick:
    return Pick(
        "Earlier messages",
        [Item(text, partial(chat.composer.put, text)) for text in reversed(chat.controller.recall.earlier)],
    )


def cannot_connect(chat: "Chat", problem: AgentError | None, first: bool) -> None:
    if isinstance(problem, NoModelError):
        _open_setup(chat, str(problem) if chat.controller.config.settings.model else "")
    elif not first and chat.controller.config.start.resume:  # the session that was picked is not to be had
        chat.controller.config = replace(chat.controller.config, start=Start(resume=chat.controller.previous))
        chat.controller.previous = None
        chat.connect(Notice(str(problem), "error"), same=False)
    else:
        draft = f"\nYour message was: {chat.composer.text}" if chat.composer.text else ""
        chat.app.exit(f"{problem}{draft}", return_code=2 if isinstance(problem, UsageError) else 1)


def _open_setup(chat: "Chat", problem: str) -> None:
    from agent_tui._frontends.tui.panels.setup import Setup

    def finished(note: str | None) -> None:
        if note is not None:
            chat.connect(*[Notice(note)] * bool(note))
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

    if not (diff := await asyncio.to_thread(session.store.net_diff)):
        return Notice("Nothing that this session changed is still in place.")
    chat.app.push_screen(DiffPanel(("Diff", "all that this session changed"), diff))
    return None


def _evidence(chat: "Chat", session: Session, argument: str) -> None:
    from agent_tui._frontends.tui.panels.evidence import EvidencePanel

    if argument:
        session.store.evidence.open(argument).close()
    chat.app.push_screen(EvidencePanel(session, argument))


def _rules(chat: "Chat", session: Session, argument: str) -> None:
    from agent_tui._frontends.tui.panels.rules import RulesPanel

    chat.app.push_screen(RulesPanel(session))


def _help(chat: "Chat", session: Session, argument: str) -> None:
    from agent_tui._frontends.tui.panels.help import HelpPanel

    chat.app.push_screen(HelpPanel(chat.controller.completer.commands))


def _theme(chat: "Chat", session: Session, name: str) -> Notice | Pick:
    app, home = chat.app, chat.controller.config.home
    assert isinstance(app, AgentApp)
    if not name:
        names = theme_files(home)
        return Pick(
            "Themes", [Item(each, partial(Show, "theme", each), current=each == app.palette.name) for each in names]
        )
    app.use(load_palette(home, name, app.light))
    return Notice(f'To keep this theme, put theme = "{name}" in {shortened(home.settings)}.')


def _copy(chat: "Chat", session: Session, argument: str) -> None:
    if not (answer := chat.transcript.transcript_model.last_answer()):
        raise UsageError("There is no answer to copy yet.")
    chat.copy(answer)


def _export(chat: "Chat", session: Session, argument: str) -> Notice:
    text = session.store.redactor.text(chat.transcript.transcript_model.markdown())
    return write_new(session, argument, f"session-{session.id}.md", "conversation", [text])


_VIEWS: dict[str, Callable[["Chat", Session, str], SlashResult]] = {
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
