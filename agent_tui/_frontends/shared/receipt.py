"""The summary that ends a turn. It is made from what the engine recorded, never from what the model said."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from rich.segment import Segment

from agent_tui._frontends.shared.blocks import Remark, Undoing
from agent_tui._frontends.shared.checks import find_check
from agent_tui._frontends.shared.layout import Line, indent, wrap
from agent_tui._frontends.shared.links import link
from agent_tui._frontends.shared.theme import Palette
from agent_tui._protocol.changes import verb, worth_naming
from agent_tui._protocol.effects import ABSENT, Change
from agent_tui._protocol.events import (
    Done,
    EffectIntended,
    EffectRecorded,
    Event,
    ProgressView,
    ToolCalled,
    ToolResult,
)
from agent_tui._protocol.generated import generated
from agent_tui._protocol.text import count, dollars, one_line

_NAMED = 4
_MOST_COMPARED = 300
"""The lines of a turn that changed more files than this are not counted."""
_STOPS = {
    "cancelled": "Stopped.",
    "max_tokens": "Cut short.",
    "refusal": "Refused.",
    "context_exceeded": "Out of context.",
    "max_steps": "Out of steps.",
    "max_time": "Out of time.",
    "budget": "Out of budget.",
    "stuck": "Stuck.",
    "denied": "Blocked.",
}
_CHECK_WIDTH = 48
_OUTCOMES = {
    True: ("passed", "success"),
    False: ("failed", "error"),
    None: ("ran, with its exit status hidden", "warning"),
}

_Fact = list[tuple[str, str]]
"""A line, as texts that each have the name of a palette's style, or `link`."""


@dataclass
class Check:
    """A command that tests, lints or builds. `passed` is None where its status is that of what follows it."""

    command: str
    evidence: str
    passed: bool | None
    changed_since: set[str] = field(default_factory=set)


class Tally:
    """Follows one turn's records, its children's too."""

    def __init__(self, turn: int = 0) -> None:
        self.turn = turn
        self.net: dict[str, Change] = {}
        """The net change of each source file."""
        self.generated: defaultdict[str, dict[str, bool]] = defaultdict(dict)
        """For each folder of dependencies or build output, its changed files and whether each is still there."""
        self.refs: list[str] = []
        """The commits and other moves of branches, in words."""
        self.permanent: dict[str, tuple[str, str]] = {}
        """For each effect that cannot be undone, its subject and the reason."""
        self.undoing = Undoing()
        self.check: Check | None = None
        self._commands: dict[str, str] = {}
        self._last_command: Check | None = None
        self._loop_result = ""
        self._intended: dict[str, EffectIntended] = {}

    def apply(self, event: Event) -> None:
        match event:
            case ToolCalled(name="shell"):
                self._commands[event.id] = str(event.arguments.get("command", ""))
            case ToolResult() if event.id in self._commands:
                self._ran(self._commands.pop(event.id), event)
            case ToolCalled(name="apply_loop"):
                self._loop_result = event.id
            case ToolResult() if event.id == self._loop_result and event.ok:  # only a result that passed is applied
                self.check = Check("the loop's gate", event.evidence, passed=True)
            case ProgressView() if self._last_command and event.title.endswith(f" {self._last_command.command}"):
                self.check = self._last_command  # a gate, whatever its program
            case EffectIntended():
                self._intended[event.effect] = event
                self._note_permanent(event, event.permanent)
            case EffectRecorded() if event.effect in self._intended:
                self._changed(self._intended.pop(event.effect), event)

    def _ran(self, command: str, result: ToolResult) -> None:
        if result.command is None or (result.command.job and result.command.status is None):
            return
        self._last_command = Check(command, result.evidence, result.ok)
        if found := find_check(command):
            shown = command if len(command) <= _CHECK_WIDTH else command[found.start :].lstrip(";&|( ")
            self.check = Check(shown, result.evidence, None if found.status_is_hidden else result.ok)

    def _note_permanent(self, intended: EffectIntended, reason: str | None) -> None:
        if reason:
            self.permanent.setdefault(intended.effect, (intended.subject, one_line(reason)))

    def _changed(self, intended: EffectIntended, recorded: EffectRecorded) -> None:
        self._note_permanent(intended, recorded.permanent)
        self.refs += recorded.refs
        self.undoing.changes += len(recorded.changes)
        by_command = intended.watched or intended.tool in ("shell", "job")
        for change in worth_naming(recorded.changes):
            made = generated(change.path) if by_command else None
            if made is None:
                self._add(change)
            elif made.kind != "cache":
                files = self.generated[made.top if made.top.endswith("/") else made.kind]
                files[change.path] = change.after != ABSENT

    def _add(self, change: Change) -> None:
        first = self.net.pop(change.path, change)
        if first.before != change.after or first.before.kind == "unsaved":
            self.net[change.path] = Change(change.path, first.before, change.after)
        for check in (self.check, self._last_command):
            if check:
                check.changed_since.add(change.path)


