"""The one gate. Read-only mode and deny rules outrank everything; then come allow rules and trust; then asking."""

import copy
import glob
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from agent_tui._config.grants import Grants
from agent_tui._config.rules import LINE_RULES, PATH_RULES, Rule
from agent_tui._config.settings import Config, Settings
from agent_tui._policy.dangers import destructive, reaches_out
from agent_tui._policy.matching import allows_part, covers_path, denies_line, is_wide
from agent_tui._policy.parts import UNMASKS
from agent_tui._policy.protected import Protected
from agent_tui._policy.scopes import path_scopes, shell_scopes
from agent_tui._protocol.effects import EffectClass, Intent, ShellLine, ShellPart
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Scope
from agent_tui._protocol.text import one_line
from agent_tui._store.secret_files import is_secret_file
from agent_tui._system.folder import Folder

THIS_SESSION = "this session"
SAVED = "this project's saved rules"
# Denying one way to read or write a path would be pointless if the others stayed open.
_DENIES_READING = ("read", "read_file")
_DENIES_WRITING = ("write", "write_file", "edit_file")


@dataclass(frozen=True)
class Decision:
    action: Literal["allow", "ask", "deny"]
    reason: str
    scopes: tuple[Scope, ...] = ()
    firm: bool = False
    """It asks for a reason that being able to undo does not answer."""


def _cite(rule: Rule, kind: str) -> str:
    return f"the {kind} rule {one_line(str(rule))} from {rule.origin}"


