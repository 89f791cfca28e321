"""Taking secrets out of text: by known value, by value shape and by field name.

Redaction is idempotent and keeps the number of lines.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import PurePath
from typing import Literal

from agent_tui._protocol.effects import ShellLine
from agent_tui._protocol.text import strip_controls
from agent_tui._store.secret_files import MARKER, is_secret_file, mask_values, split_values

Kind = Literal["code", "output", "config"]
"""How to read `name = value` without quotes: in code it is an expression, in config a value, in output either."""

_CONFIG_SUFFIXES = {".yaml", ".yml", ".ini", ".cfg", ".conf", ".cnf", ".properties"}
_SCRIPT_SUFFIXES = {".bat", ".cmd", ".ps1", ".mk", ".fish", ".ksh", ".dockerfile"}
_OUTPUT_SUFFIXES = {"", ".txt", ".log", ".md", ".sh", ".bash", ".zsh", ".out", ".csv", ".http", ".har", ".service"}

# Each shape is only searched for in text that holds one of its hints: a flood of output stays cheap.
_SHAPES = [
    (hints, re.compile(pattern))
    for hints, pattern in [
        (("sk-",), r"(?<![\w-])sk-(?![a-z-]+\d{0,2}(?![\w-]))(?=[\w-]*[0-9A-Z])[\w-]{20,}"),
        (("k_live_", "k_test_", "whsec_"), r"\b(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{16,}"),
        (("ghp_", "gho_", "ghu_", "ghs_", "ghr_"), r"\bgh[pousr]_[A-Za-z0-9]{20,}"),
        (("github_pat_", "glpat-", "pypi-ag"), r"\b(?:github_pat_|glpat-|pypi-Ag)[\w-]{20,}"),
        (("akia", "asia"), r"\b(?:AKIA|ASIA)[0-9A-Z]{16}\b"),
        (("aiza",), r"\bAIza[\w-]{30,}"),
        (("xox",), r"\bxox[abeprs]-[A-Za-z0-9-]{10,}"),
        (("gsk_", "xai-", "hf_", "npm_"), r"\b(?:gsk_|xai-|hf_|npm_)[A-Za-z0-9]{30,}"),
        (("eyj",), r"(?<![\w-])eyJ[\w-]{8,}\.eyJ[\w-]{4,}\.[\w-]{8,}"),
        (("bearer ",), r"(?<=[Bb]earer )(?=[\w.~+/-]*[0-9])[\w.~+/-]{12,}=*"),
        (("authorization",), r"(?i:authorization)[\"']?: [\"']?(?:Basic|Bearer|[Tt]oken) (?P<secret>[\w.~+/-]{12,}=*)"),
        (("</",), r"(?i:<(\w*(?:password|secret|api_?key))>)(?P<secret>[^\s<$\[{][^\s<]{3,200})(?=</\1>)"),
        (
            ("define",),
            r"""define\( ?['"]\w*(?:PASSWORD|SECRET|_KEY|_SALT)['"], ?['"](?P<secret>[^\n\[]\S{3,200}?)['"] ?\)""",
        ),
        (("env ",), r"(?m:^ENV \w*(?:PASSWORD|SECRET|_TOKEN|API_KEY) +(?P<secret>[^\s$=\[]\S{3,200}))"),
        (("://",), r"://[^\s:/@\"']{0,100}:(?P<secret>[^\s/@\"'{$<%\[][^\s/@\"']{0,200})@"),
    ]
]
_PRIVATE_KEY = re.compile(
    r"(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----)"
    r"((?:(?:\\[nr]|\s)+(?:[^\n\\]{0,200}?[:│-])?[+>]?[A-Za-z0-9+/=]{4,}(?=\\[nr]|\r?\n|$)|\r?\n[\w-]+: .*)+)"
)
# Names that always mean a secret. A bare "token" does not: parsers and tokenisers have them too.
_STRONG = (
    r"passw(?:or)?d|passphrase|secret_key_base|secret|(?:api|access|secret|private|signing|encryption|account)[_.-]?key"
)
_STRONG += r"|(?:access|auth|refresh|api|session|bearer|bot)[_.-]?token|credentials?|_pwd|_pass"
_SECRET_NAME = re.compile(rf"(?:{_STRONG}|token)$", re.IGNORECASE)
_STRONG_NAME = re.compile(rf"(?i:{_STRONG})$|[A-Z]_TOKEN$")
_FIELD_HINTS = ("pass", "secret", "key", "token", "credential", "_pwd")
_FIELD = re.compile(
    rf"""(?i:{_STRONG}|token)(?:\\?["'])?\]?(?P<sign>(?:[ ]*:[ ]*\w+)?[ \t]*(?::=|=>|=|:)[ \t]*)"""
    r"""(?:(?P<quote>\\?["'])(?P<quoted>[^\n]{1,500}?)(?P=quote)|(?P<bare>[^\s"'&=](?:[^\s"'&]|&(?![\w.-]+[=;]|&)){0,500}))"""
)
_IN_DIFF = re.compile(r"^([+-](?:export )?(\w+)=)[^\r\n]+", re.MULTILINE)
_NAME_START = re.compile(r"[\w.-]*$")
# Values that stand in for a secret: sample words, variables, templates, paths, versions and type names.
_PLACEHOLDER = re.compile(
    r"(?i:your|example|changeme|change.me|placeholder|x{3}|\*{3}|\.{3})|[<{\[(|]|~?\.{0,2}/|https?://|.*\{.*\}"
    r"|\$\(|\$+(?:[A-Z_\d]+|[a-z_]+\d?|[a-z]+(?:[A-Z][a-z]+)+)\b(?![!@#%^])|%(?:\w+%|\(|[sd]$)|!(?:!?[A-Za-z_]+)$|&[A-Za-z_.]+\W*$"
    r"|[~^>=]*\d+\.\d+\.\d+$"
    r"|(?i:string|str|none|null|nil|true|false|required|optional|include|same-origin|omit|text|hidden|undefined)$"
    r"|[A-Z]+(?:_[A-Z]+)+$"
)
# Values that are code: an attribute, a call, an index, or an identifier of several words.
_EXPRESSION = re.compile(
    r"[A-Za-z_]\w*(?:\.[A-Za-z_]|[(\[<]|[,;:)]+$)|(?:[A-Z][a-z]+\d*){2,}$|[a-z]+\d*(?:_[a-z]+\d*)+$"
)
# Names of things to do with secrets, whose values are labels, routes or other names.
_ABOUT_A_SECRET = re.compile(
    r"(?:^|[._-])(?:(?:reset|forgot|change|confirm|show|hide|enter|generate|existing)[_-]?(?:password|secret)"
    r"|(?:first|second|third|last|next|single|multi|render|compiler?|opt)_pass)$",
    re.IGNORECASE,
)
# The word "password" as a label in a file of translations.
_TRANSLATIONS = {"contraseña", "passwort", "kennwort", "senha", "wachtwoord", "hasło", "lösenord", "пароль", "şifre"}
_SHORTEST_KNOWN = 8
_SHORTEST_SECRET = 4
_LOOK_BEHIND = 60


