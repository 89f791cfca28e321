"""Noticing the ways in which a weak model goes wrong. A false alarm wastes a step, so each errs towards silence."""

import json
import re
from collections import deque
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from agent_tui._protocol.events import Nudged, ToolResult
from agent_tui._protocol.messages import Call

_STEPS = 12
_FENCE = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```")
_FILE = r"(?:[\w./-]*\w\.(?!g\b|e\b)[A-Za-z]\w{0,4}\b|\bfiles?\b)"
_CHANGE = r"creat|updat|edit|modif|delet|remov|writ|wrote|fix|add|chang|renam|sav|replac|mov|append"
_WANTS_A_CHANGE = re.compile(rf"(?i)(?:^|[.!,] |please |you |and )(?:{_CHANGE}|make|put|implement|refactor)\w{{0,2}} ")
_ONLY_TALK = re.compile(r"(?i)\b(show me|how (do|would|can|to)|explain|example|suggest|don'?t|do not|without|what)\b")
_CLAIM = re.compile(
    rf"(?i)(?:\bI(?:'ve| have)?|^)\s*(?:now |just |also |successfully )*(?:(?:{_CHANGE})(?:e?d|ied|ten)"
    rf"|wrote) (?:[\w'\"`]+ ){{0,4}}?[`'\"]?(?P<object>{_FILE})"
    rf"|(?P<subject>{_FILE})[`'\"]? (?:has|have) (?:now )?been (?:successfully )?(?:{_CHANGE})",
    re.MULTILINE,
)
# `console.log` and `os.path` are shaped like file names too.
_SOURCE_FILE = re.compile(
    r"/|\.(py|[cm]?[jt]sx?|go|rs|java|kt|c|h|cpp|cs|rb|php|sh|sql|html|css|md|txt|toml|ya?ml|json)$"
)
_WORD_OR_FILE = re.compile(r"[\w.@+-]*\w")
_ANNOUNCES = re.compile(
    r"(?i)(?:^|[.!]\s+|\n)(?:(?:now|next|first|ok(?:ay)?),? )*(?:I(?:'ll| will| am going to|'m going to)"
    r"|let me|let's) (?:now |first |just )*"
    r"(?:go ahead and )?(?:read|check|look|open|run|search|list|create|write|edit|update|fix|delete|remove"
    r"|use|call|start|make)\b"
    r"(?:[^.!?\n]|\.(?=\w))*[.:…]*$"
)
_WAITS = re.compile(r"(?i)\b(if|once|when|unless|after|until|next time|future|from now)\b")
_UNABLE = re.compile(
    r"(?i)\bI (?:do not|don't|cannot|can't|am unable to|am not able to)(?: have)?(?: (?:the )?(?:ability"
    r"|access|tools?|capability)(?: to)?)?"
    r"(?: directly)? (?:(?P<shell>(?:run|execute) (?:\w+ )?(?:commands|code|scripts)|(?:a|the|your) (?:shell|terminal))"
    r"|(?P<write_file>(?:write|create|edit|modify)(?: or \w+)? (?:\w+ )?files)|(?P<read_file>(?:(?:read"
    r"|access|open|see) )?(?:your |local |the )*(?:files|file ?system)\b))"
)


@dataclass
class Watch:
    """What the detectors know of a turn. `changed` gives the paths that the ledger holds for the session."""

    goal: str
    tools: Collection[str]
    changed: Callable[[], Collection[str]]
    text: str = ""
    """Of the latest reply."""
    steps: deque[tuple[str, str]] = field(default_factory=lambda: deque(maxlen=_STEPS))
    """Of each recent step: its calls with their results, and its tools."""
    acted: bool = False
    refused: bool = False
    looked: bool = False

    def saw(self, results: list[tuple[Call, ToolResult]], acted: bool) -> None:
        calls = [
            (call.name, call.arguments, re.sub(r"\b[ec]\d+\b", "", result.content[:2000])) for call, result in results
        ]
        kinds = {
            call.arguments.get("kind") if call.name == "show" else call.name
            for call, _ in results
            if call.name != "show" or isinstance(call.arguments.get("kind"), str)
        }
        self.steps.append((json.dumps(calls, ensure_ascii=False), " ".join(sorted(map(str, kinds)))))
        self.acted, self.looked = self.acted or acted, True
        self.refused = self.refused or any(result.status in ("denied", "declined") for _, result in results)

    @property
    def prose(self) -> str:
        return re.sub(r"(?m)^>.*", "", _FENCE.sub("", self.text)).strip()

    @property
    def wants_a_change(self) -> bool:
        return bool(_WANTS_A_CHANGE.search(self.goal) and not _ONLY_TALK.search(self.goal))


@dataclass(frozen=True)
class Detector:
    name: str
    shown: str
    advice: str
    fires: Callable[[Watch], object]

    def nudge(self, watch: Watch) -> Nudged:
        writers = " or ".join(name for name in ("write_file", "edit_file") if name in watch.tools)
        advice = self.advice.format(goal=watch.goal[:600], tools=", ".join(watch.tools), writers=writers)
        return Nudged(self.name, self.shown, f"[Automatic note, not from the user; do not mention it. {advice}]")


def _invented_result(watch: Watch) -> object:
    return re.search(r"(?m)^\s*(<tool_(response|result)\b|\[Exit status \d+\.\]$|Tool (result|output):)", watch.prose)


def _unrun_call(watch: Watch) -> object:
    """The reply ends with a call that was not taken for one, and the user did not ask about calls."""
    names = "|".join(map(re.escape, watch.tools))
    call = re.search(rf'"name":\s*"({names})",\s*"(arguments|parameters|params)"|<function=({names})>', watch.text)
    return names and call and watch.text.rstrip().endswith(("```", "}", ">")) and not _ONLY_TALK.search(watch.goal)


