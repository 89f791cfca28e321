"""A plan as text: writing one, and reading one as people write it in Markdown."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from msgspec import structs

from agent_tui._features.plans.graph import PlanStep, checked
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.text import one_line

_FRONT_MATTER = re.compile(r"\A---\n\w+:(?s:.*?)\n---\n")
_FENCE = re.compile(r"\s*(```|~~~)")
_HEADING = re.compile(r"#{1,6}\s+(.*)|\*\*([^*]+)\*\*:?|(\w[\w ]{0,40}):")
_NUMBERED = re.compile(r"(?i)(?:[-*+] )?(?:\[(?P<tick>[ x])\] )?(?:\*\*)?(?:step )?(?P<id>\d{1,4})[.):](?:\*\*)?\s+")
_STEP_HEADING = re.compile(r"(?i)(?P<level>#{1,6})\s+(?:\*\*)?(?P<word>\w+ )?(?P<id>\d{1,4})(?:[.):]| [–—-])\s+")
_BULLET = re.compile(r"(?i)[-*+]\s+")
_TICK = re.compile(r"(?i)\[([ x])\]\s+")
_OF_STEPS = re.compile(r"(?i)\b(?:steps?|tasks?|to-? ?dos?|phase|stage|checklist|implementation)\b|^(?:the )?plan$")
_OF_CONTEXT = re.compile(
    r"(?i)\W*(?:\w+[ -]){0,2}(?:risks?|notes?|goals?|background|context|questions|scope|assumptions|constraints"
    r"|requirements|criteria|references|alternatives|overview|summary)\W*$"
)
_FIRST = r":? (?:steps? )?#?\d+"
_NEEDS = rf"(?:after|depends on|needs|requires){_FIRST}(?:(?:[ ,;&#]|and|step)+\d+)*"
_AFTER = re.compile(rf"(?i)(?:[(\[]|[,;–—-] |(?<=\.) |\A)({_NEEDS})[)\]]?\.?\s*\Z")
"""The end of a line that names the steps before this one, such as "(after 1, 2)" or "- needs step 3"."""
_MISPLACED = re.compile(rf"(?i)[(\[](?:{_NEEDS}|(?:after|depends on){_FIRST}[^)\]]*)[)\]]")
"""The like in another place or form. It is refused, since to ignore it would let the step start too early."""
_AT_ONCE = re.compile(r"(?i)\((?:in parallel|independent)\)\.?\s*\Z")
_CHECK = re.compile(r"(?i)(?:\(|\A)(?:check|verify): *(`+) ?(.+?) ?\1\)?\.?(?=\s|\Z)")


@dataclass(frozen=True)
class WrittenPlan:
    """What a plan's text holds. `notes` are its other sections, and `ticked` the ids of steps marked as done."""

    goal: str
    steps: tuple[PlanStep, ...]
    notes: str = ""
    ticked: tuple[str, ...] = ()


@dataclass
class _Item:
    """An item of a list, or a numbered heading, with the positions of its lines."""

    id: str
    title: str
    section: str
    tick: str = ""
    """What its box holds, if it has one."""
    span: list[int] = field(default_factory=list)


def as_text(steps: Sequence[PlanStep], *, with_details: bool = False) -> str:
    """Write steps as the lines that `read_plan` reads."""
    names_an_order = any(step.after for step in steps)
    lines: list[str] = []
    for step in steps:
        line = f"{step.id}. {step.action}"
        if step.check:
            line += f" (check: `` {step.check} ``)" if "`" in step.check else f" (check: `{step.check}`)"
        if step.after:
            line += f" (after {', '.join(step.after)})"
        elif lines and not names_an_order:
            line += " (in parallel)"
        lines.append(line)
        if with_details and step.details:
            lines += ["", textwrap.indent(step.details, "   ")]
    return "\n".join(lines)