class Redactor:
    """Hides secrets in text, and remembers the values that it has learnt from keys, the environment and files."""

    def __init__(self, keys: Iterable[str] = (), show_secret_files: bool = False) -> None:
        self._show_secret_files = show_secret_files
        self._values: tuple[str, ...] = ()
        """Known secrets, the longest first, since one may hold another."""
        self._lines: dict[str, str] = {}
        """The masked form of each line of the secret files, the longest first."""
        self._names: frozenset[str] = frozenset()
        """The variables that the secret files set."""
        self._shown: frozenset[str] = frozenset()
        """The secret files that the user's setting has opened."""
        self.learn(keys)

    def learn(self, values: Iterable[str]) -> None:
        """Hide these wherever they appear. Very short ones would match ordinary text, so are left to other rules."""
        known = set(self._values)
        known.update(value for value in values if len(value) >= _SHORTEST_KNOWN and value not in MARKER)
        self._values = tuple(sorted(known, key=len, reverse=True))

    def learn_environment(self, environment: Mapping[str, str]) -> None:
        self.learn(value for name, value in environment.items() if _is_telling(name, value))

    def learn_file(self, text: str) -> None:
        """Hide a secret file's lines when a command prints them, and its telling values anywhere."""
        if self._show_secret_files:
            self._shown |= {text}
            return
        fields = [(shown, name, value) for shown, name, value in split_values(text) if value]
        lines = {
            (shown + value).strip(): shown.lstrip() + MARKER
            for shown, _, value in fields
            if shown or len(value) >= _SHORTEST_SECRET
        }
        self._names |= {name for _, name, _ in fields if name.isupper()}
        self._lines = dict(sorted({**self._lines, **lines}.items(), key=lambda line: -len(line[0])))
        bare = [(name, _unquoted(value)) for _, name, value in fields]
        self.learn(value for name, value in bare if _is_telling(name, value) or _looks_random(value))

    def hides(self, path: PurePath) -> bool:
        """Whether all the values in this file are hidden."""
        return not self._show_secret_files and is_secret_file(path)

    def file(self, text: str, path: PurePath) -> str:
        """Redact text that is known to come from one file."""
        if self.hides(path):
            return self.text(mask_values(text), "config")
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
        for line, masked in self._lines.items():
            if line in text:
                text = re.sub(rf"(?<![A-Za-z_]){re.escape(line)}(?!\w)", masked.replace("\\", r"\\"), text)
        if self._names and "=" in text:  # a diff has values that the file no longer holds
            text = _IN_DIFF.sub(lambda match: match[1] + MARKER if match[2] in self._names else match[0], text)
        return self.text(text, "output")

    def text(self, text: str, kind: Kind = "code") -> str:
        """Redact any text, by known value, then by shape, then by field name."""
        text = self._known(text)
        lower = text.lower()
        if "private key" in lower:
            text = _PRIVATE_KEY.sub(lambda match: self._blank(match, 2), text)
        for hints, shape in _SHAPES:
            if any(hint in lower for hint in hints):
                text = shape.sub(lambda match: self._blank(match, "secret" if match.lastgroup else 0), text)
        if any(hint in lower for hint in _FIELD_HINTS):
            text = _FIELD.sub(lambda match: self._blank(match, _secret_group(match, kind)), text)
        return text

    def _blank(self, match: re.Match[str], group: str | int | None) -> str:
        """The match, with a marker in place of each line of `group`."""
        if group is None or any(match[group].strip() in text for text in self._shown):
            return match[0]
        before = match.string[match.start() : match.start(group)]
        after = match.string[match.end(group) : match.end()]
        return before + re.sub(r"[^\r\n]+", MARKER, match[group]) + after

    def _known(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, MARKER + "\n" * value.count("\n"))
        return text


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


