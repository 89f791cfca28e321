import pytest

from tests.support.agent import call
from tests.support.command import command, model


@pytest.mark.parametrize(
    ("block", "said"),
    [
        ({"kind": "map"}, "Invalid enum"), ({"kind": "table"}, "`rows`"), ({"kind": "table", "rows": [[]]}, "1 to 12"),
        ({"kind": "table", "rows": [["a", "b"], ["c"]]}, "Row 2"),
        ({"kind": "bars", "rows": [["a", "nan"]]}, "a number"),
        ({"kind": "bars", "rows": [["a", -1]]}, "0 or more"), ({"kind": "pairs", "rows": [[{}, 1]]}, "Expected `str`"),
        ({"kind": "choice", "title": "?", "items": ["a", "a"]}, "differ"),
        ({"kind": "checklist", "items": ["a"] * 1001}, "at most"),
        ({"kind": "choice", "title": "?", "items": list("abcdefghij")}, "Use pick"),
        ({"kind": "diff", "diff": "+", "items": ["a"]}, "nothing else"),
    ],
)  # fmt: skip
async def test_a_bad_block_is_an_error_to_the_model(agent, block, said):
    result = await agent.do("show", **block)
    assert (result.ok, said in result.content) == (False, True)


@pytest.mark.slow
def test_with_no_screen_a_block_is_printed_plainly_and_a_question_is_refused(folder, server):
    table = call("show", kind="table", title="Stock", rows=[["Item", "Left"], ["mug", 3]])
    server.add(table, call("show", kind="choice", title="Which?", items=["a", "b"]), "Done.")
    assert "Stock\nItem: mug; Left: 3\n" in command(folder, "run", "Go", *model(server)).out
    assert "no screen" in server.requests[-1]["messages"][-1]["content"]
