"""Deciding whether a call runs, asks or is refused.

Read-only mode and deny rules outrank everything. Then come ask rules, allow rules and trust, and then the mode.
"""

import copy
import glob
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from agent_tui._config.grants import Grants
from agent_tui._config.rules import LINE_RULES, PATH_RULES, Rule
from agent_tui._config.settings import Config, Settings
from agent_tui._policy.decision import WRITES_ASK, Decision, allowed_by, cite
from agent_tui._policy.git_lines import moves_work_tree
from agent_tui._policy.lines import LineJudge
from agent_tui._policy.matching import denies_line
from agent_tui._policy.protected import Protected
from agent_tui._policy.reach import READING_RULES, WRITING_RULES, Reach, stands_for
from agent_tui._policy.scopes import path_scopes
from agent_tui._protocol.commands import Mode
from agent_tui._protocol.effects import EffectClass, Intent, ShellLine, ShellPart
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Scope
from agent_tui._system.folder import Folder

__all__ = ["SAVED", "THIS_SESSION", "Decision", "Policy", "deleted_by_tool"]

THIS_SESSION = "this session"
SAVED = "this project's saved rules"
_READ_ONLY = "the session is read-only"
_SWITCHED_TO_READ_ONLY = "the session is read-only until the user switches the mode"


@dataclass
class _Switch:
    """Something that is on or off for a policy and all its restricted copies."""

    on: bool = False


