"""Files that hold nothing but secrets: knowing them by name, and showing their keys without their values."""

import os
import re
from collections.abc import Iterator
from fnmatch import translate
from pathlib import PurePath

MARKER = "[REDACTED]"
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


def is_secret_file(path: PurePath | str) -> bool:
    name = os.path.basename(path).lower()
    return bool(_SECRET_NAME.match(name)) and not _TEMPLATE.search(name)


def split_values(text: str) -> Iterator[tuple[str, str, str]]:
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


def mask_values(text: str) -> str:
    """Return a secret file's text with a marker in place of each value."""
    return "\n".join(shown + (MARKER if value else "") for shown, _, value in split_values(text))