@dataclass(eq=False)
class Receipt:
    """The summary that ends a turn."""

    done: Done
    is_command: bool = False
    """The turn was the user's own command, which costs nothing and claims nothing."""
    turn: int = 0
    files: int = 0
    deleted: str = ""
    generated: str = ""
    refs: str = ""
    permanent: str = ""
    check: Check | None = None
    undoing: Undoing = field(default_factory=Undoing)
    uncounted: tuple[Change, ...] = ()
    """The changes whose lines `count_lines` has yet to count. That is slow, as it compares their saved copies."""
    lines: tuple[int, int] = (0, 0)
    """How many were added, and how many removed."""

    @classmethod
    def of(
        cls, done: Done, tally: Tally, *, is_command: bool = False, shorten: Callable[[str], str] = str
    ) -> "Receipt":
        """Sum a turn up. `shorten` gives paths the form in which they are shown."""
        changes = tuple(tally.net.values())
        return cls(
            done,
            is_command=is_command,
            turn=tally.turn,
            files=len(changes),
            deleted=shorten(_named([change.path for change in changes if verb(change) == "deleted"])),
            generated=shorten(_named(_generated_in_words(tally.generated))),
            refs=shorten(_named(tally.refs, "; ")),
            permanent=_named(_by_reason(tally.permanent.values()), "; "),
            check=tally.check,
            undoing=tally.undoing,
            uncounted=changes if len(changes) <= _MOST_COMPARED else (),
        )

    @property
    def has_changes(self) -> bool:
        return bool(self.files or self.generated or self.refs)

    def count_lines(self, hunks_of: Callable[[Change], str]) -> None:
        changes = self.uncounted
        if not changes:
            return
        self.uncounted = ()
        signs: Counter[str] = Counter()
        for change in changes:
            signs.update(row[:1] for row in hunks_of(change).split("\n"))
        self.lines = signs["+"], signs["-"]

    def _remark(self) -> Remark | None:
        done = self.done
        text = f"{_STOPS.get(done.stop, '')} {done.detail}".strip()
        return Remark(text, "error" if done.stop == "error" else "warning") if text else None

    def _totals(self) -> _Fact:
        fact: _Fact = []
        added, removed = self.lines
        if self.files:
            fact.append((f"{count(self.files, 'file')} changed", "strong"))
            if added:
                fact.append((f" +{added:,}", "success"))
            if removed:
                fact.append((f" −{removed:,}", "error"))
            fact.append((" · ", "muted"))
        if self.undoing.state:
            fact += [(self.undoing.state, "warning"), (" · ", "muted")]
        spent = [f"{self.done.seconds:.1f} s"] if self.done.seconds else []
        if not self.is_command:
            spent.append("cost unknown" if self.done.cost is None else dollars(self.done.cost))
        return [*fact, (" · ".join(spent), "muted")]

    def _checked(self, check: Check) -> _Fact:
        fact = [
            ("Last check: ", "muted"),
            (f"{one_line(check.command, _CHECK_WIDTH)} ", "text"),
            _OUTCOMES[check.passed],
        ]
        fact += [(" (", "muted"), (check.evidence, "link"), (")", "muted")]
        if check.changed_since:
            fact.append((f" · {count(len(check.changed_since), 'file')} changed after it", "warning"))
        elif self.undoing.state:
            fact.append((" · before the undo", "warning"))
        elif self.files:
            fact.append((" · no file changed after it", "muted"))
        return fact

    def _facts(self) -> list[_Fact]:
        """The totals, and then a line for each thing to know."""
        if self.done.unanswered:
            return []
        facts = [self._totals()]
        stands = not self.undoing.is_whole
        if self.deleted and stands:
            facts.append([("Deleted: ", "muted"), (self.deleted, "text")])
        if self.generated and stands:
            facts.append([(f"Generated files: {self.generated}", "muted")])
        if self.refs and stands:
            facts.append([("Git: ", "muted"), (self.refs, "text")])
        if self.permanent and not self.is_command:
            facts.append([(f"Permanent: {self.permanent}", "warning")])
        if self.check and stands:
            facts.append(self._checked(self.check))
        elif self.files and stands and not self.is_command:
            facts.append([("No test, lint or build was seen in this turn.", "muted")])
        return facts

    def plain(self) -> str:
        remark = self._remark()
        lines = [remark.plain()] if remark else []
        lines += ["".join(text for text, _ in fact).replace(" ·", ",") for fact in self._facts()]
        return "\n".join(lines)

    def draw(self, palette: Palette, width: int) -> list[Line]:
        def styled(text: str, style: str) -> Segment:
            return link(text, text, palette) if style == "link" else Segment(text, getattr(palette, style))

        remark = self._remark()
        lines = remark.draw(palette, width) if remark else []
        for fact in self._facts():
            lines += indent(wrap([styled(*part) for part in fact], width - 2), [Segment("  ")])
        return lines


def _generated_in_words(folders: Mapping[str, Mapping[str, bool]]) -> list[str]:
    """Word each generated folder with the number of its changed files, the largest first."""
    worded = []
    for top, files in sorted(folders.items(), key=lambda item: -len(item[1])):
        deleted = "" if any(files.values()) else " deleted"
        worded.append(f"{top} ({count(len(files), 'file')}{deleted})")
    return worded


def _by_reason(permanent: Iterable[tuple[str, str]]) -> list[str]:
    """Word what cannot be undone, with each reason once."""
    subjects: dict[str, list[str]] = {}
    for subject, reason in permanent:
        subjects.setdefault(reason, []).append(subject)
    worded = []
    for reason, (first, *others) in subjects.items():
        more = f" and {len(others):,} more" if others else ""
        worded.append(f"{one_line(first, 60)}{more} ({reason})")
    return worded


def _named(names: list[str], between: str = ", ") -> str:
    shown = between.join(one_line(name, 300) for name in names[:_NAMED])
    return f"{shown} and {len(names) - _NAMED:,} more" if len(names) > _NAMED else shown
