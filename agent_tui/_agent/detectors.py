"""Noticing the ways in which a weak model goes wrong. A false alarm wastes a step, so each errs towards silence."""

import json
import re
from collections import deque
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from agent_tui._protocol.events import Nudged, ToolResult
from agent_tui._protocol.messages import Call

_STEPS = 12
"""How many recent steps the detectors remember."""
_LONGEST_CYCLE = 4
_SHORT_REPLY = 600
_RUNAWAY_CHARACTERS = 2000
_LONGEST_PERIOD = 400
_RESULT_ID = re.compile(r"\b[ec]\d+\b")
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
# A claim of success that names no file. It has to start its sentence, so "check that it is fixed" is none.
_CLAIMS_SUCCESS = re.compile(
    r"(?im)(?:^|[.!] +)(?:(?:all )?(?:done|fixed)[.!]"
    r"|I(?:'ve| have)? (?:now |just |successfully )*"
    r"(?:fixed|corrected|updated|renamed|removed|deleted|applied|patched) "
    r"|(?:the|that|this|it|your)\b[\w`' -]{0,40}? (?:is now|are now|is|are|has been|have been) (?:now )?"
    r"(?:fixed|corrected|updated|renamed|removed|deleted|applied|patched)[.!])"
)
_CLAIMS_A_RUN = re.compile(
    r"(?im)(?:^|[.!,] +|\band )I(?:'ve| have)? (?:just |also |now )*(?:re-?)?(?:ran|run|executed) "
    r"(?:[\w`./-]+ ){0,4}?`?(?:(?:py)?tests?|suite|build|linter|checks?|script|command)\b"
)
# What is asked for is a text to read or paste, even if the request names a file that it is about.
_WANTS_A_TEXT = re.compile(
    r"(?i)\b(?:write|draft|create|make|give)(?: \w+){0,4}? (?:message|description|summary|e-?mail|reply|answer|post"
    r"|announcement|review|poem|outline|one-liner|query|regex|snippet)\b"
    r"(?! (?:in|to|as) \S*\w\.[a-z]|.*\b(?:into|save|put)\b)"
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
    called_earlier: bool = False
    """Whether the conversation has calls from before this turn, to which a claim may refer."""
    text: str = ""
    """The text of the latest reply."""
    steps: deque[tuple[str, str]] = field(default_factory=lambda: deque(maxlen=_STEPS))
    """For each recent step: its calls with their results, and the names of its tools."""
    acted: bool = False
    """Whether a call changed something."""
    refused: bool = False
    """Whether a call was denied or declined."""
    looked: bool = False
    """Whether the model made any call."""

    def saw(self, results: list[tuple[Call, ToolResult]], acted: bool) -> None:
        """Take note of a step's calls and results."""
        calls = []
        kinds = set()
        for call, result in results:
            # Evidence and change ids differ every time, and would hide that a result is the same.
            calls.append((call.name, call.arguments, _RESULT_ID.sub("", result.content[:2000])))
            kind = call.arguments.get("kind") if call.name == "show" else call.name
            if isinstance(kind, str):
                kinds.add(kind)
            if result.status in ("denied", "declined"):
                self.refused = True
        self.steps.append((json.dumps(calls, ensure_ascii=False), " ".join(sorted(kinds))))
        self.acted = self.acted or acted
        self.looked = True

    @property
    def prose(self) -> str:
        """The latest reply without its code blocks and quotations."""
        return re.sub(r"(?m)^>.*", "", _FENCE.sub("", self.text)).strip()

    @property
    def wants_a_change(self) -> bool:
        if _ONLY_TALK.search(self.goal) or _WANTS_A_TEXT.search(self.goal):
            return False
        return bool(_WANTS_A_CHANGE.search(self.goal))


@dataclass(frozen=True)
class Detector:
    """One way of going wrong: the test for it, what the user is `shown`, and the `advice` that the model gets."""

    name: str
    shown: str
    advice: str
    fires: Callable[[Watch], object]

    def nudge(self, watch: Watch) -> Nudged:
        writers = " or ".join(name for name in ("write_file", "edit_file") if name in watch.tools)
        advice = self.advice.format(goal=watch.goal[:600], tools=", ".join(watch.tools), writers=writers)
        return Nudged(self.name, self.shown, f"[Automatic note, not from the user; do not mention it. {advice}]")


def _invented_result(watch: Watch) -> object:
    return re.search(
        r"(?m)^\s*(<tool_(response|result)\b|\[Exit status \d+\.( Evidence e\d+\.)?\]$|Tool (result|output):)",
        watch.prose,
    )


def _unrun_call(watch: Watch) -> object:
    """Whether the reply ends with a call that was not taken for one, and the user did not ask about calls."""
    if not watch.tools or _ONLY_TALK.search(watch.goal) or not watch.text.rstrip().endswith(("```", "}", ">")):
        return False
    names = "|".join(map(re.escape, watch.tools))
    return re.search(rf'"name":\s*"({names})",\s*"(arguments|parameters|params)"|<function=({names})>', watch.text)


def _false_claim(watch: Watch) -> bool:
    """Whether the reply claims a change that the ledger does not hold."""
    if not (watch.wants_a_change or watch.refused):
        return False
    prose = watch.prose
    claims = list(_CLAIM.finditer(prose))
    if not claims:
        return False
    changed = {path.rpartition("/")[2] for path in watch.changed()}
    for claim in claims:
        name = claim["object"] or claim["subject"]
        sentence = re.split(r"\.\s|\n", prose[claim.start() :].lstrip())[0]
        if _SOURCE_FILE.search(name) and name in watch.goal and changed.isdisjoint(_WORD_OR_FILE.findall(sentence)):
            return True
    if watch.acted:
        return False
    # The claim may be about an earlier turn's change, unless a call was refused in this one.
    return watch.refused or not changed


def _unfounded_claim(watch: Watch) -> bool:
    """Whether the reply reports a fix or a run, though the turn has made no call."""
    if watch.looked or not watch.tools:
        return False
    prose = watch.prose
    # Unless this message asks for work, the report may be of what an earlier turn did.
    asks_for_a_run = re.search(r"(?i)(?:^|[.!,] |please |you |and )(?:re-?)?(?:run|test|check|verify)\b", watch.goal)
    if watch.called_earlier and not (watch.wants_a_change or asks_for_a_run):
        return False
    if _CLAIMS_A_RUN.search(prose) and not re.search(r"(?i)\b(earlier|already|before|previous)", prose):
        return not _WANTS_A_TEXT.search(watch.goal)
    # A text that the user pasted can be fixed in the reply itself.
    holds_the_work = "```" in watch.text or "\n>" in watch.text or ":" in prose or len(prose) > _SHORT_REPLY
    return watch.wants_a_change and not holds_the_work and bool(_CLAIMS_SUCCESS.search(prose))


def _tool_denial(watch: Watch) -> bool:
    """Whether the model, before any call, says that it lacks a tool that it has."""
    if watch.refused or watch.looked:
        return False
    match = _UNABLE.search(watch.prose)
    return match is not None and match.lastgroup in watch.tools


def _pasted_code(watch: Watch) -> object:
    """Whether the model was asked to change a file, and only showed code."""
    pasted = any(
        (len(code.split("\n")) > 6 or not watch.prose) and language not in ("diff", "text", "console")
        for language, code in _FENCE.findall(watch.text)
    )
    idle = not watch.acted and not watch.refused and "write_file" in watch.tools
    return pasted and idle and watch.wants_a_change and re.search(_FILE, watch.goal)


def _announced(watch: Watch) -> bool:
    """Whether a short reply ends by announcing an action that waits for nothing."""
    if len(watch.text) >= _SHORT_REPLY or "```" in watch.text:
        return False
    if watch.refused or re.search(r"(?i)\bplan\b", watch.goal):
        return False
    match = _ANNOUNCES.search(watch.prose[-300:])
    return match is not None and not _WAITS.search(match[0])


def _todo_churn(watch: Watch) -> bool:
    return [tools for _, tools in watch.steps][-3:] == ["checklist"] * 3


def _cycle(watch: Watch) -> bool:
    """Whether the same calls gave the same results three times over. Waiting for a job is not a cycle."""
    steps = [calls for calls, _ in watch.steps]
    if any(re.search(r'^\[\["job"|\bsleep \d', calls) for calls in steps[-_LONGEST_CYCLE:]):
        return False
    lengths = range(1, _LONGEST_CYCLE + 1)
    return any(len(steps) >= 3 * length and steps[-length:] * 3 == steps[-3 * length :] for length in lengths)


def _drift(watch: Watch) -> bool:
    """Whether the goal names something particular, and nothing of it has come up for a long while."""
    words = {word.lower() for word in re.findall(r"[^\W\d][\w.-]{2,}\w", watch.goal)}
    particular = re.search(r"\w[._/]\w\w|`", watch.goal)
    recent = " ".join(calls for calls, _ in watch.steps).lower()
    return len(watch.steps) == _STEPS and bool(particular) and not any(word in recent for word in words)


EMPTY = Detector(
    name="empty_reply",
    shown="The reply was empty, or only reasoning. Asking again.",
    advice="Your reply had no answer and no tool call. Give one of them now.",
    fires=lambda watch: not watch.text.strip(),
)
AT_THE_END = (
    EMPTY,
    Detector(
        name="invented_result",
        shown="The model wrote a tool's result itself. Asking for a real call.",
        advice="You wrote a tool result yourself. No tool ran. Make the real call, and wait for its result.",
        fires=_invented_result,
    ),
    Detector(
        name="unrun_call",
        shown="The model wrote out a call, which did not run. Asking it to make the call.",
        advice="The call that you wrote out did not run. If you meant it, make it, outside any code block.",
        fires=_unrun_call,
    ),
    Detector(
        name="false_claim",
        shown="The model claims a change that the ledger does not hold. Asking it to make it or say so.",
        advice="You say that you changed something, and you did not. Do it, or say that it is not done.",
        fires=_false_claim,
    ),
    Detector(
        name="unfounded_claim",
        shown="The model reports work, but has made no call. Asking it to do the work or say so.",
        advice="You report work, and you made no call in this turn. Do it, or say that it is not done.",
        fires=_unfounded_claim,
    ),
    Detector(
        name="tool_denial",
        shown="The model says that it lacks a tool that it has. Reminding it.",
        advice="You do have tools: {tools}. Use them.",
        fires=_tool_denial,
    ),
    Detector(
        name="pasted_code",
        shown="The model showed code but wrote no file. Asking it to.",
        advice="Showing code changes no file. Write it with {writers}.",
        fires=_pasted_code,
    ),
    Detector(
        name="announced_action",
        shown="The model announced an action and did not take it. Asking it to.",
        advice="You said what you would do, and made no call. Make it now.",
        fires=_announced,
    ),
)
ALONG_THE_WAY = (
    Detector(
        name="todo_churn",
        shown="The model keeps rewriting its to-do list. Asking it to take a step.",
        advice="You have only changed your list for three steps. Do its next item.",
        fires=_todo_churn,
    ),
    Detector(
        name="cycle",
        shown="The model is going round in circles. Asking it to try something else.",
        advice="The same calls gave the same results three times. Do something else, or give your answer.",
        fires=_cycle,
    ),
    Detector(
        name="drift",
        shown="The model seems to have left its task. Reminding it.",
        advice="Check that this still serves the user's request, which was: {goal}",
        fires=_drift,
    ),
)
RUNAWAY = Detector(
    name="runaway",
    shown="The reply was repeating itself, and was cut. Asking again.",
    advice="Your reply repeated itself and was cut. Make a call, or give a short answer.",
    fires=lambda _: True,
)
WRAP_UP = Detector(
    name="wrap_up",
    shown="This is the turn's last step. Asking the model to sum up.",
    advice="This is your last step. Make no call. Say what is done, what is not, and what should come next.",
    fires=lambda _: True,
)


def runaway_start(text: str) -> int | None:
    """Where a reply began to say the same words over and over, if it ends so. Code may repeat itself."""
    tail = text[-_RUNAWAY_CHARACTERS:]
    if len(tail) < _RUNAWAY_CHARACTERS:
        return None
    # The period is the distance from the ending to its previous occurrence.
    previous = tail.rfind(tail[-_LONGEST_PERIOD:], 0, -1)
    period = len(tail) - _LONGEST_PERIOD - previous
    if period > _LONGEST_PERIOD or tail[period:] != tail[:-period]:
        return None
    # A run of one word, or of digits or punctuation, may be data that was asked for.
    whole_words = tail[:-period].partition(" ")[2].rpartition(" ")[0]
    if len(set(re.findall(r"[^\W\d]{2,}", whole_words))) < 2:
        return None
    # Last, since it alone looks at the whole text.
    if text.count("```") % 2:
        return None
    return text.find(tail[:_LONGEST_PERIOD]) + 2 * period
