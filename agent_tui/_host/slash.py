"""The slash commands. A front end runs one and acts on what it returns."""

import os
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from typing import Literal

from agent_tui._config.rules import Rule
from agent_tui._host.session import Session
from agent_tui._protocol.commands import Revert
from agent_tui._protocol.errors import UsageError, describe
from agent_tui._protocol.events import Notice, Revoked
from agent_tui._protocol.text import one_line


@dataclass(frozen=True)
class Show:
    """Something that only the front end can do."""

    view: Literal["ledger", "evidence", "rules", "help", "setup", "trust", "theme", "quit"]
    argument: str = ""


Response = Show | Notice | Revert


@dataclass(frozen=True)
class Slash:
    name: str
    usage: str
    help: str
    run: Callable[[Session, list[str]], Response]


def _revert(direction: Literal["undo", "redo"], _: Session, words: list[str]) -> Revert:
    targets, excepted, flags, rest = [], [], set(), iter(words)
    for word in rest:
        if word == "--except":
            excepted.append(next(rest, ""))
        elif word in ("all", "--all", "--force"):
            flags.add(word.lstrip("-"))
        else:
            targets.append(word)
    if "" in excepted:
        raise UsageError("--except needs a path.")
    return Revert(direction, tuple(targets), "all" in flags, tuple(excepted), "force" in flags)


def revoke(session: Session, rule: Rule) -> Notice:
    session.gate.revoke(rule)
    session.archive.journal.record(Revoked(str(rule)))
    return Notice(f"Revoked {one_line(str(rule))}.")


def _audit(session: Session, words: list[str]) -> Notice:
    path = session.config.folder / os.path.expanduser(words[0] if words else f"audit-{session.id}.jsonl")
    try:
        with path.open("x") as file:
            file.writelines(f"{line}\n" for line in session.archive.audit())
    except OSError as error:
        raise UsageError(f"The audit log was not written. {describe(error)}") from error
    return Notice(f"The audit log is in {path}.")


def _jobs(session: Session, words: list[str]) -> Notice:
    if not words:
        return Notice("\n".join(map(str, session.jobs.all.values())) or "There are no background jobs.")
    if len(words) != 2 or words[0] != "stop" or words[1] not in session.jobs.all:
        raise UsageError("Write /jobs to list the jobs, or /jobs stop ID with one of their ids.")
    session.jobs.all[words[1]].process.kill()
    return Notice(f"Stopping {words[1]}.")


def _show(show: Show, _: Session, words: list[str]) -> Show:
    return Show(show.view, " ".join(words))


SLASHES = {
    slash.name: slash
    for slash in (
        Slash("undo", "[ID|all] [--except PATH]", "Take back the last turn's changes", partial(_revert, "undo")),
        Slash("redo", "[ID|all]", "Bring back what was undone", partial(_revert, "redo")),
        Slash("ledger", "", "See every change, with diffs", partial(_show, Show("ledger"))),
        Slash("evidence", "[ID]", "Read any tool result in full", partial(_show, Show("evidence"))),
        Slash("rules", "", "List and revoke what you have allowed", partial(_show, Show("rules"))),
        Slash("jobs", "[stop ID]", "List or stop background jobs", _jobs),
        Slash("audit", "[FILE]", "Export every decision and effect as JSONL", _audit),
        Slash("trust", "", "Review this project's own settings", partial(_show, Show("trust"))),
        Slash("setup", "", "Enter a key or a server's address", partial(_show, Show("setup"))),
        Slash("theme", "[NAME]", "Switch the colours", partial(_show, Show("theme"))),
        Slash("help", "", "Show keys and commands", partial(_show, Show("help"))),
        Slash("quit", "", "Leave", partial(_show, Show("quit"))),
    )
}


def run_slash(session: Session, text: str) -> Response:
    try:
        name, *words = shlex.split(text.strip()[1:]) or [""]
    except ValueError as error:
        raise UsageError(f"That command cannot be read: {error}.") from error
    name = "quit" if name == "exit" else name.lower()
    if name not in SLASHES:
        close = get_close_matches(name, SLASHES, n=1)
        raise UsageError(
            f"There is no /{name}. " + (f"Did you mean /{close[0]}?" if close else "/help lists them all.")
        )
    return SLASHES[name].run(session, words)
