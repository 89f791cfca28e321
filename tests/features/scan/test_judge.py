"""Which answers of a judge are believed."""

import pytest

from agent_tui._features.scan.judge import Unusable, matches

LABELS = ["a", "b", "3"]


@pytest.mark.parametrize(
    "reply",
    [
        '{"ids": ["a", "3"]}',
        '```json\n{\n "ids": ["3", "a"]\n}\n```',
        '["a", 3]',
        '```\n["a", "3", "a"]\n```',
        'Record [3] asks for one, as does the first.\n{"ids": ["a", 3]}\nI hope that helps.',
        'The matches are: ["a", "3"].',
        '<think>Perhaps {"ids": ["b"]}? No.</think>{"matching_ids": ["a", "3"], "count": 2}',
        '{"matches": [{"id": "a"}, {"id": 3, "reason": "says so"}]}',
        '{"a": true, "b": "no", "3": "Yes"}',
        '[{"id": "a", "match": true}, {"id": "b", "match": false}, {"id": "3", "match": true}]',
    ],
)
def test_ordinary_variations_are_accepted(reply):
    assert matches(reply, LABELS) == {"a", "3"}


@pytest.mark.parametrize("reply", ['{"ids": []}', "[]", "```json\n[]\n```", 'None of them does. {"ids": []}'])
def test_an_empty_list_is_no_match(reply):
    assert matches(reply, LABELS) == set()


@pytest.mark.parametrize(
    "reply",
    [
        "", "None of them match.", "I cannot help with that []", "Record [3] is hard to say.", "{}", "null", "2",
        '{"ids": null}', '{"ids": "a"}', '{"ids": ["a", "z"]}', '{"ids": [true]}', '{"ids": [["a"]]}', '{"count": 0}',
        '{"ids": ["a", "3"', '{"ids": [], "error": "overloaded"}', '{"ids": ["a"], "count": 2}', '{"errors": []}',
        '{"a": true}', '{"a": true, "b": "maybe", "3": false}', '[{"id": "a", "match": true}]',
        '[{"id": "a", "billing": false}]', 'It says {"ids": []}, but I say {"ids": ["a"]}', "[" * 5000,
        '{"parts": [{"ids": []}, {"ids": ["a"', '<think>{"ids": []}', '{"ids": ["a"], "matches": []}',
    ],
    ids=lambda reply: reply[:40],
)  # fmt: skip
def test_anything_else_is_never_taken_for_no_match(reply):
    with pytest.raises(Unusable):
        matches(reply, LABELS)
