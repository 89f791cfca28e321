"""Secrets that are known by their own form, or by the text just before them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from agent_tui._store.secret_files import is_plain
from agent_tui._store.secret_values import is_placeholder

Span = tuple[int, int]


@dataclass(frozen=True)
class Shape:
    """A pattern that is tried only where one of its `hints` stands, so that a flood of output stays cheap.

    Hints are in lower case, and are found in any case. The secret is the group of that name, or else the whole match.
    """

    hints: tuple[bytes, ...]
    pattern: re.Pattern[str]

    def matches(self, text: str, lower: bytes) -> Iterator[re.Match[str]]:
        """`lower` is what `lowered` made of the text."""
        for hint in self.hints:
            position = lower.find(hint)
            while position >= 0:
                match = self.pattern.match(text, position)
                if match:
                    yield match
                position = lower.find(hint, position + len(hint))


def lowered(text: str) -> bytes:
    """The text in lower case, with one byte for each character, so that positions in it are the text's own."""
    return text.encode("ascii", "replace").lower()


def shape(hints: str, pattern: str) -> Shape:
    return Shape(tuple(hints.encode().split(b"|")), re.compile(pattern))


_QUOTED_OR_BARE = r"""(?P<quote>["'])?(?P<secret>(?(quote)[^\n]{4,200}?(?=(?P=quote))|[^\s"'`;|&]{4,200}))"""
_SHAPES = (
    # Keys with a vendor's prefix. The first is told from a name such as sk-fading-circle by its digits or capitals.
    shape("sk-", r"(?<![\w-])sk-(?![a-z-]+\d{0,2}(?![\w-]))(?=[\w-]*[0-9A-Z])[\w-]{20,}"),
    shape("sk_live_|sk_test_|rk_live_|rk_test_", r"\b[sr]k_(?:live|test)_[A-Za-z0-9]{16,}"),
    shape("ghp_|gho_|ghu_|ghs_|ghr_|whsec_", r"\b(?:gh[pousr]|whsec)_[A-Za-z0-9]{16,}"),
    shape("github_pat_|glpat-|pypi-ag|dckr_pat_", r"\b(?:github_pat_|glpat-|pypi-Ag|dckr_pat_)[\w-]{20,}"),
    shape("gocspx-|ya29.|hvs.|aiza", r"\b(?:GOCSPX-|ya29\.|hvs\.|AIza[\w-]{6})[\w-]{24,}"),
    shape("gsk_|xai-|hf_|npm_|dop_v1_|shpat_", r"\b(?:gsk_|xai-|hf_|npm_|dop_v1_|shpat_)[A-Za-z0-9]{30,}"),
    shape("akia|asia", r"\b(?:AKIA|ASIA)[0-9A-Z]{16}\b"),
    shape("xox|xapp-", r"\b(?:xox[abeprs]|xapp)-[A-Za-z0-9-]{10,}"),
    shape("sg.", r"\bSG\.[\w-]{16,}\.[\w-]{16,}"),
    shape("age-secret-key-", r"AGE-SECRET-KEY-1[0-9A-Z]{20,}"),
    shape("eyj", r"(?<![\w-])eyJ[\w-]{8,}\.eyJ[\w-]{4,}\.[\w-]{8,}"),
    # Headers and addresses.
    shape("bearer ", r"[Bb]earer (?P<secret>(?=[\w.~+/-]*[0-9])[\w.~+/-]{12,}=*)"),
    shape("authorization", r"(?i:authorization)[\"']?: [\"']?(?:Basic|Bearer|[Tt]oken) (?P<secret>[\w.~+/-]{12,}=*)"),
    shape("://", r"://[^\s:/@\"']{0,100}:(?P<secret>[^\s/@\"'{$<%\[][^\s/@\"']{0,200})@"),
    shape("hooks.slack.com/", r"hooks\.slack\.com/(?:services|workflows|triggers)/(?P<secret>[\w/]{20,})"),
    shape("/api/webhooks/", r"/api/webhooks/\d{15,}/(?P<secret>[\w-]{30,})"),
    shape("webhook.office.com/", r"webhook\.office\.com/(?P<secret>[\w@/-]{40,})"),
    shape("api.telegram.org/", r"api\.telegram\.org/bot(?P<secret>\d+:[\w-]{30,})"),
    shape("sig=", r"(?<=[?&;])sig=(?P<secret>[\w%+/=]{30,})"),
    # Files of settings that are not made of `name = value`.
    shape('"auth', r'"auth\\?": ?\\?"(?P<secret>(?=[a-z]*[A-Z0-9])[A-Za-z0-9+/]{12,}={0,2})\\?"'),
    shape("requirepass |masterauth ", rf"(?:requirepass|masterauth) +{_QUOTED_OR_BARE}(?=[\"']?\s*(?:$|\n|--))"),
    shape("define", r"""define\( ?['"]\w*(?:PASSWORD|SECRET|_KEY|_SALT)['"], ?['"](?P<secret>\S{4,200}?)['"] ?\)"""),
    shape("env ", r"(?m:^)ENV \w*(?:PASSWORD|SECRET|_TOKEN|API_KEY) +(?P<secret>[^\s=]\S{3,200})"),
    shape("identified |password '", r"(?:(?i:identified (?:with \w+ )?by)|PASSWORD) '(?P<secret>[^\n']{4,200})'"),
    # Command lines.
    shape("mysql|mariadb", rf"(?:mysql|mariadb)[\w-]*(?: +[^\s|;&]+){{0,20}}? +-p{_QUOTED_OR_BARE}"),
    shape("sshpass|docker login", rf"(?:sshpass|docker login(?: +[^\s|;&]+){{0,6}}?) +-p *{_QUOTED_OR_BARE}"),
    shape("redis-cli", rf"redis-cli(?: +[^\s|;&]+){{0,10}}? +-a +{_QUOTED_OR_BARE}"),
    shape("curl ", r"""curl(?: +[^\s|;&]+){0,20}? +(?:-u|--user) *["']?[^\s:"']+:(?P<secret>[^\s"'`]{4,200})"""),
    shape("--password |--token |--api-key ", rf"--[\w-]+ (?=[\"']?[^\s-]\S*\d){_QUOTED_OR_BARE}"),
    shape(
        "-----begin ",
        r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----"
        # The lines of the key may be escaped, or come after a line number or a diff's sign.
        r"(?P<secret>(?:(?:\\[nr]|\s)+(?:[^\n\\]{0,200}?[:│-])?[+>]?[A-Za-z0-9+/=]{4,}(?=\\[nr]|\r?\n|$)"
        r"|\r?\n[\w-]+: .*)+)",
    ),
)
_KUBERNETES_SECRET = shape("kind: secret", r"(?m)kind: Secret *\r?$")
_KUBERNETES_DATA = re.compile(r"(?m)^(?P<indent>[ +-]*)(?:data|stringData): *\r?\n(?P<entries>(?:(?P=indent) +.*\n?)+)")
_KUBERNETES_ENTRY = re.compile(r"""(?m)^[ +-]*(?P<name>[\w.-]+): +["']?(?P<secret>[^\s"'|>#][^\s"']{3,})""")
_MANIFEST_REACH = 20_000


