"""Taking secrets out of text: by known value, by shape and by field name.

Redaction is idempotent and keeps the number of lines.
"""

import copy
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePath

from agent_tui._protocol.effects import ShellLine
from agent_tui._protocol.text import strip_controls
from agent_tui._store.secret_fields import SECRET_NAME, SHORTEST_SECRET, Kind, named_secrets
from agent_tui._store.secret_files import is_secret_file, mask_values, secret_values, unquoted
from agent_tui._store.secret_shapes import Span, lowered, shaped_secrets
from agent_tui._store.secret_values import MARKER, is_placeholder, looks_random

_CONFIG_SUFFIXES = {".yaml", ".yml", ".ini", ".cfg", ".conf", ".cnf", ".properties"}
_SCRIPT_SUFFIXES = {".bat", ".cmd", ".ps1", ".mk", ".fish", ".ksh", ".dockerfile"}
_OUTPUT_SUFFIXES = {"", ".txt", ".log", ".md", ".sh", ".bash", ".zsh", ".out", ".csv", ".http", ".har", ".service"}
_IN_DIFF = re.compile(r"^([+-](?:export )?(\w+)=)([^\r\n]+)", re.MULTILINE)
_SHORTEST_KNOWN = 8


@dataclass
class _Learnt:
    """What a redactor knows of the secrets around it. Threads read it, so each field is replaced and never changed."""

    values: dict[str, bool] = field(default_factory=dict)
    """Known secrets, the longest first, since one may hold another. True for a key that is never shown."""
    lines: dict[str, tuple[str, str]] = field(default_factory=dict)
    """For each line of the secret files, the longest first: its masked form, and its value."""
    names: frozenset[str] = frozenset()
    """The variables whose values the secret files hide."""
    shown: frozenset[str] = frozenset()
    """The secret files that the user's setting has opened."""


