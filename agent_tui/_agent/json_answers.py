"""Finding the JSON that was asked for in a model's reply."""

import json
import re
from typing import TypeVar

import msgspec

T = TypeVar("T")
_OPENING = re.compile(r"[{\[]")
_THOUGHT = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)
_TRIES = 200


def json_in(text: str, shape: type[T]) -> T:
    """Return the JSON value of this shape in a reply, ignoring fences and prose around it.

    Raises `ValueError` if there is none, or if there are two that disagree.
    """
    text = _THOUGHT.sub("", text)
    decoder = json.JSONDecoder(strict=False)
    found: list[T] = []
    at = 0
    problem = "it holds no JSON"
    for _ in range(_TRIES):
        opening = _OPENING.search(text, at)
        if not opening:
            break
        try:
            value, at = decoder.raw_decode(text, opening.start())
            found.append(msgspec.convert(value, shape))
        except msgspec.ValidationError as error:
            problem = f"its JSON has the wrong form ({error})"
        except (ValueError, RecursionError):
            at = opening.end()
    if not found:
        raise ValueError(problem)
    if any(each != found[0] for each in found):
        raise ValueError("it holds answers that disagree")
    return found[0]
