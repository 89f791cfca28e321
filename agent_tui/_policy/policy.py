"""Deciding whether a call runs, asks or is refused.

Read-only mode and deny rules outrank everything. Then come allow rules and trust, and then asking.
"""

import copy
import glob
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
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
from agent_tui._protocol.commands import Mode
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
_READ_ONLY = "the session is read-only"
_SWITCHED_TO_READ_ONLY = "the session is read-only until the user switches the mode"
_WRITES_ASK = "writes ask first (ask_writes)"
_MAX_REASONS = 3


@dataclass(frozen=True)
class Decision:
    """What is to happen to a call, and why."""

    action: Literal["allow", "ask", "deny"]
    reason: str
    scopes: tuple[Scope, ...] = ()
    """The rules that its card offers to remember."""
    firm: bool = False
    """It asks for a reason that being able to undo does not answer."""
    causes: tuple[str, ...] = ()
    """For a shell line, the separate reasons of which `reason` is made."""

    def with_cause(self, cause: str) -> "Decision":
        """Return the same decision with one more reason, unless it has that one already."""
        if cause in self.causes:
            return self
        return replace(self, reason=f"{self.reason}; {cause}", causes=(*self.causes, cause))


@dataclass
class _Switch:
    """Something that is on or off for a policy and all its restricted copies."""

    on: bool = False


@dataclass
class _Objections:
    """Why a shell line has to ask, gathered while it is judged."""

    causes: list[str] = field(default_factory=list)
    parts: list[ShellPart] = field(default_factory=list)
    """The commands that need approval."""
    whole_line: bool = False
    """A rule for each command would not be enough to allow the line."""
    firm: bool = False

    def add_for_line(self, cause: str, *, firm: bool = False) -> None:
        self.causes.append(cause)
        self.whole_line = True
        self.firm = self.firm or firm

    def add_for_part(self, part: ShellPart) -> None:
        self.causes.append(f"{_title(part)} {part.concern}")
        self.parts.append(part)
        if part.concern == UNMASKS or any(map(is_secret_file, part.touches)):
            self.firm = True

    def decision(self, line: ShellLine, tool: str) -> Decision:
        causes = list(dict.fromkeys(self.causes))[:_MAX_REASONS]
        leaves_sandbox = tool == "unsandboxed"
        if leaves_sandbox:
            causes.insert(0, "it asks to run outside the sandbox")
        return Decision(
            "ask",
            "; ".join(causes),
            scopes=shell_scopes(line, self.parts, whole_line=self.whole_line, tool=tool),
            firm=self.firm or leaves_sandbox,
            causes=tuple(causes),
        )


def _cite(rule: Rule, kind: str) -> str:
    return f"the {kind} rule {one_line(str(rule))} from {rule.origin}"


def _allowed_by(rule: Rule) -> Decision:
    return Decision("allow", _cite(rule, "allow"))


