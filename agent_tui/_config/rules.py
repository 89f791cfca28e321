"""The syntax of allow, ask and deny rules: `tool` or `tool(pattern)`."""

import re
import shlex
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase

from agent_tui._protocol.errors import UsageError

PATH_RULES = tuple("read write read_file list_files grep write_file edit_file apply_patch delete move".split())
LINE_RULES = ("shell", "unsandboxed")
_BARE = ("job", "retrieve", "undo", "show", "stash", "describe")
_ON_DEMAND = ("delegate", "scan", "recurse", "skill", "remember", "recall", "forget", "defer")
_NAMES = (*PATH_RULES, *LINE_RULES, *_BARE, *_ON_DEMAND)
OTHER_AGENTS_TOOLS = {
    "Bash": "shell",
    "Read": "read_file",
    "Write": "write_file",
    "Edit": "edit_file",
    "MultiEdit": "edit_file",
    "Grep": "grep",
    "Glob": "list_files",
    "LS": "list_files",
    "WebFetch": "web_fetch",
    "WebSearch": "web_search",
    "Task": "delegate",
    "Agent": "delegate",
    "AskUserQuestion": "show",
    "TodoWrite": "show",
    "Skill": "skill",
    "BashOutput": "job",
    "KillShell": "job",
    "NotebookEdit": "edit_file",
}
"""Skills and roles that were written for Claude Code use its names."""
_RULE = re.compile(r"([\w*-]+)(?:\((.+)\))?", re.DOTALL)
_MISSPELT_SIMILARITY = 0.88


@dataclass(frozen=True)
class Rule:
    """One allow, ask or deny rule. `origin` completes the phrase "from ...", as in "your settings"."""

    tool: str
    pattern: str | None
    origin: str

    @classmethod
    def parse(cls, text: str, origin: str) -> "Rule":
        match = _RULE.fullmatch(text.strip())
        if not match:
            raise UsageError(f"{text!r} is not a rule. Write a tool, or a tool and a pattern: shell(git commit *)")
        tool, pattern = match.groups()
        if tool == "tool" and pattern:
            return cls(pattern, None, origin)
        if not _is_name(tool):
            raise UsageError(
                f"The rule {text!r} names no tool. Use one of {', '.join(_NAMES)}; a name such as SERVER_TOOL or "
                "SERVER_*; or tool(NAME) for any other."
            )
        if pattern and tool in _BARE:
            raise UsageError(f"The rule {text!r} cannot have a pattern. Write just {tool!r}")
        if pattern and tool in PATH_RULES and not is_path_pattern(pattern):
            raise UsageError(f"The rule {text!r} is not a valid pattern. Write paths as in .gitignore")
        rule = cls(tool, pattern, origin)
        if rule.tool in LINE_RULES and rule.pattern and rule.line is None:
            try:
                shlex.split(rule.pattern)
            except ValueError as error:
                raise UsageError(f"The rule {text!r} is not valid shell: {error}") from error
        return rule

    @property
    def line(self) -> str | None:
        """For `shell(= LINE)`, the one whole line that it matches."""
        return self.pattern[2:] if self.pattern and self.pattern.startswith("= ") else None

    def names(self, tool: str) -> bool:
        """Whether the rule is about this tool."""
        return fnmatchcase(tool, self.tool)

    def __str__(self) -> str:
        if not _is_name(self.tool):
            return f"tool({self.tool})"
        return f"{self.tool}({self.pattern})" if self.pattern else self.tool


def escaped(path: str) -> str:
    """Return the pattern that matches just this path."""
    return re.sub(r"([*?\[\\])", r"\\\1", path)


def spaced(pattern: str) -> str:
    """Turn `git push:*`, which is how Claude Code writes it, into `git push *`."""
    return f"{pattern[:-2]} *" if pattern.endswith(":*") else pattern


def is_path_pattern(pattern: str) -> bool:
    """Whether a text is valid as a line of a .gitignore."""
    if "\0" in pattern:
        return False
    if not set(pattern) & set("[\\!"):  # nothing else can be wrong, which spares the slow import
        return True
    from pathspec import GitIgnoreSpec

    try:
        GitIgnoreSpec.from_lines([pattern])
    except (ValueError, re.error):
        return False
    return True


def _is_name(name: str) -> bool:
    """Whether a name can be a tool's.

    Other programs' tools cannot be listed here, but a misspelling of one of ours must not pass for one of theirs.
    """
    if name in _NAMES:
        return True
    if not re.fullmatch(r"[\w*-]*[_*][\w*-]*", name):
        return False
    return not get_close_matches(name, _NAMES, n=1, cutoff=_MISSPELT_SIMILARITY)
