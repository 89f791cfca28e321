"""Links in an answer: ids such as `e3`, and `path:line`. A link's target travels in the style of its text."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from rich.segment import Segment
from rich.style import Style

from agent_tui._frontends.shared.layout import Line
from agent_tui._frontends.shared.theme import Palette
from agent_tui._protocol.changes import worth_naming
from agent_tui._protocol.events import Delegated, EffectRecorded, Event, Reverted, ToolResult

DEAD = " (not found)"
_LINK = re.compile(
    r"(?<![\w./:=#$@~+-])(?:(?P<id>[ejca][1-9]\d{0,8})(?::(?P<at>\d{1,9})(?:-\d+)?)?(?![\w(/=-]|\.\w)"
    r"|(?P<path>[\w./@~+-]{0,300}[^\W\d][\w-]{0,40}):(?P<line>\d{1,9})(?:[-:]\d+)?(?![\w/]|\.\d))"
)
_MAY_HOLD_LINK = re.compile(r"[ejca:]\d")
_HOST = re.compile(r"[\w.@-]+\.(?:com|org|net|io|dev|app|ai|edu|gov|local|localhost|internal|test|example)")
_COUNTED_BYTES = 4_000_000
_KNOWN_FILES = 5000


class Span(NamedTuple):
    """The characters of a line that are one link."""

    start: int
    end: int
    target: str


@lru_cache(maxsize=256)
def carrying(kind: str, target: str) -> Style:
    """A style that tags text with a target, for `spans` to find."""
    return Style(meta={kind: target})


def link(text: str, target: str, palette: Palette) -> Segment:
    return Segment(text, palette.accent + Style(underline=True) + carrying("link", target))


def running(action: str) -> Style:
    """A style for text on which a click runs one of the screen's actions."""
    return carrying("action", action)


def button(key: str, label: str, action: str, palette: Palette) -> Line:
    """A key's hint, which can be clicked."""
    return [Segment(key, palette.key + running(action)), Segment(f" {label}", palette.muted + running(action))]


def spans(line: Line, kind: str = "link") -> Iterator[Span]:
    """The links of a line, or what is tagged with another kind of target."""
    start = 0
    for text, style, _ in line:
        target = style.meta.get(kind) if style else None
        if target:
            yield Span(start, start + len(text), target)
        start += len(text)


class Links:
    """Knows what a session's links can point to. Without a `folder`, it takes no path for a link."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._last: dict[str, int] = {}
        """The highest id, for each letter that one starts with."""
        self._files: dict[str, None] = {}
        """The files that the model has lately read or changed, which it may name by their ends."""
        self._lengths: dict[str, int | None] = {}

    def apply(self, event: Event) -> None:
        match event:
            case Delegated():
                self._note_id(event.agent)
                self.apply(event.record)
            case ToolResult():
                self._note_id(event.evidence)
                self._note_id(event.command.job if event.command else "")
                self._note_files([name for name, _ in event.seen])
            case EffectRecorded():
                self._note_id(event.effect)
                self._note_files([change.path for change in worth_naming(event.changes[:_KNOWN_FILES])])
            case Reverted():
                self._lengths.clear()

    def _note_id(self, name: str) -> None:
        if name[1:].isdecimal():
            self._last[name[0]] = max(self._last.get(name[0], 0), int(name[1:]))

    def _note_files(self, names: list[str]) -> None:
        self._lengths.clear()
        self._files |= dict.fromkeys(names)
        while len(self._files) > _KNOWN_FILES:
            del self._files[next(iter(self._files))]

    def marked(self, text: str, style: Style, palette: Palette, *, is_code: bool = False) -> Line:
        """Text with its links styled, and its dead ones marked. Code is a link only as a whole."""
        if not _MAY_HOLD_LINK.search(text):
            return [Segment(text, style)]
        line: Line = []
        end = 0
        for match, target in self._found(text):
            if is_code and match[0] != text:
                continue
            line.append(Segment(text[end : match.start()], style))
            if target:
                line.append(link(match[0], target, palette))
            else:
                line += [Segment(match[0], palette.error + Style(strike=True)), Segment(DEAD, palette.error)]
            end = match.end()
        return [*line, Segment(text[end:], style)]

    def dead(self, text: str) -> list[str]:
        """What a text cites that is not there."""
        return list(dict.fromkeys(match[0] for match, target in self._found(text) if not target))

    def _found(self, text: str) -> Iterator[tuple[re.Match[str], str]]:
        """Each citation with its target, which is empty if it points to nothing."""
        for match in _LINK.finditer(text):
            target = self._id_target(match) if match["id"] else self._path_target(match)
            if target is not None:
                yield match, target

    def _id_target(self, match: re.Match[str]) -> str | None:
        name = match["id"]
        if int(name[1:]) <= self._last.get(name[0], 0):
            return f"{name}:{match['at']}" if match["at"] else name
        # `a1` or `c3` is likelier a variable, unless it is in brackets or the session has such ids.
        is_cited = match.string.endswith(("[", " ("), 0, match.start())
        return "" if is_cited or name[0] == "e" or name[0] in self._last else None

    def _path_target(self, match: re.Match[str]) -> str | None:
        if self._folder is None:
            return None
        name = match["path"]
        longer = [each for each in self._files if each.endswith(f"/{name}")]
        for path in (name, *reversed(longer)):
            length = self._length(self._folder, path)
            if length is not None:
                return f"{path}:{match['line']}" if 0 < int(match["line"]) <= length else ""
        has_extension = re.search(r"\w\.[^\W\d]\w*$", name)
        return "" if has_extension and not _HOST.fullmatch(name) else None

    def _length(self, folder: Path, name: str) -> int | None:
        """The most lines that a file can have, or None if there is none."""
        if name not in self._lengths:
            self._lengths[name] = None
            with suppress(OSError, RuntimeError):
                path = folder / Path(name).expanduser()
                if path.is_file():
                    size = path.stat().st_size
                    self._lengths[name] = size if size > _COUNTED_BYTES else len(path.read_bytes().splitlines())
        return self._lengths[name]
