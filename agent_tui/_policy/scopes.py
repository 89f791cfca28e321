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

_WITH_SUBCOMMANDS = {
    "git", "npm", "pnpm", "yarn", "bun", "deno", "cargo", "go", "docker", "kubectl", "pip", "pip3", "uv", "poetry",
    "gh", "make", "just", "mvn", "gradle", "dotnet", "brew", "apt", "apt-get", "terraform", "systemctl", "npx", "uvx",
    "aws", "gcloud", "az", "helm", "bundle", "rake", "conda",
}  # fmt: skip
_WITH_TWO = {"gh", "aws", "gcloud", "az"}
_INTERPRETER = re.compile(r"python[\d.]*|node|ruby|perl|php|lua|Rscript|osascript|source|\.")
_NAME = re.compile(r"[\w./][\w./:@-]*")


def shell_scopes(line: ShellLine, parts: list[ShellPart], whole_line: bool, tool: str) -> tuple[Scope, ...]:
    """For the parts that need approval: the sub-command where that is safe to offer, then exactly this."""
    scopes = []
    if not whole_line:
        for build in (_wide, _exact):
            rules = [build(part) for part in parts]
            if all(rules):
                scopes.append(Scope(tuple(dict.fromkeys(f"{tool}({rule})" for rule in rules))))
    if whole_line or not all(map(_exact, parts)):
        scopes.append(Scope((f"{tool}(= {line.command.strip()})",), savable=line.command.strip().isprintable()))
    return tuple(dict.fromkeys(scopes))


def _exact(part: ShellPart) -> str | None:
    words = [word for word in part.words if word is not None and word.isprintable()]
    # With a glob, the same words would not tell `rm '*'` from `rm *`.
    return shlex.join(words) if len(words) == len(part.words) and not set("*?[") & set("".join(words)) else None


def _wide(part: ShellPart) -> str | None:
    words = [word or "" for word in part.words]
    name, length = os.path.basename(words[0]), 1
    if _INTERPRETER.fullmatch(name):
        length = 3 if words[1:2] == ["-m"] else 2
    elif name in _WITH_SUBCOMMANDS:
        length = 3 if name in _WITH_TWO or words[1:2] in (["run"], ["exec"], ["compose"]) else 2
    elif name in DESTROYERS or name in SHELLS or name in WRAPPERS or name in PROGRAMS:
        return _exact(part)
    prefix = words[:length]
    named = len(prefix) == length and all(_NAME.fullmatch(word) or word == "-m" for word in prefix)
    runs_anything = length > 1 and (prefix[-1] in SHELLS or _INTERPRETER.fullmatch(prefix[-1]))
    if not named or runs_anything or " ".join(prefix) in DESTROYERS or (name == "git" and prefix[1] in GIT):
        return _exact(part)
    return " ".join([*prefix, "*"])


def path_scopes(tool: str, paths: list[Path], folder: Folder, exact_only: bool) -> tuple[Scope, ...]:
    """Exactly these paths, then the folders that they are in."""

    def pattern(path: Path) -> str:
        name = re.sub(r"([*?\[\\])", r"\\\1", folder.name(path))
        return name if os.path.isabs(name) or name == "." else f"./{name}"

    named = set(paths)
    tops = [path for path in dict.fromkeys(paths) if path.parent not in named]
    scopes = [Scope(tuple(f"{tool}({pattern(path)})" for path in tops))]
    if not exact_only and all(len(path.parts) > 2 for path in tops):
        scopes.append(Scope(tuple(dict.fromkeys(f"{tool}({pattern(path.parent)}/**)" for path in tops))))
    return tuple(scopes)
