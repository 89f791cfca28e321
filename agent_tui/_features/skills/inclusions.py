"""What a skill's text asks to have put into it: the output of !`command`, and the file of @path."""

import os
import re

from agent_tui._agent.context.instruction_text import imports_in
from agent_tui._features.skills.catalog import Skill
from agent_tui._session.feature_context import FeatureContext

_COMMAND = re.compile(
    r"^```!\n(?P<block>(?s:.+?))\n```|^[ \t]*(?P<fence>`{3,})(?s:.*?)^[ \t]*(?P=fence)|(?<!\S)!`(?P<line>[^`\n]+)`",
    re.MULTILINE,
)
_MOST = 20


def has_inclusions(context: FeatureContext, skill: Skill, text: str) -> bool:
    return bool(_commands(text) or _files(context, skill, text))


async def inclusions(context: FeatureContext, skill: Skill, text: str) -> str:
    """Return the outputs and files that a text asks for, to go after it.

    Each is a call like the model's own, so that rules, cards, the sandbox and the ledger bear on it.
    """
    pieces = []
    for command in _commands(text)[:_MOST]:
        result = await context.call("shell", {"command": command})
        pieces.append(f"\n\n[The result of !`{command}`:]\n{result.content}")
    for path in _files(context, skill, text)[:_MOST]:
        result = await context.call("read_file", {"path": path})
        pieces.append(f"\n\n[The file @{path}:]\n{result.content}")
    return "".join(pieces)


def _commands(text: str) -> list[str]:
    """The commands to run. One in an ordinary code block is an example."""
    found = (each["block"] or each["line"] for each in _COMMAND.finditer(text))
    return list(dict.fromkeys(filter(None, found)))


def _files(context: FeatureContext, skill: Skill, text: str) -> list[str]:
    """The files that a command names. A skill's are read when the model needs them."""
    if not skill.is_command:
        return []
    return [path for path in imports_in(text) if os.path.isfile(context.folder.root / os.path.expanduser(path))]
