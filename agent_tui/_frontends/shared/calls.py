"""Calls in the transcript: one quiet line each, which opens, and one line for a run of reads."""

import json
from collections import Counter
from dataclasses import dataclass

from rich.segment import Segment

from agent_tui._frontends.shared.code import draw_diff
from agent_tui._frontends.shared.layout import Line, clip, fold, indent, spread, width_of, wrap
from agent_tui._frontends.shared.rich_blocks import draw_exhibit
from agent_tui._frontends.shared.theme import Palette
from agent_tui._protocol.blocks import Exhibit
from agent_tui._protocol.events import Decided, ToolCalled, ToolResult
from agent_tui._protocol.text import count, one_line, reveal, sanitise

_INSET = [Segment("    ")]
_DIFF_LINES, _TAIL_LINES, _OPEN_LINES = 14, 4, 30
# A tool's name as it is asked for, under way, and done.
_VERBS = {
    "read_file": ("Read", "Reading", "Read"), "list_files": ("List", "Listing", "Listed"),
    "grep": ("Search for", "Searching for", "Searched for"), "write_file": ("Write", "Writing", "Wrote"),
    "edit_file": ("Edit", "Editing", "Edited"), "delete": ("Delete", "Deleting", "Deleted"),
    "move": ("Move", "Moving", "Moved"), "shell": ("Run", "Running", "Ran"),
    "retrieve": ("Look in", "Looking in", "Looked in"), "job": ("Check job", "Checking job", "Checked job"),
    "stash": ("Stash", "Stashing", "Stash:"), "undo": ("Undo", "Undoing", "Undid"), "show": ("Show", "Asking", "Asked"),
    "describe": ("Look up", "Looking up", "Looked up"), "delegate": ("Delegate", "Delegating", "Delegated"),
    "scan": ("Scan", "Scanning", "Scanned"), "recurse": ("Work through", "Working through", "Worked through"),
    "skill": ("Open skill", "Opening skill", "Opened skill"), "remember": ("Remember", "Remembering", "Remembered"),
    "recall": ("Recall", "Recalling", "Recalled"), "forget": ("Forget", "Forgetting", "Forgot"),
    "defer": ("Defer", "Deferring", "Deferred"), "web_fetch": ("Fetch", "Fetching", "Fetched"),
    "web_search": ("Search the web for", "Searching the web for", "Searched the web for"),
    "browser_open": ("Open", "Opening", "Opened"), "browser_click": ("Click", "Clicking", "Clicked"),
    "browser_type": ("Type into", "Typing into", "Typed into"),
    "browser_select": ("Choose in", "Choosing in", "Chose in"),
}  # fmt: skip
_NOT_DONE = {
    "failed": "Failed", "denied": "Denied", "declined": "Declined", "cancelled": "Stopped", "skipped": "Not run",
    "interrupted": "Interrupted",
}  # fmt: skip
_READS = {
    "read_file": ("read {}", "file"), "grep": ("searched for {}", "pattern"), "list_files": ("listed {}", "folder"),
    "shell": ("ran {}", "reading command"), "retrieve": ("looked in {}", "result"),
}  # fmt: skip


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

    @property
    def subject(self) -> str:
        given = next((value for value in self.call.arguments.values() if isinstance(value, str)), "")
        return one_line(self.decided.subject if self.decided and self.decided.subject else given, 400)

    @property
    def only_read(self) -> bool:
        return bool(
            self.result
            and self.result.ok
            and self.decided
            and self.decided.effect == "read"
            and self.call.name in _READS
        )

    @property
    def shows(self) -> Exhibit | None:
        return self.exhibit if self.exhibit and not self.exhibit.asks and self.result and self.result.ok else None

    @property
    def ran(self) -> bool:
        """A command that exited with an error did run."""
        result = self.result
        failed_itself = result and self.call.name == "shell" and result.summary.startswith(("exit", "killed", "timed"))
        return bool(result and (result.ok or failed_itself))

    @property
    def printed(self) -> str:
        """A command's output without the footer, which is the last line."""
        return self.result.content.rpartition("\n[")[0] if self.result else ""

    @property
    def verb(self) -> str:
        asked, doing, did = _VERBS.get(self.call.name) or (one_line(self.call.name, 64),) * 3
        if self.call.name == "job" and self.call.arguments.get("action") == "stop":
            asked, doing, did = "Job:", "Job:", "Job:"
        if self.result is None:
            return doing if self.running else asked
        return did if self.ran else f"{_NOT_DONE[self.result.status]}: {asked.lower()}"

    def plain(self) -> str:
        if exhibit := self.shows:
            return exhibit.plain()
        result = self.result
        facts = (
            [
                one_line(result.summary, 600).replace(" · ", ", "),
                result.verdict.state if result.verdict else "",
                result.evidence,
            ]
            if result
            else []
        )
        return f"{self.verb} {self.subject}" + (f" ({', '.join(filter(None, facts))})" if facts else "")

    def draw(self, palette: Palette, width: int) -> list[Line]:
        if (exhibit := self.shows) and not self.open:
            return indent(draw_exhibit(exhibit, palette, width - 2), [Segment("  ")])
        result, facts, below = self.result, list[Segment](), list[Line]()
        if result is None:
            sign = Segment("● " if self.running else "○ ", palette.accent)
            below = _tail(self.tail, palette, width - 4, _OPEN_LINES if self.open else _TAIL_LINES)
        elif self.ran:
            sign = Segment("✓ ", palette.success) if result.ok else Segment("✗ ", palette.error)
            summary = one_line(result.summary.removeprefix("exit 0").removeprefix(" · "), max(20, width // 2))
            facts = [Segment(f" · {summary}", palette.muted if result.ok else palette.error)] * bool(summary)
            below = [] if self.open else self._glimpse(result, palette, width - 4)
        else:
            style = palette.error if result.status == "failed" else palette.warning
            sign = Segment("✗ " if result.status == "failed" else "⊘ ", style)
            below = wrap([Segment(one_line(result.summary, 600), style)], width - 4) if result.summary else []
        if result and result.verdict:
            styles = {"verified": palette.success, "unverified": palette.warning, "failed": palette.error}
            facts += [Segment(" · ", palette.muted), Segment(result.verdict.state, styles[result.verdict.state])]
        evidence = [Segment(("cut · " if result.cut else "") + result.evidence, palette.muted)] if result else []
        title = [sign, Segment(f"{self.verb} ", palette.strong), Segment(self.subject, palette.text)]
        title = clip(title, max(20, width - width_of(facts) - width_of(evidence) - 2))
        opened = self._opened(palette, width - 4) if self.open else []
        return [spread(title + facts, evidence, width), *indent(below + opened if result else opened + below, _INSET)]

    def _glimpse(self, result: ToolResult, palette: Palette, width: int) -> list[Line]:
        if self.call.name == "shell" and not self.only_read:
            return _tail(self.printed, palette, width, _TAIL_LINES)
        rows = result.diff.split("\n") if self.call.name != "delete" else []
        lines = draw_diff("\n".join(rows[: _DIFF_LINES + 1]), self.subject, palette, width)
        if len(rows) > _DIFF_LINES + 1 or len(lines) > 2 * _DIFF_LINES:
            return [*lines[: 2 * _DIFF_LINES], clip([Segment("… a click or ctrl+o shows more", palette.muted)], width)]
        return lines

    def _opened(self, palette: Palette, width: int) -> list[Line]:
        def fact(label: str, text: str) -> list[Line]:
            rows = [
                line
                for row in reveal(text).expandtabs(4).split("\n")
                for line in fold([Segment(row, palette.text)], width - 12)
            ]
            return indent(rows, [Segment(f"{one_line(ascii(label)[1:-1], 11):<12}", palette.muted)])

        lines, result = list[Line](), self.result
        for name, value in self.call.arguments.items():
            if not (result and result.diff and name in ("content", "old_string", "new_string")):
                text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
                lines += fact(name, text[:4000])[:_OPEN_LINES]
        lines += fact("policy", f"{self.decided.decision}: {self.decided.reason}") if self.decided else []
        if result:
            lines += draw_diff(result.diff, self.subject, palette, width) or _tail(
                result.content, palette, width, _OPEN_LINES
            )
            lines += fact(result.verdict.state, result.verdict.detail) if result.verdict else []
            lines += fact("evidence", f"/evidence {result.evidence} has all of it")
        return lines


def _tail(output: str, palette: Palette, width: int, most: int) -> list[Line]:
    rows = [row.expandtabs(4) for row in sanitise(output[-400 * most :]).split("\n") if row.strip()]
    return [clip([Segment(row, palette.muted)], width) for row in rows[-most:]]


def draw_reads(rows: list[CallRow], palette: Palette, width: int) -> list[Line]:
    """The receipt of several reads in a row."""
    tools = Counter(row.call.name for row in rows)
    said = ", ".join(_READS[name][0].format(count(number, _READS[name][1])) for name, number in tools.items())
    names = ", ".join(dict.fromkeys(row.subject for row in rows[:20]))
    first, last = (row.result.evidence if row.result else "" for row in (rows[0], rows[-1]))
    title = [
        Segment("▸ ", palette.success),
        Segment(said.capitalize(), palette.strong),
        Segment(f" · {names}", palette.muted),
    ]
    return [spread(title, [Segment(f"{first}–{last}", palette.muted)], width)]