class Policy:
    """Judges every call of a session by its settings and rules."""

    def __init__(self, config: Config, folder: Folder) -> None:
        self.settings = config.settings
        self.mode = config.settings.approve
        self.on_screen = config.on_screen
        self.folder = folder
        self._only_reading = _Switch()
        self._protected = Protected(folder, config.home.config, config.settings.mcp_config)
        self._grants = Grants(config.home, folder.root)
        self.deny = config.deny
        self.ask = config.ask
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
            if not rule.pattern and (rule.names(tool) or rule.tool == group or rule.tool == stands_for(tool)):
                return cite(rule, "deny")
        return None

    def hides(self, path: Path) -> bool:
        """Whether a search or a listing must leave this file out."""
        return self.folder.is_private(path) or bool(self._on_paths(self.deny, READING_RULES, [path]))

    def protected(self, paths: list[Path]) -> list[tuple[Path, str]]:
        """Return those of these paths that a command may not write unasked, each with the reason."""
        found = self._protected.among(paths, installers=True)
        return [(path, why) for path, why in found if not self._reach.opening("shell", path)]

    def guarded(self, intent: Intent) -> list[Path]:
        """Return the places that a command may not write when it runs unasked."""
        assert intent.shell
        protected = self._protected.to_guard(for_git=moves_work_tree(intent.shell))
        return [*(path for path in protected if not self._reach.opening("shell", path)), *intent.uncovered]

    def judge(self, intent: Intent) -> Decision:
        """Decide on one call."""
        if refusal := self._refuse(intent):
            return Decision("deny", refusal)
        if rule := self._matching(self.ask, intent):
            decision = Decision("ask", cite(rule, "ask"))
        elif intent.shell:
            judge = LineJudge(intent, intent.shell, reach=self._reach, deny=self.deny, settings=self.settings)
            decision = judge.by_consequence() if self.mode == "undoable" else judge.by_rules()
        elif intent.paths:
            decision = self._judge_paths(intent)
        else:
            decision = self._judge_named(intent)
        if decision.action == "ask" and self.mode == "all":
            return Decision("allow", "every call is approved (--approve all)")
        return decision

    @property
    def _reach(self) -> Reach:
        # In this mode any build reads and changes the rest of the repository unasked, and undo covers that.
        repository = self.folder.repository if self.mode == "undoable" else None
        return Reach(self.folder, self.allow, self._protected, repository=repository)

    # Deny rules and ask rules.

    def _refuse(self, intent: Intent) -> str | None:
        if any(map(self.folder.is_private, intent.paths)):
            return "the agent's own data is closed to tools"
        if self.settings.read_only and intent.effect != "read":
            return _READ_ONLY
        if self._only_reading.on and intent.effect != "read":
            return _SWITCHED_TO_READ_ONLY
        rule = self._matching(self.deny, intent)
        return cite(rule, "deny") if rule else None

    def _matching(self, rules: Sequence[Rule], intent: Intent) -> Rule | None:
        """Return the first of some deny or ask rules that bears on a call. They are matched as widely as can be."""
        if not rules:
            return None
        if intent.shell:
            return self._matching_line(rules, intent, intent.shell)
        for tool, path in intent.also:
            if rule := self._on_paths(rules, (tool,), [path]) or _naming(rules, tool):
                return rule
        return (
            self._on_paths(rules, READING_RULES, intent.reads)
            or self._on_paths(rules, WRITING_RULES, intent.writes)
            # A change shows what it changes, and a move would carry a file out from under its rule.
            or self._on_paths(rules, READING_RULES, intent.writes)
            or self._on_paths(rules, (intent.tool,), (*intent.reads, *intent.writes))
            or _naming(rules, intent.tool, intent.target)
            or _naming(rules, stands_for(intent.tool))
        )

    def _matching_line(self, rules: Sequence[Rule], intent: Intent, line: ShellLine) -> Rule | None:
        reads = list(line.inputs)
        writes = list(line.outputs)
        for part in line.parts:
            reads += [*part.reads, *part.touches]
            writes += _written(part)
        if by_path := self._on_paths(rules, READING_RULES, reads) or self._on_paths(rules, WRITING_RULES, writes):
            return by_path
        tools = LINE_RULES if intent.sandbox == "left" else ("shell",)
        for rule in rules:
            if rule.tool in tools and denies_line(rule, line):
                return rule
        return None

    def _on_paths(self, rules: Sequence[Rule], tools: tuple[str, ...], paths: Sequence[Path]) -> Rule | None:
        """Return the first rule for one of these tools that covers one of these paths."""
        for rule in rules:
            if rule.tool not in tools:
                continue
            if rule.pattern and any(self._reach.covers(rule, path) for path in paths):
                return rule
            if not rule.pattern and rule.tool in ("read", "write") and paths:
                return rule
        return None

    # Calls other than commands.

    def _judge_paths(self, intent: Intent) -> Decision:
        paths = [*intent.reads, *intent.writes]
        if hazard := self._reach.hazard(intent.tool, intent.reads, intent.writes):
            decision = Decision("ask", hazard)
        elif rule := self._allowing(intent, paths):
            return allowed_by(rule)
        else:
            decision = self._by_class(intent, otherwise=f"a {intent.effect} inside the folder")
        if decision.action != "ask":
            return decision
        protected = self._protected.reason(list(intent.writes))
        return replace(decision, scopes=path_scopes(intent.tool, paths, self.folder, exact_only=bool(protected)))

    def _allowing(self, intent: Intent, paths: list[Path]) -> Rule | None:
        """Return one of the allow rules that cover a call's paths, if each is covered."""
        other_work = {path: tool for tool, path in intent.also}
        rules = []
        for path in paths:
            tools = (intent.tool, other_work.get(path, stands_for(intent.tool)), _access(intent.effect))
            rules.append(self._reach.allowing(tools, path))
        return rules[0] if rules and all(rules) else None

    def _judge_named(self, intent: Intent) -> Decision:
        """Judge a call that names no path. Its tool's `caution` asks whatever its class is."""
        if rule := _naming(self.allow, intent.tool, intent.target):
            return allowed_by(rule)
        if intent.caution:
            decision = Decision("ask", intent.caution)
        else:
            decision = self._by_class(intent, otherwise=f"a {intent.effect}")
        if decision.action != "ask":
            return decision
        narrowest = Rule(intent.tool, glob.escape(intent.target) or None, THIS_SESSION)
        words = f"{intent.tool} for {intent.target}" if intent.target else f"every call of {intent.tool}"
        return replace(decision, scopes=(Scope((str(narrowest),), words=words),))

    def _by_class(self, intent: Intent, *, otherwise: str) -> Decision:
        """Judge a call that no rule matches by its effect. `otherwise` is the reason for letting it run."""
        if intent.effect == "destructive" and (self.mode != "undoable" or intent.permanent or intent.caution):
            return Decision("ask", intent.caution or "destructive calls ask first")
        if intent.effect != "read" and self.settings.ask_writes:
            return Decision("ask", WRITES_ASK)
        if intent.effect == "destructive":
            deletes = tuple(path for path in deleted_by_tool(intent) if not self.folder.is_temp(path))
            return Decision("allow", "it can be undone (--approve undoable)", deletes=deletes)
        return Decision("allow", otherwise)


def deleted_by_tool(intent: Intent) -> tuple[Path, ...]:
    """Return the paths that a call other than a command deletes."""
    if intent.tool == "delete":
        return intent.writes
    return tuple(path for tool, path in intent.also if tool == "delete")


def _access(effect: EffectClass) -> str:
    """Return the name of the path rules, `read` or `write`, that apply to an effect."""
    return "read" if effect == "read" else "write"


def _naming(rules: Iterable[Rule], tool: str, target: str = "") -> Rule | None:
    """Return the first rule that names a tool and, if it has a pattern, matches the call's target."""
    for rule in rules:
        if not rule.names(tool):
            continue
        if not rule.pattern or (target and fnmatchcase(target, rule.pattern)):
            return rule
    return None


def _written(part: ShellPart) -> tuple[Path, ...]:
    """Return the paths that a command may write. A plain copy only reads its source."""
    copies = part.words[0] == "cp" and len(part.words) == 3 and len(part.touches) == 2
    return part.touches[1:] if copies else part.touches
