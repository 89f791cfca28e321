"""Wording what an undo or redo did."""

from bisect import insort
from collections import defaultdict
from dataclasses import dataclass

from agent_tui._ledger.effect_index import ALREADY, NOT_DONE
from agent_tui._protocol.changes import in_git, is_cache
from agent_tui._protocol.effects import ABSENT, Change, RevertStep
from agent_tui._protocol.events import RevertReported
from agent_tui._protocol.generated import generated
from agent_tui._protocol.text import count, one_line

_SHOWN = 40
_NAMED_EFFECTS = 6
_NAMED_IN_GENERATED = 3
_LONGEST_PATH = 4096

Line = tuple[bool, str]
"""Whether a path went back, and the words that say what became of it."""


@dataclass(frozen=True)
class Report:
    """What an undo or redo did, step by step. `clashes` are what force would do to the paths that conflict."""

    direction: str
    steps: tuple[RevertStep, ...]
    clashes: tuple[Change, ...] = ()
    hunks: tuple[str, ...] = ()
    """The effects that had taken a hunk back, and that this has reversed."""

    @property
    def complete(self) -> bool:
        return not any(step.outcome in NOT_DONE for step in self.steps)

    @property
    def conflicts(self) -> list[RevertStep]:
        return [step for step in self.steps if step.outcome == "conflict"]

    @property
    def headline(self) -> str:
        done = list(dict.fromkeys(step.effect for step in self.steps if step.change and step.detail != ALREADY))
        if not done and self.steps and all(step.detail == ALREADY for step in self.steps):
            return f"Nothing had to be {self.direction}ne."
        if not done:
            return f"Nothing was {self.direction}ne." if self.steps else f"Nothing to {self.direction}."
        if self.complete and set(done) <= set(self.hunks):
            return f"Brought back {count(len(done), 'hunk')}."
        names = ", ".join(done) if len(done) <= _NAMED_EFFECTS else count(len(done), "change")
        past = "Undid" if self.direction == "undo" else "Redid"
        return f"{past} {names}." if self.complete else f"{past} {names}, but not everything."

    def lines(self, limit: int | None = _SHOWN) -> list[Line]:
        """A line for each path. Those that were left come first.

        Past the limit, the paths that fared alike are counted by folder, starting with the largest folders.
        """
        steps = sorted(self._worth_a_line(), key=_place)
        lines = {(step.outcome not in NOT_DONE, _line(step)): step for step in steps}
        if limit is None:
            return list(lines)
        shortened = _generated_by_folder(lines)
        if len(shortened) <= limit:
            return shortened
        summary = _by_folder(lines, min(limit, _SHOWN))
        if len(summary) <= limit:
            return summary
        return [*summary[:limit], (summary[limit][0], f"and {len(summary) - limit:,} more")]

    def _worth_a_line(self) -> list[RevertStep]:
        """The steps, with a git folder's only for what became of it as a whole."""
        by_git: dict[str, list[RevertStep]] = defaultdict(list)
        for step in self.steps:
            by_git[(in_git(step.path) or ("",))[0]].append(step)
        steps = by_git.pop("", [])
        removed = {step.path for step in steps if step.change and step.change.after == ABSENT}
        for git, records in by_git.items():
            if git in removed:
                continue
            altered = [step for step in records if not step.change or step.change.before != step.change.after]
            steps += [step for step in altered if step.detail != ALREADY] or altered
        return steps

    def event(self) -> RevertReported:
        """The event that shows it to the user."""
        return RevertReported(self.headline, tuple(self.lines()), self.complete)

    def text(self, limit: int | None = _SHOWN) -> str:
        return "\n".join([self.headline, *(f"  {line}" for _, line in self.lines(limit))])


def _place(step: RevertStep) -> tuple[bool, bool, bool, str]:
    """Sort key for lines: what was left, then source, then what tools make."""
    return step.outcome not in NOT_DONE, is_cache(step.path), generated(step.path) is not None, step.path


def _generated_by_folder(lines: dict[Line, RevertStep]) -> list[Line]:
    """Count the files of each folder of dependencies or build output, in place of naming them."""
    groups = defaultdict(list)
    for key, step in lines.items():
        made = generated(step.path)
        if made and made.top.endswith("/") and _fate(step) and not is_cache(step.path) and not in_git(step.path):
            groups[made.top, _fate(step), step.detail].append(key)
    texts = {key: key[1] for key in lines}
    for (top, _, _), keys in groups.items():
        files = [key for key in keys if not _is_done_folder(lines[key])]
        if len(files) > _NAMED_IN_GENERATED:
            texts[keys[0]] = _folder_line(lines[keys[0]], top.count("/"), len(files))
            for key in keys[1:]:
                del texts[key]
    return [(went_well, text) for (went_well, _), text in texts.items()]


