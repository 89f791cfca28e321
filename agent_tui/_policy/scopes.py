"""The rules that a card offers to remember. They are built from the parsed call, never cut out of its text."""

import os
import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from agent_tui._config.rules import escaped
from agent_tui._policy.dangers import acts_through_sandbox, destroys
from agent_tui._policy.programs import DESTROYERS, GIT, PROGRAMS
from agent_tui._policy.wrappers import SHELLS, WRAPPERS, is_interpreter, launches
from agent_tui._protocol.effects import ShellLine, ShellPart
from agent_tui._protocol.events import Scope
from agent_tui._protocol.text import listing, one_line
from agent_tui._system.folder import Folder

_WITH_SUBCOMMANDS = set(
    "git npm pnpm yarn bun deno cargo go docker kubectl pip pip3 uv poetry gh make just mvn gradle dotnet brew apt "
    "apt-get terraform systemctl npx uvx aws gcloud az helm bundle rake conda".split()
)
_WITH_TWO_SUBCOMMANDS = {"gh", "aws", "gcloud", "az"}
_NAME = re.compile(r"[\w./][\w./:@-]*")
# These run what comes on their standard input or among their arguments, as an interpreter does.
_TAKES_SCRIPTS = re.compile(
    r"sqlite3|duckdb|psql|mysql|mariadb|mongosh|redis-cli|ssh|ed|ex|gdb|deno|bun|xargs|parallel"
)
_RUNS_ANYTHING = ("eval", "api", "x", "dlx", "pdb", "timeit", "code", "cProfile")
_READING_SUBCOMMANDS = {
    "gh": "pr view, pr list, pr diff, pr checks, pr status, issue view, issue list, issue status, run view, run list, "
    "run watch, repo view, release view, release list, workflow view, workflow list, label list, search",
    "glab": "mr view, mr list, mr diff, issue view, issue list, ci list, ci status, repo view",
    "docker": "ps, images, logs, version, info, compose ps, compose logs",
    "kubectl": "get pods, get deployments, get services, get nodes, get events, describe, logs, top, version",
}


def shell_scopes(line: ShellLine, parts: list[ShellPart], *, whole_line: bool, tool: str) -> tuple[Scope, ...]:
    """Return the scopes for the commands that need approval, the widest first, and at last exactly these."""
    where = ", outside the sandbox" if tool == "unsandboxed" else ""
    whole_line = whole_line or any(map(_may_be_fed, parts))
    scopes: dict[tuple[str, ...], Scope] = {}

    def offer(patterns: Iterable[str], words: str, *, savable: bool = True) -> None:
        rules = tuple(dict.fromkeys(f"{tool}({pattern})" for pattern in patterns))
        scopes.setdefault(rules, Scope(rules, savable, words + where))

    if not whole_line:
        for program, listed in _READING_SUBCOMMANDS.items():
            prefixes = [(program, *each.split()) for each in listed.split(", ")]
            if all(any(part.words[: len(prefix)] == prefix for prefix in prefixes) for part in parts):
                offer((" ".join([*prefix, "*"]) for prefix in prefixes), f"the reading subcommands of `{program}`")
        for build in (_wide, _exact):
            patterns = [pattern for pattern in map(build, parts) if pattern]
            if len(patterns) == len(parts):
                offer(patterns, listing(map(_in_words, patterns)))
    if whole_line or not all(map(_exact, parts)):
        text = line.command.strip()
        words = "exactly this line" if text.isprintable() else "exactly this script"
        offer([f"= {text}"], words, savable=text.isprintable())
    return tuple(scopes.values())


def _in_words(pattern: str) -> str:
    if pattern.endswith(" *"):
        return f"`{pattern.removesuffix(' *')}` with any arguments"
    return f"exactly `{one_line(pattern, 200)}`"