def _false_claim(watch: Watch) -> bool:
    claims = list(_CLAIM.finditer(prose := watch.prose))
    if not claims or not (watch.wants_a_change or watch.refused):
        return False
    changed = {path.rpartition("/")[2] for path in watch.changed()}
    for claim in claims:
        name, sentence = claim["object"] or claim["subject"], re.split(r"\.\s|\n", prose[claim.start() :].lstrip())[0]
        if _SOURCE_FILE.search(name) and name in watch.goal and changed.isdisjoint(_WORD_OR_FILE.findall(sentence)):
            return True
    return not (watch.acted or (changed and not watch.refused))


def _tool_denial(watch: Watch) -> object:
    return (
        not watch.refused
        and not watch.looked
        and (match := _UNABLE.search(watch.prose))
        and match.lastgroup in watch.tools
    )


def _pasted_code(watch: Watch) -> object:
    pasted = any(
        (len(code.split("\n")) > 6 or not watch.prose) and language not in ("diff", "text", "console")
        for language, code in _FENCE.findall(watch.text)
    )
    idle = not watch.acted and not watch.refused and "write_file" in watch.tools
    return pasted and idle and watch.wants_a_change and re.search(_FILE, watch.goal)


def _announced(watch: Watch) -> object:
    match = _ANNOUNCES.search(watch.prose[-300:]) if len(watch.text) < 600 and "```" not in watch.text else None
    return match and not _WAITS.search(match[0]) and not watch.refused and not re.search(r"(?i)\bplan\b", watch.goal)


def _cycle(watch: Watch) -> bool:
    """The same calls with the same results, three times over. Paging, and waiting for a job, are neither."""
    steps = [calls for calls, _ in watch.steps]
    repeats = any(len(steps) >= 3 * n and steps[-n:] * 3 == steps[-3 * n :] for n in range(1, 5))
    return repeats and not any(re.search(r'^\[\["job"|\bsleep \d', calls) for calls in steps[-4:])


def _drift(watch: Watch) -> bool:
    """The goal names something particular, and nothing of it has come up for a long while."""
    words = {word.lower() for word in re.findall(r"[^\W\d][\w.-]{2,}\w", watch.goal)}
    particular = re.search(r"\w[._/]\w\w|`", watch.goal)
    recent = " ".join(calls for calls, _ in watch.steps).lower()
    return len(watch.steps) == _STEPS and bool(particular) and not any(word in recent for word in words)


EMPTY = Detector(
    "empty_reply", "The reply was empty, or only reasoning. Asking again.",
    "Your reply had no answer and no tool call. Give one of them now.", lambda watch: not watch.text.strip(),
)  # fmt: skip
AT_THE_END = (
    EMPTY,
    Detector("invented_result", "The model wrote a tool's result itself. Asking for a real call.",
             "You wrote a tool result yourself. No tool ran. Make the real call, and wait for its result.",
             _invented_result),
    Detector("unrun_call", "The model wrote out a call, which did not run. Asking it to make the call.",
             "The call that you wrote out did not run. If you meant it, make it, outside any code block.", _unrun_call),
    Detector("false_claim", "The model claims a change that the ledger does not hold. Asking it to make it or say so.",
             "You say that you changed something, and you did not. Do it, or say that it is not done.", _false_claim),
    Detector("tool_denial", "The model says that it lacks a tool that it has. Reminding it.",
             "You do have tools: {tools}. Use them.", _tool_denial),
    Detector("pasted_code", "The model showed code but wrote no file. Asking it to.",
             "Showing code changes no file. Write it with {writers}.", _pasted_code),
    Detector("announced_action", "The model announced an action and did not take it. Asking it to.",
             "You said what you would do, and made no call. Make it now.", _announced),
)  # fmt: skip
ALONG_THE_WAY = (
    Detector("todo_churn", "The model keeps rewriting its to-do list. Asking it to take a step.",
             "You have only changed your list for three steps. Do its next item.",
             lambda watch: [tools for _, tools in watch.steps][-3:] == ["checklist"] * 3),
    Detector("cycle", "The model is going round in circles. Asking it to try something else.",
             "The same calls gave the same results three times. Do something else, or give your answer.", _cycle),
    Detector("drift", "The model seems to have left its task. Reminding it.",
             "Check that this still serves the user's request, which was: {goal}", _drift),
)  # fmt: skip
RUNAWAY = Detector(
    "runaway", "The reply was repeating itself, and was cut. Asking again.",
    "Your reply repeated itself and was cut. Make a call, or give a short answer.", lambda _: True,
)  # fmt: skip
WRAP_UP = Detector(
    "wrap_up", "This is the turn's last step. Asking the model to sum up.",
    "This is your last step. Make no call. Say what is done, what is not, and what should come next.", lambda _: True,
)  # fmt: skip


def runaway_start(text: str) -> int | None:
    """Where a reply began to say the same words over and over, if it ends so. Code may repeat itself."""
    tail = text[-2000:]
    if len(tail) < 2000 or text.count("```") % 2:
        return None
    period = len(tail) - 400 - tail.rfind(tail[-400:], 0, -1)
    if (
        period > 400
        or tail[period:] != tail[:-period]
        or len(set(re.findall(r"[^\W\d]{2,}", tail[:-period].partition(" ")[2].rpartition(" ")[0]))) < 2
    ):
        return None
    return text.find(tail[:400]) + 2 * period
