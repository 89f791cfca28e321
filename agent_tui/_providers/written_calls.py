"""Finding tool calls that a model wrote as text. A mere example must never be taken for one."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

from agent_tui._protocol.messages import Call, ToolSpec
from agent_tui._providers.assembly import parse_call

OPENINGS = ("<tool_call>", "<function=", "<function_calls>", "<invoke name=", "[TOOL_CALLS]")
_START = re.compile(r"(?m)(?:^|(?<=[.:!] )|(?<=[.:!]))(?=" + "|".join(map(re.escape, OPENINGS)) + ")")
_WRAPPING = re.compile(r"(?:\s|</?tool_call>|</?function_calls>|\[TOOL_CALLS\])*")
_XML = re.compile(r"""<(?:function=|invoke name=")([\w-]+)"?>(.*?)</(?:function|invoke)>""", re.DOTALL)
_PARAMETER = re.compile(r"""<parameter(?:=| name=")([\w-]+)"?>\n?(.*?)\n?</parameter>""", re.DOTALL)
_NAMED_TAG = re.compile(r"<([\w-]+)>\s*(\{.*\})\s*</\1>", re.DOTALL)
_INVENTED_RESULT = re.compile(r"<tool_(response|result)\b")
_EXAMPLE = re.compile(
    r"(?i)\b(example|e\.g\.|for instance|looks? like|like (this|so)|sample|quot\w+|how (a|the|to|you) (tool )?call"
    r"|(not|n't) (actually |going to )?(run|runn?ing|call|calling|execute|executing) (it|this)\s*[:.]?$)"
)
_MAYBE_EXAMPLE = re.compile(r"(?i)\b(would|could|format|syntax|such as|says|contains|reads)\b")
_INTENT = re.compile(r"(?i)\b(I('ll| will| need to| am going to|'m going to)|let me|let's) (?!not\b|show\b)")
ASKS_FOR_AN_EXAMPLE = re.compile(r"(?i)\b(an example of|show me|what does) (a|an|your) (\w+ )?tool.call\b")
_MOST_QUOTED = 100
"""Each opening costs a look at all the text before it. A reply with more, all in code, is about calls."""
_DECODER = json.JSONDecoder(strict=False)


def written_calls(text: str, tools: Mapping[str, ToolSpec]) -> tuple[str, list[Call]]:
    """The text before the calls, and the calls. They must end the reply, and stand outside any code or quotation."""
    whole = text.strip()
    tag = _NAMED_TAG.fullmatch(whole)
    if tag and tag[1] in tools:
        return "", [parse_call("", tag[1], tag[2])]
    starts = []
    if any(opening in text for opening in OPENINGS):  # far quicker than the pattern, on a long reply
        starts = [match.start() for match in islice(_START.finditer(text), _MOST_QUOTED)]
    if whole.startswith(("{", "[{")):
        starts.insert(0, 0)
    for start in starts:
        before = text[:start]
        if _ends_inside_code_or_quote(before):
            continue
        lead = before.rstrip().rpartition("\n\n")[2][-300:]
        is_example = _EXAMPLE.search(lead) or (_MAYBE_EXAMPLE.search(lead) and not _INTENT.search(lead))
        calls = None if is_example else _calls(text[start:], tools)
        return (before.rstrip(), calls) if calls else (text, [])
    return text, []


def _ends_inside_code_or_quote(text: str) -> bool:
    line = text.rpartition("\n")[2]
    fences = len(re.findall(r"(?m)^ *(?:```|~~~)", text))
    return fences % 2 == 1 or line.count("`") % 2 == 1 or line.startswith((">", "    "))


def _calls(text: str, tools: Mapping[str, ToolSpec]) -> list[Call] | None:
    """Read a text that should be nothing but calls. None if it holds anything else."""
    calls: list[Call] = []
    tagged = text.startswith(OPENINGS)
    at = _skip(text, 0)
    while at < len(text) and not (calls and _INVENTED_RESULT.match(text, at)):
        if xml := _XML.match(text, at):
            if xml[1] not in tools:
                return None
            calls.append(_from_xml(tools[xml[1]], xml[2]))
            at = _skip(text, xml.end())
            continue
        try:
            value, end = _DECODER.raw_decode(text, at)
        except (ValueError, RecursionError):
            named = re.match(r"""(?:\[?\s*\{\s*["']name["']:\s*["']|<function=)([\w-]+)""", text[at:])
            if tagged and named and named[1] in tools:
                # The error that such a call gets is what asks the model to try again.
                return [*calls, Call("", named[1], {}, malformed=text[at:][:500])]
            return None
        for each in value if isinstance(value, list) else [value]:
            call = _from_json(each, tools, tagged)
            if call is None:
                return None
            calls.append(call)
        at = _skip(text, end)
    return [call for at, call in enumerate(calls) if call not in calls[:at]]


def _from_json(value: object, tools: Mapping[str, ToolSpec], tagged: bool) -> Call | None:
    """The call that a JSON value stands for. Without a tag before it, it must be just a name and arguments."""
    if not isinstance(value, dict):
        return None
    name = value.get("name")
    if not isinstance(name, str) or name not in tools:
        return None
    keys = [key for key in ("arguments", "parameters", "params") if key in value]
    if not tagged and (not keys or len(value) > 2):
        return None
    arguments = value[keys[0]] if keys else {field: item for field, item in value.items() if field != "name"}
    return parse_call("", name, arguments if isinstance(arguments, str) else json.dumps(arguments))


def _skip(text: str, at: int) -> int:
    wrapping = _WRAPPING.match(text, at)
    return wrapping.end() if wrapping else at


def _from_xml(tool: ToolSpec, inside: str) -> Call:
    """Read a call written with tags. Values are all text there, so the schema says which are to be parsed."""
    if inside.lstrip().startswith("{"):
        return parse_call("", tool.name, inside)
    arguments: dict[str, Any] = dict(_PARAMETER.findall(inside))
    for name, value in arguments.items():
        field = tool.schema.get("properties", {}).get(name)
        if isinstance(field, dict) and field.get("type", "string") != "string":
            with suppress(ValueError, RecursionError):
                arguments[name] = json.loads(value.lower() if value in ("True", "False") else value)
    return parse_call("", tool.name, json.dumps(arguments))
