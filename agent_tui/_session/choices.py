"""The slash commands that offer a list: sessions, models, approval modes, and messages to rewind to."""

import time
from dataclasses import replace
from functools import partial
from typing import Literal

from agent_tui._config.settings import Start
from agent_tui._protocol.changes import worth_naming
from agent_tui._protocol.commands import Mode, Rewind, SetApproval
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Card, Notice, TurnStarted
from agent_tui._protocol.text import count, one_line
from agent_tui._providers.discovery import models_on_offer
from agent_tui._session.responses import Confirm, Item, Pick, Reopen, Response
from agent_tui._session.session import Session
from agent_tui._store.catalog import list_sessions

MODES: dict[Mode, str] = {
    "ask": "Commands and deletions ask first.",
    "undoable": "What is sandboxed and can be undone runs unasked. Known destructive commands ask first.",
    "all": "Only a new host asks. Deny rules and the sandbox still hold, but the model may leave the sandbox.",
}
ALL_MODES: dict[Mode, str] = {**MODES, "read-only": "The model can read, and change nothing."}
NO_SANDBOX = "There is no sandbox here, so commands still ask."
# No key leads to `all` by accident.
_NEXT_MODE: dict[Mode, Mode] = {"ask": "undoable", "undoable": "read-only", "read-only": "ask", "all": "ask"}
_REWINDS: dict[Literal["conversation", "files", "both"], str] = {
    "both": "The conversation and the files",
    "conversation": "Only the conversation",
    "files": "Only the files",
}


def clear(session: Session, _: str) -> Reopen:
    start = Start(ephemeral=session.config.start.ephemeral)
    kept = session.store.entry.updated and not start.ephemeral
    notice = "A new session. /sessions has the last one." if kept else ""
    return Reopen(replace(session.config, start=start), notice)


def sessions(session: Session, name: str) -> Response:
    def reopen(name: str) -> Reopen:
        return Reopen(replace(session.config, start=Start(resume=name)))

    entries = [
        entry for entry in list_sessions(session.config.home, session.config.folder) if entry.id.startswith(name)
    ]
    if not entries:
        raise UsageError(f"This folder has no session {name!r}." if name else "This folder has no saved session yet.")
    if name and len(entries) == 1:
        return reopen(entries[0].id)
    items = [
        Item(
            each.title,
            partial(reopen, each.id),
            f"{time.strftime('%b %d %H:%M', time.localtime(each.updated))}  {each.id}",
            current=each.id == session.id,
        )
        for each in entries
    ]
    return Pick("Sessions of this folder", items)


async def model(session: Session, name: str) -> Response:
    async def switch(name: str) -> Notice:
        await session.switch_model(model=name)
        return Notice(f"The model is now {session.model}.")

    if name:
        return await switch(name)
    names = dict.fromkeys([session.model, *await models_on_offer(session.config)])
    items = [Item(each, partial(switch, each), current=each == session.model) for each in names]
    return Pick("Models, or type PROVIDER/NAME", items, switch)


def approve(session: Session, name: str) -> Response:
    """Switch to the mode that is named, or with `next` to the next in the round. With no name, offer the list."""

    def choose(mode: Mode) -> Notice:
        if session.config.settings.read_only and mode != "read-only":
            raise UsageError("This session was opened read-only, by --read-only or a setting, and stays so.")
        session.send(SetApproval(mode))
        text = f"Approval: {mode}. {ALL_MODES[mode]}"
        if mode == "undoable" and session.sandboxed is False:
            text += f" {NO_SANDBOX}"
        return Notice(text)

    if not name:
        items = [
            Item(mode, partial(choose, mode), text, current=mode == session.mode) for mode, text in ALL_MODES.items()
        ]
        return Pick("What runs unasked", items)
    if name == "next":
        return choose(_NEXT_MODE[session.mode])
    for mode in ALL_MODES:
        if mode == name:
            return choose(mode)
    raise UsageError(f"There is no approval mode {name!r}. Choose one of: {', '.join(ALL_MODES)}.")


def rewind(session: Session, _: str) -> Pick:
    def how_far(message: TurnStarted) -> Pick:
        names = [change.path for change in worth_naming(session.store.changes.changes_back_to(message.turn))]
        files = f"{count(len(names), 'file')}: {one_line(', '.join(names), 200)}" if names else "no file has changed"
        items = [
            Item(label, partial(Rewind, message.turn, what), "" if what == "conversation" else files)
            for what, label in _REWINDS.items()
        ]
        return Pick(f"Take back to before: {one_line(message.text, 50)}", items)

    messages = session.messages()
    if not messages:
        raise UsageError("There is no message to go back to yet.")
    return Pick(
        "Go back to before a message",
        [Item(each.text, partial(how_far, each), f"t{each.turn}") for each in reversed(messages)],
    )


def trust(session: Session, _: str) -> Confirm:
    if not session.config.withheld:
        raise UsageError("None of this project's settings is waiting for trust.")
    reason = "They can loosen policy, or send your key and files to another address."
    card = Card(
        "trust", "Trust this project's settings?", reason, detail=session.config.withheld, yes="trust", no="not now"
    )
    return Confirm(
        card,
        lambda: Reopen(session.config.trusted(), "This project's settings are trusted, until they change.", same=True),
    )
