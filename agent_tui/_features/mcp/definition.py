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
_VARIABLE = re.compile(r"\$\{(?:(env|input):(?!-))?([^{}]+?)(?::-((?:[^{}]|\$\{[^{}]*\})*))?\}")
_ASSIGNMENT = re.compile(
    r"""(?m)^\s*(?:export\s+)?(\w+)[ \t]*=[ \t]*(?:"([^"]*)"|'([^']*)'|(.*?)(?:[ \t]+#.*|[ \t]*)$)"""
)
_SECRET = re.compile(r"(?i)(token|secret|password|key|authorization)$")
_OTHER_URLS = ("serverUrl", "httpUrl")
_TYPES = ("stdio", "http", "streamablehttp", "sse")


class OAuth(Struct, frozen=True, rename="camel"):
    """For an authorisation server at which clients cannot register themselves."""

    client_id: str = ""
    client_secret: str = ""
    callback_port: int = 0


class Launch(Struct, rename="camel"):
    """Has a `command` or a `url`. Keys that only other programs know are passed over."""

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
    """`source` is for people, and `place` is what consent is filed under. One that is `given` needs no consent."""

    name: str
    raw: Any
    source: str
    place: str
    given: bool = False

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.raw, sort_keys=True).encode()).hexdigest()

    def says(self, key: str) -> bool:
        return isinstance(self.raw, dict) and self.raw.get(key) is True

    def shown(self) -> str:
        """All that is used of it, with variables unfilled. A value is hidden only where its name is a secret's."""
        lines, raw = [], self.raw if isinstance(self.raw, dict) else {}
        for key in filter(raw.get, (*Launch.__struct_encode_fields__, *_OTHER_URLS)):
            if isinstance(raw[key], dict):
                lines += [f"{key}: {one_line(name)}={_hidden(name, each)}" for name, each in raw[key].items()]
            else:
                lines.append(f"{key}: {json.dumps(raw[key], ensure_ascii=False)}")
        return reveal("\n".join(lines))

    def launch(self, folder: Path) -> Launch:
        """Raises `UsageError` where the entry is wrong or a variable is missing."""
        if not isinstance(self.raw, dict):
            raise UsageError('its entry must be an object with a "command" or a "url"')
        raw = {"url": next(filter(None, map(self.raw.get, _OTHER_URLS)), None), **self.raw}
        try:
            texts = {key: _filled(raw.get(key), folder) for key in Launch.__struct_encode_fields__}
            launch = msgspec.convert({key: value for key, value in texts.items() if value}, Launch, strict=False)
        except (ValueError, RecursionError) as error:
            raise UsageError(f"its entry is wrong: {str(error).replace(' - at `$.', ' for `')}") from error
        launch.command, launch.url = launch.command.strip(), launch.url.strip()
        launch.type = re.sub("[-_]", "", launch.type.lower()) or ("stdio" if launch.command else "http")
        if launch.type not in _TYPES:
            raise UsageError(f"its type {raw['type']!r} is none of stdio, http and sse")
        if not (launch.command if launch.type == "stdio" else launch.url):
            raise UsageError('its entry needs a "command" to run or a "url" to reach')
        if launch.type != "stdio" and not _is_address(launch.url):
            raise UsageError('its "url" must be an address that starts with http:// or https://')
        launch.command, launch.cwd = os.path.expanduser(launch.command), str(folder / os.path.expanduser(launch.cwd))
        if launch.env_file:
            lines = _ASSIGNMENT.findall(read_text(folder / os.path.expanduser(launch.env_file)))
            launch.env = {name: "".join(value) for name, *value in lines} | launch.env
        return launch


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
    """People write ports and switches without quotes, so those become text too."""
    if isinstance(value, dict):
        return {key: _filled(each, folder) for key, each in value.items() if each is not None}
    if isinstance(value, list | tuple):
        return [_filled(each, folder) for each in value]
    if isinstance(value, str):
        return _VARIABLE.sub(lambda match: _variable(match, folder), value)
    return value if value is None else json.dumps(value)


def _variable(match: re.Match[str], folder: Path) -> str:
    kind, name, default = match.groups()
    editors = {
        "workspaceFolder": folder, "workspaceRoot": folder, "CLAUDE_PROJECT_DIR": folder,
        "workspaceFolderBasename": folder.name, "userHome": Path.home(), "pathSeparator": os.sep, "/": os.sep,
    }  # fmt: skip
    if kind is None and name in editors:
        return str(editors[name])
    if kind == "input":
        name = re.sub(r"\W", "_", name).upper()
    if default is not None:
        return os.environ.get(name) or str(_filled(default, folder))
    if name not in os.environ:
        raise UsageError(f"the variable {name} is not set" + f", which stands for {match[0]}" * (kind == "input"))
    return os.environ[name]
