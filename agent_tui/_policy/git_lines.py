"""What git commands do to protected places without naming them."""

import re

from agent_tui._policy.dangers import programs
from agent_tui._protocol.effects import ShellLine, ShellPart

_MOVES_WORK_TREE = set(
    "checkout switch branch merge pull stash cherry-pick revert rebase am submodule worktree config init".split()
)
_READS_SETTING = re.compile(r"--get.*|--list|-l|get|list")
_IDENTITY = ("user.name", "user.email")
_HARMLESS_SETTING = re.compile(
    rb"\s*(\[[^]]*\]|(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks"
    rb"|objectformat|remote|merge|rebase|fetch|tagOpt|active|name|email|url)\s*=[^!\\]*)?\s*"
)


def moves_work_tree(line: ShellLine) -> bool:
    """Whether git may have to replace tracked files, or to note a branch's upstream in its settings."""
    names = (name for part in line.parts for name, _ in programs(part))
    return any(name.startswith("git ") and name.removeprefix("git ") in _MOVES_WORK_TREE for name in names)


def is_only_git(line: ShellLine) -> bool:
    """Whether nothing in the line but git can change a file."""
    return not line.outputs and all(part.words[0] == "git" for part in line.parts if part.concern)


def changes_settings(part: ShellPart) -> str | None:
    """Say so if a command is there to change git's settings, in more than who the author is."""
    for name, arguments in programs(part):
        if name == "git config":
            words = [each for each in arguments if each not in ("--local", "set")]
            is_identity = len(words) == 2 and words[0] in _IDENTITY
            if is_identity or any(map(_READS_SETTING.fullmatch, arguments[:3])):
                continue
        elif name != "git remote" or {"show", "update", "prune", "-v", "get-url"} & set(arguments[:1]):
            continue
        return f"`{name}` changes git's settings, which are protected"
    return None


def adds_only_harmless_settings(before: bytes, after: bytes) -> bool:
    """Whether a version of git's settings adds only what cloning or tracking a branch does, and so runs no program."""
    added = set(after.splitlines()) - set(before.splitlines())
    return all(_HARMLESS_SETTING.fullmatch(line) and b"::" not in line for line in added)