def read_plan(text: str) -> WrittenPlan:
    """Read a plan, or raise `UsageError`. Where no step names those before it, each comes after the last."""
    spaced = text.replace("\xa0", " ").expandtabs(4)  # no-break spaces come with text pasted from a web page
    trimmed = "".join(f"{line.rstrip()}\n" for line in spaced.splitlines())
    lines = _FRONT_MATTER.sub("", trimmed).splitlines()
    code = _fenced(lines)
    items = _find_steps(lines, code)
    for number, item in enumerate(items, 1):
        item.id = item.id or str(number)
    read = [_read_step(item, lines, code) for item in items]
    steps = [step for step, _ in read]
    if not any(step.after for step in steps):
        steps = _in_sequence(steps, [is_parallel for _, is_parallel in read])
    valid = checked(steps)

    used = {position for item in items for position in item.span}
    opening = _opening(lines[: items[0].span[0]])
    rest = (line for position, line in enumerate(lines) if position not in used and position >= opening)
    notes = re.sub(r"\n{3,}", "\n\n", "\n".join(rest)).strip()
    goal = " ".join(line.strip(" #") for line in lines[:opening] if line.strip(" #=-"))
    ticked = tuple(step.id for step, item in zip(valid, items, strict=True) if item.tick.strip())
    return WrittenPlan(goal, valid, notes, ticked)


def _in_sequence(steps: list[PlanStep], are_parallel: list[bool]) -> list[PlanStep]:
    """Have each step wait for the one above it, unless it is marked as parallel."""
    if len({step.id for step in steps}) < len(steps):  # Markdown lets every item be "1."
        steps = [structs.replace(step, id=str(number)) for number, step in enumerate(steps, 1)]
    ordered: list[PlanStep] = []
    for step, is_parallel in zip(steps, are_parallel, strict=True):
        after = (ordered[-1].id,) if ordered and not is_parallel else ()
        ordered.append(structs.replace(step, after=after))
    return ordered


def _opening(above: list[str]) -> int:
    """Count the lines above the steps that make the goal: the first heading or paragraph."""
    has_text = False
    for position, line in enumerate(above):
        if has_text and (not line or line.startswith("#")):
            return position
        has_text = has_text or bool(line)
    return len(above)


def _fenced(lines: list[str]) -> set[int]:
    """Find the positions of the lines that are in a block of code."""
    code = set()
    opened = ""
    for position, line in enumerate(lines):
        fence = _FENCE.match(line)
        if opened or fence:
            code.add(position)
        if fence and opened in ("", fence[1]):
            opened = "" if opened else fence[1]
    return code


def _find_steps(lines: list[str], code: set[int]) -> list[_Item]:
    """Take numbered headings for the steps, or else a numbered list, or else bullets."""
    if headings := _numbered_headings(lines, code):
        return headings
    numbered = _list_items(lines, code, _NUMBERED)
    bullets = _list_items(lines, code, _BULLET)
    kinds = [numbered, bullets]
    if bullets and numbered and bullets[0].tick and bullets[0].span < numbered[0].span:
        kinds.reverse()
    for is_wanted in (_OF_STEPS.search, lambda section: not _OF_CONTEXT.match(section)):
        for items in kinds:
            if first := next((item for item in items if is_wanted(item.section)), None):
                return _with_sequels(items[items.index(first) :])
    return numbered


def _with_sequels(items: list[_Item]) -> list[_Item]:
    """Keep the first list, and those that go on from it: by their numbers, or under a heading such as "Phase 2"."""
    kept = items[:1]
    for previous, item in pairwise(items):
        last = kept[-1]
        counts_on = not item.id or int(item.id) == int(last.id) + 1
        is_next = previous is last and counts_on and not _OF_CONTEXT.match(item.section)
        is_alike = item.section.split()[:1] == last.section.split()[:1]
        if is_next or is_alike or _OF_STEPS.search(item.section):
            kept.append(item)
    return kept


