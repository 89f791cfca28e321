"""Judging a shell line that no deny rule matches: by the allow rules, and under `undoable` by its consequence."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from agent_tui._config.rules import LINE_RULES, Rule
from agent_tui._config.settings import Settings
from agent_tui._config.web import Place
from agent_tui._policy.dangers import acts_through_sandbox, destroys
from agent_tui._policy.decision import UNDOABLE, WRITES_ASK, Decision, allowed_by
from agent_tui._policy.deletions import deleted_by
from agent_tui._policy.git_lines import changes_settings, may_print_copies
from agent_tui._policy.matching import allows_part, is_wide
from agent_tui._policy.parts import UNMASKS
from agent_tui._policy.places import is_scratch, is_toolchain
from agent_tui._policy.programs import DESTROYERS
from agent_tui._policy.reach import READING_RULES, Reach
from agent_tui._policy.scopes import shell_scopes
from agent_tui._protocol.effects import Intent, ShellLine, ShellPart
from agent_tui._protocol.text import one_line
from agent_tui._store.secret_files import is_secret_file
from agent_tui._system import addresses
from agent_tui._system.temp import TMP

_MAX_REASONS = 3
_VERSION_PROBE = re.compile(r"\w[\w.+-]* --version|(pnpm|yarn|bun|deno|npx|tsc|mvn|gradle|docker|composer|rails) -[vV]")


@dataclass
class _Objections:
    """Why a line has to ask, gathered while it is judged."""

    causes: list[str] = field(default_factory=list)
    firm: list[str] = field(default_factory=list)
    """Those of the causes that being able to undo does not answer."""
    parts: list[ShellPart] = field(default_factory=list)
    """The commands that need approval."""
    whole_line: bool = False
    """A rule for each command would not be enough to allow the line."""
    cited: Rule | None = None
    """A rule that allowed some of it."""

    def add_for_line(self, cause: str, *, firm: bool = False) -> None:
        self.causes.append(cause)
        self.whole_line = True
        if firm:
            self.firm.append(cause)

    def add_for_part(self, part: ShellPart) -> None:
        cause = f"{_title(part)} {part.concern}"
        self.causes.append(cause)
        self.parts.append(part)
        if part.concern == UNMASKS:
            self.firm.append(cause)
        elif secret := next(filter(is_secret_file, part.touches), None):
            self.firm.append(f"{_title(part)} is given the secret file {one_line(secret.name)}")


class LineJudge:
    """Judges one line."""

    def __init__(
        self, intent: Intent, line: ShellLine, *, reach: Reach, deny: Sequence[Rule], settings: Settings
    ) -> None:
        self._intent = intent
        self._line = line
        self._reach = reach
        self._folder = reach.folder
        self._deny = deny
        self._settings = settings
        self._tool = "unsandboxed" if intent.sandbox == "left" else "shell"
        self._rules = [rule for rule in reach.allow if rule.tool == self._tool]
        self._sandboxed = intent.is_sandboxed
        self._objections = _Objections()
        self._gather()

    def by_rules(self) -> Decision:
        """Allow the line if it is harmless or if rules allow it, and ask otherwise."""
        found = self._objections
        if found.causes:
            return self._asking(found.causes, found.parts, whole_line=found.whole_line)
        if found.cited:
            return allowed_by(found.cited)
        return Decision("allow", "plain reading" if self._line.only_reads else "it replaces and deletes nothing")

    def by_consequence(self) -> Decision:
        """As `by_rules`, but also allow what is sandboxed, can be undone and is not known to destroy."""
        found = self._objections
        if not found.causes:
            return self.by_rules()
        dangers = {}
        for part in found.parts:
            if why := self._danger(part):
                dangers[part] = why
        unprotected = self._unprotected()
        if found.firm or unprotected:
            causes = [*found.firm, *dangers.values()] or found.causes
            return self._asking(causes, found.parts, whole_line=found.whole_line, last=unprotected)
        if not dangers:
            return UNDOABLE
        asking = self._asking(list(dangers.values()), list(dangers), whole_line=False)
        deleted = []
        for part in dangers:
            paths = deleted_by(part, self._line)
            if paths is None or acts_through_sandbox(part, self._is_opened):
                return asking
            deleted += [path for path in paths if not self._is_scratch(path)]
        return replace(asking, deletes=tuple(deleted)) if deleted else UNDOABLE

    def _asking(self, causes: list[str], parts: list[ShellPart], *, whole_line: bool, last: str = "") -> Decision:
        reasons = list(dict.fromkeys(causes))[:_MAX_REASONS]
        if self._tool == "unsandboxed":
            reasons.insert(0, "it asks to run outside the sandbox")
        elif last and last not in reasons:
            reasons.append(last)
        scopes = shell_scopes(self._line, parts, whole_line=whole_line, tool=self._tool)
        return Decision("ask", "; ".join(reasons), scopes)

    # The consequence.

    def _danger(self, part: ShellPart) -> str | None:
        return destroys(part) or acts_through_sandbox(part, self._is_opened) or changes_settings(part)

    def _is_opened(self, port: int) -> bool:
        """Whether the settings or a rule let commands reach a service of this machine at that port."""
        ruled = [rule.pattern or "" for rule in self._reach.allow if rule.tool == "sandbox_host"]
        return any(_opens_local_port(text, port) for text in (*self._settings.sandbox_hosts, *ruled))

    def _unprotected(self) -> str:
        """Say why the sandbox and undo would not make up for whatever the line does."""
        intent = self._intent
        if self._settings.ask_writes:
            return WRITES_ASK
        if intent.sandbox != "tight":
            return intent.caution or "there is no sandbox"
        if intent.permanent:
            return intent.permanent
        return "not all files have a copy" if intent.gaps and not self._keeps_off_uncovered() else ""

    def _keeps_off_uncovered(self) -> bool:
        """Whether the sandbox can close all that has no copy, and the line does not look as if it needs to write it."""
        uncovered = self._intent.uncovered
        if not self._intent.guards or not uncovered:
            return False
        named = [self._folder.root, *self._line.outputs, *(path for part in self._line.parts for path in part.touches)]
        deleted = [path for part in self._line.parts if destroys(part) for path in part.touches]
        return not any(
            any(path.is_relative_to(place) for path in named) or any(map(place.is_relative_to, deleted))
            for place in uncovered
        )

    # The rules.

    def _gather(self) -> None:
        found = self._objections
        for rule in self._rules:
            if rule.line == self._line.command.strip():
                found.cited = rule
                return
        found.cited = next((rule for rule in self._rules if rule.pattern in (None, "*")), None)
        self._gather_for_line(allows_all=found.cited is not None)
        for part in self._line.parts:
            matched = [rule for rule in self._rules if allows_part(rule, part)]
            exact = [rule for rule in matched if not is_wide(rule) and rule.pattern != "*"]
            if exact:  # it names the very paths, so they are no hazard
                found.cited = exact[0]
            elif hazard := self._part_hazard(part):
                found.add_for_line(hazard, firm=True)
            elif part.concern and matched:
                found.cited = matched[0]
            elif part.concern and not self._asks_for_version(part):
                found.add_for_part(part)

    def _gather_for_line(self, *, allows_all: bool) -> None:
        """Gather what speaks against the line apart from its commands. `allows_all`: a rule allows every command."""
        line = self._line
        found = self._objections
        outputs = [path for path in line.outputs if not self._is_scratch(path)]
        if self._sandboxed:  # somebody else's file of that name is read-only to it
            outputs = [path for path in outputs if path.parent != TMP or self._folder.holds(path)]
        inputs = [path for path in line.inputs if not self._is_scratch(path)]
        if hazard := self._reach.hazard("shell", inputs, outputs):
            found.add_for_line(hazard, firm=True)
        for path in line.outputs:
            if not (allows_all or self._reach.allowing(("write",), path) or self._only_creates(path)):
                found.add_for_line(f"it writes to {one_line(self._folder.name(path))} through a redirect")
                break
        if line.doubt:
            # A denied command could hide in what was not understood.
            denies_commands = any(rule.tool in LINE_RULES for rule in self._deny)
            if denies_commands or not allows_all:
                found.add_for_line(line.doubt, firm=denies_commands or not line.unjudged_syntax)

    def _only_creates(self, path: Path) -> bool:
        """Whether a redirect does no more than `write_file` could do unasked."""
        parts = self._line.parts
        if self._tool == "unsandboxed":
            return False
        if self._settings.ask_writes or any(rule.tool == "write_file" and not rule.pattern for rule in self._deny):
            return False
        # It could carry a secret out from under redaction, or be taken for an option once a glob has matched it.
        if any(part.secret for part in parts) or path.name.startswith("-"):
            return False
        # A line that writes runs git without the guard against a repository that the model has planted.
        if any(part.words[0] == "git" for part in parts) and any({"cd", "-C"} & set(part.words) for part in parts):
            return False
        return self._is_scratch(path) or not os.path.lexists(path)

    def _asks_for_version(self, part: ShellPart) -> bool:
        """Whether it is a question such as `yarn -v`. Some tools run the project's code to answer it."""
        confined = self._intent.sandbox == "tight" and not self._settings.ask_writes
        return confined and bool(_VERSION_PROBE.fullmatch(part.text))

    def _is_scratch(self, path: Path) -> bool:
        return self._sandboxed and is_scratch(path, self._folder)

    def _part_hazard(self, part: ShellPart) -> str | None:
        """Say why the paths of one command ask, even if a wide rule allows it."""
        # Below /tmp itself lie other people's files.
        reads = [path for path in part.reads if not self._is_scratch(path) or (path == TMP and part.recursive)]
        touches = [path for path in part.touches if not self._is_scratch(path) or (path == TMP and destroys(part))]
        is_writer = part.words[0] in DESTROYERS
        if self._sandboxed and part.words[0] not in ("rm", "mv"):  # it cannot write to them
            touches = [path for path in touches if self._folder.holds(path) or not is_toolchain(path)]
        if hazard := self._reach.hazard("shell", reads, touches, installers=not is_writer):
            return hazard
        if not part.recursive:
            return None
        if self._may_read_denied(part):
            return f"{_title(part)} reads many files, and a deny rule closes some"
        if self._intent.hides or part.words[0] == "git":
            return None
        if any(place.is_relative_to(path) for place in self._folder.private for path in part.reads):
            return f"{_title(part)} would read the agent's own data"
        return None

    def _may_read_denied(self, part: ShellPart) -> bool:
        """Whether a recursive read may reach a denied file. A sandbox hides the file, but not git's copies of it."""
        patterns = [rule.pattern for rule in self._deny if rule.tool in READING_RULES and rule.pattern]
        if not patterns:
            return False
        if not self._intent.hides:
            return True
        return part.words[0] == "git" and may_print_copies(part, patterns, self._folder.root)


def _opens_local_port(text: str, port: int) -> bool:
    """Whether an entry such as `localhost:5432` covers a port of this machine. `*` stands only for public hosts."""
    with suppress(ValueError):
        place = Place.parse(text)
        return place.where != "*" and any(
            place.covers("localhost", port, each) for each in addresses.known("localhost")
        )
    return False


def _title(part: ShellPart) -> str:
    """Name a command in a reason: its program, and for git the sub-command too."""
    words = [word or "…" for word in part.words]
    words = [word for word in words if "=" not in word] or words
    name = " ".join(words[:2] if words[0] == "git" else words[:1])
    return f"`{one_line(name, 40)}`"