class Redactor:
    """Hides secrets in text, and remembers the values that it has learnt from keys, the environment and files."""

    def __init__(self, keys: Iterable[str] = (), show_secret_files: bool = False) -> None:
        self._show_secret_files = show_secret_files
        self._learnt = _Learnt()
        self._is_spared: Callable[[str], bool] = lambda _: False
        self.learn(keys)

    def sparing(self, is_spared: Callable[[str], bool]) -> "Redactor":
        """A redactor that learns with this one, but shows some values. It still hides all that `learn` was given."""
        other = copy.copy(self)
        other._is_spared = is_spared  # noqa: SLF001 (one of its own class)
        return other

    def learn(self, values: Iterable[str]) -> None:
        """Hide these wherever they appear. Very short ones would match ordinary text, so are left to other rules."""
        self._learn(values, always=True)

    def _learn(self, values: Iterable[str], *, always: bool) -> None:
        known = dict(self._learnt.values)
        for value in values:
            if len(value) >= _SHORTEST_KNOWN and value not in MARKER:
                known[value] = always or known.get(value, False)
        self._learnt.values = dict(sorted(known.items(), key=lambda item: -len(item[0])))

    def learn_environment(self, environment: Mapping[str, str]) -> None:
        self.learn(value for name, value in environment.items() if _is_telling(name, value))

    def learn_file(self, text: str) -> None:
        """Hide a secret file's lines when a command prints them, and its telling values anywhere."""
        learnt = self._learnt
        if self._show_secret_files:
            learnt.shown |= {text}
            return
        fields = [(shown, name, value) for shown, name, value in secret_values(text) if value]
        lines = dict(learnt.lines)
        for shown, _, value in fields:
            if shown or len(value) >= SHORTEST_SECRET:
                lines[(shown + value).strip()] = (shown.lstrip() + MARKER, unquoted(value))
        learnt.lines = dict(sorted(lines.items(), key=lambda item: -len(item[0])))
        learnt.names |= {name for _, name, _ in fields if name.isupper()}
        bare = [(name, unquoted(value)) for _, name, value in fields]
        self._learn((value for name, value in bare if _is_telling(name, value) or looks_random(value)), always=False)

    def hides(self, path: PurePath) -> bool:
        """Whether the values in this file are hidden, but for plain settings."""
        return not self._show_secret_files and is_secret_file(path)

    def file(self, text: str, path: PurePath) -> str:
        """Redact text that is known to come from one file."""
        if self.hides(path):
            return self.text(mask_values(text, self._is_spared), "config")
        if is_secret_file(path):
            self.learn_file(text)
        return self.text(text, _kind_of(path))

    def for_line(self, line: ShellLine) -> Callable[[str], str]:
        """How to redact what a shell line prints. One that only shows files is treated as those files would be."""
        files = [path for part in line.parts for path in part.reads]
        shows_files = line.only_reads and not line.inputs and all(part.reads for part in line.parts[:1])
        if not (shows_files and files and all(path.is_file() and not is_secret_file(path) for path in files)):
            return self.output
        kind: Kind = "config" if "config" in map(_kind_of, files) else "output"
        return lambda text: self.text(_without_controls(text), kind)

    def output(self, text: str) -> str:
        """Redact what a command printed."""
        text = _without_controls(text)
        for line, (masked, value) in self._learnt.lines.items():
            if line in text and not self._is_spared(value):
                text = re.sub(rf"(?<![A-Za-z_]){re.escape(line)}(?!\w)", masked.replace("\\", r"\\"), text)
        if self._learnt.names and ("\n+" in text or "\n-" in text or text.startswith(("+", "-"))):
            text = _IN_DIFF.sub(self._masked_in_diff, text)
        return self.text(text, "output")

    def _masked_in_diff(self, match: re.Match[str]) -> str:
        """A diff of a secret file has values that the file no longer holds."""
        start, name, value = match.groups()
        if name not in self._learnt.names or is_placeholder(value) or self._is_spared(unquoted(value)):
            return match[0]
        return start + MARKER

    def text(self, text: str, kind: Kind = "code") -> str:
        """Redact any text, by known value, and then by shape and by field name."""
        for value, always in self._learnt.values.items():
            if value in text and (always or not self._is_spared(value)):
                text = text.replace(value, MARKER + "\n" * value.count("\n"))
        lower = lowered(text)
        found = [*shaped_secrets(text, lower), *named_secrets(text, lower, kind)]
        return _blanked(text, [span for span in found if not self._may_show(text[slice(*span)].strip())])

    def _may_show(self, value: str) -> bool:
        return self._is_spared(value) or any(value in file for file in self._learnt.shown)


def _blanked(text: str, spans: list[Span]) -> str:
    """The text with a marker in place of each line of these spans. Spans that overlap count as one."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    pieces = []
    position = 0
    for start, end in merged:
        pieces += [text[position:start], re.sub(r"[^\r\n]+", MARKER, text[start:end])]
        position = end
    return "".join([*pieces, text[position:]])


def _kind_of(path: PurePath) -> Kind:
    suffix = path.suffix.lower()
    if suffix in _CONFIG_SUFFIXES:
        return "config"
    if suffix in _OUTPUT_SUFFIXES or suffix in _SCRIPT_SUFFIXES:
        return "output"
    return "code"


def _without_controls(text: str) -> str:
    """Remove colour codes, since one in the middle of a secret would hide its shape. Binary output stays as it is."""
    return text if "\0" in text else strip_controls(text)


def _is_telling(name: str, value: str) -> bool:
    """Whether a field's value is secret, and odd enough that finding it elsewhere is no accident."""
    if not SECRET_NAME.search(name):
        # A variable such as CACHE_KEY often holds a name, like "user-list".
        holds_a_name = re.fullmatch(r"[a-z]+(?:[_.:-][a-z]+)+", value)
        if holds_a_name or not name.upper().endswith("_KEY"):
            return False
    if is_placeholder(value):
        return False
    return len(value) >= 16 or not value.isalpha()