def shaped_secrets(text: str, lower: bytes) -> Iterator[Span]:
    """Where a text has secrets of a known form."""
    for each in _SHAPES:
        for match in each.matches(text, lower):
            if "secret" not in each.pattern.groupindex:
                yield match.span()
            elif not is_placeholder(match["secret"]):
                yield match.span("secret")
    for match in _KUBERNETES_SECRET.matches(text, lower):
        yield from _manifest_values(text, match.start())


def _manifest_values(text: str, position: int) -> Iterator[Span]:
    """The values in the Kubernetes Secret around this position. Their names can be anything."""
    earliest = max(0, position - _MANIFEST_REACH)
    latest = position + _MANIFEST_REACH
    start = max(text.rfind(mark, earliest, position) for mark in ("\n---", "apiVersion:"))
    ends = [text.find(mark, position + 1, latest) for mark in ("\n---", "kind: ")]
    end = min((each for each in ends if each >= 0), default=latest)
    start = text.rfind("\n", 0, start) + 1 if start >= 0 else earliest
    for data in _KUBERNETES_DATA.finditer(text, start, end):
        for entry in _KUBERNETES_ENTRY.finditer(text, *data.span("entries")):
            if not is_placeholder(entry["secret"]) and not is_plain(entry["name"], entry["secret"]):
                yield entry.span("secret")
