"""The `hooks` of Claude Code's settings."""

import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from agent_tui._config.claude_rules import from_claude
from agent_tui._config.rules import Rule
from agent_tui._protocol.errors import UsageError

EVENTS = (
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PermissionRequest",
    "Notification",
    "PostToolUse",
    "PostToolUseFailure",
    "SubagentStart",
    "SubagentStop",
    "Stop",
    "SessionEnd",
)
_NAMES = re.compile(r"[\w|, -]+")


class _Handler(Struct, rename={"condition": "if"}):
    """One hook, as it is written."""

    type: str = "command"
    command: str = ""
    args: list[str] | None = None
    timeout: Annotated[float, Meta(gt=0)] = 600
    condition: str = ""


class _Group(Struct):
    """The hooks that share a matcher."""

    hooks: list[dict[str, Any]]
    matcher: str | None = None


@dataclass(frozen=True)
class ClaudeHook:
    """A command that runs at one of `EVENTS`. With `args`, no shell reads it."""

    event: str
    matcher: str
    command: str
    args: tuple[str, ...] | None
    condition: Rule | None
    """It runs only for the calls that this rule matches."""
    timeout: float = field(compare=False)
    project: Path = field(compare=False)

    def matches(self, name: str) -> bool:
        """Whether it is for this tool, or whatever else its event is about. A matcher is names, or else a regex."""
        if self.matcher in ("", "*"):
            return True
        if _NAMES.fullmatch(self.matcher):
            return name in re.split(r"\s*[|,]\s*", self.matcher)
        return bool(re.search(self.matcher, name))

    def __str__(self) -> str:
        when = " ".join(filter(None, [self.event, self.matcher, f"if {self.condition}" if self.condition else ""]))
        return f"{when}: {self.command} {shlex.join(self.args or ())}".rstrip()


def read_hooks(written: Any, project: Path, problems: list[str]) -> list[ClaudeHook]:
    """Return the hooks that can run here, and add a line to `problems` for each of the others."""
    if not isinstance(written, dict):
        problems.append("no hook runs, since `hooks` is not a JSON object")
        return []
    hooks = []
    for event, groups in written.items():
        if groups and event not in EVENTS:
            problems.append(f"its {event} hooks do not run, since there is no such event here")
            continue
        for group in groups if isinstance(groups, list) else [groups]:
            try:
                hooks += _in_group(event, msgspec.convert(group, _Group), project, problems)
            except msgspec.ValidationError as error:
                problems.append(f"a {event} hook does not run: {error}")
    return hooks


def _in_group(event: str, group: _Group, project: Path, problems: list[str]) -> list[ClaudeHook]:
    hooks = []
    for written in group.hooks:
        try:
            hooks.append(_hook(event, (group.matcher or "").strip(), msgspec.convert(written, _Handler), project))
        except (msgspec.ValidationError, UsageError) as error:
            problems.append(f"a {event} hook does not run: {error}")
            continue
        if written.get("async") or written.get("asyncRewake"):
            problems.append(f"a {event} hook is marked `async`, but the agent waits for it")
    return hooks


def _hook(event: str, matcher: str, handler: _Handler, project: Path) -> ClaudeHook:
    if handler.type != "command":
        raise UsageError(f"its type is `{handler.type}`, and only `command` hooks run here")
    if not handler.command.strip():
        raise UsageError("it has no `command`")
    try:
        re.compile("" if matcher == "*" else matcher)
    except re.error as error:
        raise UsageError(f"its matcher {matcher!r} is not a regular expression ({error})") from error
    condition = from_claude(handler.condition, "deny", base=project, origin="a hook") if handler.condition else None
    return ClaudeHook(
        event=event,
        matcher=matcher,
        command=handler.command,
        args=None if handler.args is None else tuple(handler.args),
        condition=condition,
        timeout=handler.timeout,
        project=project,
    )
