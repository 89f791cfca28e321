"""The slash commands. A front end runs one and acts on what it returns."""

import os
import re
from collections.abc import Iterable
from difflib import get_close_matches
from functools import partial
from inspect import isawaitable
from typing import Literal

from agent_tui._config.rules import Rule
from agent_tui._protocol.commands import Compact, Revert, Send
from agent_tui._protocol.errors import UsageError, describe
from agent_tui._protocol.events import Notice
from agent_tui._protocol.text import one_line
from agent_tui._session import breakdowns, choices
from agent_tui._session.responses import Perform, Slash, SlashResult, first_word, shown, words
from agent_tui._session.session import Session

_REVIEW = (
    "Review {}. Read the changed code and what calls it. Report bugs, risks and missing tests, the worst first, each "
    "with its file and line. Say so if you find none. Change nothing."
)
_UNCOMMITTED = "the changes that are not yet committed (git status, git diff HEAD)"
_INIT = (
    "Look through this project, and write an AGENTS.md for agents that will work in it: how to build, test and lint, "
    "how it is laid out, and the conventions that the code follows. Keep it under 60 lines, and state only what you "
    "have seen. If there is one already, improve it."
)


def _revert(direction: Literal["undo", "redo"], _: Session, argument: str) -> Revert:
    targets = []
    paths: dict[str, list[str]] = {"--path": [], "--except": []}
    flags = set()
    rest = iter(words(argument))
    for word in rest:
        if word in paths:
            paths[word].append(next(rest, ""))
            if not paths[word][-1]:
                raise UsageError(f"{word} needs a path.")
        elif word in ("all", "--all", "--force"):
            flags.add(word.lstrip("-"))
        elif re.fullmatch(r"[ct]?\d+", word, re.IGNORECASE):
            targets.append(word)
        else:
            paths["--path"].append(word)
    return Revert(
        direction,
        tuple(targets),
        everything="all" in flags,
        excepted=tuple(paths["--except"]),
        force="force" in flags,
        paths=tuple(paths["--path"]),
    )


def revoke(session: Session, rule: Rule) -> Notice:
    session.revoke(rule)
    return Notice(f"Revoked {one_line(str(rule))}.")


def write_new(session: Session, argument: str, default: str, what: str, text: Iterable[str]) -> Notice:
    """Write an export to the file that the user named. It never replaces one."""
    path = session.config.folder / os.path.expanduser(argument.strip("\"'") or default)
    try:
        with path.open("x", encoding="utf-8", errors="replace") as file:
            file.writelines(text)
    except (OSError, ValueError) as error:
        raise UsageError(f"The {what} was not written. {describe(error)}") from error
    return Notice(f"The {what} is in {path}.")


def _audit(session: Session, argument: str) -> Notice:
    lines = (f"{line}\n" for line in session.store.audit())
    return write_new(session, argument, f"audit-{session.id}.jsonl", "audit log", lines)


def _jobs(session: Session, argument: str) -> Notice:
    if not argument:
        return Notice("\n".join(map(str, session.jobs.all.values())) or "There are no background jobs.")
    job = session.jobs.all.get(argument.removeprefix("stop").strip())
    if job is None or not argument.startswith("stop"):
        raise UsageError("Write /jobs to list the jobs, or /jobs stop ID with one of their ids.")
    job.process.kill()
    return Notice(f"Stopping {job.capture.id}.")


def _review(session: Session, argument: str) -> Send:
    paths = ", ".join(change.path for change in session.store.changes.net_changes()[:50])
    in_repository = (session.config.folder / ".git").exists() or session.store.folder.outer_git()
    if not (argument or in_repository or paths):
        raise UsageError("There is no repository here, and this session has changed nothing. Name what to review.")
    return Send(_REVIEW.format(argument or (_UNCOMMITTED if in_repository else f"this session's changes to {paths}")))


SLASHES = {
    slash.name: slash
    for slash in (
        Slash("undo", "[ID|all] [PATH]", "Take back the last turn's changes", partial(_revert, "undo")),
        Slash("redo", "[ID|all] [PATH]", "Bring back what was undone", partial(_revert, "redo")),
        Slash("rewind", "", "Go back to an earlier message", choices.rewind),
        shown("ledger", "[ID]", "See every change, with diffs"),
        shown("diff", "[--turn] [PATH]", "Review the changes, hunk by hunk"),
        shown("evidence", "[ID|TEXT]", "Read any tool result in full, or search them all"),
        Slash("review", "[WHAT]", "Have the changes reviewed", _review),
        Slash("init", "", "Have an AGENTS.md drafted", lambda _, wish: Send(f"{_INIT} {wish}".strip())),
        Slash("model", "[NAME]", "Switch the model", choices.model, ("models",)),
        Slash("approve", "[MODE]", "Choose what runs unasked", choices.approve, ("approvals", "permissions")),
        Slash("clear", "", "Start a new session", choices.clear, ("new",)),
        Slash("sessions", "[ID]", "Go on with another session", choices.sessions, ("resume",)),
        Slash("context", "", "See what fills the context", breakdowns.context_breakdown),
        Slash("compact", "[WHAT TO KEEP]", "Replace finished work with a summary", lambda _, focus: Compact(focus)),
        Slash("cost", "", "See where the money went", breakdowns.cost_breakdown, ("usage",)),
        shown("find", "TEXT", "Search the conversation", ("search",)),
        shown("copy", "", "Copy the last answer"),
        shown("export", "[FILE]", "Save the conversation as Markdown"),
        Slash("audit", "[FILE]", "Export every decision and effect as JSONL", _audit),
        Slash("jobs", "[stop ID]", "List or stop background jobs", _jobs),
        shown("rules", "", "List and revoke what you have allowed"),
        Slash("trust", "", "Review this project's own settings", choices.trust),
        shown("setup", "", "Enter a key or a server's address"),
        shown("theme", "[NAME]", "Switch the colours"),
        shown("help", "", "Show keys and commands"),
        shown("quit", "", "Leave", ("exit",)),
    )
}


async def request_for(session: Session, text: str) -> Send | Perform:
    """What a prompt asks for where there is no screen: a message, or a slash command that starts a turn."""
    name, _ = first_word(text[1:].lower())
    if not text.startswith("/") or name not in session.slashes:
        return Send(text)
    outcome = run_slash(session, text) if name not in SLASHES or name in ("review", "init") else None
    response = await outcome if isawaitable(outcome) else outcome
    if not isinstance(response, Send | Perform):
        raise UsageError(f"/{name} starts no turn here. It is for the app and plain mode.")
    return response


def run_slash(session: Session, text: str) -> SlashResult:
    name, argument = first_word(text.strip()[1:])
    slash = next((each for each in session.slashes.values() if name.lower() in (each.name, *each.aliases)), None)
    if slash is None:
        close = get_close_matches(name.lower(), session.slashes, n=1)
        raise UsageError(
            f"There is no /{name}. " + (f"Did you mean /{close[0]}?" if close else "/help lists them all.")
        )
    return slash.run(session, argument)
