"""How big a job looks from its wording alone. It reads English, and only ever prompts a suggestion."""

import re
from typing import Literal, NamedTuple

Level = Literal["simple", "medium", "complex", "critical"]


class _Sign(NamedTuple):
    """Words that hint at a big job. Each different one gives `points`, up to `most` in all."""

    words: str
    points: int
    most: int


_SIGNS = (
    _Sign(
        r"build|implement|design|migrate|refactor|rewrite|port|integrate|overhaul|redesign|restructure|set up", 18, 36
    ),
    _Sign(r"add|change|update|fix|remove|replace|write|create|convert|rename|document|test|deploy", 5, 20),
    _Sign(r"analy[sz]e|investigate|compare|audit|review|research|benchmark", 9, 18),
    _Sign(r"across|throughout|every|all (?:the|of)|entire|whole|end.to.end|from scratch|codebase", 9, 18),
    _Sign(r"database|schema|api|front.?end|back.?end|auth\w*|pipeline|service|ci|docs", 4, 16),
    _Sign(r"first|then|after that|afterwards|finally|as well as|and also", 6, 18),
    _Sign(r"without breaking|backwards?.compatib\w+|must|ensure|while keeping", 6, 12),
)
_LIST_ITEM = re.compile(r"^\s*(?:[-*]|\d+[.)])\s+\S", re.MULTILINE)
_QUESTION = re.compile(r"\s*(?:what|why|where|who|which|when|how|is|are|does|explain|show)\b")
_STAKES = re.compile(r"\b(?:production|security|vulnerabilit\w+|payments?|outage|data loss|breach|compliance)\b")
_REPAIR = re.compile(r"\b(?:fix|patch|repair|secure|restore|recover|migrate|roll ?back)\b")
_READ_CHARACTERS = 4000
_MEDIUM_SCORE = 18
_COMPLEX_SCORE = 40


def complexity(goal: str) -> Level:
    """Estimate the size of a job. Quoted code does not count, and a question counts half."""
    text = re.sub(r"```.*?```", " ", goal[:_READ_CHARACTERS], flags=re.DOTALL).lower()
    score = _score(text)
    if _QUESTION.match(text):
        score //= 2
    elif _STAKES.search(text) and _REPAIR.search(text):
        return "critical"
    if score >= _COMPLEX_SCORE:
        return "complex"
    return "medium" if score >= _MEDIUM_SCORE else "simple"


def _score(text: str) -> int:
    for_words = 0
    for sign in _SIGNS:
        found = set(re.findall(rf"\b(?:{sign.words})\b", text))
        for_words += min(sign.most, sign.points * len(found))
    for_list_items = min(24, 6 * len(_LIST_ITEM.findall(text)))
    for_length = min(12, len(text.split()) // 8)
    return for_words + for_list_items + for_length