def _numbered_headings(lines: list[str], code: set[int]) -> list[_Item]:
    items: list[_Item] = []
    level = 0
    is_open = False
    for position, line in enumerate(lines):
        depth = 0 if position in code else len(line) - len(line.lstrip("#"))
        found = _STEP_HEADING.match(line) if depth else None
        title = line[found.end() :] if found else ""
        if found and depth == (level or depth) and not _OF_CONTEXT.match(title):
            if _OF_STEPS.fullmatch(title):  # the sections are numbered, and this one has the list
                return []
            level = depth
            is_open = True
            items.append(_Item(found["id"], title, ""))
        elif 0 < depth <= level:
            is_open = False
        if is_open:
            items[-1].span.append(position)
    return items if len(items) > 1 or not _list_items(lines, code, _NUMBERED) else []


def _list_items(lines: list[str], code: set[int], marker: re.Pattern[str]) -> list[_Item]:
    """Find the outermost items that start with this marker. An item has all that is indented below it."""
    items: list[_Item] = []
    section = ""
    margin: int | None = None  # that of the item which is open
    for position, line in enumerate(lines):
        bare = line.lstrip()
        indent = len(line) - len(bare)
        is_inside = margin is not None and (not line or position in code or indent > margin + 1)
        if not is_inside and position not in code:
            if found := marker.match(bare):
                margin = indent
                items.append(_item(bare[found.end() :], found, section))
            elif heading := _HEADING.fullmatch(bare):
                margin = None
                section = heading[heading.lastindex or 0].strip()
            elif not lines[position - 1]:
                margin = None
        if margin is not None:
            items[-1].span.append(position)
    return items


def _item(title: str, marker: re.Match[str], section: str) -> _Item:
    tick = marker.groupdict().get("tick") or ""
    if box := _TICK.match(title):
        tick = box[1]
        title = title[box.end() :]
    return _Item(marker.groupdict().get("id", ""), title, section, tick)


def _read_step(item: _Item, lines: list[str], code: set[int]) -> tuple[PlanStep, bool]:
    """Make a step of an item. Also says whether it is marked as waiting for none."""
    below = item.span[1:]
    action = item.title
    marks = _Marks()
    while below and lines[below[0]] and below[0] not in code and not _starts_a_block(lines[below[0]].strip()):
        action = f"{marks.taken_from(action)} {lines[below.pop(0)].strip()}"
    action = marks.taken_from(action.replace("**", "") if action.count("**") % 2 else action)
    details = []
    for position in below:
        bare = _BULLET.sub("", lines[position].replace("**", "").strip(), count=1)
        if position in code or not bare or marks.taken_from(bare):
            details.append(lines[position])
    if misplaced := _MISPLACED.search(action):
        raise UsageError(f"Step {item.id} has {one_line(misplaced[0], 40)}. Write it last, like this: (after 1, 2)")
    after = tuple(dict.fromkeys(marks.after))
    text = textwrap.dedent("\n".join(details)).strip("\n")
    return PlanStep(item.id, action, after, check=marks.check, details=text), marks.is_at_once


def _starts_a_block(line: str) -> bool:
    return any(pattern.match(line.replace("**", "")) for pattern in (_BULLET, _NUMBERED, _CHECK, _AFTER))


@dataclass
class _Marks:
    """What the lines of a step say of its order and its check."""

    after: list[str] = field(default_factory=list)
    check: str = ""
    is_at_once: bool = False

    def taken_from(self, line: str) -> str:
        """Take note of a line's marks, and return the rest of it."""
        if check := _CHECK.search(line):
            self.check = f"{self.check} && {check[2]}" if self.check else check[2]
            line = line[: check.start()].rstrip() + line[check.end() :]
        if after := _AFTER.search(line):
            self.after += re.findall(r"\d+", after[1])
            line = line[: after.start()]
        elif at_once := _AT_ONCE.search(line):
            self.is_at_once = True
            line = line[: at_once.start()]
        return line.strip()