def _by_folder(lines: dict[Line, RevertStep], limit: int) -> list[Line]:
    """Count files by top folder. Then open one folder after another, the smallest first, while the lines still fit."""
    alone = {key for key, step in lines.items() if in_git(step.path) or is_cache(step.path) or not _fate(step)}
    files = [key for key, step in lines.items() if key not in alone and not _is_done_folder(step)]

    def split(keys: list[Line], depth: int) -> list[tuple[int, list[Line]]]:
        groups = defaultdict(list)
        for key in keys:
            step = lines[key]
            groups[_fate(step), step.detail, *step.path.split("/")[:-1][:depth]].append(key)
        return [(depth, group) for group in groups.values()]

    waiting = split(files or [key for key in lines if key not in alone], 1)
    counted: list[tuple[Line, str]] = []
    waiting.sort(key=lambda group: -len(group[1]))
    while waiting:
        depth, keys = waiting.pop()
        room = limit - len(alone) - len(counted) - len(waiting)
        goes_deeper = any(lines[key].path.count("/") > depth for key in keys)
        parts = split(keys, depth + 1) if goes_deeper else []
        if len(keys) <= max(1, min(room, limit // 4)):
            alone.update(keys)
        elif parts and len(parts) <= max(1, min(room, limit // 8)):
            for part in parts:
                insort(waiting, part, key=lambda group: -len(group[1]))
        else:
            counted.append((keys[0], _folder_line(lines[keys[0]], depth, len(keys))))
    firsts = dict(counted)
    return [(key[0], firsts.get(key, key[1])) for key in lines if key in alone or key in firsts]


def _is_done_folder(step: RevertStep) -> bool:
    return step.change is not None and {step.change.before.kind, step.change.after.kind} == {"dir", "absent"}


def _fate(step: RevertStep) -> str:
    """The word for what became of a path, or nothing where it needs a line of its own."""
    if step.change is None:
        return "" if step.outcome == "permanent" else "left"
    if step.detail == ALREADY or step.change.before == step.change.after:
        return "kept"
    if step.outcome != "restored":
        return "overwrote" if step.outcome == "forced" else "merged"
    return "removed" if step.change.after == ABSENT else "restored"


def _folder_line(step: RevertStep, depth: int, number: int) -> str:
    folder = "/".join(step.path.split("/")[:-1][:depth])
    place = f"{one_line(folder, _LONGEST_PATH)}/" if folder else "./"
    why = "as asked" if step.outcome == "excepted" else step.detail
    return f"{_fate(step)} {count(number, 'file')} in {place}" + (f": {why}" if why else "")


def _line(step: RevertStep) -> str:
    path = one_line(step.path, _LONGEST_PATH)
    inside = in_git(step.path)
    if inside and step.outcome not in ("permanent", "conflict"):
        git = one_line(inside[0], _LONGEST_PATH)
        if step.detail == ALREADY:
            return f"git's records in {git}/ were already as before"
        return f"restored git's records in {git}/" if step.change else f"left {git}/: {step.detail or 'as asked'}"
    if step.outcome in ("restored", "kept") and is_cache(step.path):
        return "restored or kept caches such as __pycache__"
    if step.change and step.change.before == step.change.after and step.outcome != "kept":
        return f"kept {path} as it is now"
    match step.outcome:
        case "permanent":
            return f"permanent {step.effect} {one_line(step.path, 80)}: {step.detail}"
        case "conflict" | "failed":
            return f"left {path}: {step.detail}"
        case "excepted":
            return f"left {path}, as asked"
        case "kept":
            return f"kept {path}/, which holds other files"
    assert step.change
    if "dir" in (step.change.before.kind, step.change.after.kind):
        path += "/"
    is_gone = step.change.after == ABSENT
    if step.detail == ALREADY:
        return f"{path} was already gone" if is_gone else f"{path} was already as before"
    did = f"removed {path}" if is_gone else f"restored {path}"
    if step.detail:
        return f"{did}: {step.detail}"
    if step.outcome == "forced":
        return did + (", saving a copy first" if is_gone else ", saving a copy of what it overwrote")
    return f"{did}, keeping the later edit" if step.outcome == "merged" and not is_gone else did
