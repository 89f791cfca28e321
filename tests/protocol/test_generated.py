import pytest

from agent_tui._protocol.changes import is_cache, names_of
from agent_tui._protocol.effects import ABSENT, Change, State
from agent_tui._protocol.generated import Generated, generated
from agent_tui._protocol.text import some_of


@pytest.mark.parametrize(
    ("path", "kind", "top"),
    [
        ("web/node_modules/a/dist/index.js", "dependencies", "web/node_modules/"),
        (".venv311/lib/x/__pycache__/a.pyc", "dependencies", ".venv311/"),
        ("build/", "build output", "build/"),
        ("src/main.o", "build output", "src/main.o"),
        ("src/__pycache__/a.cpython-311.pyc", "cache", "src/__pycache__/"),
        (".coverage", "cache", ".coverage"),
    ],
)
def test_a_generated_path_goes_by_its_outermost_folder(path, kind, top):
    assert generated(path) == Generated(kind, top)


@pytest.mark.parametrize("path", ["build", "scripts/build", "rebuild/a.c", "builder/a.c", "dist.py", "a.o.txt", ".env"])
def test_a_similar_name_is_source(path):
    assert generated(path) is None


def test_changes_are_named_with_source_first_and_a_generated_folder_once():
    paths = ["node_modules/a/index.js", "node_modules/b/index.js", "package.json", "src/a.js"]
    names = names_of(Change(path, ABSENT, State("file", "digest")) for path in paths)
    assert (names, some_of(names, 2)) == (
        ["package.json", "src/a.js", "node_modules/"],
        "package.json, src/a.js and 1 more",
    )


@pytest.mark.parametrize("path", ["a/__pycache__", ".mypy_cache/a", "/tmp/agent-tui-tmp-x_1/a", "agent-tui-tmp-x_1/a"])
def test_what_undo_takes_for_a_cache_is_listed_as_one_too(path):
    assert is_cache(path)
    assert generated(f"{path}/").kind == "cache"


@pytest.mark.parametrize("path", ["docs/agent-tui-tmp-notes.md", "my__pycache__/a", ".cache/a", "build/a"])
def test_what_may_be_the_users_work_is_not_taken_for_a_cache(path):
    assert not is_cache(path)
