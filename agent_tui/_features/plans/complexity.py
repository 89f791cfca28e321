"""How big a job looks from its wording alone. It reads English, and only ever prompts a suggestion."""

import re
from typing import Literal

Level = Literal["simple", "medium", "complex", "critical"]

# A pattern, the points for each different match, and the most that it can give.
_SIGNS = (
    (r"build|implement|design|migrate|refactor|rewrite|port|integrate|overhaul|redesign|restructure|set up", 18, 36),
    (r"add|change|update|fix|remove|replace|write|create|convert|rename|document|test|deploy", 5, 20),
    (r"analy[sz]e|investigate|compare|audit|review|research|benchmark", 9, 18),
    (r"across|throughout|every|all (?:the|of)|entire|whole|end.to.end|from scratch|codebase", 9, 18),
    (r"database|schema|api|front.?end|back.?end|auth\w*|pipeline|service|ci|docs", 4, 16),
    (r"first|then|after that|afterwards|finally|as well as|and also", 6, 18),
    (r"without breaking|backwards?.compatib\w+|must|ensure|while keeping", 6, 12),
)
_ITEM = re.compile(r"^\s*(?:[-*]|\d+[.)])\s+\S", re.MULTILINE)
_QUESTION = re.compile(r"\s*(?:what|why|where|who|which|when|how|is|are|does|explain|show)\b")
_STAKES = re.compile(r"\b(?:production|security|vulnerabilit\w+|payments?|outage|data loss|breach|compliance)\b")
_REPAIR = re.compile(r"\b(?:fix|patch|repair|secure|restore|recover|migrate|roll ?back)\b")


def complexity(goal: str) -> Level:
    text = re.sub(r"```.*?```", " ", goal[:4000], flags=re.DOTALL).lower()
    score = sum(min(most, each * len(set(re.findall(rf"\b(?:{words})\b", text)))) for words, each, most in _SIGNS)
    score += min(24, 6 * len(_ITEM.findall(text))) + min(12, len(text.split()) // 8)
    if _QUESTION.match(text):
        score //= 2
    elif _STAKES.search(text) and _REPAIR.search(text):
        return "critical"
    return "simple" if score < 18 else "medium" if score < 40 else "complex"