class Policy:
    """Judges every call of a session by its settings and rules."""

    def __init__(self, config: Config, folder: Folder) -> None:
        self.settings = config.settings
        self.mode = config.settings.approve
        self.folder = folder
        self._only_reading = _Switch()
        self._protected = Protected(folder, config.home.config, config.settings.mcp_config)
        self._grants = Grants(config.home, folder.root)
        self.deny = config.deny
        self.allow = [*config.allow, *(Rule.parse(text, SAVED) for text in self._grants.rules())]

    def restricted(
        self, *, settings: Settings | None = None, deny: tuple[Rule, ...] | None = None, folder: Folder | None = None
    ) -> "Policy":
        """Return a copy with tighter settings, more deny rules or another folder. A grant to one holds for both."""
        narrower = copy.copy(self)
        narrower.settings = settings or self.settings
        narrower.deny = self.deny if deny is None else deny
        narrower.folder = folder or self.folder
        return narrower

    @property
    def shown_mode(self) -> Mode:
        """The mode as the user sees it. Read-only, whether configured or switched to, stands above the others."""
        return "read-only" if self.settings.read_only or self._only_reading.on else self.mode

    def switch(self, mode: Mode) -> None:
        """Change the mode. A configured `read_only` holds whatever the mode is.

        Switching to read-only refuses calls but withdraws no tool, since the requests' prefix has to stay the same.
        """
        self._only_reading.on = mode == "read-only"
        if mode != "read-only":
            self.mode = mode

    def grant(self, rules: Iterable[str], save: bool) -> None:
        """Add allow rules for this session, and with `save` for the project's later sessions too."""
        parsed = [Rule.parse(text, SAVED if save else THIS_SESSION) for text in rules]
        if save:
            self._grants.save(map(str, parsed))
        # Extended in place, since restricted copies share the list.
        self.allow += [rule for rule in parsed if rule not in self.allow]

    def revoke(self, rule: Rule) -> None:
        """Take back an allow rule that a card granted."""
        if rule.origin not in (SAVED, THIS_SESSION):
            raise UsageError(f"{rule} comes from {rule.origin}. Remove it from that settings file.")
        if rule.origin == SAVED:
            self._grants.revoke(str(rule))
        self.allow.remove(rule)

    def refusal(self, tool: str, mildest: EffectClass) -> str | None:
        """Say why no call of a tool could ever run. Such a tool is not offered to the model."""
        if self.settings.read_only and mildest != "read":
            return _READ_ONLY
        group = ""
        if tool in PATH_RULES:
            group = _access(mildest)
        for rule in self.deny:
            if not rule.pattern and (rule.names(tool) or rule.tool == group):
                return _cite(rule, "deny")
        return None

    def hides(self, path: Path) -> bool:
        """Whether a search or a listing must leave this file out."""
        return self.folder.is_private(path) or bool(self._denying(_DENIES_READING, [path]))

    def protected(self, paths: list[Path]) -> tuple[Path, str] | None:
        """Return the first of these paths that is protected, and why."""
        return self._protected.reason(paths)

    def judge(self, intent: Intent) -> Decision:
        """Decide on one call."""
        if refusal := self._refuse(intent):
            return Decision("deny", refusal)
        if intent.shell:
            decision = self._judge_line(intent.shell, "unsandboxed" if intent.sandbox == "left" else "shell")
        elif intent.paths:
            decision = self._judge_paths(intent)
        else:
            decision = self._judge_named(intent)
        if decision.action != "ask":
            return decision
        if self.mode == "all":
            return Decision("allow", "every call is approved (--approve all)")
        if self.mode == "undoable" and intent.shell and not decision.firm:
            if why := self._not_undoable(intent, intent.shell):
                return decision.with_cause(why)
            return Decision("allow", "it is sandboxed and can be undone (--approve undoable)")
        return decision

    def _not_undoable(self, intent: Intent, line: ShellLine) -> str | None:
        """Say why a command may not run unasked under `--approve undoable`."""
        if self.settings.ask_writes:
            return _WRITES_ASK
        if intent.sandbox != "tight":
            return intent.caution or "there is no sandbox"
        if why := destructive(line) or reaches_out(line) or intent.permanent:
            return why
        return "not all files have a copy" if intent.gaps else None

    # Denying.

    def _refuse(self, intent: Intent) -> str | None:
        if any(map(self.folder.is_private, intent.paths)):
            return "the agent's own data is closed to tools"
        if self.settings.read_only and intent.effect != "read":
            return _READ_ONLY
        if self._only_reading.on and intent.effect != "read":
            return _SWITCHED_TO_READ_ONLY
        rule = self._denying_line(intent, intent.shell) if intent.shell else self._denying_call(intent)
        return _cite(rule, "deny") if rule else None

    def _denying_call(self, intent: Intent) -> Rule | None:
        return (
            self._denying(_DENIES_READING, intent.reads)
            or self._denying(_DENIES_WRITING, intent.writes)
            # A change shows what it changes, and a move would carry a file out from under its rule.
            or self._denying(_DENIES_READING, intent.writes)
            or self._denying((intent.tool,), (*intent.reads, *intent.writes))
            or _naming(self.deny, intent)
        )

    def _denying_line(self, intent: Intent, line: ShellLine) -> Rule | None:
        reads = list(line.inputs)
        writes = list(line.outputs)
        for part in line.parts:
            reads += [*part.reads, *part.touches]
            writes += _written(part)
        if by_path := self._denying(_DENIES_READING, reads) or self._denying(_DENIES_WRITING, writes):
            return by_path
        tools = LINE_RULES if intent.sandbox == "left" else ("shell",)
        for rule in self.deny:
            if rule.tool in tools and denies_line(rule, line):
                return rule
        return None

    def _denying(self, tools: tuple[str, ...], paths: Sequence[Path]) -> Rule | None:
        """Return the first deny rule for one of these tools that covers one of these paths."""
        for rule in self.deny:
            if rule.tool not in tools:
                continue
            if rule.pattern and any(self._covers(rule, path) for path in paths):
                return rule
            if not rule.pattern and rule.tool in ("read", "write") and paths:
                return rule
        return None

    # Paths.

    def _covers(self, rule: Rule, path: Path) -> bool:
        return rule.pattern is not None and covers_path(rule.pattern, path, self.folder.root)

    def _allowing(self, tools: tuple[str, ...], path: Path) -> Rule | None:
        """Return the first allow rule that covers a path. One without a pattern speaks of the folder only."""
        inside = self.folder.holds(path)
        for rule in self.allow:
            if rule.tool in tools and (self._covers(rule, path) or (inside and rule.pattern is None)):
                return rule
        return None

    def _hazard(self, tool: str, reads: Sequence[Path], writes: Sequence[Path]) -> str | None:
        """Say why these paths ask, whatever the call is."""
        for access, paths in (("read", reads), ("write", writes)):
            for path in paths:
                if not self.folder.holds(path) and not self._allowing((tool, access), path):
                    return f"{one_line(str(path))} is outside the folder"
        unchecked = list(writes)
        while found := self._protected.reason(unchecked):
            path, why = found
            opening = [rule for rule in self.allow if rule.tool in (tool, "write") and self._opens(rule, path)]
            if not opening:
                return f"{one_line(self.folder.name(path))} is protected: {why}"
            unchecked = [each for each in unchecked if not self._covers(opening[0], each)]
        return None

    def _opens(self, rule: Rule, path: Path) -> bool:
        """Whether a rule opens a protected path. It has to spell the place out: `write(**)` does not."""
        fixed = (rule.pattern or "*").partition("*")[0]
        return bool(fixed and self._covers(rule, path) and self._protected.reason([self.folder.resolve(fixed)]))

    # Calls other than commands.

    def _judge_paths(self, intent: Intent) -> Decision:
        paths = [*intent.reads, *intent.writes]
        if hazard := self._hazard(intent.tool, intent.reads, intent.writes):
            decision = Decision("ask", hazard)
        else:
            rules = [self._allowing((intent.tool, _access(intent.effect)), path) for path in paths]
            if rules and rules[0] and all(rules):
                return _allowed_by(rules[0])
            decision = self._by_class(intent, otherwise=f"a {intent.effect} inside the folder")
        if decision.action != "ask":
            return decision
        protected = self._protected.reason(list(intent.writes))
        return replace(decision, scopes=path_scopes(intent.tool, paths, self.folder, exact_only=bool(protected)))

    def _judge_named(self, intent: Intent) -> Decision:
        """Judge a call that names no path. Its tool's `caution` asks whatever its class is."""
        if rule := _naming(self.allow, intent):
            return _allowed_by(rule)
        if intent.caution:
            decision = Decision("ask", intent.caution)
        else:
            decision = self._by_class(intent, otherwise=f"a {intent.effect}")
        if decision.action != "ask":
            return decision
        narrowest = Rule(intent.tool, glob.escape(intent.target) or None, THIS_SESSION)
        return replace(decision, scopes=(Scope((str(narrowest),)),))

    def _by_class(self, intent: Intent, *, otherwise: str) -> Decision:
        """Judge a call that no rule matches by its effect. `otherwise` is the reason for letting it run."""
        if intent.effect == "destructive" and (self.mode != "undoable" or intent.permanent or intent.caution):
            return Decision("ask", intent.caution or "destructive calls ask first")
        if intent.effect != "read" and self.settings.ask_writes:
            return Decision("ask", _WRITES_ASK)
        if intent.effect == "destructive":
            return Decision("allow", "it can be undone (--approve undoable)")
        return Decision("allow", otherwise)

    # Commands.

    def _judge_line(self, line: ShellLine, tool: str) -> Decision:
        rules = [rule for rule in self.allow if rule.tool == tool]
        for rule in rules:
            if rule.line == line.command.strip():
                return _allowed_by(rule)
        blankets = [rule for rule in rules if rule.pattern in (None, "*")]
        objections = self._line_objections(line, allows_all=bool(blankets))
        cited = blankets[0] if blankets else None
        for part in line.parts:
            matched = [rule for rule in rules if allows_part(rule, part)]
            exact = [rule for rule in matched if not is_wide(rule) and rule.pattern != "*"]
            if exact:  # it names the very paths, so they are no hazard
                cited = exact[0]
            elif hazard := self._part_hazard(part):
                objections.add_for_line(hazard, firm=True)
            elif part.concern and matched:
                cited = matched[0]
            elif part.concern:
                objections.add_for_part(part)
        if objections.causes:
            return objections.decision(line, tool)
        return _allowed_by(cited) if cited else Decision("allow", "plain reading")

    def _line_objections(self, line: ShellLine, *, allows_all: bool) -> _Objections:
        """Gather what speaks against a line apart from its commands. `allows_all`: a rule allows every command."""
        objections = _Objections()
        if hazard := self._hazard("shell", line.inputs, line.outputs):
            objections.add_for_line(hazard, firm=True)
        unmatched = [path for path in line.outputs if not self._allowing(("write",), path)]
        if unmatched and not allows_all:
            objections.add_for_line(f"it writes to {one_line(self.folder.name(unmatched[0]))} through a redirect")
        if line.doubt:
            # A denied command could hide in what was not understood.
            denies_commands = any(rule.tool in LINE_RULES for rule in self.deny)
            if denies_commands or not allows_all:
                objections.add_for_line(line.doubt)
            if denies_commands or not line.unjudged_syntax:
                objections.firm = True
        return objections

    def _part_hazard(self, part: ShellPart) -> str | None:
        """Say why the paths of one command ask, even if a wide rule allows it."""
        if hazard := self._hazard("shell", part.reads, part.touches):
            return hazard
        if part.recursive and any(rule.tool in _DENIES_READING and rule.pattern for rule in self.deny):
            return f"{_title(part)} reads many files, and a deny rule closes some"
        searches = part.recursive and part.words[0] != "git"
        if searches and any(private.is_relative_to(path) for private in self.folder.private for path in part.reads):
            return f"{_title(part)} would read the agent's own data"
        return None


def _access(effect: EffectClass) -> str:
    """Return the name of the path rules, `read` or `write`, that apply to an effect."""
    return "read" if effect == "read" else "write"


def _naming(rules: Iterable[Rule], intent: Intent) -> Rule | None:
    """Return the first rule that names the call's tool and, if it has a pattern, matches the call's target."""
    for rule in rules:
        if not rule.names(intent.tool):
            continue
        if not rule.pattern or (intent.target and fnmatchcase(intent.target, rule.pattern)):
            return rule
    return None


def _written(part: ShellPart) -> tuple[Path, ...]:
    """Return the paths that a command may write. A plain copy only reads its source."""
    copies = part.words[0] == "cp" and len(part.words) == 3 and len(part.touches) == 2
    return part.touches[1:] if copies else part.touches


def _title(part: ShellPart) -> str:
    """Name a command in a reason: its program, and for git the sub-command too."""
    words = part.words[:2] if part.words[0] == "git" else part.words[:1]
    name = " ".join(word or "…" for word in words)
    return f"`{one_line(name, 40)}`"
