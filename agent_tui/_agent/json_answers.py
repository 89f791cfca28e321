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
    """Fences and prose around it are ignored. Raises `ValueError` for none, or for two that disagree."""
    text, decoder = _THOUGHT.sub("", text), json.JSONDecoder(strict=False)
    found: list[T] = []
    at, problem = 0, "it holds no JSON"
    for _ in range(_TRIES):
        if not (opening := _OPENING.search(text, at)):
            break
        try:
            value, at = decoder.raw_decode(text, opening.start())
            found.append(msgspec.convert(value, shape))
        except msgspec.ValidationError as error:
            problem = f"its JSON has the wrong form ({error})"
        except (ValueError, RecursionError):
            at = opening.end()
    if not found or any(each != found[0] for each in found):
        raise ValueError("it holds answers that disagree" if found else problem)
    return found[0]
