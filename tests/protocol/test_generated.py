import pytest

from agent_tui._protocol.generated import Generated, generated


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