def _may_be_fed(part: ShellPart) -> bool:
    """Whether its words do not say what it will run, since that may come on its standard input."""
    started = list(launches(part.words))
    # Behind another program, as in `docker exec -i box sh`.
    started += [(word, []) for word in part.words[-1:] if word and word != "." and "-i" in part.words]
    for name, arguments in started:
        if name in ("deno", "bun"):
            if not arguments or "-" in arguments:
                return True
        elif _TAKES_SCRIPTS.fullmatch(name) or (is_interpreter(name) and not _names_a_script(arguments)):
            return True
    return False


def _names_a_script(arguments: list[str]) -> bool:
    """Whether an interpreter's arguments hold its program, or name a file or module that does."""
    for argument in arguments:
        if argument in ("-", "-s", "-i") or argument.startswith(("/dev/", "/proc/")):
            return False
        if re.fullmatch(r"-\w*[cem]|--eval|[^-].*\.\w+|[^-]*/.+", argument):
            return True
    return False


def _exact(part: ShellPart) -> str | None:
    """Return the pattern for exactly this command, if one can be written."""
    words = [word for word in part.words if word is not None and word.isprintable()]
    # With a glob, the same words would not tell `rm '*'` from `rm *`.
    if len(words) < len(part.words) or set("*?[") & set("".join(words)):
        return None
    return shlex.join(words)


def _wide(part: ShellPart) -> str | None:
    """Return a pattern such as `git commit *`, or the exact one where that would allow too much."""
    words = [word or "" for word in part.words]
    name = os.path.basename(words[0])
    length = _prefix_length(name, words)
    if name in SHELLS:
        return _exact(part)
    is_risky = destroys(part) or acts_through_sandbox(part, lambda _: True)
    if length == 1 and (is_risky or any(name in known for known in (DESTROYERS, WRAPPERS, PROGRAMS))):
        return _exact(part)
    prefix = words[:length]
    named = len(prefix) == length and all(_NAME.fullmatch(word) or word == "-m" for word in prefix)
    runs_anything = length > 1 and (is_interpreter(prefix[-1]) or not set(prefix[1:]).isdisjoint(_RUNS_ANYTHING))
    if not named or runs_anything or " ".join(prefix) in DESTROYERS or (name == "git" and prefix[1] in GIT):
        return _exact(part)
    return " ".join([*prefix, "*"])


def _prefix_length(name: str, words: list[str]) -> int:
    """Count the words that say what a command does: 1 for `pytest`, 2 for `git commit`, 3 for `npm run test`."""
    second = words[1] if len(words) > 1 else ""
    if is_interpreter(name):
        return 3 if second == "-m" else 2
    if name in _WITH_SUBCOMMANDS:
        return 3 if name in _WITH_TWO_SUBCOMMANDS or second in ("run", "exec", "compose") else 2
    return 1


def path_scopes(tool: str, paths: list[Path], folder: Folder, *, exact_only: bool) -> tuple[Scope, ...]:
    """Return the scopes for a call on paths: exactly these, then the folders that they are in."""

    def pattern(path: Path) -> str:
        name = escaped(folder.name(path))
        return name if os.path.isabs(name) or name == "." else f"./{name}"

    named = set(paths)
    tops = [path for path in dict.fromkeys(paths) if path.parent not in named]
    names = listing(one_line(folder.name(path), 200) for path in tops)
    scopes = [Scope(tuple(f"{tool}({pattern(path)})" for path in tops), words=f"{tool} on {names}")]
    # The parent of /etc is the whole machine, which is never offered.
    if not exact_only and all(len(path.parts) > 2 for path in tops):
        rules = tuple(dict.fromkeys(f"{tool}({pattern(path.parent)}/**)" for path in tops))
        parents = listing(
            "the folder" if path.parent == folder.root else f"{folder.name(path.parent)}/" for path in tops
        )
        scopes.append(Scope(rules, words=f"{tool} on everything in {parents}"))
    return tuple(scopes)
