"""Secrets that are known by the name of the field that holds them."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Literal

from agent_tui._store.secret_shapes import Span, shape
from agent_tui._store.secret_values import is_mixed, is_placeholder

Kind = Literal["code", "output", "config"]
"""How to read `name = value` without quotes: in code it is an expression, in config a value, in output either."""

SHORTEST_SECRET = 4

_KINDS_OF_KEY = "api access secret private signing encryption account master app license shared".split()
_KINDS_OF_TOKEN = "access auth refresh api session bearer bot identity".split()
# Names that always mean a secret. A bare "token" does not: parsers and tokenisers have them too.
_STRONG = (
    r"passw(?:or)?d|passphrase|secret_key_base|secret|credentials?|_pwd|_pass|key-data"
    rf"|(?:{'|'.join(_KINDS_OF_KEY)})[_.-]?key|(?:{'|'.join(_KINDS_OF_TOKEN)})[_.-]?token"
)
SECRET_NAME = re.compile(rf"(?:{_STRONG}|token)$", re.IGNORECASE)
_STRONG_NAME = re.compile(rf"(?i:{_STRONG})$|[A-Z]_TOKEN$")

# How such a name ends. The look-behinds keep the many other keys of a JSON log from costing anything.
_HINTS = "pass|secret|key|token|credential|pwd"
_AFTER_A_KIND = "|".join(f"(?<={kind})|(?<={kind}[_.-])" for kind in _KINDS_OF_KEY)
_ENDING = (
    r"(?P<ending>(?i:pass(?:wd|word|phrase)|(?<=_)pass|pwd|secret(?:_key_base)?|token|credentials?|key-data"
    rf"|(?=key[\\\"' \t:=\]<>\r\n])(?:{_AFTER_A_KIND})key))"
)
_VALUE = (
    r"""(?:(?P<quote>\\?["'])(?P<quoted>[^\n]{1,500}?)(?P=quote)"""
    r"""|(?P<bare>[^\s"'&=](?:[^\s"'&]|&(?![\w.-]+[=;]|&)){0,8000}))"""
)
# The name and the value may be fields of their own: Kubernetes' and AWS's `name` and `value`, or XML's attributes.
_PAIR = r"""(?P<pair>\\?["']?,?\s{1,80}(?:[+-] *)?\\?["']?(?i:value)\\?["']? ?[:=] ?|\\?",\\?"[Vv]alue\\?":)"""
_SIGN = r"""(?:\\?["'])?\]?(?P<sign>(?:[ ]*:[ ]*\w+)?[ \t]*(?::=|=>|=|:)[ \t]*)"""
_ELEMENT = r">(?P<element>[^\s<]{4,200})</"
_FIELD = shape(_HINTS, rf"{_ENDING}(?:{_ELEMENT}|(?:{_PAIR}|{_SIGN}){_VALUE})")

_LOOK_BEHIND = 60
_NAME_BACKWARDS = re.compile(r"[\w.-]*")
_IN_CONNECTION_STRING = re.compile(r"""=[^;="'\n]*; ?$""")
# In `case "password": ...` and `x ? "password" : "text"`, the colon assigns nothing.
_COMPARED = re.compile(r"""(?:\?|[=!]=|case) ?["']$""")
# Values that are code: an attribute, a call, an index, or an identifier of several words.
_EXPRESSION = re.compile(
    r"[A-Za-z_]\w*(?:\.[A-Za-z_]|[(\[<]|[,;:)]+$)|(?:[A-Z][a-z]+\d*){2,}$|[a-z]+\d*(?:_[a-z]+\d*)+$"
)
# Tokens that only mark a place or a request, and open nothing.
_CURSOR = re.compile(
    r"(?i)(?:page|paging|pagination|next|prev(?:ious)?|cursor|continuation|continue|sync|resume|delta|skip|start"
    r"|idempotency|request|cancel(?:lation)?|publickey)[_.-]?token$"
)
# Names of things to do with secrets, whose values are labels, routes or other names.
_ABOUT_A_SECRET = re.compile(
    r"(?:^|[._-])(?:(?:reset|forgot|change|confirm|show|hide|enter|generate|existing|recover)[_-]?(?:password|secret)"
    r"|(?:first|second|third|last|next|single|multi|render|compiler?|opt|proxy|fastcgi|uwsgi)_pass)$",
    re.IGNORECASE,
)
# The name under which a secret is kept, such as db-password or app.credentials.
_NAMES_A_SECRET = re.compile(r"(?:[a-z]+[._/-])+(?:secrets?|credentials?|creds|password|token|key|tls|cert)$")
_DOTTED_WORDS = re.compile(r"[a-z]+\d?(?:[._-][a-z]+\d?)+$")
_OF_A_SERVICE = re.compile(r"(?i)db|database|sql|postgres|redis|smtp|mail|admin|root|store|secret")
_LOWER_CASE_LABELS = {"passwort", "kennwort", "senha", "wachtwoord", "salasana", "parola", "heslo"}
_LONG_TOKEN = 12


def named_secrets(text: str, lower: bytes, kind: Kind) -> Iterator[Span]:
    """Where a text has the values of fields whose names say that they are secret."""
    for match in _FIELD.matches(text, lower):
        if span := _secret_in(match, kind):
            yield span


def _secret_in(match: re.Match[str], kind: Kind) -> Span | None:
    before = match.string[max(0, match.start() - _LOOK_BEHIND) : match.start()]
    lead = _NAME_BACKWARDS.match(before[::-1])
    assert lead
    name = lead[0][::-1] + match["ending"]
    if _CURSOR.search(name):
        return None
    before = before.removesuffix(lead[0][::-1])
    group = next(each for each in ("element", "quoted", "bare") if match[each])
    value = match[group]
    sign = (match["sign"] or "").strip()
    is_compared = sign.startswith(":") and _COMPARED.search(before)

    if group == "bare" and match["sign"] == "=" and _IN_CONNECTION_STRING.search(before):
        value = value.partition(";")[0]
        is_secret = len(value) >= SHORTEST_SECRET and not is_placeholder(value)
    elif before.endswith("${"):  # ${NAME:-default} may hold a secret, and ${NAME:?message} holds none.
        value = value.partition("}")[0]
        is_secret = not value.startswith(("?", "+")) and _may_be_secret(name, value.lstrip("-"))
    elif is_compared or not _may_be_secret(name, value) or (sign != "=" and _is_label(name, value)):
        is_secret = False
    elif group != "bare":
        is_secret = is_mixed(value) or " " not in value
    elif match["pair"]:
        is_secret = True
    elif kind == "output":
        is_variable = match["sign"] == "=" and name.isupper()
        is_secret = (is_variable or is_mixed(value)) and not _EXPRESSION.match(value)
    else:
        is_secret = kind == "config"
    return (match.start(group), match.start(group) + len(value)) if is_secret else None


def _may_be_secret(name: str, value: str) -> bool:
    if len(value) < SHORTEST_SECRET or is_placeholder(value) or _echoes(name, value) or _NAMES_A_SECRET.match(value):
        return False
    if _ABOUT_A_SECRET.search(name) and not re.search(r"\d{2}|\d[A-Za-z]", value):
        return False
    if _STRONG_NAME.search(name):
        return True
    is_long_and_odd = is_mixed(value) and len(value) >= _LONG_TOKEN and not _DOTTED_WORDS.match(value)
    return is_long_and_odd and name.lower().endswith("token")


def _is_label(name: str, value: str) -> bool:
    """Whether a value is a word for people, as in a file of translations."""
    word = value.rstrip(":*?!.…：。")
    if not word.isascii():
        return all(unicodedata.category(each)[0] in "LMP" or each in " \u200c" for each in word)
    if _OF_A_SERVICE.search(name):
        return False
    return word in _LOWER_CASE_LABELS or bool(re.fullmatch(r"[A-Z][a-z]+(?:-[A-Za-z][a-z]+)*", word))


def _echoes(name: str, value: str) -> bool:
    """Whether a value only repeats its field's name, as in `API_KEY = "x-api-key"`."""
    name_letters = re.sub(r"[\W\d_]", "", name).lower()
    value_letters = re.sub(r"[\W\d_]", "", value).lower()
    if not value_letters or re.search(r"\d{2}", value):
        return False
    return value_letters.removeprefix("x") in name_letters