def _unquoted(value: str) -> str:
    """A field's value without its quotes, and without a comment after it."""
    return re.sub(r"""^(["'])(.*)\1.*|\s+#.*""", r"\2", value)


def _looks_random(value: str) -> bool:
    """Whether a value is one long word that keeps switching between letters and digits."""
    if len(value) < 20 or not re.fullmatch(r"[\w+/=-]+", value):
        return False
    return len(re.findall(r"[A-Za-z]\d|\d[A-Za-z]", value)) >= 3


def _is_telling(name: str, value: str) -> bool:
    """Whether a field's value is secret, and odd enough that finding it elsewhere is no accident."""
    if not _SECRET_NAME.search(name):
        # A variable such as CACHE_KEY often holds a name, like "user-list".
        holds_a_name = re.fullmatch(r"[a-z]+(?:[_.:-][a-z]+)+", value)
        if holds_a_name or not name.upper().endswith("_KEY"):
            return False
    if _PLACEHOLDER.match(value):
        return False
    return len(value) >= 16 or not value.isalpha()


def _echoes(name: str, value: str) -> bool:
    """Whether a value only repeats its field's name, as in `API_KEY = "x-api-key"`."""
    name_letters = re.sub(r"[\W\d_]", "", name).lower()
    value_letters = re.sub(r"[\W\d_]", "", value).lower()
    if not value_letters or re.search(r"\d{2}", value):
        return False
    return value_letters.removeprefix("x") in name_letters


def _secret_group(match: re.Match[str], kind: Kind) -> str | None:
    """The group that holds a field's value, if that is a secret."""
    group = "quoted" if match["quote"] else "bare"
    value = match[group]
    start = match.start()
    before = match.string[max(0, start - _LOOK_BEHIND) : start]
    # The pattern matches only the end of the field's name.
    lead = _NAME_START.search(before)
    name = (lead[0] if lead else "") + match.string[start : match.start("sign")].rstrip("\\\"']")
    if len(value) < _SHORTEST_SECRET or MARKER in value or _PLACEHOLDER.match(value) or _echoes(name, value):
        return None
    # In `case "password": ...` and `x ? "password" : "text"`, the colon assigns nothing.
    compared = match["sign"].strip().startswith(":") and re.search(r"""(?:\?|[=!]=|case) ?["'][\w.-]*$""", before)
    if compared or value.lower() in _TRANSLATIONS or (_ABOUT_A_SECRET.search(name) and not re.search(r"\d", value)):
        return None
    mixed = bool(re.search(r"\d", value) and re.search(r"[A-Za-z]", value))
    if not _STRONG_NAME.search(name) and not (mixed and len(value) >= 12):
        return None
    if group == "quoted":
        secret = mixed or " " not in value
    elif kind == "output":
        environment = match["sign"] == "=" and name.isupper()
        secret = (environment or mixed) and not _EXPRESSION.match(value)
    else:
        secret = kind == "config"
    return group if secret else None
