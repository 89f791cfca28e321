import io
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_tui._protocol.errors import StoreError, UsageError
from agent_tui._store import reader as reader_module
from agent_tui._store.evidence import Evidence, sweep_evidence
from agent_tui._store.reader import Reader, compile_pattern, parse_range
from tests.support.files import put


async def test_the_middle_of_a_cut_result_can_be_searched_and_read_after_a_restart(agent):
    result = await agent.run("seq 100000; false")
    assert len(result.content) <= 24_000
    assert result.content.endswith("100000\n[Exit status 1.]")
    before, first, last, after = re.search(
        r"(\d+)\n\[Cut: .*lines (\d+) to (\d+) .*e1.*\n(\d+)", result.content
    ).groups()
    assert (int(before) + 1, int(after) - 1) == (int(first), int(last))
    await agent.resume()
    assert (await agent.do("retrieve", id="e1", grep="^5000[01]$")).content == "50000:50000\n50001:50001\n"
    assert (await agent.do("retrieve", id="e1", lines="70000:70001")).content.startswith("70000\n70001\n[")
    page = await agent.do("retrieve", id="e1", lines="1:")
    assert (page.evidence, page.cut) == ("e4", False)
    assert re.search(r'4621\n\[.*lines="4622:"', page.content)
    assert not agent.cards


async def test_a_field_in_the_middle_of_one_huge_line_can_be_found(agent, folder):
    put(
        folder, {"big.json": json.dumps([*["😀 filler"] * 90_000, {"needle": 42}, *["é"] * 90_000], ensure_ascii=False)}
    )
    result = await agent.run("cat big.json")
    assert "needle" not in result.content
    assert "\ufffd" not in result.content
    found = (await agent.do("retrieve", id="e1", grep="needle")).content
    assert '{"needle": 42}' in found
    onward = await agent.do("retrieve", id="e1", offset=int(re.search(r"offset (\d+)", found)[1]))
    assert '{"needle": 42}' in onward.content


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"id": "e9"}, "no evidence 'e9'"),
        ({"id": "../journal.db"}, "no evidence"),
        ({"id": "e1", "grep": "("}, "not a valid regular expression"),
        ({"id": "e1", "grep": "(?a)(?u)x"}, "not a valid regular expression"),
        ({"id": "e1", "lines": "9:2"}, "not a range"),
        ({"id": "e1", "offset": 10**20}, "e1 has 1 line"),
    ],
)
async def test_a_bad_retrieve_names_its_cause(agent, arguments, cause):
    await agent.run("echo hi")
    assert cause in (await agent.do("retrieve", **arguments)).content


@pytest.mark.parametrize(("text", "span"), [("3:9", (3, 9)), (" 3 - 9", (3, 9)), ("3:", (3, None)), (":9", (1, 9))])
def test_ranges_are_read_as_people_write_them(text, span):
    assert parse_range(text) == span


def test_a_pattern_that_would_never_finish_is_refused(monkeypatch):
    monkeypatch.setattr(reader_module, "_SEARCH_SECONDS", 0.05)
    with pytest.raises(UsageError, match="too slow"):
        list(Reader(io.BytesIO(b"a" * 5000 + b"!")).grep(compile_pattern(r"^(a|aa)+\1$")))


@given(st.lists(st.text("ab😀é", max_size=30), max_size=12), st.booleans())
def test_a_reader_agrees_with_splitting_the_whole_text(monkeypatch, lines, ended):
    for name, size in {"_BLOCK": 16, "_OVERLAP": 4, "_PIECE": 8}.items():
        monkeypatch.setattr(reader_module, name, size)
    data = ("\n".join(lines) + ("\n" if ended else "")).encode()
    reader = Reader(io.BytesIO(data))
    expected = data.splitlines(keepends=True)
    assert reader.line_count() == len(expected)
    assert [b"".join(reader.lines(n, n)) for n in range(1, len(expected) + 1)] == expected
    assert list(reader.matches(compile_pattern("ab"))) == [match.start() for match in re.finditer(b"ab", data)]
    start = 0
    while start < len(data):
        piece = reader.piece_around(start)
        assert piece[0] == start
        assert {reader.piece_around(offset) for offset in range(*piece)} == {piece}
        assert "\n" not in data[slice(*piece)].decode()[:-1]
        start = piece[1]


def test_a_full_store_limits_new_results_and_old_sessions_are_swept(tmp_path):
    evidence = Evidence(tmp_path / "new/evidence", store_bytes=3_000_000)
    for kept in (2_000_000, 1_000_000):
        capture = evidence.create(str)
        capture.write("x\n" * 1_000_000)
        capture.close()
        assert (capture.size, capture.full) == (kept, kept < 2_000_000)
    put(tmp_path, {"old/evidence/e1": "x"})
    sweep_evidence([tmp_path / "new", tmp_path / "old"], store_bytes=1000)
    assert (tmp_path / "new/evidence/e1").exists()
    swept = Evidence(tmp_path / "old/evidence")
    swept.reserve("e1")
    with pytest.raises(StoreError, match="no longer kept"):
        swept.open("e1")