class Policy:
    def __init__(self, config: Config, folder: Folder) -> None:
        self.settings = config.settings
        self.mode = config.settings.approve
        self.folder = folder
        self._protected = Protected(folder, config.home.config, config.settings.mcp_config)
        self._grants = Grants(config.home, folder.root)
        self.deny = config.deny
        self.allow = [*config.allow, *(Rule.parse(text, SAVED) for text in self._grants.rules())]

    def restricted(
        self, *, settings: Settings | None = None, deny: tuple[Rule, ...] | None = None, folder: Folder | None = None
    ) -> "Policy":
        """A copy with tighter settings, more deny rules or another folder. What is granted to one holds for both."""
        narrower = copy.copy(self)
        narrower.settings = settings or self.settings
        narrower.deny = self.deny if deny is None else deny
        narrower.folder = folder or self.folder
        return narrower

    def grant(self, rules: Iterable[str], save: bool) -> None:
        parsed = [Rule.parse(text, SAVED if save else THIS_SESSION) for text in rules]
        if save:
            self._grants.save(map(str, parsed))
        self.allow += [rule for rule in parsed if rule not in self.allow]

    def revoke(self, rule: Rule) -> None:
        if rule.origin not in (SAVED, THIS_SESSION):
            raise UsageError(f"{rule} comes from {rule.origin}. Remove it from that settings file.")
        if rule.origin == SAVED:
            self._grants.revoke(str(rule))
        self.allow.remove(rule)

    def refusal(self, tool: str, mildest: EffectClass) -> str | None:
        """Why no call of a tool could ever run. Such a tool is not offered to the model."""
        if self.settings.read_only and mildest != "read":
            return "the session is read-only"
        group = "" if tool not in PATH_RULES else "read" if mildest == "read" else "write"
        rule = next((rule for rule in self.deny if not rule.pattern and (rule.names(tool) or rule.tool == group)), None)
        return _cite(rule, "deny") if rule else None

    def hides(self, path: Path) -> bool:
        """Whether a search or a listing must leave this file out."""
        return self.folder.is_private(path) or bool(self._denying(_DENIES_READING, [path]))

    def judge(self, intent: Intent) -> Decision:
        if refusal := self._refuse(intent):
            return Decision("deny", refusal)
        tool = "unsandboxed" if intent.sandbox == "left" else "shell"
        if intent.shell:
            decision = self._judge_line(intent.shell, tool)
        else:
            decision = self._judge_paths(intent) if intent.paths else self._judge_named(intent)
        if decision.action == "ask" and self.mode == "all":
            return Decision("allow", "every call is approved (--approve all)")
        if decision.action == "ask" and self.mode == "undoable" and intent.shell and not decision.firm:
            if (why := self._not_undoable(intent, intent.shell)) is None:
                return Decision("allow", "it is sandboxed and can be undone (--approve undoable)")
            return decision if why in decision.reason else replace(decision, reason=f"{decision.reason}; {why}")
        return decision

    def _not_undoable(self, intent: Intent, line: ShellLine) -> str | None:
        if self.settings.ask_writes:
            return "writes ask first (ask_writes)"
        if intent.sandbox != "tight":
            return intent.caution or "there is no sandbox"
        return (
            destructive(line)
            or reaches_out(line)
            or intent.permanent
            or ("not all files have a copy" if intent.gaps else None)
        )

    def protected(self, paths: list[Path]) -> tuple[Path, str] | None:
        return self._protected.reason(paths)

    def _refuse(self, intent: Intent) -> str | None:
        reads, writes, line = list(intent.reads), list(intent.writes), intent.shell
        if line:
            writes = [*line.outputs, *(path for part in line.parts for path in _written(part))]
            reads = [*line.inputs, *(path for part in line.parts for path in (*part.reads, *part.touches))]
        if any(map(self.folder.is_private, intent.paths)):
            return "the agent's own data is closed to tools"
        if self.settings.read_only and intent.effect != "read":
            return "the session is read-only"
        rule = self._denying(_DENIES_READING, reads) or self._denying(_DENIES_WRITING, writes)
        if line is None:
            # A change shows what it changes, and a move would carry a file out from under its rule.
            rule = rule or self._denying(_DENIES_READING, writes) or self._denying((intent.tool,), reads + writes)
            rule = rule or _naming(self.deny, intent)
        else:
            tools = LINE_RULES if intent.sandbox == "left" else ("shell",)
            rule = rule or next((each for each in self.deny if each.tool in tools and denies_line(each, line)), None)
        return _cite(rule, "deny") if rule else None

    def _denying(self, tools: tuple[str, ...], paths: list[Path]) -> Rule | None:
        for rule in self.deny:
            if rule.tool in tools and rule.pattern and any(self._covers(rule, path) for path in paths):
                return rule
            if rule.tool in tools and rule.tool in ("read", "write") and not rule.pattern and paths:
                return rule
        return None

    def _covers(self, rule: Rule, path: Path) -> bool:
        return rule.pattern is not None and covers_path(rule.pattern, path, self.folder.root)

    def _allowing(self, tools: tuple[str, ...], path: Path) -> Rule | None:
        """A rule without a pattern speaks of the folder only."""
        inside = self.folder.holds(path)
        rules = (rule for rule in self.allow if rule.tool in tools)
        return next((rule for rule in rules if self._covers(rule, path) or (inside and rule.pattern is None)), None)

    def _hazard(self, tool: str, reads: Iterable[Path], writes: Iterable[Path]) -> str | None:
        """Why these paths ask, whatever the call is."""
        writes = list(writes)
        for access, paths in (("read", reads), ("write", writes)):
            for path in paths:
                if not self.folder.holds(path) and not self._allowing((tool, access), path):
                    return f"{one_line(str(path))} is outside the folder"
        while found := self._protected.reason(writes):
            path, why = found
            # Only a rule that spells out a protected place opens it: `write(**)` does not.
            spelled = [rule for rule in self.allow if rule.tool in (tool, "write") and self._spells(rule, path)]
            if not spelled:
                return f"{one_line(self.folder.name(path))} is protected: {why}"
            writes = [each for each in writes if not self._covers(spelled[0], each)]
        return None

    def _spells(self, rule: Rule, path: Path) -> bool:
        fixed = (rule.pattern or "*").partition("*")[0]
        return bool(fixed and self._covers(rule, path) and self._protected.reason([self.folder.resolve(fixed)]))

    def _judge_paths(self, intent: Intent) -> Decision:
        paths, access = [*intent.reads, *intent.writes], "read" if intent.effect == "read" else "write"

        def ask(reason: str) -> Decision:
            protected = self._protected.reason(list(intent.writes))
            return Decision("ask", reason, path_scopes(intent.tool, paths, self.folder, bool(protected)))

        if hazard := self._hazard(intent.tool, intent.reads, intent.writes):
            return ask(hazard)
        rules = [self._allowing((intent.tool, access), path) for path in paths]
        if rules and rules[0] and all(rules):
            return Decision("allow", _cite(rules[0], "allow"))
        return self._by_class(intent, ask, f"a {intent.effect} inside the folder")

    def _judge_named(self, intent: Intent) -> Decision:
        """A call that names no path. Its tool's `caution` asks whatever its class is."""

        def ask(reason: str) -> Decision:
            narrow = Rule(intent.tool, glob.escape(intent.target) or None, THIS_SESSION)
            return Decision("ask", reason, (Scope((str(narrow),)),))

        if rule := _naming(self.allow, intent):
            return Decision("allow", _cite(rule, "allow"))
        return ask(intent.caution) if intent.caution else self._by_class(intent, ask, f"a {intent.effect}")

    def _by_class(self, intent: Intent, ask: Callable[[str], Decision], otherwise: str) -> Decision:
        if intent.effect == "destructive" and (self.mode != "undoable" or intent.permanent or intent.caution):
            return ask(intent.caution or "destructive calls ask first")
        if intent.effect != "read" and self.settings.ask_writes:
            return ask("writes ask first (ask_writes)")
        if intent.effect == "destructive":
            return Decision("allow", "it can be undone (--approve undoable)")
        return Decision("allow", otherwise)

    def _judge_line(self, line: ShellLine, tool: str) -> Decision:
        rules = [rule for rule in self.allow if rule.tool == tool]
        if rule := next((rule for rule in rules if rule.line == line.command.strip()), None):
            return Decision("allow", _cite(rule, "allow"))
        blanket = next((rule for rule in rules if rule.pattern in (None, "*")), None)
        reasons: list[str] = []
        if hazard := self._hazard("shell", line.inputs, line.outputs):
            reasons.append(hazard)
        unmatched = [path for path in line.outputs if not self._allowing(("write",), path)]
        if unmatched and not blanket:
            reasons.append(f"it writes to {one_line(self.folder.name(unmatched[0]))} through a redirect")
        denying = any(rule.tool in LINE_RULES for rule in self.deny)
        firm = bool(hazard or (line.doubt and (denying or "not judged" not in line.doubt)))
        if line.doubt and (not blanket or denying):
            reasons.append(line.doubt)
        whole_line, asking, used = bool(reasons), [], blanket
        for part in line.parts:
            matched = [rule for rule in rules if allows_part(rule, part)]
            exact = next((rule for rule in matched if not is_wide(rule) and rule.pattern != "*"), None)
            place = None if exact else self._part_hazard(part)
            if place or (part.concern and not matched):
                asking.append(part)
                whole_line = whole_line or bool(place)
                firm = firm or bool(place) or part.concern == UNMASKS or any(map(is_secret_file, part.touches))
                reasons.append(place or f"{_title(part)} {part.concern}")
            elif part.concern or exact:
                used = exact or matched[0]
        if reasons:
            reason = "; ".join(list(dict.fromkeys(reasons))[:3])
            reason = f"it asks to run outside the sandbox; {reason}" if tool == "unsandboxed" else reason
            return Decision("ask", reason, shell_scopes(line, asking, whole_line, tool), firm or tool != "shell")
        return Decision("allow", _cite(used, "allow") if used else "plain reading")

    def _part_hazard(self, part: ShellPart) -> str | None:
        if hazard := self._hazard("shell", part.reads, part.touches):
            return hazard
        if part.recursive and any(rule.tool in _DENIES_READING and rule.pattern for rule in self.deny):
            return f"{_title(part)} reads many files, and a deny rule closes some"
        searches = part.recursive and part.words[0] != "git"
        if searches and any(private.is_relative_to(path) for private in self.folder.private for path in part.reads):
            return f"{_title(part)} would read the agent's own data"
        return None


def _naming(rules: Iterable[Rule], intent: Intent) -> Rule | None:
    for rule in rules:
        if rule.names(intent.tool) and (
            not rule.pattern or (intent.target and fnmatchcase(intent.target, rule.pattern))
        ):
            return rule
    return None


def _written(part: ShellPart) -> tuple[Path, ...]:
    """A plain copy only reads its source."""
    copies = part.words[0] == "cp" and len(part.words) == 3 and len(part.touches) == 2
    return part.touches[1:] if copies else part.touches


def _title(part: ShellPart) -> str:
    words = part.words[: 2 if part.words[0] == "git" else 1]
    return f"`{one_line(' '.join(word or '…' for word in words), 40)}`"
