"""What git commands do to protected and denied places without naming them."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from agent_tui._policy.dangers import programs
from agent_tui._policy.matching import covers_path
from agent_tui._protocol.effects import ShellLine, ShellPart
from agent_tui._system.git import run_git

_MOVES_WORK_TREE = set(
    "checkout switch branch merge pull stash cherry-pick revert rebase am submodule worktree config init".split()
)
_READS_SETTING = re.compile(r"--get.*|--list|-l|get|list")
_WITHOUT_CONTENT = re.compile(
    r"-\d+|-n\d*|--(oneline|graph|all|decorate|stat|name-only|name-status|no-merges|cached|staged)"
    r"|--(format|pretty|since|author|grep)=.*|--|[^-].*"
)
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


def may_print_copies(part: ShellPart, patterns: Sequence[str], root: Path) -> bool:
    """Whether a git command that reads may print what a file held that one of these patterns matches."""
    subcommand, *arguments = [word or "" for word in part.words[1:]]
    if not all(map(_WITHOUT_CONTENT.fullmatch, arguments)):
        return True
    if subcommand == "log":
        return False
    revisions = [
        each for each in arguments if not each.startswith("-") and each != "HEAD" and not (root / each).exists()
    ]
    if subcommand != "diff" or revisions:
        return True
    # Only the files that git tracks now can show. A pattern's longest plain stretch narrows the search.
    stretches = [max(re.split(r"\[.*?\]|[*?/\\~]", pattern), key=len) for pattern in patterns]
    listed = run_git("ls-files", "-z", "--with-tree=HEAD", "--", *(f":(icase)*{each}*" for each in stretches), cwd=root)
    paths = [root / name for name in os.fsdecode(listed.output).split("\0") if name]
    return not listed.ok or any(covers_path(pattern, path, root) for pattern in patterns for path in paths)


def adds_only_harmless_settings(before: bytes, after: bytes) -> bool:
    """Whether a version of git's settings adds only what cloning or tracking a branch does, and so runs no program."""
    added = set(after.splitlines()) - set(before.splitlines())
    return all(_HARMLESS_SETTING.fullmatch(line) and b"::" not in line for line in added)
