import io

import pytest

from agent_tui._frontends.shared.code import draw_diff
from agent_tui._frontends.shared.hunks import changed_words, parse
from agent_tui._frontends.shared.layout import text_of
from agent_tui._frontends.shared.searching import failure_in
from agent_tui._frontends.shared.theme import load_palette
from agent_tui._protocol.effects import ABSENT, Change, State
from agent_tui._session.generated_groups import grouped
from agent_tui._session.store import Reader
from tests.support.files import put, repository


@pytest.mark.parametrize(
    ("old", "new", "removed", "added"),
    [
        ("total = price * 10", "total = price * 100", ["10"], ["100"]),
        ("f(a)", "f(a, strict=True)", [], [", strict=True"]),
        ("say the old words here now", "say the new text here now", ["old words"], ["new text"]),
        ("x = 1", "    x = 1", [], ["    "]),
        ("import os", "return total(items)", [], []),
        ("a," * 900 + "b;" + "c," * 900, "a," * 900 + "z;" + "c," * 900, ["b"], ["z"]),
    ],
    ids=range(6),
)
def test_only_the_words_that_changed_are_marked(old, new, removed, added):
    old_spans, new_spans = changed_words(old, new)
    assert [old[slice(*span)] for span in old_spans] == removed
    assert [new[slice(*span)] for span in new_spans] == added


def test_a_changed_line_stands_opposite_its_old_version_and_not_a_line_added_above_it():
    (hunk,) = parse("@@ -1,1 +1,2 @@\n-total = price * count\n+# In cents.\n+total = price * count * 100")
    assert [(old and old.old, new.new) for old, new in hunk.pairs()] == [(None, 1), (1, 2)]


@pytest.mark.parametrize("theme", ["dark", "light"])
def test_in_256_colours_only_changed_words_have_a_background(home, monkeypatch, theme):
    def on_a_background():
        lines = draw_diff("@@ -1,1 +1,1 @@\n-rate = 10\n+rate = 20", "a.py", load_palette(home, theme), 20)
        return [text_of(each for each in line if each.style and each.style.bgcolor).strip() for line in lines]

    assert on_a_background() == ["10", "20"]
    monkeypatch.setenv("COLORTERM", "truecolor")
    assert on_a_background() == ["1 - rate = 10", "1 + rate = 20"]


def test_wrapping_a_line_of_a_diff_drops_nothing(home):
    text = "a long line,  with " + "x" * 50 + " and more words at its end"
    lines = draw_diff(f"@@ -1,0 +1,1 @@\n+{text}", "a.md", load_palette(home, "dark"), 30)
    assert "".join(text_of(line)[5:] for line in lines) == text


@pytest.mark.parametrize(
    "failure",
    [
        "E       assert 1 == 2",
        "Traceback (most recent call last):",
        "error[E0308]: mismatched types",
        "main.c:3:5: error: expected ';'",
        "src/a.ts(3,1): error TS2304: Cannot find name",
        "--- FAIL: TestSum (0.00s)",
        "not ok 3 - adds",
        "TypeError: x is not a function",
        "bash: jq: command not found",
    ],
)
def test_a_failed_result_opens_at_its_failure(failure):
    before = "Compiling thiserror v1\ntest_errors.py ..\n0 errors so far\n"
    reader = Reader(io.BytesIO(f"{before}{failure}\ndone\n".encode()))
    assert reader.line_at(failure_in(reader)) == 4


def test_the_many_build_folders_of_a_monorepo_share_a_row(folder):
    names = [".venv/a.py", *(f"packages/{name}/dist/index.js" for name in "abcd")]
    _, groups = grouped([Change(name, ABSENT, State("file", name)) for name in names], folder)
    assert [len(group.tops) for group in groups] == [1, 4]


def test_what_git_ignores_is_grouped_and_what_it_tracks_is_source_whatever_its_name(folder):
    repository(folder, {".gitignore": "data/\n*.gen\n.env\n", "build/own.py": ""})
    many = [f"{place}{n}{end}" for place, end in (("data/raw/", ""), ("src/", ".gen")) for n in range(12)]
    caches = ["a/__pycache__/x.pyc", "build/__pycache__/own.pyc"]
    names = ["build/own.py", "src/main.py", "src/main.o", "node_modules/a/b.js", *caches, *many]
    put(folder, dict.fromkeys(names, "x"))
    source, groups = grouped([Change(name, ABSENT, State("file", name)) for name in names], folder)
    assert sorted(change.path for change in source) == ["build/own.py", "src/main.py"]
    assert sorted((group.kind, len(group.changes)) for group in groups) == [
        ("build output", 1),
        ("cache", 2),
        ("dependencies", 1),
        ("ignored by git", 12),
        ("ignored by git", 12),
    ]
