"""The syntax of allow and deny rules: `tool` or `tool(pattern)`."""

import re
import shlex
from dataclasses import dataclass

from agent_tui._protocol.errors import UsageError

PATH_RULES = ("read", "write", "read_file", "list_files", "grep", "write_file", "edit_file", "delete", "move")
LINE_RULES = ("shell", "unsandboxed")
_NAMES = (*PATH_RULES, *LINE_RULES, "job", "retrieve", "undo", "show", "stash")
_RULE = re.compile(r"([\w-]+)(?:\((.+)\))?", re.DOTALL)


@dataclass(frozen=True)
class Rule:
    """`origin` completes the phrase "from ...", as in "your settings"."""

    tool: str
    pattern: str | None
    origin: str

    @classmethod
    def parse(cls, text: str, origin: str) -> "Rule":
        match = _RULE.fullmatch(text.strip())
        if not match:
            raise UsageError(f"{text!r} is not a rule. Write a tool, or a tool and a pattern: shell(git commit *)")
        if match[1] not in _NAMES:
            raise UsageError(f"The rule {text!r} names no tool. Use one of: {', '.join(_NAMES)}")
        if match[2] and match[1] not in (*PATH_RULES, *LINE_RULES):
            raise UsageError(f"The rule {text!r} cannot have a pattern. Write just {match[1]!r}")
        rule = cls(match[1], match[2], origin)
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

    def __str__(self) -> str:
        return f"{self.tool}({self.pattern})" if self.pattern else self.tool
