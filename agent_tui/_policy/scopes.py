"""The rules that a card offers to remember. They are built from the parsed call, never cut out of its text."""

import os
import re
import shlex
from pathlib import Path

from agent_tui._policy.programs import DESTROYERS, GIT, PROGRAMS
from agent_tui._policy.wrappers import SHELLS, WRAPPERS
from agent_tui._protocol.effects import ShellLine, ShellPart
from agent_tui._protocol.events import Scope
from agent_tui._system.folder import Folder

_WITH_SUBCOMMANDS = set(
    "git npm pnpm yarn bun deno cargo go docker kubectl pip pip3 uv poetry gh make just mvn gradle dotnet brew apt "
    "apt-get terraform systemctl npx uvx aws gcloud az helm bundle rake conda".split()
)
_WITH_TWO_SUBCOMMANDS = {"gh", "aws", "gcloud", "az"}
_INTERPRETER = re.compile(r"python[\d.]*|node|ruby|perl|php|lua|Rscript|osascript|source|\.")
_NAME = re.compile(r"[\w./][\w./:@-]*")


def shell_scopes(line: ShellLine, parts: list[ShellPart], *, whole_line: bool, tool: str) -> tuple[Scope, ...]:
    """Return the scopes for the commands that need approval: their sub-commands where safe, then exactly these."""
    scopes = []
    if not whole_line:
        for build in (_wide, _exact):
            rules = [build(part) for part in parts]
            if all(rules):
                scopes.append(Scope(tuple(dict.fromkeys(f"{tool}({rule})" for rule in rules))))
    if whole_line or not all(map(_exact, parts)):
        text = line.command.strip()
        scopes.append(Scope((f"{tool}(= {text})",), savable=text.isprintable()))
    return tuple(dict.fromkeys(scopes))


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
    if length == 1 and any(name in known for known in (DESTROYERS, SHELLS, WRAPPERS, PROGRAMS)):
        return _exact(part)
    prefix = words[:length]
    named = len(prefix) == length and all(_NAME.fullmatch(word) or word == "-m" for word in prefix)
    runs_anything = length > 1 and (prefix[-1] in SHELLS or _INTERPRETER.fullmatch(prefix[-1]))
    if not named or runs_anything or " ".join(prefix) in DESTROYERS or (name == "git" and prefix[1] in GIT):
        return _exact(part)
    return " ".join([*prefix, "*"])


def _prefix_length(name: str, words: list[str]) -> int:
    """Count the words that say what a command does: 1 for `pytest`, 2 for `git commit`, 3 for `npm run test`."""
    second = words[1] if len(words) > 1 else ""
    if _INTERPRETER.fullmatch(name):
        return 3 if second == "-m" else 2
    if name in _WITH_SUBCOMMANDS:
        return 3 if name in _WITH_TWO_SUBCOMMANDS or second in ("run", "exec", "compose") else 2
    return 1


def path_scopes(tool: str, paths: list[Path], folder: Folder, *, exact_only: bool) -> tuple[Scope, ...]:
    """Return the scopes for a call on paths: exactly these, then the folders that they are in."""

    def pattern(path: Path) -> str:
        name = re.sub(r"([*?\[\\])", r"\\\1", folder.name(path))
        return name if os.path.isabs(name) or name == "." else f"./{name}"

    named = set(paths)
    tops = [path for path in dict.fromkeys(paths) if path.parent not in named]
    scopes = [Scope(tuple(f"{tool}({pattern(path)})" for path in tops))]
    # The parent of /etc is the whole machine, which is never offered.
    if not exact_only and all(len(path.parts) > 2 for path in tops):
        scopes.append(Scope(tuple(dict.fromkeys(f"{tool}({pattern(path.parent)}/**)" for path in tops))))
    return tuple(scopes)
