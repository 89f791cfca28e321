"""Calls in the transcript: one quiet line each, which opens, and one line for a run of reads."""

import json
from collections import Counter
from dataclasses import dataclass, field

from rich.segment import Segment
from rich.style import Style

from agent_tui._frontends.shared.blocks import Undoing
from agent_tui._frontends.shared.code import draw_diff
from agent_tui._frontends.shared.layout import Line, clip, hard_wrap, indent, width_of, wrap
from agent_tui._frontends.shared.links import link
from agent_tui._frontends.shared.rich_blocks import draw_exhibit
from agent_tui._frontends.shared.theme import Palette
from agent_tui._protocol.blocks import Exhibit
from agent_tui._protocol.events import Decided, ToolCalled, ToolResult
from agent_tui._protocol.text import count, one_line, reveal, sanitise

_INSET = [Segment("    ")]
_DIFF_LINES = 14
_TAIL_LINES = 4
_OPEN_LINES = 30
_LABEL_WIDTH = 12
_SUMMARY_CHARACTERS = 600
_ARGUMENT_CHARACTERS = 4000
_ARGUMENTS_IN_DIFF = ("content", "old_string", "new_string", "edits", "input")
_STORED_ENDINGS = ("exit", "killed", "timed")
"""How the summary of a command that ran begins, in sessions that were saved before `ToolResult.command`."""
# A tool's name as it is asked for, under way, and done.
_VERBS = {
    "read_file": ("Read", "Reading", "Read"),
    "list_files": ("List", "Listing", "Listed"),
    "grep": ("Search for", "Searching for", "Searched for"),
    "write_file": ("Write", "Writing", "Wrote"),
    "edit_file": ("Edit", "Editing", "Edited"),
    "apply_patch": ("Patch", "Patching", "Patched"),
    "delete": ("Delete", "Deleting", "Deleted"),
    "move": ("Move", "Moving", "Moved"),
    "shell": ("Run", "Running", "Ran"),
    "retrieve": ("Look in", "Looking in", "Looked in"),
    "job": ("Check job", "Checking job", "Checked job"),
    "stash": ("Stash", "Stashing", "Stash:"),
    "undo": ("Undo", "Undoing", "Undid"),
    "show": ("Show", "Asking", "Asked"),
    "describe": ("Look up", "Looking up", "Looked up"),
    "delegate": ("Delegate", "Delegating", "Delegated"),
    "scan": ("Scan", "Scanning", "Scanned"),
    "recurse": ("Work through", "Working through", "Worked through"),
    "skill": ("Open skill", "Opening skill", "Opened skill"),
    "remember": ("Remember", "Remembering", "Remembered"),
    "recall": ("Recall", "Recalling", "Recalled"),
    "forget": ("Forget", "Forgetting", "Forgot"),
    "defer": ("Defer", "Deferring", "Deferred"),
    "web_fetch": ("Fetch", "Fetching", "Fetched"),
    "web_search": ("Search the web for", "Searching the web for", "Searched the web for"),
    "browser_open": ("Open", "Opening", "Opened"),
    "browser_click": ("Click", "Clicking", "Clicked"),
    "browser_type": ("Type into", "Typing into", "Typed into"),
    "browser_select": ("Choose in", "Choosing in", "Chose in"),
}
_NOT_DONE = {
    "failed": "Failed",
    "denied": "Denied",
    "declined": "Declined",
    "cancelled": "Stopped",
    "skipped": "Not run",
    "interrupted": "Interrupted",
}
# For a run of reads: the phrase for each tool, and what it counts.
_READS = {
    "read_file": ("read {}", "file"),
    "grep": ("searched for {}", "pattern"),
    "list_files": ("listed {}", "folder"),
    "shell": ("ran {}", "reading command"),
    "retrieve": ("looked in {}", "result"),
}


