"""Files that are made for secrets: knowing them by name, and showing only their names and plain settings."""

import os
import re
from collections.abc import Callable, Iterator
from fnmatch import translate
from pathlib import PurePath

from agent_tui._store.secret_values import MARKER, is_sample_word

__all__ = ["MARKER", "is_plain", "is_secret_file", "mask_values", "secret_values", "unquoted"]

_NAMES = (
    ".env .env.* .env-* *.env .envrc .dev.vars .netrc _netrc .npmrc .pypirc .pgpass .htpasswd .git-credentials "
    "credentials credentials.json credentials.toml secrets.json secrets.toml secrets.yaml secrets.yml "
    "id_rsa id_dsa id_ecdsa id_ed25519 *.key"
).split()
_SECRET_NAME = re.compile("|".join(map(translate, _NAMES)))
_TEMPLATE = re.compile(r"[.\-_](example|sample|template|dist|defaults)\b|^(example|sample|template)\.")
_ASSIGNMENT = re.compile(
    r"""(\s*(?:#\s*)?(?:export\s+|-\s+)?["']?([\w./@:-]*?[\w-])["']?\s*(?:=|:(?=[\s"]|$))\s*)(.*)"""
)
# The last line of a base64 block ends in "=", and would pass for a name with no value.
_BASE64_END = re.compile(r"[A-Za-z0-9+/]{20,}={1,2}")
# A word in a comment that mixes letters and digits, and so may be an old secret.
_ODD_WORD = re.compile(r"(?<![^\s#])(?!https?:|#)(?=\S*\d)(?=\S*[A-Za-z])\S{6,}")
_STRUCTURE = re.compile(r"\s*(#.*|\[[\w .\"-]+\]|[\[\]{},]*|-----[A-Z ]+-----)\s*")

# A value in such a file is hidden unless it is known to be a plain setting. A name with one of these never is.
_GUARDED_NAME = re.compile(
    r"(?i)pass|secret|key|token|salt|cred|private|cert|sign|dsn|hash|seed|auth|webhook"
    r"|(?:^|[_.-])(?:pin|pwd?|otp|code|cv[cv]|card|ssn)(?:$|[_.-])"
)
_SETTING_NAME = re.compile(
    r"(?i)(?:^|[_.-])(?:env|environment|stage|mode|(?:log)?level|debug|host|hostname|server|domain|port|url|uri"
    r"|endpoint|ip|dns|address|e?mail|from|superuser"
    r"|origins?|registry|dir|path|file|name|title|db|database|schema|user|username|region|zone|tz|timezone|locale|lang"
    r"|language|bucket|driver|connection|backend|provider|adapter|channel|mailer|model|image|tag|version|format|prefix"
    r"|type|algorithm|timeout|ttl|minutes|seconds|days|expires?(?:.in)?|lifetime|size|limit|length|count)s?$"
)
_SWITCH = re.compile(r"(?i)true|false|yes|no|on|off|[01]|null|none")
_PLAIN_VALUE = re.compile(r"(?i)\d{1,5}|\d+(?:\.\d+)+|\d{1,5} ?(?:ms|[smhd]|[kmg]i?b?)|localhost(?::\d+)?")
# Letters and digits that keep alternating, a long run of either, or an address with a login or a query.
_ODD_VALUE = re.compile(r"(?:[A-Za-z]+\d+){3}|[A-Za-z0-9]{24}|\d{9}|:.*@|[?#!%^&*=]")
_REFERENCE = re.compile(r"\$\{\w+\}|\$[A-Z_]+|<[^<>]+>")


def is_secret_file(path: PurePath | str) -> bool:
    name = os.path.basename(path).lower()
    return bool(_SECRET_NAME.match(name)) and not _TEMPLATE.search(name)


def _split_values(text: str) -> Iterator[tuple[str, str, str]]:
    """Each line as (what may be shown, the field's name, the value). A line of no known form is all value."""
    closing = ""  # what ends the value, while inside one of several lines
    for line in text.split("\n"):
        line = line.removesuffix("\r")
        if closing:
            yield ("", "", line)
            if closing in line:
                closing = ""
            continue
        match = _ASSIGNMENT.fullmatch(line)
        odd = _ODD_WORD.search(line) if line.lstrip().startswith("#") else None
        if match and not _BASE64_END.fullmatch(line):
            value = match[3].strip()
            if value[:1] in ("'", '"') and value.count(value[0]) == 1:
                closing = value[0]
            if value in ("{", "[", '""', "''"):
                yield (line, match[2], "")
            else:
                yield (match[1], match[2], value)
        elif odd:
            yield (line[: odd.start()], "", line[odd.start() :].strip())
        elif _STRUCTURE.fullmatch(line):
            if "-----BEGIN" in line:
                closing = "-----END"
            yield (line, "", "")
        else:
            yield ("", "", line.strip())


def secret_values(text: str) -> Iterator[tuple[str, str, str]]:
    """Each line as (what may be shown, the field's name, the value to hide). A plain setting has no such value."""
    for shown, name, value in _split_values(text):
        yield (shown + value, name, "") if value and name and is_plain(name, unquoted(value)) else (shown, name, value)


def is_plain(name: str, value: str) -> bool:
    """Whether a field is a placeholder or an ordinary setting, such as a port, a switch or a host's name."""
    if _SWITCH.fullmatch(value) or _REFERENCE.fullmatch(value) or is_sample_word(value):
        return True
    if _GUARDED_NAME.search(name):
        # A lifetime such as TOKEN_EXPIRES_IN=15m is about a secret, and is none.
        return bool(_SETTING_NAME.search(name) and _PLAIN_VALUE.fullmatch(value))
    written_out = re.sub(r":\$\{\w+\}@", "", value)  # A password that is a variable is not written out.
    return bool(_PLAIN_VALUE.fullmatch(value) or (_SETTING_NAME.search(name) and not _ODD_VALUE.search(written_out)))


def unquoted(value: str) -> str:
    """A field's value without its quotes, and without a comment after it."""
    return re.sub(r"""^(["'])(.*)\1.*|\s+#.*""", r"\2", value)


def mask_values(text: str, is_spared: Callable[[str], bool]) -> str:
    """Return a secret file's text with a marker in place of each value that is neither plain nor spared."""
    lines = []
    for shown, _, value in secret_values(text):
        lines.append(shown + MARKER if value and not is_spared(unquoted(value)) else shown + value)
    return "\n".join(lines)
