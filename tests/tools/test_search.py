import shutil

import pytest

from agent_tui._system import ripgrep
from tests.support.files import git, put, repository


@pytest.fixture(params=["with ripgrep", "without"], autouse=True)
def program(request, monkeypatch):
    if request.param == "without":
        monkeypatch.setattr(ripgrep, "find_ripgrep", lambda: None)
    elif not shutil.which("rg"):
        pytest.skip("ripgrep is not installed")


async def found(agent, tool="grep", **arguments):
    return (await agent.do(tool, **arguments)).content


async def test_ignore_files_count_without_git_and_what_is_passed_over_is_named(agent, folder):
    put(folder, {".gitignore": "build/\n", "build/x.py": "hit", "src/a.py": "no\r\nhit\r\n", "src/b.ts": "HIT"})
    put(folder.parent, {".gitignore": "*\n"})
    ignored = "[Passed over as ignored (see include_ignored): build/.]"
    assert await found(agent, "list_files", glob="*.{py,ts}") == f"src/a.py\nsrc/b.ts\n{ignored}"
    assert await found(agent, "list_files", glob="**/*.py", include_ignored=True) == "build/x.py\nsrc/a.py\n"
    assert await found(agent, pattern="hit$", ignore_case=True) == f"src/a.py:2:hit\nsrc/b.ts:1:HIT\n{ignored}"
    assert await found(agent, pattern="hit", path="build") == "build/x.py:1:hit\n"
    assert "No matches" in await found(agent, pattern="--files")
    assert "not a valid regular expression" in await found(agent, pattern="(")


async def test_in_a_repository_search_sees_what_git_sees(agent, folder):
    repository(folder, {"kept.log": "hit", ".hidden": "hit"})
    repository(folder / "inner", {"a.log": "hit", ".gitignore": "own"})
    put(folder, {".gitignore": "*.log\ndeps/", "new.log": "hit", "new": "hit", "mine": "hit", "inner/own": "hit"})
    put(folder, {".git/info/exclude": "mine", "deps/a/b": "hit"})
    put(folder.parent, {".gitignore": "*\n"})
    names = await found(agent, pattern="hit", only="names")
    assert names.startswith(".hidden\ninner/a.log\nkept.log\nnew\n[")
    assert names.endswith("mine, new.log, deps/, inner/own.]")
    assert await found(agent, "list_files", path="deps/a") == "deps/a/b\n"
    assert "kept.log" in await agent.session.files()


async def test_a_folder_that_an_outer_repository_ignores_is_searched_as_a_project_of_its_own(agent, folder):
    git(folder.parent, "init", "-q")
    put(folder.parent, {".gitignore": "*\n"})
    put(folder, {"src/a": "hit"})
    assert await found(agent, pattern="hit") == "src/a:1:hit\n"


async def test_matches_are_by_line_with_context_and_counts(agent, folder, outside):
    put(folder, {"a": "one\ntwo\n\ntwo two\nend\n", "b": "two\n".encode("utf-16"), "bin": b"two\0\1\2\0\0"})
    (folder / "link").symlink_to(outside / "private.txt")
    assert await found(agent, pattern="two", path="a", context=1) == "a-1-one\na:2:two\na-3-\na:4:two two\na-5-end\n"
    assert await found(agent, pattern=r"\s+two", path="a") == "a:4:two two\n"
    assert await found(agent, pattern="^$", path="a") == "a:3:\n"
    assert await found(agent, pattern="(?<=t)wo$", path="b") == "b:1:two\n"
    counts = await found(agent, pattern="two", only="counts")
    assert counts == "a:2\nb:1\n[Links are not followed: link. Passed over as binary: bin.]"


async def test_a_glob_that_excludes_leaves_out_each_of_its_alternatives(agent, folder):
    put(folder, {"a.md": "", "b.txt": "", "c.py": ""})
    assert await found(agent, "list_files", glob="!*.{md,txt}") == "c.py\n"


async def test_a_pattern_does_not_see_the_neighbouring_lines(agent, folder):
    put(folder, {"a": "one\ntwo\nend\n"})
    for pattern in (r"\Atwo", r"two\Z", r"two(?!\s)", r"(?<!\s)two"):
        assert await found(agent, pattern=pattern) == "a:2:two\n", pattern


async def test_a_pattern_or_a_glob_that_cannot_be_compiled_is_named_as_the_cause(agent):
    assert "not a valid regular expression" in await found(agent, pattern="(?a)(?u)x")
    assert "not a valid glob" in await found(agent, pattern="x", glob="[z-a]")