@dataclass(eq=False)
class CallRow:
    """A call, from being asked for to its result. The past tense is only used of what happened."""

    call: ToolCalled
    exhibit: Exhibit | None = None
    decided: Decided | None = None
    running: bool = False
    tail: str = ""
    result: ToolResult | None = None
    open: bool = False
    by_user: bool = False
    effect: str = ""
    """Its entry in the ledger, if it changed anything."""
    undoing: Undoing = field(default_factory=Undoing)
    updates_list: bool = False
    """It only changes a to-do list that is further up, and so takes no room."""

    @property
    def subject(self) -> str:
        """What the call is about: policy's word for it or, until there is one, its first text argument."""
        if self.decided and self.decided.subject:
            return one_line(self.decided.subject, 400)
        for value in self.call.arguments.values():
            if isinstance(value, str):
                return one_line(value, 400)
        return ""

    @property
    def only_read(self) -> bool:
        """Whether it went well and changed nothing, so that it may share a line with other reads."""
        if self.result is None or self.decided is None:
            return False
        return self.result.ok and self.decided.effect == "read" and self.call.name in _READS

    @property
    def shows(self) -> Exhibit | None:
        """The table, chart or list that is drawn in place of the call."""
        if self.exhibit and not self.exhibit.asks and self.result and self.result.ok:
            return self.exhibit
        return None

    @property
    def ran(self) -> bool:
        """Whether the call was carried out. A command that exited with an error did run."""
        result = self.result
        if result is None:
            return False
        if result.ok or result.command is not None:
            return True
        return self.call.name == "shell" and result.summary.startswith(_STORED_ENDINGS)

    @property
    def printed(self) -> str:
        """A command's output without the footer, which is the last line."""
        return self.result.content.rpartition("\n[")[0] if self.result else ""

    @property
    def verb(self) -> str:
        if self.call.name == "job" and self.call.arguments.get("action") == "stop":
            asked = doing = did = "Job:"
        elif self.call.name in _VERBS:
            asked, doing, did = _VERBS[self.call.name]
        else:
            asked = doing = did = one_line(self.call.name, 64)
        if self.result is None:
            return doing if self.running else asked
        return did if self.ran else f"{_NOT_DONE[self.result.status]}: {asked.lower()}"

    def plain(self) -> str:
        if exhibit := self.shows:
            return exhibit.plain()
        title = f"{self.verb} {self.subject}"
        result = self.result
        if result is None:
            return title
        summary = one_line(result.summary, _SUMMARY_CHARACTERS).replace(" · ", ", ")
        verdict = result.verdict.state if result.verdict else ""
        facts = [summary, self.undoing.state or verdict, result.evidence]
        return f"{title} ({', '.join(filter(None, facts))})"

    def draw(self, palette: Palette, width: int, *, brief: bool = False) -> list[Line]:
        """Draw the call. A `brief` one, of a turn that has ended, takes one line unless it is open."""
        if self.updates_list:
            return []
        exhibit = self.shows
        if exhibit and not self.open:
            return indent(draw_exhibit(exhibit, palette, width - 2), [Segment("  ")])
        room = width - 4
        result = self.result
        below = self._opened(palette, room) if self.open else []
        if result is None:
            below += _tail(self.tail, palette, room, _OPEN_LINES if self.open else _TAIL_LINES)
        elif self.open:
            below = self._refusal(result, palette, room) + below
        elif self.by_user:
            below = _tail(self.printed, palette, room, _OPEN_LINES)
        elif result.status == "cancelled":
            below = _tail(self.printed, palette, room, _TAIL_LINES)
        elif brief or self.undoing.is_whole:
            return [self.headline(palette, width, says_why=True)]
        else:
            below = self._excerpt(result, palette, room) if self.ran else self._refusal(result, palette, room)
        return [self.headline(palette, width), *indent(below, _INSET)]

    def headline(self, palette: Palette, width: int, *, says_why: bool = False) -> Line:
        """The call's own line. With `says_why`, that of a call which was not carried out has the reason."""
        facts = self._facts(self.result, palette, width, says_why) if self.result else []
        title = [Segment(f"{self.verb} ", palette.strong), Segment(self.subject, palette.text)]
        if self.undoing.is_whole:
            title = [Segment(text, palette.muted + Style(strike=True)) for text, _, _ in title]
        return clip([*clip([self._sign(palette), *title], max(20, width - width_of(facts))), *facts], width)

    def _has_failed(self, result: ToolResult) -> bool:
        return not result.ok and (self.ran or result.status == "failed")

    def _sign(self, palette: Palette) -> Segment:
        if self.result is None:
            return Segment("● " if self.running else "○ ", palette.accent)
        if self.undoing.state:
            return Segment("↺ ", palette.warning)
        if self.result.ok:
            return Segment("✓ ", palette.success)
        if self._has_failed(self.result):
            return Segment("✗ ", palette.error)
        return Segment("⊘ ", palette.warning)

    def _facts(self, result: ToolResult, palette: Palette, width: int, says_why: bool) -> Line:
        """The summary and the verdict, which follow the subject."""
        if self.undoing.state:
            return [Segment(" · ", palette.muted), Segment(self.undoing.state, palette.warning)]
        facts = []
        # The tick already says "exit 0".
        summary = one_line(result.summary.removeprefix("exit 0").removeprefix(" · "), max(20, width // 2))
        if summary and (self.ran or says_why):
            facts.append(Segment(f" · {summary}", palette.error if self._has_failed(result) else palette.muted))
        if result.verdict:
            styles = {"verified": palette.success, "unverified": palette.warning, "failed": palette.error}
            facts += [Segment(" · ", palette.muted), Segment(result.verdict.state, styles[result.verdict.state])]
        if result.cut:
            facts += [Segment(" · cut for the model, whole in ", palette.muted), _evidence_link(result, palette)]
        return facts

    def _refusal(self, result: ToolResult, palette: Palette, width: int) -> list[Line]:
        """Why the call was not carried out."""
        if self.ran or not result.summary:
            return []
        style = palette.error if result.status == "failed" else palette.warning
        return wrap([Segment(one_line(result.summary, _SUMMARY_CHARACTERS), style)], width)

    def _excerpt(self, result: ToolResult, palette: Palette, width: int) -> list[Line]:
        """What shows below a closed call: the end of a command's output, or the start of a diff."""
        if self.call.name == "shell" and not self.only_read:
            return _tail(self.printed, palette, width, _TAIL_LINES)
        rows = result.diff.split("\n") if self.call.name != "delete" else []
        lines = draw_diff("\n".join(rows[: _DIFF_LINES + 1]), self.subject, palette, width)
        if len(rows) > _DIFF_LINES + 1 or len(lines) > 2 * _DIFF_LINES:
            return [*lines[: 2 * _DIFF_LINES], clip([Segment("… a click shows more", palette.muted)], width)]
        return lines

    def _opened(self, palette: Palette, width: int) -> list[Line]:
        """What shows below an open call: its arguments, policy's decision, and its result."""

        def fact(label: str, text: str) -> list[Line]:
            rows = []
            for row in reveal(text).expandtabs(4).split("\n"):
                rows += hard_wrap([Segment(row, palette.text)], width - _LABEL_WIDTH)
            name = one_line(ascii(label)[1:-1], _LABEL_WIDTH - 1)  # in ASCII, each character takes one cell
            return indent(rows, [Segment(name.ljust(_LABEL_WIDTH), palette.muted)])

        lines: list[Line] = []
        result = self.result
        for name, value in self.call.arguments.items():
            if not (result and result.diff and name in _ARGUMENTS_IN_DIFF):
                text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
                lines += fact(name, text[:_ARGUMENT_CHARACTERS])[:_OPEN_LINES]
        if self.decided:
            lines += fact("policy", f"{self.decided.decision}: {self.decided.reason}")
        if result:
            diff = draw_diff(result.diff, self.subject, palette, width)
            lines += diff or _marked_tail(result.content, palette, width)
            if result.verdict:
                lines += fact(result.verdict.state, result.verdict.detail)
            label = Segment("evidence".ljust(_LABEL_WIDTH), palette.muted)
            lines.append([label, _evidence_link(result, palette), Segment(" has all of it", palette.text)])
        if self.effect:
            lines.append(
                [Segment("ledger".ljust(_LABEL_WIDTH), palette.muted), link(self.effect, self.effect, palette)]
            )
        return lines


def _evidence_link(result: ToolResult, palette: Palette) -> Segment:
    return link(result.evidence, result.evidence, palette)


def _tail(output: str, palette: Palette, width: int, most: int) -> list[Line]:
    """The last `most` lines of some output that are not blank."""
    rows = [row.expandtabs(4) for row in sanitise(output[-400 * most :]).split("\n") if row.strip()]
    return [clip([Segment(row, palette.muted)], width) for row in rows[-most:]]


def _marked_tail(output: str, palette: Palette, width: int) -> list[Line]:
    """The end of a result, below a mark if there is more of it."""
    lines = _tail(output, palette, width, _OPEN_LINES + 1)
    if len(lines) > _OPEN_LINES:
        lines[0] = clip([Segment("… earlier lines are in its evidence", palette.muted + Style(italic=True))], width)
    return lines


def draw_reads(rows: list[CallRow], palette: Palette, width: int) -> list[Line]:
    """The one line that stands for several reads in a row."""
    phrases = []
    for name, number in Counter(row.call.name for row in rows).items():
        phrase, noun = _READS[name]
        phrases.append(phrase.format(count(number, noun)))
    said = ", ".join(phrases)
    names = ", ".join(dict.fromkeys(row.subject for row in rows[:20]))
    title = [
        Segment("▸ ", palette.success),
        Segment(said.capitalize(), palette.strong),
        Segment(f" · {names}", palette.muted),
    ]
    return [clip(title, width)]
