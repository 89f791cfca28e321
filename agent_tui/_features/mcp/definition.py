"""One server as a file describes it, and what that comes to once its variables are filled in."""

import hashlib
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.text import one_line, reveal
from agent_tui._system.document import text_of_file

_MAX_BYTES = 100_000_000
# ${NAME}, ${env:NAME} or ${input:NAME}, each perhaps with :-default. A default may hold further variables.
_VARIABLE = re.compile(r"\$\{(?:(env|input):(?!-))?([^{}]+?)(?::-((?:[^{}]|\$\{[^{}]*\})*))?\}")
# A line of an env file: its name, then its value with \" for quotes, in double quotes, in single quotes or bare.
_ASSIGNMENT = re.compile(
    r"(?m)^\s*(?:export\s+)?(\w+)[ \t]*=[ \t]*"
    r"""(?:"((?:\\.|[^"\\\n])*+)"[ \t]*(?:#.*)?$|"([^"]*)"|'([^']*)'|(.*?)(?:[ \t]+#.*|[ \t]*)$)"""
)
_SECRET = re.compile(r"(?i)(token|secret|password|key|authorization)$")
_OTHER_URLS = ("serverUrl", "httpUrl")
"""What other programs call `url`."""
_TYPES = ("stdio", "http", "streamablehttp", "sse")


class OAuth(Struct, frozen=True, rename="camel"):
    """A client that was registered by hand, for an authorisation server at which clients cannot register."""

    client_id: str = ""
    client_secret: str = ""
    callback_port: int = 0


class Launch(Struct, rename="camel"):
    """How to reach a server: by a `command` or at a `url`. Keys that only other programs know are ignored."""

    type: str = ""
    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    env_file: str = ""
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = {}
    oauth: OAuth = OAuth()


@dataclass(frozen=True)
class Definition:
    """A server's entry, as it was written."""

    name: str
    raw: Any
    source: str
    """Where it comes from, in words for the user."""
    place: str
    """What consent is filed under. Empty for a server that comes from no file."""
    given: bool = False
    """The user or the caller named it, so it needs no consent."""

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.raw, sort_keys=True).encode()).hexdigest()

    def says(self, key: str) -> bool:
        """Whether the entry sets this switch to true."""
        return isinstance(self.raw, dict) and self.raw.get(key) is True

    def shown(self) -> str:
        """All that is used of the entry, with variables unfilled. Only values that are named as secrets are hidden."""
        raw = self.raw if isinstance(self.raw, dict) else {}
        lines = []
        for key in (*Launch.__struct_encode_fields__, *_OTHER_URLS):
            value = raw.get(key)
            if isinstance(value, dict):
                lines += [f"{key}: {one_line(name)}={_hidden(name, each)}" for name, each in value.items()]
            elif value:
                lines.append(f"{key}: {json.dumps(value, ensure_ascii=False)}")
        return reveal("\n".join(lines))

    def launch(self, folder: Path) -> Launch:
        """Fill in the entry's variables and paths. Raises `UsageError` if it is wrong or a variable is missing."""
        launch = _converted(self.raw, folder)
        launch.command = os.path.expanduser(launch.command.strip())
        launch.url = launch.url.strip()
        launch.type = re.sub("[-_]", "", launch.type.lower()) or ("stdio" if launch.command else "http")
        if launch.type not in _TYPES:
            raise UsageError(f"its type {self.raw['type']!r} is none of stdio, http and sse")
        if not (launch.command if launch.type == "stdio" else launch.url):
            raise UsageError('its entry needs a "command" to run or a "url" to reach')
        if launch.type != "stdio" and not _is_address(launch.url):
            raise UsageError('its "url" must be an address that starts with http:// or https://')
        launch.cwd = str(folder / os.path.expanduser(launch.cwd))
        if launch.env_file:
            launch.env = _read_env_file(folder / os.path.expanduser(launch.env_file)) | launch.env
        return launch


def _converted(raw: Any, folder: Path) -> Launch:
    if not isinstance(raw, dict):
        raise UsageError('its entry must be an object with a "command" or a "url"')
    for key in _OTHER_URLS:
        if raw.get(key):
            raw = {"url": raw[key], **raw}
    try:
        texts = {key: _filled(raw.get(key), folder) for key in Launch.__struct_encode_fields__}
        return msgspec.convert({key: value for key, value in texts.items() if value}, Launch, strict=False)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"its entry is wrong: {str(error).replace(' - at `$.', ' for `')}") from error


def _read_env_file(path: Path) -> dict[str, str]:
    found = _ASSIGNMENT.findall(read_text(path))
    return {name: escaped.replace('\\"', '"') + "".join(others) for name, escaped, *others in found}


def read_text(path: Path) -> str:
    return text_of_file(path, _MAX_BYTES, pipe=True)


def _hidden(name: str, value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return "(hidden)" if _SECRET.search(name) and "${" not in text else text


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _filled(value: Any, folder: Path) -> Any:
    """The value with its variables filled in. People write ports and switches without quotes, so those become text."""
    if isinstance(value, dict):
        return {key: _filled(each, folder) for key, each in value.items() if each is not None}
    if isinstance(value, list | tuple):
        return [_filled(each, folder) for each in value]
    if isinstance(value, str):
        return _VARIABLE.sub(lambda match: _variable(match, folder), value)
    return value if value is None else json.dumps(value)


def _variable(match: re.Match[str], folder: Path) -> str:
    kind, name, default = match.groups()
    editor_variables = {
        "workspaceFolder": folder,
        "workspaceRoot": folder,
        "CLAUDE_PROJECT_DIR": folder,
        "workspaceFolderBasename": folder.name,
        "userHome": Path.home(),
        "pathSeparator": os.sep,
        "/": os.sep,
    }
    if kind is None and name in editor_variables:
        return str(editor_variables[name])
    if kind == "input":  # an editor would ask the user for it; here it comes from the environment
        name = re.sub(r"\W", "_", name).upper()
    if default is not None:
        return os.environ.get(name) or str(_filled(default, folder))
    if name not in os.environ:
        stands_for = f", which stands for {match[0]}" if kind == "input" else ""
        raise UsageError(f"the variable {name} is not set{stands_for}")
    return os.environ[name]
